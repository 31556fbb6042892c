// Builds constants, operations, conversions and vectors, folding what it can. No rule here changes
// the result of a floating-point operation.

#include <math.h>

#include "ir/bounds.h"
#include "ir/integer.h"

bool ir_match_int(const IrValue *value, int64_t *number)
{
    if (value->op != IR_CONSTANT || !(ir_is_integer(value) || value->type.scalar == SCALAR_BOOL))
        return false;
    *number = value->constant.i;
    return true;
}

IrValue *ir_constant(IrBuilder *b, Scalar scalar, Value value)
{
    if (!scalar_is_complex(scalar))
        value.im = 0;
    return ir_place(b,
                    &(IrValue){.op = IR_CONSTANT, .type = type_of(scalar, 1), .constant = value});
}

IrValue *ir_int(IrBuilder *b, Scalar scalar, int64_t number)
{
    return ir_constant(b, scalar, value_from_int(number, scalar));
}

IrValue *ir_float(IrBuilder *b, Scalar scalar, double number)
{
    return ir_constant(b, scalar, value_from_double(number, scalar));
}

IrValue *ir_index(IrBuilder *b, int64_t number)
{
    return ir_int(b, SCALAR_INDEX, number);
}

static void check_operands(IrBuilder *b, Op op, IrValue *const *operands)
{
    Type type = operands[0]->type;
    for (int i = 0; i < ops[op].operand_count; i++)
        if (!type_equal(operands[i]->type, type) || operands[i]->space != SPACE_NONE ||
            !(ops[op].accepts >> scalars[type.scalar].class & 1))
            diag_bug(b->job, "'%s' cannot take %s with %s", ops[op].spelling, type_name(type).text,
                     operands[i]->space ? "a buffer" : type_name(operands[i]->type).text);
}

// NULL unless every operand is a constant.
static IrValue *fold(IrBuilder *b, Op op, IrValue *const *operands)
{
    Value values[MAX_OPERANDS] = {0};
    for (int i = 0; i < ops[op].operand_count; i++) {
        if (operands[i]->op != IR_CONSTANT)
            return NULL;
        values[i] = operands[i]->constant;
    }
    Type type = operands[0]->type;
    return ir_constant(b, op_result_type(op, type).scalar, value_apply(op, type.scalar, values));
}

static bool commutes(Op op)
{
    return op == OP_ADD || op == OP_MUL || op == OP_AND || op == OP_OR || op == OP_XOR ||
           op == OP_EQ || op == OP_NE || op == OP_MIN || op == OP_MAX;
}

static IrValue *simplify_bool(IrBuilder *b, Op op, IrValue *x, IrValue *y)
{
    int64_t truth;
    if (op == OP_NOT)
        return ir_is_math(x, OP_NOT) ? x->args.items[0] : NULL;
    if (x == y && (op == OP_AND || op == OP_OR))
        return x;
    if (!ir_match_int(y, &truth))
        return NULL;
    if (op == OP_AND || op == OP_OR)
        return truth == (op == OP_AND) ? x : y;
    return truth == (op == OP_EQ) ? x : ir_unary(b, OP_NOT, x);
}

static IrValue *simplify_inexact(Op op, IrValue *x)
{
    if (ir_is_math(x, OP_COMPLEX) && (op == OP_RE || op == OP_IM))
        return x->args.items[op == OP_IM];
    return scalar_is_float(x->type.scalar) && (op == OP_RE || op == OP_CONJ) ? x : NULL;
}

IrValue *ir_math(IrBuilder *b, Op op, IrValue *const *operands)
{
    check_operands(b, op, operands);
    IrValue *result = fold(b, op, operands);
    if (result)
        return result;
    int count = ops[op].operand_count;
    IrValue *args[MAX_OPERANDS];
    memcpy(args, operands, (size_t)count * sizeof(IrValue *));
    Type type = args[0]->type;
    if (op == OP_COMPLEX && scalars[type.scalar].bytes == 2) {
        IrValue *re = ir_convert(b, SCALAR_F32, args[0]);
        return ir_binary(b, op, re, ir_convert(b, SCALAR_F32, args[1]));
    }
    if (commutes(op) && args[0]->op == IR_CONSTANT) {
        args[0] = operands[1];
        args[1] = operands[0];
    }
    if (ir_is_integer(args[0]))
        result = integer_simplify(b, op, args[0], args[count - 1]);
    else if (type_equal(type, TYPE(BOOL)))
        result = simplify_bool(b, op, args[0], args[count - 1]);
    else if (op == OP_IM && scalar_is_float(type.scalar))
        result = ir_splat(b, ir_float(b, type.scalar, 0), type.lanes);
    else
        result = simplify_inexact(op, args[0]);
    return result ? result
                  : ir_place(b, &(IrValue){.op = IR_MATH,
                                           .math = op,
                                           .type = op_result_type(op, type),
                                           .args = {.items = args, .count = count}});
}

IrValue *ir_unary(IrBuilder *b, Op op, IrValue *x)
{
    ir_expect(b, ops[op].operand_count == 1);
    return ir_math(b, op, (IrValue *[MAX_OPERANDS]){x});
}

IrValue *ir_binary(IrBuilder *b, Op op, IrValue *x, IrValue *y)
{
    ir_expect(b, ops[op].operand_count == 2);
    return ir_math(b, op, (IrValue *[MAX_OPERANDS]){x, y});
}

IrValue *ir_binary_int(IrBuilder *b, Op op, IrValue *x, int64_t y)
{
    return ir_binary(b, op, x, ir_splat(b, ir_int(b, x->type.scalar, y), x->type.lanes));
}

IrValue *ir_add(IrBuilder *b, IrValue *x, IrValue *y)
{
    return ir_binary(b, OP_ADD, x, y);
}

IrValue *ir_sub(IrBuilder *b, IrValue *x, IrValue *y)
{
    return ir_binary(b, OP_SUB, x, y);
}

IrValue *ir_mul(IrBuilder *b, IrValue *x, IrValue *y)
{
    return ir_binary(b, OP_MUL, x, y);
}

static IrValue *divide_non_negative(IrBuilder *b, Op op, IrValue *x, IrValue *y)
{
    IrValue *operands[MAX_OPERANDS] = {x, y};
    check_operands(b, op, operands);
    ir_expect(b, ir_is_integer(x));
    IrValue *folded = fold(b, op, operands);
    return folded ? folded : integer_divide(b, op, x, y, true);
}

IrValue *ir_quotient(IrBuilder *b, IrValue *x, IrValue *y)
{
    return divide_non_negative(b, OP_DIV, x, y);
}

IrValue *ir_residue(IrBuilder *b, IrValue *x, IrValue *y)
{
    return divide_non_negative(b, OP_MOD, x, y);
}

IrValue *ir_quotient_up(IrBuilder *b, IrValue *x, IrValue *y)
{
    return ir_quotient(b, ir_add(b, x, ir_binary_int(b, OP_SUB, y, 1)), y);
}

IrValue *ir_select(IrBuilder *b, IrValue *condition, IrValue *then, IrValue *otherwise)
{
    ir_expect(b, condition->type.scalar == SCALAR_BOOL && type_equal(then->type, otherwise->type));
    ir_expect(b, condition->type.lanes == 1 || condition->type.lanes == then->type.lanes);
    ir_expect(b, then->space == SPACE_NONE && otherwise->space == SPACE_NONE);
    int64_t truth;
    if (ir_match_int(condition, &truth))
        return truth ? then : otherwise;
    if (then == otherwise)
        return then;
    if (type_equal(then->type, TYPE(BOOL))) {
        if (ir_match_int(otherwise, &truth) && !truth)
            return ir_binary(b, OP_AND, condition, then);
        if (ir_match_int(then, &truth) && truth)
            return ir_binary(b, OP_OR, condition, otherwise);
    }
    return ir_place(b, &(IrValue){.op = IR_SELECT,
                                  .type = then->type,
                                  .args = IR_ARGS(condition, then, otherwise)});
}

// Whether `x` is an exact copy, in a wider type, of a float of type `narrow`.
static bool is_widened(const IrValue *x, Scalar narrow)
{
    return x->op == IR_CONVERT && x->args.items[0]->type.scalar == narrow &&
           scalar_is_float(narrow) && scalar_is_float(x->type.scalar) &&
           scalars[x->type.scalar].bytes > scalars[narrow].bytes;
}

IrValue *ir_convert(IrBuilder *b, Scalar to, IrValue *x)
{
    ir_expect(b, x->space == SPACE_NONE && x->type.scalar != SCALAR_VOID && to != SCALAR_VOID);
    if (x->type.scalar == to)
        return x;
    if (x->op == IR_CONSTANT)
        return ir_constant(b, to, value_convert(x->constant, x->type.scalar, to));
    if (is_widened(x, to))
        return x->args.items[0];
    IrValue *simple = ir_is_integer(x) && scalar_is_integer(to) ? integer_convert(b, to, x) : NULL;
    return simple ? simple
                  : ir_place(b, &(IrValue){.op = IR_CONVERT,
                                           .type = type_of(to, x->type.lanes),
                                           .args = IR_ARGS(x)});
}

IrValue *ir_bitcast(IrBuilder *b, Type to, IrValue *x)
{
    ir_expect(b, x->space == SPACE_NONE && type_bytes(to) == type_bytes(x->type));
    ir_expect(b, !scalar_is_complex(to.scalar) && !scalar_is_complex(x->type.scalar));
    if (type_equal(x->type, to))
        return x;
    if (x->op == IR_BITCAST)
        return ir_bitcast(b, to, x->args.items[0]);
    if (x->op == IR_CONSTANT && to.lanes == 1) {
        uint64_t bits;
        value_store(&bits, x->type.scalar, x->constant);
        Value value = value_load(&bits, to.scalar);
        if (!scalar_is_float(to.scalar) || !isnan(value.re)) // A Value keeps no NaN's payload.
            return ir_constant(b, to.scalar, value);
    }
    return ir_place(b, &(IrValue){.op = IR_BITCAST, .type = to, .args = IR_ARGS(x)});
}

// The vector whose lanes these are, all of them and in order, or NULL.
static IrValue *source_of_lanes(IrValue *const *lanes, int count)
{
    for (int i = 0; i < count; i++) {
        int64_t lane;
        if (lanes[i]->op != IR_LANE || lanes[i]->args.items[0] != lanes[0]->args.items[0] ||
            !ir_match_int(lanes[i]->args.items[1], &lane) || lane != i)
            return NULL;
    }
    return lanes[0]->args.items[0]->type.lanes == count ? lanes[0]->args.items[0] : NULL;
}

IrValue *ir_vector(IrBuilder *b, IrValue *const *lanes, int lane_count)
{
    ir_expect(b, is_power_of_two(lane_count) && lane_count <= MAX_LANES);
    Scalar scalar = lanes[0]->type.scalar;
    for (int i = 0; i < lane_count; i++)
        ir_expect(b,
                  lanes[i]->space == SPACE_NONE && type_equal(lanes[i]->type, type_of(scalar, 1)));
    IrValue *whole = lane_count == 1 ? lanes[0] : source_of_lanes(lanes, lane_count);
    return whole ? whole
                 : ir_place(b, &(IrValue){
                                   .op = IR_VECTOR,
                                   .type = type_of(scalar, lane_count),
                                   .args = {.items = (IrValue **)lanes, .count = lane_count},
                               });
}

IrValue *ir_splat(IrBuilder *b, IrValue *x, int lane_count)
{
    IrValue *lanes[MAX_LANES];
    for (int i = 0; i < MAX_LANES; i++)
        lanes[i] = x;
    return ir_vector(b, lanes, lane_count);
}

IrValue *ir_lane(IrBuilder *b, IrValue *vector, IrValue *lane)
{
    ir_expect(b, vector->space == SPACE_NONE && ir_is_integer(lane));
    if (vector->type.lanes == 1)
        return vector;
    int64_t number;
    if (ir_match_int(lane, &number)) {
        // A lane that does not exist can only be on a side of a select that is not taken.
        number &= vector->type.lanes - 1;
        if (vector->op == IR_VECTOR)
            return vector->args.items[number];
        lane = ir_index(b, number);
    }
    return ir_place(b, &(IrValue){.op = IR_LANE,
                                  .type = type_of(vector->type.scalar, 1),
                                  .args = IR_ARGS(vector, lane)});
}

IrValue *ir_lane_at(IrBuilder *b, IrValue *vector, int lane)
{
    return ir_lane(b, vector, ir_index(b, lane));
}
