// What the passes that start loads early share.

#pragma once

#include "clc/cuda/registers.h"

// The kernel's parameter that the address lies in, or NULL.
LLVMValueRef buffer_of(LLVMValueRef address);
// A load from memory that nothing writes during the launch, which one instruction can make.
bool is_fixed_load(const Unit *unit, LLVMValueRef value);
// Whether it is harmless where the kernel would not have done it.
bool can_speculate(LLVMValueRef instruction);

// PTX that LLVM leaves in its place, but moves loads and stores past.
LLVMValueRef build_ptx(Unit *unit, LLVMTypeRef result, const char *text, const char *constraints,
                       LLVMValueRef *arguments, unsigned count);
// Loads as many bytes as `load` does, if `condition` holds. Nothing waits for them until
// replace_load gives them the load's type.
LLVMValueRef build_load_if(Unit *unit, const char *qualifiers, LLVMValueRef load,
                           LLVMValueRef address, LLVMValueRef condition);
// The load is left for a later pass to remove, so that maps may still hold its address.
void replace_load(Unit *unit, LLVMValueRef load, LLVMValueRef words);

static inline LLVMValueRef always(const Unit *unit)
{
    return LLVMConstAllOnes(LLVMInt1TypeInContext(unit->context));
}
