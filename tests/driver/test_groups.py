"""Work-groups on the CPU: barriers, divergence and the vectoriser."""

import re

import numpy as np
import pytest
from conftest import seeds, systolix
from opencl import open_queue
from random_kernel import Kernel

U = np.uint32
SCALAR = "-fno-vectorize"
WIDTHS = ["", "-mprefer-vector-width=256", "", "-mprefer-vector-width=128"]
PROLOGUE = """
    #define SYNC barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
    #define TEST kernel void test(global uint *out, global const uint *in)
    #define IDS uint i = get_global_id(0), id = get_local_id(0), g = get_group_id(0), \\
                     n = get_local_size(0); local uint shared[256]
    #define ROTATE(v) do { shared[id] = v; SYNC; v = shared[(id + 1) % n]; SYNC; } while (0)
"""


@pytest.fixture
def cpu():
    return open_queue("cpu")


@pytest.fixture(params=["", SCALAR], ids=["vector", "scalar"])
def run(cpu, request):
    """Runs a kernel's body on 4 groups. Gives `out` and `in`, with a row for each group."""

    def launch(body, size=40, spread=1, helpers=""):
        source = f"{PROLOGUE}\n{helpers}\nTEST {{ IDS; {body} }}"
        data = np.random.default_rng(size).integers(0, 1000, (4, size * spread), U)
        out = np.zeros_like(data)
        cpu.build(source, request.param)([4 * size], out, data, group=[size])
        return out, data

    return launch


def rotated(data, counts):
    return np.array([np.roll(row, -count) for row, count in zip(data, counts, strict=True)])


@pytest.mark.parametrize("seed", seeds(11))
def test_random_kernel(cpu, seed):
    Kernel(seed).check(cpu, WIDTHS[seed % len(WIDTHS)], SCALAR)


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        ("if (g & 1) ROTATE(v); else if (g) { ROTATE(v); ROTATE(v); }", [0, 1, 2, 1]),
        ("for (uint k = 0; k < g; k++) for (uint j = 0; j <= k; j++) ROTATE(v);", [0, 1, 3, 6]),
        ("if (g == 2) { out[i] = v; return; } ROTATE(v);", [1, 1, 0, 1]),
        ("if (g > 7) { SYNC; __builtin_unreachable(); } ROTATE(v); if (0) SYNC;", [1, 1, 1, 1]),
        ("uint k = 0; if (g & 1) goto b; a: ROTATE(v); b: if (++k < 3) goto a;", [3, 2, 3, 2]),
        ("switch (g) { case 0: ROTATE(v); case 1: ROTATE(v); break; case 3: SYNC; }", [2, 1, 0, 0]),
        ("for (uint k = 0; k < g + (in[i] >> 20); k++) if (k != 1) ROTATE(v);", [0, 1, 1, 2]),
    ],
    ids=["condition", "loops", "return", "unreachable", "two entries", "switch", "hidden bound"],
)
def test_barrier(run, body, counts):
    out, data = run(f"uint v = in[i]; {body} out[i] = v;")
    assert np.array_equal(out, rotated(data, counts))


def test_many_conditional_barriers(cpu):
    steps = "".join(f"if ((g + {k}) % 3) ROTATE(v);" for k in range(60))
    data = np.arange(4 * 64, dtype=U).reshape(4, 64)
    out = np.zeros_like(data)
    source = f"{PROLOGUE} TEST {{ IDS; uint v = in[i]; {steps} out[i] = v; }}"
    cpu.build(source)([out.size], out, data, group=[64])
    assert np.array_equal(out, rotated(data, [40] * 4))


def test_work_items_that_return_before_a_barrier(run):
    out, data = run("if (id >= 30) return; n = 30; uint v = in[i]; ROTATE(v); out[i] = v;")
    assert np.array_equal(out, np.pad(rotated(data[:, :30], [1] * 4), [(0, 0), (0, 10)]))


def test_work_items_that_leave_a_loop_of_barriers_early(run):
    out, _ = run(
        """uint v = 0;
           for (uint j = 0; j < 2; j++) {
               for (uint k = 0; k < 1 + id % 3; k++) { SYNC; v += 1 + j; }
               if (id == 5) return;
           }
           SYNC;
           out[i] = v;"""
    )
    lane = np.arange(40)
    assert np.array_equal(out, [3 * (1 + lane % 3) * (lane != 5)] * 4)


def test_restrict_does_not_reach_across_a_barrier(run):
    helper = """uint swap(global uint *restrict p, uint own, uint other) {
        p[own] = own; SYNC; p[other] += 5; SYNC; return p[own]; }"""
    out, _ = run("out[i] = 2 * swap(out, i, i ^ 1);", helpers=helper)
    assert np.array_equal(out.ravel(), 2 * (np.arange(out.size) + 5))


def test_indices_that_wrap_within_a_vector(run):
    out, data = run(
        """uint before = i - 3, high = i + 0xFFFFFFF9u;
           int low = (int)(i + 0x7FFFFFFAu);
           out[i] = (before < 1000 ? in[before] : 0) + in[(uchar)(i + 250) % 128]
                    + (high < 100 ? in[high] : 0) + (low < 0 ? in[(long)low + 0x80000000] : 0);"""
    )
    i, flat = np.arange(out.size), data.ravel()
    expected = (i >= 3) * flat[i - 3] + flat[(i + 250) % 128] + (i >= 6) * flat[i - 6]
    assert np.array_equal(out.ravel(), expected + ((i >= 7) & (i < 107)) * flat[i - 7])


def test_division_never_traps(run):
    out, data = run(
        """int d = (int)(in[i] % 5) - 2, lowest = INT_MIN + (in[i] >> 20), flat = (int)g - 1;
           int q = lowest / d + lowest % d + lowest / flat;
           long wide = LONG_MIN / d + in[i] / (ulong)d;
           out[i] = d == 0 || d == -1 || flat <= 0 ? (q + wide == 12345) : q;"""
    )
    d, flat = data.astype(np.int64) % 5 - 2, np.arange(4)[:, None] - 1
    expected = -(2**31) // np.where(d, d, 1) + -(2**31) // np.maximum(flat, 1)
    assert np.array_equal(out, np.where((d == 0) | (d == -1) | (flat <= 0), 0, expected).astype(U))


def test_private_arrays(run):
    out, data = run(
        """typedef struct { uchar tag; short half_word; ulong wide; } Mixed;
           uint v = in[i], words[70] = {0}, other[5] = {1, 2, 3, 4, 5}, apart[5] = {9, 8, 7, 6, 5};
           Mixed mixed[3];
           for (uint k = 0; k < 3; k++)
               mixed[(k + v) % 3] = (Mixed){k, -v, (ulong)v << 32};
           ((uchar *)words)[v % 280] = 1;
           vstore4((uint4)(v), v % 3, words + 1);
           SYNC;
           Mixed copy = mixed[v % 3];
           for (uint *p = words; p < words + 70; p++)
               out[i] += *p;
           out[i] += copy.tag + copy.half_word + (copy.wide >> 31);
           out[i] += (v & 1 ? other : apart)[v % 5];"""
    )
    word, first = data % 280 // 4, 1 + data % 3 * 4
    byte = ((word < first) | (word >= first + 4)) * (1 << 8 * (data % 4))
    assert np.array_equal(out, 5 * data + byte + np.where(data & 1, 1 + data % 5, 9 - data % 5))


def test_large_private_array_in_more_sizes_than_there_are_variants(cpu):
    run = cpu.build(f"""{PROLOGUE}
        TEST {{
            IDS;
            uint own[4000], v = own[in[i]] = in[i];
            ROTATE(v);
            out[i] = v + own[in[i]];
        }}""")
    for size in [*range(1, 14), 200]:
        data, out = np.arange(size, dtype=U) * 19, np.zeros(size, U)
        run([size], out, data, group=[size])
        assert np.array_equal(out, data + np.roll(data, -1))


def test_each_work_item_walks_its_own_row(run):
    out, data = run(
        "uint sum = 0; for (uint k = 0; k < 19 + (in[0] >> 20); k++)"
        "    out[i * 19 + k] = sum += in[i * 19 + k];",
        spread=19,
    )
    assert np.array_equal(out.reshape(-1, 19), data.reshape(-1, 19).cumsum(axis=1))


def test_a_store_between_neighbouring_loads_keeps_its_place(run):
    out, data = run(
        """global uint *own = out + 5 * i, *same = out + 5 * i + (in[i] >> 20);
           uint a = own[0]; same[1] = in[i]; uint b = own[1];
           own[2] = a + 1; own[4] = same[2] + b; own[3] = 7;""",
        spread=5,
    )
    v = data.ravel()[:160, None]
    assert np.array_equal(out.reshape(-1, 5), v * [0, 1, 0, 0, 1] + [0, 0, 1, 7, 1])


@pytest.mark.parametrize("n", [2, 3, 16])
def test_explicit_vectors_under_a_mask(run, n):
    out, data = run(
        f"""uint{n} v = vload{n}(i, in), far = vload{n}(i * 7 % 160, in);
            for (uint k = 0; k < in[i] % 3; k++) v = v * 3 + far;
            if (i % 5) vstore{n}(v, 159 - i, out);""",
        spread=n,
    )
    i, v = np.arange(160), data.reshape(160, n)
    far = v[i * 7 % 160]
    for k in range(2):
        v = np.where((k < data.ravel()[:160] % 3)[:, None], v * 3 + far, v)
    assert np.array_equal(out.reshape(160, n)[::-1], v * (i % 5 != 0)[:, None])


def test_elements_of_a_vector_that_stays_whole(run):
    out, data = run(
        """uint16 v = vload16(i, in) + vload16(0, in);
           for (uint k = 0; k < 2 + (in[0] >> 20); k++) v += vload16(i, in);
           v = v.sfedcba9876543210;
           v.s3 += v[i % 16];
           v[i % 2] = 7;
           vstore16(v, i, out);""",
        spread=16,
    )
    i, v = np.arange(160), data.reshape(160, 16)
    v = (3 * v + v[0])[:, ::-1]
    v[:, 3] += v[i, i % 16]
    v[i, i % 2] = 7
    assert np.array_equal(out.reshape(160, 16), v)


def test_neighbouring_indices_make_whole_vectors(cpu, tmp_path):
    (tmp_path / "k.cl").write_text(
        """kernel void test(global float *out, global const float *in, uint n) {
            uint i = get_global_id(1) * n + get_global_id(0);
            out[i] = in[i - 1] + in[i + n];
        }"""
    )
    words = "--target", "cpu", "--local", "64,4", "--show-phases"
    last = systolix("clc", tmp_path / "k.cl", *words).stderr.rpartition("====")[2]
    assert len(re.findall(r"load <\d+ x float>", last)) == 2
    assert "load float" not in last and "gather" not in last


def test_sorting_network(run):
    out, data = run(
        """shared[id] = in[i]; SYNC;
           for (uint size = 2; size <= n; size *= 2)
               for (uint step = size / 2; step; step /= 2) {
                   uint a = shared[id], b = shared[id ^ step];
                   SYNC;
                   if (!(id & step) && (a > b) == !(id & size))
                       shared[id] = b, shared[id ^ step] = a;
                   SYNC;
               }
           out[i] = shared[id];""",
        size=64,
    )
    assert np.array_equal(out, np.sort(data))


def test_tree_reduction(run):
    out, data = run(
        """shared[id] = in[i]; SYNC;
           for (uint step = n / 2; step; step /= 2) {
               if (id < step) shared[id] += shared[id + step];
               SYNC;
           }
           if (id == 0) out[i] = shared[0];""",
        size=128,
    )
    assert np.array_equal(out, np.pad(data.sum(axis=1, keepdims=True), [(0, 0), (0, 127)]))


def test_atomics_hand_out_distinct_values(run):
    out, data = run("shared[id] = 0; SYNC; if (in[i] & 1) out[i] = atomic_add(shared, 3);")
    for row, taken in zip(out, data & 1 == 1, strict=True):
        assert sorted(row[taken]) == list(range(0, 3 * taken.sum(), 3))


def test_a_lock_falls_back_to_scalar_code(cpu, tmp_path):
    source = """kernel void test(volatile global uint *lock) {
        while (atomic_cmpxchg(lock, 0, 1)) {}
        lock[1] += get_global_id(0);
        atomic_xchg(lock, 0);
    }"""
    lock = np.zeros(2, U)
    cpu.build(source)([256], lock, group=[64])
    assert list(lock) == [0, sum(range(256))]
    (tmp_path / "lock.cl").write_text(source)
    result = systolix("clc", tmp_path / "lock.cl", "--target", "cpu", "--show-code")
    assert "kernel 'test' is not vectorised throughout: a loop may be waiting" in result.stderr


def test_every_local_size_with_an_offset(cpu):
    """There are more of them than a kernel may have variants."""
    launch = cpu.build(
        """kernel void test(global uint *out) {
            local uint shared[256];
            uint id = get_local_id(1) * get_local_size(0) + get_local_id(0);
            shared[id] = get_global_id(1) * 1000 + get_global_id(0);
            barrier(CLK_LOCAL_MEM_FENCE);
            uint n = get_local_size(0) * get_local_size(1);
            out[get_group_id(0) * n + id] = shared[n - 1 - id];
        }"""
    )
    for width in range(1, 46, 3):
        out = np.zeros((2, 3, width), U)
        launch([2 * width, 3], out, group=[width, 3], offset=[5, 7])
        group, y, x = np.indices(out.shape)
        assert np.array_equal(out[:, ::-1, ::-1], (y + 7) * 1000 + group * width + x + 5)


@pytest.mark.parametrize("group", [(32, 2), (7, 5)])
def test_sub_groups(cpu, group):
    count = group[0] * group[1]
    out = np.zeros((3, count), U)
    source = f"""kernel void test(global uint *out) {{
        uint id = get_local_linear_id();
        out[id] = get_sub_group_id();
        if (get_sub_group_id() != 1)
            out[{count} + id] = sub_group_scan_inclusive_add(id);
        out[{2 * count} + id] = sub_group_any(id == 2) + 2 * sub_group_broadcast(id, 0);
    }}"""
    cpu.build(source, f"-cl-std=CL3.0 {SCALAR}")(group, out, group=group)
    width = np.count_nonzero(out[0] == 0)
    assert width >= 4
    number, lane = np.divmod(np.arange(count), width)
    first = number * width
    sums = (number != 1) * ((lane + 1) * first + lane * (lane + 1) // 2)
    assert np.array_equal(out, [number, sums, (number == 0) + 2 * first])


def test_a_sub_group_can_wait_for_a_later_one(cpu):
    out = np.zeros(96, U)
    source = """kernel void test(global uint *out) {
        volatile local uint turn;
        uint own[4] = {get_local_id(0), 1, 2, 3};
        turn = get_num_sub_groups() - 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        while (turn != get_sub_group_id()) {}
        out[get_local_id(0)] = own[out[get_local_id(0)]] + 1;
        sub_group_barrier(CLK_LOCAL_MEM_FENCE);
        turn = get_sub_group_id() - 1;
    }"""
    cpu.build(source, "-cl-std=CL3.0")([96], out, group=[96])
    assert list(out) == list(range(1, 97))
