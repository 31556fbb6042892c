"""Enough of the OpenCL API, through ctypes and the ICD loader, to run kernels on NumPy arrays."""

import contextlib
import ctypes
import functools
import os
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from conftest import BUILD

DEVICE_TYPES = {"cpu": 2, "cuda": 4}
MEM_READ_WRITE, MEM_COPY_HOST_PTR = 1, 32
PLATFORM_NAME, PROGRAM_BUILD_LOG = 0x0902, 0x1183

TYPES = {
    "char": np.int8,
    "uchar": np.uint8,
    "short": np.int16,
    "ushort": np.uint16,
    "int": np.int32,
    "uint": np.uint32,
    "long": np.int64,
    "ulong": np.uint64,
    "half": np.float16,
    "float": np.float32,
    "double": np.float64,
}
NAMES = {np.dtype(dtype): name for name, dtype in TYPES.items()}
INTEGERS, FLOATS = list(TYPES)[:8], list(TYPES)[8:]


@functools.cache
def loader():
    return ctypes.CDLL("libOpenCL.so.1")


def call(name, *arguments):
    status = getattr(loader(), name)(*arguments)
    assert status == 0, f"{name} returned {status}"


def create(name, *arguments):
    function, status = getattr(loader(), name), c_int()
    function.restype = c_void_p
    handle = function(*arguments, byref(status))
    assert status.value == 0, f"{name} gave {status.value}"
    return c_void_p(handle)


def query_text(name, *arguments):
    size = c_size_t()
    call(name, *arguments, c_size_t(0), None, byref(size))
    text = ctypes.create_string_buffer(size.value)
    call(name, *arguments, size, text, None)
    return text.value.decode()


def sizes(values):
    return (c_size_t * len(values))(*values)


def data(array):
    assert array.flags.c_contiguous
    return c_void_p(array.ctypes.data)


@functools.cache
def our_platform():
    # The loader reads this once. The commands that other tests run must not see it.
    with mock.patch.dict(os.environ, OCL_ICD_VENDORS=f"{BUILD}/"):
        platforms, count = (c_void_p * 16)(), c_uint()
        call("clGetPlatformIDs", len(platforms), platforms, byref(count))
    return next(
        platform
        for platform in map(c_void_p, platforms[: count.value])
        if "Systolix" in query_text("clGetPlatformInfo", platform, PLATFORM_NAME)
    )


class Image(NamedTuple):
    """`pixels` is indexed by z or the layer, y and x, and then by the channel."""

    kind: str
    order: int
    channel_type: int
    pixels: np.ndarray

    def description(self):
        kinds = ["image2d_t", "image3d_t", "image2d_array_t", "image1d_t", "image1d_array_t"]
        depth, height, width = self.pixels.shape[:3]
        return sizes([0x10F1 + kinds.index(self.kind), width, height, depth, depth, 0, 0, 0, 0])

    def region(self):
        depth, height, width = self.pixels.shape[:3]
        return sizes(
            [width, depth, 1] if self.kind == "image1d_array_t" else [width, height, depth]
        )


class Sampler(NamedTuple):
    normalized: bool
    addressing: int
    filter: int


class Local(NamedTuple):
    size: int


class Queue:
    def __init__(self, device):
        self.device = device
        self.context = create("clCreateContext", None, 1, byref(device), None, None)
        self.queue = create("clCreateCommandQueue", self.context, device, c_uint64(0))

    def build(self, source, options=""):
        """Returns a function that runs the program's kernel `test`, and updates its arrays."""
        text = ctypes.c_char_p(f"#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n{source}".encode())
        program = create("clCreateProgramWithSource", self.context, 1, byref(text), None)
        status = loader().clBuildProgram(program, 0, None, options.encode(), None, None)
        assert status == 0, query_text(
            "clGetProgramBuildInfo", program, self.device, PROGRAM_BUILD_LOG
        )
        return functools.partial(self.launch, create("clCreateKernel", program, b"test"))

    @contextlib.contextmanager
    def on_device(self, value):
        if isinstance(value, Sampler):
            handle = create("clCreateSampler", self.context, *value)
            yield handle
            call("clReleaseSampler", handle)
            return
        flags, zero = c_uint64(MEM_READ_WRITE | MEM_COPY_HOST_PTR), c_size_t(0)
        if isinstance(value, Image):
            layout = (c_uint * 2)(value.order, value.channel_type), value.description()
            handle = create("clCreateImage", self.context, flags, *layout, data(value.pixels))
            read = "clEnqueueReadImage"
            where = sizes([0, 0, 0]), value.region(), zero, zero, data(value.pixels)
        else:
            read, where = "clEnqueueReadBuffer", (zero, c_size_t(value.nbytes), data(value))
            handle = create("clCreateBuffer", self.context, flags, *where[1:])
        yield handle
        call(read, self.queue, handle, True, *where, 0, None, None)
        call("clReleaseMemObject", handle)

    def launch(self, kernel, items, *arguments, group=None, offset=None):
        """An argument is an array, a NumPy scalar, a handle, or one of the classes above."""
        with contextlib.ExitStack() as stack:
            for index, value in enumerate(arguments):
                if isinstance(value, Local):
                    size, contents = value.size, None
                elif isinstance(value, np.generic):
                    size, contents = value.nbytes, value.tobytes()
                elif isinstance(value, c_void_p):
                    size, contents = 8, byref(value)
                else:
                    size, contents = 8, byref(stack.enter_context(self.on_device(value)))
                call("clSetKernelArg", kernel, index, c_size_t(size), contents)
            shape = len(items), offset and sizes(offset), sizes(items), group and sizes(group)
            call("clEnqueueNDRangeKernel", self.queue, kernel, *shape, 0, None, None)

    def evaluate(self, inputs, expressions, lanes=1, preamble="", options=""):
        """Runs all the (type, expression) pairs in one kernel, over vectors of the named inputs."""
        count = len(next(iter(inputs.values())))
        assert count % lanes == 0
        n = "" if lanes == 1 else lanes
        lines = ["size_t i = get_global_id(0);"]
        for name, array in inputs.items():
            value = f"vload{n}(i, {name}_in)" if n else f"{name}_in[i]"
            lines.append(f"{NAMES[array.dtype]}{n} {name} = {value};")
        lines.append(preamble)
        for row, (result, expression) in enumerate(expressions):
            out = f"((global {result} *)(out + {row * count}))"
            lines.append(
                f"vstore{n}({expression}, i, {out});" if n else f"{out}[i] = {expression};"
            )

        parameters = "".join(f", global {NAMES[a.dtype]} *{name}_in" for name, a in inputs.items())
        source = "\n".join([f"kernel void test(global ulong *out{parameters}) {{", *lines, "}"])
        out = np.zeros((len(expressions), count), np.uint64)
        self.build(source, options)([count // lanes], out, *inputs.values())
        return [
            row.view(TYPES[result])[:count]
            for row, (result, _) in zip(out, expressions, strict=True)
        ]


@functools.cache
def open_queue(name):
    if not (BUILD / "systolix.icd").exists():
        pytest.skip("the driver was not built")
    device, kind = c_void_p(), c_uint64(DEVICE_TYPES[name])
    if loader().clGetDeviceIDs(our_platform(), kind, 1, byref(device), None) and name != "cpu":
        pytest.skip(f"no {name} device")
    return Queue(device)
