// Calls for a row of lanes: intrinsics with a vector form, sub-group primitives, and the rest.

#include "clc/cpu/widen.h"

typedef enum {
    ON_RESULT,             // what it is overloaded on
    ON_RESULT_WITH_FLAG,   // and its last argument is a constant that stays scalar
    ON_ARGUMENT,           // the first
    ON_ARGUMENT_WITH_FLAG, // likewise
    ON_RESULT_AND_FIRST,
    ON_RESULT_AND_SECOND,
} Overloading;

static const struct {
    Overloading overloading;
    const char *names;
} LANEWISE[] = {
    {ON_RESULT, " fabs fma fmuladd sqrt floor ceil trunc rint nearbyint round roundeven copysign "
                "minnum maxnum minimum maximum minimumnum maximumnum canonicalize smin smax umin "
                "umax ctpop bswap bitreverse fshl fshr sadd.sat uadd.sat ssub.sat usub.sat "},
    {ON_RESULT_WITH_FLAG, " abs ctlz cttz "},
    {ON_ARGUMENT, " sadd.with.overflow uadd.with.overflow ssub.with.overflow usub.with.overflow "
                  "smul.with.overflow umul.with.overflow "},
    {ON_ARGUMENT_WITH_FLAG, " is.fpclass "},
    {ON_RESULT_AND_FIRST, " fptosi.sat fptoui.sat scmp ucmp "},
    {ON_RESULT_AND_SECOND, " ldexp "},
};

static LLVMValueRef widen_lanewise(const Widener *w, LLVMValueRef call, int row, const char *name,
                                   Overloading overloading)
{
    int count = (int)LLVMGetNumArgOperands(call);
    bool has_flag = overloading == ON_RESULT_WITH_FLAG || overloading == ON_ARGUMENT_WITH_FLAG;
    LLVMValueRef arguments[3];
    for (int i = 0; i < count; i++)
        arguments[i] = has_flag && i == count - 1 ? LLVMGetOperand(call, i)
                                                  : wide_of(w, LLVMGetOperand(call, i), row);
    LLVMTypeRef types[3] = {wide_type(w, LLVMTypeOf(call))};
    if (overloading == ON_ARGUMENT || overloading == ON_ARGUMENT_WITH_FLAG)
        types[0] = LLVMTypeOf(arguments[0]);
    else if (overloading >= ON_RESULT_AND_FIRST)
        types[1] = LLVMTypeOf(arguments[overloading == ON_RESULT_AND_SECOND]);
    return build_direct_call(w->code->builder, intrinsic(w->code, name, types), arguments, count);
}

// NULL if it has no vector form.
static LLVMValueRef widen_intrinsic(const Widener *w, LLVMValueRef call, int row)
{
    const char *full = callee_of(call);
    if (strncmp(full, "llvm.", 5) != 0)
        return NULL;
    // The name is what comes before the types, each of which has a digit.
    int length = (int)strcspn(full, "0123456789");
    while (full[length] && full[length] != '.')
        length--;
    const char *word = job_format(w->code->job, " %.*s ", length - 5, full + 5);
    for (size_t i = 0; i < COUNT_OF(LANEWISE); i++)
        if (strstr(LANEWISE[i].names, word))
            return widen_lanewise(w, call, row, job_format(w->code->job, "%.*s", length, full),
                                  LANEWISE[i].overloading);
    return NULL;
}

static LLVMValueRef widen_sub_group_shuffle(const Widener *w, LLVMValueRef call, int row)
{
    const Code *code = w->code;
    LLVMBuilderRef b = code->builder;
    LLVMValueRef values = LLVMBuildFreeze(b, wide_of(w, LLVMGetOperand(call, 0), row), "");
    bool is_broadcast = shape_of(w->shapes, call).kind == SHAPE_LINEAR;
    LLVMValueRef sources = (is_broadcast ? scalar_of : wide_of)(w, LLVMGetOperand(call, 1), row);
    sources = LLVMBuildAnd(b, sources, integer_constant(LLVMTypeOf(sources), w->lanes - 1), "");
    if (is_broadcast)
        return LLVMBuildExtractElement(b, values, sources, "");
    return build_permutation(w, values, sources);
}

LLVMValueRef widen_call(Widener *w, LLVMValueRef call, int row, LLVMValueRef mask)
{
    LLVMBuilderRef b = w->code->builder;
    if (is_call_to(call, SUB_GROUP_BARRIER))
        return NULL;
    if (is_call_to(call, YIELD))
        return build_named_call(b, YIELD, w->code->nothing, NULL, 0);
    if (is_call_to(call, SUB_GROUP_SHUFFLE))
        return widen_sub_group_shuffle(w, call, row);
    if (is_call_to(call, SUB_GROUP_BALLOT)) {
        LLVMValueRef votes = LLVMBuildIsNotNull(b, wide_of(w, LLVMGetOperand(call, 0), row), "");
        return LLVMBuildZExt(b, build_mask_bits(w, build_masked_condition(w, mask, votes)),
                             LLVMTypeOf(call), "");
    }
    LLVMValueRef wide = widen_intrinsic(w, call, row);
    return wide ? wide : widen_lane_by_lane(w, call, row, mask);
}

// A loop reads its operands from memory, since a register has no element that a variable can name.
static LLVMValueRef build_spill(const Widener *w, LLVMValueRef operand, LLVMValueRef wide)
{
    LLVMTypeRef type = LLVMTypeOf(operand);
    LLVMTypeKind kind = LLVMGetTypeKind(type);
    if (kind != LLVMPointerTypeKind && kind != LLVMFloatTypeKind && kind != LLVMDoubleTypeKind &&
        type != w->code->i32 && type != w->code->i64)
        return NULL;
    LLVMValueRef spill = new_variable(w->code, LLVMTypeOf(wide));
    build_store(w->code, wide, spill, LLVMGetAlignment(spill));
    return spill;
}

static LLVMValueRef build_for_lane(const Widener *w, LLVMValueRef instruction, LLVMValueRef lane,
                                   const LLVMValueRef *operands, const LLVMValueRef *spills)
{
    const Code *code = w->code;
    LLVMValueRef copy = LLVMInstructionClone(instruction);
    for (int i = 0; i < LLVMGetNumOperands(copy); i++) {
        LLVMValueRef own = operands[i], operand = LLVMGetOperand(instruction, i);
        LLVMTypeRef type = LLVMTypeOf(operand);
        if (spills[i])
            own = LLVMBuildLoad2(code->builder, type,
                                 LLVMBuildGEP2(code->builder, type, spills[i], &lane, 1, ""), "");
        else if (!shape_is_flat(shape_of(w->shapes, operand)))
            own = build_get_lane(w, type, own, lane);
        LLVMSetOperand(copy, i, own);
    }
    LLVMInsertIntoBuilder(code->builder, copy);
    forget_aliasing(code, copy);
    return copy;
}

LLVMValueRef widen_lane_by_lane(Widener *w, LLVMValueRef instruction, int row, LLVMValueRef mask)
{
    const Code *code = w->code;
    LLVMBuilderRef b = code->builder;
    int count = LLVMGetNumOperands(instruction);
    LLVMValueRef *operands = job_array(code->job, LLVMValueRef, 2 * count),
                 *spills = operands + count;
    for (int i = 0; i < count; i++) {
        LLVMValueRef operand = LLVMGetOperand(instruction, i);
        bool is_flat = shape_is_flat(shape_of(w->shapes, operand));
        operands[i] = (is_flat ? scalar_of : wide_of)(w, operand, row);
        spills[i] = is_flat ? NULL : build_spill(w, operand, operands[i]);
    }
    LLVMValueRef results = NULL;
    if (LLVMGetFirstUse(instruction)) {
        LLVMTypeRef type = wide_type(w, LLVMTypeOf(instruction));
        results = new_variable(code, type);
        build_store(code, LLVMConstNull(type), results, LLVMGetAlignment(results));
    }
    LLVMValueRef all = LLVMBuildZExt(b, build_mask_bits(w, mask), code->i32, "");
    LLVMBasicBlockRef before = LLVMGetInsertBlock(b), body = new_block(code),
                      after = new_block(code);
    LLVMBuildCondBr(b, LLVMBuildIsNotNull(b, all, ""), body, after);

    place_at_end(code, body);
    LLVMValueRef left = LLVMBuildPhi(b, code->i32, "");
    LLVMValueRef lane =
        build_direct_call(code->builder, intrinsic(code, "llvm.cttz", TYPES(code->i32)),
                          ARGUMENTS(left, LLVMConstAllOnes(code->i1)));
    LLVMValueRef result = build_for_lane(w, instruction, lane, operands, spills);
    if (results)
        build_store(code, build_set_lane(w, build_read(code, results), result, lane), results,
                    LLVMGetAlignment(results));
    LLVMValueRef rest = LLVMBuildAnd(b, left, LLVMBuildSub(b, left, const_i32(code, 1), ""), "");
    LLVMAddIncoming(left, (LLVMValueRef[]){all, rest}, (LLVMBasicBlockRef[]){before, body}, 2);
    LLVMBuildCondBr(b, LLVMBuildIsNotNull(b, rest, ""), body, after);
    place_at_end(code, after);
    return results ? build_read(code, results) : NULL;
}
