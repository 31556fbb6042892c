"""Reductions in a CPU's vectors: partial totals, triangles and bands, and sweeps that cross."""

import random

import numpy as np
import pytest
from conftest import EXAMPLES, Device, seeds, systolix

CPU = Device("cpu")
SYMMETRIC = """kernel symv(A: f32[N, N], x: f32[N]) -> (z: f32[N]) {
    for i in 0..N { z[i] = sum((j <= i ? A[i, j] : A[j, i]) * x[j] for j in 0..N) }
}"""


def test_a_symmetric_matrix_is_read_once(write_spec, tmp_path):
    spec = write_spec(SYMMETRIC)
    rng = np.random.default_rng(0)
    a, x = (rng.integers(-9, 9, shape).astype(np.float32) for shape in ((531, 531), 531))
    expected = (np.tril(a) + np.tril(a, -1).T) @ x
    a[np.triu_indices(531, 1)] = np.nan
    (z,) = CPU.run(tmp_path, spec, {"A": a, "x": x}, ["z"])
    np.testing.assert_array_equal(z, expected)

    schedule = CPU("explain", spec, "N=531").stdout
    apart = write_spec(schedule.replace("vector j_v", "blocks i vector j_v"), "apart.ure")
    (z,) = CPU.run(tmp_path, spec, {"A": a, "x": x}, ["z"], "--schedule", apart)
    np.testing.assert_array_equal(z, expected)
    for words, crosses in [([], True), (["--schedule", apart], False)]:
        assert ("_cross_" in CPU("emit", spec, "N=531", *words).stdout) == crosses


@pytest.mark.parametrize(("math", "is_spread"), [("default", True), ("strict", False)])
def test_a_sum_inside_a_recurrence(math, is_spread):
    words = [EXAMPLES / "blas/trsv.ure", "--target", "c", "--math", math]
    assert ("partial" in systolix("emit", *words).stdout) == is_spread


def test_a_running_total_that_is_read_keeps_its_order(write_spec, tmp_path):
    spec = write_spec(
        """kernel k(x: f32[N]) -> (r: f32[1]) {
            require N > 0
            for i in 0..N {
                s[i] = (i > 0 ? s[i - 1] : 0) + x[i]
                m[i] = i > 0 ? max(m[i - 1], s[i] * s[i]) : 0
            }
            r[0] = m[N - 1]
        }"""
    )
    x = np.random.default_rng(0).integers(-9, 10, 300).astype(np.float32)
    (r,) = CPU.run(tmp_path, spec, {"x": x}, ["r"])
    assert r[0] == (np.cumsum(x)[1:] ** 2).max()


def random_total(rng, kind, row, column, end):
    """Of one row or one column of A."""
    index = rng.choice([row, f"2 * {row} - 30", f"{end} - {row}"])
    span = rng.choice(
        [f"0..{end}", f"max({index}, 0)..{end}", f"max({index} - 20, 0)..min({index} + 21, {end})"]
    )
    term = f"A[i, j] * {'x[j]' if column == 'j' else 'y[i]'}"
    guard = rng.choice([f"{column} > {index}", f"3 * {column} <= {index} + 7 && {row} % 5 > 0"])
    term = rng.choice([term, f"{guard} ? {term} : 0"])
    op = "sum" if kind[0] == "c" else rng.choice(["sum", "sum", "max"])
    return f"{op}({term} for {column} in {span})"


@pytest.mark.parametrize("seed", seeds(4))
def test_random_totals_of_rows_and_columns(seed, write_spec):
    rng = random.Random(seed)
    kind = rng.choice(["f32", "f64", "i32", "i16", "c64", "bf16"])
    nests = [
        f"for i in 0..M {{ r[i] = {random_total(rng, kind, 'i', 'j', 'N')} }}",
        f"for j in 0..N {{ c[j] = {random_total(rng, kind, 'j', 'i', 'M')} }}",
    ]
    spec = write_spec(
        f"kernel k(A: {kind}[M, N], x: {kind}[N], y: {kind}[M]) -> (r: {kind}[M], c: {kind}[N])"
        f" {{ {' '.join(rng.sample(nests, 2))} }}"
    )
    words = ["--arch", rng.choice(["avx512", "avx2", "neon"])]
    words += ["--math", rng.choice(["default", "default", "default", "strict"])]
    sizes = [f"{name}={rng.choice([40, 100, 3000])}" for name in "MN"]
    schedule = CPU("explain", spec, *sizes, *words).stdout
    words += ["--schedule", write_spec(schedule, "chosen.ure")]
    assert CPU("explain", spec, *sizes, *words).stdout == schedule
    for rows, columns in [(131, 77), rng.choice([(0, 5), (5, 0), (3, 1101), (65, 16)])]:
        CPU("run", spec, f"M={rows}", f"N={columns}", *words, "--check")


@pytest.mark.parametrize(
    ("kind", "arch", "op"),
    [("f32", "avx512", "sum"), ("f64", "avx2", "max"), ("i32", "neon", "min")],
)
def test_rows_that_run_together(kind, arch, op, write_spec, tmp_path):
    """A last vector takes nothing from the next row, and its empty lanes count for nothing."""
    spec = write_spec(
        f"""kernel k(A: {kind}[M, N], x: {kind}[N]) -> (r: {kind}[M]) {{
            for i in 0..M {{ r[i] = {op}((A[i, j] - 1) * x[j] + 3 for j in 0..N) }}
        }}"""
    )
    schedule = CPU("explain", spec, "M=1000", "N=40", "--arch", arch).stdout
    assert "unroll i_u" in schedule
    words = ["--arch", arch, "--schedule", write_spec(schedule, "chosen.ure")]
    rng, dtype = np.random.default_rng(0), np.dtype(f"{kind[0]}{int(kind[1:]) // 8}")
    for rows, columns in [(1, 1), (7, 3), (6, 32), (1001, 47)]:
        a = rng.integers(2, 9, (rows, columns)).astype(dtype) * (-1 if op == "max" else 1)
        x = rng.integers(1, 9, columns).astype(dtype)
        if op == "sum":
            a[-1, 0] = np.inf
        (r,) = CPU.run(tmp_path, spec, {"A": a, "x": x}, ["r"], *words)
        np.testing.assert_array_equal(r, getattr(np, op)((a - 1) * x + 3, axis=1))


def test_pairs_are_split_ahead_of_a_loop_on_avx2(write_spec, tmp_path):
    spec = write_spec("""
    kernel k(A: c64[M, N], x: c64[N], v: f32[2 * N]) -> (y: c64[M], s: f32[1]) {
        for i in 0..M { y[i] = sum(A[i, j] * x[j] for j in 0..N) }
        s[0] = sum(v[2 * j] * (v[2 * j + 1] + 1) for j in 0..N)
    }""")
    rng = np.random.default_rng(0)
    a, x, v = (rng.integers(-9, 9, shape).astype(np.float32) for shape in ((5, 122), 122, 122))
    inputs = {"A": a.view(np.complex64), "x": x.view(np.complex64), "v": v}
    y, s = CPU.run(tmp_path, spec, inputs, ["y", "s"], "--arch", "avx2")
    np.testing.assert_array_equal(y, inputs["A"] @ inputs["x"])
    assert s[0] == v[::2] @ (v[1::2] + 1)
    for arch, splits in [("avx2", True), ("avx512", False)]:
        assert ("picked" in CPU("emit", spec, "M=5", "N=61", "--arch", arch).stdout) == splits
