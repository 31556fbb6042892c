// Evaluates the IR's pure operations on the host.

#include "device/slots.h"

size_t slot_bytes(const IrValue *value)
{
    return value->space == SPACE_NONE ? (size_t)type_bytes(value->type) : sizeof(Address);
}

// A scalar stands for any lane.
static char *lane_of(const Slots *slots, const IrValue *value, int lane)
{
    ptrdiff_t lane_bytes = value->type.lanes > 1 ? scalars[value->type.scalar].bytes : 0;
    return (char *)slot_of(slots, value) + lane * lane_bytes;
}

static Value load_lane(const Slots *slots, const IrValue *value, int lane)
{
    return value_load(lane_of(slots, value, lane), value->type.scalar);
}

static bool index_overflows(Op op, int64_t x, int64_t y)
{
    int64_t result;
    switch (op) {
    case OP_ADD: return __builtin_add_overflow(x, y, &result);
    case OP_SUB: return __builtin_sub_overflow(x, y, &result);
    case OP_MUL: return __builtin_mul_overflow(x, y, &result);
    case OP_SHL:
        return y >= 0 && (y < 64 ? __builtin_mul_overflow(x, UINT64_C(1) << y, &result) : x != 0);
    default: return false;
    }
}

static Value apply(const Slots *slots, const IrValue *value, Op op, int lane)
{
    Value operands[MAX_OPERANDS] = {0};
    for (int i = 0; i < value->args.count; i++)
        operands[i] = load_lane(slots, value->args.items[i], lane);
    Scalar scalar = value->args.items[0]->type.scalar;
    if (scalar == SCALAR_INDEX && index_overflows(op, operands[0].i, operands[1].i))
        slots->has_overflowed[value->id] = true;
    return value_apply(op, scalar, operands);
}

static Value compute_lane(const Slots *slots, const IrValue *value, int lane)
{
    IrValue *const *args = value->args.items;
    switch (value->op) {
    case IR_MATH: return apply(slots, value, value->math, lane);
    case IR_QUOTIENT: return apply(slots, value, OP_DIV, lane);
    case IR_RESIDUE: return apply(slots, value, OP_MOD, lane);
    case IR_CONVERT:
        return value_convert(load_lane(slots, args[0], lane), args[0]->type.scalar,
                             value->type.scalar);
    case IR_SELECT: return load_lane(slots, args[load_lane(slots, args[0], lane).i ? 1 : 2], lane);
    case IR_VECTOR: return load_lane(slots, args[lane], 0);
    case IR_LANE:
        return load_lane(slots, args[0],
                         (int)((uint64_t)slot_int(slots, args[1]) % (uint64_t)args[0]->type.lanes));
    default: return value->constant;
    }
}

void slot_compute(const Slots *slots, const IrValue *value)
{
    IrValue *const *args = value->args.items;
    bool *has_overflowed = slots->has_overflowed;
    if (value->op == IR_SELECT && args[0]->type.lanes == 1) {
        const IrValue *chosen = args[slot_int(slots, args[0]) ? 1 : 2];
        has_overflowed[value->id] = has_overflowed[args[0]->id] || has_overflowed[chosen->id];
        memcpy(slot_of(slots, value), slot_of(slots, chosen), slot_bytes(value));
        return;
    }

    has_overflowed[value->id] = false;
    list_each (arg, &value->args)
        has_overflowed[value->id] |= has_overflowed[(*arg)->id];
    if (value->op == IR_VIEW) {
        *slot_address(slots, value) = *slot_address(slots, args[0]);
        slot_address(slots, value)->at += (uintptr_t)slot_int(slots, args[1]);
    } else if (value->op == IR_BITCAST) {
        memcpy(slot_of(slots, value), slot_of(slots, args[0]), slot_bytes(value));
    } else {
        for (int lane = 0; lane < value->type.lanes; lane++)
            value_store(lane_of(slots, value, lane), value->type.scalar,
                        compute_lane(slots, value, lane));
    }
}
