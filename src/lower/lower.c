// Lowers a whole plan: what it requires, the work on its inputs, then each part.

#include "lower/lower.h"

#include "lang/expr.h"
#include "lower/inputs.h"
#include "lower/loops/loops.h"
#include "lower/mapping.h"
#include "schedule/limits.h"

static LowerFunction *const lower_mapping[MAPPING_COUNT] = {
#define X(name, phrase) name##_lower,
    MAPPINGS(X)
#undef X
};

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
    lower_inputs(l, plan);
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
