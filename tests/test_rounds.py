"""Recurrences that run a round at a time, so that a round's reductions take their own mappings."""

import json

import pytest
from conftest import EXAMPLES, ROOT, directives, open_device, systolix

SPECS = sorted((ROOT / "tests/rounds").glob("*.ure"))
IN_ROUNDS = "runs a round at a time"


def explain(target, spec, *words):
    planned = directives(spec, "plan")[0].split()
    return systolix("explain", spec, "--target", target, *planned, *words).stdout


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.stem)
def test_agrees_with_the_interpreter(device, write_spec, spec):
    schedule = write_spec(explain(device.name, spec))
    assert IN_ROUNDS in schedule.read_text()
    assert explain(device.name, spec, "--schedule", schedule) == schedule.read_text()
    for sizes in directives(spec, "run"):
        device("run", spec, *sizes.split(), "--schedule", schedule, "--check")


def test_a_round_whose_reductions_feed_each_other(device, write_spec):
    spec = EXAMPLES / "qr.ure"
    schedule = systolix("explain", spec, "B=1", "M=3000", "N=700", "--target", device.name).stdout
    assert "R_next runs as sweeps" in schedule
    for sizes in ["B=2 M=37 N=5", "B=1 M=1 N=1", "B=1 M=3 N=0"]:
        device("run", spec, *sizes.split(), "--schedule", write_spec(schedule), "--check")


GROWING = """
kernel growing(A: f32[N, N], L: f32[T, T], x: f32[N]) -> (h: f32[T, N], s: f32[T, T]) {
    require N >= 1
    for t in 0..T {
        fn product(i) = sum(A[i, j] * h[t - 1, j] for j in 0..N)
        for i in 0..N { h[t, i] = t == 0 ? x[i] : tanh(product(i) / N + s[t - 1, 0]) }
        for i in 0..LENGTH { s[t, i] = h[t, 0] - sum(L[i, j] * s[t, j] for j in 0..i) / T }
        for i in LENGTH..T { s[t, i] = 0 }
    }
}
"""


@pytest.mark.parametrize("length", ["t + 1", "T - t"])
def test_a_design_has_room_for_the_longest_round(write_spec, length):
    words = write_spec(GROWING.replace("LENGTH", length)), "N=260", "T=40"
    gpu = open_device("emulated cuda")
    assert "s_next runs with its state on chip" in gpu("explain", *words).stdout
    gpu("run", *words, "--check")


def test_memory_does_not_grow_with_the_rounds():
    def workspace_bytes(steps):
        words = ROOT / "tests/rounds/power.ure", "N=1100", f"steps={steps}"
        assert IN_ROUNDS in open_device("cpu")("explain", *words).stdout
        return json.loads(open_device("cpu")("run", *words, "--json").stdout)["workspace_bytes"]

    assert workspace_bytes(100) == workspace_bytes(3)


def test_small_rounds_stay_in_one_launch():
    words = ROOT / "tests/rounds/power.ure", "N=8", "steps=1000", "--target", "cuda"
    assert IN_ROUNDS not in systolix("explain", *words).stdout


def test_a_reduction_too_long_for_a_thread_takes_rounds():
    words = "explain", EXAMPLES / "qr.ure", "B=1", "M=5000", "N=8", "--target", "cuda"
    assert IN_ROUNDS in systolix(*words).stdout
