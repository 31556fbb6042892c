// Kernels for test_emulator.c. Most are right if `flaw` is 0, and else make one kind of mistake.

#define SX_KERNEL extern "C" __global__
#define HELPER static __device__ __forceinline__

typedef unsigned u32;
typedef unsigned long long u64;
typedef struct __attribute__((aligned(16))) { u32 at[4]; } u32x4;
typedef struct __attribute__((aligned(64))) { u64 opaque[16]; } Map;

HELPER u32 *shared(void)
{
    extern __shared__ __attribute__((aligned(1024))) unsigned char sx_shared[];
    return (u32 *)sx_shared;
}

HELPER void start_barrier(u32 barrier, u32 arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(barrier), "r"(arrivals));
}

HELPER void await_barrier(u32 barrier)
{
    asm volatile("{.reg .pred done; poll: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], 0;"
                 "@!done bra poll;}" :: "r"(barrier) : "memory");
}

// out[t] = the thread's mirror image in its warp, of its mirror image in the block
SX_KERNEL void mirror(u32 *out, u32 flaw, const __grid_constant__ Map map)
{
    u32 t = threadIdx.x;
    shared()[t] = t;
    if (flaw != 1)
        __syncthreads();
    out[t] = __shfl_sync(~0u, shared()[127 - t], 31 - t % 32);
    if (flaw == 2)
        out[100000] = 0;
    if (flaw == 3)
        out[(int)t - 1] = 0;
    if (flaw == 4)
        *(u32x4 *)&out[1] = *(u32x4 *)&out[8];
    if (flaw == 5 && t % 2)
        __syncthreads();
    if (flaw == 5)
        __syncwarp();
}

// out = the start of a tile that the copy engine brings
SX_KERNEL void copy(u32 *out, u32 flaw, const __grid_constant__ Map map)
{
    u32 t = threadIdx.x, tile = (u32)__cvta_generic_to_shared(shared()), full = tile + 8192;
    if (t == 0) {
        start_barrier(full, 1);
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     :: "r"(full), "r"(flaw == 1 ? 8191 : 8192));
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {0, -1}], [%2];" :: "r"(tile), "l"(&map), "r"(full) : "memory");
    }
    __syncthreads();
    if (flaw != 2)
        await_barrier(full);
    out[t] = shared()[t];
    await_barrier(full);
}

// out[t] = the last of the thread's cells of rows x rows', for rows of bytes that hold their number
SX_KERNEL void multiply(u32 *out, u32 flaw, const __grid_constant__ Map map)
{
    u32 t = threadIdx.x, sums[4] = {0};
    u64 rows = (u64)0x40000040 << 32 | __cvta_generic_to_shared(shared()) / 16;
    for (u32 word = t; word < 2048; word += 128)
        shared()[word] = word / 32 * 0x01010101;
    asm volatile("fence.proxy.async;");
    __syncthreads();
    asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k32.s32.u8.u8 "
                 "{%0, %1, %2, %3}, %4, %4, 0; wgmma.commit_group.sync.aligned;"
                 : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]) : "l"(rows));
    if (flaw == 1 && t < 32)
        shared()[32 + t] = 0;
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
    if (flaw != 2)
        asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    out[t] = sums[3];
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}
