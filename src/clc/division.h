// Keeps integer division from trapping on the cpu. OpenCL leaves the result open for a zero divisor
// or an overflow, where LLVM would take the division as proof that neither happens.

#pragma once

#include "clc/module.h"

// Of integers. A remainder counts too.
bool is_division(LLVMValueRef value);
LLVMValueRef build_safe_division(LLVMBuilderRef b, LLVMOpcode opcode, LLVMValueRef dividend,
                                 LLVMValueRef divisor);
// It must come before any optimisation.
void guard_divisions(LLVMBuilderRef builder, LLVMModuleRef module);
