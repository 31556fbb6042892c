// Reading literals, and exact arithmetic on them.

#include "lang/literal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

Literal literal_from_int(__int128 integer)
{
    bool is_huge = integer > UINT64_MAX || integer < -(__int128)UINT64_MAX;
    return (Literal){.integer = is_huge ? 0 : integer, .real = (double)integer, .is_huge = is_huge};
}

static Literal parse_integer(const char *digits, int base)
{
    Literal number = literal_from_int(0);
    for (const char *at = digits; *at && !number.is_huge; at++) {
        int digit = *at <= '9' ? *at - '0' : (*at | ' ') - 'a' + 10;
        number = literal_from_int(number.integer * base + digit);
    }
    return number;
}

// exponent = ["+" | "-"] digit {digit}
static bool parse_exponent(const char *text, long *exponent)
{
    const char *digits = text + (*text == '+' || *text == '-');
    if (!*digits || digits[strspn(digits, "0123456789")])
        return false;
    *exponent = (long)fmax(-1e9, fmin(1e9, strtod(text, NULL)));
    return true;
}

bool literal_parse(Job *job, const char *text, Literal *number)
{
    if (text[0] == '0' && (text[1] | ' ') == 'b') {
        if (!text[2] || text[2 + strspn(text + 2, "01")])
            return false;
        *number = parse_integer(text + 2, 2);
        return !number->is_huge;
    }
    bool is_hex = text[0] == '0' && (text[1] | ' ') == 'x';
    const char *digits = is_hex ? "0123456789abcdefABCDEF" : "0123456789";
    const char *whole = text + (is_hex ? 2 : 0);
    int whole_count = (int)strspn(whole, digits);
    const char *fraction = whole + whole_count + (whole[whole_count] == '.');
    int fraction_count = (int)strspn(fraction, digits);
    const char *rest = fraction + fraction_count;
    char marker = is_hex ? 'p' : 'e';
    long exponent = 0;
    if (whole_count + fraction_count == 0 ||
        (*rest && ((*rest | ' ') != marker || !parse_exponent(rest + 1, &exponent))))
        return false;

    if (whole[whole_count])
        *number = (Literal){.is_float = true};
    else if (!is_hex && whole_count > 1 && whole[0] == '0')
        return false; // C would read it as octal
    else
        *number = parse_integer(whole, is_hex ? 16 : 10);
    // The point is all that strtod takes from the locale, so it moves into the exponent.
    exponent -= (long)fraction_count * (is_hex ? 4 : 1);
    number->real = strtod(job_format(job, "%s%.*s%.*s%c%ld", is_hex ? "0x" : "", whole_count, whole,
                                     fraction_count, fraction, marker, exponent),
                          NULL);
    return true;
}

static __int128 floor_divide(__int128 a, __int128 b)
{
    return b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0;
}

static Literal multiply(__int128 a, __int128 b)
{
    __int128 product;
    bool overflows = __builtin_mul_overflow(a, b, &product);
    return overflows ? (Literal){.is_huge = true} : literal_from_int(product);
}

static Literal shift_left(__int128 a, __int128 count)
{
    if (count < 0)
        return literal_from_int(0);
    Literal result = multiply(a, (__int128)1 << (count < 65 ? count : 65));
    result.real = ldexp((double)a, count < 2048 ? (int)count : 2048);
    return result;
}

static Literal apply_to_integers(Op op, __int128 a, __int128 b)
{
    switch (op) {
    case OP_ADD: return literal_from_int(a + b);
    case OP_SUB: return literal_from_int(a - b);
    case OP_MUL: return multiply(a, b);
    case OP_DIV: return literal_from_int(floor_divide(a, b));
    case OP_MOD: return literal_from_int(b ? a - floor_divide(a, b) * b : 0);
    case OP_NEG: return literal_from_int(-a);
    case OP_AND: return literal_from_int(a & b);
    case OP_OR: return literal_from_int(a | b);
    case OP_XOR: return literal_from_int(a ^ b);
    case OP_COMPLEMENT: return literal_from_int(~a);
    case OP_SHL: return shift_left(a, b);
    case OP_SHR: return literal_from_int(a >> (b >= 0 && b < 127 ? b : 127));
    case OP_EQ: return literal_from_int(a == b);
    case OP_NE: return literal_from_int(a != b);
    case OP_LT: return literal_from_int(a < b);
    case OP_LE: return literal_from_int(a <= b);
    case OP_GT: return literal_from_int(a > b);
    case OP_GE: return literal_from_int(a >= b);
    case OP_MIN: return literal_from_int(a < b ? a : b);
    case OP_MAX: return literal_from_int(a > b ? a : b);
    default: return literal_from_int(a < 0 ? -a : a); // OP_ABS
    }
}

Literal literal_apply(Op op, const Literal *operands)
{
    Value reals[MAX_OPERANDS] = {0};
    bool is_float = !(ops[op].accepts & ON_INTEGER), is_huge = false, is_mask = false;
    for (int i = 0; i < ops[op].operand_count; i++) {
        reals[i].re = operands[i].real;
        is_float |= operands[i].is_float;
        is_huge |= operands[i].is_huge;
        is_mask |= operands[i].is_mask;
    }
    bool is_exact = !is_float && !is_huge, is_bitwise = !(ops[op].accepts & ON_FLOAT);
    Literal result = {.real = NAN, .is_float = is_float, .is_huge = !is_float};
    if (is_exact)
        result =
            apply_to_integers(op, operands[0].integer, operands[ops[op].operand_count - 1].integer);
    if (is_bitwise) {
        result.is_mask = is_mask || op == OP_COMPLEMENT;
        return result;
    }
    Value real = value_apply(op, SCALAR_F64, reals);
    if (ops[op].gives == GIVES_BOOL)
        return is_exact ? result : literal_from_int(real.i);
    if (!is_exact || op != OP_MOD)
        result.real = is_float ? real.re : real.re + 0.0; // no integer is -0
    return result;
}

bool literal_to_value(Literal number, Scalar scalar, Value *value)
{
    ScalarClass class = scalars[scalar].class;
    if (class == CLASS_FLOAT || class == CLASS_COMPLEX) {
        *value = value_from_double(number.real, scalar);
        return isfinite(value->re) || (!isfinite(number.real) && !number.is_huge);
    }
    *value = value_from_int((int64_t)(uint64_t)number.integer, scalar);
    __int128 count = (__int128)1 << (class == CLASS_BOOL ? 1 : 8 * scalars[scalar].bytes);
    __int128 end = class == CLASS_SIGNED ? count / 2 : count;
    __int128 begin = class == CLASS_SIGNED || number.is_mask ? -end : 0;
    return !number.is_float && !number.is_huge && number.integer >= begin && number.integer < end;
}
