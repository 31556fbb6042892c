// Lowers one field of one step, element by element. The step and every position have known bounds
// here, so the builder settles most tests, and an element outside the domain costs nothing.

#include "lower/stationary/group.h"

typedef struct {
    Group *g;
    IrBuilder *b;
    const Field *field;
    Shape shape; // of what is evaluated: a reduction's terms
    Map loaded;  // from a shelf and an index to what was read there
} Work;

static IrValue *zero_of(const Work *w, const Field *field)
{
    return ir_constant(w->b, field->type.scalar, (Value){0});
}

static IrValue *load_once(Work *w, const Shelf *shelf, IrValue *index, int lanes)
{
    const void *key[] = {shelf, index, lanes > 1 ? shelf : NULL};
    IrValue *value = map_get_bytes(&w->loaded, (const void *)key, sizeof key);
    if (value && ir_is_visible(value))
        return value;
    value =
        ir_load_lanes(w->b, shelf->buffer, index, lanes, lanes * type_bytes(shelf->buffer->type));
    map_put_bytes(w->g->l->job, &w->loaded, (const void *)key, sizeof key, value);
    return value;
}

// As a tree, whose additions overlap.
static IrValue *gather(Work *w, const Field *source, IrValue *offset, int first_row, int rows)
{
    const Shelf *shelf = map_get(&w->g->shelves, source);
    if (rows == 1)
        return load_once(w, shelf,
                         shelf_index(w->g, shelf, source, ir_index(w->b, first_row), offset), 1);
    IrValue *low = gather(w, source, offset, first_row, rows / 2);
    return ir_binary(w->b, source->op, low,
                     gather(w, source, offset, first_row + rows / 2, rows - rows / 2));
}

static IrValue *read_shelf(Work *w, const Read *read, int element)
{
    Group *g = w->g;
    const Field *source = read->source;
    const Shelf *shelf = map_get(&g->shelves, source);
    int axis = line_axis(source->shape), width = shelf->layout.width;
    IrValue *offset = NULL;
    if (read->position) {
        // A read that no result needs may lie anywhere.
        offset = ir_sub(w->b, lower_expr(g->l, read->position), g->origins[axis]);
        offset = ir_binary_int(w->b, OP_MIN, ir_binary_int(w->b, OP_MAX, offset, 0),
                               stationary_tile(g->plan, axis) - 1);
    }
    if (source->kind == FIELD_REDUCTION)
        return gather(w, source, offset, 0, shelf->layout.rows);
    IrValue *row =
        source->kind == FIELD_STREAM ? ir_sub(w->b, g->step, g->chunk_start) : ir_index(w->b, 0);
    bool is_own_cell = w->shape == SHAPE_PLANE && read->position &&
                       read->position->kind == EXPR_VAR &&
                       read->position->var == g->s->axes[axis].position;
    if (!is_own_cell)
        return load_once(w, shelf, shelf_index(g, shelf, source, row, offset), 1);
    int cell = group_cell(g, element, axis);
    offset = group_cell_offset(g, axis, cell - cell % width);
    IrValue *run = load_once(w, shelf, shelf_index(g, shelf, source, row, offset), width);
    return ir_lane_at(w->b, run, cell % width);
}

static IrValue *read_register(const Work *w, const Field *source, int element)
{
    IrValue **elements = map_get(&w->g->elements, source);
    if (source->shape == SHAPE_SCALAR)
        element = 0;
    bool is_held = element < stationary_elements(w->g->plan, source->shape) && elements[element];
    return is_held ? elements[element] : zero_of(w, source);
}

static void bind_reads(Work *w, int element)
{
    list_each (read, &w->field->reads)
        lower_bind(w->g->l, read->var,
                   read->is_shared ? read_shelf(w, read, element)
                                   : read_register(w, read->source, element));
}

static void shelve(const Work *w, const Shelf *shelf, IrValue *row, IrValue *offset, IrValue *value)
{
    ir_store(w->b, shelf->buffer, shelf_index(w->g, shelf, w->field, row, offset), value);
}

// `is_defined` says that the element is within the tile and the domain.
static void hand_on(const Work *w, int element, IrValue *is_defined, IrValue *value)
{
    Group *g = w->g;
    const Field *field = w->field;
    const Shelf *outbox = field->target ? map_get(&g->outboxes, field->target) : NULL;
    IrValue *offset = shape_is_line(field->shape) ? group_line_offset(g, element) : NULL;
    if (field->is_shared || outbox) {
        IrValue *is_in_tile = group_bind_element(g, field->shape, element);
        group_begin_if(g, is_in_tile);
        if (field->is_shared)
            shelve(w, map_get(&g->shelves, field), ir_index(w->b, 0), offset, value);
        if (outbox)
            shelve(w, outbox, ir_sub(w->b, g->step, g->chunk_start), offset, value);
        group_end_if(g, is_in_tile);
    }
    if (field->shape == SHAPE_SCALAR)
        is_defined = ir_binary(w->b, OP_AND, is_defined, ir_binary_int(w->b, OP_EQ, g->thread, 0));
    if (field->target && !outbox)
        group_store(g, field, is_defined, value);
}

// Outside its domain a field computes on, since a test would cost as much as the arithmetic. But
// what a line would divide there is slow to divide.
static IrValue *compute(Work *w, int element, IrValue *is_defined)
{
    const Field *field = w->field;
    bind_reads(w, element);
    if (field->shape == SHAPE_PLANE || !is_costly(field->value))
        return lower_expr(w->g->l, field->value);
    IrValue *result = ir_variable(w->b, field->name, zero_of(w, field));
    group_begin_if(w->g, is_defined);
    ir_set(w->b, result, lower_expr(w->g->l, field->value));
    group_end_if(w->g, is_defined);
    return ir_get(w->b, result);
}

static IrValue *lower_element(Work *w, int element)
{
    Group *g = w->g;
    const Field *field = w->field;
    IrValue *test = group_test(g, group_bind_element(g, field->shape, element), field->domain);
    if (test_is_false(test))
        return NULL;
    IrValue *value =
        field->kind == FIELD_VALUE ? compute(w, element, test)
        : field->kind == FIELD_EARLIER
            ? ir_load(w->b, map_get(&g->registers, field->state), ir_index(w->b, element))
            : group_load(g, field, test);
    hand_on(w, element, test, value);
    return value;
}

static int element_at(const Group *g, int axis, int cell, int other_cell)
{
    return axis ? other_cell * g->plan->cells[1] + cell : cell * g->plan->cells[1] + other_cell;
}

// Registers have no addresses, so each row of cells tests whether it is the one.
static void lower_slice(Work *w)
{
    Group *g = w->g;
    const Field *field = w->field;
    IrValue **plane = map_get(&g->elements, field->reads.items[0].source);
    int axis = line_axis(field->shape), cut = !axis;
    bind_reads(w, 0);
    IrValue *at = lower_expr(g->l, field->value);
    for (int row = 0; row < g->plan->cells[cut]; row++) {
        IrValue *test = ir_binary(w->b, OP_EQ, group_cell_offset(g, cut, row), at);
        if (test_is_false(test))
            continue;
        group_begin_if(g, test);
        for (int cell = 0; cell < g->plan->cells[axis]; cell++) {
            IrValue *value = plane[element_at(g, axis, cell, row)];
            if (value)
                shelve(w, map_get(&g->shelves, field), ir_index(w->b, 0),
                       group_cell_offset(g, axis, cell), value);
        }
        group_end_if(g, test);
    }
}

// Combines the thread's own terms of one result. NULL if that is known to be unused.
static IrValue *reduce_own(Work *w, const Expr *has_term, int cell)
{
    Group *g = w->g;
    const Field *field = w->field;
    bool is_plane = w->shape == SHAPE_PLANE;
    int count = is_plane ? g->plan->cells[field->axis] : stationary_elements(g->plan, w->shape);
    Scalar scalar = field->type.scalar;
    IrValue *total = ir_constant(w->b, scalar, value_identity(field->op, scalar));
    const Expr *is_needed = domain_within(g->l->job, g->s, field->domain, field->shape);
    for (int n = 0; n < count; n++) {
        int element = is_plane ? element_at(g, field->axis, n, cell) : n;
        IrValue *test = group_test(g, group_bind_element(g, w->shape, element), has_term);
        if (n == 0 && test_is_false(group_test(g, NULL, is_needed)))
            return NULL;
        if (test_is_false(test))
            continue;
        bind_reads(w, element);
        IrValue *more = ir_binary(w->b, field->op, total, lower_expr(g->l, field->value));
        total = ir_select(w->b, test, more, total);
    }
    return total;
}

// Leaves partial results on the shelf, which its readers combine: one for each lane across a plane,
// or for each warp along a line.
static void lower_reduction(Work *w)
{
    Group *g = w->g;
    const Field *field = w->field;
    const Shelf *shelf = map_get(&g->shelves, field);
    const Expr *has_term = term_domain(g->l->job, g->s, field);
    if (field->shape != SHAPE_SCALAR) {
        int axis = !field->axis;
        IrValue **totals = job_array(g->l->job, IrValue *, g->plan->cells[axis]);
        for (int cell = 0; cell < g->plan->cells[axis]; cell++)
            totals[cell] = reduce_own(w, has_term, cell);
        for (int cell = 0; cell < g->plan->cells[axis]; cell++)
            if (totals[cell])
                shelve(w, shelf, g->lanes[field->axis], group_cell_offset(g, axis, cell),
                       totals[cell]);
        return;
    }
    IrValue *total = reduce_own(w, has_term, 0);
    if (!total)
        return;
    int warp_lanes = g->l->setting->target->warp_lanes;
    int lanes = stationary_group_threads(g->plan) / shelf->layout.rows;
    IrValue *lane = ir_binary_int(w->b, OP_MOD, ir_thread_id(w->b), warp_lanes);
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        total = ir_binary(w->b, field->op, total,
                          ir_shuffle(w->b, total, ir_binary_int(w->b, OP_XOR, lane, distance)));
    IrValue *leads = ir_binary_int(w->b, OP_EQ, ir_binary_int(w->b, OP_MOD, g->thread, lanes), 0);
    group_begin_if(g, leads);
    shelve(w, shelf, ir_binary_int(w->b, OP_DIV, g->thread, lanes), NULL, total);
    group_end_if(g, leads);
}

void group_lower_field(Group *g, const Field *field)
{
    Work w = {.g = g, .b = g->b, .field = field, .shape = field->shape};
    if (field->kind == FIELD_SLICE) {
        lower_slice(&w);
    } else if (field->kind == FIELD_REDUCTION) {
        w.shape |= shape_along(field->axis);
        if (field->is_shared)
            lower_reduction(&w);
    } else {
        int count = stationary_elements(g->plan, field->shape);
        IrValue **elements = job_array(g->l->job, IrValue *, count);
        for (int element = 0; element < count; element++)
            elements[element] = lower_element(&w, element);
        map_put(g->l->job, &g->elements, field, (const void *)elements);
    }
}
