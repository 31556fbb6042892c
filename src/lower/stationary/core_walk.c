// Loops over a core's fields, bounded by their domains, and copies to and from global memory.

#include "lower/fetch.h"
#include "lower/stationary/core.h"
#include "schedule/contraction.h"

void core_bind_offset(Core *c, int axis, IrValue *offset)
{
    c->offsets[axis] = offset;
    lower_bind(c->l, c->s->axes[axis].position, ir_add(c->b, c->origins[axis], offset));
}

void core_bind_turn(Core *c, IrValue *turn)
{
    c->turn = turn;
    lower_bind(c->l, c->s->step, ir_add(c->b, c->chunk_start, turn));
}

// Takes a term such as `i > k` into the bounds of `var`, which counts from `origin`.
static bool narrow(const Core *c, Stretch *stretch, const Expr *term, const Var *var,
                   IrValue *origin)
{
    Job *job = c->l->job;
    const Expr *limit = condition_as_limit(job, term), *edge = equality_solve(job, term, var);
    int64_t factor = 0;
    if (limit && index_factor(job, limit, var, &factor))
        edge = index_solve(job, limit, var);
    if (!edge || expr_reads_tensor(term, NULL))
        return false;
    IrValue *at = ir_sub(c->b, lower_expr(c->l, edge), origin);
    if (factor >= 0)
        stretch->begin = ir_binary(c->b, OP_MAX, stretch->begin, at);
    if (factor <= 0)
        stretch->end = ir_binary(c->b, OP_MIN, stretch->end, ir_binary_int(c->b, OP_ADD, at, 1));
    return true;
}

static Stretch find_stretch(const Core *c, const Expr *domain, const Var *var, IrValue *origin,
                            IrValue *count, Shape unbound)
{
    Job *job = c->l->job;
    Stretch stretch = {ir_index(c->b, 0), count, condition_constant(job, true)};
    Exprs terms = condition_terms(job, domain);
    list_each (term, &terms)
        if (shape_of(c->s, *term) & unbound || !narrow(c, &stretch, *term, var, origin))
            stretch.rest = condition_and(job, stretch.rest, *term);
    return stretch;
}

Stretch core_stretch(const Core *c, const Expr *domain, int axis, Shape unbound)
{
    return find_stretch(c, domain, c->s->axes[axis].position, c->origins[axis],
                        ir_index(c->b, stationary_tile(c->plan, axis)), unbound);
}

const Expr *core_begin_domain(const Core *c, const Expr *domain)
{
    Job *job = c->l->job;
    const Expr *test = condition_constant(job, true), *rest = test;
    Exprs terms = condition_terms(job, domain);
    list_each (term, &terms) {
        // One that reads a tensor must stay behind the terms that guard it.
        const Expr **side = shape_of(c->s, *term) || expr_reads_tensor(*term, NULL) ? &rest : &test;
        *side = condition_and(job, *side, *term);
    }
    ir_begin_if(c->b, lower_expr(c->l, test));
    return rest;
}

static IrValue *begin_rolled(const Core *c, const Var *var, IrValue *begin, IrValue *end, int step)
{
    IrValue *loop = ir_begin_for(c->b, var->name, begin, end, ir_index(c->b, step));
    loop->count = 1;
    return loop;
}

IrValue *core_begin_vectors(const Core *c, int axis, Stretch stretch)
{
    IrValue *vector = ir_binary_int(c->b, OP_DIV, stretch.begin, c->width);
    return begin_rolled(c, c->s->axes[axis].position, ir_binary_int(c->b, OP_MUL, vector, c->width),
                        stretch.end, c->width);
}

IrValue *core_begin_line(const Core *c, int axis, Stretch stretch)
{
    int tile = stationary_tile(c->plan, axis);
    if (!core_is_short(c, axis) || !stationary_defers(c->s))
        return core_begin_vectors(c, axis, stretch);
    IrValue *loop =
        core_begin_vectors(c, axis, (Stretch){ir_index(c->b, 0), ir_index(c->b, tile), NULL});
    loop->count = (tile + c->width - 1) / c->width;
    return loop;
}

IrValue *core_begin_lanes(Core *c, int axis, IrValue *first)
{
    IrBuilder *b = c->b;
    IrValue *lane = ir_begin_for(b, "lane", ir_index(b, 0), ir_index(b, c->width), ir_index(b, 1));
    lane->count = IR_IN_SIMD;
    core_bind_offset(c, axis, ir_add(b, first, lane));
    return lane;
}

IrValue *core_begin_each(Core *c, int axis, Stretch stretch)
{
    IrValue *offset = begin_rolled(c, c->s->axes[axis].position, stretch.begin, stretch.end, 1);
    core_bind_offset(c, axis, offset);
    return offset;
}

// A stream that is only ever broadcast keeps the order that it has in global memory.
static bool lies_along_steps(const Core *c, const Field *field)
{
    if (field->kind != FIELD_STREAM || field->shape != shape_along(c->slow) ||
        !stationary_is_strided(c->s, field->value, c->l->setting))
        return false;
    list_each (other, &c->s->programs[STEP_STEADY].fields)
        if ((*other)->shape == field->shape && field_is_fresh(*other))
            return false;
    return true;
}

static IrValue *element_of(const Core *c, const Field *field)
{
    IrBuilder *b = c->b;
    if (field->shape == SHAPE_PLANE)
        return ir_add(b, ir_binary_int(b, OP_MUL, c->offsets[c->slow], c->pitch),
                      c->offsets[c->fast]);
    if (lies_along_steps(c, field))
        return ir_add(b, ir_binary_int(b, OP_MUL, c->offsets[c->slow], c->plan->chunk_steps),
                      c->turn);
    IrValue *slot = field->kind == FIELD_CONSTANT
                        ? ir_index(b, 0)
                        : ir_binary_int(b, OP_ADD, c->turn, field->kind != FIELD_EARLIER);
    if (field->shape == SHAPE_SCALAR)
        return slot;
    return ir_add(b, ir_binary_int(b, OP_MUL, slot, c->line_length),
                  c->offsets[line_axis(field->shape)]);
}

IrValue *core_index(const Core *c, const Field *field)
{
    IrValue *element = element_of(c, field);
    if (!c->plan->is_abreast)
        return element;
    return ir_add(c->b, ir_binary_int(c->b, OP_MUL, element, c->plan->groups), c->problem_lane);
}

IrValue *core_get(const Core *c, const Field *field)
{
    if (c->kind == STEP_FIRST && field->kind == FIELD_EARLIER)
        return ir_constant(c->b, field->type.scalar, field->state->initial);
    // With a name it is not printed inside a choice, where it would be a load under a branch.
    IrValue *stored = ir_load(c->b, map_get(&c->buffers, field), core_index(c, field));
    return ir_named(stored, field->name);
}

void core_set(const Core *c, const Field *field, IrValue *value)
{
    ir_store(c->b, map_get(&c->buffers, field), core_index(c, field), value);
}

// Between the bound element and global memory, where `test` holds.
static void move_element(Core *c, const Field *field, const Expr *access, const Expr *test)
{
    ir_begin_if(c->b, lower_expr(c->l, test));
    if (c->plan->is_abreast)
        abreast_begin_unrolled(c);
    if (access == field->target)
        store_value(c->l, access, core_get(c, field));
    else
        core_set(c, field, lower_expr(c->l, access));
    if (c->plan->is_abreast)
        ir_end(c->b);
    ir_end(c->b);
}

void core_prefetch(const Core *c, const Expr *access)
{
    if (!c->s->batch.count)
        return;
    list_each (subscript, &access->args)
        if (expr_reads_tensor(*subscript, NULL))
            return;
    const Var *problem = list_last(&c->s->batch).index;
    IrValue *now = map_get(&c->l->values, problem);
    lower_bind(c->l, problem, ir_binary_int(c->b, OP_ADD, now, c->plan->groups));
    IrValue *offset = lower_offset(c->l, access);
    lower_bind(c->l, problem, now);
    const Placement *placement = map_get(&c->l->placements, access->tensor);
    ir_call(c->b, PREFETCH, VOID, placement->buffer,
            ir_binary_int(c->b, OP_MUL, offset, type_bytes(access->type)));
}

// In a loop over lanes, for those within a stretch. That makes one masked access of it.
static void move_masked(Core *c, const Field *field, const Expr *access, IrValue *lane,
                        Stretch lanes)
{
    IrBuilder *b = c->b;
    IrValue *ends[] = {lanes.begin, lanes.end};
    for (int n = 0; n < 2; n++)
        ends[n] =
            ir_convert(b, SCALAR_I32,
                       ir_binary_int(b, OP_MIN, ir_binary_int(b, OP_MAX, ends[n], 0), INT32_MAX));
    lane = ir_convert(b, SCALAR_I32, lane);
    ir_begin_if(b, ir_binary(b, OP_AND, ir_binary(b, OP_GE, lane, ends[0]),
                             ir_binary(b, OP_LT, lane, ends[1])));
    move_element(c, field, access, lanes.rest);
    ir_end(b);
}

// Whole vectors, the last of which may overlap the one before, if there is room for one.
static void move_run(Core *c, const Field *field, const Expr *access, int axis, Stretch run)
{
    IrBuilder *b = c->b;
    IrValue *last = ir_binary_int(b, OP_SUB, run.end, c->width);
    ir_begin_if(b, ir_binary(b, OP_LE, run.begin, last));
    IrValue *first = begin_rolled(c, c->s->axes[axis].position, run.begin, run.end, c->width);
    core_bind_offset(c, axis, first);
    core_prefetch(c, access);
    core_begin_lanes(c, axis, ir_binary(b, OP_MIN, first, last));
    move_element(c, field, access, run.rest);
    ir_end(b);
    ir_end(b);
    ir_else(b);
    core_begin_each(c, axis, run);
    move_element(c, field, access, run.rest);
    ir_end(b);
    ir_end(b);
}

// Loops over the axes of `left`, along global memory last.
static void move_within(Core *c, const Field *field, const Expr *access, const Expr *domain,
                        Shape left)
{
    if (left == SHAPE_SCALAR) {
        move_element(c, field, access, domain);
        return;
    }
    int closeness[AXES], axis = line_axis(left);
    for (int n = 0; n < AXES; n++)
        closeness[n] = operand_closeness(access, c->s->axes[n].position, c->l->setting);
    if (left == SHAPE_PLANE)
        axis = closeness[c->slow] > closeness[c->fast] ? c->fast : c->slow;
    left &= ~shape_along(axis);
    Stretch stretch = core_stretch(c, domain, axis, left);
    bool is_across = field->shape == SHAPE_PLANE && axis == c->slow;
    if (!left && c->plan->is_abreast) {
        stretch.begin = abreast_start_run(c, field, access, axis, stretch);
    } else if (!left && !is_across && closeness[axis] == MAX_RANK) {
        move_run(c, field, access, axis, stretch);
        return;
    }
    core_begin_each(c, axis, stretch);
    move_within(c, field, access, stretch.rest, left);
    ir_end(c->b);
}

static void move(Core *c, const Field *field, const Expr *access)
{
    move_within(c, field, access, core_begin_domain(c, field->domain), field->shape);
    ir_end(c->b);
}

// The part of a line that some step of the chunk needs. A linear bound is widest at one end.
static Stretch find_hull(Core *c, const Field *field, IrValue *count)
{
    Job *job = c->l->job;
    int axis = line_axis(field->shape);
    Stretch hull = {ir_index(c->b, 0), ir_index(c->b, stationary_tile(c->plan, axis)),
                    condition_constant(job, true)};
    Exprs terms = condition_terms(job, field->domain);
    list_each (term, &terms) {
        const Expr *limit = condition_as_limit(job, *term);
        int64_t slope = 0;
        bool is_linear = limit && index_factor(job, limit, c->s->step, &slope);
        core_bind_turn(c, slope > 0 ? ir_binary_int(c->b, OP_SUB, count, 1) : ir_index(c->b, 0));
        if (!is_linear || !narrow(c, &hull, *term, c->s->axes[axis].position, c->origins[axis]) ||
            slope)
            hull.rest = condition_and(job, hull.rest, *term);
    }
    return hull;
}

// Memory that runs along the steps is visited once a chunk, and not once a step.
static void move_chunk(Core *c, const Field *field, const Expr *access, IrValue *count)
{
    const Var *step = c->s->step;
    if (field->shape == SHAPE_SCALAR || c->plan->is_abreast ||
        !stationary_is_strided(c->s, access, c->l->setting)) {
        core_bind_turn(c, begin_rolled(c, step, ir_index(c->b, 0), count, 1));
        move(c, field, access);
        ir_end(c->b);
        return;
    }
    Stretch line = find_hull(c, field, count);
    core_begin_each(c, line_axis(field->shape), line);
    Stretch turns = find_stretch(c, line.rest, step, c->chunk_start, count, SHAPE_SCALAR);
    core_bind_turn(c, ir_index(c->b, 0));
    core_prefetch(c, access);
    int whole = c->plan->chunk_steps;
    ir_begin_if(c->b, ir_binary_int(c->b, OP_EQ, ir_sub(c->b, turns.end, turns.begin), whole));
    IrValue *turn = begin_rolled(c, step, ir_index(c->b, 0), ir_index(c->b, whole), 1);
    turn->count = lies_along_steps(c, field) ? IR_IN_SIMD : whole;
    core_bind_turn(c, turn);
    move_element(c, field, access, turns.rest);
    ir_end(c->b);
    ir_else(c->b);
    if (lies_along_steps(c, field)) {
        turn = begin_rolled(c, step, ir_index(c->b, 0), ir_index(c->b, whole), 1);
        turn->count = IR_IN_SIMD;
        core_bind_turn(c, turn);
        move_masked(c, field, access, turn, turns);
    } else {
        core_bind_turn(c, begin_rolled(c, step, turns.begin, turns.end, 1));
        move_element(c, field, access, turns.rest);
    }
    ir_end(c->b);
    ir_end(c->b);
    ir_end(c->b);
}

void core_fetch(Core *c, const Field *field)
{
    move(c, field, field->value);
}

void core_deliver(Core *c, const Field *field)
{
    move(c, field, field->target);
}

void core_fetch_chunk(Core *c, const Field *field, IrValue *count)
{
    move_chunk(c, field, field->value, count);
}

void core_deliver_chunk(Core *c, const Field *field, IrValue *count)
{
    move_chunk(c, field, field->target, count);
}
