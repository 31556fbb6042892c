// An inner cell's minima, maxima and sums, on pairs.
//
// Hopper's DPX instructions take the extreme of three pairs, or of two with a constant added to one
// for nothing, and can stop at 0 as well. So constants are carried along until an extreme takes
// them. Extremes have one unit to run on, and are what bounds the speed; other terms are added on
// the other unit, a half at a time.

#include "lang/expr.h"
#include "lower/wavefront/array.h"

enum { MAX_CHAIN = 8 };

typedef struct {
    const Array *a;
    const Window *window;
    int row;
    IrValue *column;
} Cell;

// held + offset, in each half
typedef struct {
    IrValue *held;
    int64_t offset;
} Pair;

static IrValue *settled(const Array *a, Pair pair)
{
    return pair_plus(a, pair.held, pair.offset);
}

// A NULL pair stands for zeros.
static Pair add_term(const Cell *cell, const Pair *pair, Op op, const Expr *term)
{
    const Array *a = cell->a;
    bool takes_entries =
        op == OP_ADD && a->work->table.is_addend && cell_is_table_entry(a->work, term);
    IrValue *values[2];
    for (int half = 0; half < 2; half++) {
        array_bind_cell(a, cell->window, half, cell->row, cell->column);
        values[half] = takes_entries ? a->halves[half].entries[cell->row] : lower_expr(a->l, term);
        values[half] = op == OP_SUB ? ir_unary(a->b, OP_NEG, values[half]) : values[half];
    }
    IrValue *low = takes_entries ? ir_convert(a->b, SCALAR_U32, values[0]) : pair_low(a, values[0]);
    IrValue *sum = pair ? ir_call(a->b, PAIR_ADD, U32, pair->held, low) : low;
    return (Pair){pair_add_high(a, sum, values[1]),
                  (pair ? pair->offset : 0) - (takes_entries ? a->work->table.offset : 0)};
}

static Pair evaluate(const Cell *cell, const Expr *expr);

typedef struct {
    Op op;
    Pair links[MAX_CHAIN];
    int count;
} Chain;

// `room` is how many links the expression may become.
static void gather(const Cell *cell, Chain *chain, const Expr *expr, int room)
{
    if (room < 2 || expr->kind != EXPR_OP || expr->op != chain->op ||
        !cell_reads_neighbour(cell->a->plane, expr)) {
        chain->links[chain->count++] = evaluate(cell, expr);
        return;
    }
    int before = chain->count;
    gather(cell, chain, expr->args.items[0], room - 1);
    gather(cell, chain, expr->args.items[1], room - (chain->count - before));
}

// One plain link starts the chain, those with offsets follow, and the other plain ones go two to
// an instruction. The last link, which is the one that may come late, stays last.
static Pair evaluate_chain(const Cell *cell, const Expr *expr)
{
    Chain chain = {.op = expr->op};
    gather(cell, &chain, expr, MAX_CHAIN);
    Pair *last = &chain.links[chain.count - 1], *start = last;
    for (Pair *link = last; link >= chain.links; link--)
        if (!link->offset && link->held->op != IR_CONSTANT)
            start = link;
    if (start == last && (last->offset || chain.count > 2))
        start = chain.links;

    IrValue *extreme = settled(cell->a, *start);
    for (int is_plain = 0; is_plain <= 1; is_plain++)
        for (const Pair *link = chain.links; link <= last; link++)
            if (link != start && (!link->offset || link == last) == is_plain)
                extreme = pair_extreme(cell->a, chain.op, settled(cell->a, *link), extreme);
    return (Pair){extreme, 0};
}

static Pair evaluate(const Cell *cell, const Expr *expr)
{
    const Array *a = cell->a;
    int rows_axis = a->work->rows_axis;
    const Neighbour *neighbour = plane_neighbour(a->plane, expr);
    if (neighbour) {
        int at = HALO + cell->row - neighbour->back[rows_axis];
        return (Pair){cell->window->at[neighbour->variable][at][neighbour->back[!rows_axis]],
                      -a->work->offsets[neighbour->variable]};
    }
    if (!cell_reads_neighbour(a->plane, expr))
        return add_term(cell, NULL, OP_ADD, expr);
    if (expr->op == OP_MIN || expr->op == OP_MAX)
        return evaluate_chain(cell, expr);

    int carrier = !cell_reads_neighbour(a->plane, expr->args.items[0]);
    const Expr *term = expr->args.items[!carrier];
    Pair pair = evaluate(cell, expr->args.items[carrier]);
    int64_t constant;
    if (!expr_match_int(term, &constant))
        return add_term(cell, &pair, expr->op, term);
    pair.offset += expr->op == OP_ADD ? constant : -constant;
    return pair;
}

IrValue *pair_evaluate(const Array *a, const Window *window, int row, IrValue *column, int variable)
{
    Pair pair = evaluate(&(Cell){a, window, row, column}, a->work->inner[variable]);
    pair.offset += a->work->offsets[variable];
    return settled(a, pair);
}
