// Fills and drains the stages of streams.

#include "lang/expr.h"
#include "lower/contraction.h"
#include "lower/loops/held.h"

enum { MAX_UNROLLED_ELEMENTS = 128 };

typedef struct {
    Lowering *l;
    const Held *held, *source;
    int rank;
    IrValue *indices[MAX_RANK];
} Transfer;

// Makes one place in the box the current element, and returns whether it is to be moved.
static IrValue *select_element(Transfer *t, IrValue *const *places, IrValue *lane)
{
    Lowering *l = t->l;
    IrBuilder *b = l->b;
    const Buffer *buffer = t->held->buffer;
    IrValue *exists = ir_int(b, SCALAR_BOOL, 1);
    for (int d = 0; d < t->rank; d++) {
        const BufferDimension *dimension = &buffer->dimensions[d];
        IrValue *place = d == t->rank - 1 ? ir_add(b, places[d], lane) : places[d];
        IrValue *index = ir_binary_int(b, OP_MUL, place, dimension->stride);
        if (dimension->base)
            index = ir_add(b, lower_expr(l, dimension->base), index);
        t->indices[d] = index;
        lower_bind(l, buffer->element->args.items[d]->var, index);
        IrValue *extent = lower_index(l, buffer->tensor->shape[d]);
        exists = ir_binary(b, OP_AND, exists, ir_binary_int(b, OP_GE, index, 0));
        exists = ir_binary(b, OP_AND, exists, ir_binary(b, OP_LT, index, extent));
    }
    if (buffer->role == HOLDS_WRITES)
        return buffer->is_written ? lower_expr(l, buffer->is_written) : exists;
    return t->source ? ir_binary(b, OP_AND, exists, held_covers(l, t->source, t->indices)) : exists;
}

static void move_element(Transfer *t)
{
    Lowering *l = t->l;
    const Expr *element = t->held->buffer->element;
    if (t->held->buffer->role == HOLDS_READS) {
        held_store(l, t->held, element, t->indices, lower_expr(l, element));
        return;
    }
    const Var *value =
        job_make(l->job, Var, .kind = VAR_LET, .name = "value", .type = element->type);
    lower_bind(l, value, held_load(l, t->held, element, t->indices));
    lower_stmt(l,
               &(Stmt){.kind = STMT_EQUATION, .target = element, .value = expr_var(l->job, value)});
}

// Neighbours that are all there move without a guard between them, so they can become one access.
static void move_run(Transfer *t, IrValue *const *places, int width)
{
    IrBuilder *b = t->l->b;
    IrValue *is_whole = ir_int(b, SCALAR_BOOL, 1);
    for (int lane = 0; lane < width; lane++)
        is_whole = ir_binary(b, OP_AND, is_whole, select_element(t, places, ir_index(b, lane)));
    ir_begin_if(b, is_whole);
    for (int lane = 0; lane < width; lane++) {
        select_element(t, places, ir_index(b, lane));
        move_element(t);
    }
    if (width > 1) {
        ir_else(b);
        IrValue *lane = ir_begin_for(b, "lane", ir_index(b, 0), ir_index(b, width), ir_index(b, 1));
        lane->count = t->held->buffer->owner == OWNER_THREAD ? IR_UNROLL_FULLY : 1;
        ir_begin_if(b, select_element(t, places, lane));
        move_element(t);
        ir_end(b);
        ir_end(b);
    }
    ir_end(b);
}

void held_transfer(Lowering *l, const Holdings *holdings, const Held *held, int threads)
{
    IrBuilder *b = l->b;
    const Buffer *buffer = held->buffer;
    int rank = buffer->tensor->rank, width = 1;
    Transfer t = {l, held, holdings_find(holdings, buffer->tensor, HOLDS_READS), rank, {0}};
    IrValue *counts[MAX_RANK], *places[MAX_RANK], *zero = ir_index(b, 0), *total = ir_index(b, 1);
    int64_t row, count;
    if (rank && ir_match_int(held->extents[rank - 1], &row))
        for (width = buffer->width; row % width;)
            width /= 2;
    for (int d = 0; d < rank; d++) {
        counts[d] = ir_quotient(b, held->extents[d], ir_index(b, d == rank - 1 ? width : 1));
        total = ir_mul(b, total, counts[d]);
    }

    int loop_count = threads > 1 ? 1 : rank;
    if (threads > 1) {
        IrValue *run = ir_begin_for(b, "run", ir_thread_id(b), total, ir_index(b, threads));
        lower_unflatten(l, run, counts, rank, places);
    }
    for (int d = 0; threads == 1 && d < rank; d++) {
        places[d] = ir_begin_for(b, "place", zero, counts[d], ir_index(b, 1));
        if (buffer->owner == OWNER_THREAD && ir_match_int(held->count, &count) &&
            count <= MAX_UNROLLED_ELEMENTS)
            places[d]->count = IR_UNROLL_FULLY;
    }
    if (rank)
        places[rank - 1] = ir_binary_int(b, OP_MUL, places[rank - 1], width);
    move_run(&t, places, width);
    for (int i = 0; i < loop_count; i++)
        ir_end(b);
}
