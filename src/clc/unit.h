// One request's way through the compiler: its module, and the runner of its passes.

#pragma once

#include <llvm-c/TargetMachine.h>

#include "base/text.h"
#include "clc/module.h"
#include "clprogram/options.h"
#include "clprogram/request.h"

// What outlives a request.
typedef struct {
    const char *builtins_folder;
    struct FrontEnd *front_end;
    LLVMTargetMachineRef cpu; // NULL until it is first used
} Server;

typedef struct {
    Job *job;
    Server *server;
    const ClcRequest *request;
    ClcReply *reply;
    ClcOptions options;
    ClcProgram program; // that is being made, or specialised

    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTypeRef i8, i32, i64, pointer;
    bool has_error;

    Text phases;
    double phase_started;

    // While a kernel is specialised.
    const ClcKernel *kernel;
    const ClcVariant *variant;
    LLVMTargetMachineRef machine;
    LLVMValueRef body;     // the kernel as the user wrote it, until it is inlined
    LLVMValueRef entry;    // what the device starts
    LLVMMetadataRef scope; // for the entry's lines
    unsigned local_align;  // of local memory, once its variables are placed
} Unit;

typedef struct {
    const char *name;
    void (*run)(Unit *unit);
} Pass;

// The job owns it.
Unit *unit_new(Job *job, Server *server, const ClcRequest *request, ClcReply *reply);

// Times each pass, shows its result if that was asked for, and abandons the job after an error.
void unit_run(Unit *unit, const Pass *passes, size_t count);
// For a pass with phases of its own.
void unit_end_phase(Unit *unit, const char *name);
// Runs LLVM's passes, which are named as for `opt -passes`.
void unit_run_llvm(Unit *unit, const char *pipeline);
void unit_verify(Unit *unit);

// An error in the program, at an instruction, a function or neither. The pass goes on.
void unit_error(Unit *unit, LLVMValueRef at, const char *name, const char *format, ...)
    PRINTF_LIKE(4);

// A function's body is read only if linking the module into another needs it.
LLVMModuleRef unit_open_bitcode(Unit *unit, Bytes bitcode);
// Consumes `part`.
void unit_link(Unit *unit, LLVMModuleRef part);
// Copies the buffer into the job, and disposes of it.
Bytes unit_take_buffer(Unit *unit, LLVMMemoryBufferRef buffer);
Bytes unit_generate(Unit *unit, LLVMModuleRef module, LLVMCodeGenFileType type);
// A machine for `triple`, whose target has been initialised. The caller disposes of it.
LLVMTargetMachineRef unit_new_machine(Unit *unit, const char *triple, const char *processor,
                                      const char *features);
// Makes the module one for that machine, which lays out OpenCL's types as CLC_TRIPLE does.
void unit_target(Unit *unit, LLVMTargetMachineRef machine);

static inline uint64_t unit_bytes_of(const Unit *unit, LLVMTypeRef type)
{
    return LLVMABISizeOfType(LLVMGetModuleDataLayout(unit->module), type);
}

static inline uint64_t round_up(uint64_t value, uint64_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}
