"""Integer division by what a loop or a launch holds fixed, and subscripts that wrap around."""

import re

import numpy as np
import pytest
from conftest import systolix

BY_ROW = """
    type T = i32
    kernel k(x: T[N], w: T[M]) -> (q: T[M, N], r: T[M, N]) {
        for i in 0..M, j in 0..N {
            q[i, j] = x[j] / w[i]
            r[i, j] = x[j] % w[i]
        }
    }"""

RING = "kernel k(x: f32[N], s: i32) -> (y: f32[N]) {{ for i in 0..N {{ y[i] = {} }} }}"
WRAPPED = ["x[(i + s) % N]", "x[(s - i) % N]", "x[((i - s) % N + N) % N]"]


def telling_numbers(dtype):
    """Every byte; of wider types, those near a power of two and some of each length."""
    bits = 8 * np.dtype(dtype).itemsize
    rng = np.random.default_rng(5)
    near = [2**n + step for n in range(bits) for step in (-1, 0, 1)]
    some = [int(rng.integers(2**n, dtype=np.uint64)) for n in range(1, bits + 1)]
    numbers = {sign * n % 2**bits for n in [*range(129), *near, *some] for sign in (1, -1)}
    return np.array(sorted(numbers), np.uint64).astype(dtype)


@pytest.mark.parametrize("name", ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"])
def test_matches_numpy(device, write_spec, tmp_path, name):
    x = telling_numbers(f"{name[0]}{int(name[1:]) // 8}")
    inputs = {"x": x, "w": x}
    q, r = device.run(tmp_path, write_spec(BY_ROW), inputs, ["q", "r"], "-D", f"T={name}")
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(q, x // x[:, None])
        np.testing.assert_array_equal(r, x % x[:, None])


@pytest.mark.parametrize("target", ["c", "cuda", "opencl"])
@pytest.mark.parametrize("value", [*WRAPPED, "f32(i32(x[i]) / s)"])
def test_only_the_host_divides(write_spec, target, value):
    spec = write_spec(RING.format(value))
    code = systolix("emit", spec, "N=1000000", "--target", target).stdout
    assert "sx_high_product" in code
    assert not re.search(r"sx_(div|mod)_| % ", code)


@pytest.mark.parametrize("value", WRAPPED)
def test_a_cpu_reads_a_ring_in_pieces(write_spec, value):
    code = systolix("emit", write_spec(RING.format(value)), "N=1000000", "--target", "c").stdout
    piece = re.search(r"= first_; .*\{([^}]*)\}", code)[1]
    assert "x_[" in piece
    assert "sx_" not in piece


def test_neighbours_on_a_gpu_share_a_division(write_spec):
    spec = write_spec(RING.format("x[(i + 1) % N] + x[(i + N - 1) % N] + x[(i + s) % N]"))
    code = systolix("emit", spec, "N=1000000", "--target", "cuda").stdout
    whole_vectors = code[code.index("SX_KERNEL void") :].split("} else {")[0]
    assert whole_vectors.count("sx_high_product") == 1
