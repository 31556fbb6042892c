"""Times kernels that are bound by memory beside a device copy of the same bytes.

The rates are terabytes a second, counting each input and output once.
"""

import sys
from collections.abc import Callable
from functools import partial

import torch
from harness import Problem, Workload, main
from torch import Tensor, bfloat16, float32

TYPE_NAMES = {float32: "f32", bfloat16: "bf16", torch.float64: "f64", torch.int32: "i32"}
K = 1 << 10
M = 1 << 20

Reference = Callable[..., Tensor]


def normal(*shape: int, dtype: torch.dtype = float32) -> Tensor:
    scale = 1 if dtype.is_floating_point else 100
    return (scale * torch.randn(shape, device="cuda")).to(dtype)


def problem(
    name: str, inputs: list[Tensor], shape: tuple[int, ...], reference: Reference
) -> Problem:
    """The reference takes the inputs in float64."""
    dtype = inputs[0].dtype
    tensors = [*inputs, torch.empty(shape, dtype=dtype, device="cuda")]
    return with_copy(
        Problem(
            spec=f"bench/kernels/streaming/{name}.ure",
            tensors=tensors,
            operations=sum(tensor.nbytes for tensor in tensors),
            peer=lambda: None,
            reference=lambda: reference(*(tensor.double() for tensor in inputs)),
            tolerance=1e-2 if dtype == bfloat16 else 1e-5,
            defines=[f"T={TYPE_NAMES[dtype]}"],
        )
    )


def with_copy(made: Problem) -> Problem:
    source = normal(int(made.operations) // 8)
    made.peer = partial(torch.empty_like(source).copy_, source)
    return made


def axpy(n: int) -> Problem:
    return problem("axpy", [normal(n), normal(n)], (n,), lambda x, y: 2 * x + y)


def bias_relu(m: int, n: int, dtype: torch.dtype = float32) -> Problem:
    inputs = [normal(m, n, dtype=dtype), normal(n, dtype=dtype)]
    return problem("bias_relu", inputs, (m, n), lambda x, b: (x + b).relu())


def laplace(m: int, n: int) -> Problem:
    def reference(x: Tensor) -> Tensor:
        p = torch.nn.functional.pad(x, (1, 1, 1, 1))
        return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * x

    return problem("laplace", [normal(m, n)], (m, n), reference)


def transpose(b: int, m: int, n: int, dtype: torch.dtype = float32) -> Problem:
    return problem("transpose", [normal(b, m, n, dtype=dtype)], (b, n, m), lambda x: x.mT)


def dot(n: int) -> Problem:
    inputs = [normal(n).abs(), normal(n).abs()]
    return problem("dot", inputs, (1,), lambda x, y: (x * y).sum())


def row_sums(m: int, n: int) -> Problem:
    return problem("row_sums", [normal(m, n)], (m,), lambda x: x.sum(1))


def column_maxima(m: int, n: int) -> Problem:
    return problem("column_maxima", [normal(m, n)], (n,), lambda x: x.amax(0))


def channel_energy(b: int, c: int, side: int) -> Problem:
    inputs = [normal(b, c, side, side)]
    return problem("channel_energy", inputs, (c,), lambda x: (x * x).sum((0, 2, 3)))


def gemv(m: int, n: int, dtype: torch.dtype = float32) -> Problem:
    inputs = [normal(m, n, dtype=dtype), normal(n, dtype=dtype)]
    return problem("gemv", inputs, (m,), lambda a, x: (a * x).sum(1))


def gemv_transposed(m: int, n: int, dtype: torch.dtype = float32) -> Problem:
    inputs = [normal(m, n, dtype=dtype), normal(m, dtype=dtype)]
    return problem("gemv_transposed", inputs, (n,), lambda a, x: (a * x[:, None]).sum(0))


def trmv(n: int) -> Problem:
    made = problem("trmv", [normal(n, n), normal(n)], (n,), lambda a, x: (a.tril() * x).sum(1))
    made.operations /= 2
    return with_copy(made)


def softmax(m: int, n: int, dtype: torch.dtype = float32) -> Problem:
    return problem("softmax", [normal(m, n, dtype=dtype)], (m, n), lambda x: x.softmax(1))


def layer_norm(m: int, n: int, dtype: torch.dtype = float32) -> Problem:
    def reference(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        centred = x - x.mean(1, keepdim=True)
        return centred * ((centred * centred).mean(1, keepdim=True) + 1e-5).rsqrt() * gain + bias

    inputs = [normal(m, n, dtype=dtype), normal(n, dtype=dtype), normal(n, dtype=dtype)]
    return problem("layer_norm", inputs, (m, n), reference)


def delayed(x: Tensor, steps: int) -> Tensor:
    """Along the second dimension, with zeros in front."""
    result = torch.zeros_like(x)
    result[:, steps:] = x[:, : max(x.shape[1] - steps, 0)]
    return result


def first_order(a: Tensor, x: Tensor) -> Tensor:
    """Solves h[t] = a[t] h[t - 1] + x[t] by doubling."""
    for level in range((x.shape[1] - 1).bit_length()):
        a, x = a * delayed(a, 1 << level), a * delayed(x, 1 << level) + x
    return x


def prefix_sums(c: int, n: int, dtype: torch.dtype = float32) -> Problem:
    inputs = [normal(c, n, dtype=dtype)]
    return problem("prefix_sums", inputs, (c, n), lambda x: x.squeeze(0).cumsum(-1))


def running_max(c: int, n: int) -> Problem:
    def reference(x: Tensor) -> Tensor:
        for level in range((n - 1).bit_length()):
            x = x.maximum(delayed(x, 1 << level))
        return x

    return problem("running_max", [normal(c, n).abs()], (c, n), reference)


def gated(b: int, n: int, d: int) -> Problem:
    return problem("gated", [normal(b, n, d).sigmoid(), normal(b, n, d)], (b, n, d), first_order)


def returns(c: int, n: int) -> Problem:
    inputs = [normal(c, n).sigmoid(), normal(c, n)]
    return problem(
        "returns", inputs, (c, n), lambda g, r: first_order(g.flip(1), r.flip(1)).flip(1)
    )


def saturating(c: int, n: int) -> Problem:
    def reference(x: Tensor) -> Tensor:
        y = x
        for _ in range(24):  # Each round halves the error.
            y = (0.5 * delayed(y, 1) + x).clamp(-1, 1)
        return y

    return problem("saturating", [normal(c, n)], (c, n), reference)


def iir(c: int, n: int) -> Problem:
    """Resonators whose poles lie at a radius of 0.5 to 0.95."""
    radius = 0.5 + 0.45 * torch.rand(c, device="cuda")
    cosine = 1.8 * torch.rand(c, device="cuda") - 0.9
    taps = torch.stack([2 * radius * cosine, -radius * radius], 1)

    def reference(x: Tensor, a: Tensor) -> Tensor:
        # Each round multiplies the filter above and below, so as to square its poles.
        first, second = a[:, :1], a[:, 1:]
        for level in range(10):
            x = x + first * delayed(x, 1 << level) - second * delayed(x, 2 << level)
            first, second = first * first + 2 * second, -second * second
        return x

    made = problem("iir", [normal(c, n), taps], (c, n), reference)
    made.spec, made.defines = "examples/iir.ure", ()
    made.tensors.insert(2, 1.0)
    return made


CASES: list[tuple[Callable[..., Problem], list[tuple[int | torch.dtype, ...]]]] = [
    (axpy, [(64 * M,), (64 * M + 3,)]),
    (bias_relu, [(16 * K, 4 * K), (8191, 8193), (32 * K, 4 * K, bfloat16)]),
    (laplace, [(8 * K, 8 * K), (8191, 8193)]),
    (
        transpose,
        [(1, 8 * K, 8 * K), (1, 8191, 8193), (1, 16 * K, 8 * K, bfloat16), (64, 3, 256 * K)],
    ),
    (dot, [(64 * M,), (16 * M,), (4 * M,)]),
    (row_sums, [(8 * K, 8 * K), (2 * M, 32), (16, 4 * M)]),
    (column_maxima, [(8 * K, 8 * K), (M, 64), (64, M)]),
    (channel_energy, [(256, 64, 56)]),
    (gemv, [(8 * K, 8 * K), (4 * K, 4 * K), (8191, 8193), (16 * K, 8 * K, bfloat16)]),
    (gemv_transposed, [(8 * K, 8 * K), (8191, 8193), (16 * K, 8 * K, bfloat16)]),
    (trmv, [(16 * K,)]),
    (
        softmax,
        [
            (16 * K, 4 * K),
            (512 * K, 128),
            (2 * K, 32000),
            (1000, 70000),
            (512, 128 * K),
            (500, 151936),
            (256, 256000),
            (32 * K, 4 * K, bfloat16),
        ],
    ),
    (layer_norm, [(64 * K, 768), (400, 160000), (32 * K, 4 * K, bfloat16)]),
    (prefix_sums, [(1, 256 * M), (1, 64 * M, torch.int32), (4 * K, 16 * K), (M, 64)]),
    (running_max, [(16, 4 * M)]),
    (gated, [(8, 4 * K, 2 * K), (1, 512 * K, 64), (256, 256, K)]),
    (returns, [(64, 512 * K)]),
    (saturating, [(64 * K, K)]),
    (
        iir,
        [
            (1, 256 * M),
            (1, 64 * M),
            (1, 16 * M),
            (1, 4 * M),
            (64, M),
            (63, M + 1),
            (4 * K, 16 * K),
            (16 * K, 4 * K),
            (64 * K, K),
            (M, 64),
        ],
    ),
]

WORKLOADS = [
    Workload(
        f"{make.__name__} {' '.join(TYPE_NAMES.get(word, str(word)) for word in case)}",
        "copy",
        partial(make, *case),
        floor=0.8,
        target=0.95,
    )
    for make, cases in CASES
    for case in cases
]

if __name__ == "__main__":
    sys.exit(main(WORKLOADS, __doc__))
