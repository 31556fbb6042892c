// Runs the stages of one launch, each in a queue of its own, and gives up on them if they stall.

#include <stdlib.h>
#include <unistd.h>

#include "base/diag.h"
#include "device/fpga.h"

enum { DEFAULT_STALL_SECONDS = 600, POLL_MICROSECONDS = 100 };

typedef struct {
    FpgaDevice *device;
    const DeviceEntry *entry;
    void **arguments;
    void **memories; // by buffer
    void **events;   // by stage; NULL once it has ended
} Run;

static const Address *address_of(const Run *run, const FpgaBuffer *buffer)
{
    return run->arguments[buffer->argument];
}

static void upload_buffers(Job *job, Run *run)
{
    const FpgaEntry *fpga = run->entry->handle;
    Device *board = &run->device->board.device;
    for (int i = 0; i < fpga->buffers.count; i++) {
        const Address *address = address_of(run, &fpga->buffers.items[i]);
        run->memories[i] = opencl_kind.alloc(job, board, address->bytes ? address->bytes : 1);
        if (!run->memories[i])
            device_lacks_memory(job, board, "a serialized tensor", address->bytes);
        if (fpga->buffers.items[i].is_uploaded && address->bytes)
            opencl_kind.upload(job, board, NULL, run->memories[i], address_pointer(*address),
                               address->bytes);
    }
}

static void download_buffers(Job *job, const Run *run)
{
    const FpgaEntry *fpga = run->entry->handle;
    for (int i = 0; i < fpga->buffers.count; i++) {
        const Address *address = address_of(run, &fpga->buffers.items[i]);
        if (fpga->buffers.items[i].is_downloaded && address->bytes)
            opencl_kind.download(job, &run->device->board.device, NULL, address_pointer(*address),
                                 (Address){.object = run->memories[i]}, address->bytes);
    }
}

// Where the value of one of the launch's arguments is, as the board takes it.
static const void *find_argument(const Run *run, const IrValue *value)
{
    const FpgaEntry *fpga = run->entry->handle;
    for (int i = 0; i < fpga->buffers.count; i++)
        if (fpga->buffers.items[i].root == ir_buffer_root(value))
            return (const void *)&run->memories[i];
    int at = 0;
    while (run->entry->arguments.items[at] != value)
        at++;
    return run->arguments[at];
}

static void set_arguments(Job *job, const Run *run, const FpgaStage *stage)
{
    for (int i = 0; i < stage->arguments.count; i++) {
        const IrValue *value = stage->arguments.items[i];
        size_t bytes =
            value->space == SPACE_NONE ? (size_t)type_bytes(value->type) : sizeof(void *);
        OPENCL_CHECK(job, &run->device->board, clSetKernelArg, stage->kernel, (uint32_t)i, bytes,
                     find_argument(run, value));
    }
}

static int stall_seconds(Job *job)
{
    const char *text = getenv("SYSTOLIX_STALL_SECONDS");
    char *end = NULL;
    long seconds = text ? strtol(text, &end, 10) : DEFAULT_STALL_SECONDS;
    if (seconds < 1 || seconds > INT32_MAX || (end && *end))
        diag_abandon(job, STATUS_BAD_ARGUMENT, "bad-setting",
                     "SYSTOLIX_STALL_SECONDS must be a whole number from 1 up, not '%s'", text);
    return (int)seconds;
}

static bool have_stages_ended(Job *job, const Run *run)
{
    const FpgaEntry *fpga = run->entry->handle;
    const OpenclDevice *board = &run->device->board;
    bool have_ended = true;
    for (int i = 0; i < fpga->stages.count; i++) {
        int32_t state = 0;
        if (!run->events[i])
            continue;
        OPENCL_CHECK(job, board, clGetEventInfo, run->events[i], CL_EVENT_COMMAND_EXECUTION_STATUS,
                     sizeof state, &state, NULL);
        opencl_check(job, board, fpga->stages.items[i].name, state < 0 ? state : 0);
        have_ended &= state == CL_COMPLETE;
        if (state == CL_COMPLETE) {
            board->cl.clReleaseEvent(run->events[i]);
            run->events[i] = NULL;
        }
    }
    return have_ended;
}

static _Noreturn void report_stall(Job *job, const Run *run, int seconds)
{
    const FpgaEntry *fpga = run->entry->handle;
    Text names = text_new(job);
    for (int i = 0; i < fpga->stages.count; i++)
        if (run->events[i])
            text_printf(&names, "%s%s", names.length ? ", " : "", fpga->stages.items[i].name);
    diag_error(job, NO_LOC, "stall", "%s has stalled: after %d s, these stages have not ended: %s",
               run->device->board.device.name, seconds, text_string(&names));
    diag_help(job, "if the work is only slow, set SYSTOLIX_STALL_SECONDS higher");
    job_abandon(job, STATUS_DEVICE);
}

static void run_stages(Job *job, void *data)
{
    Run *run = data;
    const FpgaEntry *fpga = run->entry->handle;
    const OpenclDevice *board = &run->device->board;
    if (run->device->has_stalled)
        diag_abandon(job, STATUS_DEVICE, "stall",
                     "%s still holds the stages of a call that failed; start the program again",
                     board->device.name);
    int seconds = stall_seconds(job);
    upload_buffers(job, run);
    list_each (stage, &fpga->stages)
        set_arguments(job, run, stage);

    // Until all of them have ended, any failure leaves some waiting for the others.
    run->device->has_stalled = true;
    const size_t one = 1;
    for (int i = 0; i < fpga->stages.count; i++) {
        const FpgaStage *stage = &fpga->stages.items[i];
        OPENCL_CHECK(job, board, clEnqueueNDRangeKernel, stage->queue, stage->kernel, 1, NULL, &one,
                     &one, 0, NULL, &run->events[i]);
        OPENCL_CHECK(job, board, clFlush, stage->queue);
    }
    for (double start = phase_clock(); !have_stages_ended(job, run); usleep(POLL_MICROSECONDS))
        if (phase_clock() - start > seconds)
            report_stall(job, run, seconds);
    run->device->has_stalled = false;
    download_buffers(job, run);
}

void fpga_run_stages(Job *job, FpgaDevice *device, const DeviceEntry *entry, void **arguments)
{
    const FpgaEntry *fpga = entry->handle;
    Run run = {device, entry, arguments, job_array(job, void *, (size_t)fpga->buffers.count),
               job_array(job, void *, (size_t)fpga->stages.count)};
    pthread_mutex_lock(&device->board.lock);
    Status status = job_run(job, run_stages, &run);
    pthread_mutex_unlock(&device->board.lock);
    for (int i = 0; i < fpga->buffers.count && run.memories[i]; i++)
        opencl_kind.free(&device->board.device, run.memories[i]);
    if (status != STATUS_OK)
        job_abandon(job, status);
}
