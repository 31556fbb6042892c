// Problems that run abreast, one in each lane. Their rows would not fill a vector; this way no lane
// is idle, and no value crosses lanes. The loops take exactly a field's domain.

#include "lower/fetch.h"
#include "lower/shuffle.h"
#include "lower/stationary/core.h"
#include "schedule/contraction.h"

// Measured on Zen 4.
enum {
    SQUARE_SIDE = 4,           // few rows are long enough for more
    MIN_PREFETCHED_BYTES = 32, // of a row; the processor itself foresees smaller problems
};

static void bind_problem(Core *c, IrValue *lane)
{
    IrBuilder *b = c->b;
    const Loop *loop = &list_last(&c->s->batch);
    IrValue *last = ir_binary_int(b, OP_SUB, lower_expr(c->l, loop->end), 1);
    c->problem_lane = lane;
    lower_bind(c->l, loop->index, ir_binary(b, OP_MIN, ir_add(b, c->first_problem, lane), last));
}

IrValue *abreast_begin_problems(Core *c)
{
    bind_problem(c, simd_begin(c->b, ir_index(c->b, c->plan->groups)));
    return c->problem_lane;
}

// For work on global memory, where the problems lie apart.
static void begin_problems_unrolled(Core *c)
{
    abreast_begin_problems(c)->count = c->plan->groups;
}

// Opens a loop over each axis of `shape`, and leaves what they do not ensure in `domain`. The axes
// of `inner` are bound later. Returns how many blocks are open.
static int begin_axes(Core *c, Shape shape, Shape inner, const Expr **domain)
{
    int depth = 0;
    for (int n = 0; n < AXES; n++) {
        int axis = n ? c->fast : c->slow;
        if (!shape_has(shape, axis))
            continue;
        shape &= ~shape_along(axis);
        Stretch stretch = core_stretch(c, *domain, axis, shape | inner);
        core_begin_each(c, axis, stretch);
        *domain = stretch.rest;
        depth++;
    }
    return depth;
}

static int begin_elements(Core *c, Shape shape, const Expr *domain)
{
    int depth = begin_axes(c, shape, SHAPE_SCALAR, &domain);
    ir_begin_if(c->b, lower_expr(c->l, domain));
    return depth + 1;
}

static void end_blocks(const Core *c, int depth)
{
    while (depth--)
        ir_end(c->b);
}

// Arithmetic

// Each problem may cut its plane elsewhere.
static IrValue *cut(Core *c, const Field *slice)
{
    int axis = !line_axis(slice->shape);
    IrValue *at = ir_binary_int(c->b, OP_MAX, core_evaluate(c, slice), 0);
    core_bind_offset(c, axis, ir_binary_int(c->b, OP_MIN, at, stationary_tile(c->plan, axis) - 1));
    return core_get(c, slice->reads.items[0].source);
}

// The totals of the bound element, by lane.
static IrValue *reduce(Core *c, const Field *field)
{
    IrBuilder *b = c->b;
    Scalar scalar = field->type.scalar;
    IrValue *identity = ir_constant(b, scalar, value_identity(field->op, scalar));
    IrValue *totals = simd_array(b, field->name, identity, c->plan->groups);
    int depth = begin_elements(c, shape_along(field->axis), term_domain(c->l->job, c->s, field));
    IrValue *lane = abreast_begin_problems(c), *term = core_evaluate(c, field);
    ir_store(b, totals, lane, ir_binary(b, field->op, ir_load(b, totals, lane), term));
    end_blocks(c, depth + 1);
    return totals;
}

void abreast_compute(Core *c, const Field *field)
{
    const Field *source = field->kind == FIELD_SLICE ? field->reads.items[0].source : field;
    int depth = begin_elements(c, field->shape,
                               domain_within(c->l->job, c->s, source->domain, field->shape));
    IrValue *totals = field->kind == FIELD_REDUCTION ? reduce(c, field) : NULL;
    IrValue *lane = abreast_begin_problems(c);
    core_set(c, field,
             totals                       ? ir_load(c->b, totals, lane)
             : field->kind == FIELD_SLICE ? cut(c, field)
                                          : core_evaluate(c, field));
    end_blocks(c, depth + 1);
}

// Global memory

typedef struct {
    Core *c;
    const Field *field;
    const Expr *access;
    int axis; // that memory runs along
} Move;

static void move_elements(const Move *m, Shape shape, const Expr *domain)
{
    Core *c = m->c;
    int depth = begin_elements(c, shape, domain);
    begin_problems_unrolled(c);
    core_move_element(c, m->field, m->access);
    end_blocks(c, depth + 1);
}

// SQUARE_SIDE elements of as many problems, which are turned over in registers.
static void move_square(const Move *m, IrValue *first, IrValue *first_lane)
{
    Core *c = m->c;
    IrBuilder *b = c->b;
    const Placement *placement = map_get(&c->l->placements, m->access->tensor);
    IrValue *buffers[2] = {placement->buffer, map_get(&c->buffers, m->field)};
    IrValue *starts[2][SQUARE_SIDE], *vectors[SQUARE_SIDE];
    for (int n = 0; n < SQUARE_SIDE; n++) {
        core_bind_offset(c, m->axis, first);
        bind_problem(c, ir_binary_int(b, OP_ADD, first_lane, n));
        starts[0][n] = lower_offset(c->l, m->access);
        core_bind_offset(c, m->axis, ir_binary_int(b, OP_ADD, first, n));
        bind_problem(c, first_lane);
        starts[1][n] = core_index(c, m->field);
    }
    int from = m->access == m->field->target;
    for (int n = 0; n < SQUARE_SIDE; n++)
        vectors[n] = ir_load_lanes(b, buffers[from], starts[from][n], SQUARE_SIDE, 1);
    shuffle_square(b, vectors);
    for (int n = 0; n < SQUARE_SIDE; n++)
        ir_store_lanes(b, buffers[!from], starts[!from][n], vectors[n], 1);
}

// Returns where the whole squares end.
static IrValue *move_squares(const Move *m, Stretch run)
{
    IrBuilder *b = m->c->b;
    IrValue *side = ir_index(b, SQUARE_SIDE);
    IrValue *length = ir_binary_int(b, OP_MAX, ir_sub(b, run.end, run.begin), 0);
    IrValue *end = ir_sub(b, run.end, ir_residue(b, length, side));
    ir_begin_if(b, ir_binary(b, OP_LT, run.begin, end));
    IrValue *lane = ir_begin_for(b, "lane", ir_index(b, 0), ir_index(b, m->c->plan->groups), side);
    IrValue *first = ir_begin_for(b, "first", run.begin, end, side);
    lane->count = first->count = 1;
    move_square(m, first, lane);
    end_blocks(m->c, 3);
    return end;
}

static void move_run(const Move *m, const Expr *domain)
{
    Core *c = m->c;
    IrBuilder *b = c->b;
    int tile = stationary_tile(c->plan, m->axis);
    Stretch run = core_stretch(c, domain, m->axis, SHAPE_SCALAR);
    if (tile * type_bytes(m->access->type) >= MIN_PREFETCHED_BYTES) {
        core_bind_offset(c, m->axis, run.begin);
        begin_problems_unrolled(c);
        core_prefetch(c, m->access);
        ir_end(b);
    }
    if (condition_is_true(run.rest) && c->plan->groups % SQUARE_SIDE == 0 && tile >= SQUARE_SIDE &&
        op_has_simd(OP_ADD, m->field->type.scalar))
        run.begin = move_squares(m, run);
    core_begin_each(c, m->axis, run);
    move_elements(m, SHAPE_SCALAR, run.rest);
    ir_end(b);
}

void abreast_move(Core *c, const Field *field, const Expr *access, const Expr *domain)
{
    Move m = {c, field, access, .axis = -1};
    for (int axis = 0; axis < AXES; axis++)
        if (shape_has(field->shape, axis) &&
            operand_direction(c->l->job, access, c->s->axes[axis].position, c->l->setting) == 1)
            m.axis = axis;
    if (m.axis < 0) {
        move_elements(&m, field->shape, domain);
        return;
    }
    int depth = begin_axes(c, field->shape & ~shape_along(m.axis), shape_along(m.axis), &domain);
    move_run(&m, domain);
    end_blocks(c, depth);
}
