"""The examples in examples/blas on the CPU, beside OpenBLAS.

It needs the environment of cpu_contractions.py. The peer works in place, and ours writes a new
tensor; only the peer's triangular routines, which would run away, start with a copy.
"""

import ctypes
import sys
from functools import partial

import torch
from cpu_contractions import BLAS, LEFT, LOWER, NON_UNIT, PLAIN, TYPES, blas, in_turn, main
from harness import Problem, Workload
from torch import Tensor

ALPHA, BETA, BAND = 0.75, 0.5, 16
TOLERANCE = 1e-5


def problem(
    name: str,
    head: list[int],
    operands: list[Tensor | float],
    products: float,
    routine: str | None = None,
) -> Problem:
    """The peer takes `head`, and then the operands, the last of which it overwrites."""
    *rest, last = operands
    assert isinstance(last, Tensor)
    theirs = last.clone()
    peer = blas(routine or name, last.dtype, *head, *rest, theirs)
    if name == "herk":
        scalars = [ctypes.c_float(x) if isinstance(x, float) else x for x in rest]
        peer = blas(name, last.dtype, *head, *scalars, theirs)
    if name == "axpy" and isinstance(peer, partial):  # it takes no layout
        peer = partial(peer.func, *peer.args[1:])
    if name.startswith("tr"):
        copy = partial(ctypes.memmove, theirs.data_ptr(), last.data_ptr(), last.nbytes)
        peer = in_turn([copy, peer])
    peer()
    expected = theirs.clone()
    return Problem(
        f"examples/blas/{name}.ure",
        [*([BAND] if name == "gbmv" else []), *operands, torch.empty_like(last)],
        products * (8 if last.is_complex() else 2),
        peer=lambda: (peer(), theirs),
        reference=lambda: expected,
        tolerance=TOLERANCE,
        defines=[f"T={TYPES[last.dtype][0]}"],
    )


def dot(x: Tensor, y: Tensor) -> Problem:
    result = x.new_empty(1)
    routine = BLAS.cblas_cdotc_sub if x.is_complex() else BLAS.cblas_sdot
    a, b, out = (ctypes.c_void_p(tensor.data_ptr()) for tensor in (x, y, result))
    return Problem(
        "examples/blas/dot.ure",
        [x, y, result],
        len(x) * (8 if x.is_complex() else 2),
        peer=partial(routine, len(x), a, 1, b, 1, out),
        reference=lambda: torch.vdot(x.cdouble(), y.cdouble()),
        tolerance=1e-3,
        defines=[f"T={TYPES[x.dtype][0]}"],
    )


def make(name: str, dtype: torch.dtype) -> Problem:
    def random(*shape: int) -> Tensor:
        return torch.randn(shape, dtype=dtype)

    long, width, n = 1 << 20, 2 * BAND + 1, 1024 if name in LEVEL_3 else 2048
    a, b, c, x, y = random(n, n), random(n, n), random(n, n), random(n), random(n)
    triangle, update = [LOWER, PLAIN, NON_UNIT, n], [LOWER, PLAIN, n, n]
    match name:
        case "dot":
            return dot(random(long), random(long))
        case "axpy":
            return problem(name, [long], [ALPHA, random(long), random(long)], long)
        case "gemv":
            return problem(name, [PLAIN, n, n], [ALPHA, a, x, BETA, y], n * n)
        case "gbmv":
            n = long // BAND
            operands = [ALPHA, random(n, width), random(n), BETA, random(n)]
            return problem(name, [PLAIN, n, n, BAND, BAND], operands, n * width)
        case "ger":
            routine = "gerc" if dtype.is_complex else name
            return problem(name, [n, n], [ALPHA, x, y, a], n * n, routine)
        case "symv":
            return problem(name, [LOWER, n], [ALPHA, a, x, BETA, y], n * n)
        case "trmv" | "trsv":
            return problem(name, triangle, [a + n * torch.eye(n), x], n * n / 2)
        case "symm":
            return problem(name, [LEFT, LOWER, n, n], [ALPHA, a, b, BETA, c], n**3)
        case "syr2k":
            return problem(name, update, [ALPHA, a, b, BETA, c], n**3)
        case "trmm":
            return problem(name, [LEFT, *triangle, n], [ALPHA, a, b], n**3 / 2)
        case _:
            return problem(name, update, [ALPHA, a, BETA, c], n**3 / 2)


LEVEL_3 = ["symm", "syrk", "syr2k", "trmm", "herk"]
NAMES = ["axpy", "dot", "gemv", "gbmv", "ger", "symv", "trmv", "trsv", *LEVEL_3]
NOT_IN_CBLAS = [("herk", torch.float32), ("symv", torch.complex64)]

WORKLOADS = [
    Workload(f"{name} {TYPES[dtype][0]}", "OpenBLAS", partial(make, name, dtype), 0.5, 1)
    for name in NAMES
    for dtype in (torch.float32, torch.complex64)
    if (name, dtype) not in NOT_IN_CBLAS
]

if __name__ == "__main__":
    sys.exit(main(WORKLOADS, __doc__))
