// Turns a kernel for one work-item into a function that runs work-groups on the cpu.
//
// The kernel is `void item(ptr block, ptr launch, ptr local_memory)`, in a module that has the
// cpu's triple and data layout, with its built-ins linked. It need not be optimised or inlined:
// that is done here, before and after vectorising, so the module can go straight to code
// generation. It and the functions that it calls may use these primitives:
//
//     ulong __sx_local_id(uint dimension)    The dimension may be a variable. Past 2, these give
//     ulong __sx_group_id(uint dimension)    what OpenCL says: 0 for an id or an offset, and 1
//     ulong __sx_global_id(uint dimension)   for a size or a count
//     ulong __sx_local_size(uint dimension)
//     ulong __sx_group_count(uint dimension)
//     ulong __sx_global_offset(uint dimension)
//     ptr   __sx_launch()                    The kernel's parameters, for the functions that it
//     ptr   __sx_local_memory()              calls
//     void  __sx_barrier()
//     uint  __sx_sub_group_width()           A sub-group is a run of this many linear local ids
//     uint  __sx_sub_group_lane()            The linear local id, modulo the width
//     uint  __sx_sub_group_shuffle(uint value, uint lane)
//     uint  __sx_sub_group_ballot(uint predicate)    A bit for each active lane that gives non-zero
//     void  __sx_sub_group_barrier()
//
// llvm.frameaddress gives an address above all private memory.
// An integer may have any width, and a pointer any address space.

#pragma once

#include <llvm-c/TargetMachine.h>

#include "clprogram/program.h"

typedef struct {
    LLVMTargetMachineRef machine;
    const char *kernel_name; // for messages
    ClcVariant variant;      // knowing the local size matters most
    unsigned local_align;
    int most_vector_bytes; // or 0. A kernel that uses sub-groups gets the widest all the same
    bool is_scalar;        // do not vectorise, unless the kernel's sub-groups need it
    bool is_unoptimised;
    // May be NULL. Called after each phase.
    void (*on_phase)(void *observer, const char *phase, LLVMModuleRef module);
    void *observer;
} CpuOptions;

// Where a variant does not know the local size.
enum { CPU_MAX_GROUP_ITEMS = 4096 };

// Replaces `kernel` with a BlockFunction called `name`, as abi.h describes, and removes what that
// does not use. Says in the job's messages why any part of the kernel was left scalar.
ClcStack cpu_make_groups(Job *job, LLVMValueRef kernel, const char *name,
                         const CpuOptions *options);
