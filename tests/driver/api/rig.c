// Runs the tests, or those whose names match the argument.

#include "rig.h"

#include <unistd.h>

enum { MAX_TESTS = 128, SECONDS_TO_HANG = 120 };

Rig rig;

const char rig_source[] =
    "kernel void update(global int *x, int factor, int term) {\n"
    "    x[get_global_id(0)] = x[get_global_id(0)] * factor + term;\n"
    "}\n"
    "kernel void where(global ulong *out) {\n"
    "    for (int d = 0; d < 3; d++) {\n"
    "        out[d] = get_global_size(d);\n"
    "        out[3 + d] = get_local_size(d);\n"
    "        out[6 + d] = get_global_offset(d);\n"
    "    }\n"
    "}\n"
    "kernel __attribute__((reqd_work_group_size(8, 1, 1)))\n"
    "void reverse(global const int *restrict in, global int *out, local int *spare) {\n"
    "    spare[get_local_id(0)] = in[get_global_id(0)];\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    out[get_global_id(0)] = spare[7 - get_local_id(0)];\n"
    "}\n"
    "kernel void fault(void) {}\n"
    "kernel void linger(void) {}\n";

static struct CMUnitTest tests[MAX_TESTS];
static size_t test_count;
static atomic_int dead_contexts;

cl_program rig_build(cl_context context, const char *source, const char *options)
{
    cl_program program = made(clCreateProgramWithSource, context, 1, &source, NULL);
    assert_ok(clBuildProgram(program, 0, NULL, options, NULL, NULL));
    return program;
}

cl_command_queue rig_queue(cl_device_id device, cl_command_queue_properties flags)
{
    return made(clCreateCommandQueue, rig.context, device, flags);
}

cl_mem rig_counting(int first)
{
    int values[ITEMS];
    for (int i = 0; i < ITEMS; i++)
        values[i] = first + i;
    return made(clCreateBuffer, rig.context, CL_MEM_COPY_HOST_PTR, sizeof values, values);
}

void assert_counting(cl_command_queue queue, cl_mem buffer, int first)
{
    int values[ITEMS];
    assert_ok(clEnqueueReadBuffer(queue, buffer, true, 0, sizeof values, values, NO_EVENTS));
    for (int i = 0; i < ITEMS; i++)
        assert_int_equal(values[i], first + i);
}

// Any thread may call this, so it asserts nothing.
cl_int rig_update(cl_command_queue queue, cl_mem buffer, int factor, int term, cl_uint wait_count,
                  const cl_event *waits, cl_event *event)
{
    size_t bytes = 0;
    cl_kernel kernel = clCreateKernel(rig.program, "update", NULL);
    cl_int error = clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof bytes, &bytes, NULL)
                       ?: clSetKernelArg(kernel, 0, sizeof buffer, &buffer)
                       ?: clSetKernelArg(kernel, 1, sizeof factor, &factor)
                       ?: clSetKernelArg(kernel, 2, sizeof term, &term)
                       ?: clEnqueueNDRangeKernel(queue, kernel, 1, NULL,
                                                 &(size_t){bytes / sizeof(int)}, &(size_t){32},
                                                 wait_count, waits, event);
    return clReleaseKernel(kernel) ?: error;
}

cl_int rig_status(cl_event event)
{
    return queried(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
}

void assert_reaches(atomic_int *count, int expected)
{
    for (int waited_ms = 0; *count < expected && waited_ms < 1000 * SECONDS_TO_HANG / 4;
         waited_ms++)
        usleep(1000);
    assert_int_equal(*count, expected);
}

static void note_death(cl_context context, void *data)
{
    (void)context, (void)data;
    dead_contexts++;
}

static int set_up(void **state)
{
    (void)state;
    alarm(SECONDS_TO_HANG);
    dead_contexts = 0;
    rig.context = made(clCreateContext, NULL, rig.device_count, rig.devices, NULL, NULL);
    assert_ok(clSetContextDestructorCallback(rig.context, note_death, NULL));
    rig.queue = rig_queue(rig.device, 0);
    rig.program = rig_build(rig.context, rig_source, "-cl-kernel-arg-info");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    assert_ok(clReleaseProgram(rig.program));
    assert_ok(clReleaseCommandQueue(rig.queue));
    assert_ok(clReleaseContext(rig.context));
    assert_reaches(&dead_contexts, 1);
    return 0;
}

void rig_add_test(const char *name, CMUnitTestFunction function)
{
    assert_true(test_count < MAX_TESTS);
    tests[test_count++] = (struct CMUnitTest){name, function, set_up, tear_down, NULL};
}

static int find_devices(void **state)
{
    (void)state;
    cl_platform_id platforms[MAX_DEVICES];
    cl_uint count = 0;
    char name[256];
    assert_ok(clGetPlatformIDs(COUNT_OF(platforms), platforms, &count));
    for (cl_uint i = 0; i < count; i++) {
        assert_ok(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL));
        if (strcmp(name, "Systolix") == 0)
            rig.platform = platforms[i];
    }
    assert_non_null(rig.platform);
    assert_ok(clGetDeviceIDs(rig.platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, rig.devices,
                             &rig.device_count));
    rig.device = rig.devices[0];
    assert_ok(clGetDeviceInfo(rig.device, CL_DEVICE_NAME, sizeof name, name, NULL));
    rig.is_simulated = strcmp(name, "simulated") == 0;
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return _cmocka_run_group_tests("driver", tests, test_count, find_devices, NULL);
}
