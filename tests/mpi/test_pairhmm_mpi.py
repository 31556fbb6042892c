"""The MPI example, with two ranks of MPICH on this machine."""

import os
import re
import subprocess

import numpy as np
import pytest
from conftest import BUILD, EXAMPLES, TIMEOUT_SECONDS
from test_pairhmm import forward

LAUNCH = ["mpiexec.mpich", "-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo", "-n", "2"]
SHARED_MEMORY_ALONE = {"UCX_TLS": "self,sm"}


def launch(device, path):
    return subprocess.run(
        [*LAUNCH, BUILD / "bin/example_pairhmm_mpi", EXAMPLES / "pairhmm.ure", path, device.name],
        env=os.environ | device.env | SHARED_MEMORY_ALONE,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )


@pytest.mark.parametrize(
    "lengths, shares",
    [([40, 40] + [20] * 8, ["2", "8"]), ([30], ["0", "1"])],
    ids=["equal work", "an idle rank"],
)
def test_ranks_share_the_pairs_and_keep_their_order(device, tmp_path, lengths, shares):
    generator = np.random.default_rng(0)
    pairs = [["".join(generator.choice(list("ACGT"), n)) for _ in range(2)] for n in lengths]
    lines = [" ".join([*pair, *(quality * len(pair[1]) for quality in "?II+")]) for pair in pairs]
    (tmp_path / "pairs.txt").write_text("# a heading\r\n" + "\r\n".join(lines))

    done = launch(device, tmp_path / "pairs.txt")
    assert done.returncode == 0, done.stderr
    expected = [forward(*pair, 1e-3, 1e-4, 0.1) for pair in pairs]
    np.testing.assert_allclose([float(word) for word in done.stdout.split()], expected, atol=1e-4)
    assert sorted(re.findall(rf"rank \d: (\d+) pairs on {device.name}:", done.stderr)) == shares


def test_a_bad_file_ends_the_whole_job(device, tmp_path):
    (tmp_path / "pairs.txt").write_text("ACGT AC ??\n")
    done = launch(device, tmp_path / "pairs.txt")
    assert done.returncode != 0 and "four runs of qualities" in done.stderr
