"""The host's time for a call of a tiny kernel, from C and from each framework that is installed.

PYTHONPATH=build/python python3 bench/calls.py cpu|cuda
"""

import importlib
import importlib.util
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import systolix

ROOT = Path(__file__).resolve().parent.parent
BATCH, ROUNDS = 200, 51  # as in calls.c, a batch is too short to fill a GPU's queue
ELEMENTS = 64

ADD = "kernel add(a: f32[N], b: f32[N]) -> (c: f32[N]) { for i in 0..N { c[i] = a[i] + b[i] } }"
PICK = """kernel pick(x: f32[N], at: i32[P] in 0..N) -> (y: f32[P]) {
    for p in 0..P { y[p] = x[at[p]] }
}"""


def median_microseconds(call: Callable[[], Any]) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for _ in range(BATCH):
            result = call()
        times.append(time.perf_counter() - start)
        result.tolist()  # which waits for the device
    return statistics.median(times) / BATCH * 1e6


def calls_from(name: str, device: str) -> dict[str, partial[Any]]:
    """Each gives 0, 2, 4 and so on."""
    library = importlib.import_module("jax.numpy" if name == "jax" else name)
    place: dict[str, Any] = {"device": device} if name == "torch" else {}
    if name == "jax":
        place = {"device": sys.modules["jax"].devices(device)[0]}
    a, b, c = (library.arange(ELEMENTS, dtype=library.float32, **place) for _ in range(3))
    at, doubled = library.arange(ELEMENTS, dtype=library.int32, **place), a + b
    add = systolix.compile(ADD)
    calls = {f"{name}.add itself": partial(library.add, a, b), name: partial(add, a, b)}
    if name != "jax":
        calls[f"{name}, given the output"] = partial(add, a, b, c)
    if name == "torch":
        calls |= calls_through_pytorch(add, a, b)
        calls["torch.add itself, awaited"] = partial(lambda: awaited(library.add(a, b)))
        calls["torch, with a range"] = partial(systolix.compile(PICK), doubled, at)
        hasty = systolix.compile(PICK, never_waits=True)
        calls["torch, with a range, never_waits"] = partial(hasty, doubled, at)
    if name == "jax":
        calls["jax.add itself, awaited"] = partial(lambda: library.add(a, b).block_until_ready())
    return calls


def awaited(tensor: Any) -> Any:
    if tensor.is_cuda:
        sys.modules["torch"].cuda.synchronize()
    return tensor


def calls_through_pytorch(add: Any, a: Any, b: Any) -> dict[str, partial[Any]]:
    """Beside each is what PyTorch takes to do the same with its own kernel."""
    torch = sys.modules["torch"]
    schema = "(Tensor a, Tensor b) -> Tensor"
    own = torch.library.custom_op("bench::own", lambda a, b: a + b, mutates_args=(), schema=schema)
    compiler = partial(torch.compile, fullgraph=True)
    ways = {
        "torch.add itself, as an operator": own,
        "torch, as an operator": add.register_torch_op("bench::add"),
        "torch.add itself, compiled": compiler(lambda a, b: a + b),
        "torch, compiled": compiler(lambda a, b: add(a, b)),
    }
    return {name: partial(way, a, b) for name, way in ways.items()}


def main(device: str) -> None:
    from_c = subprocess.check_output([ROOT / "build/bin/bench_calls", device], text=True)
    bare, call, *checked = map(float, from_c.split())

    def report(name: str, microseconds: float) -> None:
        print(f"{name:34} {microseconds:7.2f} us {microseconds - bare:+8.2f}", flush=True)

    report("bare launch", bare)
    if checked:
        report("bare launch, wait and launch", *checked)
    report("C", call)
    for framework in ("numpy" if device == "cpu" else "cupy", "torch", "jax"):
        if not importlib.util.find_spec(framework):
            continue
        for name, function in calls_from(framework, device).items():
            if function().tolist() != list(range(0, 2 * ELEMENTS, 2)):
                raise RuntimeError(f"{name}: wrong result")
            report(name, median_microseconds(function))


if __name__ == "__main__":
    main(sys.argv[1])
