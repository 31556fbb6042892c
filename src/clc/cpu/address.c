// Narrows addresses to a base and one 32-bit index.
//
//     p[(long)i + j + 1]  ->  (p + sext(i + (int)j)) + 1
//
// Within a small buffer an offset is known from its low 32 bits, so the extensions and wrap-arounds
// in the way that it was written stop mattering. Lanes whose index is linear are then contiguous
// without a check, and the others make one gather where 64-bit addresses would make two.

#include "clc/cpu/item.h"
#include "clc/cpu/shape.h"

enum { DEEPEST_SEARCH = 6, LARGEST_SCALE = 8 };

// An i32, modulo 2^32.
typedef struct {
    const Shapes *shapes;
    LLVMValueRef terms; // NULL for none
    uint32_t constant;
} Sum;

static bool is_narrow(LLVMValueRef value)
{
    return LLVMGetIntTypeWidth(LLVMTypeOf(value)) < 32;
}

// The low 32 bits.
static LLVMValueRef build_low_half(const Code *code, LLVMValueRef value, int depth)
{
    LLVMOpcode opcode = opcode_of(value);
    LLVMBuilderRef b = code->builder;
    if (LLVMTypeOf(value) == code->i64 && depth) {
        switch (opcode) {
        case LLVMZExt:
        case LLVMSExt:
            return LLVMBuildIntCast2(b, LLVMGetOperand(value, 0), code->i32, opcode == LLVMSExt,
                                     "");
        case LLVMAdd:
        case LLVMSub:
        case LLVMMul:
        case LLVMAnd:
        case LLVMXor:
            return LLVMBuildBinOp(b, opcode,
                                  build_low_half(code, LLVMGetOperand(value, 0), depth - 1),
                                  build_low_half(code, LLVMGetOperand(value, 1), depth - 1), "");
        default: break;
        }
    }
    return LLVMBuildIntCast2(b, value, code->i32, true, "");
}

static void add_term(Sum *sum, LLVMValueRef value, uint32_t factor, int depth);

// Returns false for a value that is better left whole.
static bool add_parts(Sum *sum, LLVMValueRef value, uint32_t factor, int depth)
{
    LLVMOpcode opcode = opcode_of(value);
    if (!opcode || opcode == LLVMPHI || !LLVMGetNumOperands(value) || is_narrow(value))
        return false;
    LLVMValueRef first = LLVMGetOperand(value, 0);
    if (opcode == LLVMZExt || opcode == LLVMSExt || opcode == LLVMTrunc) {
        if (!is_narrow(first))
            add_term(sum, first, factor, depth);
        return !is_narrow(first);
    }
    int64_t number = 0, raised;
    bool is_known =
        LLVMIsABinaryOperator(value) && match_integer(LLVMGetOperand(value, 1), &number);
    if (opcode == LLVMAdd || opcode == LLVMSub || (opcode == LLVMOr && LLVMGetIsDisjoint(value))) {
        Shape shape = shape_of(sum->shapes, value);
        bool has_flat_part = shape_is_flat(shape_of(sum->shapes, first)) ||
                             shape_is_flat(shape_of(sum->shapes, LLVMGetOperand(value, 1)));
        if (!is_known && (shape_is_flat(shape) || (shape.kind == SHAPE_VARYING && !has_flat_part)))
            return false;
        add_term(sum, first, factor, depth);
        add_term(sum, LLVMGetOperand(value, 1), opcode == LLVMSub ? -factor : factor, depth);
        return true;
    }
    if (!is_known)
        return false;
    if (opcode == LLVMMul)
        factor *= (uint32_t)number;
    else if (opcode == LLVMShl && (uint64_t)number < 32)
        factor <<= number;
    else if (opcode == LLVMAShr && number > 0 && number <= 32 && opcode_of(first) == LLVMShl &&
             match_integer(LLVMGetOperand(first, 1), &raised) && raised == 32) {
        // LLVM's way to write a sign extension of the low half.
        factor <<= 32 - number;
        first = LLVMGetOperand(first, 0);
    } else if (opcode != LLVMAnd || (uint32_t)number != UINT32_MAX)
        return false;
    add_term(sum, first, factor, depth);
    return true;
}

static void add_term(Sum *sum, LLVMValueRef value, uint32_t factor, int depth)
{
    const Code *code = sum->shapes->code;
    int64_t number;
    if (match_integer(value, &number)) {
        sum->constant += (uint32_t)number * factor;
        return;
    }
    if (depth && add_parts(sum, value, factor, depth - 1))
        return;
    LLVMValueRef term = build_low_half(code, value, DEEPEST_SEARCH / 2);
    if (factor != 1)
        term = LLVMBuildMul(code->builder, term, const_i32(code, factor), "");
    sum->terms = sum->terms ? LLVMBuildAdd(code->builder, sum->terms, term, "") : term;
}

static bool is_in_small_buffer(const Shapes *shapes, LLVMValueRef root)
{
    if (LLVMGetPointerAddressSpace(LLVMTypeOf(root)) == CLC_SPACE_LOCAL)
        return true;
    while (opcode_of(root) == LLVMAddrSpaceCast)
        root = LLVMGetOperand(root, 0);
    if (LLVMIsAArgument(root) || LLVMIsAGlobalVariable(root))
        return true;
    return shapes->code->options->variant.facts & CLC_SMALL_BUFFERS && !LLVMIsConstant(root) &&
           opcode_of(root) != LLVMIntToPtr;
}

// NULL if it cannot be done, or if accesses of that many bytes are contiguous already.
static LLVMValueRef build_narrow_address(const Shapes *shapes, LLVMValueRef pointer, int64_t bytes)
{
    const Code *code = shapes->code;
    Shape shape = shape_of(shapes, pointer);
    if (shape.kind == SHAPE_LINEAR && shape.stride <= bytes)
        return NULL;
    GepSteps steps = {0};
    int64_t offset = 0, scale = LARGEST_SCALE;
    for (; opcode_of(pointer) == LLVMGetElementPtr; pointer = LLVMGetOperand(pointer, 0)) {
        GepSteps own = gep_steps(code, pointer);
        list_each (step, &own) {
            offset = (int64_t)((uint64_t)offset + step->offset);
            while (step->index && step->scale % scale)
                scale /= 2;
            if (step->index)
                list_push(code->job, &steps, *step);
        }
    }
    if (!steps.count || offset < -16 * NEAR_BYTES || offset > 16 * NEAR_BYTES ||
        shape_of(shapes, pointer).kind != SHAPE_LINEAR || !is_in_small_buffer(shapes, pointer))
        return NULL;

    Sum sum = {.shapes = shapes};
    for (int i = steps.count - 1; i >= 0; i--)
        add_term(&sum, steps.items[i].index, (uint32_t)(steps.items[i].scale / scale),
                 DEEPEST_SEARCH);
    // A small constant goes outside, so that neighbouring accesses share the index.
    int64_t constant = (int32_t)sum.constant;
    if (constant > -NEAR_BYTES && constant < NEAR_BYTES)
        offset += constant * scale;
    else
        sum.terms = LLVMBuildAdd(code->builder, sum.terms, const_i32(code, constant), "");
    LLVMTypeRef element = LLVMIntTypeInContext(code->context, 8 * scale);
    LLVMValueRef address = LLVMBuildGEP2(code->builder, element, pointer, &sum.terms, 1, "");
    set_note(code, address, NOTE_IN_RANGE, 0);
    return offset ? build_offset(code, address, const_i64(code, offset)) : address;
}

static bool narrow_operand(const Shapes *shapes, LLVMValueRef user, int index, LLVMValueRef before)
{
    place_before(shapes->code, before);
    int64_t bytes = before == user ? stored_bytes(shapes->code, accessed_type(user)) : INT64_MAX;
    LLVMValueRef address = build_narrow_address(shapes, LLVMGetOperand(user, index), bytes);
    if (address)
        LLVMSetOperand(user, index, address);
    return address;
}

bool narrow_addresses(const Shapes *shapes)
{
    bool has_changed = false;
    Values instructions = instructions_of(shapes->code->job, shapes->flow->function);
    list_each (it, &instructions) {
        LLVMOpcode opcode = opcode_of(*it);
        if (opcode == LLVMLoad || opcode == LLVMStore || opcode == LLVMAtomicRMW)
            has_changed |= narrow_operand(shapes, *it, address_operand(*it), *it);
        // A pointer that a loop advances must start within its buffer, too.
        for (int i = 0; opcode == LLVMPHI && i < LLVMGetNumOperands(*it); i++) {
            LLVMValueRef start = LLVMGetOperand(*it, i);
            if (opcode_of(start) == LLVMGetElementPtr && LLVMIsInBounds(start))
                has_changed |= narrow_operand(shapes, *it, i, start);
        }
    }
    if (has_changed)
        run_passes(shapes->code, shapes->flow->function, "early-cse,dce,lcssa");
    return has_changed;
}
