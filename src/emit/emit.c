// Prints each launch's entry point around its body.

#include "emit/emit.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/diag.h"
#include "emit/printer.h"
#include "emit/ptx.h"

static bool shares_memory(const Entry *entry, const IrValue *buffer)
{
    list_each (other, &entry->arguments) {
        const IrValue *seen = (*other)->space == SPACE_TILE_MAP ? (*other)->args.items[0] : *other;
        if (*other != buffer && ir_buffer_root(seen) == ir_buffer_root(buffer) &&
            !(buffer->is_read_only && seen->is_read_only))
            return true;
    }
    return false;
}

// A GPU's compiler moves accesses through a restricted pointer across barriers, and reads a const
// one through the non-coherent cache, even ahead of the wait for the launch that writes it.
static bool is_restricted(const Printer *p, const Entry *entry, const IrValue *buffer)
{
    if (p->func->target->max_block_threads > 1 &&
        (!buffer->is_read_only || entry->launch->launch.overlaps))
        return false;
    return !shares_memory(entry, buffer);
}

const char *print_argument_type(Printer *p, const IrValue *argument)
{
    if (argument->space == SPACE_TILE_MAP)
        return job_format(p->job, "const __grid_constant__ %s ",
                          prelude_tile_map_type(&p->prelude));
    if (argument->space == SPACE_NONE)
        return job_format(p->job, "%s ", prelude_type(&p->prelude, argument->type));
    return job_format(p->job, "%s%s *", print_qualifiers(p, argument), print_type(p, argument));
}

// Where pointers name their address space, the host has only handles to buffers and cannot move
// one. A spatial stage gets whole buffers.
static bool takes_offset(const Printer *p, const IrValue *argument)
{
    return argument->space == SPACE_GLOBAL && p->dialect->spaces[SPACE_GLOBAL] &&
           !p->func->target->is_spatial;
}

static const char *watch_type(Printer *p)
{
    if (p->dialect->watch)
        return prelude_add(&p->prelude, "sx_watch ", p->dialect->watch);
    return job_format(p->job, "%su64 *", p->dialect->spaces[SPACE_GLOBAL] ?: "");
}

void print_parameters(Printer *p, const Entry *entry, const char *last)
{
    const char *separator = "\n    ";
    list_each (it, &entry->arguments) {
        bool restricts = (*it)->space == SPACE_GLOBAL && is_restricted(p, entry, *it);
        text_printf(&p->out, "%s%s%s%s", separator, print_argument_type(p, *it),
                    restricts ? "__restrict__ " : "", print_new_name(p, *it));
        if (takes_offset(p, *it))
            text_printf(&p->out, ", u64 %soffset", p->notes[(*it)->id].name);
        separator = ",\n    ";
    }
    if (entry->is_watched) {
        text_printf(&p->out, "%s%sfaults", separator, watch_type(p));
        separator = ",\n    ";
    }
    text_printf(&p->out, "%s%s)\n{\n", last ? separator : "", last ? last : "");
    list_each (it, &entry->arguments) {
        const char *name = p->notes[(*it)->id].name;
        if (takes_offset(p, *it))
            text_printf(&p->out, "    %s += %soffset / sizeof *%s;\n", name, name, name);
    }
}

static void print_body(Printer *p, const Entry *entry, int indent)
{
    p->indent = indent;
    print_block(p, entry->launch->blocks[0]);
}

static void print_guard(Printer *p, IrLaunch launch)
{
    if (launch.overlaps)
        text_printf(&p->out, "    %s();\n",
                    ptx_intrinsic(&p->prelude, p->func->target,
                                  &(IrValue){.intrinsic = INTRINSIC_AWAIT_LAUNCH}));
    text_printf(&p->out, "    if (%s(faults))\n        return;\n",
                print_routine(p, "has_fault", SCALAR_VOID));
}

void print_cuda_kernel(Printer *p, const Entry *entry)
{
    IrLaunch launch = entry->launch->launch;
    text_printf(&p->out, "\nSX_KERNEL void __launch_bounds__(%d", launch.threads);
    if (launch.min_resident)
        text_printf(&p->out, ", %d", launch.min_resident);
    text_printf(&p->out, ")");
    const char *guard_begin = p->guard ? job_format(p->job, "#if %s\n", p->guard) : "";
    const char *guard_end = p->guard ? "#endif\n" : "";
    if (launch.cluster)
        text_printf(&p->out, "\n%s__cluster_dims__(%d)\n%s", guard_begin, launch.cluster,
                    guard_end);
    text_printf(&p->out, " %s(", entry->symbol);
    print_parameters(p, entry, NULL);
    text_printf(&p->out, "%s", guard_begin);
    if (launch.is_guarded)
        print_guard(p, launch);
    print_body(p, entry, 1);
    if (entry->is_watched && !launch.is_guarded)
        text_printf(&p->out, "    %s(faults);\n", print_routine(p, "end_check", SCALAR_VOID));
    text_printf(&p->out, "%s}\n", guard_end);
}

void print_opencl_kernel(Printer *p, const Entry *entry)
{
    const IrBlock *body = entry->launch->blocks[0];
    int lanes = p->func->target->warp_lanes;
    if (lanes > 1 && (ir_block_holds(body, IR_SHUFFLE) || ir_block_holds(body, IR_INTRINSIC) ||
                      ir_block_holds(body, IR_CONCURRENT)))
        text_printf(&p->out,
                    "\n#ifdef cl_intel_subgroups\n"
                    "__attribute__((intel_reqd_sub_group_size(%d)))\n#endif",
                    lanes);
    // PoCL 3.1 runs a loop that it has vectorised between barriers even in threads that skip it.
    bool needs_care = lanes == 1 && ir_block_holds(body, IR_BARRIER);
    p->loop_pragma = needs_care ? "#pragma clang loop vectorize(disable)" : NULL;
    text_printf(&p->out, "\nkernel __attribute__((reqd_work_group_size(%d, 1, 1))) void %s(",
                entry->launch->launch.threads, entry->symbol);
    print_parameters(p, entry, NULL);
    print_body(p, entry, 1);
    text_printf(&p->out, "}\n");
}

// The blocks are a function of their own, since compilers heed `restrict` only on parameters.
void print_block_loop(Printer *p, const Entry *entry)
{
    const char *range = "i64 first, i64 end, i64 block_count";
    text_printf(&p->out, "\nstatic void %s_blocks(", entry->symbol);
    print_parameters(p, entry, range);
    text_printf(&p->out, "    for (i64 block_id = first; block_id < end; block_id++) {\n");
    print_body(p, entry, 2);
    text_printf(&p->out, "    }\n}\n\nvoid %s(void *const *arguments, %s)\n{\n    %s_blocks(\n",
                entry->symbol, range, entry->symbol);
    for (int i = 0; i < entry->arguments.count + entry->is_watched; i++)
        text_printf(&p->out, "        *(%s*)arguments[%d],\n",
                    i < entry->arguments.count ? print_argument_type(p, entry->arguments.items[i])
                                               : "u64 *",
                    i);
    text_printf(&p->out, "        first, end, block_count);\n}\n");
}

static void check_type(const Printer *p, const IrValue *value)
{
    const Target *target = p->func->target;
    if (target->lacks_f64 && scalar_real(value->type.scalar) == SCALAR_F64)
        diag_abandon(p->job, STATUS_BAD_SPEC, "no-f64",
                     "kernel '%s' needs f64, which this %s device lacks; use f32 or another device",
                     p->func->name, target->name);
}

void print_note_uses(Printer *p, const IrValue *user)
{
    list_each (arg, &user->args) {
        p->notes[(*arg)->id].use_count++;
        p->notes[(*arg)->id].user = user;
    }
}

Entry print_entry_of(const Printer *p, const IrValue *launch)
{
    return (Entry){
        .launch = launch,
        .symbol = ir_launch_symbol(p->func, launch),
        .arguments = ir_launch_arguments(p->func, launch),
        .is_watched = ir_launch_is_watched(launch),
    };
}

static void print_launch(Printer *p, const IrValue *launch)
{
    p->names = (Map){0};
    p->shared_bytes = 0;
    ir_each_within (value, launch->blocks[0]) {
        check_type(p, value);
        print_note_uses(p, value);
    }
    Entry entry = print_entry_of(p, launch);
    list_each (argument, &entry.arguments)
        check_type(p, *argument);
    p->dialect->print_entry(p, &entry);
}

Printer printer_new(const IrFunc *func)
{
    Printer p = {
        .job = func->job, .func = func, .prelude = prelude_new(func), .out = text_new(func->job)};
    p.dialect = p.prelude.dialect;
    return p;
}

void print_launches(Printer *p, const IrFunc *func)
{
    p->func = func;
    p->notes = job_array(p->job, Notes, func->value_count);
    bool is_shared = func->target->is_spatial || func->is_host_part;
    IrValues launches = ir_launches(func);
    list_each (launch, &launches)
        if (!is_shared ||
            func->target->is_spatial == ir_block_holds((*launch)->blocks[0], IR_STAGE))
            print_launch(p, *launch);
}

static const char *print_whole(const IrFunc *func)
{
    Printer p = printer_new(func);
    print_launches(&p, func);
    if (func->target->is_standalone)
        print_host(&p, p.dialect->host);
    if (p.dialect->has_namespaces)
        text_printf(&p.out, "\n} // namespace\n");
    text_append(&p.prelude.text, text_string(&p.out), p.out.length);
    return p.prelude.text.chars;
}

const IrFunc *emit_host_part(const IrFunc *func)
{
    IrFunc *part = job_copy(func->job, func, sizeof *func);
    part->target = target_find("cpu", NULL);
    part->is_host_part = true;
    return part;
}

// Up to the line that closes its `#ifdef`.
static const char *print_design(const IrFunc *func)
{
    const char *source = print_whole(func);
    const char *mark = job_format(func->job, "sx_design_%016" PRIx64,
                                  (uint64_t)XXH3_64bits(source, strlen(source)));
    return job_format(
        func->job,
        "// %s\n#ifdef __OPENCL_VERSION__\n\n%s\n"
        "// Tells the runtime which design a bitstream holds.\n"
        "__attribute__((max_global_work_dim(0)))\nkernel void %s(i32 unused)\n{\n}\n\n",
        mark, source, mark);
}

const char *emit_design(const IrFunc *func)
{
    return job_format(func->job, "%s#endif\n", print_design(func));
}

const char *emit_source(const IrFunc *func)
{
    if (!func->target->is_spatial)
        return print_whole(func);
    return job_format(func->job, "%s#else // The host's part, in C.\n\n%s\n#endif\n",
                      print_design(func), print_whole(emit_host_part(func)));
}

const char *emit_design_symbol(Job *job, const char *source)
{
    const char *symbol = source + strlen("// ");
    return job_format(job, "%.*s", (int)strcspn(symbol, "\n"), symbol);
}
