// Random commands on several queues and devices, ordered only by their events, against a model
// that runs them in turn.

#include "rig.h"

#include <stdlib.h>

enum { PARTS = 4, PART_ITEMS = ITEMS / PARTS, PART_BYTES = PART_ITEMS * sizeof(int) };
enum { QUEUES = 4, STEPS = 1500, STEPS_PER_GATE = 40 };

typedef struct {
    cl_mem buffer;
    cl_event last; // the latest command that used it
    unsigned model[PART_ITEMS];
} Part;

// A command's own memory on the host, and what that must hold in the end.
typedef struct {
    unsigned seen[PART_ITEMS], expected[PART_ITEMS];
} Record;

static cl_event update(cl_command_queue queue, Part *part, const cl_event waits[2], int term)
{
    cl_event event;
    for (int i = 0; i < PART_ITEMS; i++)
        part->model[i] = part->model[i] * 3 + (unsigned)term;
    assert_ok(rig_update(queue, part->buffer, 3, term, 2, waits, &event));
    return event;
}

// The read goes to mapped bytes, so the host changes the part with no thread waiting.
static cl_event copy_through_map(cl_command_queue queue, Part *to, const Part *from,
                                 const cl_event waits[2])
{
    cl_event mapped, read, event;
    void *bytes = made(clEnqueueMapBuffer, queue, to->buffer, false, CL_MAP_WRITE, 0, PART_BYTES, 2,
                       waits, &mapped);
    assert_ok(clEnqueueReadBuffer(queue, from->buffer, false, 0, PART_BYTES / 2, bytes, 1, &mapped,
                                  &read));
    assert_ok(clEnqueueUnmapMemObject(queue, to->buffer, bytes, 1, &read, &event));
    assert_ok(clReleaseEvent(mapped) | clReleaseEvent(read));
    memcpy(to->model, from->model, PART_BYTES / 2);
    return event;
}

static cl_event enqueue_any(cl_command_queue queue, Part *a, const Part *b, const cl_event waits[2],
                            Record *record, unsigned *seed)
{
    cl_event event;
    int value = rand_r(seed);
    switch (rand_r(seed) % 7) {
    case 0:
        assert_ok(clEnqueueCopyBuffer(queue, b->buffer, a->buffer, 4, 8, 100, 2, waits, &event));
        memcpy(a->model + 2, b->model + 1, 100);
        return event;
    case 1:
        assert_ok(clEnqueueFillBuffer(queue, a->buffer, &value, 4, 160, 4, 2, waits, &event));
        a->model[40] = (unsigned)value;
        return event;
    case 2:
        record->seen[0] = record->expected[0] = a->model[50] = (unsigned)value;
        assert_ok(
            clEnqueueWriteBuffer(queue, a->buffer, false, 200, 4, record->seen, 2, waits, &event));
        return event;
    case 3:
        assert_ok(clEnqueueReadBuffer(queue, a->buffer, false, 0, PART_BYTES, record->seen, 2,
                                      waits, &event));
        memcpy(record->expected, a->model, PART_BYTES);
        return event;
    case 4:
        assert_ok(clEnqueueMigrateMemObjects(queue, 1, &a->buffer,
                                             value & CL_MIGRATE_MEM_OBJECT_HOST, 2, waits, &event));
        return event;
    case 5: return copy_through_map(queue, a, b, waits);
    default: return update(queue, a, waits, value);
    }
}

static void set_last(Part *part, cl_event event)
{
    assert_ok(clRetainEvent(event));
    assert_ok(part->last ? clReleaseEvent(part->last) : CL_SUCCESS);
    part->last = event;
}

// Holds the part's later commands back, until the gate that is returned is opened.
static cl_event close_gate(Part *part)
{
    cl_event gate = made(clCreateUserEvent, rig.context), held;
    assert_ok(
        clEnqueueMarkerWithWaitList(rig.queue, 2, (cl_event[]){gate, part->last ?: gate}, &held));
    set_last(part, held);
    assert_ok(clReleaseEvent(held));
    return gate;
}

static void open_gate(cl_event gate)
{
    assert_ok(clSetUserEventStatus(gate, CL_COMPLETE) | clReleaseEvent(gate));
}

static void run_steps(const cl_command_queue *queues, Part *parts, Record *records)
{
    unsigned seed = 1;
    cl_event gate = close_gate(parts);
    for (int step = 0; step < STEPS; step++) {
        int first = rand_r(&seed) % PARTS,
            second = (first + 1 + rand_r(&seed) % (PARTS - 1)) % PARTS;
        Part *a = &parts[first], *b = &parts[second];
        cl_event event = enqueue_any(queues[rand_r(&seed) % QUEUES], a, b,
                                     (cl_event[]){a->last, b->last}, &records[step], &seed);
        set_last(a, event);
        set_last(b, event);
        if (step % STEPS_PER_GATE == 0) {
            open_gate(gate);
            assert_ok(rand_r(&seed) % 2 ? clWaitForEvents(1, &event) : CL_SUCCESS);
            gate = close_gate(a);
        }
        assert_ok(clReleaseEvent(event));
    }
    open_gate(gate);
}

RIG_TEST(random_commands_on_several_queues_follow_their_events)
{
    cl_command_queue queues[QUEUES];
    for (cl_uint i = 0; i < QUEUES; i++)
        queues[i] = rig_queue(rig.devices[i % rig.device_count],
                              i % 2 ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
    cl_mem whole = rig_counting(0);
    Part parts[PARTS] = {0};
    for (size_t k = 0; k < PARTS; k++) {
        parts[k].buffer = made(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION,
                               &(cl_buffer_region){k * PART_BYTES, PART_BYTES});
        for (size_t i = 0; i < PART_ITEMS; i++)
            parts[k].model[i] = k * PART_ITEMS + i;
        open_gate(close_gate(&parts[k]));
    }
    Record *records = calloc(STEPS, sizeof *records);
    run_steps(queues, parts, records);

    for (int i = 0; i < QUEUES; i++)
        assert_ok(clFinish(queues[i]) | clReleaseCommandQueue(queues[i]));
    for (int step = 0; step < STEPS; step++)
        assert_memory_equal(records[step].seen, records[step].expected, PART_BYTES);
    unsigned seen[PARTS][PART_ITEMS];
    assert_ok(clEnqueueReadBuffer(rig.queue, whole, true, 0, sizeof seen, seen, NO_EVENTS));
    for (int k = 0; k < PARTS; k++) {
        assert_memory_equal(seen[k], parts[k].model, PART_BYTES);
        assert_ok(clReleaseEvent(parts[k].last) | clReleaseMemObject(parts[k].buffer));
    }
    assert_ok(clReleaseMemObject(whole));
    free(records);
}
