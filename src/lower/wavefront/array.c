// Binds a plane's expressions to what a lane holds.

#include "lower/wavefront/array.h"

int array_halo_rows(const Array *a, int variable)
{
    return a->work->rows_back[variable] ? a->work->rows_back[variable] : 1;
}

int array_kept_columns(const Array *a, int variable)
{
    return a->work->steps_back[variable] ? a->work->steps_back[variable] : 1;
}

IrValue *array_held_zero(const Array *a, int variable)
{
    return ir_int(a->b, a->is_narrow ? SCALAR_U32 : a->plane->variables[variable]->type.scalar, 0);
}

IrValue *array_border_at(const Array *a, IrValue *column)
{
    return ir_binary_int(a->b, OP_MUL, column, a->batch->warp_arrays * a->batch->border_words);
}

IrValue *array_evaluate(const Array *a, const Expr *expr, bool is_careful)
{
    return is_careful ? lower_carefully(a->l, expr) : lower_expr(a->l, expr);
}

void array_bind_half(const Array *a, int half, int row)
{
    const Half *h = &a->halves[half];
    if (h->index)
        lower_bind(a->l, list_last(&a->plane->batch).index, h->index);
    for (int i = 0; i < a->work->hoists.count; i++) {
        const Hoist *hoist = &a->work->hoists.items[i];
        bool follows_row = hoist->frequency == PER_ROW || hoist->frequency == PER_SYMBOL;
        lower_bind(a->l, hoist->placeholder, h->hoists[follows_row && row > 0 ? row : 0][i]);
    }
}

void array_bind_cell(const Array *a, const Window *window, int half, int row, IrValue *column)
{
    IrBuilder *b = a->b;
    int rows_axis = a->work->rows_axis;
    array_bind_half(a, half, row);

    // A row past the plane's end stands for its last, so that what it reads exists.
    IrValue *last = array_plus(a, a->halves[half].rows, -1);
    lower_bind(a->l, a->plane->coordinates[rows_axis],
               row < 0 ? ir_index(b, 0)
                       : ir_binary(b, OP_MIN, array_plus(a, a->first_row, row), last));
    lower_bind(a->l, a->plane->coordinates[!rows_axis], column);

    list_each (neighbour, &a->plane->neighbours) {
        int at = HALO + row - neighbour->back[rows_axis];
        Scalar scalar = neighbour->placeholder->type.scalar;
        IrValue *held =
            at < 0 ? NULL : window->at[neighbour->variable][at][neighbour->back[!rows_axis]];
        // What the window lacks lies outside the plane, or is not yet due: no cell goes by it.
        lower_bind(a->l, neighbour->placeholder,
                   held ? pair_unpack(a, neighbour->variable, held, half) : ir_int(b, scalar, 0));
    }
}

IrValue *array_has_row(const Array *a, int half, int row)
{
    const Half *h = &a->halves[half];
    IrValue *is_own = row < 0 ? ir_binary_int(a->b, OP_EQ, a->first_row, 1)
                              : ir_binary(a->b, OP_LT, array_plus(a, a->first_row, row), h->rows);
    return array_and(a, is_own, ir_binary_int(a->b, OP_GT, h->columns, 0));
}

static IrValue *warp_lane(const Array *a)
{
    return ir_residue(a->b, ir_thread_id(a->b), ir_index(a->b, a->l->setting->target->warp_lanes));
}

// The first lane of a warp gets the last one's, and has no use for it.
IrValue *array_from_above(const Array *a, IrValue *value)
{
    int lanes = a->l->setting->target->warp_lanes;
    return ir_shuffle(
        a->b, value,
        ir_residue(a->b, array_plus(a, warp_lane(a), lanes - 1), ir_index(a->b, lanes)));
}

IrValue *array_from_partner(const Array *a, IrValue *value, int bits)
{
    return ir_shuffle(a->b, value, ir_binary_int(a->b, OP_XOR, warp_lane(a), bits));
}
