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

// Writes the next piece of a key, or else returns whether it is there.
static bool tables_match(char **key, const void *piece, size_t bytes, bool writes)
{
    bool is_same = !writes && (!bytes || memcmp(*key, piece, bytes) == 0);
    if (writes && bytes)
        memcpy(*key, piece, bytes);
    *key += bytes;
    return is_same;
}

// The variant comes first, since it says how long the rest is.
static bool tables_match_key(const Call *call, char *key, bool writes)
{
    const Kernel *kernel = call->kernel;
    if (!tables_match(&key, &call->variant, sizeof call->variant, writes) && !writes)
        return false;
    bool is_same =
        tables_match(&key, call->sizes, sizeof(int64_t) * (size_t)kernel->size_count, writes);
    for (int i = 0; i < kernel->parameter_count; i++)
        is_same &= tables_match(&key, call->arguments[i], (size_t)kernel->scalar_bytes[i], writes);
    return is_same;
}

static sx_status tables_take(Call *call)
{
    size_t key_bytes = sizeof call->variant + sizeof(int64_t) * (size_t)call->kernel->size_count;
    for (int i = 0; i < call->kernel->parameter_count; i++)
        key_bytes += (size_t)call->kernel->scalar_bytes[i];
    key_bytes += -key_bytes % DEVICE_ALIGN_BYTES;

    char *memory = atomic_exchange(tables_slot(call), NULL);
    call->is_filled = memory && tables_match_key(call, memory, false);
    if (!call->is_filled) {
        free(memory);
        if (!(memory = host_alloc(key_bytes + call->lasting_bytes)))
            return call_fail(SX_LACKS_MEMORY, "there is no room for %zu bytes of tables",
                             call->lasting_bytes);
        tables_match_key(call, memory, true);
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
