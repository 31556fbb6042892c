"""Times OpenCL drivers against each other on the kernels in opencl/, after checking each result.

    python3 bench/driver.py Systolix=build/ Intel=PREFIX/etc/OpenCL/vendors
    python3 bench/driver.py --device gpu Systolix=build/ NVIDIA

A driver is a part of its platform's name, and may be followed by the folder of its .icd file.
Each runs in a process of its own, and they take turns. Ratios above 1 favour the first.
Under `taskset` with one core, launches are timed by processor time and not by the clock.
"""

import argparse
import multiprocessing
import os
import re
import statistics
import tempfile
import time
import uuid
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from driver_api import Driver, Launch
from driver_workloads import WORKLOADS, Problem, kernel_source

PAUSE_SECONDS = 0.002  # for the last driver's threads to stop spinning
CACHE_VARIABLES = "SYSTOLIX_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"


def serve(pipe: Connection, spelling: str, device: str) -> None:
    name, _, vendors = spelling.partition("=")
    if vendors:
        os.environ["OCL_ICD_VENDORS"] = os.path.abspath(vendors) + "/"
        os.environ.pop("OCL_ICD_FILENAMES", None)
    driver = Driver(name, device)
    while request := pipe.recv():
        pipe.send(getattr(driver, request[0])(*request[1:]))


class Contender:
    def __init__(self, spelling: str, device: str) -> None:
        self.name = spelling.partition("=")[0]
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("spawn").Process(
            target=serve, args=(theirs, spelling, device), daemon=True
        )
        self.process.start()
        theirs.close()

    def ask(self, *request: object) -> Any:
        self.pipe.send(request)
        return self.pipe.recv()

    def close(self) -> None:
        self.pipe.send(None)
        self.process.join()


def medians(
    contenders: Sequence[Contender], rounds: int, measure: Callable[[Contender], float]
) -> list[float]:
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, seconds in zip(contenders, times, strict=True):
            time.sleep(PAUSE_SECONDS)
            seconds.append(measure(contender))
    return [statistics.median(seconds) for seconds in times]


def report(name: str, seconds: Sequence[float]) -> list[float]:
    ratios = [peer / seconds[0] for peer in seconds[1:]]
    cells = [f"{s * 1e3:11.4f}" for s in seconds] + [f"{ratio:10.2f}x" for ratio in ratios]
    print(f"{name:30}", *cells, flush=True)
    return ratios


def load_checked(contender: Contender, problem: Problem) -> float:
    output, seconds = contender.ask("load", problem.launch)
    if fault := problem.fault_in(output):
        raise RuntimeError(f"{contender.name} is wrong on {problem.launch.kernel}: {fault}")
    return float(seconds)


def measure_kernels(contenders: Sequence[Contender], pattern: str, rounds: int) -> None:
    ratios, builds = [], []
    for name, make in WORKLOADS.items():
        if re.search(pattern, name):
            problem = make()
            builds.append([load_checked(contender, problem) for contender in contenders])
            ratios.append(report(name, medians(contenders, rounds, lambda c: c.ask("seconds"))))
    for contender, column in zip(contenders[1:], zip(*ratios, strict=True), strict=False):
        mean = statistics.geometric_mean(column)
        print(f"against {contender.name}: geometric mean {mean:.2f}x, worst {min(column):.2f}x")
    if builds:
        means = [statistics.geometric_mean(column) for column in zip(*builds, strict=True)]
        report("their builds and first runs", means)


def measure_overheads(contenders: Sequence[Contender], rounds: int) -> None:
    ones = np.ones(1024, np.float32)

    def build(contender: Contender, salt: str) -> float:
        source = kernel_source("saxpy").replace("saxpy", f"saxpy_{salt}")
        launch = Launch(source, f"saxpy_{salt}", [1024], [256], [ones, ones, 2.0, 1024])
        return load_checked(contender, Problem(launch, 3 * ones))

    report(
        "cold build and launch", medians(contenders, rounds, lambda c: build(c, uuid.uuid4().hex))
    )
    for contender in contenders:
        build(contender, "again")
    report("cached build and launch", medians(contenders, rounds, lambda c: build(c, "again")))
    empty = Launch("kernel void empty(global float *out) {}", "empty", [1], [1], [ones])
    for contender in contenders:
        load_checked(contender, Problem(empty, ones))
    report("empty kernel", medians(contenders, rounds, lambda c: c.ask("wall_seconds", 200)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("drivers", nargs="+", metavar="NAME[=VENDORS]")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--only", default="", help="a pattern for kernels' names, or 'overheads'")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as caches:
        os.environ.update({name: os.path.join(caches, name) for name in CACHE_VARIABLES})
        contenders = [Contender(spelling, options.device) for spelling in options.drivers]
        for contender in contenders:
            print(f"{contender.name}: {contender.ask('device_name')}")
        names = [contender.name for contender in contenders]
        print(f"{'milliseconds':30}", *(f"{name:>11}" for name in names + names[1:]))
        if re.search(options.only, "overheads"):
            measure_overheads(contenders, options.rounds)
        measure_kernels(contenders, options.only, options.rounds)
        for contender in contenders:
            contender.close()


if __name__ == "__main__":
    main()
