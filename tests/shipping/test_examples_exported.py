"""Every example as exported C, OpenCL and CUDA, at the sizes that it is built for and at others."""

import re
import shutil
from pathlib import Path

import pytest
from conftest import AWKWARD_SIZES, EXAMPLES, open_device, present_devices, systolix
from exported import Exported, call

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


@pytest.mark.parametrize("name", SIZES)
def test_c(tmp_path, name):
    check_example(tmp_path, name, "c")


@pytest.mark.parametrize("name", SIZES)
def test_opencl(tmp_path, name):
    check_example(tmp_path, name, "opencl")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
@pytest.mark.parametrize("name", SIZES)
def test_cuda(tmp_path, name):
    """Without a GPU, nvcc's time goes only to kernels with tile maps, faults and complex types."""
    if "cuda" in present_devices():
        check_example(tmp_path, name, "cuda")
    elif name in ("gemm_bf16", "smith_waterman", "fft"):
        exported = Exported(tmp_path, EXAMPLES / f"{name}.ure", "cuda", SIZES[name][0])
        assert hasattr(exported.library, exported.function)
    else:
        pytest.skip("no cuda device")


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
