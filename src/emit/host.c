// Prints a function's host code, for a source that is to run without Systolix. It means what
// device/program.c makes of the same instructions. How a device is reached is up to a HostSyntax.

#include <stdlib.h>

#include "emit/emit.h"
#include "emit/printer.h"
#include "ir/bounds.h"

const char emit_statuses[] =
    "typedef enum {\n"
    "    SX_DONE,\n"
    "    SX_BAD_SIZES,    // a size is negative, or breaks a `require` or a declared range\n"
    "    SX_LACKS_MEMORY, // for workspace\n"
    "    SX_OUT_OF_RANGE, // an input is outside its declared range; no output was touched\n"
    "    SX_TOO_LARGE,    // the sizes pass what this code can count, or hold on chip\n"
    "    SX_BAD_TENSOR,   // one is null or misaligned, or an output overlaps another tensor\n"
    "    SX_WRONG_DEVICE, // this code was not built for it\n"
    "    SX_DEVICE_ERROR  // a driver is missing, or has failed\n"
    "} sx_status;\n";

void print_leave_if(Printer *p, const char *condition, const char *status, const char *why)
{
    print_line(p, "if (%s)", condition);
    print_line(p, "    return %s;", p->host->leave(p, status, why));
}

static void print_requirement(Printer *p, const IrValue *value)
{
    print_leave_if(p,
                   job_format(p->job, "!%s", print_operand(p, value->args.items[0], BINDS_TIGHTLY)),
                   value->count == IR_BY_CODE ? "SX_TOO_LARGE" : "SX_BAD_SIZES", value->name);
}

static bool may_overflow(const IrValue *value)
{
    return value->op == IR_MATH && type_equal(value->type, TYPE(INDEX)) &&
           (value->math == OP_ADD || value->math == OP_SUB || value->math == OP_MUL ||
            value->math == OP_SHL) &&
           !bounds_are_finite(value->bounds);
}

// A source may hold host code of two syntaxes, each with its own way out.
static void print_checked(Printer *p, const IrValue *value)
{
    prelude_add(
        &p->prelude, "SX_CHECKED",
        job_format(p->job,
                   "#undef SX_CHECKED\n"
                   "#define SX_CHECKED(result, overflows, x, y) \\\n"
                   "    i64 result; \\\n"
                   "    if (overflows((i64)(x), (i64)(y), &result)) \\\n"
                   "        return %s\n",
                   p->host->leave(p, "SX_TOO_LARGE", "these sizes need numbers of 2^63 or more")));
    const char *overflows = value->math == OP_ADD   ? "__builtin_add_overflow"
                            : value->math == OP_SUB ? "__builtin_sub_overflow"
                            : value->math == OP_MUL
                                ? "__builtin_mul_overflow"
                                : print_routine(p, "shl_overflow", SCALAR_INDEX);
    const char *operands = print_arguments(p, value);
    print_line(p, "SX_CHECKED(%s, %s, %s);", print_new_name(p, value), overflows, operands);
}

// For one that may have left the branch that keeps its divisor from 0, where a host traps.
static void print_total_division(Printer *p, const IrValue *value)
{
    const char *divide =
        print_routine(p, value->op == IR_QUOTIENT ? "div" : "mod", value->type.scalar);
    const char *operands = print_arguments(p, value);
    print_line(p, "const %s %s = %s(%s);", print_type(p, value), print_new_name(p, value), divide,
               operands);
}

static void print_complex(Printer *p, const IrValue *value)
{
    const char *parts = print_arguments(p, value);
    print_line(p, "const %s %s = {%s};", print_type(p, value), print_new_name(p, value), parts);
}

// The syntax has declared the others.
static void print_parameter(Printer *p, const IrValue *value)
{
    if (value->parameter.kind == PARAMETER_PROCESSORS && p->notes[value->id].use_count)
        print_line(p, "const i64 %s = %s;", print_new_name(p, value), p->host->processors(p));
}

static PrintFunction *choose_printer(const Printer *p, const IrValue *value)
{
    if (value->op == IR_PARAMETER)
        return print_parameter;
    if (value->op == IR_REQUIRE)
        return print_requirement;
    if (ir_ops[value->op].place == RUNS_ON_HOST || value->space != SPACE_NONE)
        return p->host->print_statement;
    if (value->op == IR_MATH && value->math == OP_COMPLEX)
        return print_complex;
    return may_overflow(value) ? print_checked : ir_may_trap(value) ? print_total_division : NULL;
}

// A launch's arguments count as used more than once, so that each has a name.
static void note_host_uses(Printer *p, const IrBlock *block)
{
    ir_each (value, block) {
        p->notes[value->id].print = choose_printer(p, value);
        print_note_uses(p, value);
        if (value->op == IR_LAUNCH) {
            IrValues arguments = ir_launch_arguments(p->func, value);
            list_each (it, &arguments)
                p->notes[(*it)->id].use_count += 2;
        }
        for (int i = 0; i < 2 && value->blocks[i] && value->op != IR_LAUNCH; i++)
            note_host_uses(p, value->blocks[i]);
    }
}

static int compare_parameters(const void *a, const void *b)
{
    static const int places[] = {[PARAMETER_SIZE] = 1, [PARAMETER_STRIDE] = 2};
    IrParameter x = (*(IrValue *const *)a)->parameter, y = (*(IrValue *const *)b)->parameter;
    return places[x.kind] - places[y.kind] ?: x.index - y.index ?: x.dimension - y.dimension;
}

void print_host(Printer *p, const HostSyntax *syntax)
{
    p->host = syntax;
    p->names = (Map){0};
    p->notes = job_array(p->job, Notes, p->func->value_count);
    p->indent = 1;
    note_host_uses(p, &p->func->body);

    IrValues parameters = {0};
    ir_each (value, &p->func->body)
        if (value->op == IR_PARAMETER && value->parameter.kind != PARAMETER_PROCESSORS)
            list_push(p->job, &parameters, value);
    if (parameters.count)
        qsort((void *)parameters.items, (size_t)parameters.count, sizeof(IrValue *),
              compare_parameters);
    syntax->print_opening(p, &parameters);
    print_block(p, &p->func->body);
    print_line(p, "return %s;", syntax->leave(p, "SX_DONE", NULL));
    text_printf(&p->out, "}\n");
}
