"""The command's .npy reader and writer, against NumPy's."""

import io
import subprocess

import numpy as np
import pytest
from conftest import COMMAND, open_device, systolix, to_bf16
from numpy.lib import format as npy
from numpy.testing import assert_array_equal

DTYPES = {
    "bool": "?",
    **{f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
    **{"f16": "f2", "f32": "f4", "f64": "f8", "c64": "c8", "c128": "c16"},
}

COPY = """
type T = f32
kernel copy(x: T[A, B, C]) -> (y: T[A, B, C]) {
    for a in 0..A, b in 0..B, c in 0..C { y[a, b, c] = x[a, b, c] }
}
"""

SAMPLE = np.arange(24).reshape(2, 3, 4)


def saved(array, version=None):
    file = io.BytesIO()
    npy.write_array(file, array, version=version)
    return file.getvalue()


def with_header(header, data=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


@pytest.fixture
def copy(write_spec, tmp_path):
    """Copies a file's bytes through a kernel of one type. Returns the result, or the message."""

    def run(contents, element="f32", status=0):
        x, y = tmp_path / "in.npy", tmp_path / "out.npy"
        x.write_bytes(contents)
        words = [f"x={x}", f"y={y}", f"-DT={element}", "--device", "interp"]
        done = systolix("run", write_spec(COPY), *words, status=status)
        if status == 0:
            return np.load(y)
        assert str(x) in done.stderr
        assert not y.exists()
        return done.stderr

    return run


@pytest.mark.parametrize("element", DTYPES)
def test_every_type_in_every_order(copy, element):
    values = SAMPLE * (1 - 2j) if element[0] == "c" else SAMPLE % 5 * 25
    clean = values.astype(DTYPES[element])
    swapped = clean.astype(clean.dtype.newbyteorder())
    for array in (clean, np.asfortranarray(swapped)):
        result = copy(saved(array), element)
        assert result.dtype == clean.dtype
        assert_array_equal(result, clean)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_formats(copy, version):
    assert_array_equal(copy(saved(SAMPLE.astype("f4"), version)), SAMPLE)


def test_header_from_another_writer(copy):
    header = '{"shape":(2L,3L,4L),"fortran_order":False,"descr":"<f4"}\n'
    assert (10 + len(header)) % 4 != 0
    assert_array_equal(copy(with_header(header, SAMPLE.astype("<f4").tobytes())), SAMPLE)


@pytest.mark.parametrize(
    "array, element",
    [
        (SAMPLE / 7, "f32"),
        (SAMPLE / 7, "f16"),
        (SAMPLE / 7, "c64"),
        (SAMPLE / 7 * 1j, "c64"),
        (SAMPLE - 12, "f32"),
        (SAMPLE - 128, "i8"),
        (SAMPLE + 232, "u8"),
        (SAMPLE - 12.0, "i32"),
        (SAMPLE % 2, "bool"),
        (SAMPLE > 9, "i32"),
        (np.zeros((2, 0, 4)), "f32"),
    ],
)
def test_conversions(copy, array, element):
    result = copy(saved(array), element)
    assert result.dtype == DTYPES[element]
    assert_array_equal(result, array.astype(DTYPES[element]))


def test_bf16(copy):
    values = (SAMPLE / 7).astype(np.float32)
    rounded = to_bf16(values)
    raw = (rounded.view(np.uint32) >> 16).astype(np.uint16)
    assert_array_equal(copy(saved(values), "bf16"), rounded)
    assert_array_equal(copy(saved(raw.view("V2")), "bf16"), rounded)


def with_element(value, dtype):
    array = np.zeros((2, 3, 4), dtype)
    array[1, 0, 2] = value
    return array


@pytest.mark.parametrize(
    "value, dtype, element",
    [
        (2**31, "i8", "i32"),
        (-1, "i8", "u64"),
        (2**63, "u8", "i64"),
        (256, ">i8", "u8"),
        (2, "i8", "bool"),
        (0.5, "f8", "i32"),
        (np.nan, "f4", "i32"),
        (2.0**63, "f8", "i64"),
    ],
)
def test_element_that_does_not_fit(copy, value, dtype, element):
    message = copy(saved(np.asfortranarray(with_element(value, dtype))), element, status=1)
    assert "element [1, 0, 2]" in message
    assert f"does not fit in {element} [does-not-fit]" in message


CLEAN = saved(SAMPLE.astype("f4"))
BAD_FILES = {
    "the file is empty": b"",
    "not a .npy file": b"1,2,3\n4,5,6\n7,8,9\n",
    "zip archive": b"PK\x03\x04",
    "truncated within its header": CLEAN[:40],
    "truncated: shape [2, 3, 4] needs 96 bytes of data, but it has 95": CLEAN[:-1],
    "format 4.0": CLEAN[:6] + b"\x04" + CLEAN[7:],
    "object array": saved(SAMPLE.astype(object)),
    "structured array": saved(np.zeros((2, 3, 4), "f4,i4")),
    "dtype '<U2'": saved(SAMPLE.astype("<U2")),
    "complex numbers": saved(SAMPLE * 1j),
    "raw two-byte": saved(np.zeros((2, 3, 4), "V2")),
    "has shape [24], but must have 3 dimensions": saved(SAMPLE.ravel()),
    "more than 12 dimensions": saved(np.zeros([1] * 13)),
    "expected an extent": CLEAN.replace(b"(2, 3", b"(-2,3"),
    "lacks one of": with_header("{'descr': '<f4', 'shape': (0, 0, 0)}"),
    "room for 2^48": with_header(
        f"{{'descr': '<f4', 'fortran_order': False, 'shape': (0, {2**40}, {2**40})}}"
    ),
    "2^48 elements": with_header(
        f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({2**62}, 4, {10**30})}}"
    ),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_file(copy, cause):
    assert cause in copy(BAD_FILES[cause], status=1)


def test_uint16_is_ambiguous_as_bf16(copy):
    assert "view('V2')" in copy(saved(SAMPLE.astype("u2")), "bf16", status=1)


def test_rank_zero_and_one(any_device, write_spec, tmp_path):
    spec = write_spec("""
        kernel scale(s: f32[], x: f32[N]) -> (y: f32[N], total: f32[]) {
            for i in 0..N { y[i] = s[] * x[i] }
            total[] = sum(x[i] for i in 0..N)
        }""")
    inputs = {"s": np.array(2.0), "x": np.array([1.0, 4.0])}
    y, total = any_device.run(tmp_path, spec, inputs, ["y", "total"])
    assert (y.tolist(), total.shape, total.item()) == ([2, 8], (), 5)


def test_pipes(write_spec):
    line = [COMMAND, "run", write_spec(COPY), "x=/dev/stdin", "y=/dev/stdout", "--device", "interp"]
    done = subprocess.run(line, input=CLEAN, capture_output=True, check=True, timeout=60)
    assert done.stdout == CLEAN


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_more_than_2_to_the_31_elements(name, write_spec, tmp_path):
    spec = write_spec("""
        kernel sample(x: u8[R, N]) -> (y: u8[R, 2]) {
            require N >= 1
            for r in 0..R { y[r, 0] = x[r, 0]  y[r, 1] = x[r, N - 1] }
        }""")
    device = open_device(name)
    sparse = npy.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (3, 2**30 + 3))
    ends = [[1, 2], [3, 4], [5, 6]]
    sparse[:, [0, -1]] = ends
    sparse.flush()
    (y,) = device.run(tmp_path, spec, {"x": tmp_path / "x.npy"}, ["y"])
    assert y.tolist() == ends
