// Prints a spatial launch in Intel's OpenCL C for FPGAs: a channel for each bundle, and a kernel of
// one work-item for each stage.

#include <inttypes.h>

#include "emit/printer.h"

// The emulator's compiler takes minutes over a long shift register that it has to unroll.
enum { MAX_EMULATED_UNROLL = 16 };

static const char *channel_name(const Printer *p, const Bundle *bundle)
{
    const IrValue *send = bundle->sends.items[0];
    return job_format(p->job, "sx_%d_%d_%s", (int)send->parent->launch->count, bundle->number,
                      ir_identifier(p->job, send->args.items[0]->name));
}

// A token has an array for each run of channels of one type. Returns where the run ends.
static int end_of_run(const Bundle *bundle, int first)
{
    IrValue *const *receives = bundle->receives.items;
    int end = first + 1;
    while (end < bundle->receives.count && type_equal(receives[end]->type, receives[first]->type))
        end++;
    return end;
}

static void print_channel(Printer *p, const Bundle *bundle)
{
    const char *name = channel_name(p, bundle);
    text_printf(&p->out, "\ntypedef struct {");
    for (int first = 0, run = 0, end; first < bundle->receives.count; first = end, run++) {
        end = end_of_run(bundle, first);
        text_printf(&p->out, " %s at%d[%d];",
                    prelude_type(&p->prelude, bundle->receives.items[first]->type), run,
                    end - first);
    }
    text_printf(&p->out, " } %s_token;\nchannel %s_token %s __attribute__((depth(%" PRId64 ")));\n",
                name, name, name, bundle->depth);
}

// Gives each of a bundle's sends, or receives, its member of a token for a name.
static void name_members(Printer *p, const Bundle *bundle, const IrValues *transfers,
                         const char *token)
{
    for (int first = 0, run = 0, end; first < transfers->count; first = end, run++) {
        end = end_of_run(bundle, first);
        for (int i = first; i < end; i++)
            p->notes[transfers->items[i]->id].name =
                job_format(p->job, "%s.at%d[%d]", token, run, i - first);
    }
}

void print_transfer(Printer *p, const IrValue *transfer)
{
    const Bundle *bundle = map_get(&p->wiring.by_transfer, transfer);
    const char *channel = channel_name(p, bundle);
    const char *token = job_format(p->job, "token%d", bundle->number);
    if (transfer == bundle->receives.items[0]) {
        print_line(p, "const %s_token %s = read_channel_intel(%s);", channel, token, channel);
        name_members(p, bundle, &bundle->receives, token);
    }
    if (transfer == bundle->sends.items[0]) {
        print_line(p, "%s_token %s;", channel, token);
        name_members(p, bundle, &bundle->sends, token);
    }
    if (transfer->op == IR_SEND)
        print_line(p, "%s = %s;", p->notes[transfer->id].name,
                   print_use(p, transfer->args.items[1]).text);
    if (transfer == list_last(&bundle->sends))
        print_line(p, "write_channel_intel(%s, %s);", channel, token);
}

static bool holds_pipelined_loop(const IrBlock *block)
{
    ir_each_within (value, block)
        if (value->op == IR_WHILE || (value->op == IR_FOR && !value->count))
            return true;
    return false;
}

// Each claim names its memory, so that it says nothing about registers.
static void print_independence(Printer *p, const IrValue *loop)
{
    const IrBlock *body = loop->blocks[0];
    bool is_bounded = loop->safe_distance != IR_INDEPENDENT;
    if (!loop->safe_distance || (is_bounded && holds_pipelined_loop(body)))
        return;
    Map claimed = {0};
    ir_each_within (value, body) {
        const IrValue *memory = value->op == IR_STORE ? value->args.items[0] : NULL;
        if (!memory || memory->space == SPACE_PRIVATE || map_get(&claimed, memory))
            continue;
        map_put(p->job, &claimed, memory, memory);
        if (ir_block_accesses(body, IR_LOAD, ir_buffer_root(memory)))
            print_line(p, "#pragma ivdep array(%s)%s", p->notes[memory->id].name,
                       is_bounded ? job_format(p->job, " safelen(%d)", loop->safe_distance) : "");
    }
}

void print_spatial_pragmas(Printer *p, const IrValue *loop)
{
    bool is_long = loop->count > MAX_EMULATED_UNROLL;
    if (is_long) {
        print_line(p, "#ifdef SX_EMULATOR");
        print_line(p, "%s 1", p->dialect->unroll);
        print_line(p, "#else");
    }
    if (loop->count)
        print_line(p, "%s", p->dialect->unroll);
    else
        print_independence(p, loop);
    if (is_long)
        print_line(p, "#endif");
}

// A launch's shared memory is the RAM of the one stage that uses it.
static void print_stage(Printer *p, const IrValue *stage)
{
    const IrBlock *body = stage->blocks[0];
    bool is_autorun = stage_is_autorun(p->func, stage);
    p->names = (Map){0};
    text_printf(&p->out, "\n__attribute__((max_global_work_dim(0)))\n%skernel void %s(",
                is_autorun ? "__attribute__((autorun))\n" : "", ir_stage_symbol(p->func, stage));
    print_parameters(p, &(Entry){.launch = stage, .arguments = ir_launch_arguments(p->func, stage)},
                     NULL);
    p->indent = 1;
    ir_each (value, stage->parent->launch->blocks[0])
        if (value->space == SPACE_SHARED &&
            (ir_block_accesses(body, IR_LOAD, value) || ir_block_accesses(body, IR_STORE, value)))
            print_alloc(p, value);
    if (is_autorun)
        print_line(p, "while (1) {");
    p->indent += is_autorun;
    print_block(p, body);
    text_printf(&p->out, "%s}\n", is_autorun ? "    }\n" : "");
}

void print_spatial_kernels(Printer *p, const Entry *entry)
{
    p->wiring = wiring_of(p->func, entry->launch);
    list_each (bundle, &p->wiring.bundles)
        print_channel(p, *bundle);
    IrValues stages = ir_stages(p->func, entry->launch);
    list_each (stage, &stages)
        print_stage(p, *stage);
}
