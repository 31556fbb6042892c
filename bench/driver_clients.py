"""Compares OpenCL drivers on programs that were written elsewhere: CLBlast, clpeak and hashcat.

    python3 bench/driver_clients.py Systolix=build/ Intel=PREFIX/etc/OpenCL/vendors

Each driver needs its .icd file or folder here. The product is checked against NumPy, and hashcat
tests its own kernels; clpeak checks nothing. Ratios above 1 favour the first driver. Intel's
runtime shows to clpeak only if its own libstdc++ is in LD_PRELOAD.
"""

import argparse
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from driver import Contender, medians
from driver_workloads import floats

GEMM_SIZES, ROUNDS = {"cpu": 1024, "gpu": 4096}, 7
PREFIXES = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9}


def report(name: str, rates: Sequence[float]) -> None:
    ratios = [f"{rates[0] / peer:9.2f}x" for peer in rates[1:]]
    print(f"{name:44}", *(f"{rate:10.1f}" for rate in rates), *ratios, flush=True)


def measure_gemm(drivers: Sequence[str], device: str) -> None:
    a, b = floats(2, n := GEMM_SIZES[device], n)
    contenders = [Contender(spelling, device) for spelling in drivers]
    for contender in contenders:
        if not np.allclose(contender.ask("load_gemm", a, b), a @ b, rtol=1e-4):
            raise RuntimeError(f"{contender.name} gives a wrong product")
    seconds = medians(contenders, ROUNDS, lambda c: c.ask("wall_seconds"))
    report(f"CLBlast SGEMM {n}, GFLOP/s", [2e-9 * n**3 / s for s in seconds])
    for contender in contenders:
        contender.close()


def output_of(spelling: str, command: str) -> str:
    with tempfile.TemporaryDirectory() as home:
        env = {**os.environ, "XDG_CACHE_HOME": home, "XDG_DATA_HOME": home}
        env["OCL_ICD_VENDORS"] = os.path.abspath(spelling.partition("=")[2]) + "/"
        env.pop("OCL_ICD_FILENAMES", None)
        done = subprocess.run(command.split(), env=env, capture_output=True, text=True, check=True)
    return done.stdout


def device_index(spelling: str, device: str) -> int:
    contender = Contender(spelling, device)
    index = contender.ask("device_index")
    contender.close()
    return int(index)


def measure_clpeak(test: str, drivers: Sequence[str], device: str) -> None:
    outputs = [output_of(d, f"clpeak -p 0 -d {device_index(d, device)} --{test}") for d in drivers]
    rows = [re.findall(r"((?:float|double|int)\d*) +: ([\d.]+)", text) for text in outputs]
    for row in zip(*rows, strict=True):
        report(f"clpeak {test} {row[0][0]}, G/s", [float(rate) for _, rate in row])


def measure_hashcat(name: str, mode: int, drivers: Sequence[str], device: str) -> None:
    kind = 1 if device == "cpu" else 2
    command = f"hashcat -b -m {mode} -D {kind} --backend-ignore-cuda --force"
    speeds = [re.findall(r"Speed.*: +([\d.]+) (\w?)H/s", output_of(d, command)) for d in drivers]
    report(f"hashcat {name}, MH/s", [float(s[0][0]) * PREFIXES[s[0][1]] / 1e6 for s in speeds])


CLPEAK_TESTS = "global-bandwidth", "compute-sp", "compute-dp", "compute-integer"
CLIENTS: dict[str, Callable[[Sequence[str], str], None]] = {
    "clblast": measure_gemm,
    **{f"clpeak {test}": partial(measure_clpeak, test) for test in CLPEAK_TESTS},
    "hashcat MD5": partial(measure_hashcat, "MD5", 0),
    "hashcat SHA-256": partial(measure_hashcat, "SHA-256", 1400),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("drivers", nargs="+", metavar="NAME=VENDORS")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--only", default="", help="a pattern, such as 'clpeak.*sp'")
    options = parser.parse_args()
    for name, measure in CLIENTS.items():
        if re.search(options.only, name):
            measure(options.drivers, options.device)


if __name__ == "__main__":
    main()
