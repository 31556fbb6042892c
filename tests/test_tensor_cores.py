"""Contractions on tensor cores: results, schedules, and the assembler's view of the code."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from conftest import COMMAND, EXAMPLES, ROOT, has_nvrtc, open_device, seeds, systolix
from random_contraction import Contraction

GEMM = EXAMPLES / "gemm.ure"
KERNELS = ROOT / "bench" / "kernels"
LARGE = "M=4096 N=4096 K=4096"


@pytest.fixture(params=["cuda", "emulated cuda"])
def gpu(request):
    return open_device(request.param)


def uses_tensor_cores(source):
    return re.search(r"wgmma\.mma_async|mma\.sync", source) is not None


def prepare(folder, contraction, schedule):
    """Writes a random contraction's files, and returns the words of the command that runs it."""
    print(contraction.text(), schedule, contraction.extents)
    (folder / "drawn.ure").write_text(contraction.text() + schedule)
    for name, array in contraction.inputs.items():
        np.save(folder / f"{name}.npy", array)
    files = [
        f"{name}={folder / name}.npy" for name in [*contraction.inputs, *contraction.outputs()]
    ]
    scalars = [f"{name}={value}" for name, value in contraction.scalars().items()]
    return ["run", folder / "drawn.ure", *files, *scalars]


def assert_right(folder, contraction):
    contraction.assert_right([np.load(folder / f"{name}.npy") for name in contraction.outputs()])


@pytest.mark.parametrize("seed", seeds(10))
@pytest.mark.parametrize("arch", ["sm_90a", "sm_80"])
def test_random_contraction(arch, seed, gpu, tmp_path):
    contraction = Contraction(seed, scale=1 if gpu.env else 1 + seed % 7)
    is_automatic = seed % 3 == 0 and contraction.count(contraction.depth) > 128
    schedule = "" if is_automatic else contraction.schedule(seed % 3 > 0, arch)
    done = gpu(*prepare(tmp_path, contraction, schedule), "--arch", arch, "--show-code")
    assert uses_tensor_cores(done.stdout + done.stderr)
    assert_right(tmp_path, contraction)


@pytest.mark.parametrize("kind", ["f16", "f32", "f64"])
@pytest.mark.parametrize(("a", "b"), [("i, k", "j, k"), ("k, i", "k, j")])
def test_operands_read_in_place(kind, a, b, gpu, write_spec):
    shapes = [subscripts.translate(str.maketrans("ijk", "MNK")) for subscripts in (a, b)]
    spec = write_spec(f"""
        kernel product(A: {kind}[{shapes[0]}], B: {kind}[{shapes[1]}]) -> (C: {kind}[M, N]) {{
            for i in 0..M, j in 0..N {{ C[i, j] = sum(A[{a}] * B[{b}] for k in 0..K) }}
        }}
        schedule product {{
            tile i by 128 as ii  tile j by 64 as jj  space ii, jj
            A >> fifo(2) >> sram  B >> fifo(3) >> sram
        }}""")
    done = gpu("run", spec, "M=136", "N=72", "K=72", "--check", "--show-code")
    assert kind != "f16" or "cp.async.bulk.tensor" in done.stdout + done.stderr


def test_gathers_short_runs(gpu, write_spec):
    """Memory runs on from a piece of a line to the next row."""
    schedule = write_spec("""schedule capsule {
        tile n by 16 as nn  tile r by 4 as rr  tile co by 4 as co_in  tile c by 4 as cc
        tile ci by 8 as ci_in  tile m by 4 as mm
        space nn, rr, co_in, cc
        P >> fifo(2) >> sram
    }""")
    sizes = ["N=17", "CI=9", "CO=3", "H=3", "W=4", "KY=2", "KX=2"]
    done = gpu(
        "run", EXAMPLES / "capsule.ure", *sizes, "--schedule", schedule, "--check", "--show-code"
    )
    assert "cp.async.cg" in done.stdout + done.stderr


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "initcheck", "synccheck"])
@pytest.mark.parametrize("seed", seeds(10)[:10])
def test_sanitizer_is_silent(tool, seed, tmp_path):
    open_device("cuda")
    if not shutil.which("compute-sanitizer"):
        pytest.skip("no compute-sanitizer")
    contraction = Contraction(seed)
    arch = "sm_80" if seed % 4 == 3 else "sm_90a"
    words = [
        *prepare(tmp_path, contraction, contraction.schedule(seed % 3 > 0, arch)),
        "--arch",
        arch,
    ]
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--print-limit", "3"]
    subprocess.run([*sanitizer, COMMAND, *words, "--device", "cuda"], check=True, timeout=300)
    assert_right(tmp_path, contraction)


TUNED = {
    "f32": (GEMM, LARGE),
    "f32 small": (GEMM, "M=512 N=512 K=512"),
    "f32 skinny": (GEMM, "M=81920 N=128 K=2400"),
    "f32 deep": (GEMM, "M=128 N=128 K=100000"),
    "f64": (GEMM, f"{LARGE} -D T=f64"),
    "f32 shallow": (GEMM, "M=8192 N=8192 K=64"),
    "bf16": (EXAMPLES / "gemm_bf16.ure", LARGE),
    "bf16 odd": (EXAMPLES / "gemm_bf16.ure", "M=4097 N=4099 K=4093"),
    "i8": (KERNELS / "gemm_i8.ure", LARGE),
    "conv": (EXAMPLES / "conv.ure", "N=64 CI=256 CO=256 H=56 W=56 KY=3 KX=3 -D PAD=1"),
    "stem": (EXAMPLES / "conv.ure", "N=64 CI=3 CO=64 H=224 W=224 KY=7 KX=7 -D PAD=3 -D STRIDE=2"),
    "capsule": (EXAMPLES / "capsule.ure", "N=256 CI=32 CO=32 H=15 W=15 KY=3 KX=3"),
}


def for_cuda(verb, spec, sizes, *words, **options):
    return systolix(verb, spec, *sizes.split(), "--target", "cuda", *words, **options)


@pytest.mark.parametrize("name", TUNED)
def test_explained_schedule_gives_the_same_code(name, write_spec):
    schedule = for_cuda("explain", *TUNED[name]).stdout
    passed_back = ["--schedule", write_spec(schedule)]
    source = for_cuda("emit", *TUNED[name]).stdout
    assert uses_tensor_cores(source)
    assert for_cuda("explain", *TUNED[name], *passed_back).stdout == schedule
    assert for_cuda("emit", *TUNED[name], *passed_back).stdout == source


@pytest.mark.thorough
@pytest.mark.parametrize("name", TUNED)
def test_compiles_without_spills(name):
    if not has_nvrtc():
        pytest.skip("no NVRTC")
    done = for_cuda("emit", *TUNED[name], "--report")
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", done.stdout)) == {"0"}
    assert "Potential Performance Loss" not in done.stdout  # as when wgmma is serialized


@pytest.mark.thorough
@pytest.mark.parametrize(("arch", "kib"), [("sm_80", 163), ("sm_89", 99), ("sm_120", 99)])
@pytest.mark.parametrize("name", ["f32", "f64", "bf16"])
def test_compiles_for_other_gpus(name, arch, kib):
    if not has_nvrtc():
        pytest.skip("no NVRTC")
    done = for_cuda("emit", *TUNED[name], "--arch", arch, "--report")
    (shared_bytes,) = re.findall(r"_product_\d: \d+ threads, (\d+) bytes", done.stdout)
    assert int(shared_bytes) <= kib << 10


def test_recurrences_give_the_same_schedule():
    systolic = for_cuda("explain", EXAMPLES / "gemm_systolic.ure", LARGE).stdout
    assert systolic == for_cuda("explain", GEMM, LARGE).stdout


SCHEDULE = """schedule gemm on cuda {
    tile i by 128 as ii
    tile j by 64 as jj
    tile k by 2, 32 as kk, kkk
    order i, j, k, kk, ii, jj, kkk
    space ii, jj
    A >> dram >> fifo(3) >> sram.scope(kk)
    B >> dram >> fifo(2) >> sram.scope(kk)
}"""


def test_each_edit_changes_the_code(write_spec):
    edits = [
        ("", ""),
        ("by 128", "by 64"),
        ("by 64", "by 48"),
        ("scope(kk)", "scope(k)"),
        ("fifo(3)", "fifo(4)"),
        ("A >> dram", "A"),
        ("space", "blocks i, j, k  space"),
        ("space ii, jj", "space jj, ii"),
    ]
    sources = {
        for_cuda("emit", GEMM, LARGE, "--schedule", write_spec(SCHEDULE.replace(*edit))).stdout
        for edit in edits
    }
    assert len(sources) == len(edits)
    assert all(map(uses_tensor_cores, sources))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [(("fifo(3)", "fifo(30)"), "bytes of shared memory"), (("by 64", "by 256"), "registers")],
)
def test_refuses_what_does_not_fit(edit, cause, write_spec):
    schedule = write_spec(SCHEDULE.replace(*edit))
    message = for_cuda("explain", GEMM, LARGE, "--schedule", schedule, status=1).stderr
    assert ":6:5: error:" in message and "[does-not-fit]" in message and cause in message


@pytest.mark.parametrize(
    ("value", "is_term", "directives"),
    [
        ("sum(A[i, k] * B[k, j] for k in 0..=i)", lambda i, j, k: k <= i, "A >> dram >> sram"),
        ("sum(A[i, k] * B[k, j] for k in j + 70..N)", lambda i, j, k: k >= j + 70, "A >> sram"),
        ("sum(A[i, k] * B[k, j] for k in i..N)", lambda i, j, k: k >= i, "blocks i, j, k"),
        ("j > i ? 0 : sum(A[i, k] * B[k, j] for k in 0..N)", lambda i, j, k: j <= i, ""),
    ],
    ids=["lower", "band", "upper in stretches", "result"],
)
def test_triangles_ignore_what_is_outside_them(
    value, is_term, directives, gpu, write_spec, tmp_path
):
    spec = write_spec(f"""
        kernel product(A: f32[N, N], B: f32[N, N]) -> (C: f32[N, N]) {{
            for i in 0..N, j in 0..N {{ C[i, j] = {value} }}
        }}
        schedule product {{
            tile i by 64 as ii  tile j by 64 as jj  space ii, jj  {directives}
        }}""")
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 140, 140)).astype(np.float32)
    a[3, 7] = a[130, 4] = b[20, 9] = b[100, 80] = np.inf
    np.save(tmp_path / "A.npy", a)
    np.save(tmp_path / "B.npy", b)
    done = gpu("run", spec, *(f"{name}={tmp_path / name}.npy" for name in "ABC"), "--show-code")
    assert uses_tensor_cores(done.stdout + done.stderr)
    i, k, j = np.ogrid[:140, :140, :140]
    with np.errstate(invalid="ignore"):
        expected = np.where(is_term(i, j, k), a[:, :, None] * b[None], 0).sum(1)
    np.testing.assert_array_equal(np.load(tmp_path / "C.npy"), expected)


def test_a_first_step_that_is_known_beforehand(gpu, write_spec):
    spec = write_spec("""
        kernel product(A: f32[N, 256], B: f32[256, N]) -> (C: f32[N, N]) {
            for i in 0..N, j in 0..N {
                C[i, j] = sum(k >= 70 ? A[i, k] * B[k, j] : 0 for k in 0..256)
            }
        }
        schedule product { tile i by 64 as ii  tile j by 64 as jj  space ii, jj }""")
    done = gpu("run", spec, "N=72", "--check", "--show-code")
    assert uses_tensor_cores(done.stdout + done.stderr)
