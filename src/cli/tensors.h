// The memory of a command's tensors, on the host and on the device.

#pragma once

#include "api/runner.h"
#include "cli/operands.h"

// Each array has one item for each parameter.
typedef struct {
    Job *job;
    const Place *place;
    const Operands *operands;
    int count;
    SxArgument *on_host, *on_device; // the same memory, on a device that shares the host's
    size_t *bytes;
} CallTensors;

// Puts the inputs on the device, from their files or at random.
CallTensors tensors_prepare(Command *command, const Place *place, const Operands *operands);

// Before a run that is to be checked, so that an element which the code skips cannot pass.
void tensors_poison_outputs(const CallTensors *tensors);

void tensors_download_outputs(const CallTensors *tensors);

// Replaces the named files, all of them or none.
void tensors_save_outputs(const CallTensors *tensors);
