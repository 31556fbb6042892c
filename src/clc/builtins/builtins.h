// The built-in functions of OpenCL C, for a program that Clang has compiled.
//
// The language has tens of thousands of overloads, so only those that a program calls are made.
// Conversions, loads, stores, shuffles and atomics are built as instructions. The others come from
// a bitcode library of scalar functions (library/), and are widened to vectors here.

#pragma once

#include <llvm-c/Types.h>

#include "base/job.h"

typedef struct {
    const char *folder; // holds builtins-cpu.bc and builtins-cuda.bc
    bool cuda;
    bool relaxed_math;       // -cl-fast-relaxed-math
    bool correct_float_sqrt; // -cl-fp32-correctly-rounded-divide-sqrt
} BuiltinOptions;

// Gives an internal definition to every built-in that `module` calls, and leaves its other
// declarations alone: the primitives, printf, and names that nothing defines. The module must have
// been compiled for CLC_TRIPLE.
void builtins_link(Job *job, LLVMModuleRef module, const BuiltinOptions *options);
