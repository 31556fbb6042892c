"""Stencils iterated in time: random ones against the interpreter, known ones by their values."""

import random

import numpy as np
import pytest
from conftest import EXAMPLES, ROOT, seeds, systolix
from numpy.testing import assert_allclose, assert_array_equal

KERNELS = ROOT / "bench" / "kernels"
HEAT = EXAMPLES / "heat.ure"
TAKEN = "runs as a stencil"


class RandomStencil:
    """One or two fields in up to three dimensions, with their boundaries written in any way."""

    def __init__(self, seed):
        self.r = r = random.Random(seed)
        self.axes = ["k", "i", "j"][-[2, 1, 3, 2][seed % 4] :]
        self.type = r.choice(["i32", "i32", "u8", "i64", "f32", "f64"])
        self.batch = r.choice(["", "b, "])
        self.fields = ["U", "V"][: r.choice([1, 1, 2])]
        self.lags = r.choice([1, 1, 2])
        self.reach = r.choice([1, 1, 2]) if len(self.axes) < 3 else 1
        self.edges = r.choice(["inside", "inside", "condition", "nests", "mirror"])
        self.ends = {a: r.choice(["zero", "clamp", "wrap", "choice", "reflect"]) for a in self.axes}
        self.keeps_history = r.random() < 0.15
        self.has_source = r.random() < 0.15

    def loops(self, margin=0):
        return ", ".join(f"{a} in {margin}..{a.upper()} - {margin}" for a in self.axes)

    def at(self, name, time, subscripts=None):
        time = "" if time is None else f"{time}, "
        return f"{name}[{self.batch}{time}{', '.join(subscripts or self.axes)}]"

    def tap(self, name, time):
        subscripts, guards = [], []
        for axis in self.axes:
            offset = self.r.choice([0, self.r.randint(-self.reach, self.reach)])
            near, size = f"{axis} + {offset}", axis.upper()
            beyond = {
                "choice": (f"{near} + {size}", f"{near} - {size}"),
                "reflect": (f"-({near})", f"2 * {size} - 2 - ({near})"),
            }
            forms = {
                "clamp": f"min(max({near}, 0), {size} - 1)",
                "wrap": f"({near} + {size}) % {size}",
            }
            for form, (low, high) in beyond.items():
                forms[form] = f"{near} < 0 ? {low} : {near} >= {size} ? {high} : {near}"
            end = self.ends[axis] if self.edges == "inside" and offset else None
            subscripts.append(forms.get(end, near))
            guards += [f"{near} >= 0 && {near} < {size}"] * (end == "zero")
        read = self.at(name, time, subscripts)
        return f"({' && '.join(guards)} ? {read} : 1)" if guards else read

    def update(self, number):
        r = self.r
        levels = [(name, f"t - {lag}") for name in self.fields for lag in range(self.lags)]
        levels += [(name, "t + 1") for name in self.fields[:number]]
        sideways = [*self.axes[:-1], f"max({self.axes[-1]} - 1, 0)"]
        if self.edges != "inside" or self.ends[self.axes[-1]] in ("wrap", "choice"):
            sideways[-1] = f"({self.axes[-1]} + 1) % J" if self.edges == "inside" else "j + 1"
        terms = [self.at(self.fields[-1], "t", sideways)]
        terms += [self.tap(*r.choice(levels)) for _ in range(r.randint(2, 5))]
        terms[1] += r.choice(["", f" * {self.at('c', None)}", " * w[j]", f" * {self.type}(t % 2)"])
        terms += [self.at("source", "t")] * self.has_source
        total = " + ".join(terms)
        return f"({total}) * 0.25" if self.type[0] == "f" else f"({total}) ^ 5"

    def step(self, number):
        name, reach = self.fields[number], self.reach
        target, inner = self.at(name, "t + 1"), self.update(number)
        is_inner = " && ".join(f"{a} >= {reach} && {a} < {a.upper()} - {reach}" for a in self.axes)
        if self.edges == "inside":
            return f"for {self.loops()} {{ {target} = {inner} }}"
        if self.edges == "condition":
            return (
                f"for {self.loops()} {{ {target} = {is_inner} ? {inner} : {self.at(name, 't')} }}"
            )
        nearest = [f"min(max({a}, {reach}), {a.upper()} - {reach + 1})" for a in self.axes]
        edge = self.at(name, "t + 1", nearest) if self.edges == "mirror" and reach == 1 else "3"
        return f"""for {self.loops(reach)} {{ {target} = {inner} }}
            for {self.loops()} {{ {target} = {edge} when !({is_inner}) }}"""

    def text(self):
        r, first = self.r, self.lags - 1
        shape = f"{self.batch.upper()}{', '.join(self.axes).upper()}"
        in_time = f"{self.batch.upper()}T + 1, {', '.join(self.axes).upper()}"
        x = self.at("x", None)
        starts = [
            f"for {self.loops()} {{ {self.at(name, 0)} = {x} + {n} }}"
            for n, name in enumerate(self.fields)
        ]
        for name in self.fields * first:
            flipped = self.at(name, 0, [*self.axes[:-1], "J - 1 - j"])
            starts.append(f"for {self.loops()} {{ {self.at(name, 1)} = {r.choice([x, flipped])} }}")
        last = [self.at(name, "T") for name in self.fields]
        if r.random() < 0.25:
            last.append(self.at("U", "T", [f"{a.upper()} - 1 - {a}" for a in self.axes]))
        history = f", U: {self.type}[{in_time}]" * self.keeps_history
        source = f"source: {self.type}[{in_time}], " * self.has_source
        return f"""kernel made(T: i32, x: {self.type}[{shape}], c: {self.type}[{shape}], {source}
            w: {self.type}[J]) -> (y: {self.type}[{shape}]{history}) {{
            require T >= {first} && {" && ".join(f"{a.upper()} >= 4" for a in self.axes)}
            for b in 0..{"B" if self.batch else 1} {{
                {" ".join(starts)}
                for t in {first}..T {{ {" ".join(map(self.step, range(len(self.fields))))} }}
                for {self.loops()} {{ {self.at("y", None)} = {" + ".join(last)} }}
            }}
        }}"""

    def sizes(self):
        most = {1: [700], 2: [70, 110], 3: [26, 30, 50]}[len(self.axes)]
        words = [
            f"{a.upper()}={self.r.choice([4, n, self.r.randint(5, n)])}"
            for a, n in zip(self.axes, most, strict=True)
        ]
        return [
            *words,
            f"T={self.r.choice([self.lags - 1, 3, 17, 22])}",
            *["B=2"] * bool(self.batch),
        ]


def explain(device, spec, *words):
    return device("explain", spec, *words).stdout


@pytest.mark.parametrize("seed", seeds(4))
def test_random_stencil(seed, device, write_spec):
    stencil = RandomStencil(seed)
    spec, words = write_spec(stencil.text()), stencil.sizes()
    words += ["--math", stencil.r.choice(["default", "default", "strict"])]
    schedule = explain(device, spec, *words)
    assert TAKEN in schedule
    first = next(a for a in stencil.axes if f"tile {a} " in schedule)
    if device.name == "cuda" and first != "j" and seed % 3 != 2:
        march = write_spec(f"schedule made {{ tile {first} by 13 as row }}", "march.ure")
        if TAKEN in explain(device, spec, *words, "--schedule", march):
            words += ["--schedule", march]
    assert "check passed" in device("run", spec, *words, "--check").stdout


def test_life_moves_a_glider_round_the_torus(device, tmp_path):
    board = np.zeros((45, 150), np.uint8)
    board[[40, 41, 42, 42, 42], [146, 147, 145, 146, 147]] = 1
    (later,) = device.run(tmp_path, KERNELS / "life.ure", {"x": board, "steps": 40}, ["y"])
    assert_array_equal(later, np.roll(board, (10, 10), (0, 1)))


def test_seams_keep_every_row(device, tmp_path):
    cost = np.random.default_rng(0).random((2, 70, 601), np.float32)
    (found,) = device.run(tmp_path, KERNELS / "seams.ure", {"energy": cost}, ["cost"])
    for i in range(1, 70):
        above = np.pad(cost[:, i - 1], [(0, 0), (1, 1)], mode="edge")
        cost[:, i] += np.minimum.reduce([above[:, :-2], above[:, 1:-1], above[:, 2:]])
    assert_array_equal(found, cost)


def test_march_has_an_interior(device, tmp_path, write_spec):
    """The plate is large enough for blocks that touch no edge, in the march and in the tiles."""
    tiles = "tile t by 3 as s tile i by 20 as row tile j by 32, 2 as thread, cell"
    words = ["--schedule", write_spec(f"schedule heat {{ {tiles} }}")] * (device.name == "cuda")
    u = np.random.default_rng(0).random((290, 301))
    inputs = {"start": u.astype(np.float32), "rate": 0.2, "steps": 37}
    (end,) = device.run(tmp_path, HEAT, inputs, ["end"], *words)
    for _ in range(37):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += 0.2 * (around - 4 * u[1:-1, 1:-1])
    assert_allclose(end, u, atol=3e-6)


@pytest.mark.parametrize("sizes", ["N=0 M=5", "N=1 M=1"])
def test_tiny_plates(sizes, device):
    assert (
        "check passed"
        in device("run", HEAT, *sizes.split(), "steps=3", "rate=0.1", "--check").stdout
    )


@pytest.mark.parametrize(("target", "edit"), [("cpu", "j by 128"), ("cuda", "t by 2")])
def test_schedule_round_trips_and_steers(target, edit, write_spec):
    words = [HEAT, "N=4096", "M=4096", "steps=100", "rate=0.1", "--target", target]
    schedule = systolix("explain", *words).stdout
    code = systolix("emit", *words).stdout
    assert TAKEN in schedule
    assert systolix("emit", *words, "--schedule", write_spec(schedule)).stdout == code
    shorter = write_spec(f"schedule heat {{ tile {edit} as inner }}")
    assert TAKEN in systolix("explain", *words, "--schedule", shorter).stdout
    assert systolix("emit", *words, "--schedule", shorter).stdout != code


@pytest.mark.parametrize(
    "update", ["i > 0 ? U[t + 1, i - 1] + U[t, i] : 1", "U[t, i] + U[t, N - 1 - i]", "U[t, i / 2]"]
)
def test_other_recurrences_are_declined(update, write_spec):
    spec = write_spec(
        f"""kernel other(x: i32[N], T: i32) -> (y: i32[N]) {{
            require T >= 0
            for i in 0..N {{ U[0, i] = x[i] }}
            for t in 0..T, i in 0..N {{ U[t + 1, i] = {update} }}
            for i in 0..N {{ y[i] = U[T, i] }}
        }}"""
    )
    assert TAKEN not in systolix("explain", spec, "--target", "cuda").stdout
