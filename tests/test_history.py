"""Recurrences that reduce over their own history, as a chain of warps or in a CPU's tiles."""

import numpy as np
import pytest
from conftest import EXAMPLES, ROOT, open_device, systolix

SPECS = sorted((ROOT / "tests/history").glob("*.ure"))


@pytest.fixture(params=["cuda", "emulated cuda"])
def gpu(request):
    return open_device(request.param)


def explain(spec, *words):
    return systolix("explain", spec, "--target", "cuda", *words).stdout


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.stem)
def test_agrees_with_the_interpreter(gpu, write_spec, spec):
    schedule = explain(spec, "B=2", "N=5000")
    assert "runs as a chain of warps" in schedule
    for sizes in ["B=3 N=131", "B=1 N=64", "B=2 N=1", "B=2 N=0"]:
        gpu("run", spec, *sizes.split(), "--schedule", write_spec(schedule), "--check")


def test_strict_math_keeps_the_order_of_terms():
    assert "runs as a chain" not in explain(SPECS[0], "B=1", "N=5000", "--math", "strict")
    assert "chain of warps" in explain(EXAMPLES / "blas/trsv.ure", "N=5000", "--math", "strict")


IN_TILES = "runs in register tiles, over its own history"
SIDE_BY_SIDE = """kernel cuts(w: i32[N + 1, N + 1], x: i32[N + 1, R]) -> (best: i32[N + 1, R]) {
    for j in 0..R {
        best[0, j] = x[0, j]
        for i in 1..=N {
            best[i, j] = x[i, j] + max(min(best[k, j], w[i, k]) - i32(i - k) for k in 0..i)
        }
    }
}"""
HIDDEN = """kernel hidden(g: f64[N], x: f64[B, N, R]) -> (y: f64[B, N, R - 1]) {
    require R > 0
    for i in 0..N, j in 1..R, b in 0..B {
        u[i, j, b]: f64 =
            (i > 0 ? x[b, i - 1, j] : 1) + sum(g[i - k] * u[k, j, b] for k in 2..i) / 64
        y[b, i, j - 1] = tanh(u[i, j, b])
    }
}"""


@pytest.mark.parametrize(
    ("text", "sizes"),
    [(SIDE_BY_SIDE, ["N=21 R=37", "N=6 R=32"]), (HIDDEN, ["B=3 N=23 R=42", "B=0 N=9 R=42"])],
    ids=["semiring", "hidden"],
)
def test_sequences_side_by_side_on_the_cpu(write_spec, text, sizes):
    cpu, spec = open_device("cpu"), write_spec(text)
    for some in sizes:
        assert IN_TILES in cpu("explain", spec, *some.split()).stdout
        cpu("run", spec, *some.split(), "--check")


@pytest.mark.parametrize(
    ("spec", "triangle", "words"),
    [
        (EXAMPLES / "trsm.ure", np.tril, ["--math", "strict", "--arch", "neon"]),
        (ROOT / "bench/kernels/back_substitution.ure", np.triu, []),
    ],
    ids=["forward", "back"],
)
def test_many_right_hand_sides_on_the_cpu(tmp_path, write_spec, spec, triangle, words):
    cpu, rng = open_device("cpu"), np.random.default_rng(0)
    schedule = cpu("explain", spec, "B=9", "N=64", "R=64", *words).stdout
    assert IN_TILES in schedule
    words = [*words, "--schedule", write_spec(schedule)]
    assert cpu("explain", spec, "B=1", "N=1", "R=99", *words).stdout == schedule
    for batch, n, sides in [(5, 67, 150), (1, 5, 64), (2, 0, 65)]:
        matrix = triangle(rng.integers(-1, 2, (batch, n, n)) + 3 * np.eye(n))
        x = rng.integers(-9, 9, (batch, n, sides))
        hidden = np.where(triangle(np.ones((n, n))), matrix, np.nan)
        inputs = {"L" if triangle is np.tril else "U": hidden, "Y": matrix @ x}
        np.testing.assert_array_equal(cpu.run(tmp_path, spec, inputs, ["X"], *words)[0], x)


def test_a_large_substitution(gpu, tmp_path):
    rng, n = np.random.default_rng(0), 777
    lower = np.tril(rng.normal(size=(n, n)) / n) + np.eye(n)
    x = rng.normal(size=n)
    np.save(tmp_path / "L.npy", np.where(np.tri(n), lower, np.nan))
    np.save(tmp_path / "y.npy", lower @ x)
    gpu("run", EXAMPLES / "blas/trsv.ure", *(f"{name}={tmp_path}/{name}.npy" for name in "Lyx"))
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), x, atol=1e-5)
