// The system's C compiler, which turns a source into a shared library for this processor.

#pragma once

#include "device/kind.h"

// The options on which a kernel's results and its speed depend, but for -march.
const char *cc_code_options(Job *job, MathMode math);

// $CC, which may have several words, or else cc. `processor` describes what -march=native means.
Compiler cc_compiler(Job *job, MathMode math, const char *processor);

// Compiles with the compiler's arguments, then the output, the source and libm.
Bytes cc_compile(Job *job, const Compiler *compiler, const char *source, const char **log);
