// Applies a function of scalars to each lane of vectors.

#pragma once

#include "base/job.h"
#include "clc/builtins/lanes.h"

// `second` is what a function such as sincos leaves through the pointer that is its last parameter.
typedef struct {
    LLVMValueRef first, second;
} Results;

typedef struct {
    LLVMValueRef function;
    LLVMValueRef *arguments; // all but that pointer. A scalar serves every lane
    unsigned count;
    LLVMTypeRef second_type; // of one lane; NULL if there is no such pointer
    int lanes;               // 1 for a plain call, with arguments of any type
} Application;

// The builder must be at the end of a function's first block, and is left at the end of its last.
Results widen_apply(Job *job, LLVMBuilderRef builder, const Application *application);
