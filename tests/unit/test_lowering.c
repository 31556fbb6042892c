// Statements and expressions, from text to code, with the whole kernel in one thread.

#include "ir_harness.h"
#include "lang/module.h"
#include "lower/lowering.h"

static const Layout ALIGNED = {.is_dense = true, .unit_dimension = 0, .align_bytes = 16};

static IrFunc *lower_text(Job *job, const char *text, Setting setting, Layout layout)
{
    ModuleSource source = {.name = "test.ure", .text = text, .text_bytes = strlen(text)};
    const Kernel *kernel = module_parse(job, &source)->kernels.items[0];
    list_each (parameter, &kernel->parameters)
        map_put(job, &setting.layouts, parameter->tensor, job_copy(job, &layout, sizeof layout));
    Lowering *l = lowering_new(job, kernel, &setting);
    lower_begin_launch(l, "main", ir_index(l->b, 1), (IrLaunch){.threads = 1});
    list_each (stmt, &kernel->body)
        lower_stmt(l, *stmt);
    ir_end(l->b);
    return ir_builder_func(l->b);
}

static IrFunc *lower_for(Job *job, const char *target, const char *text, Layout layout)
{
    return lower_text(job, text, (Setting){.target = target_find(target, NULL)}, layout);
}

static const char *ptx_of(Job *job, const char *text, Layout layout)
{
    IrFunc *func = lower_for(job, "cuda", text, layout);
    ir_run_passes(func, NULL);
    return compile_to_ptx(job, func);
}

JOB_TEST(an_aligned_view_is_one_wide_access)
{
    const char *text = (const char *)file_read(job, "examples/vector_views.ure", SIZE_MAX).data;
    const char *ptx = ptx_of(job, text, ALIGNED);
    assert_true(count_in(ptx, "ld.global") >= 2 && count_in(ptx, "st.global") >= 1);
    assert_int_equal(count_in(ptx, "ld.global"), count_in(ptx, "ld.global.v4."));
    assert_int_equal(count_in(ptx, "st.global"), count_in(ptx, "st.global.v4."));

    assert_int_equal(count_in(ptx_of(job, text, (Layout){true, 0, 4, false}), "global.v"), 0);
    assert_int_equal(count_in(ptx_of(job, text, (Layout){false, -1, 16, false}), "global.v"), 0);
}

JOB_TEST(aligned_rows_keep_views_wide)
{
    const char *text = "kernel k(A: f16[M, N]) -> (B: f16[M, 8]) {\n"
                       "    require N >= 16\n"
                       "    for i in 0..M { B[i, 0 .. 8] = A[i, 8 .. 16] * A[i, 0 .. 8] }\n"
                       "}";
    for (int is_dense = 0; is_dense < 2; is_dense++) {
        const char *ptx = ptx_of(job, text, (Layout){is_dense, 1, 16, false});
        assert_true(count_in(ptx, "ld.global") >= 2);
        assert_int_equal(count_in(ptx, "ld.global"), count_in(ptx, "ld.global.v4."));
    }
}

static IrFunc *lower_element(Job *job, const char *functions, const char *value)
{
    return lower_for(job, "cpu",
                     job_format(job,
                                "%s kernel k(A: f32[N], c: bool) -> (B: f32[N]) {\n"
                                "    for i in 0..N { B[i] = %s }\n"
                                "}",
                                functions, value),
                     ALIGNED);
}

JOB_TEST(only_a_guarded_access_needs_a_branch)
{
    assert_false(ir_block_holds(&lower_element(job, "", "A[i] > 0 ? A[i] : 0")->body, IR_IF));
    assert_false(ir_block_holds(&lower_element(job, "", "c ? f32(i) : 2")->body, IR_IF));
    assert_true(ir_block_holds(&lower_element(job, "", "i > 0 ? A[i - 1] : 0")->body, IR_IF));
}

JOB_TEST(shared_subexpressions_are_lowered_once)
{
    const char *nested = "A[i]";
    for (int i = 0; i < 12; i++)
        nested = job_format(job, "f(c, %s)", nested);
    IrFunc *func = lower_element(job, "fn f(c, x) = c ? sin(cos(x)) : exp(log(x))", nested);
    assert_in_range(func->value_count, 12, 12 * 20);
}

static double half_sum(Job *job, MathMode math)
{
    const char *text = "kernel k(A: f16[4096]) -> (B: f16[1]) {\n"
                       "    B[0] = sum(A[i] for i in 0..4096)\n"
                       "}";
    uint16_t *ones = job_array(job, uint16_t, 4096), *total = job_array(job, uint16_t, 1);
    for (int i = 0; i < 4096; i++)
        value_store(&ones[i], SCALAR_F16, (Value){.re = 1});
    Setting setting = {.target = target_find("cpu", NULL), .math = math};
    run_as_c(lower_text(job, text, setting, ALIGNED), (void *[]){ones, total});
    return value_load(total, SCALAR_F16).re;
}

JOB_TEST(halves_add_up_in_f32_unless_strict)
{
    assert_true(half_sum(job, MATH_DEFAULT) == 4096);
    assert_true(half_sum(job, MATH_STRICT) == 2048);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(an_aligned_view_is_one_wide_access),
        job_test(aligned_rows_keep_views_wide),
        job_test(only_a_guarded_access_needs_a_branch),
        job_test(shared_subexpressions_are_lowered_once),
        job_test(halves_add_up_in_f32_unless_strict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
