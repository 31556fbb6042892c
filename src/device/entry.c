// Describes a launch to the host.

#include "device/entry.h"

#include "base/diag.h"
#include "device/thread_pool.h"
#include "ir/wiring.h"

static size_t local_bytes_of(const IrValue *launch)
{
    size_t bytes = 0;
    ir_each_within (value, launch->blocks[0])
        if (value->op == IR_ALLOC)
            bytes += (size_t)(value->count * type_bytes(value->type) + value->align_bytes);
    return bytes;
}

static int bytes_of(const IrValue *argument)
{
    return !argument                       ? ARGUMENT_FAULTS
           : argument->space != SPACE_NONE ? ARGUMENT_BUFFER
                                           : type_bytes(argument->type);
}

DeviceEntry entry_describe(Job *job, const IrFunc *func, const IrValue *launch)
{
    IrValues arguments = ir_launch_arguments(func, launch);
    if (ir_launch_is_watched(launch))
        list_push(job, &arguments, NULL);
    int *bytes = job_array(job, int, (size_t)arguments.count);
    for (int i = 0; i < arguments.count; i++)
        bytes[i] = bytes_of(arguments.items[i]);
    return (DeviceEntry){.symbol = ir_launch_symbol(func, launch),
                         .func = func,
                         .value = launch,
                         .launch = launch->launch,
                         .shared_bytes = ir_launch_shared_bytes(launch),
                         .local_bytes = local_bytes_of(launch),
                         .arguments = arguments,
                         .argument_bytes = bytes};
}

void entry_check_stack(Job *job, const DeviceEntry *entry)
{
    if (entry->local_bytes > POOL_MAX_LOCAL_BYTES)
        diag_abandon(job, STATUS_BAD_SPEC, "block-too-large",
                     "a block needs %zu bytes of local storage, and the cpu allows %d; use "
                     "smaller tiles",
                     entry->local_bytes, POOL_MAX_LOCAL_BYTES);
}

// Whether a launch on that side of this one loads or stores a buffer.
static bool is_accessed_beside(const DeviceEntry *entry, bool is_later, IrOp op,
                               const IrValue *root)
{
    IrValues launches = ir_launches(entry->func);
    list_each (other, &launches)
        if (*other != entry->value && ((*other)->count > entry->value->count) == is_later &&
            ir_block_accesses((*other)->blocks[0], op, root))
            return true;
    return false;
}

// Puts in `places` each argument, or the root of one that is a buffer, as its FpgaArgument.
static void find_buffers(Job *job, const DeviceEntry *entry, FpgaCircuit *circuit, Map *places)
{
    LIST(FpgaBuffer) buffers = {0};
    for (int i = 0; i < entry->arguments.count; i++) {
        const IrValue *root = ir_buffer_root(entry->arguments.items[i]);
        bool is_buffer = root->space != SPACE_NONE;
        if (map_get(places, root))
            continue;
        map_put(job, places, root,
                job_make(job, FpgaArgument, bytes_of(root), is_buffer ? buffers.count : i));
        if (!is_buffer)
            continue;
        if (root->op != IR_WORKSPACE)
            diag_bug(job, "a stage reaches '%s', which is not serialized", root->name);
        list_push(job, &buffers,
                  (FpgaBuffer){i, is_accessed_beside(entry, false, IR_STORE, root),
                               is_accessed_beside(entry, true, IR_LOAD, root)});
    }
    circuit->buffers = buffers.items;
    circuit->buffer_count = buffers.count;
}

const FpgaCircuit *entry_circuit(Job *job, const DeviceEntry *entry)
{
    IrValues all = ir_stages(entry->func, entry->value);
    if (!all.count)
        return NULL;
    FpgaCircuit *circuit = job_array(job, FpgaCircuit, 1);
    Map places = {0};
    find_buffers(job, entry, circuit, &places);
    LIST(FpgaStage) stages = {0};
    list_each (stage, &all) {
        if (stage_is_autorun(entry->func, *stage))
            continue;
        IrValues values = ir_launch_arguments(entry->func, *stage);
        FpgaArgument *arguments = job_array(job, FpgaArgument, (size_t)values.count);
        for (int i = 0; i < values.count; i++)
            arguments[i] = *(FpgaArgument *)map_get(&places, ir_buffer_root(values.items[i]));
        list_push(job, &stages,
                  (FpgaStage){(*stage)->name, ir_stage_symbol(entry->func, *stage), arguments,
                              values.count});
    }
    circuit->stages = stages.items;
    circuit->stage_count = stages.count;
    return circuit;
}
