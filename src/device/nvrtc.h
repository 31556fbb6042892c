// NVRTC, which compiles CUDA source. It is opened at run time, and needs no GPU.

#pragma once

#include "device/cuda_api.h"
#include "device/kind.h"

// Opens the newest that a driver of this version (13000 for CUDA 13.0) can load code from.
// Returns NULL, or a sentence that says what is missing.
const char *nvrtc_open(Job *job, Nvrtc *nvrtc, int driver_version);

// Compiles for a GPU of `capability` (90 for 9.0), or if that is 0 for the target's own
// architecture, with a report of registers and spills in the log.
Compiler nvrtc_compiler(Job *job, const Nvrtc *nvrtc, const Target *target, int capability,
                        MathMode math);

// By MathMode. nvcc takes the same.
extern const char *const nvrtc_math_options[];
