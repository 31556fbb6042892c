"""Calls the built libsystolix on PyTorch tensors, through its C API."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

ROOT = Path(__file__).resolve().parent.parent

# DLPack's type codes and device types.
TYPE_CODES = {
    torch.int8: 0,
    torch.int32: 0,
    torch.uint8: 1,
    torch.uint32: 1,
    torch.bfloat16: 4,
    torch.complex64: 5,
    torch.complex128: 5,
}
FLOAT_CODE = 2
DEVICE_TYPES = {"cpu": 1, "cuda": 2}

INT_ARGUMENT = 1
FLOAT_ARGUMENT = 3


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class Argument(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_int),
        ("tensor", ctypes.POINTER(DLTensor)),
        ("bits", ctypes.c_uint64),
        ("re", ctypes.c_double),
        ("im", ctypes.c_double),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("file_name", ctypes.c_char_p),
        ("kernel", ctypes.c_char_p),
        ("defines", ctypes.POINTER(ctypes.c_char_p)),
        ("define_count", ctypes.c_int),
        ("schedule", ctypes.c_char_p),
        ("schedule_file_name", ctypes.c_char_p),
        ("math", ctypes.c_int),
        ("target", ctypes.c_char_p),
        ("arch", ctypes.c_char_p),
        ("never_waits", ctypes.c_bool),
    )


def describe(tensor: torch.Tensor) -> DLTensor:
    extents = ctypes.c_int64 * tensor.dim()
    return DLTensor(
        data=tensor.data_ptr(),
        device_type=DEVICE_TYPES[tensor.device.type],
        device_id=tensor.device.index or 0,
        ndim=tensor.dim(),
        code=TYPE_CODES.get(tensor.dtype, FLOAT_CODE),
        bits=8 * tensor.element_size(),
        lanes=1,
        shape=extents(*tensor.shape),
        strides=extents(*tensor.stride()),
    )


def argument_of(operand: torch.Tensor | float) -> Argument:
    if isinstance(operand, torch.Tensor):
        return Argument(tensor=ctypes.pointer(describe(operand)))
    if isinstance(operand, int):
        return Argument(kind=INT_ARGUMENT, bits=operand)
    return Argument(kind=FLOAT_ARGUMENT, re=operand)


class Library:
    def __init__(self, device: str) -> None:
        self.functions = ctypes.CDLL(str(ROOT / "build/lib/libsystolix.so"))
        self.run: Callable[..., int] = self.functions.sx_run
        self.error = ctypes.create_string_buffer(4096)
        self.device = ctypes.c_void_p()
        self.call("sx_device_open", device.encode(), ctypes.byref(self.device))

    def call(self, name: str, *arguments: Any) -> None:
        if getattr(self.functions, name)(*arguments, self.error) != 0:
            raise RuntimeError(self.error.value.decode())

    def compile(
        self,
        spec: str,
        defines: Sequence[str] = (),
        schedule: str | None = None,
        arch: str | None = None,
    ) -> ctypes.c_void_p:
        options = Options(
            file_name=spec.encode(),
            defines=(ctypes.c_char_p * len(defines))(*(define.encode() for define in defines)),
            define_count=len(defines),
            schedule=schedule.encode() if schedule else None,
            arch=arch.encode() if arch else None,
        )
        kernel = ctypes.c_void_p()
        text = (ROOT / spec).read_bytes()
        self.call("sx_compile", self.device, text, ctypes.byref(options), ctypes.byref(kernel))
        return kernel

    def prepare(
        self,
        spec: str,
        tensors: Sequence[torch.Tensor | float],
        defines: Sequence[str] = (),
        schedule: str | None = None,
        arch: str | None = None,
    ) -> partial[int]:
        """Compiles a spec, and returns sx_run with its arguments, for the default stream."""
        kernel = self.compile(spec, defines, schedule, arch)
        arguments = (Argument * len(tensors))(*map(argument_of, tensors))
        return partial(self.run, kernel, arguments, len(tensors), None, self.error)

    def bind(
        self, spec: str, tensors: Sequence[torch.Tensor | float], *options: Any
    ) -> Callable[[], None]:
        """The same, but it raises an error if the call fails."""
        start = self.prepare(spec, tensors, *options)

        # The default keeps the tensors alive: the arguments hold only their addresses.
        def run(_tensors: object = tensors) -> None:
            if start() != 0:
                raise RuntimeError(self.error.value.decode())

        return run
