"""Arguments, local memory, calls, printf and the variants of a kernel, on each device."""

import os
import subprocess
from ctypes import byref, c_size_t, c_uint64

import numpy as np
import pytest
from conftest import BUILD, ROOT, seeds, systolix
from opencl import Local, call, create, data

LOCAL_MEM_SIZE, MEM_USE_HOST_PTR = 0x1023, 8


def test_values_of_every_shape(queue):
    run = queue.build("""
        typedef struct { char c; float3 v; short table[5]; double d; } S;
        kernel void test(global double *out, char c, S s, half h, uchar3 u, long16 wide, int i) {
            s.table[i] += get_global_id(0);
            double all[] = {c, s.c, s.v.z, s.table[i], s.table[4], s.d, h, u.z, wide.sf};
            for (int k = 0; k < 9; k++)
                out[9 * get_global_id(0) + k] = all[k];
        }""")
    layout = {
        "names": ["c", "v", "table", "d"],
        "formats": ["i1", "3f4", "5i2", "f8"],
        "offsets": [0, 16, 32, 48],
        "itemsize": 64,
    }
    struct = np.array([(-2, (1, 2, 3.5), (10, 20, 30, 40, 50), 1e100)], layout)[0]
    vectors = [np.void(a.tobytes()) for a in (np.uint8([1, 2, 200, 0]), np.arange(16) << 40)]
    out = np.zeros((40, 9))
    run([40], out, np.int8(-7), struct, np.float16(0.25), *vectors, np.int32(2))
    assert out.tolist() == [
        [-7, -2, 3.5, 30 + item, 50, 1e100, 0.25, 200, 15 << 40] for item in range(40)
    ]


def test_local_variables_arguments_and_called_kernels(queue):
    run = queue.build("""
        constant int table[] = {100, 200};
        inline int at(local int *p, int i) { return p[i]; }
        kernel void fill(local int *p, int value) { p[get_local_id(0)] = value; }
        kernel void test(global int *out, local int *given, local char *bytes, constant int *more) {
            local char odd[3];
            local int a[8], b[8];
            local long16 wide;
            int i = get_local_id(0);
            fill(a, i), fill(b, 10 * i), fill(given, 1000 * i);
            bytes[i] = odd[i % 3] = 1;
            wide = 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            constant int *chosen = i & 1 ? table : more;
            out[get_global_id(0)] = at(i < 4 ? a + 1 : b - 1, i) + given[7 - i] + chosen[1] +
                                    bytes[0] + odd[2] + wide.s3 + (size_t)&wide % 128;
        }""")
    out, i = np.zeros(32, np.int32), np.arange(32) % 8
    run([32], out, Local(32), Local(9), np.int32([300, 400]), group=[8])
    neighbours = np.where(i < 4, i + 1, 10 * (i - 1))
    assert (out == neighbours + 1000 * (7 - i) + np.where(i % 2, 200, 400) + 2).all()


def test_variables_are_aligned_as_they_ask(queue):
    source = """
        #define ALIGNED __attribute__((aligned(1024)))
        global char kept[3] ALIGNED;
        kernel void test(global ulong *out, local int *spare) {
            local char shared[3] ALIGNED;
            out[0] = (ulong)kept, out[1] = (ulong)shared;
        }"""
    out = np.ones(2, np.uint64)
    queue.build(source, "-cl-std=CL3.0")([1], out, Local(4))
    assert list(out % 1024) == [0, 0]


def test_all_of_local_memory(queue):
    most = c_uint64()
    call("clGetDeviceInfo", queue.device, LOCAL_MEM_SIZE, c_size_t(8), byref(most), None)
    count = most.value // 4
    run = queue.build(f"""
        kernel void test(global int *out) {{
            local int all[{count}];
            for (int i = get_local_id(0); i < {count}; i += 64)
                all[i] = i;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_id(0)] = all[{count} - 1 - get_global_id(0)];
        }}""")
    out = np.zeros(128, np.int32)
    run([128], out, group=[64])
    assert (out == count - 1 - np.arange(128)).all()


def test_barrier_shows_stores_through_restrict(queue):
    run = queue.build("""
        kernel void test(global int *restrict p, global int *restrict out) {
            int i = get_global_id(0), before = p[0];
            barrier(CLK_GLOBAL_MEM_FENCE);
            if (i == 63)
                p[0] = 5;
            barrier(CLK_GLOBAL_MEM_FENCE);
            out[i] = p[0] - before;
        }""")
    out = np.zeros(64, np.int32)
    run([64], np.int32([1]), out, group=[64])
    assert (out == 4).all()


def test_variants_hold_only_for_their_launches(queue):
    """More kinds of launch than there may be variants."""
    run = queue.build("""
        kernel void test(global int *to, global const int *from, global ulong *ids) {
            size_t i = get_global_id(0) - get_global_offset(0);
            int4 first = vload4(i, from);
            vstore4(first + 1, i, to);
            ids[i] = get_global_id(0) + 1000 * get_local_size(0) + from[4 * i] - first.x;
        }""")
    for group in range(1, 15):
        count, offset, overlaps = 2 * group, [0, 7, 1 << 33][group % 3], group % 2 == 0
        host = np.arange(4 * count + 1, dtype=np.int32)[1:]
        flags, ids = c_uint64(MEM_USE_HOST_PTR), np.zeros(count, np.uint64)
        source = create("clCreateBuffer", queue.context, flags, c_size_t(host.nbytes), data(host))
        target = source if overlaps else np.zeros_like(host)
        run([count], target, source, ids, group=[group], offset=[offset])
        call("clReleaseMemObject", source)
        assert (ids == np.arange(count) + offset + 1000 * group + overlaps).all()


def test_ignored_arguments_go_but_a_kernels_stay(queue, tmp_path):
    source = """
        int twice(int x, size_t ignored) { return 2 * x; }
        kernel void inner(int ignored, global int *out) {
            out[get_global_id(0)] = twice(get_global_id(0), get_local_id(0));
        }
        kernel void test(global int *ignored, global int *out) { inner(*ignored, out); }"""
    out = np.zeros(4099, np.int32)
    queue.build(source)([out.size], out.copy(), out, group=[1])
    assert (out == 2 * np.arange(out.size)).all()
    (path := tmp_path / "k.cl").write_text(source)
    phases = systolix("clc", path, "--target", "cpu", "--show-phases").stderr
    asks = ["call i64 @_Z12get_local_id" in phase for phase in phases.split("==== ")]
    assert asks[1] and not asks[-1]


def test_values_are_assumed_only_while_they_hold(queue):
    run = queue.build("""
        kernel void test(global int *out, int count, uchar divisor, long step) {
            for (int i = 0; i < count; i++)
                out[get_global_id(0)] += i * step + get_global_id(0) / divisor;
        }""")
    for count, divisor, step in [(5, 200, -1), (5, 200, -1), (5, 200, 2), (-1, 3, 2), (5, 200, -1)]:
        out = np.zeros(256, np.int32)
        run([256], out, np.int32(count), np.uint8(divisor), np.int64(step))
        assert (out == sum(i * step + np.arange(256) // divisor for i in range(count))).all()


def test_indices_that_wrap(queue):
    run = queue.build("""
        kernel void test(global int *out, global const int *in, uint back) {
            uint i = get_global_id(0);
            out[i] = in[i + back + 9] + 100 * in[(i + 0x80000001) * 2] + (in + 64)[(int)i - 64];
        }""")
    out, i = np.zeros(64, np.int32), np.arange(64)
    run([64], out, np.arange(256, dtype=np.int32), np.uint32(2**32 - 8))
    assert (out == i + 1 + 100 * (2 * i + 2) + i).all()


def test_more_groups_than_one_grid_holds(queue):
    run = queue.build("""
        kernel void test(global int *out) {
            out[get_global_linear_id()] = get_group_id(1) + get_num_groups(1) * get_group_id(2);
        }""", "-cl-std=CL3.0")  # fmt: skip
    out = np.zeros(2 * 70000, np.int32)
    run([1, 70000, 2], out, group=[1, 1, 1])
    assert (out == np.arange(out.size)).all()


def test_shuffle_that_some_lanes_skip(queue):
    run = queue.build("""
        kernel void test(global int *out) {
            int i = get_local_id(0), x = i;
            if (i & 2)
                x = sub_group_shuffle_xor(x, 1);
            barrier(CLK_LOCAL_MEM_FENCE);
            out[i] = x;
        }""")
    out, i = np.zeros(64, np.int32), np.arange(64)
    run([64], out, group=[64])
    assert (out == np.where(i & 2, i ^ 1, i)).all()


def test_printf(queue, capfd):
    run = queue.build(r"""
        void say(constant char *word) { printf("%s|%s|", word, ""); }
        kernel void test(global int *p) {
            say(*p ? "yes" : "no");
            *p = printf("%d %v3hhd %.2f %v2hlf %lu\n",
                        -*p, (char3)(1, -2, 3), .5f, (float2)2, ~0ul);
        }""")
    status = np.int32([9])
    run([1], status)
    call("clFinish", queue.queue)
    assert capfd.readouterr().out == f"yes||-9 1,-2,3 0.50 2.000000,2.000000 {2**64 - 1}\n"
    assert status[0] == 0


@pytest.mark.parametrize(
    ("example", "size", "last"), [("vector_add", 1027, "add"), ("matmul", 256, "vectors")]
)
def test_examples_pass_their_own_checks(example, size, last):
    program = BUILD / "bin" / f"example_{example}"
    if not program.exists():
        pytest.skip("the driver was not built")
    env = {**os.environ, "OCL_ICD_VENDORS": f"{BUILD}/", "SYSTOLIX_SHOW": "code"}
    done = subprocess.run(
        [program, str(size)], cwd=ROOT, env=env, capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines()[-1].startswith(last)
    assert f"kernel.{last}:" in done.stderr or f".entry {last}(" in done.stderr


def test_relaxed_maths_links_other_functions(queue):
    x = np.linspace(0.5, 2, 16, dtype=np.float32)
    run = queue.build(
        "kernel void test(global float *p) { p += get_global_id(0); *p = log(sqrt(*p)); }",
        "-cl-fast-relaxed-math",
    )
    expected = np.log(x) / 2
    run([16], x)
    np.testing.assert_allclose(x, expected, atol=1e-6)


def test_variables_at_program_scope_outlive_variants(queue):
    source = """
        constant char word[] = "abc";
        struct { char c; float3 v; double d; } mixed = {1, (float3)(2, 3, 4), 5};
        int table[] = {10, 20, 30}, *cursor = &table[1];
        constant char *letter = word + 2;
        kernel void test(global int *out) {
            static int launches;
            if (get_global_id(0) == 0)
                vstore4((int4)(launches++, ++*cursor, *letter--, mixed.v.z * mixed.d), 0, out);
        }"""
    run, out = queue.build(source, "-cl-std=CL3.0"), np.zeros(4, np.int32)
    for launch in range(3):
        run([launch + 1], out, group=[launch + 1])
        assert out.tolist() == [launch, 21 + launch, ord("c") - launch, 20]


def test_flushing_spares_halves(queue):
    run = queue.build("kernel void test(global half *p) { p[0] += p[1]; }", "-cl-denorms-are-zero")
    bits = np.uint16([3, 4])
    run([1], bits)
    assert bits[0] == 7


def test_last_group_sees_the_others_results(queue):
    source = """kernel void test(global int *parts, global atomic_int *done) {
        parts[1 + get_group_id(0)] = get_group_id(0);
        if (atomic_fetch_add(done, 1) == get_num_groups(0) - 1)
            for (int i = 1; i <= atomic_load(done); i++)
                parts[0] += parts[i];
    }"""
    parts = np.zeros(1001, np.int32)
    queue.build(source, "-cl-std=CL3.0")([1000], parts, np.int32([0]), group=[1])
    assert parts[0] == sum(range(1000))


@pytest.mark.parametrize(
    "around", ["", "if (i % 7 != 3)", "for (int pass = 0; pass < n - 1; pass++)"]
)
def test_kernel_of_many_loops(queue, around):
    """It is compiled in pieces, which values and a private array cross."""
    steps = (
        f"for (int j = 0; j < n + ({k} == i); j++) a = a * 3 + b; b ^= own[a % 4];"
        for k in range(150)
    )
    run = queue.build(f"""
        kernel void test(global uint *out, int n) {{
            uint i = get_global_id(0), a = i, b = 1, first = out[i], own[] = {{i, 5, 6, n}};
            {around} {{ {" ".join(steps)} }}
            out[i] = a + b + first;
        }}""")
    i = np.arange(40, dtype=np.uint32)
    out, a, b, own = 9 * i, i, np.ones_like(i), np.uint32([i, 0 * i + 5, 0 * i + 6, 0 * i + 3])
    run([i.size], out, np.int32(3), group=[20])
    for k in [*range(150)] * (2 if "pass" in around else 1):
        for j in range(4):
            a = np.where(j < 3 + (k == i), a * 3 + b, a)
        b = b ^ own[a % 4, i]
    assert (out == np.where(("if" in around) & (i % 7 == 3), i + 1, a + b) + 9 * i).all()


@pytest.mark.parametrize("seed", seeds(6))
def test_loops_with_several_entries(queue, seed):
    """Each label has a loop of its own, and leads to one of two others."""
    choices = np.random.default_rng(seed).integers(0, 5, (5, 2))
    labels = (
        f"""at{k}: v = v * 3 + in[steps]; if (++steps % 2 != {k % 2} && steps < 50) goto at{k};
        if (steps > 30) goto end; if (v & 4) goto at{on}; goto at{off};"""
        for k, (on, off) in enumerate(choices)
    )
    run = queue.build(f"""
        kernel void test(global uint *out, global const uint *in) {{
            uint i = get_global_id(0), v = i, steps = 0;
            if (i % 3 == 1) goto at2;
            if (i % 3 == 2) goto at4;
            {" ".join(labels)}
            end: out[i] = v;
        }}""")
    out, expected = np.zeros(64, np.uint32), []
    run([out.size], out, np.arange(64, dtype=np.uint32))
    for i in range(out.size):
        k, v, steps = i % 3 * 2, i, 0
        while True:
            v, steps = v * 3 + steps, steps + 1
            if steps % 2 == k % 2:
                if steps > 30:
                    break
                k = choices[k][int(not v & 4)]
        expected.append(v % 2**32)
    assert out.tolist() == expected
