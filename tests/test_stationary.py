"""Stationary recurrences on the GPU: factorisations, solves and their like, kept on chip."""

import random
import re

import numpy as np
import pytest
from conftest import EXAMPLES, ROOT, open_device

KERNELS = ROOT / "bench" / "kernels"
VARIED = ROOT / "tests" / "stationary.ure"
ON_CHIP = "runs with its state on chip"
DTYPES = {"f32": np.float32, "f64": np.float64, "c64": np.complex64}


@pytest.fixture(params=["cuda", "emulated cuda"])
def gpu(request):
    return open_device(request.param)


def conditioned(rng, shape, dtype):
    """Positive data whose matrices are Hermitian if square, and have a dominant diagonal."""
    array = rng.uniform(0.1, 1, shape)
    if np.issubdtype(dtype, np.complexfloating):
        array = array + 1j * rng.uniform(-0.3, 0.3, shape)
    if len(shape) >= 2:
        if shape[-1] == shape[-2]:
            array = (array + array.swapaxes(-1, -2).conj()) / 2
        array = array + max(shape[-2:]) * np.eye(*shape[-2:])
    return array.astype(dtype)


def signature(spec, kernel):
    """The inputs, each with the names of its sizes, and the outputs."""
    found = re.search(rf"kernel {kernel}\((.*?)\) -> \((.*?)\) {{", spec.read_text())
    inputs = re.findall(r"(\w+): \w+(?:\[(.*?)\])?", found[1])
    shapes = {name: re.findall(r"\w+", shape) for name, shape in inputs}
    return shapes, re.findall(r"(\w+): ", found[2])


def run(gpu, folder, spec, kernel, sizes, *words, scalar="f32", is_on_chip=True):
    """Compares with the interpreter, and returns the inputs and the outputs."""
    shapes, outputs = signature(spec, kernel)
    rng = np.random.default_rng(sum(sizes.values()))
    inputs = {
        name: conditioned(rng, [sizes[size] for size in shape], DTYPES[scalar]) if shape else 0.05
        for name, shape in shapes.items()
    }
    words = ["--kernel", kernel, *words, *([] if scalar == "f32" else ["-D", f"T={scalar}"])]
    known = [f"{name}={size}" for name, size in sizes.items()]
    assert (ON_CHIP in gpu("explain", spec, *known, *words).stdout) == is_on_chip
    results = gpu.run(folder, spec, inputs, outputs, *words)
    expected = open_device("interp").run(folder, spec, inputs, outputs, *words)
    tolerance = 0 if "strict" in words else 100 * np.finfo(DTYPES[scalar]).eps
    for result, wanted in zip(results, expected, strict=True):
        scale = np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(result, wanted, rtol=0, atol=tolerance * scale)
    return *inputs.values(), *results


def assert_close(result, wanted):
    np.testing.assert_allclose(result, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize(("batch", "n"), [(19, 1), (11, 7), (3, 29), (1, 67)])
def test_lu(gpu, tmp_path, batch, n):
    a, lu = run(gpu, tmp_path, EXAMPLES / "lu.ure", "lu", {"B": batch, "N": n})
    assert_close((np.tril(lu, -1) + np.eye(n)) @ np.triu(lu), a)


@pytest.mark.parametrize(("batch", "m", "n"), [(9, 8, 5), (2, 71, 19)])
def test_qr(gpu, tmp_path, batch, m, n):
    a, q, r = run(gpu, tmp_path, EXAMPLES / "qr.ure", "qr", {"B": batch, "M": m, "N": n})
    assert_close(q @ np.triu(r), a)
    assert_close(q.swapaxes(1, 2) @ q, np.broadcast_to(np.eye(n), r.shape))


@pytest.mark.parametrize(
    ("spec", "triangle"),
    [(EXAMPLES / "trsm.ure", np.tril), (KERNELS / "back_substitution.ure", np.triu)],
)
def test_triangular_solves(gpu, tmp_path, spec, triangle):
    matrix, y, x = run(gpu, tmp_path, spec, spec.stem, {"B": 2, "N": 21, "R": 45})
    assert_close(triangle(matrix) @ x, y)


@pytest.mark.parametrize("scalar", DTYPES)
def test_cholesky(gpu, tmp_path, scalar):
    spec = KERNELS / "cholesky.ure"
    a, factor = run(gpu, tmp_path, spec, "cholesky", {"B": 3, "N": 23}, scalar=scalar)
    assert_close(factor, np.linalg.cholesky(a))


def test_inverse(gpu, tmp_path):
    a, inverse = run(gpu, tmp_path, KERNELS / "inverse.ure", "inverse", {"B": 2, "N": 19})
    assert_close(inverse, np.linalg.inv(a))


@pytest.mark.parametrize("kernel", re.findall(r"^kernel (\w+)", VARIED.read_text(), re.MULTILINE))
def test_other_ways_to_write_it(gpu, tmp_path, kernel):
    rng = random.Random(kernel)
    n = rng.randint(9, 26)
    sizes = {"B": 3, "C": 2, "N": n, "M": n + rng.randint(0, 9), "R": 5, "S": 37}
    used = {size for shape in signature(VARIED, kernel)[0].values() for size in shape}
    run(gpu, tmp_path, VARIED, kernel, {size: sizes[size] for size in sorted(used)})
