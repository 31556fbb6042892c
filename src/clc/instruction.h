// Questions about one of LLVM's instructions.

#pragma once

#include "clc/module.h"

// 0 for what is no instruction.
LLVMOpcode opcode_of(LLVMValueRef value);
// The name of the function that is called; "" for anything else.
const char *callee_of(LLVMValueRef value);
// Whether that name is `name`, or starts with it and a dot, as an overloaded intrinsic's does.
bool is_call_to(LLVMValueRef value, const char *name);
// A call that only informs the optimiser.
bool is_hint(LLVMValueRef value);
// It gives a value that depends on its operands alone, and does nothing else.
bool is_pure(LLVMValueRef instruction);
// It does more than give a value or choose the next block.
bool has_effect(LLVMValueRef instruction);
// A load or store that is neither volatile nor atomic.
bool is_plain_access(LLVMValueRef instruction);
bool match_integer(LLVMValueRef value, int64_t *number);
// Of a load or a store: which operand is the address, and the type that is moved.
int address_operand(LLVMValueRef access);
LLVMTypeRef accessed_type(LLVMValueRef access);
LLVMValueRef phi_value_from(LLVMValueRef phi, LLVMBasicBlockRef block);
LLVMValueRef first_after_phis(LLVMBasicBlockRef block);
// The address that steps and casts lead from.
LLVMValueRef address_base(LLVMValueRef address);

// The most that the function's live values come to at any point, by the given measure.
int peak_live_size(Job *job, LLVMValueRef function,
                   int (*size_of)(const void *data, LLVMValueRef value), const void *data);
