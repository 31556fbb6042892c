// The IR as text, for people.

#include <inttypes.h>
#include <math.h>

#include "ir/ir.h"

static const char *const space_names[] = {
    [SPACE_NONE] = "",
    [SPACE_GLOBAL] = "global ",
    [SPACE_SHARED] = "shared ",
    [SPACE_PRIVATE] = "private ",
    [SPACE_CHANNEL] = "channel ",
    [SPACE_TILE_MAP] = "tiles of ",
};

static const char *const parameter_kinds[] = {
    [PARAMETER_TENSOR] = "tensor",         [PARAMETER_STRIDE] = "stride",
    [PARAMETER_SCALAR] = "scalar",         [PARAMETER_SIZE] = "size",
    [PARAMETER_PROCESSORS] = "processors", [PARAMETER_OVERWRITTEN] = "overwritten",
};

const char *ir_float_literal(Job *job, double number)
{
    const char *sign = signbit(number) ? "-" : "";
    number = fabs(number);
    if (number < 0x1p24 && number == floor(number))
        return job_format(job, "%s%d.0", sign, (int)number);
    int exponent, digits = 13;
    uint64_t fraction = (uint64_t)ldexp(frexp(number, &exponent), 53) - (UINT64_C(1) << 52);
    for (; digits > 1 && fraction % 16 == 0; digits--)
        fraction /= 16;
    return job_format(job, "%s0x1.%0*" PRIx64 "p%d", sign, digits, fraction, exponent - 1);
}

static const char *float_text(Job *job, double number)
{
    if (isfinite(number))
        return ir_float_literal(job, number);
    return isnan(number) ? "nan" : number < 0 ? "-inf" : "inf";
}

static void print_operand(Text *out, const IrValue *value)
{
    Value constant = value->constant;
    ScalarClass class = scalars[value->type.scalar].class;
    if (value->op != IR_CONSTANT)
        text_printf(out, "%%%s%s%d", value->name ? value->name : "", value->name ? "." : "",
                    value->id);
    else if (class == CLASS_COMPLEX)
        text_printf(out, "(%s, %s)", float_text(out->job, constant.re),
                    float_text(out->job, constant.im));
    else if (class == CLASS_FLOAT)
        text_printf(out, "%s", float_text(out->job, constant.re));
    else if (class == CLASS_UNSIGNED)
        text_printf(out, "%" PRIu64, constant.u);
    else
        text_printf(out, "%" PRId64, constant.i);
}

static void print_attributes(Text *out, const IrValue *value)
{
    if (value->op == IR_PARAMETER)
        text_printf(out, " %s %d", parameter_kinds[value->parameter.kind], value->parameter.index);
    if (value->op == IR_PARAMETER && value->parameter.kind == PARAMETER_STRIDE)
        text_printf(out, " along %d", value->parameter.dimension);
    if (value->op == IR_LAUNCH)
        text_printf(out, " threads=%d%s%s", value->launch.threads,
                    value->launch.overlaps ? " overlaps" : "",
                    value->launch.is_guarded ? " guarded" : "");
    else if (value->count)
        text_printf(out, " %s=%" PRId64, value->op == IR_FOR ? "unroll" : "count", value->count);
    if (value->op == IR_LAUNCH && value->launch.cluster)
        text_printf(out, " cluster=%d", value->launch.cluster);
    if (value->op == IR_ATOMIC)
        text_printf(out, " by %s", ops[value->math].spelling);
    if (value->align_bytes)
        text_printf(out, " align=%d", value->align_bytes);
    if (value->multiple > 1 && !value->sum)
        text_printf(out, " multiple=%" PRId64, value->multiple);
    if (value->safe_distance)
        text_printf(out, " safe=%d", value->safe_distance);
    if (value->is_read_only)
        text_printf(out, " read-only");
}

static void print_block(Text *out, const IrBlock *block, int indent);

static void print_value(Text *out, const IrValue *value, int indent)
{
    text_printf(out, "%*s", indent, "");
    bool has_result = value->type.scalar != SCALAR_VOID;
    if (has_result) {
        print_operand(out, value);
        text_printf(out, ": %s%s = ", space_names[value->space], type_name(value->type).text);
    }
    text_printf(out, "%s",
                value->op == IR_MATH        ? ops[value->math].spelling
                : value->op == IR_INTRINSIC ? intrinsics[value->intrinsic].name
                                            : ir_ops[value->op].name);
    if (!has_result && value->name)
        text_printf(out, " '%s'", value->name);
    list_each (arg, &value->args) {
        text_printf(out, arg == value->args.items ? " " : ", ");
        print_operand(out, *arg);
    }
    print_attributes(out, value);
    for (int i = 0; i < 2 && value->blocks[i]; i++) {
        text_printf(out, i ? " else " : " ");
        print_block(out, value->blocks[i], indent);
    }
    text_printf(out, "\n");
}

static void print_block(Text *out, const IrBlock *block, int indent)
{
    text_printf(out, "{\n");
    ir_each (value, block)
        if (value->op != IR_CONSTANT)
            print_value(out, value, indent + 2);
    text_printf(out, "%*s}", indent, "");
}

void ir_print(Text *out, const IrFunc *func)
{
    text_printf(out, "func %s on %s ", func->name, func->target->name);
    print_block(out, &func->body, 0);
    text_printf(out, "\n");
}
