// What a variant's printed host code calls. The backend defines SX_MAX_BLOCKS.

#pragma once

#include "export/support/dispatch.h"

static sx_status backend_read_faults(Call *call, uint64_t *word);

SX_INLINE Address call_view(Address buffer, int64_t byte_offset)
{
    buffer.at += (uintptr_t)byte_offset;
    return buffer;
}

SX_INLINE sx_status call_take(Call *call, int64_t count, int element_bytes, bool lasts,
                              Address *part)
{
    if (address_carve(lasts ? call->lasting : call->workspace,
                      lasts ? &call->lasting_bytes : &call->used_bytes, count, element_bytes, part))
        return SX_DONE;
    return call_refuse(SX_TOO_LARGE, "these sizes need 2^63 or more bytes of workspace");
}

static void call_keep_launch(Repeat *repeat, const Launch *launch, int64_t blocks, void **arguments)
{
    repeat->launch = launch;
    repeat->blocks = blocks;
    for (int i = 0; i < launch->argument_count; i++) {
        int bytes = launch->argument_bytes[i];
        repeat->arguments[i] = bytes == ARGUMENT_BUFFER
                                   ? arguments[i]
                                   : memcpy(&repeat->numbers[i], arguments[i], (size_t)bytes);
    }
}

SX_INLINE sx_status call_launch(Call *call, int number, int64_t blocks, void **arguments)
{
    if (blocks > SX_MAX_BLOCKS)
        return call_refuse(SX_TOO_LARGE, "these sizes need more blocks than a launch may have");
    if (call->is_rehearsal)
        return SX_DONE;
    const Launch *launch = &call->variant->launches[number];
    call->repeat.launch = NULL;
    if (call->variant->is_simple && !call->has_launched)
        call_keep_launch(&call->repeat, launch, blocks, arguments);
    call->has_launched = true;
    return backend_launch(call, launch, blocks, arguments);
}

SX_INLINE sx_status call_check_faults(Call *call)
{
    uint64_t word = UINT64_MAX;
    if (call->variant->has_faults && !call->is_captured && !call->is_rehearsal)
        SX_TRY(backend_read_faults(call, &word));
    if (word == UINT64_MAX)
        return SX_DONE;
    return call_fail(SX_OUT_OF_RANGE, "element %llu of '%s' is outside its declared range",
                     (unsigned long long)(word & ((UINT64_C(1) << FAULT_ELEMENT_BITS) - 1)),
                     call->kernel->parameter_names[word >> FAULT_ELEMENT_BITS]);
}
