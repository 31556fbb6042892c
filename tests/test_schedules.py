"""Schedules of the loop path: the round trip, what edits do, and how much memory is left."""

import json
import re

import numpy as np
import pytest
from conftest import EXAMPLES, systolix

TARGETS = ["cpu", "cuda"]

SMALL = {
    "capsule": "N=1 CI=2 H=5 W=5 CO=2 KY=3 KX=3",
    "conv": "N=2 CI=2 H=6 W=27 CO=5 KY=2 KX=3",
    "fft": "B=2",
    "gemm": "M=37 N=70 K=19",
    "gemm_systolic": "M=3 N=2 K=9",
    "iir": "C=3 N=20",
    "lu": "B=1 N=500",
    "pairhmm": "G=1 R=2 L=5 H=2 W=7",
    "qr": "B=2 M=20 N=17",
    "smith_waterman": "S=4 Q=9 P=3 L=8",
    "trsm": "B=2 N=9 R=20",
    "vector_views": "N=40",
}

STAGED = """schedule gemm {
    tile i by 3, 2 as ii, iii
    tile j by 12 as jj
    tile k by 2, 5 as kk, kkk
    order i, j, k, kk, ii, jj, kkk, iii
    unroll iii
    A >> dram >> fifo(2) >> sram.scope(k)
    B >> dram.out(jj) >> sram.scope(k).out(jj)
    reg.scope(jj) >> C
}
"""

TWO_NESTS = """kernel two(A: f32[M, K], B: f32[K, N]) -> (C: f32[M, N], S: f32[M, N]) {
    for i in 0..M, j in 0..N {
        C[i, j] = sum(A[i, k] * B[k, j] for k in 0..K)
    }
    for i in 0..M, j in 0..N {
        S[i, j] = C[i, j] + (j > 0 ? S[i, j - 1] : 0)
    }
}
schedule two { tile i by 5 as ii }
"""

SCANS = """kernel scans(A: i32[M, N]) -> (Rows: i32[M, N], Columns: i32[M, N]) {
    for i in 0..M, j in 0..N {
        Rows[i, j] = A[i, j] + (j > 0 ? Rows[i, j / 2] : 0)
        Columns[i, j] = A[i, j] + (i > 0 ? Columns[i / 2, j] : 0)
    }
}
"""

DISTANCE = """kernel distance(a: u8[P, L], b: u8[P, L], n: i32[P] in 0..=L, m: i32[P] in 0..=L)
    -> (d: i32[P]) {
    for p in 0..P {
        for j in 0..=m[p] { D[p, 0, j]: i32 = i32(j) }
        for i in 1..=n[p] {
            D[p, i, 0] = i32(i)
            for j in 1..=m[p] {
                let cost = a[p, i - 1] == b[p, j - 1] ? 0 : 1
                D[p, i, j] = min(D[p, i - 1, j] + 1, D[p, i, j - 1] + 1, D[p, i - 1, j - 1] + cost)
            }
        }
        d[p] = D[p, n[p], m[p]]
    }
}
"""

HEAT = """kernel heat(A: f32[N], T: i32 in 0..100000) -> (O: f32[N]) {
    for i in 0..N { U[0, i] = A[i] }
    for t in 0..T, i in 0..N {
        U[t + 1, i] = i == 0 || i == N - 1 ? U[t, i] : (U[t, i - 1] + U[t, i + 1]) / 2
    }
    for i in 0..N { O[i] = U[T, i] }
}
"""


def emit(spec, target, *words):
    return systolix("emit", spec, "--target", target.replace("cpu", "c"), *words).stdout


def explain(spec, target, *words):
    return systolix("explain", spec, "--target", target, *words).stdout


def without_reasons(text):
    return re.sub(r"# It does not run.*\n", "", text)


def assert_round_trip(write_spec, spec, target, *words):
    text = explain(spec, target, *words)
    passed = [*words, "--schedule", write_spec(text, "complete.ure")]
    assert without_reasons(explain(spec, target, *passed)) == without_reasons(text)
    assert emit(spec, target, *passed) == emit(spec, target, *words)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", SMALL)
def test_automatic_schedule_round_trips(name, target, write_spec):
    words = [*SMALL[name].split(), "--math", "strict"]
    assert_round_trip(write_spec, EXAMPLES / f"{name}.ure", target, *words)


@pytest.mark.parametrize("target", TARGETS)
def test_partial_schedule_of_several_parts_round_trips(target, write_spec):
    spec = write_spec(TWO_NESTS)
    assert explain(spec, target).count("tile i by 5 as ii") == 2
    assert_round_trip(write_spec, spec, target)


def test_empty_schedule_is_none(write_spec):
    empty = write_spec("schedule qr { }")
    spec = EXAMPLES / "qr.ure"
    assert emit(spec, "cpu", "--schedule", empty) == emit(spec, "cpu")


@pytest.mark.parametrize("target", TARGETS)
def test_each_edit_changes_the_code(target, write_spec):
    edits = [
        ("", ""),
        ("by 12", "by 20"),
        ("fifo(2)", "fifo(3)"),
        ("fifo(2) >> sram.scope(k)", "fifo(2) >> sram.scope(kk)"),
        ("dram.out(jj)", "dram"),
        ("reg.scope(jj) >> C", ""),
    ]
    codes = {
        emit(EXAMPLES / "gemm.ure", target, "--schedule", write_spec(STAGED.replace(*edit)))
        for edit in edits
    }
    assert len(codes) == len(edits)


def test_ring_takes_shared_memory_by_its_depth(write_spec):
    def lowered(depth):
        schedule = write_spec(STAGED.replace("fifo(2)", f"fifo({depth})"))
        words = ["--target", "cuda", "--schedule", schedule, "--show-phases"]
        done = systolix("emit", EXAMPLES / "gemm.ure", *words)
        return done.stdout + done.stderr

    for depth in (2, 5):
        assert re.search(rf"alloc.*\b{6 * 10 * depth}\b", lowered(depth))


def test_staged_product_is_right(device, tmp_path, write_spec):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype(np.float32) for shape in [(13, 43), (43, 25)])
    words = ["--schedule", write_spec(STAGED)]
    (c,) = device.run(tmp_path, EXAMPLES / "gemm.ure", {"A": a, "B": b}, ["C"], *words)
    np.testing.assert_array_equal(c, a @ b)


def test_nests_are_parted_to_run_in_parallel(write_spec):
    text = re.sub(r"\s+", " ", explain(write_spec(SCANS), "cuda", "M=999", "N=999"))
    assert re.search(r"for Rows \{[^}]*blocks i threads ii", text)
    assert re.search(r"for Columns \{[^}]*blocks j threads jj", text)


def test_sizes_give_few_schedules(write_spec):
    spec = write_spec(SCANS)
    sizes = [1, 3, 17, 100, 1001, 70000]
    assert len({explain(spec, "cuda", f"M={m}", f"N={m + 1}") for m in sizes}) <= 3


def workspace_bytes(device, spec, *words):
    return json.loads(device("bench", spec, *words, "--json").stdout)["workspace_bytes"]


@pytest.mark.parametrize(
    ("text", "sizes", "schedule"),
    [
        ((EXAMPLES / "smith_waterman.ure").read_text(), "S=4 Q=300 P=1 L=300", "blocks p"),
        ((EXAMPLES / "pairhmm.ure").read_text(), "G=1 R=1 H=1 L=300 W=300", "blocks g, r, h"),
        (DISTANCE, "P=1 L=300", "blocks p"),
        (HEAT, "N=300 T=300", "threads i"),
    ],
    ids=["smith_waterman", "pairhmm", "distance", "heat"],
)
def test_planes_fold_to_a_few_rows(device, write_spec, text, sizes, schedule):
    name = re.search(r"kernel (\w+)", text)[1]
    spec = write_spec(f"{text}\nschedule {name} {{ {schedule} }}")
    assert workspace_bytes(device, spec, *sizes.split(), "--check") <= 8 * 301 * 4


def test_sum_as_recurrences_needs_no_memory(device, write_spec):
    schedule = write_spec("schedule gemm { tile j by 3 as jj  blocks i, j }")
    words = ["M=9", "N=9", "K=300", "--math", "strict", "--schedule", schedule]
    assert workspace_bytes(device, EXAMPLES / "gemm_systolic.ure", *words) == 0


ARRAYS = EXAMPLES / "arrays"


@pytest.mark.parametrize("schedule", sorted(ARRAYS.glob("fir_*.ure")), ids=lambda path: path.stem)
def test_classic_linear_array(device, tmp_path, schedule):
    x, w = np.arange(29, dtype=np.float32) ** 2, np.float32([3, -1, 4, 1, -5])
    (y,) = device.run(tmp_path, ARRAYS / "fir.ure", {"x": x, "w": w}, ["y"], "--schedule", schedule)
    np.testing.assert_array_equal(y, np.correlate(x, w))


@pytest.mark.parametrize("schedule", sorted(ARRAYS.glob("gemm_*.ure")), ids=lambda path: path.stem)
def test_classic_product_array(device, tmp_path, schedule):
    a, b = np.float32(np.arange(30).reshape(5, 6) % 7), np.float32(np.arange(42).reshape(6, 7) % 11)
    operands = {"A": a, "B": b}
    (c,) = device.run(tmp_path, EXAMPLES / "gemm.ure", operands, ["C"], "--schedule", schedule)
    np.testing.assert_array_equal(c, a @ b)


def test_mapping_of_one_part_among_several_round_trips(write_spec):
    spec = write_spec("""kernel rows(A: u8[B, M, N], m: i32[B] in 0..M) -> (O: u8[B, N]) {
        for b in 0..B {
            for i in 0..M, j in 0..N {
                let r = A[b, i, j] > 0 ? sum(X[b, k, j] for k in max(i - 3, 0)..i) : 1
                X[b, i, j]: u8 = r - (i > 0 ? X[b, i - 1, j] : 1)
            }
            for j in 0..N { O[b, j] = X[b, m[b], j] }
        }
    }""")
    assert_round_trip(write_spec, spec, "cuda", "B=5", "M=3", "N=1")


HALVES = """
kernel halves(A: f32[N, N], B: f32[N, N]) -> (C: f32[2 * N, N]) {
    for i in 0..N, j in 0..N { C[i, j] = sum(A[i, k] * B[k, j] for k in 0..N) }
    for i in 0..N, j in 0..N { C[N + i, j] = sum(B[i, k] * A[k, j] for k in 0..N) }
}
"""

TWO_TURNS = """
kernel turns(A: f32[N, N], B: f32[N, N]) -> (P: f32[N, N], X: f32[N, N], Y: f32[N, N]) {
    for i in 0..N, j in 0..N { P[i, j] = sum(A[i, k] * B[k, j] for k in 0..N) }
    for i in 0..N, j in 0..N {
        X[j, i] = A[i, j] + 1
        Y[j, i] = X[j, i] * B[i, j]
    }
}
"""


@pytest.mark.parametrize("text", [HALVES, TWO_TURNS], ids=["halves", "two_turns"])
def test_parts_and_nests_that_are_not_one_to_one(write_spec, text):
    spec = write_spec(text)
    assert_round_trip(write_spec, spec, "cpu", "N=300")
    schedule = write_spec(explain(spec, "cpu", "N=300"), "schedule.ure")
    systolix("run", spec, "N=3", "--device", "cpu", "--schedule", schedule, "--check")
