// Prints a kernel's host code against support/call.h: its checks, each variant with the launches
// that it starts, and the choices among those.

#include <inttypes.h>

#include "device/entry.h"
#include "emit/emit.h"
#include "emit/printer.h"
#include "export/parts.h"

typedef struct {
    const ExportKernel *kernel;
    const Setting *setting; // of a variant; NULL for the checks
    const char *symbol;
    IrValues launches;
} Host;

static const char *name_of(Parameter parameter)
{
    return parameter.tensor ? parameter.tensor->name : parameter.scalar->name;
}

static const char *processors(Printer *p)
{
    (void)p;
    return "call->processors";
}

static const char *leave(Printer *p, const char *status, const char *why)
{
    return why ? job_format(p->job, "call_refuse(%s, %s)", status, export_quote(p->job, why))
               : status;
}

static void print_tensor(Printer *p, const IrValue *value)
{
    const Host *host = p->context;
    const Tensor *tensor =
        host->kernel->spec->kernel->parameters.items[value->parameter.index].tensor;
    const char *name = print_new_name(p, value);
    print_line(p, "const Address %s = call->tensors[%d];", name, value->parameter.index);
    int align_bytes = setting_layout(host->setting, tensor).align_bytes;
    if (align_bytes > type_bytes(tensor->type))
        print_leave_if(p, job_format(p->job, "call_is_misaligned(call, %s, %d)", name, align_bytes),
                       "SX_TOO_LARGE", "a tensor is not aligned");
}

// The IR takes sizes to be at least 0, so it cannot ask whether they are.
static void print_opening(Printer *p, const IrValues *parameters)
{
    const Host *host = p->context;
    text_printf(&p->out, "\nstatic sx_status %s(Call *call)\n{\n", host->symbol);
    if (!host->setting)
        print_line(p, "Address spans[%d] = {{0}};",
                   host->kernel->spec->kernel->parameters.count + 1);
    list_each (it, parameters) {
        IrParameter parameter = (*it)->parameter;
        if (parameter.kind == PARAMETER_TENSOR) {
            if (host->setting)
                print_tensor(p, *it);
            continue;
        }
        const char *name = print_new_name(p, *it);
        if (parameter.kind == PARAMETER_SCALAR) {
            print_line(p, "%s %s;", prelude_type(&p->prelude, (*it)->type), name);
            print_line(p, "memcpy(&%1$s, call->arguments[%2$d], sizeof %1$s);", name,
                       parameter.index);
            continue;
        }
        print_line(p, "const i64 %s = call->sizes[%d];", name, parameter.index);
        if (!host->setting)
            print_leave_if(p, job_format(p->job, "%s < 0", name), "SX_BAD_SIZES",
                           job_format(p->job, "%s is negative", (*it)->name));
    }
}

// Every third of the arguments, from `first` on.
static const char *dimensions_text(Printer *p, const IrValue *map, int first)
{
    Text text = text_new(p->job);
    for (int i = first; i < map->args.count; i += 3)
        text_printf(&text, "%s%s", i > first ? ", " : "", print_use(p, map->args.items[i]).text);
    return text.chars;
}

// The launch that takes a map encodes it, since one for an empty tensor may make no sense.
static void print_tile_map(Printer *p, const IrValue *map)
{
    const char *name = print_new_name(p, map);
    print_line(p, "const TileLayout %slayout = {address_pointer(%s), %d, %d, {%s}, {%s}, {%s}};",
               name, print_use(p, map->args.items[0]).text, map->args.count / 3,
               type_bytes(map->type), dimensions_text(p, map, 1), dimensions_text(p, map, 2),
               dimensions_text(p, map, 3));
    print_line(p, "TileMap %s;", name);
    print_line(p, "SX_TRY(call_encode(call, &%1$slayout, &%1$s));", name);
}

// A tensor is passed from the call's own list, where a launch that is repeated finds it anew.
static const char *argument_text(Printer *p, const IrValue *argument)
{
    if (!argument)
        return "call->watch";
    if (argument->op == IR_PARAMETER && argument->parameter.kind == PARAMETER_TENSOR)
        return job_format(p->job, "call->tensors[%d]", argument->parameter.index);
    return p->notes[argument->id].name;
}

static void print_launch(Printer *p, const IrValue *launch)
{
    const Host *host = p->context;
    int number = 0;
    while (host->launches.items[number] != launch)
        number++;
    const char *blocks = print_operand(p, launch->args.items[0], BINDS_AS_SUM);
    print_line(p, "if (%s > 0%s) {", blocks,
               launch->launch.is_lasting ? " && !call->is_filled" : "");
    p->indent++;
    Text addresses = text_new(p->job);
    DeviceEntry entry = entry_describe(p->job, p->func, launch);
    list_each (it, &entry.arguments) {
        if (*it && (*it)->op == IR_TILE_MAP)
            print_tile_map(p, *it);
        text_printf(&addresses, "(void *)&%s, ", argument_text(p, *it));
    }
    print_line(p, "void *arguments[] = {%sNULL};", text_string(&addresses));
    print_line(p, "SX_TRY(call_launch(call, %d, %s, arguments));", number, blocks);
    p->indent--;
    print_line(p, "}");
}

static void print_span(Printer *p, const IrValue *span)
{
    const IrValue *tensor = span->args.items[0];
    print_line(p, "SX_TRY(call_check_span(call, spans, %d, %s, %d, %s));", tensor->parameter.index,
               print_use(p, span->args.items[1]).text, type_bytes(tensor->type),
               tensor->is_read_only ? "false" : "true");
}

static void print_statement(Printer *p, const IrValue *value)
{
    switch (value->op) {
    case IR_LAUNCH: print_launch(p, value); break;
    case IR_SPAN: print_span(p, value); break;
    case IR_CHECK_FAULTS: print_line(p, "SX_TRY(call_check_faults(call));"); break;
    case IR_GIVE_BACK:
        print_line(p,
                   "address_give_back(call->workspace, &call->used_bytes, &call->most_bytes, %s);",
                   print_arguments(p, value));
        break;
    case IR_TILE_MAP: break;
    case IR_WORKSPACE: {
        const char *name = print_new_name(p, value);
        print_line(p, "Address %s;", name);
        print_line(p, "SX_TRY(call_take(call, %s, %d, %s, &%s));", print_arguments(p, value),
                   type_bytes(value->type), value->count == IR_LASTING ? "true" : "false", name);
        break;
    }
    case IR_VIEW:
        print_line(p, "const Address %s = call_view(%s);", print_new_name(p, value),
                   print_arguments(p, value));
        break;
    default:
        print_line(p, "const Address %s = %s;", print_new_name(p, value),
                   print_definition(p, value).text);
        break;
    }
}

static const HostSyntax syntax = {print_opening, print_statement, processors, leave};

static void print_function(Printer *p, const IrFunc *func, Host *host)
{
    p->func = emit_host_part(func);
    p->context = host;
    print_host(p, &syntax);
}

// Tables. Each list ends with a zero, so that none is empty.

static const char *print_circuit(Printer *p, const DeviceEntry *entry, const FpgaCircuit *circuit)
{
    Text *out = &p->out;
    text_printf(out, "static const FpgaCircuit %s = {\n    (const FpgaStage[]){\n", entry->symbol);
    for (const FpgaStage *s = circuit->stages; s < circuit->stages + circuit->stage_count; s++) {
        text_printf(out, "        {%s, \"%s\", (const FpgaArgument[]){",
                    export_quote(p->job, s->name), s->symbol);
        for (int i = 0; i < s->argument_count; i++)
            text_printf(out, "{%d, %d}, ", s->arguments[i].bytes, s->arguments[i].index);
        text_printf(out, "{0}}, %d},\n", s->argument_count);
    }
    text_printf(out, "        {0}},\n    %d,\n    (const FpgaBuffer[]){", circuit->stage_count);
    for (const FpgaBuffer *b = circuit->buffers; b < circuit->buffers + circuit->buffer_count; b++)
        text_printf(out, "{%d, %d, %d}, ", b->argument, b->is_uploaded, b->is_downloaded);
    text_printf(out, "{0}},\n    %d};\n", circuit->buffer_count);
    return job_format(p->job, "&%s, true", entry->symbol);
}

// Returns the Launch, after printing what that points to.
static const char *describe_launch(Printer *p, const IrFunc *func, const IrValue *launch)
{
    Job *job = p->job;
    const Target *target = func->target;
    DeviceEntry entry = entry_describe(job, func, launch);
    const FpgaCircuit *circuit = target->is_spatial ? entry_circuit(job, &entry) : NULL;
    const char *code =
        circuit ? print_circuit(p, &entry, circuit)
        : target->dialect == DIALECT_OPENCL
            ? "NULL, false"
            : job_format(job, "(const void *)%s%s, false",
                         target->dialect == DIALECT_CUDA ? "sx_device::" : "", entry.symbol);
    if (!circuit && target->max_block_threads == 1)
        entry_check_stack(job, &entry);
    text_printf(&p->out, "static const int %s_bytes[] = {", entry.symbol);
    for (int i = 0; i < entry.arguments.count; i++)
        text_printf(&p->out, "%d, ", entry.argument_bytes[i]);
    text_printf(&p->out, "0};\n");
    return job_format(job, "{\"%s\", %s, %d, %d, %zu, %d, %s_bytes, %d}", entry.symbol, code,
                      entry.launch.threads, entry.shared_bytes, entry.local_bytes,
                      entry.launch.overlaps && target->has_launch_overlap, entry.symbol,
                      entry.arguments.count);
}

// OpenCL C travels as text, which the driver builds.
static void print_source(Printer *p, const IrFunc *func)
{
    bool is_spatial = func->target->is_spatial;
    if (!is_spatial && func->target->dialect != DIALECT_OPENCL) {
        text_printf(&p->out, " NULL, NULL");
        return;
    }
    const char *source = is_spatial ? emit_design(func) : emit_source(func);
    for (const char *line = source; *line;) {
        int length = (int)strcspn(line, "\n");
        length += line[length] != '\0';
        text_printf(&p->out, "\n    %s",
                    export_quote(p->job, job_format(p->job, "%.*s", length, line)));
        line += length;
    }
    text_printf(&p->out, ",\n    %s",
                is_spatial ? export_quote(p->job, emit_design_symbol(p->job, source)) : "NULL");
}

// Along the branches that have the most.
static int count_launches(const IrBlock *block)
{
    int count = 0;
    ir_each (value, block) {
        int first = value->blocks[0] ? count_launches(value->blocks[0]) : 0;
        int second = value->blocks[1] ? count_launches(value->blocks[1]) : 0;
        count += value->op == IR_LAUNCH ? 1 : first > second ? first : second;
    }
    return count;
}

// See Variant.
static bool is_simple(const IrFunc *func)
{
    if (func->target->dialect != DIALECT_C || ir_block_holds(&func->body, IR_FAULT) ||
        ir_block_holds(&func->body, IR_WORKSPACE))
        return false;
    IrValues launches = ir_launches(func);
    list_each (launch, &launches) {
        IrValues arguments = ir_launch_arguments(func, *launch);
        list_each (argument, &arguments)
            if ((*argument)->space != SPACE_NONE && (*argument)->op != IR_PARAMETER)
                return false;
    }
    return count_launches(&func->body) == 1;
}

static int count_repeated_arguments(const ExportKernel *kernel)
{
    int most = 0;
    list_each (variant, &kernel->variants) {
        IrValues launches = is_simple(variant->func) ? ir_launches(variant->func) : (IrValues){0};
        list_each (launch, &launches) {
            int count = ir_launch_arguments(variant->func, *launch).count;
            most = count > most ? count : most;
        }
    }
    return most;
}

static void print_variant(Printer *p, const ExportKernel *kernel, const ExportVariant *variant)
{
    const IrFunc *func = variant->func;
    const char *name = func->name;
    text_printf(&p->out, "\n");
    export_comment(&p->out, variant->plan->text);
    if (func->target->is_standalone) {
        text_printf(&p->out,
                    "\nstatic sx_status sx_run_%1$s(Call *call)\n{\n"
                    "    return esimd_run(call, systolix_%1$s::run);\n}\n\n"
                    "static const Variant sx_variant_%1$s = {sx_run_%1$s, false, NULL, 0, NULL, "
                    "NULL, false};\n",
                    name);
        return;
    }
    Host host = {kernel, variant->setting, job_format(p->job, "sx_run_%s", name),
                 ir_launches(func)};
    print_function(p, func, &host);
    text_printf(&p->out, "\n");
    bool has_faults = ir_block_holds(&func->body, IR_FAULT);
    Text rows = text_new(p->job);
    list_each (launch, &host.launches)
        text_printf(&rows, "    %s,\n", describe_launch(p, func, *launch));
    text_printf(
        &p->out,
        "static const Launch sx_launches_%1$s[] = {\n%2$s    {0}};\n"
        "static const Variant sx_variant_%1$s = {sx_run_%1$s, %3$d, sx_launches_%1$s, %4$d,",
        name, text_string(&rows), has_faults, host.launches.count);
    print_source(p, func);
    text_printf(&p->out, ", %d};\n", is_simple(func));
}

static void print_choices(Printer *p, const ExportKernel *kernel, int number)
{
    const Kernel *declared = kernel->spec->kernel;
    Text rows = text_new(p->job);
    text_printf(&p->out, "\n");
    for (int n = 0; n < kernel->choices.count; n++) {
        ExportChoice choice = kernel->choices.items[n];
        const char *sizes = choice.point ? job_format(p->job, "sx_sizes_%d_%d", number, n) : "NULL";
        text_printf(&rows, "    {&sx_variant_%s, %s},\n",
                    kernel->variants.items[choice.variant].func->name, sizes);
        if (!choice.point)
            continue;
        text_printf(&p->out, "static const int64_t %s[] = {", sizes);
        for (int i = 0; i < declared->sizes.count; i++)
            text_printf(&p->out, "%" PRId64 ", ", choice.point->size_values[i]);
        text_printf(&p->out, "0};\n");
    }
    text_printf(&p->out, "static const Choice sx_choices_%d[] = {\n%s};\n", number, rows.chars);
    text_printf(&p->out, "static const int sx_weights_%d[] = {", number);
    for (int i = 0; i < declared->sizes.count; i++)
        text_printf(&p->out, "%d, ", kernel->weights[i]);
    text_printf(&p->out, "0};\nstatic const int sx_scalars_%d[] = {", number);
    list_each (it, &declared->parameters)
        text_printf(&p->out, "%d, ", it->scalar ? type_bytes(it->scalar->type) : 0);
    text_printf(&p->out, "0};\nstatic const char *const sx_names_%d[] = {", number);
    list_each (it, &declared->parameters)
        text_printf(&p->out, "%s, ", export_quote(p->job, name_of(*it)));
    text_printf(&p->out,
                "NULL};\nstatic const Kernel sx_kernel_%1$d = {\n"
                "    %4$d, sx_names_%1$d, sx_scalars_%1$d, sx_weights_%1$d, %2$d, sx_check_%1$d, "
                "sx_choices_%1$d, %3$d, sx_choose_%1$d};\n",
                number, declared->sizes.count, kernel->choices.count, declared->parameters.count);
}

void export_print_host(Printer *p, const ExportKernel *kernel, int number)
{
    print_function(p, kernel->check,
                   &(Host){.kernel = kernel, .symbol = job_format(p->job, "sx_check_%d", number)});
    list_each (variant, &kernel->variants)
        print_variant(p, kernel, variant);
    export_print_tree(&p->out, kernel, number);
    print_choices(p, kernel, number);
    const Kernel *declared = kernel->spec->kernel;
    text_printf(&p->out, "static __thread SX_KEPT(%d, %d, %d) sx_kept_%d;\n",
                declared->parameters.count, declared->sizes.count, count_repeated_arguments(kernel),
                number);
}
