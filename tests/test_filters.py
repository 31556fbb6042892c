"""Reductions over a sliding window, on tiles in a GPU's shared memory."""

import numpy as np
import pytest
from conftest import ROOT, directives, open_device, systolix

SPECS = sorted((ROOT / "tests/filters").glob("*.ure"))
CAUSAL = ROOT / "tests/filters/causal.ure"
AS_FILTER = "runs as a filter"


@pytest.fixture(params=["cuda", "emulated cuda"])
def gpu(request):
    return open_device(request.param)


def explain(spec, *words):
    planned = directives(spec, "plan")[0].split()
    return systolix("explain", spec, "--target", "cuda", *planned, *words).stdout


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.stem)
def test_agrees_with_the_interpreter(gpu, write_spec, spec):
    schedule = write_spec(explain(spec))
    assert AS_FILTER in schedule.read_text()
    assert explain(spec, "--schedule", schedule) == schedule.read_text()
    for sizes in directives(spec, "run"):
        gpu("run", spec, *sizes.split(), "--schedule", schedule, "--check")


def test_an_infinity_reaches_only_its_own_windows(gpu, write_spec, tmp_path):
    x, h = np.ones((1, 200), np.float32), np.ones((1, 21), np.float32)
    x[0, 50] = h[0, 20] = np.inf
    schedule = write_spec(explain(CAUSAL))
    (y,) = gpu.run(tmp_path, CAUSAL, {"x": x, "h": h}, ["y"], "--schedule", schedule)
    np.testing.assert_array_equal(y[0], [*range(1, 21), *[np.inf] * 180])


def test_strict_math_keeps_the_order_of_terms():
    assert AS_FILTER not in explain(CAUSAL, "--math", "strict")
    assert AS_FILTER in explain(ROOT / "tests/filters/template.ure", "--math", "strict")


def test_a_short_window_with_sliding_bounds_does_not_span_the_row(write_spec):
    spec = write_spec("""
        kernel sliding(x: f32[N], h: f32[K]) -> (y: f32[N]) {
            for i in 0..N { y[i] = sum(x[t] * h[i - t] for t in max(0, i - K + 1)..i + 1) }
        }""")
    for taps, is_filter in [(9, False), (50000, True)]:
        schedule = systolix("explain", spec, "N=100000", f"K={taps}", "--target", "cuda").stdout
        assert (AS_FILTER in schedule) == is_filter
