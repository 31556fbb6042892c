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


def dominant(n: int, batch: int | None = None) -> torch.Tensor:
    return torch.randn(batch or BATCH_ELEMENTS // n**2, n, n) + (n + 8) * torch.eye(n)


def problem(
    spec: str,
    inputs: list[torch.Tensor],
    outputs: int,
    cubes: float,
    reference: Callable[..., torch.Tensor],
    compared: Callable[[torch.Tensor], torch.Tensor] = lambda result: result,
) -> Problem:
    """`compared` makes the peer's last output what ours should be."""
    count, n, _ = inputs[0].shape
    results = [torch.empty(count, n, n) for _ in range(2 * outputs)]
    theirs = [tensor.mT.contiguous() for tensor in inputs] + results[outputs:]
    routine = getattr(peers(), f"peer_{(ROOT / spec).stem}")
    peer = partial(routine, count, n, *map(address, theirs))
    peer()
    expected = reference(*map(wide, inputs))
    torch.testing.assert_close(wide(compared(theirs[-1].mT)), expected, rtol=1e-3, atol=1e-3)
    tensors = inputs + results[:outputs]
    operations = cubes * count * n**3
    return Problem(spec, tensors, operations, lambda: (peer(), theirs), lambda: expected, TOLERANCE)


def positive(r: torch.Tensor) -> torch.Tensor:
    return r.triu() * r.diagonal(dim1=1, dim2=2).sign().unsqueeze(2)


def qr(n: int) -> Problem:
    def reference(a: torch.Tensor) -> torch.Tensor:
        return positive(torch.linalg.qr(a).R)

    return problem("examples/qr.ure", [dominant(n)], 2, 2, reference, positive)


def lu(n: int, batch: int | None = None) -> Problem:
    return problem(
        "examples/lu.ure", [dominant(n, batch)], 1, 2 / 3, lambda a: torch.linalg.lu_factor(a)[0]
    )


def trsm(n: int) -> Problem:
    solve = partial(torch.linalg.solve_triangular, upper=False)
    matrices = dominant(n).tril()
    return problem("examples/trsm.ure", [matrices, torch.randn_like(matrices)], 1, 1, solve)


def cholesky(n: int) -> Problem:
    a = dominant(n)
    spec = "bench/kernels/cholesky.ure"
    return problem(spec, [a + a.mT], 1, 1 / 3, torch.linalg.cholesky, torch.tril)


WORKLOADS = [
    Workload(f"{make.__name__} {n}", "LAPACK", partial(make, n), *goals)
    for make, goals in ((qr, (1.5, 3)), (lu, (1.5, 3)), (trsm, (1.5, 3)), (cholesky, ()))
    for n in (4, 8, 16, 23, 32, 64, 101, 128)
]

if __name__ == "__main__":
    sys.exit(main(WORKLOADS, __doc__))
