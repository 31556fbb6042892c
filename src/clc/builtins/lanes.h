// Building instructions on values that may be scalars or vectors.

#pragma once

#include "clc/module.h"

// 1 for a scalar.
int lanes_of(LLVMTypeRef type);
LLVMTypeRef lane_type(LLVMTypeRef type);
LLVMTypeRef with_lanes(LLVMTypeRef type, int lanes);
// Integers of `bits` bits, with as many lanes as `like`.
LLVMTypeRef integers_like(LLVMTypeRef like, int bits);
LLVMTypeRef float_of_width(LLVMContextRef context, int bits);

// In every lane of `type`.
LLVMValueRef integer_constant(LLVMTypeRef type, uint64_t value);
LLVMValueRef float_constant(LLVMTypeRef type, double value);

// A scalar counts as having the same value in every lane.
LLVMValueRef build_lane(LLVMBuilderRef builder, LLVMValueRef value, int lane);
LLVMValueRef build_with_lane(LLVMBuilderRef builder, LLVMValueRef vector, int lane,
                             LLVMValueRef value);
LLVMValueRef build_splat(LLVMBuilderRef builder, LLVMValueRef value, int lanes);
// Lanes first, first + 1 and so on of `a` followed by `b`.
LLVMValueRef build_slice(LLVMBuilderRef builder, LLVMValueRef a, LLVMValueRef b, int first,
                         int lanes);

// Calls an intrinsic that is overloaded on the type of its first argument.
LLVMValueRef build_elementwise(LLVMBuilderRef builder, unsigned intrinsic, LLVMValueRef *arguments,
                               unsigned count);
unsigned intrinsic_named(const char *name);
