// Finds spreads in the order of the text, and again whenever a store makes a buffer vary.

#include "ir/spread.h"

#include <stdlib.h>

#include "ir/cursor.h"

enum { MAX_STRIDE = 1 << 24 }; // so that a ramp's rise fits 32 bits

static const Spread VARYING = {.kind = SPREAD_VARYING};

static uint64_t low_bits_of(const Spread *spreads, const IrValue *index)
{
    const Spread *spread = &spreads[index->id];
    return spread->kind == SPREAD_RAMP ? spread->low_bits : (uint64_t)ir_multiple_of(index);
}

static Spread ramp(int64_t stride, uint64_t low_bits)
{
    if (llabs(stride) > MAX_STRIDE)
        return VARYING;
    return (Spread){stride ? SPREAD_RAMP : SPREAD_UNIFORM, stride, low_bits & -low_bits};
}

// Of an operation that has a ramp, and nothing that varies, among its operands.
static Spread spread_of_ramps(const Spread *spreads, const IrValue *value)
{
    if (value->op != IR_MATH || value->type.scalar != SCALAR_INDEX)
        return VARYING;
    const IrValue *x = value->args.items[0], *y = list_last(&value->args);
    int64_t x_stride = spreads[x->id].stride, y_stride = spreads[y->id].stride, factor;
    uint64_t x_bits = low_bits_of(spreads, x), y_bits = low_bits_of(spreads, y);
    switch (value->math) {
    case OP_ADD: return ramp(x_stride + y_stride, x_bits | y_bits);
    case OP_SUB: return ramp(x_stride - y_stride, x_bits | y_bits);
    case OP_NEG: return ramp(-x_stride, x_bits);
    case OP_MUL:
        if (!ir_match_int(x_stride ? y : x, &factor) || factor < -MAX_STRIDE || factor > MAX_STRIDE)
            return VARYING;
        return ramp((x_stride + y_stride) * factor, x_bits * y_bits);
    default: return VARYING;
    }
}

static Spread spread_of_loop(const Spread *spreads, const IrValue *loop)
{
    const IrValue *begin = loop->args.items[0], *step = loop->args.items[2];
    if (spreads[begin->id].kind == SPREAD_VARYING || spreads[step->id].kind != SPREAD_UNIFORM)
        return VARYING;
    return ramp(spreads[begin->id].stride,
                low_bits_of(spreads, begin) | low_bits_of(spreads, step));
}

static Spread spread_of(const Spread *spreads, const IrValue *value)
{
    switch (value->op) {
    case IR_LANE_ID: return ramp(1, 0);
    case IR_FOR: return spread_of_loop(spreads, value);
    case IR_ATOMIC: return VARYING;
    case IR_SHUFFLE:
        return spreads[value->args.items[1]->id].kind == SPREAD_UNIFORM ? (Spread){0} : VARYING;
    default: break;
    }
    bool has_ramp = false;
    list_each (arg, &value->args) {
        if (spreads[(*arg)->id].kind == SPREAD_VARYING)
            return VARYING;
        has_ramp |= spreads[(*arg)->id].kind == SPREAD_RAMP;
    }
    return has_ramp ? spread_of_ramps(spreads, value) : (Spread){0};
}

bool spread_diverges(const Spread *spreads, const IrValue *owner)
{
    if (owner->op == IR_IF)
        return spreads[owner->args.items[0]->id].kind != SPREAD_UNIFORM;
    const Spread *index = &spreads[owner->id], *end = &spreads[owner->args.items[1]->id];
    return index->kind == SPREAD_VARYING || end->kind == SPREAD_VARYING ||
           index->stride != end->stride;
}

bool spread_masks(const Spread *spreads, const IrValue *access)
{
    const IrBlock *home = ir_buffer_root(access->args.items[0])->parent;
    for (const IrBlock *block = access->parent; block != home; block = block->owner->parent)
        if (spread_diverges(spreads, block->owner))
            return true;
    return false;
}

int spread_alignment(const Spread *spreads, const IrValue *access)
{
    const IrValue *buffer = access->args.items[0];
    uint64_t bits =
        low_bits_of(spreads, access->args.items[1]) * (uint64_t)type_bytes(buffer->type);
    bits |= (uint64_t)buffer->align_bytes;
    return (int)(bits & -bits);
}

// The private buffer that a store is the first to show to vary, or NULL.
static const IrValue *newly_varying(const Spread *spreads, const IrValue *store)
{
    const IrValue *root = ir_buffer_root(store->args.items[0]);
    if (root->space != SPACE_PRIVATE || spreads[root->id].kind == SPREAD_VARYING)
        return NULL;
    return spreads[store->id].kind == SPREAD_VARYING || spread_masks(spreads, store) ? root : NULL;
}

void spread_find(const IrValue *launch, bool (*needs_vector)(const IrValue *value), Spread *spreads)
{
    for (bool has_news = true; has_news;) {
        has_news = false;
        ir_each_within (value, launch->blocks[0]) {
            if (value->type.lanes > 1 || needs_vector(value))
                spreads[value->id] = VARYING;
            else if (value->op != IR_ALLOC)
                spreads[value->id] = spread_of(spreads, value);
            const IrValue *buffer = value->op == IR_STORE ? newly_varying(spreads, value) : NULL;
            if (buffer) {
                spreads[buffer->id] = VARYING;
                has_news = true;
            }
        }
    }
}
