// DPC++ with Intel's explicit SIMD extension. A warp is one work-item, whose vectors hold its
// lanes, and the source has a host function that takes a queue.

#include "emit/emit.h"
#include "emit/lanes.h"

static const Routine routines[] = {
    {"barrier", FOR(VOID), "void", "void", "esimd::barrier();"},
    // A compute unit is one vector engine, and a core has eight or more.
    {"processors", FOR(VOID), "i64", "sx_call *call",
     "const auto device = call->queue.get_device();\n"
     "return (device.get_info<sycl::info::device::max_compute_units>() + 7) / 8;"},
    {"workspace", FOR(VOID), "void *", "sx_call *call, i64 count, i64 bytes",
     "if (count > INT64_MAX / bytes)\n"
     "    return nullptr;\n"
     "call->workspace.push_back(nullptr);\n"
     "const size_t size = count > 0 ? count * bytes : 1;\n"
     "return call->workspace.back() = sycl::aligned_alloc_device(256, size, call->queue);"},
    {"watch", FOR(VOID), "u64 *", "sx_call *call",
     "call->workspace.push_back(nullptr);\n"
     "call->workspace.back() = call->faults = sycl::malloc_device<u64>(1, call->queue);\n"
     "if (call->faults)\n"
     "    call->last = call->queue.memset(call->faults, 0xff, sizeof(u64), call->last);\n"
     "return call->faults;"},
    {"has_fault", FOR(VOID), "bool", "sx_call *call",
     "u64 word = UINT64_MAX;\n"
     "if (call->faults)\n"
     "    call->queue.memcpy(&word, call->faults, sizeof word, call->last).wait_and_throw();\n"
     "return word != UINT64_MAX;"},
    {"finish", FOR(VOID), "sx_status", "sx_call *call, sx_status status",
     "call->last.wait_and_throw();\n"
     "return status;"},
    {0},
};

static int warp_count(const Printer *p, const Entry *entry)
{
    int lanes = p->func->target->warp_lanes;
    return (entry->launch->launch.threads + lanes - 1) / lanes;
}

static void print_kernel(Printer *p, const Entry *entry)
{
    esimd_part(&p->prelude, "mask");
    text_printf(&p->out, "\nclass %s_kernel;\nSX_DEVICE void %s(", entry->symbol, entry->symbol);
    print_parameters(p, entry, "i32 block_id, i32 block_count, i32 warp_id");
    int shared_bytes = ir_launch_shared_bytes(entry->launch);
    if (shared_bytes)
        text_printf(&p->out, "    esimd::slm_init<%d>();\n", shared_bytes);
    lanes_print(p, entry->launch);
    text_printf(&p->out, "}\n");
}

static const char *ask(Printer *p, const char *routine, const char *more)
{
    return job_format(p->job, "%s(&call%s%s)", print_routine(p, routine, SCALAR_VOID),
                      *more ? ", " : "", more);
}

static const char *processors(Printer *p)
{
    return ask(p, "processors", "");
}

static const char *leave(Printer *p, const char *status, const char *why)
{
    (void)why;
    return ask(p, "finish", status);
}

static void print_workspace(Printer *p, const IrValue *buffer)
{
    const char *type = print_type(p, buffer), *name = print_new_name(p, buffer);
    const char *size =
        job_format(p->job, "%s, sizeof *%s", print_use(p, buffer->args.items[0]).text, name);
    print_line(p, "%s *const %s = (%s *)%s;", type, name, type, ask(p, "workspace", size));
    print_leave_if(p, job_format(p->job, "!%s", name), "SX_LACKS_MEMORY", NULL);
}

// Each launch waits for the one before, so the queue need not be in order.
static void print_start(Printer *p, const Entry *entry, const char *blocks, const char *arguments)
{
    int warps = warp_count(p, entry);
    print_line(p, "call.last = queue.parallel_for<%s_kernel>(", entry->symbol);
    print_line(p, "    sycl::nd_range<1>(size_t(%s) * %d, %d), call.last,", blocks, warps, warps);
    print_line(p, "    [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {");
    print_line(p, "        SX_RUN(%s(%s", entry->symbol, arguments);
    print_line(p,
               "            item.get_group(0), item.get_group_range(0), item.get_local_id(0)));");
    print_line(p, "    });");
}

static void print_launch(Printer *p, const IrValue *launch)
{
    Entry entry = print_entry_of(p, launch);
    Text arguments = text_new(p->job);
    list_each (it, &entry.arguments)
        text_printf(&arguments, "%s, ", print_use(p, *it).text);
    text_printf(&arguments, "%s", entry.is_watched ? "faults, " : "");
    const IrValue *blocks = launch->args.items[0];
    print_line(p, "if (%s > 0)", print_operand(p, blocks, BINDS_AS_SUM));
    p->indent++;
    print_start(p, &entry, print_use(p, blocks).text, arguments.chars);
    p->indent--;
}

static void print_statement(Printer *p, const IrValue *value)
{
    switch (value->op) {
    case IR_WORKSPACE: print_workspace(p, value); break;
    case IR_LAUNCH: print_launch(p, value); break;
    case IR_VIEW: print_view(p, value); break;
    case IR_CHECK_FAULTS:
        print_leave_if(p, ask(p, "has_fault", ""), "SX_OUT_OF_RANGE", NULL);
        break;
    default:
        print_line(p, "%s%s *const %s = %s;", print_qualifiers(p, value), print_type(p, value),
                   print_new_name(p, value), print_definition(p, value).text);
        break;
    }
}

static const char CALL_TYPE[] =
    "struct sx_call {\n"
    "    sycl::queue &queue;\n"
    "    sycl::event last{};\n"
    "    std::vector<void *> workspace{};\n"
    "    u64 *faults = nullptr;\n"
    "    explicit sx_call(sycl::queue &queue) : queue(queue)\n"
    "    {\n"
    "#if SX_HOST_ONLY\n"
    "        if (!queue.is_host())\n"
    "            throw std::runtime_error(\"a GPU needs DPC++ 2024 or later\");\n"
    "#endif\n"
    "    }\n"
    "    ~sx_call()\n"
    "    {\n"
    "        last.wait();\n"
    "        for (void *memory : workspace)\n"
    "            sycl::free(memory, queue);\n"
    "    }\n"
    "};\n";

static void print_opening(Printer *p, const IrValues *parameters)
{
    prelude_add(&p->prelude, "sx_status", emit_statuses);
    prelude_add(&p->prelude, "sx_call", CALL_TYPE);
    text_printf(
        &p->out,
        "\n// Tensors are in the device's memory and row-major, and no output overlaps another.\n"
        "sx_status run(\n    sycl::queue &queue");
    list_each (it, parameters) {
        bool is_buffer = (*it)->space != SPACE_NONE;
        text_printf(&p->out, ",\n    %s%s %s%s", print_qualifiers(p, *it),
                    is_buffer ? print_type(p, *it) : prelude_type(&p->prelude, (*it)->type),
                    is_buffer ? "*" : "", print_new_name(p, *it));
    }
    text_printf(&p->out, ")\n{\n");
    print_line(p, "sx_call call{queue};");
    list_each (it, parameters)
        if ((*it)->parameter.kind == PARAMETER_SIZE)
            print_leave_if(p, job_format(p->job, "%s < 0", p->notes[(*it)->id].name),
                           "SX_BAD_SIZES", NULL);
    if (ir_block_holds(&p->func->body, IR_FAULT)) {
        print_line(p, "u64 *const faults = %s;", ask(p, "watch", ""));
        print_leave_if(p, "!faults", "SX_LACKS_MEMORY", NULL);
    }
}

static const HostSyntax host = {print_opening, print_statement, processors, leave};

const Dialect dialect_esimd = {
    .heading = "// Build with icpx -fsycl -fp-model=precise.\n"
               "#include <cmath>\n"
               "#include <limits>\n"
               "#include <stdexcept>\n"
               "#include <vector>\n"
               "#if __has_include(<sycl/sycl.hpp>)\n"
               "#include <sycl/sycl.hpp>\n"
               "#else\n"
               "#include <CL/sycl.hpp>\n"
               "#endif\n"
               "#include <sycl/ext/intel/esimd.hpp>\n\n"
               "// An older compiler serves only for the host device, which newer ones lack.\n"
               "#define SX_HOST_ONLY (__SYCL_COMPILER_VERSION < 20240000)\n"
               "#define SX_ON_GPU (__SYCL_DEVICE_ONLY__ && !SX_HOST_ONLY)\n"
               "#if __SYCL_DEVICE_ONLY__ && SX_HOST_ONLY\n"
               "#define SX_RUN(...) if (false) __VA_ARGS__\n"
               "#else\n"
               "#define SX_RUN(...) __VA_ARGS__\n"
               "#endif\n",
    .strict_heading =
        "// Add -ffp-contract=off, and give the same to the GPU's compiler with -Xs.\n",
    .inline_function = "static inline __attribute__((always_inline))",
    .unroll = "#pragma unroll",
    .long_type = "long",
    .long_suffix = "l",
    .single_suffix = "f",
    .prefers_32_bits = true,
    .has_namespaces = true,
    .routines = routines,
    .print_entry = print_kernel,
    .host = &host,
};
