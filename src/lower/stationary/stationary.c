// The launch of a stationary recurrence on a GPU:
//
//     read the constants
//     for each chunk of steps, with code of its own while the steps cross a tile {
//         fetch its streams
//         for its steps { fields, with a barrier between levels }
//         empty its outboxes
//     }
//     the final step

#include "lower/mapping.h"
#include "lower/stationary/core.h"
#include "lower/stationary/group.h"
#include "lower/stationary/task.h"

// A group that is left over repeats the last task, and so stores the same bits to the same places.
static void find_task(Group *g, const Tasks *tasks)
{
    IrBuilder *b = g->b;
    const StationaryPlan *plan = g->plan;
    int threads = stationary_group_threads(plan), fast = plan->fast_axis;
    g->number = ir_binary_int(b, OP_DIV, ir_thread_id(b), threads);
    g->thread = ir_binary_int(b, OP_MOD, ir_thread_id(b), threads);
    g->lanes[fast] = ir_binary_int(b, OP_MOD, g->thread, plan->lanes[fast]);
    g->lanes[!fast] = ir_binary_int(b, OP_DIV, g->thread, plan->lanes[fast]);

    IrValue *task = ir_add(b, ir_binary_int(b, OP_MUL, ir_block_id(b), plan->groups), g->number);
    if (plan->groups > 1)
        task = ir_binary(b, OP_MIN, task, ir_binary_int(b, OP_SUB, tasks->total, 1));
    tasks_bind(g->l, plan, tasks, task, g->origins);
}

// The plan holds only for sizes within its tiles. Saying so lets tests on them take 32 bits.
static void bound_sizes(const Group *g)
{
    for (int axis = 0; axis < AXES; axis++) {
        const Expr *end = g->s->axes[axis].range.end;
        if (g->s->axes[axis].is_coupled && end && end->kind == EXPR_VAR)
            lower_bind(
                g->l, end->var,
                ir_binary_int(g->b, OP_MIN, lower_expr(g->l, end), stationary_tile(g->plan, axis)));
    }
}

static void allocate(Group *g)
{
    Job *job = g->l->job;
    const Setting *setting = g->l->setting;
    list_each (it, &g->s->states) {
        const State *state = *it;
        int count = stationary_elements(g->plan, state->shape);
        IrValue *registers = ir_alloc(g->b, SPACE_PRIVATE, state->type, count, 0);
        for (int element = 0; element < count; element++)
            ir_store(g->b, registers, ir_index(g->b, element),
                     ir_constant(g->b, state->type.scalar, state->initial));
        map_put(job, &g->registers, state, ir_named(registers, state->name));
    }
    for (StepKind kind = 0; kind < STEP_KINDS; kind++)
        list_each (it, &g->s->programs[kind].fields) {
            const Field *field = *it;
            if (field->is_shared)
                map_put(
                    job, &g->shelves, field,
                    shelf_new(g, field, stationary_buffer(g->plan, setting->target, kind, field)));
            if (kind == STEP_STEADY && stationary_has_outbox(g->s, field, setting))
                map_put(job, &g->outboxes, field->target,
                        shelf_new(g, field, stationary_outbox(g->plan, field)));
        }
}

static void lower_step(Group *g, StepKind kind, IrValue *step)
{
    const StepProgram *program = &g->s->programs[kind];
    group_set_step(g, step);
    for (int level = 0; level <= program->last_level; level++) {
        if (level > 0)
            group_barrier(g);
        list_each (field, &program->fields)
            if ((*field)->level == level && field_is_fresh(*field))
                group_lower_field(g, *field);
    }
    list_each (it, &program->fields) {
        const Field *field = *it;
        if (field->kind != FIELD_VALUE || !field->state)
            continue;
        IrValue **elements = map_get(&g->elements, field);
        for (int element = 0; element < stationary_elements(g->plan, field->shape); element++)
            if (elements[element])
                ir_store(g->b, map_get(&g->registers, field->state), ir_index(g->b, element),
                         elements[element]);
    }
}

static void lower_chunk(Group *g, IrValue *start, bool is_first)
{
    IrBuilder *b = g->b;
    const Fields *fields = &g->s->programs[STEP_STEADY].fields;
    g->chunk_start = start;
    list_each (field, fields)
        if ((*field)->kind == FIELD_STREAM)
            group_copy_chunk(g, *field, map_get(&g->shelves, *field));
    if (is_first)
        lower_step(g, STEP_FIRST, start);
    group_barrier(g);

    IrValue *end = ir_binary_int(b, OP_ADD, start, g->plan->chunk_steps);
    IrValue *step = ir_begin_for(b, g->s->step->name, ir_binary_int(b, OP_ADD, start, is_first),
                                 ir_binary(b, OP_MIN, end, g->step_count), ir_index(b, 1));
    step->count = 1;
    lower_step(g, STEP_STEADY, step);
    ir_end(b);

    group_barrier(g);
    list_each (field, fields) {
        const Shelf *outbox = (*field)->target ? map_get(&g->outboxes, (*field)->target) : NULL;
        if (outbox)
            group_copy_chunk(g, *field, outbox);
    }
}

static void lower_steps(Group *g)
{
    IrBuilder *b = g->b;
    int chunk = g->plan->chunk_steps, swept = 1, start = 0;
    for (int axis = 0; axis < AXES; axis++)
        if (g->s->axes[axis].is_swept && stationary_tile(g->plan, axis) > swept)
            swept = stationary_tile(g->plan, axis);
    for (; start < swept && start < g->step_count->bounds.max; start += chunk)
        lower_chunk(g, ir_index(b, start), start == 0);
    if (start >= g->step_count->bounds.max)
        return;
    IrValue *later =
        ir_begin_for(b, "chunk", ir_index(b, start), g->step_count, ir_index(b, chunk));
    later->count = 1;
    lower_chunk(g, later, false);
    ir_end(b);
}

void stationary_lower(Lowering *l, const void *data)
{
    const StationaryPlan *plan = data;
    const Stationary *s = plan->s;
    IrBuilder *b = l->b;
    if (l->setting->target->has_simd_loops) {
        stationary_lower_for_cores(l, plan);
        return;
    }
    Group g = {.l = l, .b = b, .plan = plan, .s = s};
    Tasks tasks = tasks_count(l, plan);
    IrValue *sizes[AXES] = {0};
    for (int axis = 0; axis < AXES; axis++)
        if (s->axes[axis].range.end && s->axes[axis].range.end->kind == EXPR_VAR)
            sizes[axis] = lower_expr(l, s->axes[axis].range.end);

    lower_begin_launch(l, "steps", ir_quotient_up(b, tasks.total, ir_index(b, plan->groups)),
                       (IrLaunch){.threads = plan->groups * stationary_group_threads(plan),
                                  .min_resident = stationary_footprint(plan, l->setting).blocks});
    find_task(&g, &tasks);
    bound_sizes(&g);
    g.step_count = ir_binary_int(b, OP_MIN, lower_expr(l, s->step_count), MAX_STATIONARY_STEPS);
    g.step_count = ir_binary_int(b, OP_MAX, g.step_count, 1);
    allocate(&g);
    list_each (field, &s->programs[STEP_STEADY].fields)
        if ((*field)->kind == FIELD_CONSTANT)
            group_lower_field(&g, *field);
    lower_steps(&g);
    lower_step(&g, STEP_FINAL, g.step_count);
    ir_end(b);

    for (int axis = 0; axis < AXES; axis++)
        if (sizes[axis])
            lower_bind(l, s->axes[axis].range.end->var, sizes[axis]);
}
