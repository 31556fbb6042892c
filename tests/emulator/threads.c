// Runs a launch one cluster at a time, which is usually one block. Its threads are fibers that take
// turns only where they wait. Every other cluster takes its threads in reverse, so a missing
// barrier shows in either direction.

#include <fenv.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "emulator.h"

enum {
    STACK_BYTES = 580 << 10,     // a GPU's thread may have 512 KiB of local memory
    FIRST_SHARED_ADDRESS = 1024, // the system has a block's first KiB
};

EmulatedIndex threadIdx, blockIdx, blockDim, gridDim;
unsigned char (*emulated_shared)[];
Thread *self;
Block *gpu_block;

static const int fault_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
static _Thread_local bool is_launching;

static struct {
    const Launch *launch;
    Fiber scheduler;
    Block blocks[MAX_CLUSTER_BLOCKS];
    Gate cluster;
    int thread_count; // of the cluster
    Thread threads[MAX_CLUSTER_BLOCKS * MAX_BLOCK_THREADS];
    char *stacks[MAX_CLUSTER_BLOCKS * MAX_BLOCK_THREADS];
    unsigned stalls;
    bool is_stall_awaited, has_awaited_launch;
    struct sigaction host_handlers[COUNT_OF(fault_signals)];
    char failure[512];
} gpu;

// swapcontext makes a system call, and AddressSanitizer intercepts both it and longjmp.
__attribute__((noinline)) static _Noreturn void enter_fiber(Fiber *fiber)
{
    if (fiber->is_new) {
        fiber->is_new = false;
        setcontext(&fiber->start);
    }
    __builtin_longjmp(fiber->place, 1);
}

__attribute__((noinline)) static void switch_fiber(Fiber *from, Fiber *to)
{
    if (!__builtin_setjmp(from->place))
        enter_fiber(to);
}

static void note_failure(const Thread *thread, const char *what)
{
    const char *kernel = gpu.launch->kernel->name;
    if (thread)
        snprintf(gpu.failure, sizeof gpu.failure, "%s, in %s, block %u, thread %d", what, kernel,
                 thread->block->index, thread->index);
    else
        snprintf(gpu.failure, sizeof gpu.failure, "%s, in %s", what, kernel);
}

void launch_fail(const char *format, ...)
{
    char what[256];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    note_failure(self, what);
    enter_fiber(&gpu.scheduler);
}

static void restore_handlers(void)
{
    for (size_t i = 0; i < COUNT_OF(fault_signals); i++)
        sigaction(fault_signals[i], &gpu.host_handlers[i], NULL);
}

// A fault that is not a kernel's happens again, under the host's handler.
static void on_fault(int signal)
{
    if (!is_launching)
        restore_handlers();
    else if (signal == SIGSEGV || signal == SIGBUS)
        launch_fail("access outside any allocation");
    else if (signal == SIGFPE)
        launch_fail("division by zero");
    else
        launch_fail("misaligned access, or index outside a private array");
}

// Waiting.

static void sleep_while(const char *instruction, const unsigned *watched, unsigned seen)
{
    self->awaited = instruction;
    self->watched = watched;
    self->seen = seen;
    if (*watched == seen)
        switch_fiber(&self->fiber, &gpu.scheduler);
}

void thread_await(const char *instruction, const unsigned *watched)
{
    sleep_while(instruction, watched, *watched);
}

void thread_await_stall(void)
{
    gpu.is_stall_awaited = true;
    thread_await("a stall", &gpu.stalls);
}

static void open_if_full(Gate *gate)
{
    if (gate->arrived == 0 || gate->arrived < gate->members)
        return;
    gate->arrived = 0;
    if (gate->action)
        gate->action(gate->lanes);
    gate->openings++;
}

// Returns the count of openings to wait on.
static unsigned arrive(Gate *gate)
{
    unsigned openings = gate->openings;
    gate->arrived++;
    open_if_full(gate);
    return openings;
}

void warp_meet(const char *instruction, void *offer, void (*action)(Thread *lanes))
{
    Gate *warp = self->warp;
    if (warp->arrived && strcmp(warp->instruction, instruction) != 0)
        launch_fail("a warp is split between %s and %s", warp->instruction, instruction);
    warp->instruction = instruction;
    warp->action = action;
    self->offer = offer;
    sleep_while(instruction, &warp->openings, arrive(warp));
}

void emulate_barrier(unsigned id, int threads, int waits)
{
    if (id >= BLOCK_BARRIERS || threads % WARP_LANES || (id == 0) != (threads == 0))
        launch_fail("barrier %u for %d threads is not modelled", id, threads);
    Gate *gate = &self->block->barriers[id];
    gate->members = threads ? threads : gate->members;
    unsigned openings = arrive(gate);
    if (waits)
        sleep_while("a barrier", &gate->openings, openings);
}

void emulate_cluster_sync(void)
{
    sleep_while("a cluster's barrier", &gpu.cluster.openings, arrive(&gpu.cluster));
}

static void require_whole_warp(unsigned mask)
{
    if (mask != ~0U)
        launch_fail("the lane mask %#x is not modelled", mask);
}

void emulate_warp_sync(unsigned mask)
{
    require_whole_warp(mask);
    warp_meet("bar.warp.sync", NULL, NULL);
}

typedef struct {
    uint32_t value, result;
    int source;
} Shuffle;

static bool is_live(const Thread *lanes, int lane)
{
    return lanes->index + lane < gpu.launch->threads && !lanes[lane].has_exited;
}

static void exchange(Thread *lanes)
{
    for (int lane = 0; lane < WARP_LANES; lane++) {
        Shuffle *own = is_live(lanes, lane) ? lanes[lane].offer : NULL;
        if (own && is_live(lanes, own->source))
            own->result = ((Shuffle *)lanes[own->source].offer)->value;
    }
}

uint32_t emulate_shuffle(unsigned mask, uint32_t value, int lane)
{
    require_whole_warp(mask);
    Shuffle shuffle = {.value = value, .result = UINT32_MAX, .source = lane & (WARP_LANES - 1)};
    warp_meet("shfl.sync", &shuffle, exchange);
    return shuffle.result;
}

static void poll(Thread *lanes)
{
    int any = 0;
    for (int lane = 0; lane < WARP_LANES; lane++)
        any |= is_live(lanes, lane) && *(int *)lanes[lane].offer;
    for (int lane = 0; lane < WARP_LANES; lane++)
        if (is_live(lanes, lane))
            *(int *)lanes[lane].offer = any;
}

int emulate_any(unsigned mask, int holds)
{
    require_whole_warp(mask);
    warp_meet("vote.sync", &holds, poll);
    return holds;
}

// PTX leaves the choice of lane open, so code must not count on the first.
int emulate_elect(unsigned mask)
{
    enum { ELECTED_LANE = 5 };
    require_whole_warp(mask);
    warp_meet("elect.sync", NULL, NULL);
    return self->index % WARP_LANES == ELECTED_LANE;
}

void emulate_failed_assertion(const char *condition)
{
    launch_fail("failed assertion: %s", condition);
}

void emulate_await_launch(void)
{
    gpu.has_awaited_launch = true;
}

// Shared addresses.

uint32_t emulate_shared_address(const void *memory)
{
    uintptr_t offset = (uintptr_t)memory - (uintptr_t)self->block->shared;
    if (offset > (uintptr_t)gpu.launch->shared_bytes)
        launch_fail("a pointer is not to shared memory");
    return FIRST_SHARED_ADDRESS + (uint32_t)offset;
}

unsigned char *shared_bytes_at(uint32_t address, size_t count)
{
    size_t offset = address - FIRST_SHARED_ADDRESS;
    if (offset + count > (size_t)gpu.launch->shared_bytes)
        launch_fail("%zu bytes at %#x are outside shared memory", count, address);
    return gpu_block->shared + offset;
}

// Scheduling.

static void run_thread(void)
{
    gpu.launch->kernel->run(gpu.launch->arguments);
    if (self->mmas.count)
        launch_fail("exit with a wgmma in flight");
    self->has_exited = true;
    Gate *gates[] = {self->warp, &self->block->barriers[0], &gpu.cluster};
    for (size_t i = 0; i < COUNT_OF(gates); i++) {
        gates[i]->members--;
        open_if_full(gates[i]);
    }
    enter_fiber(&gpu.scheduler);
}

static void start_thread(Block *block, int index)
{
    int place = (int)(block - gpu.blocks) * gpu.launch->threads + index;
    Thread *thread = &gpu.threads[place];
    if (!gpu.stacks[place])
        gpu.stacks[place] = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (gpu.stacks[place] == MAP_FAILED)
        launch_fail("the host has no room for a stack");

    thread->block = block;
    thread->index = index;
    thread->has_exited = false;
    thread->watched = NULL;
    thread->copies_in_flight = 0;
    thread->mmas.count = 0;
    thread->mmas.is_fenced = false;
    thread->warp = &block->warps[index / WARP_LANES];
    if (index % WARP_LANES == 0)
        *thread->warp = (Gate){.lanes = thread};
    thread->warp->members++;

    getcontext(&thread->fiber.start);
    thread->fiber.start.uc_stack = (stack_t){.ss_sp = gpu.stacks[place], .ss_size = STACK_BYTES};
    thread->fiber.is_new = true;
    makecontext(&thread->fiber.start, run_thread, 0);
}

static void start_cluster(int first_block)
{
    const Launch *launch = gpu.launch;
    gpu.cluster = (Gate){.members = gpu.thread_count};
    for (int n = 0; n < launch->kernel->cluster_blocks; n++) {
        Block *block = &gpu.blocks[n];
        block->index = (unsigned)(first_block + n);
        memset(block->shared, POISON, (size_t)launch->shared_bytes);
        memset(block->barriers, 0, sizeof block->barriers);
        block->barriers[0].members = launch->threads;
        for (int index = 0; index < launch->threads; index++)
            start_thread(block, index);
    }
}

static void resume(Thread *thread)
{
    gpu_block = thread->block;
    blockIdx.x = gpu_block->index;
    emulated_shared = (unsigned char(*)[])gpu_block->shared;
    self = thread;
    threadIdx.x = (unsigned)thread->index;
    switch_fiber(&gpu.scheduler, &thread->fiber);
    self = NULL;
}

// Gives a turn to each thread that can go on. False if none could.
static bool run_round(bool is_reversed)
{
    int count = gpu.thread_count;
    bool has_run = false;
    for (int i = 0; i < count && !gpu.failure[0]; i++) {
        Thread *thread = &gpu.threads[is_reversed ? count - 1 - i : i];
        if (thread->has_exited || (thread->watched && *thread->watched == thread->seen))
            continue;
        resume(thread);
        has_run = true;
    }
    return has_run;
}

// Setting up and landing copies can fail too, so this is where launch_fail comes back to.
static void attempt(void (*step)(int argument), int argument)
{
    if (!__builtin_setjmp(gpu.scheduler.place) && !gpu.failure[0])
        step(argument);
}

static void break_stall(int thread_count)
{
    if (gpu.is_stall_awaited) {
        gpu.is_stall_awaited = false;
        gpu.stalls++;
    } else if (!copies_land_one()) {
        for (self = gpu.threads; self < gpu.threads + thread_count; self++)
            if (!self->has_exited)
                launch_fail("deadlock at %s", self->awaited);
    }
}

static void run_cluster(int first_block, bool is_reversed)
{
    attempt(start_cluster, first_block);
    while (gpu.cluster.members && !gpu.failure[0])
        if (!run_round(is_reversed))
            attempt(break_stall, gpu.thread_count);
    self = NULL;
    if (copies_cancel() && !gpu.failure[0])
        note_failure(NULL, "exit with a copy in flight");
}

static void run_blocks(const Launch *launch)
{
    int size = launch->kernel->cluster_blocks;
    if (size > MAX_CLUSTER_BLOCKS || launch->blocks % size) {
        note_failure(NULL, "the blocks make no whole clusters of a portable size");
        return;
    }
    gpu.thread_count = size * launch->threads;
    for (int n = 0; n < size; n++)
        if (!(gpu.blocks[n].shared = guarded_alloc((size_t)launch->shared_bytes, 1024)))
            note_failure(NULL, "the host has no room for shared memory");
    // Last first: nothing promises that blocks run in order.
    for (int i = launch->blocks / size - 1; i >= 0 && !gpu.failure[0]; i--)
        run_cluster(i * size, i % 2);
    if (!gpu.failure[0] && !guarded_are_intact())
        note_failure(NULL, "store just outside an allocation");
    if (!gpu.failure[0] && launch->overlaps && !gpu.has_awaited_launch)
        note_failure(NULL, "an overlapping launch never waits for the one before");
    for (int n = 0; n < size; n++)
        guarded_free(gpu.blocks[n].shared);
}

const char *launch_run(const Launch *launch)
{
    gpu.launch = launch;
    gpu.failure[0] = '\0';
    gpu.has_awaited_launch = false;
    gridDim.x = (unsigned)launch->blocks;
    blockDim.x = (unsigned)launch->threads;

    fenv_t host_environment;
    fegetenv(&host_environment);
    fesetenv(FE_DFL_ENV);
    for (size_t i = 0; i < COUNT_OF(fault_signals); i++)
        sigaction(fault_signals[i],
                  &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_NODEFER},
                  &gpu.host_handlers[i]);
    is_launching = true;
    run_blocks(launch);
    is_launching = false;
    restore_handlers();
    fesetenv(&host_environment);
    return gpu.failure[0] ? gpu.failure : NULL;
}
