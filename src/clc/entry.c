// Takes one kernel out of a program, and tells the optimiser what the variant knows of its buffers.

#include <llvm-c/DebugInfo.h>

#include "clc/passes.h"

enum { MASK_BITS = 64 };

// Linking reads only what the exported kernel needs, however many others the program has.
void pick_kernel(Unit *unit)
{
    LLVMModuleRef program = unit_open_bitcode(unit, unit->program.bitcode);
    each_function (function, program)
        if (function_is_kernel(function) && strcmp(value_name(function), unit->kernel->name) != 0)
            LLVMSetLinkage(function, LLVMInternalLinkage);
    unit_link(unit, program);

    unit->body = LLVMGetNamedFunction(
        unit->module, job_format(unit->job, KERNEL_BODY_PREFIX "%s", unit->kernel->name));
    function_force_inline(unit->body);
    // The target's entry takes the stub's place.
    LLVMValueRef stub = LLVMGetNamedFunction(unit->module, unit->kernel->name);
    unit->scope = LLVMGetSubprogram(stub);
    LLVMDeleteFunction(stub);

    each_function (function, unit->module) {
        static const char *const keys[] = {"target-cpu", "target-features"};
        for (size_t i = 0; i < COUNT_OF(keys); i++)
            LLVMRemoveStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, keys[i],
                                             (unsigned)strlen(keys[i]));
    }
}

// LLVM holds that nothing but a `noalias` pointer changes what it points to, not even a barrier.
// Other work-items have the same pointer, so that is wrong of a function that synchronises.
static void distrust_restrict(const Calls *calls)
{
    list_each (function, &calls->functions) {
        if (!(function->does & DOES_SYNCHRONISE))
            continue;
        for (int i = 0; i < (int)LLVMCountParams(function->value); i++)
            attribute_remove(function->value, i, "noalias");
    }
}

void opt_assume_variant(Unit *unit)
{
    Calls calls = calls_analyse(unit);
    distrust_restrict(&calls);
    bool does_synchronise = calls_find(&calls, unit->body)->does & DOES_SYNCHRONISE;
    for (int i = 0; i < unit->kernel->arguments.count; i++) {
        const ClcArgument *argument = &unit->kernel->arguments.items[i];
        uint64_t bit = i < MASK_BITS ? (uint64_t)1 << i : 0;
        if (argument->kind != CLC_ARGUMENT_GLOBAL && argument->kind != CLC_ARGUMENT_CONSTANT)
            continue;
        if (unit->variant->aligned & bit)
            attribute_add(unit->body, i, "align", CLC_ALIGN_BYTES);
        if ((unit->variant->unshared & bit || argument->is_restrict) && !argument->is_volatile &&
            !(argument->may_be_written && does_synchronise))
            attribute_add(unit->body, i, "noalias", 0);
    }
}

LLVMTypeRef entry_argument_type(const Unit *unit, int index)
{
    return unit->kernel->arguments.items[index].kind == CLC_ARGUMENT_LOCAL
               ? unit->i64
               : LLVMTypeOf(LLVMGetParam(unit->body, (unsigned)index));
}

// The mask changes nothing, but shows the optimiser that the offset is small and aligned.
static LLVMValueRef local_pointer(Unit *unit, LLVMValueRef local_memory, LLVMValueRef offset)
{
    LLVMBuilderRef builder = unit->builder;
    LLVMValueRef mask = LLVMConstInt(unit->i64, INT32_MAX & -CLC_ALIGN_BYTES, false);
    offset = LLVMBuildAnd(builder, offset, mask, "");
    LLVMValueRef pointer = LLVMBuildInBoundsGEP2(builder, unit->i8, local_memory, &offset, 1, "");
    return LLVMBuildPointerCast(builder, pointer,
                                LLVMPointerTypeInContext(unit->context, CLC_SPACE_LOCAL), "");
}

void entry_call_body(Unit *unit, LLVMValueRef *arguments, LLVMValueRef local_memory)
{
    int count = unit->kernel->arguments.count;
    for (int i = 0; i < count; i++)
        if (unit->kernel->arguments.items[i].kind == CLC_ARGUMENT_LOCAL)
            arguments[i] = local_pointer(unit, local_memory, arguments[i]);
    LLVMValueRef call = build_direct_call(unit->builder, unit->body, arguments, (unsigned)count);
    for (int i = 0; i < count; i++) {
        LLVMAttributeRef by_value = attribute_get(unit->body, i, "byval");
        if (by_value)
            LLVMAddCallSiteAttribute(call, (unsigned)i + 1, by_value);
    }
    LLVMBuildRetVoid(unit->builder);
    attribute_add(unit->entry, WHOLE_FUNCTION, "nounwind", 0);
    attribute_add(unit->entry, WHOLE_FUNCTION, "convergent", 0);
}
