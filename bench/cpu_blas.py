"""The examples in examples/blas on the CPU, beside OpenBLAS.

It needs the environment of cpu_contractions.py. Both sides update their last operand in place,
except in the triangular routines. Those would run away, so ours writes a new tensor, and the peer
starts with a copy.
"""

import ctypes
import sys
from functools import partial

import torch
from cpu_contractions import BLAS, LEFT, LOWER, NON_UNIT, PLAIN, TYPES, blas, main
from harness import Problem, Workload
from relay import Relay
from torch import Tensor

ALPHA, BETA = 0.75, 0.5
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
    if name == "axpy":  # it takes no layout
        peer = partial(peer.func, *peer.args[1:])
    is_update = not name.startswith("tr")
    copy = partial(ctypes.memmove, theirs.data_ptr(), last.data_ptr(), last.nbytes)
    relay = Relay([peer] if is_update else [copy, peer], theirs)
    relay()
    expected = theirs.clone()
    return Problem(
        f"examples/blas/{name}.ure",
        [*(head[-1:] if name == "gbmv" else []), *operands, last if is_update else last.clone()],
        products * (8 if last.is_complex() else 2),
        peer=relay,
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
        peer=Relay([partial(routine, len(x), a, 1, b, 1, out)]),
        reference=lambda: torch.vdot(x.cdouble(), y.cdouble()),
        tolerance=1e-3,
        defines=[f"T={TYPES[x.dtype][0]}"],
    )


def make(name: str, dtype: torch.dtype, sizes: dict[str, int]) -> Problem:
    def random(*shape: int) -> Tensor:
        return torch.randn(shape, dtype=dtype)

    n = sizes["N"]
    m, k = sizes.get("M", n), sizes.get("K", n)
    triangle, update = [LOWER, PLAIN, NON_UNIT, m], [LOWER, PLAIN, n, k]
    operands: list[Tensor | float]
    match name:
        case "dot":
            return dot(random(n), random(n))
        case "axpy":
            return problem(name, [n], [ALPHA, random(n), random(n)], n)
        case "gemv":
            operands = [ALPHA, random(m, n), random(n), BETA, random(m)]
            return problem(name, [PLAIN, m, n], operands, m * n)
        case "gbmv":
            width = sizes["W"]
            operands = [ALPHA, random(m, width), random(n), BETA, random(m)]
            return problem(name, [PLAIN, m, n, width // 2, width // 2], operands, m * width)
        case "ger":
            routine = "gerc" if dtype.is_complex else name
            operands = [ALPHA, random(m), random(n), random(m, n)]
            return problem(name, [m, n], operands, m * n, routine)
        case "symv":
            operands = [ALPHA, random(n, n), random(n), BETA, random(n)]
            return problem(name, [LOWER, n], operands, n * n)
        case "trmv" | "trsv":
            return problem(name, triangle, [random(n, n) + n * torch.eye(n), random(n)], n * n / 2)
        case "symm":
            operands = [ALPHA, random(m, m), random(m, n), BETA, random(m, n)]
            return problem(name, [LEFT, LOWER, m, n], operands, m * m * n)
        case "syr2k":
            operands = [ALPHA, random(n, k), random(n, k), BETA, random(n, n)]
            return problem(name, update, operands, n * n * k)
        case "trmm":
            operands = [ALPHA, random(m, m), random(m, n)]
            return problem(name, [LEFT, *triangle, n], operands, m * m * n / 2)
        case _:
            operands = [ALPHA, random(n, k), BETA, random(n, n)]
            return problem(name, update, operands, n * n * k / 2)


SIZES = {
    **dict.fromkeys(["axpy", "dot"], {"N": 1 << 20}),
    "gbmv": {"N": 1 << 16, "W": 33},
    **dict.fromkeys(["gemv", "ger", "symv", "trmv", "trsv"], {"N": 2048}),
    **dict.fromkeys(["symm", "syrk", "syr2k", "trmm", "herk"], {"N": 1024}),
}
NOT_IN_CBLAS = [("herk", torch.float32), ("symv", torch.complex64)]

WORKLOADS = [
    Workload(f"{name} {TYPES[dtype][0]}", "OpenBLAS", partial(make, name, dtype, sizes), 0.5, 1)
    for name, sizes in SIZES.items()
    for dtype in (torch.float32, torch.complex64)
    if (name, dtype) not in NOT_IN_CBLAS
]

if __name__ == "__main__":
    sys.exit(main(WORKLOADS, __doc__))
