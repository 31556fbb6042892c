"""Builds what `systolix build` writes as a user would, and calls it with NumPy arrays."""

import ctypes
import functools
import os
import re
import shlex
import subprocess
import weakref
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p

import numpy as np
from conftest import BUILD, ROOT, Device, present_devices, systolix, to_bf16

EMULATOR = BUILD / "emulator" / "libcuda.so.1"
TYPES = {"bool": "?", "bf16": "f4", "c64": "c8", "c128": "c16"}
DECLARED = re.compile(r"// (output )?(\w+): (\w+)(?:\[(.*?)\])?(?: in (.+?)\.\.(=?)(.+))?$", re.M)
STATUSES = "DONE BAD_SIZES LACKS_MEMORY OUT_OF_RANGE TOO_LARGE BAD_TENSOR WRONG_DEVICE DEVICE_ERROR"


def call(*words, env=None, **options):
    done = subprocess.run(
        list(map(str, words)),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env={**os.environ, **(env or {})},
        timeout=900,
        check=False,
        **options,
    )
    assert done.returncode == 0, f"{words}\n{done.stdout}{done.stderr}"[:6000]
    return done.stdout


def dtype_of(name):
    return np.dtype(TYPES.get(name) or f"{name[0]}{int(name[1:]) // 8}")


def to_bytes(array, type_name):
    return (array.view(np.uint32) >> 16).astype(np.uint16) if type_name == "bf16" else array


def from_bytes(array, type_name):
    return (array.astype(np.uint32) << 16).view(np.float32) if type_name == "bf16" else array


def read_sizes(words):
    return {name: eval(value) for name, value in (word.split("=") for word in words.split())}


def random_inputs(declared, sizes, rng):
    """Square matrices get a heavy diagonal, so that factorisations of them are well conditioned."""
    inputs = {}
    for name, type_name, extents, low, includes_end, high in declared:
        dtype = dtype_of(type_name)
        shape = [max(n, 0) for n in eval(f"[{extents}]".replace("/", "//"), {}, sizes)]
        if name in sizes:
            array = sizes[name]
        elif low:
            begin = eval(low, {}, sizes)
            end = min(eval(high, {}, sizes) + bool(includes_end), np.iinfo(dtype).max)
            array = rng.integers(begin, max(end, begin + 1), shape)
        elif dtype.kind in "iub":
            array = rng.integers(0, 2 if dtype.kind == "b" else 40, shape)
        else:
            array = rng.uniform(-0.4, 0.4, shape)
            if dtype.kind == "c":
                array = array + 1j * rng.uniform(-0.4, 0.4, shape)
            if len(shape) >= 2 and shape[-1] == shape[-2]:
                array = array + max(4, shape[-1] / 8) * np.eye(shape[-1])
        array = np.asarray(array).astype(dtype)
        inputs[name] = to_bf16(array) if type_name == "bf16" else array
    return inputs


def assert_agrees(found, expected, type_name, name):
    if expected.dtype.kind in "iub":
        np.testing.assert_array_equal(found, expected, name)
        return
    unit = {"bf16": 2**-7, "f16": 2**-10}.get(type_name, 1e-5)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, unit, 1e-5 * scale, err_msg=name)


class HostMemory:
    """Where a target's tensors are. `skew` is the elements by which one starts past an aligned
    address."""

    queue = ()

    def put(self, array, skew):
        raw = np.empty(array.nbytes + 128, np.uint8)
        start = -raw.ctypes.data % 64 + skew * array.itemsize
        copy = raw[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        copy[...] = array
        return copy.ctypes.data_as(c_void_p)  # which keeps the array

    def get(self, tensor, array):
        ctypes.memmove(array.ctypes.data, tensor, array.nbytes)


class CudaMemory:
    """On the first GPU, or else on the emulator."""

    queue = (None,)

    def __init__(self):
        self.cu = ctypes.CDLL("libcuda.so.1" if "cuda" in present_devices() else str(EMULATOR))
        context = c_void_p()
        assert self.cu.cuInit(0) == self.cu.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
        assert self.cu.cuCtxPushCurrent_v2(context) == 0

    def put(self, array, skew):
        memory, size = c_void_p(), c_size_t(array.nbytes)
        start = skew * array.itemsize
        assert self.cu.cuMemAlloc_v2(byref(memory), c_size_t(start + array.nbytes or 1)) == 0
        tensor = c_void_p(memory.value + start)
        weakref.finalize(tensor, self.cu.cuMemFree_v2, memory).atexit = False
        if array.size:
            assert self.cu.cuMemcpyHtoDAsync_v2(tensor, array.tobytes(), size, None) == 0
        return tensor

    def get(self, tensor, array):
        span = array.ctypes.data_as(c_void_p), tensor, c_size_t(array.nbytes)
        error = self.cu.cuMemcpyDtoHAsync_v2(*span, None) if array.size else 0
        text = ctypes.c_char_p()
        error = error or self.cu.cuStreamSynchronize(None)
        self.cu.cuGetErrorString(error, byref(text))
        assert error == 0, text.value


class OpenclMemory:
    """On the first GPU, or else the first device. A buffer always starts aligned."""

    def __init__(self):
        self.cl = cl = ctypes.CDLL("libOpenCL.so.1")
        for name in "Context", "CommandQueue", "Buffer":
            getattr(cl, f"clCreate{name}").restype = c_void_p
        platforms, count, device = (c_void_p * 16)(), c_int(), c_void_p()
        assert cl.clGetPlatformIDs(16, platforms, byref(count)) == 0
        assert any(
            cl.clGetDeviceIDs(c_void_p(platform), c_uint64(kind), 1, byref(device), None) == 0
            for kind in (4, 0xFFFFFFFF)
            for platform in platforms[: count.value]
        )
        self.context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
        self.queue = (c_void_p(cl.clCreateCommandQueue(self.context, device, c_uint64(0), None)),)

    def put(self, array, skew):
        copies = c_uint64(32)
        size, data = c_size_t(array.nbytes), array.tobytes()
        return c_void_p(self.cl.clCreateBuffer(self.context, copies, size, data, None))

    def get(self, tensor, array):
        span = c_size_t(0), c_size_t(array.nbytes), array.ctypes.data_as(c_void_p)
        if array.size:
            assert self.cl.clEnqueueReadBuffer(*self.queue, tensor, 1, *span, 0, None, None) == 0


class FpgaMemory(HostMemory):
    def __init__(self):
        self.queue = OpenclMemory().queue


@functools.cache
def memory_of(target):
    kinds = {"c": HostMemory, "cuda": CudaMemory, "opencl": OpenclMemory, "fpga": FpgaMemory}
    return kinds[target]()


def by_value(array):
    """A complex number is passed as a struct of its parts is."""
    if array.dtype.kind != "c":
        return np.ctypeslib.as_ctypes_type(array.dtype.str.replace("f2", "u2"))(
            array.view(array.dtype.str.replace("f2", "u2")).item()
        )
    part = np.ctypeslib.as_ctypes_type(array.real.dtype)
    pair = type("Pair", (ctypes.Structure,), {"_fields_": [("re", part), ("im", part)]})
    return pair(array.real, array.imag)


def compile_for_emulator(folder):
    """Does nvcc's part. The kernels become texts, and the host code is plain C++."""
    before, device, after = re.split(
        r"(?m)^.*namespace sx_device.*$", (folder / "kernel.cu").read_text()
    )
    prelude, *kernels = re.split(r"(?m)^(?=SX_KERNEL )", device.replace("SX_SUITS", "1"))
    prelude = prelude.partition("#undef SX_KERNEL")[0]
    names = [re.search(r"systolix_\w+", kernel)[0] for kernel in kernels]
    texts = [
        f'static KernelText {name}[] = {{{{"{name}", R"cuda({prelude}{kernel})cuda"}}}};\n'
        for name, kernel in zip(names, kernels, strict=True)
    ]
    (folder / "kernel.cpp").write_text(f"{before}namespace sx_device {{{''.join(texts)}}}{after}")
    options = ["-include", ROOT / "tests/emulator/runtime.hpp", "-I", ROOT / "src", "-DSX_STRICT"]
    call("c++", *options, "-fPIC", "-shared", "-o", "kernel.so", "kernel.cpp", EMULATOR, cwd=folder)


class Exported:
    """One kernel, compiled by the command in its header, which starts with `compiler` or $CC if
    there is one. `sizes` are what it is scheduled for, and `words` the options that the interpreter
    takes too."""

    def __init__(self, folder, spec, target, sizes="", words="", compiler=None):
        self.folder, self.spec, self.target, self.words = folder, spec, target, shlex.split(words)
        options = [*sizes.split(), *self.words, "--target", target]
        systolix("build", spec, *options, "--name", "kernel", "-o", folder)
        header = (folder / "kernel.h").read_text()
        self.function, parameters = re.search(
            r"sx_status (\w+)\(\n(.*?)\n\)", header, re.S
        ).groups()
        self.declared = DECLARED.findall(parameters)
        self.size_names = re.findall(r"^    int64_t (\w+)_,?$", parameters, re.M)
        self.types = {name: type_name for _, name, type_name, *_ in self.declared}
        if target == "cuda" and not compiler and "cuda" not in present_devices():
            compile_for_emulator(folder)
            return
        before, after = re.search(r"//     (.*) \.\.\. (.*)", header).groups()
        shared = (
            ["-Xcompiler", "-fPIC"]
            if target == "cuda"
            else ["-fPIC", "-Wall", "-Wextra", "-Werror"]
        )
        libraries = after.replace("-lOpenCL", "").split()
        usual, *words = before.split()
        compiler = compiler or (os.environ.get("CC", usual) if usual == "cc" else usual)
        words += [*shared, "-shared", "-o", "kernel.so", *libraries]
        call(*compiler.split(), *words, cwd=folder)

    @functools.cached_property
    def library(self):
        memory_of(self.target)  # which loads the driver
        library = ctypes.CDLL(str(self.folder / "kernel.so"))
        library.kernel_error.restype = ctypes.c_char_p
        return library

    def draw(self, sizes, outputs=False):
        """Random inputs, and perhaps what the outputs may hold before a call."""
        declared = [entry[1:] for entry in self.declared if outputs or not entry[0]]
        return random_inputs(declared, read_sizes(sizes), np.random.default_rng(5))

    def prepare(self, sizes):
        """Random inputs, and the interpreter's outputs for them."""
        inputs = self.draw(sizes)
        names = [name for is_output, name, *_ in self.declared if is_output]
        operands = {name: x if x.ndim else str(x.item()).strip("()") for name, x in inputs.items()}
        found = Device("interp").run(self.folder, self.spec, operands, names, *self.words)
        return inputs, dict(zip(names, found, strict=True))

    def call(self, arguments, sizes):
        """Gives the status's name and the message."""
        numbers = [c_int64(read_sizes(sizes)[name]) for name in self.size_names]
        function = getattr(self.library, self.function)
        status = function(*arguments, *numbers, *memory_of(self.target).queue)
        return STATUSES.split()[status], self.library.kernel_error().decode()

    def run(self, inputs, like, sizes, skew=0):
        """Also gives the outputs, which start as 77s in the shapes of `like`."""
        memory = memory_of(self.target)
        outputs = {
            name: to_bytes(np.full_like(x, 77), self.types[name]) for name, x in like.items()
        }
        arrays = {name: to_bytes(x, self.types[name]) for name, x in inputs.items()} | outputs
        arguments = {
            name: memory.put(x, skew) if x.ndim or name in outputs else by_value(x)
            for name, x in arrays.items()
        }
        status, message = self.call(arguments.values(), sizes)
        for name, array in outputs.items():
            memory.get(arguments[name], array)
        return (
            status,
            message,
            {name: from_bytes(x, self.types[name]) for name, x in outputs.items()},
        )

    def check(self, sizes, skews=(0,)):
        inputs, expected = self.prepare(sizes)
        for skew in skews:
            status, message, outputs = self.run(inputs, expected, sizes, skew)
            assert (status, message) == ("DONE", ""), sizes
            for name, found in outputs.items():
                assert_agrees(found, expected[name], self.types[name], f"{name} at {sizes}")

    def check_or_refuse(self, sizes):
        """Sizes that the interpreter turns down must get a reason too. Gives the status."""
        words = [f"{name}={value}" for name, value in read_sizes(sizes).items()]
        if not systolix("run", self.spec, *words, "--device", "interp", status=None).returncode:
            self.check(sizes)
            return "DONE"
        inputs = self.draw(sizes)
        like = {name: x for name, x in self.draw(sizes, outputs=True).items() if name not in inputs}
        status, message, _ = self.run(inputs, like, sizes)
        assert status in ("BAD_SIZES", "OUT_OF_RANGE") and message, sizes
        return status
