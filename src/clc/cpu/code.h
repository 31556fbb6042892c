// What every pass here needs to read and write LLVM's IR.

#pragma once

#include "base/map.h"
#include "clc/builtins/lanes.h"
#include "clc/cpu/groups.h"
#include "clc/flow.h"

// What the processor's vector unit can do.
typedef struct {
    int bytes, registers;
    bool has_mask_registers; // so that a mask costs next to nothing
    bool has_masked_memory;
    bool has_gathers;
    const char *permutation; // an intrinsic that picks 32-bit lanes by a vector of indices, or NULL
} Simd;

typedef struct {
    Job *job;
    const CpuOptions *options;
    Simd simd;
    LLVMModuleRef module;
    LLVMContextRef context;
    LLVMTargetDataRef layout;
    LLVMBuilderRef builder;
    LLVMTypeRef i1, i8, i32, i64, pointer, nothing;
} Code;

bool uses_sub_groups(LLVMModuleRef module);
Code *code_new(Job *job, LLVMModuleRef module, const CpuOptions *options);

// ---- Reading

bool is_vector(LLVMTypeRef type);
int64_t stored_bytes(const Code *code, LLVMTypeRef type);
int64_t allocated_bytes(const Code *code, LLVMTypeRef type);
// A vector of it is laid out as an array of it is.
bool is_packed(const Code *code, LLVMTypeRef type);
// Of its variables.
int64_t stack_bytes_of(const Code *code, LLVMValueRef function);
unsigned argument_alignment(LLVMValueRef call, int index);

// An address is its base plus, for each of these, index * scale + offset.
typedef struct {
    LLVMValueRef index; // NULL for a constant step
    int64_t scale, offset;
} GepStep;

typedef LIST(GepStep) GepSteps;

GepSteps gep_steps(const Code *code, LLVMValueRef gep);

// Takes the constant steps off the end of an address, and gives their sum.
LLVMValueRef strip_offset(const Code *code, LLVMValueRef pointer, int64_t *offset);

// ---- Writing

LLVMValueRef const_i32(const Code *code, int64_t number);
LLVMValueRef const_i64(const Code *code, int64_t number);

void place_before(const Code *code, LLVMValueRef instruction);
void place_at_end(const Code *code, LLVMBasicBlockRef block);
// At the end of the function that is being written.
LLVMBasicBlockRef new_block(const Code *code);
// In that function's entry block.
LLVMValueRef new_variable(const Code *code, LLVMTypeRef type);
// An internal function that returns nothing, with `model`'s target settings and an entry block, at
// whose end the builder is placed.
LLVMValueRef new_function(const Code *code, const char *name, LLVMTypeRef type, LLVMValueRef model);

LLVMValueRef build_offset(const Code *code, LLVMValueRef pointer, LLVMValueRef bytes);
LLVMValueRef build_load(const Code *code, LLVMTypeRef type, LLVMValueRef pointer, unsigned align);
LLVMValueRef build_store(const Code *code, LLVMValueRef value, LLVMValueRef pointer,
                         unsigned align);
LLVMValueRef build_read(const Code *code, LLVMValueRef variable);
// `types` are those that it is overloaded on, and end with NULL.
LLVMValueRef intrinsic(const Code *code, const char *name, LLVMTypeRef *types);
#define TYPES(...) ((LLVMTypeRef[]){__VA_ARGS__, NULL})

// What is built between these two runs for index = 0, step, ... below `end`, and at least once.
typedef struct {
    LLVMValueRef index, end;
    int64_t step;
    LLVMValueRef goes_on; // may be set to a further condition
} Counter;

Counter loop_begin(const Code *code, LLVMValueRef end, int64_t step);
void loop_end(const Code *code, const Counter *counter);

// Metadata that is one number. `get_note` says whether it is there, and `number` may be NULL.
void set_note(const Code *code, LLVMValueRef instruction, const char *name, int64_t number);
bool get_note(LLVMValueRef value, const char *name, int64_t *number);
// Drops what `restrict` promised, which holds within one work-item only.
void forget_aliasing(const Code *code, LLVMValueRef instruction);

// LLVM's own passes, on a function or with NULL on the module.
void run_passes(const Code *code, LLVMValueRef function, const char *passes);
// Once the scalar code is settled, what a branch skips must stay skipped.
#define SIMPLIFY_CFG "simplifycfg<no-speculate-blocks>"
