"""Times exported kernels beside the library, on the same tensors and called from the same C loop.

A time is for calls in a row, with a wait at the end, so it counts the host's share as well as the
device's. It needs NumPy and pytest, for the tests' way of building and feeding an export.
"""

import argparse
import ctypes
import math
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_long, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import torch
from library import ROOT, Argument, Library, argument_of

sys.path.append(str(ROOT / "tests"))
from exported import Exported, assert_agrees, call, from_bytes, read_sizes, to_bytes  # noqa: E402

ROUNDS = 15
DRAWS = 8
BURST_SECONDS = 0.003
LEAST_RATIO = 0.95
TARGETS = {"cpu": "c", "opencl": "opencl", "cuda": "cuda"}
SCALARS = "alpha=0.75 beta=0.5 gain=0.5 rate=0.2"

# Each size when small, when large for a CPU, and when large for a GPU.
EXAMPLES = {
    "gemm": "M=16,512,4096 K=16,512,4096 N=16,512,4096",
    "gemm_bf16": "M=33,255,4097 K=35,257,4099 N=31,253,4093",
    "conv": "N=1,2,4 CI=8,64,256 H=10,34,66 W=10,34,66 CO=8,64,256 KY=3,3,3 KX=3,3,3",
    "capsule": "N=1,8,256 CI=4,32,32 H=5,15,15 W=5,15,15 CO=4,32,32 KY=3,3,3 KX=3,3,3",
    "pairhmm": "G=1,2,256 R=4,32,32 L=32,128,128 H=4,32,32 W=32,128,128",
    "smith_waterman": "S=20,20,20 Q=32,256,1000 P=8,256,20000 L=32,256,512",
    "qr": "B=4,64,1024 M=8,64,128 N=8,64,128",
    "lu": "B=4,64,1024 N=8,64,128",
    "trsm": "B=4,64,1024 N=8,64,128 R=8,64,128",
    "fft": "B=1,64,16384",
    "heat": "N=32,512,4096 M=32,512,4096 steps=4,16,16",
    "iir": "C=4,64,1024 N=64,4096,16384",
    "blas/axpy": "N=64,262144,16777216",
    "blas/dot": "N=64,262144,16777216",
    "blas/gemv": "M=16,512,4096 N=16,512,4096",
    "blas/syrk": "N=16,256,2048 K=16,256,2048",
}

# Values as real data has them. Other scores would overflow narrow lanes, and other qualities would
# give negative chances, and either has a plane run twice.
REAL_RANGES = {"score": (-6, 3), "read": (0, 4), "haplotype": (0, 4), "quality": (10, 41)}
REAL_RANGES |= {"insertion": (30, 46), "deletion": (30, 46), "gap": (10, 11)}

# Below this, a result is the logarithm of a subnormal sum, whose few bits follow the schedule.
LEAST_EXACT = {"pairhmm": -(126 + 120) * math.log10(2)}

# Shapes for an export without sizes, with some between those that it is scheduled for.
LOPSIDED = {
    "gemm": "M=1,2048,1,4,20,2000,2000,100000,8 K=2048,2048,1000000,2000,1000,2000,1,16,100000 "
    "N=2048,1,1,2000,1000,3,2000,16,8",
    "smith_waterman": "S=20,20,20,20,20,4 Q=2000,1000,500,10,300,100 P=1,6,24,5000,5000,1 "
    "L=2000,1000,500,300,10,50000",
    "qr": "B=1,1,2000,500 M=256,5000,8,40 N=256,8,8,6",
    "iir": "C=1,5,12,100000,500000 N=2000000,400001,100000,12,4",
    "blas/gemv": "M=1,100000,500000 N=2000000,20,3",
}

# Its arguments are those of sx_run.
LOOPS = """
#include "kernel.h"
#include "systolix.h"

int repeat_exported(long times, SxKernel *kernel, SxArgument *a, int count, void *queue)
{
    int status = 0;
    while (!status && times--)
        status = CALL;
    return status;
}

int repeat_library(long times, SxKernel *kernel, SxArgument *a, int count, void *queue)
{
    static SxError error;
    int status = 0;
    while (!status && times--)
        status = sx_run(kernel, a, count, queue, &error);
    return status;
}
"""


def sizes_in(row: str, *columns: int) -> str:
    lists = (word.split("=") for word in row.split())
    return " ".join(
        f"{name}={','.join(values.split(',')[c] for c in columns)}" for name, values in lists
    )


def draw_sizes(row: str, last: int, seed: str) -> str:
    """Each size is drawn by itself, up to twice its large value. The first half are round."""
    generator, words = random.Random(seed), []
    for name, values in (word.split("=") for word in row.split()):
        small, large = (int(values.split(",")[column]) for column in (0, last))
        drawn = [small * (2 * large / small) ** generator.random() ** 0.6 for _ in range(DRAWS)]
        drawn[: DRAWS // 2] = (2 ** round(math.log2(x)) for x in drawn[: DRAWS // 2])
        words.append(f"{name}={','.join(str(round(x) if small < large else small) for x in drawn)}")
    return " ".join(words)


def build_loops(exported: Any, sizes: str) -> ctypes.CDLL:
    words = [
        f"a[{i}].tensor->data" if extents else f"a[{i}].{'re' if 'f' in type_name else 'bits'}"
        for i, (_, _, type_name, extents, *_) in enumerate(exported.declared)
    ]
    words += [str(read_sizes(sizes)[name]) for name in exported.size_names]
    words += ["queue"] * (exported.target != "c")
    path = exported.folder / f"{sizes}.so"
    libraries = exported.folder / "kernel.so", ROOT / "build/lib/libsystolix.so"
    options = ["-O2", "-fPIC", "-shared", "-I", exported.folder, "-I", ROOT / "include"]
    source = LOOPS.replace("CALL", f"{exported.function}({', '.join(words)})")
    call("cc", *options, "-o", path, "-xc", "-", "-xnone", *libraries, input=source)
    return ctypes.CDLL(str(path))


def queue_for(buffer: c_void_p) -> c_void_p:
    """An OpenCL queue in the context that the library has made."""
    cl, context, device = ctypes.CDLL("libOpenCL.so.1"), c_void_p(), c_void_p()
    mem_context, context_devices = 0x1106, 0x1081
    cl.clGetMemObjectInfo(buffer, mem_context, c_size_t(8), byref(context), None)
    cl.clGetContextInfo(context, context_devices, c_size_t(8), byref(device), None)
    cl.clCreateCommandQueue.restype = c_void_p
    return c_void_p(cl.clCreateCommandQueue(context, device, c_size_t(0), None))


class Case:
    """An exported kernel and the library's, with tensors on the device."""

    def __init__(self, library: Library, exported: Any, sizes: str) -> None:
        self.library, self.exported = library, exported
        self.name = f"{exported.spec.stem} {sizes}"
        self.arrays = exported.draw(f"{sizes} {SCALARS}", outputs=True)
        for name in REAL_RANGES.keys() & self.arrays.keys():
            array = self.arrays[name]
            array[...] = np.random.default_rng(len(name)).integers(*REAL_RANGES[name], array.shape)
        self.memories = {name: c_void_p() for name, x in self.arrays.items() if x.ndim}
        self.arguments = (Argument * len(self.arrays))(*map(self.place, self.arrays))
        self.kernel = library.compile(str(exported.spec))
        some_memory = next(iter(self.memories.values()))
        self.queue = queue_for(some_memory) if exported.target == "opencl" else None
        self.loops = build_loops(exported, sizes)

    def place(self, name: str) -> Argument:
        array, type_name = self.arrays[name], self.exported.types[name]
        if not array.ndim:
            return argument_of(array.item())
        tensor = torch.from_numpy(to_bytes(array, type_name))
        argument = argument_of(tensor.view(torch.bfloat16) if type_name == "bf16" else tensor)
        memory, size = self.memories[name], c_size_t(tensor.nbytes)
        self.library.call("sx_alloc", self.library.device, size, byref(memory))
        self.library.call("sx_upload", self.library.device, memory, address(tensor), size, None)
        described = argument.tensor.contents
        described.data = memory.value
        described.device_type = {"c": 1, "cuda": 2, "opencl": 4}[self.exported.target]
        return argument

    def seconds(self, loop: Callable[..., int], times: int) -> float:
        queue = self.queue if loop is self.loops.repeat_exported else None
        start = time.perf_counter()
        if loop(c_long(times), self.kernel, self.arguments, len(self.arguments), queue):
            raise RuntimeError(f"{self.name} failed")
        self.library.call("sx_wait", self.library.device, queue)
        return (time.perf_counter() - start) / times

    def last_output(self, loop: Callable[..., int]) -> Any:
        self.seconds(loop, 1)
        name, device = list(self.arrays)[-1], self.library.device
        found = np.copy(to_bytes(self.arrays[name], self.exported.types[name]))
        span = address(torch.from_numpy(found)), self.memories[name], c_size_t(found.nbytes)
        self.library.call("sx_download", device, *span, None)
        return from_bytes(found, self.exported.types[name])

    def check(self) -> None:
        """The export goes first, while the output holds random numbers."""
        found, expected = map(
            self.last_output, (self.loops.repeat_exported, self.loops.repeat_library)
        )
        if least := LEAST_EXACT.get(self.exported.spec.stem):
            found, expected = np.maximum(found, least), np.maximum(expected, least)
        assert_agrees(found, expected, self.exported.declared[-1][2], self.name)

    def measure(self) -> float:
        """Each side has threads of its own, so it gets a burst of calls in each round."""
        loops = self.loops.repeat_exported, self.loops.repeat_library
        times = 1
        while times * self.seconds(loops[1], times) < BURST_SECONDS:
            times *= 2
        rounds = [[self.seconds(loop, times) for loop in loops] for _ in range(ROUNDS)]
        exported, usual = (1e6 * statistics.median(side) for side in zip(*rounds, strict=True))
        ratio = statistics.median(usual / exported for exported, usual in rounds)
        print(f"{ratio:5.2f}x {exported:10.2f} us | library {usual:10.2f} | {self.name}")
        return ratio


def is_allowed(exported: Any, sizes: str) -> bool:
    """Drawn sizes may fail the kernel's requirements."""
    command = [ROOT / "build/bin/systolix", "explain", exported.spec, *sizes.split()]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def address(tensor: torch.Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", help="cpu, cuda, or opencl and perhaps which, as in opencl:1")
    parser.add_argument("pattern", nargs="?", default="", help="run the examples that match")
    parser.add_argument("--gpu", action="store_true", help="take a GPU's sizes on opencl too")
    parser.add_argument("--no-sizes", action="store_true", help="export without naming the sizes")
    parser.add_argument("--lopsided", action="store_true", help="the same, at lopsided sizes")
    parser.add_argument("--random", metavar="SEED", help="the same, at sizes drawn from a seed")
    options = parser.parse_args()
    target = TARGETS[options.device.partition(":")[0]]
    usual_columns = 0, 2 if options.gpu or target == "cuda" else 1
    table = LOPSIDED if options.lopsided else EXAMPLES
    examples = [example for example in table if re.search(options.pattern, example)]
    library = Library(options.device)

    def prepare(example: str) -> list[Case]:
        row = table[example]
        if options.random:
            row = draw_sizes(row, usual_columns[1], options.random + example)
        takes_all = options.lopsided or options.random
        columns = range(row.split()[0].count(",") + 1) if takes_all else usual_columns
        sizes = "" if options.no_sizes or takes_all else sizes_in(row, *columns)
        sizes += f" --device {options.device}" * (target == "opencl")
        exported = Exported(Path(scratch, example), ROOT / f"examples/{example}.ure", target, sizes)
        calls = (sizes_in(row, column) for column in columns)
        cases = [Case(library, exported, each) for each in calls if is_allowed(exported, each)]
        for case in cases:
            case.check()
        return cases

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        cases = [case for own in list(pool.map(prepare, examples)) for case in own]
    ratios = [case.measure() for case in cases]
    print(f"{statistics.geometric_mean(ratios):5.2f}x geometric mean,", end=" ")
    print(f"and {sum(ratio >= LEAST_RATIO for ratio in ratios)} of {len(ratios)} within 5%")
    return min(ratios) < LEAST_RATIO


if __name__ == "__main__":
    sys.exit(int(main()))
