"""Times exported kernels beside the library's run-time path, on the cpu or on cuda."""

import argparse
import ctypes
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from harness import median_seconds
from library import ROOT, Library

CPU_ROUNDS = 15
CPU_BURST_SECONDS = 0.01
LEAST_RATIO = 0.95


@dataclass
class Case:
    kernel: str
    sizes: dict[str, int]  # in the order of the exported function

    @property
    def name(self) -> str:
        return "_".join([self.kernel, *map(str, self.sizes.values())])


def gemm(m: int, k: int, n: int) -> Case:
    return Case("gemm", {"M": m, "K": k, "N": n})


def pairhmm(regions: int) -> Case:
    return Case("pairhmm", {"G": regions, "R": 32, "L": 128, "H": 32, "W": 128})


def qr(batch: int, side: int) -> Case:
    return Case("qr", {"B": batch, "M": side, "N": side})


CASES = {
    "cpu": [
        *(gemm(1024, 1024, 1024), gemm(255, 257, 253), gemm(32, 32, 32)),
        *(pairhmm(2), qr(64, 64), Case("fft", {"B": 16})),
    ],
    "cuda": [gemm(4096, 4096, 4096), gemm(4097, 4099, 4093), gemm(512, 512, 512), pairhmm(256)],
}


def make_tensors(case: Case) -> tuple[list[torch.Tensor], list[tuple[int, ...]]]:
    """The inputs, and the shapes of the outputs."""
    if case.kernel == "gemm":
        m, k, n = case.sizes.values()
        return [torch.randn(m, k), torch.randn(k, n)], [(m, n)]
    if case.kernel == "fft":
        return [torch.randn(case.sizes["B"], 1024, dtype=torch.complex64)], [
            (case.sizes["B"], 1024)
        ]
    if case.kernel == "qr":
        batch, side, _ = case.sizes.values()
        return [torch.randn(batch, side, side) + side * torch.eye(side)], [(batch, side, side)] * 2
    regions, reads, length, haplotypes, width = case.sizes.values()
    genome = torch.tensor(list(b"ACGT"), dtype=torch.uint8)[torch.randint(4, (regions, 1, width))]
    scores = [torch.randint(10, 40, (regions, reads, length), dtype=torch.uint8) for _ in range(4)]
    return [
        genome[..., :length].repeat(1, reads, 1),
        *scores,
        torch.full((regions, reads), length, dtype=torch.int32),
        genome.repeat(1, haplotypes, 1),
        torch.full((regions, haplotypes), width, dtype=torch.int32),
    ], [(regions, reads, haplotypes)]


def export(case: Case, device: str) -> Path:
    """Compiles it by the command in its header, unless the same source has been compiled."""
    folder = ROOT / "build" / "exports" / device / case.name
    source = folder / f"{case.kernel}{'.cu' if device == 'cuda' else '.c'}"
    before = source.read_text() if source.exists() else ""
    sizes = [f"{name}={size}" for name, size in case.sizes.items()]
    command = [ROOT / "build/bin/systolix", "build", ROOT / f"examples/{case.kernel}.ure"]
    options = ["--device", device, "-o", str(folder)]
    subprocess.run([*map(str, command), *sizes, *options], check=True, stdout=subprocess.DEVNULL)
    library = folder / "kernel.so"
    if source.read_text() != before or not library.exists():
        (words,) = re.findall(r"//     (.* \.\.\. .*)", source.with_suffix(".h").read_text())
        shared = f"{'-Xcompiler' if device == 'cuda' else ''} -fPIC -shared -o {library.name}"
        subprocess.run(words.replace("...", shared).split(), cwd=folder, check=True)
    return library


def cpu_seconds(*contenders: Callable[[], object]) -> list[float]:
    """Each has threads of its own, so it gets a burst of calls in each round."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(CPU_ROUNDS):
        for run, seconds in zip(contenders, times, strict=True):
            end = time.perf_counter() + CPU_BURST_SECONDS
            while (start := time.perf_counter()) < end:
                run()
                seconds.append(time.perf_counter() - start)
    return [statistics.median(seconds) for seconds in times]


def measure(library: Library, case: Case, device: str, path: Path) -> float:
    inputs, shapes = make_tensors(case)
    inputs = [tensor.to(device) for tensor in inputs]
    dtype = torch.complex64 if inputs[0].is_complex() else torch.float32
    outputs = [torch.full(shape, float("nan"), dtype=dtype, device=device) for shape in shapes]
    run_library = library.bind(f"examples/{case.kernel}.ure", [*inputs, *outputs])
    function = getattr(ctypes.CDLL(str(path)), case.kernel)
    arguments = [
        *(ctypes.c_void_p(tensor.data_ptr()) for tensor in (*inputs, *outputs)),
        *map(ctypes.c_int64, case.sizes.values()),
        *([None] if device == "cuda" else []),
    ]

    def run_exported() -> None:
        if function(*arguments) != 0:
            raise RuntimeError(f"{case.name} failed")

    run_exported()
    results = [output.clone() for output in outputs]
    run_library()
    for result, expected in zip(results, outputs, strict=True):
        torch.testing.assert_close(result, expected, rtol=1e-5, atol=1e-4)
    timer = median_seconds if device == "cuda" else cpu_seconds
    exported, usual = timer(run_exported, run_library)
    ratio = usual / exported
    print(f"{case.name:28} {exported * 1e6:9.1f} us | library {usual * 1e6:9.1f} | {ratio:.2f}x")
    return ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=CASES)
    device = parser.parse_args().device
    torch.manual_seed(0)
    torch.set_num_threads(1)  # or its idle threads spin beside ours
    with ThreadPoolExecutor() as pool:
        paths = list(pool.map(lambda case: export(case, device), CASES[device]))
    library = Library(device)
    pairs = zip(CASES[device], paths, strict=True)
    return min(measure(library, case, device, path) for case, path in pairs) < LEAST_RATIO


if __name__ == "__main__":
    sys.exit(int(main()))
