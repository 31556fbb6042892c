// Solves `subscript = value` for loop indices, by undoing the subscript from the outside in.

#include "analysis/invert.h"

enum { MAX_STEPS = 256 };

// stride * unknown
typedef struct {
    Form *stride, *unknown;
} Digit;

typedef LIST(Digit) Digits;

typedef struct {
    Forms *forms;
    const Site *write;
    Form *const *element;
    Map solved; // also holds the images of forms whose indices are all solved
    int step_count;
} Inversion;

static int count_unsolved(const Inversion *v, const Form *form, Form **last)
{
    int count = 0;
    list_each (index, &form->indices)
        if (!map_get(&v->solved, *index)) {
            *last = *index;
            count++;
        }
    return count;
}

// NULL while it has an unsolved index.
static Form *known(Inversion *v, Form *form)
{
    return count_unsolved(v, form, &(Form *){NULL}) ? NULL
                                                    : form_substitute(v->forms, form, &v->solved);
}

// Writes `stride * form` as a sum of digits, and takes the known remainder from `value`.
static void split(Inversion *v, Form *form, Form *stride, Digits *digits, Form **value)
{
    Forms *forms = v->forms;
    Form *image = known(v, form);
    if (++v->step_count > MAX_STEPS)
        return;
    if (image) {
        *value = form_subtract(forms, *value, form_multiply(forms, stride, image));
        return;
    }
    if (form_is(form, FORM_ADD)) {
        split(v, form->args[0], stride, digits, value);
        split(v, form->args[1], stride, digits, value);
        return;
    }
    if (form_is(form, FORM_SCALE)) {
        Form *factor = form_number(forms, form->head.number);
        split(v, form->args[0], form_multiply(forms, stride, factor), digits, value);
        return;
    }
    for (int i = 0; form_is(form, FORM_PRODUCT) && i < form->head.arg_count; i++) {
        Form *factor = known(v, form->args[i]);
        if (factor) {
            stride = form_multiply(forms, stride, factor);
            form = form_cofactor(forms, form, form->args[i]);
            i = -1;
        }
    }
    list_push(forms->job, digits, (Digit){stride, form});
}

// A stride with more unknown factors is taken to be the larger.
static double weight(const Form *stride)
{
    bool is_scaled = form_is(stride, FORM_SCALE) || form_is(stride, FORM_CONSTANT);
    double scale = is_scaled ? (double)stride->head.number : 1;
    const Form *rest = form_is(stride, FORM_SCALE) ? stride->args[0] : stride;
    int degree =
        form_is(rest, FORM_PRODUCT) ? (int)rest->head.arg_count : !form_is(rest, FORM_CONSTANT);
    return degree * 0x1p32 + (scale < 0 ? -scale : scale);
}

static void solve(Inversion *v, Form *form, Form *value);

// i * W + j = e  =>  i = e / W, j = e % W
static void solve_sum(Inversion *v, Form *sum, Form *value)
{
    Forms *forms = v->forms;
    Digits digits = {0};
    split(v, sum, form_number(forms, 1), &digits, &value);
    while (digits.count) {
        Digit *top = digits.items;
        list_each (other, &digits)
            if (weight(other->stride) > weight(top->stride))
                top = other;
        Digit digit = *top;
        *top = digits.items[--digits.count];
        bool is_unit = digit.stride == form_number(forms, 1);
        if (digit.unknown != sum)
            solve(v, digit.unknown,
                  is_unit ? value : form_make(forms, FORM_DIV, value, digit.stride));
        value = form_make(forms, FORM_MOD, value, digit.stride);
    }
}

// t / W = q, t % W = r  =>  t = q * W + r.  Alone, (i + s) % N = r  =>  i = (r - s) % N.
static void solve_remainder(Inversion *v, Form *remainder, Form *value)
{
    Forms *forms = v->forms;
    Form *dividend = remainder->args[0], *divisor = known(v, remainder->args[1]), *index = NULL;
    if (!divisor)
        return;
    for (int i = 0; i < v->write->expr->tensor->rank; i++)
        if (v->write->subscripts[i] == form_make(forms, FORM_DIV, dividend, remainder->args[1])) {
            solve(v, dividend,
                  form_add(forms, form_multiply(forms, v->element[i], divisor), value));
            return;
        }
    if (count_unsolved(v, dividend, &index) != 1)
        return;
    solve(v, dividend, value);
    Form *unreduced = map_get(&v->solved, index);
    if (unreduced)
        map_put(forms->job, &v->solved, index, form_make(forms, FORM_MOD, unreduced, divisor));
}

static void solve(Inversion *v, Form *form, Form *value)
{
    if (++v->step_count > MAX_STEPS || known(v, form))
        return;
    if (form_is(form, FORM_VAR))
        map_put(v->forms->job, &v->solved, form, value);
    else if (form_is(form, FORM_MOD))
        solve_remainder(v, form, value);
    else
        solve_sum(v, form, value);
}

// `when k == K - 1` settles an index that no subscript has.
static void solve_guard(Inversion *v, Form *guard)
{
    if (++v->step_count > MAX_STEPS)
        return;
    for (int i = 0; i < guard->head.arg_count; i++) {
        if (form_is(guard, FORM_AND))
            solve_guard(v, guard->args[guard->head.arg_count - 1 - i]);
        Form *value = form_is(guard, FORM_EQUAL) ? known(v, guard->args[1 - i]) : NULL;
        if (value)
            solve(v, guard->args[i], value);
    }
}

Map invert_write(Forms *forms, const Site *write, Form *const *element)
{
    Inversion v = {.forms = forms, .write = write, .element = element};
    // Subscripts with fewer unknowns come first, as their solutions simplify the others.
    for (int allowed = 1; allowed <= write->statement->loops.count + 1; allowed++)
        for (int i = 0; i < write->expr->tensor->rank; i++) {
            v.step_count = 0;
            if (count_unsolved(&v, write->subscripts[i], &(Form *){NULL}) <= allowed)
                solve(&v, write->subscripts[i], element[i]);
        }
    solve_guard(&v, write->guard);
    return v.solved;
}
