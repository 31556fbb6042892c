// Reads the arguments of a call one by one. These checks allocate nothing unless they fail.

#pragma once

#include "lang/kernel.h"
#include "systolix.h"

DLDataType dtype_of(Scalar scalar);

// Checks the type and the rank.
const DLTensor *argument_tensor(Job *job, const Tensor *tensor, const SxArgument *argument);

// Checks that the data can be reached from `device`, and returns it without its byte offset. NULL
// for an empty tensor.
void *argument_data(Job *job, const Tensor *tensor, const DLTensor *given, DLDevice device);

// Of the first element. An OpenCL buffer is a handle, and counts as starting at 0.
static inline uintptr_t argument_address(const DLTensor *given)
{
    return (given->device.device_type == kDLOpenCL ? 0 : (uintptr_t)given->data) +
           given->byte_offset;
}

// Converts to the parameter's type.
Value argument_scalar(Job *job, const Var *scalar, const SxArgument *argument);

// Checks that there are `expected` arguments.
void argument_check_count(Job *job, const Kernel *kernel, const SxArgument *arguments, int count,
                          int expected);
