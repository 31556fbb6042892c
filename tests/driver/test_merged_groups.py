"""Groups that share a block of threads on a GPU, and loads that start before their turn.

The cpu runs the same kernels, which checks what they are expected to give.
"""

import re

import numpy as np
import pytest
from conftest import seeds, systolix
from opencl import Local, open_queue
from random_kernel import Kernel

MERGED = "-fmerge-groups"
SYNC = "barrier(CLK_LOCAL_MEM_FENCE)"
CROWD = 3 << 20  # of work-items, whose groups any GPU merges unasked

PRODUCT = f"""
    kernel void test(global int *c, global const int *a, global const int *b, int n) {{
        local int left[8][8], right[8][8];
        int x = get_local_id(0), y = get_local_id(1), sum = 0;
        int column = get_global_id(0), row = get_global_id(1);
        for (int t = 0; t < n; t += 8) {{
            left[y][x] = row < n && t + x < n ? a[row * n + t + x] : 0;
            right[y][x] = t + y < n && column < n ? b[(t + y) * n + column] : 0;
            {SYNC};
            for (int k = 0; k < 8; k++)
                sum += left[y][k] * right[k][x];
            {SYNC};
        }}
        if (row < n && column < n)
            c[row * n + column] = sum;
    }}"""


def numbers(*shape):
    return np.random.default_rng(0).integers(0, 1000, shape, np.int32)


@pytest.fixture
def ptx_of(tmp_path):
    def show(source, local, *options):
        (path := tmp_path / "k.cl").write_text(source)
        words = "--target", "cuda", "--show-code", "--local", local
        return systolix("clc", path, *words, *options).stdout

    return show


@pytest.mark.parametrize("seed", seeds(22))
def test_random_kernel(seed):
    Kernel(seed).check(open_queue("cuda"), MERGED, "")


@pytest.mark.parametrize("n", [5, 53])
def test_tiled_product(queue, n):
    a, b = numbers(2, n, n)
    c, size = np.zeros_like(a), (n + 7) // 8 * 8
    queue.build(PRODUCT, MERGED)([size, size], c, a, b, np.int32(n), group=[8, 8])
    assert (c == a @ b).all()


def test_tile_that_groups_agree_on_is_kept_once(ptx_of):
    tiles = re.findall(r"\.shared .*(left|right)", ptx_of(PRODUCT, "8,8", MERGED))
    assert sorted(tiles) == ["left"] * 4 + ["right"]


@pytest.mark.parametrize(
    "body",
    [
        "while (atomic_add(p + get_group_id(0), 0) == 0) {} atomic_inc(p + get_group_id(0) + 1);",
        "while (((volatile global int *)p)[get_group_id(0)] == 0) {}",
        f"if (p[get_group_id(0)]) {SYNC};",
    ],
    ids=["atomic", "volatile", "barrier"],
)
def test_groups_that_could_hang_in_step_stay_apart(ptx_of, body):
    source = f"""kernel void test(global int *p) {{
        local int own[32];
        own[get_local_id(0)] = get_global_id(0); {SYNC}; {body}
        p[get_global_id(0)] = own[31 - get_local_id(0)];
    }}"""
    assert ptx_of(source, "32", MERGED).count(".shared .align") == 1
    assert ptx_of(source.replace(body, ""), "32", MERGED).count(".shared .align") == 4


@pytest.mark.parametrize("shape", [(1, 45, 37), (23, 6, 9)], ids=["rows", "planes"])
def test_stencil_with_edges(queue, shape):
    run = queue.build("""
        kernel void test(global int *out, global const int *in, int depth, int height, int width) {
            int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
            if (x < 1 || y < 1 || x >= width || y >= height - 1 || z >= depth)
                return;
            int i = (z * height + y) * width + x;
            out[i] += in[i - 1] + 2 * in[i - width] + 3 * in[i + width] + z;
        }""", MERGED)  # fmt: skip
    group = [8, 2, min(shape[0], 2)]
    items = [-(-length // size) * size for length, size in zip(shape[::-1], group, strict=True)]
    a, out, expected = numbers(*shape), np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    run(items, out, a, *np.int32(shape), group=group)
    z = np.arange(shape[0])[:, None, None]
    expected[:, 1:-1, 1:] = a[:, 1:-1, :-1] + 2 * a[:, :-2, 1:] + 3 * a[:, 2:, 1:] + z
    assert (out == expected).all()


def test_local_argument_in_a_crowd_and_out_of_it(queue):
    run = queue.build(f"""
        kernel void test(global int *out, global const int *in, local int *own) {{
            int id = get_local_id(0);
            own[id] = in[get_global_id(0)];
            for (int step = get_local_size(0) / 2; {SYNC}, step; step /= 2)
                if (id < step)
                    own[id] += own[id + step];
            if (id == 0)
                out[get_group_id(0)] = *own + get_num_groups(0);
        }}""")
    for groups, local_bytes in (CROWD // 64 + 3, 260), (CROWD // 64, 30000), (3, 256):
        a, out = numbers(groups, 64), np.zeros(groups, np.int32)
        run([a.size], out, a, Local(local_bytes), group=[64])
        assert (out == a.sum(axis=1) + groups).all()


GATHER = """
    kernel void test(global long *out, global const T *in, global const int *places, int n) {
        long sum = 0;
        for (int i = get_global_id(0); i < n; i += get_global_size(0))
            if (i % 3 != 1)
                sum = sum * 3 + in[places[i]];
        out[get_global_id(0)] = sum;
    }"""


# The places that the kernel skips lie far outside the buffer.
@pytest.mark.parametrize("name", ["char", "ushort", "long"])
def test_early_loads_are_only_those_that_the_kernel_makes(queue, name):
    run = queue.build(GATHER, f"-D T={name}")
    table = (numbers(1000) - 500).astype({"char": np.int8, "ushort": np.uint16, "long": int}[name])
    for n in 700, 1, 300:
        places, out = np.full(2000, 1 << 30, np.int32), np.zeros(32, np.int64)
        taken = np.flatnonzero(np.arange(n) % 3 != 1)
        places[taken], expected = numbers(taken.size), out.copy()
        for i in taken:
            expected[i % 32] = expected[i % 32] * 3 + table[places[i]]
        run([32], out, table, places, np.int32(n))
        assert (out == expected).all()


def test_loop_has_several_trips_of_loads_in_flight(ptx_of):
    ptx = ptx_of(GATHER, "32", "-DT=int")
    assert max(len(re.findall(r"ld\.global", block)) for block in ptx.split("bra")) >= 8


STAGED = f"""
    kernel void test(global int *out, global const int4 *in, int n) {{
        local int own[4][64];
        int id = get_local_id(0), sum = 0;
        int4 v = BY_HAND ? in[id] : 0;
        for (int t = 0; t < n; t += 64) {{
            if (!BY_HAND)
                v = in[t + id];
            own[0][id] = v.x, own[1][id] = v.y, own[2][id] = v.z, own[3][id] = v.w;
            {SYNC};
            if (BY_HAND && t + 64 < n)
                v = in[t + 64 + id];
            sum += own[id % 4][id / 4];
            {SYNC};
        }}
        out[id] = sum;
    }}"""


@pytest.mark.parametrize("by_hand", [0, 1])
def test_vectors_are_loaded_whole_and_one_trip_ahead(queue, ptx_of, by_hand):
    a, out = numbers(5, 256), np.zeros(64, np.int32)
    queue.build(STAGED, f"-DBY_HAND={by_hand}")([64], out, a, np.int32(5 * 64), group=[64])
    assert (out == a[:, :64].sum(axis=0)).all()
    ptx = ptx_of(STAGED, "64", f"-DBY_HAND={by_hand}")
    assert re.findall(r"ld\.global\S*?(\.v4)?\.b32", ptx) == [".v4"] * 2


def test_wide_vectors_are_loaded_in_order(queue, ptx_of):
    source = """kernel void test(global int16 *out, global const int16 *in) {
        int16 sum = 0;
        for (int k = 0; k < 6; k++)
            sum = 2 * sum + in[get_global_id(0) + 64 * k];
        out[get_global_id(0)] = sum;
    }"""
    a, out = numbers(6, 64, 16), np.zeros((64, 16), np.int32)
    queue.build(source)([64], out, a)
    assert (out == np.tensordot(2 ** np.arange(6)[::-1], a, 1)).all()
    assert ptx_of(source, "64").count("ld.relaxed") == 24


def test_only_roots_that_may_be_subnormal_are_scaled(ptx_of):
    source = "kernel void test(global float2 *p) { p->x = rsqrt(p->x * p->x + ADDED); }"
    assert "rsqrt.approx.ftz" in ptx_of(source, "1", "-DADDED=0.5f")
    for added in "1e-40f", "p->y * p->y", "p->y + 1":
        assert "rsqrt.approx.f32" in ptx_of(source, "1", f"-DADDED={added}")
