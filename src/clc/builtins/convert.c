// convert_TYPE[LANES][_sat][_ROUNDING], with no help from the processor's rounding mode.

#include <math.h>

#include "base/job.h"
#include "clc/builtins/expand.h"

Rounding take_rounding(const char **name)
{
    return take_word(name, "_rte")   ? ROUND_NEAREST
           : take_word(name, "_rtz") ? ROUND_TO_ZERO
           : take_word(name, "_rtp") ? ROUND_UP
           : take_word(name, "_rtn") ? ROUND_DOWN
                                     : ROUND_DEFAULT;
}

static bool take_type(const char **name, ParameterType *type)
{
    static const char *const integers[] = {"char", "short", "int", "long"};
    static const char *const floats[] = {"half", "float", "double"};
    *type = (ParameterType){.kind = take_word(name, "u") ? NUMBER_UNSIGNED : NUMBER_SIGNED};
    for (size_t i = 0; i < COUNT_OF(integers) && !type->bits; i++)
        if (take_word(name, integers[i]))
            type->bits = 8 << i;
    for (size_t i = 0; i < COUNT_OF(floats) && !type->bits; i++)
        if (take_word(name, floats[i]))
            *type = (ParameterType){.kind = NUMBER_FLOAT, .bits = 16 << i};
    type->lanes = take_number(name, 1);
    return type->bits;
}

// The binary digits of a number, without its sign.
static int digits_of(ParameterType type)
{
    if (type.kind == NUMBER_FLOAT)
        return type.bits == 16 ? 11 : type.bits == 32 ? 24 : 53;
    return type.bits - (type.kind == NUMBER_SIGNED);
}

static uint64_t largest_of(ParameterType integer)
{
    return UINT64_MAX >> (64 - digits_of(integer));
}

static LLVMTypeRef floats_like(LLVMValueRef like, int bits)
{
    return with_lanes(float_of_width(LLVMGetValueContext(like), bits), lanes_of(LLVMTypeOf(like)));
}

static LLVMValueRef bound(LLVMBuilderRef b, const char *intrinsic, LLVMValueRef x, uint64_t limit)
{
    LLVMValueRef arguments[] = {x, integer_constant(LLVMTypeOf(x), limit)};
    return build_elementwise(b, intrinsic_named(intrinsic), arguments, 2);
}

static LLVMValueRef saturate(LLVMBuilderRef b, LLVMValueRef x, ParameterType from, ParameterType to)
{
    bool is_signed = from.kind == NUMBER_SIGNED, is_wider = digits_of(from) > digits_of(to);
    if (is_signed && (is_wider || to.kind == NUMBER_UNSIGNED))
        x = bound(b, "llvm.smax", x, to.kind == NUMBER_SIGNED ? ~largest_of(to) : 0);
    return is_wider ? bound(b, is_signed ? "llvm.smin" : "llvm.umin", x, largest_of(to)) : x;
}

// Truncates. What does not fit gives poison.
static LLVMValueRef float_to_integer(LLVMBuilderRef b, LLVMValueRef x, ParameterType to)
{
    LLVMTypeRef type = integers_like(LLVMTypeOf(x), to.bits);
    if (to.bits < 32)
        return LLVMBuildTrunc(b, LLVMBuildFPToSI(b, x, integers_like(type, 32), ""), type, "");
    return LLVMBuildCast(b, to.kind == NUMBER_SIGNED ? LLVMFPToSI : LLVMFPToUI, x, type, "");
}

static LLVMValueRef compare_with(LLVMBuilderRef b, LLVMRealPredicate test, LLVMValueRef x, double y)
{
    return LLVMBuildFCmp(b, test, x, float_constant(LLVMTypeOf(x), y), "");
}

// Selects, since x86 runs llvm.fptosi.sat one lane at a time.
static LLVMValueRef float_to_saturated(LLVMBuilderRef b, LLVMValueRef x, ParameterType from,
                                       ParameterType to)
{
    LLVMTypeRef floats = LLVMTypeOf(x), integers = integers_like(floats, to.bits);
    double past = ldexp(1, digits_of(to)), lowest = to.kind == NUMBER_SIGNED ? -past : 0;
    if (to.kind == NUMBER_SIGNED)
        x = LLVMBuildSelect(b, compare_with(b, LLVMRealORD, x, 0), x, LLVMConstNull(floats), "");
    x = LLVMBuildSelect(b, compare_with(b, LLVMRealOGT, x, lowest), x,
                        float_constant(floats, lowest), "");
    if (digits_of(to) <= digits_of(from)) {
        x = LLVMBuildSelect(b, compare_with(b, LLVMRealOLT, x, past - 1), x,
                            float_constant(floats, past - 1), "");
        return float_to_integer(b, x, to);
    }
    return LLVMBuildSelect(b, compare_with(b, LLVMRealOLT, x, past), float_to_integer(b, x, to),
                           integer_constant(integers, largest_of(to)), "");
}

static LLVMValueRef round_to_whole(LLVMBuilderRef b, LLVMValueRef x, Rounding rounding)
{
    static const char *const intrinsics[] = {
        [ROUND_NEAREST] = "llvm.roundeven", [ROUND_UP] = "llvm.ceil", [ROUND_DOWN] = "llvm.floor"};
    const char *name = intrinsics[rounding];
    return name ? build_elementwise(b, intrinsic_named(name), &x, 1) : x;
}

// The float nearest to an exact value, and on which side of that it lies.
typedef struct {
    LLVMValueRef value, is_above, is_below;
    int bits;
} Nearest;

// Steps to the neighbouring float where the nearest one is on the wrong side.
static LLVMValueRef redirect(LLVMBuilderRef b, Nearest nearest, Rounding rounding)
{
    LLVMTypeRef floats = LLVMTypeOf(nearest.value), type = integers_like(floats, nearest.bits);
    LLVMValueRef bits = LLVMBuildBitCast(b, nearest.value, type, "");
    LLVMValueRef negative = LLVMBuildICmp(b, LLVMIntSLT, bits, LLVMConstNull(type), "");
    LLVMValueRef too_large = LLVMBuildSelect(b, negative, nearest.is_below, nearest.is_above, "");
    LLVMValueRef wrong = rounding == ROUND_UP     ? nearest.is_below
                         : rounding == ROUND_DOWN ? nearest.is_above
                                                  : too_large;
    LLVMValueRef step =
        LLVMBuildSelect(b, too_large, LLVMConstAllOnes(type), integer_constant(type, 1), "");
    bits = LLVMBuildSelect(b, wrong, LLVMBuildAdd(b, bits, step, ""), bits, "");
    return LLVMBuildBitCast(b, bits, floats, "");
}

static Nearest nearest_narrower(LLVMBuilderRef b, LLVMValueRef x, int bits)
{
    LLVMValueRef value = LLVMBuildFPTrunc(b, x, floats_like(x, bits), "");
    LLVMValueRef back = LLVMBuildFPExt(b, value, LLVMTypeOf(x), "");
    return (Nearest){value, LLVMBuildFCmp(b, LLVMRealOGT, back, x, ""),
                     LLVMBuildFCmp(b, LLVMRealOLT, back, x, ""), bits};
}

// Few processors go from double to half at once. Rounding to odd on the way keeps all that the
// second rounding needs to know.
static LLVMValueRef double_to_odd_float(LLVMBuilderRef b, LLVMValueRef x)
{
    Nearest nearest = nearest_narrower(b, x, 32);
    LLVMTypeRef type = integers_like(LLVMTypeOf(x), 32);
    LLVMValueRef inexact = LLVMBuildOr(b, nearest.is_above, nearest.is_below, "");
    LLVMValueRef bits = LLVMBuildBitCast(b, redirect(b, nearest, ROUND_TO_ZERO), type, "");
    bits = LLVMBuildOr(b, bits, LLVMBuildZExt(b, inexact, type, ""), "");
    return LLVMBuildBitCast(b, bits, LLVMTypeOf(nearest.value), "");
}

LLVMValueRef build_resized_floats(LLVMBuilderRef builder, LLVMValueRef value, int from_bits,
                                  int to_bits, Rounding rounding)
{
    if (from_bits == 64 && to_bits == 16)
        value = double_to_odd_float(builder, value);
    if (to_bits >= from_bits || rounding <= ROUND_NEAREST)
        return LLVMBuildFPCast(builder, value, floats_like(value, to_bits), "");
    return redirect(builder, nearest_narrower(builder, value, to_bits), rounding);
}

static LLVMValueRef integer_to_float(LLVMBuilderRef b, LLVMValueRef x, ParameterType from,
                                     ParameterType to, Rounding rounding)
{
    bool is_signed = from.kind == NUMBER_SIGNED;
    LLVMValueRef value =
        LLVMBuildCast(b, is_signed ? LLVMSIToFP : LLVMUIToFP, x, floats_like(x, to.bits), "");
    if (rounding <= ROUND_NEAREST || digits_of(from) <= digits_of(to))
        return value;

    LLVMValueRef back = float_to_saturated(b, value, to, from);
    LLVMValueRef overflowed = compare_with(b, LLVMRealOGE, value, ldexp(1, digits_of(from)));
    LLVMValueRef above = LLVMBuildICmp(b, is_signed ? LLVMIntSGT : LLVMIntUGT, back, x, "");
    LLVMValueRef below = LLVMBuildICmp(b, is_signed ? LLVMIntSLT : LLVMIntULT, back, x, "");
    return redirect(b, (Nearest){value, LLVMBuildOr(b, above, overflowed, ""), below, to.bits},
                    rounding);
}

static LLVMValueRef convert(LLVMBuilderRef b, LLVMValueRef x, ParameterType from, ParameterType to,
                            bool saturated, Rounding rounding)
{
    // Half goes by way of float, which holds every half, and every integer that half can.
    const ParameterType single = {.kind = NUMBER_FLOAT, .bits = 32};
    if (to.kind == NUMBER_FLOAT) {
        if (from.kind != NUMBER_FLOAT) {
            ParameterType first = to.bits == 16 ? single : to;
            x = integer_to_float(b, x, from, first, rounding);
            from = first;
        }
        return build_resized_floats(b, x, from.bits, to.bits, rounding);
    }
    if (from.kind != NUMBER_FLOAT)
        return LLVMBuildIntCast2(b, saturated ? saturate(b, x, from, to) : x,
                                 integers_like(LLVMTypeOf(x), to.bits), from.kind == NUMBER_SIGNED,
                                 "");
    if (from.bits == 16) {
        x = build_resized_floats(b, x, 16, 32, rounding);
        from = single;
    }
    x = round_to_whole(b, x, rounding);
    return saturated ? float_to_saturated(b, x, from, to)
                     : LLVMBuildFreeze(b, float_to_integer(b, x, to), "");
}

bool expand_conversion(Call *call)
{
    const char *name = call->signature->name;
    ParameterType from = call->signature->parameters[0], to;
    if (!take_word(&name, "convert_") || !take_type(&name, &to))
        return false;
    bool saturated = take_word(&name, "_sat");
    Rounding rounding = take_rounding(&name);
    if (*name || call->signature->count != 1 || !from.kind || from.is_pointer ||
        from.lanes != to.lanes)
        return false;
    call->result = convert(call->builder, call->arguments[0], from, to, saturated, rounding);
    return true;
}
