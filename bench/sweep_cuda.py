"""The routines of cuBLAS that PyTorch lacks, as peers for sweep.py."""

import ctypes
from collections.abc import Callable
from typing import Any

import torch
from sweep_examples import ALPHA, BETA, Sizes
from torch import Tensor

# By columns, a row-major lower triangle is an upper one, transposed.
UPPER = RIGHT = TRANSPOSED = 1
ADJOINT = 2
PLAIN = NON_UNIT = 0


def routine(name: str, *arguments: Any) -> Callable[[], None]:
    handle = ctypes.c_void_p(torch.cuda.current_blas_handle())
    major = str(torch.version.cuda).split(".")[0]
    function = getattr(ctypes.CDLL(f"libcublas.so.{major}"), f"cublas{name}_v2")

    def pass_on(argument: Any) -> Any:
        if isinstance(argument, Tensor):
            return ctypes.c_void_p(argument.data_ptr())
        return ctypes.byref(ctypes.c_float(argument)) if isinstance(argument, float) else argument

    def run() -> None:
        if function(handle, *map(pass_on, arguments)):
            raise RuntimeError(f"cublas{name} failed")

    return run


def cublas_peer(name: str, s: Sizes, operands: list[Any]) -> Callable[[], None] | None:
    """It works in place, on a result of its own. None if PyTorch does the same job."""
    t = [operand for operand in operands if isinstance(operand, Tensor)]
    z = torch.zeros_like(t[-1])
    m, n, k = (s.get(size, 0) for size in "MNK")

    def update(name: str, *arguments: Any) -> Callable[[], None]:
        """The examples leave C as it is, so their peers start with a copy of it."""
        in_place = routine(name, UPPER, *arguments, BETA, z, n)

        def run() -> None:
            z.copy_(t[-2])
            in_place()

        return run

    match name.removeprefix("blas/"):
        case "symv":
            return routine("Ssymv", UPPER, n, ALPHA, t[0], n, t[1], 1, BETA, z, 1)
        case "trmv" | "trsv" as kind:
            return routine(f"S{kind}", UPPER, TRANSPOSED, NON_UNIT, n, t[0], n, z, 1)
        case "trmm":
            return routine(
                "Strmm", RIGHT, UPPER, PLAIN, NON_UNIT, n, m, ALPHA, t[0], m, t[1], n, z, n
            )
        case "syrk":
            return update("Ssyrk", TRANSPOSED, n, k, ALPHA, t[0], k)
        case "syr2k":
            return update("Ssyr2k", TRANSPOSED, n, k, ALPHA, t[0], k, t[1], k)
        case "herk":
            return update("Cherk", ADJOINT, n, k, ALPHA, t[0], k)
    return None
