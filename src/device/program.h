// Runs a compiled function: evaluates its host code and starts its launches.

#pragma once

#include "device/device.h"
#include "ir/ir.h"

typedef struct Program Program;

// The job owns the program, and must be the one that owns `func`.
const Program *program_load(Job *job, Device *device, const IrFunc *func, const char *source);

// What one call at a time needs, and leaves for the next. The job owns it, and must not outlive
// the program. Threads may run one program at once, each in a frame of its own.
typedef struct ProgramFrame ProgramFrame;
ProgramFrame *program_frame(Job *job, const Program *program);

// One of the kernel's parameters.
typedef struct {
    Address data;           // of a tensor's first element
    const int64_t *strides; // in elements
    Value scalar;
} ProgramArgument;

typedef struct {
    const ProgramArgument *arguments;
    const int64_t *sizes;
    const void *layout; // unless it is NULL, calls that share it have the same sizes and strides
    Queue queue;
    bool never_waits; // on cuda, as in a stream that is being captured
} ProgramCall;

typedef struct {
    size_t workspace_bytes;
    bool has_fault; // an input was outside its declared range, and no output was touched
    int fault_parameter;
    int64_t fault_element; // in row-major order
} ProgramResult;

// Queues the work. It waits for the device only to check declared ranges. Where it may not wait, an
// input outside its range fails the device's queue instead.
ProgramResult program_run(Job *job, ProgramFrame *frame, const ProgramCall *call);

// Whether the frame's latest call was a few launches on the host's cores, and nothing else.
bool program_can_repeat(const ProgramFrame *frame);
// Makes them again, with the tensors of `arguments` unless that is NULL. False if nothing was run.
bool program_repeat(ProgramFrame *frame, const ProgramArgument *arguments);
