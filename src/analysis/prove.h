// The proofs that make a kernel well formed, for every size that its requirements allow.

#pragma once

#include "base/map.h"
#include "lang/kernel.h"

// A proved kernel, and what is left to check at each call. It never changes.
typedef struct {
    const Kernel *kernel;
    bool is_size_dependent; // some arithmetic overflows only for large arguments
    Map guarded; // each Expr that its guards keep from that, to the bits that sizes may then have
} Proof;

// Proves that every index is in bounds, that no element is defined twice, that every output
// element is defined, and that nothing is read before its definition. Otherwise abandons the job
// with sizes and indices that show the failure.
//
// The proofs assume that a call checks the requirements and the declared ranges, that no extent is
// below zero, that sizes are below 2^48, and that it passes prove_call.
const Proof *prove_kernel(Job *job, const Kernel *kernel);

// The same, with the outcome kept in the cache. `identity` is all that the kernel was made from.
const Proof *prove_kernel_once(Job *job, const Kernel *kernel, const char *identity);

// Abandons the job if index arithmetic such as `i * j` could overflow for these arguments: each
// size's and integer scalar's Var to its Value. It costs nothing for most kernels.
void prove_call(Job *job, const Proof *proof, const Map *values);

// The same for calls that are yet to come. `vars` are the sizes, and the scalars that index
// arithmetic uses. Gives each as many bits as it can, up to 48, such that prove_call accepts any
// values whose magnitudes fit them.
const int *prove_safe_bits(Job *job, const Proof *proof, const Vars *vars);
