// Building, sharing and rewriting forms.

#include "analysis/form.h"

// Longer products stay nested, or repeated squaring would double their length each time.
enum { MAX_FACTORS = 6 };

_Static_assert(sizeof(FormHead) == sizeof(Wide) + sizeof(void *) + sizeof(Type) + 16, "no padding");

Forms *forms_new(Pool *pool)
{
    return job_make(pool->job, Forms, .job = pool->job, .pool = pool);
}

Wide scalar_begin(Scalar scalar)
{
    return scalars[scalar].class == CLASS_SIGNED ? -scalar_end(scalar) : 0;
}

Wide scalar_end(Scalar scalar)
{
    return (Wide)1 << (8 * scalars[scalar].bytes - (scalars[scalar].class == CLASS_SIGNED));
}

bool form_list_has(const FormList *list, const Form *form)
{
    list_each (it, list)
        if (*it == form)
            return true;
    return false;
}

static void inherit(Forms *forms, Form *form, const Form *arg)
{
    form->is_data |= arg->is_data;
    if (!form->indices.count) {
        form->indices = arg->indices;
        form->indices.capacity = form->indices.count; // shared, so adding to it must copy it
        return;
    }
    list_each (index, &arg->indices)
        if (!form_list_has(&form->indices, *index))
            list_push(forms->job, &form->indices, *index);
}

Form *form_intern(Forms *forms, FormHead head, Form *const *args)
{
    size_t arg_bytes = (size_t)head.arg_count * sizeof(Form *), bytes = sizeof head + arg_bytes;
    if ((size_t)forms->key.capacity < bytes) {
        forms->key.items = job_alloc(forms->job, 2, bytes);
        forms->key.capacity = (int)(2 * bytes);
    }
    char *key = memcpy(forms->key.items, &head, sizeof head);
    if (args)
        memcpy(key + sizeof head, args, arg_bytes);
    Form *form = map_get_bytes(&forms->by_shape, key, bytes);
    if (form)
        return form;

    form = job_make(forms->job, Form, .head = head, .serial = forms->count++);
    form->args = job_copy(forms->job, key + sizeof head, arg_bytes);
    form->is_data = head.kind == FORM_READ;
    for (int i = 0; i < head.arg_count; i++)
        inherit(forms, form, form->args[i]);
    if (head.kind == FORM_VAR && ((const Var *)head.subject)->kind == VAR_INDEX)
        list_push(forms->job, &form->indices, form);
    map_put_bytes(forms->job, &forms->by_shape, key, bytes, form);
    return form;
}

Form *form_new_index(Forms *forms, const char *name)
{
    return form_of_var(
        forms, job_make(forms->job, Var, .kind = VAR_INDEX, .name = name, .type = TYPE(INDEX)));
}

Form *form_number(Forms *forms, Wide number)
{
    FormHead head = {.kind = FORM_CONSTANT, .type = TYPE(INDEX), .number = number};
    return form_intern(forms, head, NULL);
}

Form *form_truth(Forms *forms, bool truth)
{
    FormHead head = {.kind = FORM_CONSTANT, .type = TYPE(BOOL), .number = truth};
    return form_intern(forms, head, NULL);
}

Form *form_make(Forms *forms, FormKind kind, Form *a, Form *b)
{
    Type type = kind >= FORM_LESS ? TYPE(BOOL) : TYPE(INDEX);
    FormHead head = {.kind = kind, .type = type, .arg_count = b ? 2 : 1};
    return form_intern(forms, head, (Form *[]){a, b});
}

Form *form_select(Forms *forms, Form *condition, Form *then, Form *otherwise)
{
    if (!form_is_bool(then)) {
        FormHead head = {.kind = FORM_SELECT, .type = TYPE(INDEX), .arg_count = 3};
        return form_intern(forms, head, (Form *[]){condition, then, otherwise});
    }
    if (otherwise == form_truth(forms, false))
        return form_and(forms, condition, then);
    if (then == form_truth(forms, true))
        return form_or(forms, condition, otherwise);
    return form_or(forms, form_and(forms, condition, then),
                   form_and(forms, form_not(forms, condition), otherwise));
}

// Two such numbers can be added or multiplied as Wides.
static bool is_foldable(Wide number)
{
    return INT64_MIN < number && number <= INT64_MAX;
}

static bool is_small_constant(const Form *form)
{
    return form_is(form, FORM_CONSTANT) && is_foldable(form->head.number);
}

Form *form_add(Forms *forms, Form *a, Form *b)
{
    if (is_small_constant(a) && is_small_constant(b))
        return form_number(forms, a->head.number + b->head.number);
    Form *zero = form_number(forms, 0);
    if (a == zero || b == zero)
        return a == zero ? b : a;
    return a->serial < b->serial ? form_make(forms, FORM_ADD, a, b)
                                 : form_make(forms, FORM_ADD, b, a);
}

static Form *scale(Forms *forms, Wide factor, Form *a)
{
    if (factor == 1)
        return a;
    if (is_foldable(factor) && is_small_constant(a))
        return form_number(forms, factor * a->head.number);
    if (is_foldable(factor) && form_is(a, FORM_SCALE) && is_foldable(a->head.number))
        return scale(forms, factor * a->head.number, a->args[0]);
    FormHead head = {.kind = FORM_SCALE, .type = TYPE(INDEX), .number = factor, .arg_count = 1};
    return form_intern(forms, head, &a);
}

Form *form_subtract(Forms *forms, Form *a, Form *b)
{
    return form_add(forms, a, scale(forms, -1, b));
}

// Sorts the factors, so that neither their order nor their grouping matters.
static Form *product(Forms *forms, Form **factors, int count)
{
    for (int i = 1; i < count; i++)
        for (int j = i; j > 0 && factors[j]->serial < factors[j - 1]->serial; j--) {
            Form *later = factors[j - 1];
            factors[j - 1] = factors[j];
            factors[j] = later;
        }
    FormHead head = {.kind = FORM_PRODUCT, .type = TYPE(INDEX), .arg_count = count};
    return count == 1 ? factors[0] : form_intern(forms, head, factors);
}

static int list_factors(Form *form, Form **factors)
{
    if (!form_is(form, FORM_PRODUCT)) {
        factors[0] = form;
        return 1;
    }
    memcpy(factors, form->args, (size_t)form->head.arg_count * sizeof(Form *));
    return (int)form->head.arg_count;
}

static bool has_scale(const Form *form)
{
    return form_is(form, FORM_SCALE) && !form_is(form->args[0], FORM_SCALE);
}

Form *form_multiply(Forms *forms, Form *a, Form *b)
{
    if (form_is(a, FORM_CONSTANT))
        return scale(forms, a->head.number, b);
    if (form_is(b, FORM_CONSTANT))
        return scale(forms, b->head.number, a);
    if (has_scale(a))
        return scale(forms, a->head.number, form_multiply(forms, a->args[0], b));
    if (has_scale(b))
        return scale(forms, b->head.number, form_multiply(forms, a, b->args[0]));

    Form *factors[2 * MAX_FACTORS];
    int count = list_factors(a, factors);
    count += list_factors(b, factors + count);
    return count <= MAX_FACTORS ? product(forms, factors, count)
                                : product(forms, (Form *[]){a, b}, 2);
}

Form *form_power(Forms *forms, Form *exponent)
{
    Wide number = exponent->head.number;
    if (form_is(exponent, FORM_CONSTANT) && number < 64)
        return form_number(forms, number < 0 ? 0 : (Wide)1 << number);
    return form_make(forms, FORM_POWER, exponent, NULL);
}

static Form *divide(Forms *forms, Form *a, Form *b)
{
    bool is_known = form_is(a, FORM_CONSTANT) && a->head.number >= 0 && form_is(b, FORM_CONSTANT) &&
                    b->head.number > 0;
    return is_known ? form_number(forms, a->head.number / b->head.number)
                    : form_make(forms, FORM_DIV, a, b);
}

Form *form_cofactor(Forms *forms, const Form *whole, const Form *factor)
{
    Form *rest[MAX_FACTORS];
    int count = 0;
    for (int i = 0; i < whole->head.arg_count; i++)
        if (count < i || whole->args[i] != factor)
            rest[count++] = whole->args[i];
    return count < whole->head.arg_count ? product(forms, rest, count) : NULL;
}

Form *form_not(Forms *forms, Form *a)
{
    if (form_is(a, FORM_CONSTANT))
        return form_truth(forms, !a->head.number);
    if (form_is(a, FORM_LESS))
        return form_at_most(forms, a->args[1], a->args[0]);
    return form_is(a, FORM_NOT) ? a->args[0] : form_make(forms, FORM_NOT, a, NULL);
}

Form *form_and(Forms *forms, Form *a, Form *b)
{
    return a == form_truth(forms, true) ? b : form_make(forms, FORM_AND, a, b);
}

Form *form_or(Forms *forms, Form *a, Form *b)
{
    return a == form_truth(forms, false) ? b : form_make(forms, FORM_OR, a, b);
}

Form *form_implies(Forms *forms, Form *a, Form *b)
{
    return form_or(forms, form_not(forms, a), b);
}

Form *form_less(Forms *forms, Form *a, Form *b)
{
    return form_make(forms, FORM_LESS, a, b);
}

Form *form_at_most(Forms *forms, Form *a, Form *b)
{
    return form_less(forms, a, form_add(forms, b, form_number(forms, 1)));
}

Form *form_equal(Forms *forms, Form *a, Form *b)
{
    if (form_is_bool(a))
        return form_select(forms, a, b, form_not(forms, b));
    return form_make(forms, FORM_EQUAL, a, b);
}

Form *form_within(Forms *forms, Form *begin, Form *x, Form *end)
{
    return form_and(forms, form_at_most(forms, begin, x), form_less(forms, x, end));
}

Form *form_in_shape(Forms *forms, const Tensor *tensor, Form *const *subscripts)
{
    Form *all = form_truth(forms, true), *zero = form_number(forms, 0);
    for (int i = 0; i < tensor->rank; i++)
        all = form_and(forms, all,
                       form_within(forms, zero, subscripts[i], form_of(forms, tensor->shape[i])));
    return all;
}

void form_visit(Forms *forms, Form *root, bool (*is_done)(Form *form, void *data),
                void (*finish)(Form *form, void *data), void *data)
{
    int base = forms->stack.count;
    list_push(forms->job, &forms->stack, root);
    while (forms->stack.count > base) {
        int height = forms->stack.count;
        Form *form = list_last(&forms->stack);
        bool is_pending = !is_done(form, data);
        for (int i = 0; is_pending && i < form->head.arg_count; i++)
            if (!is_done(form->args[i], data))
                list_push(forms->job, &forms->stack, form->args[i]);
        if (forms->stack.count > height)
            continue;
        forms->stack.count--;
        if (is_pending)
            finish(form, data);
    }
}

typedef struct {
    Forms *forms;
    Map *images;
} Substitution;

static bool is_substituted(Form *form, void *data)
{
    const Substitution *s = data;
    return !form->indices.count || form_is(form, FORM_VAR) || map_get(s->images, form);
}

static Form *image_of(const Map *images, Form *form)
{
    Form *image = map_get(images, form);
    return image ? image : form;
}

static Form *rebuild(Forms *forms, const Form *form, Form **args)
{
    switch (form->head.kind) {
    case FORM_ADD: return form_add(forms, args[0], args[1]);
    case FORM_SCALE: return scale(forms, form->head.number, args[0]);
    case FORM_PRODUCT:
        for (int i = 1; i < form->head.arg_count; i++)
            args[0] = form_multiply(forms, args[0], args[i]);
        return args[0];
    case FORM_POWER: return form_power(forms, args[0]);
    case FORM_DIV: return divide(forms, args[0], args[1]);
    default: return form_intern(forms, form->head, args);
    }
}

static void substitute(Form *form, void *data)
{
    const Substitution *s = data;
    Form **args = job_array(s->forms->job, Form *, (size_t)form->head.arg_count);
    for (int i = 0; i < form->head.arg_count; i++)
        args[i] = image_of(s->images, form->args[i]);
    Form *image = rebuild(s->forms, form, args);
    image->is_data |= form->is_data;
    map_put(s->forms->job, s->images, form, image);
}

Form *form_substitute(Forms *forms, Form *form, Map *images)
{
    form_visit(forms, form, is_substituted, substitute, &(Substitution){forms, images});
    return image_of(images, form);
}
