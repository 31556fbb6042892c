// The backend for ESIMD. A variant is a standalone source, whose `run` takes its own workspace and
// starts its own launches, so there is little to do here.

#pragma once

#include <exception>
#include <type_traits>
#include <utility>

#include "export/support/pointers.h"

static sx_status backend_open(Call *call)
{
    return call->queue ? SX_DONE : call_refuse(SX_WRONG_DEVICE, "the queue is null");
}

static sx_status backend_begin(Call *)
{
    return SX_DONE;
}

static void backend_end(Call *)
{
}

static sx_status backend_clear_faults(Call *)
{
    return SX_DONE;
}

static sx_status backend_launch(Call *, const Launch *, int64_t, void **)
{
    return SX_DONE;
}

// `run` takes the kernel's parameters, and then its sizes.
template <class T> static T esimd_argument(const Call *call, int index, int parameter_count)
{
    if constexpr (std::is_pointer_v<T>) {
        return (T)call->arguments[index];
    } else {
        T value;
        memcpy(&value,
               index < parameter_count ? call->arguments[index]
                                       : &call->sizes[index - parameter_count],
               sizeof value);
        return value;
    }
}

template <class Status, class Queue, class... T, size_t... I>
static sx_status esimd_apply(const Call *call, Status (*run)(Queue &, T...),
                             std::index_sequence<I...>)
{
    const int parameter_count = (int)sizeof...(T) - call->kernel->size_count;
    return (sx_status)run(*(Queue *)call->queue, esimd_argument<T>(call, I, parameter_count)...);
}

template <class Status, class Queue, class... T>
static sx_status esimd_run(const Call *call, Status (*run)(Queue &, T...))
{
    if (call->is_rehearsal)
        return SX_DONE;
    try {
        sx_status status = esimd_apply(call, run, std::index_sequence_for<T...>());
        return call_refuse(status,
                           status == SX_OUT_OF_RANGE   ? "an input is outside its declared range"
                           : status == SX_LACKS_MEMORY ? "there is no room for the workspace"
                                                       : "the sizes are too large");
    } catch (const std::exception &failure) {
        return call_fail(SX_DEVICE_ERROR, "%s", failure.what());
    }
}

static void sx_release(void)
{
}
