"""The process's devices. Each is opened once, since it has threads and workspace of its own."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from pathlib import Path

from . import _native
from ._errors import refusal

_KINDS = {1: "cpu", 2: "cuda", 13: "cuda"}  # by DLPack's device type; 13 is managed memory


def find_nvrtc_in_wheels() -> list[Path]:
    """The libraries that NVIDIA's wheels have installed, each NVRTC after its built-ins."""
    return [
        path
        for folder in filter(None, sys.path)
        for pattern in ("libnvrtc-builtins.so.*", "libnvrtc.so.*")
        for path in Path(folder).glob(f"nvidia/*/lib/{pattern}")
    ]


@functools.cache
def _load_nvrtc_from_wheels() -> None:
    """The library opens NVRTC by name, which finds one from NVIDIA's wheels once it is loaded."""
    for path in find_nvrtc_in_wheels():
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(path))


def devices() -> list[str]:
    """The names of the devices that arrays can be on, the fastest first."""
    _load_nvrtc_from_wheels()
    return [*(f"cuda:{n}" for n in range(_native.count_devices("cuda"))), "cpu"]


@functools.cache
def open_device(name: str) -> _native.Device:
    if name.startswith("cuda"):
        _load_nvrtc_from_wheels()
    return _native.open_device(name)


def device_name(key: int) -> str:
    ordinal, dlpack_type = divmod(key, 256)
    kind = _KINDS.get(dlpack_type)
    if not kind:
        raise refusal(
            "device-mismatch",
            f"an array is on a device of DLPack type {dlpack_type}: move it to the cpu or to cuda",
        )
    return kind if kind == "cpu" else f"{kind}:{ordinal}"
