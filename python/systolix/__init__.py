"""Compiles kernels written as recurrence equations, and runs them on NumPy, PyTorch, CuPy and JAX.

gemm = systolix.compile(text)
C = gemm(A, B)
"""

from . import _native
from ._devices import devices
from ._errors import ArgumentError, DeviceError, Error, OutOfMemoryError, SpecError, SpecWarning
from ._kernel import Kernel, Parameter, compile

__all__ = [
    "ArgumentError",
    "DeviceError",
    "Error",
    "Kernel",
    "OutOfMemoryError",
    "Parameter",
    "SpecError",
    "SpecWarning",
    "compile",
    "devices",
]
__version__ = _native.version()
