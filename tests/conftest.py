"""The harness: the command under test, the devices to run it on, and a private cache."""

import functools
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("SYSTOLIX_BUILD", ROOT / "build")).resolve()
os.environ["SYSTOLIX_BUILD"] = str(BUILD)  # for children that start in another folder

# A sanitizer's run-time library cannot be loaded into a Python that has started without it. Such a
# build tests the OpenCL driver from C, in driver/api.
SETTINGS = BUILD / "CMakeCache.txt"
if SETTINGS.exists() and "SYSTOLIX_SANITIZE:BOOL=ON" in SETTINGS.read_text():
    collect_ignore = ["driver"]

COMMAND = BUILD / "bin" / "systolix"
EXAMPLES = ROOT / "examples"
TIMEOUT_SECONDS = 300

sys.path.append(str(BUILD / "python"))  # last, so that an installed package is the one tested

# Small sizes that no tile divides, for targets whose compilers are slow.
AWKWARD_SIZES = {
    "capsule": "N=2 CI=3 H=7 W=9 CO=5 KY=3 KX=2",
    "conv": "N=2 CI=5 H=9 W=21 CO=19 KY=3 KX=2",
    "fft": "B=3",
    "gemm": "M=67 K=35 N=131",
    "gemm_bf16": "M=77 K=83 N=70",
    "gemm_systolic": "M=33 K=65 N=17",
    "heat": "N=37 M=45 rate=0.2 steps=5",
    "iir": "C=19 N=203 gain=0.5",
    "lu": "B=5 N=13",
    "pairhmm": "G=2 R=3 L=37 H=2 W=41",
    "qr": "B=3 M=19 N=11",
    "smith_waterman": "S=5 Q=70 P=21 L=45",
    "trsm": "B=3 N=13 R=19",
    "vector_views": "N=1028",
}


def systolix(*words, status=0, env=None, **options):
    """Runs the command and checks its exit status, unless `status` is None."""
    line = [str(COMMAND), *map(str, words)]
    done = subprocess.run(
        line,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env={**os.environ, **(env or {})},
        timeout=TIMEOUT_SECONDS,
        check=False,
        **options,
    )
    assert status in (
        None,
        done.returncode,
    ), f"{shlex.join(line)}\nexited with {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def directives(path, name):
    """The text of each `# NAME: TEXT` line in a .ure file."""
    lines = path.read_bytes().decode("utf-8-sig", errors="replace").splitlines()
    prefix = f"# {name}:"
    return [line[len(prefix) :].strip() for line in lines if line.startswith(prefix)]


def seeds(count):
    """The seeds of a random test. SYSTOLIX_SEEDS=FIRST:COUNT asks for others."""
    first, count = map(int, os.environ.get("SYSTOLIX_SEEDS", f"0:{count}").split(":"))
    return range(first, first + count)


def to_bf16(array):
    """Rounds finite float32 values to bf16, ties to even, and keeps them as float32."""
    bits = array.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).astype(np.uint32).view(np.float32)


class Device:
    """Somewhere to run the command: a name for --device, and the environment that it needs."""

    def __init__(self, name, env=None):
        self.name = name
        self.env = env or {}

    def __call__(self, *words, env=None, **options):
        return systolix(*words, "--device", self.name, env={**self.env, **(env or {})}, **options)

    def run(self, folder, spec, inputs, outputs, *words):
        """Runs a spec on arrays and scalars, and returns the named outputs as arrays."""
        operands = []
        for name, value in inputs.items():
            if isinstance(value, np.ndarray):
                np.save(folder / f"{name}.npy", value)
                value = folder / f"{name}.npy"
            operands.append(f"{name}={value}")
        operands += [f"{name}={folder / name}.out.npy" for name in outputs]
        self("run", spec, *operands, *words)
        return [np.load(folder / f"{name}.out.npy") for name in outputs]


@functools.cache
def present_devices():
    """The kinds of device on this machine."""
    return {
        entry["name"].split(":")[0] for entry in json.loads(systolix("devices", "--json").stdout)
    }


@functools.cache
def has_nvrtc():
    done = systolix(
        "emit", EXAMPLES / "vector_views.ure", "--arch", "sm_90a", "--report", status=None
    )
    return "libnvrtc" not in done.stderr


def emulated_cuda(folder=BUILD / "emulator"):
    """The stand-in for a GPU in emulator/. It shows right results only, and only at small sizes."""
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
    return Device("cuda", {"LD_LIBRARY_PATH": path})


def open_device(name):
    if name == "emulated cuda":
        return emulated_cuda()
    if name not in present_devices():
        pytest.skip(f"no {name} device")
    return Device(name)


# The devices that run compiled code.
DEVICES = ["cpu", "cuda", "emulated cuda"]


@pytest.fixture(params=DEVICES)
def device(request):
    return open_device(request.param)


@pytest.fixture(params=[*DEVICES, "interp"])
def any_device(request):
    return open_device(request.param)


@pytest.fixture(params=["cpu", "cuda"])
def queue(request):
    """For tests/driver: a queue on each device of our OpenCL driver."""
    from opencl import open_queue

    with np.errstate(all="ignore"):
        yield open_queue(request.param)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache of compiled kernels."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SYSTOLIX_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("SYSTOLIX_TUNING_DIR", str(tmp_path_factory.mktemp("tuning")))
        patch.setenv("POCL_CACHE_DIR", str(tmp_path_factory.mktemp("pocl")))
        patch.setenv("POCL_WORK_GROUP_SPECIALIZATION", "0")  # or it builds each kernel twice
        yield


@pytest.fixture
def write_spec(tmp_path):
    def write(text, name="kernel.ure"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write
