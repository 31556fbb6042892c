"""The peers of sweep.py that are better than PyTorch on a CPU, and the timing of both sides."""

import ctypes
import os
from argparse import Namespace
from dataclasses import replace
from functools import partial

import cpu_blas
import cpu_contractions
import cpu_factorisations
import cpu_networks
import cpu_recurrences
import torch
from cpu_contractions import BLAS, seconds_in_turn
from harness import Problem, checked
from library import Library
from relay import Relay
from sweep_examples import Sizes

THREADS = BLAS.openblas_get_num_threads()
REPEATS = 16  # of a call that is timed from C


def beside_specialist(name: str, s: Sizes) -> tuple[str, Problem] | None:
    """The peer's name, and the problem. None if there is no such peer at these sizes."""
    BLAS.openblas_set_num_threads(THREADS)  # LAPACK's peers leave it at 1
    match name.split("/"):
        case ["gemm" | "gemm_systolic"]:
            problem = cpu_contractions.gemm(s["M"], s["N"], s["K"])
            assert isinstance(problem.peer, partial)
            peer = Relay([problem.peer])
            return "OpenBLAS", replace(problem, spec=f"examples/{name}.ure", defines=[], peer=peer)
        case ["conv"]:
            return "oneDNN", cpu_contractions.conv(s["N"], (s["CI"], s["CO"]), s["H"], s["KY"])
        case ["capsule"]:
            return "oneDNN", cpu_contractions.capsule(s["N"], (s["CI"], s["CO"]), s["H"])
        case ["fft"]:
            return "FFTW", cpu_networks.fft(10, s["B"])
        case ["lu"]:
            return "LAPACK", cpu_factorisations.lu(s["N"], s["B"])
        case ["qr"]:
            return "LAPACK", cpu_factorisations.qr(s["N"], s["B"], s["M"])
        case ["trsm"]:
            return "LAPACK", cpu_factorisations.trsm(s["N"], s["B"], s["R"])
        case ["pairhmm"]:
            # Both sides subtract two logarithms near 36, each of which is rounded to 2^-18.
            problem = cpu_recurrences.pairhmm(s["G"], s["L"])
            rounding = 2**-16 / problem.reference().abs().max().item()
            return "plain C", replace(problem, tolerance=max(problem.tolerance, rounding))
        case ["smith_waterman"]:
            return "parasail", cpu_recurrences.alignment(s["Q"], s["P"], s["L"])
        case ["blas", routine]:
            dtype = torch.complex64 if routine == "herk" else torch.float32
            return "OpenBLAS", cpu_blas.make(routine, dtype, s)
    return None


def spread_threads(processors: list[int]) -> None:
    """Linux may leave OpenBLAS's workers on their caller's processor, where they take a hundred
    times as long. The caller is OpenBLAS's last thread.
    """
    for thread, processor in enumerate(processors[:THREADS]):
        mask = (1 << processor).to_bytes(128, "little")
        BLAS.openblas_setaffinity(thread, ctypes.c_size_t(len(mask)), mask)


def seconds_beside(library: Library, problem: Problem, options: Namespace) -> list[float]:
    """Ours and the peer's. OpenBLAS is called just as ours is, on one thread if that is faster."""
    run, peer = checked(library, problem), problem.peer
    time = partial(seconds_in_turn, rounds=options.rounds, quantile=options.quantile)
    if not isinstance(peer, Relay):
        return time([run, peer])
    ours = Relay([library.prepare(problem.spec, problem.tensors, problem.defines)])
    repeats = ours.calls.repeats = peer.calls.repeats = REPEATS if options.from_c else 1
    allowed = os.sched_getaffinity(0)
    spread_threads(sorted(allowed))
    own, threaded = time([ours.run, peer.run])
    os.sched_setaffinity(0, allowed)
    BLAS.openblas_set_num_threads(1)
    return [own / repeats, min(threaded, *time([peer.run])) / repeats]
