"""Recurrences that reduce over their own history, which a GPU runs as a chain of warps."""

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


def test_a_large_substitution(gpu, tmp_path):
    rng, n = np.random.default_rng(0), 777
    lower = np.tril(rng.normal(size=(n, n)) / n) + np.eye(n)
    x = rng.normal(size=n)
    np.save(tmp_path / "L.npy", np.where(np.tri(n), lower, np.nan))
    np.save(tmp_path / "y.npy", lower @ x)
    gpu("run", EXAMPLES / "blas/trsv.ure", *(f"{name}={tmp_path}/{name}.npy" for name in "Lyx"))
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), x, atol=1e-5)
