"""PyTorch's tensors, streams, autograd, compiler and CUDA graphs. All sums here are exact."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import systolix
import torch
from conftest import ROOT
from kernels import PICK, gemm, linear, pick, window, windowed
from torch._dynamo.testing import CompileCounterWithBackend
from torch.fx.experimental.proxy_tensor import make_fx

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
gemm_op = gemm.register_torch_op("tests::gemm")
window_op = window.register_torch_op("tests::window")
gemm_op.register_autograd(
    lambda context, dc: (gemm_op(dc, context.inputs[1].T), gemm_op(context.inputs[0].T, dc)),
    setup_context=lambda ctx, inputs, output: setattr(ctx, "inputs", inputs),
)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def make(request):
    torch.compiler.reset()
    return lambda *shape: whole_numbers(request.param, *shape)


def whole_numbers(device, *shape):
    return torch.randint(-8, 8, shape, device=device).float()


def keep_busy():
    """So that work in the wrong stream would overtake what follows in the current one."""
    torch.cuda._sleep(100_000_000)


def test_views_go_in_and_a_tensor_comes_out(make):
    a, b = make(19, 75)[:, 1::2].T, make(1, 23).expand(19, 23)
    c = gemm(a, b)
    assert type(c) is torch.Tensor and c.device == a.device and torch.equal(c, a @ b)
    assert gemm(a[:0], b).shape == (0, 23)


def test_bf16(make):
    x, w, bias = make(9, 16).bfloat16(), make(8, 16).bfloat16(), make(8)
    assert torch.equal(linear(x, w, bias), (x.float() @ w.float().T + bias).relu().bfloat16())


def test_numpy_and_pytorch_mix_on_the_host():
    import ml_dtypes

    x, w = np.ones((2, 4), ml_dtypes.bfloat16), torch.ones(3, 4, dtype=torch.bfloat16)
    y = linear(x, w, torch.arange(3.0))
    assert y.dtype == ml_dtypes.bfloat16 and y.tolist() == [[4, 5, 6]] * 2


def test_views_that_are_only_flags_are_honoured(make):
    copy = systolix.compile("kernel k(x: c64[N]) -> (y: c64[N]) { for i in 0..N { y[i] = x[i] } }")
    z = torch.complex(make(5), make(5) + 9)
    assert torch.equal(copy(z.conj()), z.conj())
    assert torch.equal(copy(z, out=torch.empty_like(z).conj()), z)
    at = torch.arange(5, dtype=torch.int32, device=z.device)
    assert torch.equal(pick(z.conj().imag, at), -z.imag)


def test_a_scalar_with_a_gradient_is_seen(make):
    scale = systolix.compile(
        "kernel scale(x: f32[N], by: f32) -> (y: f32[N]) { for i in 0..N { y[i] = by * x[i] } }"
    )
    x, by = make(3), torch.nn.Parameter(torch.tensor(2.0))
    y = scale(x, by)
    assert torch.equal(y, 2 * x) and torch.equal(scale(x, by.detach()), y)
    with pytest.raises(RuntimeError, match="autograd"):
        (y.sum() + by).backward()


def test_gradients_are_never_dropped_in_silence(make):
    a, b = torch.nn.Parameter(make(8, 8)), make(8, 8)
    with torch.no_grad():
        assert torch.equal(gemm(a, b), a @ b)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        gemm(a, b).sum().backward()
    product = (a * b).sum()
    gemm(a.detach(), a.detach(), out=b)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_a_scalar_keeps_its_gradient_too(make):
    gain = torch.tensor(0.5, requires_grad=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        window(make(9), make(3), gain, 1)[0].sum().backward()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_tracers_see_a_plain_call(make):
    def square(x):
        return gemm(x, x)

    a, b = make(4, 4), make(4, 4)
    assert torch.equal(torch.jit.trace(square, a)(b), b @ b)
    assert torch.equal(make_fx(square)(a)(b), b @ b)


def test_compiled_code_takes_scalars_of_rank_0(make):
    compiled = torch.compile(lambda *values: window(*values), backend="aot_eager", fullgraph=True)
    x, w = make(9), make(3)
    for gain in torch.tensor(0.5), np.float32(2):
        y, total = compiled(x, w, gain, 1)
        assert (y.tolist(), total.item()) == windowed(x.tolist(), w.tolist(), float(gain), 1)


def test_compiled_code_drops_no_gradient(make):
    counter = CompileCounterWithBackend("eager")
    compiled = torch.compile(lambda a: gemm(a, a), backend=counter, fullgraph=True)
    a = make(4, 4)
    assert torch.equal(compiled(a), a @ a) and "bare_call" in counter.graphs[0].code
    with pytest.raises(RuntimeError, match="no autograd formula"):
        compiled(a.requires_grad_()).sum().backward()


def test_a_registered_operator_takes_a_gradient(make):
    a, b = make(8, 8).requires_grad_(), make(8, 8).requires_grad_()
    ours = torch.autograd.grad(torch.ops.tests.gemm(a, b).sum(), (a, b))
    assert all(map(torch.equal, ours, torch.autograd.grad((a @ b).sum(), (a, b))))
    torch.library.opcheck(window_op, (make(11), make(3), 0.5, 1))


@pytest.mark.parametrize("kernel", [window, window_op], ids=["kernel", "operator"])
def test_one_compiled_graph_serves_all_sizes(make, kernel):
    def function(x, w, skip):
        y, total = kernel(x + 1, w, gain=0.5, skip=skip)
        return y * 2, total

    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(function, backend=counter, fullgraph=True, dynamic=True)
    for n, k, skip in (30, 3, 2), (41, 5, 3), (100, 4, 7):
        x, w = make(n), make(k)
        y, total = compiled(x, w, skip)
        assert (y.tolist(), total.item()) == windowed((x + 1).tolist(), w.tolist(), 1, skip)
    assert counter.frame_count == 1


def test_compiled_code_fills_a_given_output_of_any_shape(make):
    choice = systolix.compile("""kernel k(x: f32[N]) -> (y: f32[N > 4 ? 4 : N]) {
        for i in 0..(N > 4 ? 4 : N) { y[i] = x[i] }
    }""")
    compiled = torch.compile(
        lambda x, y: choice(x, out=y), backend="aot_eager", fullgraph=True, dynamic=True
    )
    for x in make(9), make(3):
        y = torch.zeros_like(x[:4])
        compiled(x, y)
        assert torch.equal(y, x[:4])


def test_scalars_of_each_kind_are_exported(make):
    kernel = systolix.compile("""kernel k(x: f32[N], z: c64, flip: bool) -> (y: c64[N]) {
        for i in 0..N { y[i] = z * (flip ? -x[i] : x[i]) }
    }""")

    class Model(torch.nn.Module):
        def forward(self, x):
            return kernel(x, 2j, True)

    exported = torch.export.export(
        Model(), (make(5),), dynamic_shapes=({0: torch.export.Dim("n")},)
    )
    x = make(9)
    assert torch.equal(exported.module()(x), -2j * x)
    assert "systolix.call" in exported.graph_module.code or torch.__version__ < "2.8"


def run_alone(code):
    head = f"import torch, systolix\nPICK = {PICK!r}\n"
    folder = str(Path(systolix.__file__).parent.parent)
    return subprocess.run(
        [sys.executable, "-c", head + code],
        env=os.environ | {"PYTHONPATH": folder},
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_the_first_call_of_a_process_may_be_compiled():
    done = run_alone("""
pick = systolix.compile(PICK)
compiled = torch.compile(lambda x, at: pick(x, at) + 1, backend="aot_eager", fullgraph=True)
print(compiled(torch.arange(4.0), torch.tensor([3, 0]).int()).tolist())""")
    assert done.stdout == "[4.0, 1.0]\n", done.stderr


def test_a_saved_program_loads_in_another_process(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            return gemm(x, x)

    torch.export.save(torch.export.export(Model(), (torch.ones(2, 2),)), tmp_path / "model.pt2")
    done = run_alone(f"""
import systolix.torch
print(torch.export.load("{tmp_path}/model.pt2").module()(torch.ones(2, 2)).tolist())""")
    assert done.stdout == "[[2.0, 2.0], [2.0, 2.0]]\n", done.stderr


def test_the_manual_runs():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert len(blocks) >= 3
    exec("".join(blocks), {})


def test_errors_are_ours(make):
    x = make(4)
    with pytest.raises(systolix.ArgumentError, match=r"at\[1\] is 4"):
        pick(x, torch.tensor([0, 4], dtype=torch.int32, device=x.device))
    with pytest.raises(systolix.ArgumentError, match="shape-mismatch"):
        gemm_op(make(2, 3), make(2, 3))
    if x.is_cuda:
        with pytest.raises(systolix.ArgumentError, match="'at' is on the host"):
            pick(x, torch.zeros(1, dtype=torch.int32))


@needs_gpu
def test_a_call_is_queued_in_the_current_stream():
    a, b = whole_numbers("cuda", 512, 512), whole_numbers("cuda", 512, 512)
    expected = gemm(a + 1, b)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        gemm(a, b)  # The allocator's first use of a stream may wait.
        keep_busy()
        c = gemm(a.add_(1), b)
        assert not stream.query()
    stream.synchronize()
    assert torch.equal(c, expected) and torch.equal(c, a @ b)


@needs_gpu
@pytest.mark.parametrize("size", [8, 1024], ids=["plain", "with workspace"])
def test_a_graph_is_captured_and_outlives_its_kernels(size):
    a, b = whole_numbers("cuda", size, size), whole_numbers("cuda", size, size)
    at, _ = torch.arange(size, dtype=torch.int32, device="cuda"), gemm(a, b)
    cold = systolix.compile(f"{PICK} # first used in the capture for {size}")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = cold(gemm(a, b)[0], at)
    del cold
    for number in range(40):
        systolix.compile(f"{PICK} # {number}")
    for _ in range(3):
        a.copy_(whole_numbers("cuda", size, size))
        at.copy_(torch.randperm(size))
        graph.replay()
        assert torch.equal(y, (a @ b)[0][at])


@needs_gpu
def test_the_compiler_may_use_cuda_graphs():
    compiled = torch.compile(lambda a, b: gemm(a, b).relu(), mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        a, b = whole_numbers("cuda", 1024, 1024), whole_numbers("cuda", 1024, 1024)
        assert torch.equal(compiled(a, b), (a @ b).relu())


@needs_gpu
def test_a_call_that_never_waits_returns_at_once():
    hasty = systolix.compile(PICK, never_waits=True)
    x, at = torch.arange(4.0, device="cuda"), torch.tensor([3, 0], device="cuda").int()
    hasty(x, at)
    keep_busy()
    y = hasty(x, at)
    assert not torch.cuda.current_stream().query() and y.tolist() == [3, 0]


@needs_gpu
def test_each_thread_hears_of_its_own_first_input_outside_the_range():
    pick, x = systolix.compile(PICK), torch.arange(4.0, device="cuda")

    def work(first):
        with torch.cuda.stream(torch.cuda.Stream()):
            at = torch.ones(1 << 22, dtype=torch.int32, device="cuda")
            for bad in first + 9, first, first + 1:
                at[bad:] = 4
                with pytest.raises(ValueError, match=rf"at\[{bad}\] is 4"):
                    pick(x, at)
                assert pick(x, at.fill_(1)).eq(1).all()

    torch.cuda.synchronize()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [0, 70_000, 3_000_000, (1 << 22) - 10]))


WALK = """kernel walk(to: i32[N] in 0..N, steps: i32 in 0..=1000000) -> (end: i32[N]) {
    for i in 0..N {
        for s in 0..=steps { at[i, s] = s == 0 ? to[i] : (at[i, s - 1] * 5 + 1) % 1021 }
        end[i] = at[i, steps]
    }
}"""


@needs_gpu
@pytest.mark.parametrize("size", [1000, 1 << 22])
def test_a_fault_stops_its_own_call_and_no_other(size):
    walk, to = systolix.compile(WALK), torch.zeros(size, dtype=torch.int32, device="cuda")
    steps, bad, untouched = min(1_000_000, (1 << 35) // size), to[:9] - 1, to[:9] + 7
    expected = walk(to, steps)
    walk(to[:9], 1)
    urgent = torch.cuda.Stream(priority=-1)
    torch.cuda.synchronize()
    end = walk(to, steps)
    assert not torch.cuda.current_stream().query()  # it waited only for the check
    with torch.cuda.stream(urgent), pytest.raises(ValueError, match=r"to\[0\] is -1"):
        walk(bad, 1, out=untouched)
    assert torch.equal(end, expected) and untouched.eq(7).all()


@needs_gpu
def test_a_check_of_nothing_waits_for_nothing_behind_it():
    walk = systolix.compile(WALK.replace("to: i32[N] in 0..N", "to: i32[N], none: i32[E] in 0..N"))
    to = torch.zeros(1000, dtype=torch.int32, device="cuda")
    expected = walk(to, to[:0], 1_000_000).clone()
    torch.cuda.synchronize()
    end = walk(to, to[:0], 1_000_000)
    assert not torch.cuda.current_stream().query() and torch.equal(end, expected)


@needs_gpu
def test_a_replay_stops_at_an_input_outside_its_range():
    done = run_alone("""
x, at = torch.arange(4.0, device="cuda"), torch.tensor([3, 0], device="cuda").int()
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    y = systolix.compile(PICK)(x, at)
for _ in range(2):
    graph.replay()
    print(y.tolist())
    at[1] = 4""")
    assert done.stdout == "[3.0, 0.0]\n", done.stderr
    assert "declared range" in done.stderr and "device-side assert" in done.stderr
