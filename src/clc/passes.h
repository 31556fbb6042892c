// The passes that pipeline.c puts in order, by the file that has them.

#pragma once

#include "clc/calls.h"

// link.c: from a source or from objects to an executable program

void compile_source(Unit *unit);
void link_objects(Unit *unit);
void drop_unused(Unit *unit);
void link_builtins(Unit *unit);
void check_program(Unit *unit);
void opt_tidy(Unit *unit);

// printf.c

// Starts the names of the functions that write records.
#define PRINT_PREFIX "print."
void lower_printf(Unit *unit);

// describe.c: fills the program's kernels

void describe_kernels(Unit *unit);
// The type of a parameter's value, which for a struct is not the parameter's own.
LLVMTypeRef parameter_type(LLVMValueRef function, int index);
unsigned parameter_alignment(const Unit *unit, LLVMValueRef function, int index);

// shaping.c: what is compiled in of a launch's sizes

void find_shaping_arguments(Unit *unit, ClcKernel *kernel, const Function *function);
// Puts the variant's constants in place of the entry's parameters.
void opt_assume_values(Unit *unit);

// entry.c: from an executable program to one kernel for some launches

void pick_kernel(Unit *unit);
void opt_assume_variant(Unit *unit);
// Ends the entry, where the builder is, with a call of the kernel. `arguments` has each as the
// block has it, but for a struct its address.
void entry_call_body(Unit *unit, LLVMValueRef *arguments, LLVMValueRef local_memory);
// The type of an argument in the block.
LLVMTypeRef entry_argument_type(const Unit *unit, int index);

// placement.c

typedef LLVMValueRef BuildBase(Unit *unit, LLVMValueRef variable);
// Has instructions use base + offset for the variable's address. Returns whether any did.
bool place_variable(Unit *unit, LLVMValueRef variable, BuildBase *build_base, uint64_t offset);

// globals.c

void lower_globals(Unit *unit);

// locals.c: a kernel's `local` variables

bool is_local_variable(LLVMValueRef value);
// Those of the functions that `is_reached` marks.
uint64_t locals_bytes(Unit *unit, const Calls *calls, const bool *is_reached);
// Raises their alignments as far as costs no memory.
void opt_align_locals(Unit *unit);
// A call of the primitive that gives its start.
LLVMValueRef build_local_memory(Unit *unit);
// Puts them at the start of local memory.
void lower_locals(Unit *unit);

// host.c: code for the cpu

void host_choose(Unit *unit);
void lower_host_arguments(Unit *unit);
void lower_host_groups(Unit *unit);
void lower_host_alignment(Unit *unit);
void host_generate(Unit *unit);

// cuda/: PTX

void ptx_choose(Unit *unit);
void lower_ptx_arguments(Unit *unit);
void lower_ptx_calls(Unit *unit);
void opt_merge_groups(Unit *unit);
void lower_ptx_primitives(Unit *unit);
bool has_private_memory(const Unit *unit);
void opt_ptx_registers(Unit *unit);
void opt_ptx(Unit *unit);
void opt_order_wide_loads(Unit *unit);
void opt_loads_in_loops(Unit *unit);
void opt_ptx_prefetch(Unit *unit);
void opt_ptx_addresses(Unit *unit);
void opt_batch_loads(Unit *unit);
void opt_ptx_occupancy(Unit *unit);
void ptx_generate(Unit *unit);

// pipeline.c

// Fills the reply's result.
void answer_request(Unit *unit);
