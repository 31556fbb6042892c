"""Batched FFTs on the CPU, beside FFTW (libfftw3-dev) with a patient plan."""

import ctypes
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from recurrences import ROOT, bench

# The stages, the rows and the floor.
WORKLOADS = [(10, 256, 0.7), (10, 8192, 0.7), (6, 8192, 0), (8, 2048, 0), (13, 128, 0), (16, 16, 0)]


def load_fftw(folder: str) -> ctypes.CDLL:
    command = ["cc", "-O2", "-fopenmp", "-shared", "-fPIC", str(ROOT / "bench/peers/fftw.c")]
    subprocess.run([*command, "-o", f"{folder}/fftw.so", "-lfftw3f"], check=True)
    fftw = ctypes.CDLL(f"{folder}/fftw.so")
    fftw.peer_plan.restype = ctypes.c_void_p
    return fftw


def compare(fftw: ctypes.CDLL, result: Path, stages: int, rows: int) -> tuple[float, float]:
    length = 1 << stages
    x, y = np.empty((2, rows, length), np.complex64)
    plan = ctypes.c_void_p(fftw.peer_plan(length, x.ctypes, y.ctypes))
    x.real, x.imag = np.random.default_rng(0).standard_normal((2, rows, length))
    words = [f"y={result}", "--device", "cpu", "-D", f"STAGES={stages}", "--runs", "51"]
    ours = bench("examples/fft.ure", {"x": x}, words)["seconds"]
    run = partial(fftw.peer_fft, plan, rows, length, x.ctypes, y.ctypes)
    theirs = float(np.median(timeit.repeat(run, number=1, repeat=51)))
    np.testing.assert_allclose(np.load(result), y, atol=2e-5 * length**0.5)
    return ours, theirs


def main() -> int:
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        fftw = load_fftw(folder)
        for stages, rows, floor in WORKLOADS:
            ours, theirs = compare(fftw, Path(folder) / "y.npy", stages, rows)
            missed += theirs / ours < floor
            print(
                f"{rows:5} x {1 << stages:<7} {ours * 1e6:9.1f} us | FFTW {theirs * 1e6:9.1f} |",
                f"{theirs / ours:5.2f}x",
                flush=True,
            )
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
