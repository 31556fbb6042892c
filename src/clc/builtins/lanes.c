#include "clc/builtins/lanes.h"

#include <string.h>

#include "clc/builtins/signature.h"

int lanes_of(LLVMTypeRef type)
{
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}

LLVMTypeRef lane_type(LLVMTypeRef type)
{
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : type;
}

LLVMTypeRef with_lanes(LLVMTypeRef type, int lanes)
{
    return lanes == 1 ? lane_type(type) : LLVMVectorType(lane_type(type), (unsigned)lanes);
}

LLVMTypeRef integers_like(LLVMTypeRef like, int bits)
{
    return with_lanes(LLVMIntTypeInContext(LLVMGetTypeContext(like), (unsigned)bits),
                      lanes_of(like));
}

LLVMTypeRef float_of_width(LLVMContextRef context, int bits)
{
    return bits == 16   ? LLVMHalfTypeInContext(context)
           : bits == 32 ? LLVMFloatTypeInContext(context)
                        : LLVMDoubleTypeInContext(context);
}

static LLVMValueRef repeat(LLVMValueRef constant, int lanes)
{
    LLVMValueRef all[lanes];
    for (int i = 0; i < lanes; i++)
        all[i] = constant;
    return lanes == 1 ? constant : LLVMConstVector(all, (unsigned)lanes);
}

LLVMValueRef integer_constant(LLVMTypeRef type, uint64_t value)
{
    uint64_t mask = UINT64_MAX >> (64 - LLVMGetIntTypeWidth(lane_type(type)));
    return repeat(LLVMConstInt(lane_type(type), value & mask, false), lanes_of(type));
}

LLVMValueRef float_constant(LLVMTypeRef type, double value)
{
    return repeat(LLVMConstReal(lane_type(type), value), lanes_of(type));
}

static LLVMValueRef lane_number(LLVMValueRef vector, int lane)
{
    LLVMTypeRef type = LLVMInt32TypeInContext(LLVMGetValueContext(vector));
    return LLVMConstInt(type, (unsigned)lane, false);
}

LLVMValueRef build_lane(LLVMBuilderRef builder, LLVMValueRef value, int lane)
{
    if (lanes_of(LLVMTypeOf(value)) == 1)
        return value;
    return LLVMBuildExtractElement(builder, value, lane_number(value, lane), "");
}

LLVMValueRef build_with_lane(LLVMBuilderRef builder, LLVMValueRef vector, int lane,
                             LLVMValueRef value)
{
    if (lanes_of(LLVMTypeOf(vector)) == 1)
        return value;
    return LLVMBuildInsertElement(builder, vector, value, lane_number(value, lane), "");
}

LLVMValueRef build_splat(LLVMBuilderRef builder, LLVMValueRef value, int lanes)
{
    if (lanes_of(LLVMTypeOf(value)) == lanes)
        return value;
    LLVMValueRef nothing = LLVMGetPoison(with_lanes(LLVMTypeOf(value), lanes));
    return LLVMBuildShuffleVector(builder, build_with_lane(builder, nothing, 0, value), nothing,
                                  repeat(lane_number(value, 0), lanes), "");
}

LLVMValueRef build_slice(LLVMBuilderRef builder, LLVMValueRef a, LLVMValueRef b, int first,
                         int lanes)
{
    LLVMValueRef mask[2 * MAX_LANES];
    for (int i = 0; i < lanes; i++)
        mask[i] = lane_number(a, first + i);
    return LLVMBuildShuffleVector(builder, a, b, LLVMConstVector(mask, (unsigned)lanes), "");
}

LLVMValueRef build_elementwise(LLVMBuilderRef builder, unsigned intrinsic, LLVMValueRef *arguments,
                               unsigned count)
{
    LLVMModuleRef module =
        LLVMGetGlobalParent(LLVMGetBasicBlockParent(LLVMGetInsertBlock(builder)));
    LLVMTypeRef type = LLVMTypeOf(arguments[0]);
    LLVMValueRef callee = LLVMGetIntrinsicDeclaration(module, intrinsic, &type, 1);
    return build_direct_call(builder, callee, arguments, count);
}

unsigned intrinsic_named(const char *name)
{
    return LLVMLookupIntrinsicID(name, strlen(name));
}
