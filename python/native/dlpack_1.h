// The parts of DLPack 1 that we read, which the older headers that suffice elsewhere lack.

#pragma once

#include <dlpack/dlpack.h>

#define LEGACY_CAPSULE "dltensor"
#define VERSIONED_CAPSULE "dltensor_versioned"
#define EXCHANGE_CAPSULE "dlpack_exchange_api"

enum { KNOWN_MAJOR_VERSION = 1, FLAG_READ_ONLY = 1, FLAG_IS_COPY = 2 };

// DLManagedTensorVersioned
typedef struct {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
    DLTensor tensor;
} VersionedTensor;

// DLPackExchangeAPI. Its functions return 0, or raise.
typedef struct {
    uint32_t major, minor;
    void *older, *allocate, *export_owned, *import_owned;
    int (*view)(void *array, DLTensor *tensor); // may be NULL
    int (*current_stream)(DLDeviceType type, int32_t id, void **stream);
} Exchange;
