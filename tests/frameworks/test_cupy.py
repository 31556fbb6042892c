"""CuPy's arrays and streams. All sums here are exact."""

import pytest
from kernels import gemm, pick, window, windowed

cupy = pytest.importorskip("cupy")


def whole_numbers(*shape):
    return cupy.random.randint(-8, 8, shape).astype("f4")


def test_views_go_in_and_an_array_comes_out():
    a, b = whole_numbers(19, 75)[::-1, 1::2].T, cupy.broadcast_to(whole_numbers(23), (19, 23))
    c = gemm(a, b)
    assert type(c) is cupy.ndarray and (c.get() == a.get() @ b.get()).all()
    y, total = window(a[0], b[0, :3], 0.5, 1)
    assert (y.tolist(), total.item()) == windowed(a[0].tolist(), b[0, :3].tolist(), 0.5, 1)


def test_a_call_is_captured_from_the_current_stream():
    x, at, y = whole_numbers(9), cupy.arange(9, dtype="i4")[::-1], cupy.zeros(9, "f4")
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        pick(x, at, out=y)
        graph = stream.end_capture()
        assert not y.any()
        graph.launch()
        assert y.tolist() == x.tolist()[::-1]


def test_a_call_follows_the_stream_of_another_framework():
    torch = pytest.importorskip("torch")
    x, at = whole_numbers(9), torch.zeros(1, dtype=torch.int32, device="cuda")
    pick(x, at.add_(0))
    x[4] = 99
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        assert pick(x, at.add_(4)).tolist() == [99]
