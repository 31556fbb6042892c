// The emulator runs right kernels rightly and shows up wrong ones, and the cuda device picks a
// target for any GPU. Needs the emulator's folder in LD_LIBRARY_PATH.

#include "calls.h"

#include "device/kind.h"

enum { THREADS = 128, LINE_WORDS = 32 };

typedef struct {
    const char *kernel;
    uint32_t flaw;
    uint32_t out[THREADS];
} Trial;

typedef struct {
    Device *device;
    void *memory;
} Buffer;

static void free_buffer(void *resource)
{
    const Buffer *buffer = resource;
    device_free(buffer->device, buffer->memory);
}

static void *counting_words(Job *job, Device *gpu)
{
    uint32_t words[THREADS];
    for (uint32_t i = 0; i < THREADS; i++)
        words[i] = i;
    void *memory = device_alloc(job, gpu, sizeof words);
    job_defer(job, free_buffer, job_make(job, Buffer, gpu, memory));
    device_upload(job, gpu, NULL, memory, words, sizeof words);
    return memory;
}

// The map shows the counting words as two lines.
static void run_trial(Job *job, void *data)
{
    Trial *trial = data;
    Device *gpu = open_device(job, "cuda");
    assert_string_equal(gpu->description, "emulated cuda");
    const char *source = file_read(job, "tests/emulator/mistakes.cu", SIZE_MAX).data;
    DeviceEntry entry = {
        .symbol = trial->kernel, .launch = {.threads = THREADS}, .shared_bytes = 64 << 10};
    entry.handle = gpu->kind->find_entry(
        job, device_load(job, gpu, gpu->info.target, MATH_DEFAULT, source), &entry);

    TileMap map;
    TileLayout layout = {.base = counting_words(job, gpu),
                         .rank = 2,
                         .element_bytes = 4,
                         .extents = {LINE_WORDS - 2, 2},
                         .stride_bytes = {4, 4 * LINE_WORDS},
                         .boxes = {LINE_WORDS, 64}};
    gpu->kind->encode_tile_map(job, gpu, &layout, &map);
    void *out = counting_words(job, gpu);
    gpu->kind->launch(job, gpu, NULL, &entry, 1, (void *[]){(void *)&out, &trial->flaw, &map});
    device_download(job, gpu, NULL, trial->out, device_locate(job, gpu, out, 0), sizeof trial->out);
}

static bool gives(const char *kernel, uint32_t flaw, uint32_t (*expected)(uint32_t thread))
{
    Trial trial = {.kernel = kernel, .flaw = flaw};
    Job *job = job_new();
    if (job_run(job, run_trial, &trial) != STATUS_OK)
        fail_msg("%s", job_messages(job));
    job_free(job);
    for (uint32_t t = 0; t < THREADS; t++)
        if (trial.out[t] != expected(t))
            return false;
    return true;
}

static void expect_report(const char *kernel, uint32_t flaw, const char *text)
{
    expect_failure(run_trial, &(Trial){.kernel = kernel, .flaw = flaw}, STATUS_DEVICE, text);
}

static uint32_t mirrored(uint32_t t)
{
    return (THREADS - 1 - t) ^ 31;
}

SCRATCH_TEST(races_stray_accesses_and_deadlocks_show)
{
    (void)job;
    assert_true(gives("mirror", 0, mirrored));
    assert_false(gives("mirror", 1, mirrored));
    expect_report("mirror", 2, "access outside any allocation, in mirror, block 0, thread");
    expect_report("mirror", 3, "store just outside an allocation");
    expect_report("mirror", 4, "misaligned access");
    expect_report("mirror", 5, "deadlock");
}

// The tile starts a line before the tensor, whose lines lack their last two words.
static uint32_t swizzled(uint32_t t)
{
    uint32_t line = t / LINE_WORDS, word = t % LINE_WORDS ^ line * 4;
    return (line == 1 || line == 2) && word < LINE_WORDS - 2 ? (line - 1) * LINE_WORDS + word : 0;
}

SCRATCH_TEST(a_copy_lands_late_swizzled_and_padded)
{
    (void)job;
    assert_true(gives("copy", 0, swizzled));
    expect_report("copy", 1, "deadlock at mbarrier.try_wait");
    assert_false(gives("copy", 2, swizzled));
}

static uint32_t last_cell(uint32_t t)
{
    return 32 * (t / 32 * 16 + t % 32 / 4 + 8) * (t % 4 * 2 + 1);
}

SCRATCH_TEST(a_wgmma_runs_at_its_wait)
{
    (void)job;
    assert_true(gives("multiply", 0, last_cell));
    assert_false(gives("multiply", 1, last_cell));
    assert_false(gives("multiply", 2, last_cell));
}

SCRATCH_TEST(every_generation_gets_a_target_and_an_architecture)
{
    const char *const generations[][3] = {
        {"90", "sm_90a", "--gpu-architecture=sm_90a"},
        {"80", "sm_80", "--gpu-architecture=sm_80"},
        {"92", "sm_89", "--gpu-architecture=compute_90"},
        {"150", "sm_120", "--gpu-architecture=compute_120"},
    };
    for (size_t i = 0; i < COUNT_OF(generations); i++) {
        setenv("EMULATED_CAPABILITY", generations[i][0], 1);
        Device *gpu = open_device(job, NULL);
        unsetenv("EMULATED_CAPABILITY");
        assert_string_equal(gpu->info.target->arch, generations[i][1]);
        Compiler compiler = gpu->kind->compiler(job, gpu, gpu->info.target, MATH_STRICT);
        assert_string_equal(compiler.arguments.items[0], generations[i][2]);
        device_load(job, gpu, gpu->info.target, MATH_STRICT, "int unused;");
    }
}

// The emulator refuses to wait for a stream that points to a 1.
SCRATCH_TEST(a_captured_call_checks_ranges_without_waiting)
{
    SxKernel *kernel = compile_on(job, "cuda",
                                  "kernel k(at: i32[P] in 0..128) -> (y: i32[P]) {"
                                  "    for p in 0..P { y[p] = -at[p] } }");
    Device *gpu = open_device(job, "cuda");
    DLTensor at = {counting_words(job, gpu), {kDLCUDA, 0}, 1, {kDLInt, 32, 1}, .shape = DIMS(3)};
    DLTensor y = at;
    y.data = counting_words(job, gpu);
    SxError error;
    int capture = 1, values[3];
    expect_ok(sx_run(kernel, ARGUMENTS(sx_tensor(&at), sx_tensor(&y)), &capture, &error), &error);
    device_download(job, gpu, NULL, values, device_locate(job, gpu, y.data, 0), sizeof values);
    assert_memory_equal(values, ((int[]){0, -1, -2}), sizeof values);

    expect_refusal("at[1] is -1", kernel, ARGUMENTS(sx_tensor(&y), sx_tensor(&at)));
    expect_error(sx_run(kernel, ARGUMENTS(sx_tensor(&y), sx_tensor(&at)), &capture, &error), &error,
                 SX_DEVICE_FAILED, "outside its declared range");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(races_stray_accesses_and_deadlocks_show),
        cmocka_unit_test(a_copy_lands_late_swizzled_and_padded),
        cmocka_unit_test(a_wgmma_runs_at_its_wait),
        cmocka_unit_test(a_captured_call_checks_ranges_without_waiting),
        cmocka_unit_test(every_generation_gets_a_target_and_an_architecture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
