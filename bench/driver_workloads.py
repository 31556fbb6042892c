"""The data, launch and expected result for each kernel in opencl/."""

import hashlib
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from driver_api import Array, Launch

MEGA = 1 << 20
SAMPLE = slice(None, None, 61)  # of results that are slow to compute in Python


@dataclass
class Problem:
    launch: Launch
    expected: Array
    tolerance: float = 0  # of each error, relative to the largest result
    strays: float = 0  # the share of results that may differ, where rounding decides a branch
    part: slice | None = None  # of the output, that `expected` is for

    def fault_in(self, output: Array) -> str | None:
        output = output[self.part or slice(None)].reshape(self.expected.shape)
        wide = np.float32 if output.dtype == np.float32 else np.int64
        allowed = self.tolerance * float(np.abs(self.expected).max())
        wrong = np.count_nonzero(~(np.abs(output.astype(wide) - self.expected) <= allowed))
        return f"{wrong} of {output.size} results" if wrong > self.strays * output.size else None


WORKLOADS: dict[str, Callable[[], Problem]] = {}
rng = np.random.default_rng(7)


def workload(make: Callable[[], Problem]) -> Callable[[], Problem]:
    WORKLOADS[make.__name__] = make
    return make


def kernel_source(name: str) -> str:
    """The file that holds the kernel, without its other kernels."""
    for path in (Path(__file__).parent / "opencl").glob("*.cl"):
        if f"kernel void {name}(" in (text := path.read_text()):
            return re.sub(rf"^kernel void (?!{name}\().*?^}}\n", "", text, flags=re.S | re.M)
    raise KeyError(name)


def launch(
    name: str, items: Sequence[int], group: Sequence[int], *arguments: Array | int | float
) -> Launch:
    return Launch(kernel_source(name), name, items, group, arguments)


def floats(*shape: int) -> Array:
    return rng.random(shape, np.float32)


def pixels(*shape: int) -> Array:
    return rng.integers(0, 256, shape, np.uint8)


def blank(like: Array, dtype: type | None = None) -> Array:
    return np.zeros(like.shape, dtype or like.dtype)


@workload
def saxpy() -> Problem:
    x, y = floats(2, 16 * MEGA)
    return Problem(launch("saxpy", [x.size], [256], y, x, 0.5, x.size), 0.5 * x + y, 1e-6)


@workload
def triad4() -> Problem:
    b, c = floats(2, 8 * MEGA)
    return Problem(launch("triad4", [b.size // 4], [256], blank(b), b, c, 3.0), b + 3 * c, 1e-6)


@workload
def transpose() -> Problem:
    a = floats(n := 2000, n)
    return Problem(launch("transpose", [n, n], [16, 16], blank(a), a, n), a.T)


@workload
def particles() -> Problem:
    place, speed = floats(2, MEGA, 4)
    v = speed[:, :3] - np.array([0, 0.98, 0], np.float32)
    moved = np.column_stack([place[:, :3] + 0.1 * v, np.linalg.norm(v, axis=1)])
    return Problem(launch("particles", [MEGA], [128], blank(place), place, speed, 0.1), moved, 1e-5)


def product(name: str, n: int, each: int) -> Problem:
    a, b = floats(2, n, n)
    return Problem(launch(name, [n // each] * 2, [16, 16], blank(a), a, b, n), a @ b, 1e-5)


@workload
def matmul_naive() -> Problem:
    return product("matmul_naive", 496, 1)


@workload
def matmul_tiled() -> Problem:
    return product("matmul_tiled", 512, 1)


@workload
def matmul_registers() -> Problem:
    return product("matmul_registers", 768, 4)


@workload
def gemv() -> Problem:
    a, x = floats(n := 2048, n), floats(n)
    return Problem(launch("gemv", [n * 128], [128], blank(x), a, x, n), a @ x, 1e-5)


@workload
def tree_reduction() -> Problem:
    x = floats(4 * MEGA // 256, 256)
    sums = x.sum(axis=1)
    return Problem(launch("tree_reduction", [x.size], [256], blank(sums), x, x.size), sums, 1e-5)


@workload
def scan() -> Problem:
    x = rng.integers(0, 1000, (2 * MEGA // 256, 256), np.int32)
    return Problem(launch("scan", [x.size], [256], blank(x), x), x.cumsum(axis=1))


@workload
def histogram() -> Problem:
    x = pixels(8 * MEGA - 999)
    counts = np.bincount(x)
    return Problem(
        launch("histogram", [250 * 256], [256], blank(counts, np.uint32), x, x.size), counts
    )


@workload
def bitonic_sort() -> Problem:
    x = rng.integers(0, 1 << 32, (2048, 256), np.uint32)
    return Problem(launch("bitonic_sort", [x.size], [256], blank(x), x), np.sort(x))


@workload
def softmax() -> Problem:
    x = 8 * floats(rows := 1024, n := 2000)
    expected = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    return Problem(launch("softmax", [rows * 256], [256], blank(x), x, n), expected, 1e-5)


@workload
def jacobi() -> Problem:
    a = floats(n := 2048, n)
    expected = np.pad((a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1]) / 4, 1)
    return Problem(launch("jacobi", [n, n], [32, 8], blank(a), a, n), expected, 1e-6)


@workload
def heat3d() -> Problem:
    a = floats(n := 160, n, n)
    expected, inner = a.copy(), (slice(1, -1),) * 3
    around = sum(np.roll(a, step, axis) for axis in range(3) for step in (-1, 1))
    expected[inner] = (0.4 * a + 0.1 * around)[inner]
    return Problem(launch("heat3d", [n] * 3, [8, 8, 4], blank(a), a, n), expected, 1e-6)


@workload
def blur() -> Problem:
    a, weights = floats(n := 1024, n), floats(5, 5)
    padded, expected = np.pad(a, 2, "edge"), blank(a)
    for (y, x), weight in np.ndenumerate(weights):
        expected += weight * padded[y : y + n, x : x + n]
    return Problem(launch("blur", [n, n], [16, 16], blank(a), a, weights, n, 2), expected, 1e-5)


@workload
def sobel() -> Problem:
    image = pixels(n := 2048, n) // 4
    a = image.astype(np.float32)
    columns, rows = a[:-2] + 2 * a[1:-1] + a[2:], a[:, :-2] + 2 * a[:, 1:-1] + a[:, 2:]
    edges = np.hypot(columns[:, 2:] - columns[:, :-2], rows[2:] - rows[:-2]).clip(0, 255)
    expected = np.pad(edges.astype(np.uint8), 1)
    return Problem(launch("sobel", [n, n], [16, 16], blank(image), image, n), expected, 1 / 200)


@workload
def sepia() -> Problem:
    image = pixels(2 * MEGA, 4)
    tone = [[0.393, 0.769, 0.189, 0], [0.349, 0.686, 0.168, 0], [0.272, 0.534, 0.131, 0]]
    expected = (image @ np.array([*tone, [0, 0, 0, 1]], np.float32).T).clip(0, 255)
    return Problem(launch("sepia", [len(image)], [256], blank(image), image), expected, 0.51 / 255)


@workload
def spmv() -> Problem:
    x = floats(n := 1 << 17)
    starts = np.concatenate([[0], rng.integers(1, 32, n).cumsum()]).astype(np.int32)
    columns, values = rng.integers(0, n, starts[-1], np.int32), floats(starts[-1])
    expected = np.add.reduceat(values * x[columns], starts[:-1])
    return Problem(launch("spmv", [n], [128], blank(x), starts, columns, values, x), expected, 1e-5)


@workload
def binary_search() -> Problem:
    table = np.sort(rng.integers(0, 1 << 30, 100_000, np.int32))
    keys = rng.integers(0, 1 << 30, MEGA // 2, np.int32)
    return Problem(
        launch("binary_search", [keys.size], [256], blank(keys), table, keys, table.size),
        np.searchsorted(table, keys),
    )


@workload
def mandelbrot() -> Problem:
    out = np.zeros((n := 1024, n), np.int32)
    line = np.arange(n, dtype=np.float32) * 3 / n
    c = (line - 2 + 1j * (line[SAMPLE, None] - 1.5)).astype(np.complex64)
    z, steps = np.zeros_like(c), blank(c, np.int32)
    for _ in range(256):
        inside = np.abs(z) <= 2
        z = np.where(inside, z * z + c, z)
        steps += inside
    return Problem(launch("mandelbrot", [n, n], [16, 16], out, n, 256), steps, 0, 0.01, SAMPLE)


@workload
def collatz() -> Problem:
    out = np.zeros(MEGA // 4, np.int32)
    n = np.arange(1, out.size + 1)[SAMPLE]
    steps = blank(n)
    while (n != 1).any():
        steps += n != 1
        n = np.where(n == 1, 1, np.where(n % 2, 3 * n + 1, n // 2))
    return Problem(launch("collatz", [out.size], [256], out), steps, part=SAMPLE)


@workload
def nbody() -> Problem:
    bodies = floats(n := 8192, 4)
    d = (bodies[:, :3] - bodies[SAMPLE, None, :3]).astype(np.float64)
    pull = (d * (bodies[:, 3] * ((d * d).sum(axis=2) + 0.01) ** -1.5)[..., None]).sum(axis=1)
    expected = np.pad(pull, [(0, 0), (0, 1)])
    return Problem(launch("nbody", [n], [256], blank(bodies), bodies, n), expected, 1e-4, 0, SAMPLE)


@workload
def black_scholes() -> Problem:
    price, strike, years = floats(3, 4 * MEGA) * np.float32(20) + np.float32(1)
    s, x, t = price[SAMPLE], strike[SAMPLE], years[SAMPLE]
    cdf = np.vectorize(lambda d: math.erfc(-d / math.sqrt(2)) / 2)
    d = (np.log(s / x) + 0.065 * t) / (0.3 * np.sqrt(t))
    call = s * cdf(d) - x * np.exp(-0.02 * t) * cdf(d - 0.3 * np.sqrt(t))
    arguments = blank(price), price, strike, years, 0.02, 0.3
    return Problem(launch("black_scholes", [price.size], [256], *arguments), call, 1e-5, 0, SAMPLE)


@workload
def dft() -> Problem:
    x = floats(n := 2048, 2) - np.float32(0.5)
    spectrum = np.fft.fft(x[:, 0] + 1j * x[:, 1])
    expected = np.column_stack([spectrum.real, spectrum.imag])
    return Problem(launch("dft", [n], [64], blank(x), x, n), expected, 1e-4)


@workload
def kmeans() -> Problem:
    points, centres = floats(features := 16, n := 200 * 640), floats(clusters := 32, features)
    labels = ((centres**2).sum(axis=1)[:, None] - 2 * centres @ points).argmin(axis=0)
    arguments = blank(labels, np.int32), points, centres, n, features, clusters
    return Problem(launch("kmeans", [n], [128], *arguments), labels, strays=1e-4)


@workload
def sha1() -> Problem:
    out = np.zeros(MEGA // 2, np.uint32)
    digests = [hashlib.sha1(i.to_bytes(4, "big")).digest() for i in range(out.size)[SAMPLE]]
    expected = np.array([int.from_bytes(digest[:4], "big") for digest in digests])
    return Problem(launch("sha1", [out.size], [256], out), expected, part=SAMPLE)


@workload
def lattice_boltzmann() -> Problem:
    cells = floats(9, n := 768, n) + np.float32(1)
    walls = (floats(n, n) < 0.05).astype(np.uint8)
    steps = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)], np.float32)
    f = np.array(
        [np.roll(c, (int(y), int(x)), (0, 1)) for c, (x, y) in zip(cells, steps, strict=True)]
    )
    density = f.sum(axis=0)
    speed = np.tensordot(steps.T, f, 1) / density
    along = 3 * np.tensordot(steps, speed, 1)
    weights = 4 / 9 / 4 ** np.abs(steps).sum(axis=1)[:, None, None]
    calm = weights * density * (1 + along + along**2 / 2 - 1.5 * (speed**2).sum(axis=0))
    expected = np.where(walls, f[::-1], f + 1.2 * (calm - f))
    arguments = blank(cells), cells, walls, n, 1.2
    return Problem(launch("lattice_boltzmann", [n, n], [32, 4], *arguments), expected, 1e-5)


@workload
def layer_norm() -> Problem:
    x, gain = floats(rows := 4096, n := 768), floats(n)
    expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * gain
    return Problem(launch("layer_norm", [rows * 64], [64], blank(x), x, gain, n), expected, 1e-4)


@workload
def block_dct() -> Problem:
    image, k = floats(n := 1536, n), np.arange(8)
    basis = np.cos(np.outer(k, 2 * k + 1) * np.pi / 16) * np.where(k, 0.5, 8**-0.5)[:, None]
    basis = basis.astype(np.float32)
    blocks = image.reshape(n // 8, 8, n // 8, 8).transpose(0, 2, 1, 3)
    expected = (basis @ blocks @ basis.T).transpose(0, 2, 1, 3)
    arguments = blank(image), image, basis, n
    return Problem(launch("block_dct", [n, n], [8, 8], *arguments), expected, 1e-5)


@workload
def neighbour_forces() -> Problem:
    atoms = 4 * floats(n := 1 << 15, 4)
    near = ((np.arange(n) + rng.integers(1, 2000, (count := 48, n))) % n).astype(np.int32)
    d = (atoms[SAMPLE, :3] - atoms[near[:, SAMPLE], :3]).astype(np.float64)
    r2 = (d * d).sum(axis=2, keepdims=True)
    force = (np.where(r2 < 6, (2 / (r2 + 1) ** 3 - 1) / (r2 + 1) ** 4, 0) * d).sum(axis=0)
    arguments = blank(atoms), atoms, near, n, count, 6.0
    expected = np.pad(force, [(0, 0), (0, 1)])
    return Problem(launch("neighbour_forces", [n], [128], *arguments), expected, 1e-3, 0, SAMPLE)


@workload
def find_words() -> Problem:
    text, word = rng.integers(97, 101, 4 * MEGA, np.uint8), np.frombuffer(b"abcadbca", np.uint8)
    found = np.ones(text.size - word.size + 1, bool)
    for k, letter in enumerate(word):
        found &= text[k : k + found.size] == letter
    counts = np.bincount(found.nonzero()[0] // 256, minlength=text.size // 256)
    arguments = blank(counts, np.int32), text, word, text.size, word.size
    return Problem(launch("find_words", [text.size], [256], *arguments), counts)


@workload
def trace_spheres() -> Problem:
    least, most = [-4, -4, 8, 0.3, 1], [4, 4, 14, 0.9, 5]
    spheres = rng.uniform(least, most, (count := 40, 5)).astype(np.float32)
    image = np.zeros((n := 1024, n), np.float32)
    rows, columns = np.indices(image.shape)[:, SAMPLE] - n // 2
    ways = np.stack([columns, rows, np.full(rows.shape, n)], axis=2)
    ways = ways / np.linalg.norm(ways, axis=2, keepdims=True)
    along = ways @ spheres[:, :3].T
    inside = spheres[:, 3] ** 2 - (spheres[:, :3] ** 2).sum(axis=1) + along**2
    distances = np.where(inside < 0, 1e9, along - np.sqrt(np.abs(inside)))
    hit, nearest = spheres[distances.argmin(axis=2)], distances.min(axis=2, keepdims=True)
    facing = (ways * nearest - hit[..., :3]) @ [0, -0.6, -0.8] / hit[..., 3]
    light = np.where(nearest[..., 0] < 1e9, facing.clip(0) ** hit[..., 4], 0)
    arguments = image, spheres, count, n
    return Problem(launch("trace_spheres", [n, n], [16, 8], *arguments), light, 1e-2, 1e-3, SAMPLE)


@workload
def deposit_charge() -> Problem:
    cells = np.zeros((side := 512, side), np.int32)
    places, expected = floats(MEGA // 2, 2) * np.float32(side - 2), cells.copy()
    (x, y), (right, down) = np.divmod((16 * places.T).astype(int), 16)
    for dy, dx in np.ndindex(2, 2):
        share = (right if dx else 16 - right) * (down if dy else 16 - down)
        np.add.at(expected, (y + dy, x + dx), share)
    return Problem(launch("deposit_charge", [len(places)], [256], cells, places, side), expected)


@workload
def local_fft() -> Problem:
    x = floats(count := 4096, 256, 2) - np.float32(0.5)
    spectra = np.fft.fft(x[..., 0] + 1j * x[..., 1])
    expected = np.stack([spectra.real, spectra.imag], axis=2)
    return Problem(launch("local_fft", [count * 128], [128], blank(x), x), expected, 1e-5)


@workload
def edit_distance() -> Problem:
    words, query = (
        rng.integers(97, 101, (MEGA // 4, 16), np.int8),
        rng.integers(97, 101, 20, np.int8),
    )
    row = np.tile(np.arange(17), (len(words[SAMPLE]), 1))
    for letter in query:
        above, row = row, row + 1
        for j, column in enumerate(words[SAMPLE].T):
            row[:, j + 1] = np.minimum(row[:, j + 1], row[:, j] + 1)
            row[:, j + 1] = np.minimum(row[:, j + 1], above[:, j] + (column != letter))
    arguments = np.zeros(len(words), np.int32), words, query, query.size
    return Problem(launch("edit_distance", [len(words)], [64], *arguments), row[:, 16], part=SAMPLE)


@workload
def dequantise() -> Problem:
    weights = rng.integers(-128, 128, (MEGA // 4, 32), np.int8)
    scales = floats(len(weights), 1).astype(np.float16)
    expected = weights * scales.astype(np.float32)
    arguments = blank(expected), weights, scales, weights.size
    return Problem(launch("dequantise", [512 * 128], [128], *arguments), expected)
