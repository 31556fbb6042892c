"""The maths, common and geometric functions, against long double within OpenCL's bounds."""

import ctypes

import numpy as np
import pytest
from opencl import FLOATS, TYPES
from values import Exact, check, operands, round_to

PI = 4 * np.arctan(Exact(1))
LIBM = ctypes.CDLL("libm.so.6")


def from_libm(name, x):
    function = ctypes.CFUNCTYPE(ctypes.c_longdouble, ctypes.c_longdouble)((name, LIBM))
    return np.array([function(value) for value in x.astype(float)], Exact)


def sinpi(x):
    turn = np.fmod(abs(x), 2)
    folded = np.where(turn > 1.5, turn - 2, np.where(turn > 0.5, 1 - turn, turn))
    return np.sin(PI * folded) * np.copysign(1, x)


def cospi(x):
    turn = np.fmod(abs(x), 2)
    return np.sin(PI * (0.5 - np.minimum(turn, 2 - turn)))


def power(x, y):
    is_odd = abs(np.fmod(y, 2)) == 1
    is_complex = (x < 0) & np.isfinite(x) & (np.trunc(y) != y)
    return np.where(is_complex, np.nan, np.copysign(abs(x) ** y, np.where(is_odd, x, 1)))


def powr(x, y):
    return np.where(np.isnan(np.log(x) * y), np.nan, abs(x) ** y)


def rootn(x, n):
    root = np.copysign(abs(x) ** (1 / n.astype(Exact)), np.where(n % 2, x, 1))
    return np.where((n == 0) | ((x < 0) & (n % 2 == 0)), np.nan, root)


def remquo(x, y):
    within = np.fmod(abs(x), 128 * abs(y))
    rest = np.fmod(within, abs(y))
    quotient = np.rint((within - rest) / abs(y))
    up = (2 * rest > abs(y)) | ((2 * rest == abs(y)) & (quotient % 2 == 1))
    quotient = np.nan_to_num((quotient + up) % 128) * np.copysign(1, x) * np.copysign(1, y)
    return np.where(up, rest - abs(y), rest) * np.copysign(1, x), quotient


def ilogb(x):
    of_finite = np.where(x == 0, -(2**31), np.frexp(x)[1] - 1)
    return np.where(np.isfinite(x), of_finite, 2**31 - 1)


def transcendentals(x, y, n):
    """Each call, its exact value, and the units in the last place that it may be off by."""
    return [
        ("acos(x)", np.arccos(x), 4),
        ("acosh(x)", np.arccosh(x), 4),
        ("acospi(x)", np.arccos(x) / PI, 5),
        ("asin(x)", np.arcsin(x), 4),
        ("asinh(x)", np.arcsinh(x), 4),
        ("asinpi(x)", np.arcsin(x) / PI, 5),
        ("atan(x)", np.arctan(x), 5),
        ("atan2(x, y)", np.arctan2(x, y), 6),
        ("atan2pi(x, y)", np.arctan2(x, y) / PI, 6),
        ("atanh(x)", np.arctanh(x), 5),
        ("atanpi(x)", np.arctan(x) / PI, 5),
        ("cbrt(x)", np.cbrt(x), 2),
        ("cos(x)", np.cos(x), 4),
        ("cosh(x)", np.cosh(x), 4),
        ("cospi(x)", cospi(x), 4),
        ("erf(x)", from_libm("erfl", x), 16),
        ("erfc(x)", from_libm("erfcl", x), 16),
        ("exp(x)", np.exp(x), 3),
        ("exp2(x)", np.exp2(x), 3),
        ("exp10(x)", 10**x, 3),
        ("expm1(x)", np.expm1(x), 3),
        ("fmod(x, y)", np.fmod(x, y), 0),
        ("hypot(x, y)", np.hypot(x, y), 4),
        ("lgamma(fabs(x))", from_libm("lgammal", abs(x)), 4),
        ("log(x)", np.log(x), 3),
        ("log2(x)", np.log2(x), 3),
        ("log10(x)", np.log10(x), 3),
        ("log1p(x)", np.log1p(x), 2),
        ("pow(x, y)", power(x, y), 16),
        ("pown(x, n)", power(x, n.astype(Exact)), 16),
        ("powr(x, y)", powr(x, y), 16),
        ("remainder(x, y)", remquo(x, y)[0], 0),
        ("rootn(x, n)", rootn(x, n), 16),
        ("rsqrt(x)", 1 / np.sqrt(x), 2),
        ("sin(x)", np.sin(x), 4),
        ("sinh(x)", np.sinh(x), 4),
        ("sinpi(x)", sinpi(x), 4),
        ("sqrt(x)", np.sqrt(x), 3),
        ("tan(x)", np.tan(x), 5),
        ("tanh(x)", np.tanh(x), 5),
        ("tanpi(x)", sinpi(x) / cospi(x), 6),
        ("tgamma(x)", from_libm("tgammal", x), 16),
    ]


def exact_functions(x, y, n, dtype):
    by_size = np.where(abs(x) > abs(y), x, y), np.where(abs(x) < abs(y), x, y)
    tie = ~(abs(x) > abs(y)) & ~(abs(x) < abs(y))
    return [
        ("ceil(x)", np.ceil(x), 0),
        ("copysign(y, x)", np.copysign(y, x), 0),
        ("fabs(x)", abs(x), 0),
        ("fdim(x, y)", np.where(x <= y, 0, x.astype(dtype) - y.astype(dtype)), 0),
        ("floor(x)", np.floor(x), 0),
        ("fmax(x, y) + 0", np.fmax(x, y) + 0, 0),
        ("fmin(x, y) + 0", np.fmin(x, y) + 0, 0),
        ("ldexp(x, n)", np.ldexp(x, n), 0),
        ("logb(x)", np.where(np.isfinite(x) & (x != 0), ilogb(x), np.log(abs(x))), 0),
        ("maxmag(x, y) + 0", np.where(tie, np.fmax(x, y), by_size[0]) + 0, 0),
        ("minmag(x, y) + 0", np.where(tie, np.fmin(x, y), by_size[1]) + 0, 0),
        ("nextafter(x, y)", np.where(x == y, y, np.nextafter(x.astype(dtype), y.astype(dtype))), 0),
        ("rint(x)", np.rint(x), 0),
        ("round(x)", np.trunc(x + np.copysign(0.5, x)), 0),
        ("trunc(x)", np.trunc(x), 0),
        ("clamp(x, -1, 2)", np.fmin(np.fmax(x, -1), 2), 0),
        ("degrees(x)", x * 180 / PI, 2),
        ("radians(x)", x * PI / 180, 2),
        ("sign(x)", np.where(x == 0, x, np.nan_to_num(np.sign(x))), 0),
        ("step(y, x)", np.where(x < y, 0, 1), 0),
    ]


def inputs_of(name):
    x, y = operands(name, 2)
    rng = np.random.default_rng(0)
    n = rng.integers(-(2**31), 2**31, len(x)) >> rng.choice([0, 20, 24, 28, 30], len(x))
    return {"x": x, "y": y, "n": n.astype(np.int32)}


def exactly(inputs):
    return inputs["x"].astype(Exact), inputs["y"].astype(Exact), inputs["n"]


def check_all(queue, name, inputs, cases, **options):
    results = queue.evaluate(inputs, [(name, text) for text, _, _ in cases], **options)
    for got, (text, exact, ulps) in zip(results, cases, strict=True):
        check(text, got, exact, inputs.values(), ulps)


@pytest.mark.parametrize("name", ["float", "double"])
def test_transcendentals_are_within_their_bounds(queue, name):
    inputs = inputs_of(name)
    check_all(queue, name, inputs, transcendentals(*exactly(inputs)))


@pytest.mark.parametrize(("name", "lanes"), [("half", 3), ("float", 8), ("double", 2)])
def test_vectors_give_what_scalars_must(queue, name, lanes):
    inputs = inputs_of(name)
    x, y, n = exactly(inputs)
    cases = [("exp(x)", np.exp(x), 2), ("sin(x)", np.sin(x), 2), ("sqrt(x)", np.sqrt(x), 0.501)]
    cases += [
        (text.replace("-1, 2", f"({name})-1, ({name})2"), *rest)
        for text, *rest in exact_functions(x, y, n, TYPES[name])
    ]
    options = "-cl-fp32-correctly-rounded-divide-sqrt"
    check_all(queue, name, inputs, cases, lanes=lanes, options=options)


@pytest.mark.parametrize(("name", "lanes"), [("half", 8), ("float", 1), ("double", 2)])
def test_second_results_reach_their_pointers(queue, name, lanes):
    inputs = inputs_of(name)
    x, y, _ = exactly(inputs)
    width = lanes if lanes > 1 else ""
    below_one = 1 - Exact(np.finfo(TYPES[name]).epsneg)
    fraction = np.minimum(x - np.floor(x), below_one)
    cases = [
        (name, "fract(x, &r)", np.where(np.isinf(x) | (x == 0), np.copysign(0, x), fraction), 0),
        (name, "r", np.floor(x), 0),
        (name, "modf(x, &r)", np.modf(x)[0], 0),
        (name, "r", np.trunc(x), 0),
        (name, "sincos(x, &r)", np.sin(x), 4),
        (name, "r", np.cos(x), 4),
        (name, "frexp(x, &k)", np.frexp(x)[0], 0),
        ("int", "k", np.where(np.isfinite(x), np.frexp(x)[1], 0), 0),
        (name, "remquo(x, y, &k)", remquo(x, y)[0], 0),
        ("int", "k", remquo(x, y)[1], 0),
        ("int", "ilogb(x)", ilogb(x), 0),
    ]
    preamble = f"{name}{width} r; int{width} k;"
    results = queue.evaluate(inputs, [case[:2] for case in cases], lanes, preamble)
    for got, (_, text, exact, ulps) in zip(results, cases, strict=True):
        check(text, got, exact, inputs.values(), ulps)


@pytest.mark.parametrize("name", FLOATS)
def test_fma_rounds_once(queue, name):
    dtype, rng = TYPES[name], np.random.default_rng(1)
    digits = np.finfo(dtype).nmant // 2 + 2
    x, y = (rng.integers(1 << digits, size=(2, 1024)) / 2**digits).astype(dtype)
    # Against the product's own rounding, and so small that only a tie can show it.
    tiny = np.finfo(dtype).eps * rng.choice([-1, 1], 1024) / 2**9
    z = np.where(rng.random(1024) < 0.5, -x * y, tiny).astype(dtype)
    exact = x.astype(Exact) * y.astype(Exact) + z
    check_all(queue, name, {"x": x, "y": y, "z": z}, [("fma(x, y, z)", exact, 0)])


def test_results_that_a_float_can_hold_are_exact(queue):
    x = np.arange(1, 11).astype(np.float32)
    whole = x.astype(Exact)
    cases = [
        ("pow(x, 7)", whole**7, 0),
        ("pow(-x, 3)", -(whole**3), 0),
        ("pown(-x, 4)", whole**4, 0),
        ("pown(-x, 5)", -(whole**5), 0),
        ("cbrt(x * x * x)", whole, 0),
        ("log10(exp10(x))", whole, 0),
        ("log2(exp2(x))", whole, 0),
        ("tgamma(x + 1)", np.cumprod(whole), 0),
    ]
    check_all(queue, "float", {"x": x}, cases)


def test_options_choose_among_versions_of_a_function(queue):
    x = np.linspace(2, 3, 64, dtype=np.float32)
    check_all(queue, "float", {"x": x}, [("sqrt(x)", np.sqrt(x.astype(Exact)), 3)])
    cases = [("exp(x)", np.exp(x.astype(Exact)), 9), ("log(x)", np.log(x.astype(Exact)), 3)]
    check_all(queue, "float", {"x": x}, cases, options="-cl-fast-relaxed-math")


def test_native_and_half_functions_are_close(queue):
    x, y = np.random.default_rng(2).uniform(0.1, 1.4, (2, 1024)).astype(np.float32)
    references = {
        "cos(x)": np.cos(x),
        "divide(x, y)": x / y,
        "exp(x)": np.exp(x),
        "exp2(x)": np.exp2(x),
        "exp10(x)": 10**x,
        "log(x + 2)": np.log(x + 2),
        "log2(x + 2)": np.log2(x + 2),
        "log10(x + 2)": np.log10(x + 2),
        "powr(x, y)": x**y,
        "recip(x)": 1 / x,
        "rsqrt(x)": x**-0.5,
        "sin(x)": np.sin(x),
        "sqrt(x)": np.sqrt(x),
        "tan(x)": np.tan(x),
    }
    cases = [(f"{p}_{text}", r, 256) for text, r in references.items() for p in ("native", "half")]
    cases.append(("half_sin(x * 0x1p40f)", np.sin(x.astype(Exact) * 2**40), 256))
    check_all(queue, "float", {"x": x, "y": y}, cases)


@pytest.mark.parametrize("name", FLOATS)
def test_geometry_survives_squares_that_leave_the_range(queue, name):
    dtype, rng = TYPES[name], np.random.default_rng(3)
    info = np.finfo(dtype)
    size = np.ldexp(1.0, rng.integers(info.minexp, info.maxexp - 2, (256, 1)))
    p = (rng.uniform(-1, 1, (256, 3)) * size).astype(dtype)
    p[:3] = [[0, -0.0, 0], [np.inf, -5, -np.inf], [2 * np.sqrt(info.max), info.tiny**0.45, 0]]
    a, b = rng.integers(-9, 10, (2, 256, 3)).astype(dtype)

    length = np.sqrt((p.astype(Exact) ** 2).sum(1, keepdims=True))
    direction = p / length
    direction[:2] = [p[0], [0.5**0.5, -0.0, -(0.5**0.5)]]
    cases = [
        (f"({name}3)length(p)", np.repeat(length, 3), 3),
        (f"({name}3)distance(p, -p)", np.repeat(2 * length, 3), 3),
        ("normalize(p)", direction.ravel(), 5),
        (f"({name}3)dot(a, b) + 0", np.repeat((a * b).sum(1) + 0, 3), 0),
        ("cross(a, b)", np.cross(a, b).ravel(), 0),
        (f"mix(a, b, ({name})0.25f) + 0", round_to(0.75 * a + 0.25 * b + 0, dtype).ravel(), 0),
    ]
    check_all(queue, name, {"p": p.ravel(), "a": a.ravel(), "b": b.ravel()}, cases, lanes=3)
