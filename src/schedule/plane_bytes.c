// Finds whether a max-plus recurrence can be tried in bytes, which leave no slack for a check now
// and then. Each variable must have a floor that its equation keeps it above, and each that can
// rise must have its maximum taken anyway. The first cell to overflow would have exact neighbours,
// so a maximum that stays clear of the top shows that none has.

#include "lang/expr.h"
#include "schedule/plane_batch.h"

// With these limits a term on its own is below any ceiling.
enum { MAX_CONSTANT = 32, MAX_RISE = 32, LOWEST = -64 };

// Of an expression. It is at most `rise` above the highest neighbour, and an entry more if it has
// one.
typedef struct {
    int64_t least, rise;
    bool has_entry;
} Reach;

typedef struct {
    const Plane *plane;
    const CellWork *work;
    ByteRange *range;
    int64_t most_rise;
    bool has_failed;
} Gauge;

static int64_t extreme(Op op, int64_t a, int64_t b)
{
    return (a < b) == (op == OP_MIN) ? a : b;
}

static Reach of_term(Gauge *g, Op op, const Expr *term)
{
    int64_t constant = 0;
    if (op == OP_ADD && cell_is_table_entry(g->work, term))
        return (Reach){LEAST_BYTE_ENTRY, 0, true};
    g->has_failed |=
        !expr_match_int(term, &constant) || constant < -MAX_CONSTANT || constant > MAX_CONSTANT;
    constant = g->has_failed ? 0 : op == OP_ADD ? constant : -constant;
    return (Reach){constant, constant, false};
}

static Reach of_expr(Gauge *g, const Expr *expr);

static Reach of_operation(Gauge *g, const Expr *expr)
{
    const Expr *const *args = expr->args.items;
    if (expr->op == OP_MIN || expr->op == OP_MAX) {
        Reach a = of_expr(g, args[0]), b = of_expr(g, args[1]);
        return (Reach){extreme(expr->op, a.least, b.least), extreme(OP_MAX, a.rise, b.rise),
                       a.has_entry || b.has_entry};
    }
    int carrier = !cell_reads_neighbour(g->plane, args[0]);
    Reach a = of_expr(g, args[carrier]), b = of_term(g, expr->op, args[!carrier]);
    g->has_failed |= a.has_entry && b.has_entry;
    return (Reach){a.least + b.least, a.rise + b.rise, a.has_entry || b.has_entry};
}

static Reach of_expr(Gauge *g, const Expr *expr)
{
    const Neighbour *neighbour = plane_neighbour(g->plane, expr);
    Reach reach;
    if (neighbour) {
        reach = (Reach){.least = g->range->floors[neighbour->variable]};
    } else if (cell_reads_neighbour(g->plane, expr)) {
        reach = of_operation(g, expr);
    } else {
        reach = of_term(g, OP_ADD, expr);
        reach.rise = 0;
    }
    g->range->least = extreme(OP_MIN, g->range->least, reach.least);
    g->most_rise = extreme(OP_MAX, g->most_rise, reach.rise);
    return reach;
}

static bool has_maximum(const Gauge *g, int variable)
{
    list_each (sink, &g->plane->sinks)
        if (sink->op == OP_MAX && sink_is_plain_extreme(g->plane, g->work, sink) &&
            !sink->is_last[!g->work->rows_axis] &&
            plane_neighbour(g->plane, sink->term)->variable == variable)
            return true;
    return false;
}

// Returns whether a floor has fallen.
static bool lower_floors(Gauge *g)
{
    bool has_fallen = false;
    for (int v = 0; v < g->plane->variable_count; v++) {
        Reach reach = of_expr(g, g->work->inner[v]);
        g->has_failed |= (reach.rise > 0 || reach.has_entry) && !has_maximum(g, v);
        has_fallen |= reach.least < g->range->floors[v];
        g->range->floors[v] = extreme(OP_MIN, g->range->floors[v], reach.least);
    }
    return has_fallen;
}

const ByteRange *cell_find_byte_range(Job *job, const Plane *plane, const CellWork *work)
{
    if (!work->is_narrowable)
        return NULL;
    Gauge g = {plane, work, .range = job_array(job, ByteRange, 1)};
    while (lower_floors(&g) && g.range->least >= LOWEST)
        continue;
    // The maximum must see the first value above the ceiling, which is held with its offset.
    int64_t most_offset = 0;
    for (int v = 0; v < plane->variable_count; v++)
        most_offset = extreme(OP_MAX, most_offset, work->offsets[v]);
    g.range->ceiling = g.range->least + UINT8_MAX - g.most_rise - most_offset;
    return g.has_failed || g.range->least < LOWEST || g.most_rise > MAX_RISE ? NULL : g.range;
}
