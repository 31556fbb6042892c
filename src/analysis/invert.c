// Solves `subscript = value` for loop indices, by undoing the subscript from the outside in.

#include "analysis/invert.h"

enum { MAX_STEPS = 256 };

// stride * unknown
typedef struct {
    Term *stride, *unknown;
} Digit;

typedef LIST(Digit) Digits;

typedef struct {
    Terms *terms;
    const Site *write;
    Term *const *element;
    Map solved; // also holds the images of terms whose indices are all solved
    int step_count;
} Inversion;

static int count_unsolved(const Inversion *v, const Term *term, Term **last)
{
    int count = 0;
    list_each (index, &term->indices)
        if (!map_get(&v->solved, *index)) {
            *last = *index;
            count++;
        }
    return count;
}

// NULL while it has an unsolved index.
static Term *known(Inversion *v, Term *term)
{
    return count_unsolved(v, term, &(Term *){NULL}) ? NULL
                                                    : term_substitute(v->terms, term, &v->solved);
}

// Writes `stride * term` as a sum of digits, and takes the known remainder from `value`.
static void split(Inversion *v, Term *term, Term *stride, Digits *digits, Term **value)
{
    Terms *terms = v->terms;
    Term *image = known(v, term);
    if (++v->step_count > MAX_STEPS)
        return;
    if (image) {
        *value = term_subtract(terms, *value, term_multiply(terms, stride, image));
        return;
    }
    if (term_is(term, TERM_ADD)) {
        split(v, term->args[0], stride, digits, value);
        split(v, term->args[1], stride, digits, value);
        return;
    }
    if (term_is(term, TERM_SCALE)) {
        Term *factor = term_number(terms, term->head.number);
        split(v, term->args[0], term_multiply(terms, stride, factor), digits, value);
        return;
    }
    for (int i = 0; term_is(term, TERM_PRODUCT) && i < term->head.arg_count; i++) {
        Term *factor = known(v, term->args[i]);
        if (factor) {
            stride = term_multiply(terms, stride, factor);
            term = term_cofactor(terms, term, term->args[i]);
            i = -1;
        }
    }
    list_push(terms->job, digits, (Digit){stride, term});
}

// A stride with more unknown factors is taken to be the larger.
static double weight(const Term *stride)
{
    bool is_scaled = term_is(stride, TERM_SCALE) || term_is(stride, TERM_CONSTANT);
    double scale = is_scaled ? (double)stride->head.number : 1;
    const Term *rest = term_is(stride, TERM_SCALE) ? stride->args[0] : stride;
    int degree =
        term_is(rest, TERM_PRODUCT) ? (int)rest->head.arg_count : !term_is(rest, TERM_CONSTANT);
    return degree * 0x1p32 + (scale < 0 ? -scale : scale);
}

static void solve(Inversion *v, Term *term, Term *value);

// i * W + j = e  =>  i = e / W, j = e % W
static void solve_sum(Inversion *v, Term *sum, Term *value)
{
    Terms *terms = v->terms;
    Digits digits = {0};
    split(v, sum, term_number(terms, 1), &digits, &value);
    while (digits.count) {
        Digit *top = digits.items;
        list_each (other, &digits)
            if (weight(other->stride) > weight(top->stride))
                top = other;
        Digit digit = *top;
        *top = digits.items[--digits.count];
        bool is_unit = digit.stride == term_number(terms, 1);
        if (digit.unknown != sum)
            solve(v, digit.unknown,
                  is_unit ? value : term_make(terms, TERM_DIV, value, digit.stride));
        value = term_make(terms, TERM_MOD, value, digit.stride);
    }
}

// t / W = q, t % W = r  =>  t = q * W + r.  Alone, (i + s) % N = r  =>  i = (r - s) % N.
static void solve_remainder(Inversion *v, Term *remainder, Term *value)
{
    Terms *terms = v->terms;
    Term *dividend = remainder->args[0], *divisor = known(v, remainder->args[1]), *index = NULL;
    if (!divisor)
        return;
    for (int i = 0; i < v->write->expr->tensor->rank; i++)
        if (v->write->subscripts[i] == term_make(terms, TERM_DIV, dividend, remainder->args[1])) {
            solve(v, dividend,
                  term_add(terms, term_multiply(terms, v->element[i], divisor), value));
            return;
        }
    if (count_unsolved(v, dividend, &index) != 1)
        return;
    solve(v, dividend, value);
    Term *unreduced = map_get(&v->solved, index);
    if (unreduced)
        map_put(terms->job, &v->solved, index, term_make(terms, TERM_MOD, unreduced, divisor));
}

static void solve(Inversion *v, Term *term, Term *value)
{
    if (++v->step_count > MAX_STEPS || known(v, term))
        return;
    if (term_is(term, TERM_VAR))
        map_put(v->terms->job, &v->solved, term, value);
    else if (term_is(term, TERM_MOD))
        solve_remainder(v, term, value);
    else
        solve_sum(v, term, value);
}

// `when k == K - 1` settles an index that no subscript has.
static void solve_guard(Inversion *v, Term *guard)
{
    if (++v->step_count > MAX_STEPS)
        return;
    for (int i = 0; i < guard->head.arg_count; i++) {
        if (term_is(guard, TERM_AND))
            solve_guard(v, guard->args[guard->head.arg_count - 1 - i]);
        Term *value = term_is(guard, TERM_EQUAL) ? known(v, guard->args[1 - i]) : NULL;
        if (value)
            solve(v, guard->args[i], value);
    }
}

Map invert_write(Terms *terms, const Site *write, Term *const *element)
{
    Inversion v = {.terms = terms, .write = write, .element = element};
    // Subscripts with fewer unknowns come first, as their solutions simplify the others.
    for (int allowed = 1; allowed <= write->statement->loops.count + 1; allowed++)
        for (int i = 0; i < write->expr->tensor->rank; i++) {
            v.step_count = 0;
            if (count_unsolved(&v, write->subscripts[i], &(Term *){NULL}) <= allowed)
                solve(&v, write->subscripts[i], element[i]);
        }
    solve_guard(&v, write->guard);
    return v.solved;
}
