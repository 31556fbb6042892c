// The builder's simplifier: the rewrites that lowering counts on, and seeded random expressions
// against value_apply.

#include "ir_harness.h"

static IrValue *affine(IrBuilder *b, int64_t factor, IrValue *x, int64_t constant)
{
    return ir_binary_int(b, OP_ADD, ir_binary_int(b, OP_MUL, x, factor), constant);
}

static void assert_constant(const IrValue *value, int64_t expected)
{
    int64_t number;
    assert_true(ir_match_int(value, &number));
    assert_int_equal(number, expected);
}

JOB_TEST(divides_sums_term_by_term)
{
    IrBuilder *b = new_function(job, "cuda");
    IrValue *q = add_size(b, 0), *x = affine(b, 8, q, 5);
    assert_ptr_equal(ir_binary_int(b, OP_DIV, x, 4), affine(b, 2, q, 1));
    assert_constant(ir_binary_int(b, OP_MOD, x, 4), 1);
    assert_ptr_equal(ir_binary_int(b, OP_SHR, x, 4), ir_binary_int(b, OP_DIV, q, 2));
    assert_int_equal(ir_binary_int(b, OP_DIV, q, 3)->op, IR_QUOTIENT);
    assert_int_equal(ir_binary_int(b, OP_DIV, affine(b, -1, q, 0), 3)->op, IR_MATH);
    assert_int_equal(ir_multiple_of(ir_mul(b, affine(b, 4, q, 8), affine(b, 6, add_size(b, 1), 0))),
                     24);
}

JOB_TEST(keeps_a_declared_multiple)
{
    IrBuilder *b = new_function(job, "cuda");
    IrValue *total = ir_add(b, add_size(b, 0), add_size(b, 1));
    total->multiple = 8;
    assert_constant(ir_binary_int(b, OP_MOD, affine(b, 3, total, 6), 4), 2);
}

JOB_TEST(sees_through_32_bits_where_nothing_wraps)
{
    IrBuilder *b = new_function(job, "cuda");
    IrValue *size = add_size(b, 0);
    ir_begin_launch(b, "main", size, (IrLaunch){.threads = 128});
    IrValue *thread = ir_thread_id(b), *narrow = ir_convert(b, SCALAR_U32, thread);
    IrValue *quotient = ir_binary_int(b, OP_DIV, affine(b, 8, narrow, 5), 4);
    assert_ptr_equal(ir_convert(b, SCALAR_INDEX, quotient), affine(b, 2, thread, 1));
    assert_constant(ir_binary_int(b, OP_LT, narrow, 128), true);

    IrValue *wrapping = affine(b, 8, ir_convert(b, SCALAR_U32, size), 5);
    assert_constant(ir_binary_int(b, OP_MOD, wrapping, 4), 1);
    assert_int_equal(ir_convert(b, SCALAR_INDEX, wrapping)->op, IR_CONVERT);
}

JOB_TEST(decides_comparisons_by_loop_bounds)
{
    IrBuilder *b = new_function(job, "cpu");
    IrValue *n = add_size(b, 0), *i = begin_counting(b, n);
    IrValue *end = ir_binary(b, OP_MIN, n, ir_binary_int(b, OP_ADD, i, 8));
    IrValue *j = ir_begin_for(b, "j", i, end, ir_index(b, 1));
    assert_constant(ir_binary(b, OP_LT, j, n), true);
    assert_constant(ir_binary(b, OP_GT, i, j), false);
    assert_constant(ir_binary_int(b, OP_DIV, ir_binary_int(b, OP_MIN, j, 7), 8), 0);
    assert_int_equal(ir_binary(b, OP_LT, i, j)->op, IR_MATH);
}

JOB_TEST(leaves_floats_alone)
{
    IrBuilder *b = new_function(job, "cpu");
    IrValue *x = ir_parameter(b, "x", TYPE(F32), (IrParameter){PARAMETER_SCALAR, 0, 0});
    assert_int_equal(ir_binary_int(b, OP_ADD, x, 0)->op, IR_MATH);
    assert_int_equal(ir_sub(b, x, x)->op, IR_MATH);
    assert_int_equal(ir_binary(b, OP_EQ, x, x)->op, IR_MATH);
    assert_ptr_not_equal(ir_convert(b, SCALAR_F32, ir_convert(b, SCALAR_F16, x)), x);
}

static void add_mismatched_types(Job *job, void *data)
{
    (void)data;
    IrBuilder *b = new_function(job, "cpu");
    ir_add(b, ir_index(b, 1), ir_float(b, SCALAR_F32, 1));
}

JOB_TEST(refuses_mismatched_types)
{
    assert_int_equal(job_run(job, add_mismatched_types, NULL), STATUS_INTERNAL);
    assert_non_null(strstr(job_messages(job), "index with f32"));
}

enum { SAMPLES = 24, POOL_SIZE = 60 };

// A value, and what it should be under each of several choices of the leaves.
typedef struct {
    IrValue *value;
    Value expected[SAMPLES];
} Node;

typedef struct {
    IrBuilder *b;
    uint64_t seed;
    Node pool[POOL_SIZE];
    int count, leaf_count;
} Fuzzer;

static const Scalar integers[] = {SCALAR_INDEX, SCALAR_U32, SCALAR_INDEX, SCALAR_U32, SCALAR_I32,
                                  SCALAR_U8,    SCALAR_I8,  SCALAR_I64,   SCALAR_U64, SCALAR_I16};

static Node constant_node(Fuzzer *f, Scalar scalar)
{
    static const int64_t numbers[] = {0,  1,  2,  3,  4,  4,   5,  6,  7,  8,  8,         12,
                                      15, 16, 31, 32, 64, 127, -1, -2, -4, -7, INT32_MAX, 1 << 30};
    int64_t number = numbers[random_below(&f->seed, COUNT_OF(numbers))];
    Node node = {.value = ir_int(f->b, scalar, number)};
    for (int s = 0; s < SAMPLES; s++)
        node.expected[s] = value_from_int(number, scalar);
    return node;
}

static Node converted(Fuzzer *f, Node node, Scalar to)
{
    for (int s = 0; s < SAMPLES; s++)
        node.expected[s] = value_convert(node.expected[s], node.value->type.scalar, to);
    node.value = ir_convert(f->b, to, node.value);
    return node;
}

// Index arithmetic never overflows, so neither may a test's.
static bool is_within(const Node *node, int64_t limit)
{
    for (int s = 0; s < SAMPLES && node->value->type.scalar == SCALAR_INDEX; s++)
        if (node->expected[s].i > limit || node->expected[s].i < -limit)
            return false;
    return true;
}

static Value evaluate(const Fuzzer *f, const IrValue *value, int sample, const Value *known)
{
    for (int i = 0; i < f->leaf_count; i++)
        if (f->pool[i].value == value)
            return f->pool[i].expected[sample];
    if (value->op == IR_CONSTANT)
        return value->constant;
    Value args[MAX_OPERANDS] = {0};
    for (int i = 0; i < value->args.count; i++)
        args[i] = known[value->args.items[i]->id];
    Scalar scalar = value->args.items[0]->type.scalar;
    if (value->op == IR_CONVERT)
        return value_convert(args[0], scalar, value->type.scalar);
    if (value->op == IR_MATH)
        return value_apply(value->math, scalar, args);
    assert_true(scalars[scalar].class == CLASS_UNSIGNED || (args[0].i >= 0 && args[1].i > 0));
    return value_apply(value->op == IR_QUOTIENT ? OP_DIV : OP_MOD, scalar, args);
}

static void add_leaves(Fuzzer *f)
{
    IrBuilder *b = f->b;
    Node *leaves = f->pool;
    int trips = 1 + random_below(&f->seed, 40);
    leaves[0].value = add_size(b, 0);
    leaves[1].value = begin_counting(b, ir_index(b, trips));
    leaves[2].value = begin_counting(b, ir_index(b, 4));
    leaves[3].value = ir_begin_for(b, "j", ir_index(b, -8), leaves[0].value, ir_index(b, 4));
    Scalar scalar = integers[1 + random_below(&f->seed, COUNT_OF(integers) - 1)];
    leaves[4].value =
        ir_parameter(b, "x", type_of(scalar, 1), (IrParameter){PARAMETER_SCALAR, 0, 0});
    f->count = f->leaf_count = 5;
    for (int s = 0; s < SAMPLES; s++) {
        leaves[0].expected[s].i = random_below(&f->seed, s % 2 ? 20 : 5000);
        leaves[1].expected[s].i = random_below(&f->seed, trips);
        leaves[2].expected[s].i = random_below(&f->seed, 4);
        leaves[3].expected[s].i =
            4 * random_below(&f->seed, (leaves[0].expected[s].i + 11) / 4) - 8;
        int64_t bits = (int64_t)random_bits(&f->seed) >> (scalar == SCALAR_INDEX ? 50 : s % 3 * 30);
        leaves[4].expected[s] = value_from_int(bits, scalar);
    }
}

static void add_random_node(Fuzzer *f)
{
    static const Op choices[] = {OP_ADD, OP_ADD, OP_ADD, OP_ADD, OP_SUB, OP_MUL, OP_MUL, OP_MUL,
                                 OP_DIV, OP_DIV, OP_MOD, OP_MOD, OP_NEG, OP_AND, OP_OR,  OP_XOR,
                                 OP_SHL, OP_SHR, OP_MIN, OP_MAX, OP_ABS, OP_LT,  OP_GE,  OP_EQ};
    Op op = choices[random_below(&f->seed, COUNT_OF(choices))];
    Node x = f->pool[random_below(&f->seed, f->count)];
    if (random_below(&f->seed, 5) == 0)
        x = converted(f, x, integers[random_below(&f->seed, COUNT_OF(integers))]);
    Scalar scalar = x.value->type.scalar;
    bool is_additive = op == OP_ADD || op == OP_SUB;
    Node y = random_below(&f->seed, 4) < (is_additive ? 1 : 3)
                 ? constant_node(f, scalar)
                 : converted(f, f->pool[random_below(&f->seed, f->count)], scalar);
    int64_t limit = op == OP_MUL ? INT32_MAX : INT64_C(1) << 48;
    if (!is_within(&x, limit) || !is_within(&y, limit) || (op == OP_SHL && scalar == SCALAR_INDEX))
        return;
    Node node = {.value = ir_math(f->b, op, (IrValue *[]){x.value, y.value})};
    for (int s = 0; s < SAMPLES; s++)
        node.expected[s] = value_apply(op, scalar, (Value[]){x.expected[s], y.expected[s]});
    node = converted(f, node, scalar);
    if (is_within(&node, INT64_C(1) << 48))
        f->pool[f->count++] = node;
}

static void check_node(const Node *node, int sample, Value found)
{
    const IrValue *value = node->value;
    assert_int_equal(found.i, node->expected[sample].i);
    if (value->type.scalar == SCALAR_U64 && found.i < 0) {
        assert_int_equal(value->bounds.max, INT64_MAX);
        return;
    }
    assert_true(found.i >= value->bounds.min && found.i <= value->bounds.max);
    assert_true(found.i == 0 || found.i % ir_multiple_of(value) == 0);
}

static void fuzz_once(Job *job, void *data)
{
    Fuzzer *f = job_make(job, Fuzzer, .b = new_function(job, "cpu"), .seed = *(uint64_t *)data);
    add_leaves(f);
    while (f->count < POOL_SIZE)
        add_random_node(f);
    IrFunc *func = ir_builder_func(f->b);
    Value *known = job_array(job, Value, func->value_count);
    for (int s = 0; s < SAMPLES; s++) {
        ir_each_within (value, &func->body)
            known[value->id] = evaluate(f, value, s, known);
        for (int i = 0; i < f->count; i++)
            check_node(&f->pool[i], s, known[f->pool[i].value->id]);
    }
}

static void agrees_with_value_apply(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 1500; seed++) {
        Job *job = job_new();
        assert_int_equal(job_run(job, fuzz_once, &seed), STATUS_OK);
        job_free(job);
    }
}

// Leaves that are loaded from `in` and clamped, so that their bounds are known and lie on either
// side of what 32 bits hold.
static void add_loaded_leaves(Fuzzer *f, IrValue *sample, int first, int64_t (*in)[SAMPLES])
{
    static const IrBounds ranges[] = {
        {0, 31}, {-9, 70000}, {0, INT32_MAX}, {-INT32_MAX, UINT32_MAX}};
    IrBuilder *b = f->b;
    for (f->count = 0; f->count < (int)COUNT_OF(ranges); f->count++) {
        Node *leaf = &f->pool[f->count];
        IrBounds range = ranges[f->count];
        IrValue *at = ir_binary_int(b, OP_ADD, sample, (int64_t)(first + f->count) * SAMPLES);
        IrValue *loaded = ir_load(b, add_tensor(b, 0, SCALAR_INDEX, true), at);
        leaf->value =
            ir_binary_int(b, OP_MIN, ir_binary_int(b, OP_MAX, loaded, range.min), range.max);
        for (int s = 0; s < SAMPLES; s++) {
            uint64_t offset = random_bits(&f->seed) % (uint64_t)(range.max - range.min);
            int64_t choices[] = {range.min + (int64_t)offset, range.max, range.min};
            in[first + f->count][s] = leaf->expected[s].i = choices[offset % 3];
        }
    }
}

static void check_printed(Job *job, const char *target)
{
    enum { POOLS = 40, ROWS = POOLS * POOL_SIZE };
    int64_t(*in)[SAMPLES] = job_alloc(job, ROWS, sizeof *in);
    int64_t(*out)[SAMPLES] = job_alloc(job, ROWS, sizeof *out);
    Fuzzer *fuzzers = job_array(job, Fuzzer, POOLS);
    IrBuilder *b = new_function(job, target);
    ir_begin_launch(b, "main", ir_index(b, 1), (IrLaunch){.threads = 1, .is_tuned = true});
    for (int pool = 0; pool < POOLS; pool++) {
        Fuzzer *f = &fuzzers[pool];
        *f = (Fuzzer){.b = b, .seed = pool};
        IrValue *sample = begin_counting(b, ir_index(b, SAMPLES));
        add_loaded_leaves(f, sample, pool * POOL_SIZE, in);
        while (f->count < POOL_SIZE)
            add_random_node(f);
        for (int64_t i = 0; i < POOL_SIZE; i++)
            ir_store(b, add_tensor(b, 1, SCALAR_I64, false),
                     ir_binary_int(b, OP_ADD, sample, ((int64_t)pool * POOL_SIZE + i) * SAMPLES),
                     ir_convert(b, SCALAR_I64, f->pool[i].value));
        ir_end(b);
    }
    ir_end(b);
    run_as_c(ir_builder_func(b), (void *[]){in, out});
    for (int row = 0; row < ROWS; row++)
        for (int s = 0; s < SAMPLES; s++)
            assert_int_equal(out[row][s],
                             fuzzers[row / POOL_SIZE].pool[row % POOL_SIZE].expected[s].i);
}

// CUDA computes indices in 32 bits where it can.
JOB_TEST(printed_code_agrees_too)
{
    check_printed(job, "cpu");
    check_printed(job, "cuda");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(divides_sums_term_by_term),
        job_test(keeps_a_declared_multiple),
        job_test(sees_through_32_bits_where_nothing_wraps),
        job_test(decides_comparisons_by_loop_bounds),
        job_test(leaves_floats_alone),
        job_test(refuses_mismatched_types),
        job_test(agrees_with_value_apply),
        job_test(printed_code_agrees_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
