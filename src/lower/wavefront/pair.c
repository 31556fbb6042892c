// Two planes' values in one register, as 16-bit halves.
//
// Each half holds its value plus PAIR_BIAS. While neither leaves its range, an ordinary 32-bit
// addition adds both, on whichever unit has time. Minima and maxima take Hopper's DPX instructions,
// which also do one addition for nothing.

#include "lang/expr.h"
#include "lower/wavefront/array.h"

enum { HALF_BITS = 16, HALF_MASK = 0xffff };

// low + high * 2^16, which adds each to its own half.
static IrValue *addend_of(const Array *a, IrValue *const *values)
{
    IrValue *high =
        ir_binary_int(a->b, OP_MUL, ir_convert(a->b, SCALAR_U32, values[1]), 1 << HALF_BITS);
    return ir_add(a->b, ir_convert(a->b, SCALAR_U32, values[0]), high);
}

IrValue *pair_pack(const Array *a, IrValue *const *values)
{
    IrBuilder *b = a->b;
    if (!a->is_narrow)
        return values[0];
    for (int half = 0; half < 2; half++) {
        IrValue *is_beyond =
            ir_binary(b, OP_OR, ir_binary_int(b, OP_LT, values[half], -NARROW_LIMIT),
                      ir_binary_int(b, OP_GE, values[half], NARROW_LIMIT));
        IrValue *sign = ir_binary_int(b, OP_MUL, ir_convert(b, SCALAR_U32, is_beyond), PAIR_BIAS);
        ir_set(b, a->excess, ir_binary(b, OP_OR, ir_get(b, a->excess), sign));
    }
    return array_plus(a, addend_of(a, values), PAIR_OF(PAIR_BIAS));
}

IrValue *pair_unpack(const Array *a, IrValue *held, int half, Scalar scalar)
{
    IrBuilder *b = a->b;
    if (!a->is_narrow)
        return held;
    IrValue *biased = half ? ir_binary_int(b, OP_SHR, held, HALF_BITS)
                           : ir_binary_int(b, OP_AND, held, HALF_MASK);
    return ir_convert(b, scalar, array_plus(a, ir_convert(b, SCALAR_I32, biased), -PAIR_BIAS));
}

IrValue *pair_choose(const Array *a, IrValue *const *conditions, IrValue *fresh, IrValue *old)
{
    IrBuilder *b = a->b;
    if (!a->is_narrow)
        return ir_select(b, conditions[0], fresh, old);
    IrValue *masks[2];
    for (int half = 0; half < 2; half++)
        masks[half] = ir_select(b, conditions[half],
                                ir_int(b, SCALAR_U32, (int64_t)HALF_MASK << (half * HALF_BITS)),
                                ir_int(b, SCALAR_U32, 0));
    IrValue *mask = ir_binary(b, OP_OR, masks[0], masks[1]);
    return ir_binary(b, OP_XOR, old, array_and(a, ir_binary(b, OP_XOR, old, fresh), mask));
}

IrValue *pair_extreme(const Array *a, Op op, IrValue *x, IrValue *y)
{
    return op == OP_MAX ? ir_call(a->b, PAIR_MAX, U32, x, y) : ir_call(a->b, PAIR_MIN, U32, x, y);
}

// A half is in range if it is within 2^15 above its lowest value.
void pair_check(const Array *a, IrValue *held)
{
    IrValue *above_lowest = array_plus(a, held, -PAIR_OF(PAIR_BIAS - NARROW_LIMIT));
    ir_set(a->b, a->excess, ir_binary(a->b, OP_OR, ir_get(a->b, a->excess), above_lowest));
}

typedef struct {
    const Array *a;
    const Window *window;
    int row;
    IrValue *column;
} Cell;

static IrValue *evaluate_term(const Cell *cell, const Expr *term)
{
    IrValue *values[2];
    for (int half = 0; half < 2; half++) {
        array_bind_cell(cell->a, cell->window, half, cell->row, cell->column);
        values[half] = array_evaluate(cell->a, term, false);
    }
    return addend_of(cell->a, values);
}

// A neighbour's value plus or minus a constant.
static bool is_offset(const Array *a, const Expr *expr, int64_t *offset)
{
    if (expr->kind != EXPR_OP || (expr->op != OP_ADD && expr->op != OP_SUB) ||
        !plane_neighbour(a->plane, expr->args.items[0]) ||
        !expr_match_int(expr->args.items[1], offset))
        return false;
    *offset = expr->op == OP_SUB ? -*offset : *offset;
    return true;
}

static IrValue *evaluate(const Cell *cell, const Expr *expr)
{
    const Array *a = cell->a;
    int rows_axis = a->work->rows_axis;
    const Neighbour *neighbour = plane_neighbour(a->plane, expr);
    if (neighbour)
        return cell->window->at[neighbour->variable][HALO + cell->row - neighbour->back[rows_axis]]
                               [neighbour->back[!rows_axis]];
    if (!cell_reads_neighbour(a->plane, expr))
        return array_plus(a, evaluate_term(cell, expr), PAIR_OF(PAIR_BIAS));

    const Expr *const *args = expr->args.items;
    if (expr->op == OP_ADD || expr->op == OP_SUB) {
        int carrier = !cell_reads_neighbour(a->plane, args[0]);
        return ir_binary(a->b, expr->op, evaluate(cell, args[carrier]),
                         evaluate_term(cell, args[!carrier]));
    }
    int64_t offset;
    for (int i = 0; i < 2; i++)
        if (is_offset(a, args[i], &offset)) {
            IrValue *sum = ir_call(a->b, PAIR_ADD, U32, evaluate(cell, args[i]->args.items[0]),
                                   ir_int(a->b, SCALAR_U32, PAIR_OF(offset & HALF_MASK)));
            return pair_extreme(a, expr->op, sum, evaluate(cell, args[!i]));
        }
    IrValue *first = evaluate(cell, args[0]);
    return pair_extreme(a, expr->op, first, evaluate(cell, args[1]));
}

IrValue *pair_evaluate(const Array *a, const Window *window, int row, IrValue *column,
                       const Expr *expr)
{
    return evaluate(&(Cell){a, window, row, column}, expr);
}
