// Checks requests, and makes the commands that carry them out.

#include <stdlib.h>

#include "icd/queue.h"

cl_int request_check(const Request *request)
{
    if (!is_live(request->queue))
        return CL_INVALID_COMMAND_QUEUE;
    if (!request->waits != !request->wait_count)
        return CL_INVALID_EVENT_WAIT_LIST;
    for (cl_uint i = 0; i < request->wait_count; i++) {
        if (!is_live(request->waits[i]))
            return CL_INVALID_EVENT_WAIT_LIST;
        if (request->waits[i]->context != request->queue->context)
            return CL_INVALID_CONTEXT;
    }
    return CL_SUCCESS;
}

cl_int request_check_memory(const Request *request, cl_mem memory, MemoryClass expected)
{
    if (!is_live(request->queue))
        return CL_INVALID_COMMAND_QUEUE;
    if (!memory_is(memory, expected))
        return CL_INVALID_MEM_OBJECT;
    return memory->context == request->queue->context ? request_check(request) : CL_INVALID_CONTEXT;
}

cl_int request_mark(const Request *request)
{
    return command_enqueue(command_new(request, 0, 0), request, CL_SUCCESS);
}

// One allocation holds the command, its links (with one for a barrier), its uses and its data.
Command *command_new(const Request *request, size_t max_uses, size_t data_bytes)
{
    size_t max_links = (size_t)request->wait_count + 1, bytes;
    size_t head_bytes = sizeof(Command) + max_links * sizeof(Link) + max_uses * sizeof(Use);
    if (__builtin_add_overflow(head_bytes + CLC_ALIGN_BYTES, data_bytes, &bytes))
        return NULL;
    Command *command = malloc(bytes);
    cl_event event = command ? event_new(request->queue, request->type) : NULL;
    if (!event) {
        free(command);
        return NULL;
    }
    Link *links = (Link *)(command + 1);
    char *tail = (char *)command + head_bytes;
    *command = (Command){
        .data = tail + -(uintptr_t)tail % CLC_ALIGN_BYTES,
        .uses = (Use *)(links + max_links),
        .follows_all = queue_is_in_order(request->queue),
        .event = event,
        .links = links,
        .link_count = request->wait_count,
        .needs_fence = request->event || request->is_blocking,
    };
    for (cl_uint i = 0; i < request->wait_count; i++)
        links[i] = (Link){.event = object_retain(request->waits[i]), .passes_errors = true};
    return command;
}

cl_int command_use(Command *command, Use use, char **address)
{
    if (use.access & ACCESS_WRITE && storage_is_read_only(use.memory->storage))
        return CL_INVALID_OPERATION;
    if (!use.device)
        use.device = command->is_on_host ? HOST : command->event->queue->device;
    command->uses[command->use_count++] = use;
    object_retain(use.memory);
    char *start = memory_address(use.memory, use.device);
    if (start && address)
        *address = start + use.offset;
    return start ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE;
}

// The user's destructors must not run on the thread that drives the queue: they may wait for it.
static void release_memory(const Command *command, cl_mem memory)
{
    bool has_destructors = false;
    for (cl_mem it = memory; it; it = it->parent)
        has_destructors |= it->object.destructors != NULL;
    if (!has_destructors)
        object_release(memory);
    else if (!object_release_unless_last(memory))
        event_release_as_callback(command->event, memory);
}

void command_release_resources(Command *command)
{
    for (cl_uint i = 0; i < command->use_count; i++)
        release_memory(command, command->uses[i].memory);
    for (cl_uint i = 0; i < command->link_count; i++)
        object_release(command->links[i].event);
    object_release(command->held);
}

cl_int command_enqueue(Command *command, const Request *request, cl_int error)
{
    if (!command)
        return CL_OUT_OF_HOST_MEMORY;
    cl_event event = command->event;
    if (error) {
        command_release_resources(command);
        free(command);
        object_release(event);
        return error;
    }
    bool is_kept = request->event || request->is_blocking;
    if (is_kept)
        object_retain(event);
    platform_lock();
    scheduler_add(command);
    error = request->is_blocking ? scheduler_wait(event) : CL_SUCCESS;
    platform_unlock();
    if (request->event && !error) {
        event->object.user_references++;
        *request->event = event;
    } else if (is_kept) {
        object_release(event);
    }
    return error;
}
