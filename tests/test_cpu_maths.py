"""The functions of math.h in a CPU's vector loops: their accuracy, and their special values."""

import math

import numpy as np
import pytest
from conftest import Device

OF_NUMPY = ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt")
ANGULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
FUNCTIONS = {
    **{name: getattr(np, name) for name in OF_NUMPY},
    **{name: getattr(np, name) for name in ANGULAR},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ANGULAR},
    **{name: np.vectorize(getattr(math, name), otypes=[np.longdouble]) for name in ("erf", "erfc")},
    **{"pow": np.power, "hypot": np.hypot, "atan2": np.arctan2},
}
BINARY = ("pow", "hypot", "atan2")


def arguments(dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    edges = [0, 1, 2, np.inf, np.nan, info.tiny, info.tiny / 64, info.max, 1e-20, 1e9]
    edges += [np.log(info.max) - 1e-3, np.log(info.max) + 1e-3]
    edges = np.concatenate([edges, np.negative(edges)])
    spread = [rng.uniform(-1, 1, 2000), rng.uniform(-110, 110, 8000), rng.uniform(-760, 760, 2000)]
    pairs = (np.repeat(edges, len(edges)), np.tile(edges, len(edges)))
    return [
        np.concatenate([side, np.concatenate(spread)[::order]]).astype(dtype)
        for side, order in zip(pairs, (1, -1), strict=True)
    ]


@pytest.mark.parametrize(("name", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_within_four_units_in_the_last_place(tmp_path, write_spec, name, dtype):
    outputs = [f"of_{function}" for function in FUNCTIONS]
    calls = [f"{it}(x[i], y[i])" if it in BINARY else f"{it}(x[i])" for it in FUNCTIONS]
    loops = [f"for i in 0..N {{ {z}[i] = {call} }}" for z, call in zip(outputs, calls, strict=True)]
    results = ", ".join(f"{output}: {name}[N]" for output in outputs)
    head = f"kernel k(x: {name}[N], y: {name}[N]) -> ({results}) {{"
    x, y = arguments(dtype)
    spec = write_spec("\n".join([head, *loops, "}"]))
    found = Device("cpu").run(tmp_path, spec, {"x": x, "y": y}, outputs)
    for (function, reference), ours in zip(FUNCTIONS.items(), found, strict=True):
        with np.errstate(all="ignore"):
            exact = reference(
                *(it.astype(np.longdouble) for it in (x, y)[: 1 + (function in BINARY)])
            )
            rounded = exact.astype(dtype)
            is_close = np.abs(ours - exact) <= 4 * np.abs(np.spacing(rounded))
        is_right = is_close | (ours == rounded) | (np.isnan(ours) & np.isnan(rounded))
        is_right &= (np.signbit(ours) == np.signbit(rounded)) | np.isnan(rounded)
        assert is_right.all(), (function, x[~is_right], y[~is_right], ours[~is_right])
