"""Awkward numbers of each type, and how results are compared."""

import numpy as np
from opencl import TYPES

# On x86 and on 64-bit ARM, this holds every integer of 64 bits.
Exact = np.longdouble


def special_values(name):
    dtype = TYPES[name]
    if np.issubdtype(dtype, np.integer):
        info = np.iinfo(dtype)
        near = [0, 1, 2, -1, -2, 7, info.bits, info.min, info.min + 1, info.max - 1, info.max]
        return np.array([x for x in near if x >= info.min], dtype)
    info = np.finfo(dtype)
    positive = [0, np.inf, np.nan, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 1 + info.eps, 1 - info.epsneg]
    positive += [info.max, info.tiny, info.tiny / 2, info.smallest_subnormal, 1 / info.eps + 1]
    return np.array(positive + [-x for x in positive], dtype)


def random_values(name, count, rng):
    """Every size of number that the type has, and for floats also those that programs use."""
    dtype = np.dtype(TYPES[name])
    bits = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    if dtype.kind != "f":
        return bits >> (rng.integers(8 * dtype.itemsize, size=count) // 2).astype(dtype)
    unit = rng.uniform(-1, 1, count)
    kinds = [
        np.where(np.isnan(bits), 0, bits),
        unit,
        unit * 12,
        unit * np.finfo(dtype).maxexp * 1.2,
        1 + unit * 2.0 ** -rng.integers(np.finfo(dtype).nmant, size=count),
        rng.integers(1 << 18, size=count) * (np.pi / 2),
    ]
    return np.choose(rng.integers(len(kinds), size=count), kinds).astype(dtype)


def operands(name, how_many, count=48 * 64):
    """Arrays that start with every combination of special values, as far as half of them holds."""
    rng = np.random.default_rng(how_many)
    grids = np.meshgrid(*[special_values(name)] * how_many)
    chosen = rng.permutation(grids[0].size)[: count // 2]
    return [
        np.concatenate([grid.ravel()[chosen], random_values(name, count - len(chosen), rng)])
        for grid in grids
    ]


def round_to(exact, dtype, mode="rte"):
    """NumPy would round twice on the way to half."""
    near = exact.astype(dtype)
    down = np.where(near > exact, np.nextafter(near, dtype(-np.inf)), near)
    up = np.where(near < exact, np.nextafter(near, dtype(np.inf)), near)
    if mode != "rte":
        return {"rtn": down, "rtp": up, "rtz": np.where(exact < 0, up, down)}[mode]
    below, above = exact - unbounded(down), unbounded(up) - exact
    is_even = down.view(f"u{down.itemsize}") % 2 == 0
    return np.where((below < above) | ((below == above) & is_even), down, up)


def unbounded(floats):
    """Puts infinities where the next number would be."""
    past = Exact(2) ** np.finfo(floats.dtype).maxexp
    return np.clip(floats.astype(Exact), -past, past)


def report(what, wrong, got, expected, inputs):
    cases = [
        f"{[a[i] for a in inputs]} gave {got[i]!r}, not {expected[i]!r}"
        for i in np.flatnonzero(wrong)[:3]
    ]
    assert not cases, f"{what} is wrong {np.count_nonzero(wrong)} times: {'; '.join(cases)}"


def check(what, got, expected, inputs=(), ulps=0):
    """Floats may be `ulps` from the exact value, but zeros and infinities must have its sign."""
    if got.dtype.kind != "f":
        report(what, got != expected, got, expected, inputs)
        return
    exact, info = np.asarray(expected, Exact), np.finfo(got.dtype)
    right = got == round_to(exact, got.dtype.type)
    if ulps:
        exponent = np.maximum(np.frexp(exact)[1] - 1, info.minexp)
        close = abs(unbounded(got) - exact) <= ulps * np.ldexp(Exact(1), exponent - info.nmant)
        right |= close & np.isfinite(exact) & (exact != 0)
    right &= np.signbit(got) == np.signbit(exact)
    report(what, ~np.where(np.isnan(exact), np.isnan(got), right), got, exact, inputs)
