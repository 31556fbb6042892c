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

void abreast_begin_unrolled(Core *c)
{
    abreast_begin_problems(c)->count = c->plan->groups;
}

// Opens a loop over each axis of `shape`, and a branch for what is left of the domain. Returns how
// many blocks are open.
static int begin_elements(Core *c, Shape shape, const Expr *domain)
{
    int depth = 1;
    for (int n = 0; n < AXES; n++) {
        int axis = n ? c->fast : c->slow;
        if (!shape_has(shape, axis))
            continue;
        shape &= ~shape_along(axis);
        Stretch stretch = core_stretch(c, domain, axis, shape);
        core_begin_each(c, axis, stretch);
        domain = stretch.rest;
        depth++;
    }
    ir_begin_if(c->b, lower_expr(c->l, domain));
    return depth;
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
    core_bind_cut(c, slice);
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

IrValue *abreast_start_run(Core *c, const Field *field, const Expr *access, int axis, Stretch run)
{
    if (operand_direction(c->l->job, access, c->s->axes[axis].position, c->l->setting) != 1)
        return run.begin;
    int tile = stationary_tile(c->plan, axis);
    if (tile * type_bytes(access->type) >= MIN_PREFETCHED_BYTES) {
        core_bind_offset(c, axis, run.begin);
        abreast_begin_unrolled(c);
        core_prefetch(c, access);
        ir_end(c->b);
    }
    bool has_squares = condition_is_true(run.rest) && c->plan->groups % SQUARE_SIDE == 0 &&
                       tile >= SQUARE_SIDE && op_has_simd(OP_ADD, field->type.scalar);
    return has_squares ? move_squares(&(Move){c, field, access, axis}, run) : run.begin;
}
