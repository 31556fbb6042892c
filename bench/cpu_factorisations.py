"""Batched factorisations on the CPU, beside OpenBLAS's LAPACK in a threaded loop.

It needs the environment of cpu_contractions.py. The peer gets its matrices column-major. Both sides
of QR form Q. The peer's LU looks for pivots, and finds them on the diagonal; ours does not look.
Run it with OPENBLAS_CORETYPE=Haswell too: on Zen 5, those kernels solve faster than the default.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import partial

import torch
from cpu_contractions import BLAS, main, wide
from harness import Problem, Workload
from library import ROOT
from peer import address, load_peer

BATCH_ELEMENTS = 1 << 19
TOLERANCE = 1e-5


def peers() -> ctypes.CDLL:
    BLAS.openblas_set_num_threads(1)
    return load_peer("factorisations", f"{sys.prefix}/lib/libopenblas.so.0")


def dominant(n: int, batch: int | None = None, rows: int | None = None) -> torch.Tensor:
    rows = rows or n
    return torch.randn(batch or BATCH_ELEMENTS // n**2, rows, n) + (rows + 8) * torch.eye(rows, n)


def problem(
    spec: str,
    inputs: list[torch.Tensor],
    sides: list[int],
    results: list[torch.Tensor],
    cubes: float,
    reference: Callable[..., torch.Tensor],
    compared: Callable[[torch.Tensor], torch.Tensor] = lambda result: result,
) -> Problem:
    """The peer takes `sides`. `compared` makes its last output what ours should be."""
    count = len(inputs[0])
    theirs = [tensor.mT.clone(memory_format=torch.contiguous_format) for tensor in inputs + results]
    routine = getattr(peers(), f"peer_{(ROOT / spec).stem}")
    peer = partial(routine, count, *sides, *map(address, theirs))
    peer()
    expected = reference(*map(wide, inputs))
    torch.testing.assert_close(wide(compared(theirs[-1].mT)), expected, rtol=1e-3, atol=1e-3)
    tensors = inputs + results
    operations = cubes * inputs[0].numel() * sides[-1]
    return Problem(spec, tensors, operations, lambda: (peer(), theirs), lambda: expected, TOLERANCE)


def positive(r: torch.Tensor) -> torch.Tensor:
    return r.triu() * r.diagonal(dim1=1, dim2=2).sign().unsqueeze(2)


def qr(n: int, batch: int | None = None, rows: int | None = None) -> Problem:
    def reference(a: torch.Tensor) -> torch.Tensor:
        return positive(torch.linalg.qr(a).R)

    a = dominant(n, batch, rows)
    results = [torch.empty_like(a), torch.empty(len(a), n, n)]
    return problem("examples/qr.ure", [a], [rows or n, n], results, 2, reference, positive)


def lu(n: int, batch: int | None = None) -> Problem:
    a = dominant(n, batch)
    return problem(
        "examples/lu.ure",
        [a],
        [n],
        [torch.empty_like(a)],
        2 / 3,
        lambda a: torch.linalg.lu_factor(a)[0],
    )


def trsm(n: int, batch: int | None = None, columns: int | None = None) -> Problem:
    solve = partial(torch.linalg.solve_triangular, upper=False)
    a = dominant(n, batch).tril()
    y = torch.randn(len(a), n, columns or n)
    return problem("examples/trsm.ure", [a, y], [n, columns or n], [torch.empty_like(y)], 1, solve)


def cholesky(n: int) -> Problem:
    a = dominant(n)
    spec = "bench/kernels/cholesky.ure"
    return problem(
        spec, [a + a.mT], [n], [torch.empty_like(a)], 1 / 3, torch.linalg.cholesky, torch.tril
    )


WORKLOADS = [
    Workload(f"{make.__name__} {n}", "LAPACK", partial(make, n), *goals)
    for make, goals in ((qr, (1.5, 3)), (lu, (1.5, 3)), (trsm, (1.5, 3)), (cholesky, ()))
    for n in (4, 8, 16, 23, 32, 64, 101, 128)
]

if __name__ == "__main__":
    sys.exit(main(WORKLOADS, __doc__))
