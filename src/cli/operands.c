// Binds NAME=VALUE words to sizes, scalars and files.

#include "cli/operands.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "api/argument.h"

#define misuse(job, ...) diag_abandon(job, STATUS_BAD_ARGUMENT, __VA_ARGS__)

static const char *name_of(Parameter parameter)
{
    return parameter.tensor ? parameter.tensor->name : parameter.scalar->name;
}

static bool parse_integer(const char *text, SxArgument *argument)
{
    char *end;
    int base = strpbrk(text, "xX") ? 16 : 10;
    errno = 0;
    *argument =
        *text == '-' ? sx_int(strtoll(text, &end, base)) : sx_uint(strtoull(text, &end, base));
    return errno == 0 && !*end;
}

// real | real "j" | real ("+" | "-") real "j", with "i" as good as "j"
static bool parse_inexact(const char *text, SxArgument *argument)
{
    char *end;
    double re = strtod(text, &end), im = 0;
    *argument = sx_float(re);
    if (end == text || !*end)
        return end != text;
    if (*end == '+' || *end == '-') {
        im = strtod(end, &end);
    } else {
        im = re;
        re = 0;
    }
    *argument = sx_complex(re, im);
    return strcmp(end, "j") == 0 || strcmp(end, "i") == 0;
}

static Value parse_scalar(Job *job, const Var *scalar, const char *text)
{
    Scalar type = scalar->type.scalar;
    SxArgument argument = sx_int(strcasecmp(text, "true") == 0);
    bool is_valid;
    if (type == SCALAR_BOOL && (argument.bits || strcasecmp(text, "false") == 0))
        is_valid = true;
    else if (scalar_is_float(scalar_real(type)))
        is_valid = parse_inexact(text, &argument);
    else
        is_valid = parse_integer(text, &argument);
    if (!is_valid || isspace((unsigned char)*text))
        misuse(job, "bad-number", "'%s' needs a value of type %s, not '%s'", scalar->name,
               scalars[type].name, text);
    return argument_scalar(job, scalar, &argument);
}

SxArgument operands_scalar(const Operands *operands, const Var *scalar)
{
    const Value *value = map_get(&operands->binding->sizes.values, scalar);
    switch (scalars[scalar->type.scalar].class) {
    case CLASS_FLOAT: return sx_float(value->re);
    case CLASS_COMPLEX: return sx_complex(value->re, value->im);
    case CLASS_SIGNED: return sx_int(value->i);
    default: return sx_uint(value->u);
    }
}

static void take_size(Sizes *sizes, const Var *size, const char *text)
{
    int64_t count;
    if (!parse_count(text, &count))
        misuse(sizes->job, "bad-number", "size %s needs a whole number from 0 up, not '%s'",
               size->name, text);
    sizes_set(sizes, size, (Value){.i = count}, "the command line");
}

static _Noreturn void fail_on_name(Job *job, const Kernel *kernel, const char *name)
{
    Text names = text_new(job);
    list_each (it, &kernel->parameters)
        text_printf(&names, " %s", name_of(*it));
    list_each (it, &kernel->sizes)
        text_printf(&names, " %s", (*it)->name);
    diag_error(job, NO_LOC, "unknown-name", "kernel '%s' has no parameter or size '%s'",
               kernel->name, name);
    diag_help(job, "it takes%s; a const or a type is set with -D", text_string(&names));
    job_abandon(job, STATUS_BAD_ARGUMENT);
}

static void take_word(Sizes *sizes, Operand *operands, const char *name, const char *text)
{
    const Kernel *kernel = sizes->spec->kernel;
    list_each (it, &kernel->sizes) {
        if (strcmp((*it)->name, name) == 0) {
            take_size(sizes, *it, text);
            return;
        }
    }
    for (int i = 0; i < kernel->parameters.count; i++) {
        const Var *scalar = kernel->parameters.items[i].scalar;
        if (strcmp(name_of(kernel->parameters.items[i]), name) == 0) {
            operands[i].text = text;
            if (scalar)
                sizes_set(sizes, scalar, parse_scalar(sizes->job, scalar, text), NULL);
            return;
        }
    }
    fail_on_name(sizes->job, kernel, name);
}

static void take_words(Sizes *sizes, Operand *operands, const Words *words)
{
    Job *job = sizes->job;
    Map seen = {0};
    list_each (it, words) {
        size_t length = strcspn(*it, "=");
        const char *name = job_format(job, "%.*s", (int)length, *it);
        if (map_get_bytes(&seen, name, length))
            misuse(job, "repeated-name", "'%s' is given twice", name);
        map_put_bytes(job, &seen, name, length, name);
        take_word(sizes, operands, name, *it + length + 1);
    }
}

static bool is_input_file(Parameter parameter, const Operand *operand)
{
    return parameter.tensor && !parameter_is_output(parameter) && operand->text;
}

// Random data in place of a forgotten file would be a wrong result that looks right.
static void check_run_is_complete(Job *job, const Kernel *kernel, const Operand *operands)
{
    const Parameter *parameters = kernel->parameters.items;
    bool has_files = false;
    for (int i = 0; i < kernel->parameters.count; i++)
        has_files |= is_input_file(parameters[i], &operands[i]);
    for (int i = 0; i < kernel->parameters.count; i++) {
        const char *name = name_of(parameters[i]);
        if (!operands[i].text && !parameter_is_output(parameters[i]) &&
            (has_files || parameters[i].scalar))
            misuse(job, "missing-argument", "input '%s' is missing: add %s=%s", name, name,
                   parameters[i].scalar ? "VALUE" : "FILE.npy");
    }
}

static void check_outputs_differ(Job *job, const Kernel *kernel, const Operand *operands)
{
    const Parameter *parameters = kernel->parameters.items;
    for (int i = 0; i < kernel->parameters.count; i++)
        for (int j = 0; j < i; j++)
            if (parameter_is_output(parameters[j]) && operands[i].text && operands[j].text &&
                strcmp(operands[i].text, operands[j].text) == 0 &&
                strcmp(operands[i].text, "/dev/null") != 0)
                misuse(job, "repeated-file", "outputs '%s' and '%s' both go to %s",
                       name_of(parameters[j]), name_of(parameters[i]), operands[i].text);
}

static void check_sizes_are_known(const Sizes *sizes)
{
    const Kernel *kernel = sizes->spec->kernel;
    Text missing = text_new(sizes->job);
    list_each (it, &kernel->sizes)
        if (!map_get(&sizes->values, *it))
            text_printf(&missing, " %s=SIZE", (*it)->name);
    if (missing.length)
        misuse(sizes->job, "missing-argument",
               "kernel '%s' needs a .npy file for each input, or these sizes:%s", kernel->name,
               missing.chars);
}

static const char *label_of(Job *job, const Tensor *tensor, const Operand *operand)
{
    return job_format(job, "'%s' (%s)", tensor->name, operand->text);
}

static void open_file(Sizes *sizes, const Tensor *tensor, Operand *operand)
{
    Job *job = sizes->job;
    const char *label = label_of(job, tensor, operand);
    operand->file = npy_open(job, operand->text);
    if (operand->file.rank != tensor->rank) {
        diag_error(job, tensor->loc, "rank-mismatch",
                   "%s has shape %s, but must have %d dimension%s", label,
                   shape_text(job, operand->file.shape, operand->file.rank), tensor->rank,
                   tensor->rank == 1 ? "" : "s");
        job_abandon(job, STATUS_BAD_ARGUMENT);
    }
    sizes_read_shape(sizes, tensor, operand->file.shape, label);
}

Operands operands_bind(Command *command, const Spec *spec)
{
    Job *job = command->job;
    const Parameter *parameters = spec->kernel->parameters.items;
    int count = spec->kernel->parameters.count;
    Operand *items = job_array(job, Operand, count);
    Sizes sizes = sizes_new(job, spec);

    command->reads_command_line = true;
    take_words(&sizes, items, &command->options.operands);
    check_outputs_differ(job, spec->kernel, items);
    if (command->options.verb == VERB_RUN)
        check_run_is_complete(job, spec->kernel, items);

    command->reads_command_line = false;
    for (int i = 0; i < count; i++)
        if (is_input_file(parameters[i], &items[i]))
            open_file(&sizes, parameters[i].tensor, &items[i]);
    sizes_solve(&sizes);

    command->reads_command_line = true;
    if (command->options.verb <= VERB_TUNE)
        check_sizes_are_known(&sizes);

    command->reads_command_line = false;
    sizes_choose_rest(&sizes);
    sizes_check(&sizes);
    for (int i = 0; i < count; i++)
        if (is_input_file(parameters[i], &items[i]))
            sizes_check_shape(&sizes, parameters[i].tensor, items[i].file.shape,
                              label_of(job, parameters[i].tensor, &items[i]));
    return (Operands){binding_of_sizes(&sizes), items};
}
