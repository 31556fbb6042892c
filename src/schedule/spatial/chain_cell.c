// Leaves in a cell only what follows both of its coordinates, or its neighbours.

#include "analysis/part_index.h"
#include "schedule/plane_cell.h"
#include "schedule/spatial/chain.h"

typedef struct {
    Job *job;
    const Plane *plane;
    ChainCell *cell;
    bool has_failed;
} Sorter;

static unsigned batch_used_by(const Plane *plane, const Expr *expr)
{
    unsigned used = 0;
    for (int n = 0; n < plane->batch.count; n++)
        used |= (unsigned)expr_uses_var(expr, plane->batch.items[n].index) << n;
    return used;
}

static const Expr *supply(Sorter *s, int stream, const Expr *value)
{
    list_each (known, &s->cell->supplies[stream])
        if (expr_equal(known->value, value))
            return expr_var(s->job, known->placeholder);
    const Var *placeholder = job_make(s->job, Var, VAR_INDEX, "supplied", .type = value->type);
    list_push(s->job, &s->cell->supplies[stream], (Supply){placeholder, value});
    s->cell->batch_used[stream] |= batch_used_by(s->plane, value);
    return expr_var(s->job, placeholder);
}

static bool find_view(const Expr *node, void *found)
{
    *(bool *)found |= node->is_view;
    return true;
}

// A subscript that is just a coordinate would make the table as large as the plane.
static void note_table(Sorter *s, const Expr *access)
{
    Table *table = NULL;
    list_each (known, &s->cell->tables)
        table = known->tensor == access->tensor ? known : table;
    if (!table) {
        list_push(s->job, &s->cell->tables, (Table){.tensor = access->tensor});
        table = &list_last(&s->cell->tables);
    }
    for (int d = 0; d < access->args.count; d++) {
        const Expr *subscript = access->args.items[d];
        s->has_failed |= subscript->kind != EXPR_CONSTANT && !expr_reads_tensor(subscript, NULL) &&
                         !cell_reads_neighbour(s->plane, subscript);
        subscript = subscript->kind == EXPR_CAST ? subscript->args.items[0] : subscript;
        int64_t reach = type_bytes(subscript->type) == 1 ? UINT8_MAX + 1 : INT64_MAX;
        table->capacities[d] = reach > table->capacities[d] ? reach : table->capacities[d];
    }
}

static const Expr *sort_node(const Expr *node, void *data)
{
    Sorter *s = data;
    const Plane *plane = s->plane;
    bool follows[] = {
        [ROW_STREAM] = expr_uses_var(node, plane->coordinates[s->cell->rows_axis]),
        [COLUMN_STREAM] = expr_uses_var(node, plane->coordinates[!s->cell->rows_axis]),
    };
    if (node->kind == EXPR_CONSTANT)
        return node;
    bool stays = (follows[0] && follows[1]) || cell_reads_neighbour(plane, node);
    if (!stays && node->type.lanes == 1) {
        // What follows neither goes where it adds no batch loop, if it can.
        unsigned added = batch_used_by(plane, node) & ~s->cell->batch_used[COLUMN_STREAM];
        bool is_row = follows[ROW_STREAM] || (!follows[COLUMN_STREAM] && added &&
                                              !(added & ~s->cell->batch_used[ROW_STREAM]));
        return supply(s, is_row ? ROW_STREAM : COLUMN_STREAM, node);
    }
    s->has_failed |= node->kind == EXPR_REDUCE;
    if (node->kind == EXPR_ACCESS)
        note_table(s, node);
    return s->has_failed ? node : NULL;
}

static const Expr *sort(Sorter *s, const Expr *expr)
{
    expr_walk(expr, find_view, &s->has_failed);
    return expr_rewrite(s->job, expr, sort_node, s);
}

static const Expr *choose_by_edge(const Sorter *s, int axis, const Expr *inner, const Expr *edge)
{
    const Expr *coordinate = expr_var(s->job, s->plane->coordinates[axis]);
    if (expr_equal(inner, edge))
        return inner;
    return expr_select(s->job, expr_binary(s->job, OP_GT, coordinate, expr_index(s->job, 0)), inner,
                       edge);
}

static const Expr *value_in_row(const Sorter *s, int variable, bool is_inner_row)
{
    const Expr *by_column[2];
    for (int is_inner = 0; is_inner < 2; is_inner++)
        by_column[is_inner] = s->cell->rows_axis
                                  ? s->plane->values[is_inner][is_inner_row][variable]
                                  : s->plane->values[is_inner_row][is_inner][variable];
    return choose_by_edge(s, !s->cell->rows_axis, by_column[1], by_column[0]);
}

static void sort_sinks(Sorter *s)
{
    const Plane *plane = s->plane;
    for (int n = 0; n < plane->sinks.count; n++) {
        const Sink *sink = &plane->sinks.items[n];
        const Expr *has[2];
        for (int axis = 0; axis < 2; axis++)
            has[axis] = sort(s, condition_within(s->job, expr_var(s->job, plane->coordinates[axis]),
                                                 sink->spans[axis]));
        int rows_axis = s->cell->rows_axis;
        s->cell->sinks[n] = (ChainSink){sort(s, sink->term), has[rows_axis], has[!rows_axis]};
        s->cell->datapath.dsps += estimate_datapath(s->job, s->cell->sinks[n].term).dsps;
        if (!sink->is_pick)
            s->cell->datapath.dsps += 2 * estimate_operation(sink->op, sink->result->type).dsps;
    }
}

static void note_reads(ChainCell *cell, const Plane *plane)
{
    plane_measure_reach(plane, cell->rows_axis, cell->rows_back);
    plane_measure_reach(plane, !cell->rows_axis, cell->columns_back);
    list_each (read, &plane->neighbours) {
        int v = read->variable;
        list_each (store, &plane->stores)
            cell->is_stored[v] |= expr_uses_var((*store)->value, read->placeholder) ||
                                  expr_uses_var((*store)->condition, read->placeholder) ||
                                  expr_uses_var((*store)->target, read->placeholder);
    }
}

// A variable starts once those of the same cell that it reads are ready.
static void price_values(Job *job, ChainCell *cell, const Plane *plane)
{
    int ready[MAX_PLANE_VARIABLES] = {0};
    for (int v = 0; v < plane->variable_count; v++) {
        list_each (read, &plane->neighbours)
            if (!read->back[0] && !read->back[1] && ready[read->variable] > ready[v] &&
                expr_uses_var(cell->values[1][v], read->placeholder))
                ready[v] = ready[read->variable];
        Datapath path = estimate_datapath(job, cell->values[1][v]);
        ready[v] += path.latency;
        cell->datapath.dsps += path.dsps;
        cell->datapath.latency =
            ready[v] > cell->datapath.latency ? ready[v] : cell->datapath.latency;
    }
}

const ChainCell *chain_cell_new(Job *job, const Plane *plane, int rows_axis)
{
    ChainCell *cell = job_make(job, ChainCell, .rows_axis = rows_axis);
    Sorter s = {job, plane, cell, .has_failed = false};
    for (int v = 0; v < plane->variable_count; v++)
        cell->values[1][v] = sort(&s, value_in_row(&s, v, true));
    price_values(job, cell, plane);
    for (int v = 0; v < plane->variable_count; v++)
        cell->values[0][v] = sort(&s, choose_by_edge(&s, rows_axis, value_in_row(&s, v, true),
                                                     value_in_row(&s, v, false)));
    sort_sinks(&s);
    note_reads(cell, plane);
    return s.has_failed ? NULL : cell;
}
