// The operations that take more than an operator, in C that every dialect accepts. They mean what
// base/op.h and base/value.h say, and none has undefined behaviour.

#include "emit/dialect.h"

// A maximum that the float cannot hold rounds up, to the first number that does not fit.
#define SATURATE(from) "return x != x ? 0 : x <= $MIN ? $MIN : x >= (" from ")$MAX ? $MAX : ($T)x;"

const Routine common_routines[] = {
    {"div", FOR_SIGNED, "$T", "$T x, $T y",
     "if (y == 0 || y == -1)\n"
     "    return ($T)(($U)x * ($U)y);\n"
     "return ($T)(x / y - (x % y != 0 && (x ^ y) < 0));"},
    {"div", FOR_UNSIGNED, "$T", "$T x, $T y", "return y ? x / y : 0;"},
    {"mod", FOR_SIGNED, "$T", "$T x, $T y",
     "const $T rest = y == 0 || y == -1 ? 0 : x % y;\n"
     "return rest != 0 && (rest ^ y) < 0 ? rest + y : rest;"},
    {"mod", FOR_UNSIGNED, "$T", "$T x, $T y", "return y ? x % y : 0;"},
    {"mod", FOR_FLOATS, "$T", "$T x, $T y",
     "const $T rest = fmod$F(x, y);\n"
     "return rest == 0 ? copysign$F(($T)0, y) : (rest < 0) != (y < 0) ? rest + y : rest;"},
    {"high_product", FOR(U8) | FOR(U16) | FOR(U32), "$T", "$T x, $T y",
     "return ($T)((u64)x * y >> $BITS);"},
    {"shl", FOR_INTEGERS, "$T", "$T x, $T count",
     "return ($U)count < $BITS ? ($T)(($U)x << count) : 0;"},
    {"shl_overflow", FOR(I64), "u8", "$T x, $T count, $T *result",
     "*result = ($U)count < 64 ? ($T)(($U)x << count) : 0;\n"
     "return count >= 0 && (count < 64 ? *result >> count != x : x != 0);"},
    {"shr", FOR_SIGNED, "$T", "$T x, $T count",
     "return x >> (($U)count < $BITS ? count : $BITS - 1);"},
    {"shr", FOR_UNSIGNED, "$T", "$T x, $T count", "return count < $BITS ? x >> count : 0;"},
    {"abs", FOR_INTEGERS, "$T", "$T x", "return x < 0 ? ($T)(0 - ($U)x) : x;"},
    {"min", FOR_INTEGERS, "$T", "$T x, $T y", "return x < y ? x : y;"},
    {"max", FOR_INTEGERS, "$T", "$T x, $T y", "return x > y ? x : y;"},
    // Equal numbers differ at most in sign. With two tests in one choice, GCC 12.2 does not
    // vectorise a loop in which an operand is itself a choice.
    {"min", FOR_FLOATS, "$T", "$T x, $T y",
     "const $T z = y != y ? x : y;\n"
     "union { $T number; $U bits; } least = {x < z ? x : z}, first = {x};\n"
     "least.bits |= x == y ? first.bits : 0;\n"
     "return least.number;"},
    {"max", FOR_FLOATS, "$T", "$T x, $T y",
     "const $T z = y != y ? x : y;\n"
     "union { $T number; $U bits; } most = {x > z ? x : z}, first = {x};\n"
     "most.bits &= x == y ? first.bits : ~($U)0;\n"
     "return most.number;"},
    {"isnan", FOR_FLOATS, "u8", "$T x", "return x != x;"},
    {"isinf", FOR_FLOATS, "u8", "$T x",
     "union { $T number; $U bits; } v = {x};\n"
     "return v.bits << 1 == ($BITS == 32 ? 0xff000000 : 0xffe0000000000000);"},
    {"isfinite", FOR_FLOATS, "u8", "$T x", "return x - x == 0;"},
    {"rsqrt", FOR_FLOATS, "$T", "$T x", "return 1 / sqrt$F(x);"},
    {"f32_to", FOR_INTEGERS, "$T", "f32 x", SATURATE("f32")},
    {"f64_to", FOR_INTEGERS, "$T", "f64 x", SATURATE("f64")},
    {"bf16_to", FOR(F32), "f32", "bf16 x",
     "union { u32 bits; f32 number; } v = {(u32)x << 16};\n"
     "return v.number;"},
    {"round_to", FOR(BF16), "bf16", "f32 x",
     "union { f32 number; u32 bits; } v = {x};\n"
     "return x != x ? 0x7fc0 : (v.bits + 0x7fff + (v.bits >> 16 & 1)) >> 16;"},
    {"f16_to", FOR(F32), "f32", "f16 x",
     "const i32 magnitude = x & 0x7fff;\n"
     "union { f32 number; u32 bits; } v = {(f32)magnitude * 0x1p-24f};\n"
     "const u32 normal = (magnitude << 13) + (magnitude < 0x7c00 ? 112 << 23 : 224 << 23);\n"
     "v.bits = (magnitude < 0x400 ? v.bits : normal) | (u32)(x & 0x8000) << 16;\n"
     "return v.number;"},
    // Adding a half leaves a subnormal result, rounded, in the last bits.
    {"f32_to", FOR(F16), "f16", "f32 x",
     "union { f32 number; u32 bits; } v = {x}, small = {fabsf(x) + 0.5f};\n"
     "const u32 magnitude = v.bits & 0x7fffffff;\n"
     "const u32 normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;\n"
     "const u32 finite = magnitude < 113 << 23 ? small.bits & 0x7ff : normal;\n"
     "const u32 special = x != x ? 0x7e00 : 0x7c00;\n"
     "return (v.bits >> 16 & 0x8000) | (magnitude < 143 << 23 ? finite : special);"},
    {0},
};
