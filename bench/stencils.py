"""Stencils on an NVIDIA GPU, beside the limits of one step a pass and of the instruction rate."""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from harness import Problem, checked, median_seconds
from library import Library
from torch.nn.functional import pad

# An H100's, as measured. Integer, min and f64 instructions count as two each.
BYTES_PER_SECOND = 2.96e12
INSTRUCTIONS_PER_SECOND = 33e12
SIDE = 8192

State = tuple[torch.Tensor, ...]


@dataclass
class Stencil:
    name: str
    make: Callable[[], Problem]
    pass_bytes: int  # that one step a pass moves for each cell
    instructions: int  # for each cell, with every multiply-add fused


def iterate(
    spec: str, operands: list[torch.Tensor | float], steps: int, final: Callable[[], torch.Tensor]
) -> Problem:
    y = torch.empty_like(torch.as_tensor(operands[0]))
    return Problem(spec, [*operands, y], y.numel() * steps, lambda: None, final, tolerance=1e-4)


def repeat(step: Callable[..., State], steps: int, *state: torch.Tensor) -> torch.Tensor:
    state = tuple(plane.to(torch.float64, copy=True) for plane in state)
    for _ in range(steps):
        state = step(*state)
    return state[0]


def noise(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def bend(u: torch.Tensor) -> torch.Tensor:
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def heat(side: int, dtype: torch.dtype = torch.float32, steps: int = 240) -> Problem:
    def step(u: torch.Tensor) -> State:
        return (u + pad(0.125 * bend(u), (1, 1, 1, 1)),)

    x = noise(side, side, dtype=dtype)
    made = iterate("examples/heat.ure", [x, 0.125, steps], steps, partial(repeat, step, steps, x))
    made.defines = ["T=f64"] if dtype == torch.float64 else []
    return made


def heat_1d(steps: int = 1024) -> Problem:
    def step(u: torch.Tensor) -> State:
        wide = pad(u, (1, 1), mode="replicate")
        return (0.5 * u + 0.25 * (wide[:, :-2] + wide[:, 2:]),)

    x = noise(1, 1 << 24)
    return iterate("bench/kernels/heat_1d.ure", [x, steps], steps, partial(repeat, step, steps, x))


def heat_3d(has_faces: bool, steps: int = 66) -> Problem:
    inner = (slice(1, -1),) * 3

    def step(u: torch.Tensor) -> State:
        wide = u if has_faces else pad(u, (1,) * 6)
        around = sum(wide.roll(shift, axis) for axis in range(3) for shift in (-1, 1))
        wide[inner] = (0.4 * wide + 0.1 * around)[inner]
        return (wide if has_faces else wide[inner],)

    x = noise(512, 512, 512)
    made = iterate("bench/kernels/heat_3d.ure", [x, steps], steps, partial(repeat, step, steps, x))
    made.defines = [f"HAS_FACES={int(has_faces)}"]
    return made


def wave(steps: int = 96) -> Problem:
    x, speed = noise(SIDE, SIDE), noise(SIDE, SIDE)
    gain = (0.1 * speed * speed).clamp(max=0.4)[1:-1, 1:-1].double()

    def step(u: torch.Tensor, before: torch.Tensor) -> State:
        return pad((2 * u - before)[1:-1, 1:-1] + gain * bend(u), (1, 1, 1, 1)), u

    final = partial(repeat, step, steps, x, x)
    return iterate("bench/kernels/wave.ure", [x, speed, steps + 1], steps, final)


def maxwell(steps: int = 96) -> Problem:
    def step(ez: torch.Tensor, hx: torch.Tensor, hy: torch.Tensor) -> State:
        hx = pad(hx[:, :-1] - 0.5 * ez.diff(dim=1), (0, 1))
        hy = pad(hy[:-1] + 0.5 * ez.diff(dim=0), (0, 0, 0, 1))
        curl = hy.diff(dim=0)[:, 1:] - hx.diff(dim=1)[1:]
        return pad(ez[1:, 1:] + 0.5 * curl, (1, 0, 1, 0)), hx, hy

    x = noise(SIDE, SIDE)
    final = partial(repeat, step, steps, x, 0 * x, 0 * x)
    return iterate("bench/kernels/maxwell.ure", [x, steps], steps, final)


def life(steps: int = 96) -> Problem:
    x = torch.randint(2, (SIDE, SIDE), dtype=torch.uint8, device="cuda")

    def final() -> torch.Tensor:
        alive = x
        for _ in range(steps):
            columns = alive + alive.roll(1, 0) + alive.roll(-1, 0)
            around = columns + columns.roll(1, 1) + columns.roll(-1, 1)
            alive = (around == 3) | (around == 4) & alive
        return alive.double()

    return iterate("bench/kernels/life.ure", [x, steps], steps, final)


def seams(images: int) -> Problem:
    energy = noise(images, 1080, 1920).abs()

    def final() -> torch.Tensor:
        cost = energy.double()
        for row in range(1, cost.shape[1]):
            cost[:, row] += pad(cost[:, row - 1], (1, 1), mode="replicate").unfold(1, 3, 1).amin(2)
        return cost

    return iterate("bench/kernels/seams.ure", [energy], 1, final)


STENCILS = [
    Stencil("heat 8192^2", partial(heat, SIDE), 8, 5),
    Stencil("heat 2048^2", partial(heat, 2048), 8, 5),
    Stencil("heat 8192^2, f64", partial(heat, SIDE, torch.float64, 96), 16, 10),
    Stencil("heat 2^24, clamped", heat_1d, 8, 3),
    Stencil("heat 512^3, zeros around", partial(heat_3d, has_faces=False), 8, 7),
    Stencil("heat 512^3, fixed faces", partial(heat_3d, has_faces=True), 8, 7),
    Stencil("wave 8192^2, varying speed", wave, 16, 6),
    Stencil("Maxwell 8192^2", maxwell, 24, 8),
    Stencil("Life 8192^2, on a torus", life, 2, 12),
    Stencil("seams, 64 x 1080 x 1920", partial(seams, 64), 8, 5),
    Stencil("seams, 1080 x 1920", partial(seams, 1), 8, 5),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the stencils that match")
    pattern = parser.parse_args().pattern
    torch.manual_seed(0)
    print(torch.cuda.get_device_name())
    library = Library("cuda")
    for stencil in (stencil for stencil in STENCILS if re.search(pattern, stencil.name)):
        problem = stencil.make()
        (seconds,) = median_seconds(checked(library, problem))
        rate = problem.operations / seconds
        print(
            f"{stencil.name:28} {seconds * 1e3:7.3f} ms {rate / 1e9:6.0f} Gcell/s | "
            f"{rate * stencil.pass_bytes / BYTES_PER_SECOND:5.2f}x one step a pass | "
            f"{rate * stencil.instructions / INSTRUCTIONS_PER_SECOND:4.0%} of the instructions",
            flush=True,
        )


if __name__ == "__main__":
    main()
