"""Recurrences over a plane on an NVIDIA GPU, in cell updates a second.

The published peers cannot be run beside ours: their figures are for the same H100. The other
kernels stand beside the instruction limit, for the operations that one inner cell is written with.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

ROOT = Path(__file__).resolve().parent.parent
RANDOM = np.random.default_rng(0)

# Lanes a second on an H100: f32, and the half as many for integers, minima and f64.
FULL_RATE = 33e12
HALF_RATE = FULL_RATE / 2

Inputs = dict[str, npt.NDArray[np.generic]]


@dataclass
class Workload:
    name: str
    spec: str
    make: Callable[[], tuple[Inputs, float]]  # the inputs, and how many inner cells they have
    peer_name: str
    peer_cells_per_second: float
    floor: float
    is_one_plane: bool = False  # too long for the interpreter, so the CPU's code checks it


def pairhmm(regions: int, length: int, is_mixed: bool = False) -> tuple[Inputs, float]:
    """Reads are noisy copies of their region's haplotypes, so that no likelihood underflows."""
    shape = (regions, 32, length)
    bases = np.frombuffer(b"ACGT", np.uint8)

    def mutate(sequences: npt.NDArray[np.uint8]) -> npt.NDArray[np.uint8]:
        return np.where(RANDOM.random(shape) < 0.01, RANDOM.choice(bases, shape), sequences)

    reference = RANDOM.choice(bases, (regions, 1, length))
    rows = RANDOM.integers(length // 2 if is_mixed else length, length + 1, shape[:2], np.int32)
    columns = RANDOM.integers(length * 7 // 8 if is_mixed else length, length + 1, shape[:2])
    inputs: Inputs = {
        "read": mutate(reference),
        "quality": RANDOM.integers(10, 41, shape, np.uint8),
        "insertion": RANDOM.integers(35, 46, shape, np.uint8),
        "deletion": RANDOM.integers(35, 46, shape, np.uint8),
        "gap": RANDOM.integers(8, 13, shape, np.uint8),
        "read_length": rows,
        "haplotype": mutate(reference),
        "haplotype_length": columns.astype(np.int32),
    }
    return inputs, float((rows.sum(1) * columns.sum(1)).sum())


def alignment(
    query: int, subjects: int, length: int, is_mixed: bool = False, match: int = 11
) -> tuple[Inputs, float]:
    """Scores in the range of BLOSUM62's. Mixed lengths are log-normal, as proteins' are."""
    score = RANDOM.integers(-4, 2, (25, 25), np.int8)
    np.fill_diagonal(score, RANDOM.integers(4, match + 1, 25))
    typical = RANDOM.lognormal(np.log(length / 6), 0.7, subjects)
    lengths = np.minimum(typical, length) if is_mixed else np.full(subjects, length)
    inputs: Inputs = {
        "score": score if match < 100 else np.abs(score) + np.int8(100) * (score < 20),
        "query": RANDOM.integers(0, 25, query, np.uint8),
        "subject": RANDOM.integers(0, 25, (subjects, length), np.uint8),
        "length": lengths.astype(np.int32),
    }
    return inputs, float(inputs["length"].sum(dtype=np.int64)) * query


def dtw() -> tuple[Inputs, float]:
    pattern, series = RANDOM.random(333, np.float32), RANDOM.random((100_000, 417), np.float32)
    return {"pattern": pattern, "series": series}, float(pattern.size * series.size)


def damerau() -> tuple[Inputs, float]:
    a, b = (RANDOM.integers(0, 4, (200_000, length), np.uint8) for length in (190, 211))
    return {"a": a, "b": b}, float(a.size * 211)


def signature() -> tuple[Inputs, float]:
    x, y = (RANDOM.normal(0, 0.02, shape) for shape in ((300, 250), (400, 301)))
    return {"x": x, "y": y}, float(x.size * y.size)


HMM, SW = "examples/pairhmm.ure", "examples/smith_waterman.ure"
WORKLOADS = [
    Workload("PairHMM 128", HMM, partial(pairhmm, 1024, 128), "Endeavor", 2.67e12, 0.85),
    Workload("PairHMM 256", HMM, partial(pairhmm, 256, 256), "Endeavor", 2.71e12, 0.85),
    Workload("PairHMM 75 to 150", HMM, partial(pairhmm, 1024, 150, True), "Endeavor", 2.67e12, 0),
    *(
        Workload(
            f"SW query {q}", SW, partial(alignment, q, 500_000, 512), "CUDASW++", 4.95e12, 0.505
        )
        for q in (144, 1000, 5478)
    ),
    Workload(
        "SW mixed lengths",
        SW,
        partial(alignment, 1000, 200_000, 2000, True),
        "CUDASW++",
        4.95e12,
        0,
    ),
    Workload(
        "SW past 16 bits",
        SW,
        partial(alignment, 1000, 500_000, 512, match=100),
        "CUDASW++",
        2.33e12,
        0,
    ),
    Workload(
        "SW one 100,000^2",
        SW,
        partial(alignment, 100_000, 1, 100_000),
        "CUDASW++",
        2.33e12,
        0,
        is_one_plane=True,
    ),
    Workload("DTW, 4 operations", "bench/kernels/dtw.ure", dtw, "limit", FULL_RATE / 4, 0.4),
    Workload(
        "Damerau, 11 operations", "bench/kernels/damerau.ure", damerau, "limit", HALF_RATE / 11, 0.4
    ),
    Workload(
        "signature, 3 operations",
        "bench/kernels/signature.ure",
        signature,
        "limit",
        HALF_RATE / 3,
        0.4,
    ),
]


def command(verb: str, workload: Workload, *words: str) -> dict[str, Any]:
    line = [str(ROOT / "build/bin/systolix"), verb, str(ROOT / workload.spec), *words, "--json"]
    report: dict[str, Any] = json.loads(subprocess.check_output(line))
    return report


def bench(workload: Workload, inputs: Inputs) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        for name, array in inputs.items():
            np.save(f"{folder}/{name}.npy", array)
        operands = [f"{name}={folder}/{name}.npy" for name in inputs]
        timing = ["--runs", "7", "--device", "cuda"]
        if not workload.is_one_plane:
            return command("bench", workload, *operands, *timing, "--check")
        for device in ("cpu", "cuda"):
            command("run", workload, *operands, f"best={folder}/{device}.npy", "--device", device)
        np.testing.assert_array_equal(np.load(f"{folder}/cuda.npy"), np.load(f"{folder}/cpu.npy"))
        return {**command("bench", workload, *operands, *timing), "check": {"checked": 1}}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the workloads that match")
    pattern = parser.parse_args().pattern
    missed = 0
    for workload in WORKLOADS:
        if not re.search(pattern, workload.name):
            continue
        inputs, cells = workload.make()
        report = bench(workload, inputs)
        rate = cells / report["seconds"]
        ratio = rate / workload.peer_cells_per_second
        missed += ratio < workload.floor
        print(
            f"{workload.name:26} {report['seconds'] * 1e3:8.2f} ms {rate / 1e12:6.2f} TCUPS |",
            f"{workload.peer_name:8} {workload.peer_cells_per_second / 1e12:5.2f} | {ratio:4.2f}x",
            f"| {report['workspace_bytes'] / 1e6:6.1f} MB,",
            f"{report['check']['checked']} results checked",
            flush=True,
        )
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
