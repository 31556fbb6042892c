// The bytes behind a buffer and its sub-buffers and images, in the memories of a context's devices.
//
// Each memory holds at most one replica, at an address that never changes. Which replicas are up to
// date is known for each range of bytes, so devices can write different sub-buffers at once.

#pragma once

#include "icd/platform.h"

typedef struct Storage Storage;

// ACCESS_WRITE alone promises to write every byte, so that nothing is fetched.
typedef enum {
    ACCESS_READ = 1,
    ACCESS_WRITE = 2,
    ACCESS_UPDATE = ACCESS_READ | ACCESS_WRITE
} Access;

// Returns NULL when memory is short. The context must outlive it.
Storage *storage_new(cl_context context, size_t bytes);
void storage_free(Storage *storage);

// Each of these gives a new storage its contents in memory that it does not own: the host's, that
// which all devices share, or another API's, on the first of `devices` that takes it.
void storage_adopt(Storage *storage, void *host_memory);
void storage_adopt_shared(Storage *storage, void *shared_memory);
cl_int storage_import(Storage *storage, const Devices *devices, Import import);
// The device that imported it, or NULL.
cl_device_id storage_importer(const Storage *storage);
bool storage_is_shared(const Storage *storage);
// Whether it was imported from an owner that allows no writes.
bool storage_is_read_only(const Storage *storage);

// Makes the replica if need be. Returns NULL when memory is short.
char *storage_address(Storage *storage, cl_device_id device);
// Readies a range of that replica for an access. What it must fetch has arrived on return.
cl_int storage_acquire(Storage *storage, cl_device_id device, size_t offset, size_t bytes,
                       Access access);
