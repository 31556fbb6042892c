// From a contraction's tiles to its nest, its streams and their price.

#include <math.h>

#include "lang/expr.h"
#include "schedule/contraction.h"
#include "schedule/spatial/systolic.h"

// A feeder holds the innermost levels whose counts are fixed, and no longer than this.
enum { MAX_HELD_COUNT = 64 };

bool systolic_keeps_order(const Contraction *contraction, MathMode math)
{
    return math == MATH_STRICT && contraction->reduction == OP_ADD &&
           !scalar_is_integer(contraction->sum->type.scalar);
}

static Stream new_stream(Job *job, const Expr *access, const char *otherwise, Type type)
{
    Stream stream = {.name = access ? access->tensor->name : otherwise,
                     .dram_depth = DEFAULT_DEPTH,
                     .array_depth = DEFAULT_DEPTH};
    list_push(job, &stream.fields, type);
    return stream;
}

SystolicPlan systolic_begin(Job *job, const Contraction *contraction, MathMode math)
{
    Scalar scalar = contraction->sum->type.scalar;
    bool widens = contraction->reduction == OP_ADD && math != MATH_STRICT &&
                  (scalar == SCALAR_F16 || scalar == SCALAR_BF16);
    SystolicPlan plan = {.contraction = contraction,
                         .sum_type = widens ? SCALAR_F32 : scalar,
                         .has_mask = contraction->term || contraction->reduction != OP_ADD};
    for (int side = 0; side < 2; side++) {
        const Expr *operand = contraction->operands[side];
        plan.design.inputs[side] =
            new_stream(job, operand_main_access(operand), side ? "second" : "first", operand->type);
    }
    if (plan.has_mask)
        list_push(job, &plan.design.inputs[0].fields, TYPE(BOOL));
    plan.design.outputs[0] =
        new_stream(job, contraction_target(contraction), "sum", type_of(plan.sum_type, 1));
    return plan;
}

static LoopRole role_of(const SystolicPlan *plan, int loop)
{
    return plan->contraction->loops.items[loop].role;
}

static int add_level(SystolicPlan *plan, const Tiling *tiling, LevelId id)
{
    const ContractionLoop *loop = &plan->contraction->loops.items[id.loop];
    Level level = {.name = loop->index->name, .span = 1};
    for (int n = id.level; n < tiling->tiles[id.loop].count; n++)
        level.span *= tiling->tiles[id.loop].factors[n];
    int64_t extent;
    if (id.level > 0) {
        level.name = tiling->tiles[id.loop].names[id.level - 1];
        level.count = tiling->tiles[id.loop].factors[id.level - 1];
    } else if (expr_match_int(loop->extent, &extent) && extent <= INT32_MAX) {
        level.count = extent > 0 ? (extent - 1) / level.span + 1 : 1;
    } else {
        level.extent = loop->extent;
        level.count = loop->role == ROLE_DEPTH; // An empty sum is still a result.
    }
    Nest *nest = &plan->design.nest;
    plan->loop_of[nest->count] = id.loop;
    nest->levels[nest->count] = level;
    return nest->count++;
}

static bool is_unrolled(const Tiling *tiling, LevelId id)
{
    for (const LevelId *axis = tiling->axes; axis < tiling->axes + GRID_AXES; axis++)
        if (axis->loop == id.loop && axis->level == id.level)
            return true;
    return false;
}

// Tiles, then the depth, then slots. The outer levels of each come before their inner ones.
static void add_time_levels(SystolicPlan *plan, const Tiling *tiling, const LevelId *order)
{
    int taken = 0;
    for (int group = 0; group < 4; group++)
        for (int loop = 0; loop < plan->contraction->loops.count; loop++) {
            bool is_depth = role_of(plan, loop) == ROLE_DEPTH, is_inner = group >= 2;
            if (is_depth != (group == 1 || group == 2))
                continue;
            for (int level = is_inner; level <= (is_inner ? tiling->tiles[loop].count : 0); level++)
                if (!is_unrolled(tiling, (LevelId){loop, level}))
                    add_level(plan, tiling, order ? order[taken++] : (LevelId){loop, level});
        }
}

void systolic_arrange(SystolicPlan *plan, const Tiling *tiling, const LevelId *order)
{
    Design *design = &plan->design;
    Nest *nest = &design->nest;
    nest->count = 0;
    add_time_levels(plan, tiling, order);
    nest->time_count = nest->count;
    for (int axis = 0; axis < GRID_AXES; axis++)
        plan->axes[axis] =
            tiling->axes[axis].loop < 0 ? NO_LEVEL : add_level(plan, tiling, tiling->axes[axis]);

    LevelSet by_role[4] = {0}, time = level_range(0, nest->time_count);
    int scope = 0;
    for (int n = 0; n < nest->time_count; n++) {
        by_role[role_of(plan, plan->loop_of[n])] |= level_bit(n);
        scope = nest->levels[n].extent || nest->levels[n].count > MAX_HELD_COUNT ? n + 1 : scope;
    }
    plan->depth = by_role[ROLE_DEPTH];
    plan->slots = 1;
    for (int n = nest->time_count - 1; plan->depth && !(plan->depth & level_bit(n)); n--)
        plan->slots *= nest->levels[n].count;

    for (int side = 0; side < 2; side++) {
        Stream *input = &design->inputs[side];
        input->follows = time & ~by_role[side ? ROLE_FIRST : ROLE_SECOND];
        input->scope = scope;
        input->banks = plan->axes[side];
        input->lanes = plan->axes[GRID_LANES];
    }
    // With room for a whole tile, results drain while the next tile is computed.
    Stream *output = &design->outputs[0];
    output->follows = time & ~plan->depth;
    output->scope = NO_LEVEL;
    output->banks = plan->axes[GRID_ROWS];
    output->lanes = plan->axes[GRID_COLUMNS];
    output->array_depth = plan->slots > DEFAULT_DEPTH ? plan->slots : DEFAULT_DEPTH;
}

Datapath systolic_term(Job *job, const SystolicPlan *plan)
{
    const Contraction *c = plan->contraction;
    Type type = type_of(plan->sum_type, 1);
    Datapath sum = estimate_operation(c->reduction, type);
    if (!c->term && c->reduction == OP_ADD)
        return (Datapath){estimate_operation(OP_MUL, type).dsps, sum.latency};
    sum.dsps += (c->term ? estimate_datapath(job, c->term) : estimate_operation(OP_MUL, type)).dsps;
    return sum;
}

// A sum must have passed all of an element's lanes before its slot comes round again.
Estimate systolic_estimate(const SystolicPlan *plan, Datapath term, const Setting *setting)
{
    const Nest *nest = &plan->design.nest;
    double units = levels_iterations(nest, level_range(nest->time_count, nest->count), NULL);
    double lanes = (double)level_width(nest, plan->axes[GRID_LANES]), terms = 1;
    double interval = plan->depth ? ceil(lanes * term.latency / (double)plan->slots) : 1;
    list_each (loop, &plan->contraction->loops)
        terms *= fmax(estimate_size(loop->extent, &setting->sizes), 0);

    Estimate estimate = design_estimate(&plan->design, interval, setting);
    estimate.busy_cycles = terms / units;
    estimate.operations = scalar_is_float(plan->sum_type) ? 2 * terms : 0;
    estimate.dsps = units * term.dsps;
    estimate.ram_blocks +=
        units / lanes * estimate_ram((double)plan->slots, scalars[plan->sum_type].bytes);
    return estimate;
}
