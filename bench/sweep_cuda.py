"""The routines of cuBLAS that PyTorch lacks, or has only on a copy, as peers for sweep.py."""

import ctypes
from collections.abc import Callable
from typing import Any

import torch
from harness import Problem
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


def beside_cublas(name: str, s: Sizes, problem: Problem) -> bool:
    """Replaces the peer, unless PyTorch does the same job. Both sides make an update in place."""
    t = [operand for operand in problem.tensors if isinstance(operand, Tensor)]
    z = torch.zeros_like(t[-1])
    m, n, k = (s.get(size, 0) for size in "MNK")
    products = {
        "symv": ("Ssymv", UPPER, n, ALPHA, t[0], n, t[1], 1, BETA, z, 1),
        "trmv": ("Strmv", UPPER, TRANSPOSED, NON_UNIT, n, t[0], n, z, 1),
        "trsv": ("Strsv", UPPER, TRANSPOSED, NON_UNIT, n, t[0], n, z, 1),
        "trmm": ("Strmm", RIGHT, UPPER, PLAIN, NON_UNIT, n, m, ALPHA, t[0], m, t[1], n, z, n),
    }
    updates = {
        "axpy": ("Saxpy", n, ALPHA, t[0], 1, z, 1),
        "ger": ("Sger", n, m, ALPHA, t[1], 1, t[0], 1, z, n),
        "syrk": ("Ssyrk", UPPER, TRANSPOSED, n, k, ALPHA, t[0], k, BETA, z, n),
        "syr2k": ("Ssyr2k", UPPER, TRANSPOSED, n, k, ALPHA, t[0], k, t[1], k, BETA, z, n),
        "herk": ("Cherk", UPPER, ADJOINT, n, k, ALPHA, t[0], k, BETA, z, n),
    }
    kind = name.removeprefix("blas/")
    if kind in updates:
        problem.tensors[-1] = t[-2]
    calls: dict[str, tuple[Any, ...]] = {**products, **updates}
    if kind in calls:
        problem.peer = routine(*calls[kind])
    return kind in calls
