// Runs the stages of one launch, each in a queue of its own, and gives up on them if they stall.
// See work.h. An int is OpenCL's error, or FPGA_STALLED.

#pragma once

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "device/opencl_work.h"

enum { FPGA_STALLED = 1, DEFAULT_STALL_SECONDS = 600, POLL_MICROSECONDS = 100 };

// Workspace that a launch has on the board.
typedef struct {
    int argument; // the first of the launch's that lies in it
    bool is_uploaded, is_downloaded;
} FpgaBuffer;

typedef struct {
    int bytes; // or ARGUMENT_BUFFER
    int index; // among the launch's arguments, or among its buffers
} FpgaArgument;

typedef struct {
    const char *name, *symbol;
    const FpgaArgument *arguments;
    int argument_count;
} FpgaStage;

typedef struct {
    const FpgaStage *stages; // but for the autorun ones
    int stage_count;
    const FpgaBuffer *buffers;
    int buffer_count;
} FpgaCircuit;

// A stage on a board. It has an event for as long as it runs.
typedef struct {
    void *kernel, *queue, *event;
} FpgaPort;

// A design's channels are its own, so a board takes one launch at a time.
typedef struct {
    const OpenclApi *cl;
    void *context, *device;
    bool has_stalled; // after which the driver must not be waited for
} FpgaBoard;

// 0 if the variable is not a whole number from 1 up.
static inline int fpga_stall_seconds(void)
{
    const char *text = getenv("SYSTOLIX_STALL_SECONDS");
    char *end = NULL;
    long seconds = text ? strtol(text, &end, 10) : DEFAULT_STALL_SECONDS;
    return seconds < 1 || seconds > INT32_MAX || (end && *end) ? 0 : (int)seconds;
}

// `ports` has a zeroed one for each stage. They are to be closed, even after a failure.
static inline int fpga_open_ports(const FpgaBoard *board, void *program, const FpgaCircuit *circuit,
                                  FpgaPort *ports)
{
    int error = 0;
    for (int i = 0; i < circuit->stage_count && !error; i++) {
        ports[i].kernel = board->cl->clCreateKernel(program, circuit->stages[i].symbol, &error);
        if (!error)
            ports[i].queue =
                board->cl->clCreateCommandQueue(board->context, board->device, 0, &error);
    }
    return error;
}

static inline void fpga_close_ports(const FpgaBoard *board, const FpgaCircuit *circuit,
                                    const FpgaPort *ports)
{
    for (int i = 0; i < circuit->stage_count; i++) {
        if (ports[i].kernel)
            board->cl->clReleaseKernel(ports[i].kernel);
        if (ports[i].queue && !board->has_stalled)
            board->cl->clReleaseCommandQueue(ports[i].queue);
    }
}

typedef struct {
    FpgaBoard *board;
    const FpgaCircuit *circuit;
    FpgaPort *ports;
    void **arguments;
    void **memories; // by buffer
} FpgaRun;

static inline int fpga_upload_buffers(const FpgaRun *run)
{
    const OpenclApi *cl = run->board->cl;
    int error = 0;
    for (int i = 0; i < run->circuit->buffer_count && !error; i++) {
        const Address *address = run->arguments[run->circuit->buffers[i].argument];
        run->memories[i] = cl->clCreateBuffer(run->board->context, CL_MEM_READ_WRITE,
                                              address->bytes ? address->bytes : 1, NULL, &error);
        if (!error && run->circuit->buffers[i].is_uploaded && address->bytes)
            error =
                cl->clEnqueueWriteBuffer(run->ports[0].queue, run->memories[i], true, 0,
                                         address->bytes, address_pointer(*address), 0, NULL, NULL);
    }
    return error ? error : cl->clFinish(run->ports[0].queue);
}

static inline int fpga_download_buffers(const FpgaRun *run)
{
    int error = 0;
    for (int i = 0; i < run->circuit->buffer_count && !error; i++) {
        const Address *address = run->arguments[run->circuit->buffers[i].argument];
        if (run->circuit->buffers[i].is_downloaded && address->bytes)
            error = run->board->cl->clEnqueueReadBuffer(run->ports[0].queue, run->memories[i], true,
                                                        0, address->bytes,
                                                        address_pointer(*address), 0, NULL, NULL);
    }
    return error;
}

static inline int fpga_set_arguments(const FpgaRun *run)
{
    int error = 0;
    for (int n = 0; n < run->circuit->stage_count; n++) {
        const FpgaStage *stage = &run->circuit->stages[n];
        for (int i = 0; i < stage->argument_count && !error; i++) {
            FpgaArgument argument = stage->arguments[i];
            bool is_buffer = argument.bytes == ARGUMENT_BUFFER;
            error =
                run->board->cl->clSetKernelArg(run->ports[n].kernel, (uint32_t)i,
                                               is_buffer ? sizeof(void *) : (size_t)argument.bytes,
                                               is_buffer ? (void *)&run->memories[argument.index]
                                                         : run->arguments[argument.index]);
        }
    }
    return error;
}

// FPGA_STALLED for as long as a stage is running.
static inline int fpga_poll_stages(const FpgaRun *run)
{
    int result = 0;
    for (FpgaPort *port = run->ports; port < run->ports + run->circuit->stage_count; port++) {
        int32_t state = 0;
        if (!port->event)
            continue;
        int error = run->board->cl->clGetEventInfo(port->event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                                                   sizeof state, &state, NULL);
        if (error || state < 0)
            return error ? error : state;
        if (state != CL_COMPLETE) {
            result = FPGA_STALLED;
            continue;
        }
        run->board->cl->clReleaseEvent(port->event);
        port->event = NULL;
    }
    return result;
}

// Until all of them have ended, any failure leaves some waiting for the others.
static inline int fpga_run_stages(const FpgaRun *run, int seconds)
{
    run->board->has_stalled = true;
    for (FpgaPort *port = run->ports; port < run->ports + run->circuit->stage_count; port++) {
        int error = opencl_start(run->board->cl, port->queue, port->kernel, 1, 1, &port->event);
        if (error)
            return error;
    }
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    int result;
    while ((result = fpga_poll_stages(run)) == FPGA_STALLED) {
        clock_gettime(CLOCK_MONOTONIC, &now);
        if (now.tv_sec - start.tv_sec - (now.tv_nsec < start.tv_nsec) >= seconds)
            break;
        usleep(POLL_MICROSECONDS);
    }
    run->board->has_stalled = result != 0;
    return result;
}

// Copies a launch's buffers to the board and back, and runs all its stages in between. The board
// must not have stalled.
static inline int fpga_run_circuit(FpgaBoard *board, const FpgaCircuit *circuit, FpgaPort *ports,
                                   void **arguments, int stall_seconds)
{
    FpgaRun run = {board, circuit, ports, arguments,
                   (void **)calloc((size_t)circuit->buffer_count + 1, sizeof(void *))};
    if (!run.memories)
        return CL_OUT_OF_HOST_MEMORY;
    int error = fpga_upload_buffers(&run)             ?: fpga_set_arguments(&run)
                ?: fpga_run_stages(&run, stall_seconds) ?: fpga_download_buffers(&run);
    for (int i = 0; run.memories[i]; i++)
        board->cl->clReleaseMemObject(run.memories[i]);
    free((void *)run.memories);
    return error;
}
