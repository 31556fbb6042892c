// Short ways to walk and change an LLVM module through its C interface.

#pragma once

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

#include "base/list.h"

typedef LIST(LLVMValueRef) Values;

// In each of these, the body may erase the current item.
#define each_linked(it, first, next)                                                               \
    for (__typeof__(first) it = (first), it##_next; it && (it##_next = next(it), true);            \
         it = it##_next)
#define each_function(it, module)                                                                  \
    each_linked (it, LLVMGetFirstFunction(module), LLVMGetNextFunction)
#define each_global(it, module) each_linked (it, LLVMGetFirstGlobal(module), LLVMGetNextGlobal)
#define each_block(it, function)                                                                   \
    each_linked (it, LLVMGetFirstBasicBlock(function), LLVMGetNextBasicBlock)
#define each_in_block(it, block)                                                                   \
    each_linked (it, LLVMGetFirstInstruction(block), LLVMGetNextInstruction)
#define each_phi(it, block)                                                                        \
    for (LLVMValueRef it = LLVMGetFirstInstruction(block); LLVMIsAPHINode(it);                     \
         it = LLVMGetNextInstruction(it))
#define each_use(it, value)                                                                        \
    for (LLVMUseRef it = LLVMGetFirstUse(value); it; it = LLVMGetNextUse(it))
#define each_instruction(it, function)                                                             \
    each_block (it##_block, function)                                                              \
        each_in_block (it, it##_block)

// LLVM's own passes, which are named as for `opt -passes`, on a function or with NULL on the whole
// module. `machine` may be NULL.
void module_run_llvm(Job *job, LLVMModuleRef module, LLVMValueRef function,
                     LLVMTargetMachineRef machine, const char *passes);
#define INSTCOMBINE "instcombine<no-verify-fixpoint>"

// A snapshot, which stays good while instructions are added.
Values instructions_of(Job *job, LLVMValueRef function);

const char *value_name(LLVMValueRef value);
bool value_name_starts(LLVMValueRef value, const char *prefix);
// As the user wrote it, without Clang's prefix for a kernel's body or the mangling of an overload.
const char *value_source_name(Job *job, LLVMValueRef function);
// A snapshot, so that the uses may be changed. A user appears once for each use. Takes NULL.
Values value_users(Job *job, LLVMValueRef value);
// The instructions that use a constant, directly or through other constants.
Values value_instruction_users(Job *job, LLVMValueRef constant);
// The node of that kind on an instruction, a function or a variable, or NULL.
LLVMValueRef value_metadata(LLVMValueRef value, const char *kind);
void instruction_set_metadata(LLVMValueRef instruction, const char *kind, const LLVMValueRef *items,
                              unsigned count);
void instruction_replace(LLVMValueRef instruction, LLVMValueRef replacement);

static inline LLVMValueRef instruction_function(LLVMValueRef instruction)
{
    return LLVMGetBasicBlockParent(LLVMGetInstructionParent(instruction));
}

static inline LLVMContextRef value_context(LLVMValueRef value)
{
    return LLVMGetTypeContext(LLVMTypeOf(value));
}

static inline unsigned value_space(LLVMValueRef pointer)
{
    return LLVMGetPointerAddressSpace(LLVMTypeOf(pointer));
}

static inline bool function_is_kernel(LLVMValueRef function)
{
    return !LLVMIsDeclaration(function) &&
           LLVMGetFunctionCallConv(function) == LLVMPTXKernelCallConv;
}

// Clang makes each kernel a stub around a plain function, which other kernels may call too.
#define KERNEL_BODY_PREFIX "__clang_ocl_kern_imp_"

// `place` is a parameter's number from 0, or this.
enum { WHOLE_FUNCTION = -2 };
unsigned attribute_kind(const char *name);
LLVMAttributeRef attribute_get(LLVMValueRef function, int place, const char *name);
void attribute_add(LLVMValueRef function, int place, const char *name, uint64_t value);
void attribute_remove(LLVMValueRef function, int place, const char *name);
void attribute_add_text(LLVMValueRef function, const char *key, const char *text);
// Has the function inlined into all of its callers.
void function_force_inline(LLVMValueRef function);
// Starts building a declared function.
void function_begin(LLVMBuilderRef builder, LLVMValueRef function);
// The same, and makes it an internal one that is always inlined.
void function_begin_body(LLVMBuilderRef builder, LLVMValueRef function);

// Builds before an instruction, at its place in the source.
void build_before(LLVMBuilderRef builder, LLVMValueRef instruction);
// Moves what comes before the instruction into a new block, which then branches to the old one.
LLVMBasicBlockRef split_before(LLVMBuilderRef builder, LLVMValueRef instruction);
LLVMValueRef build_direct_call(LLVMBuilderRef builder, LLVMValueRef function,
                               LLVMValueRef *arguments, unsigned count);
// Declares the function if the module lacks it.
LLVMValueRef build_named_call(LLVMBuilderRef builder, const char *name, LLVMTypeRef result,
                              LLVMValueRef *arguments, unsigned count);
#define ARGUMENTS(...) (LLVMValueRef[]){__VA_ARGS__}, COUNT_OF(((LLVMValueRef[]){__VA_ARGS__}))
LLVMValueRef build_byte_offset(LLVMBuilderRef builder, LLVMValueRef pointer, uint64_t bytes);
// Of memory that stays as it is for the whole launch.
LLVMValueRef build_fixed_load(LLVMBuilderRef builder, LLVMTypeRef type, LLVMValueRef pointer,
                              uint64_t offset);
