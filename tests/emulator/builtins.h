// What translated kernels are compiled against: CUDA's keywords and built-ins, and the functions
// that stand for PTX instructions.

#pragma once

#include <math.h>
#include <stdint.h>

// A module exports one of these as NAME_kernel for each kernel.
typedef struct {
    const char *name;
    void (*run)(void **arguments);
    int max_threads; // 0 where the source does not say
    int cluster_blocks;
} EmulatedKernel;

typedef struct {
    unsigned x;
} EmulatedIndex;

extern EmulatedIndex threadIdx, blockIdx, blockDim, gridDim;
extern unsigned char (*emulated_shared)[];

void emulate_barrier(unsigned id, int threads, int waits); // 0 threads for the whole block
void emulate_cluster_sync(void);
void emulate_warp_sync(unsigned mask);
uint32_t emulate_shuffle(unsigned mask, uint32_t value, int lane);
int emulate_any(unsigned mask, int holds);
int emulate_elect(unsigned mask);
void emulate_await_launch(void);
void emulate_failed_assertion(const char *condition);
uint32_t emulate_shared_address(const void *memory);

void emulate_mbarrier_init(uint32_t address, int count);
void emulate_mbarrier_arrive(uint32_t address, int expected_bytes);
int emulate_mbarrier_wait(uint32_t address, unsigned parity);
// `source` is the map's address and then the coordinates.
void emulate_tile_load(const char *opcode, uint32_t destination, const uint64_t *source,
                       int source_count, uint32_t mbarrier);
void emulate_copy(uint32_t destination, const void *source, unsigned bytes, unsigned valid_bytes);
void emulate_copy_arrive(uint32_t mbarrier);
void emulate_copy_wait(void);

void emulate_mma_fence(void);
// `operands` are those after the accumulators, of which `a_count` give a.
void emulate_mma(const char *opcode, void *const *accumulators, int accumulator_count,
                 const int64_t *operands, int operand_count, int a_count);
void emulate_mma_commit(void);
void emulate_mma_wait(unsigned groups_left);
void emulate_load_words(uint32_t *const *words, uint32_t address);
// `words` are four of a and two of b.
void emulate_warp_mma(const char *opcode, void *const *d, void *const *c, const uint32_t *words);
void emulate_mma_f64(void *const *d, int d_count, const double *a, const double *b, int b_count,
                     const double *c);

float emulate_widen(uint16_t bits, int exponent_bits);
uint16_t emulate_narrow(float number, int exponent_bits);

// PTX's min and max drop a NaN, and put -0 below +0.
static inline double emulate_min(double x, double y)
{
    return x < y || y != y || (x == y && signbit(x)) ? x : y;
}

static inline double emulate_max(double x, double y)
{
    return -emulate_min(-x, -y);
}

// The sum, the lesser or the greater of each signed 16-bit half.
static inline uint32_t emulate_pair(uint32_t a, uint32_t b, char operation)
{
    uint32_t result = 0;
    for (int shift = 0; shift < 32; shift += 16) {
        int16_t x = (int16_t)(a >> shift), y = (int16_t)(b >> shift);
        int half = operation == '+' ? x + y : (operation == '<') == (x < y) ? x : y;
        result |= (uint32_t)(uint16_t)half << shift;
    }
    return result;
}

static inline int64_t emulate_truncate(double x, double low, double high)
{
    return x != x ? 0 : (int64_t)(x < low ? low : x > high ? high : x);
}

#ifdef EMULATED_KERNEL
#define __global__ static
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __cluster_dims__(blocks)
#define __shared__
#define sx_shared (*emulated_shared)

#define __syncthreads() emulate_barrier(0, 0, 1)
#define __syncwarp() emulate_warp_sync(~0u)
#define __threadfence() ((void)0) // one thread runs at a time
#define __threadfence_system __threadfence
#define __any_sync emulate_any
#define __shfl_sync emulate_shuffle
#define __cvta_generic_to_shared emulate_shared_address
#define assert(condition) ((condition) ? (void)0 : emulate_failed_assertion(#condition))

// Fibers take turns only where they wait.
#define EXCHANGE(at, update)                                                                       \
    ({                                                                                             \
        __typeof__(*(at)) old = *(at);                                                             \
        *(at) = (update);                                                                          \
        old;                                                                                       \
    })
#define __umul64hi(x, y) ((unsigned long long)((unsigned __int128)(x) * (y) >> 64))
#define atomicAdd(at, x) EXCHANGE(at, old + (x))
#define atomicInc(at, last) EXCHANGE(at, old < (last) ? old + 1 : 0)
#define atomicOr(at, x) EXCHANGE(at, old | (x))
#define atomicMin(at, x) EXCHANGE(at, (x) < old ? (x) : old)
#define atomicMax(at, x) EXCHANGE(at, (x) > old ? (x) : old)
#endif
