"""Recurrences over a plane: random ones against the interpreter, and alignments by their values."""

import random
import re

import numpy as np
import pytest
from conftest import EXAMPLES, ROOT, open_device, seeds, systolix

SMITH_WATERMAN = EXAMPLES / "smith_waterman.ure"


@pytest.fixture(params=["cuda", "emulated cuda"])
def gpu(request):
    return open_device(request.param)


def explain(spec, *words):
    return systolix("explain", spec, "--target", "cuda", *words).stdout


class RandomPlane:
    """A recurrence of one or two variables, with its edges and its results written in any way."""

    def __init__(self, seed):
        self.r = r = random.Random(seed)
        self.type = r.choice(["i32", "i32", "i32", "i16", "i64", "f32", "f64"])
        self.is_extreme = self.type[0] == "i" and r.random() < 0.7
        self.variables = ["X", "Y"][: r.randint(1, 2)]
        self.rows = r.choice(["N", "N", "n[p]"])
        self.columns = r.choice(["M", "m[p]"])
        self.is_backward = r.random() < 0.2

    def cell(self, name, i, j):
        return f"{name}[p, {f'{self.rows} - ({i})' if self.is_backward else i}, {j}]"

    def term(self):
        return self.r.choice(
            [
                f"{self.type}(w[a[i - 1], b[p, j - 1]])",
                "(a[i - 1] == b[p, j - 1] || a[i - 1] == 2 ? 2 : -1)",
                f"{self.type}(c[p, i - 1])",
                f"{self.type}(b[p, j - 1])",
                "(j > 1 && b[p, j - 2] == a[i - 1] ? 3 : 0)",
                "(c[0, i - 1] < z[p, j - 1] ? 1 : -1)",
                "-2",
            ]
        )

    def inner(self, index):
        r = self.r
        reads = [self.cell(self.variables[-1], "i - 1", "j"), self.cell("X", "i", "j - 1")]
        reads.append(self.cell(r.choice(self.variables), "i - 1", "j - 1"))
        reads += [self.cell("X", "i", "j")] * index
        if r.random() < 0.3:
            reads.append(f"(i > 1 && j > 1 ? {self.cell('X', 'i - 2', 'j - 2')} : 1)")
        terms = [f"{read} + {self.term()}" for read in reads]
        if self.is_extreme:
            return f"{r.choice(['min', 'max'])}({', '.join(terms)})"
        return f"({' + '.join(terms)}) / {len(terms)}"

    def edge(self, name, along):
        before = self.cell(name, "i - 1", 0) if along == "i" else self.cell(name, 0, "j - 1")
        return self.r.choice(["0", f"{self.type}({along})", f"{before} - 1"])

    def plane(self):
        rows, columns, typed = self.rows, self.columns, f": {self.type} ="
        lefts, tops = ([self.edge(name, along) for name in self.variables] for along in "ij")
        inners = [self.inner(index) for index in range(len(self.variables))]
        parts = list(zip(self.variables, lefts, tops, inners, strict=True))
        store = f"whole[p, i, j] = {self.cell('X', 'i', 'j')}"
        if self.r.random() < 0.5:
            lines = [
                f"{self.cell(name, 'i', 'j')}{typed} i == 0 ? (j == 0 ? 1 : {top}) "
                f": j == 0 ? {left} : {inner}"
                for name, left, top, inner in parts
            ]
            self.is_stored = (rows, columns) == ("N", "M") and self.r.random() < 0.5
            lines += [store] * self.is_stored
            return f"for i in 0..={rows}, j in 0..={columns} {{ {' '.join(lines)} }}"
        self.is_stored = False
        before = [f"{self.cell(name, 0, 0)}{typed} 1" for name in self.variables]
        before += [
            f"for j in 1..={columns} {{ {self.cell(v, 0, 'j')} = {t} }}" for v, _, t, _ in parts
        ]
        left = " ".join(f"{self.cell(v, 'i', 0)} = {edge}" for v, edge, _, _ in parts)
        inner = " ".join(f"{self.cell(v, 'i', 'j')} = {value}" for v, _, _, value in parts)
        row = f"{left} for j in 1..={columns} {{ {inner} }}"
        return f"{' '.join(before)} for i in 1..={rows} {{ {row} }}"

    def result(self):
        r, name = self.r, self.r.choice(self.variables)
        op = r.choice(["min", "max", "max" if self.is_extreme else "sum"])
        rows, columns = (
            f"i in {r.randint(0, 1)}..={self.rows}",
            f"j in {r.randint(0, 1)}..={self.columns}",
        )
        return r.choice(
            [
                self.cell(name, self.rows, self.columns),
                self.cell(name, f"{self.rows} / 2", f"{self.columns} / 3"),
                f"{op}({self.cell(name, 'i', 'j')} for {rows}, {columns})",
                f"{op}({self.cell(name, self.rows, 'j')} for {columns})",
                f"{op}({self.cell(name, 'i', self.columns)} for {rows})",
            ]
        )

    def text(self):
        plane = self.plane()
        whole = f", whole: {self.type}[P, N + 1, M + 1]" if self.is_stored else ""
        return f"""kernel plane(w: i8[S, S], a: u8[N] in 0..S, b: u8[P, M] in 0..S, c: i8[P, N],
                z: i8[P, M], n: i32[P] in 0..=N, m: i32[P] in 0..=M)
                -> (out: {self.type}[P, 2]{whole}) {{
            require P >= 1
            for p in 0..P {{
                {plane}
                out[p, 0] = {self.result()}
                out[p, 1] = {self.result()}
            }}
        }}"""


@pytest.mark.parametrize("seed", seeds(10))
def test_random_planes_agree_with_the_interpreter(gpu, write_spec, seed):
    plane = RandomPlane(seed)
    spec, r = write_spec(plane.text()), plane.r
    sizes = ["S=4", f"P={r.choice([1, 3, 21])}", f"N={r.randint(0, 90)}", f"M={r.randint(0, 70)}"]
    lanes, rows, axis = r.choice([4, 8, 32]), r.randint(2, 5), r.choice("iij")
    tile = f"tile {axis} by {lanes}, {rows} as lane, row"
    wishes = [f"tile p by {32 // lanes}, 2 as arrays, halves", "blocks p", f"blocks p, {axis}"]
    for wish in [r.choice(wishes), "blocks p"]:
        schedule = write_spec(f"schedule plane {{ {tile} {wish} }}", "schedule.ure")
        words = [*sizes, "--schedule", schedule]
        if (
            "runs as a wavefront"
            in systolix("explain", spec, "--target", "cuda", *words, status=None).stdout
        ):
            gpu("run", spec, *words, "--check")
            return
    pytest.fail(f"no wavefront for\n{plane.text()}")


class RandomReadingPlane(RandomPlane):
    """Its cells also read what differs from lane to lane."""

    def term(self):
        reads = [
            "w[b[p, (i - 1) % max(M, 1)], b[p, j - 1]]",
            "(z[p, j - 1] >= 0 && z[p, j - 1] < S ? w[a[i - 1], z[p, j - 1]] : -1)",
            "z[p, (i + j) % M]",
            "(i <= j ? z[p, j - i] : 1)",
        ]
        return f"{self.type}({self.r.choice(reads)})" if self.r.random() < 0.3 else super().term()


@pytest.mark.thorough
@pytest.mark.parametrize("seed", seeds(14))
def test_random_planes_in_lockstep(write_spec, seed):
    plane = RandomReadingPlane(seed)
    spec, r = write_spec(plane.text()), plane.r
    axis, width, rows = r.choice("ij"), r.choice([1, 3, 8, 16, 32]), r.randint(2, 9)
    wish = r.choice(["", f"tile p by {width} as l", f"tile {axis} by {width}, {rows} as l, r"])
    planes = r.choice([1, 3] if "," in wish else [5, 37])
    sizes = [f"S={r.choice([4, 50])}", f"P={planes}", f"N={r.randint(0, 150)}"]
    sizes += [f"M={r.randint(0, 150)}", "--arch", r.choice(["native", "native", "sse2"])]
    schedule = write_spec(f"schedule plane {{ {wish} }}", "s.ure")
    text = systolix("explain", spec, *sizes, "--target", "c", "--schedule", schedule).stdout
    assert "runs with a strip in each lane of a vector" in text
    systolix(
        "run", spec, *sizes, "--device", "cpu", "--check", "--schedule", write_spec(text, "s.ure")
    )


@pytest.mark.parametrize("seed", seeds(3))
def test_cores_share_the_columns_of_random_planes(write_spec, seed):
    plane = RandomReadingPlane(seed)
    spec, r = write_spec(plane.text()), plane.r
    sizes = ["S=4", "P=5", f"N={r.randint(2, 20)}", f"M={r.randint(520, 600)}"]
    schedule = write_spec("schedule plane { tile p by 16 as l  tile i by 4 as r }", "s.ure")
    words = [*sizes, "--device", "cpu", "--schedule", schedule, "--check", "--show-code"]
    done = systolix("run", spec, *words)
    assert "await_count" in done.stdout + done.stderr


def random_table(r):
    """A plane with an input and an output for each cell, of any types and in any direction."""
    types = ["u8", "i16", "i32", "i64", "f16", "f32", "f64"]
    kind, given, made = r.choice(["u8", "i16", "i32", "i32", "f32", "f64"]), *r.sample(types, 2)
    i, j = r.choice(["i", "i", "N - 1 - i"]), r.choice(["j", "j", "M - 1 - j"])
    reads = [
        f"x[p, {i}, {j}]",
        "(i + 1 < N && j + 2 < M ? x[p, i + 1, j + 2] : x[p, i, j])",
        "(j >= i ? x[p, i, j - i] : 1)",
        "(2 * j < M ? x[p, i, 2 * j] : 2)",
        "(a[i] >= 0 && a[i] < N ? x[p, a[i], j] : 3)",
        "turned[p, j, i]",
        "w[a[i] & 3, b[p, j]]",
    ]
    first, second = (f"{kind}({read})" for read in r.sample(reads, 2))
    up, left = "H[p, i - 1, j]", "H[p, i, j - 1]"
    value = r.choice(
        [
            "H[p, i, j]",
            f"i > 0 && j > 0 && {up} < {left} ? 1 : j > 1 && H[p, i, j - 2] > 0 ? 2 : 0",
            f"max(H[p, i, j], {second})",
        ]
    )
    shape, cell = r.choice([("N, M", f"{i}, {j}"), ("N, M", "i, j"), ("M, N", "j, i")])
    stores = r.choice(
        [
            f"y[p, {cell}] = {made}({value})",
            f"y[p, {cell}] = {made}({value}) when j > i  y[p, {cell}] = 7 when j <= i",
            f"y[p, {cell}] = {made}({value}) when j % 3 == 1  y[p, {cell}] = 7 when j % 3 != 1",
        ]
    )
    return f"""kernel plane(x: {given}[P, N, M], turned: {given}[P, M, N], w: i8[4, 4], a: i8[N],
            b: u8[P, M] in 0..4) -> (y: {made}[P, {shape}], z: bool[P, N, M]) {{
        for p in 0..P, i in 0..N, j in 0..M {{
            H[p, i, j]: {kind} = {first} + (i == 0 || j == 0 ? 1 : min({up}, {left} + {second}))
            {stores}
            z[p, i, j] = H[p, i, j] > {first}
        }}
    }}"""


@pytest.mark.thorough
@pytest.mark.parametrize("seed", seeds(5))
def test_random_tables_in_lockstep(write_spec, seed):
    r = random.Random(seed)
    spec = write_spec(random_table(r))
    axis, width, rows = r.choice("iij"), r.choice([1, 3, 8, 16, 32]), r.randint(2, 5)
    wish = r.choice([f"tile p by {width} as l", f"tile {axis} by {width}, {rows} as l, r"])
    words = [f"P={r.choice([1, 3] if ',' in wish else [5, 19])}", f"N={r.randint(0, 90)}"]
    words += [f"M={r.choice([r.randint(0, 150), 600])}", "--device", "cpu"]
    words += ["--arch", r.choice(["native", "sse2"]), "--math", r.choice(["default", "strict"])]
    words += ["--schedule", write_spec(f"schedule plane {{ {wish} }}", "s.ure")]
    assert "runs with a strip in each lane of a vector" in systolix("explain", spec, *words).stdout
    systolix("run", spec, *words, "--check")


def align(score, query, subject):
    """Gotoh's algorithm, a row at a time, with the example's gap penalties."""
    best, above, gaps = 0, np.zeros(len(subject) + 1, np.int64), np.zeros(len(subject), np.int64)
    ramp = np.arange(len(subject) + 1)
    for symbol in query:
        gaps = np.maximum(gaps - 1, above[1:] - 11)
        row = np.append(0, np.maximum(0, np.maximum(gaps, above[:-1] + score[symbol, subject])))
        row[1:] = np.maximum(row[1:], np.maximum.accumulate(row + ramp)[:-1] - ramp[:-1] - 11)
        best, above = max(best, row.max()), row
    return best


@pytest.mark.parametrize(
    ("subjects", "rows", "columns", "match", "tiles"),
    [
        (300, 70, 40, 9, "tile p by 8, 2 as a, h  tile i by 8, 4 as lane, row"),
        (20, 400, 400, 127, "tile p by 4, 2 as a, h  tile i by 8, 8 as lane, row"),
        (2, 500, 300, 9, "tile i by 32, 2 as lane, row  blocks p, i"),
        (1, 600, 600, 127, "tile i by 32, 2 as lane, row  blocks p, i"),
    ],
    ids=["ordered by length", "past 16 bits", "relay", "one past 16 bits"],
)
def test_alignment_scores(device, tmp_path, write_spec, subjects, rows, columns, match, tiles):
    rng = np.random.default_rng(rows)
    score = rng.integers(-4, 2, (20, 20)).astype(np.int8)
    np.fill_diagonal(score, match)
    query = rng.integers(0, 20, rows, np.uint8)
    subject = rng.integers(0, 20, (subjects, columns), np.uint8)
    length = rng.integers(0, columns + 1, subjects, np.int32)
    subject[-1], length[-1] = query[:columns], columns
    schedule = write_spec(f"schedule smith_waterman {{ {tiles if device.name == 'cuda' else ''} }}")
    inputs = {"score": score, "query": query, "subject": subject, "length": length}
    (best,) = device.run(tmp_path, SMITH_WATERMAN, inputs, ["best"], "--schedule", schedule)
    assert best.tolist() == [
        align(score, query, s[:n]) for s, n in zip(subject, length, strict=True)
    ]
    assert best[-1] == match * columns


def random_local_plane(r):
    """Its variables have floors and its maximum is taken, so it can be tried in bytes."""
    kind = r.choice(["i16", "i32", "i32", "i64"])
    opening, extension, floor = r.randint(1, 20), r.randint(0, 3), r.randint(-9, 9)
    looked_up = "N", f"{kind}(w[a[i - 1], b[g, p, j - 1]])"
    rows, entry = r.choice([looked_up, looked_up, ("min(n[p], N)", r.randint(1, 9))])
    gaps = "E[g, p, i, j]", f"H[g, p, i - 1, j] - {r.choice([opening, 5])}"
    inner = f"max({floor}, {', '.join(gaps)}, H[g, p, i - 1, j - 1] + {entry})"
    inner = r.choice([inner, inner, f"min({inner}, H[g, p, i, j - 1] + {r.randint(1, 9)})"])
    edge = r.choice(["0", "0", "0", "p % 3", "p % 40 - 1", "p % 9 * 40", "(i + j) % 7"])
    columns = r.choice(["M", "min(n[p], M)"])
    cells = f"i in 0..={rows}, j in 0..={columns}"
    other = r.choice([f"min(E[g, p, i, j] for {cells})", f"E[g, p, {rows}, {columns}]"])
    return f"""kernel plane(w: i8[S, S], a: u8[N] in 0..S, b: u8[G, P, M] in 0..S,
            n: i32[P] in 0..60) -> (best: {kind}[G, P], other: {kind}[G, P]) {{
        for g in 0..G, p in 0..P {{
            for {cells} {{
                E[g, p, i, j]: {kind} = i == 0 || j == 0 ? 0
                    : max(E[g, p, i, j - 1] - {extension}, H[g, p, i, j - 1] - {opening})
                H[g, p, i, j]: {kind} = i == 0 || j == 0 ? {kind}({edge}) : {inner}
            }}
            best[g, p] = max(H[g, p, i, j] for {cells})
            other[g, p] = {other}
        }}
    }}"""


@pytest.mark.parametrize("seed", seeds(4))
def test_random_planes_in_bytes(tmp_path, write_spec, seed):
    """The table's scale lets some planes overflow, or none, or all."""
    r, rng = random.Random(seed), np.random.default_rng(seed)
    spec, most = write_spec(random_local_plane(r)), r.choice([2, 4, 8, 14, 70])
    planes, rows, columns = r.choice([7, 70, 270]), r.randint(0, 50), r.randint(0, 50)
    inputs = {
        "w": rng.integers(r.choice([-5, -16, -30]), most + 1, (4, 4), np.int8),
        "a": rng.integers(0, 4, rows, np.uint8),
        "b": rng.integers(0, 4, (r.choice([1, 2]), planes, columns), np.uint8),
        "n": rng.integers(0, 60, planes, np.int32),
    }
    arch, width = r.choice([("sse2", 16), ("avx2", 32), ("avx512", 64)])
    schedule = write_spec(f"schedule plane {{ tile p by {width} as l  tile j by 6 as r }}", "s.ure")
    words = ["--arch", arch, "--schedule", schedule]
    assert "are_left" in systolix("emit", spec, "S=4", "--target", "c", *words).stdout
    found = open_device("cpu").run(tmp_path, spec, inputs, ["best", "other"], *words)
    expected = open_device("interp").run(tmp_path, spec, inputs, ["best", "other"])
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("step", [1, 7])
def test_values_that_are_held_higher_overflow_sooner(tmp_path, write_spec, step):
    spec = write_spec(f"""kernel climb(n: i32[P] in 0..300) -> (best: i32[P]) {{
        for p in 0..P {{
            for i in 0..=3, j in 0..=n[p] {{
                H[p, i, j]: i32 = i == 0 || j == 0 ? 0
                    : max(H[p, i - 1, j] + {step}, H[p, i, j - 1] + {step})
            }}
            best[p] = max(H[p, i, j] for i in 0..=3, j in 0..=n[p])
        }}
    }}""")
    n = np.arange(1024, dtype=np.int32) % 299 + 1
    assert "are_left" in systolix("emit", spec, "P=1024", "--target", "c").stdout
    (best,) = open_device("cpu").run(tmp_path, spec, {"n": n}, ["best"])
    np.testing.assert_array_equal(best, step * (n + 2))


def test_scores_on_both_sides_of_a_bytes_range(tmp_path):
    rng, cpu = np.random.default_rng(0), open_device("cpu")
    score = np.where(np.eye(20), 1, -9).astype(np.int8)
    query, length = rng.integers(0, 20, 270, np.uint8), np.arange(1100, dtype=np.int32) % 271
    inputs = {
        "score": score,
        "query": query,
        "subject": np.tile(query, (1100, 1)),
        "length": length,
    }
    (best,) = cpu.run(tmp_path, SMITH_WATERMAN, inputs, ["best"])
    np.testing.assert_array_equal(best, length)


@pytest.mark.parametrize("match", [9, 127])
def test_cores_share_a_few_long_alignments(tmp_path, write_spec, match):
    """The best stretch ends within the first core's columns, past 16 bits or not."""
    rng, cpu = np.random.default_rng(match), open_device("cpu")
    score = rng.integers(-90, -60, (20, 20)).astype(np.int8)
    np.fill_diagonal(score, match)
    query, subject = rng.integers(0, 20, 300, np.uint8), rng.integers(0, 20, (4, 1500), np.uint8)
    subject[0, 9:309] = subject[1, 600:900] = query
    length = np.array([1500, 1400, 30, 0], np.int32)
    schedule = write_spec("schedule smith_waterman { tile p by 32 as l  tile i by 8 as r }")
    inputs = {"score": score, "query": query, "subject": subject, "length": length}
    (best,) = cpu.run(tmp_path, SMITH_WATERMAN, inputs, ["best"], "--schedule", schedule)
    assert best.tolist() == [match * 300] * 2 + [align(score, query, subject[2, :30]), 0]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("spec", "sizes"),
    [
        (EXAMPLES / "pairhmm.ure", "G=64 R=32 H=32 L=150 W=200"),
        (SMITH_WATERMAN, "S=25 Q=2000 P=100000 L=700"),
        (SMITH_WATERMAN, "S=100 Q=100000 P=1 L=100000"),
        (ROOT / "bench/kernels/dtw.ure", "N=300 P=50000 M=400"),
        (ROOT / "bench/kernels/damerau.ure", "N=300 P=50000 M=400"),
        (ROOT / "bench/kernels/signature.ure", "P=300 N=200 Q=300 M=200"),
    ],
    ids=lambda value: getattr(value, "stem", ""),
)
def test_schedule_round_trips_and_does_not_spill(write_spec, spec, sizes):
    text = explain(spec, *sizes.split())
    assert "runs as a wavefront" in text
    assert explain(spec, *sizes.split(), "--schedule", write_spec(text)) == text
    report = systolix("emit", spec, *sizes.split(), "--target", "cuda", "--report").stdout
    assert set(re.findall(r"(\d+) bytes spill stores", report)) == {"0"}
