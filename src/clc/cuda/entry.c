// The function that CUDA launches. Its parameters are the kernel's arguments and the ClcLaunch, so
// that what is known of each pointer lasts until code is generated.

#include <llvm-c/DebugInfo.h>
#include <sys/param.h>

#include "clc/passes.h"
#include "clprogram/variants.h"

enum { MAX_GROUP_ITEMS = 1024 };

// PTX has few vector parameters, so a vector comes as a struct does.
static bool comes_in_memory(const Unit *unit, int index)
{
    return attribute_get(unit->body, index, "byval") ||
           LLVMGetTypeKind(parameter_type(unit->body, index)) == LLVMVectorTypeKind;
}

static void pass_in_memory(Unit *unit, int index, uint64_t bytes, unsigned alignment)
{
    unsigned kind = LLVMGetEnumAttributeKindForName("byval", strlen("byval"));
    LLVMAddAttributeAtIndex(
        unit->entry, (unsigned)index + 1,
        LLVMCreateTypeAttribute(unit->context, kind, LLVMArrayType2(unit->i8, MAX(bytes, 1))));
    attribute_add(unit->entry, index, "align", alignment);
}

// Moves what is known of a buffer from the body's parameter to the entry's.
static void pass_buffer(Unit *unit, int index, const ClcArgument *argument)
{
    LLVMAttributeRef alignment = attribute_get(unit->body, index, "align");
    if (alignment)
        attribute_add(unit->entry, index, "align", LLVMGetEnumAttributeValue(alignment));
    if (attribute_get(unit->body, index, "noalias"))
        attribute_add(unit->entry, index, "noalias", 0);
    attribute_remove(unit->body, index, "noalias");
    if (!argument->may_be_written)
        attribute_add(unit->entry, index, "readonly", 0);
}

// A sampler is no address, and must not be declared as one.
static LLVMTypeRef type_of_parameter(const Unit *unit, int index)
{
    if (unit->kernel->arguments.items[index].kind == CLC_ARGUMENT_SAMPLER)
        return unit->i64;
    return comes_in_memory(unit, index) ? unit->pointer : entry_argument_type(unit, index);
}

static LLVMValueRef take_argument(Unit *unit, int index)
{
    const ClcArgument *argument = &unit->kernel->arguments.items[index];
    LLVMValueRef parameter = LLVMGetParam(unit->entry, (unsigned)index);
    LLVMTypeRef type = entry_argument_type(unit, index);
    if (argument->kind == CLC_ARGUMENT_SAMPLER)
        return LLVMBuildIntToPtr(unit->builder, parameter, type, "");
    if (argument->kind == CLC_ARGUMENT_GLOBAL || argument->kind == CLC_ARGUMENT_CONSTANT)
        pass_buffer(unit, index, argument);
    if (argument->kind == CLC_ARGUMENT_IMAGE) { // no kernel writes a descriptor
        attribute_add(unit->entry, index, "noalias", 0);
        attribute_add(unit->entry, index, "readonly", 0);
        attribute_add(unit->entry, index, "align", _Alignof(ClcImage));
    }
    if (!comes_in_memory(unit, index))
        return parameter;
    pass_in_memory(unit, index, argument->bytes, parameter_alignment(unit, unit->body, index));
    return type == unit->pointer ? parameter : LLVMBuildLoad2(unit->builder, type, parameter, "");
}

// Knowing the size lets ptxas use as many registers as a group of that size can have, and no more.
static void bound_group(Unit *unit)
{
    const uint32_t *size = unit->variant->local_size;
    if (size[0])
        attribute_add_text(unit->entry, "nvvm.reqntid",
                           job_format(unit->job, "%u,%u,%u", size[0], size[1], size[2]));
    else
        attribute_add_text(unit->entry, "nvvm.maxntid",
                           job_format(unit->job, "%d", MAX_GROUP_ITEMS));
}

static void declare_entry(Unit *unit)
{
    int count = unit->kernel->arguments.count;
    LLVMTypeRef *types = job_array(unit->job, LLVMTypeRef, (size_t)count + 1);
    for (int i = 0; i < count; i++)
        types[i] = type_of_parameter(unit, i);
    types[count] = unit->pointer;
    unit->entry = LLVMAddFunction(
        unit->module, unit->kernel->name,
        LLVMFunctionType(LLVMVoidTypeInContext(unit->context), types, (unsigned)count + 1, false));
    LLVMSetFunctionCallConv(unit->entry, LLVMPTXKernelCallConv);
    pass_in_memory(unit, count, sizeof(ClcLaunch), _Alignof(ClcLaunch));
    bound_group(unit);
}

void lower_ptx_arguments(Unit *unit)
{
    if (clc_has_dynamic_locals(unit->kernel))
        lower_locals(unit);
    declare_entry(unit);
    function_begin(unit->builder, unit->entry);
    if (unit->scope) {
        LLVMSetSubprogram(unit->entry, unit->scope);
        LLVMSetCurrentDebugLocation2(
            unit->builder,
            LLVMDIBuilderCreateDebugLocation(unit->context, LLVMDISubprogramGetLine(unit->scope), 0,
                                             unit->scope, NULL));
    }
    int count = unit->kernel->arguments.count;
    LLVMValueRef *arguments = job_array(unit->job, LLVMValueRef, (size_t)count);
    for (int i = 0; i < count; i++)
        arguments[i] = take_argument(unit, i);
    entry_call_body(unit, arguments, build_local_memory(unit));
}
