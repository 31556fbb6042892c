"""Contractions on the CPU, beside OpenBLAS and oneDNN.

Run it in a conda-forge environment with pytorch-cpu, libopenblas and onednn, and with
OPENBLAS_CORETYPE unset. PyTorch only holds the data and gives the references.
"""

import argparse
import ctypes
import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from harness import Problem, Workload, checked
from library import Library
from onednn import OneDnn, Step
from torch.nn.functional import conv2d

BLAS = ctypes.CDLL(f"{sys.prefix}/lib/libopenblas.so.0")
DNN = OneDnn(f"{sys.prefix}/lib/libdnnl.so")

# From cblas.h.
ROW_MAJOR, PLAIN, TRANSPOSED, LOWER, NON_UNIT, LEFT = 101, 111, 112, 122, 131, 141

TYPES = {  # ours, BLAS's, and the C type of a real part
    torch.float32: ("f32", "s", ctypes.c_float),
    torch.float64: ("f64", "d", ctypes.c_double),
    torch.complex64: ("c64", "c", ctypes.c_float),
    torch.complex128: ("c128", "z", ctypes.c_double),
}
TOLERANCE = 5e-6
BURST_SECONDS, SAMPLE_SECONDS = 0.04, 2e-4
SETTLE_SECONDS = 0.15  # until the other contender's idle threads have stopped spinning


def blas(name: str, dtype: torch.dtype, *arguments: int | float | torch.Tensor) -> partial[None]:
    """A tensor stands for its address and its leading dimension."""
    _, letter, real = TYPES[dtype]
    words: list[object] = [ROW_MAJOR]
    for argument in arguments:
        if isinstance(argument, torch.Tensor):
            words += [ctypes.c_void_p(argument.data_ptr()), max(argument.stride())]
        elif isinstance(argument, float):
            words.append((real * 2)(argument, 0) if dtype.is_complex else real(argument))
        else:
            words.append(argument)
    return partial(getattr(BLAS, f"cblas_{letter}{name}"), *words)


def in_turn(steps: Sequence[Step]) -> Step:
    return lambda: [step() for step in steps]


def wide(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def gemm(m: int, n: int, k: int, dtype: torch.dtype = torch.float32, turned: str = "") -> Problem:
    """`turned` names the operands that are transposed views."""
    a = torch.randn(k, m, dtype=dtype).T if "A" in turned else torch.randn(m, k, dtype=dtype)
    b = torch.randn(n, k, dtype=dtype).T if "B" in turned else torch.randn(k, n, dtype=dtype)
    c = torch.empty(m, n, dtype=dtype)
    forms = [TRANSPOSED if name in turned else PLAIN for name in "AB"]
    return Problem(
        "examples/gemm.ure",
        [a, b, c],
        (8.0 if dtype.is_complex else 2.0) * m * n * k,
        peer=blas("gemm", dtype, *forms, m, n, k, 1.0, a, b, 0.0, c),
        reference=lambda: wide(a) @ wide(b),
        tolerance=TOLERANCE,
        defines=[f"T={TYPES[dtype][0]}"],
    )


def small_gemm(n: int) -> Problem:
    """Each side is called through ctypes from a Python function."""
    problem = gemm(n, n, n)
    peer = problem.peer
    return replace(problem, peer=lambda: peer() != 0)


def linear(m: int, n: int, k: int, dtype: torch.dtype = torch.float32) -> Problem:
    """The peer's operands are f32 whatever ours are, and its epilogue is NumPy's."""
    x, w, y = (torch.randn(shape).to(dtype) for shape in ((m, k), (n, k), (m, n)))
    bias, singles = torch.randn(n), [x.float(), w.float(), y.float()]
    product = blas(
        "gemm", torch.float32, PLAIN, TRANSPOSED, m, n, k, 1.0, *singles[:2], 0.0, singles[2]
    )
    result, row = singles[2].numpy(), bias.numpy()
    return Problem(
        "bench/kernels/linear.ure" if dtype == torch.float32 else "examples/gemm_bf16.ure",
        [x, w, bias, y],
        2.0 * m * n * k,
        peer=lambda: (product(), result.__iadd__(row).clip(min=0, out=result), singles),
        reference=lambda: (wide(x) @ wide(w).T + bias).relu(),
        tolerance=max(TOLERANCE, torch.finfo(dtype).eps),
    )


def syrk(n: int) -> Problem:
    """Ours also writes zeros above the diagonal."""
    a, c = torch.randn(n, n), torch.empty(n, n)
    peer = blas("syrk", a.dtype, LOWER, PLAIN, n, n, 1.0, a, 0.0, c)
    return Problem(
        "bench/kernels/syrk.ure",
        [a, c],
        n**3,
        peer,
        lambda: (wide(a) @ wide(a).T).tril(),
        TOLERANCE,
    )


def trmm(n: int) -> Problem:
    """The peer works in place, so it starts with a copy."""
    a, b, c = torch.randn(n, n), torch.randn(n, n), torch.empty(n, n)
    product = blas("trmm", a.dtype, LEFT, LOWER, PLAIN, NON_UNIT, n, n, 1.0, a, c)
    peer = in_turn([partial(ctypes.memmove, c.data_ptr(), b.data_ptr(), b.nbytes), product])
    return Problem(
        "bench/kernels/trmm.ure", [a, b, c], n**3, peer, lambda: wide(a).tril() @ wide(b), TOLERANCE
    )


def convolve(images: torch.Tensor, weights: torch.Tensor, stride: int, pad: int) -> torch.Tensor:
    """One image at a time, or PyTorch calls OpenBLAS from several threads, which it warns of."""
    weights = wide(weights)
    return torch.stack([conv2d(wide(image), weights, None, stride, pad) for image in images])


def conv(batch: int, channels: tuple[int, int], side: int, window: int, stride: int = 1) -> Problem:
    image = torch.randn(batch, channels[0], side, side)
    weights = torch.randn(channels[1], channels[0], window, window)
    expected = convolve(image, weights, stride, window // 2)
    tensors = [image, weights, torch.empty(expected.shape)]
    return Problem(
        "examples/conv.ure",
        tensors,
        2.0 * expected.numel() * weights[0].numel(),
        peer=in_turn(DNN.convolution(tensors, stride, window // 2)),
        reference=lambda: expected,
        tolerance=TOLERANCE,
        defines=[f"PAD={window // 2}", f"STRIDE={stride}"],
    )


def capsule(batch: int, channels: tuple[int, int] = (32, 32), side: int = 15) -> Problem:
    """The peer folds the pose matrices into its batch and its channels, which it puts last."""
    (inputs, outputs), places = channels, (side - 1) // 2
    poses = torch.randn(batch, inputs, side, side, 4, 4)
    weights = torch.randn(outputs, inputs, 3, 3, 4, 4)
    output = torch.empty(batch, outputs, places, places, 4, 4)
    views = [poses.permute(0, 4, 2, 3, 1, 5), weights.permute(0, 5, 2, 3, 1, 4)]
    views.append(output.permute(0, 4, 2, 3, 1, 5))
    dense = [view.contiguous() for view in views]
    folded = [tensor.flatten(0, 1).flatten(3).permute(0, 3, 1, 2) for tensor in dense]
    steps = [
        *DNN.reorder(DNN.wrap(views[0]), DNN.wrap(dense[0])),
        *DNN.reorder(DNN.wrap(views[1]), DNN.wrap(dense[1])),
        *DNN.convolution(folded, 2, 0),
        *DNN.reorder(DNN.wrap(dense[2]), DNN.wrap(views[2])),
    ]

    def reference() -> torch.Tensor:
        planes = convolve(folded[0], folded[1], 2, 0)
        return planes.reshape(batch, 4, outputs, 4, places, places).permute(0, 2, 4, 5, 1, 3)

    operations = 2.0 * output.numel() * inputs * 3 * 3 * 4
    tensors = [poses, weights, output]
    return Problem(
        "examples/capsule.ure", tensors, operations, in_turn(steps), reference, TOLERANCE
    )


def with_blas(name: str, make: Callable[..., Problem], *goals: float) -> Workload:
    return Workload(name, "OpenBLAS", make, *goals)


def with_dnn(name: str, make: Callable[..., Problem]) -> Workload:
    return Workload(name, "oneDNN", make, 0.9, 1.5)


SKINNY = [(1, 4096, 4096), (8, 4096, 1024), (32, 2048, 2048), (4096, 4, 1024), (4096, 16, 1024)]
SKINNY += [(2048, 2048, 16), (64, 64, 16384)]
OTHER_TYPES = [torch.float64, torch.complex64, torch.complex128]

WORKLOADS = [
    *(with_blas(f"gemm {n}^3", partial(small_gemm, n), 1, 2) for n in (16, 32, 64)),
    with_blas("gemm 128^3", partial(gemm, 128, 128, 128)),
    *(with_blas(f"gemm {n}^3", partial(gemm, n, n, n), 0.9, 1) for n in (256, 512, 1024, 2048)),
    with_blas("gemm 1021x1031x1033", partial(gemm, 1021, 1031, 1033), 0.9, 1),
    *(
        with_blas(f"gemm 1024^3, {t} turned", partial(gemm, 1024, 1024, 1024, turned=t), 0.9, 1)
        for t in ("A", "B", "AB")
    ),
    *(with_blas(f"skinny {m}x{n}x{k}", partial(gemm, m, n, k), 1, 2) for m, n, k in SKINNY),
    *(with_blas(f"{TYPES[t][0]} 768^3", partial(gemm, 768, 768, 768, t)) for t in OTHER_TYPES),
    with_blas("linear 4x4096x1024", partial(linear, 4, 4096, 1024), 1, 2),
    with_blas("linear 64^3", partial(linear, 64, 64, 64), 1, 2),
    with_blas("linear 2048x1024x256", partial(linear, 2048, 1024, 256), 1, 2),
    with_blas("linear 1024^3, bf16", partial(linear, 1024, 1024, 1024, torch.bfloat16), 1, 2),
    with_blas("syrk 1536", partial(syrk, 1536)),
    with_blas("trmm 1536", partial(trmm, 1536)),
    with_dnn("conv 3x3 256>256, 1x64x64", partial(conv, 1, (256, 256), 64, 3)),
    with_dnn("conv 3x3 64>64, 8x56x56", partial(conv, 8, (64, 64), 56, 3)),
    with_dnn("conv 3x3 256>256, 8x14x14", partial(conv, 8, (256, 256), 14, 3)),
    with_dnn("conv 3x3/2 128>128, 8x56x56", partial(conv, 8, (128, 128), 56, 3, 2)),
    with_dnn("conv 1x1 256>64, 8x56x56", partial(conv, 8, (256, 64), 56, 1)),
    with_dnn("conv 7x7/2 3>64, 4x224x224", partial(conv, 4, (3, 64), 224, 7, 2)),
    with_dnn("capsule, batch 8", partial(capsule, 8)),
    with_dnn("capsule, batch 256", partial(capsule, 256)),
]


def burst(run: Step) -> list[float]:
    """Times short calls many at once."""
    time.sleep(SETTLE_SECONDS)
    run()
    samples: list[float] = []
    calls, end = 1, time.perf_counter() + BURST_SECONDS
    while len(samples) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(calls):
            run()
        samples.append((time.perf_counter() - start) / calls)
        calls = max(1, int(SAMPLE_SECONDS / min(samples)))
    return samples


def seconds_in_turn(contenders: Sequence[Step], rounds: int, quantile: float) -> list[float]:
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for run, samples in zip(contenders, times, strict=True):
            samples += burst(run)
    return [sorted(samples)[int(quantile * len(samples))] for samples in times]


def measure(library: Library, workload: Workload, rounds: int, quantile: float) -> bool:
    problem = workload.make()
    ours, peer = seconds_in_turn([checked(library, problem), problem.peer], rounds, quantile)
    goals = f"floor {workload.floor}, target {workload.target}" if workload.floor else ""
    print(
        f"{workload.name:30} {ours * 1e6:9.2f} us {problem.operations / ours / 1e9:6.1f} G/s | "
        f"{workload.peer_name:9} {problem.operations / peer / 1e9:6.1f} | "
        f"{peer / ours:5.2f}x  {goals}",
        flush=True,
    )
    return peer / ours >= (workload.floor or 0)


def main(
    workloads: Sequence[Workload], description: str | None, library: Library | None = None
) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("pattern", nargs="?", default="", help="run the workloads that match")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contender")
    parser.add_argument("--quantile", type=float, default=0.5, help="lower it on a busy machine")
    options = parser.parse_args()
    torch.manual_seed(0)
    BLAS.openblas_get_config.restype = ctypes.c_char_p
    print(BLAS.openblas_get_config().decode(), "|", BLAS.openblas_get_num_threads(), "threads")

    library = library or Library("cpu")
    chosen = [workload for workload in workloads if re.search(options.pattern, workload.name)]
    missed = [w.name for w in chosen if not measure(library, w, options.rounds, options.quantile)]
    print(*(f"{name}: below its floor" for name in missed), sep="\n")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(WORKLOADS, __doc__))
