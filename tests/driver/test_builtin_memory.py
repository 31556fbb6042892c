"""Built-ins that reach memory or other work-items: accesses, copies, atomics and sub-groups."""

import numpy as np
import pytest
from opencl import TYPES
from values import Exact, check, operands, round_to


@pytest.mark.parametrize("name", ["float", "double"])
def test_halves_are_stored_in_each_rounding_and_loaded_back(queue, name):
    (x,) = operands(name, 1)
    x[-3:] = 1 + 2.0**-11 + np.array([-1, 0, 1]) * np.finfo(x.dtype).eps
    modes, count = ["rte", "rtz", "rtp", "rtn"], len(x) // 3
    stores = "".join(
        f"vstore_half3_{mode}(v, i, packed + {1 + row * len(x)});" for row, mode in enumerate(modes)
    )
    packed = np.zeros(1 + 4 * len(x), np.float16)
    padded, back = np.full((count, 4), 7, np.float16), np.zeros(len(x), np.float32)
    queue.build(f"""
        kernel void test(constant {name} *x, global half *packed, global half *padded,
                         global float *back) {{
            size_t i = get_global_id(0);
            {name}3 v = vload3(i, x);
            {stores}
            vstorea_half3(v, i, padded);
            vstore3(vloada_half3(i, padded), i, back);
        }}""")([count], x, packed, padded, back)
    for got, mode in zip(packed[1:].reshape(4, -1), modes, strict=True):
        check(mode, got, round_to(x.astype(Exact), np.float16, mode), [x])
    check("vloada_half3", back, round_to(x.astype(Exact), np.float16), [x])
    assert (padded[:, 3] == 7).all()


def test_shuffles_use_only_the_low_bits_of_their_masks(queue):
    rng = np.random.default_rng(0)
    x, y, mask = rng.integers(1 << 16, size=(3, 64, 4)).astype(np.uint16)
    inputs = {"x": x.ravel(), "y": y.ravel(), "m": mask.ravel()}
    calls = ["shuffle(x.lo, m)", "shuffle2(x, y, m)"]
    one, two = queue.evaluate(inputs, [("ushort", text) for text in calls], 4)
    check(calls[0], one, np.take_along_axis(x, mask % 2, 1).ravel())
    check(calls[1], two, np.take_along_axis(np.hstack([x, y]), mask % 8, 1).ravel())


@pytest.mark.parametrize(("name", "lanes"), [("char", 3), ("double", 16)])
def test_a_group_copies_more_elements_than_it_has_items(queue, name, lanes):
    source = np.arange(100 * (lanes + lanes % 2)).astype(TYPES[name]).reshape(100, -1)
    target = np.zeros_like(source)
    queue.build(f"""
        kernel void test(global {name}{lanes} *source, global {name}{lanes} *target) {{
            local {name}{lanes} tile[33];
            prefetch(source, 100);
            event_t event = async_work_group_strided_copy(tile, source, 30, 3, 0);
            event = async_work_group_copy(tile + 30, source + 97, 3, event);
            wait_group_events(1, &event);
            event = async_work_group_strided_copy(target, tile, 33, 2, 0);
            wait_group_events(1, &event);
        }}""")([3, 2], source, target, group=[3, 2])
    assert (target[:66:2] == np.vstack([source[:90:3], source[97:]])).all()
    assert not target[1::2].any()


@pytest.mark.parametrize(("name", "prefix"), [("int", "atomic"), ("ulong", "atom")])
def test_atomics_lose_no_update(queue, name, prefix):
    (x,) = operands(name, 1, 4096)
    x[x == 0] = 1
    totals, taken = np.zeros(12, x.dtype), np.zeros_like(x)
    totals[4] = ~totals[4]
    queue.build(f"""
        kernel void test(global {name} *x, volatile global {name} *totals, global {name} *taken) {{
            local {name} sum;
            {name} v = x[get_global_id(0)], seen;
            sum = 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            {prefix}_add(&sum, v);
            {prefix}_sub(totals, v), {prefix}_min(totals + 1, v), {prefix}_max(totals + 2, v);
            {prefix}_or(totals + 3, v & 0xFF0), {prefix}_and(totals + 4, v | 0xF0);
            {prefix}_xor(totals + 5, v), {prefix}_inc(totals + 6), {prefix}_dec(totals + 7);
            taken[get_global_id(0)] = {prefix}_xchg(totals + 8, v);
            do
                seen = totals[9];
            while ({prefix}_cmpxchg(totals + 9, seen, seen ^ v) != seen);
            mem_fence(CLK_GLOBAL_MEM_FENCE);
            barrier(CLK_LOCAL_MEM_FENCE);
            if (get_local_id(0) == 0)
                {prefix}_add(totals + 10, sum);
        }}""")([len(x)], x, totals, taken, group=[64])
    total, count, mixed = x.sum(dtype=x.dtype), x.dtype.type(len(x)), np.bitwise_xor.reduce(x)
    expected = [-total, min(x.min(), 0), x.max(), 0xFF0, 0xF0, mixed, count, -count]
    assert list(totals) == [*expected, totals[8], mixed, total, 0]
    assert sorted([*taken, totals[8]]) == sorted([0, *x])


def test_atomics_of_opencl_c_3(queue):
    counts, total = np.zeros(4, np.uint32), np.zeros(1, np.float32)
    source = """
        #define RELAXED memory_order_relaxed, memory_scope_work_group
        kernel void test(global atomic_uint *counts, global atomic_float *total) {
            local atomic_flag flag;
            uint id = get_local_id(0);
            if (id == 0) {
                atomic_flag_clear_explicit(&flag, RELAXED);
                atomic_init(counts + 1, 5);
            }
            work_group_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
            if (!atomic_flag_test_and_set_explicit(&flag, RELAXED))
                atomic_fetch_add_explicit(counts, 1, RELAXED);
            atomic_fetch_max_explicit(counts + 1, id << 26, RELAXED);
            atomic_store_explicit(counts + 2, 9, RELAXED);
            atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acq_rel,
                                   memory_scope_work_group);
            float seen = atomic_load_explicit(total, RELAXED);
            while (!atomic_compare_exchange_weak_explicit(total, &seen, seen + id,
                                                          memory_order_relaxed, RELAXED)) {}
        }"""
    queue.build(source, "-cl-std=CL3.0")([50], counts, total, group=[50])
    assert (list(counts), total[0]) == ([1, 49 << 26, 9, 0], sum(range(50)))


def test_a_swap_writes_the_expected_value_only_when_it_fails(queue):
    """The object is its own expected value, so a write after a success would undo the swap."""
    words, longs = np.array([1, 2, 3], np.int32), np.array([1, 2, 3], np.int64)
    source = """
        #define SWAPS(T, x) \\
            atomic_compare_exchange_strong((global atomic_##T *)x, x, 7); \\
            atomic_compare_exchange_strong((global atomic_##T *)x + 1, x + 2, 8);
        kernel void test(global int *words, global long *longs) {
            SWAPS(int, words)
            SWAPS(long, longs)
        }"""
    queue.build(source, "-cl-std=CL3.0")([1], words, longs)
    assert list(words) == list(longs) == [7, 2, 2]


def test_generic_pointers_know_their_space(queue):
    out = np.zeros((8, 3), np.int32)
    source = """
        kernel void test(global int *out) {
            local int shared[8];
            int own[4];
            size_t i = get_global_id(0);
            int *pointers[] = {out, shared + i, own + i % 4};
            for (int k = 0; k < 3; k++) {
                int *p = pointers[(i + k) % 3];
                out[3 * i + (i + k) % 3] = !!to_global(p) + 2 * !!to_local(p) + 4 * !!to_private(p);
            }
        }"""
    queue.build(source, "-cl-std=CL3.0")([8], out, group=[8])
    assert (out == [1, 2, 4]).all()


@pytest.mark.parametrize("name", ["int", "ulong", "float"])
def test_sub_groups_with_a_short_last_one(queue, name):
    dtype, items = TYPES[name], 77
    x = np.random.default_rng(0).integers(-99, 99, items).astype(dtype)
    info = np.iinfo(dtype) if name != "float" else None
    calls = {
        "get_sub_group_size()": lambda v: [len(v)] * len(v),
        "sub_group_reduce_add(v)": lambda v: [v.sum(dtype=dtype)] * len(v),
        "sub_group_reduce_min(v)": lambda v: [v.min()] * len(v),
        "sub_group_scan_inclusive_add(v)": lambda v: v.cumsum(dtype=dtype),
        "sub_group_scan_exclusive_max(v)": lambda v: [
            dtype(info.min if info else -np.inf),
            *np.maximum.accumulate(v)[:-1],
        ],
        "sub_group_broadcast(v, 0)": lambda v: [v[0]] * len(v),
        "sub_group_shuffle(v, get_sub_group_size() - 1 - get_sub_group_local_id())": np.flip,
        "!!sub_group_any(v > 90)": lambda v: [(v > 90).any()] * len(v),
        "!!sub_group_all(v < 90)": lambda v: [(v < 90).all()] * len(v),
    }
    lines = "".join(f"out[{row * items} + i] = {text};" for row, text in enumerate(calls))
    out, ids = np.zeros((len(calls), items), dtype), np.zeros(items, np.uint32)
    source = f"""
        kernel void test(global {name} *x, global {name} *out, global uint *ids) {{
            size_t i = get_local_linear_id();
            {name} v = x[i];
            ids[i] = get_sub_group_id();
            {lines}
        }}"""
    queue.build(source, "-cl-std=CL3.0")([11, 7], x, out, ids, group=[11, 7])
    for got, (text, reference) in zip(out, calls.items(), strict=True):
        parts = [np.array(reference(x[ids == k]), dtype) for k in range(ids.max() + 1)]
        check(text, got, np.concatenate(parts))


@pytest.mark.parametrize(("name", "group"), [("int", [37, 9, 3]), ("double", [11, 7, 1])])
def test_work_groups_reduce_scan_and_broadcast(queue, name, group):
    dtype, items = TYPES[name], int(np.prod(group))
    x = np.random.default_rng(0).integers(-999, 999, (2, items)).astype(dtype)
    highest = np.iinfo(dtype).max if name == "int" else np.inf
    calls = {
        "work_group_reduce_add(v)": np.sum,
        "work_group_reduce_max(v)": np.max,
        "work_group_scan_inclusive_add(v)": np.cumsum,
        "work_group_scan_exclusive_min(v)": lambda v: [highest, *np.minimum.accumulate(v)[:-1]],
        "work_group_broadcast(v, 3, 5, 0)": lambda v: v[5 * group[0] + 3],
        f"!!work_group_any(v == {int(x.max())})": lambda v: x.max() in v,
        f"!!work_group_all(v != {int(x.min())})": lambda v: x.min() not in v,
    }
    lines = "".join(f"out[{row * x.size} + i] = {text};" for row, text in enumerate(calls))
    out = np.zeros((len(calls), *x.shape), dtype)
    source = f"""
        kernel void test(global {name} *x, global {name} *out) {{
            size_t i = get_global_linear_id();
            {name} v = x[i];
            {lines}
        }}"""
    queue.build(source, "-cl-std=CL3.0")([*group[:2], 2 * group[2]], x, out, group=group)
    for got, (text, reference) in zip(out, calls.items(), strict=True):
        expected = [np.broadcast_to(reference(v), items) for v in x]
        check(text, got.ravel(), np.array(expected, dtype).ravel())
