// Prints a block as a function of its own. In one deep nest of loops, GCC 12 rates all inner loops
// but one as cold, and spills their sums.

#include "base/diag.h"
#include "emit/printer.h"

static bool is_within(const IrValue *value, const IrBlock *block)
{
    const IrBlock *around = value->parent;
    while (around != block && around->owner)
        around = around->owner->parent;
    return around == block;
}

static IrValues find_arguments(Printer *p, const IrBlock *block)
{
    IrValues arguments = {0};
    Map seen = {0};
    ir_each_within (value, block) {
        list_each (arg, &value->args) {
            if ((*arg)->op == IR_CONSTANT || is_within(*arg, block) || map_get(&seen, *arg))
                continue;
            map_put(p->job, &seen, *arg, *arg);
            list_push(p->job, &arguments, *arg);
        }
    }
    return arguments;
}

// Values keep their names, which are unique in the launch.
void print_apart(Printer *p, const IrValue *branch)
{
    Job *job = p->job;
    Text parameters = text_new(job), passed = text_new(job);
    IrValues arguments = find_arguments(p, branch->blocks[0]);
    list_each (it, &arguments) {
        const char *name = p->notes[(*it)->id].name, *comma = passed.length ? "," : "";
        if (print_is_variable(*it))
            diag_bug(job, "a block that is compiled apart uses the variable '%s'", name);
        text_printf(&parameters, "%s\n    %s%s%s", comma, print_argument_type(p, *it),
                    (*it)->space == SPACE_NONE ? "" : "__restrict__ ", name);
        text_printf(&passed, "%s%s%s", comma, *comma ? " " : "", name);
    }
    const char *symbol =
        job_format(job, "%s_%s_%d", ir_launch_symbol(p->func, branch->parent->launch),
                   ir_identifier(job, branch->name), branch->id);
    Text outer = p->out;
    int indent = p->indent;
    p->out = text_new(job);
    p->indent = 1;
    text_printf(&p->out, "static __attribute__((noinline)) void %s(%s)\n{\n", symbol,
                text_string(&parameters));
    print_block(p, branch->blocks[0]);
    text_printf(&p->out, "}\n");
    prelude_add(&p->prelude, symbol, p->out.chars);
    p->out = outer;
    p->indent = indent;
    print_line(p, "    %s(%s);", symbol, text_string(&passed));
}
