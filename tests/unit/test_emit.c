// The printer: every operation and conversion on awkward values, as compiled C against value_apply,
// and through the CUDA compiler where there is one.

#include "ir_harness.h"

enum { AWKWARD = 36, CASES = AWKWARD * AWKWARD, SLOT_BYTES = 16, FIRST_OUTPUT = MAX_OPERANDS };

static Value awkward(Scalar scalar, int n)
{
    // Ends of types and of shifts, and numbers that a second rounding would move.
    static const int64_t integers[AWKWARD] = {0,
                                              1,
                                              -1,
                                              2,
                                              -2,
                                              3,
                                              -3,
                                              7,
                                              -7,
                                              8,
                                              15,
                                              16,
                                              31,
                                              32,
                                              33,
                                              63,
                                              64,
                                              127,
                                              -128,
                                              255,
                                              2049,
                                              32767,
                                              -32768,
                                              65519,
                                              65520,
                                              0x1010001,
                                              INT32_MAX,
                                              INT32_MIN,
                                              UINT32_MAX,
                                              INT64_MAX,
                                              INT64_MIN,
                                              0x4040000000000001,
                                              -0x4040000000000001,
                                              0x40bfffffffffffff,
                                              0x20200000000001,
                                              -100};
    static const double floats[AWKWARD] = {0,
                                           -0.0,
                                           1,
                                           -1,
                                           0.5,
                                           -2.5,
                                           3,
                                           0.1,
                                           INFINITY,
                                           -INFINITY,
                                           NAN,
                                           FLT_MAX,
                                           -DBL_MAX,
                                           FLT_MIN,
                                           0x1p-149,
                                           -0x1p-1074,
                                           0x1p-24,
                                           0x1p-25,
                                           0x1.000001p-25,
                                           0x1.ffcp-15,
                                           65504,
                                           65519.99,
                                           65520,
                                           0x1.00200000001p0,
                                           0x1.01000000001p0,
                                           0x1.002p0,
                                           0x1.006p0,
                                           127.9,
                                           -128.9,
                                           255.5,
                                           0x1p31,
                                           -0x1p31,
                                           0x1p32,
                                           0x1p63,
                                           -0x1p63,
                                           0x1p64};
    if (!scalar_is_float(scalar_real(scalar)))
        return value_from_int(integers[n % AWKWARD], scalar);
    Value value = value_from_double(floats[n % AWKWARD], scalar);
    if (scalar_is_complex(scalar))
        value.im = value_from_double(floats[(n * 5 + 2) % AWKWARD], scalar).re;
    return value;
}

static Value operand(Scalar scalar, int which, int at)
{
    return awkward(scalar, which == 0 ? at : which == 1 ? at / AWKWARD : at + at / AWKWARD);
}

// An operation, or with `op` OP_COUNT a conversion, whose results are one row of the output.
typedef struct {
    Op op;
    Scalar result;
} Row;

typedef LIST(Row) Rows;

static Rows rows_for(Job *job, Scalar scalar)
{
    Rows rows = {0};
    for (Op op = 0; op < OP_COUNT; op++) {
        bool overflows = scalar == SCALAR_INDEX && (op <= OP_MUL || op == OP_NEG);
        if (ops[op].accepts >> scalars[scalar].class & 1 && !overflows)
            list_push(job, &rows, (Row){op, op_result_type(op, type_of(scalar, 1)).scalar});
    }
    for (Scalar to = SCALAR_BOOL; to < SCALAR_COUNT; to++)
        list_push(job, &rows, (Row){OP_COUNT, to});
    return rows;
}

static IrFunc *build_table(Job *job, const char *target, Type type)
{
    IrBuilder *b = new_function(job, target);
    Rows rows = rows_for(job, type.scalar);
    ir_begin_launch(b, "table", ir_index(b, 1), (IrLaunch){.threads = 1});
    IrValue *at =
        ir_begin_for(b, "at", ir_index(b, 0), ir_index(b, CASES), ir_index(b, type.lanes));
    IrValue *operands[MAX_OPERANDS];
    for (int i = 0; i < MAX_OPERANDS; i++)
        operands[i] = ir_load_lanes(b, add_tensor(b, i, type.scalar, true), at, type.lanes, 1);
    for (int i = 0; i < rows.count; i++) {
        Row row = rows.items[i];
        IrValue *result = row.op == OP_COUNT ? ir_convert(b, row.result, operands[0])
                                             : ir_math(b, row.op, operands);
        ir_store_lanes(b, add_tensor(b, FIRST_OUTPUT + i, row.result, false), at, result, 1);
    }
    ir_end(b);
    ir_end(b);
    return ir_builder_func(b);
}

static bool same_float(double a, double b)
{
    return isnan(a) ? isnan(b) : a == b && signbit(a) == signbit(b);
}

static void check_row(Row row, Scalar scalar, const char *results)
{
    for (int at = 0; at < CASES; at++) {
        Value in[] = {operand(scalar, 0, at), operand(scalar, 1, at), operand(scalar, 2, at)};
        Value expected = row.op == OP_COUNT ? value_convert(in[0], scalar, row.result)
                                            : value_apply(row.op, scalar, in);
        Value found = value_load(results + (size_t)at * scalars[row.result].bytes, row.result);
        if (scalar_is_float(scalar_real(row.result))
                ? !same_float(found.re, expected.re) || !same_float(found.im, expected.im)
                : found.u != expected.u)
            fail_msg("%s of %s, case %d: %a, not %a",
                     row.op == OP_COUNT ? scalars[row.result].name : ops[row.op].spelling,
                     scalars[scalar].name, at, found.re, expected.re);
    }
}

static void check_table(Job *job, Type type)
{
    Rows rows = rows_for(job, type.scalar);
    char **tensors = job_array(job, char *, FIRST_OUTPUT + rows.count);
    for (int i = 0; i < FIRST_OUTPUT + rows.count; i++)
        tensors[i] = job_alloc(job, CASES, SLOT_BYTES);
    for (int i = 0; i < MAX_OPERANDS; i++)
        for (int at = 0; at < CASES; at++)
            value_store(tensors[i] + (size_t)at * scalars[type.scalar].bytes, type.scalar,
                        operand(type.scalar, i, at));
    run_as_c(build_table(job, "cpu", type), (void **)tensors);
    for (int i = 0; i < rows.count; i++)
        check_row(rows.items[i], type.scalar, tensors[FIRST_OUTPUT + i]);
}

static const Type vectors[] = {{SCALAR_I8, 4}, {SCALAR_F32, 2}, {SCALAR_BOOL, 2}, {SCALAR_C64, 2}};

JOB_TEST(c_agrees_with_value_apply)
{
    for (Scalar scalar = SCALAR_BOOL; scalar < SCALAR_COUNT; scalar++)
        check_table(job, type_of(scalar, 1));
    for (size_t i = 0; i < COUNT_OF(vectors); i++)
        check_table(job, vectors[i]);
}

JOB_TEST(literals_are_exact)
{
    IrBuilder *b = new_function(job, "cpu");
    char *tensors[SCALAR_COUNT];
    ir_begin_launch(b, "literals", ir_index(b, 1), (IrLaunch){.threads = 1});
    for (Scalar scalar = SCALAR_BOOL; scalar < SCALAR_COUNT; scalar++) {
        tensors[scalar] = job_alloc(job, CASES, SLOT_BYTES);
        for (int n = 0; n < AWKWARD; n++)
            ir_store(b, add_tensor(b, scalar, scalar, false), ir_index(b, n),
                     ir_constant(b, scalar, awkward(scalar, n)));
    }
    ir_end(b);
    run_as_c(ir_builder_func(b), (void **)tensors);
    for (Scalar scalar = SCALAR_BOOL; scalar < SCALAR_COUNT; scalar++) {
        char expected[SLOT_BYTES];
        size_t bytes = scalars[scalar].bytes;
        for (int n = 0; n < AWKWARD; n++) {
            value_store(expected, scalar, awkward(scalar, n));
            assert_memory_equal(tensors[scalar] + n * bytes, expected, bytes);
        }
    }
}

JOB_TEST(any_name_is_safe)
{
    static const char *const names[] = {"int",        "x",        "x",    "x1",        "x_",
                                        "__LINE__",   "faults",   "M_PI", "",          "9",
                                        "*/\n#error", "\xce\xb1", "i64",  "sx_min_i64"};
    IrBuilder *b = new_function(job, "cpu");
    ir_builder_func(b)->name = "for while";
    ir_begin_launch(b, "\"", ir_index(b, 1), (IrLaunch){.threads = 1});
    IrValue *out = add_tensor(b, 0, SCALAR_I32, false), *total = ir_int(b, SCALAR_I32, 0);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        total =
            ir_add(b, total, ir_get(b, ir_variable(b, names[i], ir_int(b, SCALAR_I32, 1 << i))));
    ir_store(b, out, ir_index(b, 0), total);
    ir_end(b);
    int32_t result = 0;
    run_as_c(ir_builder_func(b), (void *[]){&result});
    assert_int_equal(result, (1 << COUNT_OF(names)) - 1);
}

static IrFunc *build_staged_kernel(Job *job)
{
    IrBuilder *b = new_function(job, "cuda");
    IrValue *in = add_tensor(b, 0, SCALAR_F64, true), *out = add_tensor(b, 1, SCALAR_I64, false);
    IrLaunch launch = {.threads = 96, .min_resident = 1, .overlaps = true};
    ir_begin_launch(b, "staged", add_size(b, 0), launch);
    ir_call(b, AWAIT_LAUNCH, VOID);
    IrValue *flags = ir_alloc(b, SPACE_SHARED, TYPE(U8), 3, 0);
    IrValue *tile = ir_alloc(b, SPACE_SHARED, TYPE(F64), 96, 1024);
    ir_store(b, flags, ir_index(b, 0), ir_int(b, SCALAR_U8, 1));
    ir_store(b, tile, ir_thread_id(b), ir_load(b, in, ir_thread_id(b)));
    ir_barrier(b);
    ir_begin_concurrent(b);
    ir_begin_stage(b, "first", 32);
    IrValue *moved = ir_shuffle(b, ir_load(b, tile, ir_thread_id(b)), ir_index(b, 3));
    for (const Op *op = (Op[]){OP_ADD, OP_OR, OP_MIN, OP_MAX, OP_COUNT}; *op != OP_COUNT; op++)
        ir_atomic(b, *op, out, ir_block_id(b), ir_convert(b, SCALAR_I64, moved));
    ir_end(b);
    ir_begin_stage(b, "second", 64);
    ir_fault(b, 1, ir_load(b, flags, ir_index(b, 0)));
    for (int i = 0; i < 3; i++)
        ir_end(b);
    ir_run_passes(ir_builder_func(b), NULL);
    return ir_builder_func(b);
}

JOB_TEST(cuda_lays_out_a_staged_kernel)
{
    IrFunc *func = build_staged_kernel(job);
    const char *source = emit_source(func);
    assert_int_equal(ir_launch_shared_bytes(ir_launches(func).items[0]), 1024 + 96 * 8);
    assert_non_null(strstr(source, "sx_shared_memory() + 1024"));
    assert_non_null(strstr(source, "__launch_bounds__(96, 1)"));
    assert_non_null(strstr(source, " < 96) { // second"));
    assert_null(strstr(source, "__restrict__"));
}

JOB_TEST(cuda_compiles_every_operation)
{
    compile_to_ptx(job, build_staged_kernel(job));
    Type types[] = {TYPE(I8),  TYPE(I32), TYPE(U64),  TYPE(F16),       TYPE(BF16),
                    TYPE(F64), TYPE(C64), vectors[0], {SCALAR_BOOL, 2}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        IrFunc *func = build_table(job, "cuda", types[i]);
        ir_run_passes(func, NULL);
        compile_to_ptx(job, func);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(c_agrees_with_value_apply),
        job_test(literals_are_exact),
        job_test(any_name_is_safe),
        job_test(cuda_lays_out_a_staged_kernel),
        job_test(cuda_compiles_every_operation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
