// Outputs that can take the place of an input.

#pragma once

#include "lang/kernel.h"

// Whether each element of the input is read only for the value of the same element of the output.
// Code that stores each of those just once is then right even if the two are one tensor.
bool kernel_updates(const Kernel *kernel, const Tensor *input, const Tensor *output);
