// Checks the declared ranges, and then saves the inputs that outputs overwrite.

#include "lower/inputs.h"

#include "lower/contraction.h"
#include "lower/lower.h"
#include "schedule/in_place.h"

// Of a block that visits a tensor's elements.
enum { VISIT_THREADS = 256, VISIT_ELEMENTS = 4096, VISITORS_PER_PROCESSOR = 8 };

IrValue *lower_is_outside(Lowering *l, IrValue *index, Scalar declared, Range range)
{
    IrBuilder *b = l->b;
    IrValue *begin = lower_index(l, range.begin);
    if (declared == SCALAR_U64) // The upper half of these reads as negative.
        begin = ir_binary_int(b, OP_MAX, begin, 0);
    IrValue *is_low = ir_binary(b, OP_LT, index, begin);
    return ir_binary(b, OP_OR, is_low, ir_binary(b, OP_GE, index, lower_index(l, range.end)));
}

static IrValue *count_elements(Lowering *l, const Tensor *tensor)
{
    IrValue *count = ir_index(l->b, 1);
    for (int d = 0; d < tensor->rank; d++)
        count = ir_mul(l->b, count, lower_index(l, tensor->shape[d]));
    return count;
}

static void begin_visits(Lowering *l, const char *name, IrValue *count)
{
    IrBuilder *b = l->b;
    IrValue *blocks = ir_binary(b, OP_MIN, ir_quotient_up(b, count, ir_index(b, VISIT_ELEMENTS)),
                                ir_binary_int(b, OP_MUL, l->processors, VISITORS_PER_PROCESSOR));
    lower_begin_launch(l, name, blocks,
                       (IrLaunch){.threads = target_threads(l->setting->target, VISIT_THREADS)});
}

// Elements, by their places in row-major order.
typedef struct {
    IrValue *first, *end;
} Run;

// Opens a loop. Blocks take turns at runs, so the launch's size does not matter to the result.
static Run begin_runs(Lowering *l, const Tensor *tensor)
{
    IrBuilder *b = l->b;
    IrValue *count = count_elements(l, tensor), *length = ir_index(b, VISIT_ELEMENTS);
    IrValue *first = ir_begin_for(b, "first", ir_mul(b, ir_block_id(b), length), count,
                                  ir_mul(b, ir_block_count(b), length));
    return (Run){first, ir_binary(b, OP_MIN, ir_add(b, first, length), count)};
}

// Opens a loop over this thread's share.
static IrValue *begin_elements(IrBuilder *b, Run run)
{
    int threads = ir_cursor(b)->launch->launch.threads;
    IrValue *begin = threads > 1 ? ir_add(b, run.first, ir_thread_id(b)) : run.first;
    return ir_begin_for(b, "element", begin, run.end, ir_index(b, threads));
}

static IrValue *offset_of(Lowering *l, const Tensor *tensor, const Placement *placement,
                          IrValue *element)
{
    if (setting_layout(l->setting, tensor).is_dense)
        return element;
    IrValue *offset = ir_index(l->b, 0), *extents[MAX_RANK], *indices[MAX_RANK];
    for (int d = 0; d < tensor->rank; d++)
        extents[d] = lower_index(l, tensor->shape[d]);
    lower_unflatten(l, element, extents, tensor->rank, indices);
    for (int d = 0; d < tensor->rank; d++)
        offset = ir_add(l->b, offset, ir_mul(l->b, indices[d], placement->strides[d]));
    return offset;
}

static IrValue *load_element(Lowering *l, const Tensor *tensor, IrValue *element)
{
    const Placement *placement = map_get(&l->placements, tensor);
    return ir_load(l->b, placement->buffer, offset_of(l, tensor, placement, element));
}

static IrValue *is_outside_range(Lowering *l, const Tensor *tensor, IrValue *value)
{
    return lower_is_outside(l, ir_convert(l->b, SCALAR_INDEX, value), tensor->type.scalar,
                            tensor->range);
}

// The loop has no branch, so its loads overlap on a GPU and are vectors on a CPU.
static IrValue *run_has_fault(Lowering *l, const Tensor *tensor, Run run)
{
    IrBuilder *b = l->b;
    IrValue *value = load_element(l, tensor, run.first);
    IrValue *least = ir_variable(b, "least", value), *most = ir_variable(b, "most", value);
    value = load_element(l, tensor, begin_elements(b, run));
    ir_set(b, least, ir_binary(b, OP_MIN, ir_get(b, least), value));
    ir_set(b, most, ir_binary(b, OP_MAX, ir_get(b, most), value));
    ir_end(b);
    IrValue *is_low = is_outside_range(l, tensor, ir_get(b, least));
    return ir_binary(b, OP_OR, is_low, is_outside_range(l, tensor, ir_get(b, most)));
}

static void check_tensor(Lowering *l, const Tensor *tensor, int parameter)
{
    IrBuilder *b = l->b;
    Run run = begin_runs(l, tensor);
    ir_begin_if(b, run_has_fault(l, tensor, run));
    IrValue *element = begin_elements(b, run);
    ir_begin_if(b, is_outside_range(l, tensor, load_element(l, tensor, element)));
    ir_fault(b, parameter, element);
    for (int open = 4; open; open--)
        ir_end(b);
}

static bool has_range(const Parameter *parameter)
{
    return parameter->tensor && parameter->tensor->range.begin;
}

static void check_ranges(Lowering *l, const Kernel *kernel)
{
    IrBuilder *b = l->b;
    IrValue *most = NULL;
    list_each (parameter, &kernel->parameters) {
        if (!has_range(parameter))
            continue;
        IrValue *count = count_elements(l, parameter->tensor);
        most = most ? ir_binary(b, OP_MAX, most, count) : count;
    }
    if (!most)
        return;
    begin_visits(l, "check_ranges",
                 ir_binary_int(b, OP_MAX, most, 1)); // a host may await its report
    for (int i = 0; i < kernel->parameters.count; i++)
        if (has_range(&kernel->parameters.items[i]))
            check_tensor(l, kernel->parameters.items[i].tensor, i);
    ir_end(b);
    ir_check_faults(b);
}

// Workspace for a tensor, with all that its layout promises.
static Placement *place_alike(Lowering *l, const Tensor *tensor)
{
    IrBuilder *b = l->b;
    Layout layout = setting_layout(l->setting, tensor);
    Placement *copy = job_copy(l->job, map_get(&l->placements, tensor), sizeof *copy);
    IrValue *count = count_elements(l, tensor);
    if (!layout.is_dense) {
        int unit = layout.unit_dimension, multiple = layout.align_bytes / type_bytes(tensor->type);
        IrValue *step = ir_index(b, multiple > 1 ? multiple : 1);
        count = unit < 0 ? step : lower_index(l, tensor->shape[unit]);
        count = ir_mul(b, ir_quotient_up(b, count, step), step);
        for (int d = tensor->rank - 1; d >= 0; d--) {
            if (d == unit)
                continue;
            copy->strides[d] = count;
            count = ir_mul(b, count, lower_index(l, tensor->shape[d]));
        }
    }
    copy->buffer = ir_workspace(b, tensor->name, tensor->type, count);
    return copy;
}

static void read_from_copy(Lowering *l, const Tensor *input)
{
    IrBuilder *b = l->b;
    const Placement *copy = place_alike(l, input);
    begin_visits(l, "save", count_elements(l, input));
    IrValue *element = begin_elements(b, begin_runs(l, input));
    IrValue *value = load_element(l, input, element);
    ir_store(b, copy->buffer, offset_of(l, input, copy, element), value);
    for (int open = 3; open; open--)
        ir_end(b);
    map_put(l->job, &l->placements, input, copy);
}

static void read_from_output(Lowering *l, const Tensor *input, const Tensor *output)
{
    Placement *placement = job_copy(l->job, map_get(&l->placements, output), sizeof *placement);
    const IrValue *buffer = placement->buffer;
    placement->buffer =
        ir_parameter(l->b, buffer->name, buffer->type,
                     (IrParameter){PARAMETER_OVERWRITTEN, buffer->parameter.index, 0});
    placement->buffer->is_read_only = true;
    placement->buffer->align_bytes = buffer->align_bytes;
    map_put(l->job, &l->placements, input, placement);
    map_put(l->job, &l->in_place, input, output);
}

static void place_overwritten(Lowering *l, const Plan *plan)
{
    list_each (parameter, &plan->kernel->parameters) {
        const Tensor *input = parameter->tensor;
        const Tensor *output = input ? map_get(&l->setting->overwritten, input) : NULL;
        if (output && plan_stores_once(plan, output))
            read_from_output(l, input, output);
        else if (output)
            read_from_copy(l, input);
    }
}

void lower_inputs(Lowering *l, const Plan *plan)
{
    check_ranges(l, plan->kernel);
    place_overwritten(l, plan);
}
