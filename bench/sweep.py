"""Every example at sizes drawn from a seed, as a share of its roofline, the worst first.

The roof is the lesser of a copy's bandwidth and a large f32 GEMM's rate, both measured here, and
no call is expected to take less time than an empty one.
"""

import argparse
import json
import math
import random
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
Sizes = dict[str, int]


def windowed(batch: int, inputs: int, outputs: int, side: int) -> Sizes:
    return {"N": batch, "CI": inputs, "CO": outputs, "H": side, "W": side, "KY": 3, "KX": 3}


# For each example, its sizes given four numbers: a batch or a long side, two sides and a depth.
EXAMPLES: dict[str, Callable[[int, int, int, int], Sizes]] = {
    "gemm": lambda n, a, b, c: {"M": n * 4, "N": a * 8, "K": b * c // 4 + 1},
    "gemm_systolic": lambda n, a, b, c: {"M": a * 8, "N": n * 4, "K": b * c // 4 + 1},
    "gemm_bf16": lambda n, a, b, c: {"M": n * 4, "N": a * 8, "K": b * c // 4 + 1},
    "conv": lambda n, a, b, c: windowed(n // 32 + 1, a, b, c + 2),
    "capsule": lambda n, a, b, c: windowed(n // 8 + 1, a // 4 + 1, b // 4 + 1, c // 4 + 3),
    "fft": lambda n, a, b, c: {"B": n * a // 8 + 1},
    "iir": lambda n, a, b, c: {"C": n, "N": a * b * 4},
    "lu": lambda n, a, b, c: {"B": n * 2, "N": a},
    "qr": lambda n, a, b, c: {"B": n * 2, "M": max(a, b), "N": min(a, b)},
    "trsm": lambda n, a, b, c: {"B": n * 2, "N": a, "R": b},
    "pairhmm": lambda n, a, b, c: {"G": n // 64 + 1, "R": 16, "H": c // 2 + 1, "L": a, "W": b * 2},
    "smith_waterman": lambda n, a, b, c: {"S": 25, "P": n * 8, "Q": a * 4, "L": b * 4},
    "vector_views": lambda n, a, b, c: {"N": 4 * n * a * b},
}


def next_prime(number: int) -> int:
    while number < 2 or any(number % d == 0 for d in range(2, math.isqrt(number) + 1)):
        number += 1
    return number


def draw(rng: random.Random, kind: str, scale: int) -> tuple[int, int, int, int]:
    least, most = (2, 16) if kind == "small" else (48, 128)
    n, a, b, c = (rng.randint(least, most) for _ in range(4))
    if kind == "prime":
        return next_prime(n * scale), next_prime(a), next_prime(b), next_prime(c)
    if kind == "skinny":
        return n * scale * 4, rng.randint(1, 6), b, c
    return n * (1 if kind == "small" else scale), a, b, c


def bench(example: str, sizes: Sizes, device: str) -> dict[str, Any]:
    words = [f"{name}={size}" for name, size in sizes.items()]
    line = [str(ROOT / "build/bin/systolix"), "bench", str(ROOT / f"examples/{example}.ure")]
    done = subprocess.run(
        [*line, *words, "--device", device, "--json", "--runs", "9"],
        stdout=subprocess.PIPE,
        check=True,
    )
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 30))
    parser.add_argument("examples", nargs="*", default=list(EXAMPLES))
    options = parser.parse_args()
    rng, scale = random.Random(options.seed), 2 if options.device == "cpu" else 16

    side = 1024 if options.device == "cpu" else 4096
    product = bench("gemm", {"M": side, "N": side, "K": side}, options.device)
    copy = bench("vector_views", {"N": 1 << 26}, options.device)
    empty = bench("vector_views", {"N": 4}, options.device)["min_seconds"]
    rate, bandwidth = product["operations"] / product["seconds"], copy["bytes"] / copy["seconds"]
    print(f"seed {options.seed}: {rate / 1e9:.0f} Gop/s, {bandwidth / 1e9:.0f} GB/s")

    rows = []
    for example in options.examples:
        for kind in ("small", "large", "skinny", "prime"):
            sizes = EXAMPLES[example](*draw(rng, kind, scale))
            report = bench(example, sizes, options.device)
            roof = empty + max(report["operations"] / rate, report["bytes"] / bandwidth)
            rows.append((roof / report["seconds"], example, report["seconds"], sizes))
    for share, example, seconds, sizes in sorted(rows, key=lambda row: row[0]):
        words = " ".join(f"{name}={size}" for name, size in sizes.items())
        print(f"{share:7.1%} {example:15} {seconds * 1e3:10.4f} ms  {words}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
