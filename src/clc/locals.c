// Clang makes a kernel's `local` variables global ones. They are laid out by falling alignment, so
// that there are no gaps and their order in the module does not change their total.

#include <stdlib.h>
#include <sys/param.h>

#include "base/diag.h"
#include "clc/passes.h"

static bool is_local(LLVMValueRef variable)
{
    return value_space(variable) == CLC_SPACE_LOCAL && !LLVMIsDeclaration(variable);
}

static uint64_t bytes_of(const Unit *unit, LLVMValueRef variable)
{
    return round_up(unit_bytes_of(unit, LLVMGlobalGetValueType(variable)),
                    LLVMGetAlignment(variable));
}

uint64_t locals_bytes(Unit *unit, const Calls *calls, const bool *is_reached)
{
    uint64_t total = 0;
    each_global (variable, unit->module) {
        Values users =
            is_local(variable) ? value_instruction_users(unit->job, variable) : (Values){0};
        bool is_used = false;
        list_each (user, &users)
            is_used |= is_reached[calls_find(calls, instruction_function(*user))->index];
        total += is_used ? bytes_of(unit, variable) : 0;
    }
    return total;
}

void opt_align_locals(Unit *unit)
{
    each_global (variable, unit->module) {
        uint64_t bytes = is_local(variable) ? bytes_of(unit, variable) : 0;
        unsigned free_alignment = (unsigned)MIN(bytes & -bytes, CLC_ALIGN_BYTES);
        if (free_alignment > LLVMGetAlignment(variable))
            LLVMSetAlignment(variable, free_alignment);
    }
}

typedef struct {
    Unit *unit;
    LLVMValueRef variable;
    uint64_t offset;
} Placement;

static LLVMValueRef build_address(const Placement *placement)
{
    const Unit *unit = placement->unit;
    LLVMValueRef base =
        build_named_call(unit->builder, "__sx_local_memory", unit->pointer, NULL, 0);
    return build_byte_offset(
        unit->builder,
        LLVMBuildPointerCast(unit->builder, base, LLVMTypeOf(placement->variable), ""),
        placement->offset);
}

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
    diag_bug(unit->job, "a constant of opcode %d holds a local variable's address", opcode);
}

// The same value as instructions, if it is a constant that is made from the variable's address.
static LLVMValueRef rebuild(const Placement *placement, LLVMValueRef value)
{
    if (value == placement->variable)
        return build_address(placement);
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

void lower_locals(Unit *unit)
{
    unsigned largest = 0;
    each_global (variable, unit->module)
        largest = MAX(largest, is_local(variable) ? LLVMGetAlignment(variable) : 0);
    uint64_t offset = 0;
    for (unsigned alignment = largest; alignment; alignment /= 2) {
        each_global (variable, unit->module) {
            if (!is_local(variable) || LLVMGetAlignment(variable) != alignment)
                continue;
            Values users = value_instruction_users(unit->job, variable);
            list_each (user, &users)
                place_in(&(Placement){unit, variable, offset}, *user);
            offset += users.count ? bytes_of(unit, variable) : 0;
        }
    }
}
