// The model's sets and dependences, compared with ones written out by hand.

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analysis/model.h"
#include "lang/expr.h"
#include "lang/module.h"

static Model *model_of(Job *job, const char *text)
{
    ModuleSource source = {.name = "k.ure", .text = text, .text_bytes = strlen(text)};
    return model_new(job, module_parse(job, &source)->kernels.items[0]);
}

// Gives each parameter the name of its expression, and drops the names of the tuples.
static void assert_map(const Model *model, isl_map *actual, const char *expected)
{
    Pool *pool = model->pool;
    isl_map *named = isl_map_intersect_params(isl_map_copy(actual), isl_set_copy(model->context));
    for (int i = 0; i < isl_map_dim(named, isl_dim_param); i++) {
        Text name = text_new(pool->job);
        isl_id *id = pool_keep(pool, isl_map_get_dim_id(named, isl_dim_param, (unsigned)i));
        expr_print(&name, model_parameter(model, id));
        named = isl_map_set_dim_name(named, isl_dim_param, (unsigned)i, name.chars);
    }
    named = pool_keep(
        pool, isl_map_reset_tuple_id(isl_map_reset_tuple_id(named, isl_dim_in), isl_dim_out));
    bool is_equal = pool_test(
        pool, isl_map_is_equal(named, pool_keep(pool, isl_map_read_from_str(pool->ctx, expected))));
    if (!is_equal)
        isl_map_dump(named);
    assert_true(is_equal);
}

static void check_affine(Job *job, void *unused)
{
    (void)unused;
    Model *model = model_of(
        job, "kernel k(A: f32[N]) -> (O: f32[N]) {"
             "for i in 0..N { O[i] = A[i] + sum(i > d ? O[i - 1 - d] : 0 for d in 0..2) } }");
    const ModelStatement *equation = list_last(&model->statements);
    const ModelAccess *read = list_last(&equation->reads);
    assert_true(equation->is_exact && read->is_exact);
    assert_map(model, equation->schedule, "[N] -> { [i] -> [1, i, 0] : N >= 0 }");
    assert_map(model, read->inner_relation,
               "[N] -> { [i, d] -> [i - 1 - d] : 0 <= d < 2 and d < i < N }");

    Flows flows = model_flows(model);
    assert_int_equal(flows.count, 1);
    assert_map(model, flows.items[0].relation,
               "[N] -> { [w] -> [r] : 0 <= w < r < N and r <= w + 2 }");

    isl_pw_aff *subscript = model_value(model, equation, equation->write->expr->args.items[0]);
    assert_map(model, pool_keep(model->pool, isl_map_from_pw_aff(isl_pw_aff_copy(subscript))),
               "[N] -> { [i] -> [i] : N >= 0 }");
    assert_null(model_value(model, equation, read->expr->args.items[0]));
}

static void check_data_dependent(Job *job, void *unused)
{
    (void)unused;
    Model *model = model_of(job, "kernel k(n: i32[P] in 0..=9) -> (O: f32[P]) { for p in 0..P {"
                                 "for j in 0..=n[p] { X[p, j]: f32 = 1 } O[p] = X[p, n[p]] } }");
    Flows flows = model_flows(model);
    assert_int_equal(flows.count, 1);
    assert_false(flows.items[0].is_exact || flows.items[0].write->statement->is_exact);
    assert_map(model, flows.items[0].relation,
               "[P] -> { [p, j] -> [p] : 0 <= p < P and 0 <= j <= 9 }");
}

static void run(void **state)
{
    void (*const *check)(Job *, void *) = *state;
    Job *job = job_new();
    job_run(job, *check, NULL);
    assert_string_equal(job_messages(job), "");
    job_free(job);
}

int main(void)
{
    void (*checks[])(Job *, void *) = {check_affine, check_data_dependent};
    const struct CMUnitTest tests[] = {
        {.name = "affine", .test_func = run, .initial_state = &checks[0]},
        {.name = "data_dependent", .test_func = run, .initial_state = &checks[1]},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
