"""The numerical contract of f32 contractions in `default` math, against NumPy in float64."""

import json

import numpy as np
import pytest
from conftest import EXAMPLES, open_device
from numpy.lib.stride_tricks import sliding_window_view

UNIT = 2.0**-24
LEAST_SUBNORMAL = 2.0**-149
ACCURACY = 2.0**-20

# The ways that a GPU can bring the operands, a and b, to its tensor cores.
DESIGNS = {
    "automatic": "",
    "packed": "{a_first}  {a} >> dram >> sram  {b} >> dram >> sram",
    "raw": "{a_first}  {a} >> sram  {b} >> dram >> sram",
    "computed, in stretches": "{b_first}  {a} >> sram  {b} >> sram  blocks {loops}",
}


def is_real_gpu(device):
    return device.name == "cuda" and not device.env


class Gemm:
    """Operands are given as matrices: a is rows by depth, and b is depth by columns."""

    name = "gemm"
    names = {
        "a": "A",
        "b": "B",
        "loops": "i, j, k",
        "a_first": "tile i by 128 as ii  tile j by 32 as jj  space ii, jj",
        "b_first": "tile j by 64 as jj  tile i by 48 as ii  space jj, ii",
    }
    spec = EXAMPLES / "gemm.ure"

    def __init__(self, device, shape=None):
        self.rows, self.columns, self.depth = shape or (
            (515, 262, 2051) if is_real_gpu(device) else (70, 26, 150)
        )

    def matrices(self, a, b):
        return a, b

    def result(self, device, folder, a, b, *words):
        return device.run(folder, self.spec, {"A": a, "B": b}, ["C"], *words)[0]


class Conv:
    """A padded 3 x 3 convolution. A row of a is a pixel's channels; b serves every tap."""

    name = "conv"
    names = {
        "a": "I",
        "b": "K",
        "loops": "n, co, y, x, ci, ky, kx",
        "a_first": "tile y by 8 as yy  tile x by 8 as xx  tile co by 16 as c  space yy, xx, c",
        "b_first": "tile co by 64 as c  tile y by 4 as yy  tile x by 8 as xx  space c, yy, xx",
    }
    spec = EXAMPLES / "conv.ure"

    def __init__(self, device):
        self.pixels = (3, 19, 22) if is_real_gpu(device) else (2, 5, 6)
        self.rows = int(np.prod(self.pixels))
        self.columns, self.depth = (136, 200) if is_real_gpu(device) else (12, 20)

    def matrices(self, a, b):
        image = np.pad(a.reshape(*self.pixels, -1), [(0, 0), (1, 1), (1, 1), (0, 0)])
        windows = sliding_window_view(image, (3, 3), axis=(1, 2))
        return windows.reshape(self.rows, -1), np.repeat(b, 9, axis=0) * self.taps(b)

    def taps(self, b):
        """Exact factors that tell the nine places of the window apart."""
        return np.resize(np.float32([1, 0.5, 0.25, 2, 1, 0.125, 0.5, 1, 2]), 9 * len(b))[:, None]

    def result(self, device, folder, a, b, *words):
        image = a.reshape(*self.pixels, -1).transpose(0, 3, 1, 2).copy()
        weights = self.matrices(a, b)[1].T.reshape(self.columns, -1, 3, 3).copy()
        (planes,) = device.run(
            folder, self.spec, {"I": image, "K": weights}, ["O"], "-D", "PAD=1", *words
        )
        return planes.transpose(0, 2, 3, 1).reshape(self.rows, -1)


def gaussian(rng, shape):
    return rng.standard_normal(shape)


def uniform(rng, shape):
    return rng.random(shape)


def wide(rng, shape):
    return (
        rng.uniform(1, 2, shape) * rng.choice([-1, 1], shape) * 2.0 ** rng.integers(-40, 41, shape)
    )


def identity(rng, shape):
    return np.eye(*shape)


def sparse(rng, shape):
    """Some rows and columns are all zeros, and a sample of any other is likely to be."""
    kept = (
        (rng.random(shape) < 0.03)
        & (rng.random((shape[0], 1)) < 0.8)
        & (rng.random(shape[1]) < 0.8)
    )
    return rng.standard_normal(shape) * kept


def outliers(rng, shape):
    return rng.standard_normal(shape) * 2.0 ** rng.choice(
        [0, 30, -30], shape, p=[0.99, 0.005, 0.005]
    )


def growing(rng, shape):
    """No early element of a row tells how large the later ones are."""
    return rng.standard_normal(shape) * 2.0 ** np.linspace(-100, 100, shape[1])


def fading(rng, shape):
    return growing(rng, shape[::-1]).T[::-1]


def scaled(exponent):
    return lambda rng, shape: rng.standard_normal(shape) * 2.0**exponent


def with_specials(rng, shape):
    values = rng.standard_normal(shape) * (rng.random(shape) < 0.9)
    values.flat[rng.choice(values.size, 4, replace=False)] = [np.inf, -np.inf, np.inf, np.nan]
    return values


# The contract holds these to cuBLAS's error, and the others to the classical bound alone.
ACCURATE = {
    "gaussian": (gaussian, gaussian),
    "uniform": (uniform, uniform),
    "wide": (wide, wide),
    "wide by identity": (wide, identity),
    "identity by gaussian": (identity, gaussian),
}
HARD = {
    "sparse": (sparse, sparse),
    "outliers": (outliers, outliers),
    "growing": (growing, fading),
    "huge by tiny": (scaled(123), scaled(-123)),
    "huge": (scaled(57), scaled(57)),
    "subnormal operand": (scaled(-140), scaled(100)),
    "subnormal result": (scaled(-70), scaled(-70)),
    "infinities": (with_specials, with_specials),
}


def draw(problem, makers):
    rng = np.random.default_rng(0)
    shapes = (problem.rows, problem.depth), (problem.depth, problem.columns)
    return [
        make(rng, shape).astype(np.float32, order="C")
        for make, shape in zip(makers, shapes, strict=True)
    ]


def largest_error(found, a, b):
    """Checks the classical bound, and returns the largest error relative to the sum of |a b|."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    with np.errstate(invalid="ignore"):
        exact, magnitude = a @ b, abs(a) @ abs(b)
    is_finite = np.isfinite(exact)
    np.testing.assert_array_equal(found[~is_finite], exact[~is_finite])
    error, magnitude = abs(found[is_finite] - exact[is_finite]), magnitude[is_finite]
    assert np.all(error <= (len(b) + 8) * UNIT * magnitude + len(b) * LEAST_SUBNORMAL / 2)
    return np.max(error / np.where(magnitude > 0, magnitude, 1), initial=0)


def assert_accurate(device, found, a, b):
    """Only an error beyond 2^-20 needs a peer: cuBLAS on a GPU, or else the sum as written."""
    error = largest_error(found, a, b)
    if error <= ACCURACY:
        return
    if is_real_gpu(device):
        torch = pytest.importorskip("torch")
        torch.backends.cuda.matmul.allow_tf32 = False
        peer = (torch.tensor(a, device="cuda") @ torch.tensor(b, device="cuda")).cpu().numpy()
    else:
        assert device.name == "cpu", f"the error is {error / UNIT:.1f} units"
        peer = np.cumsum(a[:, :, None] * b[None], axis=1)[:, -1]
    assert error <= largest_error(peer, a, b) + UNIT * (device.name == "cpu")


@pytest.mark.thorough
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("kind", [Gemm, Conv], ids=lambda kind: kind.name)
def test_every_kind_of_data(kind, design, device, write_spec, tmp_path):
    problem, words = kind(device), []
    if DESIGNS[design]:
        if device.name != "cuda":
            pytest.skip("a design for tensor cores")
        schedule = f"schedule {kind.name} {{ {DESIGNS[design].format(**kind.names)} }}"
        words = ["--schedule", write_spec(schedule)]
    elif device.name == "cuda":  # on a newer GPU it would choose one of the other designs
        words = ["--arch", "sm_80"]
    for name, makers in {**ACCURATE, **HARD}.items():
        print(name)
        a, b = draw(problem, makers)
        found = problem.result(device, tmp_path, a, b, *words)
        if name in ACCURATE:
            assert_accurate(device, found, *problem.matrices(a, b))
        else:
            largest_error(found, *problem.matrices(a, b))


def test_every_short_depth(device, tmp_path):
    """The schedule keeps a GPU on its tensor cores, which it would not choose here."""
    path = tmp_path / "schedule.ure"
    tiles = "tile i by 64 as ii  tile j by 16 as jj  space ii, jj" * (device.name == "cuda")
    path.write_text(f"schedule gemm {{ {tiles} }}")
    for depth in [0, 1, 2, 7, 15, 16, 17, 33, 65]:
        problem = Gemm(device, (9, 18, depth))
        a, b = draw(problem, ACCURATE["uniform"])
        assert_accurate(device, problem.result(device, tmp_path, a, b, "--schedule", path), a, b)


@pytest.mark.parametrize("name", ["gaussian", "uniform", "wide"])
def test_long_depth(name, device, tmp_path):
    problem = Gemm(device, (128, 120, 100_003) if is_real_gpu(device) else (8, 6, 4099))
    a, b = draw(problem, ACCURATE[name])
    assert_accurate(device, problem.result(device, tmp_path, a, b), a, b)


@pytest.mark.parametrize("kind", [Gemm, Conv], ids=lambda kind: kind.name)
def test_same_bits_every_time(kind, device, tmp_path):
    problem = kind(device)
    a, b = draw(problem, (outliers, wide))
    assert len({problem.result(device, tmp_path, a, b).tobytes() for _ in range(3)}) == 1


@pytest.mark.parametrize(
    ("spec", "sizes", "operand_elements"),
    [
        ("gemm", "M=4097 N=4099 K=4093", (4097 + 4099) * 4093),
        ("gemm", "M=2000000 N=16 K=17", 2000016 * 17),
        ("gemm", "M=16384 N=16384 K=33", 2 * 16384 * 33),
        ("gemm", "M=65 N=9 K=1000000", 74 * 1000000),
        ("conv", "N=64 CI=33 CO=64 H=112 W=112 KY=3 KX=3 -D PAD=1", 64 * 33 * 112 * 112),
        ("conv", "N=128 CI=3 CO=64 H=224 W=224 KY=7 KX=7 -D STRIDE=2", 128 * 3 * 224 * 224),
    ],
)
def test_extra_memory(spec, sizes, operand_elements):
    done = open_device("cuda")("run", EXAMPLES / f"{spec}.ure", *sizes.split(), "--json")
    assert json.loads(done.stdout)["workspace_bytes"] <= 4 * operand_elements + 64e6
