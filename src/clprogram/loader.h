// Puts a kernel's code for the cpu into executable memory.

#pragma once

#include "clprogram/compiler.h"
#include "device/thread_pool.h"

// The function lives as long as the job. Run it with code->stack and the launch's local_bytes.
BlockFunction *clc_load_cpu(Job *job, const ClcCode *code, const ClcKernel *kernel);
