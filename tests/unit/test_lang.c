// The front end: what text becomes once it is typed, its encodings and its limits.

#include <locale.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lang/expr.h"
#include "lang/limit.h"
#include "lang/module.h"

typedef struct {
    ModuleSource source;
    const Module *module;
} Parse;

static void run_parse(Job *job, void *data)
{
    Parse *parse = data;
    parse->module = module_parse(job, &parse->source);
}

// NULL if the text is refused.
static const Module *parse_bytes(Job *job, const char *text, size_t bytes)
{
    Parse parse = {.source = {.name = "k.ure", .text = text, .text_bytes = bytes}};
    job_run(job, run_parse, &parse);
    return parse.module;
}

static const Module *parse(Job *job, const char *text)
{
    const Module *module = parse_bytes(job, text, strlen(text));
    if (!module)
        fail_msg("%s", job_messages(job));
    return module;
}

static void assert_bytes_refused(const char *text, size_t bytes, const char *message)
{
    Job *job = job_new();
    assert_null(parse_bytes(job, text, bytes));
    if (!strstr(job_messages(job), message))
        fail_msg("no '%s' in: %s", message, job_messages(job));
    job_free(job);
}

static void assert_refused(const char *text, const char *message)
{
    assert_bytes_refused(text, strlen(text), message);
}

static const char *kernel_of(Job *job, const char *output_type, const char *body)
{
    return job_format(job,
                      "const ODD = 7 const HALF = ODD / 2\n"
                      "kernel k(x: f32[N], b: u8[N], w: u32[N], z: c64[N], n: i32) -> (y: %s) {%s}",
                      output_type, body);
}

static const Expr *last_value(const Module *module)
{
    return list_last(&module->kernels.items[0]->body)->value;
}

static void assert_typed_as(Job *job, const char *type, const char *value, const char *expected)
{
    const Module *module = parse(job, kernel_of(job, type, job_format(job, "y = %s", value)));
    Text text = text_new(job);
    expr_print(&text, last_value(module));
    assert_string_equal(text_string(&text), expected);
}

static void test_literals_take_the_type_around_them(void **state)
{
    static const char *const cases[][3] = {
        {"f32", "1 / 2", "0.5"},
        {"i32", "-7 / 2", "-4"},
        {"i32", "-7 % 2 + 7 % -3 + 5 / 0", "-1"},
        {"f32", "HALF + ODD / 2", "6.5"},
        {"f32", "f32(1) / 3", "0.33333334"},
        {"f64", "0x1.8p-1 + .25 + 1e1 + 0b11", "14.0"},
        {"f64", "1 << 100", "1.2676506002282294e+30"},
        {"f32", "-0", "0.0"},
        {"f32", "-0.0", "-0.0"},
        {"u64", "0xFFFFFFFFFFFFFFFF", "18446744073709551615"},
        {"i64", "-9223372036854775808", "-9223372036854775808"},
        {"u8", "u8(-1) - 'A' - '\\n'", "180"},
        {"u32", "w[0] & ~7", "w[0] & 4294967288"},
        {"f32", "x[0] > 0 ? 1 : 1 / 4", "x[0] > 0.0 ? 1.0 : 0.25"},
        {"i16", "sum(1 for k in 0..=N)", "sum(1 for k in 0..N + 1)"},
        {"c64", "2 * z[0] * x[0]", "c64(2.0, 0.0) * z[0] * c64(x[0])"},
        {"i32", "1 + 2 * 3 << 1 | 1 ^ 3 & 2", "15"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_typed_as(*state, cases[i][0], cases[i][1], cases[i][2]);
}

static void test_indices_meet_data(void **state)
{
    static const char *const cases[][3] = {
        {"f32", "x[b[0]]", "x[index(b[0])]"},
        {"f32", "x[b[0] + 1]", "x[index(b[0] + 1)]"},
        {"f32", "x[2 * n + 1]", "x[2 * index(n) + 1]"},
        {"i32", "2 * n + 1", "2 * n + 1"},
        {"i32", "b[0] + N", "i32(index(b[0]) + N)"},
        {"i32", "N > 1 ? N : n", "N > 1 ? i32(N) : n"},
        {"f32", "x[0] / N + 1 / sqrt(N)", "x[0] / f32(N) + 1.0 / sqrt(f32(N))"},
        {"i8", "min(k for k in 0..N)", "i8(min(min(k for k in 0..N), 127))"},
        {"f32", "f32(N / 2)", "f32(N / 2)"},
        {"u8", "b[0] << N", "b[0] << u8(max(min(N, 64), -1))"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_typed_as(*state, cases[i][0], cases[i][1], cases[i][2]);
}

static void test_recurrence_types_are_inferred(void **state)
{
    const char *body = "for i in 0..N {"
                       "  A[i] = i == 0 ? 0 : B[i - 1] * x[i]"
                       "  B[i] = i == 0 ? 1 : C[i - 1]"
                       "  C[i] = z[i]"
                       "  D[i] = i == 0 ? 0 : E[i - 1].y"
                       "  E[i] = w[i .. i + 2]"
                       "  F[i] = i == 0 || !F[i - 1]"
                       "  G[i] = i == 0 ? 0.5 : G[i - 1] / 2"
                       "  H[i] = b[i] == 0 ? i : H[i - 1]"
                       "} y = H[0]";
    static const char *const expected[] = {"c64",   "c64",  "c64", "u32",
                                           "u32x2", "bool", "f64", "i32"};
    const Kernel *kernel = parse(*state, kernel_of(*state, "i32", body))->kernels.items[0];
    assert_int_equal(kernel->recurrences.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(type_name(kernel->recurrences.items[i]->type).text, expected[i]);
}

static void test_encodings(void **state)
{
    parse(*state,
          "\xEF\xBB\xBF# caf\xC3\xA9 \xE9\r\nkernel k(x: f32) -> (y: f32) {\r\n\ty = x\r\n}#");
    assert_int_equal(parse(*state, "")->kernels.count, 0);
    assert_bytes_refused("\xFF\xFEk\0", 4, "UTF-16");
    assert_bytes_refused("\0k\0e", 4, "UTF-16");
    assert_bytes_refused("# a\n#\0", 6, "k.ure:2:2: error: the file holds a NUL byte");
    assert_refused("const\xC2\xA0N = 1", "U+00A0");
    assert_refused("const \xE9 = 1", "[bad-encoding]");
}

static void test_numbers_ignore_the_locale(void **state)
{
    if (!setlocale(LC_NUMERIC, "de_DE.UTF-8"))
        skip();
    assert_typed_as(*state, "f32", "1.25 * 2", "2.5");
    setlocale(LC_NUMERIC, "C");
}

static const char *printed_schedule(Job *job, const char *text)
{
    Text out = text_new(job);
    schedule_print(&out, parse(job, text)->schedules.items[0]);
    return text_string(&out);
}

static void test_schedules_print_as_they_parse(void **state)
{
    const char *written =
        "const T = 16 schedule k on cuda { tile i by 2 * T, 8, as ii, order,\n"
        "order i, order, for C { space a - b * 2, -c time a + b\n"
        "A >> dram.out(k) >> fifo(T) >> sram.out(k, i,).scope(k) }\n"
        "for D { blocks i, threads j, reg >> dram >> \"reg\" } vector j unroll k,}";
    const char *printed = "schedule k on cuda {\n"
                          "    tile i by 32, 8 as ii, \"order\"\n"
                          "    order i, \"order\"\n"
                          "    for C {\n"
                          "        space a - 2 * b, -c time a + b\n"
                          "        A >> dram.out(k) >> fifo(16) >> sram.scope(k).out(k, i)\n"
                          "    }\n"
                          "    for D {\n"
                          "        blocks i\n"
                          "        threads j\n"
                          "        reg >> dram >> \"reg\"\n"
                          "    }\n"
                          "    vector j\n"
                          "    unroll k\n"
                          "}\n";
    assert_string_equal(printed_schedule(*state, written), printed);
    assert_string_equal(printed_schedule(*state, printed), printed);
}

// `format` may use the step's number and the one before it, as %1$d and %2$d.
static const char *repeat(Job *job, const char *format, int count)
{
    Text text = text_new(job);
    for (int i = 1; i <= count; i++)
        text_printf(&text, format, i, i - 1);
    return text_string(&text);
}

static bool count_node(const Expr *node, void *data)
{
    (void)node;
    ++*(int *)data;
    return true;
}

// Each of these would take 2^100 steps if it followed every path.
static void test_shared_values_are_visited_once(void **state)
{
    Job *job = *state;
    const char *lets = repeat(job, "let a%1$d = max(a%2$d, a%2$d + 1) ", 100);
    const char *body = job_format(job, "let a0 = N %s let v = x[a100 .. a100 + 2] y = a100", lets);
    const Module *module = parse(job, kernel_of(job, "i64", body));
    const Var *size = module->kernels.items[0]->sizes.items[0];
    const Expr *value = last_value(module), *flat = expr_substitute(job, value, NULL);

    int visits = 0;
    expr_walk(value, count_node, &visits);
    assert_int_equal(visits, 2 + 100 * 5 + 1);
    assert_true(expr_uses_var(flat, size));
    assert_false(expr_reads_tensor(flat, NULL));
    assert_true(expr_equal(flat, expr_substitute(job, value, NULL)));
    assert_false(expr_equal(flat, value));

    Map values = {0};
    Value result;
    map_put(job, &values, size, &(Value){.i = 5});
    assert_true(expr_evaluate(flat, &values, &result));
    assert_int_equal(result.i, 105);
    map_put(job, &values, size, &(Value){.i = INT64_MAX - 99});
    assert_false(expr_evaluate(value, &values, &result));
}

static const char *nested(Job *job, const char *open, const char *close, int depth)
{
    return kernel_of(
        job, "f32",
        job_format(job, "y = %s x[0] %s", repeat(job, open, depth), repeat(job, close, depth)));
}

static const char *with_steps(Job *job, const char *first, const char *step, int count,
                              const char *last)
{
    const char *steps = repeat(job, step, count);
    return kernel_of(job, "f32", job_format(job, "%s %s %s", first, steps, last));
}

static void *check_limits(void *data)
{
    Job *job = data;
    parse(job, nested(job, "abs(", ")", MAX_NESTING - 2));
    parse(job, nested(job, "n == %1$d ? %2$d : ", "", MAX_EXPR_DEPTH - 4));
    parse(job, nested(job, "", "+ x[1]", MAX_EXPR_DEPTH - 2));
    parse(job,
          with_steps(job, "let a0 = N > 1 ? 1 : 2", "let a%1$d = a%2$d * a%2$d ", 240, "y = a240"));
    parse(job, with_steps(job, "fn f0(a) = a", "fn f%1$d(a) = f%2$d(a) ", 490, "y = f490(x[0])"));

    assert_refused(nested(job, "(", ")", 100000), "[too-deep]");
    assert_refused(nested(job, "-", "", 100000), "[too-deep]");
    assert_refused(nested(job, "", "+ 1", 100000), "[too-deep]");
    assert_refused(nested(job, "", ".x", 100000), "[too-deep]");
    assert_refused(nested(job, "1 | 1 & 1 < 1 + 1 * (", ")", 1000), "[too-deep]");
    assert_refused(nested(job, "sum(", " for k in 0..2)", MAX_LOOP_DEPTH + 1), "[too-deep]");
    assert_refused(with_steps(job, "", "for i in 0..2 {", 10000, ""), "[too-deep]");
    assert_refused(with_steps(job, "let a0 = x[0]", "let a%1$d = -a%2$d ", 1000, ""), "[too-deep]");
    assert_refused(with_steps(job, "fn f0(a) = a", "fn f%1$d(a) = f%2$d(a) ", 1000, "y = f1000(1)"),
                   "[too-deep]");
    assert_refused(
        with_steps(job, "fn f0(a) = a", "fn f%1$d(a) = f%2$d(a) + f%2$d(a) ", 60, "y = f60(1)"),
        "[too-large]");
    assert_refused(
        with_steps(job, "fn f0(a) = a", "fn f%1$d(a) = f%2$d(a * a) ", 60, "y = f60(x[0])"),
        "[too-large]");
    assert_refused(repeat(job, "const C%2$d = C%1$d ", 1000), "[too-deep]");
    assert_refused(repeat(job, "type T%2$d = T%1$d ", 1000), "[too-deep]");
    assert_refused(repeat(job, "# comment\n", MAX_FILE_BYTES / 8), "[too-large]");
    return NULL;
}

static void test_limits_hold_on_a_small_stack(void **state)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
#ifndef __SANITIZE_ADDRESS__ // which makes every frame several times larger
    pthread_attr_setstacksize(&attributes, 512 << 10);
#endif
    assert_int_equal(pthread_create(&thread, &attributes, check_limits, *state), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

static int make_job(void **state)
{
    *state = job_new();
    return !*state;
}

static int free_job(void **state)
{
    job_free(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_literals_take_the_type_around_them),
        cmocka_unit_test(test_indices_meet_data),
        cmocka_unit_test(test_recurrence_types_are_inferred),
        cmocka_unit_test(test_encodings),
        cmocka_unit_test(test_numbers_ignore_the_locale),
        cmocka_unit_test(test_schedules_print_as_they_parse),
        cmocka_unit_test(test_shared_values_are_visited_once),
        cmocka_unit_test(test_limits_hold_on_a_small_stack),
    };
    return cmocka_run_group_tests(tests, make_job, free_job);
}
