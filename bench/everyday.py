"""Kernels that users write and that no mapping was made for, beside PyTorch, the worst first.

PYTHONPATH=build/python python3 bench/everyday.py cpu|cuda [pattern]
"""

import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import systolix
import torch
import torch.nn.functional as nn
from harness import median_seconds
from torch import Tensor

DEVICE = sys.argv[1]
SCALE = 16 if DEVICE == "cuda" else 1
MANY, ROWS = 1_000_000 * SCALE, 2000 * SCALE


def floats(*shape: int) -> Tensor:
    return torch.randn(shape, device=DEVICE)


def below(end: int, *shape: int, dtype: torch.dtype = torch.int32) -> Tensor:
    return torch.randint(end, shape, dtype=dtype, device=DEVICE)


def starts(rows: int, mean: int) -> Tensor:
    """Of segments that have `mean` elements on average, and the end of the last."""
    inner = below(rows * mean, rows - 1).sort().values
    return torch.cat([inner.new_zeros(1), inner, inner.new_full([1], rows * mean)])


def sparse(rows: int, mean: int, columns: int) -> tuple[Tensor, ...]:
    return starts(rows, mean), below(columns, rows * mean), floats(rows * mean)


def sparse_product(at: Tensor, columns: Tensor, values: Tensor, x: Tensor) -> Any:
    return torch.sparse_csr_tensor(at, columns, values, (len(at) - 1, len(x))) @ x


@dataclass
class Case:
    name: str
    text: str  # the kernel, from its parameters on
    inputs: Callable[[], tuple[Any, ...]]
    peer: Callable[..., Any]


BAG = """(t: f32[V, D], at: i32[B, L] in 0..V) -> (y: f32[B, D]) {
    for b in 0..B, d in 0..D { y[b, d] = sum(t[at[b, l], d] for l in 0..L) } }"""
SPARSE = "(at: i32[R + 1] in 0..=Z, c: i32[Z] in 0..C, v: f32[Z],"
SPMV = f"""{SPARSE} x: f32[C]) -> (y: f32[R]) {{
    for r in 0..R {{ y[r] = sum(v[k] * x[c[k]] for k in at[r]..at[r + 1]) }} }}"""
SPMM = f"""{SPARSE} x: f32[C, D]) -> (y: f32[R, D]) {{
    for r in 0..R, d in 0..D {{ y[r, d] = sum(v[k] * x[c[k], d] for k in at[r]..at[r + 1]) }} }}"""
FIR = """(x: f32[N + K - 1], w: f32[K]) -> (y: f32[N]) {
    for i in 0..N { y[i] = sum(x[i + k] * w[k] for k in 0..K) } }"""
PRODUCT = """(x: f32[N, D], m: f32[D, E]) -> (y: f32[N, E]) {
    for i in 0..N, e in 0..E { y[i, e] = sum(x[i, d] * m[d, e] for d in 0..D) } }"""
NORMS = """(x: f32[N, D]) -> (y: f32[N]) {
    for i in 0..N { y[i] = sqrt(sum(x[i, d] * x[i, d] for d in 0..D)) } }"""
DISTANCES = """(a: f32[M, D], b: f32[N, D]) -> (y: f32[M, N]) {
    for i in 0..M, j in 0..N { y[i, j] = sum(abs(a[i, d] - b[j, d]) for d in 0..D) } }"""


def correlate(x: Tensor, w: Tensor) -> Tensor:
    return nn.conv1d(x[None, None], w[None, None])[0, 0]


CASES = [
    *(
        Case(
            f"embedding bag, {width} wide",
            BAG,
            partial(lambda width: (floats(10_000, width), below(10_000, ROWS, 50)), width),
            lambda t, at: nn.embedding_bag(at, t, mode="sum"),
        )
        for width in (16, 128)
    ),
    Case(
        "embedding",
        """(t: f32[V, D], at: i32[B] in 0..V) -> (y: f32[B, D]) {
            for b in 0..B, d in 0..D { y[b, d] = t[at[b], d] } }""",
        lambda: (floats(10_000, 96), below(10_000, 5 * ROWS)),
        lambda t, at: t.index_select(0, at),
    ),
    Case(
        "dots of gathered rows",
        """(t: f32[V, D], a: i32[E] in 0..V, b: i32[E] in 0..V) -> (y: f32[E]) {
            for e in 0..E { y[e] = sum(t[a[e], d] * t[b[e], d] for d in 0..D) } }""",
        lambda: (floats(10_000, 64), below(10_000, 10 * ROWS), below(10_000, 10 * ROWS)),
        lambda t, a, b: (t.index_select(0, a) * t.index_select(0, b)).sum(1),
    ),
    Case(
        "maxima over neighbours",
        """(x: f32[N, D], at: i32[N, K] in 0..N) -> (y: f32[N, D]) {
            for i in 0..N, d in 0..D { y[i, d] = max(x[at[i, k], d] for k in 0..K) } }""",
        lambda: (floats(4 * ROWS, 64), below(4 * ROWS, 4 * ROWS, 12)),
        lambda x, at: nn.embedding_bag(at, x, mode="max"),
    ),
    *(
        Case(
            f"sparse by a vector, {mean} a row",
            SPMV,
            partial(lambda mean: (*sparse(MANY // mean, mean, 50_000), floats(50_000)), mean),
            sparse_product,
        )
        for mean in (6, 200)
    ),
    Case(
        "sparse by a matrix",
        SPMM,
        lambda: (*sparse(5 * ROWS, 10, 5000), floats(5000, 64)),
        sparse_product,
    ),
    Case(
        "segment sums",
        """(x: f32[Z, D], at: i32[R + 1] in 0..=Z) -> (y: f32[R, D]) {
            for r in 0..R, d in 0..D { y[r, d] = sum(x[k, d] for k in at[r]..at[r + 1]) } }""",
        lambda: (floats(16 * ROWS, 48), starts(2 * ROWS, 8)),
        lambda x, at: torch.segment_reduce(x, "sum", offsets=at),
    ),
    Case(
        "cross entropy",
        """(x: f32[B, C], label: i32[B] in 0..C) -> (y: f32[B]) { for b in 0..B {
            let top = max(x[b, c] for c in 0..C)
            y[b] = top + log(sum(exp(x[b, c] - top) for c in 0..C)) - x[b, label[b]] } }""",
        lambda: (floats(ROWS, 1000), below(1000, ROWS)),
        lambda x, label: nn.cross_entropy(x, label.long(), reduction="none"),
    ),
    Case(
        "table of bytes",
        """(x: u8[N], t: f32[256]) -> (y: f32[N]) { for i in 0..N { y[i] = t[x[i]] } }""",
        lambda: (below(256, MANY, dtype=torch.uint8), floats(256)),
        lambda x, t: t.index_select(0, x.int()),
    ),
    *(
        Case(
            f"FIR of {taps}",
            FIR,
            partial(lambda taps: (floats(MANY), floats(taps)), taps),
            correlate,
        )
        for taps in (3, 5, 8, 12)
    ),
    Case(
        "moving maximum",
        """(x: f32[C, N + w - 1], w: i32) -> (y: f32[C, N]) {
            require w >= 1
            for c in 0..C, i in 0..N { y[c, i] = max(x[c, i + k] for k in 0..w) } }""",
        lambda: (floats(ROWS, 500), 6),
        lambda x, w: nn.max_pool1d(x, w, 1),
    ),
    Case(
        "average pooling",
        """(x: f32[C, H, W], k: i32) -> (y: f32[C, H / k, W / k]) {
            require k >= 1
            for c in 0..C, i in 0..H / k, j in 0..W / k {
                y[c, i, j] = sum(x[c, k * i + p, k * j + q] for p in 0..k, q in 0..k) / f32(k * k)
            } }""",
        lambda: (floats(128 * SCALE, 112, 112), 2),
        nn.avg_pool2d,
    ),
    *(
        Case(
            f"norms of {width}",
            NORMS,
            partial(lambda width: (floats(2 * MANY // width, width),), width),
            lambda x: x.norm(dim=1),
        )
        for width in (2, 3, 7)
    ),
    Case(
        "softmax of 10",
        """(x: f32[B, C]) -> (y: f32[B, C]) { for b in 0..B {
            let top = max(x[b, c] for c in 0..C)
            let total = sum(exp(x[b, c] - top) for c in 0..C)
            for c in 0..C { y[b, c] = exp(x[b, c] - top) / total } } }""",
        lambda: (floats(MANY // 10, 10),),
        lambda x: x.softmax(1),
    ),
    Case(
        "column means of 3",
        """(x: f32[N, D]) -> (y: f32[D]) {
            for d in 0..D { y[d] = sum(x[i, d] * x[i, d] for i in 0..N) / N } }""",
        lambda: (floats(MANY, 3),),
        lambda x: x.square().mean(0),
    ),
    Case(
        "first place of the maximum",
        """(x: f32[B, C]) -> (y: i64[B]) { for b in 0..B {
            let top = max(x[b, c] for c in 0..C)
            y[b] = min(x[b, c] == top ? c : C for c in 0..C) } }""",
        lambda: (floats(ROWS, 1000),),
        lambda x: x.argmax(1),
    ),
    *(
        Case(
            f"distances in {width}",
            DISTANCES,
            partial(lambda width: (floats(ROWS // 2, width), floats(1000, width)), width),
            partial(torch.cdist, p=1),
        )
        for width in (3, 40)
    ),
    Case(
        "distance to the nearest",
        """(a: f32[M, D], b: f32[N, D]) -> (y: f32[M]) { for i in 0..M {
            y[i] = min(sum(abs(a[i, d] - b[j, d]) for d in 0..D) for j in 0..N) } }""",
        lambda: (floats(10 * ROWS, 8), floats(64, 8)),
        lambda a, b: torch.cdist(a, b, p=1).amin(1),
    ),
    Case(
        "histogram",
        """(x: i32[N], bins: i32) -> (y: i64[bins]) {
            for b in 0..bins { y[b] = sum(x[i] == b ? 1 : 0 for i in 0..N) } }""",
        lambda: (below(256, MANY), 256),
        lambda x, bins: torch.bincount(x, minlength=bins),
    ),
    Case(
        "sums by label",
        """(x: f32[N, D], label: i32[N], K: i32) -> (y: f32[K, D]) { for k in 0..K, d in 0..D {
            y[k, d] = sum(label[i] == k ? x[i, d] : 0 for i in 0..N) } }""",
        lambda: (floats(16 * ROWS, 32), below(100, 16 * ROWS), 100),
        lambda x, label, k: x.new_zeros(k, 32).index_add_(0, label, x),
    ),
    Case(
        "grey from RGB",
        """(x: u8[H, W, C], w: f32[C]) -> (y: f32[H, W]) {
            for i in 0..H, j in 0..W { y[i, j] = sum(f32(x[i, j, c]) * w[c] for c in 0..C) } }""",
        lambda: (below(256, ROWS // 2, 1000, 3, dtype=torch.uint8), floats(3)),
        lambda x, w: x.float() @ w,
    ),
    Case(
        "channels first",
        """(x: u8[H, W, C]) -> (y: f32[C, H, W]) {
            for c in 0..C, i in 0..H, j in 0..W { y[c, i, j] = f32(x[i, j, c]) / 255 } }""",
        lambda: (below(256, ROWS // 2, 1000, 3, dtype=torch.uint8),),
        lambda x: x.permute(2, 0, 1).contiguous() / 255,
    ),
    Case(
        "points by a small matrix",
        PRODUCT,
        lambda: (floats(MANY // 2, 3), floats(3, 3)),
        torch.matmul,
    ),
    Case(
        "two rows by a matrix",
        PRODUCT,
        lambda: (floats(2, 2048), floats(2048, 256 * SCALE)),
        torch.matmul,
    ),
    Case(
        "small matrices by vectors",
        """(m: f32[N, R, C], x: f32[N, C]) -> (y: f32[N, R]) {
            for i in 0..N, r in 0..R { y[i, r] = sum(m[i, r, c] * x[i, c] for c in 0..C) } }""",
        lambda: (floats(MANY // 10, 4, 4), floats(MANY // 10, 4)),
        lambda m, x: (m * x[:, None]).sum(2),
    ),
    Case(
        "bias on 3 channels",
        """(x: f32[N, C], b: f32[C]) -> (y: f32[N, C]) {
            for i in 0..N, c in 0..C { y[i, c] = x[i, c] + b[c] } }""",
        lambda: (floats(MANY, 3), floats(3)),
        torch.add,
    ),
    Case(
        "upsampling",
        """(x: f32[C, H, W]) -> (y: f32[C, 2 * H, 2 * W]) {
            for c in 0..C, i in 0..2 * H, j in 0..2 * W { y[c, i, j] = x[c, i / 2, j / 2] } }""",
        lambda: (floats(64 * SCALE, 64, 64),),
        lambda x: nn.interpolate(x[None], scale_factor=2)[0],
    ),
    Case(
        "linear interpolation",
        """(t: f32[M], x: f32[N]) -> (y: f32[N]) { require M >= 2
            for i in 0..N {
                let at = min(max(index(x[i]), 0), M - 2)
                y[i] = t[at] + (x[i] - at) * (t[at + 1] - t[at]) } }""",
        lambda: (floats(1000), 999 * torch.rand(MANY, device=DEVICE)),
        lambda t, x: torch.lerp(t[(at := x.long().clamp(0, 998))], t[at + 1], x - at),
    ),
    Case(
        "polynomial",
        """(c: f32[K], x: f32[N]) -> (y: f32[N]) { require K >= 1
            for i in 0..N {
                for k in 0..K { p[i, k]: f32 = k == 0 ? c[0] : p[i, k - 1] * x[i] + c[k] }
                y[i] = p[i, K - 1] } }""",
        lambda: (floats(6), floats(MANY)),
        lambda c, x: ((((c[0] * x + c[1]) * x + c[2]) * x + c[3]) * x + c[4]) * x + c[5],
    ),
    Case(
        "rotary embedding",
        """(x: f32[T, H, 2 * D], c: f32[T, D], s: f32[T, D]) -> (y: f32[T, H, 2 * D]) {
            for t in 0..T, h in 0..H, d in 0..D {
                y[t, h, d] = x[t, h, d] * c[t, d] - x[t, h, d + D] * s[t, d]
                y[t, h, d + D] = x[t, h, d + D] * c[t, d] + x[t, h, d] * s[t, d] } }""",
        lambda: (floats(ROWS, 8, 64), floats(ROWS, 32), floats(ROWS, 32)),
        lambda x, c, s: torch.cat(
            [
                x[..., :32] * c[:, None] - x[..., 32:] * s[:, None],
                x[..., 32:] * c[:, None] + x[..., :32] * s[:, None],
            ],
            2,
        ),
    ),
    Case(
        "4-bit weights by a vector",
        """(w: u8[M, K], x: f32[2 * K]) -> (y: f32[M]) { for i in 0..M { y[i] = sum(
            f32(w[i, k] & 15) * x[2 * k] + f32(w[i, k] >> 4) * x[2 * k + 1] for k in 0..K) } }""",
        lambda: (below(256, ROWS, 1024, dtype=torch.uint8), floats(2048)),
        lambda w, x: (w & 15).float() @ x[::2] + (w >> 4).float() @ x[1::2],
    ),
]


def seconds_on_host(*contenders: Callable[[], object]) -> list[float]:
    def seconds(run: Callable[[], object]) -> float:
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    return [statistics.median(seconds(run) for _ in range(15)) for run in contenders]


def checked(case: Case) -> tuple[Callable[[], object], ...]:
    inputs = case.inputs()
    kernel = systolix.compile(f"kernel k{case.text}", never_waits=True)
    found, expected = kernel(*inputs), case.peer(*inputs)
    if not (found - expected).abs().max() <= 1e-3 * expected.abs().max():
        raise RuntimeError(f"{case.name}: wrong result")
    return partial(kernel, *inputs), partial(case.peer, *inputs)


def main(pattern: str = "") -> None:
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    cases = [case for case in CASES if re.search(pattern, case.name)]
    with ThreadPoolExecutor() as pool:
        contenders = list(pool.map(checked, cases))
    timer = median_seconds if DEVICE == "cuda" else seconds_on_host
    times = [timer(*pair) for pair in contenders]
    ratios = [peer / ours for ours, peer in times]
    for ratio, (ours, _), name in sorted(zip(ratios, times, (c.name for c in cases), strict=True)):
        print(f"{ratio:6.2f}x {1e6 * ours:9.1f} us  {name}")
    print(f"{statistics.geometric_mean(ratios):6.2f}x geometric mean")


if __name__ == "__main__":
    main(*sys.argv[2:])
