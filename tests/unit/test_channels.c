// The proofs about channels, on designs that are wrong in one way each.

#include "ir/wiring.h"
#include "ir_harness.h"

typedef struct {
    IrBuilder *b;
    IrValue *n, *m, *out, *channels[3];
} Bench;

static Bench begin_design(Job *job)
{
    IrBuilder *b = ir_builder_new(ir_func_new(job, "f", target_find("fpga", NULL), MATH_DEFAULT));
    Bench t = {.b = b};
    t.n = ir_parameter(b, "n", TYPE(INDEX), (IrParameter){PARAMETER_SIZE, 0, 0});
    t.m = ir_parameter(b, "m", TYPE(INDEX), (IrParameter){PARAMETER_SIZE, 1, 0});
    t.out = ir_workspace(b, "out", TYPE(INDEX), t.n);
    ir_begin_launch(b, "design", ir_index(b, 1), (IrLaunch){.threads = 1});
    ir_begin_concurrent(b);
    return t;
}

static IrValue *channel(Bench *t, int number)
{
    if (!t->channels[number])
        t->channels[number] = ir_alloc(t->b, SPACE_CHANNEL, TYPE(INDEX), 2, 0);
    return t->channels[number];
}

static IrValue *repeat(const Bench *t, IrValue *count)
{
    return ir_begin_for(t->b, "i", ir_index(t->b, 0), count, ir_index(t->b, 1));
}

// A loop that writes to one channel, reads from one, or passes values from one to another.
static void transfer(Bench *t, IrValue *count, int from, int to)
{
    IrValue *value = repeat(t, count);
    value = from < 0 ? value : ir_receive(t->b, channel(t, from));
    if (to < 0)
        ir_store(t->b, t->out, ir_index(t->b, 0), value);
    else
        ir_send(t->b, channel(t, to), value);
    ir_end(t->b);
}

static void next_stage(const Bench *t)
{
    while (ir_cursor(t->b)->stage)
        ir_end(t->b);
    ir_begin_stage(t->b, "stage", 1);
}

static void run_passes(Job *job, void *func)
{
    (void)job;
    ir_run_passes(func, NULL);
}

// `name` is NULL for a sound design.
static void expect_refusal(Job *job, const Bench *t, const char *name)
{
    while (ir_cursor(t->b)->owner)
        ir_end(t->b);
    Status status = job_run(job, run_passes, ir_builder_func(t->b));
    assert_int_equal(status, name ? STATUS_INTERNAL : STATUS_OK);
    assert_non_null(strstr(job_messages(job), name ? name : ""));
}

static void check_nest_against(Job *job, int extra, const char *refusal)
{
    Bench t = begin_design(job);
    next_stage(&t);
    IrValue *row = repeat(&t, ir_binary_int(t.b, OP_ADD, t.n, 1));
    ir_begin_if(t.b, ir_binary_int(t.b, OP_GE, row, 1));
    transfer(&t, t.m, -1, 0);
    next_stage(&t);
    transfer(&t, ir_binary_int(t.b, OP_ADD, ir_mul(t.b, t.m, t.n), extra), 0, -1);
    expect_refusal(job, &t, refusal);
}

JOB_TEST(a_guarded_nest_balances_one_loop)
{
    check_nest_against(job, 0, NULL);
}

JOB_TEST(one_read_too_many_is_refused)
{
    check_nest_against(job, 1, "[channel-imbalance]");
}

static void check_doubler_against(Job *job, int factor, const char *refusal)
{
    Bench t = begin_design(job);
    next_stage(&t);
    transfer(&t, t.n, -1, 0);
    next_stage(&t);
    IrValue *value = ir_receive(t.b, channel(&t, 0));
    repeat(&t, ir_index(t.b, 2));
    ir_send(t.b, channel(&t, 1), value);
    next_stage(&t);
    transfer(&t, ir_binary_int(t.b, OP_MUL, t.n, factor), 1, -1);
    expect_refusal(job, &t, refusal);
}

JOB_TEST(an_autorun_stage_runs_as_often_as_it_is_fed)
{
    check_doubler_against(job, 2, NULL);
}

JOB_TEST(an_autorun_stage_that_is_not_drained_is_refused)
{
    check_doubler_against(job, 1, "[channel-imbalance]");
}

static void check_two_channels(Job *job, int first_read, const char *refusal)
{
    Bench t = begin_design(job);
    next_stage(&t);
    transfer(&t, t.n, -1, 0);
    transfer(&t, t.n, -1, 1);
    next_stage(&t);
    transfer(&t, t.n, first_read, -1);
    transfer(&t, t.n, !first_read, -1);
    expect_refusal(job, &t, refusal);
}

JOB_TEST(two_channels_in_one_order_are_one_path)
{
    check_two_channels(job, 0, NULL);
}

JOB_TEST(two_channels_in_opposite_orders_are_refused)
{
    check_two_channels(job, 1, "[channel-deadlock]");
}

JOB_TEST(paths_that_meet_again_are_refused)
{
    Bench t = begin_design(job);
    next_stage(&t);
    transfer(&t, t.n, -1, 0);
    transfer(&t, t.n, -1, 1);
    next_stage(&t);
    transfer(&t, t.n, 1, 2);
    next_stage(&t);
    transfer(&t, t.n, 2, -1);
    transfer(&t, t.n, 0, -1);
    expect_refusal(job, &t, "[channel-deadlock]");
}

JOB_TEST(channels_with_the_same_ends_are_one_bundle)
{
    Bench t = begin_design(job);
    next_stage(&t);
    IrValue *index = repeat(&t, t.n);
    for (int i = 0; i < 3; i++)
        ir_send(t.b, channel(&t, i), index);
    next_stage(&t);
    repeat(&t, t.n);
    for (int i = 0; i < 3; i++)
        ir_store(t.b, t.out, ir_index(t.b, i), ir_receive(t.b, channel(&t, i)));
    expect_refusal(job, &t, NULL);

    const IrFunc *func = ir_builder_func(t.b);
    Wiring wiring = wiring_of(func, ir_launches(func).items[0]);
    assert_int_equal(wiring.bundles.count, 1);
    assert_int_equal(wiring.bundles.items[0]->sends.count, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(a_guarded_nest_balances_one_loop),
        job_test(one_read_too_many_is_refused),
        job_test(an_autorun_stage_runs_as_often_as_it_is_fed),
        job_test(an_autorun_stage_that_is_not_drained_is_refused),
        job_test(two_channels_in_one_order_are_one_path),
        job_test(two_channels_in_opposite_orders_are_refused),
        job_test(paths_that_meet_again_are_refused),
        job_test(channels_with_the_same_ends_are_one_bundle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
