// Building, sharing and rewriting terms.

#include "analysis/term.h"

// Longer products stay nested, or repeated squaring would double their length each time.
enum { MAX_FACTORS = 6 };

_Static_assert(sizeof(TermHead) == sizeof(Wide) + sizeof(void *) + sizeof(Type) + 16, "no padding");

Terms *terms_new(Pool *pool)
{
    return job_make(pool->job, Terms, .job = pool->job, .pool = pool);
}

Wide scalar_begin(Scalar scalar)
{
    return scalars[scalar].class == CLASS_SIGNED ? -scalar_end(scalar) : 0;
}

Wide scalar_end(Scalar scalar)
{
    return (Wide)1 << (8 * scalars[scalar].bytes - (scalars[scalar].class == CLASS_SIGNED));
}

bool term_list_has(const TermList *list, const Term *term)
{
    list_each (it, list)
        if (*it == term)
            return true;
    return false;
}

static void inherit(Terms *terms, Term *term, const Term *arg)
{
    term->is_data |= arg->is_data;
    if (!term->indices.count) {
        term->indices = arg->indices;
        term->indices.capacity = term->indices.count; // shared, so adding to it must copy it
        return;
    }
    list_each (index, &arg->indices)
        if (!term_list_has(&term->indices, *index))
            list_push(terms->job, &term->indices, *index);
}

Term *term_intern(Terms *terms, TermHead head, Term *const *args)
{
    size_t arg_bytes = (size_t)head.arg_count * sizeof(Term *), bytes = sizeof head + arg_bytes;
    if ((size_t)terms->key.capacity < bytes) {
        terms->key.items = job_alloc(terms->job, 2, bytes);
        terms->key.capacity = (int)(2 * bytes);
    }
    char *key = memcpy(terms->key.items, &head, sizeof head);
    if (args)
        memcpy(key + sizeof head, args, arg_bytes);
    Term *term = map_get_bytes(&terms->by_shape, key, bytes);
    if (term)
        return term;

    term = job_make(terms->job, Term, .head = head, .serial = terms->count++);
    term->args = job_copy(terms->job, key + sizeof head, arg_bytes);
    term->is_data = head.kind == TERM_READ;
    for (int i = 0; i < head.arg_count; i++)
        inherit(terms, term, term->args[i]);
    if (head.kind == TERM_VAR && ((const Var *)head.subject)->kind == VAR_INDEX)
        list_push(terms->job, &term->indices, term);
    map_put_bytes(terms->job, &terms->by_shape, key, bytes, term);
    return term;
}

Term *term_new_index(Terms *terms, const char *name)
{
    return term_of_var(
        terms, job_make(terms->job, Var, .kind = VAR_INDEX, .name = name, .type = TYPE(INDEX)));
}

Term *term_number(Terms *terms, Wide number)
{
    TermHead head = {.kind = TERM_CONSTANT, .type = TYPE(INDEX), .number = number};
    return term_intern(terms, head, NULL);
}

Term *term_truth(Terms *terms, bool truth)
{
    TermHead head = {.kind = TERM_CONSTANT, .type = TYPE(BOOL), .number = truth};
    return term_intern(terms, head, NULL);
}

Term *term_make(Terms *terms, TermKind kind, Term *a, Term *b)
{
    Type type = kind >= TERM_LESS ? TYPE(BOOL) : TYPE(INDEX);
    TermHead head = {.kind = kind, .type = type, .arg_count = b ? 2 : 1};
    return term_intern(terms, head, (Term *[]){a, b});
}

Term *term_select(Terms *terms, Term *condition, Term *then, Term *otherwise)
{
    if (!term_is_bool(then)) {
        TermHead head = {.kind = TERM_SELECT, .type = TYPE(INDEX), .arg_count = 3};
        return term_intern(terms, head, (Term *[]){condition, then, otherwise});
    }
    if (otherwise == term_truth(terms, false))
        return term_and(terms, condition, then);
    if (then == term_truth(terms, true))
        return term_or(terms, condition, otherwise);
    return term_or(terms, term_and(terms, condition, then),
                   term_and(terms, term_not(terms, condition), otherwise));
}

// Two such numbers can be added or multiplied as Wides.
static bool is_foldable(Wide number)
{
    return INT64_MIN < number && number <= INT64_MAX;
}

static bool is_small_constant(const Term *term)
{
    return term_is(term, TERM_CONSTANT) && is_foldable(term->head.number);
}

Term *term_add(Terms *terms, Term *a, Term *b)
{
    if (is_small_constant(a) && is_small_constant(b))
        return term_number(terms, a->head.number + b->head.number);
    Term *zero = term_number(terms, 0);
    if (a == zero || b == zero)
        return a == zero ? b : a;
    return a->serial < b->serial ? term_make(terms, TERM_ADD, a, b)
                                 : term_make(terms, TERM_ADD, b, a);
}

static Term *scale(Terms *terms, Wide factor, Term *a)
{
    if (factor == 1)
        return a;
    if (is_foldable(factor) && is_small_constant(a))
        return term_number(terms, factor * a->head.number);
    if (is_foldable(factor) && term_is(a, TERM_SCALE) && is_foldable(a->head.number))
        return scale(terms, factor * a->head.number, a->args[0]);
    TermHead head = {.kind = TERM_SCALE, .type = TYPE(INDEX), .number = factor, .arg_count = 1};
    return term_intern(terms, head, &a);
}

Term *term_subtract(Terms *terms, Term *a, Term *b)
{
    return term_add(terms, a, scale(terms, -1, b));
}

// Sorts the factors, so that neither their order nor their grouping matters.
static Term *product(Terms *terms, Term **factors, int count)
{
    for (int i = 1; i < count; i++)
        for (int j = i; j > 0 && factors[j]->serial < factors[j - 1]->serial; j--) {
            Term *later = factors[j - 1];
            factors[j - 1] = factors[j];
            factors[j] = later;
        }
    TermHead head = {.kind = TERM_PRODUCT, .type = TYPE(INDEX), .arg_count = count};
    return count == 1 ? factors[0] : term_intern(terms, head, factors);
}

static int list_factors(Term *term, Term **factors)
{
    if (!term_is(term, TERM_PRODUCT)) {
        factors[0] = term;
        return 1;
    }
    memcpy(factors, term->args, (size_t)term->head.arg_count * sizeof(Term *));
    return (int)term->head.arg_count;
}

static bool has_scale(const Term *term)
{
    return term_is(term, TERM_SCALE) && !term_is(term->args[0], TERM_SCALE);
}

Term *term_multiply(Terms *terms, Term *a, Term *b)
{
    if (term_is(a, TERM_CONSTANT))
        return scale(terms, a->head.number, b);
    if (term_is(b, TERM_CONSTANT))
        return scale(terms, b->head.number, a);
    if (has_scale(a))
        return scale(terms, a->head.number, term_multiply(terms, a->args[0], b));
    if (has_scale(b))
        return scale(terms, b->head.number, term_multiply(terms, a, b->args[0]));

    Term *factors[2 * MAX_FACTORS];
    int count = list_factors(a, factors);
    count += list_factors(b, factors + count);
    return count <= MAX_FACTORS ? product(terms, factors, count)
                                : product(terms, (Term *[]){a, b}, 2);
}

Term *term_cofactor(Terms *terms, const Term *whole, const Term *factor)
{
    Term *rest[MAX_FACTORS];
    int count = 0;
    for (int i = 0; i < whole->head.arg_count; i++)
        if (count < i || whole->args[i] != factor)
            rest[count++] = whole->args[i];
    return count < whole->head.arg_count ? product(terms, rest, count) : NULL;
}

Term *term_not(Terms *terms, Term *a)
{
    if (term_is(a, TERM_CONSTANT))
        return term_truth(terms, !a->head.number);
    if (term_is(a, TERM_LESS))
        return term_at_most(terms, a->args[1], a->args[0]);
    return term_is(a, TERM_NOT) ? a->args[0] : term_make(terms, TERM_NOT, a, NULL);
}

Term *term_and(Terms *terms, Term *a, Term *b)
{
    return a == term_truth(terms, true) ? b : term_make(terms, TERM_AND, a, b);
}

Term *term_or(Terms *terms, Term *a, Term *b)
{
    return a == term_truth(terms, false) ? b : term_make(terms, TERM_OR, a, b);
}

Term *term_implies(Terms *terms, Term *a, Term *b)
{
    return term_or(terms, term_not(terms, a), b);
}

Term *term_less(Terms *terms, Term *a, Term *b)
{
    return term_make(terms, TERM_LESS, a, b);
}

Term *term_at_most(Terms *terms, Term *a, Term *b)
{
    return term_less(terms, a, term_add(terms, b, term_number(terms, 1)));
}

Term *term_equal(Terms *terms, Term *a, Term *b)
{
    if (term_is_bool(a))
        return term_select(terms, a, b, term_not(terms, b));
    return term_make(terms, TERM_EQUAL, a, b);
}

Term *term_within(Terms *terms, Term *begin, Term *x, Term *end)
{
    return term_and(terms, term_at_most(terms, begin, x), term_less(terms, x, end));
}

Term *term_in_shape(Terms *terms, const Tensor *tensor, Term *const *subscripts)
{
    Term *all = term_truth(terms, true), *zero = term_number(terms, 0);
    for (int i = 0; i < tensor->rank; i++)
        all = term_and(terms, all,
                       term_within(terms, zero, subscripts[i], term_of(terms, tensor->shape[i])));
    return all;
}

void term_visit(Terms *terms, Term *root, bool (*is_done)(Term *term, void *data),
                void (*finish)(Term *term, void *data), void *data)
{
    int base = terms->stack.count;
    list_push(terms->job, &terms->stack, root);
    while (terms->stack.count > base) {
        int height = terms->stack.count;
        Term *term = list_last(&terms->stack);
        bool is_pending = !is_done(term, data);
        for (int i = 0; is_pending && i < term->head.arg_count; i++)
            if (!is_done(term->args[i], data))
                list_push(terms->job, &terms->stack, term->args[i]);
        if (terms->stack.count > height)
            continue;
        terms->stack.count--;
        if (is_pending)
            finish(term, data);
    }
}

typedef struct {
    Terms *terms;
    Map *images;
} Substitution;

static bool is_substituted(Term *term, void *data)
{
    const Substitution *s = data;
    return !term->indices.count || term_is(term, TERM_VAR) || map_get(s->images, term);
}

static Term *image_of(const Map *images, Term *term)
{
    Term *image = map_get(images, term);
    return image ? image : term;
}

static Term *rebuild(Terms *terms, const Term *term, Term **args)
{
    switch (term->head.kind) {
    case TERM_ADD: return term_add(terms, args[0], args[1]);
    case TERM_SCALE: return scale(terms, term->head.number, args[0]);
    case TERM_PRODUCT:
        for (int i = 1; i < term->head.arg_count; i++)
            args[0] = term_multiply(terms, args[0], args[i]);
        return args[0];
    default: return term_intern(terms, term->head, args);
    }
}

static void substitute(Term *term, void *data)
{
    const Substitution *s = data;
    Term **args = job_array(s->terms->job, Term *, (size_t)term->head.arg_count);
    for (int i = 0; i < term->head.arg_count; i++)
        args[i] = image_of(s->images, term->args[i]);
    Term *image = rebuild(s->terms, term, args);
    image->is_data |= term->is_data;
    map_put(s->terms->job, s->images, term, image);
}

Term *term_substitute(Terms *terms, Term *term, Map *images)
{
    term_visit(terms, term, is_substituted, substitute, &(Substitution){terms, images});
    return image_of(images, term);
}
