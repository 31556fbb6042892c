"""Networks of stages: random ones against the interpreter, and known ones by their values."""

import random

import numpy as np
import pytest
from conftest import EXAMPLES, ROOT, seeds, systolix
from numpy.testing import assert_allclose, assert_array_equal

KERNELS = ROOT / "bench" / "kernels"
FFT = EXAMPLES / "fft.ure"
TAKEN = "runs as butterflies"


class RandomNetwork:
    """Stages in place, shuffled, scattered or irregular, over one or two planes in radix 2 or 3."""

    def __init__(self, seed):
        self.r = r = random.Random(seed)
        self.radix = r.choice([2, 2, 2, 3])
        self.digits = r.randint(2, 9 if self.radix == 2 else 5)
        self.length = self.radix**self.digits
        self.type = r.choice(["i32", "u16", "i64", "f32", "c64"])
        self.planes = ["X", "Y"][: r.choice([1, 1, 2])]
        self.batch = r.choice([["b"], ["b"], ["a", "b"], []])
        self.is_transposed = r.random() < 0.25
        self.is_regular = True

    def plane(self, name, stage, position):
        return f"{name}[{', '.join([*self.batch, str(stage), f'({position}) % {self.length}'])}]"

    def target(self, name, stage, position="o"):
        return f"{name}[{', '.join([*self.batch, str(stage), position])}]"

    def row(self, position, batch=None):
        batch = self.batch if batch is None else batch
        return ", ".join([position, *batch] if self.is_transposed else [*batch, position])

    def combine(self, stage, positions, place):
        r = self.r
        inexact = self.type[0] in "fc"
        costly = f"{self.type}(cos(f32({place} % 4)))" if inexact else f"{self.type}({place}) % 7"
        factor = r.choice(["", f" * ({costly})", f" * w[{place}]", " * gain"])
        terms = [self.plane(r.choice(self.planes), stage, position) for position in positions]
        return f"{terms[0]} {r.choice('+-')} {' + '.join(terms[1:])}{factor}"

    def stage(self, s, name, kind, span):
        p, n = self.radix, self.length
        if kind == "scattered":
            places = [f"g * {p * span} + j + {d * span}" for d in range(p)]
            body = " ".join(
                f"{self.target(name, s + 1, at)} = {self.combine(s, places, 'j')}" for at in places
            )
            return f"for g in 0..{n // span // p}, j in 0..{span} {{ {body} }}"
        low = f"o / {p * span} * {p * span} + o % {span}"
        reads = {
            "in place": [f"{low} + {d * span}" for d in range(p)],
            "shuffled": [f"o / {p * span} * {span} + o % {span} + {d * n // p}" for d in range(p)],
            "irregular": ["o", f"o * 5 + {span}"],
        }[kind]
        return f"for o in 0..{n} {{ {self.target(name, s + 1)} = {self.combine(s, reads, 'o')} }}"

    def text(self):
        r, n = self.r, self.length
        count, stages = r.randint(2, 7), []
        for s in range(count):
            kind = r.choice(["in place", "shuffled", "scattered"] * 3 + ["irregular"])
            span = self.radix ** r.randrange(self.digits)
            self.is_regular &= kind != "irregular"
            stages += [self.stage(s, name, kind, span) for name in self.planes]
        kept = r.choice([n, n, n // 2 + 1])
        sizes = [index.upper() for index in self.batch]
        starts = " ".join(
            f"{self.target(name, 0)} = x[{self.row('o')}] + {k}"
            for k, name in enumerate(self.planes)
        )
        last = " + ".join(self.target(name, count) for name in self.planes)
        early = self.target("X", r.randint(0, count))
        batch = ", ".join(f"{index} in 0..{index.upper()}" for index in self.batch) or "z in 0..1"
        return f"""kernel made(x: {self.type}[{self.row(str(n), sizes)}], w: {self.type}[{n}],
            gain: {self.type}) -> (y: {self.type}[{self.row(str(kept), sizes)}],
            early: {self.type}[{self.row(str(n), sizes)}]) {{
            for {batch} {{
                for o in 0..{n} {{ {starts} }}
                {" ".join(stages)}
                for o in 0..{kept} {{ y[{self.row("o")}] = {last} }}
                for o in 0..{n} {{ early[{self.row("o")}] = {early} }}
            }}
        }}"""


@pytest.mark.parametrize("seed", seeds(4))
def test_random_network(seed, device, write_spec):
    network = RandomNetwork(seed)
    r, spec = network.r, write_spec(network.text())
    words = [f"{index.upper()}={r.choice([1, 3, 37])}" for index in network.batch]
    words += ["gain=3", "--math", r.choice(["default", "default", "strict"])]
    assert TAKEN in device("explain", spec, *words).stdout
    if network.is_regular and network.digits > 5:  # Blocks this small need several sweeps.
        small = write_spec("schedule made { tile o by 16, 4 as thread, slot }", "small.ure")
        if TAKEN in device("explain", spec, *words, "--schedule", small).stdout:
            words += ["--schedule", small]
    assert "check passed" in device("run", spec, *words, "--check").stdout


def complex_noise(*shape):
    real, imaginary = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    return real + 1j * imaginary


@pytest.mark.parametrize(("stages", "rows"), [(2, 131), (3, 131), (10, 0), (15, 2)])
def test_fft(stages, rows, device, tmp_path):
    """The kernel's own angles are in f32, and each stage adds their rounding."""
    x = complex_noise(rows, 1 << stages)
    (y,) = device.run(tmp_path, FFT, {"x": x}, ["y"], "-D", f"STAGES={stages}")
    assert_allclose(y, np.fft.fft(x), atol=stages * 6e-7 * 2 ** (stages / 2))


def test_bit_reversal(device, tmp_path):
    x = complex_noise(5, 256)
    (y,) = device.run(tmp_path, KERNELS / "inverse_fft.ure", {"x": x}, ["y"], "-D", "STAGES=8")
    assert_allclose(y, np.fft.ifft(x), atol=1e-7)


@pytest.mark.parametrize(("name", "expect"), [("bitonic", np.sort), ("doubling_scan", np.cumsum)])
def test_exact_networks(name, expect, device, tmp_path):
    x = np.random.default_rng(0).integers(-999, 999, (35, 64), np.int32)
    words = ["-D", "STAGES=6", "-D", "T=i32"]
    (y,) = device.run(tmp_path, KERNELS / f"{name}.ure", {"x": x}, ["y"], *words)
    assert_array_equal(y, expect(x, axis=1))


@pytest.mark.parametrize(
    "name", ["hadamard", "inverse_fft", "ntt", "bitonic", "haar", "doubling_scan"]
)
def test_is_taken(name):
    assert TAKEN in systolix("explain", KERNELS / f"{name}.ure", "--target", "cuda").stdout


def test_fft_meets_shared_memory_once():
    code = systolix("emit", FFT, "--target", "cuda").stdout
    assert code.count("sx_barrier();") == 1


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_schedule_round_trips_and_steers(target, write_spec):
    words = [FFT, "B=64", "--target", target]
    schedule, code = systolix("explain", *words).stdout, systolix("emit", *words).stdout
    assert TAKEN in schedule
    assert systolix("emit", *words, "--schedule", write_spec(schedule)).stdout == code
    narrower = write_spec("schedule fft { tile o by 64, 16 as thread, slot }")
    assert TAKEN in systolix("explain", *words, "--schedule", narrower).stdout
    assert systolix("emit", *words, "--schedule", narrower).stdout != code
