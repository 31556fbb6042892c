"""Every example as exported C, OpenCL and CUDA, at the sizes that it is built for and at others.

Without a GPU, the CUDA runs on the emulator.
"""

import itertools
import re
import shutil
from pathlib import Path

import pytest
from conftest import AWKWARD_SIZES, EXAMPLES, ROOT, open_device, systolix
from exported import Exported, call, read_sizes

# What to schedule for, and then sizes to call with: those, larger ones, thin ones and empty ones.
SIZES = {
    "capsule": ["N=8 CI=16 H=9 W=9 CO=16 KY=3 KX=3", "N=1 CI=1 H=2 W=1 CO=1 KY=2 KX=1"],
    "conv": ["N=2 CI=32 H=18 W=20 CO=64 KY=3 KX=3", "N=1 CI=0 H=3 W=3 CO=2 KY=1 KX=1"],
    "fft": ["B=16", "B=0"],
    "gemm": ["M=256 K=256 N=256", "M=1 K=1028 N=1", "M=4 K=0 N=4", "M=0 K=4 N=4"],
    "gemm_bf16": ["M=256 K=256 N=256", "M=1 K=8 N=520", "M=8 K=0 N=8"],
    "gemm_systolic": ["M=64 K=64 N=64", "M=1 K=1 N=1"],
    "heat": [
        "N=256 M=256 rate=0.2 steps=8",
        "N=1 M=700 rate=0.1 steps=3",
        "N=4 M=4 rate=1 steps=0",
    ],
    "iir": ["C=64 N=512 gain=0.5", "C=1 N=5000 gain=2", "C=3 N=0 gain=1"],
    "lu": ["B=64 N=16", "B=2 N=17", "B=1 N=70", "B=1 N=1", "B=2 N=0"],
    "pairhmm": ["G=2 R=8 L=32 H=16 W=32", "G=1 R=2 L=34 H=3 W=30", "G=1 R=1 L=1 H=1 W=1"],
    "qr": ["B=64 M=32 N=16", "B=2 M=33 N=17", "B=1 M=600 N=3", "B=1 M=3 N=0"],
    "smith_waterman": ["S=20 Q=32 P=64 L=32", "S=33 Q=40 P=9 L=20", "S=4 Q=600 P=3 L=90"],
    "trsm": ["B=64 N=16 R=16", "B=2 N=17 R=300", "B=1 N=300 R=1"],
    "vector_views": ["N=4096", "N=0"],
}


def test_every_example_is_listed():
    assert set(SIZES) == {path.stem for path in EXAMPLES.glob("*.ure")}


def check_example(folder, name, target, **options):
    exported = Exported(folder, EXAMPLES / f"{name}.ure", target, SIZES[name][0], **options)
    for sizes in [*SIZES[name], AWKWARD_SIZES[name]]:
        exported.check(sizes, skews=(0,) if target == "opencl" else (0, 1))


@pytest.mark.parametrize("target", ["c", "opencl", "cuda"])
@pytest.mark.parametrize("name", SIZES)
def test_example(tmp_path, name, target):
    check_example(tmp_path, name, target)


def test_lopsided_calls_to_an_export_without_sizes(tmp_path):
    gemm = Exported(tmp_path, EXAMPLES / "gemm.ure", "c")
    for m, k, n in itertools.product((1, 4, 131), repeat=3):
        gemm.check(f"M={m} K={k} N={n}", skews=(0, 1))


# For each mapping: its target, a kernel, and sizes at which that takes it. The calls start from
# the second sizes, and make one of them at a time tiny, or larger than any tile.
MAPPINGS = [
    ("tensor", "cuda", "examples/gemm_bf16", "M=256 K=256 N=256", "M=8 K=8 N=8"),
    ("tiles", "cuda", "bench/kernels/min_plus", "M=256 K=256 N=256", "M=8 K=8 N=8"),
    ("tiles", "c", "examples/conv", "N=2 CI=32 H=18 W=18 CO=64 KY=3 KX=3", "N=2 CI=2 H=4 W=4 CO=4"),
    ("wavefront", "cuda", "examples/smith_waterman", "S=20 Q=32 P=64 L=32", "Q=8 P=3 L=8"),
    ("wavefront", "cuda", "examples/pairhmm", "G=2 R=8 L=32 H=16 W=32", "G=1 R=1 L=8 H=1 W=8"),
    ("lockstep", "c", "examples/smith_waterman", "S=20 Q=32 P=64 L=32", "Q=8 P=3 L=8"),
    ("lockstep", "c", "examples/pairhmm", "G=2 R=8 L=32 H=16 W=32", "G=1 R=1 L=8 H=1 W=8"),
    ("stencil", "cuda", "examples/heat", "N=256 M=256 steps=8 rate=0.2", "N=8 M=8 steps=3"),
    ("stencil", "c", "examples/heat", "N=2048 M=2048 steps=8 rate=0.2", "N=8 M=8 steps=3"),
    ("network", "cuda", "examples/fft", "B=512", "B=2"),
    ("network", "c", "examples/fft", "B=512", "B=2"),
    ("filter", "cuda", "bench/kernels/depthwise", "N=2 C=2 H=64 W=64 K=3", "N=1 C=2 H=8 W=8"),
    ("sweep", "cuda", "bench/kernels/streaming/softmax", "M=64 N=256", "M=4 N=8"),
    ("sweep", "c", "examples/blas/symv", "N=256 alpha=2 beta=3", "N=8"),
    ("scan", "cuda", "examples/iir", "C=2 N=4096 gain=0.5", "C=2 N=8"),
    ("scan", "c", "examples/iir", "C=64 N=512 gain=0.5", "C=4 N=8"),
    ("history", "cuda", "examples/blas/trsv", "N=256", "N=8"),
    ("solve", "c", "examples/trsm", "B=64 N=16 R=16", "B=2 N=8 R=8"),
    ("stationary", "cuda", "examples/trsm", "B=64 N=16 R=16", "B=2 N=8 R=8"),
    ("stationary", "c", "examples/qr", "B=64 M=16 N=8", "B=2 M=8 N=4"),
]
FAR_SIZES = 0, 1, 36, 259, 1028
MOST_ELEMENTS = 1 << 18  # for the interpreter's sake
PHRASES = dict(re.findall(r'X\((\w+), "(.*)"\)', (ROOT / "src/schedule/mapping.h").read_text()))


def test_every_mapping_is_listed():
    """tests/vendor has those for an FPGA."""
    assert {row[0] for row in MAPPINGS} == set(PHRASES) - {"systolic", "chain", "pipeline"}


@pytest.mark.parametrize(
    ("mapping", "target", "path", "planned", "start"),
    MAPPINGS,
    ids=["-".join(row[:3]) for row in MAPPINGS],
)
def test_far_from_the_planned_sizes(tmp_path, mapping, target, path, planned, start):
    exported = Exported(tmp_path, ROOT / f"{path}.ure", target, planned)
    source = (tmp_path / ("kernel.cu" if target == "cuda" else "kernel.c")).read_text()
    assert f" runs {PHRASES[mapping]}." in source
    names = [name for name in read_sizes(planned) if name in [*exported.size_names, "steps"]]
    calls = [f"{planned} {start} {name}={size}" for name in names for size in FAR_SIZES]
    statuses = [
        exported.check_or_refuse(sizes)
        for sizes in calls
        if sum(x.size for x in exported.draw(sizes).values()) < MOST_ELEMENTS
    ]
    assert statuses.count("DONE") > len(statuses) / 2


@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
@pytest.mark.parametrize("name", ["gemm_bf16", "smith_waterman", "fft"])
def test_nvcc_compiles_it(tmp_path, name):
    """These have tile maps, faults and complex types."""
    spec = EXAMPLES / f"{name}.ure"
    exported = Exported(tmp_path, spec, "cuda", SIZES[name][0], compiler="nvcc")
    assert exported.function in call("nm", "-D", tmp_path / "kernel.so").split()


@pytest.mark.skipif(not shutil.which("clang"), reason="no clang")
def test_clang_compiles_it_too(tmp_path):
    check_example(tmp_path, "gemm", "c", compiler="clang")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
@pytest.mark.parametrize("is_suited", [True, False])
def test_cuda_program(tmp_path, is_suited):
    open_device("cuda")
    systolix(
        "build",
        EXAMPLES / "gemm.ure",
        *SIZES["gemm"][0].split(),
        "--target",
        "cuda",
        "-o",
        tmp_path,
    )
    arch = re.search(r"-arch=\w+", (tmp_path / "gemm.h").read_text())[0]
    if not is_suited and not arch.endswith("a"):
        pytest.skip("nvcc itself refuses an -arch that lacks this GPU's instructions")
    sources = Path(__file__).with_name("graph.cu"), "gemm.cu"
    call("nvcc", arch if is_suited else arch[:-1], "-I.", *sources, cwd=tmp_path)
    lines = call(tmp_path / "a.out").splitlines()
    if is_suited:
        assert lines == ["0 1024 ", "0 524288 ", "0 1024 "]
    else:
        assert all(line.startswith("6 2 the kernel is for sm_") for line in lines) and lines


@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
def test_ranges_are_checked_after_a_reset(tmp_path):
    open_device("cuda")
    source = Path(__file__).with_name("reset.cu")
    systolix("embed", source, "--target", "cuda", "-o", tmp_path / "reset.cu")
    arch = re.search(r"-arch=\w+", (tmp_path / "reset_kernels.cu").read_text())[0]
    call("nvcc", arch, "-Xcompiler=-Wall,-Werror", "reset.cu", "reset_kernels.cu", cwd=tmp_path)
    refusal = "3 element 2 of 'at' is outside its declared range"
    assert call(tmp_path / "a.out").splitlines() == [refusal, "0 "] * 3
