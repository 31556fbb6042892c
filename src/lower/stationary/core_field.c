// The arithmetic of a core's fields, in loops over a vector's lanes. What is the same in all lanes
// is loaded ahead of the loop, where the C compiler keeps it in a register.

#include "lower/stationary/core.h"

enum {
    REDUCED_ROWS = 8,   // of a plane, that are combined before the result in memory is
    SLICED_VECTORS = 4, // that catch up together
};

static IrValue *load_read(const Core *c, const Field *field, const Read *read)
{
    const Field *source = read->source;
    if (!shape_is_line(source->shape))
        return core_get(c, source);
    int axis = line_axis(source->shape);
    Core there = *c;
    if (!read->position) {
        there.offsets[axis] =
            c->offsets[field->kind == FIELD_REDUCTION ? field->axis : line_axis(field->shape)];
    } else if (read->position->kind != EXPR_VAR ||
               read->position->var != c->s->axes[axis].position) {
        // A read that no result needs may lie anywhere.
        IrValue *at = ir_binary_int(c->b, OP_MAX, lower_expr(c->l, read->position), 0);
        there.offsets[axis] = shape_of(c->s, read->position) && read->position->kind == EXPR_VAR
                                  ? at
                                  : ir_binary_int(c->b, OP_MIN, at, c->line_length - 1);
    }
    return core_get(&there, source);
}

// The values of the reads that do not vary along an axis, and NULL for the others.
static IrValue **load_uniform(const Core *c, const Field *field, int axis)
{
    IrValue **values = job_array(c->l->job, IrValue *, field->reads.count);
    const Read *reads = field->reads.items;
    for (int n = 0; n < field->reads.count; n++) {
        const Expr *position = reads[n].position;
        bool varies = position ? shape_has(shape_of(c->s, position), axis)
                               : reads[n].source->shape != SHAPE_SCALAR;
        for (int earlier = 0; position && earlier < n; earlier++)
            varies |= reads[earlier].var && !values[earlier] &&
                      expr_uses_var(position, reads[earlier].var);
        if (!varies)
            lower_bind(c->l, reads[n].var, values[n] = load_read(c, field, &reads[n]));
    }
    return values;
}

// `carried`, unless it is NULL, stands for the one plane that a deferred field reads.
static IrValue *evaluate(const Core *c, const Field *field, IrValue *const *uniform,
                         IrValue *carried)
{
    for (int n = 0; n < field->reads.count; n++) {
        const Read *read = &field->reads.items[n];
        if (read->var)
            lower_bind(c->l, read->var,
                       uniform[n]                                      ? uniform[n]
                       : carried && read->source->shape == SHAPE_PLANE ? carried
                                                                       : load_read(c, field, read));
    }
    return lower_expr(c->l, field->value);
}

IrValue *core_evaluate(const Core *c, const Field *field)
{
    return evaluate(c, field, job_array(c->l->job, IrValue *, field->reads.count), NULL);
}

// A register tile: some rows of a plane, from `first_row` on, through some steps.
typedef struct {
    IrValue *first_row, *first_turn;
    int rows, steps;
} Tile;

static void bind_in_tile(Core *c, const Tile *tile, int row, int step)
{
    core_bind_offset(c, c->slow, ir_binary_int(c->b, OP_ADD, tile->first_row, row));
    core_bind_turn(c, ir_binary_int(c->b, OP_ADD, tile->first_turn, step));
}

// What any of the tile's rows needs after its last step.
static Stretch find_columns(Core *c, const Tile *tile, const Expr *domain)
{
    Stretch hull = {0};
    for (int row = 0; row < tile->rows; row++) {
        bind_in_tile(c, tile, row, tile->steps - 1);
        Stretch one = core_stretch(c, domain, c->fast, SHAPE_SCALAR);
        hull.begin = row ? ir_binary(c->b, OP_MIN, hull.begin, one.begin) : one.begin;
        hull.end = row ? ir_binary(c->b, OP_MAX, hull.end, one.end) : one.end;
    }
    return hull;
}

// Opens the loops over the tile's vectors and lanes, and returns the uniform reads of each row and
// step.
static IrValue ***begin_tile(Core *c, const Field *field, const Tile *tile, const Expr *domain)
{
    IrValue ***uniform = job_array(c->l->job, IrValue **, (size_t)tile->rows * tile->steps);
    for (int n = 0; n < tile->rows * tile->steps; n++) {
        bind_in_tile(c, tile, n / tile->steps, n % tile->steps);
        uniform[n] = load_uniform(c, field, c->fast);
    }
    core_begin_lanes(c, c->fast, core_begin_vectors(c, c->fast, find_columns(c, tile, domain)));
    return uniform;
}

static void compute_plane(Core *c, const Field *field, int steps)
{
    IrBuilder *b = c->b;
    Tile tile = {.first_turn = c->turn, .rows = c->plan->lanes[c->slow], .steps = steps};
    core_bind_turn(c, ir_binary_int(b, OP_ADD, tile.first_turn, steps - 1));
    Stretch rows =
        core_stretch(c, core_begin_domain(c, field->domain), c->slow, shape_along(c->fast));
    tile.first_row = ir_begin_for(b, "row", rows.begin, rows.end, ir_index(b, tile.rows));
    tile.first_row->count = 1;
    IrValue ***uniform = begin_tile(c, field, &tile, rows.rest);
    IrValue **values = job_array(c->l->job, IrValue *, tile.rows);
    for (int step = 0; step < steps; step++)
        for (int row = 0; row < tile.rows; row++) {
            bind_in_tile(c, &tile, row, step);
            values[row] = evaluate(c, field, uniform[row * steps + step], values[row]);
        }
    for (int row = 0; row < tile.rows; row++) {
        bind_in_tile(c, &tile, row, 0);
        core_set(c, field, values[row]);
    }
    for (int depth = 0; depth < 4; depth++)
        ir_end(b);
    core_bind_turn(c, tile.first_turn);
}

void core_compute(Core *c, const Field *field, int steps)
{
    if (field->shape == SHAPE_PLANE) {
        compute_plane(c, field, steps);
        return;
    }
    int axis = line_axis(field->shape);
    const Expr *domain = core_begin_domain(c, field->domain);
    IrValue **uniform = load_uniform(c, field, axis);
    bool is_line = shape_is_line(field->shape);
    if (is_line)
        core_begin_lanes(c, axis,
                         core_begin_line(c, axis, core_stretch(c, domain, axis, SHAPE_SCALAR)));
    core_set(c, field, evaluate(c, field, uniform, NULL));
    for (int depth = 0; depth < (is_line ? 3 : 1); depth++)
        ir_end(c->b);
}

static IrValue *new_vector(const Core *c, const Field *field)
{
    return ir_named(ir_alloc(c->b, SPACE_PRIVATE, field->type, c->width, 0), field->name);
}

// Neighbouring vectors of a slice, in registers.
typedef struct {
    int axis, count;
    IrValue *first, *vectors[SLICED_VECTORS];
} Run;

static void bind_in_run(Core *c, const Run *run, int vector, IrValue *lane)
{
    IrValue *first = ir_binary_int(c->b, OP_ADD, run->first, (int64_t)vector * c->width);
    core_bind_offset(c, run->axis, ir_add(c->b, first, lane));
}

// Takes a run of a deferred plane through the steps that the plane has yet to take.
static void catch_up(Core *c, const Field *update, const Run *run, IrValue *pending)
{
    IrBuilder *b = c->b;
    IrValue *now = c->turn;
    IrValue *turn = ir_begin_for(b, "pending", ir_index(b, 0), pending, ir_index(b, 1));
    turn->count = pending->op == IR_CONSTANT ? c->plan->chunk_steps : 1;
    core_bind_turn(c, turn);
    IrValue **uniform = load_uniform(c, update, run->axis);
    IrValue *lane = core_begin_lanes(c, run->axis, run->first);
    for (int n = 0; n < run->count; n++) {
        bind_in_run(c, run, n, lane);
        IrValue *before = ir_load(b, run->vectors[n], lane);
        ir_store(b, run->vectors[n], lane, evaluate(c, update, uniform, before));
    }
    ir_end(b);
    ir_end(b);
    core_bind_turn(c, now);
}

// The C compiler would store a column's elements one by one, and a load of the whole vector would
// then have to wait until they had all reached the cache.
static void gather_column(Core *c, const Field *plane, const Run *run)
{
    int count = c->width < MAX_LANES ? c->width : MAX_LANES;
    if (!op_has_simd(OP_ADD, plane->type.scalar))
        count = 1;
    for (int first = 0; first < c->width; first += count) {
        IrValue *lanes[MAX_LANES];
        for (int n = 0; n < count; n++) {
            bind_in_run(c, run, 0, ir_index(c->b, first + n));
            lanes[n] = core_get(c, plane);
        }
        ir_store_lanes(c->b, run->vectors[0], ir_index(c->b, first), ir_vector(c->b, lanes, count),
                       1);
    }
}

static void load_run(Core *c, const Field *plane, const Run *run)
{
    if (run->axis == c->slow) {
        gather_column(c, plane, run);
        return;
    }
    IrValue *lane = core_begin_lanes(c, run->axis, run->first);
    for (int n = 0; n < run->count; n++) {
        bind_in_run(c, run, n, lane);
        ir_store(c->b, run->vectors[n], lane, core_get(c, plane));
    }
    ir_end(c->b);
}

void core_bind_cut(Core *c, const Field *slice)
{
    int axis = !line_axis(slice->shape);
    IrValue *at = ir_binary_int(c->b, OP_MAX, core_evaluate(c, slice), 0);
    core_bind_offset(c, axis, ir_binary_int(c->b, OP_MIN, at, stationary_tile(c->plan, axis) - 1));
}

void core_slice(Core *c, const Field *field, const Field *update)
{
    IrBuilder *b = c->b;
    const Field *plane = field->reads.items[0].source;
    int axis = line_axis(field->shape);
    core_bind_cut(c, field);

    // A column is gathered element by element, so it takes no more vectors than it must.
    Run run = {axis, .count = update && axis == c->fast ? SLICED_VECTORS : 1};
    while (run.count > 1 && c->plan->cells[axis] % run.count)
        run.count /= 2;
    for (int n = 0; n < run.count; n++)
        run.vectors[n] = new_vector(c, field);
    Core wide = *c;
    wide.width *= run.count;
    run.first = (axis == c->fast ? core_begin_line : core_begin_vectors)(
        &wide, axis, core_stretch(c, plane->domain, axis, SHAPE_SCALAR));
    load_run(c, plane, &run);
    if (update)
        catch_up(c, update, &run, ir_binary_int(b, OP_ADD, c->turn, plane == update));
    IrValue *lane = core_begin_lanes(c, axis, run.first);
    for (int n = 0; n < run.count; n++) {
        bind_in_run(c, &run, n, lane);
        core_set(c, field, ir_load(b, run.vectors[n], lane));
    }
    ir_end(b);
    ir_end(b);
}

static IrValue *identity_of(const Core *c, const Field *field)
{
    return ir_constant(c->b, field->type.scalar, value_identity(field->op, field->type.scalar));
}

// `total`, which may be NULL, and the term at the bound position if `has_term` holds there.
static IrValue *add_term(const Core *c, const Field *field, IrValue *total, IrValue *const *uniform,
                         const Expr *has_term)
{
    IrValue *term = evaluate(c, field, uniform, NULL);
    term = ir_select(c->b, lower_expr(c->l, has_term), term, identity_of(c, field));
    return total ? ir_binary(c->b, field->op, total, term) : term;
}

// Each lane has a partial result, and halves of the vector are combined at the end.
static void reduce_lanes(Core *c, const Field *field, const Expr *has_term)
{
    IrBuilder *b = c->b;
    int axis = field->axis;
    IrValue *totals = new_vector(c, field), **uniform = load_uniform(c, field, axis);
    ir_store(b, totals, core_begin_lanes(c, axis, ir_index(b, 0)), identity_of(c, field));
    ir_end(b);
    IrValue *lane = core_begin_lanes(
        c, axis, core_begin_vectors(c, axis, core_stretch(c, has_term, axis, SHAPE_SCALAR)));
    ir_store(b, totals, lane, add_term(c, field, ir_load(b, totals, lane), uniform, has_term));
    ir_end(b);
    ir_end(b);
    for (int half = c->width / 2; half > 0; half /= 2) {
        lane = ir_begin_for(b, "lane", ir_index(b, 0), ir_index(b, half), ir_index(b, 1));
        lane->count = IR_IN_SIMD;
        IrValue *other = ir_load(b, totals, ir_binary_int(b, OP_ADD, lane, half));
        ir_store(b, totals, lane, ir_binary(b, field->op, ir_load(b, totals, lane), other));
        ir_end(b);
    }
    core_set(c, field, ir_load(b, totals, ir_index(b, 0)));
}

// Adds the rows of a stretch to the result, `count` at a time.
static void reduce_rows(Core *c, const Field *field, Stretch rows, int count, const Expr *is_needed)
{
    IrBuilder *b = c->b;
    Tile tile = {ir_begin_for(b, "row", rows.begin, rows.end, ir_index(b, count)), c->turn, count,
                 .steps = 1};
    tile.first_row->count = 1;
    IrValue *total = NULL;
    IrValue ***uniform =
        begin_tile(c, field, &tile, condition_and(c->l->job, is_needed, rows.rest));
    for (int row = 0; row < count; row++) {
        bind_in_tile(c, &tile, row, 0);
        total = add_term(c, field, total, uniform[row], rows.rest);
    }
    core_set(c, field, ir_binary(b, field->op, core_get(c, field), total));
    for (int depth = 0; depth < 3; depth++)
        ir_end(b);
}

static void reduce_down(Core *c, const Field *field, const Expr *has_term, const Expr *is_needed)
{
    IrBuilder *b = c->b;
    Stretch columns = core_stretch(c, is_needed, c->fast, SHAPE_SCALAR);
    core_begin_lanes(c, c->fast, core_begin_line(c, c->fast, columns));
    core_set(c, field, identity_of(c, field));
    ir_end(b);
    ir_end(b);

    Stretch most = core_stretch(c, has_term, c->slow, shape_along(c->fast)), rest = most;
    IrValue *count = ir_binary_int(b, OP_MAX, ir_sub(b, most.end, most.begin), 0);
    most.end = rest.begin = ir_sub(b, most.end, ir_binary_int(b, OP_MOD, count, REDUCED_ROWS));
    reduce_rows(c, field, most, REDUCED_ROWS, is_needed);
    reduce_rows(c, field, rest, 1, is_needed);
}

void core_reduce(Core *c, const Field *field)
{
    const Expr *has_term = term_domain(c->l->job, c->s, field);
    const Expr *is_needed = domain_within(c->l->job, c->s, field->domain, field->shape);
    if (field->shape == SHAPE_SCALAR) {
        reduce_lanes(c, field, has_term);
    } else if (field->axis == c->slow) {
        reduce_down(c, field, has_term, is_needed);
    } else {
        core_begin_each(c, c->slow, core_stretch(c, is_needed, c->slow, SHAPE_SCALAR));
        reduce_lanes(c, field, has_term);
        ir_end(c->b);
    }
}
