// Lowers a whole plan: the check of declared ranges, the inputs that outputs overwrite, then each
// part.

#include "lower/lower.h"

#include "lang/expr.h"
#include "lower/contraction.h"
#include "lower/loops/loops.h"
#include "lower/mapping.h"
#include "schedule/in_place.h"
#include "schedule/limits.h"

// Of a block that visits a tensor's elements.
enum { VISIT_THREADS = 256, VISIT_ELEMENTS = 4096, VISITORS_PER_PROCESSOR = 8 };

static LowerFunction *const lower_mapping[MAPPING_COUNT] = {
#define X(name, phrase) name##_lower,
    MAPPINGS(X)
#undef X
};

static IrValue *lower_index(Lowering *l, const Expr *expr)
{
    return ir_convert(l->b, SCALAR_INDEX, lower_expr(l, expr));
}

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

void lower_require(Lowering *l, const Expr *condition, IrAsker asker, const char *claim)
{
    Text why = text_new(l->job);
    text_printf(&why, "%s ", claim);
    expr_print(&why, condition);
    ir_require(l->b, lower_expr(l, condition), asker, why.chars);
}

// A dense tensor's strides are multiples of its last extent.
static void require_aligned_rows(Lowering *l, const Tensor *tensor)
{
    int multiple = setting_layout(l->setting, tensor).align_bytes / type_bytes(tensor->type);
    if (tensor->rank < 2 || multiple < 2)
        return;
    IrValue *rest =
        ir_binary_int(l->b, OP_MOD, lower_index(l, tensor->shape[tensor->rank - 1]), multiple);
    ir_require(l->b, ir_binary_int(l->b, OP_EQ, rest, 0), IR_BY_CODE, "rows are not aligned");
}

static void require_what_was_planned(Lowering *l, const Plan *plan)
{
    if (l->setting->target->is_standalone)
        list_each (condition, &plan->kernel->requirements)
            lower_require(l, *condition, IR_BY_KERNEL, "the kernel requires");
    list_each (parameter, &plan->kernel->parameters)
        if (parameter->tensor)
            require_aligned_rows(l, parameter->tensor);
    Exprs limits = plan_limits(l->job, plan, l->setting->target);
    list_each (limit, &limits)
        lower_require(l, *limit, IR_BY_CODE, "this code was built for");
}

static void lower_part(Lowering *l, const PartPlan *part)
{
    if (part->mapping_plan)
        lower_mapping[part->mapping](l, part->mapping_plan);
    else
        lower_loop_plan(l, part->loop_plan);
}

// All rounds use the same workspace, beyond what passes between them.
static void lower_rounds(Lowering *l, const Plan *plan)
{
    IrBuilder *b = l->b;
    list_each (alias, &plan->rounds->aliases)
        map_put(l->job, &l->placements, *alias, map_get(&l->placements, (*alias)->home));
    IrValue *start = ir_workspace(b, "round", TYPE(U8), ir_index(b, 0));
    const PartPlan *part = plan->parts.items;
    list_each (stretch, &plan->rounds->stretches) {
        const Loop *rounds = &stretch->rounds;
        if (rounds->index)
            lower_bind(l, rounds->index,
                       ir_begin_for(b, rounds->index->name, lower_index(l, rounds->begin),
                                    lower_index(l, rounds->end), ir_index(b, 1)));
        ir_give_back(b, start);
        list_each (tensor, &stretch->parts.intermediates)
            lower_place_intermediate(l, *tensor);
        for (int n = 0; n < stretch->parts.parts.count; n++)
            lower_part(l, part++);
        if (rounds->index)
            ir_end(b);
    }
}

// Opens a loop for each axis. All portions use the same workspace.
static void begin_portions(Lowering *l, const Portions *portions)
{
    IrBuilder *b = l->b;
    IrValue *start = ir_workspace(b, "portion", TYPE(U8), ir_index(b, 0));
    list_each (axis, &portions->axes) {
        IrValue *count = ir_named(lower_index(l, axis->length), axis->count->name);
        IrValue *last = ir_sub(b, lower_index(l, axis->range.end), count);
        IrValue *step = ir_binary_int(b, OP_MAX, count, 1);
        IrValue *first = ir_begin_for(b, axis->first->name, lower_index(l, axis->range.begin),
                                      ir_add(b, last, step), step);
        lower_bind(l, axis->first, ir_binary(b, OP_MIN, first, last));
        lower_bind(l, axis->count, count);
    }
    ir_give_back(b, start);
}

IrFunc *lower_plan(Job *job, const Plan *plan, const Setting *setting)
{
    Setting planned = *setting;
    planned.constants = plan->constants;
    Lowering *l = lowering_new(job, plan->kernel, &planned);
    if (ir_builder_func(l->b)->prints_host)
        require_what_was_planned(l, plan);
    check_ranges(l, plan->kernel);
    place_overwritten(l, plan);
    if (plan->portions)
        begin_portions(l, plan->portions);
    list_each (tensor, &plan->intermediates)
        lower_place_intermediate(l, *tensor);
    if (plan->rounds)
        lower_rounds(l, plan);
    else
        list_each (part, &plan->parts)
            lower_part(l, part);
    for (int n = 0; plan->portions && n < plan->portions->axes.count; n++)
        ir_end(l->b);
    return ir_builder_func(l->b);
}
