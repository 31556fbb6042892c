// The printer: from the IR to source text in its target's dialect.

#pragma once

#include "ir/ir.h"

// One self-contained source with an entry point for each launch, named by ir_launch_symbol and
// taking ir_launch_arguments in order. Each argument has its natural type; a buffer is a pointer.
//
// CUDA: a kernel with one parameter for each argument, a tile map being a CUtensorMap by value.
// It expects ir_launch_shared_bytes of dynamic shared memory, and a one-dimensional grid.
//
// OpenCL: the same, with shared memory declared in the kernel. A buffer is two parameters: the
// cl_mem, and a 64-bit offset in bytes.
//
// ESIMD: standalone, with the host code as `systolix_NAME::run`.
//
// FPGA: a kernel for each stage, named by ir_stage_symbol and taking the stage's own arguments, a
// buffer as a cl_mem. Read as C, the same source holds the launches that have no stages.
//
// C: void symbol(void *const *arguments, int64_t first, int64_t end, int64_t count), which runs
// blocks first..end of count. Each of `arguments` points to a value, as cuLaunchKernel's do.
//
// A launch that holds an IR_FAULT or is guarded takes one more argument, last: a pointer to a
// uint64_t that starts as all ones and gets the minimum of `parameter << 56 | element`. In CUDA
// that is part of an sx_watch, as device/cuda_watch.h describes it. All of that is null where the
// host will not wait for the check, and a fault is then a failed assertion.
const char *emit_source(const IrFunc *func);

// The name of a kernel that an FPGA's source has, and no other design does.
const char *emit_design_symbol(Job *job, const char *source);

// The board's part of an FPGA's source, with the kernel that emit_design_symbol names.
const char *emit_design(const IrFunc *func);

// The same function as the cpu sees it: the host code, and a spatial target's launches that have no
// stages.
const IrFunc *emit_host_part(const IrFunc *func);

// The definition of sx_status, which printed host code returns.
extern const char emit_statuses[];
