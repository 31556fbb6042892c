// The checks of a call, as host code. They are those of api/sizes.c, prove_call and
// api/argument.c, for dense tensors whose sizes are passed beside them.

#include "export/parts.h"
#include "lower/lower.h"

static void require_below(Lowering *l, IrValue *value, int bits, const char *why)
{
    IrBuilder *b = l->b;
    int64_t limit = INT64_C(1) << bits;
    if (value->type.scalar != SCALAR_U64) {
        value = ir_convert(b, SCALAR_INDEX, value);
        ir_require(b, ir_binary_int(b, OP_GT, value, -limit), IR_BY_CODE, why);
    }
    ir_require(b, ir_binary_int(b, OP_LT, value, limit), IR_BY_CODE, why);
}

// A scalar that is converted on its way to an index may have any value, as long as that is safe.
static void check_magnitudes(Lowering *l, const Spec *spec)
{
    const Kernel *kernel = spec->kernel;
    Vars vars = {0};
    list_each (size, &kernel->sizes)
        list_push(l->job, &vars, *size);
    for (int i = 0; i < kernel->parameters.count; i++) {
        const Var *scalar = kernel->parameters.items[i].scalar;
        Usage usage = spec->usages[i];
        if (usage.is_size || (usage.shapes_call && spec->proof->is_size_dependent &&
                              scalar_is_integer(scalar->type.scalar)))
            list_push(l->job, &vars, scalar);
    }
    const int *bits = prove_safe_bits(l->job, spec->proof, &vars);
    for (int i = 0; i < vars.count; i++)
        require_below(l, map_get(&l->values, vars.items[i]), bits[i],
                      job_format(l->job, "%s must be below 2^%d, or an index could overflow",
                                 vars.items[i]->name, bits[i]));
}

static void check_range(Lowering *l, const Var *scalar)
{
    IrBuilder *b = l->b;
    IrValue *value = ir_convert(b, SCALAR_INDEX, map_get(&l->values, scalar));
    ir_require(
        b, ir_unary(b, OP_NOT, lower_is_outside(l, value, scalar->type.scalar, scalar->range)),
        IR_BY_KERNEL, job_format(l->job, "'%s' is outside its declared range", scalar->name));
}

// Extents of 0 aside: the strides of an empty tensor must not overflow either.
static IrValue *count_elements(Lowering *l, const Tensor *tensor)
{
    IrBuilder *b = l->b;
    IrValue *count = ir_index(b, 1), *reach = count;
    for (int d = 0; d < tensor->rank; d++) {
        IrValue *extent = lower_index(l, tensor->shape[d]);
        ir_require(b, ir_binary_int(b, OP_GE, extent, 0), IR_BY_KERNEL,
                   job_format(l->job, "dimension %d of '%s' would be negative", d, tensor->name));
        count = ir_mul(b, count, extent);
        reach = ir_mul(b, reach, ir_binary_int(b, OP_MAX, extent, 1));
    }
    ir_require(b, ir_binary_int(b, OP_LT, reach, SIZE_LIMIT), IR_BY_CODE,
               job_format(l->job, "'%s' must have fewer than 2^48 elements", tensor->name));
    return count;
}

const IrFunc *export_lower_checks(Job *job, const Spec *spec)
{
    const Kernel *kernel = spec->kernel;
    Setting setting = {.target = target_find("cpu", NULL), .math = spec->math, .is_exported = true};
    Lowering *l = lowering_new(job, kernel, &setting);
    check_magnitudes(l, spec);
    list_each (it, &kernel->parameters)
        if (it->scalar && it->scalar->range.begin)
            check_range(l, it->scalar);
    list_each (condition, &kernel->requirements)
        lower_require(l, *condition, IR_BY_KERNEL, "the kernel requires");

    Map counts = {0};
    list_each (it, &kernel->parameters)
        if (it->tensor)
            map_put(job, &counts, it->tensor, count_elements(l, it->tensor));
    list_each (it, &kernel->parameters) {
        const Placement *placement = it->tensor ? map_get(&l->placements, it->tensor) : NULL;
        if (placement)
            ir_span(l->b, placement->buffer, map_get(&counts, it->tensor));
    }
    IrFunc *func = ir_builder_func(l->b);
    ir_run_passes(func, NULL);
    return func;
}
