// Buffers, their transfers, and their moves between devices.

#include "rig.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BYTES = ITEMS * sizeof(int), HALF = BYTES / 2 };

static cl_mem part_of(cl_mem buffer, size_t origin, size_t bytes)
{
    return made(clCreateSubBuffer, buffer, 0, CL_BUFFER_CREATE_TYPE_REGION,
                &(cl_buffer_region){origin, bytes});
}

RIG_TEST(a_buffer_is_checked_when_it_is_made)
{
    char host[4];
    cl_context context = rig.context;
    assert_not_made(CL_INVALID_BUFFER_SIZE, clCreateBuffer, context, 0, 0, NULL);
    assert_not_made(CL_INVALID_BUFFER_SIZE, clCreateBuffer, context, 0, SIZE_MAX, NULL);
    assert_not_made(CL_INVALID_HOST_PTR, clCreateBuffer, context, 0, 4, host);
    assert_not_made(CL_INVALID_HOST_PTR, clCreateBuffer, context, CL_MEM_USE_HOST_PTR, 4, NULL);
    assert_not_made(CL_INVALID_VALUE, clCreateBuffer, context, CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY,
                    4, NULL);

    cl_mem buffer = made(clCreateBuffer, context, CL_MEM_HOST_READ_ONLY, BYTES, NULL);
    cl_buffer_create_type type = CL_BUFFER_CREATE_TYPE_REGION;
    assert_not_made(CL_MISALIGNED_SUB_BUFFER_OFFSET, clCreateSubBuffer, buffer, 0, type,
                    &(cl_buffer_region){4, 4});
    assert_not_made(CL_INVALID_VALUE, clCreateSubBuffer, buffer, 0, type,
                    &(cl_buffer_region){128, SIZE_MAX - 64});
    assert_not_made(CL_INVALID_VALUE, clCreateSubBuffer, buffer, CL_MEM_HOST_WRITE_ONLY, type,
                    &(cl_buffer_region){0, 4});
    cl_mem part = part_of(buffer, 128, 4);
    assert_int_equal(clEnqueueWriteBuffer(rig.queue, part, true, 0, 4, host, NO_EVENTS),
                     CL_INVALID_OPERATION);
    assert_ok(clReleaseMemObject(buffer) | clReleaseMemObject(part));
}

RIG_TEST(a_range_that_wraps_round_is_refused)
{
    cl_mem buffer = rig_counting(0);
    int host[4];
    size_t zero[3] = {0}, far[3] = {0, 0, 1ul << 62}, region[3] = {4, 2, 2};
    assert_int_equal(clEnqueueReadBuffer(rig.queue, buffer, true, SIZE_MAX, 4, host, NO_EVENTS),
                     CL_INVALID_VALUE);
    assert_int_equal(clEnqueueFillBuffer(rig.queue, buffer, host, 4, 8, SIZE_MAX - 3, NO_EVENTS),
                     CL_INVALID_VALUE);
    assert_int_equal(clEnqueueReadBufferRect(rig.queue, buffer, true, far, zero, region, 0, 0, 0, 0,
                                             host, NO_EVENTS),
                     CL_INVALID_VALUE);
    assert_int_equal(clEnqueueReadBufferRect(rig.queue, buffer, true, zero, zero, region, 1ul << 63,
                                             0, 0, 0, host, NO_EVENTS),
                     CL_INVALID_VALUE);
    assert_ok(clReleaseMemObject(buffer));
}

// A random box in a buffer of BYTES.
typedef struct {
    size_t origin[3], row_pitch, slice_pitch;
} Side;

static Side random_side(const size_t region[3])
{
    Side side = {.origin = {rand() % 64, rand() % 3, rand() % 3}};
    side.row_pitch = region[0] + rand() % 2 * (rand() % 9);
    side.slice_pitch = side.row_pitch * (region[1] + rand() % 2);
    return side;
}

static size_t byte_of(const Side *side, const size_t region[3], size_t i)
{
    size_t x = i % region[0], y = i / region[0] % region[1], z = i / region[0] / region[1];
    return side->origin[0] + x + (side->origin[1] + y) * side->row_pitch +
           (side->origin[2] + z) * side->slice_pitch;
}

RIG_TEST(boxes_are_copied_exactly_unless_they_share_a_byte)
{
    unsigned char model[BYTES], actual[BYTES];
    for (size_t i = 0; i < BYTES; i++)
        model[i] = (unsigned char)(i * 7);
    cl_mem buffer = made(clCreateBuffer, rig.context, CL_MEM_COPY_HOST_PTR, BYTES, model);
    cl_mem view = part_of(buffer, 0, BYTES);
    int overlaps = 0, rounds = 2000;
    srand(1);
    for (int round = 0; round < rounds; round++) {
        size_t region[3] = {1 + rand() % 8, 1 + rand() % 4, 1 + rand() % 3};
        size_t bytes = region[0] * region[1] * region[2];
        Side from = random_side(region), to = random_side(region);
        bool is_read[BYTES] = {0}, does_overlap = false;
        for (size_t i = 0; i < bytes; i++)
            is_read[byte_of(&from, region, i)] = true;
        for (size_t i = 0; i < bytes; i++)
            does_overlap |= is_read[byte_of(&to, region, i)];
        for (size_t i = 0; i < bytes && !does_overlap; i++)
            model[byte_of(&to, region, i)] = model[byte_of(&from, region, i)];
        overlaps += does_overlap;
        assert_int_equal(clEnqueueCopyBufferRect(rig.queue, buffer, view, from.origin, to.origin,
                                                 region, from.row_pitch, from.slice_pitch,
                                                 to.row_pitch, to.slice_pitch, NO_EVENTS),
                         does_overlap ? CL_MEM_COPY_OVERLAP : CL_SUCCESS);
        assert_ok(clEnqueueReadBuffer(rig.queue, buffer, true, 0, BYTES, actual, NO_EVENTS));
        assert_memory_equal(actual, model, BYTES);
    }
    assert_in_range(overlaps, rounds / 10, rounds - rounds / 10);
    assert_ok(clReleaseMemObject(buffer) | clReleaseMemObject(view));
}

RIG_TEST(a_large_fill_and_copy_reach_their_ends_and_no_further)
{
    size_t bytes = (3 << 20) + 5 * 128;
    unsigned char pattern[128], *actual = malloc(bytes);
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (unsigned char)(i + 1);
    cl_mem filled = made(clCreateBuffer, rig.context, 0, bytes, NULL);
    cl_mem copied = made(clCreateBuffer, rig.context, 0, bytes, NULL);
    assert_ok(clEnqueueFillBuffer(rig.queue, filled, "", 1, 0, bytes, NO_EVENTS));
    assert_ok(clEnqueueFillBuffer(rig.queue, filled, pattern, 128, 128, bytes - 256, NO_EVENTS));
    assert_ok(clEnqueueCopyBuffer(rig.queue, filled, copied, 0, 0, bytes, NO_EVENTS));
    assert_ok(clEnqueueReadBuffer(rig.queue, copied, true, 0, bytes, actual, NO_EVENTS));
    for (size_t at = 0; at < bytes; at += 128)
        assert_memory_equal(actual + at, at && at < bytes - 128 ? pattern : (uint8_t[128]){0}, 128);
    free(actual);
    assert_ok(clReleaseMemObject(filled) | clReleaseMemObject(copied));
}

RIG_TEST(a_map_shows_the_devices_work_in_the_users_own_memory)
{
    int host[ITEMS + 1], *own = host + 1;
    for (int i = 0; i < ITEMS; i++)
        own[i] = i;
    cl_mem buffer = made(clCreateBuffer, rig.context, CL_MEM_USE_HOST_PTR, BYTES, own);
    assert_ok(rig_update(rig.queue, buffer, 1, 10, NO_EVENTS));
    int *mapped = made(clEnqueueMapBuffer, rig.queue, buffer, true, CL_MAP_READ | CL_MAP_WRITE, 8,
                       8, NO_EVENTS);
    assert_ptr_equal(mapped, own + 2);
    assert_int_equal(mapped[1], 13);
    assert_int_equal(queried(cl_uint, clGetMemObjectInfo, buffer, CL_MEM_MAP_COUNT), 1);
    mapped[0] = -1;
    assert_ok(clEnqueueUnmapMemObject(rig.queue, buffer, mapped, NO_EVENTS));
    assert_int_equal(clEnqueueUnmapMemObject(rig.queue, buffer, mapped, NO_EVENTS),
                     CL_INVALID_VALUE);
    assert_ok(rig_update(rig.queue, buffer, 2, 0, NO_EVENTS));
    assert_ok(clEnqueueReadBuffer(rig.queue, buffer, true, 0, BYTES, own, NO_EVENTS));
    for (int i = 0; i < ITEMS; i++)
        assert_int_equal(own[i], i == 2 ? -2 : 2 * (i + 10));
    assert_ok(clReleaseMemObject(buffer));
}

// malloc aligns less than the wider vector types ask, and programs pass on what it gives.
RIG_TEST(a_host_pointer_need_not_be_aligned_for_its_vectors)
{
    cl_program program = rig_build(
        rig.context, "kernel void k(global int16 *x) { x[get_global_id(0)] += 7; }", NULL);
    cl_kernel kernel = made(clCreateKernel, program, "k");
    _Alignas(64) int host[ITEMS + 1];
    for (int i = 0; i <= ITEMS; i++)
        host[i] = i;
    cl_mem buffer = made(clCreateBuffer, rig.context, CL_MEM_USE_HOST_PTR, BYTES, host + 1);
    assert_ok(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    for (size_t local = 1; local <= 16; local *= 16)
        assert_ok(clEnqueueNDRangeKernel(rig.queue, kernel, 1, NULL, &(size_t){ITEMS / 16}, &local,
                                         NO_EVENTS));
    assert_counting(rig.queue, buffer, 15);
    assert_ok(clReleaseMemObject(buffer) | clReleaseKernel(kernel) | clReleaseProgram(program));
}

RIG_TEST(a_buffer_follows_its_commands_from_device_to_device)
{
    cl_mem buffer = rig_counting(0);
    cl_event before = made(clCreateUserEvent, rig.context), gate = before;
    assert_ok(clRetainEvent(gate));
    for (cl_uint step = 0; step < 3 * rig.device_count; step++) {
        cl_command_queue queue = rig_queue(rig.devices[step % rig.device_count], 0);
        cl_event after;
        if (step % 2)
            assert_ok(clEnqueueMigrateMemObjects(queue, 1, &buffer, CL_MIGRATE_MEM_OBJECT_HOST, 1,
                                                 &before, NULL));
        assert_ok(rig_update(queue, buffer, 1, 1, 1, &before, &after));
        assert_ok(clReleaseEvent(before) | clReleaseCommandQueue(queue));
        before = after;
    }
    assert_ok(clSetUserEventStatus(gate, CL_COMPLETE));
    assert_ok(clEnqueueBarrierWithWaitList(rig.queue, 1, &before, NULL));
    assert_counting(rig.queue, buffer, 3 * rig.device_count);
    assert_ok(clReleaseEvent(before) | clReleaseEvent(gate) | clReleaseMemObject(buffer));
}

RIG_TEST(two_devices_write_the_halves_of_a_buffer_at_once)
{
    cl_mem buffer = rig_counting(0);
    cl_mem halves[] = {part_of(buffer, 0, HALF), part_of(buffer, HALF, HALF)};
    cl_command_queue other = rig_queue(rig.devices[1 % rig.device_count], 0);
    for (int round = 0; round < 5; round++) {
        assert_ok(rig_update(rig.queue, halves[round % 2], 1, 1, NO_EVENTS));
        assert_ok(rig_update(other, halves[1 - round % 2], 1, 1, NO_EVENTS));
        assert_ok(clFinish(rig.queue) | clFinish(other));
    }
    assert_counting(other, buffer, 5);
    assert_ok(clReleaseMemObject(halves[0]) | clReleaseMemObject(halves[1]));
    assert_ok(clReleaseMemObject(buffer) | clReleaseCommandQueue(other));
}

// Each write or read moves a few elements between the first device and the last.
RIG_TEST(scattered_writes_on_two_devices_all_arrive)
{
    int expected[ITEMS], seen[ITEMS];
    cl_mem buffer = rig_counting(0);
    cl_command_queue queues[] = {rig.queue, rig_queue(rig.devices[rig.device_count - 1], 0)};
    for (int i = 0; i < ITEMS; i++)
        expected[i] = i;
    for (unsigned step = 1; step < 400; step++) {
        size_t first = step * 89 % (ITEMS - 8), bytes = (1 + step % 7) * sizeof(int);
        cl_command_queue queue = queues[step / 3 % 2];
        if (step % 5) {
            memset(expected + first, (int)step, bytes);
            assert_ok(clEnqueueWriteBuffer(queue, buffer, true, first * sizeof(int), bytes,
                                           expected + first, NO_EVENTS));
        } else {
            assert_ok(clEnqueueReadBuffer(queue, buffer, true, first * sizeof(int), bytes, seen,
                                          NO_EVENTS));
            assert_memory_equal(seen, expected + first, bytes);
        }
    }
    assert_ok(clEnqueueReadBuffer(rig.queue, buffer, true, 0, BYTES, seen, NO_EVENTS));
    assert_memory_equal(seen, expected, BYTES);
    assert_ok(clReleaseMemObject(buffer) | clReleaseCommandQueue(queues[1]));
}

RIG_TEST(shared_memory_is_at_one_address_for_kernels_buffers_and_the_host)
{
    assert_null(clSVMAlloc(rig.context, CL_MEM_SVM_FINE_GRAIN_BUFFER, BYTES, 0));
    int *shared = clSVMAlloc(rig.context, CL_MEM_READ_WRITE, BYTES, 4096), host[ITEMS];
    assert_true(shared && (uintptr_t)shared % 4096 == 0);
    assert_ok(clEnqueueSVMMemFill(rig.queue, shared, &(int){3}, sizeof(int), BYTES, NO_EVENTS));
    assert_int_equal(clEnqueueSVMMemFill(rig.queue, shared + 1, "", 1, BYTES, NO_EVENTS),
                     CL_INVALID_VALUE);
    assert_int_equal(clEnqueueSVMMemcpy(rig.queue, true, shared, shared + 1, 8, NO_EVENTS),
                     CL_MEM_COPY_OVERLAP);

    cl_kernel kernel = made(clCreateKernel, rig.program, "update");
    assert_ok(clSetKernelArgSVMPointer(kernel, 0, shared + 1));
    assert_ok(clSetKernelArg(kernel, 1, 4, &(int){5}) | clSetKernelArg(kernel, 2, 4, &(int){0}));
    assert_ok(clEnqueueTask(rig.queue, kernel, NO_EVENTS));
    cl_mem buffer = made(clCreateBuffer, rig.context, CL_MEM_USE_HOST_PTR, BYTES, shared);
    assert_true(queried(cl_bool, clGetMemObjectInfo, buffer, CL_MEM_USES_SVM_POINTER));
    assert_ok(rig_update(rig.queue, buffer, 1, 1, NO_EVENTS));
    assert_ok(clEnqueueSVMMap(rig.queue, true, CL_MAP_WRITE, shared, BYTES, NO_EVENTS));
    shared[2] += 100;
    assert_ok(clEnqueueSVMUnmap(rig.queue, shared, NO_EVENTS));
    assert_ok(clEnqueueSVMMemcpy(rig.queue, false, host, shared, BYTES, NO_EVENTS));
    assert_ok(clReleaseMemObject(buffer) | clReleaseKernel(kernel));
    assert_ok(clEnqueueSVMFree(rig.queue, 1, (void **)&shared, NULL, NULL, NO_EVENTS));
    assert_ok(clFinish(rig.queue));
    assert_memory_equal(host, ((int[]){4, 16, 104, 4}), 4 * sizeof(int));
}

// Only a few of its pages are touched. Were it taken for small, the offsets would wrap round.
RIG_TEST(a_kernel_reaches_large_shared_memory_through_a_structure)
{
    if (rig.is_simulated) // which would write to all of them
        skip();
    const size_t far = (size_t)1 << 31;
    struct {
        unsigned char *data;
    } table = {clSVMAlloc(rig.context, 0, far + ITEMS, 0)};
    if (!table.data)
        skip();
    for (int i = 0; i < ITEMS; i++)
        table.data[far + i] = (unsigned char)i;
    cl_program program = rig_build(rig.context,
                                   "typedef struct { global uchar *data; } Table;\n"
                                   "kernel void look_up(global uint *x, Table table) {\n"
                                   "    x[get_global_id(0)] = table.data[x[get_global_id(0)]];\n"
                                   "}",
                                   "-cl-std=CL3.0");
    cl_kernel kernel = made(clCreateKernel, program, "look_up");
    cl_mem buffer = rig_counting(INT32_MIN);
    assert_ok(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    assert_ok(clSetKernelArg(kernel, 1, sizeof table, &table));
    assert_ok(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof table, &table));
    assert_ok(
        clEnqueueNDRangeKernel(rig.queue, kernel, 1, NULL, &(size_t){ITEMS}, NULL, NO_EVENTS));
    assert_counting(rig.queue, buffer, 0);
    assert_ok(clReleaseMemObject(buffer) | clReleaseKernel(kernel) | clReleaseProgram(program));
    clSVMFree(rig.context, table.data);
}

static void hand_over(const char *name, cl_mem buffer)
{
    clEnqueueAcquireExternalMemObjectsKHR_fn function =
        clGetExtensionFunctionAddressForPlatform(rig.platform, name);
    assert_ok(function(rig.queue, 1, &buffer, NO_EVENTS));
}

// The cpu imports it, so a GPU's work has to come back on release.
RIG_TEST(an_imported_descriptor_shares_its_pages)
{
    int descriptor = memfd_create("frame", 0);
    assert_ok(ftruncate(descriptor, BYTES));
    int *frame = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    cl_mem_properties list[] = {CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR,
                                descriptor,
                                CL_DEVICE_HANDLE_LIST_KHR,
                                (uintptr_t)rig.devices[rig.device_count - 1],
                                CL_DEVICE_HANDLE_LIST_END_KHR,
                                0};
    assert_not_made(CL_INVALID_BUFFER_SIZE, clCreateBufferWithProperties, rig.context, list, 0,
                    2 * BYTES, NULL);
    cl_mem buffer = made(clCreateBufferWithProperties, rig.context, list, 0, BYTES, NULL);
    for (int round = 1; round < 3; round++) {
        frame[7] = round;
        hand_over("clEnqueueAcquireExternalMemObjectsKHR", buffer);
        assert_ok(rig_update(rig.queue, buffer, 10, 1, NO_EVENTS));
        hand_over("clEnqueueReleaseExternalMemObjectsKHR", buffer);
        assert_ok(clFinish(rig.queue));
        assert_int_equal(frame[7], 10 * round + 1);
    }
    assert_ok(clReleaseMemObject(buffer) | munmap(frame, BYTES));
    assert_not_made(CL_INVALID_PROPERTY, clCreateBufferWithProperties, rig.context,
                    (cl_mem_properties[]){CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR, 99999, 0}, 0,
                    BYTES, NULL);
}

// A decoder exports its frames in this way unless it is asked for more.
RIG_TEST(a_descriptor_that_allows_only_reading_is_read_and_never_written)
{
    int frame[ITEMS], writable = memfd_create("frame", 0);
    char path[32];
    for (int i = 0; i < ITEMS; i++)
        frame[i] = 3 + i;
    assert_int_equal(write(writable, frame, BYTES), BYTES);
    snprintf(path, sizeof path, "/proc/self/fd/%d", writable);
    cl_mem_properties list[] = {CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR,
                                open(path, O_RDONLY),
                                CL_DEVICE_HANDLE_LIST_KHR,
                                (uintptr_t)rig.devices[rig.device_count - 1],
                                CL_DEVICE_HANDLE_LIST_END_KHR,
                                0};
    assert_not_made(CL_INVALID_PROPERTY, clCreateBufferWithProperties, rig.context, list, 0, BYTES,
                    NULL);
    cl_mem in =
        made(clCreateBufferWithProperties, rig.context, list, CL_MEM_READ_ONLY, BYTES, NULL);
    cl_mem out = rig_counting(0);
    hand_over("clEnqueueAcquireExternalMemObjectsKHR", in);
    assert_int_equal(clEnqueueCopyBuffer(rig.queue, out, in, 0, 0, BYTES, NO_EVENTS),
                     CL_INVALID_OPERATION);
    assert_int_equal(rig_update(rig.queue, in, 1, 1, NO_EVENTS), CL_INVALID_OPERATION);

    cl_kernel kernel = made(clCreateKernel, rig.program, "reverse");
    assert_ok(clSetKernelArg(kernel, 0, sizeof in, &in) |
              clSetKernelArg(kernel, 1, sizeof out, &out));
    assert_ok(clSetKernelArg(kernel, 2, 8 * sizeof(int), NULL));
    assert_ok(
        clEnqueueNDRangeKernel(rig.queue, kernel, 1, NULL, &(size_t){ITEMS}, NULL, NO_EVENTS));
    hand_over("clEnqueueReleaseExternalMemObjectsKHR", in);
    assert_ok(clEnqueueReadBuffer(rig.queue, out, true, 0, BYTES, frame, NO_EVENTS));
    for (int i = 0; i < ITEMS; i++)
        assert_int_equal(frame[i], 3 + (i ^ 7));
    assert_ok(clReleaseKernel(kernel) | clReleaseMemObject(in) | clReleaseMemObject(out));
    assert_ok(close(writable));
}
