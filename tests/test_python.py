"""The Python package on NumPy's arrays. tests/frameworks has the other libraries."""

import gc
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import EXAMPLES

systolix = pytest.importorskip("systolix", reason="this build has no Python package")

SPLIT = """
type T = f32
const BIAS = 0
kernel split(x: T[N], by: T, skip: i32) -> (y: T[N - skip], total: T) {
    require 0 <= skip && skip <= N
    for i in 0..N - skip { y[i] = by * x[i + skip] + BIAS }
    total = sum(x[i] for i in 0..N)
}"""
PICK = """kernel pick(x: f32[N], at: i32[P] in 0..N) -> (y: f32[P]) {
    for p in 0..P { y[p] = x[at[p]] }
}"""
X = np.arange(5, dtype=np.float32)


def interpreted(text, **options):
    return systolix.compile(text, device="interp", **options)


def whole_numbers(*shape):
    return np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32)


def test_a_product_is_compiled_and_run():
    a, b = whole_numbers(37, 19), whole_numbers(19, 23)
    c = systolix.compile((EXAMPLES / "gemm.ure").read_text())(a, b)
    assert type(c) is np.ndarray and c.dtype == np.float32
    np.testing.assert_array_equal(c, a @ b)


def test_any_strides_are_taken_as_they_are():
    gemm = interpreted(EXAMPLES / "gemm.ure")
    a, b = whole_numbers(12, 14)[::-2, 1::2], np.broadcast_to(whole_numbers(7), (5, 7)).T
    frame = np.zeros((7, 12), np.float32)
    out = frame[1:6, ::2].T
    assert gemm(a, b, out) is out
    np.testing.assert_array_equal(out, a @ b)
    assert not frame[:, 1::2].any() and not frame[::6].any()
    assert gemm(a[:0], b).shape == (0, 5)
    np.testing.assert_array_equal(gemm(a[:, :0], b[:0]), np.zeros((6, 5)))


@pytest.mark.parametrize(
    "name, dtype",
    [
        pair.split()
        for pair in ("bool ?", "i8 i1", "i64 i8", "u64 u8", "f16 f2", "c64 c8", "c128 c16")
    ],
)
def test_types(name, dtype):
    text = f"kernel k(x: {name}[1], s: {name}) -> (y: {name}[2]) {{ y[0] = x[0]  y[1] = s }}"
    extreme = {"b": True, "c": 1 - 2j, "f": -0.25}.get(np.dtype(dtype).kind) or np.iinfo(dtype).max
    for scalar in extreme, np.dtype(dtype).type(extreme), np.array(extreme, dtype):
        y = interpreted(text)(np.ones(1, dtype), scalar)
        assert y.dtype == dtype and y.tolist() == [1, extreme]


def test_arguments_go_by_position_or_name_and_outputs_may_be_given():
    split = interpreted(SPLIT)
    y, total = np.empty(3, np.float32), np.empty((), np.float32)
    for call in (
        lambda: split(X, 2, 2),
        lambda: split(skip=2, x=X, by=2.0),
        lambda: split(X, 2, 2, out=None),
        lambda: split(X, 2, 2, y),
        lambda: split(X, 2, 2, total=total),
        lambda: split(X, 2, 2, out=(y, total)),
    ):
        results = call()
        assert results[0].tolist() == [4, 6, 8] and results[1].shape == () and results[1] == 10
    assert results[0] is y and results[1] is total
    assert interpreted("kernel k(n: i32) -> (y: i64[n]) { for i in 0..n { y[i] = i } }")(
        3
    ).tolist() == [0, 1, 2]


def test_options_reach_the_compiler():
    wide = interpreted(SPLIT, defines={"T": "f64", "BIAS": 0.5})
    assert wide(X.astype(float), 1, 4)[0].tolist() == [4.5]
    assert interpreted(SPLIT + PICK, kernel="pick").name == "pick"

    a, text = whole_numbers(8, 8), (EXAMPLES / "gemm.ure").read_text()
    schedule = "schedule gemm on cpu { blocks j }"
    assert "blocks j" in systolix.compile(text, schedule=schedule).explain(a, a)
    automatic = systolix.compile(text)
    again = systolix.compile(text, schedule=automatic.explain(a, a))
    assert again.emit(a, a) == automatic.emit(a, a)
    reordered = systolix.compile(text, schedule="schedule gemm { blocks k }", math="strict")
    with pytest.raises(systolix.SpecError, match="<schedule>:1:"):
        reordered(a, a)


def test_a_file_may_be_named_by_a_string_and_must_be_text(tmp_path):
    assert systolix.compile(str(EXAMPLES / "gemm.ure")) is systolix.compile(EXAMPLES / "gemm.ure")
    (tmp_path / "wide.ure").write_text((EXAMPLES / "gemm.ure").read_text(), "utf-16")
    with pytest.raises(systolix.SpecError) as raised:
        systolix.compile(tmp_path / "wide.ure")
    assert raised.value.name == "bad-encoding"


def test_a_kernel_describes_itself():
    split = systolix.compile(SPLIT)
    assert split.parameters[3] == ("y", "output", "float32", ("N - index(skip)",))
    assert repr(split).startswith("<systolix.Kernel split(x: float32[N], by: float32, skip: int32)")
    assert split.output_shapes((9,), 1.0, skip=2) == ((7,), ())
    assert "schedule split on " in split.explain()
    assert systolix.devices()[-1] == "cpu"
    assert pickle.loads(pickle.dumps(split)) is split is systolix.compile(SPLIT)


READ_ONLY = np.broadcast_to(np.float32(0), (1,))
PACKED = np.zeros(5, [("x", "f4"), ("tag", "u1")])["x"]


@pytest.mark.parametrize(
    "values, named, name, words",
    [
        ((X, 1), {}, "argument-count", "lacks its argument 'skip'"),
        ((X, 1, 0, None, None, None), {}, "argument-count", "was given 6"),
        ((X, 1, 0), {"by": 2}, "argument-count", "'by' twice"),
        ((X, 1, 0), {"gain": 2}, "argument-count", "no parameter 'gain'"),
        ((X, 1, 0), {"out": X}, "argument-count", "has 2 outputs"),
        (([1.0], 1, 0), {}, "argument-kind", "'x' is of <class 'list'>"),
        ((None, 1, 0), {}, "argument-kind", "'x' is of"),
        ((X, X, 0), {}, "argument-kind", "'by' must be a scalar of type f32"),
        ((X, "1", 0), {}, "argument-kind", "'by' must be a scalar"),
        ((X, 1, 0.5), {}, "argument-kind", "'skip' must be a scalar of type i32"),
        ((X, 1, 2**31), {}, "does-not-fit", "2147483648"),
        ((X, 1, -(2**70)), {}, "does-not-fit", "'skip'"),
        ((X, 1, 6), {}, "requirement-failed", "skip = 6"),
        ((X.astype(float), 1, 0), {}, "type-mismatch", "type f64, but must have f32"),
        ((X.astype(">f4"), 1, 0), {}, "type-mismatch", ">f4"),
        ((X.astype(object), 1, 0), {}, "type-mismatch", "object"),
        ((X[None], 1, 0), {}, "rank-mismatch", "2 dimensions"),
        ((X.reshape([5] + [1] * 20), 1, 0), {}, "rank-mismatch", "21 dimensions"),
        ((PACKED, 1, 0), {}, "misaligned", "stride of 5 bytes"),
        ((X, 1, 0, X[:2].copy()), {}, "shape-mismatch", "must have [5]"),
        ((X, 1, 0, X), {}, "overlap", "'y' may share memory with 'x'"),
        ((X, 1, 4, READ_ONLY), {}, "read-only", "'y'"),
    ],
)
def test_bad_arguments(values, named, name, words):
    with pytest.raises(systolix.ArgumentError) as caught:
        interpreted(SPLIT)(*values, **named)
    assert caught.value.name == name and words in str(caught.value)


def test_other_failures_have_classes_of_their_own(tmp_path):
    (tmp_path / "bad.ure").write_bytes(b"\xef\xbb\xbfkernel k() -> (y: f32) {\r\n\ty = z\r\n}")
    with pytest.raises(systolix.SpecError, match=r"bad.ure:2:6: error: ") as caught:
        systolix.compile(tmp_path / "bad.ure")
    assert caught.value.name == "unknown-name"
    with pytest.raises(systolix.ArgumentError, match=r"at\[1\] is 5"):
        interpreted(PICK)(X, np.int32([0, 5]))
    with pytest.raises(systolix.ArgumentError, match="unknown-math"):
        systolix.compile(PICK, math="quick")
    with pytest.raises(systolix.DeviceError):
        systolix.compile(PICK, device="cuda:99")
    with pytest.warns(systolix.SpecWarning, match="unknown-target"):
        systolix.compile(PICK + "schedule pick on abacus {}")


class Foreign:
    """An array of a library that Systolix has never heard of."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self):
        return self.array.__dlpack__()


def test_any_library_with_dlpack_can_lend_its_arrays():
    pick, at, y = interpreted(PICK), np.int32([4, 0]), np.zeros(2, np.float32)
    pick(Foreign(X[::-1]), Foreign(at), Foreign(y))
    assert y.tolist() == [0, 4]
    with pytest.raises(systolix.ArgumentError, match="missing-output"):
        pick(Foreign(X), at)


def test_threads_share_a_kernel():
    pick = systolix.compile(PICK)
    with ThreadPoolExecutor(4) as pool:
        picked = pool.map(lambda n: pick(X, np.arange(n, dtype=np.int32) % 5).sum(), range(200))
    assert list(picked) == [sum(i % 5 for i in range(n)) for n in range(200)]


def test_python_runs_while_a_kernel_does():
    ones, y = np.ones(300_000, np.float32), np.zeros(300_000, np.float32)
    copy = interpreted("kernel k(x: f32[N]) -> (y: f32[N]) { for i in 0..N { y[i] = x[i] } }")
    for _ in range(100):  # This thread may not get a processor in time.
        y[:] = 0
        thread = threading.Thread(target=copy, args=(ones, y))
        thread.start()
        while not y[0] and thread.is_alive():
            pass
        is_midway = y[0] and not y[-1]
        thread.join()
        if is_midway:
            return
    pytest.fail("the kernel was never seen halfway")


def test_calls_keep_no_references_and_no_memory():
    split, foreign = interpreted(SPLIT), Foreign(X.copy())
    y, total = split(X, 1, 0)

    def call_often():
        for _ in range(300):
            split(X, np.float32(1), 0)
            split(foreign, 1, 0, out=(y, total))
            with pytest.raises(systolix.ArgumentError):
                split(X, 1, 0, READ_ONLY)
        gc.collect()
        sys._clear_type_cache()  # which keeps the names that NumPy looks up
        return tracemalloc.get_traced_memory()[0], *map(sys.getrefcount, (X, y, foreign.array))

    tracemalloc.start()
    before, after = call_often(), call_often()
    tracemalloc.stop()
    assert after[0] < before[0] + 4096 and after[1:] == before[1:]


def test_importing_it_starts_no_framework():
    check = "import sys, systolix; assert not {'numpy', 'torch', 'jax'} & set(sys.modules)"
    folder = str(Path(systolix.__file__).parent.parent)
    subprocess.run(
        [sys.executable, "-c", check], env=os.environ | {"PYTHONPATH": folder}, check=True
    )


def test_a_network_keeps_its_tables_only_while_its_scalars_stay():
    text = (EXAMPLES / "fft.ure").read_text().replace("N]) ->", "N], turn: f32) ->")
    fft = systolix.compile(text.replace("-3.14159265358979323846", "turn"), device="cpu")
    x = whole_numbers(3, 1024).astype(np.complex64)
    for rows, turn in (0, -np.pi), (3, -np.pi), (3, -np.pi), (3, np.pi), (2, np.pi), (2, -np.pi):
        expected = np.fft.fft(x) if turn < 0 else 1024 * np.fft.ifft(x)
        np.testing.assert_allclose(fft(x[:rows], turn), expected[:rows], atol=2e-3)
