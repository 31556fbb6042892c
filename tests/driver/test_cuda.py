"""What only the driver's GPU device does."""

import ctypes
import os
import shutil
import subprocess
import sys
import time
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest
from opencl import call, create, data, loader, open_queue, sizes

MEM_USE_HOST_PTR, OPAQUE_FD, INVALID_PROPERTY = 8, 0x2060, -64
COUNT_UP = "kernel void test(global int *p) { p[get_global_id(0)] += get_global_id(0); }"


@pytest.fixture
def gpu():
    return open_queue("cuda")


@pytest.fixture
def cuda(gpu):
    """Calls NVIDIA's driver API, as another library in the process would."""
    library, context = ctypes.CDLL("libcuda.so.1"), c_void_p()

    def checked(name, *arguments):
        assert getattr(library, name)(*arguments) == 0, name

    checked("cuDevicePrimaryCtxRetain", byref(context), 0)
    checked("cuCtxPushCurrent_v2", context)
    yield checked
    checked("cuCtxPopCurrent_v2", byref(context))


def new_buffer(gpu, size):
    return create("clCreateBuffer", gpu.context, c_uint64(0), c_size_t(size), None)


def transfer(gpu, direction, buffer, array):
    span = c_size_t(0), c_size_t(array.nbytes), data(array)
    call(f"clEnqueue{direction}Buffer", gpu.queue, buffer, True, *span, 0, None, None)
    return array


def assert_shared(gpu, cuda, buffer, pointer, count):
    cuda("cuMemsetD32_v2", pointer, 5, c_size_t(count))
    cuda("cuCtxSynchronize")
    gpu.build(COUNT_UP)([count], buffer)
    call("clFinish", gpu.queue)
    seen = np.zeros(count, np.int32)
    cuda("cuMemcpyDtoH_v2", data(seen), pointer, c_size_t(seen.nbytes))
    assert (seen == 5 + np.arange(count)).all()
    call("clReleaseMemObject", buffer)


def test_buffer_from_cuda_pointer(gpu, cuda):
    pointer = c_void_p()
    cuda("cuMemAlloc_v2", byref(pointer), c_size_t(8192))
    inside = c_void_p(pointer.value + 4)
    flags = c_uint64(MEM_USE_HOST_PTR)
    buffer = create("clCreateBuffer", gpu.context, flags, c_size_t(4096), inside)
    assert_shared(gpu, cuda, buffer, inside, 1024)
    cuda("cuMemFree_v2", pointer)


def import_descriptor(gpu, descriptor, size):
    function, status = loader().clCreateBufferWithProperties, c_int()
    function.restype = c_void_p
    properties = sizes([OPAQUE_FD, descriptor, 0])
    buffer = function(gpu.context, properties, c_uint64(0), c_size_t(size), None, byref(status))
    return c_void_p(buffer), status.value


def test_buffer_from_descriptor(gpu, cuda):
    size, none = c_size_t(2 << 20), c_uint64(0)
    handle, pointer, descriptor = c_uint64(), c_void_p(), c_int()
    exportable_on_gpu, read_write_on_gpu = (c_int * 8)(1, 1, 1, 0), (c_int * 3)(1, 0, 3)
    cuda("cuMemCreate", byref(handle), size, exportable_on_gpu, none)
    cuda("cuMemAddressReserve", byref(pointer), size, none, none, none)
    cuda("cuMemMap", pointer, size, none, handle, none)
    cuda("cuMemSetAccess", pointer, size, read_write_on_gpu, c_size_t(1))
    cuda("cuMemExportToShareableHandle", byref(descriptor), handle, 1, none)
    buffer, status = import_descriptor(gpu, descriptor.value, size.value)
    assert status == 0
    assert_shared(gpu, cuda, buffer, pointer, size.value // 4)


def test_descriptor_of_a_file_is_refused(gpu):
    with open(__file__, "rb") as file:
        assert import_descriptor(gpu, file.fileno(), 4096)[1] == INVALID_PROPERTY
        assert file.read(1)


@pytest.mark.parametrize("size", [100_001, (2 << 20) + 3, (37 << 20) + 5])
def test_staged_copies(gpu, size):
    sent, buffer = np.random.default_rng(0).integers(0, 256, size, np.uint8), new_buffer(gpu, size)
    transfer(gpu, "Write", buffer, sent)
    assert (transfer(gpu, "Read", buffer, np.zeros_like(sent)) == sent).all()
    call("clReleaseMemObject", buffer)


@pytest.mark.parametrize("width", [1, 2, 4, 16, 128])
def test_fills(gpu, width):
    pattern, expected = np.arange(1, width + 1, dtype=np.uint8), np.zeros(width * 10003, np.uint8)
    buffer = new_buffer(gpu, expected.size)
    transfer(gpu, "Write", buffer, expected)
    span = c_size_t(width), c_size_t(width), c_size_t(width * 10001)
    call("clEnqueueFillBuffer", gpu.queue, buffer, data(pattern), *span, 0, None, None)
    expected[width:-width] = np.tile(pattern, 10001)
    assert (transfer(gpu, "Read", buffer, np.ones_like(expected)) == expected).all()
    call("clReleaseMemObject", buffer)


def test_long_wait_leaves_the_core_idle(gpu):
    run = gpu.build("""kernel void test(global uint *p, int count) {
        for (int i = 0; i < count; i++) *p = *p * *p + i;
    }""")
    run([1], np.uint32([3]), np.int32(1))
    busy, started = time.process_time(), time.monotonic()
    run([1], np.uint32([3]), np.int32(200_000_000))
    assert time.process_time() - busy < (time.monotonic() - started) / 3


# CUDA is lost to a process after a fault, so this runs in one of its own.
WILD_STORE = """
from opencl import *
gpu = open_queue("cuda")
run = gpu.build('''kernel void test(global int *p, long i) {
    p[i] = 1;
}''')
buffer, event, status = create("clCreateBuffer", gpu.context, 0, 4, None), c_void_p(), c_int()
run([1], buffer, np.int64(1 << 40))
if loader().clEnqueueMarkerWithWaitList(gpu.queue, 0, None, byref(event)) == 0:
    loader().clWaitForEvents(1, byref(event))
    call("clGetEventInfo", event, 0x11D3, c_size_t(4), byref(status), None)
print("status", status.value)
"""


def store_wildly(*tool):
    here = Path(__file__).parent
    env = {**os.environ, "PYTHONPATH": f"{here}:{here.parent}"}
    line = [*tool, sys.executable, "-c", WILD_STORE]
    return subprocess.run(line, env=env, capture_output=True, text=True, timeout=60, check=False)


@pytest.mark.usefixtures("gpu")
def test_fault_is_an_events_error():
    done = store_wildly()
    assert (done.returncode, done.stdout) == (0, "status -5\n"), done.stderr


@pytest.mark.usefixtures("gpu")
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="no compute-sanitizer")
def test_sanitizer_names_kernel_and_line():
    report = store_wildly("compute-sanitizer").stdout
    assert "at test+" in report
    assert "in program.cl:3" in report
