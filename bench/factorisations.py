"""Batched factorisations and solves on an NVIDIA GPU, beside PyTorch's."""

import sys
from functools import partial

import torch
from harness import Problem, Workload, main

TYPE_NAMES = {torch.float32: "f32", torch.float64: "f64", torch.complex64: "c64"}


def wide(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float64))


def tolerance(dtype: torch.dtype) -> float:
    return 32 * float(torch.finfo(dtype).eps)


def conditioned(batch: int, m: int, n: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Gaussian, with enough on the diagonal that no pivoting is needed."""
    noise = torch.randn(batch, m, n, dtype=dtype, device="cuda")
    return noise + (4 + 4 * m**0.5) * torch.eye(m, n, dtype=dtype, device="cuda")


def lu(batch: int, n: int, dtype: torch.dtype = torch.float32) -> Problem:
    """The peer pivots."""
    a = conditioned(batch, n, n, dtype)
    is_example = dtype == torch.float32
    return Problem(
        "examples/lu.ure" if is_example else "bench/kernels/lu.ure",
        [a, torch.empty_like(a)],
        2 / 3 * batch * n**3,
        peer=lambda: torch.linalg.lu_factor_ex(a),
        reference=lambda: torch.linalg.lu_factor_ex(wide(a), pivot=False).LU,
        tolerance=tolerance(dtype),
        defines=[] if is_example else [f"T={TYPE_NAMES[dtype]}"],
    )


def pivoted_lu(batch: int, n: int) -> Problem:
    """Rounding may break a near tie either way, so the reference takes our pivots as given."""
    a = torch.randn(batch, n, n, device="cuda")
    pivots = torch.empty(batch, n, dtype=torch.int32, device="cuda")
    factors = torch.empty_like(a)

    def reference() -> torch.Tensor:
        if not factors.tril(-1).abs().max() <= 1:
            raise RuntimeError("wrong result: a pivot is not the largest")
        swaps = torch.lu_unpack(factors, pivots + 1, unpack_data=False).P
        return torch.linalg.lu_factor_ex(wide(swaps).mT @ wide(a), pivot=False).LU

    return Problem(
        "bench/kernels/pivoted_lu.ure",
        [a, pivots, factors],
        2 / 3 * batch * n**3,
        peer=lambda: torch.linalg.lu_factor_ex(a),
        reference=reference,
        tolerance=n * tolerance(a.dtype),
    )


def qr(batch: int, m: int, n: int) -> Problem:
    """The peer does not form Q."""
    a = conditioned(batch, m, n)
    q, r = torch.empty_like(a), torch.empty(batch, n, n, device="cuda")

    def reference() -> torch.Tensor:
        if not (q @ r - a).abs().max() <= tolerance(a.dtype) * a.abs().max():
            raise RuntimeError("wrong result: Q R is not A")
        return torch.linalg.cholesky(wide(a).mT @ wide(a)).mT

    return Problem(
        "examples/qr.ure",
        [a, q, r],
        2.0 * batch * m * n**2,
        peer=lambda: torch.geqrf(a),
        reference=reference,
        tolerance=tolerance(a.dtype),
    )


def substitution(batch: int, n: int, columns: int, upper: bool = False) -> Problem:
    a, y = conditioned(batch, n, n), torch.randn(batch, n, columns, device="cuda")
    solve = partial(torch.linalg.solve_triangular, upper=upper)
    return Problem(
        "bench/kernels/back_substitution.ure" if upper else "examples/trsm.ure",
        [a, y, torch.empty_like(y)],
        1.0 * batch * n**2 * columns,
        peer=lambda: solve(a, y),
        reference=lambda: solve(wide(a), wide(y)),
        tolerance=tolerance(a.dtype),
    )


def cholesky(batch: int, n: int, dtype: torch.dtype = torch.float32) -> Problem:
    a = conditioned(batch, n, n, dtype)
    a = a + a.mH
    return Problem(
        "bench/kernels/cholesky.ure",
        [a, torch.empty_like(a)],
        1 / 3 * batch * n**3,
        peer=lambda: torch.linalg.cholesky_ex(a),
        reference=lambda: torch.linalg.cholesky(wide(a)),
        tolerance=tolerance(dtype),
        defines=[f"T={TYPE_NAMES[dtype]}"],
    )


def inverse(batch: int, n: int) -> Problem:
    """The peer pivots."""
    a = conditioned(batch, n, n)
    return Problem(
        "bench/kernels/inverse.ure",
        [a, torch.empty_like(a)],
        2.0 * batch * n**3,
        peer=lambda: torch.linalg.inv_ex(a),
        reference=lambda: torch.linalg.inv(wide(a)),
        tolerance=tolerance(a.dtype),
    )


def shortest_paths(batch: int, n: int) -> Problem:
    """The peer only copies the matrices."""
    weights = torch.rand(batch, n, n, device="cuda")

    def reference() -> torch.Tensor:
        paths = wide(weights)
        for k in range(n):
            paths = torch.minimum(paths, paths[:, :, k, None] + paths[:, None, k, :])
        return paths

    return Problem(
        "bench/kernels/shortest_paths.ure",
        [weights, torch.empty_like(weights)],
        2.0 * batch * n**3,
        peer=weights.clone,
        reference=reference,
        tolerance=tolerance(weights.dtype),
    )


WORKLOADS = [
    Workload("lu 4096 x 128", "getrf", partial(lu, 4096, 128), 2, 6),
    Workload("qr 4096 x 128x128", "geqrf", partial(qr, 4096, 128, 128), 2, 8),
    Workload("trsm 4096 x 128, 128 columns", "trsm", partial(substitution, 4096, 128, 128)),
    Workload("lu 262144 x 8", "getrf", partial(lu, 262144, 8)),
    Workload("lu 65536 x 17", "getrf", partial(lu, 65536, 17)),
    Workload("lu 32768 x 32", "getrf", partial(lu, 32768, 32)),
    Workload("lu 16384 x 61", "getrf", partial(lu, 16384, 61)),
    Workload("lu 4096 x 97", "getrf", partial(lu, 4096, 97)),
    Workload("lu 1024 x 200", "getrf", partial(lu, 1024, 200)),
    Workload("lu 64 x 128", "getrf", partial(lu, 64, 128)),
    Workload("f64 lu 4096 x 128", "getrf", partial(lu, 4096, 128, torch.float64)),
    Workload("c64 lu 4096 x 96", "getrf", partial(lu, 4096, 96, torch.complex64)),
    Workload("pivoted lu 4096 x 128", "getrf", partial(pivoted_lu, 4096, 128)),
    Workload("pivoted lu 32768 x 32", "getrf", partial(pivoted_lu, 32768, 32)),
    Workload("qr 65536 x 16x16", "geqrf", partial(qr, 65536, 16, 16)),
    Workload("qr 8192 x 67x53", "geqrf", partial(qr, 8192, 67, 53)),
    Workload("qr 8192 x 256x32", "geqrf", partial(qr, 8192, 256, 32)),
    Workload("qr 1024 x 199x199", "geqrf", partial(qr, 1024, 199, 199)),
    Workload("trsm 32768 x 32, 32 columns", "trsm", partial(substitution, 32768, 32, 32)),
    Workload("trsm 64 x 200, 4000 columns", "trsm", partial(substitution, 64, 200, 4000)),
    Workload(
        "back subst. 8192 x 101, 7 columns", "trsm", partial(substitution, 8192, 101, 7, True)
    ),
    Workload("cholesky 4096 x 128", "potrf", partial(cholesky, 4096, 128)),
    Workload("f64 cholesky 16384 x 48", "potrf", partial(cholesky, 16384, 48, torch.float64)),
    Workload("inverse 4096 x 128", "getri", partial(inverse, 4096, 128)),
    Workload("inverse 32768 x 24", "getri", partial(inverse, 32768, 24)),
    Workload("shortest paths 4096 x 128", "a copy", partial(shortest_paths, 4096, 128)),
]

if __name__ == "__main__":
    sys.exit(main(WORKLOADS, __doc__))
