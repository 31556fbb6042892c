// Prints values as expressions that mean exactly what the IR does.

#include <inttypes.h>
#include <math.h>

#include "base/diag.h"
#include "emit/printer.h"
#include "emit/ptx.h"
#include "ir/bounds.h"
#include "ir/sum.h"

#define CODE(p, binding, ...) ((Code){job_format((p)->job, __VA_ARGS__), BINDS_##binding})

bool print_is_narrow(const Printer *p, IrBounds bounds)
{
    return p->dialect->prefers_32_bits && bounds.min > INT32_MIN && bounds.max <= INT32_MAX;
}

// A literal has 32 bits in every dialect, if it fits them.
static bool may_be_narrow(const Printer *p, const IrValue *value)
{
    if (value->type.scalar != SCALAR_INDEX || value->type.lanes > 1)
        return false;
    if (value->op == IR_CONSTANT)
        return value->constant.i > INT32_MIN && value->constant.i <= INT32_MAX;
    return print_is_narrow(p, value->bounds);
}

bool print_is_variable(const IrValue *buffer)
{
    return buffer->op == IR_ALLOC && buffer->space == SPACE_PRIVATE && buffer->count == 1;
}

bool print_is_rounding(const IrValue *value)
{
    return value->op == IR_CONVERT && scalar_is_float(value->type.scalar) &&
           type_bytes(value->type) == 2;
}

const char *print_type(Printer *p, const IrValue *value)
{
    if (value->space == SPACE_NONE)
        return may_be_narrow(p, value) ? "i32" : prelude_type(&p->prelude, value->type);
    Scalar element = scalar_real(value->type.scalar);
    if (element != scalar_real(ir_buffer_root(value)->type.scalar))
        return prelude_aliasing_type(&p->prelude, element);
    return prelude_type(&p->prelude, type_of(element, 1));
}

const char *print_qualifiers(Printer *p, const IrValue *buffer)
{
    return job_format(p->job, "%s%s", p->dialect->spaces[buffer->space] ?: "",
                      buffer->is_read_only ? "const " : "");
}

const char *print_routine(Printer *p, const char *name, Scalar scalar)
{
    const char *function = prelude_routine(&p->prelude, name, scalar);
    if (!function)
        diag_bug(p->job, "%s has no '%s' for %s", p->func->target->name, name,
                 scalars[scalar].name);
    return function;
}

Code print_use(Printer *p, const IrValue *value)
{
    const char *name = p->notes[value->id].name;
    if (!name)
        return print_definition(p, value);
    if (print_is_variable(value) || value->space == SPACE_TILE_MAP)
        return CODE(p, AS_PRODUCT, "&%s", name);
    return (Code){name, BINDS_TIGHTLY};
}

static const char *bound(Printer *p, Code code, Tightness at_least)
{
    return code.binding >= at_least ? code.text : job_format(p->job, "(%s)", code.text);
}

const char *print_operand(Printer *p, const IrValue *value, Tightness at_least)
{
    return bound(p, print_use(p, value), at_least);
}

const char *print_arguments(Printer *p, const IrValue *call)
{
    Text text = text_new(p->job);
    list_each (arg, &call->args)
        text_printf(&text, "%s%s", text.length ? ", " : "", print_use(p, *arg).text);
    return text_string(&text);
}

static Code call(Printer *p, const char *function, const IrValue *value)
{
    return CODE(p, TIGHTLY, "%s(%s)", function, print_arguments(p, value));
}

static Code cast(Printer *p, const char *type, Code code)
{
    return CODE(p, TIGHTLY, "(%s)%s", type, bound(p, code, BINDS_TIGHTLY));
}

static Code infix(Printer *p, Code x, const char *spelling, Code y)
{
    Tightness binding = strchr("+-", *spelling)    ? BINDS_AS_SUM
                        : strchr("*/%", *spelling) ? BINDS_AS_PRODUCT
                                                   : BINDS_LOOSELY;
    // Beside a shift or a bitwise operator, readers and compilers want even a sum in brackets.
    bool compares = strchr(spelling, '=') || !strcmp(spelling, "<") || !strcmp(spelling, ">");
    Tightness left = binding != BINDS_LOOSELY ? binding : compares ? BINDS_AS_SUM : BINDS_TIGHTLY;
    Tightness right = binding != BINDS_LOOSELY ? binding + 1 : left;
    return (Code){job_format(p->job, "%s %s %s", bound(p, x, left), spelling, bound(p, y, right)),
                  binding};
}

static Code signed_literal(const char *text)
{
    return (Code){text, *text == '-' ? BINDS_AS_PRODUCT : BINDS_TIGHTLY};
}

static Code print_float(Printer *p, const IrValue *value)
{
    Scalar scalar = value->type.scalar;
    if (type_bytes(value->type) == 2) {
        uint16_t bits;
        value_store(&bits, scalar, value->constant);
        return CODE(p, TIGHTLY, "0x%04x", bits);
    }
    if (isfinite(value->constant.re))
        return signed_literal(job_format(p->job, "%s%s",
                                         ir_float_literal(p->job, value->constant.re),
                                         scalar == SCALAR_F32 ? "f" : ""));
    uint32_t bits;
    value_store(&bits, SCALAR_F32, value->constant);
    Code single = CODE(p, TIGHTLY, "%s(0x%08" PRIx32 ")",
                       prelude_bitcast(&p->prelude, TYPE(U32), TYPE(F32)), bits);
    return scalar == SCALAR_F32 ? single : cast(p, "f64", single);
}

static Code print_constant(Printer *p, const IrValue *value)
{
    Value number = value->constant;
    Scalar scalar = value->type.scalar;
    if (scalar_is_float(scalar))
        return print_float(p, value);
    const char *suffix = p->dialect->long_suffix;
    if (scalar == SCALAR_U32 || scalar == SCALAR_U64)
        return CODE(p, TIGHTLY, "%" PRIu64 "u%s", number.u, scalar == SCALAR_U32 ? "" : suffix);
    if (number.i == INT64_MIN)
        return CODE(p, AS_SUM, "%" PRId64 "%s - 1", number.i + 1, suffix);
    return signed_literal(
        job_format(p->job, "%" PRId64 "%s", number.i, scalar == SCALAR_I64 ? suffix : ""));
}

static const char *unsigned_type(Printer *p, Type type)
{
    int bytes = scalars[type.scalar].bytes;
    if (type.lanes == 1)
        return bytes > 4 ? "u64" : "u32";
    return prelude_type(&p->prelude, type_of(SCALAR_U8 + __builtin_ctz(bytes), type.lanes));
}

static Code apply_operator(Printer *p, Op op, Code x, Code y)
{
    if (ops[op].operand_count == 2)
        return infix(p, x, ops[op].spelling, y);
    return CODE(p, AS_PRODUCT, "%s%s", ops[op].spelling, bound(p, x, BINDS_TIGHTLY));
}

static Code print_operator(Printer *p, const IrValue *value)
{
    const IrValue *first = value->args.items[0], *last = list_last(&value->args);
    Op op = value->math;
    Type type = value->type;
    Code x = print_use(p, first), y = value->args.count == 1 ? x : print_use(p, last);
    if (type.scalar == SCALAR_INDEX) {
        if (!may_be_narrow(p, value) && may_be_narrow(p, first) && may_be_narrow(p, last))
            x = cast(p, "i64", x);
        return apply_operator(p, op, x, y);
    }
    bool can_overflow = op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_NEG;
    if (!scalar_is_integer(type.scalar) || type.scalar == SCALAR_U32 || type.scalar == SCALAR_U64 ||
        !(can_overflow || op == OP_COMPLEMENT))
        return apply_operator(p, op, x, y);
    // Only unsigned arithmetic wraps in C, and narrow operands would be promoted to int.
    const char *wrapping = unsigned_type(p, type);
    return cast(p, print_type(p, value),
                apply_operator(p, op, cast(p, wrapping, x), cast(p, wrapping, y)));
}

static bool fits_32_bits(const IrValue *value)
{
    return value->bounds.max <= UINT32_MAX;
}

// Shifts and masks round down for either sign. Unsigned division is the cheapest of the rest.
static Code print_division(Printer *p, const IrValue *value, bool is_remainder)
{
    const IrValue *x = value->args.items[0], *y = value->args.items[1];
    if (y->op == IR_CONSTANT && is_power_of_two(y->constant.i)) {
        int shift = __builtin_ctzll(y->constant.u);
        Code whole = print_use(p, x);
        if (shift >= 31 && may_be_narrow(p, x))
            whole = cast(p, "i64", whole);
        return is_remainder ? infix(p, whole, "&", CODE(p, TIGHTLY, "%" PRId64, y->constant.i - 1))
                            : infix(p, whole, ">>", CODE(p, TIGHTLY, "%d", shift));
    }
    if (value->op == IR_MATH)
        return call(p, print_routine(p, is_remainder ? "mod" : "div", value->type.scalar), value);
    Code dividend = print_use(p, x), divisor = print_use(p, y);
    const char *spelling = is_remainder ? "%" : "/";
    if (value->type.scalar == SCALAR_U32 || value->type.scalar == SCALAR_U64)
        return infix(p, dividend, spelling, divisor);
    const char *type = fits_32_bits(x) && fits_32_bits(y) ? "u32" : "u64";
    return cast(p, print_type(p, value),
                infix(p, cast(p, type, dividend), spelling, cast(p, type, divisor)));
}

static Code print_shift(Printer *p, const IrValue *value)
{
    const IrValue *x = value->args.items[0], *count = value->args.items[1];
    bool is_left = value->math == OP_SHL;
    if (count->bounds.min < 0 || count->bounds.max >= 8 * type_bytes(value->type))
        return call(p, print_routine(p, is_left ? "shl" : "shr", value->type.scalar), value);
    const char *type = prelude_type(&p->prelude, value->type);
    Code whole = cast(p, is_left ? unsigned_type(p, value->type) : type, print_use(p, x));
    Code shifted = infix(p, whole, ops[value->math].spelling, print_use(p, count));
    return is_left ? cast(p, type, shifted) : shifted;
}

static Code print_function(Printer *p, const IrValue *value)
{
    const IrValue *x = value->args.items[0];
    const char *name = ops[value->math].spelling;
    if (value->type.lanes > 1)
        return call(p, prelude_vector_function(&p->prelude, value->math, value->type), value);
    bool is_narrow =
        may_be_narrow(p, value) && may_be_narrow(p, x) && may_be_narrow(p, list_last(&value->args));
    // Strict code has no vector loops to gain from an `exp` of our own, and so takes the library's.
    bool is_plain = value->math == OP_EXP && p->func->math == MATH_STRICT &&
                    p->func->target->dialect == DIALECT_C;
    const char *routine =
        is_plain ? NULL
                 : prelude_routine(&p->prelude, name, is_narrow ? SCALAR_I32 : x->type.scalar);
    if (routine)
        return call(p, routine, value);
    return call(p,
                job_format(p->job, "%s%s", value->math == OP_ABS ? "fabs" : name,
                           x->type.scalar == SCALAR_F32 ? p->dialect->single_suffix : ""),
                value);
}

static Code print_math(Printer *p, const IrValue *value)
{
    const IrValue *x = value->args.items[0];
    switch (value->math) {
    case OP_RE:
    case OP_IM: // Only a launch's arguments are still complex.
        return CODE(p, TIGHTLY, "%s.%s", print_use(p, x).text, ops[value->math].spelling);
    case OP_DIV:
    case OP_MOD:
        if (scalar_is_integer(x->type.scalar))
            return print_division(p, value, value->math == OP_MOD);
        return value->math == OP_DIV ? print_operator(p, value)
                                     : call(p, print_routine(p, "mod", x->type.scalar), value);
    case OP_SHL:
    case OP_SHR: return print_shift(p, value);
    default: return value->math < OP_MIN ? print_operator(p, value) : print_function(p, value);
    }
}

static Code print_select(Printer *p, const IrValue *value)
{
    IrValue *const *args = value->args.items;
    Code then = print_use(p, args[1]);
    if (may_be_narrow(p, args[1]) && may_be_narrow(p, args[2]) && !may_be_narrow(p, value))
        then = cast(p, "i64", then);
    return CODE(p, LOOSELY, "%s ? %s : %s", print_operand(p, args[0], BINDS_AS_SUM),
                bound(p, then, BINDS_AS_SUM), print_operand(p, args[2], BINDS_AS_SUM));
}

static Code print_conversion(Printer *p, const IrValue *value)
{
    const IrValue *x = value->args.items[0];
    Scalar from = x->type.scalar, to = value->type.scalar;
    if (to == SCALAR_BOOL)
        return infix(p, print_use(p, x), "!=", (Code){"0", BINDS_TIGHTLY});
    if (to == SCALAR_BF16 && !p->func->target->has_packed_rounding)
        return call(p, print_routine(p, "round_to", to), value);
    if (scalar_is_float(from) &&
        (scalar_is_integer(to) || scalars[from].bytes == 2 || scalars[to].bytes == 2))
        return call(p, print_routine(p, job_format(p->job, "%s_to", scalars[from].name), to),
                    value);
    return cast(p, print_type(p, value), print_use(p, x));
}

// `count` narrow lanes as one word, the first in its lowest bits.
static const char *print_word(Printer *p, IrValue *const *lanes, int count)
{
    Scalar scalar = lanes[0]->type.scalar;
    if (print_is_rounding(lanes[0]) && print_is_rounding(lanes[1]) &&
        p->func->target->has_packed_rounding)
        return job_format(p->job, "%s(%s, %s)", print_routine(p, "pack", scalar),
                          print_use(p, lanes[0]->args.items[0]).text,
                          print_use(p, lanes[1]->args.items[0]).text);
    int bits = 8 * scalars[scalar].bytes;
    Text text = text_new(p->job);
    for (int i = 0; i < count; i++)
        text_printf(&text, "%s(u32)(u%d)%s << %d", i ? " | " : "", bits,
                    print_operand(p, lanes[i], BINDS_TIGHTLY), i * bits);
    return text.chars;
}

// An initialiser, so a vector always has a name.
static Code print_vector(Printer *p, const IrValue *value)
{
    if (p->dialect->vectors == VECTORS_OPENCL)
        return CODE(p, TIGHTLY, "(%s)(%s)", print_type(p, value), print_arguments(p, value));
    if (p->dialect->vectors == VECTORS_GNU)
        return CODE(p, TIGHTLY, "{%s}", print_arguments(p, value));
    const ScalarInfo *word = &scalars[prelude_vector_word(value->type)];
    int per_word = word->bytes / scalars[value->type.scalar].bytes;
    if (per_word == 1)
        return CODE(p, TIGHTLY, "{{%s}}", print_arguments(p, value));
    Text text = text_new(p->job);
    for (int i = 0; i < value->args.count; i += per_word)
        text_printf(&text, word->bytes == 4 ? "%s%s" : "%s(u16)(%s)", i ? ", " : "",
                    print_word(p, value->args.items + i, per_word));
    return CODE(p, TIGHTLY, "{{%s}}", text.chars);
}

// Memory that is not ours may hold any byte for true.
static Code normalized(Printer *p, const IrValue *value, Code code)
{
    return value->type.scalar == SCALAR_BOOL ? infix(p, code, "!=", (Code){"0", BINDS_TIGHTLY})
                                             : code;
}

static Code print_lane(Printer *p, const IrValue *value)
{
    const IrValue *vector = value->args.items[0];
    const char *name = print_use(p, vector).text;
    int lane = (int)value->args.items[1]->constant.i, bytes = type_bytes(value->type);
    if (p->dialect->vectors == VECTORS_OPENCL)
        return CODE(p, TIGHTLY, "%s.s%x", name, lane);
    if (p->dialect->vectors == VECTORS_GNU)
        return CODE(p, TIGHTLY, "%s[%d]", name, lane);
    int per_word = scalars[prelude_vector_word(vector->type)].bytes / bytes;
    if (per_word == 1)
        return CODE(p, TIGHTLY, "%s.at[%d]", name, lane);
    return CODE(p, TIGHTLY, "(%s)(%s.at[%d] >> %d)", print_type(p, value), name, lane / per_word,
                lane % per_word * 8 * bytes);
}

// NVRTC 13 takes a struct's store apart, and fails to join it again where it has regrouped the
// terms of the address meanwhile. An index that counts whole vectors cannot be regrouped.
static const char *print_whole_vector(Printer *p, const IrValue *store)
{
    Type type = ir_accessed_type(store);
    const IrValue *buffer = store->args.items[0], *index = store->args.items[1];
    if (p->dialect->vectors != VECTORS_AS_STRUCTS || store->op != IR_STORE || type.lanes == 1 ||
        buffer->space != SPACE_GLOBAL || buffer->align_bytes < type_bytes(type) ||
        index->type.scalar != SCALAR_INDEX || may_be_narrow(p, index) ||
        ir_multiple_of(index) % type.lanes != 0)
        return NULL;
    int64_t offset = index->sum ? index->sum->constant / type.lanes : 0;
    const char *start = print_operand(p, index, BINDS_AS_SUM);
    if (offset)
        start = job_format(p->job, "%s - %" PRId64, start, offset * type.lanes);
    return job_format(p->job, "((%s *)%s)[((%s) >> %d) + %" PRId64 "]",
                      prelude_type(&p->prelude, type), p->notes[buffer->id].name, start,
                      __builtin_ctz(type.lanes), offset);
}

const char *print_element(Printer *p, const IrValue *access)
{
    const char *whole = print_whole_vector(p, access);
    if (whole)
        return whole;
    Type type = ir_accessed_type(access);
    const IrValue *buffer = access->args.items[0];
    const char *name = p->notes[buffer->id].name;
    if (print_is_variable(buffer))
        return name;
    const char *element =
        job_format(p->job, "%s[%s]", name, print_use(p, access->args.items[1]).text);
    if (type.lanes == 1)
        return element;
    // Or GCC loads it again for each use, where the author of a tuned launch has counted loads.
    bool is_kept = p->func->target->has_simd && access->parent->launch->launch.is_tuned &&
                   p->notes[access->id].use_count > 1 &&
                   ir_buffer_root(buffer)->count != type.lanes;
    return job_format(p->job, "*(%s%s%s *)&%s", is_kept ? "volatile " : "",
                      print_qualifiers(p, buffer), prelude_type(&p->prelude, type), element);
}

static Code print_load(Printer *p, const IrValue *value)
{
    Code element = {print_element(p, value), BINDS_TIGHTLY};
    bool is_foreign = value->type.lanes == 1 && value->args.items[0]->space == SPACE_GLOBAL;
    return is_foreign ? normalized(p, value, element) : element;
}

static Code print_id(Printer *p, const IrValue *value)
{
    const char *name = ir_ops[value->op].name;
    Code id = p->dialect->has_grid ? call(p, print_routine(p, name, SCALAR_VOID), value)
                                   : (Code){name, BINDS_TIGHTLY};
    return may_be_narrow(p, value) || !p->dialect->prefers_32_bits ? id : cast(p, "i64", id);
}

static Code print_atomic(Printer *p, const IrValue *atomic)
{
    const char *name = atomic->math == OP_ADD   ? "atomic_add"
                       : atomic->math == OP_OR  ? "atomic_or"
                       : atomic->math == OP_MIN ? "atomic_min"
                                                : "atomic_max";
    return CODE(p, TIGHTLY, "%s(&%s, %s)", print_routine(p, name, atomic->type.scalar),
                print_element(p, atomic), print_use(p, atomic->args.items[2]).text);
}

static Code print_intrinsic(Printer *p, const IrValue *value)
{
    if (value->intrinsic == INTRINSIC_PAIR_PRODUCTS)
        return call(p, prelude_pair_products(&p->prelude, value->type), value);
    if (value->intrinsic >= INTRINSIC_LOAD_FIRST && value->intrinsic <= INTRINSIC_PICK_FIRST) {
        const IrValue *vector =
            value->intrinsic == INTRINSIC_STORE_FIRST ? list_last(&value->args) : value;
        return call(p, prelude_first_lanes(&p->prelude, value->intrinsic, vector->type), value);
    }
    IrValue passed = *value;
    passed.args.items += intrinsics[value->intrinsic].attribute_count;
    passed.args.count -= intrinsics[value->intrinsic].attribute_count;
    Scalar scalar =
        value->intrinsic == INTRINSIC_PERMUTE ? value->args.items[0]->type.scalar : SCALAR_VOID;
    const char *name = intrinsics[value->intrinsic].name;
    if (p->dialect == &dialect_cuda && !prelude_routine(&p->prelude, name, scalar))
        return call(p, ptx_intrinsic(&p->prelude, p->func->target, value), &passed);
    return call(p, print_routine(p, name, scalar), &passed);
}

Code print_definition(Printer *p, const IrValue *value)
{
    IrValue *const *args = value->args.items;
    switch (value->op) {
    case IR_CONSTANT: return print_constant(p, value);
    case IR_MATH: return print_math(p, value);
    case IR_QUOTIENT:
    case IR_RESIDUE: return print_division(p, value, value->op == IR_RESIDUE);
    case IR_HIGH_PRODUCT:
        return call(p, print_routine(p, "high_product", value->type.scalar), value);
    case IR_SELECT: return print_select(p, value);
    case IR_CONVERT: return print_conversion(p, value);
    case IR_BITCAST:
        return call(p, prelude_bitcast(&p->prelude, args[0]->type, value->type), value);
    case IR_VECTOR: return print_vector(p, value);
    case IR_LANE: return normalized(p, value, print_lane(p, value));
    case IR_BLOCK_ID:
    case IR_BLOCK_COUNT:
    case IR_WARP_ID:
    case IR_THREAD_ID: return print_id(p, value);
    case IR_LANE_ID: return (Code){"0", BINDS_TIGHTLY}; // a ramp is printed as lane 0 has it
    case IR_LOAD: return print_load(p, value);
    case IR_SHUFFLE: return call(p, prelude_shuffle(&p->prelude, value->type), value);
    case IR_ATOMIC: return print_atomic(p, value);
    case IR_INTRINSIC: return print_intrinsic(p, value);
    default:
        diag_bug(p->job, "%s cannot be printed for %s", ir_ops[value->op].name,
                 p->func->target->name);
    }
}
