// Lowers a plane to a linear array; schedule/spatial/chain.h describes it. The array computes every
// cell of every strip, and the host takes only those that a plane has.

#include "schedule/spatial/chain.h"

#include "analysis/part_step.h"
#include "lower/mapping.h"
#include "lower/nest_index.h"
#include "lower/spatial/stream.h"

enum { HALO = MAX_PLANE_DISTANCE }; // rows above the first element, which a border brings

// What the array has of one variable in one row.
typedef struct {
    IrValue *now;
    IrValue *history; // a shift register of its last columns, each for all slots
} Held;

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const ChainPlan *plan;
    const Plane *plane;
    const ChainCell *cell;
    int elements, slots;
    Circuit circuit;
    Port inputs[2], outputs[2];
    Port *table_ports;
    IrValue **tables;
    IrValue *borders[MAX_PLANE_VARIABLES][HALO];
    Held *rows[MAX_PLANE_VARIABLES];  // from -HALO on
    IrValue *totals[MAX_PLANE_SINKS]; // each element's, for all slots
} Chain;

static IrValue *index_at(const Chain *c, IrValue *const *indices, int which)
{
    return indices[chain_level(c->plan, which)];
}

static LevelSet plane_levels(const Chain *c)
{
    return level_range(0, c->plane->batch.count) | level_bit(chain_level(c->plan, CHAIN_SLOT));
}

// The host

// Binds what has an index, and returns whether the slot holds a plane. One that does not stands for
// the last.
static IrValue *bind_cell(const Chain *c, IrValue *const *indices)
{
    IrBuilder *b = c->b;
    IrValue *is_real = ir_int(b, SCALAR_BOOL, 1);
    for (int n = 0; n < c->plane->batch.count; n++) {
        const Loop *loop = &c->plane->batch.items[n];
        if (!indices[n])
            continue;
        IrValue *index = indices[n], *end = lower_expr(c->l, loop->end);
        if (n == c->plane->batch.count - 1)
            index = ir_add(b, ir_binary_int(b, OP_MUL, index, c->slots),
                           index_at(c, indices, CHAIN_SLOT));
        index = ir_add(b, lower_expr(c->l, loop->begin), index);
        is_real = ir_binary(b, OP_LT, index, end);
        lower_bind(c->l, loop->index,
                   ir_binary(b, OP_MIN, index, ir_binary_int(b, OP_SUB, end, 1)));
    }
    IrValue *strip = index_at(c, indices, CHAIN_STRIP),
            *element = index_at(c, indices, CHAIN_ELEMENT);
    lower_bind(c->l, c->plane->coordinates[c->cell->rows_axis],
               element ? ir_add(b, ir_binary_int(b, OP_MUL, strip, c->elements), element) : NULL);
    lower_bind(c->l, c->plane->coordinates[!c->cell->rows_axis],
               index_at(c, indices, CHAIN_COLUMN));
    return is_real;
}

static void serialize(const Chain *c, int which)
{
    const Port *port = &c->inputs[which];
    IrValue *indices[MAX_LEVELS] = {0};
    circuit_begin_host(&c->circuit, "serialize", port_levels(port), indices);
    bind_cell(c, indices);
    for (int field = 0; field < port->stream->fields.count; field++)
        ir_store(c->b, port->buffers[field], port_address(port, indices),
                 lower_carefully(c->l, c->cell->supplies[which].items[field].value));
    circuit_end_host(&c->circuit, port_levels(port));
}

// A table is a stream of its own, over its dimensions.
static Port serialize_table(const Chain *c, const Table *table)
{
    Job *job = c->l->job;
    const Tensor *tensor = table->tensor;
    Nest *nest = job_make(job, Nest, .count = tensor->rank, .time_count = tensor->rank);
    for (int d = 0; d < tensor->rank; d++)
        nest->levels[d] = (Level){"entry", table->capacities[d], .span = 1};
    Stream *stream = job_make(job, Stream, tensor->name, .follows = level_range(0, tensor->rank),
                              NO_LEVEL, NO_LEVEL, NO_LEVEL, DEFAULT_DEPTH);
    list_push(job, &stream->fields, tensor->type);
    Circuit circuit = circuit_new(c->l, nest);
    Port port = port_new(job_copy(job, &circuit, sizeof circuit), stream);

    IrValue *indices[MAX_LEVELS];
    Exprs subscripts = {0};
    circuit_begin_host(&circuit, "serialize", stream->follows, indices);
    for (int d = 0; d < tensor->rank; d++)
        list_push(job, &subscripts, lower_stand_in(c->l, indices[d]));
    ir_store(c->b, port.buffers[0], port_address(&port, indices),
             lower_carefully(c->l, access_new(job, tensor, subscripts)));
    circuit_end_host(&circuit, stream->follows);
    return port;
}

static IrValue *identity_of(const Chain *c, const Sink *sink)
{
    Scalar scalar = sink->result->type.scalar;
    return ir_constant(c->b, scalar, sink->is_pick ? (Value){0} : value_identity(sink->op, scalar));
}

static IrValue *take_term(const Chain *c, const Sink *sink, IrValue *total, IrValue *counts,
                          IrValue *term)
{
    return ir_select(c->b, counts, sink->is_pick ? term : ir_binary(c->b, sink->op, total, term),
                     total);
}

// Combines the strips' totals, and runs the plane's ending.
static void end_planes(const Chain *c)
{
    IrBuilder *b = c->b;
    const Port *port = &c->outputs[SINK_STREAM];
    LevelSet strips = level_bit(chain_level(c->plan, CHAIN_STRIP));
    IrValue *indices[MAX_LEVELS] = {0};
    circuit_begin_host(&c->circuit, "deserialize", plane_levels(c), indices);
    ir_begin_if(b, bind_cell(c, indices));
    for (int n = 0; n < c->plane->sinks.count; n++) {
        const Sink *sink = &c->plane->sinks.items[n];
        IrValue *total = ir_variable(b, "total", identity_of(c, sink));
        circuit_begin_loops(&c->circuit, strips, indices);
        IrValue *counts = ir_int(b, SCALAR_BOOL, 1);
        if (sink->is_pick) {
            IrValue *row = lower_carefully(c->l, sink->spans[c->cell->rows_axis].begin);
            counts = ir_binary(b, OP_EQ, ir_binary_int(b, OP_DIV, row, c->elements),
                               index_at(c, indices, CHAIN_STRIP));
        }
        IrValue *share = ir_load(b, port->buffers[n], port_address(port, indices));
        ir_set(b, total, take_term(c, sink, ir_get(b, total), counts, share));
        circuit_end_loops(&c->circuit, strips);
        lower_bind(c->l, sink->result, ir_get(b, total));
    }
    list_each (stmt, &c->plane->ending)
        lower_stmt(c->l, *stmt);
    ir_end(b);
    circuit_end_host(&c->circuit, plane_levels(c));
}

static void store_cells(const Chain *c)
{
    IrBuilder *b = c->b;
    const Plane *plane = c->plane;
    const Port *port = &c->outputs[CELL_STREAM];
    IrValue *indices[MAX_LEVELS], *values[MAX_PLANE_VARIABLES] = {0};
    circuit_begin_host(&c->circuit, "deserialize", port_levels(port), indices);
    IrValue *is_real = bind_cell(c, indices);
    for (int axis = 0; axis < 2; axis++)
        is_real = ir_binary(b, OP_AND, is_real,
                            ir_binary(b, OP_LT, map_get(&c->l->values, plane->coordinates[axis]),
                                      lower_carefully(c->l, plane->extents[axis])));
    ir_begin_if(b, is_real);
    for (int v = 0, field = 0; v < plane->variable_count; v++)
        if (c->cell->is_stored[v])
            values[v] = ir_load(b, port->buffers[field++], port_address(port, indices));
    list_each (read, &plane->neighbours)
        lower_bind(c->l, read->placeholder, values[read->variable]);
    list_each (store, &plane->stores)
        lower_stmt(c->l, *store);
    ir_end(b);
    circuit_end_host(&c->circuit, port_levels(port));
}

// The array

static void load_tables(const Chain *c)
{
    for (int t = 0; t < c->plan->tables.count; t++) {
        const Port *port = &c->table_ports[t];
        LevelSet levels = port->stream->follows;
        IrValue *indices[MAX_LEVELS];
        c->tables[t] = ir_alloc(c->b, SPACE_SHARED, port->stream->fields.items[0],
                                (int64_t)levels_iterations(port->circuit->nest, levels, NULL), 0);
        circuit_begin_loops(port->circuit, levels, indices);
        ir_store(c->b, ir_named(c->tables[t], port->stream->name), port_address(port, indices),
                 port_receive(port)[0]);
        circuit_end_loops(port->circuit, levels);
    }
}

// A cell that no plane has may ask for any entry.
static IrValue *look_up(Lowering *l, const Expr *access, IrValue *const *indices, void *data)
{
    const Chain *c = data;
    int t = 0;
    while (c->plan->tables.items[t].tensor != access->tensor)
        t++;
    IrValue *wrapped[MAX_LEVELS];
    for (int d = 0; d < access->args.count; d++)
        wrapped[d] =
            ir_binary_int(l->b, OP_MOD, indices[d], c->plan->tables.items[t].capacities[d]);
    return ir_load(l->b, c->tables[t], port_address(&c->table_ports[t], wrapped));
}

static int64_t history_length(const Chain *c, int variable)
{
    return (int64_t)c->cell->columns_back[variable] * c->slots;
}

static void declare_state(Chain *c)
{
    IrBuilder *b = c->b;
    for (int v = 0; v < c->plane->variable_count; v++) {
        const Tensor *variable = c->plane->variables[v];
        c->rows[v] = job_array(c->l->job, Held, HALO + c->elements) + HALO;
        for (int row = -c->cell->rows_back[v]; row < c->elements && history_length(c, v); row++)
            c->rows[v][row].history =
                ir_named(ir_alloc(b, SPACE_PRIVATE, variable->type, history_length(c, v), 0),
                         variable->name);
        for (int up = 0; up < c->cell->rows_back[v] && c->plan->border_capacity; up++)
            c->borders[v][up] = ir_named(
                ir_alloc(b, SPACE_SHARED, variable->type, c->plan->border_capacity * c->slots, 0),
                "border");
    }
    for (int n = 0; n < c->plane->sinks.count; n++)
        c->totals[n] = ir_named(ir_alloc(b, SPACE_PRIVATE, c->plane->sinks.items[n].result->type,
                                         (int64_t)c->elements * c->slots, 0),
                                "totals");
}

static IrValue *evaluate(const Chain *c, int row, const Expr *expr)
{
    list_each (read, &c->plane->neighbours) {
        const Held *held = &c->rows[read->variable][row - read->back[c->cell->rows_axis]];
        int64_t back = (int64_t)read->back[!c->cell->rows_axis] * c->slots;
        IrValue *at = ir_index(c->b, history_length(c, read->variable) - back);
        lower_bind(c->l, read->placeholder, back ? ir_load(c->b, held->history, at) : held->now);
    }
    return lower_expr(c->l, expr);
}

// Adds the cell to its row's total, and that to the total of the rows above, which is complete at
// the last column.
static IrValue *add_to_sink(const Chain *c, int n, int row, IrValue *starts_row, IrValue *above)
{
    IrBuilder *b = c->b;
    const Sink *sink = &c->plane->sinks.items[n];
    const ChainSink *sorted = &c->cell->sinks[n];
    IrValue *first = ir_index(b, (int64_t)row * c->slots);
    IrValue *total =
        ir_select(b, starts_row, identity_of(c, sink), ir_load(b, c->totals[n], first));
    IrValue *term = evaluate(c, row, sorted->term);
    total = take_term(c, sink, total, lower_expr(c->l, sorted->has_column), term);
    spatial_shift(b, c->totals[n], first, c->slots, total);
    return spatial_link(b, take_term(c, sink, above, lower_expr(c->l, sorted->has_row), total));
}

static void step_elements(const Chain *c, IrValue *starts_row, IrValue **totals, IrValue **cells)
{
    IrBuilder *b = c->b;
    const ChainCell *cell = c->cell;
    IrValue **of_rows = port_receive(&c->inputs[ROW_STREAM]);
    IrValue **of_column = port_receive(&c->inputs[COLUMN_STREAM]);
    for (int row = 0; row < c->elements; row++) {
        for (int field = 0; field < cell->supplies[ROW_STREAM].count; field++)
            lower_bind(c->l, cell->supplies[ROW_STREAM].items[field].placeholder,
                       of_rows[port_place(&c->inputs[ROW_STREAM], field, row, 0)]);
        for (int field = 0; field < cell->supplies[COLUMN_STREAM].count; field++)
            lower_bind(c->l, cell->supplies[COLUMN_STREAM].items[field].placeholder,
                       of_column[field] = spatial_link(b, of_column[field]));
        for (int v = 0, field = 0; v < c->plane->variable_count; v++) {
            IrValue *value = evaluate(c, row, cell->values[row > 0][v]);
            c->rows[v][row].now = ir_named(value, c->plane->variables[v]->name);
            if (cell->is_stored[v])
                cells[port_place(&c->outputs[CELL_STREAM], field++, 0, row)] = value;
        }
        for (int n = 0; n < c->plane->sinks.count; n++)
            totals[n] = add_to_sink(c, n, row, starts_row, totals[n]);
        for (int v = 0; v < c->plane->variable_count; v++)
            if (cell->rows_back[v])
                c->rows[v][row].now = spatial_link(b, c->rows[v][row].now);
    }
}

static void step_array(const Chain *c, IrValue *const *indices)
{
    IrBuilder *b = c->b;
    IrValue *column = index_at(c, indices, CHAIN_COLUMN);
    IrValue *at =
        ir_add(b, ir_binary_int(b, OP_MUL, column, c->slots), index_at(c, indices, CHAIN_SLOT));
    IrValue *totals[MAX_PLANE_SINKS], **cells = port_new_values(&c->outputs[CELL_STREAM]);
    for (int n = 0; n < c->plane->sinks.count; n++)
        totals[n] = identity_of(c, &c->plane->sinks.items[n]);
    for (int v = 0; v < c->plane->variable_count; v++)
        for (int up = 0; up < c->cell->rows_back[v]; up++)
            c->rows[v][-1 - up].now = ir_load(b, c->borders[v][up], at);

    step_elements(c, ir_binary_int(b, OP_EQ, column, 0), totals, cells);

    for (int v = 0; v < c->plane->variable_count; v++) {
        const Held *rows = c->rows[v];
        for (int up = 0; up < c->cell->rows_back[v]; up++)
            ir_store(b, c->borders[v][up], at, rows[c->elements - 1 - up].now);
        for (int row = -c->cell->rows_back[v]; row < c->elements && history_length(c, v); row++)
            spatial_shift(b, rows[row].history, ir_index(b, 0), history_length(c, v),
                          rows[row].now);
    }
    port_send(&c->outputs[CELL_STREAM], cells);
    circuit_begin_last(&c->circuit, level_bit(chain_level(c->plan, CHAIN_COLUMN)), indices);
    port_send(&c->outputs[SINK_STREAM], totals);
    ir_end(b);
}

static void add_array(Chain *c)
{
    LevelSet time = level_range(0, c->circuit.nest->time_count);
    IrValue *indices[MAX_LEVELS];
    ir_begin_stage(c->b, "array", 1);
    load_tables(c);
    declare_state(c);
    circuit_begin_loops(&c->circuit, time, indices);
    // Each place in a border is touched once in a strip.
    for (int n = 0; n < c->circuit.nest->time_count; n++)
        indices[n]->safe_distance = n > chain_level(c->plan, CHAIN_STRIP)
                                        ? IR_INDEPENDENT
                                        : (int)chain_count(c->plan, CHAIN_COLUMN) * c->slots;
    c->l->storage = (Storage){.load = look_up, .data = c};
    step_array(c, indices);
    c->l->storage = (Storage){0};
    circuit_end_loops(&c->circuit, time);
    ir_end(c->b);
}

static void prepare_on_host(Chain *c)
{
    const ChainPlan *plan = c->plan;
    c->table_ports = job_array(c->l->job, Port, plan->tables.count);
    c->tables = job_array(c->l->job, IrValue *, plan->tables.count);
    for (int t = 0; t < plan->tables.count; t++)
        c->table_ports[t] = serialize_table(c, &plan->tables.items[t]);
    for (int which = 0; which < 2; which++) {
        c->inputs[which] = port_new(&c->circuit, &plan->design.inputs[which]);
        c->outputs[which] = port_new(&c->circuit, &plan->design.outputs[which]);
        serialize(c, which);
    }
    IrValue *places =
        ir_binary_int(c->b, OP_MUL, c->circuit.counts[chain_level(plan, CHAIN_COLUMN)], c->slots);
    for (int v = 0; v < c->plane->variable_count && !plan->border_capacity; v++)
        for (int up = 0; up < c->cell->rows_back[v]; up++)
            c->borders[v][up] = ir_workspace(c->b, "border", c->plane->variables[v]->type, places);
}

void chain_lower(Lowering *l, const void *data)
{
    const ChainPlan *plan = data;
    Chain c = {l,
               l->b,
               plan,
               plan->plane,
               plan->cell,
               (int)chain_count(plan, CHAIN_ELEMENT),
               (int)chain_count(plan, CHAIN_SLOT),
               .circuit = circuit_new(l, &plan->design.nest)};
    prepare_on_host(&c);
    spatial_begin_launch(l, "chain", true);
    for (int t = 0; t < plan->tables.count; t++)
        port_feed(&c.table_ports[t]);
    for (int which = 0; which < 2; which++) {
        port_feed(&c.inputs[which]);
        port_open(&c.outputs[which]);
    }
    add_array(&c);
    for (int which = 0; which < 2; which++)
        port_drain(&c.outputs[which]);
    ir_end(l->b);
    ir_end(l->b);
    store_cells(&c);
    end_planes(&c);
}
