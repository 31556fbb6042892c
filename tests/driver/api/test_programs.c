// Programs, kernels and launches.

#include "rig.h"

#include <fenv.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static cl_program from_source(const char *source)
{
    return made(clCreateProgramWithSource, rig.context, 1, &source, NULL);
}

// Runs the kernel `give`, whose one parameter is a buffer, and returns what it leaves there.
static int given_by(cl_program program)
{
    cl_kernel kernel = made(clCreateKernel, program, "give");
    cl_mem buffer = rig_counting(1);
    int value;
    assert_ok(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    assert_ok(clEnqueueTask(rig.queue, kernel, NO_EVENTS));
    assert_ok(clEnqueueReadBuffer(rig.queue, buffer, true, 0, sizeof value, &value, NO_EVENTS));
    assert_ok(clReleaseMemObject(buffer) | clReleaseKernel(kernel));
    return value;
}

static const char give_macro[] = "kernel void give(global int *x) {\n    *x = VALUE;\n}\n";

RIG_TEST(a_program_is_built_again_with_other_options)
{
    cl_program program = from_source(give_macro);
    char log[4096];
    assert_int_equal(clBuildProgram(program, 0, NULL, "-nonsense", NULL, NULL),
                     CL_INVALID_BUILD_OPTIONS);
    assert_int_equal(clBuildProgram(program, 0, NULL, NULL, NULL, NULL), CL_BUILD_PROGRAM_FAILURE);
    assert_ok(
        clGetProgramBuildInfo(program, rig.device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL));
    assert_non_null(strstr(log, ":2:10: error:"));
    assert_not_made(CL_INVALID_PROGRAM_EXECUTABLE, clCreateKernel, program, "give");

    assert_ok(clBuildProgram(program, 0, NULL, "-DVALUE=3", NULL, NULL));
    assert_int_equal(given_by(program), 3);
    cl_kernel kernel = made(clCreateKernel, program, "give");
    assert_int_equal(clBuildProgram(program, 0, NULL, NULL, NULL, NULL), CL_INVALID_OPERATION);
    assert_ok(clReleaseKernel(kernel));
    assert_ok(clBuildProgram(program, 0, NULL, "-DVALUE=4", NULL, NULL));
    assert_int_equal(given_by(program), 4);
    assert_ok(clReleaseProgram(program));
}

RIG_TEST(a_binary_goes_round_and_is_refused_when_damaged)
{
    cl_program source = rig_build(rig.context, give_macro, "-DVALUE=3");
    size_t sizes[MAX_DEVICES];
    assert_ok(clGetProgramInfo(source, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, NULL));
    unsigned char *binaries[MAX_DEVICES] = {malloc(sizes[0])};
    assert_ok(clGetProgramInfo(source, CL_PROGRAM_BINARIES, sizeof binaries, binaries, NULL));
    const unsigned char **given = (const unsigned char **)binaries;
    cl_program copy =
        made(clCreateProgramWithBinary, rig.context, 1, &rig.device, sizes, given, NULL);
    assert_ok(clBuildProgram(copy, 0, NULL, NULL, NULL, NULL));
    size_t heap_bytes = mallinfo2().uordblks;
    for (int round = 0; round < 500; round++)
        assert_ok(clBuildProgram(copy, 0, NULL, NULL, NULL, NULL));
    assert_true(mallinfo2().uordblks < heap_bytes + (1 << 20));
    assert_int_equal(given_by(copy), 3);

    for (size_t at = 0; at < sizes[0]; at += 1 + at / 8) {
        cl_int status = 0;
        assert_not_made(CL_INVALID_BINARY, clCreateProgramWithBinary, rig.context, 1, &rig.device,
                        &(size_t){at ? at : 1}, given, NULL);
        binaries[0][at] ^= 1;
        assert_not_made(CL_INVALID_BINARY, clCreateProgramWithBinary, rig.context, 1, &rig.device,
                        sizes, given, &status);
        assert_int_equal(status, CL_INVALID_BINARY);
        binaries[0][at] ^= 1;
    }
    free(binaries[0]);
    assert_ok(clReleaseProgram(source) | clReleaseProgram(copy));
}

RIG_TEST(objects_with_headers_are_linked)
{
    cl_program header = from_source("int twice(int x);"),
               parts[] = {
                   from_source(
                       "#include \"a/b.h\"\nkernel void give(global int *x) { *x = twice(21); }"),
                   from_source("int twice(int x) { return 2 * x; }")};
    assert_not_made(CL_INVALID_OPERATION, clLinkProgram, rig.context, 0, NULL, NULL, 2, parts, NULL,
                    NULL);
    for (int i = 0; i < 2; i++)
        assert_ok(clCompileProgram(parts[i], 0, NULL, NULL, 1, &header, &(const char *){"a/b.h"},
                                   NULL, NULL));
    cl_int error;
    cl_program broken = clLinkProgram(rig.context, 0, NULL, NULL, 1, parts, NULL, NULL, &error);
    assert_int_equal(error, CL_LINK_PROGRAM_FAILURE);
    cl_program whole = made(clLinkProgram, rig.context, 0, NULL, NULL, 2, parts, NULL, NULL);
    assert_ok(clReleaseProgram(parts[0]) | clReleaseProgram(parts[1]) | clReleaseProgram(header));
    assert_int_equal(given_by(whole), 42);
    assert_ok(clReleaseProgram(whole) | clReleaseProgram(broken));
}

RIG_TEST(arguments_are_checked_and_described)
{
    cl_kernel kernel = made(clCreateKernel, rig.program, "reverse");
    cl_mem in = rig_counting(0), out = rig_counting(0);
    size_t items = ITEMS;
    char type[8];
    assert_ok(clGetKernelArgInfo(kernel, 0, CL_KERNEL_ARG_TYPE_NAME, sizeof type, type, NULL));
    assert_string_equal(type, "int*");
    assert_int_equal(queried(cl_ulong, clGetKernelArgInfo, kernel, 0, CL_KERNEL_ARG_TYPE_QUALIFIER),
                     CL_KERNEL_ARG_TYPE_CONST | CL_KERNEL_ARG_TYPE_RESTRICT);
    assert_int_equal(clSetKernelArg(kernel, 3, sizeof in, &in), CL_INVALID_ARG_INDEX);
    assert_int_equal(clSetKernelArg(kernel, 0, 4, &in), CL_INVALID_ARG_SIZE);
    assert_int_equal(clSetKernelArg(kernel, 2, sizeof in, &in), CL_INVALID_ARG_VALUE);
    assert_ok(clSetKernelArg(kernel, 0, sizeof in, &in));
    assert_ok(clSetKernelArg(kernel, 1, sizeof out, &out));
#define LAUNCH(local) clEnqueueNDRangeKernel(rig.queue, kernel, 1, NULL, &items, local, NO_EVENTS)
    assert_int_equal(LAUNCH(NULL), CL_INVALID_KERNEL_ARGS);
    assert_ok(clSetKernelArg(kernel, 2, SIZE_MAX, NULL));
    assert_int_equal(LAUNCH(NULL), CL_OUT_OF_RESOURCES);
    assert_ok(clSetKernelArg(kernel, 2, 8 * sizeof(int), NULL));
    assert_int_equal(LAUNCH(&(size_t){16}), CL_INVALID_WORK_GROUP_SIZE);
    assert_ok(LAUNCH(NULL));

    int values[ITEMS];
    assert_ok(clEnqueueReadBuffer(rig.queue, out, true, 0, sizeof values, values, NO_EVENTS));
    for (int i = 0; i < ITEMS; i++)
        assert_int_equal(values[i], i ^ 7);
    assert_ok(clReleaseMemObject(in));
    assert_int_equal(LAUNCH(NULL), CL_INVALID_KERNEL_ARGS);
    assert_ok(clReleaseMemObject(out) | clReleaseKernel(kernel));
}

// On the cpu, the private arrays of a group with a barrier share a limit.
RIG_TEST(the_group_size_that_a_kernel_reports_or_is_given_fits)
{
    static const char source[] = "kernel void keep(global int *x) {\n"
                                 "    int own[40000], i = get_global_id(0);\n"
                                 "    own[x[i]] = i + 9;\n"
                                 "    barrier(CLK_GLOBAL_MEM_FENCE);\n"
                                 "    x[i] = own[i];\n"
                                 "}";
    cl_device_id cpu = rig.devices[rig.device_count - 1];
    cl_command_queue queue = rig_queue(cpu, 0);
    cl_program program = from_source(source);
    assert_ok(clBuildProgram(program, 1, &cpu, NULL, NULL, NULL));
    cl_kernel kernel = made(clCreateKernel, program, "keep");
    int values[16 * ITEMS];
    size_t items = COUNT_OF(values);
    size_t most = queried(size_t, clGetKernelWorkGroupInfo, kernel, cpu, CL_KERNEL_WORK_GROUP_SIZE);
    const size_t *sizes[] = {NULL, &most, &items};
    for (size_t k = 0; k < COUNT_OF(sizes); k++) {
        for (size_t i = 0; i < items; i++)
            values[i] = (int)i;
        cl_mem buffer =
            made(clCreateBuffer, rig.context, CL_MEM_COPY_HOST_PTR, sizeof values, values);
        assert_ok(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
        bool fits = sizes[k] != &items;
        assert_int_equal(
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, sizes[k], NO_EVENTS),
            fits ? CL_SUCCESS : CL_OUT_OF_RESOURCES);
        assert_counting(queue, buffer, fits ? 9 : 0);
        assert_ok(clReleaseMemObject(buffer));
    }
    char log[4096];
    assert_ok(clGetProgramBuildInfo(program, cpu, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL));
    assert_non_null(strstr(log, "[large-group]"));
    assert_ok(clReleaseKernel(kernel) | clReleaseProgram(program) | clReleaseCommandQueue(queue));
}

RIG_TEST(ranges_are_checked_and_reach_the_kernel)
{
    cl_kernel kernel = made(clCreateKernel, rig.program, "where");
    cl_mem out = rig_counting(0);
    assert_ok(clSetKernelArg(kernel, 0, sizeof out, &out));
    size_t offset[] = {1ul << 40, 2, SIZE_MAX}, global[] = {1, 1, 1}, huge[] = {1ul << 40, 1 << 30};
#define RANGE(...) clEnqueueNDRangeKernel(rig.queue, kernel, __VA_ARGS__, NO_EVENTS)
    assert_int_equal(RANGE(4, NULL, global, NULL), CL_INVALID_WORK_DIMENSION);
    assert_int_equal(RANGE(3, offset, global, NULL), CL_INVALID_GLOBAL_OFFSET);
    assert_int_equal(RANGE(2, NULL, huge, NULL), CL_INVALID_GLOBAL_WORK_SIZE);
    assert_int_equal(RANGE(1, NULL, &(size_t){10}, &(size_t){4}), CL_INVALID_WORK_GROUP_SIZE);
    assert_int_equal(RANGE(1, NULL, global, &(size_t){0}), CL_INVALID_WORK_GROUP_SIZE);
    assert_ok(RANGE(2, offset, global, NULL));
    assert_ok(RANGE(1, NULL, &(size_t){0}, NULL));
    cl_ulong seen[9], expected[9] = {1, 1, 1, 1, 1, 1, 1ul << 40, 2, 0};
    assert_ok(clEnqueueReadBuffer(rig.queue, out, true, 0, sizeof seen, seen, NO_EVENTS));
    assert_memory_equal(seen, expected, sizeof seen);

    clGetKernelSuggestedLocalWorkSizeKHR_fn suggest = clGetExtensionFunctionAddressForPlatform(
        rig.platform, "clGetKernelSuggestedLocalWorkSizeKHR");
    size_t most = queried(size_t, clGetDeviceInfo, rig.device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    for (size_t n = 1; n < 100000; n += 1 + n / 7) {
        size_t sizes[3] = {n, 1 + n % 13 * 5, 1 + n % 97}, local[3];
        assert_ok(suggest(rig.queue, kernel, 3, NULL, sizes, local));
        assert_in_range(local[0] * local[1] * local[2], 1, most);
        assert_false(sizes[0] % local[0] || sizes[1] % local[1] || sizes[2] % local[2]);
        assert_true(n % 1000 || local[0] >= 16);
    }
    assert_ok(clReleaseMemObject(out) | clReleaseKernel(kernel));
}

// The first kernel may be given other groups. The second would see that.
RIG_TEST(a_prime_range_runs_each_item_once)
{
    enum { PRIME = 10007, OFFSET = 3 };
    static int values[OFFSET + PRIME + 1];
    static const char *const terms[] = {"-DTERM=3", "-DTERM=get_global_offset(0)"};
    for (size_t t = 0; t < COUNT_OF(terms); t++) {
        cl_program program = rig_build(
            rig.context, "kernel void k(global int *x) { x[get_global_id(0)] += TERM; }", terms[t]);
        cl_kernel kernel = made(clCreateKernel, program, "k");
        memset(values, 0, sizeof values);
        cl_mem buffer =
            made(clCreateBuffer, rig.context, CL_MEM_COPY_HOST_PTR, sizeof values, values);
        assert_ok(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
        assert_ok(RANGE(1, &(size_t){OFFSET}, &(size_t){PRIME}, NULL));
        assert_ok(
            clEnqueueReadBuffer(rig.queue, buffer, true, 0, sizeof values, values, NO_EVENTS));
        for (int i = 0; i < (int)COUNT_OF(values); i++)
            assert_int_equal(values[i], i >= OFFSET && i < OFFSET + PRIME ? 3 : 0);
        assert_ok(clReleaseMemObject(buffer) | clReleaseKernel(kernel) | clReleaseProgram(program));
    }
}

RIG_TEST(a_kernel_ignores_the_callers_rounding_mode)
{
    cl_program program = rig_build(
        rig.context, "kernel void give(global int *x) { *x = as_int(*x + 0x1p-30f); }", NULL);
    fesetround(FE_UPWARD);
    int bits = given_by(program), mode = fegetround();
    fesetround(FE_TONEAREST);
    assert_int_equal(bits, 0x3F800000);
    assert_int_equal(mode, FE_UPWARD);
    assert_ok(clReleaseProgram(program));
}

RIG_TEST(subnormals_are_kept_unless_the_options_say_otherwise)
{
    const char *source = "kernel void give(global int *x) { *x = as_int(as_float(*x) * 3); }";
    cl_program keeping = rig_build(rig.context, source, NULL);
    cl_program flushing = rig_build(rig.context, source, "-cl-denorms-are-zero");
    if (rig.is_simulated || rig.device_count == 1) // a GPU has no need to flush
        assert_int_equal(given_by(flushing), 0);
    assert_int_equal(given_by(keeping), 3);
    assert_ok(clReleaseProgram(keeping) | clReleaseProgram(flushing));
}

RIG_TEST(printing_is_over_when_the_kernel_is)
{
    cl_program program = rig_build(rig.context,
                                   "kernel void give(global int *x) {"
                                   "    printf(\"%+03d %s|%5.1v2hlf|%#v2hhx|%lu%% %n %d\\n\", *x,"
                                   "           \"%s\", (float2)(1, -2), (char2)(-1, 2), ~0ul);"
                                   "}",
                                   "-w");
    FILE *captured = tmpfile();
    fflush(stdout);
    int saved = dup(STDOUT_FILENO);
    dup2(fileno(captured), STDOUT_FILENO);
    given_by(program);
    given_by(program);
    dup2(saved, STDOUT_FILENO);
    close(saved);

    char line[128];
    rewind(captured);
    for (int i = 0; i < 2; i++)
        assert_string_equal(fgets(line, sizeof line, captured) ?: "",
                            "+01 %s|  1.0, -2.0|0xff,0x2|18446744073709551615% %n %d\n");
    assert_null(fgets(line, sizeof line, captured));
    fclose(captured);
    assert_ok(clReleaseProgram(program));
}

static void add_three(void *block)
{
    for (int i = 0; i < ITEMS; i++)
        (*(int **)block)[i] += 3;
}

RIG_TEST(a_native_kernel_gets_its_buffers_addresses)
{
    cl_command_queue queue = rig_queue(rig.devices[rig.device_count - 1], 0);
    cl_mem buffer = rig_counting(0), block = buffer;
    assert_ok(clEnqueueNativeKernel(queue, add_three, &block, sizeof block, 1, &buffer,
                                    &(const void *){&block}, NO_EVENTS));
    assert_ok(clFinish(queue));
    assert_counting(rig.queue, buffer, 3);
    assert_ok(clReleaseMemObject(buffer) | clReleaseCommandQueue(queue));
}
