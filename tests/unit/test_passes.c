// The passes: what each must do, and what it must leave alone.

#include "ir_harness.h"

static void begin_threads(IrBuilder *b, int threads)
{
    ir_begin_launch(b, "main", ir_index(b, 1), (IrLaunch){.threads = threads});
}

static IrFunc *finish(IrBuilder *b)
{
    while (ir_cursor(b)->owner)
        ir_end(b);
    return ir_builder_func(b);
}

static IrFunc *optimized(IrBuilder *b)
{
    ir_run_passes(finish(b), NULL);
    return ir_builder_func(b);
}

// The lanes of each load and store in order, as in "L4 S2 S2 ".
static const char *accesses_of(const IrFunc *func)
{
    Text text = text_new(func->job);
    ir_each_within (value, &func->body)
        if (value->op == IR_LOAD || value->op == IR_STORE)
            text_printf(&text, "%c%d ", value->op == IR_LOAD ? 'L' : 'S',
                        ir_accessed_type(value).lanes);
    return text_string(&text);
}

static const IrValue *first_of(const IrFunc *func, IrOp op)
{
    ir_each_within (value, &func->body)
        if (value->op == op)
            return value;
    return NULL;
}

static IrValue *thread_element(IrBuilder *b, int stride, int offset)
{
    return ir_binary_int(b, OP_ADD, ir_binary_int(b, OP_MUL, ir_thread_id(b), stride), offset);
}

// out[stride * thread + first + i] = in[the same] for i in 0..count, unrolled.
static IrFunc *copy_elements(Job *job, Scalar from, Scalar to, int stride, int first, int count)
{
    IrBuilder *b = new_function(job, "cuda");
    begin_threads(b, 32);
    IrValue *i = begin_counting(b, ir_index(b, count));
    i->count = IR_UNROLL_FULLY;
    IrValue *at = ir_add(b, thread_element(b, stride, first), i);
    IrValue *value = ir_convert(b, to, ir_load(b, add_tensor(b, 0, from, true), at));
    ir_store(b, add_tensor(b, 1, to, false), at, value);
    return optimized(b);
}

JOB_TEST(merges_as_far_as_alignment_is_proved)
{
    assert_string_equal(accesses_of(copy_elements(job, SCALAR_F32, SCALAR_F32, 8, 0, 8)),
                        "L4 S4 L4 S4 ");
    assert_string_equal(accesses_of(copy_elements(job, SCALAR_F32, SCALAR_F32, 8, 1, 7)),
                        "L1 S1 L2 S2 L4 S4 ");
    assert_string_equal(accesses_of(copy_elements(job, SCALAR_F32, SCALAR_F32, 6, 0, 4)),
                        "L2 S2 L2 S2 ");
    assert_string_equal(accesses_of(copy_elements(job, SCALAR_F32, SCALAR_F32, 3, 0, 2)),
                        "L1 S1 L1 S1 ");
    assert_string_equal(accesses_of(copy_elements(job, SCALAR_C64, SCALAR_C64, 2, 0, 2)), "L4 S4 ");
}

JOB_TEST(merged_halves_are_wide_and_rounded_in_pairs)
{
    const char *ptx = compile_to_ptx(job, copy_elements(job, SCALAR_F32, SCALAR_F16, 8, 0, 8));
    assert_int_equal(count_in(ptx, "ld.global.nc.v4."), 2);
    assert_int_equal(count_in(ptx, "cvt.rn.f16x2.f32"), 4);
    assert_int_equal(count_in(ptx, "st.global.v4."), 1);
    ptx = compile_to_ptx(job, copy_elements(job, SCALAR_I8, SCALAR_I32, 16, 0, 16));
    assert_int_equal(count_in(ptx, "ld.global"), 1);
}

typedef enum { NOTHING, OTHER_STORE, LOAD, GUARDED_LOAD, DISTANT_STORE, BARRIER } Obstacle;

static const char *store_around(Job *job, Obstacle obstacle)
{
    IrBuilder *b = new_function(job, "cuda");
    IrValue *out = add_tensor(b, 0, SCALAR_F32, false),
            *other = add_tensor(b, 1, SCALAR_F32, false);
    IrValue *n = add_size(b, 0), *one = ir_float(b, SCALAR_F32, 1);
    begin_threads(b, 32);
    ir_store(b, out, thread_element(b, 2, 0), one);
    if (obstacle == GUARDED_LOAD)
        ir_begin_if(b, ir_binary_int(b, OP_GT, n, 3));
    if (obstacle == BARRIER)
        ir_barrier(b);
    else if (obstacle != NOTHING)
        ir_store(b, obstacle == DISTANT_STORE ? out : other, n,
                 obstacle == LOAD || obstacle == GUARDED_LOAD ? ir_load(b, out, n) : one);
    if (obstacle == GUARDED_LOAD)
        ir_end(b);
    ir_store(b, out, thread_element(b, 2, 1), one);
    return accesses_of(optimized(b));
}

JOB_TEST(a_store_sinks_only_past_other_buffers)
{
    assert_string_equal(store_around(job, NOTHING), "S2 ");
    assert_string_equal(store_around(job, OTHER_STORE), "S1 S2 ");
    assert_string_equal(store_around(job, LOAD), "S1 L1 S1 S1 ");
    assert_string_equal(store_around(job, GUARDED_LOAD), "S1 L1 S1 S1 ");
    assert_string_equal(store_around(job, DISTANT_STORE), "S1 S1 S1 ");
    assert_string_equal(store_around(job, BARRIER), "S1 S1 ");
}

JOB_TEST(a_load_does_not_rise_past_a_store_to_its_buffer)
{
    IrBuilder *b = new_function(job, "cuda");
    IrValue *both = add_tensor(b, 0, SCALAR_F32, false), *n = add_size(b, 0);
    begin_threads(b, 32);
    for (int i = 0; i < 2; i++)
        ir_store(b, both, n, ir_load(b, both, thread_element(b, 2, i)));
    assert_string_equal(accesses_of(optimized(b)), "L1 S1 L1 S1 ");
}

JOB_TEST(splits_a_vector_access_by_its_alignment)
{
    IrBuilder *b = new_function(job, "cuda");
    begin_threads(b, 32);
    IrValue *v =
        ir_load_lanes(b, add_tensor(b, 0, SCALAR_F32, true), thread_element(b, 2, 0), 8, 1);
    ir_store_lanes(b, add_tensor(b, 1, SCALAR_F32, false), thread_element(b, 8, 0), ir_mul(b, v, v),
                   1);
    assert_string_equal(accesses_of(optimized(b)), "L2 L2 L2 L2 S4 S4 ");
}

JOB_TEST(an_overlapping_launch_reads_coherently)
{
    IrBuilder *b = new_function(job, "cuda");
    ir_begin_launch(b, "main", ir_index(b, 1), (IrLaunch){.threads = 32, .overlaps = true});
    ir_call(b, AWAIT_LAUNCH, VOID);
    IrValue *value = ir_load(b, add_tensor(b, 0, SCALAR_F32, true), ir_thread_id(b));
    ir_store(b, add_tensor(b, 1, SCALAR_F32, false), ir_thread_id(b), value);
    const char *ptx = compile_to_ptx(job, optimized(b));
    assert_int_equal(count_in(ptx, ".nc."), 0);
    assert_true(strstr(ptx, "griddepcontrol.wait") < strstr(ptx, "ld.global"));
}

JOB_TEST(loads_rise_above_stores_but_not_above_the_wait)
{
    IrBuilder *b = new_function(job, "cuda");
    IrValue *in = add_tensor(b, 0, SCALAR_F32, true), *out = add_tensor(b, 1, SCALAR_F32, false);
    ir_begin_launch(b, "main", ir_index(b, 1), (IrLaunch){.threads = 32, .overlaps = true});
    ir_store(b, out, thread_element(b, 1, 0), ir_float(b, SCALAR_F32, 0));
    ir_call(b, AWAIT_LAUNCH, VOID);
    for (int i = 1; i <= 3; i++) {
        IrValue *at = thread_element(b, 1, 32 * i);
        ir_store(b, out, at, ir_load(b, in, at));
    }
    assert_string_equal(accesses_of(optimized(b)), "S1 L1 L1 L1 S1 S1 S1 ");
}

JOB_TEST(removes_what_nothing_reads)
{
    IrBuilder *b = new_function(job, "cpu");
    IrValue *n = add_size(b, 0);
    begin_threads(b, 1);
    IrValue *unread = ir_variable(b, "unread", n);
    ir_store(b, add_tensor(b, 0, SCALAR_INDEX, false), n, n);
    ir_set(b, unread, begin_counting(b, n));
    IrFunc *func = optimized(b);
    assert_string_equal(accesses_of(func), "S1 ");
    assert_null(first_of(func, IR_FOR));
}

JOB_TEST(divides_the_hosts_values_on_the_host)
{
    IrBuilder *b = new_function(job, "cuda");
    begin_threads(b, 32);
    IrValue *share = ir_quotient_up(b, add_size(b, 0), add_size(b, 1));
    ir_store(b, add_tensor(b, 0, SCALAR_INDEX, false), ir_thread_id(b), share);
    assert_null(first_of(optimized(b), IR_QUOTIENT)->parent->launch);
}

// for i in 0..in[0] { t = sum(in[k] for k in 0..4); out[i] = t + i }, and with `is_watched`,
// out[i] also adds what t was before the sum.
static IrFunc *invariant_sum(Job *job, bool is_watched)
{
    IrBuilder *b = new_function(job, "cpu");
    IrValue *in = add_tensor(b, 0, SCALAR_INDEX, true);
    begin_threads(b, 1);
    IrValue *i = begin_counting(b, ir_load(b, in, ir_index(b, 0)));
    IrValue *total = ir_variable(b, "total", ir_index(b, 100)), *extra = i;
    if (is_watched) {
        extra = ir_variable(b, "extra", i);
        ir_begin_if(b, ir_binary_int(b, OP_EQ, i, 1));
        ir_set(b, extra, ir_get(b, total));
        ir_end(b);
        extra = ir_get(b, extra);
    }
    IrValue *term = ir_load(b, in, begin_counting(b, ir_index(b, 4)));
    ir_set(b, total, ir_add(b, ir_get(b, total), term));
    ir_end(b);
    ir_store(b, add_tensor(b, 1, SCALAR_INDEX, false), i, ir_add(b, ir_get(b, total), extra));
    return finish(b);
}

JOB_TEST(hoists_a_reduction_that_nothing_watches)
{
    int64_t in[] = {2, 3, 4, 5}, out[2];
    IrFunc *func = invariant_sum(job, false);
    run_as_c(func, (void *[]){in, out});
    assert_memory_equal(out, ((int64_t[]){114, 115}), sizeof out);
    const IrValue *reduction = first_of(func, IR_FOR);
    assert_int_equal(reduction->args.items[1]->op, IR_CONSTANT);
    assert_int_equal(reduction->parent->owner->op, IR_IF);

    run_as_c(invariant_sum(job, true), (void *[]){in, out});
    assert_memory_equal(out, ((int64_t[]){114, 214}), sizeof out);
}

JOB_TEST(a_stage_computes_its_own_values)
{
    IrBuilder *b = new_function(job, "cuda");
    begin_threads(b, 256);
    IrValue *outer = ir_binary_int(b, OP_DIV, ir_thread_id(b), 3);
    IrValue *channel = ir_alloc(b, SPACE_CHANNEL, TYPE(INDEX), 4, 0);
    ir_begin_concurrent(b);
    ir_begin_stage(b, "producer", 128);
    IrValue *inner = ir_binary_int(b, OP_DIV, ir_thread_id(b), 3);
    assert_ptr_not_equal(inner, outer);
    ir_send(b, channel, inner);
    ir_end(b);
    ir_begin_stage(b, "consumer", 128);
    ir_store(b, add_tensor(b, 0, SCALAR_INDEX, false),
             ir_binary_int(b, OP_DIV, ir_thread_id(b), 128), ir_receive(b, channel));
    Text text = text_new(job);
    ir_print(&text, optimized(b));
    assert_non_null(strstr(text.chars, "channel index = alloc count=4"));
    assert_int_equal(count_in(text.chars, "send") + count_in(text.chars, "receive"), 2);
    assert_int_equal(first_of(ir_builder_func(b), IR_STORE)->args.items[1]->constant.i, 1);
}

static void use_an_index_after_its_loop(Job *job, void *data)
{
    (void)data;
    IrBuilder *b = new_function(job, "cpu");
    IrValue *i = begin_counting(b, add_size(b, 0));
    ir_end(b);
    ir_workspace(b, "w", TYPE(F32), i);
    optimized(b);
}

JOB_TEST(the_validator_finds_an_escaped_value)
{
    assert_int_equal(job_run(job, use_an_index_after_its_loop, NULL), STATUS_INTERNAL);
    assert_non_null(strstr(job_messages(job), "not defined there"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(merges_as_far_as_alignment_is_proved),
        job_test(merged_halves_are_wide_and_rounded_in_pairs),
        job_test(a_store_sinks_only_past_other_buffers),
        job_test(a_load_does_not_rise_past_a_store_to_its_buffer),
        job_test(splits_a_vector_access_by_its_alignment),
        job_test(an_overlapping_launch_reads_coherently),
        job_test(loads_rise_above_stores_but_not_above_the_wait),
        job_test(removes_what_nothing_reads),
        job_test(divides_the_hosts_values_on_the_host),
        job_test(hoists_a_reduction_that_nothing_watches),
        job_test(a_stage_computes_its_own_values),
        job_test(the_validator_finds_an_escaped_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
