"""Recurrences that run a round at a time, so that a round's reductions take their own mappings."""

import json

import pytest
from conftest import ROOT, directives, open_device, systolix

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


def test_memory_does_not_grow_with_the_rounds():
    def workspace_bytes(steps):
        words = ROOT / "tests/rounds/power.ure", "N=1100", f"steps={steps}"
        assert IN_ROUNDS in open_device("cpu")("explain", *words).stdout
        return json.loads(open_device("cpu")("run", *words, "--json").stdout)["workspace_bytes"]

    assert workspace_bytes(100) == workspace_bytes(3)


def test_small_rounds_stay_in_one_launch():
    words = ROOT / "tests/rounds/power.ure", "N=8", "steps=1000", "--target", "cuda"
    assert IN_ROUNDS not in systolix("explain", *words).stdout
