// What the host has to know of a launch in order to start it. A program works from these, and
// `systolix build` prints them.

#pragma once

#include "device/fpga_work.h"
#include "ir/ir.h"

// One entry point of a module.
typedef struct {
    const char *symbol;
    const IrFunc *func;
    const IrValue *value; // the launch
    IrLaunch launch;
    int shared_bytes;
    size_t local_bytes;        // all the arrays that one thread of a block declares
    IrValues arguments;        // NULL stands for the Watch
    const int *argument_bytes; // see work.h
    void *handle;
} DeviceEntry;

// Leaves `handle` NULL.
DeviceEntry entry_describe(Job *job, const IrFunc *func, const IrValue *launch);

// NULL for a launch that has no stages, and so runs on the host.
const FpgaCircuit *entry_circuit(Job *job, const DeviceEntry *entry);

// Refuses a launch whose arrays are too large for the stack of a cpu's thread.
void entry_check_stack(Job *job, const DeviceEntry *entry);
