// The path of a call: check it, choose a variant of the code, rehearse that to add up its
// workspace, and run it. The choice and the sum follow from the call's key: its device, sizes,
// scalars and alignments. So a call with the key of the one before leaves those steps out, and also
// the check if no tensor has moved, and the host code if that only leads to one launch.

#pragma once

#include <fenv.h>

#include "base/float_mode.h"
#include "export/support/call.h"
#include "export/support/distance.h"

// Running a variant.

static sx_status call_run_body(Call *call, bool is_rehearsal)
{
    call->is_rehearsal = is_rehearsal;
    call->has_launched = false;
    call->repeat.launch = NULL;
    call->used_bytes = call->variant->has_faults ? call->fault_bytes : 0;
    call->most_bytes = call->lasting_bytes = 0;
    return call->variant->run(call);
}

static sx_status call_run_in_workspace(Call *call)
{
    if (call->workspace_bytes && !call->workspace.at && !call->workspace.object)
        return call_fail(SX_LACKS_MEMORY, "there is no room for %zu bytes of workspace",
                         call->workspace_bytes);
    if (call->variant->has_faults && !call->is_captured)
        SX_TRY(backend_clear_faults(call));
    return call_run_body(call, false);
}

static sx_status call_run_variant(Call *call, bool is_measured)
{
    if (call->variant->is_simple)
        return call_run_body(call, false);
    memset(&call->workspace, 0, sizeof call->workspace);
    call->lasting = call->watch.fault_word = call->workspace;
    call->is_filled = false;
    if (!is_measured) {
        SX_TRY(call_run_body(call, true));
        call->workspace_bytes =
            call->most_bytes > call->used_bytes ? call->most_bytes : call->used_bytes;
    }
    SX_TRY(backend_begin(call));
    sx_status status = call_run_in_workspace(call);
    call->is_filled = status == SX_DONE;
    backend_end(call);
    return status;
}

// Choosing one.

// Of the choices that are not among the bits of `tried`. -1 if there is none.
static int call_find_nearest(const Call *call, uint64_t tried)
{
    const Kernel *kernel = call->kernel;
    int nearest = -1;
    int64_t least = 0;
    for (int i = 0; i < kernel->choice_count && (nearest < 0 || least); i++) {
        if (tried >> i & 1)
            continue;
        int64_t distance = call_distance(call->sizes, kernel->choices[i].sizes, kernel->weights,
                                         kernel->size_count);
        if (nearest < 0 || distance < least) {
            nearest = i;
            least = distance;
        }
    }
    return nearest;
}

static inline bool call_may_try_another(sx_status status)
{
    return status == SX_TOO_LARGE || status == SX_LACKS_MEMORY;
}

// Tries the variants that the kernel's tree gives, and then the others in the order of how close
// their sizes are to the call's, by ratio. A choice that a lack of memory has forced is not kept.
static sx_status call_choose(Call *call)
{
    sx_status status = SX_TOO_LARGE;
    bool is_forced = false;
    uint64_t route = call->kernel->choose(call);
    for (uint64_t tried = 0; call_may_try_another(status); route >>= 8) {
        int nearest = route ? (int)(route & 0xFF) - 1 : call_find_nearest(call, tried);
        if (nearest < 0)
            break;
        tried |= UINT64_C(1) << nearest;
        is_forced |= status == SX_LACKS_MEMORY;
        call->variant = call->kernel->choices[nearest].variant;
        status = call_run_variant(call, false);
    }
    if (is_forced)
        call->variant = NULL;
    return status;
}

// Comparing a call with the one before.

// A thread's own for a kernel, with room for the arguments of a repeated launch. It starts as
// zeros.
#define SX_KEPT(parameter_count, size_count, argument_count)                                       \
    struct {                                                                                       \
        Call call;                                                                                 \
        Address tensors[parameter_count];                                                          \
        uint64_t key[3 + (size_count) + 2 * (parameter_count)];                                    \
        void *arguments[(argument_count) + 1];                                                     \
        Number numbers[(argument_count) + 1];                                                      \
    }

typedef struct {
    const Kernel *kernel;
    const void *const *arguments;
    const int64_t *sizes;
    void *queue;
    Call *call; // this and the rest are parts of an SX_KEPT
    Address *tensors;
    uint64_t *key;
    size_t key_bytes;
    void **repeated_arguments;
    Number *repeated_numbers;
} Request;

#define SX_REQUEST(kernel, arguments_, sizes, queue, kept)                                         \
    {                                                                                              \
        &(kernel), arguments_, sizes, queue, &(kept).call, (kept).tensors, (kept).key,             \
            sizeof(kept).key, (kept).arguments, (kept).numbers                                     \
    }

SX_INLINE uintptr_t call_alignment(uintptr_t address)
{
    address |= DEVICE_ALIGN_BYTES;
    return address & -address;
}

// Returns whether any has moved. A store would take the line from the threads that read it.
SX_INLINE bool call_renew_tensors(const Request *r)
{
    bool has_moved = false;
    r->call->skew = 0;
#pragma GCC unroll 16
    for (int i = 0; i < r->kernel->parameter_count; i++) {
        if (r->kernel->scalar_bytes[i])
            continue;
        Address *old = &r->tensors[i], now = backend_locate(r->call, r->arguments[i]);
        if (__builtin_expect(
                now.at == old->at && now.object == old->object && now.bytes == old->bytes, true))
            continue;
        if (call_alignment(now.at) != call_alignment(old->at))
            r->call->variant = NULL;
        *old = now;
        has_moved = true;
    }
    return has_moved;
}

SX_INLINE void call_renew_word(Call *call, uint64_t *word, uint64_t value)
{
    if (__builtin_expect(*word == value, true))
        return;
    *word = value;
    call->variant = NULL;
}

SX_INLINE void call_renew_key(const Request *r)
{
    Call *call = r->call;
    uint64_t *key = r->key;
    call_renew_word(call, key++, (uintptr_t)call->device);
    call_renew_word(call, key++, (uint64_t)call->processors);
    call_renew_word(call, key++, call_alignment(call->skew));
#pragma GCC unroll 16
    for (int i = 0; i < r->kernel->size_count; i++)
        call_renew_word(call, key++, (uint64_t)r->sizes[i]);
#pragma GCC unroll 16
    for (int i = 0; i < r->kernel->parameter_count; i++) {
        int bytes = r->kernel->scalar_bytes[i];
        Number number = {{0, 0}};
        if (bytes) {
            memcpy(&number, r->arguments[i], (size_t)bytes);
            call_renew_word(call, key++, number.words[0]);
        }
        if (bytes > 8)
            call_renew_word(call, key++, number.words[1]);
    }
}

SX_INLINE sx_status call_run(const Request *r)
{
    Call *call = r->call;
    call->queue = r->queue;
    SX_TRY(backend_open(call));
    bool has_moved = call_renew_tensors(r);
    call_renew_key(r);
    call->kernel = r->kernel;
    call->arguments = r->arguments;
    call->sizes = r->sizes;
    call->tensors = r->tensors;
    if (has_moved || !call->variant)
        SX_TRY(r->kernel->check(call));
    Repeat *repeat = &call->repeat;
    if (!call->variant) {
        call->key = r->key;
        call->key_bytes = r->key_bytes;
        repeat->arguments = r->repeated_arguments;
        repeat->numbers = r->repeated_numbers;
        return call_choose(call);
    }
    sx_status status = repeat->launch
                           ? backend_launch(call, repeat->launch, repeat->blocks, repeat->arguments)
                           : call_run_variant(call, true);
    return call_may_try_another(status) ? call_choose(call) : status;
}

SX_INLINE sx_status sx_dispatch(Request r)
{
    // In a shared library, GCC would otherwise ask the loader for these at each use.
    const char **error = &sx_last_error;
    __asm__("" : "+r"(r.call), "+r"(r.tensors), "+r"(r.key), "+r"(error));

    // This thread computes too, and its owner may flush subnormals or round another way.
    femode_t mode;
    bool is_plain = float_mode_is_plain();
    if (!is_plain) {
        fegetmode(&mode);
        fesetmode(FE_DFL_MODE);
    }
    sx_status status = call_run(&r);
    if (!is_plain)
        fesetmode(&mode);
    if (status == SX_DONE)
        *error = "";
    else
        r.call->variant = NULL;
    return status;
}
