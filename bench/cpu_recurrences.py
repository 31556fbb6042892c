"""Recurrences over a plane on the CPU, beside parasail (libparasail-dev) and plain C."""

import ctypes
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from recurrences import HMM, ROOT, SW, Inputs, alignment, bench, pairhmm

ROUTINES = [
    f"sw_{method}_profile_{bits}" for method in ("striped", "scan") for bits in ("16", "sat")
]

Peer = Callable[[], npt.NDArray[Any]]


def load_peers(folder: str) -> ctypes.CDLL:
    source, library = ROOT / "bench/peers/planes.c", f"{folder}/peers.so"
    options = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
    subprocess.run(["cc", *options, str(source), "-o", library, "-lparasail", "-lm"], check=True)
    return ctypes.CDLL(library)


def parasail(peers: ctypes.CDLL, inputs: Inputs) -> list[Peer]:
    query, subjects = (inputs[name].astype(np.uint8) + ord("A") for name in ("query", "subject"))

    def run(routine: str) -> npt.NDArray[np.int32]:
        best = np.empty(len(subjects), np.int32)
        head = (routine.encode(), inputs["score"].ctypes, query.ctypes, len(query), subjects.ctypes)
        peers.peer_align(*head, inputs["length"].ctypes, *subjects.shape, best.ctypes)
        return best

    return [partial(run, routine) for routine in ROUTINES]


def plain_c(peers: ctypes.CDLL, inputs: Inputs) -> list[Peer]:
    names = ("read", "quality", "insertion", "deletion", "gap")
    rows = (ctypes.c_void_p * len(names))(*(inputs[name].ctypes.data for name in names))
    rest = [inputs[name].ctypes for name in ("read_length", "haplotype", "haplotype_length")]
    regions, count, length = inputs["read"].shape

    def run() -> npt.NDArray[np.float32]:
        likelihoods = np.empty((regions, count, count), np.float32)
        peers.peer_pairhmm(rows, *rest, regions, count, length, likelihoods.ctypes)
        return likelihoods

    return [run]


# The name, spec, output, data, peer and floor.
WORKLOADS = [
    ("SW query 144", SW, "best", partial(alignment, 144, 8000, 512), parasail, 1.2),
    ("SW query 1000", SW, "best", partial(alignment, 1000, 2000, 512), parasail, 1.2),
    ("SW query 5478", SW, "best", partial(alignment, 5478, 512, 512), parasail, 1.2),
    ("SW mixed lengths", SW, "best", partial(alignment, 500, 8000, 2000, True), parasail, 1.2),
    ("PairHMM 128", HMM, "likelihood", partial(pairhmm, 8, 128), plain_c, 8),
    ("PairHMM 75 to 150", HMM, "likelihood", partial(pairhmm, 8, 150, True), plain_c, 8),
]


def main() -> int:
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        peers, result = load_peers(folder), Path(folder) / "result.npy"
        for name, spec, output, make, contenders, floor in WORKLOADS:
            inputs, cells = make()
            ours = bench(spec, inputs, [f"{output}={result}", "--device", "cpu"])["seconds"]
            theirs = []
            for run in contenders(peers, inputs):
                np.testing.assert_allclose(np.load(result), run(), rtol=0, atol=1e-4)
                theirs.append(float(np.median(timeit.repeat(run, number=1, repeat=7))))
            ratio = min(theirs) / ours
            missed += ratio < floor
            print(
                f"{name:18} {cells / ours / 1e9:6.1f} GCUPS | {contenders.__name__:8}",
                f"{cells / min(theirs) / 1e9:5.1f} | {ratio:5.2f}x, floor {floor}",
                flush=True,
            )
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
