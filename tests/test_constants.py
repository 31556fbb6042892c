"""Sizes that are compiled in, and rows that are short or gathered."""

import numpy as np
import pytest
from conftest import EXAMPLES, systolix
from exported import Exported
from test_schedules import TARGETS, assert_round_trip, emit, explain

POINTS = """kernel k(x: i32[N, D], m: i32[D, E]) -> (y: i32[N, E]) {
    for i in 0..N, e in 0..E { y[i, e] = sum(x[i, d] * m[d, e] for d in 0..D) }
}
"""
WINDOW = """kernel k(x: i32[N], w: i32) -> (y: i32[N]) {
    for i in 0..N { y[i] = max(x[min(i + k, N - 1)] for k in 0..w) }
}
"""
CENTRED = """kernel k(x: f32[N, D]) -> (y: f32[N, D]) {
    for i in 0..N {
        let mean = sum(x[i, d] for d in 0..D) / D
        for d in 0..D { y[i, d] = x[i, d] - mean }
    }
}
"""
PLANAR = """kernel k(x: u8[N, D]) -> (y: f32[D, N]) {
    for d in 0..D, i in 0..N { y[d, i] = f32(x[i, d]) }
}
"""
COLUMNS = """kernel k(x: i32[N, D]) -> (y: i32[D]) {
    for d in 0..D { y[d] = sum(x[i, d] for i in 0..N) }
}
"""
HORNER = """kernel k(x: i32[N], c: i32[D]) -> (y: i32[N]) {
    require D >= 1
    for i in 0..N {
        for d in 0..D { p[i, d]: i32 = d == 0 ? c[0] : p[i, d - 1] * x[i] + c[d] }
        y[i] = p[i, D - 1]
    }
}
"""
BAG = """kernel k(t: i32[V, D], at: i32[B, L] in 0..V, n: i32[B] in 0..=L) -> (y: i32[B, D]) {
    for b in 0..B, d in 0..D { y[b, d] = sum(t[at[b, l], d] for l in 0..n[b]) }
}
"""


@pytest.mark.parametrize("target", TARGETS)
def test_only_large_calls_get_code_for_their_small_sizes(write_spec, target):
    spec = write_spec(POINTS)
    assert "constant D, E\n" in explain(spec, target, "N=500000", "D=3", "E=2")
    assert_round_trip(write_spec, spec, target, "N=500000", "D=3", "E=2")
    assert "constant" not in explain(spec, target, "N=500", "D=3", "E=2")
    assert "constant" not in explain(spec, target, "N=500000", "D=30", "E=20")


@pytest.mark.parametrize("target", TARGETS)
def test_a_schedule_with_a_constant_serves_every_value(write_spec, target):
    spec = write_spec(WINDOW + "schedule k { blocks i, constant w }")
    assert len({emit(spec, target, "N=40", f"w={w}") for w in (0, 3, 50)}) == 3
    assert emit(spec, target, "N=40", "w=3") == emit(spec, target, "N=41", "w=3")


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        (POINTS, "N=270001 D=2 E=3"),
        (WINDOW, "N=270001 w=5"),
        (CENTRED, "N=30001 D=3"),
        (PLANAR, "N=270001 D=3"),
        (COLUMNS, "N=30001 D=3"),
        (HORNER, "N=270001 D=4"),
    ],
    ids=["points", "window", "centred", "planar", "columns", "horner"],
)
def test_short_rows(write_spec, device, text, sizes):
    assert "check passed" in device("run", write_spec(text), *sizes.split(), "--check").stdout


def test_a_scalar_that_a_bound_only_compares(write_spec, device):
    spec = write_spec("""kernel k(x: i32[N, 16], mode: i32) -> (y: i32[N]) {
        let n = mode == 0 ? 3 : 5
        for i in 0..N { y[i] = mode + sum(x[i, d] for d in 0..n) }
    }""")
    assert "mode = 2." in explain(spec, "cpu", "N=20000", "mode=2")
    assert "check passed" in device("run", spec, "N=20000", "mode=2", "--check").stdout


def test_a_tuned_constant_is_not_for_large_values(write_spec, tmp_path):
    spec, env = write_spec(WINDOW), {"SYSTOLIX_TUNING_DIR": str(tmp_path / "tuned")}
    systolix("tune", spec, "N=20000", "w=5", "--device", "cpu", "--budget", "1", env=env)
    for w, is_constant in (5, True), (100, False):
        text = systolix("explain", spec, "N=20000", f"w={w}", "--device", "cpu", env=env).stdout
        assert ("constant w" in text) == is_constant


def test_an_export_serves_other_values_too(write_spec, tmp_path):
    exported = Exported(tmp_path, write_spec(WINDOW), "c", "N=100000 w=5")
    assert "constant w" in (tmp_path / "kernel.c").read_text()
    for w in 5, 4, 5, 20:
        exported.check(f"N=300 w={w}")


def test_threads_and_lanes_follow_a_gathered_row(write_spec):
    spec, sizes = write_spec(BAG), ["V=1000", "D=64", "B=20000", "L=30"]
    assert "vector d" in explain(spec, "cpu", *sizes)
    assert "vector d" in explain(spec, "cuda", *sizes)


def test_threads_follow_the_larger_operand(write_spec):
    spec, sizes = EXAMPLES / "gemm.ure", ["M=2", "K=2048", "N=2048"]
    assert "vector j_v" in explain(spec, "cuda", *sizes)
    assert_round_trip(write_spec, spec, "cuda", *sizes)


def test_a_few_rows_by_a_matrix(device):
    done = device("run", EXAMPLES / "gemm.ure", "M=2", "K=300", "N=132", "--check")
    assert "check passed" in done.stdout


@pytest.mark.parametrize("bags", [5, 8200])
def test_gathered_rows(write_spec, device, tmp_path, bags):
    rng = np.random.default_rng(2)
    t, at = rng.integers(-99, 99, (50, 68), "i4"), rng.integers(50, size=(bags, 6), dtype="i4")
    n = rng.integers(7, size=bags, dtype="i4")
    (y,) = device.run(tmp_path, write_spec(BAG), {"t": t, "at": at, "n": n}, ["y"])
    np.testing.assert_array_equal(y, (t[at] * (np.arange(6) < n[:, None])[..., None]).sum(1))
