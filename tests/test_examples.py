"""Each example against NumPy, at awkward sizes, on every device."""

import numpy as np
import pytest
from conftest import EXAMPLES, to_bf16
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def gaussian(rng):
    return lambda *shape: rng.standard_normal(shape).astype(np.float32)


@pytest.fixture
def run(any_device, tmp_path):
    def run_example(name, inputs, outputs, *words):
        results = any_device.run(tmp_path, EXAMPLES / f"{name}.ure", inputs, outputs, *words)
        return results[0] if len(results) == 1 else results

    return run_example


def assert_contraction(result, formula, a, b, unit=2.0**-24):
    """Within the classical bound on a sum of products."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    exact, scale = np.einsum(formula, a, b), np.einsum(formula, abs(a), abs(b))
    depth = np.einsum(formula, np.ones_like(a), np.ones_like(b))
    assert result.shape == exact.shape
    assert np.all(abs(result - exact) <= (depth + 8) * unit * scale)


def windows(image, shape, stride):
    """Adds two dimensions for the place in a window, which slides over dimensions 2 and 3."""
    every = np.lib.stride_tricks.sliding_window_view(image, shape, axis=(2, 3))
    return every[:, :, ::stride, ::stride]


@pytest.mark.parametrize("m, n, k", [(1, 1, 1), (67, 131, 35), (0, 3, 2), (3, 2, 0)])
def test_gemm(run, gaussian, m, n, k):
    a, b = gaussian(m, k), gaussian(k, n)
    c = run("gemm", {"A": a, "B": b}, ["C"])
    assert c.dtype == np.float32
    assert_contraction(c, "ik,kj", a, b)


def test_gemm_f64(run, rng):
    a, b = rng.standard_normal((19, 33)), rng.standard_normal((33, 21))
    c = run("gemm", {"A": a, "B": b}, ["C"], "-D", "T=f64")
    assert_contraction(c, "ik,kj", a, b, unit=2.0**-52)


@pytest.mark.parametrize("m, n, k", [(1, 1, 1), (33, 17, 65)])
def test_gemm_systolic(run, gaussian, m, n, k):
    a, b = gaussian(m, k), gaussian(k, n)
    assert_contraction(run("gemm_systolic", {"A": a, "B": b}, ["C"]), "ik,kj", a, b)


def test_gemm_bf16(run, gaussian):
    x, w, bias = to_bf16(gaussian(21, 70)), to_bf16(gaussian(37, 70)), gaussian(37)
    y = run("gemm_bf16", {"X": x, "W": w, "bias": bias}, ["Y"])
    assert_array_equal(y, to_bf16(y))
    assert_allclose(y, np.maximum(x.astype(np.float64) @ w.T + bias, 0), rtol=2.0**-8, atol=1e-4)


@pytest.mark.parametrize("stride, pad", [(1, 0), (2, 1)])
def test_conv(run, gaussian, stride, pad):
    image, filters = gaussian(2, 5, 9, 11), gaussian(7, 5, 3, 2)
    result = run("conv", {"I": image, "K": filters}, ["O"], f"-DSTRIDE={stride}", f"-DPAD={pad}")
    padded = np.pad(image, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    assert_contraction(result, "nchwyx,ocyx->nohw", windows(padded, (3, 2), stride), filters)


def test_capsule(run, gaussian):
    poses, filters = gaussian(2, 3, 8, 7, 4, 4), gaussian(5, 3, 3, 2, 4, 4)
    result = run("capsule", {"P": poses, "K": filters}, ["V"])
    assert_contraction(result, "nihwrmyx,oiyxmc->nohwrc", windows(poses, (3, 2), 2), filters)


@pytest.mark.parametrize("stages", [1, 10])
def test_fft(run, gaussian, stages):
    x = gaussian(3, 2**stages) + np.complex64(1j) * gaussian(3, 2**stages)
    y = run("fft", {"x": x}, ["y"], f"-DSTAGES={stages}")
    assert y.dtype == np.complex64
    assert_allclose(y, np.fft.fft(x), atol=1e-5 * 2 ** (stages / 2))


@pytest.mark.parametrize("length", [1, 203])
def test_iir(run, gaussian, length):
    x, a = gaussian(5, length), np.tanh(gaussian(5, 2)) / 2
    y = np.zeros((5, length + 2))
    for t in range(length):
        y[:, t + 2] = 0.75 * x[:, t] + a[:, 0] * y[:, t + 1] + a[:, 1] * y[:, t]
    assert_allclose(run("iir", {"x": x, "a": a, "gain": 0.75}, ["y"]), y[:, 2:], atol=1e-5)


@pytest.mark.parametrize("n", [1, 13])
def test_lu(run, gaussian, n):
    a = gaussian(3, n, n) + n * np.eye(n, dtype=np.float32)
    both = run("lu", {"A": a}, ["LU"])
    assert_allclose((np.tril(both, -1) + np.eye(n)) @ np.triu(both), a, atol=1e-4)


def test_qr(run, gaussian):
    a = gaussian(3, 17, 9)
    q, r = run("qr", {"A": a}, ["Q", "R"])
    for batch in range(3):
        exact_q, exact_r = np.linalg.qr(a[batch].astype(np.float64))
        signs = np.sign(np.diag(exact_r))
        assert_allclose(q[batch], exact_q * signs, atol=1e-5)
        assert_allclose(r[batch], exact_r * signs[:, None], atol=1e-5)


def test_trsm(run, gaussian):
    lower, y = gaussian(3, 11, 11) + 8 * np.eye(11, dtype=np.float32), gaussian(3, 11, 5)
    exact = np.linalg.solve(np.tril(lower).astype(np.float64), y)
    assert_allclose(run("trsm", {"L": lower, "Y": y}, ["X"]), exact, atol=1e-5)


@pytest.mark.parametrize("n", [0, 4, 1028])
def test_vector_views(run, gaussian, n):
    a, b = gaussian(n), gaussian(n)
    expected = (a + b).reshape(-1, 4)[:, [0, 1, 3, 2]]
    expected[:, 1] *= a[2::4]
    assert_array_equal(run("vector_views", {"A": a, "B": b}, ["C"]), expected.ravel())


def best_local_score(score, query, subject, opening=11, extension=1):
    """Smith and Waterman's own form, which tries every length of gap."""
    h = np.zeros((len(query) + 1, len(subject) + 1), dtype=np.int64)
    for i, j in np.ndindex(len(query), len(subject)):
        down = h[: i + 1, j + 1] - opening - extension * np.arange(i, -1, -1)
        across = h[i + 1, : j + 1] - opening - extension * np.arange(j, -1, -1)
        h[i + 1, j + 1] = max(0, h[i, j] + score[query[i], subject[j]], down.max(), across.max())
    return h.max()


def test_smith_waterman(run, rng):
    score = (rng.integers(-9, -2, (4, 4)) + 15 * np.eye(4)).astype(np.int8)
    query = rng.integers(0, 4, 23, dtype=np.uint8)
    subject = rng.integers(0, 4, (4, 37), dtype=np.uint8)
    subject[3, 5:25] = np.delete(query, [9, 10, 11])
    length = np.array([0, 1, 20, 37], dtype=np.int32)
    inputs = {"score": score, "query": query, "subject": subject, "length": length}
    expected = [best_local_score(score, query, subject[p, : length[p]]) for p in range(4)]
    assert_array_equal(run("smith_waterman", inputs, ["best"]), expected)


def log_likelihood(read, phreds, haplotype):
    """The forward algorithm in float64, a row at a time."""
    match, inserted = np.zeros(len(haplotype) + 1), np.zeros(len(haplotype) + 1)
    deleted = np.full(len(haplotype) + 1, 1 / len(haplotype))
    for base, (wrong, insert, delete, extend) in zip(read, 10 ** (phreds.T / -10), strict=True):
        same = (haplotype == base) | (haplotype == ord("N")) | (base == ord("N"))
        diagonal = (1 - insert - delete) * match + (1 - extend) * (inserted + deleted)
        inserted = insert * match + extend * inserted
        match = np.append(0, np.where(same, 1 - wrong, wrong / 3) * diagonal[:-1])
        deleted = np.zeros_like(match)
        for j in range(1, len(match)):
            deleted[j] = delete * match[j - 1] + extend * deleted[j - 1]
    return np.log10(match.sum() + inserted.sum())


def test_pairhmm(run, rng):
    bases = np.frombuffer(b"ACGTACGTN", dtype=np.uint8)
    read, haplotype = rng.choice(bases, (2, 3, 13)), rng.choice(bases, (2, 2, 19))
    phreds = rng.integers(10, 41, (4, *read.shape), dtype=np.uint8)
    rows, columns = np.array([[13, 1, 7], [2, 13, 12]]), np.array([[19, 1], [8, 18]])
    inputs = dict(zip(["quality", "insertion", "deletion", "gap"], phreds, strict=True))
    inputs.update(read=read, read_length=rows, haplotype=haplotype, haplotype_length=columns)
    result = run("pairhmm", inputs, ["likelihood"])
    for g, r, h in np.ndindex(2, 3, 2):
        n, m = rows[g, r], columns[g, h]
        expected = log_likelihood(read[g, r, :n], phreds[:, g, r, :n], haplotype[g, h, :m])
        assert result[g, r, h] == pytest.approx(expected, abs=5e-5)


def test_heat(run, gaussian):
    start = gaussian(37, 141)
    u = start.astype(np.float64)
    for _ in range(21):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += 0.125 * (around - 4 * u[1:-1, 1:-1])
    end = run("heat", {"start": start, "rate": 0.125, "steps": 21}, ["end"])
    assert_allclose(end, u, atol=2e-6)


def test_every_example_is_tested():
    assert all(f"test_{path.stem}" in globals() for path in EXAMPLES.glob("*.ure"))
