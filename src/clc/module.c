// Short ways to walk and change an LLVM module.

#include "clc/module.h"

#include <llvm-c/DebugInfo.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdlib.h>

#include "base/diag.h"

enum { MAX_NAMED_ARGUMENTS = 4, MAX_METADATA_ITEMS = 2 };

void module_run_llvm(Job *job, LLVMModuleRef module, LLVMValueRef function,
                     LLVMTargetMachineRef machine, const char *passes)
{
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    // Only where the pass is asked for by name.
    LLVMPassBuilderOptionsSetLoopVectorization(options, false);
    LLVMPassBuilderOptionsSetLoopInterleaving(options, false);
    LLVMErrorRef error = function ? LLVMRunPassesOnFunction(function, passes, machine, options)
                                  : LLVMRunPasses(module, passes, machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error)
        diag_bug(job, "%s", LLVMGetErrorMessage(error));
}

Values instructions_of(Job *job, LLVMValueRef function)
{
    Values all = {0};
    each_instruction (instruction, function)
        list_push(job, &all, instruction);
    return all;
}

const char *value_name(LLVMValueRef value)
{
    size_t length;
    const char *name = LLVMGetValueName2(value, &length);
    return length ? name : "";
}

bool value_name_starts(LLVMValueRef value, const char *prefix)
{
    return strncmp(value_name(value), prefix, strlen(prefix)) == 0;
}

const char *value_source_name(Job *job, LLVMValueRef function)
{
    const char *name = value_name(function);
    if (value_name_starts(function, KERNEL_BODY_PREFIX))
        return name + strlen(KERNEL_BODY_PREFIX);
    if (!value_name_starts(function, "_Z"))
        return name;
    char *plain;
    long length = strtol(name + 2 + (name[2] == 'L'), &plain, 10);
    return length > 0 ? job_format(job, "%.*s", (int)length, plain) : name;
}

Values value_users(Job *job, LLVMValueRef value)
{
    Values users = {0};
    each_linked (use, value ? LLVMGetFirstUse(value) : NULL, LLVMGetNextUse)
        list_push(job, &users, LLVMGetUser(use));
    return users;
}

Values value_instruction_users(Job *job, LLVMValueRef constant)
{
    Values found = {0}, users = value_users(job, constant);
    for (int i = 0; i < users.count; i++) {
        LLVMValueRef user = users.items[i];
        if (LLVMIsAInstruction(user))
            list_push(job, &found, user);
        else if (!LLVMIsAGlobalValue(user))
            each_linked (use, LLVMGetFirstUse(user), LLVMGetNextUse)
                list_push(job, &users, LLVMGetUser(use));
    }
    return found;
}

static unsigned metadata_kind(LLVMValueRef value, const char *kind)
{
    return LLVMGetMDKindIDInContext(value_context(value), kind, (unsigned)strlen(kind));
}

LLVMValueRef value_metadata(LLVMValueRef value, const char *kind)
{
    unsigned wanted = metadata_kind(value, kind);
    if (LLVMIsAInstruction(value))
        return LLVMGetMetadata(value, wanted);
    size_t count;
    LLVMValueRef node = NULL;
    LLVMValueMetadataEntry *entries = LLVMGlobalCopyAllMetadata(value, &count);
    for (unsigned i = 0; i < count; i++)
        if (LLVMValueMetadataEntriesGetKind(entries, i) == wanted)
            node = LLVMMetadataAsValue(value_context(value),
                                       LLVMValueMetadataEntriesGetMetadata(entries, i));
    LLVMDisposeValueMetadataEntries(entries);
    return node;
}

void instruction_set_metadata(LLVMValueRef instruction, const char *kind, const LLVMValueRef *items,
                              unsigned count)
{
    LLVMContextRef context = value_context(instruction);
    LLVMMetadataRef operands[MAX_METADATA_ITEMS];
    for (unsigned i = 0; i < count; i++)
        operands[i] = LLVMValueAsMetadata(items[i]);
    LLVMSetMetadata(instruction, metadata_kind(instruction, kind),
                    LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, operands, count)));
}

void instruction_replace(LLVMValueRef instruction, LLVMValueRef replacement)
{
    LLVMReplaceAllUsesWith(instruction, replacement);
    LLVMInstructionEraseFromParent(instruction);
}

unsigned attribute_kind(const char *name)
{
    return LLVMGetEnumAttributeKindForName(name, strlen(name));
}

LLVMAttributeRef attribute_get(LLVMValueRef function, int place, const char *name)
{
    return LLVMGetEnumAttributeAtIndex(function, (unsigned)(place + 1), attribute_kind(name));
}

void attribute_add(LLVMValueRef function, int place, const char *name, uint64_t value)
{
    LLVMAddAttributeAtIndex(
        function, (unsigned)(place + 1),
        LLVMCreateEnumAttribute(value_context(function), attribute_kind(name), value));
}

void attribute_remove(LLVMValueRef function, int place, const char *name)
{
    LLVMRemoveEnumAttributeAtIndex(function, (unsigned)(place + 1), attribute_kind(name));
}

void attribute_add_text(LLVMValueRef function, const char *key, const char *text)
{
    LLVMAddTargetDependentFunctionAttr(function, key, text);
}

void function_force_inline(LLVMValueRef function)
{
    attribute_remove(function, WHOLE_FUNCTION, "optnone");
    attribute_remove(function, WHOLE_FUNCTION, "noinline");
    attribute_add(function, WHOLE_FUNCTION, "alwaysinline", 0);
}

void function_begin(LLVMBuilderRef builder, LLVMValueRef function)
{
    LLVMPositionBuilderAtEnd(builder,
                             LLVMAppendBasicBlockInContext(value_context(function), function, ""));
    LLVMSetCurrentDebugLocation2(builder, NULL);
}

void function_begin_body(LLVMBuilderRef builder, LLVMValueRef function)
{
    LLVMSetLinkage(function, LLVMInternalLinkage);
    function_force_inline(function);
    function_begin(builder, function);
}

void build_before(LLVMBuilderRef builder, LLVMValueRef instruction)
{
    LLVMPositionBuilderBefore(builder, instruction);
    LLVMSetCurrentDebugLocation2(builder, LLVMInstructionGetDebugLoc(instruction));
}

// The head moves rather than the tail, since the C API cannot change the block that a phi names.
LLVMBasicBlockRef split_before(LLVMBuilderRef builder, LLVMValueRef instruction)
{
    LLVMBasicBlockRef tail = LLVMGetInstructionParent(instruction);
    LLVMBasicBlockRef head = LLVMInsertBasicBlockInContext(value_context(instruction), tail, "");
    for (LLVMUseRef use; (use = LLVMGetFirstUse(LLVMBasicBlockAsValue(tail)));) {
        LLVMValueRef branch = LLVMGetUser(use);
        for (unsigned i = 0; i < LLVMGetNumSuccessors(branch); i++)
            if (LLVMGetSuccessor(branch, i) == tail)
                LLVMSetSuccessor(branch, i, head);
    }
    LLVMPositionBuilderAtEnd(builder, head);
    LLVMSetCurrentDebugLocation2(builder, NULL);
    for (LLVMValueRef moved; (moved = LLVMGetFirstInstruction(tail)) != instruction;) {
        LLVMInstructionRemoveFromParent(moved);
        LLVMInsertIntoBuilder(builder, moved);
    }
    LLVMBuildBr(builder, tail);
    return head;
}

LLVMValueRef build_direct_call(LLVMBuilderRef builder, LLVMValueRef function,
                               LLVMValueRef *arguments, unsigned count)
{
    return LLVMBuildCall2(builder, LLVMGlobalGetValueType(function), function, arguments, count,
                          "");
}

LLVMValueRef build_named_call(LLVMBuilderRef builder, const char *name, LLVMTypeRef result,
                              LLVMValueRef *arguments, unsigned count)
{
    LLVMModuleRef module =
        LLVMGetGlobalParent(LLVMGetBasicBlockParent(LLVMGetInsertBlock(builder)));
    LLVMTypeRef types[MAX_NAMED_ARGUMENTS];
    for (unsigned i = 0; i < count; i++)
        types[i] = LLVMTypeOf(arguments[i]);
    LLVMValueRef function = LLVMGetNamedFunction(module, name);
    if (!function)
        function = LLVMAddFunction(module, name, LLVMFunctionType(result, types, count, false));
    return build_direct_call(builder, function, arguments, count);
}

LLVMValueRef build_byte_offset(LLVMBuilderRef builder, LLVMValueRef pointer, uint64_t bytes)
{
    LLVMContextRef context = value_context(pointer);
    LLVMValueRef offset = LLVMConstInt(LLVMInt64TypeInContext(context), bytes, false);
    return LLVMBuildInBoundsGEP2(builder, LLVMInt8TypeInContext(context), pointer, &offset, 1, "");
}

LLVMValueRef build_fixed_load(LLVMBuilderRef builder, LLVMTypeRef type, LLVMValueRef pointer,
                              uint64_t offset)
{
    LLVMValueRef load =
        LLVMBuildLoad2(builder, type, build_byte_offset(builder, pointer, offset), "");
    instruction_set_metadata(load, "invariant.load", NULL, 0);
    return load;
}
