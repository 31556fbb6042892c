// Reads what the API asks about each kernel from Clang's metadata, and lays out its arguments.

#include <sys/param.h>

#include "clc/passes.h"

// CUDA has 4096 bytes for parameters, of which the ClcLaunch takes some.
enum { MAX_BLOCK_BYTES = 3968 };

// The address spaces as kernel_arg_addr_space numbers them, on every target.
enum { SOURCE_GLOBAL = 1, SOURCE_CONSTANT = 2, SOURCE_LOCAL = 3 };

// An operand of one of the function's nodes. NULL if it has no such node.
static LLVMValueRef item_of(LLVMValueRef function, const char *kind, int index)
{
    LLVMValueRef node = value_metadata(function, kind);
    return node ? LLVMGetOperand(node, (unsigned)index) : NULL;
}

static uint32_t number_of(LLVMValueRef function, const char *kind, int index)
{
    LLVMValueRef item = item_of(function, kind, index);
    return item ? (uint32_t)LLVMConstIntGetZExtValue(item) : 0;
}

static const char *text_of(Job *job, LLVMValueRef function, const char *kind, int index)
{
    unsigned length;
    const char *text = LLVMGetMDString(item_of(function, kind, index), &length);
    return job_format(job, "%.*s", (int)length, text);
}

LLVMTypeRef parameter_type(LLVMValueRef function, int index)
{
    LLVMAttributeRef by_value = attribute_get(function, index, "byval");
    return by_value ? LLVMGetTypeAttributeValue(by_value)
                    : LLVMTypeOf(LLVMGetParam(function, (unsigned)index));
}

// A struct's may be more than its members ask for.
unsigned parameter_alignment(const Unit *unit, LLVMValueRef function, int index)
{
    LLVMAttributeRef stated = attribute_get(function, index, "align");
    if (stated && attribute_get(function, index, "byval"))
        return MIN((unsigned)LLVMGetEnumAttributeValue(stated), CLC_ALIGN_BYTES);
    return LLVMABIAlignmentOfType(LLVMGetModuleDataLayout(unit->module),
                                  parameter_type(function, index));
}

static ClcAccess access_of(const char *qualifier)
{
    static const char *const names[] = {[CLC_READ_ONLY] = "read_only",
                                        [CLC_WRITE_ONLY] = "write_only",
                                        [CLC_READ_WRITE] = "read_write"};
    for (ClcAccess access = CLC_READ_ONLY; access <= CLC_READ_WRITE; access++)
        if (strcmp(qualifier, names[access]) == 0)
            return access;
    return CLC_ACCESS_NONE;
}

static ClcArgumentKind kind_of(Job *job, LLVMValueRef function, int index, ClcAccess access)
{
    if (access != CLC_ACCESS_NONE)
        return CLC_ARGUMENT_IMAGE;
    if (strcmp(text_of(job, function, "kernel_arg_base_type", index), "sampler_t") == 0)
        return CLC_ARGUMENT_SAMPLER;
    switch (number_of(function, "kernel_arg_addr_space", index)) {
    case SOURCE_GLOBAL: return CLC_ARGUMENT_GLOBAL;
    case SOURCE_CONSTANT: return CLC_ARGUMENT_CONSTANT;
    case SOURCE_LOCAL: return CLC_ARGUMENT_LOCAL;
    default: return CLC_ARGUMENT_VALUE;
    }
}

static bool may_write(LLVMValueRef function, int index, const ClcArgument *argument)
{
    if (argument->kind == CLC_ARGUMENT_IMAGE)
        return argument->access != CLC_READ_ONLY;
    return (argument->kind == CLC_ARGUMENT_GLOBAL || argument->kind == CLC_ARGUMENT_LOCAL) &&
           !attribute_get(function, index, "readonly") &&
           !attribute_get(function, index, "readnone");
}

static void add_argument(Unit *unit, ClcKernel *kernel, LLVMValueRef function, int index)
{
    Job *job = unit->job;
    const char *qualifiers = text_of(job, function, "kernel_arg_type_qual", index);
    ClcArgument argument = {
        .name = text_of(job, function, "kernel_arg_name", index),
        .type_name = text_of(job, function, "kernel_arg_type", index),
        .access = access_of(text_of(job, function, "kernel_arg_access_qual", index)),
        .is_const = strstr(qualifiers, "const"),
        .is_restrict = strstr(qualifiers, "restrict"),
        .is_volatile = strstr(qualifiers, "volatile"),
    };
    argument.kind = kind_of(job, function, index, argument.access);
    argument.may_be_written = may_write(function, index, &argument);

    uint64_t offset = round_up(kernel->block_bytes, parameter_alignment(unit, function, index));
    uint64_t bytes = unit_bytes_of(unit, parameter_type(function, index));
    if (offset + bytes > MAX_BLOCK_BYTES)
        unit_error(unit, function, "large-arguments",
                   "'%s' takes the arguments of '%s' past %d bytes; pass a buffer in its place",
                   argument.name, kernel->name, MAX_BLOCK_BYTES);
    argument.offset = (uint32_t)offset;
    argument.bytes = (uint32_t)bytes;
    kernel->block_bytes = argument.offset + argument.bytes;
    kernel->sees_groups |= argument.kind == CLC_ARGUMENT_LOCAL;
    list_push(job, &kernel->arguments, argument);
}

static void print_type_hint(Text *text, const Unit *unit, LLVMValueRef function)
{
    LLVMTypeRef type = LLVMTypeOf(item_of(function, "vec_type_hint", 0));
    bool is_vector = LLVMGetTypeKind(type) == LLVMVectorTypeKind;
    LLVMTypeRef lane = is_vector ? LLVMGetElementType(type) : type;
    bool is_integer = LLVMGetTypeKind(lane) == LLVMIntegerTypeKind;
    static const char *const names[2][4] = {{"", "half", "float", "double"},
                                            {"char", "short", "int", "long"}};
    text_printf(text, " vec_type_hint(%s%s",
                is_integer && !number_of(function, "vec_type_hint", 1) ? "u" : "",
                names[is_integer][__builtin_ctzll(unit_bytes_of(unit, lane))]);
    if (is_vector)
        text_printf(text, "%u", LLVMGetVectorSize(type));
    text_printf(text, ")");
}

static const char *attributes_of(const Unit *unit, LLVMValueRef function)
{
    static const char *const sizes[] = {"reqd_work_group_size", "work_group_size_hint"};
    Text text = text_new(unit->job);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (value_metadata(function, sizes[i]))
            text_printf(&text, " %s(%u,%u,%u)", sizes[i], number_of(function, sizes[i], 0),
                        number_of(function, sizes[i], 1), number_of(function, sizes[i], 2));
    if (value_metadata(function, "vec_type_hint"))
        print_type_hint(&text, unit, function);
    return text_string(&text) + (text.length > 0);
}

static ClcKernel describe(Unit *unit, const Calls *calls, const Function *function)
{
    ClcKernel kernel = {
        .name = job_format(unit->job, "%s", value_name(function->value)),
        .attributes = attributes_of(unit, function->value),
        .local_bytes = locals_bytes(unit, calls, calls_reach(unit->job, calls, function)),
        .private_bytes = function->private_bytes,
        .does_print = function->does & DOES_PRINT,
    };
    kernel.sees_groups = function->does & DOES_SEE_GROUPS || kernel.local_bytes;
    for (int d = 0; d < 3; d++)
        kernel.required_size[d] = number_of(function->value, "reqd_work_group_size", d);
    for (int i = 0; i < (int)LLVMCountParams(function->value) && !unit->has_error; i++)
        add_argument(unit, &kernel, function->value, i);
    find_shaping_arguments(unit, &kernel, function);
    return kernel;
}

void describe_kernels(Unit *unit)
{
    Calls calls = calls_analyse(unit);
    list_each (function, &calls.functions)
        if (function_is_kernel(function->value))
            list_push(unit->job, &unit->program.kernels, describe(unit, &calls, function));
}
