"""The peers of sweep.py that are better than PyTorch on a CPU."""

from dataclasses import replace

import cpu_blas
import cpu_contractions
import cpu_factorisations
import cpu_networks
import cpu_recurrences
import torch
from harness import Problem
from sweep_examples import Sizes

# Ours must move all of the last operand to a new tensor, so the peer starts with a copy.
PASSING_THROUGH = [*cpu_blas.UPDATES, "syrk", "syr2k", "herk"]
THREADS = cpu_contractions.BLAS.openblas_get_num_threads()


def beside_specialist(name: str, s: Sizes) -> tuple[str, Problem] | None:
    """The peer's name, and the problem. None if there is no such peer at these sizes."""
    cpu_contractions.BLAS.openblas_set_num_threads(THREADS)  # LAPACK's peers leave it at 1
    match name.split("/"):
        case ["gemm" | "gemm_systolic"]:
            problem = cpu_contractions.gemm(s["M"], s["N"], s["K"])
            return "OpenBLAS", replace(problem, spec=f"examples/{name}.ure", defines=[])
        case ["conv"]:
            return "oneDNN", cpu_contractions.conv(s["N"], (s["CI"], s["CO"]), s["H"], s["KY"])
        case ["capsule"]:
            return "oneDNN", cpu_contractions.capsule(s["N"], (s["CI"], s["CO"]), s["H"])
        case ["fft"]:
            return "FFTW", cpu_networks.fft(10, s["B"])
        case ["lu"]:
            return "LAPACK", cpu_factorisations.lu(s["N"], s["B"])
        case ["pairhmm"]:
            return "plain C", cpu_recurrences.pairhmm(s["G"], s["L"])
        case ["smith_waterman"]:
            return "parasail", cpu_recurrences.alignment(s["Q"], s["P"], s["L"])
        case ["blas", routine]:
            dtype = torch.complex64 if routine == "herk" else torch.float32
            return "OpenBLAS", cpu_blas.make(routine, dtype, s, routine in PASSING_THROUGH)
    return None
