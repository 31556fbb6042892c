// An FPGA board, or Intel's emulator of one, beside the host's cpu. Tensors are in the host's
// memory, and launches without stages run there. The board sees only the workspace that those
// serialize.

#include "base/diag.h"
#include "device/opencl.h"
#include "emit/emit.h"

typedef struct {
    OpenclDevice board; // its lock is held for a whole launch
    FpgaBoard work;
    Device *host;
    bool is_emulator;
    char *bitstream_path; // NULL if designs are built from source
} FpgaDevice;

typedef struct {
    const DeviceModule *on_host;
    void *program;
} Design;

static OpenclFinds find_boards(Job *job, OpenclApi *cl)
{
    OpenclFinds all = opencl_find(job, cl), boards = {0};
    list_each (found, &all) {
        DeviceInfo *info = &found->info;
        if (found->type != CL_DEVICE_TYPE_ACCELERATOR || !strstr(info->description, "FPGA"))
            continue;
        info->ordinal = boards.count;
        info->name = job_format(job, "fpga:%d", boards.count);
        info->target = target_find("fpga", NULL);
        info->is_host = true;
        list_push(job, &boards, *found);
    }
    return boards;
}

static void fpga_list(Job *job, DeviceInfos *infos)
{
    OpenclApi cl;
    OpenclFinds boards = find_boards(job, &cl);
    list_each (found, &boards)
        list_push(job, infos, found->info);
}

static void fpga_close(Device *base)
{
    FpgaDevice *device = (FpgaDevice *)base;
    device_close(device->host);
    free(device->bitstream_path);
    opencl_kind.close(base);
}

static void open_host(Job *job, void *device)
{
    ((FpgaDevice *)device)->host = cpu_kind.open(job, 0);
}

static Device *fpga_open(Job *job, int ordinal)
{
    OpenclApi cl;
    OpenclFinds boards = find_boards(job, &cl);
    if (ordinal >= boards.count)
        diag_abandon(job, STATUS_DEVICE, "no-device",
                     "there is no fpga:%d; it needs a board's OpenCL driver, or Intel's FPGA "
                     "emulator (see docs/fpga.md)",
                     ordinal);
    Device *base =
        opencl_open_found(job, &fpga_kind, sizeof(FpgaDevice), &cl, &boards.items[ordinal]);
    FpgaDevice *device = (FpgaDevice *)base;
    device->work =
        (FpgaBoard){&device->board.cl, device->board.context, device->board.handle, false};
    device->is_emulator = strstr(base->description, "Emulation");
    Status status = job_run(job, open_host, base);
    if (status != STATUS_OK) {
        fpga_close(base);
        job_abandon(job, status);
    }
    return base;
}

Device *fpga_open_with(Job *job, int ordinal, const char *bitstream_path)
{
    FpgaDevice *device = (FpgaDevice *)fpga_open(job, ordinal);
    device->bitstream_path = strdup(bitstream_path);
    if (device->bitstream_path)
        return &device->board.device;
    fpga_close(&device->board.device);
    job_out_of_memory(job);
}

// Memory and time are the host's.

static Device *host_of(const Device *device)
{
    return ((const FpgaDevice *)device)->host;
}

static void *fpga_alloc(Job *job, Device *device, size_t bytes)
{
    return cpu_kind.alloc(job, host_of(device), bytes);
}

static void fpga_free(Device *device, void *memory)
{
    cpu_kind.free(host_of(device), memory);
}

static void *fpga_take_workspace(Job *job, Device *device, Queue queue, size_t bytes)
{
    return cpu_kind.take_workspace(job, host_of(device), queue, bytes);
}

static void fpga_give_workspace(Device *device, Queue queue, void *memory)
{
    cpu_kind.give_workspace(host_of(device), queue, memory);
}

static void fpga_fill(Job *job, Device *device, Queue queue, void *to, uint8_t byte, size_t bytes)
{
    cpu_kind.fill(job, host_of(device), queue, to, byte, bytes);
}

static void fpga_upload(Job *job, Device *device, Queue queue, void *to, const void *from,
                        size_t bytes)
{
    cpu_kind.upload(job, host_of(device), queue, to, from, bytes);
}

static void fpga_download(Job *job, Device *device, Queue queue, void *to, Address from,
                          size_t bytes)
{
    cpu_kind.download(job, host_of(device), queue, to, from, bytes);
}

static void fpga_finish(Job *job, Device *device, Queue queue)
{
    cpu_kind.finish(job, host_of(device), queue);
}

static double fpga_time(Job *job, Device *device, Queue queue, void (*work)(Job *job, void *data),
                        void *data)
{
    return cpu_kind.time(job, host_of(device), queue, work, data);
}

// Designs

static Compiler fpga_compiler(Job *job, const Device *device, const Target *target, MathMode math)
{
    if (!device)
        diag_abandon(job, STATUS_DEVICE, "no-compiler",
                     "only synthesis can report on an FPGA design; `systolix explain` models it");
    Compiler compiler = opencl_compiler(job, device, target, math);
    compiler_add_words(job, &compiler, "-DSX_EMULATOR");
    // The emulator refuses a binary that it built for another kind of processor.
    compiler.identity =
        job_format(job, "%s %s", compiler.identity, getenv(FPGA_EMULATED_CPU) ?: "");
    return compiler;
}

typedef struct {
    FpgaDevice *device;
    void *program;
} Loading;

static void program_board(Job *job, void *data)
{
    Loading *loading = data;
    Bytes bitstream = file_read(job, loading->device->bitstream_path, SIZE_MAX);
    loading->program = opencl_load(job, &loading->device->board.device, &(Compiler){0}, bitstream);
}

static void *load_bitstream(Job *job, FpgaDevice *device, const char *source)
{
    OpenclDevice *board = &device->board;
    Loading loading = {.device = device};
    Status status = job_run(job, program_board, &loading);
    if (status != STATUS_OK) {
        diag_help(job, "%s must be a bitstream for this board", device->bitstream_path);
        job_abandon(job, status);
    }
    void *program = loading.program;
    int error;
    void *mark = board->cl.clCreateKernel(program, emit_design_symbol(job, source), &error);
    if (error)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "bitstream-mismatch",
                     "%s holds another design than this call needs; pass the schedule that it was "
                     "built with (`systolix explain` prints it), the same -D and the same --math",
                     device->bitstream_path);
    board->cl.clReleaseKernel(mark);
    return program;
}

static void *fpga_build(Job *job, Device *base, const Target *target, MathMode math,
                        const char *source)
{
    FpgaDevice *device = (FpgaDevice *)base;
    if (!device->bitstream_path && !device->is_emulator)
        diag_abandon(
            job, STATUS_DEVICE, "no-bitstream",
            "%s cannot build from source; synthesize what `systolix emit` prints, and name "
            "the device fpga:FILE.aocx",
            base->name);
    Design *design = job_make(
        job, Design,
        .on_host = device_load(job, device->host, device->host->info.target, math, source));
    design->program = device->bitstream_path ? load_bitstream(job, device, source)
                                             : device_build(job, base, target, math, source);
    return design;
}

// The job releases the program.
static void fpga_unload(Device *device, void *module)
{
    (void)device, (void)module;
}

typedef struct {
    const FpgaDevice *device;
    const FpgaCircuit *circuit; // NULL for a launch that runs on the host
    FpgaPort *ports;
    void *host_function;
} FpgaEntry;

static void close_ports(void *resource)
{
    const FpgaEntry *fpga = resource;
    fpga_close_ports(&fpga->device->work, fpga->circuit, fpga->ports);
}

static void *fpga_find_entry(Job *job, const DeviceModule *module, const DeviceEntry *entry)
{
    const FpgaDevice *device = (FpgaDevice *)module->device;
    const Design *design = module->handle;
    FpgaEntry *fpga = job_make(job, FpgaEntry, device, .circuit = entry_circuit(job, entry));
    if (!fpga->circuit) {
        fpga->host_function = cpu_kind.find_entry(job, design->on_host, entry);
        return fpga;
    }
    fpga->ports = job_array(job, FpgaPort, (size_t)fpga->circuit->stage_count);
    job_defer(job, close_ports, fpga);
    opencl_check(job, &device->board, "starting a stage",
                 fpga_open_ports(&device->work, design->program, fpga->circuit, fpga->ports));
    return fpga;
}

static _Noreturn void report_stall(Job *job, const FpgaEntry *fpga, int seconds)
{
    Text names = text_new(job);
    for (int i = 0; i < fpga->circuit->stage_count; i++)
        if (fpga->ports[i].event)
            text_printf(&names, "%s%s", names.length ? ", " : "", fpga->circuit->stages[i].name);
    diag_error(job, NO_LOC, "stall", "%s has stalled: after %d s, these stages have not ended: %s",
               fpga->device->board.device.name, seconds, text_string(&names));
    diag_help(job, "if the work is only slow, set SYSTOLIX_STALL_SECONDS higher");
    job_abandon(job, STATUS_DEVICE);
}

static void run_on_board(Job *job, FpgaDevice *device, const FpgaEntry *fpga, void **arguments)
{
    int seconds = fpga_stall_seconds();
    if (!seconds)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "bad-setting",
                     "SYSTOLIX_STALL_SECONDS must be a whole number from 1 up, not '%s'",
                     getenv("SYSTOLIX_STALL_SECONDS"));
    pthread_mutex_lock(&device->board.lock);
    bool had_stalled = device->work.has_stalled;
    int error = had_stalled ? 0
                            : fpga_run_circuit(&device->work, fpga->circuit, fpga->ports, arguments,
                                               seconds);
    pthread_mutex_unlock(&device->board.lock);
    if (had_stalled)
        diag_abandon(job, STATUS_DEVICE, "stall",
                     "%s still holds the stages of a call that failed; start the program again",
                     device->board.device.name);
    if (error == FPGA_STALLED)
        report_stall(job, fpga, seconds);
    opencl_check(job, &device->board, "a launch", error);
}

static void fpga_launch(Job *job, Device *base, Queue queue, const DeviceEntry *entry,
                        int64_t blocks, void **arguments)
{
    const FpgaEntry *fpga = entry->handle;
    if (fpga->circuit) {
        run_on_board(job, (FpgaDevice *)base, fpga, arguments);
        return;
    }
    DeviceEntry on_host = *entry;
    on_host.handle = fpga->host_function;
    cpu_kind.launch(job, host_of(base), queue, &on_host, blocks, arguments);
}

const DeviceKind fpga_kind = {
    .name = "fpga",
    .max_blocks = INT64_MAX,
    .list = fpga_list,
    .open = fpga_open,
    .close = fpga_close,
    .alloc = fpga_alloc,
    .free = fpga_free,
    .take_workspace = fpga_take_workspace,
    .give_workspace = fpga_give_workspace,
    .fill = fpga_fill,
    .upload = fpga_upload,
    .download = fpga_download,
    .finish = fpga_finish,
    .time = fpga_time,
    .compiler = fpga_compiler,
    .load = opencl_load,
    .build = fpga_build,
    .unload = fpga_unload,
    .find_entry = fpga_find_entry,
    .launch = fpga_launch,
};
