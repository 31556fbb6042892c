// The C API on OpenCL's buffers and queues. It is skipped where there is no OpenCL device.

#include <dlfcn.h>

#include "calls.h"
#include "device/opencl.h"

enum { COUNT = 64, SUB_BUFFER_BYTES = 1024, BYTES = 4096, CL_BUFFER_REGION = 0x1220 };

typedef struct {
    Job *job;
    OpenclApi cl;
    OpenclFind found;
    SxDevice *device;
    SxKernel *kernel;
    void *buffer; // holds 0, 1, 2 and so on
    SxError error;
} Bench;

// The second part reads what the first leaves in the workspace.
static const char SPEC[] = "kernel k(x: f32[N]) -> (y: f32[N]) {\n"
                           "    for i in 0..N { T[i] = 2 * x[i] }\n"
                           "    for i in 0..N { y[i] = T[N - 1 - i] }\n"
                           "}\n";

static int open_bench(void **state)
{
    Bench *b = *state = calloc(1, sizeof(Bench));
    if (sx_device_open("opencl", &b->device, NULL) != SX_OK)
        return 0;
    b->job = job_new();
    b->found = opencl_find(b->job, &b->cl).items[0];
    float numbers[BYTES / sizeof(float)];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = (float)i;
    return (int)(sx_compile(b->device, SPEC, NULL, &b->kernel, NULL) |
                 sx_alloc(b->device, BYTES, &b->buffer, NULL) |
                 sx_upload(b->device, b->buffer, numbers, BYTES, NULL, NULL));
}

static int close_bench(void **state)
{
    Bench *b = *state;
    sx_free(b->device, b->buffer);
    sx_kernel_free(b->kernel);
    sx_device_close(b->device);
    job_free(b->job);
    free(b);
    return 0;
}

static DLTensor tensor_at(const Bench *b, void *buffer, size_t first, int64_t *stride)
{
    static int64_t count = COUNT;
    if (!b->device)
        skip();
    return (DLTensor){.data = buffer,
                      .device = sx_device_info(b->device).dlpack,
                      .ndim = 1,
                      .dtype = {kDLFloat, 32, 1},
                      .shape = &count,
                      .strides = stride,
                      .byte_offset = first * sizeof(float)};
}

static SxStatus call(Bench *b, DLTensor x, DLTensor y, void *queue)
{
    return sx_run(b->kernel, (SxArgument[]){sx_tensor(&x), sx_tensor(&y)}, 2, queue, &b->error);
}

static void offsets_and_strides_in_one_buffer_and_the_callers_queue(void **state)
{
    Bench *b = *state;
    int64_t backwards = -3;
    DLTensor x = tensor_at(b, b->buffer, 301, &backwards), y = tensor_at(b, b->buffer, 503, NULL);
    assert_int_equal(x.device.device_type, kDLOpenCL);
    void *context;
    int error =
        b->cl.clGetMemObjectInfo(b->buffer, CL_MEM_CONTEXT, sizeof context, (void *)&context, NULL);
    void *queue = b->cl.clCreateCommandQueue(context, b->found.handle, 0, &error);
    assert_int_equal(call(b, x, y, queue), SX_OK);

    float numbers[BYTES / sizeof(float)];
    assert_int_equal(sx_download(b->device, numbers, b->buffer, BYTES, queue, NULL), SX_OK);
    for (int i = -1; i <= COUNT; i++)
        assert_true(numbers[503 + i] ==
                    (float)(i < 0 || i == COUNT ? 503 + i : 2 * (301 - 3 * (COUNT - 1 - i))));
    b->cl.clReleaseCommandQueue(queue);
}

static void overlap_is_seen_through_a_sub_buffer(void **state)
{
    Bench *b = *state;
    DLTensor x = tensor_at(b, b->buffer, SUB_BUFFER_BYTES / sizeof(float), NULL);
    void *(*create)(void *, uint64_t, uint32_t, const size_t *, int *) =
        dlsym(dlopen("libOpenCL.so.1", RTLD_LAZY), "clCreateSubBuffer");
    int error;
    void *part = create(b->buffer, CL_MEM_READ_WRITE, CL_BUFFER_REGION,
                        (size_t[]){SUB_BUFFER_BYTES, SUB_BUFFER_BYTES}, &error);
    expect_error(call(b, x, tensor_at(b, part, COUNT - 1, NULL), NULL), &b->error, SX_BAD_ARGUMENT,
                 "[overlap]");
    assert_int_equal(call(b, x, tensor_at(b, part, COUNT, NULL), NULL), SX_OK);
    assert_int_equal(sx_wait(b->device, NULL, NULL), SX_OK);
    b->cl.clReleaseMemObject(part);
}

static void foreign_memory_is_refused(void **state)
{
    Bench *b = *state;
    DLTensor x = tensor_at(b, b->buffer, 0, NULL), y = tensor_at(b, b->buffer, COUNT, NULL);
    SxDevice *other;
    assert_int_equal(sx_device_open("opencl", &other, NULL), SX_OK);
    assert_int_equal(sx_alloc(other, BYTES, &y.data, NULL), SX_OK);
    expect_error(call(b, x, y, NULL), &b->error, SX_BAD_ARGUMENT, "not of the context");
    sx_free(other, y.data);
    sx_device_close(other);

    y.device = (DLDevice){kDLCUDAHost, 0};
    expect_error(call(b, x, y, NULL), &b->error, SX_BAD_ARGUMENT, "[device-mismatch]");
    expect_error(sx_alloc(b->device, (size_t)1 << 60, &y.data, &b->error), &b->error, SX_NO_MEMORY,
                 "[no-memory]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(offsets_and_strides_in_one_buffer_and_the_callers_queue),
        cmocka_unit_test(overlap_is_seen_through_a_sub_buffer),
        cmocka_unit_test(foreign_memory_is_refused),
    };
    return cmocka_run_group_tests(tests, open_bench, close_bench);
}
