// What a step reads from memory. Steady steps read it a pair of steps early, into variables, since
// a processor holds too few warps of this size to hide the wait.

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

// Only the first lane of a later strip has a use for the border.
static void fetch_borders(const Array *a, const Intake *intake, IrValue *column)
{
    IrBuilder *b = a->b;
    each_halo_row (a, v, up)
        *intake_border(a, intake, v, up) = ir_variable(b, "border", array_held_zero(a, v));
    ir_begin_if(
        b, array_and(a, ir_binary_int(b, OP_EQ, a->lane, 0), ir_binary_int(b, OP_GT, a->strip, 0)));
    each_halo_row (a, v, up)
        ir_set(b, *intake_border(a, intake, v, up),
               ir_load(b, array_border(a, v, up), ir_add(b, a->border_start, column)));
    ir_end(b);
    each_halo_row (a, v, up)
        *intake_border(a, intake, v, up) = ir_get(b, *intake_border(a, intake, v, up));
}

Intake intake_fetch(const Array *a, IrValue *column, Care care)
{
    Intake intake = new_intake(a);
    for (int half = 0; half < a->half_count && care != AT_LEFT_EDGE; half++) {
        array_bind_half(a, half, 0);
        lower_bind(a->l, a->plane->coordinates[!a->work->rows_axis], column);
        for (int i = 0; i < a->work->hoists.count; i++) {
            const Hoist *hoist = &a->work->hoists.items[i];
            if (hoist->frequency == PER_STEP)
                *intake_hoist(a, &intake, half, i) =
                    array_evaluate(a, hoist->value, care == ANYWHERE || hoist->is_guarded);
        }
    }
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

Intake intake_exchange(const Array *a, const Intake *held, const Intake *fetched)
{
    Intake due = new_intake(a);
    for (int i = 0; i < due.count; i++)
        if (held->values[i]) {
            due.values[i] = ir_get(a->b, held->values[i]);
            ir_set(a->b, held->values[i], fetched->values[i]);
        }
    return due;
}
