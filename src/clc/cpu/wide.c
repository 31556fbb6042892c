// Wide values and masks.

#include "clc/cpu/widen.h"

// 0 for a type that is neither a structure nor an array.
static int member_count(LLVMTypeRef type)
{
    switch (LLVMGetTypeKind(type)) {
    case LLVMStructTypeKind: return (int)LLVMCountStructElementTypes(type);
    case LLVMArrayTypeKind: return (int)LLVMGetArrayLength2(type);
    default: return 0;
    }
}

static LLVMTypeRef member_type(LLVMTypeRef type, int i)
{
    return LLVMGetTypeKind(type) == LLVMStructTypeKind ? LLVMStructGetTypeAtIndex(type, i)
                                                       : LLVMGetElementType(type);
}

static LLVMValueRef build_member(const Widener *w, LLVMValueRef value, int i)
{
    return LLVMBuildExtractValue(w->code->builder, value, i, "");
}

LLVMTypeRef wide_type(const Widener *w, LLVMTypeRef type)
{
    int count = member_count(type);
    if (!count)
        return LLVMVectorType(lane_type(type), w->lanes * lanes_of(type));
    LLVMTypeRef *members = job_array(w->code->job, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        members[i] = wide_type(w, member_type(type, i));
    return LLVMStructTypeInContext(w->code->context, members, count, false);
}

LLVMValueRef build_shuffle(const Code *code, LLVMValueRef first, LLVMValueRef second,
                           const int *indices, int count)
{
    LLVMValueRef *mask = job_array(code->job, LLVMValueRef, count);
    for (int i = 0; i < count; i++)
        mask[i] = indices[i] < 0 ? LLVMGetPoison(code->i32) : const_i32(code, indices[i]);
    return LLVMBuildShuffleVector(code->builder, first,
                                  second ? second : LLVMGetPoison(LLVMTypeOf(first)),
                                  LLVMConstVector(mask, count), "");
}

// Element i of the result is element (i / repeats) % period.
static LLVMValueRef build_pattern(const Code *code, LLVMValueRef vector, int count, int repeats,
                                  int period)
{
    int *indices = job_array(code->job, int, count);
    for (int i = 0; i < count; i++)
        indices[i] = i / repeats % period;
    return build_shuffle(code, vector, NULL, indices, count);
}

LLVMValueRef build_each_repeated(const Code *code, LLVMValueRef vector, int times)
{
    int count = lanes_of(LLVMTypeOf(vector));
    return times == 1 ? vector : build_pattern(code, vector, count * times, times, count);
}

LLVMValueRef build_concatenation(const Code *code, const LLVMValueRef *vectors, int count)
{
    if (count == 1)
        return vectors[0];
    int half = 1;
    while (2 * half < count)
        half *= 2;
    int each = lanes_of(LLVMTypeOf(vectors[0]));
    LLVMValueRef low = build_concatenation(code, vectors, half);
    LLVMValueRef high = build_concatenation(code, vectors + half, count - half);
    if (count < 2 * half)
        high = build_pattern(code, high, half * each, 1, (count - half) * each);
    int *indices = job_array(code->job, int, count *each);
    for (int i = 0; i < count * each; i++)
        indices[i] = i;
    return build_shuffle(code, low, high, indices, count * each);
}

LLVMValueRef build_broadcast(const Widener *w, LLVMValueRef value)
{
    LLVMBuilderRef b = w->code->builder;
    LLVMTypeRef type = LLVMTypeOf(value);
    LLVMValueRef wide = LLVMGetPoison(wide_type(w, type));
    for (int i = 0; i < member_count(type); i++)
        wide = LLVMBuildInsertValue(b, wide, build_broadcast(w, build_member(w, value, i)), i, "");
    if (member_count(type))
        return wide;
    if (!is_vector(type))
        value = LLVMBuildInsertElement(b, wide, value, const_i64(w->code, 0), "");
    return build_pattern(w->code, value, w->lanes * lanes_of(type), 1, lanes_of(type));
}

LLVMValueRef build_run(const Widener *w, LLVMValueRef first, int64_t stride)
{
    const Code *code = w->code;
    if (!stride)
        return build_broadcast(w, first);
    bool is_pointer = LLVMGetTypeKind(LLVMTypeOf(first)) == LLVMPointerTypeKind;
    LLVMTypeRef type = LLVMTypeOf(first);
    if (is_pointer)
        type = stride > -NEAR_BYTES && stride < NEAR_BYTES ? code->i32 : code->i64;
    LLVMValueRef *steps = job_array(code->job, LLVMValueRef, w->lanes);
    for (int i = 0; i < w->lanes; i++)
        steps[i] = integer_constant(type, (int64_t)((uint64_t)stride * i));
    LLVMValueRef offsets = LLVMConstVector(steps, w->lanes);
    return is_pointer ? build_offset(code, first, offsets)
                      : LLVMBuildAdd(code->builder, build_broadcast(w, first), offsets, "");
}

static LLVMValueRef build_element_index(const Code *code, LLVMValueRef lane, int count, int i)
{
    LLVMValueRef first = LLVMBuildMul(code->builder, lane, const_i32(code, count), "");
    return LLVMBuildAdd(code->builder, first, const_i32(code, i), "");
}

LLVMValueRef build_get_lane(const Widener *w, LLVMTypeRef type, LLVMValueRef wide,
                            LLVMValueRef lane)
{
    LLVMBuilderRef b = w->code->builder;
    if (!is_vector(type) && !member_count(type))
        return LLVMBuildExtractElement(b, wide, lane, "");
    LLVMValueRef value = LLVMGetPoison(type);
    for (int i = 0; i < member_count(type); i++)
        value = LLVMBuildInsertValue(
            b, value, build_get_lane(w, member_type(type, i), build_member(w, wide, i), lane), i,
            "");
    for (int i = 0; is_vector(type) && i < lanes_of(type); i++) {
        LLVMValueRef index = build_element_index(w->code, lane, lanes_of(type), i);
        value = LLVMBuildInsertElement(b, value, LLVMBuildExtractElement(b, wide, index, ""),
                                       const_i32(w->code, i), "");
    }
    return value;
}

LLVMValueRef build_set_lane(const Widener *w, LLVMValueRef wide, LLVMValueRef value,
                            LLVMValueRef lane)
{
    LLVMBuilderRef b = w->code->builder;
    LLVMTypeRef type = LLVMTypeOf(value);
    if (!is_vector(type) && !member_count(type))
        return LLVMBuildInsertElement(b, wide, value, lane, "");
    for (int i = 0; i < member_count(type); i++)
        wide = LLVMBuildInsertValue(
            b, wide, build_set_lane(w, build_member(w, wide, i), build_member(w, value, i), lane),
            i, "");
    for (int i = 0; is_vector(type) && i < lanes_of(type); i++)
        wide = LLVMBuildInsertElement(b, wide,
                                      LLVMBuildExtractElement(b, value, const_i32(w->code, i), ""),
                                      build_element_index(w->code, lane, lanes_of(type), i), "");
    return wide;
}

bool can_permute(const Widener *w, int64_t lane_bytes)
{
    return w->code->simd.permutation && lane_bytes == 4 && 4 * w->lanes == w->code->simd.bytes;
}

LLVMValueRef build_permutation(const Widener *w, LLVMValueRef values, LLVMValueRef sources)
{
    LLVMBuilderRef b = w->code->builder;
    LLVMTypeRef type = LLVMTypeOf(values);
    if (can_permute(w, stored_bytes(w->code, lane_type(type)))) {
        LLVMValueRef permute = intrinsic(w->code, w->code->simd.permutation, (LLVMTypeRef[]){NULL});
        values = LLVMBuildBitCast(b, values, LLVMTypeOf(sources), "");
        return LLVMBuildBitCast(b, build_direct_call(b, permute, ARGUMENTS(values, sources)), type,
                                "");
    }
    LLVMValueRef result = LLVMGetPoison(type);
    for (int i = 0; i < w->lanes; i++) {
        LLVMValueRef lane = const_i32(w->code, i),
                     source = LLVMBuildExtractElement(b, sources, lane, "");
        result = build_set_lane(w, result, LLVMBuildExtractElement(b, values, source, ""), lane);
    }
    return result;
}

LLVMValueRef build_blend(const Widener *w, LLVMValueRef mask, LLVMValueRef on, LLVMValueRef off)
{
    LLVMBuilderRef b = w->code->builder;
    LLVMTypeRef type = LLVMTypeOf(on);
    if (!mask)
        return on;
    if (is_vector(type))
        return LLVMBuildSelect(b, build_each_repeated(w->code, mask, lanes_of(type) / w->lanes), on,
                               off, "");
    for (int i = 0; i < member_count(type); i++)
        on = LLVMBuildInsertValue(
            b, on, build_blend(w, mask, build_member(w, on, i), build_member(w, off, i)), i, "");
    return on;
}

LLVMValueRef *define_rows(Widener *w, LLVMValueRef value)
{
    LLVMValueRef *rows = job_array(w->code->job, LLVMValueRef, w->rows);
    map_put(w->code->job, &w->values, value, rows);
    return rows;
}

LLVMValueRef scalar_of(const Widener *w, LLVMValueRef value, int row)
{
    const LLVMValueRef *rows = map_get(&w->values, value);
    return !rows ? value : rows[row] ? rows[row] : rows[0];
}

LLVMValueRef wide_of(const Widener *w, LLVMValueRef value, int row)
{
    Shape shape = shape_of(w->shapes, value);
    LLVMValueRef own = scalar_of(w, value, row);
    return shape.kind == SHAPE_LINEAR ? build_run(w, own, shape.stride) : own;
}

LLVMValueRef full_mask(const Widener *w, LLVMValueRef mask)
{
    return mask ? mask : LLVMConstAllOnes(wide_type(w, w->code->i1));
}

LLVMValueRef build_mask_bits(const Widener *w, LLVMValueRef mask)
{
    LLVMTypeRef bits = LLVMIntTypeInContext(w->code->context, w->lanes);
    return mask ? LLVMBuildBitCast(w->code->builder, mask, bits, "") : LLVMConstAllOnes(bits);
}

LLVMValueRef build_any(const Widener *w, LLVMValueRef mask)
{
    return LLVMBuildIsNotNull(w->code->builder, build_mask_bits(w, mask), "");
}

LLVMValueRef build_all(const Widener *w, LLVMValueRef mask)
{
    return LLVMBuildICmp(w->code->builder, LLVMIntEQ, build_mask_bits(w, mask),
                         build_mask_bits(w, NULL), "");
}

LLVMValueRef build_masked_condition(const Widener *w, LLVMValueRef mask, LLVMValueRef condition)
{
    return build_blend(w, mask, condition, LLVMConstNull(LLVMTypeOf(condition)));
}

LLVMValueRef build_union(const Widener *w, const LLVMValueRef *masks)
{
    LLVMValueRef all = masks[0];
    for (int row = 1; all && row < w->rows; row++)
        all = LLVMBuildOr(w->code->builder, all, masks[row], "");
    return all;
}
