// The families of built-ins that become a few instructions where they are called.

#pragma once

#include "clc/builtins/lanes.h"
#include "clc/builtins/signature.h"

typedef struct {
    LLVMBuilderRef builder; // before the call
    const Signature *signature;
    LLVMValueRef arguments[MAX_PARAMETERS];
    LLVMTypeRef result_type;
    bool cuda;
    LLVMValueRef result; // set by the family, unless the function returns nothing
} Call;

// Each builds what the call does, or builds nothing and fails if it is not of that family.
bool expand_conversion(Call *call);
bool expand_vector_access(Call *call);
bool expand_relational(Call *call);
bool expand_shuffle(Call *call);
bool expand_atomic(Call *call);
bool expand_fence(Call *call);
bool expand_small_power(Call *call);

typedef enum { ROUND_DEFAULT, ROUND_NEAREST, ROUND_TO_ZERO, ROUND_UP, ROUND_DOWN } Rounding;

// Moves `*name` past a suffix such as _rtz.
Rounding take_rounding(const char **name);
// Converts floats to floats of another width.
LLVMValueRef build_resized_floats(LLVMBuilderRef builder, LLVMValueRef value, int from_bits,
                                  int to_bits, Rounding rounding);
