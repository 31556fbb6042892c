// Works out what is hoisted from a group's cells, lane by lane unless it is common to them.

#include "lower/lockstep/group.h"

static const Hoist *hoist_at(const Group *g, int number)
{
    return &g->work->hoists.items[number];
}

static void bind_held(const Group *g, int number, IrValue *held)
{
    const Hoist *hoist = hoist_at(g, number);
    IrValue *value = ir_convert(g->b, hoist->placeholder->type.scalar, held);
    lower_bind(g->l, hoist->placeholder,
               hoist->frequency == PER_SYMBOL ? narrow_restore_entry(g, value) : value);
}

void group_bind_hoist(const Group *g, int number, IrValue *index)
{
    bind_held(g, number, group_get(g, g->hoists[number], index));
}

static Lanes place_hoist(Group *g, int number)
{
    IrBuilder *b = g->b;
    const Hoist *hoist = hoist_at(g, number);
    Scalar scalar = group_hoist_scalar(g->plan, g->is_narrow, hoist);
    int rows = g->plan->strip_rows;
    if (hoist->frequency == PER_STEP) {
        Lanes steps =
            group_lanes_of(g, g->workspace->step_hoists[g->is_narrow][number], hoist->is_common);
        steps.pitch = g->plan->is_chain ? 1 : steps.pitch;
        IrValue *start = ir_mul(b, ir_block_id(b), g->workspace->step_count);
        steps.buffer = group_view(g, steps.buffer, ir_binary_int(b, OP_MUL, start, steps.pitch));
        return steps;
    }
    if (hoist->frequency == PER_CELL) {
        g->reads[number] = stage_new(g, hoist->placeholder->name, scalar);
        return g->reads[number].cells;
    }
    return group_new_lanes(g, hoist->placeholder->name, scalar,
                           hoist->frequency == PER_ROW ? rows : 1, hoist->is_common);
}

// A chain keeps one value for each column. Columns that are LANE_LAG apart are neighbours, the
// later one first, so that a step's values are a vector.
static IrValue *step_index(const Group *g, IrValue *step)
{
    IrBuilder *b = g->b;
    if (!g->plan->is_chain)
        return step;
    IrValue *lag = ir_index(b, LANE_LAG);
    IrValue *length = ir_quotient(b, g->workspace->step_count, lag);
    IrValue *end = ir_mul(b, ir_binary_int(b, OP_ADD, ir_residue(b, step, lag), 1), length);
    return ir_sub(b, ir_binary_int(b, OP_SUB, end, g->width), ir_quotient(b, step, lag));
}

// In one loop, so that they share their work.
static void hoist_steps(Group *g, bool are_common)
{
    IrBuilder *b = g->b;
    int64_t lag = g->plan->is_chain ? (int64_t)(g->width - 1) * LANE_LAG : 0;
    // In a chain, the last lane meets every column that any does, if it goes on for long enough.
    IrValue *step =
        ir_begin_for(b, "step", ir_index(b, 1), ir_binary_int(b, OP_ADD, g->most_columns, 2 * lag),
                     ir_index(b, 1));
    group_begin_lanes(g, are_common || g->plan->is_chain, false);
    if (g->plan->is_chain)
        g->lane = ir_index(b, g->width - 1);
    lower_bind(g->l, g->plane->coordinates[!g->work->rows_axis], group_column(g, step));
    for (int i = 0; i < g->work->hoists.count; i++) {
        const Hoist *hoist = hoist_at(g, i);
        if (hoist->frequency != PER_STEP || hoist->is_common != are_common)
            continue;
        IrValue *value = lower_carefully(g->l, hoist->value);
        group_set(g, g->hoists[i], step_index(g, step), value);
        if (g->work->table.symbol && i == g->work->table.symbol_number)
            table_note_symbol(g, value);
    }
    ir_end(b);
    ir_end(b);
}

void group_hoist(Group *g)
{
    IrBuilder *b = g->b;
    g->hoists = job_array(g->l->job, Lanes, g->work->hoists.count);
    g->reads = job_array(g->l->job, Staging, g->work->hoists.count);
    if (g->work->table.symbol)
        table_begin(g);
    for (int i = 0; i < g->work->hoists.count; i++) {
        const Hoist *hoist = hoist_at(g, i);
        if (hoist->frequency != PER_SYMBOL)
            g->hoists[i] = place_hoist(g, i);
        if (hoist->frequency == PER_PLANE) {
            group_begin_lanes(g, hoist->is_common, false);
            group_set_at(g, g->hoists[i], 0, lower_carefully(g->l, hoist->value));
            ir_end(b);
        }
    }
    hoist_steps(g, true);
    hoist_steps(g, false);
    if (g->work->table.symbol)
        table_fill_pairs(g);
}

// Opens a loop over the open lane's rows, and binds each.
static IrValue *begin_rows(const Group *g, IrValue *first_row, IrValue *count)
{
    IrValue *row = group_begin_count(g, "row", count);
    lower_bind(g->l, g->plane->coordinates[g->work->rows_axis],
               group_row(g, ir_add(g->b, first_row, row)));
    return row;
}

void group_hoist_rows(Group *g, IrValue *first_row)
{
    for (int i = 0; i < g->work->hoists.count; i++) {
        if (hoist_at(g, i)->frequency != PER_ROW)
            continue;
        group_begin_lanes(g, hoist_at(g, i)->is_common, false);
        IrValue *row = begin_rows(g, first_row, ir_index(g->b, g->plan->strip_rows));
        group_set(g, g->hoists[i], row, lower_carefully(g->l, hoist_at(g, i)->value));
        ir_end(g->b);
        ir_end(g->b);
    }
    if (g->work->table.symbol)
        table_fill(g);
}

// Staging

bool group_stages(const Group *g)
{
    return lockstep_gathers(g->plan) || lockstep_moves_cells(g->plan);
}

void group_stage(Group *g, const Stretch *stretch)
{
    IrBuilder *b = g->b;
    for (int i = 0; i < g->work->hoists.count; i++)
        if (hoist_at(g, i)->frequency == PER_CELL)
            stage_read(g, &g->reads[i], hoist_at(g, i), stretch);
    if (!lockstep_gathers(g->plan))
        return;
    IrValue *staged = group_begin_count(g, "staged", span_length(b, stretch->steps));
    IrValue *index = step_index(g, ir_add(b, stretch->steps.begin, staged));
    group_begin_lanes(g, false, false);
    g->lane->count = g->width;
    table_stage(g, group_get(g, g->hoists[g->work->table.symbol_number], index), staged);
    ir_end(b);
    ir_end(b);
}

// Looking up

// Where a cell finds a hoist, or NULL if it needs none.
static IrValue *kept_index(const Group *g, const Lookup *lookup, int number, int row)
{
    IrBuilder *b = g->b;
    const Hoist *hoist = hoist_at(g, number);
    if (!hoist->is_in_cell || (hoist->frequency != PER_PLANE && !lookup->step))
        return NULL;
    switch (hoist->frequency) {
    case PER_PLANE: return ir_index(b, 0);
    case PER_ROW: return ir_index(b, row);
    case PER_STEP: return step_index(g, lookup->step);
    case PER_CELL: return stage_index(g, lookup->staged, ir_index(b, row));
    default:
        return table_index(
            g,
            lockstep_gathers(g->plan)
                ? lookup->staged
                : group_get(g, g->hoists[g->work->table.symbol_number], lookup->step),
            row);
    }
}

// By row and hoist, `common` has the value if that is common, and otherwise its index.
Lookup group_begin_lookup(const Group *g, IrValue *step, IrValue *staged)
{
    int count = g->work->hoists.count;
    Lookup lookup = {step, staged,
                     job_array(g->l->job, IrValue *, (size_t)g->plan->strip_rows * count)};
    for (int n = 0; n < g->plan->strip_rows * count; n++) {
        IrValue *index = kept_index(g, &lookup, n % count, n / count);
        Lanes kept = g->hoists[n % count];
        lookup.common[n] = index && !kept.lane_pitch ? group_get(g, kept, index) : index;
    }
    return lookup;
}

void group_bind_hoists(const Group *g, const Lookup *lookup, int row)
{
    for (int i = 0; i < g->work->hoists.count; i++) {
        IrValue *found = lookup->common[row * g->work->hoists.count + i];
        if (found && g->hoists[i].lane_pitch)
            group_bind_hoist(g, i, found);
        else if (found)
            bind_held(g, i, found);
    }
}
