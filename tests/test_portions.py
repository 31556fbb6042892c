"""Kernels whose parts would hand each other more than their arguments hold."""

import json

import numpy as np
import pytest
from conftest import open_device, systolix
from exported import Exported

PORTIONS = "a portion of the outputs at a time"
RANDOM = np.random.default_rng(3)

ATTENTION = """
kernel attention(q: f32[B, N, D], k: f32[B, M, D], v: f32[B, M, D]) -> (o: f32[B, N, D]) {
    for b in 0..B, i in 0..N, j in 0..M {
        S[b, i, j] = sum(q[b, i, d] * k[b, j, d] for d in 0..D)
    }
    for b in 0..B, i in 0..N {
        let total = sum(exp(S[b, i, j]) for j in 0..M)
        for j in 0..M { P[b, i, j] = exp(S[b, i, j]) / total }
    }
    for b in 0..B, i in 0..N, d in 0..D {
        o[b, i, d] = sum(P[b, i, j] * v[b, j, d] for j in 0..M)
    }
}
"""

# Every row reads the keys of the others, so those cannot be cut.
CAUSAL = """
kernel causal(x: f32[N, D], w: f32[D, D]) -> (y: f32[N, D], norm: f32[N]) {
    for j in 0..N, d in 0..D { K[j, d] = sum(x[j, c] * w[c, d] for c in 0..D) }
    for j in 0..N { norm[j] = sum(K[j, d] * K[j, d] for d in 0..D) }
    for i in 0..N, e in 0..D {
        y[i, e] = sum(tanh(sum(x[i, d] * K[j, d] for d in 0..D)) * x[j, e] for j in 0..=i)
    }
}
"""

# Each row needs the totals of all rows.
SCALED = """
kernel scaled(x: f32[N, D]) -> (y: f32[N]) {
    for i in 0..N, j in 0..N { G[i, j] = sum(x[i, d] * x[j, d] for d in 0..D) }
    for i in 0..N { T[i] = sum(G[i, j] for j in 0..N) }
    for i in 0..N { y[i] = sum(exp(G[i, j]) / T[j] for j in 0..N) }
}
"""


@pytest.fixture(params=["cpu", "cuda"])
def large_device(request):
    return open_device(request.param)


def normal(*shape):
    return RANDOM.normal(0, 0.4, shape).astype(np.float32)


def some_rows(count):
    """Both ends, and enough between them to meet every portion."""
    return np.linspace(0, count - 1, 41).astype(int)


def attend(q, k, v):
    weights = np.exp(q.astype(np.float64) @ k.transpose(0, 2, 1))
    return weights / weights.sum(2, keepdims=True) @ v


@pytest.mark.parametrize("batch, rows, keys", [(2, 4001, 9001), (7, 2001, 3001)])
def test_attention(large_device, write_spec, tmp_path, batch, rows, keys):
    spec, sizes = write_spec(ATTENTION), f"B={batch} N={rows} M={keys} D=16".split()
    assert json.loads(large_device("run", spec, *sizes, "--json").stdout)["workspace_bytes"] < 3e8
    q, k, v = (normal(batch, count, 16) for count in (rows, keys, keys))
    (found,) = large_device.run(tmp_path, spec, {"q": q, "k": k, "v": v}, ["o"])
    picked = some_rows(rows)
    np.testing.assert_allclose(found[:, picked], attend(q[:, picked], k, v), atol=1e-5)


def test_bounds_that_follow_the_row(large_device, write_spec, tmp_path):
    spec, count = write_spec(CAUSAL), 9001
    assert PORTIONS in large_device("explain", spec, f"N={count}", "D=16").stdout
    x, w = normal(count, 16), normal(16, 16)
    y, norm = large_device.run(tmp_path, spec, {"x": x, "w": w}, ["y", "norm"])
    keys, picked = x.astype(np.float64) @ w, some_rows(count)
    weights = np.tanh(x[picked] @ keys.T) * (np.arange(count) <= picked[:, None])
    np.testing.assert_allclose(y[picked], weights @ x, atol=1e-2)
    np.testing.assert_allclose(norm, (keys * keys).sum(1), rtol=1e-5)


@pytest.mark.parametrize("text, sizes", [(ATTENTION, "B=2 N=999 M=999"), (SCALED, "N=99999")])
def test_small_kernels_and_coupled_rows_stay_whole(write_spec, text, sizes):
    done = systolix("explain", write_spec(text), *sizes.split(), "D=16", "--target", "cpu")
    assert PORTIONS not in done.stdout and "runs on register tiles" in done.stdout


def test_exported(write_spec, tmp_path):
    sizes = "B=1 N=4001 M=9001 D=16"
    kernel = Exported(tmp_path, write_spec(ATTENTION), "c", sizes)
    assert PORTIONS in (tmp_path / "kernel.c").read_text()
    kernel.check("B=3 N=5 M=7 D=9")
    inputs = {name: normal(1, count, 16) for name, count in [("q", 4001), ("k", 9001), ("v", 9001)]}
    status, _, outputs = kernel.run(inputs, {"o": inputs["q"]}, sizes)
    picked = some_rows(4001)
    expected = attend(inputs["q"][:, picked], inputs["k"], inputs["v"])
    assert status == "DONE"
    np.testing.assert_allclose(outputs["o"][:, picked], expected, atol=1e-5)
