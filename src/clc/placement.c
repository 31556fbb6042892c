// Gives a variable an address that is known only at run time. LLVM folds a variable's address into
// constants, so those must become instructions.

#include "base/diag.h"
#include "clc/passes.h"

typedef struct {
    Unit *unit;
    LLVMValueRef variable;
    BuildBase *build_base;
    uint64_t offset;
} Placement;

static LLVMValueRef build_like(Unit *unit, LLVMValueRef constant, LLVMValueRef *operands, int count)
{
    LLVMBuilderRef builder = unit->builder;
    LLVMTypeRef type = LLVMTypeOf(constant);
    if (!LLVMIsAConstantExpr(constant)) {
        LLVMValueRef whole = LLVMGetPoison(type);
        for (unsigned i = 0; i < (unsigned)count; i++)
            whole = LLVMIsAConstantVector(constant)
                        ? LLVMBuildInsertElement(builder, whole, operands[i],
                                                 LLVMConstInt(unit->i32, i, false), "")
                        : LLVMBuildInsertValue(builder, whole, operands[i], i, "");
        return whole;
    }
    LLVMOpcode opcode = LLVMGetConstOpcode(constant);
    if (opcode == LLVMGetElementPtr)
        return LLVMBuildGEPWithNoWrapFlags(builder, LLVMGetGEPSourceElementType(constant),
                                           operands[0], operands + 1, (unsigned)count - 1, "",
                                           LLVMGEPGetNoWrapFlags(constant));
    if (count == 1)
        return LLVMBuildCast(builder, opcode, operands[0], type, "");
    if (opcode == LLVMAdd || opcode == LLVMSub || opcode == LLVMXor)
        return LLVMBuildBinOp(builder, opcode, operands[0], operands[1], "");
    diag_bug(unit->job, "a constant of opcode %d holds a variable's address", opcode);
}

// The same value as instructions, if it is a constant that is made from the variable's address.
static LLVMValueRef rebuild(const Placement *placement, LLVMValueRef value)
{
    if (value == placement->variable)
        return build_byte_offset(placement->unit->builder,
                                 placement->build_base(placement->unit, value), placement->offset);
    if (!LLVMIsAConstant(value) || LLVMIsAGlobalValue(value))
        return value;
    int count = LLVMGetNumOperands(value);
    LLVMValueRef *operands = job_array(placement->unit->job, LLVMValueRef, (size_t)count);
    bool has_changed = false;
    for (unsigned i = 0; i < (unsigned)count; i++) {
        operands[i] = rebuild(placement, LLVMGetOperand(value, i));
        has_changed |= operands[i] != LLVMGetOperand(value, i);
    }
    return has_changed ? build_like(placement->unit, value, operands, count) : value;
}

// A phi's operands are built in the first block, which comes before every edge, and once each,
// since two edges from one block must bring the same value.
static void place_in(const Placement *placement, LLVMValueRef user)
{
    LLVMBasicBlockRef first = LLVMGetFirstBasicBlock(instruction_function(user));
    build_before(placement->unit->builder,
                 LLVMIsAPHINode(user) ? LLVMGetBasicBlockTerminator(first) : user);
    unsigned count = (unsigned)LLVMGetNumOperands(user);
    for (unsigned i = 0; i < count; i++) {
        LLVMValueRef old = LLVMGetOperand(user, i), new = rebuild(placement, old);
        for (unsigned k = i; new != old &&k < count; k++)
            if (LLVMGetOperand(user, k) == old)
                LLVMSetOperand(user, k, new);
    }
}

bool place_variable(Unit *unit, LLVMValueRef variable, BuildBase *build_base, uint64_t offset)
{
    Values users = value_instruction_users(unit->job, variable);
    list_each (user, &users)
        place_in(&(Placement){unit, variable, build_base, offset}, *user);
    return users.count;
}
