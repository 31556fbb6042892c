// The path of a call to an exported kernel: check it, choose a variant of the code, rehearse that
// to add up its workspace, and run it. Each target adds the functions named backend_*.

#pragma once

#include <fenv.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "device/work.h"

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
    bool is_simple;     // it needs nothing of the backend but one launch, so no rehearsal either
} Variant;

typedef struct {
    const Variant *variant;
    const int64_t *sizes; // that it was scheduled for; NULL for the last resort
} Choice;

typedef struct {
    const char *const *parameter_names; // ending with NULL
    const int *scalar_bytes;            // by parameter; 0 for a tensor
    const int *weights;                 // of each size, in the distance from a call to a choice
    int size_count;
    sx_status (*check)(Call *call);
    const Choice *choices;
    int choice_count;
} Kernel;

struct Call {
    const Kernel *kernel;
    const void *const *arguments; // each tensor, or the address of each scalar
    const int64_t *sizes;
    Address *tensors; // by parameter
    void *queue;

    void *device, *code; // the backend's
    int64_t processors;
    bool may_wait;  // for the device, to read the fault word
    uintptr_t skew; // bits that some address has, though its Address does not show them

    const Variant *variant;
    bool is_rehearsal;
    size_t used_bytes, most_bytes;
    Address workspace, fault_word;
    size_t lasting_bytes;
    Address lasting;
    bool is_filled; // what lasts is as this call would make it
};

// Fills in `device` and `processors`.
static sx_status backend_open(Call *call);
// A tensor, with the bytes that are known to follow it.
static Address backend_locate(Call *call, const void *tensor);
// Makes the variant ready to launch, and sets `workspace` to `used_bytes` of memory, or leaves it.
static sx_status backend_begin(Call *call);
static void backend_end(Call *call);
static sx_status backend_clear_faults(Call *call);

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

static inline bool call_is_misaligned(const Call *call, Address tensor, unsigned align_bytes)
{
    return (tensor.at | call->skew) % align_bytes != 0;
}

// `spans` holds the tensors that have been checked so far, by parameter. Outputs come last.
static inline sx_status call_check_span(Call *call, Address *spans, int parameter, int64_t count,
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

// Choosing and running a variant.

static sx_status call_run_body(Call *call, bool is_rehearsal)
{
    call->is_rehearsal = is_rehearsal;
    call->used_bytes = call->variant->has_faults ? DEVICE_ALIGN_BYTES : 0;
    call->most_bytes = call->lasting_bytes = 0;
    sx_status status = call->variant->run(call);
    call->used_bytes = call->most_bytes > call->used_bytes ? call->most_bytes : call->used_bytes;
    return status;
}

static sx_status call_run_in_workspace(Call *call)
{
    if (call->used_bytes && !call->workspace.at && !call->workspace.object)
        return call_fail(SX_LACKS_MEMORY, "there is no room for %zu bytes of workspace",
                         call->used_bytes);
    if (call->variant->has_faults && call->may_wait) {
        call->fault_word = call->workspace;
        SX_TRY(backend_clear_faults(call));
    }
    return call_run_body(call, false);
}

static sx_status call_run_variant(Call *call, const Variant *variant)
{
    call->variant = variant;
    memset(&call->workspace, 0, sizeof call->workspace);
    call->lasting = call->workspace;
    call->is_filled = false;
    if (variant->is_simple)
        return call_run_body(call, false);
    SX_TRY(call_run_body(call, true));
    SX_TRY(backend_begin(call));
    sx_status status = call_run_in_workspace(call);
    call->is_filled = status == SX_DONE;
    backend_end(call);
    return status;
}

// A float's bits follow its logarithm closely enough.
static int64_t call_logarithm(int64_t size)
{
    float number = (float)(size + 1);
    int32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static int64_t call_distance(const Call *call, const Choice *choice)
{
    int64_t distance = choice->sizes ? 0 : INT64_MAX;
    for (int i = 0; choice->sizes && i < call->kernel->size_count; i++) {
        int64_t difference = call_logarithm(call->sizes[i]) - call_logarithm(choice->sizes[i]);
        distance += call->kernel->weights[i] * (difference < 0 ? -difference : difference);
    }
    return distance;
}

// Tries the variants in the order of how close their sizes are to the call's, by ratio.
static sx_status call_choose(Call *call)
{
    const Kernel *kernel = call->kernel;
    SX_TRY(backend_open(call));
    for (int i = 0; kernel->parameter_names[i]; i++)
        if (!kernel->scalar_bytes[i])
            call->tensors[i] = backend_locate(call, call->arguments[i]);
    SX_TRY(kernel->check(call));
    sx_status status = SX_TOO_LARGE;
    for (uint64_t tried = 0; status == SX_TOO_LARGE || status == SX_LACKS_MEMORY;) {
        int nearest = -1;
        int64_t least = 0;
        for (int i = 0; i < kernel->choice_count; i++) {
            int64_t distance = call_distance(call, &kernel->choices[i]);
            if (!(tried >> i & 1) && (nearest < 0 || distance < least)) {
                nearest = i;
                least = distance;
            }
        }
        if (nearest < 0)
            break;
        tried |= UINT64_C(1) << nearest;
        status = call_run_variant(call, kernel->choices[nearest].variant);
    }
    return status;
}

// This thread computes too, and its owner may flush subnormals or round another way. Setting the
// mode is slow beside a tiny kernel, so a thread remembers what the default looks like.
static sx_status call_in_plain_mode(Call *call)
{
    static __thread femode_t plain; // No thread runs with all zeros, where any rounding traps.
    femode_t mode;
    memset(&mode, 0, sizeof mode);
    fegetmode(&mode);
    if (memcmp(&mode, &plain, sizeof mode) == 0)
        return call_choose(call);
    fesetmode(FE_DFL_MODE);
    fegetmode(&plain);
    sx_status status = call_choose(call);
    fesetmode(&mode);
    return status;
}

static sx_status sx_dispatch(const Kernel *kernel, const void *const *arguments,
                             const int64_t *sizes, Address *tensors, void *queue)
{
    Call call;
    memset(&call, 0, sizeof call);
    call.kernel = kernel;
    call.arguments = arguments;
    call.sizes = sizes;
    call.tensors = tensors;
    call.queue = queue;
    call.may_wait = true;
    sx_status status = call_in_plain_mode(&call);
    return status == SX_DONE ? call_refuse(SX_DONE, "") : status;
}
