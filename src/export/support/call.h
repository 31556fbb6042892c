// A call to an exported kernel, the tables that describe the kernel, and the checks of its tensors.
// Each target adds the functions named backend_*.

#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "device/work.h"

// For the path of a call that is like the one before, where a kernel's tables become constants.
// The printed code has options of its own, and GCC would otherwise inline nothing into it.
#define SX_INLINE static inline __attribute__((always_inline))

typedef struct Call Call;

typedef struct {
    const char *symbol;
    const void *code; // a function, or an FPGA's circuit
    bool is_circuit;
    int threads, shared_bytes;
    size_t local_bytes;
    bool overlaps;
    const int *argument_bytes;
    int argument_count;
} Launch;

// The code for one schedule. It returns SX_TOO_LARGE for a call that it cannot serve.
typedef struct {
    sx_status (*run)(Call *call);
    bool has_faults;
    const Launch *launches;
    int launch_count;
    const char *source; // in OpenCL C, or NULL
    const char *mark;   // the kernel that only this design's bitstream has, or NULL
    bool is_simple;     // it has one launch, of whole tensors and numbers, and needs no rehearsal
} Variant;

typedef struct {
    const Variant *variant;
    const int64_t *sizes; // that it was scheduled for, or NULL
} Choice;

typedef struct {
    int parameter_count;
    const char *const *parameter_names;
    const int *scalar_bytes; // by parameter; 0 for a tensor
    const int *weights;      // of each size, in the distance from a call to a choice
    int size_count;
    sx_status (*check)(Call *call);
    const Choice *choices;
    int choice_count;
    // Those to try first, from the lowest byte on. They count from 1.
    uint64_t (*choose)(const Call *call);
} Kernel;

typedef struct {
    uint64_t words[2];
} Number;

// The latest launch of a simple variant. Its arguments lie in `numbers` and the call's `tensors`.
typedef struct {
    const Launch *launch; // NULL unless it was all that the call did
    int64_t blocks;
    void **arguments;
    Number *numbers;
} Repeat;

// Each thread has one for each kernel, and keeps it from call to call.
struct Call {
    const Kernel *kernel;
    const void *const *arguments; // each tensor, or the address of each scalar
    const int64_t *sizes;
    Address *tensors; // by parameter
    void *queue;

    void *device, *code; // the backend's
    int64_t processors;
    bool is_captured;   // in a graph, so it cannot wait to read the fault word
    size_t fault_bytes; // that the fault word takes of the workspace
    uintptr_t skew;     // bits that some address has, though its Address does not show them

    const uint64_t *key; // see dispatch.h
    size_t key_bytes;
    const Variant *variant; // between calls, NULL unless it serves the latest key
    size_t workspace_bytes, lasting_bytes;
    Address workspace, lasting;
    Watch watch;
    void *watcher;  // the backend's
    bool is_filled; // what lasts is as this call would make it

    bool is_rehearsal, has_launched;
    size_t used_bytes, most_bytes; // of the workspace, so far
    Repeat repeat;
};

// Fills in `device` and `processors`.
static sx_status backend_open(Call *call);
// A tensor, with the bytes that are known to follow it.
static Address backend_locate(Call *call, const void *tensor);
// Makes the variant ready to launch, and sets `workspace` to `workspace_bytes` of memory, or leaves
// it.
static sx_status backend_begin(Call *call);
static void backend_end(Call *call);
// Sets `watch`, whose fault word is all ones.
static sx_status backend_clear_faults(Call *call);
static sx_status backend_launch(Call *call, const Launch *launch, int64_t blocks, void **arguments);

#define SX_TRY(step)                                                                               \
    do {                                                                                           \
        const sx_status tried = step;                                                              \
        if (tried != SX_DONE)                                                                      \
            return tried;                                                                          \
    } while (0)

static __thread const char *sx_last_error = "";

static inline sx_status call_refuse(sx_status status, const char *why)
{
    sx_last_error = why;
    return status;
}

__attribute__((format(printf, 2, 3))) static sx_status call_fail(sx_status status,
                                                                 const char *format, ...)
{
    static __thread char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    return call_refuse(status, message);
}

// What the printed checks call.

SX_INLINE bool call_is_misaligned(const Call *call, Address tensor, unsigned align_bytes)
{
    return (tensor.at | call->skew) % align_bytes != 0;
}

// `spans` holds the tensors that have been checked so far, by parameter. Outputs come last.
SX_INLINE sx_status call_check_span(Call *call, Address *spans, int parameter, int64_t count,
                                    unsigned element_bytes, bool is_output)
{
    const char *const *names = call->kernel->parameter_names;
    if (count == 0)
        return SX_DONE;
    if (!call->arguments[parameter])
        return call_fail(SX_BAD_TENSOR, "'%s' is null", names[parameter]);
    Address span = call->tensors[parameter];
    if (span.bytes < (size_t)count * element_bytes)
        return call_fail(SX_BAD_TENSOR, "'%s' needs a buffer of %zu bytes in the queue's context",
                         names[parameter], (size_t)count * element_bytes);
    if (span.at % element_bytes)
        return call_fail(SX_BAD_TENSOR, "'%s' is not aligned to its %u-byte elements",
                         names[parameter], element_bytes);
    span.bytes = (size_t)count * element_bytes;
    for (int i = 0; is_output && i < parameter; i++)
        if (spans[i].bytes && spans[i].object == span.object &&
            spans[i].at < span.at + span.bytes && span.at < spans[i].at + spans[i].bytes)
            return call_fail(SX_BAD_TENSOR, "output '%s' shares memory with '%s'", names[parameter],
                             names[i]);
    spans[parameter] = span;
    return SX_DONE;
}
