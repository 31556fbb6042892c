// The backend for an FPGA. Tensors are in the host's memory, and launches without stages run there.
// The caller's queue only names the board: each stage has one of its own.

#pragma once

#include "device/fpga_work.h"
#include "export/support/cores.h"

typedef struct {
    FpgaBoard board;
    void *bitstream; // the program that the board was last given, or NULL
} SiteState;

#include "export/support/sites.h"

static sx_status backend_open(Call *call)
{
    Site *site;
    SX_TRY(site_open(call->queue, &site));
    call->device = site;
    return cores_open(call);
}

static sx_status site_make_program(Site *site, const Variant *variant, void **program)
{
    const OpenclApi *cl = &opencl_api;
    site->state.board.cl = cl;
    site->state.board.context = site->context;
    site->state.board.device = site->device;
    if (!site->state.bitstream) {
        char name[256] = "";
        cl->clGetDeviceInfo(site->device, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
        if (!strstr(name, "Emulation"))
            return call_refuse(SX_WRONG_DEVICE, "only Intel's FPGA emulator builds from source; "
                                                "load a board's bitstream first");
        return site_compile(site, variant->source, "-DSX_EMULATOR", program);
    }
    void *mark = cl->clCreateKernel(site->state.bitstream, variant->mark, NULL);
    if (!mark)
        return call_refuse(SX_WRONG_DEVICE, "the bitstream holds another design");
    cl->clReleaseKernel(mark);
    *program = site->state.bitstream;
    return check_opencl("clRetainProgram", cl->clRetainProgram(*program));
}

static void site_release_handle(Site *site, const Launch *launch, void *handle)
{
    fpga_close_ports(&site->state.board, launch->code, handle);
    free(handle);
}

static void site_release_state(Site *site)
{
    if (site->state.bitstream)
        opencl_api.clReleaseProgram(site->state.bitstream);
    site->state.bitstream = NULL;
}

static sx_status sx_load(void *queue, const void *bitstream, size_t bytes)
{
    Site *site;
    SX_TRY(site_open(queue, &site));
    site_forget_programs(site);
    site_release_state(site);
    const char *binary = bitstream;
    int error;
    void *program = opencl_api.clCreateProgramWithBinary(site->context, 1, &site->device, &bytes,
                                                         &binary, NULL, &error);
    SX_TRY(check_opencl("loading the bitstream", error));
    SX_TRY(site_build(site, program, ""));
    site->state.bitstream = program;
    return SX_DONE;
}

static sx_status backend_begin(Call *call)
{
    SX_TRY(site_load(call));
    return cores_begin(call);
}

static void backend_end(Call *call)
{
    cores_end(call);
}

static sx_status run_on_board(Call *call, const Launch *launch, void **arguments)
{
    Site *site = call->device;
    FpgaBoard *board = &site->state.board;
    const FpgaCircuit *circuit = launch->code;
    void **ports = site_handle(call, launch);
    int seconds = fpga_stall_seconds();
    if (!seconds)
        return call_refuse(SX_DEVICE_ERROR,
                           "SYSTOLIX_STALL_SECONDS must be a whole number from 1 up");
    if (board->has_stalled)
        return call_refuse(SX_DEVICE_ERROR,
                           "the board still holds the stages of a call that failed");
    if (!*ports) {
        FpgaPort *opened = calloc((size_t)circuit->stage_count, sizeof *opened);
        int error = opened ? fpga_open_ports(board, ((Built *)call->code)->program, circuit, opened)
                           : CL_OUT_OF_HOST_MEMORY;
        if (error && opened)
            site_release_handle(site, launch, opened);
        SX_TRY(check_opencl("starting a stage", error));
        *ports = opened;
    }
    int error = fpga_run_circuit(board, circuit, *ports, arguments, seconds);
    if (error == FPGA_STALLED)
        return call_fail(SX_DEVICE_ERROR, "the stages have not ended after %d s", seconds);
    return check_opencl("a launch", error);
}

static sx_status backend_launch(Call *call, const Launch *launch, int64_t blocks, void **arguments)
{
    if (!launch->is_circuit)
        return cores_launch(launch, blocks, arguments);
    Site *site = call->device;
    pthread_mutex_lock(&site->lock);
    sx_status status = run_on_board(call, launch, arguments);
    pthread_mutex_unlock(&site->lock);
    return status;
}

static void sx_release(void)
{
    sites_release();
    cores_release();
}
