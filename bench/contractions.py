"""Contractions on an NVIDIA GPU, beside cuBLAS and cuDNN as PyTorch calls them."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from harness import Problem, Workload, main
from library import Library
from torch.nn.functional import conv2d

# Relative to the largest result. One TF32 product would be 100 times the f32 figure.
TOLERANCES = {torch.float64: 1e-14, torch.float32: 2e-6, torch.float16: 1e-3, torch.bfloat16: 8e-3}
TYPE_NAMES = {
    torch.float64: "f64",
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
}


def gaussian(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def gemm(
    m: int, n: int, k: int, dtype: torch.dtype = torch.float32, spec: str = "examples/gemm.ure"
) -> Problem:
    a, b, c = gaussian(m, k, dtype=dtype), gaussian(k, n, dtype=dtype), gaussian(m, n, dtype=dtype)
    return Problem(
        spec,
        [a, b, c],
        2.0 * m * n * k,
        peer=lambda: torch.mm(a, b, out=c),
        reference=lambda: a.double() @ b.double(),
        tolerance=TOLERANCES[dtype],
        defines=[] if dtype == torch.float32 else [f"T={TYPE_NAMES[dtype]}"],
    )


def batched_gemm(batch: int, m: int, n: int, k: int) -> Problem:
    a, b, c = gaussian(batch, m, k), gaussian(batch, k, n), gaussian(batch, m, n)
    return Problem(
        "bench/kernels/batched_gemm.ure",
        [a, b, c],
        2.0 * batch * m * n * k,
        peer=lambda: torch.bmm(a, b, out=c),
        reference=lambda: a.double() @ b.double(),
        tolerance=TOLERANCES[torch.float32],
    )


def linear(m: int, n: int, k: int) -> Problem:
    """The peer does the product alone."""
    x, w, y = (gaussian(*shape, dtype=torch.bfloat16) for shape in ((m, k), (n, k), (m, n)))
    bias = gaussian(n)
    return Problem(
        "examples/gemm_bf16.ure",
        [x, w, bias, y],
        2.0 * m * n * k,
        peer=lambda: torch.mm(x, w.T, out=y),
        reference=lambda: (x.double() @ w.double().T + bias).relu(),
        tolerance=TOLERANCES[torch.bfloat16],
    )


def gemm_i8(m: int, n: int, k: int) -> Problem:
    a, b = (torch.randint(-128, 128, (rows, k), dtype=torch.int8, device="cuda") for rows in (m, n))
    c = torch.empty(m, n, dtype=torch.int32, device="cuda")
    return Problem(
        "bench/kernels/gemm_i8.ure",
        [a, b, c],
        2.0 * m * n * k,
        peer=lambda: torch._int_mm(a, b.T, out=c),
        reference=lambda: a.double() @ b.double().T,
        tolerance=0,
    )


def conv(batch: int, channels: tuple[int, int], side: int, window: int, stride: int = 1) -> Problem:
    """Padded so that the output has the input's side over the stride."""
    image = gaussian(batch, channels[0], side, side)
    weights = gaussian(channels[1], channels[0], window, window)
    apply = partial(conv2d, stride=stride, padding=window // 2)
    output = apply(image, weights)
    return Problem(
        "examples/conv.ure",
        [image, weights, output],
        2.0 * output.numel() * weights[0].numel(),
        peer=lambda: apply(image, weights),
        reference=lambda: apply(image.double(), weights.double()),
        tolerance=TOLERANCES[torch.float32],
        defines=[f"PAD={window // 2}", f"STRIDE={stride}"],
    )


def capsule(batch: int) -> Problem:
    """The peer convolves tensors whose pose matrices are already folded into batch and channels."""
    poses, weights = gaussian(batch, 32, 15, 15, 4, 4), gaussian(32, 32, 3, 3, 4, 4)
    output = gaussian(batch, 32, 7, 7, 4, 4)
    image = poses.permute(0, 4, 1, 5, 2, 3).reshape(batch * 4, 128, 15, 15)
    filters = weights.permute(0, 5, 1, 4, 2, 3).reshape(128, 128, 3, 3)

    def reference() -> torch.Tensor:
        folded = conv2d(image.double(), filters.double(), stride=2)
        return folded.reshape(batch, 4, 32, 4, 7, 7).permute(0, 2, 4, 5, 1, 3)

    return Problem(
        "examples/capsule.ure",
        [poses, weights, output],
        2.0 * output.numel() * 32 * 3 * 3 * 4,
        peer=lambda: conv2d(image, filters, stride=2),
        reference=reference,
        tolerance=TOLERANCES[torch.float32],
    )


def beside_gemm(
    name: str, inputs: list[torch.Tensor], compute: Callable[..., torch.Tensor], products: int
) -> Problem:
    """A contraction whose peer is our own square GEMM of as many products."""
    side = 4 * round(products ** (1 / 3) / 4)
    same_size = gemm(side, side, side)
    return Problem(
        f"bench/kernels/{name}.ure",
        [*inputs, compute(*inputs).contiguous()],
        2.0 * products,
        peer=Library("cuda").bind(same_size.spec, same_size.tensors),
        reference=lambda: compute(*(tensor.double() for tensor in inputs)),
        tolerance=TOLERANCES[torch.float32],
    )


def dilated_nhwc() -> Problem:
    def compute(image: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        planes = conv2d(image.permute(0, 3, 1, 2), weights.permute(3, 2, 0, 1), dilation=2)
        return planes.permute(0, 2, 3, 1).relu()

    inputs = [gaussian(24, 44, 52, 192), gaussian(3, 3, 192, 384)]
    return beside_gemm("dilated_nhwc", inputs, compute, 24 * 40 * 48 * 384 * 9 * 192)


def grouped_conv() -> Problem:
    def compute(image: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        planes = conv2d(image.flatten(1, 2), weights.flatten(0, 1), groups=4)
        return planes.unflatten(1, (4, 128))

    inputs = [gaussian(20, 4, 96, 36, 36), gaussian(4, 128, 96, 5, 5)]
    return beside_gemm("grouped_conv", inputs, compute, 4 * 20 * 32 * 32 * 128 * 25 * 96)


def batched_einsum() -> Problem:
    inputs = [gaussian(6, 40, 1500, 48), gaussian(48, 6, 1100, 40)]
    compute = partial(torch.einsum, "bpiq,qbjp->jbi")
    return beside_gemm("batched_einsum", inputs, compute, 6 * 1500 * 1100 * 40 * 48)


def as_ampere(make: Callable[[], Problem]) -> Problem:
    return replace(make(), arch="sm_80")


SYSTOLIC = "examples/gemm_systolic.ure"
ODD = (4097, 4099, 4093)

WORKLOADS = [
    Workload("f32 gemm 8192^3", "cuBLAS", partial(gemm, 8192, 8192, 8192), 3.3, 4.5),
    Workload("f32 gemm 4096^3", "cuBLAS", partial(gemm, 4096, 4096, 4096), 3.3, 4.5),
    Workload(
        "f32 gemm 4096^3, systolic",
        "cuBLAS",
        partial(gemm, 4096, 4096, 4096, spec=SYSTOLIC),
        3.3,
        4.5,
    ),
    Workload("f32 gemm 4097x4099x4093", "cuBLAS", partial(gemm, *ODD), 2.7, 3.5),
    Workload("f32 gemm 2048^3", "cuBLAS", partial(gemm, 2048, 2048, 2048), 2.7, 3.5),
    Workload("f32 gemm 1024^3", "cuBLAS", partial(gemm, 1024, 1024, 1024), 1.5, 2.5),
    Workload("f32 gemm 512^3", "cuBLAS", partial(gemm, 512, 512, 512), 1, 2),
    Workload("f32 gemm 81920x128x2400", "cuBLAS", partial(gemm, 81920, 128, 2400)),
    Workload("f32 gemm 46080x384x1728", "cuBLAS", partial(gemm, 46080, 384, 1728)),
    Workload("f32 gemm 128x128x100000", "cuBLAS", partial(gemm, 128, 128, 100000)),
    Workload("f32 gemm 64 x 256^3", "cuBLAS", partial(batched_gemm, 64, 256, 256, 256)),
    Workload(
        "f32 gemm 4096^3, as sm_80",
        "cuBLAS",
        partial(as_ampere, partial(gemm, 4096, 4096, 4096)),
        1.7,
        1.7,
    ),
    Workload("bf16 linear 4096^3", "cuBLAS", partial(linear, 4096, 4096, 4096), 0.85, 1.05),
    Workload("bf16 linear 4097x4099x4093", "cuBLAS", partial(linear, *ODD), 2, 4),
    Workload("f16 gemm 4096^3", "cuBLAS", partial(gemm, 4096, 4096, 4096, torch.float16)),
    Workload("i8 gemm 4096^3", "cuBLAS", partial(gemm_i8, 4096, 4096, 4096)),
    Workload("f64 gemm 4096^3", "cuBLAS", partial(gemm, 4096, 4096, 4096, torch.float64), 0.8, 1),
    Workload("conv 3x3 256>256, 4x64x64", "cuDNN", partial(conv, 4, (256, 256), 64, 3), 2.5, 4),
    Workload("conv 3x3 256>256, 64x56x56", "cuDNN", partial(conv, 64, (256, 256), 56, 3), 2.5, 4),
    Workload("conv 7x7/2 3>64, 64x224x224", "cuDNN", partial(conv, 64, (3, 64), 224, 7, 2)),
    Workload("capsule, batch 256", "cuDNN", partial(capsule, 256), 2, 3.5),
    Workload("capsule, batch 4096", "cuDNN", partial(capsule, 4096), 2, 3.5),
    Workload("dilated NHWC conv with ReLU", "our gemm", dilated_nhwc, 0.7, 1),
    Workload("grouped 5x5 conv", "our gemm", grouped_conv, 0.7, 1),
    Workload("einsum bpiq,qbjp->jbi", "our gemm", batched_einsum, 0.7, 1),
]

if __name__ == "__main__":
    sys.exit(main(WORKLOADS, __doc__))
