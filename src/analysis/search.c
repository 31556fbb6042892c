// A depth-first search for a witness. It takes a point of the formula, finds something true of the
// real values that the point breaks, adds that, and goes on in each of the cases that result. Facts
// are mostly disjunctions, so adding them all at once would take exponential time.

#include "analysis/search.h"

#include <stdlib.h>

#include "analysis/nonlinear.h"
#include "analysis/slice.h"

// Past any of these the search ends with an uncertain witness, which is always sound.
enum {
    MAX_LEMMAS = 256,
    MAX_COMPARED_FORMS = 4096,
    MAX_DEPTH = 256,
    MAX_CUTS_IN_A_ROW = 4,
    MAX_SPLITS_ON_PATH = 8,
    MAX_SPLITS = 128,
};

// isl counts a pivot as one operation, whatever the size of its tableau.
enum { CHARGE_PER_ENTRY = 8 };

// Most proofs need only the nearest facts, and are far quicker without the others.
typedef struct {
    int max_symbols; // besides those of the formula
    bool uses_congruence, uses_splits, uses_bridges;
} Effort;

static const Effort glance = {.max_symbols = 4},
                    on_slice = {.max_symbols = 24, .uses_congruence = true},
                    full = {.max_symbols = 64, .uses_congruence = true, .uses_splits = true};

typedef struct {
    Forms *forms;
    Effort effort;
    FormList symbols;
    Formulas lemmas;              // earlier results, the symbols' facts, then congruences
    int proved_count, fact_count; // where the first two kinds end
    int split_count;
    bool is_complete; // no symbol or lemma was left out
    Witness *witness;
} Search;

typedef struct {
    int fact_count; // so many facts are already part of the formula
    int depth, cut_count, split_count;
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

static void add_lemma(Search *s, Formulas *lemmas, isl_set *lemma)
{
    list_each (other, lemmas)
        if (*other == lemma)
            return;
    if (!pool_test(s->forms->pool, isl_set_plain_is_universe(lemma)))
        list_push(s->forms->job, lemmas, lemma);
    formula_add_symbols(s->forms, lemma, &s->symbols);
}

static void add_congruences(Search *s, Formulas *congruences, int place)
{
    Forms *forms = s->forms;
    Form *symbol = s->symbols.items[place];
    for (int i = 0; i < place && is_function(symbol); i++) {
        Form *other = s->symbols.items[i];
        s->is_complete &= congruences->count < MAX_LEMMAS;
        bool is_wanted = congruences->count < MAX_LEMMAS && form_same_head(symbol, other);
        Form *agree = is_wanted ? agreement(forms, symbol, other) : NULL;
        if (agree)
            add_lemma(
                s, congruences,
                formula_truth(forms, form_implies(forms, agree, form_equal(forms, symbol, other))));
    }
}

// Finds the symbols that bear on those listed so far, with what is known of them.
static void gather_lemmas(Search *s)
{
    Forms *forms = s->forms;
    Formulas proved = {0}, facts = {0}, congruences = {0};
    int limit = s->symbols.count + s->effort.max_symbols;
    bool wants_products = s->effort.uses_bridges;
    s->is_complete = s->effort.uses_congruence;
    for (int i = 0; i < s->symbols.count && i < limit; i++) {
        Form *symbol = s->symbols.items[i];
        if (symbol->lemma)
            add_lemma(s, &proved, symbol->lemma);
        add_lemma(s, &facts, formula_facts(forms, symbol));
        add_operands(s, symbol);
        if (s->effort.uses_congruence)
            add_congruences(s, &congruences, i);
        if (wants_products && i == s->symbols.count - 1) {
            FormList bridges = nonlinear_bridges(forms, &s->symbols);
            list_each (bridge, &bridges)
                add_symbols_of(s, *bridge);
            wants_products = false;
        }
    }
    s->is_complete &= s->symbols.count <= limit;

    s->proved_count = proved.count;
    s->fact_count = proved.count + facts.count;
    const Formulas *kinds[] = {&proved, &facts, &congruences};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        list_each (lemma, kinds[i])
            list_push(forms->job, &s->lemmas, *lemma);
    if (s->symbols.count)
        qsort(s->symbols.items, (size_t)s->symbols.count, sizeof(Form *), by_serial);
}

// Brings each symbol in turn as near to zero as it can be, from above if possible. Sizes come
// first.
static isl_set *shrink(Search *s, isl_set *piece)
{
    Forms *forms = s->forms;
    for (int i = 0; i < s->symbols.count; i++) {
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

static bool refutes_each(Search *s, isl_set *piece, const FormList *cases, Path path)
{
    path.cut_count = 0;
    list_each (condition, cases)
        if (!refutes(s, formula_assume(s->forms, piece, *condition), path))
            return false;
    return true;
}

// The point satisfies every lemma, but one symbol does not have the value that its arguments give.
static bool refutes_nonlinear(Search *s, isl_set *piece, isl_set *point, Form *wrong, Path path)
{
    // A cut is drawn from the constraints of the piece, so it needs all the facts among them.
    Forms *forms = s->forms;
    if (s->proved_count + path.fact_count < s->fact_count) {
        isl_set *facts = s->lemmas.items[s->proved_count + path.fact_count++];
        return refutes(s, formula_and(forms, piece, facts), path);
    }

    FormList cases = path.cut_count ? nonlinear_powers(forms, &s->symbols, piece) : (FormList){0};
    if (cases.count)
        return refutes_each(s, piece, &cases, path);
    isl_set *cut = path.cut_count++ < MAX_CUTS_IN_A_ROW
                       ? nonlinear_cut(forms, &s->symbols, piece, point)
                       : NULL;
    if (!cut && !path.wants_small && s->split_count++ < MAX_SPLITS) {
        cut = nonlinear_order(forms, &s->symbols, point);
        path.cut_count = cut ? 0 : path.cut_count;
    }
    if (cut)
        return refutes(s, formula_and(forms, piece, cut), path);

    // No proof is in sight: look for a real witness among small numbers.
    if (s->effort.uses_splits && !path.wants_small) {
        path.wants_small = true;
        return refutes(s, piece, path);
    }
    if (s->effort.uses_splits && path.split_count++ < MAX_SPLITS_ON_PATH &&
        s->split_count++ < 2 * MAX_SPLITS)
        cases = nonlinear_cases(forms, point, wrong);
    if (cases.count)
        return refutes_each(s, piece, &cases, path);
    note_witness(s, point, false);
    return false;
}

static bool refutes_piece(Search *s, isl_set *piece, Path path)
{
    Forms *forms = s->forms;
    if (formula_is_empty(forms, piece))
        return true;
    pool_charge(forms->pool, (long)s->symbols.count * s->symbols.count * CHARGE_PER_ENTRY);
    isl_set *point = sample(s, path.wants_small ? shrink(s, piece) : piece);
    if (++path.depth > MAX_DEPTH) {
        note_witness(s, point, false);
        return false;
    }
    list_each (lemma, &s->lemmas)
        if (formula_is_empty(forms, formula_and(forms, point, *lemma)))
            return refutes(s, formula_and(forms, piece, *lemma), path);

    Form *wrong = nonlinear_find_wrong(forms, &s->symbols, point);
    if (wrong && s->effort.uses_congruence)
        return refutes_nonlinear(s, piece, point, wrong, path);
    note_witness(s, point, !wrong);
    if (s->effort.uses_splits && !path.wants_small)
        refutes(s, piece,
                (Path){.fact_count = path.fact_count, .depth = path.depth, .wants_small = true});
    return false;
}

static bool refutes(Search *s, isl_set *formula, Path path)
{
    Formulas pieces = formula_pieces(s->forms, formula);
    list_each (piece, &pieces)
        if (!refutes_piece(s, *piece, path))
            return false;
    return true;
}

static Witness *search(Forms *forms, isl_set *formula, const FormList *shown, Effort effort)
{
    Search *s = &(Search){.forms = forms, .effort = effort};
    formula_add_symbols(forms, formula, &s->symbols);
    list_each (form, shown)
        add_symbols_of(s, *form);
    gather_lemmas(s);

    // Each point must give every symbol a value.
    list_each (symbol, &s->symbols) {
        isl_pw_aff *value = formula_value(forms, *symbol);
        isl_set *anywhere = pool_keep(forms->pool, isl_pw_aff_domain(isl_pw_aff_copy(value)));
        formula = formula_and(forms, formula, anywhere);
    }
    return refutes(s, formula, (Path){0}) ? NULL : s->witness;
}

static Witness *search_piece(Forms *forms, isl_set *piece, const FormList *shown)
{
    const FormList none = {0};
    if (formula_is_empty(forms, piece) || !search(forms, piece, &none, glance))
        return NULL;
    Formulas slices = slice_nonlinear(forms, piece);
    list_each (slice, &slices)
        if (!search(forms, *slice, &none, on_slice))
            return NULL;

    Witness *witness = search(forms, piece, shown, full);
    if (!witness || witness->is_certain || !nonlinear_bridges(forms, &witness->symbols).count)
        return witness;
    Effort bridged = on_slice;
    bridged.uses_bridges = true;
    return search(forms, piece, &none, bridged) ? witness : NULL;
}

Witness *search_witness(Forms *forms, isl_set *formula, const FormList *shown)
{
    Formulas pieces = formula_pieces(forms, formula);
    list_each (piece, &pieces) {
        Witness *witness = search_piece(forms, *piece, shown);
        if (witness)
            return witness;
    }
    return NULL;
}

void search_remember(Forms *forms, Form *premise, Form *goal)
{
    FormList symbols = {0};
    formula_add_symbols(forms, formula_truth(forms, goal), &symbols);
    list_each (symbol, &symbols)
        if (formula_is_quasi_affine(*symbol))
            (*symbol)->lemma = formula_truth(forms, form_implies(forms, premise, goal));
}
