// Binds a kernel's sizes from shapes, and checks them against what it declares.

#include "api/sizes.h"

#include <inttypes.h>

#include "lang/expr.h"

const char *shape_text(Job *job, const int64_t *shape, int rank)
{
    Text text = text_new(job);
    for (int d = 0; d < rank; d++)
        text_printf(&text, "%s%" PRId64, d ? ", " : "", shape[d]);
    return job_format(job, "[%s]", text_string(&text));
}

const char *scalar_text(Job *job, Scalar scalar, Value value)
{
    switch (scalars[scalar].class) {
    case CLASS_BOOL: return value.i ? "true" : "false";
    case CLASS_SIGNED: return job_format(job, "%" PRId64, value.i);
    case CLASS_UNSIGNED: return job_format(job, "%" PRIu64, value.u);
    case CLASS_COMPLEX: return job_format(job, "%g%+gj", value.re, value.im);
    default: return job_format(job, "%g", value.re);
    }
}

const char *source_text(Job *job, const Expr *expr)
{
    Text text = text_new(job);
    expr_print(&text, expr);
    return text_string(&text);
}

static void note_value(Sizes *sizes, const Var *var, const Expr *const *exprs, int count)
{
    const Value *value = map_get(&sizes->values, var);
    const char *origin = map_get(&sizes->origins, var);
    for (int i = 0; value && i < count; i++) {
        if (expr_uses_var(exprs[i], var)) {
            diag_note(sizes->job, NO_LOC, "%s = %s%s%s", var->name,
                      scalar_text(sizes->job, var->type.scalar, *value), origin ? ", from " : "",
                      origin ? origin : "");
            return;
        }
    }
}

// Follows an error with the values that the expressions use, and abandons the job.
static _Noreturn void fail_with_values(Sizes *sizes, const Expr *const *exprs, int count)
{
    const Kernel *kernel = sizes->spec->kernel;
    list_each (it, &kernel->sizes)
        note_value(sizes, *it, exprs, count);
    list_each (it, &kernel->parameters)
        if (it->scalar)
            note_value(sizes, it->scalar, exprs, count);
    job_abandon(sizes->job, STATUS_BAD_ARGUMENT);
}

static Value evaluate(Sizes *sizes, const Expr *expr)
{
    Value value;
    if (expr_evaluate(expr, &sizes->values, &value))
        return value;
    diag_error(sizes->job, expr->loc, "size-too-large", "'%s' overflows 64 bits",
               source_text(sizes->job, expr));
    fail_with_values(sizes, &expr, 1);
}

void sizes_set(Sizes *sizes, const Var *var, Value value, const char *origin)
{
    map_put(sizes->job, &sizes->values, var, job_copy(sizes->job, &value, sizeof value));
    map_put(sizes->job, &sizes->origins, var, origin);
}

// Extents of 0 aside: the strides of an empty tensor must not overflow either.
static void check_extents(Job *job, const Tensor *tensor, const int64_t *shape, const char *label)
{
    int64_t elements = 1;
    for (int d = 0; d < tensor->rank; d++) {
        if (shape[d] < 0)
            diag_abandon(job, STATUS_BAD_ARGUMENT, "negative-size",
                         "%s has shape %s, with a negative extent", label,
                         shape_text(job, shape, tensor->rank));
        if (shape[d] > 0 &&
            (__builtin_mul_overflow(elements, shape[d], &elements) || elements >= SIZE_LIMIT))
            diag_abandon(job, STATUS_BAD_ARGUMENT, "size-too-large",
                         "%s has shape %s, but a tensor must have fewer than 2^48 elements", label,
                         shape_text(job, shape, tensor->rank));
    }
}

void sizes_read_shape(Sizes *sizes, const Tensor *tensor, const int64_t *shape, const char *label)
{
    check_extents(sizes->job, tensor, shape, label);
    map_put(sizes->job, &sizes->shapes, tensor, shape);
    for (int d = 0; d < tensor->rank; d++) {
        const Expr *extent = tensor->shape[d];
        if (extent->kind == EXPR_VAR && extent->var->kind == VAR_SIZE &&
            !map_get(&sizes->values, extent->var))
            sizes_set(sizes, extent->var, (Value){.i = shape[d]},
                      job_format(sizes->job, "dimension %d of %s", d, label));
    }
}

// A shape that no size fits gets the nearest, and then fails sizes_check_shape.
void sizes_solve(Sizes *sizes)
{
    list_each (it, &sizes->spec->kernel->solved_sizes) {
        const int64_t *shape = map_get(&sizes->shapes, it->input);
        if (!shape || map_get(&sizes->values, it->size))
            continue;
        Value at_zero, at_one;
        bool is_known = expr_evaluate(it->at_zero, &sizes->values, &at_zero) &&
                        expr_evaluate(it->at_one, &sizes->values, &at_one);
        __int128 step = is_known ? (__int128)at_one.i - at_zero.i : 0;
        __int128 size = step ? ((__int128)shape[it->dimension] - at_zero.i) / step : 0;
        sizes_set(sizes, it->size, (Value){.i = size > 0 && size < SIZE_LIMIT ? (int64_t)size : 0},
                  job_format(sizes->job, "dimension %d of '%s'", it->dimension, it->input->name));
    }
}

void sizes_check_shape(Sizes *sizes, const Tensor *tensor, const int64_t *shape, const char *label)
{
    Job *job = sizes->job;
    int64_t expected[MAX_RANK];
    sizes_shape(sizes, tensor, expected);
    for (int d = 0; d < tensor->rank; d++) {
        if (shape[d] != expected[d]) {
            diag_error(job, tensor->loc, "shape-mismatch", "%s has shape %s, but must have %s",
                       label, shape_text(job, shape, tensor->rank),
                       shape_text(job, expected, tensor->rank));
            fail_with_values(sizes, tensor->shape, tensor->rank);
        }
    }
}

void sizes_shape(Sizes *sizes, const Tensor *tensor, int64_t *shape)
{
    for (int d = 0; d < tensor->rank; d++) {
        shape[d] = evaluate(sizes, tensor->shape[d]).i;
        if (shape[d] < 0) {
            diag_error(sizes->job, tensor->loc, "negative-size",
                       "dimension %d of '%s' would have extent %" PRId64, d, tensor->name,
                       shape[d]);
            fail_with_values(sizes, &tensor->shape[d], 1);
        }
    }
    check_extents(sizes->job, tensor, shape, job_format(sizes->job, "'%s'", tensor->name));
}

Bounds sizes_bounds(Sizes *sizes, Range range)
{
    return (Bounds){evaluate(sizes, range.begin).i, evaluate(sizes, range.end).i};
}

static void check_scalar(Sizes *sizes, const Var *var, Usage usage)
{
    Job *job = sizes->job;
    Scalar scalar = var->type.scalar;
    Value value = *(const Value *)map_get(&sizes->values, var);
    bool is_huge = scalar == SCALAR_U64 && value.i < 0;
    if (usage.is_size && (is_huge || value.i >= SIZE_LIMIT || value.i <= -SIZE_LIMIT))
        diag_abandon(job, STATUS_BAD_ARGUMENT, "size-too-large",
                     "'%s' is %s, but it serves as a size, which must be below 2^48", var->name,
                     scalar_text(job, scalar, value));
    if (!var->range.begin)
        return;
    Bounds bounds = sizes_bounds(sizes, var->range);
    if (is_huge || value.i < bounds.begin || value.i >= bounds.end) {
        diag_error(job, var->loc, "out-of-range",
                   "'%s' is %s, outside its declared range %" PRId64 "..%" PRId64, var->name,
                   scalar_text(job, scalar, value), bounds.begin, bounds.end);
        fail_with_values(sizes, (const Expr *[]){var->range.begin, var->range.end}, 2);
    }
}

void sizes_check(Sizes *sizes)
{
    const Kernel *kernel = sizes->spec->kernel;
    for (int i = 0; i < kernel->parameters.count; i++)
        if (sizes->spec->usages[i].shapes_call)
            check_scalar(sizes, kernel->parameters.items[i].scalar, sizes->spec->usages[i]);
    list_each (it, &kernel->requirements) {
        if (!evaluate(sizes, *it).i) {
            diag_error(sizes->job, (*it)->loc, "requirement-failed",
                       "kernel '%s' requires %s, which does not hold", kernel->name,
                       source_text(sizes->job, *it));
            fail_with_values(sizes, it, 1);
        }
    }
}
