"""Linear recurrences over a plane, which a GPU runs with a weight divided out of each variable."""

import random

import numpy as np
import pytest
from conftest import open_device, seeds, systolix

PATHS = """kernel paths(a: f32[G, N], b: f32[G, N], c: f32[G, N], top: f32[G, P, M])
        -> (total: f32[G, P]) {
    require N >= 1 && M >= 1
    for g in 0..G, p in 0..P {
        for i in 0..N, j in 0..M {
            let edge = i == 0 || j == 0
            X[g, p, i, j] = i == 0 ? top[g, p, j] : edge ? 0
                : (top[g, p, j] < 1.5 ? c[g, i] : 1) * (
                    a[g, i] * (X[g, p, i - 1, j - 1] - Z[g, p, i - 1, j - 1])
                    + b[g, i] * Y[g, p, i - 1, j - 1])
            Y[g, p, i, j] = edge ? 0 : b[g, i] * X[g, p, i - 1, j] + c[g, i] * Y[g, p, i - 1, j]
            Z[g, p, i, j] = edge ? 0 : c[g, i] * X[g, p, i, j - 1] + b[g, i] * Z[g, p, i, j - 1]
        }
        total[g, p] = sum(X[g, p, N - 1, j] + Y[g, p, N - 1, j] for j in 0..M)
    }
}
schedule paths {
    tile p by 8 as array
    tile j by 4, 8 as lane, row
}"""


@pytest.fixture(params=["cuda", "emulated cuda"])
def gpu(request):
    return open_device(request.param)


def is_scaled(spec, *words):
    return "has_overflowed" in systolix("emit", spec, "--target", "cuda", *words).stdout


def paths(a, b, c, top):
    x, y, z = (np.zeros((len(a), len(top))) for _ in range(3))
    x[0] = top
    for i, j in np.ndindex(len(a) - 1, len(top) - 1):
        ai, bi, ci = (float(weights[i + 1]) for weights in (a, b, c))
        factor = ci if top[j + 1] < 1.5 else 1
        x[i + 1, j + 1] = factor * (ai * (x[i, j] - z[i, j]) + bi * y[i, j])
        y[i + 1, j + 1] = bi * x[i, j + 1] + ci * y[i, j + 1]
        z[i + 1, j + 1] = ci * x[i + 1, j] + bi * z[i + 1, j]
    return (x[-1] + y[-1]).sum()


def test_weights_that_cannot_be_divided_out(gpu, write_spec, tmp_path):
    rng = np.random.default_rng(0)
    a, top = rng.uniform(0.8, 1, (8, 12)), rng.uniform(1, 2, (8, 3, 40))
    b, c = rng.uniform(0.01, 0.1, (2, 8, 12))
    a[1, 5] = b[2, 4] = 0
    top[3], a[3, 2], a[3, 3] = 1e-20, 1e30, 1e-10  # X / a would underflow
    top[4, 1], b[4, 6], b[4, 7] = 1e36, 0.1, 1e-7  # Y / b would overflow, in one plane of a block
    top[5], b[5], a[5] = 1e37, 1e-24, 0  # and b * b would underflow
    a[5, 1:9], a[5, 9:] = 1, 1e-37
    top[6, 0, 3], b[7, 2] = np.inf, np.nan
    inputs = {"a": a, "b": b, "c": c, "top": top}
    for name, array in inputs.items():
        inputs[name] = array.astype(np.float32)
        np.save(tmp_path / f"{name}.npy", inputs[name])
    spec = write_spec(PATHS)
    sizes = ["G=8", "P=3", "N=12", "M=40"]
    assert is_scaled(spec, *sizes)
    assert not is_scaled(spec, *sizes, "--math", "strict")

    gpu("run", spec, *(f"{name}={tmp_path}/{name}.npy" for name in [*inputs, "total"]))
    with np.errstate(all="ignore"):
        groups = zip(*inputs.values(), strict=True)
        expected = [[paths(*weights, top) for top in tops] for *weights, tops in groups]
    np.testing.assert_allclose(np.load(tmp_path / "total.npy"), expected, rtol=1e-4)


def random_plane(r):
    """The text, and whether planes share their weights' work, which makes scaling pay."""
    real = r.choice(["f32", "f64"])
    along, across = r.choice(["ij", "ji"])
    ends = {"i": r.choice(["N", "n[p]"]), "j": r.choice(["M", "m[p]"])}
    symbols = {"i": "s[i - 1]", "j": "t[p, j - 1]"}
    is_shared = r.random() < 0.7
    if is_shared:
        ends[along] = ends[along][0].upper()

    def weight():
        symbol = f"{real}(w[{along} - 1])"
        return r.choice([f"({symbol} + 1) / 9", f"0.5 / ({symbol} + 1)", f"{symbol} / 8", "0.25"])

    def inner(index):
        reads = ["X[p, i - 1, j - 1]", "Y[p, i - 1, j]", "Z[p, i, j - 1]"]
        reads += [f"{name}[p, i, j]" for name in "XYZ"[:index] if r.random() < 0.3]
        r.shuffle(reads)
        total = " + ".join(f"{weight()} * {read}" for read in reads[1:])
        total = f"({weight()} * {reads[0]} {r.choice('+-')} 0.25 * ({total}))"
        factor = f"({symbols['i']} == {symbols['j']} ? 1 : {weight()}) * "
        return factor * (index == 0 and r.random() < 0.5) + total

    def edge(name, axis):
        before = f"{name}[p, i - 1, 0]" if axis == "i" else f"{name}[p, 0, j - 1]"
        return r.choice(["0", "1", f"1 / {real}({axis})", f"0.75 * {before}"])

    cells = [
        f"{name}[p, i, j]: {real} = i == 0 ? (j == 0 ? 1 : {edge(name, 'j')}) "
        f": j == 0 ? {edge(name, 'i')} : {inner(index)}"
        for index, name in enumerate("XYZ")
    ]
    rows = across if is_shared else r.choice("ij")
    at = {along: r.choice([ends[along], f"{ends[along]} / 2"]), across: across}
    line = f"[p, {at['i']}, {at['j']}]"
    text = f"""kernel plane(s: u8[N] in 0..4, t: u8[P, M] in 0..4, w: u8[N + M] in 0..4,
            n: i32[P] in 0..=N, m: i32[P] in 0..=M) -> (out: {real}[P, 2]) {{
        for p in 0..P {{
            for i in 0..={ends["i"]}, j in 0..={ends["j"]} {{ {" ".join(cells)} }}
            out[p, 0] = sum(X{line} - 2 * Y{line} for {across} in 0..={ends[across]})
            out[p, 1] = Z[p, {ends["i"]}, {ends["j"]}]
        }}
    }}
    schedule plane {{
        tile p by 8 as array
        tile {rows} by {r.choice([4, 8])}, {r.randint(5, 8)} as lane, row
    }}"""
    return text, is_shared


@pytest.mark.parametrize("seed", seeds(4))
def test_random_linear_planes(gpu, write_spec, seed):
    r = random.Random(seed)
    text, is_shared = random_plane(r)
    spec = write_spec(text)
    sizes = [f"P={r.choice([3, 21])}", f"N={r.randint(9, 70)}", f"M={r.randint(9, 70)}"]
    assert is_scaled(spec, *sizes) or not is_shared
    gpu("run", spec, *sizes, "--check")
