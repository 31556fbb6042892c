"""Batched FFTs on the CPU, beside FFTW (libfftw3-dev).

It needs the environment of cpu_contractions.py. The peer shares the rows among its threads, and
gives a lone row to FFTW's own threads where that is faster. Its plans are patient up to 8,192
points, and measured beyond.
"""

import ctypes
import sys
import timeit
from functools import partial

import torch
from cpu_contractions import main, wide
from harness import Problem, Workload
from peer import address, load_peer

TOLERANCE = 2e-6


def fft(stages: int, rows: int) -> Problem:
    fftw, length = load_peer("fftw", "-lfftw3f_omp", "-lfftw3f"), 1 << stages
    fftw.peer_plan.restype = ctypes.c_void_p
    x, ours, theirs = (torch.empty(rows, length, dtype=torch.complex64) for _ in range(3))
    arrays = (address(x), address(theirs))
    plans = [fftw.peer_plan(length, *arrays, shares) for shares in range(1 + (rows == 1))]
    x.normal_()
    runs = [partial(fftw.peer_fft, ctypes.c_void_p(plan), rows, length, *arrays) for plan in plans]
    peer = min(runs, key=lambda run: min(timeit.repeat(run, number=1, repeat=9)))
    expected = torch.fft.fft(wide(x))
    torch.testing.assert_close(wide(theirs), expected, rtol=0, atol=1e-5 * length**0.5)
    return Problem(
        "examples/fft.ure",
        [x, ours],
        5.0 * rows * length * stages,
        lambda: (peer(), theirs),
        lambda: expected,
        TOLERANCE,
        [f"STAGES={stages}"],
    )


def workload(stages: int, rows: int, *goals: float) -> Workload:
    return Workload(f"{rows} x {1 << stages}", "FFTW", partial(fft, stages, rows), *goals)


BATCHES = [
    (2, 131072),
    (4, 32768),
    (6, 8192),
    (8, 2048),
    (12, 128),
    (13, 128),
    (14, 64),
    (16, 16),
    (18, 4),
]
SMALL = [(10, 16), (12, 4), (14, 1), (16, 1), (20, 1)]
WORKLOADS = [
    *(workload(10, rows, 0.7, 1) for rows in (256, 8192)),
    *(workload(stages, rows, 0.5, 1) for stages, rows in BATCHES + SMALL),
]

if __name__ == "__main__":
    sys.exit(main(WORKLOADS, __doc__))
