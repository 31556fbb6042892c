"""The language's rules of typing and conversion, against values that NumPy computes."""

import numpy as np
from conftest import ROOT

SPECS = ROOT / "tests" / "correctness"


def test_literals_adapt(any_device, tmp_path):
    x = np.array([1, -2, 8], np.float32)
    h = np.array([1, 77, 0xFFFFFFFF], np.uint32)
    y, hashed, sign = any_device.run(
        tmp_path, SPECS / "lang_literals.ure", {"x": x, "h": h}, ["y", "hash", "sign"]
    )
    mixed = h * np.uint32(0x9E3779B1) & ~np.uint32(7)
    assert sign.tolist() == [1, -1, 1]
    assert y.tolist() == [2.5, -4, 13]
    assert hashed.tolist() == ((mixed >> np.arange(3)) ^ ord("N")).tolist()


def test_indices_meet_data(any_device, tmp_path):
    inputs = {"x": np.array([4, 12, 8, 12], np.float32), "pick": np.array([0, 3, 1, 1], np.uint8)}
    outputs = ["padded", "ramp", "gathered", "peak"]
    results = any_device.run(tmp_path, SPECS / "lang_indices.ure", {**inputs, "pad": 1}, outputs)
    expected = [[0, 4, 12, 8, 12, 0], [1, 3.5, 3, 4.5], [12, 4, 8, 8], 1]
    assert [result.tolist() for result in results] == expected


def test_vectors(any_device, tmp_path):
    a = np.arange(-5, 7, dtype=np.float32).reshape(4, 3)
    b = np.arange(-12, 12, dtype=np.int32).reshape(3, 8) * 9
    c, d, total = any_device.run(
        tmp_path, SPECS / "lang_vectors.ure", {"A": a, "B": b}, ["C", "D", "total"]
    )
    shifted = np.vstack([a[1:], np.ones(3)]).T
    joined = np.column_stack([b[:, :3:-1], np.arange(3), b[:, :2], np.full(3, -1)])
    np.testing.assert_array_equal(c, np.where(a.T > 0, shifted, 2 * (b[:, 2:6] % 100)))
    np.testing.assert_array_equal(d, joined.T + 1)
    np.testing.assert_array_equal(total, a[1:3].sum(axis=1))


def test_sizes_are_solved_from_shapes(any_device, tmp_path, write_spec):
    spec = write_spec("""
        kernel pairs(x: i32[2 * N + K], w: i32[K]) -> (y: i32[N]) {
            for i in 0..N { y[i] = x[2 * i + K] - x[2 * i + K + 1] + sum(w[k] for k in 0..K) }
        }""")
    x = np.arange(9, dtype=np.int32) ** 2
    (y,) = any_device.run(tmp_path, spec, {"x": x, "w": x[:3]}, ["y"])
    assert y.tolist() == (x[3::2] - x[4::2] + 5).tolist()

    np.save(tmp_path / "x.npy", x[:8])
    done = any_device("run", spec, "x=x.npy", "w=w.npy", "y=y.npy", status=1, cwd=tmp_path)
    assert "[shape-mismatch]" in done.stderr
