// A GPU's loads and stores add a constant to their address for nothing, so accesses that differ by
// a constant should share the rest:
//
//     p[zext((k + 1) * 496 + column)]    ->    (p + sext(k * 496 + column))[496]
//
// LLVM does this only where it can prove that nothing wraps, which unsigned indices and unrolled
// loops hide. In a small buffer no proof is needed. An index that is in bounds, less a small
// constant, fits in 32 signed bits, so arithmetic modulo 2^32 gives it exactly.

#include <stdlib.h>

#include "clc/passes.h"

enum { MAX_DEPTH = 6, MAX_CONSTANT = INT32_MAX - CLC_SMALL_BUFFER_BYTES };

typedef struct {
    LLVMValueRef variable; // NULL for zero
    uint32_t constant;
} Sum;

static Sum add(Unit *unit, Sum a, Sum b)
{
    LLVMValueRef both =
        a.variable && b.variable ? LLVMBuildAdd(unit->builder, a.variable, b.variable, "") : NULL;
    return (Sum){both ?: a.variable ?: b.variable, a.constant + b.constant};
}

static Sum scale(Unit *unit, Sum sum, uint32_t factor)
{
    LLVMValueRef by = LLVMConstInt(unit->i32, factor, false);
    return (Sum){sum.variable ? LLVMBuildMul(unit->builder, sum.variable, by, "") : NULL,
                 sum.constant * factor};
}

// What it builds and does not use is left for a later pass to remove.
static Sum split(Unit *unit, LLVMValueRef value, int depth)
{
    if (LLVMIsAConstantInt(value))
        return (Sum){NULL, (uint32_t)LLVMConstIntGetZExtValue(value)};
    if (!LLVMIsABinaryOperator(value) || depth == MAX_DEPTH)
        return (Sum){value, 0};
    LLVMOpcode opcode = LLVMGetInstructionOpcode(value);
    bool is_sum =
        opcode == LLVMAdd || opcode == LLVMSub || (opcode == LLVMOr && LLVMGetIsDisjoint(value));
    bool is_scaled =
        (opcode == LLVMMul || opcode == LLVMShl) && LLVMIsAConstantInt(LLVMGetOperand(value, 1));
    if (!is_sum && !is_scaled)
        return (Sum){value, 0};
    Sum a = split(unit, LLVMGetOperand(value, 0), depth + 1);
    Sum b = split(unit, LLVMGetOperand(value, 1), depth + 1);
    if (!a.constant && (is_scaled || !b.constant))
        return (Sum){value, 0};
    if (is_scaled)
        return scale(unit, a, opcode == LLVMMul ? b.constant : 1u << b.constant % 32);
    return add(unit, a, opcode == LLVMSub ? scale(unit, b, UINT32_MAX) : b);
}

static void split_address(Unit *unit, LLVMValueRef address)
{
    if (LLVMGetNumOperands(address) != 2 || !LLVMIsInBounds(address) ||
        (value_space(address) != CLC_SPACE_LOCAL && !(unit->variant->facts & CLC_SMALL_BUFFERS)))
        return;
    LLVMValueRef wide = LLVMGetOperand(address, 1);
    if ((!LLVMIsASExtInst(wide) && !LLVMIsAZExtInst(wide)) ||
        LLVMTypeOf(LLVMGetOperand(wide, 0)) != unit->i32)
        return;
    LLVMBuilderRef builder = unit->builder;
    build_before(builder, address);
    Sum index = split(unit, LLVMGetOperand(wide, 0), 0);
    int64_t constant = (int32_t)index.constant;
    if (!index.variable || llabs(constant) > MAX_CONSTANT)
        return;
    // Also without a constant, so that it is the same as its neighbours' variable part.
    LLVMValueRef steps[] = {LLVMBuildSExt(builder, index.variable, unit->i64, ""),
                            LLVMConstInt(unit->i64, (uint64_t)constant, true)};
    LLVMValueRef moved = LLVMGetOperand(address, 0);
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        moved =
            LLVMBuildGEP2(builder, LLVMGetGEPSourceElementType(address), moved, &steps[i], 1, "");
    instruction_replace(address, moved);
}

void opt_ptx_addresses(Unit *unit)
{
    if (unit->program.flags & CLC_UNOPTIMISED)
        return;
    each_function (function, unit->module)
        each_instruction (it, function)
            if (LLVMIsAGetElementPtrInst(it))
                split_address(unit, it);
    unit_run_llvm(unit, "function(dce,early-cse)");
}
