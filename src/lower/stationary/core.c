// A stationary recurrence on a CPU. Each block goes through some of the tasks:
//
//     read the constants; the first step
//     for each chunk of steps {
//         fetch its streams
//         for its steps { the fields, but for deferred planes }
//         take the deferred planes through all of its steps
//         empty its outboxes
//     }
//     the final step
//
// A step of a small problem is one long chain of latencies, so several tasks may take turns at each
// of these, and the processor overlaps them. The smallest run abreast: see core_abreast.c.

#include "lower/stationary/core.h"

#include "lower/stationary/task.h"

enum {
    BLOCKS_PER_PROCESSOR = 4, // so that one slow core does not hold the others up
    CACHE_LINE_BYTES = 64,
    MAX_UNROLLED_FIELDS = 64,
};

// The tasks that take turns.
typedef struct {
    int size;
    IrValue *count;   // fewer at the end of a block's tasks
    IrValue *memory;  // of the first; each has `bytes`
    IrValue *indices; // for each, those of the batch and then its origins
    int64_t bytes;
} Crew;

static const Fields *fields_of(const Core *c, StepKind kind)
{
    return &c->s->programs[kind].fields;
}

static const Field *find_field(const Core *c, StepKind kind, FieldKind sort, const State *state)
{
    list_each (field, fields_of(c, kind))
        if ((*field)->kind == sort && (*field)->state == state)
            return *field;
    return NULL;
}

// The steady field that updates the plane which `field` holds, if that update is deferred.
static const Field *deferred_update(const Core *c, StepKind kind, const Field *field)
{
    const Field *update = kind == STEP_STEADY && field->state && c->plan->chunk_steps > 1
                              ? find_field(c, kind, FIELD_VALUE, field->state)
                              : NULL;
    return update && field_can_be_deferred(c->s, update) ? update : NULL;
}

// Whether an earlier plane is still read once its state has been overwritten.
static bool needs_copy(const Core *c, StepKind kind, const Field *earlier)
{
    if (kind == STEP_FIRST || earlier->kind != FIELD_EARLIER || earlier->shape != SHAPE_PLANE ||
        deferred_update(c, kind, earlier))
        return false;
    bool is_overwritten = false;
    list_each (field, fields_of(c, kind)) {
        if (is_overwritten && field_reads(*field, earlier))
            return true;
        is_overwritten |= (*field)->kind == FIELD_VALUE && (*field)->state == earlier->state;
    }
    return false;
}

// The input that a plane of the first step is a plain copy of, if nothing else reads it.
// It is then fetched in place.
static const Field *sole_input(const Core *c, const Field *field)
{
    if (field->kind != FIELD_VALUE || field->shape != SHAPE_PLANE || field->reads.count != 1)
        return NULL;
    const Read *read = field->reads.items;
    bool is_copy = field->value->kind == EXPR_VAR && field->value->var == read->var &&
                   read->source->kind == FIELD_INPUT && read->source->shape == SHAPE_PLANE;
    list_each (other, fields_of(c, STEP_FIRST))
        if (*other != field && field_reads(*other, read->source))
            return NULL;
    return is_copy ? read->source : NULL;
}

static int64_t count_elements(const Core *c, Shape shape)
{
    if (shape == SHAPE_PLANE) {
        int rows = stationary_tile(c->plan, c->slow) + c->plan->lanes[c->slow] + c->width;
        return (int64_t)rows * c->pitch;
    }
    return (int64_t)(c->plan->chunk_steps + 1) * (shape == SHAPE_SCALAR ? 1 : c->line_length);
}

// What a field's memory is known by. A state has the same in every kind of step.
static const void *owner_of(const Core *c, StepKind kind, const Field *field)
{
    list_each (reader, fields_of(c, kind))
        if (kind == STEP_FIRST && sole_input(c, *reader) == field)
            return owner_of(c, kind, *reader);
    return !field->state || needs_copy(c, kind, field) ? (const void *)field : field->state;
}

// Deals out a block's memory, unless that is NULL, and returns how many bytes it takes.
static int64_t place_fields(Core *c, IrValue *memory)
{
    Job *job = c->l->job;
    Map owners = {0};
    int64_t bytes = 0;
    for (StepKind kind = 0; kind < STEP_KINDS; kind++)
        list_each (it, fields_of(c, kind)) {
            const Field *field = *it;
            const void *owner = owner_of(c, kind, field);
            const Field *first = map_get(&owners, owner);
            if (first) {
                map_put(job, &c->buffers, field, map_get(&c->buffers, first));
                continue;
            }
            map_put(job, &owners, owner, field);
            if (memory)
                map_put(job, &c->buffers, field,
                        ir_named(ir_view(c->b, memory, ir_index(c->b, bytes), field->type),
                                 field->name));
            bytes += count_elements(c, field->shape) * type_bytes(field->type) *
                     (c->plan->is_abreast ? c->plan->groups : 1);
            bytes += -bytes & (CACHE_LINE_BYTES - 1);
        }
    return bytes;
}

// Sets all of a field at the bound step to what `source` holds at turn `from`.
static void copy(Core *c, const Field *field, const Field *source, IrValue *from)
{
    int depth = 0;
    for (int n = 0; n < AXES; n++) {
        int axis = n ? c->fast : c->slow;
        if (!shape_has(field->shape, axis))
            continue;
        Stretch all = {ir_index(c->b, 0), ir_index(c->b, stationary_tile(c->plan, axis)), NULL};
        if (c->plan->is_abreast || (field->shape == SHAPE_PLANE && axis == c->slow)) {
            core_begin_each(c, axis, all);
            depth++;
        } else {
            core_begin_lanes(c, axis, core_begin_vectors(c, axis, all));
            depth += 2;
        }
    }
    if (c->plan->is_abreast) {
        abreast_begin_problems(c);
        depth++;
    }
    Core then = *c;
    then.turn = from;
    core_set(c, field, core_get(&then, source));
    while (depth--)
        ir_end(c->b);
}

static bool has_outbox(const Core *c, StepKind kind, const Field *field)
{
    return kind == STEP_STEADY && stationary_has_outbox(c->s, field, c->l->setting);
}

static void compute(Core *c, const Field *field)
{
    if (c->plan->is_abreast)
        abreast_compute(c, field);
    else if (field->kind == FIELD_REDUCTION)
        core_reduce(c, field);
    else if (field->kind == FIELD_SLICE)
        core_slice(c, field, deferred_update(c, c->kind, field->reads.items[0].source));
    else
        core_compute(c, field, 1);
}

static void lower_step(Core *c, StepKind kind)
{
    c->kind = kind;
    list_each (it, fields_of(c, kind)) {
        const Field *field = *it;
        switch (field->kind) {
        case FIELD_EARLIER:
            if (needs_copy(c, kind, field))
                copy(c, field, find_field(c, kind, FIELD_VALUE, field->state), c->turn);
            break;
        case FIELD_INPUT: core_fetch(c, field); break;
        case FIELD_REDUCTION:
        case FIELD_SLICE: compute(c, field); break;
        case FIELD_VALUE:
            if (!deferred_update(c, kind, field) && !(kind == STEP_FIRST && sole_input(c, field)))
                compute(c, field);
            if (field->target && !has_outbox(c, kind, field))
                core_deliver(c, field);
            break;
        default: break;
        }
    }
}

// Moves the lines and scalars that last from the chunk's last step to slot 0.
static void carry_over(Core *c, StepKind kind, IrValue *count)
{
    c->turn = ir_index(c->b, -1);
    list_each (field, fields_of(c, kind))
        if ((*field)->kind == FIELD_VALUE && (*field)->state && (*field)->shape != SHAPE_PLANE)
            copy(c, *field, *field, ir_binary_int(c->b, OP_SUB, count, 1));
}

static IrValue *index_slot(const Core *c, IrValue *member, int n)
{
    IrValue *first = ir_binary_int(c->b, OP_MUL, member, c->s->batch.count + AXES);
    return ir_binary_int(c->b, OP_ADD, first, n);
}

static IrValue *begin_crew(const Core *c, const Crew *crew)
{
    IrValue *member =
        ir_begin_for(c->b, "member", ir_index(c->b, 0), crew->count, ir_index(c->b, 1));
    member->count = 1;
    return member;
}

// Opens a loop over the crew, and turns to each task.
static void begin_members(Core *c, const Crew *crew)
{
    IrBuilder *b = c->b;
    IrValue *member = begin_crew(c, crew);
    int depth = c->s->batch.count;
    for (int n = 0; n < depth; n++)
        lower_bind(c->l, c->s->batch.items[n].index,
                   ir_load(b, crew->indices, index_slot(c, member, n)));
    if (c->plan->is_abreast)
        c->first_problem = map_get(&c->l->values, list_last(&c->s->batch).index);
    for (int axis = 0; axis < AXES; axis++)
        c->origins[axis] = c->s->axes[axis].is_coupled
                               ? ir_index(b, 0)
                               : ir_load(b, crew->indices, index_slot(c, member, depth + axis));
    place_fields(c,
                 ir_view(b, crew->memory, ir_binary_int(b, OP_MUL, member, crew->bytes), TYPE(U8)));
}

static void enlist(const Core *c, Crew *crew, const Tasks *tasks, IrValue *first, IrValue *end)
{
    IrBuilder *b = c->b;
    int size = crew->size, depth = c->s->batch.count;
    crew->count =
        size == 1 ? ir_index(b, 1) : ir_binary_int(b, OP_MIN, ir_sub(b, end, first), size);
    crew->indices = ir_alloc(b, SPACE_PRIVATE, TYPE(INDEX), (int64_t)size * (depth + AXES), 0);
    IrValue *member = begin_crew(c, crew), *origins[AXES];
    tasks_bind(c->l, c->plan, tasks, ir_add(b, first, member), origins);
    for (int n = 0; n < depth + AXES; n++)
        ir_store(b, crew->indices, index_slot(c, member, n),
                 n < depth ? map_get(&c->l->values, c->s->batch.items[n].index)
                           : origins[n - depth]);
    ir_end(b);
}

static void begin_turns(Core *c, IrValue *count)
{
    IrBuilder *b = c->b;
    IrValue *turn = ir_begin_for(b, c->s->step->name, ir_index(b, 0), count, ir_index(b, 1));
    turn->count = 1;
    core_bind_turn(c, turn);
}

// Only the last chunk can be short, and only the final step can need what that leaves.
static void lower_deferred(Core *c, const Field *update, IrValue *count)
{
    ir_begin_if(c->b, ir_binary_int(c->b, OP_EQ, count, c->plan->chunk_steps));
    core_bind_turn(c, ir_index(c->b, 0));
    core_compute(c, update, c->plan->chunk_steps);
    if (find_field(c, STEP_FINAL, FIELD_EARLIER, update->state)) {
        ir_else(c->b);
        begin_turns(c, count);
        core_compute(c, update, 1);
        ir_end(c->b);
    }
    ir_end(c->b);
}

static void lower_turn(Core *c, const Crew *crew)
{
    begin_members(c, crew);
    lower_step(c, STEP_STEADY);
    ir_end(c->b);
}

// Where a plane is deferred, a step is little more than catching up with those before it in the
// chunk. With code of its own, it knows how many they are. Copies of a step that gathers columns
// take too long to compile.
static bool unrolls_turns(const Core *c)
{
    list_each (field, fields_of(c, STEP_STEADY))
        if ((*field)->kind == FIELD_SLICE && (*field)->shape == shape_along(c->slow))
            return false;
    return stationary_defers(c->s) && core_is_short(c, c->fast) &&
           c->plan->chunk_steps * fields_of(c, STEP_STEADY)->count <= MAX_UNROLLED_FIELDS;
}

static void lower_turns(Core *c, const Crew *crew, IrValue *count)
{
    int depth = 1;
    if (unrolls_turns(c)) {
        for (depth = 0; depth < c->plan->chunk_steps; depth++) {
            ir_begin_if(c->b, ir_binary_int(c->b, OP_GT, count, depth));
            core_bind_turn(c, ir_index(c->b, depth));
            lower_turn(c, crew);
        }
    } else {
        begin_turns(c, count);
        lower_turn(c, crew);
    }
    while (depth--)
        ir_end(c->b);
}

static void lower_chunk(Core *c, const Crew *crew, IrValue *count)
{
    const Fields *fields = fields_of(c, STEP_STEADY);
    begin_members(c, crew);
    list_each (field, fields)
        if ((*field)->kind == FIELD_STREAM)
            core_fetch_chunk(c, *field, count);
    ir_end(c->b);

    lower_turns(c, crew, count);

    begin_members(c, crew);
    list_each (field, fields) {
        if (deferred_update(c, STEP_STEADY, *field) == *field)
            lower_deferred(c, *field, count);
        if (has_outbox(c, STEP_STEADY, *field))
            core_deliver_chunk(c, *field, count);
    }
    carry_over(c, STEP_STEADY, count);
    ir_end(c->b);
}

static void lower_lone_step(Core *c, StepKind kind, IrValue *step)
{
    c->chunk_start = step;
    core_bind_turn(c, ir_index(c->b, 0));
    lower_step(c, kind);
}

static void lower_tasks(Core *c, const Crew *crew)
{
    IrBuilder *b = c->b;
    IrValue *step_count = lower_expr(c->l, c->s->step_count);
    IrValue *whole = ir_index(b, c->plan->chunk_steps);
    begin_members(c, crew);
    list_each (field, fields_of(c, STEP_STEADY))
        if ((*field)->kind == FIELD_CONSTANT)
            core_fetch(c, *field);
    lower_lone_step(c, STEP_FIRST, ir_index(b, 0));
    carry_over(c, STEP_FIRST, ir_index(b, 1));
    ir_end(b);

    c->chunk_start = ir_begin_for(b, "chunk", ir_index(b, 1), step_count, whole);
    c->chunk_start->count = 1;
    lower_chunk(c, crew, ir_binary(b, OP_MIN, whole, ir_sub(b, step_count, c->chunk_start)));
    ir_end(b);

    begin_members(c, crew);
    lower_lone_step(c, STEP_FINAL, step_count);
    ir_end(b);
}

// The padding takes part in the arithmetic, and leftover bits may be subnormal numbers, which are
// slow.
static IrValue *take_memory(const Core *c, IrValue *workspace, int64_t bytes)
{
    IrBuilder *b = c->b;
    IrValue *memory =
        workspace ? ir_view(b, workspace, ir_binary_int(b, OP_MUL, ir_block_id(b), bytes), TYPE(U8))
                  : ir_named(ir_alloc(b, SPACE_SHARED, TYPE(U8), bytes, CACHE_LINE_BYTES), "state");
    IrValue *byte = ir_begin_for(b, "byte", ir_index(b, 0), ir_index(b, bytes), ir_index(b, 1));
    ir_store(b, memory, byte, ir_int(b, SCALAR_U8, 0));
    ir_end(b);
    return memory;
}

void stationary_lower_for_cores(Lowering *l, const StationaryPlan *plan)
{
    IrBuilder *b = l->b;
    int fast = plan->fast_axis, width = plan->lanes[fast];
    int rows = stationary_tile(plan, !fast) + plan->lanes[!fast];
    int vectors = (rows + width - 1) / width;
    // An odd number of vectors spreads a column over all sets of the cache.
    Core c = {l, b, plan, plan->s, fast, !fast, width, .pitch = (plan->cells[fast] | 1) * width};
    c.line_length = (vectors > plan->cells[fast] ? vectors : plan->cells[fast]) * width;

    Tasks tasks = tasks_count(l, plan);
    IrValue *blocks = ir_binary(b, OP_MIN, tasks.total,
                                ir_binary_int(b, OP_MUL, l->processors, BLOCKS_PER_PROCESSOR));
    Crew crew = {.size = plan->is_abreast ? 1 : plan->groups, .bytes = place_fields(&c, NULL)};
    int64_t bytes = crew.bytes * crew.size;
    // In the workspace a core would fetch ahead into the next block's state, and take lines from
    // the core that is writing them.
    IrValue *workspace =
        bytes <= l->setting->target->shared_bytes
            ? NULL
            : ir_workspace(b, "state", TYPE(U8), ir_binary_int(b, OP_MUL, blocks, bytes));

    lower_begin_launch(l, "steps", blocks, (IrLaunch){.threads = 1});
    crew.memory = take_memory(&c, workspace, bytes);
    IrValue *bounds[2];
    for (int n = 0; n < 2; n++)
        bounds[n] = ir_quotient(
            b, ir_mul(b, ir_binary_int(b, OP_ADD, ir_block_id(b), n), tasks.total), blocks);
    IrValue *first = ir_begin_for(b, "task", bounds[0], bounds[1], ir_index(b, crew.size));
    enlist(&c, &crew, &tasks, first, bounds[1]);
    lower_tasks(&c, &crew);
    ir_end(b);
    ir_end(b);
}
