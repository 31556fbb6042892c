from collections.abc import Mapping
from typing import Any, NewType

from ._framework import Framework

Device = NewType("Device", object)
Kernel = NewType("Kernel", object)

def version() -> str: ...
def count_devices(kind: str, /) -> int: ...
def open_device(name: str, /) -> Device: ...
def compile(
    device: Device,
    text: bytes,
    file_name: bytes,
    kernel: str | None,
    defines: tuple[str, ...],
    schedule: str | None,
    schedule_file_name: bytes,
    math: int,
    arch: str | None,
    never_waits: bool,
    /,
) -> Kernel: ...
def signature(kernel: Kernel, /) -> tuple[str, tuple[tuple[str, int, int, tuple[str, ...]], ...]]:
    """The kernel's name, and each parameter's name, role, type and extents."""

def run(
    kernel: Kernel,
    kernels: Mapping[int, Kernel],
    frameworks: Mapping[type | None, Framework | None],
    values: tuple[Any, ...],
    stream: int = ...,
    /,
) -> Any:
    """Runs the one of `kernels` that is for the arrays' device; `kernel` gives the signature.

    The values are the inputs, and perhaps the outputs or None in their places. Returns the output
    or a tuple of them, or NotImplemented if an array needs tracing.
    """

def describe(
    kernel: Kernel,
    kernels: Mapping[int, Kernel],
    frameworks: Mapping[type | None, Framework | None],
    values: tuple[Any, ...],
    wants_source: bool,
    /,
) -> str:
    """The schedule or the source of such a run. With no values, of a typical run of `kernel`."""

def output_shapes(kernel: Kernel, inputs: tuple[Any, ...], /) -> tuple[tuple[int, ...], ...]:
    """The inputs are scalars, and a tuple of extents for each tensor."""
