"""Sums over a sliding window, beside PyTorch's grouped convolutions. The rates are TFLOP/s."""

import sys
from functools import partial

import torch
from harness import Problem, Workload, main
from torch import Tensor
from torch.nn.functional import conv1d, conv2d


def fir(channels: int, length: int, taps: int) -> Problem:
    x, h = torch.randn(channels, length, device="cuda"), torch.randn(channels, taps, device="cuda")
    flipped = h.flip(1)[:, None]

    def peer(x: Tensor, weights: Tensor) -> Tensor:
        return conv1d(x, weights, padding=taps - 1, groups=channels)[:, :length]

    return Problem(
        "bench/kernels/fir.ure",
        [x, h, torch.empty_like(x)],
        2 * x.numel() * taps,
        partial(peer, x, flipped),
        lambda: peer(x.double(), flipped.double()),
        1e-5,
    )


def depthwise(batch: int, channels: int, side: int, taps: int) -> Problem:
    x = torch.randn(batch, channels, side, side, device="cuda")
    w = torch.randn(channels, taps, taps, device="cuda")
    peer = partial(conv2d, padding=taps // 2, groups=channels)
    return Problem(
        "bench/kernels/depthwise.ure",
        [x, w, torch.empty_like(x)],
        2 * x.numel() * taps**2,
        partial(peer, x, w[:, None]),
        lambda: peer(x.double(), w[:, None].double()),
        1e-5,
    )


FIRS = [(1, 1 << 24, 127), (64, 100_003, 1000), (8192, 2048, 4)]
IMAGES = [(1, 1, 4096, 11), (1, 3, 2001, 5), (32, 128, 56, 3), (64, 192, 28, 7), (8, 64, 128, 31)]
WORKLOADS = [
    *(Workload(f"FIR {sizes}", "PyTorch", partial(fir, *sizes)) for sizes in FIRS),
    *(Workload(f"depthwise {sizes}", "PyTorch", partial(depthwise, *sizes)) for sizes in IMAGES),
]

if __name__ == "__main__":
    sys.exit(main(WORKLOADS, __doc__))
