"""Stationary recurrences: factorisations, solves and their like, kept on chip."""

import random
import re

import numpy as np
import pytest
from conftest import EXAMPLES, ROOT, open_device, seeds, systolix
from random_stationary import random_case

KERNELS = ROOT / "bench" / "kernels"
VARIED = ROOT / "tests" / "stationary.ure"
VARIED_KERNELS = re.findall(r"^kernel (\w+)", VARIED.read_text(), re.MULTILINE)
ON_CHIP = "runs with its state on chip"
ABREAST = "vector bb"
MANY = 517  # problems: enough to run abreast in any type, and not whole vectors
DTYPES = {"f32": np.float32, "f64": np.float64, "c64": np.complex64}


def conditioned(rng, shape, dtype):
    """Positive data whose matrices are Hermitian if square, and have a dominant diagonal."""
    array = rng.uniform(0.1, 1, shape)
    if np.issubdtype(dtype, np.complexfloating):
        array = array + 1j * rng.uniform(-0.3, 0.3, shape)
    if len(shape) >= 2:
        if shape[-1] == shape[-2]:
            array = (array + array.swapaxes(-1, -2).conj()) / 2
        array = array + max(shape[-2:]) * np.eye(*shape[-2:])
    return array.astype(dtype)


def signature(spec, kernel):
    """The inputs, each with the names of its sizes, and the outputs."""
    found = re.search(rf"kernel {kernel}\((.*?)\) -> \((.*?)\) {{", spec.read_text())
    inputs = re.findall(r"(\w+): \w+(?:\[(.*?)\])?", found[1])
    shapes = {name: re.findall(r"\w+", shape) for name, shape in inputs}
    return shapes, re.findall(r"(\w+): ", found[2])


def run(device, folder, spec, kernel, sizes, *words, scalar="f32", is_on_chip=True):
    """Compares with the interpreter, and returns the inputs and the outputs."""
    shapes, outputs = signature(spec, kernel)
    rng = np.random.default_rng(sum(sizes.values()))
    inputs = {
        name: conditioned(rng, [sizes[size] for size in shape], DTYPES[scalar]) if shape else 0.05
        for name, shape in shapes.items()
    }
    words = ["--kernel", kernel, *words, *([] if scalar == "f32" else ["-D", f"T={scalar}"])]
    known = [f"{name}={size}" for name, size in sizes.items()]
    assert (ON_CHIP in device("explain", spec, *known, *words).stdout) == is_on_chip
    results = device.run(folder, spec, inputs, outputs, *words)
    expected = open_device("interp").run(folder, spec, inputs, outputs, *words)
    tolerance = 0 if "strict" in words else 100 * np.finfo(DTYPES[scalar]).eps
    for result, wanted in zip(results, expected, strict=True):
        scale = np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(result, wanted, rtol=0, atol=tolerance * scale)
    return *inputs.values(), *results


def assert_close(result, wanted):
    np.testing.assert_allclose(result, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize(("batch", "n"), [(19, 1), (11, 7), (3, 29), (1, 67)])
def test_lu(device, tmp_path, batch, n):
    a, lu = run(device, tmp_path, EXAMPLES / "lu.ure", "lu", {"B": batch, "N": n})
    assert_close((np.tril(lu, -1) + np.eye(n)) @ np.triu(lu), a)


@pytest.mark.parametrize(("batch", "m", "n"), [(9, 8, 5), (2, 71, 19)])
def test_qr(device, tmp_path, batch, m, n):
    a, q, r = run(device, tmp_path, EXAMPLES / "qr.ure", "qr", {"B": batch, "M": m, "N": n})
    assert_close(q @ np.triu(r), a)
    assert_close(q.swapaxes(1, 2) @ q, np.broadcast_to(np.eye(n), r.shape))


@pytest.mark.parametrize(
    ("spec", "triangle"),
    [(EXAMPLES / "trsm.ure", np.tril), (KERNELS / "back_substitution.ure", np.triu)],
)
def test_triangular_solves(device, tmp_path, spec, triangle):
    sides = 7 if device.name == "cpu" else 45  # With more, a CPU takes register tiles.
    matrix, y, x = run(device, tmp_path, spec, spec.stem, {"B": 2, "N": 21, "R": sides})
    assert_close(triangle(matrix) @ x, y)


@pytest.mark.parametrize("scalar", DTYPES)
def test_cholesky(device, tmp_path, scalar):
    spec = KERNELS / "cholesky.ure"
    a, factor = run(device, tmp_path, spec, "cholesky", {"B": 3, "N": 23}, scalar=scalar)
    assert_close(factor, np.linalg.cholesky(a))


def test_inverse(device, tmp_path):
    a, inverse = run(device, tmp_path, KERNELS / "inverse.ure", "inverse", {"B": 2, "N": 19})
    assert_close(inverse, np.linalg.inv(a))


def sizes_of(kernel, sizes):
    used = {size for shape in signature(VARIED, kernel)[0].values() for size in shape}
    return {size: sizes[size] for size in sorted(used)}


@pytest.mark.parametrize("kernel", VARIED_KERNELS)
def test_other_ways_to_write_it(device, tmp_path, kernel):
    rng = random.Random(kernel)
    n = rng.randint(9, 26)
    known = sizes_of(kernel, {"B": 3, "C": 2, "N": n, "M": n + rng.randint(0, 9), "R": 5, "S": 37})
    has_plane = kernel != "trsv"
    run(device, tmp_path, VARIED, kernel, known, is_on_chip=has_plane or device.name != "cpu")


@pytest.mark.parametrize(("batch", "n"), [(5, 21), (133, 6)])
def test_pivoting(device, tmp_path, batch, n):
    spec = KERNELS / "pivoted_lu.ure"
    assert ON_CHIP in device("explain", spec, f"B={batch}", f"N={n}").stdout
    a = np.random.default_rng(0).standard_normal((batch, n, n), np.float32)
    pivots, lu = device.run(tmp_path, spec, {"A": a}, ["Pivots", "LU"])
    for matrix, rows in zip(a, pivots, strict=True):
        for k, row in enumerate(rows):
            matrix[[k, row]] = matrix[[row, k]]
    assert np.abs(np.tril(lu, -1)).max() <= 1
    assert_close((np.tril(lu, -1) + np.eye(n)) @ np.triu(lu), a)


@pytest.mark.parametrize("seed", seeds(8))
def test_random_kernels(device, write_spec, seed):
    text, sizes = random_case(seed)
    spec = write_spec(text)
    plan = device("explain", spec, *sizes).stdout
    assert ON_CHIP in plan or "in register tiles, over its own history" in plan, text
    device("bench", spec, *sizes, "--check", "--runs", "1")


@pytest.mark.parametrize(
    ("name", "sizes", "is_on_chip"),
    [("lu", {"N": 19}, True), ("trsm", {"N": 19, "R": 3}, True), ("qr", {"M": 6, "N": 5}, False)],
)
def test_strict_math_keeps_the_bits(device, tmp_path, name, sizes, is_on_chip):
    spec, sizes = EXAMPLES / f"{name}.ure", {"B": 2, **sizes}
    run(device, tmp_path, spec, name, sizes, "--math", "strict", is_on_chip=is_on_chip)


@pytest.mark.parametrize(
    "tiles",
    [
        "tile i by 3, 8 as ii, iii  tile j by 2, 8 as jj, jjj  tile k by 5 as kk",
        "tile i by 23, 1 as p, q  tile j by 7, 2 as r, s  tile b by 16 as t  space s, q",
        "tile i by 1, 32 as ii, iii  tile j by 9, 4 as jj, jjj  tile k by 64 as kk",
    ],
)
def test_a_schedule_is_followed_and_round_trips(device, tmp_path, write_spec, tiles):
    if device.name == "cpu":
        tiles = tiles.replace("space s, q", "vector s").replace("64", "3")
    spec, sizes = EXAMPLES / "qr.ure", {"B": 3, "M": 23, "N": 13}
    known = [f"{name}={size}" for name, size in sizes.items()]
    schedule = write_spec(f"schedule qr {{ {tiles} }}")
    run(device, tmp_path, spec, "qr", sizes, "--schedule", schedule)
    text = device("explain", spec, *known, "--schedule", schedule).stdout
    assert all(directive in text for directive in tiles.split("  "))
    assert device("explain", spec, *known, "--schedule", write_spec(text)).stdout == text


def test_what_does_not_fit_runs_as_loops(device, tmp_path, write_spec):
    spec = EXAMPLES / "lu.ure"
    assert "one problem does not fit" in device("explain", spec, "B=64", "N=3000").stdout
    run(device, tmp_path, spec, "lu", {"B": 2, "N": 0}, is_on_chip=False)
    run(device, tmp_path, spec, "lu", {"B": 0, "N": 4})


@pytest.mark.parametrize(
    ("name", "sizes"), [("lu", {"N": 11}), ("qr", {"M": 9, "N": 6}), ("trsm", {"N": 3, "R": 29})]
)
def test_small_problems_take_turns_on_a_core(tmp_path, name, sizes):
    cpu, spec, sizes = open_device("cpu"), EXAMPLES / f"{name}.ure", {"B": 43, **sizes}
    known = [f"{size}={number}" for size, number in sizes.items()]
    assert "tile b by 4" in cpu("explain", spec, *known).stdout
    run(cpu, tmp_path, spec, name, sizes)


@pytest.mark.parametrize("kernel", sorted({*VARIED_KERNELS} - {"trsv", "right_solve", "forward"}))
def test_the_smallest_problems_run_abreast(tmp_path, kernel):
    cpu, n = open_device("cpu"), random.Random(kernel).randint(3, 9)
    sizes = {"B": 2 if kernel == "ul" else MANY, "C": MANY, "N": n, "M": n + 2, "S": 11}
    sizes = sizes_of(kernel, sizes)
    known = [f"{size}={number}" for size, number in sizes.items()]
    assert re.search("vector (bb|cc)", cpu("explain", VARIED, "--kernel", kernel, *known).stdout)
    run(cpu, tmp_path, VARIED, kernel, sizes)


@pytest.mark.parametrize(
    ("spec", "words", "scalar"),
    [(EXAMPLES / "lu.ure", ["--math", "strict"], "f32"), (KERNELS / "cholesky.ure", [], "c64")],
)
@pytest.mark.parametrize(("batch", "lanes"), [(3, 16), (23, 5)])
def test_a_schedule_puts_problems_abreast(tmp_path, write_spec, spec, words, scalar, batch, lanes):
    cpu, wishes = open_device("cpu"), f"tile b by {lanes} as bb  {ABREAST}"
    schedule = ["--schedule", write_spec(f"schedule {spec.stem} {{ {wishes} }}")]
    run(cpu, tmp_path, spec, spec.stem, {"B": batch, "N": 19}, *words, *schedule, scalar=scalar)
    explain = ["explain", spec, f"B={batch}", "N=19"]
    text = cpu(*explain, *schedule).stdout
    assert all(directive in text for directive in wishes.split("  "))
    assert cpu(*explain, "--schedule", write_spec(text)).stdout == text


@pytest.mark.parametrize("seed", seeds(6))
def test_random_kernels_abreast(write_spec, seed):
    cpu, (text, sizes) = open_device("cpu"), random_case(seed)
    spec = write_spec(f"{text}schedule random {{ tile b by 8 as bb  {ABREAST} }}")
    assert ON_CHIP in cpu("explain", spec, *sizes).stdout
    cpu("bench", spec, *sizes, "--check", "--runs", "1")


def test_problems_of_several_tiles_take_turns(tmp_path, write_spec):
    cpu, spec, sizes = open_device("cpu"), EXAMPLES / "trsm.ure", {"B": 43, "N": 3, "R": 131}
    alone = cpu("explain", spec, "B=43", "N=3", "R=29").stdout
    assert "tile b by 4" in alone
    run(cpu, tmp_path, spec, "trsm", sizes, "--schedule", write_spec(alone))


def test_a_long_tile_round_trips_on_the_cpu(write_spec):
    words = ["explain", EXAMPLES / "trsm.ure", "B=1", "N=5000", "R=7", "--target", "cpu"]
    chosen = systolix(*words).stdout
    assert "tile i by 4096, 2" in chosen
    assert systolix(*words, "--schedule", write_spec(chosen)).stdout == chosen


def test_a_saved_schedule_serves_a_larger_batch(write_spec):
    words = EXAMPLES / "lu.ure", "N=16", "--target", "c"
    saved = systolix("explain", *words, "B=1").stdout
    assert systolix("explain", *words, "B=4096", "--schedule", write_spec(saved)).stdout == saved


def test_one_problem_too_large_for_the_chip(write_spec):
    """Its steps are launches, and some of its equations have no parallel loop of their own."""
    spec = ROOT / "bench/kernels/pivoted_lu.ure"
    schedule = systolix("explain", spec, "B=1", "N=2000", "--target", "cpu").stdout
    assert "order k, b" in schedule
    open_device("cpu")("run", spec, "B=2", "N=9", "--schedule", write_spec(schedule), "--check")
