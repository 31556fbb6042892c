"""Image formats and samplers, against the specification's formulas in NumPy."""

import itertools

import numpy as np
import pytest
from opencl import Image, Sampler
from values import check

ORDERS = {"r": 0x10B0, "a": 0x10B1, "rg": 0x10B2, "rgba": 0x10B5, "bgra": 0x10B6}
FLOAT = 0x10DE
# For the suffix of each function: the channel types, as stored, and what stands for 1.
CHANNEL_TYPES = {
    "f": [
        (0x10D0, np.int8, 127),
        (0x10D1, np.int16, 32767),
        (0x10D2, np.uint8, 255),
        (0x10D3, np.uint16, 65535),
        (0x10DD, np.float16, 1),
        (FLOAT, np.float32, 1),
    ],
    "i": [(0x10D7, np.int8, 1), (0x10D8, np.int16, 1), (0x10D9, np.int32, 1)],
    "ui": [(0x10DA, np.uint8, 1), (0x10DB, np.uint16, 1), (0x10DC, np.uint32, 1)],
}
CLAMP_TO_EDGE, CLAMP, REPEAT, MIRRORED_REPEAT = range(0x1131, 0x1135)
NEAREST, LINEAR = 0x1140, 0x1141


def stored(colours, dtype, one):
    if np.issubdtype(dtype, np.floating):
        return colours.astype(dtype)
    if one > 1:
        colours = np.rint(colours * np.float32(one))
    return np.clip(colours, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


@pytest.mark.parametrize(("suffix", "name"), [("f", "float"), ("i", "int"), ("ui", "uint")])
def test_each_format_is_written_and_read(queue, suffix, name):
    rng = np.random.default_rng(0)
    colours = rng.uniform(-1.2, 1.2, (1, 5, 7, 4)).astype(np.float32)
    if suffix != "f":
        colours = (colours * 2.0 ** rng.integers(30, size=colours.shape)).astype(np.int32)
        colours = colours.view(np.uint32) if suffix == "ui" else colours
    run = queue.build(f"""
        kernel void test(global {name}4 *colours, write_only image2d_t written,
                         read_only image2d_t given) {{
            int2 at = (int2)(get_global_id(0), get_global_id(1));
            global {name}4 *colour = colours + at.y * get_image_dim(given).x + at.x;
            write_image{suffix}(written, at, *colour);
            write_image{suffix}(written, at + (int2)(7, -1), ({name}4)1);
            *colour = read_image{suffix}(given, at);
        }}""")
    for order, (channel_type, dtype, one) in itertools.product(ORDERS, CHANNEL_TYPES[suffix]):
        if order == "bgra" and np.dtype(dtype).itemsize > 1:
            continue
        lanes = ["rgba".index(letter) for letter in order]
        pixels = np.ascontiguousarray(stored(colours[..., lanes], dtype, one))
        given = Image("image2d_t", ORDERS[order], channel_type, pixels)
        written, read = given._replace(pixels=np.zeros_like(pixels)), colours.copy()
        run([7, 5], read, written, given)

        expected = np.zeros(colours.shape) + [0, 0, 0, 1]
        expected[..., lanes] = np.maximum(pixels / one, -1) if one > 1 else pixels
        check(f"writing {order} {dtype}", written.pixels.ravel(), pixels.ravel())
        check(f"reading {order} {dtype}", read.ravel(), expected.ravel(), ulps=1.5 * (one > 1))


def taps(at, size, sampler):
    """The indices along one axis and their weights. The border's index is `size`."""
    at = at * size if sampler.normalized else at
    low = np.floor(at - 0.5 if sampler.filter == LINEAR else at).astype(int)
    past = at - 0.5 - low if sampler.filter == LINEAR else np.zeros(len(at))
    for index, weight in (low, 1 - past), (low + 1, past):
        indices = {
            CLAMP_TO_EDGE: np.clip(index, 0, size - 1),
            CLAMP: np.where((index < 0) | (index >= size), size, index),
            REPEAT: index % size,
            MIRRORED_REPEAT: np.minimum(index % (2 * size), ~index % (2 * size)),
        }
        yield indices[sampler.addressing], weight


def sample(pixels, axes, at, sampler):
    """`axes` has x, y, z or l, for the layer, for each coordinate."""
    bordered = np.pad(pixels, [(0, 1)] * 3 + [(0, 0)])
    along = [[(0, 1)]] * 3
    for letter, coordinate in zip(axes, at.T, strict=False):
        axis = {"x": 2, "y": 1}.get(letter, 0)
        size = pixels.shape[axis]
        layer = np.clip(np.rint(coordinate), 0, size - 1).astype(int)
        along[axis] = [(layer, 1)] if letter == "l" else list(taps(coordinate, size, sampler))
    return sum(
        bordered[z, y, x] * (a * b * c)[:, None]
        for (z, a), (y, b), (x, c) in itertools.product(*along)
    )


@pytest.mark.parametrize(
    ("kind", "axes", "shape"),
    [
        ("image1d_t", "x", (1, 1, 7)),
        ("image1d_array_t", "xl", (3, 1, 7)),
        ("image2d_t", "xy", (1, 5, 7)),
        ("image2d_array_t", "xyl", (3, 5, 7)),
        ("image3d_t", "xyz", (3, 5, 7)),
    ],
)
def test_each_sampler(queue, kind, axes, shape):
    rng = np.random.default_rng(0)
    pixels = rng.random((*shape, 2)).astype(np.float32)
    swizzle = ["x", "xy", "xyzw"][len(axes) - 1]
    run = queue.build(f"""
        kernel void test(read_only {kind} image, sampler_t sampler, global float4 *data) {{
            size_t i = get_global_id(0);
            data[i] = read_imagef(image, sampler, data[i].{swizzle});
        }}""")
    modes = [(False, CLAMP_TO_EDGE), (False, CLAMP)]
    modes += [(True, mode) for mode in (CLAMP_TO_EDGE, CLAMP, REPEAT, MIRRORED_REPEAT)]
    for (normalized, addressing), filter_mode in itertools.product(modes, [NEAREST, LINEAR]):
        sampler = Sampler(normalized, addressing, filter_mode)
        at = (rng.integers(-300, 400, (256, 4)) + 0.5) / (128 if normalized else 32)
        got = at.astype(np.float32)
        run([len(at)], Image(kind, ORDERS["rg"], FLOAT, pixels), sampler, got)
        expected = np.hstack([sample(pixels, axes, at, sampler), [[0, 1]] * len(at)])
        np.testing.assert_allclose(got, expected, atol=1e-6, err_msg=str(sampler))
