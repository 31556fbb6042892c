// Code for the processor that the compiler runs on. cpu/ does the optimising.

#include <llvm-c/DebugInfo.h>

#include "clc/cpu/groups.h"
#include "clc/passes.h"

static LLVMTargetMachineRef new_machine(Unit *unit)
{
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    char *processor = LLVMGetHostCPUName(), *features = LLVMGetHostCPUFeatures();
    LLVMTargetMachineRef machine = unit_new_machine(unit, LLVM_HOST_TRIPLE, processor, features);
    LLVMDisposeMessage(processor);
    LLVMDisposeMessage(features);
    return machine;
}

void host_choose(Unit *unit)
{
    if (!unit->server->cpu)
        unit->server->cpu = new_machine(unit);
    unit_target(unit, unit->server->cpu);
    LLVMStripModuleDebugInfo(unit->module);
}

static LLVMValueRef load_argument(Unit *unit, LLVMValueRef block, int index)
{
    const ClcArgument *argument = &unit->kernel->arguments.items[index];
    if (attribute_get(unit->body, index, "byval"))
        return build_byte_offset(unit->builder, block, argument->offset);
    LLVMValueRef value =
        build_fixed_load(unit->builder, entry_argument_type(unit, index), block, argument->offset);
    // Inlining forgets a parameter's alignment.
    LLVMAttributeRef alignment = attribute_get(unit->body, index, "align");
    if (alignment && argument->kind != CLC_ARGUMENT_LOCAL) {
        LLVMValueRef bytes = LLVMConstInt(unit->i64, LLVMGetEnumAttributeValue(alignment), false);
        instruction_set_metadata(value, "align", &bytes, 1);
    }
    return value;
}

// Makes the function for one work-item that cpu/groups.h describes.
void lower_host_arguments(Unit *unit)
{
    LLVMTypeRef parameters[] = {unit->pointer, unit->pointer, unit->pointer};
    unit->entry = LLVMAddFunction(unit->module, "work.item",
                                  LLVMFunctionType(LLVMVoidTypeInContext(unit->context), parameters,
                                                   COUNT_OF(parameters), false));
    function_begin(unit->builder, unit->entry);
    int count = unit->kernel->arguments.count;
    LLVMValueRef *arguments = job_array(unit->job, LLVMValueRef, (size_t)count);
    for (int i = 0; i < count; i++)
        arguments[i] = load_argument(unit, LLVMGetParam(unit->entry, 0), i);
    entry_call_body(unit, arguments, LLVMGetParam(unit->entry, 2));
}

static void on_phase(void *unit, const char *phase, LLVMModuleRef module)
{
    (void)module;
    unit_end_phase(unit, phase);
}

void lower_host_groups(Unit *unit)
{
    uint32_t flags = unit->program.flags;
    CpuOptions options = {.machine = unit->machine,
                          .kernel_name = unit->kernel->name,
                          .variant = *unit->variant,
                          .local_align = unit->local_align,
                          .most_vector_bytes = flags & CLC_VECTORS_128   ? 16
                                               : flags & CLC_VECTORS_256 ? 32
                                                                         : 0,
                          .is_scalar = flags & (CLC_UNVECTORISED | CLC_UNOPTIMISED),
                          .is_unoptimised = flags & CLC_UNOPTIMISED,
                          .on_phase = on_phase,
                          .observer = unit};
    // With a prefix, since the kernel may have the name of a function that its code calls.
    const char *name = job_format(unit->job, "kernel.%s", unit->kernel->name);
    unit->reply->stack = cpu_make_groups(unit->job, unit->entry, name, &options);
}

// A host's pointer is often aligned less than the vectors that a kernel keeps there. The moves that
// would fault on it are no faster than the others.
void lower_host_alignment(Unit *unit)
{
    unsigned align = attribute_kind("align");
    each_function (function, unit->module) {
        each_instruction (it, function) {
            bool is_access = LLVMIsALoadInst(it) || LLVMIsAStoreInst(it);
            if (is_access && LLVMGetAlignment(it) > sizeof(uint64_t) &&
                !value_metadata(it, "nontemporal"))
                LLVMSetAlignment(it, sizeof(uint64_t));
            for (unsigned i = 0; LLVMIsAIntrinsicInst(it) && i < LLVMGetNumArgOperands(it); i++)
                LLVMRemoveCallSiteEnumAttribute(it, i + 1, align);
        }
    }
}

// Generating code changes the module, so the listing is made from a copy.
void host_generate(Unit *unit)
{
    unit_verify(unit);
    if (unit->request->shows_code)
        unit->reply->code =
            unit_generate(unit, LLVMCloneModule(unit->module), LLVMAssemblyFile).data;
    unit->reply->result = unit_generate(unit, unit->module, LLVMObjectFile);
}
