"""Every example at small, large, skinny and prime sizes drawn from a seed, the worst gaps first.

Each runs through the C API beside its peer, which is PyTorch unless there is a better one, and
through the command under its roofline. That is the lesser of a copy's bandwidth and a large f32
GEMM's rate, both measured here, and no call is expected to take less time than an empty one.
On the CPU it needs the environment of cpu_contractions.py, libfftw3-dev and libparasail-dev.
"""

import argparse
import json
import math
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
from harness import Problem, checked, median_seconds
from library import ROOT, Library
from sweep_cuda import beside_cublas
from sweep_examples import EXAMPLES, Sizes, beside_pytorch

KINDS = ["small", "large", "skinny", "prime"]
FLOOR = 0.5


def next_prime(number: int) -> int:
    while number < 2 or any(number % d == 0 for d in range(2, math.isqrt(number) + 1)):
        number += 1
    return number


def draw(rng: random.Random, name: str, kind: str, scale: int) -> Sizes:
    least, most = (2, 16) if kind == "small" else (48, 128)
    n, a, b, c = (rng.randint(least, most) for _ in range(4))
    n *= {"small": 1, "skinny": 4 * scale}.get(kind, scale)
    sizes = EXAMPLES[name].sizes(n, rng.randint(1, 6) if kind == "skinny" else a, b, c)
    if kind == "prime" and name not in ("vector_views", "blas/gbmv"):
        fixed = ("S", "R", "H") if name in ("pairhmm", "smith_waterman") else ()
        return {key: size if key in fixed else next_prime(size) for key, size in sizes.items()}
    return sizes


def spell(sizes: Sizes) -> list[str]:
    return [f"{name}={size}" for name, size in sizes.items()]


@dataclass
class Row:
    case: str
    seconds: float
    roof_share: float
    peer_name: str | None
    ratio: float

    def __str__(self) -> str:
        beside = f"{self.ratio:6.2f}x {self.peer_name}" if self.peer_name else ""
        return (
            f"{beside:17} {self.roof_share:6.1%} of roof {self.seconds * 1e6:10.2f} us  {self.case}"
        )


class Sweep:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.device = options, options.device
        self.library = Library(self.device)
        side = 1024 if self.device == "cpu" else 4096
        product = self.bench("gemm", {"M": side, "N": side, "K": side})
        copy = self.bench("vector_views", {"N": 1 << 25})
        self.rate = product["operations"] / product["seconds"]
        self.bandwidth = copy["bytes"] / copy["seconds"]
        self.empty = self.bench("vector_views", {"N": 4})["min_seconds"]

    def bench(self, name: str, sizes: Sizes, *words: str) -> dict[str, Any]:
        line = [str(ROOT / "build/bin/systolix"), "bench", str(ROOT / f"examples/{name}.ure")]
        line += [*spell(sizes), *EXAMPLES[name].words, *words, "--device", self.device]
        done = subprocess.run([*line, "--json", "--runs", "9"], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        report: dict[str, Any] = json.loads(done.stdout)
        return report

    def find_peer(self, name: str, sizes: Sizes) -> tuple[str, Problem] | None:
        if self.device == "cpu" and not self.options.pytorch:
            from sweep_cpu import beside_specialist

            if found := beside_specialist(name, sizes):
                return found
        problem = beside_pytorch(name, sizes, self.device)
        is_open = self.device == "cuda" and not self.options.pytorch
        if problem and is_open and beside_cublas(name, sizes, problem):
            return "cuBLAS", problem
        return ("PyTorch", problem) if problem else None

    def compile(self, name: str, sizes: Sizes) -> None:
        if found := self.find_peer(name, sizes):
            checked(self.library, found[1])
        else:
            self.bench(name, sizes)

    def times(self, problem: Problem) -> list[float]:
        if self.device != "cpu":
            return median_seconds(checked(self.library, problem), problem.peer)
        from sweep_cpu import seconds_beside

        return seconds_beside(self.library, problem, self.options)

    def measure(self, name: str, sizes: Sizes) -> Row:
        found = self.find_peer(name, sizes)
        case = " ".join([name, *spell(sizes)])
        if found and self.options.no_roof:
            ours, peer = self.times(found[1])
            return Row(case, ours, math.nan, found[0], peer / ours)
        report = self.bench(name, sizes, *([] if found else ["--check"]))
        roof = self.empty + max(report["operations"] / self.rate, report["bytes"] / self.bandwidth)
        share = roof / report["seconds"]
        if not found:
            return Row(case, report["seconds"], share, None, math.inf)
        ours, peer = self.times(found[1])
        return Row(case, ours, share, found[0], peer / ours)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="*", default=list(EXAMPLES))
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 30))
    parser.add_argument("--kind", action="append", choices=KINDS, help="all, unless given")
    parser.add_argument("--pytorch", action="store_true", help="use no other peer")
    parser.add_argument("--no-roof", action="store_true", help="where there is a peer")
    parser.add_argument(
        "--from-c", action="store_true", help="leave Python's call out, beside OpenBLAS"
    )
    parser.add_argument("--rounds", type=int, default=2, help="turns for each contender on a CPU")
    parser.add_argument("--quantile", type=float, default=0.5, help="lower it on a busy machine")
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    sweep, scale = Sweep(options), 2 if options.device == "cpu" else 16
    print(f"seed {options.seed}: {sweep.rate / 1e9:.0f} Gop/s, {sweep.bandwidth / 1e9:.0f} GB/s")

    cases = [
        (name, draw(random.Random(f"{options.seed} {name} {kind}"), name, kind, scale))
        for name in options.examples
        for kind in options.kind or KINDS
    ]
    if options.device == "cuda":  # Compiling takes longer than all else, so the cores share it.
        with ThreadPoolExecutor() as pool:
            for case in cases:
                pool.submit(sweep.compile, *case)

    rows, failures = [], []
    for name, sizes in cases:
        try:
            rows.append(sweep.measure(name, sizes))
            print(rows[-1], file=sys.stderr)
        except RuntimeError as error:
            failures.append(f"{name} {' '.join(spell(sizes))}: {error}")
    rows.sort(key=lambda row: (row.ratio, row.roof_share))
    print(*failures, *rows, sep="\n")
    return 1 if failures or any(row.ratio < FLOOR for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
