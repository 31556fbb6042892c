"""What sweep.py knows of each example: how to draw its sizes, and how PyTorch does its job."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from harness import Problem
from torch import Tensor
from torch.nn.functional import conv2d, linear

Sizes = dict[str, int]
ALPHA, BETA = 0.75, 0.5
TOLERANCE = 1e-4


@dataclass
class Example:
    # From four numbers: a batch or a long side, then three sides, of which the first may be tiny.
    sizes: Callable[[int, int, int, int], Sizes]
    # Makes the inputs from what draws a tensor, given its extents as sizes' names.
    inputs: Callable[[Callable[..., Tensor]], list[Any]] | None = None
    peer: Callable[..., Tensor] | None = None
    # Of the inputs, where the peer's result is not the last output.
    reference: Callable[..., Tensor] | None = None
    words: Sequence[str] = ()  # for the command: scalars and constants


def widened(operand: Any) -> Any:
    is_tensor = isinstance(operand, Tensor)
    return operand.to(torch.promote_types(operand.dtype, torch.float64)) if is_tensor else operand


def beside_pytorch(name: str, sizes: Sizes, device: str) -> Problem | None:
    example = EXAMPLES[name]
    if not example.inputs or not example.peer:
        return None

    def draw(extents: str, dtype: torch.dtype = torch.float32) -> Tensor:
        shape = [int(sizes.get(extent, extent)) for extent in extents.split()]
        return torch.randn(shape, dtype=dtype, device=device)

    inputs = example.inputs(draw)
    expected = (example.reference or example.peer)(*map(widened, inputs))
    first = next(operand for operand in inputs if isinstance(operand, Tensor))
    outputs = [
        *([torch.empty_like(first)] if name == "qr" else []),
        first.new_empty(expected.shape),
    ]
    return Problem(
        f"examples/{name}.ure",
        inputs + outputs,
        0,
        partial(example.peer, *inputs),
        lambda: expected,
        max(TOLERANCE, torch.finfo(first.dtype).eps),
        [word[2:] for word in example.words if word.startswith("-D")],
    )


def dominant(a: Tensor) -> Tensor:
    """With enough on the diagonal that no pivoting is needed."""
    m, n = a.shape[-2:]
    return a + (m + 8) * torch.eye(m, n, device=a.device)


def symmetric(a: Tensor) -> Tensor:
    return a + a.T


def folded(p: Tensor, k: Tensor) -> Tensor:
    """A capsule convolution, with the pose matrices folded into the batch and the channels."""
    image = p.permute(0, 4, 1, 5, 2, 3).flatten(0, 1).flatten(1, 2)
    filters = k.permute(0, 5, 1, 4, 2, 3).flatten(0, 1).flatten(1, 2)
    planes = conv2d(image, filters, stride=2)
    return planes.unflatten(1, (-1, 4)).unflatten(0, (-1, 4)).permute(0, 2, 4, 5, 1, 3).contiguous()


def diffuse(plate: Tensor, rate: float, steps: int) -> Tensor:
    plate = plate.clone()
    for _ in range(steps):
        around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
        plate[1:-1, 1:-1].mul_(1 - 4 * rate).add_(around, alpha=rate)
    return plate


def swizzle(a: Tensor, b: Tensor) -> Tensor:
    x, y, z, w = (a + b).view(-1, 4).unbind(1)
    return torch.stack([x, y * a[2::4], w, z], 1).flatten()


def times_vector(alpha: float, a: Tensor, x: Tensor, beta: float, y: Tensor) -> Tensor:
    return torch.addmv(y, a, x, alpha=alpha, beta=beta)


def times_matrix(alpha: float, a: Tensor, b: Tensor, beta: float, c: Tensor) -> Tensor:
    return torch.addmm(c, a, b, alpha=alpha, beta=beta)


def rank_k(alpha: float, a: Tensor, beta: float, c: Tensor) -> Tensor:
    return times_matrix(alpha, a, a.mH, beta, c)


def rank_2k(alpha: float, a: Tensor, b: Tensor, beta: float, c: Tensor) -> Tensor:
    return times_matrix(alpha, a, b.T, beta, c).addmm_(b, a.T, alpha=alpha)


def lower(update: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """PyTorch has no triangular products, so its peers do the whole square."""
    return lambda *inputs: update(*inputs).tril() + inputs[-1].triu(1)


def hermitian(c: Tensor) -> Tensor:
    return (c + c.mH).contiguous()


def windowed(batch: int, inputs: int, outputs: int, side: int) -> Sizes:
    return {"N": batch, "CI": inputs, "CO": outputs, "H": side, "W": side, "KY": 3, "KX": 3}


def product(n: int, a: int, b: int, c: int) -> Sizes:
    return {"M": n * 3, "N": a * 7, "K": b * c // 8 + 1}


def matrix(n: int, a: int, b: int, c: int) -> Sizes:
    return {"M": n * b // 8 + 1, "N": a * c // 4 + 1}


def square(n: int, a: int, b: int, c: int) -> Sizes:
    return {"N": int((n * a * b) ** 0.5) + 1}


def update(n: int, a: int, b: int, c: int) -> Sizes:
    return {"N": int((n * b) ** 0.5 * 5), "K": a * 7}


def panel(n: int, a: int, b: int, c: int) -> Sizes:
    return dict(zip("MN", update(n, a, b, c).values(), strict=True))


solve = partial(torch.linalg.solve_triangular, upper=False)
BF16, C64 = torch.bfloat16, torch.complex64

EXAMPLES = {
    "gemm": Example(product, lambda t: [t("M K"), t("K N")], torch.mm),
    "gemm_systolic": Example(
        lambda n, a, b, c: {"M": a * 7, "N": n * 3, "K": b * c // 8 + 1},
        lambda t: [t("M K"), t("K N")],
        torch.mm,
    ),
    "gemm_bf16": Example(
        product,
        lambda t: [t("M K", BF16), t("N K", BF16), t("N").to(BF16).float()],
        lambda x, w, bias: linear(x, w, bias.to(x.dtype)).relu_(),
    ),
    "conv": Example(
        lambda n, a, b, c: windowed(n // 64 + 1, a, b, c // 2 + 3),
        lambda t: [t("N CI H W"), t("CO CI KY KX")],
        partial(conv2d, padding=1),
        words=["-DPAD=1"],
    ),
    "capsule": Example(
        lambda n, a, b, c: windowed(n // 16 + 1, a // 4 + 1, b // 4 + 1, c // 8 + 3),
        lambda t: [t("N CI H W 4 4"), t("CO CI KY KX 4 4")],
        folded,
    ),
    "fft": Example(
        lambda n, a, b, c: {"B": n * a // 16 + 1}, lambda t: [t("B 1024", C64)], torch.fft.fft
    ),
    "heat": Example(matrix, lambda t: [t("N M"), 0.2, 20], diffuse, words=["rate=0.2", "steps=20"]),
    "iir": Example(lambda n, a, b, c: {"C": n, "N": a * b * 2}),
    "lu": Example(
        lambda n, a, b, c: {"B": n, "N": a},
        lambda t: [dominant(t("B N N"))],
        lambda a: torch.linalg.lu_factor_ex(a)[0],
    ),
    "qr": Example(
        lambda n, a, b, c: {"B": n, "M": max(a, b), "N": min(a, b)},
        lambda t: [dominant(t("B M N"))],
        lambda a: torch.geqrf(a)[0],
        lambda a: torch.linalg.cholesky(a.mT @ a).mT,
    ),
    "trsm": Example(
        lambda n, a, b, c: {"B": n, "N": b, "R": a},
        lambda t: [dominant(t("B N N")), t("B N R")],
        solve,
    ),
    "pairhmm": Example(
        lambda n, a, b, c: {"G": n // 128 + 1, "R": 32, "H": 32, "L": a + 1, "W": a + 1}
    ),
    "smith_waterman": Example(lambda n, a, b, c: {"S": 25, "P": n * 4, "Q": a * 4, "L": b * 4}),
    "vector_views": Example(
        lambda n, a, b, c: {"N": 4 * n * a * b}, lambda t: [t("N"), t("N")], swizzle
    ),
    "blas/axpy": Example(
        lambda n, a, b, c: {"N": n * a * b},
        lambda t: [ALPHA, t("N"), t("N")],
        lambda alpha, x, y: torch.add(y, x, alpha=alpha),
    ),
    "blas/dot": Example(
        lambda n, a, b, c: {"N": n * a * b},
        lambda t: [t("N").abs(), t("N").abs()],
        torch.dot,
        lambda x, y: torch.dot(x, y)[None],
    ),
    "blas/gemv": Example(matrix, lambda t: [ALPHA, t("M N"), t("N"), BETA, t("M")], times_vector),
    "blas/gbmv": Example(
        lambda n, a, b, c: {"M": n * b + a, "N": n * b + a, "W": a | 1, "below": a // 2}
    ),
    "blas/ger": Example(
        matrix,
        lambda t: [ALPHA, t("M"), t("N"), t("M N")],
        lambda alpha, x, y, a: torch.addr(a, x, y, alpha=alpha),
    ),
    "blas/symv": Example(
        square, lambda t: [ALPHA, symmetric(t("N N")), t("N"), BETA, t("N")], times_vector
    ),
    "blas/trmv": Example(square, lambda t: [t("N N").tril(), t("N")], torch.mv),
    "blas/trsv": Example(
        square, lambda t: [dominant(t("N N")), t("N")], lambda a, y: solve(a, y[:, None])[:, 0]
    ),
    "blas/symm": Example(
        panel, lambda t: [ALPHA, symmetric(t("M M")), t("M N"), BETA, t("M N")], times_matrix
    ),
    "blas/trmm": Example(
        panel,
        lambda t: [ALPHA, t("M M").tril(), t("M N")],
        lambda alpha, a, b: times_matrix(alpha, a, b, 0, b),
    ),
    "blas/syrk": Example(
        update, lambda t: [ALPHA, t("N K"), BETA, t("N N")], rank_k, lower(rank_k)
    ),
    "blas/syr2k": Example(
        update, lambda t: [ALPHA, t("N K"), t("N K"), BETA, t("N N")], rank_2k, lower(rank_2k)
    ),
    "blas/herk": Example(
        update,
        lambda t: [ALPHA, t("N K", C64), BETA, hermitian(t("N N", C64))],
        rank_k,
        lower(rank_k),
    ),
}
