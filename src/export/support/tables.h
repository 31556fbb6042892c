// Lasting workspace on the cpu: tables that a variant fills from sizes and scalars alone, and keeps
// for the next call that has the same.

#pragma once

#include "export/support/cores.h"

enum { TABLE_SLOTS = 61 };

// Each starts with the key of the call that filled it. Variants that share a slot only lose time.
static _Atomic(char *) kept_tables[TABLE_SLOTS];

static _Atomic(char *) *tables_slot(const Call *call)
{
    return &kept_tables[(uintptr_t)call->variant % TABLE_SLOTS];
}

static sx_status tables_take(Call *call)
{
    // The variant comes first, since it says how long the rest is.
    const size_t head_bytes = sizeof call->variant;
    size_t key_bytes = head_bytes + call->key_bytes;
    key_bytes += -key_bytes % DEVICE_ALIGN_BYTES;

    char *memory = atomic_exchange(tables_slot(call), NULL);
    call->is_filled = memory && memcmp(memory, &call->variant, head_bytes) == 0 &&
                      memcmp(memory + head_bytes, call->key, call->key_bytes) == 0;
    if (!call->is_filled) {
        free(memory);
        if (!(memory = host_alloc(key_bytes + call->lasting_bytes)))
            return call_fail(SX_LACKS_MEMORY, "there is no room for %zu bytes of tables",
                             call->lasting_bytes);
        memcpy(memory, &call->variant, head_bytes);
        memcpy(memory + head_bytes, call->key, call->key_bytes);
    }
    call->lasting = (Address){(uintptr_t)memory + key_bytes, memory, 0};
    return SX_DONE;
}

static void tables_give(const Call *call)
{
    char *memory = call->lasting.object;
    free(memory && call->is_filled ? atomic_exchange(tables_slot(call), memory) : memory);
}

static void tables_release(void)
{
    for (int i = 0; i < TABLE_SLOTS; i++)
        free(atomic_exchange(&kept_tables[i], NULL));
}
