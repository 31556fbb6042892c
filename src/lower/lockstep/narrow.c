// Holds integers in 16 bits or in bytes, and checks that this has been exact.
//
// A variable is held with the constant that several of its readers add, and the table's entries
// make up for that. Bytes are unsigned, and count from the least value that a cell can meet.

#include "lang/expr.h"
#include "lower/lockstep/group.h"

static IrValue *plus(const Group *g, IrValue *value, int64_t constant)
{
    return constant ? ir_add(g->b, value, ir_int(g->b, value->type.scalar, constant)) : value;
}

Scalar narrow_scalar(const LockstepPlan *plan)
{
    return plan->bytes ? SCALAR_U8 : SCALAR_I16;
}

static int64_t origin_of(const Group *g)
{
    return g->plan->bytes ? -g->plan->bytes->least : 0;
}

static int64_t bias_of(const Group *g, int variable)
{
    return g->is_narrow ? origin_of(g) + g->work->offsets[variable] : 0;
}

IrValue *narrow_restore(const Group *g, int variable, IrValue *held)
{
    Scalar scalar = g->plane->variables[variable]->type.scalar;
    return plus(g, ir_convert(g->b, scalar, held), -bias_of(g, variable));
}

// The expression's value plus `bias`. Its terms are known to fit.
static IrValue *evaluate(const Group *g, IrValue *const *held, const Expr *expr, int64_t bias)
{
    IrBuilder *b = g->b;
    const Neighbour *neighbour = plane_neighbour(g->plane, expr);
    if (neighbour)
        return plus(g, held[neighbour - g->plane->neighbours.items],
                    bias - bias_of(g, neighbour->variable));
    if (!cell_reads_neighbour(g->plane, expr))
        return ir_convert(b, narrow_scalar(g->plan), plus(g, lower_expr(g->l, expr), bias));

    const Expr *const *args = expr->args.items;
    if (expr->op == OP_MIN || expr->op == OP_MAX) {
        IrValue *first = evaluate(g, held, args[0], origin_of(g));
        IrValue *extreme = ir_binary(b, expr->op, first, evaluate(g, held, args[1], origin_of(g)));
        return plus(g, extreme, bias - origin_of(g));
    }
    int carrier = !cell_reads_neighbour(g->plane, args[0]);
    const Expr *term = args[!carrier];
    int64_t constant;
    if (expr_match_int(term, &constant))
        return evaluate(g, held, args[carrier], bias + (expr->op == OP_ADD ? constant : -constant));
    int64_t share =
        expr->op == OP_ADD && cell_is_table_entry(g->work, term) ? g->work->table.offset : 0;
    IrValue *rest = evaluate(g, held, args[carrier], bias - share);
    return ir_binary(b, expr->op, rest, evaluate(g, held, term, share));
}

IrValue *narrow_evaluate(const Group *g, IrValue *const *held, int variable)
{
    return evaluate(g, held, g->work->inner[variable], bias_of(g, variable));
}

IrValue *narrow_hold_entry(const Group *g, IrValue *entry)
{
    IrBuilder *b = g->b;
    if (g->plan->bytes) {
        IrValue *wide = ir_convert(b, SCALAR_I16, entry);
        IrValue *fits = ir_binary(b, OP_AND, ir_binary_int(b, OP_GE, wide, LEAST_BYTE_ENTRY),
                                  ir_binary_int(b, OP_LE, wide, MOST_BYTE_ENTRY));
        IrValue *needed = ir_select(b, fits, wide, ir_int(b, SCALAR_I16, INT16_MAX));
        ir_set(b, g->needed_room, ir_binary(b, OP_MAX, ir_get(b, g->needed_room), needed));
    }
    return plus(g, entry, g->is_narrow ? g->work->table.offset : 0);
}

IrValue *narrow_restore_entry(const Group *g, IrValue *held)
{
    return plus(g, held, g->is_narrow ? -g->work->table.offset : 0);
}

// Checks

void narrow_begin(Group *g)
{
    IrBuilder *b = g->b;
    g->needed_room = ir_variable(b, "needed_room", ir_int(b, SCALAR_I16, 0));
    g->room = group_new_lanes(g, "room", SCALAR_I16, 1, false);
    group_begin_lanes(g, false, true);
    group_set_at(g, g->room, 0, ir_index(b, g->plan->bytes ? g->plan->bytes->ceiling : 0));
    ir_end(b);
}

static void take_room(const Group *g, IrValue *room)
{
    group_set_at(g, g->room, 0, ir_binary(g->b, OP_MIN, room, group_get_at(g, g->room, 0)));
}

// In 16 bits, only the sign of the room matters.
static void take_room_within(const Group *g, IrValue *value, int64_t least, int64_t most)
{
    IrBuilder *b = g->b;
    IrValue *fits = ir_binary(b, OP_AND, ir_binary_int(b, OP_GE, value, least),
                              ir_binary_int(b, OP_LE, value, most));
    IrValue *room = ir_sub(b, ir_int(b, SCALAR_I16, most), ir_convert(b, SCALAR_I16, value));
    take_room(g, ir_select(b, fits, room, ir_int(b, SCALAR_I16, -1)));
}

IrValue *narrow_hold_edge(const Group *g, int variable, IrValue *value)
{
    const ByteRange *bytes = g->plan->bytes;
    take_room_within(g, value, bytes ? bytes->floors[variable] : -NARROW_LIMIT,
                     bytes ? bytes->ceiling : NARROW_LIMIT - 1);
    return ir_convert(g->b, narrow_scalar(g->plan), plus(g, value, bias_of(g, variable)));
}

void narrow_check_peak(const Group *g, IrValue *peak)
{
    IrBuilder *b = g->b;
    take_room(g, ir_sub(b, ir_int(b, SCALAR_I16, g->plan->bytes->ceiling),
                        ir_convert(b, SCALAR_I16, peak)));
}

// Moved up by the limit, a 16-bit value that is beyond it has its sign set.
void narrow_check(const Group *g, IrValue *held)
{
    take_room(g, plus(g, held, NARROW_LIMIT));
}

// Each trip waits for the one before it through memory, so it takes several vectors. The last ones
// repeat the last value. Common values are dealt out to the lanes.
void narrow_check_all(Group *g, Lanes lanes, Span span)
{
    enum { CHECKED_VECTORS = 8 };
    IrBuilder *b = g->b;
    int vectors = lanes.lane_pitch ? CHECKED_VECTORS : 1;
    IrValue *first = ir_begin_for(b, "index", span.begin, span.end,
                                  ir_index(b, lanes.lane_pitch ? vectors : g->width));
    first->count = 1;
    group_begin_lanes(g, false, true);
    for (int n = 0; n < vectors; n++) {
        IrValue *index = ir_add(b, first, lanes.lane_pitch ? ir_index(b, n) : g->lane);
        narrow_check(g,
                     group_get(g, lanes,
                               ir_binary(b, OP_MIN, index, ir_binary_int(b, OP_SUB, span.end, 1))));
    }
    ir_end(b);
    ir_end(b);
}

IrValue *narrow_is_exact(const Group *g)
{
    return ir_binary(g->b, OP_GE, group_get_at(g, g->room, 0), ir_get(g->b, g->needed_room));
}

IrValue *narrow_count_exact(Group *g)
{
    IrBuilder *b = g->b;
    IrValue *count = ir_variable(b, "exact", ir_int(b, SCALAR_I16, 0));
    group_begin_lanes(g, false, false);
    ir_set(b, count, ir_add(b, ir_get(b, count), ir_convert(b, SCALAR_I16, narrow_is_exact(g))));
    ir_end(b);
    return ir_get(b, count);
}
