"""Choosing a device, and the cache as commands share it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import BUILD, emulated_cuda, systolix

EMULATOR = BUILD / "emulator" / "libcuda.so.1"


def test_the_emulator_does_not_pass_for_a_gpu():
    assert "emulated cuda" in systolix("devices", env=emulated_cuda().env).stdout
    assert "emulated" not in systolix("devices").stdout


@pytest.fixture
def run_words(write_spec):
    spec = write_spec(
        "kernel twice(x: f32[N]) -> (y: f32[N]) { for i in 0..N { y[i] = 2 * x[i] } }"
    )
    return ["run", spec, "N=5", "--check"]


def test_a_gpu_without_nvrtc_is_explained(tmp_path, run_words):
    (tmp_path / "libcuda.so.1").symlink_to(EMULATOR)
    for major in (12, 13):  # a library without NVRTC's functions hides the machine's own
        (tmp_path / f"libnvrtc.so.{major}").symlink_to(BUILD / "lib" / "libsystolix.so")
    gpu = emulated_cuda(tmp_path)
    gpu.env["CUDA_HOME"] = str(tmp_path)
    assert "a GPU is present, but NVRTC" in gpu(*run_words, status=1).stderr

    on_the_cpu = systolix(*run_words, env=gpu.env)
    assert "warning: cannot use cuda" in on_the_cpu.stderr
    assert "check passed" in on_the_cpu.stdout


def test_commands_fill_and_mend_one_cache_at_once(tmp_path, run_words, device):
    cache = tmp_path / "cache"

    def run_together():
        env = {"SYSTOLIX_CACHE_DIR": str(cache)}
        with ThreadPoolExecutor(4) as threads:
            runs = list(threads.map(lambda _: device(*run_words, env=env), range(4)))
        assert all("check passed" in done.stdout for done in runs)
        return {entry: entry.stat().st_size for entry in cache.iterdir()}

    sizes = run_together()
    assert sizes
    for entry in sizes:
        entry.write_bytes(entry.read_bytes()[: sizes[entry] // 8])
    mended = run_together()
    assert mended.keys() == sizes.keys()
    assert all(mended[entry] > sizes[entry] // 8 for entry in sizes)


def test_a_cached_proof_serves_only_its_own_text_and_defines(write_spec):
    text = "const K = 0\nkernel k(x: f32[N]) -> (y: f32[N]) {\n for i in 0..N { y[i] = x[i + K] } }"
    for _ in range(2):
        systolix("check", write_spec(text))
        assert "out-of-bounds" in systolix("check", write_spec(text), "-D", "K=1", status=1).stderr
        edited = write_spec(text.replace("K = 0", "K = 1"))
        assert "out-of-bounds" in systolix("check", edited, status=1).stderr
