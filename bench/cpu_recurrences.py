"""Recurrences over a plane on the CPU, beside parasail (libparasail-dev) and plain C.

It needs the environment of cpu_contractions.py. The rates are cell updates. Parasail runs the
fastest of four routines.
"""

import ctypes
import sys
import timeit
from collections.abc import Callable
from functools import partial

import recurrences
import torch
from cpu_contractions import main
from harness import Problem, Workload
from peer import address, load_peer

ROUTINES = [
    f"sw_{method}_profile_{bits}" for method in ("striped", "scan") for bits in ("16", "sat")
]


def peers() -> ctypes.CDLL:
    return load_peer("planes", "-lparasail", "-lm")


def alignment(query: int, subjects: int, length: int, is_mixed: bool = False) -> Problem:
    arrays, cells = recurrences.alignment(query, subjects, length, is_mixed)
    inputs = {name: torch.from_numpy(array) for name, array in arrays.items()}
    letters = [inputs[name] + ord("A") for name in ("query", "subject")]
    ours, theirs = (torch.empty(subjects, dtype=torch.int32) for _ in range(2))

    def run(routine: str) -> torch.Tensor:
        head = (routine.encode(), address(inputs["score"]), address(letters[0]), query)
        rest = (address(letters[1]), address(inputs["length"]), subjects, length, address(theirs))
        peers().peer_align(*head, *rest)
        return theirs

    runs: list[Callable[[], torch.Tensor]] = [partial(run, routine) for routine in ROUTINES]
    peer = min(runs, key=lambda it: min(timeit.repeat(it, number=1, repeat=2)))
    return Problem(
        recurrences.SW, [*inputs.values(), ours], cells, peer, lambda: peer().double(), 0
    )


def pairhmm(regions: int, length: int, is_mixed: bool = False) -> Problem:
    arrays, cells = recurrences.pairhmm(regions, length, is_mixed)
    inputs = [torch.from_numpy(array) for array in arrays.values()]
    count = inputs[0].shape[1]
    ours, theirs = (torch.empty(regions, count, count) for _ in range(2))
    rows = (ctypes.c_void_p * 5)(*map(address, inputs[:5]))

    def peer() -> torch.Tensor:
        rest = (*map(address, inputs[5:]), regions, count, length, address(theirs))
        peers().peer_pairhmm(rows, *rest)
        return theirs

    return Problem(recurrences.HMM, [*inputs, ours], cells, peer, lambda: peer().double(), 2e-6)


def with_parasail(query: int, subjects: int, length: int, *goals: float) -> Workload:
    make = partial(alignment, query, subjects, length)
    return Workload(f"SW {query}, {subjects} x {length}", "parasail", make, *goals)


WORKLOADS = [
    *(with_parasail(q, n, 512, 1.2, 2) for q, n in ((144, 8000), (1000, 2000), (5478, 512))),
    Workload("SW mixed lengths", "parasail", partial(alignment, 500, 8000, 2000, True), 1.2, 2),
    with_parasail(2000, 32, 2000, 1.2, 2),
    *(with_parasail(2000, n, 2000, 0.5, 1) for n in (8, 3)),
    *(with_parasail(n, 1, n, 0.5, 1) for n in (1000, 10000)),
    Workload("PairHMM 128", "plain C", partial(pairhmm, 2, 128), 8, 16),
    Workload("PairHMM 75 to 150", "plain C", partial(pairhmm, 2, 150, True), 8, 16),
]

if __name__ == "__main__":
    sys.exit(main(WORKLOADS, __doc__))
