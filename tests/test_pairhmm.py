"""The PairHMM program among the examples, on real pairs and on ones that underflow f32."""

import math
import os
import subprocess

import numpy as np
import pytest
from conftest import BUILD, EXAMPLES, ROOT, systolix

REAL_PAIRS = ROOT.parent / "shared" / "data" / "pairhmm-gkl.txt"


def likelihoods(device, pairs):
    line = [BUILD / "bin" / "example_pairhmm", EXAMPLES / "pairhmm.ure", pairs, device.name]
    environment = {**os.environ, **device.env}
    done = subprocess.run(line, capture_output=True, text=True, env=environment, check=True)
    return [float(word) for word in done.stdout.split()]


@pytest.mark.skipif(not REAL_PAIRS.exists(), reason=f"no {REAL_PAIRS.name} beside the project")
def test_real_pairs(device):
    lines = [line for line in REAL_PAIRS.read_text().splitlines() if not line.startswith("#")]
    expected = [float(line.split()[6]) for line in lines]
    assert len(expected) == 104
    np.testing.assert_allclose(likelihoods(device, REAL_PAIRS), expected, rtol=0, atol=5e-5)


def forward(haplotype, read, wrong, opening, extension):
    """The forward algorithm in float64, for qualities that are the same along the read."""
    match, insert = np.zeros(len(haplotype) + 1), np.zeros(len(haplotype) + 1)
    delete = np.full(len(haplotype) + 1, 1 / len(haplotype))
    for base in read:
        prior = np.array([1 - wrong if base == other else wrong / 3 for other in haplotype])
        diagonal = (1 - 2 * opening) * match + (1 - extension) * (insert + delete)
        insert = np.append(0, (opening * match + extension * insert)[1:])
        match, delete = np.append(0, prior * diagonal[:-1]), np.zeros_like(delete)
        for j in range(1, len(delete)):
            delete[j] = opening * match[j - 1] + extension * delete[j - 1]
    return math.log10((match + insert).sum())


def test_a_pair_that_underflows_runs_again_in_f64(device, tmp_path):
    pairs = [("ACGT" * 10, "GTACGTAC"), ("A" * 70, "C" * 60)]
    lines = [" ".join([*pair, *(mark * len(pair[1]) for mark in "III?")]) for pair in pairs]
    (tmp_path / "pairs.txt").write_text("\r\n".join(lines))
    expected = [forward(*pair, 1e-4, 1e-4, 1e-3) for pair in pairs]
    assert expected[1] < -150
    found = likelihoods(device, tmp_path / "pairs.txt")
    np.testing.assert_allclose(found, expected, rtol=0, atol=5e-5)


def test_lanes_take_the_loop_whose_planes_share_the_most():
    sizes = "G=2", "R=100", "L=128", "H=10", "W=200", "--arch", "avx512"
    assert "vector h_lane" in systolix("explain", EXAMPLES / "pairhmm.ure", *sizes).stdout
