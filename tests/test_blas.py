"""The examples in examples/blas, against OpenBLAS."""

import ctypes

import numpy as np
import pytest
from conftest import EXAMPLES, open_device

# From cblas.h.
ROW_MAJOR, PLAIN, LOWER, NON_UNIT, LEFT = 101, 111, 122, 131, 141

TYPES = {  # NumPy's, and BLAS's letter
    "f32": (np.float32, "s"),
    "f64": (np.float64, "d"),
    "c64": (np.complex64, "c"),
    "c128": (np.complex128, "z"),
}
M, N, K, BELOW, ABOVE = 37, 21, 19, 3, 5


class Case:
    """Random operands of one type, and OpenBLAS's routines for it."""

    def __init__(self, scalar):
        self.dtype, self.letter = TYPES[scalar]
        self.is_complex = scalar[0] == "c"
        self.real = np.ctypeslib.as_ctypes_type(np.finfo(self.dtype).dtype)
        self.alpha, self.beta = (0.75 - 0.5j, -1.25 + 2j) if self.is_complex else (0.75, -1.25)
        self.rng = np.random.default_rng(0)
        self.library = ctypes.CDLL("libopenblas.so.0")

    def random(self, *shape):
        real, imaginary = self.rng.standard_normal((2, *shape))
        return (real + 1j * imaginary if self.is_complex else real).astype(self.dtype)

    def words(self, arguments):
        """An array stands for its address and its stride."""
        for argument in arguments:
            if isinstance(argument, np.ndarray):
                yield from (argument.ctypes, argument.strides[0] // argument.itemsize)
            elif isinstance(argument, complex):
                yield (self.real * 2)(argument.real, argument.imag)
            else:
                yield self.real(argument) if isinstance(argument, float) else argument

    def call(self, name, *arguments):
        """Returns what the routine makes of a copy of its last argument."""
        result = arguments[-1].copy()
        getattr(self.library, f"cblas_{self.letter}{name}")(*self.words([*arguments[:-1], result]))
        return result


# Each returns the inputs, and what OpenBLAS makes of them.


def axpy(c):
    inputs = {"alpha": c.alpha, "x": c.random(M), "y": c.random(M)}
    return inputs, c.call("axpy", M, *inputs.values())


def dot(c):
    inputs = {"x": c.random(M), "y": c.random(M)}
    if c.is_complex:
        return inputs, c.call("dotc_sub", M, *inputs.values(), c.random(1))
    routine = getattr(c.library, f"cblas_{c.letter}dot")
    routine.restype = c.real
    return inputs, np.array([routine(M, *c.words(inputs.values()))])


def product(c, matrix, columns):
    y = c.random(len(matrix))
    return {"alpha": c.alpha, "A": matrix, "x": c.random(columns), "beta": c.beta, "y": y}


def gemv(c):
    inputs = product(c, c.random(M, N), N)
    return inputs, c.call("gemv", ROW_MAJOR, PLAIN, M, N, *inputs.values())


def gbmv(c):
    inputs = product(c, c.random(M, BELOW + 1 + ABOVE), N)
    wanted = c.call("gbmv", ROW_MAJOR, PLAIN, M, N, BELOW, ABOVE, *inputs.values())
    return {"below": BELOW, **inputs}, wanted


def ger(c):
    inputs = {"alpha": c.alpha, "x": c.random(M), "y": c.random(N), "A": c.random(M, N)}
    return inputs, c.call("gerc" if c.is_complex else "ger", ROW_MAJOR, M, N, *inputs.values())


def symv(c):
    """CBLAS has no complex symv, so this is symm with one column."""
    inputs = product(c, c.random(M, M), M)
    return inputs, c.call("symm", ROW_MAJOR, LEFT, LOWER, M, 1, *inputs.values())


def trmv(c):
    inputs = {"L": c.random(M, M), "x": c.random(M)}
    return inputs, c.call("trmv", ROW_MAJOR, LOWER, PLAIN, NON_UNIT, M, *inputs.values())


def trsv(c):
    inputs = {"L": c.random(M, M) + M * np.eye(M, dtype=c.dtype), "y": c.random(M)}
    return inputs, c.call("trsv", ROW_MAJOR, LOWER, PLAIN, NON_UNIT, M, *inputs.values())


def symm(c):
    matrices = {"A": c.random(M, M), "B": c.random(M, N)}
    inputs = {"alpha": c.alpha, **matrices, "beta": c.beta, "C": c.random(M, N)}
    return inputs, c.call("symm", ROW_MAJOR, LEFT, LOWER, M, N, *inputs.values())


def update(c, name, factors, alpha, beta):
    matrices = {factor: c.random(M, K) for factor in factors}
    inputs = {"alpha": alpha, **matrices, "beta": beta, "C": c.random(M, M)}
    return inputs, c.call(name, ROW_MAJOR, LOWER, PLAIN, M, K, *inputs.values())


def syrk(c):
    return update(c, "syrk", "A", c.alpha, c.beta)


def syr2k(c):
    return update(c, "syr2k", "AB", c.alpha, c.beta)


def herk(c):
    return update(c, "herk" if c.is_complex else "syrk", "A", c.alpha.real, c.beta.real)


def trmm(c):
    inputs = {"alpha": c.alpha, "L": c.random(M, M), "B": c.random(M, N)}
    return inputs, c.call("trmm", ROW_MAJOR, LEFT, LOWER, PLAIN, NON_UNIT, M, N, *inputs.values())


def cases():
    """A GPU takes every type. To save time, the cpu takes two and the emulator one, in turn."""
    for number, path in enumerate(sorted((EXAMPLES / "blas").glob("*.ure"))):
        pair = [("f32", "c128"), ("f64", "c64")][number % 2]
        other = [("c64",), ("f32",)][number % 2]
        for device, scalars in {"cuda": TYPES, "cpu": pair, "emulated cuda": other}.items():
            yield from ((path.stem, device, scalar) for scalar in scalars)


@pytest.mark.parametrize(("name", "place", "scalar"), list(cases()))
def test_agrees_with_openblas(tmp_path, name, place, scalar):
    device, case = open_device(place), Case(scalar)
    inputs, wanted = globals()[name](case)
    limits = np.finfo(case.dtype)
    words = ["-D", f"T={scalar}", *(["-D", f"R=f{limits.bits}"] if name == "herk" else [])]
    inputs = {
        key: str(value).strip("()") if np.isscalar(value) else value
        for key, value in inputs.items()
    }
    output = {"dot": "result", "trsv": "x"}.get(name, "zZ"[wanted.ndim - 1])
    [result] = device.run(tmp_path, EXAMPLES / "blas" / f"{name}.ure", inputs, [output], *words)
    assert result.dtype == case.dtype
    np.testing.assert_allclose(result, wanted, rtol=0, atol=20 * limits.eps * np.abs(wanted).max())
