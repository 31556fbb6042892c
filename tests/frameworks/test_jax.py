"""JAX's arrays, as they are and traced. All sums here are exact."""

import os

import numpy as np
import pytest

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # others share the GPU
import jax
import jax.numpy as jnp
import systolix
from kernels import gemm, linear, pick, window, windowed


@pytest.fixture(params=sorted({"cpu", jax.default_backend()}))
def make(request):
    device, generator = jax.devices(request.param)[0], np.random.default_rng(0)
    return lambda *shape: jax.device_put(generator.integers(-8, 8, shape).astype("f4"), device)


@pytest.fixture(params=["eager", "jit"])
def mode(request):
    return jax.jit if request.param == "jit" else lambda function: function


def test_arrays_go_in_and_an_array_comes_out(make, mode):
    a, b = make(512, 300), make(300, 256)
    c = mode(lambda a, b: gemm(a + 1, b) * 2)(a, b)
    assert isinstance(c, jax.Array) and c.device == a.device
    np.testing.assert_array_equal(c, (np.asarray(a) + 1) @ np.asarray(b) * 2)


def test_bf16(make, mode):
    x, w, bias = make(9, 16), make(8, 16), make(8)
    y = mode(linear)(x.astype(jnp.bfloat16), w.astype(jnp.bfloat16), bias)
    assert y.dtype == jnp.bfloat16
    assert y.tolist() == jax.nn.relu(x @ w.T + bias).astype(jnp.bfloat16).tolist()


def test_each_call_has_outputs_of_its_own(make, mode):
    call = mode(lambda x, w: window(x, w, 0.5, skip=1))
    inputs = [(make(20), make(3)) for _ in range(3)]
    for (x, w), (y, total) in zip(inputs, [call(*pair) for pair in inputs], strict=True):
        assert (y.tolist(), total.item()) == windowed(x.tolist(), w.tolist(), 0.5, 1)


def test_constants_and_batches_are_traced(make):
    a, b = make(3, 8, 8), make(8, 8)
    np.testing.assert_array_equal(jax.jit(lambda x: x + gemm(b, b))(b), b + b @ b)
    np.testing.assert_array_equal(jax.vmap(gemm, (0, None))(a, b), a @ b)


def test_an_output_of_64_bits_needs_the_setting(make):
    widen = systolix.compile("kernel k(x: f32[1]) -> (y: f64[1]) { y[0] = f64(x[0]) }")
    with pytest.raises(systolix.ArgumentError, match="jax_enable_x64"):
        widen(make(1))


def test_errors_are_ours(make, mode):
    x = make(4, 4)
    with pytest.raises(systolix.ArgumentError, match="read-only"):
        mode(gemm)(x, x, x + 1)
    with pytest.raises(systolix.ArgumentError, match="shape-mismatch"):
        mode(gemm)(x, x[:3])
    with pytest.raises(Exception, match=r"at\[0\] is 9"):
        mode(pick)(x[0], jnp.full_like(x[0], 9, jnp.int32)).block_until_ready()
