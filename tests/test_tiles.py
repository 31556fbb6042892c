"""Contractions on register tiles: semirings, triangles, schedules, and random index expressions."""

import random
import re

import numpy as np
import pytest
from conftest import EXAMPLES, ROOT, Device, seeds, systolix
from random_contraction import Contraction
from test_tensor_cores import assert_right, prepare

GEMM = EXAMPLES / "gemm.ure"
KERNELS = ROOT / "bench" / "kernels"
CPU = Device("cpu")
DTYPES = {"f32": "f4", "f64": "f8", "i32": "i4", "i16": "i2", "c64": "c8", "c128": "c16"}


def is_on_tiles(done):
    return re.search(r"void .*_tiles", done.stdout + done.stderr) is not None


def product(kind, value, loops="i in 0..M, j in 0..N"):
    return f"""kernel product(A: {kind}[M, K], B: {kind}[K, N]) -> (C: {kind}[M, N]) {{
        for {loops} {{ {value} }}
    }}\n"""


def small_blocks(device, rows="i", columns="j", depth="k", rng=None):
    """A schedule under which small sizes take several blocks and steps."""
    rng = rng or random.Random(0)
    if device.name == "cpu":
        height, tiles, width = (rng.choice(some) for some in ([1, 3, 6], [1, 2], [16, 32]))
        # A tile has at most 64 vectors, and NEON's hold two f64.
        numbers = [f"2, {min(height, 128 // width)}", f"{tiles}, {width}"]
        step = rng.choice([5, 16, 24])
    else:
        numbers = rng.sample([f"4, {rng.choice([1, 2, 4])}", f"8, {rng.choice([1, 4])}"], 2)
        step = rng.choice([8, 16])
    return f"""tile {rows} by {numbers[0]} as r0, r1  tile {columns} by {numbers[1]} as c0, c1
               tile {depth} by {step} as d0  space r1, c1"""


def run_product(device, folder, text, a, b, *words):
    spec = folder / "product.ure"
    spec.write_text(f"{text}schedule product {{ {small_blocks(device)} }}")
    np.save(folder / "A.npy", a)
    np.save(folder / "B.npy", b)
    files = [f"{name}={folder / name}.npy" for name in "ABC"]
    assert is_on_tiles(device("run", spec, *files, *words, "--show-code"))
    return np.load(folder / "C.npy")


def draw(kind, *shape):
    """Small whole numbers, whose sums are exact in any order."""
    parts = np.random.default_rng(shape).integers(-20, 20, (2, *shape))
    return (parts[0] + 1j * parts[1] if kind[0] == "c" else parts[0]).astype(DTYPES[kind])


@pytest.mark.parametrize("seed", seeds(4))
def test_random_contraction(seed, device, tmp_path):
    rng, drawn = random.Random(seed), Contraction(seed, scale=0.5)
    sides = rng.sample([drawn.rows, drawn.columns], 2)
    tiles = small_blocks(device, *(rng.choice(loops) for loops in [*sides, drawn.depth]), rng)
    schedule = f"schedule drawn {{ {tiles} }}" if seed % 2 else ""
    # Tensor cores would take it first.
    arch = rng.choice(["native", "avx2", "neon", "avx512"]) if device.name == "cpu" else "sm_75"
    words = ["--arch", arch] if device.name == "cpu" or not schedule else []
    done = device(*prepare(tmp_path, drawn, schedule), *words, "--show-code")
    assert is_on_tiles(done) or (not schedule and min(map(drawn.count, sides)) < 24)
    assert_right(tmp_path, drawn)


SEMIRINGS = [
    ("i32", "min(A[i, k] + B[k, j]", lambda a, b: (a + b).min(1)),
    ("f32", "max(min(B[k, j], A[i, k])", lambda a, b: np.minimum(a, b).max(1)),
    ("i16", "sum(abs(A[i, k] - B[k, j])", lambda a, b: abs(a - b).sum(1)),
    (
        "f64",
        "sum((B[k, j] - 2 * A[i, k]) * (B[k, j] - 2 * A[i, k])",
        lambda a, b: ((b - 2 * a) ** 2).sum(1),
    ),
    ("c64", "sum(conj(A[i, k]) * B[k, j]", lambda a, b: (a.conj() * b).sum(1)),
]


@pytest.mark.parametrize(("kind", "start", "reference"), SEMIRINGS, ids=[s[0] for s in SEMIRINGS])
def test_semiring(kind, start, reference, device, tmp_path):
    a, b = draw(kind, 19, 37), draw(kind, 37, 70)
    if kind == "i32":  # Padding with the largest number would wrap.
        a += 1 << 29
    found = run_product(device, tmp_path, product(kind, f"C[i, j] = {start} for k in 0..K)"), a, b)
    np.testing.assert_array_equal(found, reference(a[:, :, None], b[None]))


def test_accumulated_minimum_of_nans_is_nan(device, tmp_path):
    steps = """let d = A[i, k] + B[k, j]
               Z[i, j, k] = k == 0 ? d : min(Z[i, j, k - 1], d)
               C[i, j] = Z[i, j, k] when k == K - 1"""
    text = product("f32", steps, "i in 0..M, j in 0..N, k in 0..K").replace(
        "{", "{ require K > 0", 1
    )
    a, b = draw("f32", 9, 30), draw("f32", 30, 20)
    a[2], b[3], a[4, 5] = np.nan, np.nan, -np.inf
    expected = np.fmin.reduce(a[:, :, None] + b[None], 1)
    np.testing.assert_array_equal(run_product(device, tmp_path, text, a, b), expected)


@pytest.mark.parametrize(
    ("value", "is_term"),
    [
        (
            "sum(A[i, k] * B[k, j] for k in max(i - 20, 0)..min(i + 1, K))",
            lambda i, j, k: (i - 20 <= k) & (k <= i),
        ),
        ("sum(2 * k > j + 3 ? A[i, k] * B[k, j] : 0 for k in 0..K)", lambda i, j, k: 2 * k > j + 3),
        ("j <= i ? sum(A[i, k] * B[k, j] for k in 0..K) : 0", lambda i, j, k: j <= i),
    ],
    ids=["band", "guard", "result"],
)
def test_triangle_ignores_infinities_outside_it(value, is_term, device, tmp_path):
    a, b = draw("f32", 45, 50), draw("f32", 50, 70)
    a[3, 7] = a[30, 4] = b[20, 9] = b[6, 40] = np.inf
    found = run_product(device, tmp_path, product("f32", f"C[i, j] = {value}"), a, b)
    i, k, j = np.ogrid[:45, :50, :70]
    with np.errstate(invalid="ignore"):
        expected = np.where(is_term(i, j, k), a[:, :, None] * b[None], 0).sum(1)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "term",
    ["(k <= i ? A[i, k] : conj(A[k, i])) * B[k, j]", "A[i, k] * (k > j ? B[k, j] : conj(B[j, k]))"],
    ids=["left", "right"],
)
def test_hermitian_operand_reads_one_triangle(term, tmp_path):
    a, b = draw("c64", 53, 53), draw("c64", 54, 53)[1:]
    half = a if term[0] == "(" else b
    np.fill_diagonal(half, half.diagonal().real)
    whole = np.tril(half) + np.tril(half, -1).conj().T
    expected = whole @ b if half is a else a @ whole
    half[np.triu_indices(53, 1)] = np.nan
    text = product("c64", f"C[i, j] = sum({term} for k in 0..K)")
    text = text.replace("{", "{ require M == K && N == K", 1)
    np.testing.assert_array_equal(run_product(CPU, tmp_path, text, a, b), expected)


def test_strict_keeps_the_written_order(device, tmp_path):
    a, b = (np.random.default_rng(n).standard_normal((41, 41), np.float32) for n in range(2))
    text = product("f32", "C[i, j] = sum(3 * A[i, k] * B[k, j] for k in 0..K)")
    expected = np.add.accumulate(3 * a[:, :, None] * b[None], 1)[:, -1]
    found = run_product(device, tmp_path, text, a, b, "--math", "strict")
    np.testing.assert_array_equal(found, expected)


def test_empty_sum(device, tmp_path):
    text = product("i32", "C[i, j] = min(A[i, k] + B[k, j] for k in 0..K)")
    found = run_product(device, tmp_path, text, draw("i32", 3, 0), draw("i32", 0, 1))
    np.testing.assert_array_equal(found, np.full((3, 1), 2**31 - 1))


def run_widened(folder, kind, wide, a, b, arch):
    text = f"""kernel product(A: {kind}[M, K], B: {kind}[K, N]) -> (C: {wide}[M, N]) {{
        for i in 0..M, j in 0..N {{
            C[i, j] = sum({wide}(A[i, k]) * {wide}(B[k, j]) for k in 0..K)
        }}
    }}"""
    (folder / "product.ure").write_text(text)
    sizes = [f"M={len(a)}", f"K={len(b)}", f"N={b.shape[1]}", "--arch", arch]
    assert "pair_products" in CPU("emit", folder / "product.ure", *sizes).stdout
    return CPU.run(folder, folder / "product.ure", {"A": a, "B": b}, ["C"], "--arch", arch)[0]


def test_pairs_of_integers_wrap(tmp_path):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-(2**15), 2**15, shape, np.int16) for shape in ((19, 37), (37, 41)))
    a[0] = b[:, 0] = -(2**15)
    found = run_widened(tmp_path, "i16", "i32", a, b, "avx2")
    np.testing.assert_array_equal(found, a.astype(np.int32) @ b.astype(np.int32))


def test_pairs_of_bf16_keep_subnormals_and_infinities(tmp_path):
    a, b = draw("f32", 27, 37), abs(draw("f32", 37, 16)) + 1
    a[3] *= np.float32(2.0**-133)
    a[12, :32] *= np.float32(2.0**-133)
    a[12, 32:] = 0
    a[20, 36] = np.inf
    found = run_widened(tmp_path, "bf16", "f32", a, b, "avx512bf16")
    np.testing.assert_array_equal(found, (a[:, :, None].astype(float) * b).sum(1))


WINDOWS = """type T = f32
const STRIDE = 1
kernel windows(I: T[N, C, H, W], K: T[M, C, 3, 2]) -> (O: T[N, M, H, W / STRIDE]) {
    fn pixel(n, c, y, x) = 0 <= y && y < H && 0 <= x && x < W ? I[n, c, y, x] : 0
    for n in 0..N, m in 0..M, y in 0..H, x in 0..W / STRIDE {
        O[n, m, y, x] = sum(pixel(n, c, y + 1 - ky, STRIDE * x + 3 * kx - 1) * K[m, c, ky, kx]
                            for c in 0..C, ky in 0..3, kx in 0..2)
    }
}
schedule windows {
    tile m by 4, 6 as m0, m1  tile x by 5, 32 as x0, x1  tile kx by 16 as k0  space m1, x1
    I >> fifo(2) >> sram.scope(x0)
}"""


@pytest.mark.parametrize("words", ["-D STRIDE=1", "-D STRIDE=2", "-D STRIDE=2 -D T=f64"])
def test_columns_are_packed_while_tiles_multiply(words, write_spec):
    words = [write_spec(WINDOWS), *words.split(), "--arch", "avx512"]
    for sizes in ["N=2 C=5 H=4 W=75 M=29", "N=9 C=1 H=3 W=7 M=7", "N=1 C=0 H=9 W=40 M=6"]:
        done = CPU("run", *words, *sizes.split(), "--check", "--show-code")
        assert "packing_tile" in done.stdout + done.stderr


@pytest.mark.parametrize(("arch", "width"), [("avx512", 16), ("avx512", 48), ("avx2", 8)])
def test_strips_of_every_height(arch, width, write_spec):
    """Sizes on both sides of those that have a launch of their own."""
    spec = write_spec(f"""{(KERNELS / "batched_gemm.ure").read_text()}
        schedule batched_gemm {{
            tile j by 4, {width} as j0, j1  tile k by 16 as k0  A >> reg  B >> reg
        }}""")
    assert "_strips" in CPU("emit", spec, "--arch", arch).stdout
    for m, n, k in [(9, -1, 3), (12, 0, 16), (5, -7, 0), (23, 1, 5), (16, 0, 17), (7, -15, 2)]:
        sizes = ["L=3", f"M={m}", f"N={max(width + n, 1)}", f"K={k}"]
        CPU("run", spec, *sizes, "--arch", arch, "--check")


def test_threads_share_a_large_product(tmp_path):
    a, b = draw("f32", 1100, 530), draw("f32", 530, 300)
    (found,) = CPU.run(tmp_path, GEMM, {"A": a, "B": b}, ["C"])
    np.testing.assert_array_equal(found, a @ b)


@pytest.mark.parametrize("arch", ["avx512", "neon", "sm_75"])
@pytest.mark.parametrize(
    "words",
    [
        [GEMM, "M=5", "N=900", "K=700", "-D", "T=c64"],
        [KERNELS / "syrk.ure", "N=300", "K=300"],
        [EXAMPLES / "capsule.ure", *"N=8 CI=8 H=9 W=9 CO=8 KY=3 KX=3".split()],
    ],
    ids=lambda words: words[0].stem,
)
def test_schedule_gives_itself(words, arch, tmp_path):
    words = [*words, "--arch", arch]
    if arch == "sm_75" and "M=5" in words:
        words[1] = "M=50"
    text = systolix("explain", *words).stdout
    assert "runs on register tiles" in text
    (tmp_path / "schedule.ure").write_text(text)
    assert systolix("explain", *words, "--schedule", tmp_path / "schedule.ure").stdout == text


@pytest.mark.parametrize(
    ("arch", "old", "new"),
    [("avx2", "A >> reg", "A >> sram.scope(ii)"), ("sm_75", "k by 16 ", "k by 8 ")],
)
def test_edited_schedule_changes_the_code(arch, old, new, tmp_path):
    words = [GEMM, "M=2048", "N=2048", "K=2048", "--arch", arch]
    text = systolix("explain", *words).stdout
    assert old in text
    (tmp_path / "schedule.ure").write_text(text.replace(old, new))
    edited = systolix("emit", *words, "--schedule", tmp_path / "schedule.ure")
    assert is_on_tiles(edited)
    assert edited.stdout != systolix("emit", *words).stdout
