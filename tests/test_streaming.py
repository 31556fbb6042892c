"""Sweeps and scans: that they are taken, and right at any size, schedule and data."""

import json
import random

import numpy as np
import pytest
from conftest import EXAMPLES, ROOT, open_device, seeds, systolix

SWEEP, SCAN = "runs as sweeps", "runs as a scan"


@pytest.fixture(params=["cuda", "emulated cuda"])
def gpu(request):
    return open_device(request.param)


def spec_of(name):
    folders = [ROOT / "tests/streaming", ROOT / "bench/kernels/streaming", EXAMPLES]
    return next(path for folder in folders if (path := folder / f"{name}.ure").exists())


def explain(spec, *words, target="cuda"):
    return systolix("explain", spec, *words, "--target", target).stdout


@pytest.mark.parametrize(
    "name, words, expected",
    [
        ("transpose", "B=2 M=72 N=132 -D T=bf16", "sram.scope(i) >> y"),
        ("add_transposed", "M=101 N=67", "x >> sram"),
        ("dot", "N=50003", "blocks i_b"),
        ("channel_energy", "B=40 C=3 H=7 W=7", "threads b_t, w_t"),
        ("gemv_transposed", "M=1033 N=64 -D T=f16", "blocks j, i_b"),
        ("banded_product", "N=200 w=40", "threads i_t, j_t"),
        ("layer_norm", "M=5 N=768 -D T=bf16", "x >> reg"),
        ("column_softmax", "M=150 N=12", "x >> reg"),
        ("softmax", "M=2 N=33001", "blocks i, j_b\n    threads j_t\n    unroll j_u\n    x >> reg"),
        ("layer_norm", "M=2 N=40004", "x >> reg"),
        ("column_softmax", "M=3001 N=12", "x >> reg"),
        ("softmax", "M=1 N=33001 --arch sm_80", "blocks i, j_b"),
        ("chained_products", "M=50 N=300", "tile j_3"),
        ("varying_lengths", "M=10 N=300", SWEEP),
        ("accumulation", "M=10 N=300", SWEEP),
        ("row_sums", "M=37 N=1000 --math strict", "threads i_t\n"),
        ("iir", "C=33 N=1000 gain=1 --math strict", "blocks c\n"),
        ("biquad", "C=2 N=17000", "blocks c, t"),
        ("exclusive_sums", "N=17001", "blocks t"),
        ("best_stretch", "C=2 N=17001", "blocks c, t"),
        ("state_space", "C=2 N=3000", "blocks c, t"),
        ("segmented_sums", "N=9003", "sram.scope(t) >> y"),
        ("rolling_hash", "C=2 N=9000 K=9", "blocks c, t"),
        ("gated", "B=1 N=1100 D=40", "blocks b, d, t"),
        ("both_ways", "M=2 N=5001", "y runs as a scan"),
        ("ragged_average", "M=5 N=5001", "mean runs as a scan"),
        ("largest_excursion", "M=2 N=5001", "walk runs as a scan"),
    ],
)
def test_designs(gpu, name, words, expected):
    schedule = explain(spec_of(name), *words.split())
    assert expected in schedule and (SWEEP in schedule or SCAN in schedule)
    gpu("run", spec_of(name), *words.split(), "--check")


@pytest.mark.parametrize(
    "name, words, expected",
    [
        ("dot", "N=70003", "blocks i_b"),
        ("column_maxima", "M=1100 N=67", "vector j_v"),
        ("layer_norm", "M=5 N=700", "vector j_v"),
        ("add_transposed", "M=101 N=67", "x >> sram"),
        ("returns", "C=37 N=101", "sram.scope(s) >> v"),
        ("both_ways", "M=37 N=101", "y runs as a scan"),
        ("ragged_average", "M=37 N=101", "mean runs as a scan"),
    ],
)
def test_designs_for_the_cpu(name, words, expected):
    assert expected in explain(spec_of(name), *words.split(), target="cpu")
    open_device("cpu")("run", spec_of(name), *words.split(), "--check")


@pytest.mark.parametrize(
    "name, sizes, old, new",
    [
        ("softmax", "M=4096 N=4096", "by 4, 256, 4", "by 8, 128, 4"),
        ("chained_products", "M=4096 N=4096", "j by 4, 256, 4", "j by 2, 64, 4"),
        ("transpose", "B=1 M=4096 N=4096", "j by 16, 4", "j by 32, 2"),
        ("iir", "C=1 N=100000000", "by 256, 64", "by 64, 16"),
    ],
)
def test_schedules_come_back_and_can_be_edited(write_spec, name, sizes, old, new):
    def emit(*words):
        return systolix("emit", spec_of(name), *sizes.split(), "--target", "cuda", *words).stdout

    schedule = explain(spec_of(name), *sizes.split())
    same = write_spec(schedule, "same.ure")
    edited = write_spec(schedule.replace(old, new), "edited.ure")
    assert explain(spec_of(name), *sizes.split(), "--schedule", same) == schedule
    assert emit("--schedule", same) == emit()
    assert explain(spec_of(name), *sizes.split(), "--schedule", edited) == edited.read_text()
    assert emit("--schedule", edited) != emit()


# Short tiles and bands, so that a few thousand steps pass through several of each.
SMALL_TILES = """schedule iir {
    tile c by 8 as cc
    tile t by 4, 16 as tt, ttt
    blocks c, t
    threads cc, tt
    unroll ttt
}"""


def filter_in_order(x, a):
    y = np.zeros((len(x), x.shape[1] + 2), np.float32)
    with np.errstate(all="ignore"):
        for t in range(x.shape[1]):
            y[:, t + 2] = x[:, t] + (a[:, 0] * y[:, t + 1] + a[:, 1] * y[:, t])
    return y[:, 2:]


def test_filters_that_composition_would_get_wrong(gpu, tmp_path, write_spec):
    steps = 3000
    x = np.random.default_rng(0).standard_normal((9, steps)).astype(np.float32)
    a = np.float32(
        [[1, -0.5], [2, 0.5], [-2, 0.5], [1, -2], [2, 0], [2, 0], [0.5, 0.25], [1, -0.5], [0, 4]]
    )
    x[4] = np.arange(steps) == steps - 100  # The powers overflow long before the impulse.
    x[5] = [16777213] + [-16777213] * (steps - 1)  # The input cancels the growth exactly.
    x[6, 700] = np.inf  # It outlasts powers that have underflowed.
    x[7, 1500] = np.nan
    x[8, ::2] = 0
    schedule = write_spec(SMALL_TILES)
    assert SCAN in explain(spec_of("iir"), "--schedule", schedule)
    inputs = {"x": x, "a": a, "gain": 1}
    (y,) = gpu.run(tmp_path, spec_of("iir"), inputs, ["y"], "--schedule", schedule)

    expected = filter_in_order(x, a)
    # Whether a product is fused decides the very step at which a growing filter overflows.
    is_near_overflow = np.abs(expected) > 1e36
    last_finite = np.isfinite(expected).sum(1, keepdims=True)
    is_near_overflow &= np.abs(np.arange(steps) - last_finite) < 8
    is_near_overflow[1:4] |= np.abs(np.arange(steps) - last_finite[1:4]) < 4
    y[is_near_overflow] = expected[is_near_overflow]
    np.testing.assert_allclose(y, expected, rtol=1e-3, atol=1e-4)


def random_sweep(rng):
    kind = rng.choice(["f32", "f64", "i32", "i8", "bf16"])
    x, z = rng.sample(["[i, j]", "[j, i]"], 2)
    shapes = {"[i, j]": "[M, N]", "[j, i]": "[N, M]"}
    term = rng.choice([f"x{x}", f"x{x} * v[j]", f"x{x} - u[i]", f"(j > 0 ? v[j - 1] : x{x})"])
    span = rng.choice(["0..N", "0..N", "min(i, N)..N", "1..min(i + 1, N)"])
    shape = rng.randrange(3)
    z = z if shape == 2 else rng.choice([x, z])
    body = (
        [
            f"let a = {rng.choice(['sum', 'max'])}({term} for j in {span})\n"
            f"r[i] = min(max(x{x}, a) - v[j] for j in {span})\n"
            f"for j in 0..N {{ z{z} = {term} + a }}",
            f"r[i] = sum({term} for j in {span})\nfor j in 0..N {{ z{z} = {term} }}",
            f"r[i] = u[i]\nfor j in 0..N {{ z{z} = x{x} + {term} + u[i] }}",
        ]
    )[shape]
    return (
        f"kernel k(x: {kind}{shapes[x]}, u: {kind}[M], v: {kind}[N])"
        f" -> (r: {kind}[M], z: {kind}{shapes[z]}) {{ for i in 0..M {{ {body} }} }}"
    )


def random_scan(rng):
    kind = rng.choice(["f32", "f64", "i32", "i16", "c64", "u8"])
    time = rng.choice(["{}", "N - 1 - ({})"])
    form, shape = rng.choice([("[i, {}]", "[M, N]"), ("[{}, i]", "[N, M]")])

    def at(name, delay=0):
        element = name + form.format(time.format(f"j - {delay}"))
        return f"(j >= {delay} ? {element} : {rng.choice([0, 1])})" if delay else element

    half = "0.5" if kind[0] in "fc" else "3"
    forms = [
        f"{at('z', 1)} + {at('x')}",
        f"{half} * ({at('z', 1)} - {at('z', rng.choice([2, 3]))}) + {at('x')} + {at('x', 1)}",
        f"u[i] * {at('x')} + (j % 7 == 3 ? {at('x', 2)} : {at('z', 1)})",
    ]
    if kind != "c64":
        forms += [
            f"max({at('z', 1)} + {at('x')}, v[j])",
            f"min(max({at('z', 2)}, {at('x')}), v[j])",
            f"min({at('z', 1)}, 1) + {at('x')} + min({at('z', 1)}, u[i])"
            if kind[0] != "f"
            else f"tanh({half} * {at('z', 1)}) + {at('x')}",
        ]
    last = "z" + form.format(time.format("N - 1"))
    return (
        f"kernel k(x: {kind}{shape}, u: {kind}[M], v: {kind}[N])"
        f" -> (z: {kind}{shape}, r: {kind}[M]) {{ for i in 0..M {{"
        f" for j in 0..N {{ {at('z')} = {rng.choice(forms)} }} r[i] = N > 0 ? {last} : u[i] }} }}"
    )


@pytest.mark.parametrize("seed", seeds(3))
@pytest.mark.parametrize("make, phrase", [(random_sweep, SWEEP), (random_scan, SCAN)])
def test_random_kernels_under_the_schedule_of_another_size(device, write_spec, make, phrase, seed):
    rng = random.Random(seed)
    spec = write_spec(make(rng))
    large = [48, 1024, 1 << 16] if device.name == "cpu" else [4, 48, 1024, 1 << 16]
    schedule = explain(spec, f"M={rng.choice(large)}", f"N={rng.choice(large)}", target=device.name)
    assert phrase in schedule or device.name == "cpu"  # It leaves the simplest scans to loops.
    chosen = write_spec(schedule, "chosen.ure")
    for rows, columns in [(rng.choice([1, 3, 16]), rng.choice([528, 4500, 4099])), (69, 48)]:
        if rng.random() < 0.2:
            rows, columns = rng.choice([(0, 16), (16, 0), (1, 1), (400, 3)])
        device("run", spec, f"M={rows}", f"N={columns}", "--schedule", chosen, "--check")


def test_distances_between_all_pairs_are_not_stored():
    done = open_device("cpu")("run", spec_of("attraction"), "N=1000", "--check", "--json")
    assert json.loads(done.stdout)["workspace_bytes"] < 100_000


def test_a_long_iteration_is_not_stored(write_spec):
    spec = write_spec("""
        kernel orbits(x: f32[M, 2]) -> (total: f32) {
            for i in 0..M, t in 0..1000 {
                s[i, t]: f32 = t > 0 ? s[i, t - 1] * 0.5 + x[i, 1] : x[i, 0]
            }
            total = sum(s[i, 999] for i in 0..M)
        }""")
    done = open_device("cpu")("run", spec, "M=100", "--check", "--json")
    assert json.loads(done.stdout)["workspace_bytes"] < 100_000


def test_time_follows_the_lengths_and_not_their_declared_range(device, write_spec, tmp_path):
    spec = write_spec("""
        kernel halve(x: f32[M], n: i64[M] in 1..1000000000000) -> (y: f32[M]) {
            for i in 0..M, t in 0..n[i] {
                s[i, t]: f32 = t > 0 ? s[i, t - 1] * 0.5 : x[i]
                y[i] = s[i, t] when t == n[i] - 1
            }
        }""")
    inputs = {"x": np.float32([8, 8, 8]), "n": np.int64([1, 4, 2])}
    assert device.run(tmp_path, spec, inputs, ["y"])[0].tolist() == [8, 1, 4]
