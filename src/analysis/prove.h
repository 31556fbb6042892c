// The proofs that make a kernel well formed, for every size that its requirements allow.

#pragma once

#include "lang/kernel.h"

// Proves that every index is in bounds, that no element is defined twice, that every output
// element is defined, and that nothing is read before its definition. Otherwise abandons the job
// with sizes and indices that show the failure.
void prove_kernel(Job *job, const Kernel *kernel);
