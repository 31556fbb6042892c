// Atomic operations: one for a whole row where lanes share the address, and none in local memory.

#include "clc/cpu/widen.h"

typedef struct {
    LLVMAtomicRMWBinOp operation;
    LLVMOpcode opcode;     // that applies it, or else
    const char *intrinsic; // this
    const char *reduction; // combines the lanes' operands
    enum { ZERO, ALL_ONES, HIGHEST, LOWEST } identity;
} Atomic;

static const Atomic ATOMICS[] = {
    {LLVMAtomicRMWBinOpAdd, LLVMAdd, NULL, "llvm.vector.reduce.add", ZERO},
    {LLVMAtomicRMWBinOpSub, LLVMSub, NULL, "llvm.vector.reduce.add", ZERO},
    {LLVMAtomicRMWBinOpAnd, LLVMAnd, NULL, "llvm.vector.reduce.and", ALL_ONES},
    {LLVMAtomicRMWBinOpOr, LLVMOr, NULL, "llvm.vector.reduce.or", ZERO},
    {LLVMAtomicRMWBinOpXor, LLVMXor, NULL, "llvm.vector.reduce.xor", ZERO},
    {LLVMAtomicRMWBinOpMax, 0, "llvm.smax", "llvm.vector.reduce.smax", LOWEST},
    {LLVMAtomicRMWBinOpMin, 0, "llvm.smin", "llvm.vector.reduce.smin", HIGHEST},
    {LLVMAtomicRMWBinOpUMax, 0, "llvm.umax", "llvm.vector.reduce.umax", ZERO},
    {LLVMAtomicRMWBinOpUMin, 0, "llvm.umin", "llvm.vector.reduce.umin", ALL_ONES},
};

static const Atomic *atomic_of(LLVMValueRef instruction)
{
    for (size_t i = 0; i < COUNT_OF(ATOMICS); i++)
        if (ATOMICS[i].operation == LLVMGetAtomicRMWBinOp(instruction))
            return &ATOMICS[i];
    return NULL;
}

static LLVMValueRef build_applied(const Code *code, const Atomic *atomic, LLVMValueRef a,
                                  LLVMValueRef b)
{
    if (atomic->opcode)
        return LLVMBuildBinOp(code->builder, atomic->opcode, a, b, "");
    return build_direct_call(
        code->builder, intrinsic(code, atomic->intrinsic, TYPES(LLVMTypeOf(a))), ARGUMENTS(a, b));
}

static LLVMValueRef identity_of(const Atomic *atomic, LLVMTypeRef type)
{
    uint64_t sign = 1ULL << (LLVMGetIntTypeWidth(lane_type(type)) - 1);
    uint64_t values[] = {[ZERO] = 0, [ALL_ONES] = ~0ULL, [HIGHEST] = sign - 1, [LOWEST] = sign};
    return integer_constant(type, (int64_t)values[atomic->identity]);
}

static LLVMValueRef build_shifted(const Widener *w, LLVMValueRef values, LLVMValueRef fill, int by)
{
    int *indices = job_array(w->code->job, int, w->lanes);
    for (int i = 0; i < w->lanes; i++)
        indices[i] = w->lanes + i - by;
    return build_shuffle(w->code, fill, values, indices, w->lanes);
}

// Each lane gets what the memory would have held after the lanes before it.
static LLVMValueRef build_old_values(const Widener *w, const Atomic *atomic, LLVMValueRef old,
                                     LLVMValueRef operands, LLVMValueRef identity)
{
    const Atomic *combining = atomic->opcode == LLVMSub ? &ATOMICS[0] : atomic;
    LLVMValueRef before = build_shifted(w, operands, identity, 1);
    for (int by = 1; by < w->lanes; by *= 2)
        before = build_applied(w->code, combining, before, build_shifted(w, before, identity, by));
    return build_applied(w->code, atomic, build_broadcast(w, old), before);
}

LLVMValueRef widen_atomic(Widener *w, LLVMValueRef instruction, int row, LLVMValueRef mask)
{
    const Code *code = w->code;
    const Atomic *atomic = atomic_of(instruction);
    LLVMValueRef pointer = LLVMGetOperand(instruction, 0);
    Shape shape = shape_of(w->shapes, pointer);
    if (!atomic || !shape_is_flat(shape))
        return widen_lane_by_lane(w, instruction, row, mask);

    LLVMValueRef operands = wide_of(w, LLVMGetOperand(instruction, 1), row);
    LLVMTypeRef type = LLVMTypeOf(operands);
    LLVMValueRef identity = identity_of(atomic, type), address = scalar_of(w, pointer, row);
    operands = build_blend(w, mask, operands, identity);
    if (mask && shape.by_row)
        address = LLVMBuildSelect(
            code->builder, build_any(w, mask), address,
            LLVMBuildPointerCast(code->builder, w->spare, LLVMTypeOf(address), ""), "");
    LLVMValueRef total = build_direct_call(
        code->builder, intrinsic(code, atomic->reduction, TYPES(type)), ARGUMENTS(operands));
    LLVMValueRef old =
        LLVMBuildAtomicRMW(code->builder, atomic->operation, address, total,
                           LLVMGetOrdering(instruction), LLVMIsAtomicSingleThread(instruction));
    return LLVMGetFirstUse(instruction) ? build_old_values(w, atomic, old, operands, identity)
                                        : NULL;
}

// NULL if it is left as it is.
static LLVMValueRef build_unlocked(const Code *code, LLVMValueRef instruction)
{
    LLVMBuilderRef b = code->builder;
    bool is_conditional = opcode_of(instruction) == LLVMAtomicCmpXchg;
    const Atomic *atomic = is_conditional ? NULL : atomic_of(instruction);
    if (!is_conditional && !atomic && LLVMGetAtomicRMWBinOp(instruction) != LLVMAtomicRMWBinOpXchg)
        return NULL;
    LLVMValueRef address = LLVMGetOperand(instruction, 0), value = LLVMGetOperand(instruction, 1);
    LLVMValueRef old = LLVMBuildLoad2(b, LLVMTypeOf(value), address, ""), result = old;
    if (is_conditional) {
        LLVMValueRef is_equal = LLVMBuildICmp(b, LLVMIntEQ, old, value, "");
        value = LLVMBuildSelect(b, is_equal, LLVMGetOperand(instruction, 2), old, "");
        result = LLVMBuildInsertValue(b, LLVMGetPoison(LLVMTypeOf(instruction)), old, 0, "");
        result = LLVMBuildInsertValue(b, result, is_equal, 1, "");
    } else if (atomic) {
        value = build_applied(code, atomic, old, value);
    }
    LLVMBuildStore(b, value, address);
    return result;
}

void lower_local_atomics(const Code *code, LLVMValueRef function)
{
    Values instructions = instructions_of(code->job, function);
    list_each (it, &instructions) {
        if ((opcode_of(*it) != LLVMAtomicRMW && opcode_of(*it) != LLVMAtomicCmpXchg) ||
            (value_space(LLVMGetOperand(*it, 0)) != CLC_SPACE_LOCAL &&
             !LLVMIsAtomicSingleThread(*it)))
            continue;
        place_before(code, *it);
        LLVMValueRef result = build_unlocked(code, *it);
        if (result)
            instruction_replace(*it, result);
    }
}
