// Runs a kernel: checks each call, and finds or compiles the variant of code that serves it.
//
// A variant is the code for one schedule and one set of layouts, and is right for all sizes. A
// call whose shapes and strides were seen lately goes straight to its variant, and allocates
// nothing.

#pragma once

#include "api/binding.h"
#include "device/device.h"

// Where kernels run. The interpreter keeps its tensors in the cpu's memory.
typedef struct {
    Device *device;
    bool is_interpreter;
    DeviceInfo info;
    DLDevice dlpack;
} Place;

// As device_open, and also "interp". The job owns the place.
const Place *place_open(Job *job, const char *name);

// The target to compile for, or NULL for the interpreter. `name` and `arch` may be NULL.
const Target *place_target(Job *job, const Place *place, const char *name, const char *arch);

// Threads share a runner. The job owns it. With a NULL `place` it can only find shapes.
typedef struct Runner Runner;
Runner *runner_new(Job *job, const Spec *spec, const Place *place);

typedef struct {
    const SxArgument *arguments;
    int count;
    Queue queue;
    bool never_waits;
    size_t workspace_bytes; // a result, which a repeated call leaves as it is
    int output;             // these two are for caller_find_shape
    int64_t *shape;
} Call;

// Abandons the job if the call fails. The job keeps nothing of one that succeeds.
void runner_run(Job *job, Runner *runner, Call *call);

// Compiles the code for such calls ahead of the first, and runs nothing.
void runner_compile(Job *job, Runner *runner, const Setting *setting);

// Tries the short way of repeat.h. False if nothing was run.
bool runner_repeat(Runner *runner, const SxArgument *arguments, int count);

// runner_run in steps, for those who have no job. A caller holds what one call at a time needs, and
// is NULL if memory is short.
typedef struct Caller Caller;
Caller *caller_acquire(Runner *runner);
Status caller_run(Caller *caller, Call *call);
// The call holds the arguments before the outputs, whose data is not needed.
Status caller_find_shape(Caller *caller, Call *call);
const char *caller_messages(const Caller *caller);
void caller_release(Caller *caller);
