"""One OpenCL driver in a process of its own, through ctypes and the ICD loader."""

import ctypes
import functools
import os
import time
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

DEVICE_TYPES = {"cpu": 2, "gpu": 4}
ANY_TYPE = 0xFFFFFFFF
PLATFORM_NAME, DEVICE_NAME, BUILD_LOG = 0x0902, 0x102B, 0x1183
PROFILING, COMMAND_START, COMMAND_END = 2, 0x1282, 0x1283
READ_WRITE, COPY_HOST_PTR = 1, 32
ROW_MAJOR, AS_IT_IS = 101, 111
FLUSH_BYTES = 256 << 20
# A process that is held to one core can be timed on a busy machine, by the time that it was given.
CLOCK = time.process_time if len(os.sched_getaffinity(0)) == 1 else time.perf_counter


@dataclass
class Launch:
    """The kernel's first argument is its output."""

    source: str
    kernel: str
    items: Sequence[int]
    group: Sequence[int]
    arguments: Sequence[Array | int | float]


class Driver:
    def __init__(self, platform_name: str, device_type: str) -> None:
        self.api = ctypes.CDLL("libOpenCL.so.1")
        platforms, count, self.device = (c_void_p * 16)(), c_uint(), c_void_p()
        self.call("clGetPlatformIDs", len(platforms), platforms, byref(count))
        for platform in map(c_void_p, platforms[: count.value]):
            name = self.text("clGetPlatformInfo", platform, PLATFORM_NAME)
            if platform_name.lower() in name.lower():
                kind = c_uint64(DEVICE_TYPES[device_type])
                self.call("clGetDeviceIDs", platform, kind, 1, byref(self.device), None)
                self.platform = platform
                break
        else:
            raise RuntimeError(f"no OpenCL platform has '{platform_name}' in its name")
        self.is_gpu = device_type == "gpu"
        self.context = self.create("clCreateContext", None, 1, byref(self.device), None, None)
        self.queue = self.create("clCreateCommandQueue", self.context, self.device, c_uint64(0))
        if self.is_gpu:
            self.timed_queue = self.create(
                "clCreateCommandQueue", self.context, self.device, c_uint64(PROFILING)
            )
            self.flush = self.buffer(np.zeros(FLUSH_BYTES, np.uint8))
        self.buffers: list[c_void_p] = []

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.api, name)(*arguments):
            raise RuntimeError(f"{name} returned {status}")

    def create(self, name: str, *arguments: object) -> c_void_p:
        function, status = getattr(self.api, name), c_int()
        function.restype = c_void_p
        handle = c_void_p(function(*arguments, byref(status)))
        if status.value:
            raise RuntimeError(f"{name} gave {status.value}")
        return handle

    def text(self, name: str, *arguments: object) -> str:
        text = ctypes.create_string_buffer(1 << 16)
        self.call(name, *arguments, c_size_t(len(text)), text, None)
        return text.value.decode()

    def device_name(self) -> str:
        return self.text("clGetDeviceInfo", self.device, DEVICE_NAME)

    def device_index(self) -> int:
        """Among all of the platform's devices."""
        devices = (c_void_p * 16)()
        self.call("clGetDeviceIDs", self.platform, c_uint64(ANY_TYPE), len(devices), devices, None)
        return list(devices).index(self.device.value)

    def buffer(self, array: Array) -> c_void_p:
        where = c_size_t(array.nbytes), c_void_p(array.ctypes.data)
        flags = c_uint64(READ_WRITE | COPY_HOST_PTR)
        return self.create("clCreateBuffer", self.context, flags, *where)

    def load(self, launch: Launch) -> tuple[Array, float]:
        """Returns the output, and the seconds for the build and the first launch."""
        while self.buffers:
            self.call("clReleaseMemObject", self.buffers.pop())
        values: list[Any] = []
        for argument in launch.arguments:
            if isinstance(argument, np.ndarray):
                self.buffers.append(self.buffer(argument))
                values.append(self.buffers[-1])
            elif isinstance(argument, int):
                values.append(c_int(argument))
            else:
                values.append(ctypes.c_float(argument))

        start = time.perf_counter()
        source = c_char_p(launch.source.encode())
        program = self.create("clCreateProgramWithSource", self.context, 1, byref(source), None)
        if self.api.clBuildProgram(program, 0, None, b"", None, None):
            raise RuntimeError(self.text("clGetProgramBuildInfo", program, self.device, BUILD_LOG))
        kernel = self.create("clCreateKernel", program, launch.kernel.encode())
        for index, value in enumerate(values):
            self.call("clSetKernelArg", kernel, index, c_size_t(ctypes.sizeof(value)), byref(value))
        items, group = ((c_size_t * len(s))(*s) for s in (launch.items, launch.group))
        self.range = kernel, len(items), None, items, group, 0, None
        self.enqueue = functools.partial(
            self.api.clEnqueueNDRangeKernel, self.queue, *self.range, None
        )
        self.wall_seconds()
        seconds = time.perf_counter() - start
        return self.output(launch.arguments[0]), seconds

    def load_gemm(self, a: Array, b: Array) -> Array:
        """Of square matrices, by CLBlast."""
        self.buffers = [self.buffer(matrix) for matrix in (np.zeros_like(a), a, b)]
        n = c_size_t(len(a))
        out, left, right = ((buffer, c_size_t(0), n) for buffer in self.buffers)
        self.enqueue = functools.partial(
            ctypes.CDLL("libclblast.so.1").CLBlastSgemm,
            *(ROW_MAJOR, AS_IT_IS, AS_IT_IS, n, n, n),
            *(ctypes.c_float(1), *left, *right, ctypes.c_float(0), *out),
            *(byref(self.queue), None),
        )
        self.wall_seconds()
        return self.output(a)

    def output(self, like: Array | int | float) -> Array:
        out: Array = np.empty_like(like)
        where = c_size_t(0), c_size_t(out.nbytes), c_void_p(out.ctypes.data)
        self.call("clEnqueueReadBuffer", self.queue, self.buffers[0], True, *where, 0, None, None)
        return out

    def wall_seconds(self, repeats: int = 1) -> float:
        """Of enqueueing the kernel and waiting for it."""
        enqueue, finish, queue = self.enqueue, self.api.clFinish, self.queue
        start = CLOCK()
        for _ in range(repeats):
            if status := enqueue() or finish(queue):
                raise RuntimeError(f"the launch returned {status}")
        return (CLOCK() - start) / repeats

    def seconds(self) -> float:
        """On a GPU by events, with its cache flushed. On a CPU, just after a launch to wake it."""
        if not self.is_gpu:
            self.wall_seconds()
            return self.wall_seconds()
        fill = byref(c_int()), c_size_t(4), c_size_t(0), c_size_t(FLUSH_BYTES), 0, None, None
        self.call("clEnqueueFillBuffer", self.timed_queue, self.flush, *fill)
        event, start, end = c_void_p(), c_uint64(), c_uint64()
        self.call("clEnqueueNDRangeKernel", self.timed_queue, *self.range, byref(event))
        self.call("clFinish", self.timed_queue)
        for query, stamp in (COMMAND_START, start), (COMMAND_END, end):
            self.call("clGetEventProfilingInfo", event, query, c_size_t(8), byref(stamp), None)
        self.call("clReleaseEvent", event)
        return (end.value - start.value) / 1e9
