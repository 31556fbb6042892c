// Lowers a whole plan: the check of declared ranges, then each part.

#include "lower/lower.h"

#include "lang/expr.h"
#include "lower/contraction.h"
#include "lower/loops/loops.h"
#include "lower/mapping.h"
#include "schedule/limits.h"

enum { CHECK_THREADS = 256, CHECK_ELEMENTS = 4096 }; // in each block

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

static void check_element(Lowering *l, const Tensor *tensor, int parameter, IrValue *element,
                          IrValue *const *extents)
{
    IrBuilder *b = l->b;
    const Placement *placement = map_get(&l->placements, tensor);
    IrValue *offset = element, *indices[MAX_RANK];
    if (!setting_layout(l->setting, tensor).is_dense) {
        lower_unflatten(l, element, extents, tensor->rank, indices);
        offset = ir_index(b, 0);
        for (int d = 0; d < tensor->rank; d++)
            offset = ir_add(b, offset, ir_mul(b, indices[d], placement->strides[d]));
    }
    IrValue *value = ir_convert(b, SCALAR_INDEX, ir_load(b, placement->buffer, offset));
    ir_begin_if(b, lower_is_outside(l, value, tensor->type.scalar, tensor->range));
    ir_fault(b, parameter, element);
    ir_end(b);
}

// Blocks take turns at runs of elements, so the launch's size does not matter to the result.
static void check_tensor(Lowering *l, const Tensor *tensor, int parameter, int threads)
{
    IrBuilder *b = l->b;
    IrValue *extents[MAX_RANK], *count = ir_index(b, 1), *run = ir_index(b, CHECK_ELEMENTS);
    for (int d = 0; d < tensor->rank; d++) {
        extents[d] = lower_index(l, tensor->shape[d]);
        count = ir_mul(b, count, extents[d]);
    }
    IrValue *first = ir_begin_for(b, "first", ir_mul(b, ir_block_id(b), run), count,
                                  ir_mul(b, ir_block_count(b), run));
    IrValue *end = ir_binary(b, OP_MIN, ir_add(b, first, run), count);
    IrValue *begin = threads > 1 ? ir_add(b, first, ir_thread_id(b)) : first;
    IrValue *element = ir_begin_for(b, "element", begin, end, ir_index(b, threads));
    check_element(l, tensor, parameter, element, extents);
    ir_end(b);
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
        IrValue *count = ir_index(b, 1);
        for (int d = 0; d < parameter->tensor->rank; d++)
            count = ir_mul(b, count, lower_index(l, parameter->tensor->shape[d]));
        most = most ? ir_binary(b, OP_MAX, most, count) : count;
    }
    if (!most)
        return;
    int threads = target_threads(l->setting->target, CHECK_THREADS);
    IrValue *blocks = ir_binary(b, OP_MIN, ir_quotient_up(b, most, ir_index(b, CHECK_ELEMENTS)),
                                ir_binary_int(b, OP_MUL, l->processors, 8));
    lower_begin_launch(l, "check_ranges", blocks, (IrLaunch){.threads = threads});
    for (int i = 0; i < kernel->parameters.count; i++)
        if (has_range(&kernel->parameters.items[i]))
            check_tensor(l, kernel->parameters.items[i].tensor, i, threads);
    ir_end(b);
    ir_check_faults(b);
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

IrFunc *lower_plan(Job *job, const Plan *plan, const Setting *setting)
{
    Lowering *l = lowering_new(job, plan->kernel, &plan->intermediates, setting);
    if (ir_builder_func(l->b)->prints_host)
        require_what_was_planned(l, plan);
    check_ranges(l, plan->kernel);
    list_each (part, &plan->parts) {
        if (part->mapping_plan)
            lower_mapping[part->mapping](l, part->mapping_plan);
        else
            lower_loop_plan(l, part->loop_plan);
    }
    return ir_builder_func(l->b);
}
