// What the files that drive an FPGA share.

#pragma once

#include "device/opencl.h"

typedef struct {
    OpenclDevice board; // its lock is held for a whole launch: a design's channels are its own
    Device *host;
    bool is_emulator;
    char *bitstream_path; // NULL if designs are built from source
    bool has_stalled;     // after which the driver must not be waited for
} FpgaDevice;

typedef struct {
    const char *name;
    IrValues arguments;
    void *kernel, *queue;
} FpgaStage;

// A buffer that a launch has on the board.
typedef struct {
    const IrValue *root;
    int argument; // the first of the launch's that lies in it
    bool is_uploaded, is_downloaded;
} FpgaBuffer;

typedef struct {
    void *host_function;    // NULL for a launch that runs on the board
    LIST(FpgaStage) stages; // but for the autorun ones
    LIST(FpgaBuffer) buffers;
} FpgaEntry;

// Copies a launch's buffers to the board and back, and runs all its stages in between.
void fpga_run_stages(Job *job, FpgaDevice *device, const DeviceEntry *entry, void **arguments);
