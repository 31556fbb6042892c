// Divisions that cannot trap.

#include "clc/division.h"

#include "clc/builtins/lanes.h"

bool is_division(LLVMValueRef value)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(value);
    return opcode == LLVMSDiv || opcode == LLVMSRem || opcode == LLVMUDiv || opcode == LLVMURem;
}

LLVMValueRef build_safe_division(LLVMBuilderRef b, LLVMOpcode opcode, LLVMValueRef dividend,
                                 LLVMValueRef divisor)
{

    LLVMTypeRef type = LLVMTypeOf(divisor);
    LLVMValueRef one = integer_constant(type, 1);
    divisor = LLVMIsConstant(divisor) ? divisor : LLVMBuildFreeze(b, divisor, "");
    if (opcode == LLVMUDiv || opcode == LLVMURem) {
        LLVMValueRef safe = LLVMBuildSelect(b, LLVMBuildIsNull(b, divisor, ""), one, divisor, "");
        return LLVMBuildBinOp(b, opcode, dividend, safe, "");
    }
    // The lowest number overflows when divided by -1, so 1 stands in for both 0 and -1.
    LLVMValueRef is_unsafe =
        LLVMBuildICmp(b, LLVMIntULE, LLVMBuildAdd(b, divisor, one, ""), one, "");
    LLVMValueRef safe = LLVMBuildSelect(b, is_unsafe, one, divisor, "");
    LLVMValueRef result = LLVMBuildBinOp(b, opcode, dividend, safe, "");
    return opcode == LLVMSRem
               ? result
               : LLVMBuildSelect(b, is_unsafe, LLVMBuildNeg(b, result, ""), result, "");
}

static bool is_safe_divisor(LLVMValueRef divisor)
{
    return LLVMGetIntTypeWidth(lane_type(LLVMTypeOf(divisor))) > 64 ||
           (LLVMIsAConstantInt(divisor) && LLVMConstIntGetSExtValue(divisor) > 0);
}

void guard_divisions(LLVMBuilderRef builder, LLVMModuleRef module)
{
    each_function (function, module) {
        each_instruction (it, function) {
            if (!is_division(it) || is_safe_divisor(LLVMGetOperand(it, 1)))
                continue;
            build_before(builder, it);
            instruction_replace(it,
                                build_safe_division(builder, LLVMGetInstructionOpcode(it),
                                                    LLVMGetOperand(it, 0), LLVMGetOperand(it, 1)));
        }
    }
}
