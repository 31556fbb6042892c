// Each mapping's limits. Products are taken in f64, where they cannot overflow.

#include "schedule/limits.h"

#include "lang/expr.h"
#include "schedule/lockstep_plan.h"
#include "schedule/solve_plan.h"
#include "schedule/spatial/chain.h"
#include "schedule/spatial/pipeline.h"
#include "schedule/stationary_plan.h"
#include "schedule/tensor_plan.h"
#include "schedule/tiles_plan.h"
#include "schedule/wavefront_plan.h"

typedef struct {
    Job *job;
    Exprs conditions;
    Loops counted; // over the sizes that the host counts: a portion's start, or the round
    Map lengths;   // of portions
} Limits;

static bool is_counted(const Limits *l, const Expr *expr)
{
    list_each (loop, &l->counted)
        if (expr_uses_var(expr, loop->index))
            return true;
    return false;
}

// Over all that the host counts. An index that rises and falls rules out every size.
static const Expr *highest(Limits *l, const Expr *index)
{
    Job *job = l->job;
    Range range;
    index = expr_substitute(job, expr_cast(job, SCALAR_INDEX, index), &l->lengths);
    if (!is_counted(l, index))
        return index;
    if (index_range(job, index, &l->counted, &range))
        return index_plus(job, range.end, -1);
    list_push(job, &l->conditions, condition_constant(job, false));
    return expr_index(job, 0);
}

static void demand(Limits *l, const Expr *condition)
{
    Job *job = l->job;
    Exprs terms = condition_terms(job, expr_substitute(job, condition, &l->lengths));
    list_each (term, &terms) {
        const Expr *holds = *term, *zero = expr_index(job, 0);
        if (is_counted(l, holds)) {
            const Expr *room = condition_as_limit(job, holds);
            holds = room ? expr_binary(job, OP_LE, highest(l, index_minus(job, zero, room)), zero)
                         : condition_constant(job, false);
        }
        if (!condition_is_true(holds))
            list_push(job, &l->conditions, holds);
    }
}

static void at_most(Limits *l, const Expr *amount, int64_t most)
{
    Scalar scalar = amount->type.scalar;
    demand(l, expr_binary(l->job, OP_LE, amount,
                          expr_constant(l->job, scalar, value_from_int(most, scalar))));
}

static const Expr *real(Limits *l, int64_t number)
{
    return expr_cast(l->job, SCALAR_F64, expr_index(l->job, number));
}

// The product times the extent's boxes. An extent below 1 counts as 1.
static const Expr *times(Limits *l, const Expr *product, const Expr *extent, int box)
{
    Job *job = l->job;
    extent = expr_binary(job, OP_MAX, highest(l, extent), expr_index(job, 1));
    extent = expr_binary(job, OP_DIV, expr_binary(job, OP_ADD, extent, expr_index(job, box - 1)),
                         expr_index(job, box));
    return expr_binary(job, OP_MUL, product, expr_cast(job, SCALAR_F64, extent));
}

static const Expr *count_iterations(Limits *l, const Loops *loops)
{
    const Expr *product = real(l, 1);
    list_each (loop, loops)
        product = times(l, product, expr_binary(l->job, OP_SUB, loop->end, loop->begin), 1);
    return product;
}

static void limit_operand(Limits *l, const TensorPlan *plan, Side side)
{
    const Operand *operand = &plan->operands[side];
    if (operand->feed == FEED_DIRECT && operand->tensor->role != TENSOR_RECURRENCE) {
        const Expr *bytes = real(l, type_bytes(operand->tensor->type));
        for (int d = 0; d < operand->tensor->rank; d++)
            bytes = times(l, bytes, operand->tensor->shape[d], 1);
        at_most(l, bytes, EXTREME_SPAN_BYTES - 1);
    }
    if (!tensor_has_table(plan, side))
        return;
    const Expr *lines = real(l, tensor_step_lines(plan));
    for (int i = 0; i < plan->loop_count; i++)
        if (operand->packing.boxes[i])
            lines = times(l, lines, plan->loops[i].extent, operand->packing.boxes[i]);
    const Expr *scaled = expr_binary(l->job, OP_MUL, lines, real(l, plan->format->line_elements));
    list_each (axis, &operand->packing.axes) {
        lines = times(l, lines, axis->extent, 1);
        scaled = axis->meets_depth ? times(l, scaled, axis->extent, 1) : scaled;
    }
    at_most(l, lines, MAX_TENSOR_COUNT);
    at_most(l, scaled, MAX_TENSOR_COUNT);
}

static void limit_tensor(Limits *l, const TensorPlan *plan)
{
    const Expr *terms = real(l, tensor_box(plan, SIDE_DEPTH));
    const Expr *rows = real(l, plan->operands[SIDE_ROWS].box *
                                   (plan->shares_depth ? plan->operands[SIDE_COLUMNS].box : 1));
    tensor_each_loop (loop, plan) {
        const Expr **product = loop->side == SIDE_DEPTH ? &terms : &rows;
        *product = times(l, *product, loop->extent, loop->box);
        at_most(l, loop->extent, MAX_TENSOR_COUNT);
    }
    at_most(l, terms, MAX_TENSOR_COUNT);
    at_most(l, rows, MAX_TENSOR_COUNT);
    limit_operand(l, plan, SIDE_ROWS);
    limit_operand(l, plan, SIDE_COLUMNS);
}

static void limit_tiles(Limits *l, const TilesPlan *plan, const Target *target)
{
    for (Side side = 0; side <= SIDE_DEPTH && target->max_block_threads > 1; side++) {
        const Expr *count = real(l, 1);
        for (int i = 0; i < plan->sides[side].loop_count; i++)
            count = times(l, count, plan->sides[side].loops[i]->extent, 1);
        if (side != SIDE_BATCH)
            at_most(l, count, MAX_GRID_SIDE);
    }
}

// `read` is of a symbol that picks from a table.
static void limit_symbols(Limits *l, const Expr *read)
{
    Job *job = l->job;
    Range range = (read->kind == EXPR_CAST ? read->args.items[0] : read)->tensor->range;
    demand(l,
           expr_binary(job, OP_GE, expr_cast(job, SCALAR_INDEX, range.begin), expr_index(job, 0)));
    at_most(l, expr_cast(job, SCALAR_INDEX, range.end), MAX_SYMBOLS);
}

static void limit_table(Limits *l, const CellWork *work)
{
    if (work->table.symbol_count)
        limit_symbols(l, work->hoists.items[work->table.symbol_number].value);
}

static void limit_plane(Limits *l, const Plane *plane, const CellWork *work, const Loops *counted)
{
    at_most(l, plane->most[0], MAX_PLANE_COUNT);
    at_most(l, plane->most[1], MAX_PLANE_COUNT);
    at_most(l, count_iterations(l, counted), MAX_PLANE_COUNT);
    limit_table(l, work);
}

static void limit_wavefront(Limits *l, const WavefrontPlan *plan)
{
    limit_plane(l, plan->plane, &plan->work, &plan->plane->batch);
    if (plan->written)
        limit_table(l, &plan->written->work);
    if (!plan->has_strips)
        at_most(l, plan->plane->most[plan->work.rows_axis], wavefront_strip_rows(plan) + 1);
}

static void limit_lockstep(Limits *l, const LockstepPlan *plan)
{
    const Loops *batch = &plan->plane->batch;
    Loops last = batch->count ? (Loops){&list_last(batch), .count = 1} : *batch;
    limit_plane(l, plan->plane, &plan->work, &last);
    if (plan->row_symbol >= 0)
        limit_symbols(l, plan->work.hoists.items[plan->row_symbol].value);
}

static void limit_solve(Limits *l, const SolvePlan *plan)
{
    const Expr *columns = expr_binary(l->job, OP_SUB, plan->columns.end, plan->columns.begin);
    demand(l, expr_binary(l->job, OP_GE, columns, expr_index(l->job, solve_width(plan))));
}

static void limit_stationary(Limits *l, const StationaryPlan *plan)
{
    const Stationary *s = plan->s;
    const Expr *tasks = count_iterations(l, &s->batch);
    for (int axis = 0; axis < AXES; axis++) {
        const Expr *end = s->axes[axis].range.end;
        if (end && s->axes[axis].is_coupled)
            at_most(l, end, stationary_tile(plan, axis));
        else if (end)
            tasks = times(l, tasks, end, 1);
    }
    demand(l, s->assumption);
    at_most(l, s->step_count, MAX_STATIONARY_STEPS - 1);
    at_most(l, tasks, INT32_MAX);
}

static void limit_chain(Limits *l, const ChainPlan *plan)
{
    if (plan->border_capacity)
        at_most(l, plan->design.nest.levels[chain_level(plan, CHAIN_COLUMN)].extent,
                plan->border_capacity);
    for (int i = 0; i < plan->tables.count; i++) {
        const Table *table = &plan->tables.items[i];
        for (int d = 0; d < table->tensor->rank; d++)
            if (table->capacities[d] < plan->cell->tables.items[i].capacities[d])
                at_most(l, table->tensor->shape[d], table->capacities[d]);
    }
}

static void limit_pipeline(Limits *l, const PipelinePlan *plan)
{
    for (const Home *home = plan->homes; home < plan->homes + plan->footprints->tensors.count;
         home++) {
        const Footprint *footprint = home->footprint;
        for (int d = 0; home->kind != HOME_DRAM && d < footprint->tensor->rank; d++) {
            bool is_slots = plan->slotted && footprint->pinned[d] == plan->slotted;
            if (home->kind == HOME_WINDOW && !is_slots)
                at_most(l, footprint->window[d], home->capacities[d]);
            else if (!footprint->pinned[d])
                at_most(l, footprint->tensor->shape[d], home->capacities[d]);
        }
    }
}

// A stretch with no rounds counts as having its first.
static Limits limits_new(Job *job, const Portions *portions, const Stretch *stretch)
{
    Limits l = {.job = job};
    for (int n = 0; portions && n < portions->axes.count; n++) {
        const PortionAxis *axis = &portions->axes.items[n];
        const Expr *last = index_minus(job, axis->range.end, axis->length);
        map_put(job, &l.lengths, axis->count, axis->length);
        list_push(job, &l.counted,
                  (Loop){axis->first, axis->range.begin, index_plus(job, last, 1)});
    }
    if (stretch && stretch->rounds.index) {
        Loop rounds = stretch->rounds;
        rounds.end = index_extreme(job, OP_MAX, rounds.end, index_plus(job, rounds.begin, 1));
        list_push(job, &l.counted, rounds);
    }
    return l;
}

Exprs part_limits(Job *job, const Portions *portions, const PartPlan *part, const Target *target)
{
    Limits l = limits_new(job, portions, part->stretch);
    switch (part->mapping) {
    case MAPPING_tensor: limit_tensor(&l, part->mapping_plan); break;
    case MAPPING_tiles: limit_tiles(&l, part->mapping_plan, target); break;
    case MAPPING_wavefront: limit_wavefront(&l, part->mapping_plan); break;
    case MAPPING_lockstep: limit_lockstep(&l, part->mapping_plan); break;
    case MAPPING_solve: limit_solve(&l, part->mapping_plan); break;
    case MAPPING_stationary: limit_stationary(&l, part->mapping_plan); break;
    case MAPPING_chain: limit_chain(&l, part->mapping_plan); break;
    case MAPPING_pipeline: limit_pipeline(&l, part->mapping_plan); break;
    case MAPPING_stencil:
    case MAPPING_network:
    case MAPPING_filter:
    case MAPPING_sweep:
    case MAPPING_scan:
    case MAPPING_history:
    case MAPPING_systolic:
    case MAPPING_COUNT: break;
    }
    return l.conditions;
}

static void limit_constant(Job *job, const Plan *plan, const Var *var, Exprs *limits)
{
    const Value *value = map_get(&plan->constants, var);
    if (value)
        list_push(job, limits,
                  expr_binary(job, OP_EQ, expr_var(job, var),
                              expr_constant(job, var->type.scalar, *value)));
}

Exprs plan_limits(Job *job, const Plan *plan, const Target *target)
{
    Exprs all = {0};
    list_each (size, &plan->kernel->sizes)
        limit_constant(job, plan, *size, &all);
    list_each (it, &plan->kernel->parameters)
        if (it->scalar)
            limit_constant(job, plan, it->scalar, &all);
    list_each (part, &plan->parts) {
        Exprs own =
            part->mapping_plan ? part_limits(job, plan->portions, part, target) : (Exprs){0};
        list_each (condition, &own)
            list_push(job, &all, *condition);
    }
    return all;
}

bool limits_hold(const Exprs *limits, const Map *sizes)
{
    Value holds;
    list_each (limit, limits)
        if (!expr_evaluate(*limit, sizes, &holds) || !holds.i)
            return false;
    return true;
}
