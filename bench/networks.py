"""Transforms, sorts and scans on an NVIDIA GPU. T/s is the terabytes read and written a second."""

import sys
from collections.abc import Callable
from functools import partial

import torch
from harness import Problem, Workload, main

BYTES = 512 << 20
PRIME = 12289
Transform = Callable[[torch.Tensor], torch.Tensor]


def rows(stages: int, dtype: torch.dtype) -> torch.Tensor:
    shape = (BYTES // dtype.itemsize >> stages, 1 << stages)
    if dtype == torch.int32:
        return torch.randint(1 << 30, shape, dtype=dtype, device="cuda")
    return torch.randn(shape, dtype=dtype, device="cuda")


def problem(
    spec: str, x: torch.Tensor, reference: Transform, peer: Transform | None = None, *defines: str
) -> Problem:
    """Without a peer, a copy of the same bytes stands beside it."""
    y = torch.empty_like(x)
    return Problem(
        spec,
        [x, y],
        2.0 * x.nbytes,
        peer=(lambda: peer(x)) if peer else (lambda: y.copy_(x)),
        reference=lambda: reference(x.to(torch.complex128 if x.is_complex() else torch.float64)),
        tolerance={torch.int32: 0, torch.complex128: 1e-14}.get(x.dtype, 5e-6),
        defines=[f"STAGES={x.shape[1].bit_length() - 1}", *defines],
    )


def fft(stages: int) -> Problem:
    return problem("examples/fft.ure", rows(stages, torch.complex64), torch.fft.fft, torch.fft.fft)


def inverse_fft(dtype: torch.dtype, *defines: str) -> Problem:
    """The peer leaves out the scaling, which would cost it a second pass."""
    unscaled = partial(torch.fft.ifft, norm="forward")
    spec = "bench/kernels/inverse_fft.ure"
    return problem(spec, rows(10, dtype), torch.fft.ifft, unscaled, *defines)


def butterflies(x: torch.Tensor, span: int) -> tuple[torch.Tensor, ...]:
    return tuple(x.view(len(x), -1, 2, span).unbind(2))


def hadamard(x: torch.Tensor) -> torch.Tensor:
    for stage in range(x.shape[1].bit_length() - 1):
        low, high = butterflies(x, 1 << stage)
        x = torch.stack([low + high, low - high], 2).view(x.shape)
    return x / x.shape[1] ** 0.5


def haar(x: torch.Tensor) -> torch.Tensor:
    if x.shape[1] == 1:
        return x
    even, odd = x[:, 0::2] * 0.5**0.5, x[:, 1::2] * 0.5**0.5
    return torch.cat([haar(even + odd), even - odd], 1)


def ntt() -> Problem:
    roots = torch.tensor([pow(49, k, PRIME) for k in range(1024)], dtype=torch.int32, device="cuda")

    def reference(x: torch.Tensor) -> torch.Tensor:
        x = x % PRIME
        for stage in range(10):
            low, high = butterflies(x, 512 >> stage)
            turned = (low - high) * roots[: 512 : 1 << stage]
            x = torch.stack([low + high, turned], 2).view(x.shape) % PRIME
        return x

    made = problem("bench/kernels/ntt.ure", rows(10, torch.int32), reference)
    made.tensors.insert(1, roots)
    made.tensors = [tensor.view(torch.uint32) for tensor in made.tensors]
    return made


def other(
    name: str, stages: int, dtype: torch.dtype, reference: Transform, peer: Transform | None = None
) -> Callable[[], Problem]:
    return lambda: problem(f"bench/kernels/{name}.ure", rows(stages, dtype), reference, peer)


def sort(x: torch.Tensor) -> torch.Tensor:
    return x.sort().values


def scan(x: torch.Tensor) -> torch.Tensor:
    return x.cumsum(1)


WORKLOADS = [
    Workload("FFT 65536 x 1024", "cuFFT", partial(fft, 10), 0.7, 1),
    *(
        Workload(f"FFT of 2^{stages}", "cuFFT", partial(fft, stages))
        for stages in (4, 5, 6, 7, 8, 9, 11, 12, 13, 14, 16, 20, 24)
    ),
    Workload("inverse FFT, bit reversal", "cuFFT", partial(inverse_fft, torch.complex64)),
    Workload(
        "the same in c128", "cuFFT", partial(inverse_fft, torch.complex128, "R=f64", "C=c128")
    ),
    Workload("Walsh-Hadamard 1024", "copy", other("hadamard", 10, torch.float32, hadamard)),
    Workload("Walsh-Hadamard 2^14", "copy", other("hadamard", 14, torch.float32, hadamard)),
    Workload("number-theoretic 1024", "copy", ntt),
    Workload("Haar 1024", "copy", other("haar", 10, torch.float32, haar)),
    Workload("bitonic sort 1024", "sort", other("bitonic", 10, torch.int32, sort, sort)),
    Workload("doubling scan 1024", "cumsum", other("doubling_scan", 10, torch.float32, scan, scan)),
]

if __name__ == "__main__":
    sys.exit(main(WORKLOADS, __doc__))
