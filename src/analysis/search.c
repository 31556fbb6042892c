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
    MAX_COMPARED_FORMS = 4096,
    MAX_CUTS_ON_PATH = 10,
    MAX_SPLITS_ON_PATH = 16,
    MAX_SPLITS = 256,
};

typedef struct {
    Forms *forms;
    FormList symbols;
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
    Form *a, *b;
} Pair;

// A condition under which two forms with one head have equal arguments, or NULL if none is known.
static Form *agreement(Forms *forms, Form *a, Form *b)
{
    Form *all = form_truth(forms, true);
    LIST(Pair) pending = {0};
    Map seen = {0};
    list_push(forms->job, &pending, (Pair){a, b});
    for (int next = 0; next < pending.count; next++) {
        Pair parents = pending.items[next];
        for (int i = 0; i < parents.a->head.arg_count; i++) {
            Pair pair = {parents.a->args[i], parents.b->args[i]};
            if (pair.a == pair.b || map_get_bytes(&seen, &pair, sizeof pair))
                continue;
            map_put_bytes(forms->job, &seen, &pair, sizeof pair, pair.a);
            if (form_is(pair.a, FORM_CONSTANT) && form_is(pair.b, FORM_CONSTANT))
                return NULL;
            if ((form_is_integer(pair.a) && form_is_integer(pair.b)) ||
                (form_is_bool(pair.a) && form_is_bool(pair.b)))
                all = form_and(forms, all, form_equal(forms, pair.a, pair.b));
            else if (form_same_head(pair.a, pair.b) && pending.count < MAX_COMPARED_FORMS)
                list_push(forms->job, &pending, pair);
            else
                return NULL;
        }
    }
    return all;
}

// A product needs no such lemma, and a symbol that merely abbreviates has its definition.
static bool is_function(const Form *symbol)
{
    return !form_is(symbol, FORM_PRODUCT) && !formula_is_quasi_affine(symbol);
}

static void add_symbols_of(Search *s, Form *form)
{
    isl_set *anywhere = formula_truth(s->forms, form_truth(s->forms, true));
    isl_set *set = form_is_bool(form) ? formula_truth(s->forms, form)
                                      : formula_tuple(s->forms, anywhere, &form, 1);
    formula_add_symbols(s->forms, set, &s->symbols);
}

static void add_operands(Search *s, Form *symbol)
{
    for (int i = 0; nonlinear_is_computed(symbol) && i < symbol->head.arg_count; i++) {
        add_symbols_of(s, symbol->args[i]);
        if (form_is(symbol, FORM_PRODUCT))
            add_symbols_of(s, form_cofactor(s->forms, symbol, symbol->args[i]));
    }
}

static int by_serial(const void *a, const void *b)
{
    return (*(Form *const *)a)->serial - (*(Form *const *)b)->serial;
}

// Finds every symbol that bears on those listed so far, with what is known of them.
static void gather_lemmas(Search *s)
{
    Forms *forms = s->forms;
    LIST(isl_set *) congruences = {0};
    s->is_complete = true;
    for (int i = 0; i < s->symbols.count && i < MAX_SYMBOLS; i++) {
        Form *symbol = s->symbols.items[i];
        isl_set *facts = formula_facts(forms, symbol);
        if (!pool_test(forms->pool, isl_set_plain_is_universe(facts)))
            list_push(forms->job, &s->lemmas, facts);
        formula_add_symbols(forms, facts, &s->symbols);
        add_operands(s, symbol);

        for (int j = 0; j < i && is_function(symbol); j++) {
            Form *other = s->symbols.items[j];
            s->is_complete &= congruences.count < MAX_LEMMAS;
            Form *agree = s->is_complete && form_same_head(symbol, other)
                              ? agreement(forms, symbol, other)
                              : NULL;
            if (!agree)
                continue;
            Form *lemma = form_implies(forms, agree, form_equal(forms, symbol, other));
            list_push(forms->job, &congruences, formula_truth(forms, lemma));
            formula_add_symbols(forms, list_last(&congruences), &s->symbols);
        }
    }
    s->is_complete &= s->symbols.count <= MAX_SYMBOLS;
    s->fact_count = s->lemmas.count;
    list_each (lemma, &congruences)
        list_push(forms->job, &s->lemmas, *lemma);
    if (s->symbols.count)
        qsort(s->symbols.items, (size_t)s->symbols.count, sizeof(Form *), by_serial);
}

// Brings each symbol in turn as near to zero as it can be, from above if possible. Sizes come
// first.
static isl_set *shrink(Search *s, isl_set *piece)
{
    Forms *forms = s->forms;
    for (int i = 0; i < s->symbols.count && i < MAX_SYMBOLS; i++) {
        Form *symbol = s->symbols.items[i];
        isl_set *above =
            formula_assume(forms, piece, form_less(forms, form_number(forms, -1), symbol));
        Wide value;
        if (formula_bound(forms, above, symbol, BOUND_LOW, &value) ||
            formula_bound(forms, piece, symbol, BOUND_HIGH, &value))
            piece = formula_assume(forms, piece,
                                   form_make(forms, FORM_EQUAL, symbol, form_number(forms, value)));
    }
    return piece;
}

static isl_set *sample(Search *s, isl_set *piece)
{
    return pool_keep(s->forms->pool, isl_set_from_basic_set(isl_set_sample(isl_set_copy(piece))));
}

// Whether a caller can give it any value that its facts allow.
static bool is_free(const Form *form)
{
    if (form_is(form, FORM_RANK))
        return is_free(form->args[0]) && !form_is(form->args[0], FORM_OPAQUE);
    if (form_is(form, FORM_READ))
        return ((const Tensor *)form->head.subject)->role == TENSOR_INPUT;
    return !form_is(form, FORM_OPAQUE);
}

static void note_witness(Search *s, isl_set *point, bool is_consistent)
{
    bool is_certain = is_consistent && s->is_complete;
    list_each (symbol, &s->symbols)
        is_certain &= is_free(*symbol);
    if (!s->witness || is_certain || !s->witness->is_certain)
        s->witness = job_make(s->forms->job, Witness, s->forms, point, s->symbols, is_certain);
}

static bool refutes(Search *s, isl_set *formula, Path path);

static bool refutes_by_cases(Search *s, isl_set *piece, isl_set *point, Form *wrong, Path path)
{
    FormList cases = nonlinear_cases(s->forms, point, wrong);
    path.split_count += !form_is(wrong, FORM_POWER); // there are few powers that fit
    path.cut_count = 0;
    if (!cases.count || path.split_count > MAX_SPLITS_ON_PATH || ++s->split_count > MAX_SPLITS) {
        note_witness(s, point, false);
        return false;
    }
    list_each (condition, &cases)
        if (!refutes(s, formula_assume(s->forms, piece, *condition), path))
            return false;
    return true;
}

static bool refutes_piece(Search *s, isl_set *piece, Path path)
{
    Forms *forms = s->forms;
    if (formula_is_empty(forms, piece))
        return true;
    isl_set *point = sample(s, path.wants_small ? shrink(s, piece) : piece);
    for (int i = path.fact_count; i < s->lemmas.count; i++)
        if (formula_is_empty(forms, formula_and(forms, point, s->lemmas.items[i])))
            return refutes(s, formula_and(forms, piece, s->lemmas.items[i]), path);

    Form *wrong = nonlinear_find_wrong(forms, &s->symbols, point);
    if (!wrong) {
        note_witness(s, point, true);
        if (!path.wants_small)
            refutes_piece(s, piece, (Path){.fact_count = path.fact_count, .wants_small = true});
        return false;
    }

    // A cut is drawn from the constraints of the piece, so it needs all the facts among them.
    if (path.fact_count < s->fact_count) {
        isl_set *facts = s->lemmas.items[path.fact_count++];
        return refutes(s, formula_and(forms, piece, facts), path);
    }
    isl_set *cut = path.cut_count++ < MAX_CUTS_ON_PATH
                       ? nonlinear_cut(forms, &s->symbols, piece, point)
                       : NULL;
    if (cut)
        return refutes(s, formula_and(forms, piece, cut), path);
    if (path.wants_small)
        return refutes_by_cases(s, piece, point, wrong, path);
    path.wants_small = true;
    return refutes_piece(s, piece, path);
}

static bool refutes(Search *s, isl_set *formula, Path path)
{
    Pool *pool = s->forms->pool;
    isl_basic_set_list *pieces = pool_keep(pool, isl_set_get_basic_set_list(formula));
    for (int i = 0; i < pool_size(pool, isl_basic_set_list_size(pieces)); i++) {
        isl_set *piece =
            pool_keep(pool, isl_set_from_basic_set(isl_basic_set_list_get_at(pieces, i)));
        if (!refutes_piece(s, piece, path))
            return false;
    }
    return true;
}

Witness *search_witness(Forms *forms, isl_set *formula, const FormList *shown)
{
    if (formula_is_empty(forms, formula))
        return NULL;
    Search s = {.forms = forms};
    formula_add_symbols(forms, formula, &s.symbols);
    list_each (form, shown)
        add_symbols_of(&s, *form);
    gather_lemmas(&s);

    // Each point must give every symbol a value.
    list_each (symbol, &s.symbols) {
        isl_pw_aff *value = formula_value(forms, *symbol);
        isl_set *anywhere = pool_keep(forms->pool, isl_pw_aff_domain(isl_pw_aff_copy(value)));
        formula = formula_and(forms, formula, anywhere);
    }
    return refutes(&s, formula, (Path){0}) ? NULL : s.witness;
}
