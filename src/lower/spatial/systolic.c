// Lowers a contraction to a systolic array. The host evaluates the operands as it serializes them,
// and runs the epilogue as it deserializes the sums.
//
// One iteration of the array's loop passes each operand through all elements of its row or column.
// The registers on those links are what skews the elements in time.

#include "schedule/spatial/systolic.h"

#include "lower/contraction.h"
#include "lower/mapping.h"
#include "lower/spatial/stream.h"

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const SystolicPlan *plan;
    const Contraction *contraction;
    Circuit circuit;
    Port operands[2], sums;
} Grid;

// Binds the loops that the levels belong to, and returns whether the point is a real one.
static IrValue *bind_point(const Grid *g, LevelSet levels, IrValue *const *indices)
{
    IrBuilder *b = g->b;
    const Nest *nest = g->circuit.nest;
    IrValue *is_real = ir_int(b, SCALAR_BOOL, 1);
    for (int loop = 0; loop < g->contraction->loops.count; loop++) {
        const ContractionLoop *own = &g->contraction->loops.items[loop];
        IrValue *index = NULL;
        for (int n = 0; n < nest->count; n++)
            if (levels & level_bit(n) && g->plan->loop_of[n] == loop)
                index = ir_add(b, index ?: ir_index(b, 0),
                               ir_binary_int(b, OP_MUL, indices[n], nest->levels[n].span));
        lower_bind(g->l, own->index, index);
        if (index)
            is_real = ir_binary(b, OP_AND, is_real,
                                ir_binary(b, OP_LT, index, lower_expr(g->l, own->extent)));
    }
    return is_real;
}

static void serialize(const Grid *g, int side)
{
    IrBuilder *b = g->b;
    const Port *port = &g->operands[side];
    const Expr *operand = g->contraction->operands[side];
    IrValue *indices[MAX_LEVELS];
    circuit_begin_host(&g->circuit, "serialize", port_levels(port), indices);
    IrValue *is_real = bind_point(g, port_levels(port), indices), *at = port_address(port, indices);
    ir_begin_if(b, is_real);
    ir_store(b, port->buffers[0], at, lower_expr(g->l, operand));
    ir_else(b);
    ir_store(b, port->buffers[0], at, ir_constant(b, operand->type.scalar, (Value){0}));
    ir_end(b);
    if (port->stream->fields.count > 1)
        ir_store(b, port->buffers[1], at, is_real);
    circuit_end_host(&g->circuit, port_levels(port));
}

static void deserialize(const Grid *g)
{
    IrBuilder *b = g->b;
    IrValue *indices[MAX_LEVELS];
    circuit_begin_host(&g->circuit, "deserialize", port_levels(&g->sums), indices);
    ir_begin_if(b, bind_point(g, port_levels(&g->sums), indices));
    IrValue *sum = ir_load(b, g->sums.buffers[0], port_address(&g->sums, indices));
    if (g->contraction->fallback) {
        IrValue *mended = ir_variable(b, "sum", sum);
        ir_begin_if(b, ir_binary(b, OP_NE, sum, sum));
        ir_set(b, mended,
               ir_convert(b, sum->type.scalar, lower_expr(g->l, g->contraction->fallback)));
        ir_end(b);
        sum = ir_get(b, mended);
    }
    lower_epilogue(g->l, g->contraction, sum);
    ir_end(b);
    circuit_end_host(&g->circuit, port_levels(&g->sums));
}

// Receives a step's values into the registers that pass them on: for each field, [bank][lane].
static void take_operand(const Grid *g, const Port *port, IrValue **passing)
{
    IrValue **values = port_receive(port);
    int count = port_place(port, 1, 0, 0);
    for (int field = 0; field < port->stream->fields.count; field++) {
        passing[field] = ir_alloc(g->b, SPACE_PRIVATE, port->stream->fields.items[field], count, 0);
        for (int i = 0; i < count; i++)
            ir_store(g->b, ir_named(passing[field], port->stream->name), ir_index(g->b, i),
                     values[field * count + i]);
    }
}

static IrValue *pass_on(const Grid *g, IrValue *passing, IrValue *bank, IrValue *lane)
{
    IrValue *at = ir_add(g->b, ir_binary_int(g->b, OP_MUL, bank, g->operands[0].lane_count), lane);
    IrValue *value = spatial_link(g->b, ir_load(g->b, passing, at));
    ir_store(g->b, passing, at, value);
    return value;
}

static IrValue *lower_term(const Grid *g, IrValue *first, IrValue *second)
{
    const Contraction *c = g->contraction;
    Scalar scalar = g->plan->sum_type;
    if (!c->term)
        return ir_mul(g->b, ir_convert(g->b, scalar, first), ir_convert(g->b, scalar, second));
    lower_bind(g->l, c->placeholders[0], first);
    lower_bind(g->l, c->placeholders[1], second);
    return ir_convert(g->b, scalar, lower_expr(g->l, c->term));
}

static IrValue *begin_axis(const Grid *g, int axis)
{
    int level = g->plan->axes[axis];
    const Nest *nest = g->circuit.nest;
    return spatial_begin_unrolled(g->b, level == NO_LEVEL ? "only" : nest->levels[level].name,
                                  level_width(nest, level));
}

// Each element's sums lie in `registers`, in the order in which their turns come.
static void step_elements(const Grid *g, IrValue *registers, IrValue *starts_sum)
{
    IrBuilder *b = g->b;
    const SystolicPlan *plan = g->plan;
    IrValue *passing[2][2] = {0};
    for (int side = 0; side < 2; side++)
        take_operand(g, &g->operands[side], passing[side]);

    IrValue *row = begin_axis(g, GRID_ROWS), *column = begin_axis(g, GRID_COLUMNS);
    IrValue *element = ir_add(b, ir_binary_int(b, OP_MUL, row, g->operands[1].bank_count), column);
    IrValue *first = ir_binary_int(b, OP_MUL, element, plan->slots);
    IrValue *identity = ir_constant(b, plan->sum_type, g->contraction->identity);
    IrValue *sum =
        ir_variable(b, "sum", ir_select(b, starts_sum, identity, ir_load(b, registers, first)));

    IrValue *lane = begin_axis(g, GRID_LANES), *x = pass_on(g, passing[0][0], row, lane);
    IrValue *y = pass_on(g, passing[1][0], column, lane);
    IrValue *is_term = plan->has_mask ? pass_on(g, passing[0][1], row, lane) : NULL;
    IrValue *term = lower_term(g, x, y), *old = ir_get(b, sum);
    IrValue *more = ir_binary(b, g->contraction->reduction, old, term);
    ir_set(b, sum, is_term ? ir_select(b, is_term, more, old) : more);
    ir_end(b);

    spatial_shift(b, registers, first, plan->slots, ir_get(b, sum));
    ir_end(b);
    ir_end(b);
}

static void send_sums(const Grid *g, IrValue *registers)
{
    const Port *port = &g->sums;
    bool is_turned = port->stream->banks != g->plan->axes[GRID_ROWS];
    IrValue **values = port_new_values(port);
    for (int bank = 0; bank < port->bank_count; bank++)
        for (int lane = 0; lane < port->lane_count; lane++) {
            int element =
                is_turned ? lane * port->bank_count + bank : port_place(port, 0, bank, lane);
            values[port_place(port, 0, bank, lane)] =
                ir_load(g->b, registers, ir_index(g->b, (element + 1) * g->plan->slots - 1));
        }
    port_send(port, values);
}

static void add_array(const Grid *g)
{
    IrBuilder *b = g->b;
    const SystolicPlan *plan = g->plan;
    LevelSet time = level_range(0, g->circuit.nest->time_count);
    ir_begin_stage(b, "array", 1);
    IrValue *registers = ir_alloc(b, SPACE_PRIVATE, type_of(plan->sum_type, 1),
                                  port_place(&g->sums, 1, 0, 0) * plan->slots, 0);
    IrValue *indices[MAX_LEVELS], *starts_sum = ir_int(b, SCALAR_BOOL, 1);
    circuit_begin_loops(&g->circuit, time, indices);
    for (int n = 0; n < g->circuit.nest->time_count; n++)
        if (plan->depth & level_bit(n))
            starts_sum = ir_binary(b, OP_AND, starts_sum, ir_binary_int(b, OP_EQ, indices[n], 0));
    step_elements(g, ir_named(registers, "sums"), starts_sum);
    circuit_begin_last(&g->circuit, plan->depth, indices);
    send_sums(g, registers);
    circuit_end_loops(&g->circuit, plan->depth);
    circuit_end_loops(&g->circuit, time);
    ir_end(b);
}

void systolic_lower(Lowering *l, const void *data)
{
    const SystolicPlan *plan = data;
    IrBuilder *b = l->b;
    Grid g = {l, b, plan, plan->contraction, .circuit = circuit_new(l, &plan->design.nest)};

    // The operands are proved to be in bounds only where there is a cell to read them.
    IrValue *has_cells = ir_int(b, SCALAR_BOOL, 1);
    list_each (loop, &g.contraction->loops)
        if (loop->role != ROLE_DEPTH)
            has_cells = ir_binary(b, OP_AND, has_cells,
                                  ir_binary_int(b, OP_GT, lower_expr(l, loop->extent), 0));
    ir_begin_if(b, has_cells);
    g.sums = port_new(&g.circuit, &plan->design.outputs[0]);
    for (int side = 0; side < 2; side++) {
        g.operands[side] = port_new(&g.circuit, &plan->design.inputs[side]);
        serialize(&g, side);
    }
    spatial_begin_launch(l, "systolic", true);
    for (int side = 0; side < 2; side++)
        port_feed(&g.operands[side]);
    port_open(&g.sums);
    add_array(&g);
    port_drain(&g.sums);
    ir_end(b);
    ir_end(b);
    deserialize(&g);
    ir_end(b);
}
