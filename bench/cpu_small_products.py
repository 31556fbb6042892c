"""Small products as a C program sees them, beside OpenBLAS. A time is that of 1,000 calls.

It needs the environment of cpu_contractions.py.
"""

import sys
from dataclasses import replace
from functools import partial

from cpu_contractions import BLAS, gemm, main, with_blas
from harness import Problem
from library import Library
from peer import address, load_peer

CALLS = 1000


def from_c(n: int) -> Problem:
    problem = gemm(n, n, n)
    matrices = map(address, problem.tensors)
    peer = partial(load_peer("repeat").repeat_sgemm, CALLS, BLAS.cblas_sgemm, n, *matrices)
    return replace(problem, peer=peer, operations=CALLS * problem.operations)


WORKLOADS = [with_blas(f"gemm {n}^3", partial(from_c, n), 1, 2) for n in (16, 32, 48, 64)]

if __name__ == "__main__":
    library = Library("cpu")
    library.run = partial(load_peer("repeat").repeat_ours, CALLS, library.run)
    sys.exit(main(WORKLOADS, __doc__, library))
