// Addresses the elements of a loop plan's buffers.

#include "lower/loops/held.h"

// A GPU cannot index its registers, so a window this small is searched by comparisons instead.
enum { MAX_SEARCHED_SCALARS = 8 };

Held *held_new(Lowering *l, const Buffer *buffer)
{
    IrBuilder *b = l->b;
    Held *held = job_make(l->job, Held, .buffer = buffer, .origin = ir_index(b, 0),
                          .spacing = ir_index(b, 1), .copy = ir_index(b, 0),
                          .count = ir_index(b, buffer->tensor->type.lanes));
    for (int d = buffer->tensor->rank - 1; d >= 0; d--) {
        IrValue *extent = ir_binary_int(b, OP_MAX, lower_expr(l, buffer->dimensions[d].extent), 1);
        held->extents[d] = extent;
        held->pitches[d] = held->count;
        if (buffer->is_banked && d == buffer->tensor->rank - 1)
            extent = ir_binary_int(b, OP_OR, extent, 1);
        held->count = ir_mul(b, held->count, extent);
    }
    return held;
}

static IrValue *from_base(Lowering *l, const BufferDimension *dimension, IrValue *index)
{
    return ir_sub(l->b, index, lower_expr(l, dimension->base));
}

IrValue *held_covers(Lowering *l, const Held *held, IrValue *const *indices)
{
    IrBuilder *b = l->b;
    IrValue *covers = ir_int(b, SCALAR_BOOL, 1);
    for (int d = 0; d < held->buffer->tensor->rank; d++) {
        const BufferDimension *dimension = &held->buffer->dimensions[d];
        if (!dimension->base)
            continue;
        IrValue *offset = from_base(l, dimension, indices[d]);
        IrValue *span = ir_binary_int(b, OP_MUL, held->extents[d], dimension->stride);
        covers = ir_binary(b, OP_AND, covers, ir_binary_int(b, OP_GE, offset, 0));
        covers = ir_binary(b, OP_AND, covers, ir_binary(b, OP_LT, offset, span));
    }
    return covers;
}

// The scalar that holds one lane of an access.
static IrValue *locate(Lowering *l, const Held *held, const Expr *access, IrValue *const *indices,
                       int lane)
{
    IrBuilder *b = l->b;
    IrValue *scalar =
        ir_binary_int(b, OP_ADD, ir_mul(b, held->copy, held->count), access->is_view ? 0 : lane);
    for (int d = 0; d < access->args.count; d++) {
        const BufferDimension *dimension = &held->buffer->dimensions[d];
        bool is_along = access->is_view && d == access->view_dimension;
        IrValue *at = ir_binary_int(b, OP_ADD, indices[d], is_along ? lane : 0);
        int64_t extent;
        if (ir_match_int(held->extents[d], &extent) && extent == 1)
            continue;
        if (dimension->base)
            at = ir_binary_int(b, OP_DIV, from_base(l, dimension, at), dimension->stride);
        else
            at = ir_binary(b, OP_MOD, at, held->extents[d]);
        scalar = ir_add(b, scalar, ir_mul(b, at, held->pitches[d]));
    }
    return ir_add(b, held->origin, ir_mul(b, scalar, held->spacing));
}

// The number of scalars to search, or 0 to index them.
static int searched_scalars(const Lowering *l, const Held *held, const IrValue *offset)
{
    const Buffer *buffer = held->buffer;
    int64_t count, extent;
    if (l->setting->target->max_block_threads == 1 || buffer->memory != MEMORY_PRIVATE ||
        offset->op == IR_CONSTANT || !ir_match_int(held->count, &count) ||
        count > MAX_SEARCHED_SCALARS)
        return 0;
    for (int d = 0; d < buffer->tensor->rank; d++)
        if (!buffer->dimensions[d].base && ir_match_int(held->extents[d], &extent) && extent > 1)
            return (int)count;
    return 0;
}

static IrValue *load_scalar(Lowering *l, const Held *held, IrValue *offset)
{
    IrBuilder *b = l->b;
    int count = searched_scalars(l, held, offset);
    IrValue *value = ir_load(b, held->memory, count ? ir_index(b, 0) : offset);
    for (int i = 1; i < count; i++)
        value = ir_select(b, ir_binary_int(b, OP_EQ, offset, i),
                          ir_load(b, held->memory, ir_index(b, i)), value);
    return value;
}

static void store_scalar(Lowering *l, const Held *held, IrValue *offset, IrValue *value)
{
    IrBuilder *b = l->b;
    int count = searched_scalars(l, held, offset);
    if (!count)
        ir_store(b, held->memory, offset, value);
    for (int i = 0; i < count; i++) {
        IrValue *old = ir_load(b, held->memory, ir_index(b, i));
        ir_store(b, held->memory, ir_index(b, i),
                 ir_select(b, ir_binary_int(b, OP_EQ, offset, i), value, old));
    }
}

IrValue *held_load(Lowering *l, const Held *held, const Expr *access, IrValue *const *indices)
{
    IrValue *lanes[MAX_LANES] = {0};
    for (int i = 0; i < access->type.lanes; i++)
        lanes[i] = load_scalar(l, held, locate(l, held, access, indices, i));
    return access->type.lanes == 1 ? lanes[0] : ir_vector(l->b, lanes, access->type.lanes);
}

void held_store(Lowering *l, const Held *held, const Expr *access, IrValue *const *indices,
                IrValue *value)
{
    for (int i = 0; i < access->type.lanes; i++)
        store_scalar(l, held, locate(l, held, access, indices, i), ir_lane_at(l->b, value, i));
}

const Held *holdings_find(const Holdings *holdings, const Tensor *tensor, BufferRole role)
{
    const Held *held = holdings->innermost;
    while (held && (held->buffer->tensor != tensor ||
                    (held->buffer->role != role && held->buffer->role != HOLDS_LIVE_VALUES)))
        held = held->outer;
    return held;
}

static IrValue *load(Lowering *l, const Expr *access, IrValue *const *indices, void *holdings)
{
    const Held *held = holdings_find(holdings, access->tensor, HOLDS_READS);
    return held ? held_load(l, held, access, indices) : NULL;
}

static bool store(Lowering *l, const Expr *access, IrValue *const *indices, IrValue *value,
                  void *holdings)
{
    const Held *held = holdings_find(holdings, access->tensor, HOLDS_WRITES);
    if (held)
        held_store(l, held, access, indices, value);
    return held;
}

void holdings_attach(Lowering *l, Holdings *holdings)
{
    l->storage = (Storage){load, store, holdings};
}
