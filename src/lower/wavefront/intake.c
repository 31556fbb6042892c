// What a step reads from memory. Steady steps read it a step early, into variables, since
// a processor holds too few warps of this size to hide the wait.
//
// Costly work that follows the steps and is common to a block's planes is done once by the block,
// into a record for each column.

#include "lower/wavefront/array.h"

static Intake new_intake(const Array *a)
{
    int count = a->half_count * a->work->hoists.count + a->plane->variable_count * HALO;
    return (Intake){job_array(a->l->job, IrValue *, count), count};
}

IrValue **intake_hoist(const Array *a, const Intake *intake, int half, int number)
{
    return &intake->values[half * a->work->hoists.count + number];
}

IrValue **intake_border(const Array *a, const Intake *intake, int variable, int up)
{
    return &intake->values[a->half_count * a->work->hoists.count + variable * HALO + up - 1];
}

static bool is_recorded(const Array *a, const Hoist *hoist)
{
    return a->plan->shares_steps && hoist->frequency == PER_STEP && hoist->is_common;
}

static IrValue *find_record(const Array *a, IrValue *column)
{
    IrValue *record = ir_add(a->b, ir_mul(a->b, ir_block_id(a->b), a->batch->column_count), column);
    return ir_binary_int(a->b, OP_MUL, record, a->batch->step_words);
}

void intake_share_steps(const Array *a)
{
    IrBuilder *b = a->b;
    array_bind_half(a, 0, 0);
    IrValue *columns = lower_carefully(a->l, a->plane->extents[!a->work->rows_axis]);
    ir_barrier(b);
    IrValue *column = ir_begin_for(b, "column", array_plus(a, ir_thread_id(b), 1), columns,
                                   ir_index(b, (int64_t)a->plan->arrays * a->plan->lanes));
    column->count = 1;
    lower_bind(a->l, a->plane->coordinates[!a->work->rows_axis], column);
    Exprs recorded = {0};
    list_each (hoist, &a->work->hoists)
        if (is_recorded(a, hoist))
            list_push(a->l->job, &recorded, hoist->value);
    IrValues values = lower_all_carefully(a->l, &recorded);
    record_store(b, a->batch->step_records, find_record(a, column), &values);
    ir_end(b);
    ir_barrier(b);
}

static void fetch_record(const Array *a, const Intake *intake, IrValue *column)
{
    IrValue *at = find_record(a, column);
    for (int i = 0; i < a->work->hoists.count; i++) {
        const Hoist *hoist = &a->work->hoists.items[i];
        if (!is_recorded(a, hoist))
            continue;
        IrValue *value = record_load(a->b, a->batch->step_records, &at, hoist->value->type);
        for (int half = 0; half < a->half_count; half++)
            *intake_hoist(a, intake, half, i) = value;
    }
}

// Only the first lane of a later strip has a use for the border. The others read it all the same,
// since a load under a condition is followed by a move that waits for it.
static void fetch_borders(const Array *a, const Intake *intake, IrValue *column)
{
    IrValue *at = array_border_at(a, column);
    each_halo_row (a, v, up)
        *intake_border(a, intake, v, up) =
            record_load(a->b, a->border, &at, array_held_zero(a, v)->type);
}

Intake intake_fetch(const Array *a, IrValue *column, Care care)
{
    Intake intake = new_intake(a);
    for (int half = 0; half < a->half_count && care != AT_LEFT_EDGE; half++) {
        array_bind_half(a, half, 0);
        lower_bind(a->l, a->plane->coordinates[!a->work->rows_axis], column);
        for (int i = 0; i < a->work->hoists.count; i++) {
            const Hoist *hoist = &a->work->hoists.items[i];
            if (hoist->frequency == PER_STEP && !is_recorded(a, hoist))
                *intake_hoist(a, &intake, half, i) =
                    array_evaluate(a, hoist->value, care == ANYWHERE || hoist->is_guarded);
        }
    }
    if (a->plan->shares_steps && care != AT_LEFT_EDGE)
        fetch_record(a, &intake, column);
    if (a->plan->has_strips)
        fetch_borders(a, &intake, column);
    return intake;
}

Intake intake_hold(const Array *a, const Intake *fetched)
{
    Intake held = new_intake(a);
    for (int i = 0; i < held.count; i++)
        held.values[i] = fetched->values[i] ? ir_variable(a->b, "ahead", fetched->values[i]) : NULL;
    return held;
}

Intake intake_release(const Array *a, const Intake *held)
{
    Intake due = new_intake(a);
    for (int i = 0; i < due.count; i++)
        due.values[i] = held->values[i] ? ir_get(a->b, held->values[i]) : NULL;
    return due;
}

void intake_refill(const Array *a, const Intake *held, const Intake *fetched)
{
    for (int i = 0; i < held->count; i++)
        if (held->values[i])
            ir_set(a->b, held->values[i], fetched->values[i]);
}
