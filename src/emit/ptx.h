// The intrinsics of NVIDIA's GPUs, as functions of the CUDA prelude.

#pragma once

#include "emit/prelude.h"

// Defines the function for an IR_INTRINSIC, and returns its name. It is called with the
// instruction's arguments after its attributes: a buffer as a pointer to its elements, a tile map
// by its address.
const char *ptx_intrinsic(Prelude *prelude, const Target *target, const IrValue *call);
