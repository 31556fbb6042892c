// The order of the passes. A build does no more than it needs to describe the kernels and find the
// errors, since the rest is better done for one kernel and a known launch.

#include <llvm-c/BitWriter.h>

#include "clc/passes.h"

#define RUN(unit, passes) unit_run(unit, passes, COUNT_OF(passes))

static const Pass from_source[] = {{"front end", compile_source}};

static const Pass from_objects[] = {{"link", link_objects}};

static const Pass to_executable[] = {
    {"drop unused", drop_unused},     {"built-ins", link_builtins}, {"check", check_program},
    {"lower globals", lower_globals}, {"tidy", opt_tidy},           {"lower printf", lower_printf},
    {"describe", describe_kernels},
};

static const Pass to_cpu[] = {
    {"pick kernel", pick_kernel},
    {"choose cpu", host_choose},
    {"assume variant", opt_assume_variant},
    {"align locals", opt_align_locals},
    {"lower locals", lower_locals},
    {"lower arguments", lower_host_arguments},
    {"make groups", lower_host_groups},
    {"relax alignment", lower_host_alignment},
    {"generate", host_generate},
};

static const Pass to_ptx[] = {
    {"pick kernel", pick_kernel},
    {"choose gpu", ptx_choose},
    {"assume variant", opt_assume_variant},
    {"align locals", opt_align_locals},
    {"lower arguments", lower_ptx_arguments},
    {"inline", lower_ptx_calls},
    {"merge groups", opt_merge_groups},
    {"lower primitives", lower_ptx_primitives},
    {"registers", opt_ptx_registers},
    {"optimise", opt_ptx},
    {"loads in loops", opt_loads_in_loops},
    {"prefetch", opt_ptx_prefetch},
    {"addresses", opt_ptx_addresses},
    {"batch loads", opt_batch_loads},
    {"order wide loads", opt_order_wide_loads},
    {"occupancy", opt_ptx_occupancy},
    {"generate", ptx_generate},
};

static void make_program(Unit *unit)
{
    Job *job = unit->job;
    const ClcRequest *request = unit->request;
    unit->options = request->verb == CLC_LINK ? clc_parse_link_options(job, request->options)
                                              : clc_parse_compile_options(job, request->options);
    unit->program = (ClcProgram){.kind = request->verb == CLC_COMPILE    ? CLC_OBJECT
                                         : unit->options.creates_library ? CLC_LIBRARY
                                                                         : CLC_EXECUTABLE,
                                 .machine = request->target.machine,
                                 .flags = unit->options.flags};
    if (request->verb == CLC_LINK)
        RUN(unit, from_objects);
    else
        RUN(unit, from_source);
    if (unit->program.kind == CLC_EXECUTABLE)
        RUN(unit, to_executable);
    unit->program.bitcode = unit_take_buffer(unit, LLVMWriteBitcodeToMemoryBuffer(unit->module));
    unit->reply->result = clc_program_save(job, &unit->program);
}

static void make_code(Unit *unit)
{
    const ClcRequest *request = unit->request;
    Bytes binary = request->binaries.items[0];
    unit->program = *clc_program_load(unit->job, binary.data, binary.count);
    unit->kernel = &unit->program.kernels.items[request->kernel];
    unit->variant = &request->variant;
    if (unit->program.machine == CLC_CPU)
        RUN(unit, to_cpu);
    else
        RUN(unit, to_ptx);
}

void answer_request(Unit *unit)
{
    if (unit->request->verb == CLC_SPECIALISE)
        make_code(unit);
    else
        make_program(unit);
}
