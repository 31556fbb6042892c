// What the OpenCL API needs of a kind of device. The API has checked every argument, keeps every
// resource alive until the work that uses it is over, and orders the commands.
//
// Work goes into streams, each of which runs in order. One thread at a time puts work in a stream;
// everything else may be called from any thread at any time. No function waits for a stream: the
// API polls, and decides when to spin and when to sleep.
//
// A device that shares the host's memory has no streams. It is given NULL, and does the work before
// it returns.

#pragma once

#include <CL/cl_ext.h>

#include "clprogram/compiler.h"
#include "icd/query.h"

typedef struct Backend Backend;
typedef struct Stream Stream; // a CUstream
typedef struct Fence Fence;   // a place in a stream: a CUevent

// One device. A back end's own record starts with this, and lasts as long as the process.
typedef struct {
    const Backend *backend;
    ClcTarget target;
    cl_device_type type;
    bool is_host; // its memory is the host's
    char name[128];
    const char *vendor;
    cl_uint vendor_id, compute_units, clock_mhz;
    cl_ulong memory_bytes, cache_bytes, local_bytes;
    cl_uint cache_line_bytes;
    cl_uint vector_bytes; // of the widest native vector; 0 where each work-item is scalar
    size_t max_group_size, max_group_sizes[3]; // for every kernel, since variants know the size
    size_t group_private_bytes; // of all work-items together; 0 where there is no such limit
    size_t sub_group_size;
    size_t timer_resolution_ns;
    bool has_error_correction;
    cl_uchar uuid[CL_UUID_SIZE_KHR];
} Hardware;

typedef enum {
    MEMORY_DEVICE, // for the device's kernels and copies
    MEMORY_PINNED, // on the host. Every device copies it at full speed, and kernels can reach it
    MEMORY_SHARED, // SVM: the host and every device reach it at one address, between kernels
} MemoryKind;

// Memory that another API owns.
typedef struct {
    enum { IMPORT_OPAQUE_FD, IMPORT_DMA_BUF, IMPORT_DEVICE_POINTER } kind;
    int descriptor; // the back end's to close, if the import succeeds
    void *address;  // given for IMPORT_DEVICE_POINTER, and otherwise filled in
    size_t bytes;
    bool may_be_read_only, is_read_only; // the first is given, and the second filled in
    void *handle;                        // the back end's own
} Import;

// Where a box of bytes starts, and the distances between its rows and between its slices. A pitch
// is at least what it steps over, and otherwise arbitrary.
typedef struct {
    char *at;
    size_t row_pitch, slice_pitch;
    bool is_pageable; // any memory of the host's. Otherwise it was allocated or imported here
} Box;

// An extent is {bytes in a row, rows, slices}, none of them 0. Rows and slices that are contiguous
// have been merged, so a plain range is {bytes, 1, 1}.
typedef struct {
    Box to, from; // which share no byte
    size_t extent[3];
} Copy;

enum { MAX_PATTERN_BYTES = 128 };

typedef struct {
    Box to;
    size_t extent[3];
    size_t pattern_bytes; // a power of two, which divides a row
    unsigned char pattern[MAX_PATTERN_BYTES];
} Fill;

// All of it is read before the launch returns.
typedef struct {
    const void *entry; // from `load`
    const ClcKernel *kernel;
    const void *block; // of arguments
    const ClcLaunch *record;
    bool may_flush_subnormals;
} Launch;

// Each cl_int is CL_SUCCESS or the error for the user to see.
struct Backend {
    // Returns the number of devices, at most `capacity`. Called once, and should be quick: the
    // loader asks in every OpenCL program.
    int (*list)(Hardware **found, int capacity);
    // May be NULL: the vendor's extensions, and the queries that they add.
    const char *extensions;
    cl_int (*answer)(Hardware *hardware, Query query);
    // Before anything below. Called for every new OpenCL context, by one thread at a time.
    cl_int (*open)(Hardware *hardware);

    // Aligned to CLC_ALIGN_BYTES. Returns NULL when memory is short.
    void *(*allocate)(Hardware *hardware, MemoryKind kind, size_t bytes);
    void (*free)(Hardware *hardware, MemoryKind kind, void *memory, size_t bytes);
    // CL_INVALID_PROPERTY says that the memory is not for this device.
    cl_int (*import)(Hardware *hardware, Import *import);
    void (*release_import)(Hardware *hardware, const Import *import);

    // With a NULL stream, a copy is complete on return, and waits for no other work. With
    // pageable memory it may take the caller's time in any stream, and is called only from a thread
    // that has time to give.
    cl_int (*copy)(Hardware *hardware, Stream *stream, const Copy *copy);
    cl_int (*fill)(Hardware *hardware, Stream *stream, const Fill *fill);

    // As ClcVariantSource has it, with the Hardware for a device. No launch is left when the job is
    // freed.
    void *(*load)(Job *job, void *hardware, const ClcKernel *kernel, const ClcCode *code);
    cl_int (*launch)(Hardware *hardware, Stream *stream, const Launch *launch);

    // The rest are NULL where `is_host`.

    // A stream is idle when it is freed, and its fences are gone.
    cl_int (*new_stream)(Hardware *hardware, Stream **stream);
    void (*free_stream)(Hardware *hardware, Stream *stream);
    // Puts a fence after the work so far. This is on the path of every launch that has an event.
    cl_int (*new_fence)(Hardware *hardware, Stream *stream, bool is_timed, Fence **fence);
    void (*free_fence)(Hardware *hardware, Fence *fence, bool is_timed);
    // Holds the stream's later work until a fence in another of the device's streams is passed.
    cl_int (*follow)(Hardware *hardware, Stream *stream, Fence *fence);
    // CL_COMPLETE once the fence is passed, or with a NULL fence once the stream is idle;
    // CL_RUNNING before that; or an error, after a fault.
    cl_int (*poll)(Hardware *hardware, Stream *stream, Fence *fence);
    // When a timed fence was passed, in nanoseconds of CLOCK_MONOTONIC.
    cl_ulong (*fence_time)(Hardware *hardware, Fence *fence);
};

// platform.c has the table of those in use.
extern const Backend cpu_backend, cuda_backend;
