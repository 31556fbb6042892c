// Prints witnesses in the user's own names.

#include "analysis/failure.h"

#include <inttypes.h>

#include "base/text.h"

enum { MAX_DATA_SHOWN = 6 };

static bool value_of(const Witness *witness, Form *integer, Wide *value)
{
    return formula_bound(witness->forms, witness->point, integer, BOUND_LOW, value);
}

const char *failure_value(const Witness *witness, Form *integer)
{
    Wide value;
    if (!value_of(witness, integer, &value))
        return "_";
    return job_format(witness->forms->job, "%s%" PRIu64, value < 0 ? "-" : "",
                      (uint64_t)(value < 0 ? -value : value));
}

const char *failure_tuple(const Witness *witness, Form *const *integers, int count)
{
    Text text = text_new(witness->forms->job);
    text_printf(&text, "[");
    for (int i = 0; i < count; i++)
        text_printf(&text, "%s%s", i ? ", " : "", failure_value(witness, integers[i]));
    text_printf(&text, "]");
    return text_string(&text);
}

static const char *name_of(const Witness *witness, const Form *form)
{
    if (form_is(form, FORM_VAR))
        return ((const Var *)form->head.subject)->name;
    return job_format(witness->forms->job, "%s%s", ((const Tensor *)form->head.subject)->name,
                      failure_tuple(witness, form->args, (int)form->head.arg_count));
}

const char *failure_indices(const Witness *witness, const FormList *indices)
{
    Text text = text_new(witness->forms->job);
    list_each (index, indices)
        text_printf(&text, "%s%s = %s", text.length ? ", " : "", name_of(witness, *index),
                    failure_value(witness, *index));
    return text_string(&text);
}

static bool wraps(const Witness *witness, Form *symbol)
{
    Wide before, after;
    return form_is(symbol, FORM_WRAP) && value_of(witness, symbol, &after) &&
           !(value_of(witness, symbol->args[0], &before) && before == after);
}

static bool is_nan(const Witness *witness, Form *symbol)
{
    Wide rank;
    return form_is(symbol, FORM_RANK) && value_of(witness, symbol, &rank) && rank == RANK_NAN;
}

static bool is_data(const Witness *witness, Form *symbol)
{
    (void)witness;
    return symbol->is_data;
}

static bool has(const Witness *witness, bool (*test)(const Witness *witness, Form *symbol))
{
    list_each (symbol, &witness->symbols)
        if (test(witness, *symbol))
            return true;
    return false;
}

bool failure_has_data(const Witness *witness)
{
    return has(witness, is_data);
}

bool failure_has_wrap(const Witness *witness)
{
    return has(witness, wraps);
}

bool failure_has_nan(const Witness *witness)
{
    return has(witness, is_nan);
}

// NULL for a symbol that would tell the reader nothing.
static const char *describe_data(const Witness *witness, Form *symbol)
{
    Job *job = witness->forms->job;
    Wide value;
    if (!value_of(witness, symbol, &value))
        return NULL;
    if (wraps(witness, symbol))
        return job_format(job, "%s wraps to %s in %s", failure_value(witness, symbol->args[0]),
                          failure_value(witness, symbol), type_name(symbol->head.type).text);
    if (form_is(symbol, FORM_READ) && form_is_bool(symbol))
        return job_format(job, "%s is %s", name_of(witness, symbol), value > 0 ? "true" : "false");
    if (form_is(symbol, FORM_READ))
        return job_format(job, "%s = %s", name_of(witness, symbol), failure_value(witness, symbol));
    if (!form_is(symbol, FORM_RANK) || form_is(symbol->args[0], FORM_OPAQUE))
        return NULL;
    const char *state = value == RANK_NAN ? "is NaN"
                        : value > 0       ? "> 0"
                        : value < 0       ? "< 0"
                                          : "= 0";
    return job_format(job, "%s %s", name_of(witness, symbol->args[0]), state);
}

static void print_data(Text *out, const Witness *witness)
{
    Map seen = {0};
    int count = 0;
    list_each (symbol, &witness->symbols) {
        const char *data = count < MAX_DATA_SHOWN ? describe_data(witness, *symbol) : NULL;
        if (!data || map_get_bytes(&seen, data, strlen(data)))
            continue;
        map_put_bytes(out->job, &seen, data, strlen(data), data);
        text_printf(out, "%s%s", count++ ? ", " : " where ", data);
    }
}

// " for N = 2 at i = 1 where length[1] = 0"
static const char *circumstances(const Witness *witness, const Kernel *kernel,
                                 const FormList *indices)
{
    Forms *forms = witness->forms;
    FormList arguments = {0};
    list_each (size, &kernel->sizes)
        list_push(forms->job, &arguments, form_of_var(forms, *size));
    list_each (parameter, &kernel->parameters) {
        Form *scalar = parameter->scalar ? form_of_var(forms, parameter->scalar) : NULL;
        if (scalar && form_is_integer(scalar) && form_list_has(&witness->symbols, scalar))
            list_push(forms->job, &arguments, scalar);
    }

    Text text = text_new(forms->job);
    if (arguments.count)
        text_printf(&text, " for %s", failure_indices(witness, &arguments));
    if (indices->count)
        text_printf(&text, " at %s", failure_indices(witness, indices));
    print_data(&text, witness);
    return text_string(&text);
}

void failure_report(const Witness *witness, const Kernel *kernel, const Failure *failure)
{
    Job *job = witness->forms->job;
    const char *when = circumstances(witness, kernel, &failure->indices);
    if (witness->is_certain) {
        diag_error(job, failure->loc, failure->name, "%s", failure->what);
    } else {
        diag_error(job, failure->loc, "cannot-prove", "cannot prove that %s", failure->goal);
        diag_note(job, NO_LOC, "it may be that %s", failure->what);
    }
    if (*when)
        diag_note(job, NO_LOC, "this %s%s", witness->is_certain ? "happens" : "is not ruled out",
                  when);
}
