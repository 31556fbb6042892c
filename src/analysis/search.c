// A depth-first search for a witness. It takes a point of the formula, finds something true of the
// real values that the point breaks, adds that, and goes on in each of the cases that result. Facts
// are mostly disjunctions, so adding them all at once would take exponential time.

#include "analysis/search.h"

#include <stdlib.h>

#include "analysis/nonlinear.h"

// Past any of these the search ends with an uncertain witness, which is always sound.
enum {
    MAX_SYMBOLS = 96,
    MAX_LEMMAS = 512,
    MAX_COMPARED_TERMS = 4096,
    MAX_CUTS_ON_PATH = 10,
    MAX_SPLITS_ON_PATH = 16,
    MAX_SPLITS = 256,
};

typedef struct {
    Terms *terms;
    TermList symbols;
    LIST(isl_set *) lemmas; // the facts of the symbols, then what equal arguments imply
    int fact_count;
    int split_count;
    bool is_complete; // no symbol or lemma was left out
    Witness *witness;
} Search;

typedef struct {
    int fact_count; // these lemmas are already part of the formula
    int cut_count, split_count;
    bool wants_small;
} Path;

typedef struct {
    Term *a, *b;
} Pair;

// A condition under which two terms with one head have equal arguments, or NULL if none is known.
static Term *agreement(Terms *terms, Term *a, Term *b)
{
    Term *all = term_truth(terms, true);
    LIST(Pair) pending = {0};
    Map seen = {0};
    list_push(terms->job, &pending, (Pair){a, b});
    for (int next = 0; next < pending.count; next++) {
        Pair parents = pending.items[next];
        for (int i = 0; i < parents.a->head.arg_count; i++) {
            Pair pair = {parents.a->args[i], parents.b->args[i]};
            if (pair.a == pair.b || map_get_bytes(&seen, &pair, sizeof pair))
                continue;
            map_put_bytes(terms->job, &seen, &pair, sizeof pair, pair.a);
            if (term_is(pair.a, TERM_CONSTANT) && term_is(pair.b, TERM_CONSTANT))
                return NULL;
            if ((term_is_integer(pair.a) && term_is_integer(pair.b)) ||
                (term_is_bool(pair.a) && term_is_bool(pair.b)))
                all = term_and(terms, all, term_equal(terms, pair.a, pair.b));
            else if (term_same_head(pair.a, pair.b) && pending.count < MAX_COMPARED_TERMS)
                list_push(terms->job, &pending, pair);
            else
                return NULL;
        }
    }
    return all;
}

// A product needs no such lemma, and a symbol that merely abbreviates has its definition.
static bool is_function(const Term *symbol)
{
    return !term_is(symbol, TERM_PRODUCT) && !formula_is_quasi_affine(symbol);
}

static void add_symbols_of(Search *s, Term *term)
{
    isl_set *anywhere = formula_truth(s->terms, term_truth(s->terms, true));
    isl_set *set = term_is_bool(term) ? formula_truth(s->terms, term)
                                      : formula_tuple(s->terms, anywhere, &term, 1);
    formula_add_symbols(s->terms, set, &s->symbols);
}

static void add_operands(Search *s, Term *symbol)
{
    for (int i = 0; nonlinear_is_computed(symbol) && i < symbol->head.arg_count; i++) {
        add_symbols_of(s, symbol->args[i]);
        if (term_is(symbol, TERM_PRODUCT))
            add_symbols_of(s, term_cofactor(s->terms, symbol, symbol->args[i]));
    }
}

static int by_serial(const void *a, const void *b)
{
    return (*(Term *const *)a)->serial - (*(Term *const *)b)->serial;
}

// Finds every symbol that bears on those listed so far, with what is known of them.
static void gather_lemmas(Search *s)
{
    Terms *terms = s->terms;
    LIST(isl_set *) congruences = {0};
    s->is_complete = true;
    for (int i = 0; i < s->symbols.count && i < MAX_SYMBOLS; i++) {
        Term *symbol = s->symbols.items[i];
        isl_set *facts = formula_facts(terms, symbol);
        if (!pool_test(terms->pool, isl_set_plain_is_universe(facts)))
            list_push(terms->job, &s->lemmas, facts);
        formula_add_symbols(terms, facts, &s->symbols);
        add_operands(s, symbol);

        for (int j = 0; j < i && is_function(symbol); j++) {
            Term *other = s->symbols.items[j];
            s->is_complete &= congruences.count < MAX_LEMMAS;
            Term *agree = s->is_complete && term_same_head(symbol, other)
                              ? agreement(terms, symbol, other)
                              : NULL;
            if (!agree)
                continue;
            Term *lemma = term_implies(terms, agree, term_equal(terms, symbol, other));
            list_push(terms->job, &congruences, formula_truth(terms, lemma));
            formula_add_symbols(terms, list_last(&congruences), &s->symbols);
        }
    }
    s->is_complete &= s->symbols.count <= MAX_SYMBOLS;
    s->fact_count = s->lemmas.count;
    list_each (lemma, &congruences)
        list_push(terms->job, &s->lemmas, *lemma);
    if (s->symbols.count)
        qsort(s->symbols.items, (size_t)s->symbols.count, sizeof(Term *), by_serial);
}

// Brings each symbol in turn as near to zero as it can be, from above if possible. Sizes come
// first.
static isl_set *shrink(Search *s, isl_set *piece)
{
    Terms *terms = s->terms;
    for (int i = 0; i < s->symbols.count && i < MAX_SYMBOLS; i++) {
        Term *symbol = s->symbols.items[i];
        isl_set *above =
            formula_assume(terms, piece, term_less(terms, term_number(terms, -1), symbol));
        Wide value;
        if (formula_bound(terms, above, symbol, BOUND_LOW, &value) ||
            formula_bound(terms, piece, symbol, BOUND_HIGH, &value))
            piece = formula_assume(terms, piece,
                                   term_make(terms, TERM_EQUAL, symbol, term_number(terms, value)));
    }
    return piece;
}

static isl_set *sample(Search *s, isl_set *piece)
{
    return pool_keep(s->terms->pool, isl_set_from_basic_set(isl_set_sample(isl_set_copy(piece))));
}

// Whether a caller can give it any value that its facts allow.
static bool is_free(const Term *term)
{
    if (term_is(term, TERM_RANK))
        return is_free(term->args[0]) && !term_is(term->args[0], TERM_OPAQUE);
    if (term_is(term, TERM_READ))
        return ((const Tensor *)term->head.subject)->role == TENSOR_INPUT;
    return !term_is(term, TERM_OPAQUE);
}

static void note_witness(Search *s, isl_set *point, bool is_consistent)
{
    bool is_certain = is_consistent && s->is_complete;
    list_each (symbol, &s->symbols)
        is_certain &= is_free(*symbol);
    if (!s->witness || is_certain || !s->witness->is_certain)
        s->witness = job_make(s->terms->job, Witness, s->terms, point, s->symbols, is_certain);
}

static bool refutes(Search *s, isl_set *formula, Path path);

static bool refutes_by_cases(Search *s, isl_set *piece, isl_set *point, Term *wrong, Path path)
{
    TermList cases = nonlinear_cases(s->terms, point, wrong);
    path.split_count += !term_is(wrong, TERM_POWER); // there are few powers that fit
    path.cut_count = 0;
    if (!cases.count || path.split_count > MAX_SPLITS_ON_PATH || ++s->split_count > MAX_SPLITS) {
        note_witness(s, point, false);
        return false;
    }
    list_each (condition, &cases)
        if (!refutes(s, formula_assume(s->terms, piece, *condition), path))
            return false;
    return true;
}

static bool refutes_piece(Search *s, isl_set *piece, Path path)
{
    Terms *terms = s->terms;
    if (formula_is_empty(terms, piece))
        return true;
    isl_set *point = sample(s, path.wants_small ? shrink(s, piece) : piece);
    for (int i = path.fact_count; i < s->lemmas.count; i++)
        if (formula_is_empty(terms, formula_and(terms, point, s->lemmas.items[i])))
            return refutes(s, formula_and(terms, piece, s->lemmas.items[i]), path);

    Term *wrong = nonlinear_find_wrong(terms, &s->symbols, point);
    if (!wrong) {
        note_witness(s, point, true);
        if (!path.wants_small)
            refutes_piece(s, piece, (Path){.fact_count = path.fact_count, .wants_small = true});
        return false;
    }

    // A cut is drawn from the constraints of the piece, so it needs all the facts among them.
    if (path.fact_count < s->fact_count) {
        isl_set *facts = s->lemmas.items[path.fact_count++];
        return refutes(s, formula_and(terms, piece, facts), path);
    }
    isl_set *cut = path.cut_count++ < MAX_CUTS_ON_PATH
                       ? nonlinear_cut(terms, &s->symbols, piece, point)
                       : NULL;
    if (cut)
        return refutes(s, formula_and(terms, piece, cut), path);
    if (path.wants_small)
        return refutes_by_cases(s, piece, point, wrong, path);
    path.wants_small = true;
    return refutes_piece(s, piece, path);
}

static bool refutes(Search *s, isl_set *formula, Path path)
{
    Pool *pool = s->terms->pool;
    isl_basic_set_list *pieces = pool_keep(pool, isl_set_get_basic_set_list(formula));
    for (int i = 0; i < pool_size(pool, isl_basic_set_list_size(pieces)); i++) {
        isl_set *piece =
            pool_keep(pool, isl_set_from_basic_set(isl_basic_set_list_get_at(pieces, i)));
        if (!refutes_piece(s, piece, path))
            return false;
    }
    return true;
}

Witness *search_witness(Terms *terms, isl_set *formula, const TermList *shown)
{
    if (formula_is_empty(terms, formula))
        return NULL;
    Search s = {.terms = terms};
    formula_add_symbols(terms, formula, &s.symbols);
    list_each (term, shown)
        add_symbols_of(&s, *term);
    gather_lemmas(&s);

    // Each point must give every symbol a value.
    list_each (symbol, &s.symbols) {
        isl_pw_aff *value = formula_value(terms, *symbol);
        isl_set *anywhere = pool_keep(terms->pool, isl_pw_aff_domain(isl_pw_aff_copy(value)));
        formula = formula_and(terms, formula, anywhere);
    }
    return refutes(&s, formula, (Path){0}) ? NULL : s.witness;
}
