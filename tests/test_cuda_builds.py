"""Every kernel compiles for Hopper, with no spill in a tuned launch. This needs no GPU."""

import re
import shlex

import pytest
from conftest import EXAMPLES, ROOT, directives, has_nvrtc, systolix

FILES = sorted([*EXAMPLES.glob("*.ure"), *(ROOT / "tests" / "correctness").glob("*.ure")])


def variants(path):
    """The first of a file's runs for each choice of options; without runs, typical sizes."""
    runs = {}
    for words in map(shlex.split, directives(path, "run") or [""]):
        is_operand = [
            "=" in word and word[0] != "-" and before != "-D"
            for before, word in zip(["", *words], words, strict=False)
        ]
        options = tuple(word for word, skip in zip(words, is_operand, strict=True) if not skip)
        runs.setdefault(options, words)
    return runs.values()


def spilled_bytes(report):
    """By launch, from the assembler's report."""
    pattern = r"Function properties for (\S+)\n.*?(\d+) bytes spill stores"
    return {symbol: int(count) for symbol, count in re.findall(pattern, report)}


@pytest.mark.thorough
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_compiles_for_sm_90a(path):
    if not has_nvrtc():
        pytest.skip("no NVRTC")
    for words in variants(path):
        report = systolix("emit", path, *words, "--arch", "sm_90a", "--report", cwd=path.parent)
        spills = spilled_bytes(report.stdout)
        for symbol, facts in re.findall(r"^launch (\S+): (.*)", report.stdout, re.MULTILINE):
            assert symbol in spills, report.stdout
            assert spills[symbol] == 0 or not facts.endswith("tuned"), report.stdout
