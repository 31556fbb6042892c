// A stand-in for libcuda.so.1 and NVRTC, which runs generated CUDA on the host. A test selects it
// by putting its folder in LD_LIBRARY_PATH, and then finds one small sm_90 GPU.
//
// The source is translated to C, inline PTX included, and each thread is a fiber. Where hardware
// has a choice, the emulator takes the one most likely to show a mistake: a thread runs as far
// ahead as it can, fresh memory is poisoned, and asynchronous work is done as late as possible.
// It says nothing of speed, registers or memory fences.

#pragma once

#include <ucontext.h>

#include "base/job.h"
#include "builtins.h"
#include "device/cuda_api.h"

#define DECLARE(name, suffix, parameters) int name##suffix parameters;
CUDA_DRIVER_FUNCTIONS(DECLARE)
NVRTC_FUNCTIONS(DECLARE)

enum {
    CU_ERROR_INVALID_VALUE = 1,
    CU_ERROR_INVALID_IMAGE = 200,
    CU_ERROR_INVALID_CONTEXT = 201,
    CU_ERROR_NOT_FOUND = 500,
    CU_ERROR_LAUNCH_FAILED = 719,
};

enum {
    WARP_LANES = 32,
    MAX_BLOCK_THREADS = 1024,
    MAX_CLUSTER_BLOCKS = 8,
    MAX_SHARED_BYTES = 227 << 10,
    DEVICE_BYTES = 1 << 30,
    POISON = 0xFF, // a NaN in every floating-point type
};

// translate.c

const char *translate_cuda(Job *job, const char *source);

// memory.c

// Poisoned, aligned to `alignment`, and ending as near to a guard page as that allows.
void *guarded_alloc(size_t bytes, size_t alignment);
bool guarded_free(void *memory);
bool guarded_holds(const void *memory, size_t bytes);
// Whether the slack on both sides of each allocation is still poison.
bool guarded_are_intact(void);
size_t guarded_total_bytes(void);

// threads.c

typedef struct Thread Thread;
typedef struct Block Block;

// Where threads meet. One that has exited no longer counts.
typedef struct {
    int members, arrived;
    unsigned openings;
    const char *instruction;
    void (*action)(Thread *lanes); // runs once for a warp, when all have arrived
    Thread *lanes;
} Gate;

enum { MAX_PENDING_MMAS = 64, BLOCK_BARRIERS = 16 };

typedef struct {
    const char *opcode;
    void *accumulators;
    int accumulator_count;
    uint64_t descriptors[2]; // the first is 0 where `words` stand for it
    uint32_t words[4];
    bool accumulates, is_transposed[2];
    int sign;
    unsigned group;
} Mma;

typedef struct {
    Mma pending[MAX_PENDING_MMAS];
    int count;
    unsigned committed_groups;
    bool is_fenced;
} MmaQueue;

typedef struct {
    ucontext_t start;
    bool is_new;
    void *place[5]; // where it stopped
} Fiber;

struct Thread {
    Fiber fiber;
    Block *block;
    Gate *warp;
    int index;
    bool has_exited;
    const char *awaited; // it sleeps in this instruction while *watched == seen
    const unsigned *watched;
    unsigned seen;
    void *offer; // its operands, in an instruction that a warp does together
    MmaQueue mmas;
    unsigned copies_in_flight;
};

typedef struct {
    unsigned phase;
    int expected, pending, pending_bytes;
} Mbarrier;

struct Block {
    unsigned index;
    unsigned char *shared;
    Gate barriers[BLOCK_BARRIERS], warps[MAX_BLOCK_THREADS / WARP_LANES];
    Mbarrier mbarriers[MAX_SHARED_BYTES / sizeof(uint64_t)]; // by their places in `shared`
};

typedef struct {
    const EmulatedKernel *kernel;
    void **arguments;
    int blocks, threads, shared_bytes;
    bool overlaps;
} Launch;

// Runs one launch at a time. Returns NULL, or what went wrong.
const char *launch_run(const Launch *launch);

// The rest is for code that runs in a launch.
extern Thread *self;
extern Block *gpu_block; // the one that is running
_Noreturn void launch_fail(const char *format, ...) PRINTF_LIKE(1);
void thread_await(const char *instruction, const unsigned *watched);
void thread_await_stall(void); // until no other thread can go on
void warp_meet(const char *instruction, void *offer, void (*action)(Thread *lanes));

unsigned char *shared_bytes_at(uint32_t address, size_t count);

// The 128-byte swizzle: each line's 16-byte chunks are permuted by the line's place among eight.
static inline uint32_t swizzle(uint32_t address)
{
    return address ^ (address >> 3 & 0x70);
}

// copies.c

// Completes the oldest copies in flight, up to one that tells an mbarrier. False if there is none.
bool copies_land_one(void);
// Returns how many were in flight.
int copies_cancel(void);
