// Where there are fewer groups than cores, several blocks share a group. Each takes a leg of the
// columns, and hands what a strip keeps to the next, which then sweeps that strip while it goes on.
//
// Legs go to blocks in the order in which those start, so a leg waits only for one that is running.
// Every strip has a place of its own to wait in, so the legs also finish if one thread runs them
// all.

#include "lower/lockstep/group.h"

enum { COUNTER_WORDS = 32 }; // two cache lines, which processors fetch in pairs

// Each array starts a cache line.
static int64_t place_array(int64_t *bytes, int64_t count, Type type)
{
    int64_t start = *bytes;
    *bytes += (count * type_bytes(type) + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES;
    return start;
}

// No less than the arrays of a strip take, with `room`.
static int64_t count_baton_bytes(const LockstepPlan *plan)
{
    const Plane *plane = plan->plane;
    int64_t bytes = 0, rows = plan->strip_rows;
    for (int v = 0; v < plane->variable_count; v++)
        place_array(&bytes,
                    (rows + plan->work.rows_back[v]) * (plan->work.steps_back[v] ?: 1) *
                        plan->width,
                    plane->variables[v]->type);
    list_each (sink, &plane->sinks)
        place_array(&bytes, rows * plan->width, sink->result->type);
    place_array(&bytes, plan->width, TYPE(I16));
    return bytes;
}

IrValue *relay_count_legs(Lowering *l, const LockstepPlan *plan, IrValue *groups, IrValue *columns)
{
    IrBuilder *b = l->b;
    if (!relay_serves(plan))
        return ir_index(b, 1);
    IrValue *cores = ir_quotient(b, l->processors, ir_binary_int(b, OP_MAX, groups, 1));
    IrValue *most = ir_quotient(b, columns, ir_index(b, MIN_LEG_COLUMNS));
    return ir_binary_int(b, OP_MAX, ir_binary(b, OP_MIN, cores, most), 1);
}

void relay_prepare(Lowering *l, const LockstepPlan *plan, Relay *relay, IrValue *blocks)
{
    IrBuilder *b = l->b;
    IrValue *rows =
        ir_binary_int(b, OP_MAX, lower_expr(l, plan->plane->most[plan->work.rows_axis]), 0);
    IrValue *is_shared = ir_binary_int(b, OP_GT, relay->legs, 1);
    IrValue *runners = ir_select(b, is_shared, blocks, ir_index(b, 0));
    IrValue *counters =
        ir_add(b, runners, ir_convert(b, SCALAR_INDEX, is_shared)); // and the ticket
    relay->baton_bytes = count_baton_bytes(plan);
    relay->strips = ir_quotient_up(b, rows, ir_index(b, plan->strip_rows));
    relay->batons = ir_workspace(
        b, "batons", TYPE(U8),
        ir_binary_int(b, OP_MUL, ir_mul(b, runners, relay->strips), relay->baton_bytes));
    relay->counters =
        ir_workspace(b, "handed", TYPE(U32), ir_binary_int(b, OP_MUL, counters, COUNTER_WORDS));
    lower_begin_launch(l, "clear", ir_convert(b, SCALAR_INDEX, is_shared),
                       (IrLaunch){.threads = 1});
    IrValue *block = ir_begin_for(b, "block", ir_index(b, 0), counters, ir_index(b, 1));
    ir_store(b, relay->counters, ir_binary_int(b, OP_MUL, block, COUNTER_WORDS),
             ir_int(b, SCALAR_U32, 0));
    ir_end(b);
    ir_end(b);
}

IrValue *relay_first_item(IrBuilder *b, const Relay *relay)
{
    if (!relay->counters)
        return ir_block_id(b);
    IrValue *item = ir_variable(b, "item", ir_block_id(b));
    ir_begin_if(b, ir_binary_int(b, OP_GT, relay->legs, 1));
    IrValue *ticket = ir_atomic(b, OP_ADD, relay->counters,
                                ir_binary_int(b, OP_MUL, ir_block_count(b), COUNTER_WORDS),
                                ir_int(b, SCALAR_U32, 1));
    ir_set(b, item, ir_convert(b, SCALAR_INDEX, ticket));
    ir_end(b);
    return ir_get(b, item);
}

void relay_take_leg(Group *g, IrValue *leg, IrValue *legs)
{
    IrBuilder *b = g->b;
    IrValue *inner = ir_binary_int(b, OP_MAX, ir_binary_int(b, OP_SUB, g->most_columns, 1), 0);
    IrValue *length = ir_quotient_up(b, inner, legs);
    g->leg =
        span_cut(b, ir_binary_int(b, OP_ADD, ir_mul(b, leg, length), 1), length, g->most_columns);
    g->is_first_leg = ir_binary_int(b, OP_EQ, leg, 0);
    g->is_last_leg = ir_binary(b, OP_EQ, ir_binary_int(b, OP_ADD, leg, 1), legs);
}

void relay_pass(Group *g, IrValue *first_row, const Lanes *kept, int count, bool is_handing)
{
    IrBuilder *b = g->b;
    const Relay *relay = &g->workspace->relay;
    IrValue *giver = ir_binary_int(b, OP_SUB, g->item, !is_handing);
    IrValue *strip =
        ir_quotient(b, ir_binary_int(b, OP_SUB, first_row, 1), ir_index(b, g->plan->strip_rows));
    IrValue *counter =
        group_view(g, relay->counters, ir_binary_int(b, OP_MUL, giver, COUNTER_WORDS));
    IrValue *handed = ir_convert(b, SCALAR_U32, ir_binary_int(b, OP_ADD, strip, 1));
    if (!is_handing)
        ir_call(b, AWAIT_COUNT, VOID, counter, handed);

    IrValue *start = ir_binary_int(b, OP_MUL, ir_add(b, ir_mul(b, giver, relay->strips), strip),
                                   relay->baton_bytes);
    int64_t bytes = 0;
    for (int n = 0; n <= count; n++) {
        Lanes own = n < count ? kept[n] : g->room;
        if (!own.buffer)
            continue;
        int64_t place = place_array(&bytes, own.buffer->count, own.buffer->type);
        Lanes baton = group_lanes_of(
            g, ir_view(b, relay->batons, ir_binary_int(b, OP_ADD, start, place), own.buffer->type),
            false);
        IrValue *index = group_begin_count(g, "index", ir_index(b, own.buffer->count / g->width));
        group_begin_lanes(g, false, true);
        IrValue *value = group_get(g, is_handing ? own : baton, index);
        if (!is_handing && n == count)
            value = ir_binary(b, OP_MIN, value, group_get(g, own, index));
        group_set(g, is_handing ? baton : own, index, value);
        ir_end(b);
        ir_end(b);
    }
    if (is_handing)
        ir_call(b, PUBLISH_COUNT, VOID, counter, handed);
}
