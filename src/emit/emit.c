// Prints each launch's entry point around its body.

#include "emit/emit.h"

#include "emit/printer.h"

typedef struct {
    const IrValue *launch;
    const char *symbol;
    IrValues arguments;
    bool has_faults;
} Entry;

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
    if (p->dialect->has_grid && (!buffer->is_read_only || entry->launch->launch.overlaps))
        return false;
    return !shares_memory(entry, buffer);
}

static const char *argument_type(Printer *p, const IrValue *argument)
{
    if (argument->space == SPACE_TILE_MAP)
        return job_format(p->job, "const __grid_constant__ %s ",
                          prelude_tile_map_type(&p->prelude));
    if (argument->space == SPACE_NONE)
        return job_format(p->job, "%s ", prelude_type(&p->prelude, argument->type));
    return job_format(p->job, "%s%s *", argument->is_read_only ? "const " : "",
                      print_type(p, argument));
}

// `last` is the text of the parameters that follow the launch's own, or NULL.
static void print_parameters(Printer *p, const Entry *entry, const char *last)
{
    const char *separator = "\n    ";
    list_each (it, &entry->arguments) {
        bool restricts = (*it)->space == SPACE_GLOBAL && is_restricted(p, entry, *it);
        text_printf(&p->out, "%s%s%s%s", separator, argument_type(p, *it),
                    restricts ? "__restrict__ " : "", print_new_name(p, *it));
        separator = ",\n    ";
    }
    if (entry->has_faults) {
        text_printf(&p->out, "%su64 *faults", separator);
        separator = ",\n    ";
    }
    text_printf(&p->out, "%s%s)\n{\n", last ? separator : "", last ? last : "");
}

static void print_body(Printer *p, const Entry *entry, int indent)
{
    p->indent = indent;
    print_block(p, entry->launch->blocks[0]);
}

static void print_kernel(Printer *p, const Entry *entry)
{
    IrLaunch launch = entry->launch->launch;
    text_printf(&p->out, "\nSX_KERNEL void __launch_bounds__(%d", launch.threads);
    if (launch.min_resident)
        text_printf(&p->out, ", %d", launch.min_resident);
    text_printf(&p->out, ") %s(", entry->symbol);
    print_parameters(p, entry, NULL);
    print_body(p, entry, 1);
    text_printf(&p->out, "}\n");
}

// The blocks are a function of their own, since compilers heed `restrict` only on parameters.
static void print_block_loop(Printer *p, const Entry *entry)
{
    const char *range = "i64 first, i64 end, i64 block_count";
    text_printf(&p->out, "\nstatic void %s_blocks(", entry->symbol);
    print_parameters(p, entry, range);
    text_printf(&p->out, "    for (i64 block_id = first; block_id < end; block_id++) {\n");
    print_body(p, entry, 2);
    text_printf(&p->out, "    }\n}\n\nvoid %s(void *const *arguments, %s)\n{\n    %s_blocks(\n",
                entry->symbol, range, entry->symbol);
    for (int i = 0; i < entry->arguments.count + entry->has_faults; i++)
        text_printf(
            &p->out, "        *(%s*)arguments[%d],\n",
            i < entry->arguments.count ? argument_type(p, entry->arguments.items[i]) : "u64 *", i);
    text_printf(&p->out, "        first, end, block_count);\n}\n");
}

static void print_launch(Printer *p, const IrValue *launch)
{
    p->names = (Map){0};
    p->shared_bytes = 0;
    ir_each_within (value, launch->blocks[0]) {
        list_each (arg, &value->args) {
            p->notes[(*arg)->id].use_count++;
            p->notes[(*arg)->id].user = value;
        }
    }
    Entry entry = {
        .launch = launch,
        .symbol = ir_launch_symbol(p->func, launch),
        .arguments = ir_launch_arguments(p->func, launch),
        .has_faults = ir_block_holds(launch->blocks[0], IR_FAULT),
    };
    if (p->dialect->has_grid)
        print_kernel(p, &entry);
    else
        print_block_loop(p, &entry);
}

const char *emit_source(const IrFunc *func)
{
    Job *job = func->job;
    Printer p = {
        .job = job,
        .func = func,
        .prelude = prelude_new(job, func->target),
        .out = text_new(job),
        .notes = job_array(job, Notes, func->value_count),
    };
    p.dialect = p.prelude.dialect;
    IrValues launches = ir_launches(func);
    list_each (launch, &launches)
        print_launch(&p, *launch);
    text_append(&p.prelude.text, text_string(&p.out), p.out.length);
    return p.prelude.text.chars;
}
