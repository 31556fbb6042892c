// Prints a function's host code, for a source that is to run without Systolix. The dialect's
// HostSyntax declares a `call` and starts launches. Its routines do the rest:
//
//     processors(&call)         the device's
//     workspace(&call, bytes)   memory that lasts until the call finishes, or null
//     watch(&call)              the word that takes faults, set to all ones, or null
//     has_fault(&call)          once the launches so far are complete
//     finish(&call, status)     waits, frees, and returns the status

#include <stdlib.h>

#include "emit/printer.h"

static const char STATUSES[] =
    "typedef enum {\n"
    "    SX_DONE,\n"
    "    SX_BAD_SIZES,    // one is negative, or breaks a `require`\n"
    "    SX_LACKS_MEMORY, // for workspace\n"
    "    SX_OUT_OF_RANGE, // an input is outside its declared range; no output was touched\n"
    "} sx_status;\n";

static const char *ask(Printer *p, const char *routine, const char *more)
{
    return job_format(p->job, "%s(&call%s%s)", print_routine(p, routine, SCALAR_VOID),
                      *more ? ", " : "", more);
}

static void leave_if(Printer *p, const char *condition, const char *status)
{
    print_line(p, "if (%s)", condition);
    print_line(p, "    return %s;", ask(p, "finish", status));
}

static void print_workspace(Printer *p, const IrValue *buffer)
{
    const char *type = print_type(p, buffer), *name = print_new_name(p, buffer);
    const char *size =
        job_format(p->job, "%s, sizeof *%s", print_use(p, buffer->args.items[0]).text, name);
    print_line(p, "%s *const %s = (%s *)%s;", type, name, type, ask(p, "workspace", size));
    leave_if(p, job_format(p->job, "!%s", name), "SX_LACKS_MEMORY");
}

static void print_start(Printer *p, const IrValue *launch)
{
    Entry entry = print_entry_of(p, launch);
    Text arguments = text_new(p->job);
    list_each (it, &entry.arguments)
        text_printf(&arguments, "%s, ", print_use(p, *it).text);
    text_printf(&arguments, "%s", entry.has_faults ? "faults, " : "");
    const IrValue *blocks = launch->args.items[0];
    print_line(p, "if (%s > 0)", print_operand(p, blocks, BINDS_AS_SUM));
    p->indent++;
    p->dialect->host->print_start(p, &entry, print_use(p, blocks).text, arguments.chars);
    p->indent--;
}

static void print_host_statement(Printer *p, const IrValue *value)
{
    switch (value->op) {
    case IR_PARAMETER:
        if (value->parameter.kind == PARAMETER_PROCESSORS && p->notes[value->id].use_count)
            print_line(p, "const i64 %s = %s;", print_new_name(p, value), ask(p, "processors", ""));
        break;
    case IR_REQUIRE:
        leave_if(p,
                 job_format(p->job, "!%s", print_operand(p, value->args.items[0], BINDS_TIGHTLY)),
                 "SX_BAD_SIZES");
        break;
    case IR_WORKSPACE: print_workspace(p, value); break;
    case IR_LAUNCH: print_start(p, value); break;
    case IR_CHECK_FAULTS: leave_if(p, ask(p, "has_fault", ""), "SX_OUT_OF_RANGE"); break;
    default:
        print_line(p, "%s%s *const %s = %s;", print_qualifiers(p, value), print_type(p, value),
                   print_new_name(p, value), print_definition(p, value).text);
        break;
    }
}

// A launch's arguments count as used more than once, so that each has a name.
static void note_host_uses(Printer *p, const IrBlock *block)
{
    ir_each (value, block) {
        bool chooses_buffer = value->op == IR_SELECT && value->space != SPACE_NONE;
        if (ir_ops[value->op].place == RUNS_ON_HOST || chooses_buffer)
            p->notes[value->id].print = print_host_statement;
        print_note_uses(p, value);
        if (value->op == IR_LAUNCH) {
            IrValues arguments = ir_launch_arguments(p->func, value);
            list_each (it, &arguments)
                p->notes[(*it)->id].use_count += 2;
            print_note_uses(p, value);
        }
        for (int i = 0; i < 2 && value->blocks[i] && value->op != IR_LAUNCH; i++)
            note_host_uses(p, value->blocks[i]);
    }
}

// The kernel's parameters as they are declared, then its sizes, then any strides.
static int compare_parameters(const void *a, const void *b)
{
    static const int places[] = {[PARAMETER_SIZE] = 1, [PARAMETER_STRIDE] = 2};
    IrParameter x = (*(IrValue *const *)a)->parameter, y = (*(IrValue *const *)b)->parameter;
    return places[x.kind] - places[y.kind] ?: x.index - y.index ?: x.dimension - y.dimension;
}

static IrValues print_signature(Printer *p)
{
    IrValues parameters = {0};
    ir_each (value, &p->func->body)
        if (value->op == IR_PARAMETER && value->parameter.kind != PARAMETER_PROCESSORS)
            list_push(p->job, &parameters, value);
    if (parameters.count)
        qsort((void *)parameters.items, (size_t)parameters.count, sizeof(IrValue *),
              compare_parameters);
    text_printf(
        &p->out,
        "\n// Tensors are in the device's memory and row-major, and no output overlaps another.\n"
        "sx_status %s",
        p->dialect->host->signature);
    list_each (it, &parameters) {
        bool is_buffer = (*it)->space != SPACE_NONE;
        text_printf(&p->out, ",\n    %s%s %s%s", print_qualifiers(p, *it),
                    is_buffer ? print_type(p, *it) : prelude_type(&p->prelude, (*it)->type),
                    is_buffer ? "*" : "", print_new_name(p, *it));
    }
    text_printf(&p->out, ")\n{\n");
    return parameters;
}

void print_host(Printer *p)
{
    p->names = (Map){0};
    p->notes = job_array(p->job, Notes, p->func->value_count);
    p->indent = 1;
    prelude_add(&p->prelude, "sx_status", STATUSES);
    prelude_add(&p->prelude, "sx_call", p->dialect->host->call_type);
    note_host_uses(p, &p->func->body);
    IrValues parameters = print_signature(p);
    print_line(p, "%s", p->dialect->host->opening);
    list_each (it, &parameters)
        if ((*it)->parameter.kind == PARAMETER_SIZE)
            leave_if(p, job_format(p->job, "%s < 0", p->notes[(*it)->id].name), "SX_BAD_SIZES");
    if (ir_block_holds(&p->func->body, IR_FAULT)) {
        print_line(p, "u64 *const faults = %s;", ask(p, "watch", ""));
        leave_if(p, "!faults", "SX_LACKS_MEMORY");
    }
    print_block(p, &p->func->body);
    print_line(p, "return %s;", ask(p, "finish", "SX_DONE"));
    text_printf(&p->out, "}\n");
}
