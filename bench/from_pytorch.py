"""Large kernels on a GPU: through the C API, then as PyTorch's users call them.

    PYTHONPATH=build/python python3 bench/from_pytorch.py

The other benchmarks check the C API's results. Each other way must give the same bits.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

import contractions
import recurrences
import systolix
import torch
from harness import median_seconds
from library import ROOT, Library


def graphed(call: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = call()

    def replay() -> torch.Tensor:
        graph.replay()
        return output

    return replay


def host_seconds(call: Callable[[], object]) -> float:
    """Until the call returns, on an idle GPU."""
    times = []
    for _ in range(101):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_ways(
    name: str,
    plainest: Callable[[], object],
    function: Callable[..., torch.Tensor],
    tensors: list[torch.Tensor],
) -> None:
    """`plainest` fills the last of the tensors, and `function` makes the same from the others."""
    plainest()
    *inputs, expected = tensors
    call = partial(function, *inputs)
    compiled = torch.compile(lambda *values: function(*values), fullgraph=True, dynamic=False)
    ways: list[Callable[[], torch.Tensor]] = [call, partial(compiled, *inputs), graphed(call)]
    if not all(torch.equal(way(), expected) for way in ways):
        raise RuntimeError(f"{name}: wrong result")
    times = [*median_seconds(plainest, *ways), host_seconds(plainest), host_seconds(call)]
    print(f"{name:22}", *(f"{seconds * 1e6:13.1f}" for seconds in times), flush=True)


def measure(name: str, spec: str, tensors: list[torch.Tensor]) -> None:
    time_ways(name, Library("cuda").bind(spec, tensors), systolix.compile(ROOT / spec), tensors)


def main() -> None:
    ways = ("C API", "Python", "torch.compile", "CUDA graph", "host, C API", "host, Python")
    print(f"{'microseconds':22}", *(f"{way:>13}" for way in ways))
    for name, problem in (
        ("f32 GEMM 4096^3", contractions.gemm(4096, 4096, 4096)),
        ("f32 GEMM 1024^3", contractions.gemm(1024, 1024, 1024)),
        ("capsule, batch 256", contractions.capsule(256)),
    ):
        measure(name, problem.spec, problem.tensors)
    for regions in 1024, 2:
        arrays = recurrences.pairhmm(regions, 128)[0].values()
        tensors = [
            *(torch.from_numpy(x).cuda() for x in arrays),
            torch.empty(regions, 32, 32).cuda(),
        ]
        measure(f"PairHMM, {regions} regions", "examples/pairhmm.ure", tensors)
    a, b, c = (torch.randn(1024, 1024, device="cuda").half() for _ in range(3))
    time_ways("torch.mm itself, f16", partial(torch.mm, a, b, out=c), torch.mm, [a, b, c])


if __name__ == "__main__":
    main()
