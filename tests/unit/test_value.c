// Conversions and operations on scalars, against values worked out by hand.

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/value.h"

#define assert_rounds(number, scalar, expected)                                                    \
    assert_true(value_from_double(number, SCALAR_##scalar).re == (expected))

static int64_t on_integers(Op op, Scalar scalar, int64_t a, int64_t b)
{
    return value_apply(op, scalar, (Value[]){{.i = a}, {.i = b}}).i;
}

static double on_floats(Op op, Scalar scalar, double a, double b)
{
    return value_apply(op, scalar, (Value[]){{.re = a}, {.re = b}}).re;
}

static void halves_round_once(void **state)
{
    (void)state;
    assert_rounds(1 + 0x1p-11, F16, 1);
    assert_rounds(1 + 0x3p-11, F16, 1 + 0x1p-9);
    assert_rounds(1 + 0x1p-11 + 0x1p-40, F16, 1 + 0x1p-10); // through f32 it would be a tie
    assert_rounds(1 + 0x1p-8 + 0x1p-40, BF16, 1 + 0x1p-7);
    assert_rounds(65519.99, F16, 65504);
    assert_rounds(65520, F16, INFINITY);
    assert_rounds(0x1p-25, F16, 0);
    assert_rounds(0x1.01p-25, F16, 0x1p-24);
    assert_rounds(-1e300, BF16, -INFINITY);
}

static void wide_integers_round_once(void **state)
{
    (void)state;
    int64_t one = 1;
    assert_true(value_from_int((one << 60) + (one << 52) + 1, SCALAR_BF16).re == 0x1.02p60);
    assert_true(value_from_int(-(one << 60) - (one << 36) - 1, SCALAR_F32).re == -0x1.000002p60);
    assert_true(value_from_int(INT64_MIN, SCALAR_F32).re == -0x1p63);
    assert_true(value_convert((Value){.u = UINT64_MAX}, SCALAR_U64, SCALAR_F32).re == 0x1p64);
}

static void every_half_survives_memory(void **state)
{
    (void)state;
    for (Scalar scalar = SCALAR_F16; scalar <= SCALAR_BF16; scalar++) {
        for (unsigned n = 0; n <= UINT16_MAX; n++) {
            uint16_t bits = (uint16_t)n, again;
            Value value = value_load(&bits, scalar);
            value_store(&again, scalar, value_from_double(value.re, scalar));
            assert_true(isnan(value.re) ? isnan(value_load(&again, scalar).re) : again == bits);
        }
    }
    assert_true(value_load(&(uint16_t){0xc100}, SCALAR_F16).re == -2.5);
    assert_true(value_load(&(uint16_t){0xc020}, SCALAR_BF16).re == -2.5);
}

static void floats_saturate_to_integers(void **state)
{
    (void)state;
    assert_int_equal(value_from_double(-2.9, SCALAR_I8).i, -2);
    assert_int_equal(value_from_double(-300, SCALAR_I8).i, -128);
    assert_int_equal(value_from_double(-3, SCALAR_U8).i, 0);
    assert_int_equal(value_from_double(0x1p63, SCALAR_I64).i, INT64_MAX);
    assert_int_equal(value_from_double(INFINITY, SCALAR_U64).u, UINT64_MAX);
    assert_int_equal(value_from_double(NAN, SCALAR_I32).i, 0);
}

static void integers_wrap_and_divide_downward(void **state)
{
    (void)state;
    assert_int_equal(on_integers(OP_ADD, SCALAR_I8, 127, 1), -128);
    assert_int_equal(on_integers(OP_SUB, SCALAR_U16, 0, 1), 65535);
    assert_int_equal(on_integers(OP_DIV, SCALAR_I32, -7, 2), -4);
    assert_int_equal(on_integers(OP_MOD, SCALAR_I32, 7, -2), -1);
    assert_int_equal(on_integers(OP_DIV, SCALAR_I32, 7, 0), 0);
    assert_int_equal(on_integers(OP_DIV, SCALAR_I64, INT64_MIN, -1), INT64_MIN);
    assert_int_equal(on_integers(OP_SHL, SCALAR_I32, 1, 32), 0);
    assert_int_equal(on_integers(OP_SHR, SCALAR_I32, -8, -1), -1);
    assert_int_equal(on_integers(OP_LT, SCALAR_U64, 1, -1), 1);
}

static void floats_follow_their_own_type(void **state)
{
    (void)state;
    assert_true(on_floats(OP_ADD, SCALAR_F32, 1, 0x1p-24) == 1);
    assert_true(on_floats(OP_ADD, SCALAR_F16, 2048, 3) == 2052);
    assert_true(on_floats(OP_MOD, SCALAR_F32, -1, 3) == 2);
    assert_true(on_floats(OP_MAX, SCALAR_F32, NAN, -1) == -1);
    assert_true(signbit(on_floats(OP_MIN, SCALAR_F32, 0, -0.0)));
    assert_false(signbit(on_floats(OP_MAX, SCALAR_F32, -0.0, 0)));

    Value parts[] = {{.re = -5, .im = 10}, {.re = 3, .im = 4}};
    Value quotient = value_apply(OP_DIV, SCALAR_C64, parts);
    Value product = value_apply(OP_MUL, SCALAR_C64, parts);
    assert_true(quotient.re == 1 && quotient.im == 2 && product.re == -55 && product.im == 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(halves_round_once),
        cmocka_unit_test(wide_integers_round_once),
        cmocka_unit_test(every_half_survives_memory),
        cmocka_unit_test(floats_saturate_to_integers),
        cmocka_unit_test(integers_wrap_and_divide_downward),
        cmocka_unit_test(floats_follow_their_own_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
