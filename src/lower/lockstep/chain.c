// Passes the last rows of strips down a chain, through a ring with a slot for each step. A lane
// reads its own place in a slot, and writes the next place in the slot that is LANE_LAG steps
// ahead. The first place is filled from the group's border, and the one past the last lane goes
// back there.

#include "lower/lockstep/group.h"

enum { RING_SLOTS = 2 * LANE_LAG };

IrValue *chain_slot(const Group *g, IrValue *step, bool is_written)
{
    IrBuilder *b = g->b;
    if (!step)
        return ir_index(b, 0);
    return ir_binary_int(b, OP_AND, ir_binary_int(b, OP_ADD, step, is_written ? LANE_LAG : 0),
                         RING_SLOTS - 1);
}

// Between a column of the border and a slot of the ring.
static void move(const Group *g, const Links *links, IrValue *column, IrValue *slot,
                 bool is_leaving)
{
    IrBuilder *b = g->b;
    for (int v = 0; v < g->plane->variable_count; v++) {
        Lanes ring = links->above[v];
        int depth = g->work->rows_back[v];
        for (int up = 0; up < depth; up++) {
            IrValue *kept = ir_binary_int(b, OP_ADD, ir_binary_int(b, OP_MUL, column, depth), up);
            IrValue *place = ir_binary_int(
                b, OP_ADD, ir_binary_int(b, OP_MUL, slot, (int64_t)depth * ring.pitch),
                up * ring.pitch + is_leaving * g->width);
            if (is_leaving)
                group_set(g, g->borders[v], kept, ir_load(b, ring.buffer, place));
            else
                ir_store(b, ring.buffer, place, group_get(g, g->borders[v], kept));
        }
    }
}

static void feed(const Group *g, const Links *links, IrValue *column)
{
    IrValue *last = ir_binary_int(g->b, OP_MAX, ir_binary_int(g->b, OP_SUB, g->most_columns, 1), 0);
    move(g, links, ir_binary(g->b, OP_MIN, column, last), chain_slot(g, column, false), false);
}

Links chain_begin(Group *g)
{
    Links links = {0};
    for (int v = 0; v < g->plane->variable_count; v++) {
        int count = RING_SLOTS * g->work->rows_back[v];
        Lanes ring = group_new_lanes(g, "links", g->borders[v].buffer->type.scalar,
                                     2 * (int64_t)count, false);
        group_clear(g, ring, 2 * count);
        ring.pitch *= 2;
        links.above[v] = links.below[v] = ring;
        links.below[v].buffer = group_view(g, ring.buffer, ir_index(g->b, 1));
    }
    feed(g, &links, group_begin_count(g, "column", ir_index(g->b, LANE_LAG + 1)));
    ir_end(g->b);
    return links;
}

void chain_end_step(const Group *g, const Links *links, IrValue *step)
{
    IrBuilder *b = g->b;
    IrValue *slot = chain_slot(g, step, true);
    if (!step) {
        move(g, links, ir_index(b, 0), slot, true);
        return;
    }
    feed(g, links, ir_binary_int(b, OP_ADD, step, LANE_LAG));
    IrValue *column = ir_binary_int(b, OP_SUB, step, (int64_t)(g->width - 1) * LANE_LAG);
    ir_begin_if(b, ir_binary_int(b, OP_GT, column, 0));
    move(g, links, column, slot, true);
    ir_end(b);
}

void chain_check(Group *g, const Links *links)
{
    for (int v = 0; v < g->plane->variable_count; v++)
        narrow_check_all(
            g, links->above[v],
            (Span){ir_index(g->b, 0), ir_index(g->b, (int64_t)RING_SLOTS * g->work->rows_back[v])});
}
