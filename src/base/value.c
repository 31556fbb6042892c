// What each operation and conversion does to a scalar on the host.

#include "base/value.h"

#include <math.h>
#include <string.h>

static int bits_of(Scalar scalar)
{
    return 8 * scalars[scalar].bytes;
}

static Value from_bool(bool truth)
{
    Value value = {0};
    value.i = truth;
    return value;
}

// Keeps the low bits that the type has room for.
static Value wrap(uint64_t bits, Scalar scalar)
{
    int unused = 64 - bits_of(scalar);
    Value value = {0};
    value.u = bits << unused;
    if (scalars[scalar].class == CLASS_SIGNED)
        value.i >>= unused;
    else
        value.u >>= unused;
    return value;
}

// To a format of `digits` significant bits whose largest exponent is `max_exponent`.
static double round_to_format(double x, int digits, int max_exponent)
{
    if (x == 0 || !isfinite(x))
        return x;
    int exponent = ilogb(x) < 1 - max_exponent ? 1 - max_exponent : ilogb(x);
    int last_place = exponent - (digits - 1);
    double rounded = ldexp(rint(ldexp(x, -last_place)), last_place);
    return fabs(rounded) < ldexp(2, max_exponent) ? rounded : copysign(INFINITY, x);
}

// One rounding, straight from the double: going through f32 would round twice.
static double round_once(double x, Scalar scalar)
{
    switch (scalar) {
    case SCALAR_F32: return (float)x;
    case SCALAR_F16: return round_to_format(x, 11, 15);
    case SCALAR_BF16: return round_to_format(x, 8, 127);
    default: return x;
    }
}

// The result of an operation, which the 16-bit types compute in f32. A double has more than twice
// the digits of an f32, so + - * / in double and then this give f32's own result.
static double round_result(double x, Scalar scalar)
{
    return scalar == SCALAR_F64 ? x : round_once((float)x, scalar);
}

static Value apply_integer_division(Op op, Scalar scalar, Value a, Value b)
{
    if (b.u == 0)
        return (Value){0};
    if (scalars[scalar].class != CLASS_SIGNED)
        return wrap(op == OP_DIV ? a.u / b.u : a.u % b.u, scalar);
    if (b.i == -1) // C traps on the lowest number over -1
        return wrap(op == OP_DIV ? -a.u : 0, scalar);
    int64_t quotient = a.i / b.i, remainder = a.i % b.i;
    if (remainder != 0 && (remainder < 0) != (b.i < 0)) {
        quotient--;
        remainder += b.i;
    }
    return wrap((uint64_t)(op == OP_DIV ? quotient : remainder), scalar);
}

static Value apply_integer(Op op, Scalar scalar, Value a, Value b)
{
    bool is_signed = scalars[scalar].class == CLASS_SIGNED;
    bool is_negative = is_signed && a.i < 0;
    bool is_less = is_signed ? a.i < b.i : a.u < b.u;
    bool shifts_all_out = b.u >= (uint64_t)bits_of(scalar);
    switch (op) {
    case OP_ADD: return wrap(a.u + b.u, scalar);
    case OP_SUB: return wrap(a.u - b.u, scalar);
    case OP_MUL: return wrap(a.u * b.u, scalar);
    case OP_DIV:
    case OP_MOD: return apply_integer_division(op, scalar, a, b);
    case OP_NEG: return wrap(-a.u, scalar);
    case OP_AND: return wrap(a.u & b.u, scalar);
    case OP_OR: return wrap(a.u | b.u, scalar);
    case OP_XOR: return wrap(a.u ^ b.u, scalar);
    case OP_COMPLEMENT: return wrap(~a.u, scalar);
    case OP_NOT: return from_bool(!a.u);
    case OP_SHL: return wrap(shifts_all_out ? 0 : a.u << b.u, scalar);
    case OP_SHR:
        if (shifts_all_out)
            return wrap(is_negative ? UINT64_MAX : 0, scalar);
        return wrap(is_signed ? (uint64_t)(a.i >> b.u) : a.u >> b.u, scalar);
    case OP_EQ: return from_bool(a.u == b.u);
    case OP_NE: return from_bool(a.u != b.u);
    case OP_LT: return from_bool(is_less);
    case OP_LE: return from_bool(is_less || a.u == b.u);
    case OP_GT: return from_bool(!is_less && a.u != b.u);
    case OP_GE: return from_bool(!is_less);
    case OP_MIN: return is_less ? a : b;
    case OP_MAX: return is_less ? b : a;
    case OP_ABS: return wrap(is_negative ? -a.u : a.u, scalar);
    default: return a;
    }
}

// libm's lgamma writes to a global variable, which two threads would race on.
#define lgamma(x) lgamma_r(x, &(int){0})
#define lgammaf(x) lgammaf_r(x, &(int){0})

// The name of math.h's function for each of LIBM_OPS.
// clang-format off
#define LIBM_FUNCTIONS(ONE, TWO)                                                                   \
    ONE(SQRT, sqrt) ONE(CBRT, cbrt) ONE(EXP, exp) ONE(EXP2, exp2) ONE(EXPM1, expm1) ONE(LOG, log)  \
    ONE(LOG2, log2) ONE(LOG10, log10) ONE(LOG1P, log1p) ONE(SIN, sin) ONE(COS, cos) ONE(TAN, tan)  \
    ONE(ASIN, asin) ONE(ACOS, acos) ONE(ATAN, atan) ONE(SINH, sinh) ONE(COSH, cosh)                \
    ONE(TANH, tanh) ONE(ASINH, asinh) ONE(ACOSH, acosh) ONE(ATANH, atanh) ONE(ERF, erf)            \
    ONE(ERFC, erfc) ONE(TGAMMA, tgamma) ONE(LGAMMA, lgamma) ONE(FLOOR, floor) ONE(CEIL, ceil)      \
    ONE(TRUNC, trunc) ONE(ROUND, round) ONE(RINT, rint) TWO(POW, pow) TWO(ATAN2, atan2)            \
    TWO(HYPOT, hypot) TWO(FMOD, fmod) TWO(REMAINDER, remainder) TWO(FDIM, fdim)                    \
    TWO(COPYSIGN, copysign)

static double call_libm(Op op, Scalar scalar, double a, double b)
{
    bool is_double = scalar == SCALAR_F64;
    switch (op) {
#define ONE(id, name) case OP_##id: return is_double ? name(a) : name##f((float)a);
#define TWO(id, name) case OP_##id: return is_double ? name(a, b) : name##f((float)a, (float)b);
        LIBM_FUNCTIONS(ONE, TWO)
#undef ONE
#undef TWO
    default: return a;
    }
}
// clang-format on

static double floored_remainder(double a, double b)
{
    double rest = fmod(a, b);
    if (rest == 0)
        return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static double minimum_number(double a, double b)
{
    if (a == b)
        return signbit(a) ? a : b;
    return a < b || isnan(b) ? a : b;
}

static double compute_float(Op op, Scalar scalar, double a, double b, const Value *operands)
{
    switch (op) {
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_DIV: return a / b;
    case OP_MOD: return floored_remainder(a, b);
    case OP_NEG: return -a;
    case OP_MIN: return minimum_number(a, b);
    case OP_MAX: return -minimum_number(-a, -b);
    case OP_ABS: return fabs(a);
    case OP_FMA:
        return scalar == SCALAR_F64 ? fma(a, b, operands[2].re)
                                    : fmaf((float)a, (float)b, (float)operands[2].re);
    case OP_RE:
    case OP_CONJ: return a;
    case OP_IM: return 0;
    case OP_RSQRT: return 1 / call_libm(OP_SQRT, scalar, a, 0);
    default: return call_libm(op, scalar, a, b);
    }
}

static Value apply_float(Op op, Scalar scalar, double a, double b, const Value *operands)
{
    switch (op) {
    case OP_EQ: return from_bool(a == b);
    case OP_NE: return from_bool(a != b);
    case OP_LT: return from_bool(a < b);
    case OP_LE: return from_bool(a <= b);
    case OP_GT: return from_bool(a > b);
    case OP_GE: return from_bool(a >= b);
    case OP_ISNAN: return from_bool(isnan(a));
    case OP_ISINF: return from_bool(isinf(a));
    case OP_ISFINITE: return from_bool(isfinite(a));
    case OP_COMPLEX: return (Value){.re = a, .im = b};
    default: return (Value){.re = round_result(compute_float(op, scalar, a, b, operands), scalar)};
    }
}

static Value complex_result(double re, double im, Scalar real)
{
    return (Value){.re = round_result(re, real), .im = round_result(im, real)};
}

// Smith's method: scaling by the larger part of the divisor avoids a needless overflow.
static Value divide_complex(Value a, Value b, Scalar real)
{
    if (fabs(b.re) < fabs(b.im)) { // times -i, above and below
        a = (Value){.re = a.im, .im = -a.re};
        b = (Value){.re = b.im, .im = -b.re};
    }
    double ratio = round_result(b.im / b.re, real);
    double scale = round_result(b.re + round_result(b.im * ratio, real), real);
    Value cross = complex_result(a.im * ratio, a.re * ratio, real);
    Value top = complex_result(a.re + cross.re, a.im - cross.im, real);
    return complex_result(top.re / scale, top.im / scale, real);
}

static Value apply_complex(Op op, Scalar real, Value a, Value b)
{
    switch (op) {
    case OP_ADD: return complex_result(a.re + b.re, a.im + b.im, real);
    case OP_SUB: return complex_result(a.re - b.re, a.im - b.im, real);
    case OP_MUL: {
        Value straight = complex_result(a.re * b.re, a.re * b.im, real);
        Value turned = complex_result(a.im * b.im, a.im * b.re, real);
        return complex_result(straight.re - turned.re, straight.im + turned.im, real);
    }
    case OP_DIV: return divide_complex(a, b, real);
    case OP_NEG: return (Value){.re = -a.re, .im = -a.im};
    case OP_EQ: return from_bool(a.re == b.re && a.im == b.im);
    case OP_NE: return from_bool(a.re != b.re || a.im != b.im);
    case OP_ABS: return (Value){.re = call_libm(OP_HYPOT, real, a.re, a.im)};
    case OP_RE: return (Value){.re = a.re};
    case OP_IM: return (Value){.re = a.im};
    case OP_CONJ: return (Value){.re = a.re, .im = -a.im};
    case OP_EXP: {
        double radius = call_libm(OP_EXP, real, a.re, 0);
        return complex_result(radius * call_libm(OP_COS, real, a.im, 0),
                              radius * call_libm(OP_SIN, real, a.im, 0), real);
    }
    default: return a;
    }
}

Value value_apply(Op op, Scalar scalar, const Value *operands)
{
    Value a = operands[0], b = operands[ops[op].operand_count > 1];
    switch (scalars[scalar].class) {
    case CLASS_FLOAT: return apply_float(op, scalar, a.re, b.re, operands);
    case CLASS_COMPLEX: return apply_complex(op, scalar_real(scalar), a, b);
    default: return apply_integer(op, scalar, a, b);
    }
}

static Value saturate(double number, Scalar to)
{
    bool is_signed = scalars[to].class == CLASS_SIGNED;
    int value_bits = bits_of(to) - is_signed;
    uint64_t highest = UINT64_MAX >> (64 - value_bits);
    double limit = ldexp(1, value_bits);
    if (isnan(number))
        return (Value){0};
    if (number >= limit)
        return wrap(highest, to);
    if (is_signed)
        return wrap(number <= -limit ? ~highest : (uint64_t)(int64_t)number, to);
    return wrap(number <= 0 ? 0 : (uint64_t)number, to);
}

Value value_from_double(double number, Scalar to)
{
    if (to == SCALAR_BOOL)
        return from_bool(number != 0);
    if (scalar_is_integer(to))
        return saturate(number, to);
    return (Value){.re = round_once(number, scalar_real(to))};
}

static Value from_integer(uint64_t bits, bool is_negative, Scalar to)
{
    if (to == SCALAR_BOOL)
        return from_bool(bits != 0);
    if (scalar_is_integer(to))
        return wrap(bits, to);

    // On the way to a narrower float, the bits that a double has no room for gather in its last
    // one, so that the only rounding is the final one.
    uint64_t magnitude = is_negative ? -bits : bits;
    uint64_t spare_bit = (uint64_t)1 << 11, dropped = magnitude & (spare_bit - 1);
    if (scalar_real(to) != SCALAR_F64 && magnitude >> 53 && dropped)
        magnitude = (magnitude - dropped) | spare_bit;
    return value_from_double(is_negative ? -(double)magnitude : (double)magnitude, to);
}

Value value_from_int(int64_t number, Scalar to)
{
    return from_integer((uint64_t)number, number < 0, to);
}

Value value_convert(Value value, Scalar from, Scalar to)
{
    switch (scalars[from].class) {
    case CLASS_COMPLEX:
        if (to == SCALAR_BOOL)
            return from_bool(value.re != 0 || value.im != 0);
        if (scalar_is_complex(to))
            return complex_result(value.re, value.im, scalar_real(to));
        return value_from_double(value.re, to);
    case CLASS_FLOAT: return value_from_double(value.re, to);
    case CLASS_SIGNED: return value_from_int(value.i, to);
    default: return from_integer(value.u, false, to);
    }
}

Value value_identity(Op op, Scalar scalar)
{
    if (op == OP_ADD || op == OP_MUL)
        return value_from_int(op == OP_MUL, scalar);
    return value_from_double(op == OP_MIN ? INFINITY : -INFINITY, scalar);
}

// f16 is a sign, 5 bits of exponent biased by 15, and 10 of fraction.
static double decode_f16(unsigned bits)
{
    int exponent = (int)(bits >> 10 & 0x1f);
    unsigned fraction = bits & 0x3ff;
    double magnitude = exponent == 0     ? fraction * 0x1p-24
                       : exponent < 0x1f ? (fraction | 0x400) * 0x1p-25 * (1 << exponent)
                       : fraction        ? NAN
                                         : INFINITY;
    return bits & 0x8000 ? -magnitude : magnitude;
}

static unsigned encode_f16(double x)
{
    unsigned sign = signbit(x) ? 0x8000 : 0;
    if (!isfinite(x))
        return sign | (isnan(x) ? 0x7e00 : 0x7c00);
    // A normal number's leading 1 carries into the exponent's field.
    int exponent = fabs(x) < 0x1p-14 ? -14 : ilogb(x);
    return sign | (((unsigned)(exponent + 14) << 10) + (unsigned)ldexp(fabs(x), 10 - exponent));
}

// One scalar as it lies in memory.
typedef union {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32[2];
    double f64[2];
} Stored;

// Copies of a constant size compile to single moves.
static void copy_scalar(void *to, const void *from, Scalar scalar)
{
    switch (scalars[scalar].bytes) {
    case 1: memcpy(to, from, 1); break;
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    case 8: memcpy(to, from, 8); break;
    default: memcpy(to, from, 16);
    }
}

Value value_load(const void *memory, Scalar scalar)
{
    Stored s = {.f64 = {0, 0}};
    copy_scalar(&s, memory, scalar);
    switch (scalar) {
    case SCALAR_BOOL: return from_bool(s.u8 != 0);
    case SCALAR_F16: return (Value){.re = decode_f16(s.u16)};
    case SCALAR_BF16: return (Value){.re = (Stored){.u32 = (uint32_t)s.u16 << 16}.f32[0]};
    case SCALAR_F32: return (Value){.re = s.f32[0]};
    case SCALAR_F64: return (Value){.re = s.f64[0]};
    case SCALAR_C64: return (Value){.re = s.f32[0], .im = s.f32[1]};
    case SCALAR_C128: return (Value){.re = s.f64[0], .im = s.f64[1]};
    default: break;
    }
    int bits = bits_of(scalar);
    return wrap(bits == 8 ? s.u8 : bits == 16 ? s.u16 : bits == 32 ? s.u32 : s.u64, scalar);
}

static Stored store_integer(uint64_t number, Scalar scalar)
{
    switch (bits_of(scalar)) {
    case 8: return (Stored){.u8 = (uint8_t)number};
    case 16: return (Stored){.u16 = (uint16_t)number};
    case 32: return (Stored){.u32 = (uint32_t)number};
    default: return (Stored){.u64 = number};
    }
}

void value_store(void *memory, Scalar scalar, Value value)
{
    Stored s;
    switch (scalar) {
    case SCALAR_F16: s = store_integer(encode_f16(value.re), scalar); break;
    case SCALAR_BF16:
        s = store_integer((Stored){.f32 = {(float)value.re}}.u32 >> 16, scalar);
        break;
    case SCALAR_F32:
    case SCALAR_C64: s = (Stored){.f32 = {(float)value.re, (float)value.im}}; break;
    case SCALAR_F64:
    case SCALAR_C128: s = (Stored){.f64 = {value.re, value.im}}; break;
    default: s = store_integer(value.u, scalar);
    }
    copy_scalar(memory, &s, scalar);
}
