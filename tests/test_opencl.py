"""OpenCL C on PoCL, and on NVIDIA's driver if present. Builds are slow, so each runs once."""

import functools
import json
import shlex

import numpy as np
import pytest
from conftest import AWKWARD_SIZES, EXAMPLES, ROOT, Device, directives, systolix

PLATFORMS = {"pocl": "Portable Computing Language", "nvidia": "NVIDIA CUDA"}
OPERATORS = [
    "conversions",
    "float_operators",
    "integer_operators",
    "math_functions",
    "vector_lanes",
]
TWICE = "kernel twice(x: f32[N]) -> (y: f32[N]) { for i in 0..N { y[i] = 2 * x[i] } }"


@functools.cache
def listed():
    return json.loads(systolix("devices", "--json").stdout)


@pytest.fixture(params=PLATFORMS)
def opencl(request):
    for entry in listed():
        if PLATFORMS[request.param] in entry["description"]:
            return Device(entry["name"])
    pytest.skip(f"no {request.param} platform")


@pytest.mark.thorough
@pytest.mark.parametrize("name", AWKWARD_SIZES)
def test_example(opencl, name):
    done = opencl("run", EXAMPLES / f"{name}.ure", *AWKWARD_SIZES[name].split(), "--check")
    assert f"check passed on {opencl.name}" in done.stdout


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_in_strict(opencl, name):
    path = ROOT / "tests" / "correctness" / f"{name}.ure"
    words = shlex.split(directives(path, "run")[0])
    assert "check passed" in opencl("run", path, *words, "--math", "strict", "--check").stdout


def test_halves_and_unfused_products_match_numpy(opencl, write_spec, tmp_path):
    spec = write_spec("""
        kernel k(h: f16[N], x: f32[N]) -> (wide: f32[N], narrow: f16[N], rest: f32[N]) {
            for i in 0..N {
                wide[i] = f32(h[i])
                narrow[i] = f16(x[i])
                rest[i] = (x[i] * x[i] - 1) / sqrt(abs(x[i]))
            }
        }""")
    h = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    rng = np.random.default_rng(3)
    x = (rng.standard_normal(h.size) * 2.0 ** rng.integers(-26, 18, h.size)).astype(np.float32)
    wide, narrow, rest = opencl.run(
        tmp_path, spec, {"h": h, "x": x}, ["wide", "narrow", "rest"], "--math", "strict"
    )
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(wide, h.astype(np.float32))
        np.testing.assert_array_equal(narrow, x.astype(np.float16))
    np.testing.assert_array_equal(rest, (x * x - 1) / np.sqrt(np.abs(x)))


def test_an_element_outside_its_range(opencl, write_spec, tmp_path):
    spec = write_spec("""
        kernel pick(x: f32[M], at: i32[N] in 0..M) -> (y: f32[N]) {
            for i in 0..N { y[i] = x[at[i]] }
        }""")
    np.save(tmp_path / "at.npy", np.array([0, 1, 9, 2, 7], np.int32))
    np.save(tmp_path / "x.npy", np.zeros(3, np.float32))
    done = opencl("run", spec, "x=x.npy", "at=at.npy", "--check", cwd=tmp_path, status=1)
    assert "at[2] is 9, outside its declared range 0..3" in done.stderr


def test_binaries_are_cached_and_mended(opencl, write_spec, tmp_path):
    env = {"SYSTOLIX_CACHE_DIR": str(tmp_path / "cache")}
    words = ["bench", write_spec(TWICE), "N=1000", "--check", "--json"]
    assert json.loads(opencl(*words, env=env).stdout)["seconds"] > 0
    entry = max((tmp_path / "cache").iterdir(), key=lambda it: it.stat().st_size)
    inode, size = entry.stat().st_ino, entry.stat().st_size
    opencl(*words, env=env)
    assert entry.stat().st_ino == inode
    entry.write_bytes(entry.read_bytes()[: size // 2])
    opencl(*words, env=env)
    assert entry.stat().st_size > size // 2


def test_a_device_is_chosen_by_part_of_its_name(opencl, write_spec):
    description = next(it["description"] for it in listed() if it["name"] == opencl.name)
    words = ["run", write_spec(TWICE), "N=3", "--check", "--device"]
    done = systolix(*words, f"opencl:{description[-12:].swapcase()}")
    assert f"check passed on {opencl.name}" in done.stdout
    assert "no opencl device has 'abacus'" in systolix(*words, "opencl:abacus", status=2).stderr
    assert "there is no opencl:99" in systolix(*words, "opencl:99", status=1).stderr


def test_without_a_driver(write_spec, tmp_path):
    (tmp_path / "none").mkdir()
    env = {"OCL_ICD_VENDORS": str(tmp_path / "none"), "OCL_ICD_FILENAMES": ""}
    spec = write_spec(TWICE)
    assert "opencl" not in systolix("devices", env=env).stdout
    done = systolix("run", spec, "N=3", "--device", "opencl", env=env, status=1)
    assert "there is no OpenCL device" in done.stderr
    assert "reqd_work_group_size" in systolix("emit", spec, "--target", "opencl", env=env).stdout
