"""The integer and relational functions and the conversions, against exact values."""

import numpy as np
import pytest
from opencl import FLOATS, INTEGERS, TYPES
from values import Exact, check, operands, random_values, round_to, special_values

ROUNDINGS = {"rte": np.rint, "rtz": np.trunc, "rtp": np.ceil, "rtn": np.floor}


def wrapped(integers, name):
    return (integers % 2**64).astype(np.uint64).astype(TYPES[name])


def each(function, *arrays):
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


@pytest.mark.parametrize(
    ("name", "lanes"), list(zip(INTEGERS, [3, 1, 1, 2, 4, 1, 1, 2], strict=True))
)
def test_integer_functions(queue, name, lanes):
    inputs = dict(zip("xyz", operands(name, 3, 768), strict=True))
    x, y, z = (array.astype(object) for array in inputs.values())
    info, unsigned = np.iinfo(TYPES[name]), "u" + name.removeprefix("u")
    bits, turn = x % 2**info.bits, y % info.bits
    chosen = z < 0 if lanes > 1 and info.min else z > info.max // 2 if lanes > 1 else z != 0
    cases = [
        (unsigned, "abs(x)", abs(x)),
        (unsigned, "abs_diff(x, y)", abs(x - y)),
        (name, "add_sat(x, y)", np.clip(x + y, info.min, info.max)),
        (name, "sub_sat(x, y)", np.clip(x - y, info.min, info.max)),
        (name, "mad_sat(x, y, z)", np.clip(x * y + z, info.min, info.max)),
        (name, "hadd(x, y)", (x + y) >> 1),
        (name, "rhadd(x, y)", (x + y + 1) >> 1),
        (name, "mad_hi(x, y, z)", (x * y >> info.bits) + z),
        (name, "clamp(x, min(y, z), max(y, z))", np.sort([x, y, z], 0)[1]),
        (name, "clz(x)", info.bits - each(int.bit_length, bits)),
        (name, "ctz(x)", each(lambda b: (b & -b or 2**info.bits).bit_length() - 1, bits)),
        (name, "popcount(x)", each(int.bit_count, bits)),
        (name, "rotate(x, y)", bits << turn | bits >> (info.bits - turn)),
        (name, "bitselect(x, y, z)", x & ~z | y & z),
        (name, "select(x, y, z)", np.where(chosen, y, x)),
    ]
    if info.bits < 64:
        low = f"as_{unsigned}{lanes if lanes > 1 else ''}(y)"
        wide = INTEGERS[INTEGERS.index(name) + 2]
        cases.append((wide, f"upsample(x, {low})", x << info.bits | y % 2**info.bits))
    if info.bits == 32:
        cases.append((name, "mad24(x >> 8, y >> 8, z)", (x >> 8) * (y >> 8) + z))
    results = queue.evaluate(inputs, [case[:2] for case in cases], lanes, options="-cl-std=CL3.0")
    for got, (result, text, exact) in zip(results, cases, strict=True):
        check(text, got, wrapped(exact, result), inputs.values())


@pytest.mark.parametrize(("name", "lanes"), [("half", 2), ("float", 1), ("double", 2)])
def test_relations_are_minus_one_only_in_vectors(queue, name, lanes):
    x, y = operands(name, 2)
    references = {
        "isequal(x, y)": x == y,
        "isnotequal(x, y)": x != y,
        "isgreater(x, y)": x > y,
        "isgreaterequal(x, y)": x >= y,
        "isless(x, y)": x < y,
        "islessequal(x, y)": x <= y,
        "islessgreater(x, y)": (x < y) | (x > y),
        "isordered(x, y)": ~np.isnan(x) & ~np.isnan(y),
        "isunordered(x, y)": np.isnan(x) | np.isnan(y),
        "isfinite(x)": np.isfinite(x),
        "isinf(x)": np.isinf(x),
        "isnan(x)": np.isnan(x),
        "isnormal(x)": np.isfinite(x) & (abs(x) >= np.finfo(x.dtype).tiny),
        "signbit(x)": np.signbit(x),
    }
    result = {"half": "short", "float": "int", "double": "long"}[name]
    if lanes > 1:
        for word, combine in ("any", np.any), ("all", np.all):
            text = f"({result}2)-{word}(x < y)"
            references[text] = np.repeat(combine((x < y).reshape(-1, 2), 1), 2)
    results = queue.evaluate({"x": x, "y": y}, [(result, text) for text in references], lanes)
    for got, (text, truth) in zip(results, references.items(), strict=True):
        check(text, got, truth * (-1 if lanes > 1 else 1), (x, y))


def around_every_limit(name):
    """Numbers at and beside the ends of each type's range, and halfway between two floats."""
    powers = Exact(2) ** np.array(
        [0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64, 128, -14, -24, -149]
    )
    ties = [powers * (1 + k * Exact(2) ** -digits) for digits in (11, 24, 53) for k in (1, 3, -0.5)]
    edges = np.concatenate([powers, powers - 0.5, *ties])
    edges = np.concatenate([edges, -edges])
    dtype = TYPES[name]
    if name in FLOATS:
        near = [np.nextafter(edges.astype(dtype), dtype(to)) for to in (0, np.inf)]
    else:
        edges = np.clip(edges, np.iinfo(dtype).min, np.iinfo(dtype).max)
        near = [edges.astype(dtype) + dtype(1), edges.astype(dtype) - dtype(1)]
    values = np.concatenate([edges.astype(dtype), *near, special_values(name)])
    return np.append(values, random_values(name, 1536 - len(values), np.random.default_rng(0)))


def conversions(x, source, target):
    """Each suffix, with the result and where it is defined."""
    exact, everywhere = x.astype(Exact), np.ones(len(x), bool)
    if target in FLOATS:
        for mode in ROUNDINGS:
            yield f"_{mode}", round_to(exact, TYPES[target], mode), everywhere
        return
    info = np.iinfo(TYPES[target])
    for mode in ROUNDINGS if source in FLOATS else ["rtz"]:
        whole = ROUNDINGS[mode](exact)
        saturated = np.clip(np.nan_to_num(whole), Exact(info.min), Exact(info.max))
        yield f"_sat_{mode}".removesuffix("_rtz"), saturated.astype(info.dtype), everywhere
        if mode == "rtz" and source in FLOATS:
            yield "", saturated.astype(info.dtype), saturated == whole
    if source in INTEGERS:
        yield "", x.astype(info.dtype), everywhere


@pytest.mark.parametrize("source", TYPES)
def test_conversions(queue, source):
    x = around_every_limit(source)
    lanes = {"uchar": 3, "int": 2, "float": 2}.get(source, 1)
    cases = [
        (target, f"convert_{target}{lanes if lanes > 1 else ''}{suffix}(x)", expected, defined)
        for target in TYPES
        for suffix, expected, defined in conversions(x, source, target)
    ]
    results = queue.evaluate({"x": x}, [case[:2] for case in cases], lanes)
    for got, (_, text, expected, defined) in zip(results, cases, strict=True):
        check(text, got[defined], expected[defined], [x[defined]])
