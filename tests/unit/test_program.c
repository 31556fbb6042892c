// Host code, workspace, faults and failures, on $SYSTOLIX_TEST_DEVICE or else the cpu.

#include "scratch.h"

#include <fenv.h>
#include <float.h>
#include <pthread.h>

#include "device/program.h"
#include "emit/emit.h"
#include "ir/builder.h"

enum { MAX_COUNT = 200 };

typedef struct {
    Device *device;
    IrBuilder *b;
    IrValue *data, *count; // the parameters: f32[count]
    const Program *program;
    ProgramFrame *frame;
    int64_t size; // for run_size
} Bench;

static Bench *bench_new(Job *job)
{
    const char *name = getenv("SYSTOLIX_TEST_DEVICE");
    Bench *bench = job_make(job, Bench, .device = open_device(job, name ? name : "cpu"));
    IrBuilder *b = bench->b =
        ir_builder_new(ir_func_new(job, "test", device_info(bench->device)->target, MATH_DEFAULT));
    bench->data = ir_parameter(b, "data", TYPE(F32), (IrParameter){.kind = PARAMETER_TENSOR});
    bench->count = ir_parameter(b, "count", TYPE(INDEX), (IrParameter){.kind = PARAMETER_SIZE});
    return bench;
}

static Bench *bench_load(Job *job, Bench *bench)
{
    IrFunc *func = ir_builder_func(bench->b);
    ir_run_passes(func, NULL);
    bench->program = program_load(job, bench->device, func, emit_source(func));
    bench->frame = program_frame(job, bench->program);
    return bench;
}

static ProgramResult bench_run(Job *job, const Bench *bench, float *data, int64_t count)
{
    size_t bytes = (size_t)count * sizeof(float);
    void *memory = device_alloc(job, bench->device, bytes);
    ProgramArgument argument = {.data = device_locate(job, bench->device, memory, 0)};
    device_upload(job, bench->device, NULL, memory, data, bytes);
    ProgramResult result =
        program_run(job, bench->frame, &(ProgramCall){.arguments = &argument, .sizes = &count});
    device_download(job, bench->device, NULL, data, argument.data, bytes);
    device_free(bench->device, memory);
    return result;
}

// Opens a launch of one block for each element, and returns the element's index.
static IrValue *begin_elements(IrBuilder *b, IrValue *count)
{
    ir_begin_launch(b, "elements", count, (IrLaunch){.threads = 1});
    return ir_block_id(b);
}

// for round in 0..3: if round != 1: data = reverse(data) + round, through new workspace each time
static Bench *load_reversals(Job *job)
{
    Bench *bench = bench_new(job);
    IrBuilder *b = bench->b;
    IrValue *round = ir_begin_for(b, "round", ir_index(b, 0), ir_index(b, 3), ir_index(b, 1));
    ir_begin_if(b, ir_binary_int(b, OP_NE, round, 1));
    IrValue *copy = ir_workspace(b, "copy", TYPE(F32), bench->count);
    IrValue *addend = ir_convert(b, SCALAR_F32, round);
    IrValue *i = begin_elements(b, bench->count);
    ir_store(b, copy, i, ir_load(b, bench->data, i));
    ir_end(b);
    i = begin_elements(b, bench->count);
    IrValue *mirror = ir_sub(b, ir_binary_int(b, OP_SUB, bench->count, 1), i);
    ir_store(b, bench->data, i, ir_add(b, ir_load(b, copy, mirror), addend));
    for (int depth = 0; depth < 3; depth++)
        ir_end(b);
    return bench_load(job, bench);
}

static void run_reversals(Job *job, void *shared)
{
    Bench *bench = job_copy(job, shared, sizeof *bench);
    bench->frame = program_frame(job, bench->program);
    const int64_t counts[] = {5, 5, 0, MAX_COUNT, 1, 65, 65, 64};
    for (size_t c = 0; c < COUNT_OF(counts); c++) {
        float data[MAX_COUNT];
        for (int i = 0; i < MAX_COUNT; i++)
            data[i] = (float)i;
        ProgramResult result = bench_run(job, bench, data, counts[c]);
        bool is_right = result.workspace_bytes == 2 * (size_t)((counts[c] + 63) / 64 * 256);
        for (int i = 0; i < counts[c]; i++)
            is_right = is_right && data[i] == (float)(i + 2);
        if (!is_right)
            job_abandon(job, STATUS_INTERNAL);
    }
}

static void *reverse_in_thread(void *bench)
{
    Job *job = job_new();
    Status status = job_run(job, run_reversals, bench);
    job_free(job);
    return status == STATUS_OK ? bench : NULL;
}

SCRATCH_TEST(threads_run_host_loops_with_changing_sizes)
{
    Bench *bench = load_reversals(job);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, reverse_in_thread, bench);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
}

// Faults on an element below zero, and otherwise halves them all.
static Bench *load_halving(Job *job)
{
    Bench *bench = bench_new(job);
    IrBuilder *b = bench->b;
    IrValue *i = begin_elements(b, bench->count);
    ir_begin_if(b, ir_binary_int(b, OP_LT, ir_load(b, bench->data, i), 0));
    ir_fault(b, 3, i);
    ir_end(b);
    ir_end(b);
    ir_check_faults(b);
    i = begin_elements(b, bench->count);
    ir_store(b, bench->data, i, ir_mul(b, ir_load(b, bench->data, i), ir_float(b, SCALAR_F32, .5)));
    ir_end(b);
    return bench_load(job, bench);
}

SCRATCH_TEST(a_fault_names_the_first_element_and_ends_the_call)
{
    Bench *bench = load_halving(job);
    float data[] = {2, 4, -1, 6, -1};
    ProgramResult result = bench_run(job, bench, data, 5);
    assert_true(result.has_fault && result.fault_parameter == 3 && result.fault_element == 2);
    assert_true(data[0] == 2);
    assert_false(bench_run(job, bench, data, 2).has_fault);
    assert_true(data[0] == 1);
}

SCRATCH_TEST(the_callers_floating_point_mode_is_ignored_and_kept)
{
    Bench *bench = load_halving(job);
    float data[MAX_COUNT];
    for (int i = 0; i < MAX_COUNT; i++)
        data[i] = 5 * FLT_TRUE_MIN;
    fesetround(FE_UPWARD);
#ifdef __x86_64__
    enum { FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40 };
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
#endif
    bench_run(job, bench, data, MAX_COUNT);
    int rounding = fegetround();
    fesetenv(FE_DFL_ENV);
    assert_int_equal(rounding, FE_UPWARD);
    for (int i = 0; i < MAX_COUNT; i++)
        assert_true(data[i] == 2 * FLT_TRUE_MIN);
}

static void run_size(Job *job, void *data)
{
    Bench *bench = data;
    program_run(
        job, bench->frame,
        &(ProgramCall){.arguments = &(ProgramArgument){.strides = NULL}, .sizes = &bench->size});
}

static void allocate_size(Job *job, void *data)
{
    Bench *bench = data;
    device_alloc(job, bench->device, (size_t)bench->size);
}

SCRATCH_TEST(too_much_memory_is_refused_with_its_size)
{
    Bench *bench = bench_new(job);
    IrBuilder *b = bench->b;
    IrValue *square = ir_workspace(b, "square", TYPE(F32), ir_mul(b, bench->count, bench->count));
    IrValue *i = begin_elements(b, bench->count);
    ir_store(b, square, i, ir_float(b, SCALAR_F32, 7));
    ir_store(b, bench->data, i, ir_load(b, square, i));
    ir_end(b);
    bench_load(job, bench);

    bench->size = INT64_C(1) << 25;
    expect_failure(run_size, bench, STATUS_NO_MEMORY, "workspace needs 4503599627370496 bytes");
    for (int bits = 31; bits <= 32; bits++) { // the bytes overflow, then the count
        bench->size = INT64_C(1) << bits;
        expect_failure(run_size, bench, STATUS_BAD_ARGUMENT, "[size-overflow]");
    }
    bench->size = INT64_C(1) << 50;
    expect_failure(allocate_size, bench, STATUS_NO_MEMORY, "needs 1125899906842624 bytes");

    float data[3] = {0};
    bench_run(job, bench, data, 3);
    assert_true(data[2] == 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_run_host_loops_with_changing_sizes),
        cmocka_unit_test(a_fault_names_the_first_element_and_ends_the_call),
        cmocka_unit_test(the_callers_floating_point_mode_is_ignored_and_kept),
        cmocka_unit_test(too_much_memory_is_refused_with_its_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
