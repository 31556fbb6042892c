"""Register tiles on an NVIDIA GPU: other semirings beside the instruction limit, and products."""

import sys
from dataclasses import replace
from functools import partial

import torch
from contractions import conv, gaussian, gemm
from harness import Problem, Workload, main

OLD_GPU = "sm_75"  # whose tensor cores are not used
TOLERANCE = 1e-5  # of a sum in the written order


def without_tensor_cores(make: partial[Problem]) -> partial[Problem]:
    return partial(lambda: replace(make(), arch=OLD_GPU, tolerance=TOLERANCE))


def complex_gemm(n: int) -> Problem:
    a, b, c = (gaussian(n, n, dtype=torch.complex64) for _ in range(3))
    return Problem(
        "examples/gemm.ure",
        [a, b, c],
        8.0 * n**3,
        peer=lambda: torch.mm(a, b, out=c),
        reference=lambda: a.to(torch.complex128) @ b.to(torch.complex128),
        tolerance=TOLERANCE,
        defines=["T=c64"],
    )


def min_plus(n: int, dtype: torch.dtype, name: str) -> Problem:
    """Counts terms. The peer is a product of as many, which takes half the issue slots."""
    a, b, c = ((1000 * gaussian(n, n)).to(dtype) for _ in range(3))
    return Problem(
        "bench/kernels/min_plus.ure",
        [a, b, c],
        n**3,
        peer=gemm(n, n, n).peer,
        reference=lambda: torch.cat([(x[:, :, None] + b).amin(1) for x in a.split(16)]).double(),
        tolerance=0,
        defines=[f"T={name}"],
    )


def triangle(name: str, n: int) -> Problem:
    """The peer does the full product, and is credited with half."""
    full = gemm(n, n, n)
    a, b, c = full.tensors
    if name == "syrk":
        tensors, reference = [a, c], lambda: (a.double() @ a.double().T).tril()
    else:
        tensors, reference = [a, b, c], lambda: a.double().tril() @ b.double()
    spec = f"bench/kernels/{name}.ure"
    return Problem(spec, tensors, n**3, full.peer, reference, TOLERANCE, arch=OLD_GPU)


WORKLOADS = [
    *(
        Workload(f"f32 gemm {n}^3", "cuBLAS", without_tensor_cores(partial(gemm, n, n, n)))
        for n in (4096, 4097, 1024, 512)
    ),
    Workload("c64 gemm 2048^3", "cuBLAS", partial(complex_gemm, 2048)),
    Workload("f32 min-plus 4096^3", "cuBLAS", partial(min_plus, 4096, torch.float32, "f32")),
    Workload("i32 min-plus 4096^3", "cuBLAS", partial(min_plus, 4096, torch.int32, "i32")),
    Workload("syrk 4096", "cuBLAS", partial(triangle, "syrk", 4096)),
    Workload("trmm 4096", "cuBLAS", partial(triangle, "trmm", 4096)),
    Workload(
        "conv 3x3 256>256, 16x56x56",
        "cuDNN",
        without_tensor_cores(partial(conv, 16, (256, 256), 56, 3)),
    ),
]

if __name__ == "__main__":
    sys.exit(main(WORKLOADS, __doc__))
