// Host code never reads a device's memory, so what a call will do follows from its arguments. That
// makes calls cheap in four ways:
// - What depends only on sizes, strides and scalars (the shape) is kept from the call before.
// - A rehearsal without launches adds up the workspace, which then takes one allocation. It too
//   is repeated only for a new shape, and so are the launches that fill lasting workspace.
// - A call that is just a few launches can be repeated without its host code.
// - A tile map is encoded again only when its layout has changed.

#include "device/program.h"

#include <fenv.h>
#include <stdlib.h>

#include "base/diag.h"
#include "base/float_mode.h"
#include "device/kind.h"
#include "device/slots.h"

typedef struct {
    DeviceEntry entry;
    int first_argument; // in a frame's `arguments`
    IrValues tile_maps;
} Launch;

typedef struct Step Step;
typedef LIST(Step) Steps;

struct Step {
    const IrValue *value;
    Steps blocks[2];
    const Launch *launch;
};

// The slot of an IR_TILE_MAP.
typedef struct {
    TileMap map;
    TileLayout layout; // what `map` was encoded from
} TileSlot;

enum { MAX_REPEATED_LAUNCHES = 8, MAX_OWN_BYTES = 32 << 10 };

struct ProgramFrame {
    const Program *program;
    Slots slots;
    const void *layout; // of the latest call
    bool is_measured;   // the shape's values and `workspace_bytes` are up to date
    size_t workspace_bytes;
    Address workspace;
    void *lasting; // in the host's memory: the lasting workspace, and then the other if it is small
    size_t lasting_bytes;
    bool owns_workspace;
    bool is_filled; // what lasts suits the shape
    Watch watch;
    Value *given; // by id: what a parameter's slot was last filled from
    void **arguments;
    DeviceLaunch launches[MAX_REPEATED_LAUNCHES]; // of the latest call
    int launch_count;                             // 0 unless they were all that it did
};

struct Program {
    Device *device;
    DeviceModule *module;
    IrValues tensors, scalars, layout; // the parameters
    IrValues shape_values;
    Steps steps;                     // all the rest
    LIST(const IrValue *) arguments; // of each launch in turn; NULL for the Watch
    bool has_faults;
    size_t *offsets;
    size_t slot_bytes, value_count;
};

static size_t round_up(size_t bytes, size_t alignment)
{
    return (bytes + alignment - 1) / alignment * alignment;
}

// Loading.

typedef struct {
    Job *job;
    Program *program;
    const IrFunc *func;
    bool *is_shape; // by a value's id
} Loader;

static const Launch *load_launch(Loader *loader, const IrValue *value)
{
    Job *job = loader->job;
    Program *program = loader->program;
    Launch *launch = job_make(job, Launch, .first_argument = program->arguments.count,
                              .entry = entry_describe(job, loader->func, value));
    list_each (argument, &launch->entry.arguments) {
        list_push(job, &program->arguments, *argument);
        program->has_faults |= !*argument;
        if (!*argument || (*argument)->op != IR_TILE_MAP)
            continue;
        if (!program->device->kind->encode_tile_map ||
            (*argument)->args.count > 1 + 3 * MAX_TILE_RANK)
            diag_bug(job, "%s cannot take this tile map", program->device->name);
        list_push(job, &launch->tile_maps, *argument);
    }
    launch->entry.handle = program->device->kind->find_entry(job, program->module, &launch->entry);
    return launch;
}

static void place_slot(Program *program, const IrValue *value)
{
    bool is_map = value->op == IR_TILE_MAP;
    size_t offset = round_up(program->slot_bytes, is_map ? alignof(TileSlot) : alignof(Value));
    program->offsets[value->id] = offset;
    program->slot_bytes = offset + (is_map ? sizeof(TileSlot) : slot_bytes(value));
}

static bool follows_from_shape(const Loader *loader, const IrValue *value)
{
    bool follows =
        value->space == SPACE_NONE && (value->op == IR_PARAMETER || ir_ops[value->op].is_pure);
    list_each (arg, &value->args)
        follows = follows && loader->is_shape[(*arg)->id];
    return follows;
}

static Steps load_block(Loader *loader, const IrBlock *block)
{
    Job *job = loader->job;
    Program *program = loader->program;
    Steps steps = {0};
    ir_each (value, block) {
        place_slot(program, value);
        loader->is_shape[value->id] = follows_from_shape(loader, value);
        if (value->op == IR_PARAMETER) {
            IrParameterKind kind = value->parameter.kind;
            IrValues *list = kind == PARAMETER_TENSOR   ? &program->tensors
                             : kind == PARAMETER_SCALAR ? &program->scalars
                                                        : &program->layout;
            list_push(job, list, value);
        } else if (loader->is_shape[value->id]) {
            list_push(job, &program->shape_values, value);
        } else if (value->op == IR_LAUNCH) {
            list_push(job, &steps, (Step){.value = value, .launch = load_launch(loader, value)});
        } else if (value->op != IR_TILE_MAP) { // the launch that takes a map encodes it
            Step step = {.value = value};
            for (int i = 0; i < 2 && value->blocks[i]; i++)
                step.blocks[i] = load_block(loader, value->blocks[i]);
            list_push(job, &steps, step);
        }
    }
    return steps;
}

const Program *program_load(Job *job, Device *device, const IrFunc *func, const char *source)
{
    size_t value_count = (size_t)func->value_count;
    Program *program = job_make(job, Program, .device = device, .value_count = value_count,
                                .offsets = job_array(job, size_t, value_count));
    program->module = device_load(job, device, func->target, func->math, source);
    Loader loader = {.job = job,
                     .program = program,
                     .func = func,
                     .is_shape = job_array(job, bool, value_count)};
    program->steps = load_block(&loader, &func->body);
    return program;
}

// Frames.

static void free_lasting(void *frame)
{
    free(((ProgramFrame *)frame)->lasting);
}

ProgramFrame *program_frame(Job *job, const Program *program)
{
    char *bytes = job_array(job, char, program->slot_bytes + alignof(TileSlot));
    Slots slots = {.offsets = program->offsets,
                   .bytes = bytes + -(uintptr_t)bytes % alignof(TileSlot),
                   .has_overflowed = job_array(job, bool, program->value_count)};
    ProgramFrame *frame = job_make(job, ProgramFrame, .program = program, .slots = slots,
                                   .given = job_array(job, Value, program->value_count),
                                   .arguments = job_array(job, void *, program->arguments.count));
    job_defer(job, free_lasting, frame);
    for (int i = 0; i < program->arguments.count; i++) {
        const IrValue *argument = program->arguments.items[i];
        frame->arguments[i] = argument ? slot_of(&frame->slots, argument) : (void *)&frame->watch;
    }
    return frame;
}

// Running.

typedef struct {
    Job *job;
    const Program *program;
    const ProgramCall *call;
    ProgramFrame *frame;
    bool is_rehearsal;
    bool reads_faults;
    void *workspace;
    void *watcher; // if the kind has such
    size_t used_bytes, most_bytes, lasting_bytes;
    int launch_count;
    bool has_host_work; // that a repeat could not leave out
    ProgramResult result;
} Run;

static _Noreturn void refuse_sizes(Run *run, const char *what)
{
    diag_abandon(run->job, STATUS_BAD_ARGUMENT, "size-overflow",
                 "these sizes are too large: they need 2^63 or more %s; use smaller ones", what);
}

static int64_t count_of(Run *run, const IrValue *value, const char *what)
{
    if (run->frame->slots.has_overflowed[value->id])
        refuse_sizes(run, what);
    return slot_int(&run->frame->slots, value);
}

static Value parameter_value(const Run *run, IrParameter parameter)
{
    const ProgramCall *call = run->call;
    switch (parameter.kind) {
    case PARAMETER_STRIDE:
        return (Value){.i = call->arguments[parameter.index].strides[parameter.dimension]};
    case PARAMETER_SCALAR: return call->arguments[parameter.index].scalar;
    case PARAMETER_SIZE: return (Value){.i = call->sizes[parameter.index]};
    default: return (Value){.i = run->program->device->info.processors};
    }
}

static inline void set_numbers(Run *run, const IrValues *parameters)
{
    ProgramFrame *frame = run->frame;
    list_each (it, parameters) {
        const IrValue *value = *it;
        Value given = parameter_value(run, value->parameter);
        // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): unused bytes are zero
        if (memcmp(&frame->given[value->id], &given, sizeof given) == 0)
            continue;
        frame->given[value->id] = given;
        value_store(slot_of(&frame->slots, value), value->type.scalar, given);
        frame->is_measured = false;
    }
}

static void set_tensors(ProgramFrame *frame, const ProgramArgument *arguments)
{
    list_each (it, &frame->program->tensors) {
        // A store would take the line from the workers, and a copy of the whole would wait for the
        // caller's store of one field to reach the cache.
        const Address *given = &arguments[(*it)->parameter.index].data;
        Address *slot = slot_address(&frame->slots, *it);
        if (slot->at != given->at)
            slot->at = given->at;
        if (slot->object != given->object)
            slot->object = given->object;
    }
}

static void set_parameters(Run *run)
{
    ProgramFrame *frame = run->frame;
    const ProgramCall *call = run->call;
    set_tensors(frame, call->arguments);
    set_numbers(run, &run->program->scalars);
    if (!call->layout || call->layout != frame->layout)
        set_numbers(run, &run->program->layout);
    frame->layout = call->layout;
}

static void carve_workspace(Run *run, const IrValue *value)
{
    const char *what = "bytes of workspace";
    bool lasts = value->count == IR_LASTING;
    if (!address_carve(lasts ? (Address){.at = (uintptr_t)run->frame->lasting}
                             : run->frame->workspace,
                       lasts ? &run->lasting_bytes : &run->used_bytes,
                       count_of(run, value->args.items[0], what), type_bytes(value->type),
                       slot_address(&run->frame->slots, value)))
        refuse_sizes(run, what);
}

static void refresh_tile_map(Run *run, const IrValue *value)
{
    const Slots *slots = &run->frame->slots;
    IrValue *const *args = value->args.items;
    TileLayout layout = {.base = address_pointer(*slot_address(slots, args[0])),
                         .rank = value->args.count / 3,
                         .element_bytes = type_bytes(value->type)};
    for (int d = 0; d < layout.rank; d++) {
        layout.extents[d] = slot_int(slots, args[3 * d + 1]);
        layout.stride_bytes[d] = slot_int(slots, args[3 * d + 2]);
        layout.boxes[d] = slot_int(slots, args[3 * d + 3]);
    }
    TileSlot *slot = slot_of(slots, value);
    if (memcmp(&slot->layout, &layout, sizeof layout) == 0)
        return;
    Device *device = run->program->device;
    slot->layout.rank = 0; // in case the encoding fails
    device->kind->encode_tile_map(run->job, device, &layout, &slot->map);
    slot->layout = layout;
}

static void run_launch(Run *run, const Step *step)
{
    int64_t blocks = count_of(run, step->value->args.items[0], "blocks");
    Device *device = run->program->device;
    if (blocks > device->kind->max_blocks)
        diag_abandon(run->job, STATUS_BAD_ARGUMENT, "size-overflow",
                     "these sizes need %lld blocks in one launch, and %s allows %lld; use larger "
                     "tiles",
                     (long long)blocks, device->name, (long long)device->kind->max_blocks);
    if (blocks <= 0 || run->is_rehearsal ||
        (step->value->launch.is_lasting && run->frame->is_filled))
        return;
    const Launch *launch = step->launch;
    list_each (map, &launch->tile_maps)
        refresh_tile_map(run, *map);
    void **arguments = run->frame->arguments + launch->first_argument;
    device->kind->launch(run->job, device, run->call->queue, &launch->entry, blocks, arguments);
    run->has_host_work |= run->launch_count == MAX_REPEATED_LAUNCHES;
    if (!run->has_host_work && !step->value->launch.is_lasting)
        run->frame->launches[run->launch_count++] =
            (DeviceLaunch){&launch->entry, blocks, arguments};
}

static uint64_t read_fault_word(Run *run)
{
    Device *device = run->program->device;
    if (run->watcher)
        return device->kind->read_watcher(run->job, device, run->call->queue, run->watcher);
    uint64_t word;
    device_download(run->job, device, run->call->queue, &word, run->frame->watch.fault_word,
                    sizeof word);
    return word;
}

static void check_faults(Run *run)
{
    uint64_t word = run->reads_faults && !run->is_rehearsal ? read_fault_word(run) : UINT64_MAX;
    if (word == UINT64_MAX)
        return;
    run->result.has_fault = true;
    run->result.fault_parameter = (int)(word >> FAULT_ELEMENT_BITS);
    run->result.fault_element = (int64_t)(word & ((UINT64_C(1) << FAULT_ELEMENT_BITS) - 1));
}

static void run_steps(Run *run, const Steps *steps);

static void run_loop(Run *run, const Step *step)
{
    const IrValue *loop = step->value;
    int64_t index = count_of(run, loop->args.items[0], "steps");
    int64_t end = count_of(run, loop->args.items[1], "steps");
    int64_t stride = count_of(run, loop->args.items[2], "steps");
    while (index < end && !run->result.has_fault) {
        value_store(slot_of(&run->frame->slots, loop), loop->type.scalar, (Value){.i = index});
        run->has_host_work = true;
        run_steps(run, &step->blocks[0]);
        if (__builtin_add_overflow(index, stride, &index))
            break;
    }
}

static void run_steps(Run *run, const Steps *steps)
{
    for (int i = 0; i < steps->count && !run->result.has_fault; i++) {
        const Step *step = &steps->items[i];
        const IrValue *value = step->value;
        switch (value->op) {
        case IR_FOR: run_loop(run, step); break;
        case IR_IF:
            run_steps(run, &step->blocks[!count_of(run, value->args.items[0], "elements")]);
            break;
        case IR_WORKSPACE: carve_workspace(run, value); break;
        case IR_GIVE_BACK:
            address_give_back(run->frame->workspace, &run->used_bytes, &run->most_bytes,
                              *slot_address(&run->frame->slots, value->args.items[0]));
            break;
        case IR_LAUNCH: run_launch(run, step); break;
        case IR_CHECK_FAULTS: check_faults(run); break;
        default:
            slot_compute(&run->frame->slots, value);
            run->has_host_work = true;
            break;
        }
    }
}

static void run_body(Run *run, bool is_rehearsal)
{
    run->is_rehearsal = is_rehearsal;
    bool holds_word = run->program->has_faults && !run->program->device->kind->take_watcher;
    run->used_bytes = holds_word ? DEVICE_ALIGN_BYTES : 0;
    run->lasting_bytes = 0;
    run->has_host_work = false;
    run_steps(run, &run->program->steps);
}

static void renew_lasting(Run *run)
{
    ProgramFrame *frame = run->frame;
    Device *device = run->program->device;
    frame->is_filled = false;
    frame->owns_workspace = device->kind->try_launches && !run->program->has_faults &&
                            frame->workspace_bytes && frame->workspace_bytes <= MAX_OWN_BYTES;
    size_t bytes = run->lasting_bytes + (frame->owns_workspace ? frame->workspace_bytes : 0);
    if (frame->lasting_bytes < bytes) {
        free(frame->lasting);
        frame->lasting = aligned_alloc(DEVICE_ALIGN_BYTES, round_up(bytes, DEVICE_ALIGN_BYTES));
        frame->lasting_bytes = frame->lasting ? bytes : 0;
        if (!frame->lasting)
            device_lacks_memory(run->job, device, "the kernel's tables", bytes);
    }
    if (frame->owns_workspace)
        frame->workspace.at = (uintptr_t)frame->lasting + run->lasting_bytes;
}

static bool may_wait(const Run *run)
{
    Device *device = run->program->device;
    if (!device->kind->is_recording)
        return true;
    if (!device->kind->is_recording(run->job, device, run->call->queue))
        return !run->call->never_waits;
    run->program->module->is_in_graph = true;
    return false;
}

static void take_workspace(Run *run)
{
    ProgramFrame *frame = run->frame;
    Device *device = run->program->device;
    Queue queue = run->call->queue;
    run->workspace = device->kind->take_workspace(run->job, device, queue, frame->workspace_bytes);
    if (!run->workspace)
        device_lacks_memory(run->job, device, "the kernel's workspace", frame->workspace_bytes);
    frame->workspace = device_locate(run->job, device, run->workspace, 0);
}

static void clear_fault_word(Run *run)
{
    Device *device = run->program->device;
    if (device->kind->take_watcher) {
        run->watcher =
            device->kind->take_watcher(run->job, device, run->call->queue, &run->frame->watch);
        return;
    }
    run->frame->watch.fault_word = run->frame->workspace;
    device->kind->fill(run->job, device, run->call->queue, run->workspace, 0xFF, sizeof(uint64_t));
}

static void run_call(Job *job, void *data)
{
    (void)job;
    Run *run = data;
    const Program *program = run->program;
    ProgramFrame *frame = run->frame;
    if (!frame->is_measured) {
        list_each (value, &program->shape_values)
            slot_compute(&frame->slots, *value);
        frame->workspace = (Address){0};
        run_body(run, true);
        frame->workspace_bytes =
            run->used_bytes > run->most_bytes ? run->used_bytes : run->most_bytes;
        renew_lasting(run);
        frame->is_measured = true;
    }

    run->reads_faults = may_wait(run) && program->has_faults;
    run->result.workspace_bytes = frame->workspace_bytes;
    if (frame->workspace_bytes && !frame->owns_workspace)
        take_workspace(run);
    if (run->reads_faults)
        clear_fault_word(run);
    else if (program->has_faults)
        frame->watch = (Watch){0};
    run_body(run, false);
    frame->is_filled |= !run->result.has_fault;
    if (!run->has_host_work && !run->workspace && program->device->kind->try_launches)
        frame->launch_count = run->launch_count;
}

// A call that may have to give something back, however it ends.
static void run_guarded(Run *run, bool is_plain)
{
    femode_t host_mode;
    if (!is_plain) {
        fegetmode(&host_mode);
        fesetmode(FE_DFL_MODE);
    }
    Status status = job_run(run->job, run_call, run);
    if (!is_plain)
        fesetmode(&host_mode);
    Device *device = run->program->device;
    if (run->workspace)
        device->kind->give_workspace(device, run->call->queue, run->workspace);
    if (run->watcher)
        device->kind->give_watcher(device, run->call->queue, run->watcher);
    job_forward(run->job, "", status);
}

ProgramResult program_run(Job *job, ProgramFrame *frame, const ProgramCall *call)
{
    Run run = {.job = job, .program = frame->program, .call = call, .frame = frame};
    frame->launch_count = 0;
    set_parameters(&run);

    // This thread computes too, and its owner may flush subnormals or round another way.
    bool is_plain = float_mode_is_plain();
    bool takes_nothing =
        !run.program->has_faults && (!frame->workspace_bytes || frame->owns_workspace);
    if (is_plain && frame->is_measured && takes_nothing)
        run_call(job, &run);
    else
        run_guarded(&run, is_plain);
    return run.result;
}

bool program_can_repeat(const ProgramFrame *frame)
{
    return frame->launch_count > 0;
}

bool program_repeat(ProgramFrame *frame, const ProgramArgument *arguments)
{
    if (!float_mode_is_plain())
        return false;
    if (arguments)
        set_tensors(frame, arguments);
    Device *device = frame->program->device;
    return device->kind->try_launches(device, frame->launches, frame->launch_count);
}
