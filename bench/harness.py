"""Checks a kernel against a reference, then times it beside its peer on a GPU."""

import argparse
import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from library import Library

FLUSH_BYTES = 256 << 20
ROUNDS = 25


@dataclass
class Problem:
    """A workload with its data on the device."""

    spec: str
    tensors: list[torch.Tensor]  # the inputs, then the output, which may be one of them
    operations: float
    peer: Callable[[], object]
    reference: Callable[[], torch.Tensor]  # in float64 or complex128
    tolerance: float  # of the largest error, relative to the largest result
    defines: Sequence[str] = ()
    arch: str | None = None  # of an older GPU, whose instructions alone may be used


@dataclass
class Workload:
    name: str
    peer_name: str
    make: Callable[[], Problem]
    floor: float | None = None
    target: float | None = None


def median_seconds(*contenders: Callable[[], object]) -> list[float]:
    """Times each in turn, round after round, by device events and with the L2 cache flushed."""
    flush = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device="cuda")
    times: list[list[float]] = [[] for _ in contenders]
    for run in contenders:
        run()
    for _ in range(ROUNDS):
        for run, seconds in zip(contenders, times, strict=True):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            # Twice, so that the host has queued the work before the device gets to it.
            flush.zero_()
            flush.zero_()
            start.record()
            run()
            end.record()
            end.synchronize()
            seconds.append(start.elapsed_time(end) / 1e3)
    return [statistics.median(seconds) for seconds in times]


def checked(library: Library, problem: Problem, schedule: str | None = None) -> Callable[[], None]:
    run = library.bind(problem.spec, problem.tensors, problem.defines, schedule, problem.arch)
    *inputs, output = problem.tensors
    if not any(output is operand for operand in inputs):
        output.fill_(float("nan") if output.is_floating_point() else 77)
    run()
    expected = problem.reference()
    error = ((output.to(expected.dtype) - expected).abs().max() / expected.abs().max()).item()
    if not error <= problem.tolerance:
        raise RuntimeError(f"wrong result: error {error:.2e}, allowed {problem.tolerance:.2e}")
    return run


def measure(library: Library, workload: Workload) -> bool:
    problem = workload.make()
    ours, peer = median_seconds(checked(library, problem), problem.peer)
    ratio = peer / ours
    goals = f"floor {workload.floor}, target {workload.target}" if workload.floor else ""
    print(
        f"{workload.name:34} {ours * 1e6:9.1f} us {problem.operations / ours / 1e12:7.1f} T/s | "
        f"{workload.peer_name:9} {problem.operations / peer / 1e12:7.1f} | {ratio:5.2f}x  {goals}",
        flush=True,
    )
    return ratio >= (workload.floor or 0)


def main(workloads: Sequence[Workload], description: str | None) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("pattern", nargs="?", default="", help="run the workloads that match")
    pattern = parser.parse_args().pattern
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    print(torch.cuda.get_device_name(), "| PyTorch", torch.__version__)

    library = Library("cuda")
    failures = []
    for workload in workloads:
        try:
            if re.search(pattern, workload.name) and not measure(library, workload):
                failures.append(f"{workload.name}: below its floor")
        except RuntimeError as error:
            failures.append(f"{workload.name}: {error}")
    print(*failures, sep="\n")
    return 1 if failures else 0
