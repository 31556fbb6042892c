// The shape of each operation's result.
//
// A linear value is computed once, for lane 0, even when that lane is idle. So a rule may call a
// result linear only if it is so for any operands of the given shapes, overflow included.

#include <sys/param.h>

#include "clc/cpu/item.h"
#include "clc/cpu/shape.h"

static const Shape VARYING = {.kind = SHAPE_VARYING};

static Shape linear(int64_t stride, int zeros)
{
    return (Shape){.kind = SHAPE_LINEAR, .stride = stride, .zeros = MIN(zeros, MOST_ZEROS)};
}

// With `stride` in place of its own, and no longer certain.
static Shape likely(Shape shape, int64_t stride)
{
    return shape.kind == SHAPE_VARYING ? VARYING : (Shape){.kind = SHAPE_LIKELY, .stride = stride};
}

static Shape sum(Shape a, Shape b, int64_t b_factor)
{
    if (a.kind == SHAPE_VARYING || b.kind == SHAPE_VARYING)
        return VARYING;
    int64_t stride = (int64_t)((uint64_t)a.stride + (uint64_t)b.stride * b_factor);
    if (a.kind != SHAPE_LINEAR || b.kind != SHAPE_LINEAR)
        return likely(a, stride);
    return linear(stride, MIN(a.zeros, b.zeros + __builtin_ctzll(b_factor | 1 << MOST_ZEROS)));
}

Shape shape_either(Shape a, Shape b)
{
    if (a.kind == SHAPE_UNSEEN || b.kind == SHAPE_UNSEEN)
        return a.kind == SHAPE_UNSEEN ? b : a;
    Shape shape = VARYING;
    if (a.kind == SHAPE_LINEAR && b.kind == SHAPE_LINEAR && a.stride == b.stride)
        shape = linear(a.stride, MIN(a.zeros, b.zeros));
    else if (b.kind != SHAPE_VARYING && (a.stride == b.stride || !a.stride || !b.stride))
        shape = likely(a, a.stride ? a.stride : b.stride);
    shape.by_row = a.by_row || b.by_row;
    return shape;
}

// A choice between two uniform values, lane by lane, is seldom the same for all.
Shape shape_blended(Shape a, Shape b)
{
    Shape either = shape_either(a, b);
    Shape shape = either.stride ? likely(either, either.stride) : VARYING;
    shape.by_row = either.by_row;
    return shape;
}

// The number of low bits that hold all differences between lanes, if no carry can leave them.
// Otherwise more than any value has.
static int lane_bits(const Shapes *shapes, Shape shape)
{
    enum { UNBOUNDED = 128 };
    if (shape.kind != SHAPE_LINEAR || shape.stride < 0 || shape.stride >> MOST_ZEROS)
        return UNBOUNDED;
    int64_t span = shape.stride * (shapes->tile.lanes - 1);
    int bits = span ? 64 - __builtin_clzll(span) : 0;
    return bits <= shape.zeros ? bits : UNBOUNDED;
}

static int width_of(LLVMValueRef value)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    return LLVMGetTypeKind(type) == LLVMIntegerTypeKind ? (int)LLVMGetIntTypeWidth(type) : 64;
}

// The lanes are neither far apart nor on both sides of a wrap-around, signed or not.
static bool cannot_wrap(const Shapes *shapes, LLVMValueRef value, Shape shape)
{
    return lane_bits(shapes, shape) < width_of(value);
}

typedef struct {
    const Shapes *shapes;
    LLVMValueRef instruction;
    Shape a, b;    // of the first two operands
    int bits;      // lane_bits of the first
    bool is_known; // the second is the constant `number`
    int64_t number;
} Operands;

static Shape shape_of_and(const Operands *o)
{
    if (o->is_known && o->bits <= MOST_ZEROS) {
        int64_t low = (1 << o->bits) - 1;
        int zeros = MAX(o->a.zeros, o->b.zeros);
        if ((o->number & low) == low)
            return linear(o->a.stride, o->number >> o->bits ? zeros : MOST_ZEROS);
        if ((o->number & low) == 0)
            return linear(0, zeros);
    }
    // A small mask makes lanes repeat; one that clears low bits makes them alike.
    if (o->is_known &&
        (!(o->number & 1) || (uint64_t)o->number + 1 < (uint64_t)o->shapes->tile.lanes))
        return o->b.zeros >= __builtin_ctz(o->shapes->tile.lanes) ? likely(o->a, 0) : VARYING;
    return shape_blended(o->a, o->b);
}

static Shape shape_of_or(const Operands *o)
{
    bool is_or = opcode_of(o->instruction) == LLVMOr;
    if (is_or && LLVMGetIsDisjoint(o->instruction))
        return sum(o->a, o->b, 1);
    if (!is_or && o->is_known && o->number == -1)
        return sum(o->b, o->a, -1);
    if (shape_is_flat(o->b) && o->b.zeros >= o->bits)
        return sum(o->a, o->b, 1);
    if (o->is_known && o->b.zeros < __builtin_ctz(o->shapes->tile.lanes))
        return VARYING;
    return shape_blended(o->a, o->b);
}

static Shape shape_of_right_shift(const Operands *o)
{
    if (!shape_is_flat(o->b))
        return VARYING;
    if (!o->is_known || o->number < 0 || o->number >= 63)
        return likely(o->a, 0);
    bool is_exact = cannot_wrap(o->shapes, o->instruction, o->a);
    int zeros = o->a.zeros > o->number ? o->a.zeros - (int)o->number : 0;
    if (is_exact && o->bits <= o->number)
        return linear(0, zeros);
    int64_t stride = o->a.stride / (1LL << o->number);
    if (stride * (1LL << o->number) == o->a.stride)
        return is_exact ? linear(stride, zeros) : likely(o->a, stride);
    return !stride && o->a.stride > 0 && (1LL << o->number) / o->a.stride >= o->shapes->tile.lanes
               ? likely(o->a, 0)
               : VARYING;
}

static Shape shape_of_division(const Operands *o)
{
    LLVMOpcode opcode = opcode_of(o->instruction);
    bool is_remainder = opcode == LLVMURem || opcode == LLVMSRem;
    if (!shape_is_flat(o->b) || (o->is_known && o->number < o->shapes->tile.lanes))
        return VARYING;
    if ((opcode == LLVMUDiv || opcode == LLVMURem) && o->is_known && o->b.zeros >= o->bits)
        return is_remainder ? linear(o->a.stride, o->bits) : linear(0, 0);
    return likely(o->a, is_remainder ? o->a.stride : 0);
}

static Shape shape_of_comparison(const Operands *o)
{
    // All lanes of an aligned run are on one side of an aligned bound.
    LLVMIntPredicate p = LLVMGetICmpPredicate(o->instruction);
    int zeros = o->b.zeros;
    if (p == LLVMIntUGT || p == LLVMIntSGT || p == LLVMIntULE || p == LLVMIntSLE)
        zeros = o->is_known ? __builtin_ctzll(((uint64_t)o->number + 1) | 1 << MOST_ZEROS) : 0;
    if (p != LLVMIntEQ && p != LLVMIntNE && shape_is_flat(o->b) && zeros >= o->bits &&
        cannot_wrap(o->shapes, LLVMGetOperand(o->instruction, 0), o->a))
        return linear(0, 0);
    return (Shape){.kind = SHAPE_VARYING,
                   .is_smooth = o->a.kind != SHAPE_VARYING && o->b.kind != SHAPE_VARYING};
}

static Shape shape_of_gep(const Shapes *shapes, LLVMValueRef gep, Shape base)
{
    GepSteps steps = gep_steps(shapes->code, gep);
    list_each (step, &steps) {
        if (!step->index)
            continue;
        Shape index = shape_of(shapes, step->index);
        bool is_in_range = get_note(gep, NOTE_IN_RANGE, NULL) && index.stride > -NEAR_BYTES &&
                           index.stride < NEAR_BYTES;
        if (width_of(step->index) != 64 && !is_in_range && !cannot_wrap(shapes, step->index, index))
            index = likely(index, index.stride);
        base = sum(base, index, step->scale);
    }
    base.zeros = 0;
    return base;
}

static Shape shape_of_product(const Operands *o)
{
    bool is_shift = opcode_of(o->instruction) == LLVMShl;
    if (!o->is_known || (is_shift && (uint64_t)o->number >= 64))
        return o->a.kind != SHAPE_VARYING && o->b.kind != SHAPE_VARYING && !o->a.stride &&
                       !o->b.stride
                   ? likely(o->a, 0)
                   : VARYING;
    return sum(linear(0, MOST_ZEROS), o->a, is_shift ? (int64_t)(1ULL << o->number) : o->number);
}

// For an integer or a pointer with operands that are not all flat.
static Shape shape_of_index(const Operands *o)
{
    LLVMValueRef instruction = o->instruction, first = LLVMGetOperand(instruction, 0);
    switch (opcode_of(instruction)) {
    case LLVMAdd: return sum(o->a, o->b, 1);
    case LLVMSub: return sum(o->a, o->b, -1);
    case LLVMMul:
    case LLVMShl: return shape_of_product(o);
    case LLVMAnd: return shape_of_and(o);
    case LLVMOr:
    case LLVMXor: return shape_of_or(o);
    case LLVMLShr:
    case LLVMAShr: return shape_of_right_shift(o);
    case LLVMUDiv:
    case LLVMSDiv:
    case LLVMURem:
    case LLVMSRem: return shape_of_division(o);
    case LLVMZExt:
    case LLVMSExt: return cannot_wrap(o->shapes, first, o->a) ? o->a : likely(o->a, o->a.stride);
    case LLVMIntToPtr: return width_of(first) == 64 ? o->a : VARYING;
    case LLVMTrunc:
    case LLVMPtrToInt:
    case LLVMAddrSpaceCast:
    case LLVMFreeze: return o->a;
    case LLVMGetElementPtr: return shape_of_gep(o->shapes, instruction, o->a);
    case LLVMSelect: {
        Shape otherwise = shape_of(o->shapes, LLVMGetOperand(instruction, 2));
        return shape_is_flat(o->a) ? shape_either(o->b, otherwise) : shape_blended(o->b, otherwise);
    }
    default: {
        bool is_bound =
            is_call_to(instruction, "llvm.smin") || is_call_to(instruction, "llvm.smax") ||
            is_call_to(instruction, "llvm.umin") || is_call_to(instruction, "llvm.umax");
        return is_bound ? shape_blended(o->a, o->b) : VARYING;
    }
    }
}

static int zeros_of_flat(const Operands *o)
{
    switch (opcode_of(o->instruction)) {
    case LLVMAdd:
    case LLVMSub:
    case LLVMOr:
    case LLVMXor: return MIN(o->a.zeros, o->b.zeros);
    case LLVMMul: return o->a.zeros + o->b.zeros;
    case LLVMShl: return o->a.zeros + (o->is_known ? (int)(o->number & 63) : 0);
    case LLVMAnd: return MAX(o->a.zeros, o->b.zeros);
    case LLVMTrunc:
    case LLVMZExt:
    case LLVMSExt: return o->a.zeros;
    default: return 0;
    }
}

// Strides are kept sign-extended from the width of their type.
static Shape wrap_stride(Shape shape, int width)
{
    int unused = 64 - width;
    shape.stride = (int64_t)((uint64_t)shape.stride << unused) >> unused;
    return shape;
}

static Shape shape_of_pure(const Shapes *shapes, LLVMValueRef instruction)
{
    Operands o = {.shapes = shapes, .instruction = instruction};
    bool is_flat = true, by_row = false, is_smooth = true;
    int count = LLVMGetNumOperands(instruction);
    for (int i = 0; i < count; i++) {
        Shape shape = shape_of(shapes, LLVMGetOperand(instruction, i));
        is_flat &= shape_is_flat(shape);
        is_smooth &= shape_is_flat(shape) || shape.is_smooth;
        by_row |= shape.by_row;
        if (i < 2)
            *(i ? &o.b : &o.a) = shape;
    }
    o.is_known = count > 1 && match_integer(LLVMGetOperand(instruction, 1), &o.number);
    o.bits = lane_bits(shapes, o.a);

    LLVMTypeRef type = LLVMTypeOf(instruction);
    LLVMTypeKind kind = LLVMGetTypeKind(type);
    int width = width_of(instruction);
    Shape shape = VARYING;
    if (is_flat)
        shape = linear(0, zeros_of_flat(&o));
    else if (type == shapes->code->i1 && opcode_of(instruction) == LLVMICmp)
        shape = shape_of_comparison(&o);
    else if (type == shapes->code->i1)
        shape.is_smooth = is_smooth;
    else if (kind == LLVMPointerTypeKind || (kind == LLVMIntegerTypeKind && width <= 64))
        shape = wrap_stride(shape_of_index(&o), width);
    shape.by_row = by_row;
    return shape;
}

static Shape shape_of_load(const Shapes *shapes, LLVMValueRef load)
{
    Shape address = shape_of(shapes, LLVMGetOperand(load, 0)), shape = VARYING;
    int64_t stride;
    if (shape_is_flat(address))
        shape = linear(0, 0);
    else if (address.kind == SHAPE_LINEAR && get_note(load, NOTE_LINEAR, &stride))
        shape = linear(stride, 0);
    else if (get_note(load, NOTE_LIKELY, &stride))
        shape = likely(linear(0, 0), stride);
    // Work-items that run at different times can see different values there.
    bool may_change = !is_plain_access(load) && shapes->tile.kind == ROWS_WHOLE_GROUP;
    shape.by_row = address.by_row || may_change;
    return shape;
}

Shape shape_of_result(const Shapes *shapes, LLVMValueRef instruction)
{
    if (opcode_of(instruction) == LLVMLoad)
        return shape_of_load(shapes, instruction);
    if (is_pure(instruction))
        return shape_of_pure(shapes, instruction);
    Shape shape = VARYING;
    if (is_call_to(instruction, SUB_GROUP_BALLOT) ||
        (is_call_to(instruction, SUB_GROUP_SHUFFLE) &&
         shape_is_flat(shape_of(shapes, LLVMGetOperand(instruction, 1)))))
        shape = linear(0, 0);
    shape.by_row = shapes->tile.kind != ROWS_ONE;
    return shape;
}
