// Starts a lowering: the function's parameters, and where each tensor lies.

#include "lower/lowering.h"

void lower_bind(Lowering *l, const Var *var, IrValue *value)
{
    map_put(l->job, &l->values, var, value);
}

static IrValue *index_parameter(Lowering *l, const char *name, IrParameter parameter)
{
    return ir_parameter(l->b, name, TYPE(INDEX), parameter);
}

// Sets the row-major strides, and returns the number of elements.
static IrValue *place_densely(Lowering *l, const Tensor *tensor, Placement *placement)
{
    IrValue *count = ir_index(l->b, 1);
    for (int d = tensor->rank - 1; d >= 0; d--) {
        placement->strides[d] = count;
        IrValue *extent = lower_index(l, tensor->shape[d]);
        count = ir_mul(l->b, count, ir_binary_int(l->b, OP_MAX, extent, 0));
    }
    return count;
}

// Rounding up changes no stride that is ever stepped along, and shows the builder what divides it.
// The sizes themselves stay unmarked, since an empty tensor's layout says nothing about them.
static IrValue *show_multiple(IrBuilder *b, IrValue *stride, int64_t multiple, const char *name)
{
    if (stride->op == IR_CONSTANT || multiple <= 1 || ir_multiple_of(stride) % multiple == 0)
        return ir_named(stride, name);
    IrValue *units = ir_named(ir_quotient_up(b, stride, ir_index(b, multiple)), name);
    return ir_binary_int(b, OP_MUL, units, multiple);
}

static void place_parameter(Lowering *l, const Tensor *tensor, int index)
{
    Layout layout = setting_layout(l->setting, tensor);
    Placement *placement = job_array(l->job, Placement, 1);
    IrValue *buffer =
        ir_parameter(l->b, tensor->name, tensor->type, (IrParameter){PARAMETER_TENSOR, index, 0});
    buffer->is_read_only = tensor->role == TENSOR_INPUT;
    if (layout.align_bytes > buffer->align_bytes)
        buffer->align_bytes = layout.align_bytes;
    placement->buffer = buffer;

    int64_t multiple = layout.align_bytes / type_bytes(tensor->type);
    if (layout.is_dense)
        place_densely(l, tensor, placement);
    for (int d = 0; d < tensor->rank; d++) {
        IrValue **stride = &placement->strides[d];
        const char *name = job_format(l->job, "%s_stride%d", tensor->name, d);
        if (d == layout.unit_dimension) {
            *stride = *stride ? *stride : ir_index(l->b, 1);
        } else if (!layout.is_dense) {
            *stride = index_parameter(l, name, (IrParameter){PARAMETER_STRIDE, index, d});
            (*stride)->multiple = multiple;
        } else {
            *stride = show_multiple(l->b, *stride, multiple, name);
        }
    }
    map_put(l->job, &l->placements, tensor, placement);
}

void lower_place_intermediate(Lowering *l, const Tensor *tensor)
{
    Placement *placement = job_array(l->job, Placement, 1);
    IrValue *count = place_densely(l, tensor, placement);
    placement->buffer = ir_workspace(l->b, tensor->name, tensor->type, count);
    map_put(l->job, &l->placements, tensor, placement);
}

// Code that prints its own host has nobody else to check a constant for it.
static void bind_number(Lowering *l, const Var *var, IrValue *parameter)
{
    const Value *value = map_get(&l->setting->constants, var);
    IrValue *number = value ? ir_constant(l->b, parameter->type.scalar, *value) : parameter;
    if (value && ir_builder_func(l->b)->prints_host)
        ir_require(l->b, ir_binary(l->b, OP_EQ, parameter, number), IR_BY_CODE,
                   job_format(l->job, "this code was built for another %s", var->name));
    lower_bind(l, var, number);
}

Lowering *lowering_new(Job *job, const Kernel *kernel, const Setting *setting)
{
    IrFunc *func = ir_func_new(job, kernel->name, setting->target, setting->math);
    func->prints_host |= setting->is_exported;
    Setting *without_sizes = job_copy(job, setting, sizeof *setting);
    without_sizes->sizes = (Map){0};
    Lowering *l =
        job_make(job, Lowering, .job = job, .b = ir_builder_new(func), .setting = without_sizes);
    l->processors = index_parameter(l, "processors", (IrParameter){PARAMETER_PROCESSORS, 0, 0});

    for (int i = 0; i < kernel->sizes.count; i++) {
        const Var *size = kernel->sizes.items[i];
        bind_number(l, size, index_parameter(l, size->name, (IrParameter){PARAMETER_SIZE, i, 0}));
    }
    for (int i = 0; i < kernel->parameters.count; i++) {
        const Var *scalar = kernel->parameters.items[i].scalar;
        IrParameter parameter = {PARAMETER_SCALAR, i, 0};
        if (scalar)
            bind_number(l, scalar, ir_parameter(l->b, scalar->name, scalar->type, parameter));
    }
    for (int i = 0; i < kernel->parameters.count; i++)
        if (kernel->parameters.items[i].tensor)
            place_parameter(l, kernel->parameters.items[i].tensor, i);
    return l;
}

void lower_begin_launch(Lowering *l, const char *name, IrValue *blocks, IrLaunch launch)
{
    launch.overlaps = l->setting->target->has_launch_overlap;
    ir_begin_launch(l->b, name, blocks, launch);
    if (!launch.overlaps)
        return;
    // In this order at most one launch waits on the processors at a time.
    ir_call(l->b, AWAIT_LAUNCH, VOID);
    ir_call(l->b, RELEASE_LAUNCH, VOID);
}

static IrValue *load_carefully(Lowering *l, const Expr *access, IrValue *const *indices, void *data)
{
    (void)data;
    IrBuilder *b = l->b;
    const Placement *placement = map_get(&l->placements, access->tensor);
    IrValue *is_inside = ir_int(b, SCALAR_BOOL, 1), *offset = ir_index(b, 0);
    for (int d = 0; d < access->args.count; d++) {
        IrValue *extent = ir_convert(b, SCALAR_U64, lower_expr(l, access->tensor->shape[d]));
        is_inside = ir_binary(b, OP_AND, is_inside,
                              ir_binary(b, OP_LT, ir_convert(b, SCALAR_U64, indices[d]), extent));
        offset = ir_add(b, offset, ir_mul(b, indices[d], placement->strides[d]));
    }
    IrValue *element = ir_variable(b, access->tensor->name, ir_int(b, access->type.scalar, 0));
    ir_begin_if(b, is_inside);
    ir_set(b, element, ir_load(b, placement->buffer, offset));
    ir_end(b);
    return ir_get(b, element);
}

IrValues lower_all_carefully(Lowering *l, const Exprs *exprs)
{
    Storage outer = l->storage;
    l->storage = (Storage){.load = load_carefully};
    IrValues values = lower_all(l, exprs);
    l->storage = outer;
    return values;
}

IrValue *lower_carefully(Lowering *l, const Expr *expr)
{
    return lower_all_carefully(l, &(Exprs){.items = &expr, .count = 1}).items[0];
}
