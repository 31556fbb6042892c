"""How long each example takes to start on the CPU, with an empty cache and with a filled one.

A figure is the processor time of a whole `systolix bench` command, the C compiler's included, on a
problem that takes next to no time to run.
"""

import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FIRST_SECONDS = 2
CACHED_SECONDS = 0.02

EXAMPLES = {
    "gemm": "M=256 N=256 K=256",
    "gemm_bf16": "M=256 N=256 K=256",
    "gemm_systolic": "M=64 N=64 K=64",
    "conv": "N=1 CI=32 CO=32 H=16 W=16 KY=3 KX=3",
    "capsule": "N=2 CI=8 CO=8 H=15 W=15 KY=3 KX=3",
    "fft": "B=4",
    "iir": "C=64 N=1000",
    "lu": "B=16 N=32",
    "qr": "B=16 M=32 N=32",
    "trsm": "B=16 N=32 R=32",
    "pairhmm": "G=1 R=4 H=32 L=32 W=32",
    "smith_waterman": "S=25 P=64 Q=64 L=64",
    "vector_views": "N=4096",
    "heat": "N=64 M=64 steps=4",
    "blas/axpy": "N=1000",
    "blas/dot": "N=1000",
    "blas/gbmv": "M=100 N=100 W=9 below=4",
    "blas/gemv": "M=100 N=100",
    "blas/ger": "M=100 N=100",
    "blas/herk": "N=100 K=100",
    "blas/symm": "M=100 N=100",
    "blas/symv": "N=100",
    "blas/syr2k": "N=100 K=100",
    "blas/syrk": "N=100 K=100",
    "blas/trmm": "M=100 N=100",
    "blas/trmv": "N=100",
    "blas/trsv": "N=100",
    "arrays/fir": "N=1000 K=8",
}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def start(example: str, cache: str) -> float:
    line = [f"{ROOT}/build/bin/systolix", "bench", f"{ROOT}/examples/{example}.ure"]
    line += [*EXAMPLES[example].split(), "--device", "cpu", "--runs", "1"]
    before = children_seconds()
    environment = os.environ | {"SYSTOLIX_CACHE_DIR": cache}
    subprocess.run(line, env=environment, stdout=subprocess.DEVNULL, check=True)
    return children_seconds() - before


def main(pattern: str = "") -> int:
    missed = 0
    for example in filter(re.compile(pattern).search, EXAMPLES):
        with tempfile.TemporaryDirectory() as cache:
            first = start(example, cache)
            cached = statistics.median(start(example, cache) for _ in range(5))
        is_slow = first > FIRST_SECONDS or cached > CACHED_SECONDS
        missed += is_slow
        print(f"{example:16} {first:5.2f} s, then {cached * 1e3:5.1f} ms", "(slow)" * is_slow)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
