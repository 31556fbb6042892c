// Gathers a program's functions into one module, and checks what only the whole of it shows.

#include "base/diag.h"
#include "clc/builtins/builtins.h"
#include "clc/division.h"
#include "clc/front_end.h"
#include "clc/passes.h"

// By C99's rule an `inline` function is defined elsewhere, but nobody writes kernels that way.
void compile_source(Unit *unit)
{
    LLVMModuleRef part = unit_open_bitcode(unit, front_end_compile(unit));
    each_function (function, part)
        if (LLVMGetLinkage(function) == LLVMAvailableExternallyLinkage)
            LLVMSetLinkage(function, LLVMLinkOnceODRLinkage);
    unit_link(unit, part);
}

// A permission holds if every part gave it, and a demand if any made it.
void link_objects(Unit *unit)
{
    const uint32_t permissions = CLC_RELAXED_MATH | CLC_FLUSH_TO_ZERO;
    uint32_t of_all = permissions, of_any = 0;
    list_each (binary, &unit->request->binaries) {
        const ClcProgram *part = clc_program_load(unit->job, binary->data, binary->count);
        of_all &= part->flags;
        of_any |= part->flags & ~permissions;
        unit_link(unit, unit_open_bitcode(unit, part->bitcode));
    }
    unit->program.flags |= of_all | of_any;
}

void drop_unused(Unit *unit)
{
    each_function (function, unit->module)
        if (!LLVMIsDeclaration(function) && !function_is_kernel(function))
            LLVMSetLinkage(function, LLVMInternalLinkage);
    each_global (variable, unit->module)
        if (value_name_starts(variable, "llvm.")) // lists of what is `used` or annotated
            LLVMDeleteGlobal(variable);
        else if (!LLVMIsDeclaration(variable))
            LLVMSetLinkage(variable, LLVMInternalLinkage);
    unit_run_llvm(unit, "globaldce");
}

void link_builtins(Unit *unit)
{
    each_function (function, unit->module)
        if (LLVMIsDeclaration(function) && strstr(value_name(function), "sub_group_shuffle"))
            unit->program.flags |= CLC_FREE_SHUFFLES;
    uint32_t flags = unit->program.flags;
    builtins_link(unit->job, unit->module,
                  &(BuiltinOptions){.folder = unit->server->builtins_folder,
                                    .cuda = unit->program.machine == CLC_CUDA,
                                    .relaxed_math = flags & CLC_RELAXED_MATH,
                                    .correct_float_sqrt = flags & CLC_EXACT_DIVIDE});
}

static void check_defined(Unit *unit, LLVMValueRef value)
{
    if (!LLVMIsDeclaration(value) || value_name_starts(value, "llvm.") ||
        value_name_starts(value, "__sx_") || strcmp(value_name(value), "printf") == 0)
        return;
    Values users = value_instruction_users(unit->job, value);
    if (users.count)
        unit_error(unit, users.items[0], "undefined", "'%s' is used, but nothing defines it",
                   value_source_name(unit->job, value));
}

static void check_for_cpu(Unit *unit, LLVMValueRef function)
{
    each_instruction (instruction, function) {
        LLVMValueRef called = LLVMIsACallInst(instruction) ? LLVMGetCalledValue(instruction) : NULL;
        if (called && (LLVMIsAInlineAsm(called) || value_name_starts(called, "llvm.nvvm.")))
            unit_error(unit, instruction, "assembly", "the cpu cannot run a GPU's instructions");
    }
}

void check_program(Unit *unit)
{
    each_function (function, unit->module) {
        check_defined(unit, function);
        if (unit->program.machine == CLC_CPU)
            check_for_cpu(unit, function);
    }
    each_global (variable, unit->module)
        check_defined(unit, variable);
}

static void set_linkage_of_bodies(Unit *unit, LLVMLinkage linkage)
{
    each_function (function, unit->module)
        if (value_name_starts(function, KERNEL_BODY_PREFIX) && !LLVMIsDeclaration(function))
            LLVMSetLinkage(function, linkage);
}

// A kernel does not see its groups by handing a local id to a function that ignores it. Kernels'
// bodies are exported meanwhile, so that they keep their parameters.
static void drop_ignored_arguments(Unit *unit)
{
    set_linkage_of_bodies(unit, LLVMExternalLinkage);
    unit_run_llvm(unit, "deadargelim,function(dce)");
    set_linkage_of_bodies(unit, LLVMInternalLinkage);
}

// Enough to see which arguments are only read, and what strings printf gets.
void opt_tidy(Unit *unit)
{
    if (unit->program.machine == CLC_CPU)
        guard_divisions(unit->builder, unit->module);
    unit_run_llvm(unit, "function(lower-expect,sroa,early-cse,simplifycfg)");
    drop_ignored_arguments(unit);
    // Last, or the call of a body that does nothing would go too.
    unit_run_llvm(unit, "cgscc(function-attrs)");
}
