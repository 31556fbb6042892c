// Works out what is hoisted from the cells. What follows the rows and is common to a block's planes
// is worked out once by the block, into shared memory.

#include "lower/wavefront/array.h"

static bool has_table(const Array *a)
{
    return a->work->table.symbol != NULL;
}

static IrValue *shared_index(const Array *a, IrValue *lane, IrValue *row)
{
    return ir_add(a->b, ir_binary_int(a->b, OP_MUL, row, a->plan->lanes), lane);
}

// A row past the plane's end stands for its last.
static void bind_row(const Array *a, int half, IrValue *row)
{
    lower_bind(a->l, a->plane->coordinates[a->work->rows_axis],
               ir_binary(a->b, OP_MIN, row, array_plus(a, a->halves[half].rows, -1)));
}

void hoist_new_memory(Array *a)
{
    a->shared_rows = job_array(a->l->job, IrValue *, a->work->hoists.count);
    a->shares_rows = has_table(a);
    a->table = (Table){0};
    for (int i = 0; i < a->work->hoists.count; i++) {
        const Hoist *hoist = &a->work->hoists.items[i];
        if (hoist->frequency != PER_ROW || !hoist->is_common ||
            (a->plan->arrays == 1 && !has_table(a)))
            continue;
        a->shared_rows[i] = ir_named(
            ir_alloc(a->b, SPACE_SHARED, hoist->value->type, wavefront_strip_rows(a->plan), 0),
            "rows");
        a->shares_rows = true;
    }
    if (has_table(a))
        table_new(a);
}

void hoist_for_planes(Array *a)
{
    for (int half = 0; half < a->half_count; half++) {
        Half *h = &a->halves[half];
        for (int row = 0; row < a->plan->lane_rows; row++)
            h->hoists[row] = job_array(a->l->job, IrValue *, a->work->hoists.count);
        h->entries = job_array(a->l->job, IrValue *, a->plan->lane_rows);
        array_bind_half(a, half, 0);
        for (int i = 0; i < a->work->hoists.count; i++)
            if (a->work->hoists.items[i].frequency == PER_PLANE)
                h->hoists[0][i] = lower_carefully(a->l, a->work->hoists.items[i].value);
    }
}

static void fill_shared_rows(const Array *a)
{
    IrBuilder *b = a->b;
    const WavefrontPlan *plan = a->plan;
    array_bind_half(a, 0, 0);
    ir_barrier(b);
    IrValue *strip_row =
        ir_begin_for(b, "strip_row", ir_thread_id(b), ir_index(b, wavefront_strip_rows(plan)),
                     ir_index(b, (int64_t)plan->arrays * plan->lanes));
    strip_row->count = 1;
    IrValue *lane = ir_quotient(b, strip_row, ir_index(b, plan->lane_rows));
    IrValue *row = ir_residue(b, strip_row, ir_index(b, plan->lane_rows));
    IrValue *top = array_plus(a, ir_binary_int(b, OP_MUL, a->strip, wavefront_strip_rows(plan)), 1);
    bind_row(a, 0, ir_add(b, top, strip_row));
    Exprs shared = {0};
    for (int i = 0; i < a->work->hoists.count; i++)
        if (a->shared_rows[i])
            list_push(a->l->job, &shared, a->work->hoists.items[i].value);
    IrValue **value = lower_all_carefully(a->l, &shared).items;
    for (int i = 0; i < a->work->hoists.count; i++) {
        if (!a->shared_rows[i])
            continue;
        lower_bind(a->l, a->work->hoists.items[i].placeholder, *value);
        ir_store(b, a->shared_rows[i], shared_index(a, lane, row), *value++);
    }
    if (has_table(a))
        table_fill_row(a, lane, row);
    ir_end(b);
    ir_barrier(b);
}

void hoist_bind_shared_row(const Array *a, IrValue *row)
{
    bind_row(a, 0, ir_add(a->b, a->first_row, row));
    for (int i = 0; i < a->work->hoists.count; i++)
        if (a->shared_rows[i])
            lower_bind(a->l, a->work->hoists.items[i].placeholder,
                       ir_load(a->b, a->shared_rows[i], shared_index(a, a->lane, row)));
}

static IrValue *work_out_for_row(const Array *a, int half, int row, int number)
{
    const Hoist *hoist = &a->work->hoists.items[number];
    if (half && hoist->is_common)
        return a->halves[0].hoists[row][number];
    if (a->shared_rows[number])
        return ir_load(a->b, a->shared_rows[number], shared_index(a, a->lane, ir_index(a->b, row)));
    return lower_carefully(a->l, hoist->value);
}

void hoist_for_strip(Array *a)
{
    if (a->shares_rows)
        fill_shared_rows(a);
    for (int half = 0; half < a->half_count; half++)
        for (int row = 0; row < a->plan->lane_rows; row++) {
            array_bind_half(a, half, 0);
            bind_row(a, half, array_plus(a, a->first_row, row));
            for (int i = 0; i < a->work->hoists.count; i++)
                if (a->work->hoists.items[i].frequency == PER_ROW)
                    a->halves[half].hoists[row][i] = work_out_for_row(a, half, row, i);
        }
}
