// Arithmetic for a tile.
//
// Idle lanes compute too, on whatever they hold, so promises that a result does not overflow are
// dropped wherever such a lane could break them for the others.

#include "clc/cpu/widen.h"
#include "clc/division.h"

static void drop_promises(LLVMValueRef instruction)
{
    switch (opcode_of(instruction)) {
    case LLVMAdd:
    case LLVMSub:
    case LLVMMul:
    case LLVMShl:
    case LLVMTrunc:
        LLVMSetNSW(instruction, false);
        LLVMSetNUW(instruction, false);
        break;
    case LLVMUDiv:
    case LLVMSDiv:
    case LLVMLShr:
    case LLVMAShr: LLVMSetExact(instruction, false); break;
    case LLVMZExt: LLVMSetNNeg(instruction, false); break;
    case LLVMICmp: LLVMSetICmpSameSign(instruction, false); break;
    case LLVMGetElementPtr: LLVMGEPSetNoWrapFlags(instruction, 0); break;
    default: break;
    }
}

// LLVM may have removed a guard that it found needless for the active lanes.
static bool may_trap(const Widener *w, LLVMValueRef instruction)
{
    return w->mask[0] && is_division(instruction) &&
           !LLVMIsConstant(LLVMGetOperand(instruction, 1));
}

static LLVMValueRef build_for_first_lane(const Widener *w, LLVMValueRef instruction, int row)
{
    if (may_trap(w, instruction) && shape_of(w->shapes, instruction).by_row)
        return build_safe_division(w->code->builder, opcode_of(instruction),
                                   scalar_of(w, LLVMGetOperand(instruction, 0), row),
                                   scalar_of(w, LLVMGetOperand(instruction, 1), row));
    LLVMValueRef copy = LLVMInstructionClone(instruction);
    bool is_flat = true;
    for (int i = 0; i < LLVMGetNumOperands(copy); i++) {
        LLVMValueRef operand = LLVMGetOperand(instruction, i);
        is_flat &= shape_is_flat(shape_of(w->shapes, operand));
        LLVMSetOperand(copy, i, scalar_of(w, operand, row));
    }
    LLVMInsertIntoBuilder(w->code->builder, copy);
    if (is_flat)
        return copy;
    drop_promises(copy);
    if (opcode_of(copy) != LLVMOr || !LLVMGetIsDisjoint(copy))
        return copy;
    return LLVMBuildAdd(w->code->builder, LLVMGetOperand(copy, 0), LLVMGetOperand(copy, 1), "");
}

// No processor divides vectors of integers. In doubles, (n + 1/2) / d is further from a whole
// number than the rounding of 1 / d can move it, and a loop needs that reciprocal only once.
static LLVMValueRef build_division(const Widener *w, LLVMOpcode opcode, LLVMValueRef n,
                                   LLVMValueRef d, LLVMValueRef flat_divisor)
{
    const Code *code = w->code;
    LLVMBuilderRef b = code->builder;
    bool is_signed = opcode == LLVMSDiv || opcode == LLVMSRem;
    LLVMTypeRef real = LLVMDoubleTypeInContext(code->context);
    LLVMTypeRef reals = LLVMVectorType(real, lanes_of(LLVMTypeOf(n)));
    LLVMOpcode to_real = is_signed ? LLVMSIToFP : LLVMUIToFP;
    LLVMValueRef quotient = LLVMBuildCast(b, to_real, n, reals, "");
    if (flat_divisor) {
        LLVMValueRef half = build_broadcast(w, LLVMConstReal(real, 0.5));
        if (is_signed)
            half = build_direct_call(code->builder, intrinsic(code, "llvm.copysign", TYPES(reals)),
                                     ARGUMENTS(half, quotient));
        LLVMValueRef reciprocal = LLVMBuildFDiv(
            b, LLVMConstReal(real, 1), LLVMBuildCast(b, to_real, flat_divisor, real, ""), "");
        quotient = LLVMBuildFMul(b, LLVMBuildFAdd(b, quotient, half, ""),
                                 build_broadcast(w, reciprocal), "");
    } else {
        quotient = LLVMBuildFDiv(b, quotient, LLVMBuildCast(b, to_real, d, reals, ""), "");
    }
    quotient = LLVMBuildCast(b, is_signed ? LLVMFPToSI : LLVMFPToUI, quotient, LLVMTypeOf(n), "");
    if (opcode == LLVMSDiv || opcode == LLVMUDiv)
        return quotient;
    return LLVMBuildSub(b, n, LLVMBuildMul(b, quotient, d, ""), "");
}

static LLVMValueRef widen_binary(const Widener *w, LLVMValueRef instruction, int row)
{
    LLVMOpcode opcode = opcode_of(instruction);
    LLVMValueRef second = LLVMGetOperand(instruction, 1);
    LLVMValueRef a = wide_of(w, LLVMGetOperand(instruction, 0), row), b = wide_of(w, second, row);
    LLVMTypeRef type = LLVMTypeOf(instruction);
    bool is_short = is_division(instruction) && LLVMGetIntTypeWidth(lane_type(type)) <= 32;
    if (!is_short && may_trap(w, instruction))
        return build_safe_division(w->code->builder, opcode, a, b);
    if (!is_short || LLVMIsConstant(second))
        return LLVMBuildBinOp(w->code->builder, opcode, a, b, "");
    bool is_flat = !is_vector(type) && shape_is_flat(shape_of(w->shapes, second));
    return build_division(w, opcode, a, b, is_flat ? scalar_of(w, second, row) : NULL);
}

static LLVMValueRef flat_or_wide(const Widener *w, LLVMValueRef value, int row)
{
    return shape_is_flat(shape_of(w->shapes, value)) ? scalar_of(w, value, row)
                                                     : wide_of(w, value, row);
}

static LLVMValueRef widen_gep(const Widener *w, LLVMValueRef gep, int row)
{
    int count = LLVMGetNumOperands(gep);
    LLVMValueRef *operands = job_array(w->code->job, LLVMValueRef, count);
    for (int i = 0; i < count; i++)
        operands[i] = flat_or_wide(w, LLVMGetOperand(gep, i), row);
    return LLVMBuildGEP2(w->code->builder, LLVMGetGEPSourceElementType(gep), operands[0],
                         operands + 1, count - 1, "");
}

static LLVMValueRef widen_select(const Widener *w, LLVMValueRef select, int row)
{
    LLVMValueRef condition = LLVMGetOperand(select, 0);
    LLVMValueRef on = wide_of(w, LLVMGetOperand(select, 1), row);
    LLVMValueRef off = wide_of(w, LLVMGetOperand(select, 2), row);
    if (is_vector(LLVMTypeOf(condition)))
        return LLVMBuildSelect(w->code->builder, wide_of(w, condition, row), on, off, "");
    if (shape_is_flat(shape_of(w->shapes, condition)))
        return LLVMBuildSelect(w->code->builder, scalar_of(w, condition, row), on, off, "");
    return build_blend(w, wide_of(w, condition, row), on, off);
}

// Each lane's elements are picked from its own in `first` and `second`, as shufflevector does.
static LLVMValueRef build_lanewise_shuffle(const Widener *w, LLVMValueRef first,
                                           LLVMValueRef second, const int *picks, int count)
{
    int each = lanes_of(LLVMTypeOf(first)) / w->lanes;
    int *indices = job_array(w->code->job, int, w->lanes *count);
    for (int i = 0; i < w->lanes * count; i++) {
        int pick = picks[i % count];
        indices[i] = pick < 0 ? -1 : pick / each * each * w->lanes + i / count * each + pick % each;
    }
    return build_shuffle(w->code, first, second, indices, w->lanes * count);
}

static LLVMValueRef widen_shuffle(const Widener *w, LLVMValueRef shuffle, int row)
{
    int count = (int)LLVMGetNumMaskElements(shuffle);
    int *picks = job_array(w->code->job, int, count);
    for (int i = 0; i < count; i++)
        picks[i] = LLVMGetMaskValue(shuffle, i);
    return build_lanewise_shuffle(w, wide_of(w, LLVMGetOperand(shuffle, 0), row),
                                  wide_of(w, LLVMGetOperand(shuffle, 1), row), picks, count);
}

static LLVMValueRef build_is_element(const Widener *w, LLVMValueRef index, int i)
{
    return LLVMBuildICmp(w->code->builder, LLVMIntEQ, index, integer_constant(LLVMTypeOf(index), i),
                         "");
}

// Halves the candidates at each step. The other elements' extractions share these steps, so that
// all n take n log n shuffles of two registers.
static LLVMValueRef build_element(const Widener *w, LLVMValueRef vector, int index)
{
    int count = lanes_of(LLVMTypeOf(vector)) / w->lanes;
    if (count % 2 || count == 2)
        return build_lanewise_shuffle(w, vector, NULL, &index, 1);
    int *picks = job_array(w->code->job, int, count / 2);
    for (int i = 0; i < count / 2; i++)
        picks[i] = 2 * i + index % 2;
    return build_element(w, build_lanewise_shuffle(w, vector, NULL, picks, count / 2), index / 2);
}

static LLVMValueRef widen_extract(const Widener *w, LLVMValueRef extract, int row)
{
    LLVMValueRef source = LLVMGetOperand(extract, 0), vector = wide_of(w, source, row);
    int count = lanes_of(LLVMTypeOf(source));
    int64_t known;
    if (match_integer(LLVMGetOperand(extract, 1), &known))
        return build_element(w, vector, (int)((uint64_t)known % count));
    LLVMValueRef index = wide_of(w, LLVMGetOperand(extract, 1), row), result = NULL;
    for (int i = 0; i < count; i++)
        result = build_blend(w, i ? build_is_element(w, index, i) : NULL,
                             build_element(w, vector, i), result);
    return result;
}

// Where a chain of insertions fills a vector, one shuffle interleaves all its elements.
static LLVMValueRef widen_whole_vector(const Widener *w, LLVMValueRef insert, int row)
{
    int count = lanes_of(LLVMTypeOf(insert)), found = 0;
    LLVMValueRef *elements = job_array(w->code->job, LLVMValueRef, count);
    int64_t i;
    for (; opcode_of(insert) == LLVMInsertElement && match_integer(LLVMGetOperand(insert, 2), &i) &&
           i >= 0 && i < count && !elements[i];
         insert = LLVMGetOperand(insert, 0), found++)
        elements[i] = LLVMGetOperand(insert, 1);
    if (found < count)
        return NULL;
    int *indices = job_array(w->code->job, int, count * w->lanes);
    for (i = 0; i < count; i++)
        elements[i] = wide_of(w, elements[i], row);
    for (i = 0; i < count * w->lanes; i++)
        indices[i] = (int)(i % count * w->lanes + i / count);
    return build_shuffle(w->code, build_concatenation(w->code, elements, count), NULL, indices,
                         count * w->lanes);
}

static LLVMValueRef widen_insert(const Widener *w, LLVMValueRef insert, int row)
{
    const Code *code = w->code;
    LLVMValueRef whole = widen_whole_vector(w, insert, row);
    if (whole)
        return whole;
    int count = lanes_of(LLVMTypeOf(insert));
    LLVMValueRef index = wide_of(w, LLVMGetOperand(insert, 2), row);
    LLVMValueRef *positions = job_array(code->job, LLVMValueRef, count * w->lanes);
    for (int i = 0; i < count * w->lanes; i++)
        positions[i] = integer_constant(lane_type(LLVMTypeOf(index)), i % count);
    LLVMValueRef is_it =
        LLVMBuildICmp(code->builder, LLVMIntEQ, build_each_repeated(code, index, count),
                      LLVMConstVector(positions, count * w->lanes), "");
    LLVMValueRef value =
        build_each_repeated(code, wide_of(w, LLVMGetOperand(insert, 1), row), count);
    return LLVMBuildSelect(code->builder, is_it, value, wide_of(w, LLVMGetOperand(insert, 0), row),
                           "");
}

// NULL for an operation that has no wide form.
static LLVMValueRef widen_operation(const Widener *w, LLVMValueRef instruction, int row)
{
    LLVMBuilderRef b = w->code->builder;
    LLVMOpcode opcode = opcode_of(instruction);
    if (LLVMIsABinaryOperator(instruction))
        return widen_binary(w, instruction, row);
    switch (opcode) {
    case LLVMGetElementPtr:
        return is_vector(LLVMTypeOf(instruction)) ? NULL : widen_gep(w, instruction, row);
    case LLVMSelect: return widen_select(w, instruction, row);
    case LLVMShuffleVector: return widen_shuffle(w, instruction, row);
    case LLVMExtractElement: return widen_extract(w, instruction, row);
    case LLVMInsertElement: return widen_insert(w, instruction, row);
    case LLVMAlloca: return NULL;
    default: break;
    }
    LLVMValueRef first = wide_of(w, LLVMGetOperand(instruction, 0), row);
    if (LLVMIsACastInst(instruction))
        return LLVMBuildCast(b, opcode, first, wide_type(w, LLVMTypeOf(instruction)), "");
    LLVMValueRef second = LLVMGetNumOperands(instruction) > 1
                              ? wide_of(w, LLVMGetOperand(instruction, 1), row)
                              : NULL;
    switch (opcode) {
    case LLVMFNeg: return LLVMBuildFNeg(b, first, "");
    case LLVMFreeze: return LLVMBuildFreeze(b, first, "");
    case LLVMICmp: return LLVMBuildICmp(b, LLVMGetICmpPredicate(instruction), first, second, "");
    case LLVMFCmp: return LLVMBuildFCmp(b, LLVMGetFCmpPredicate(instruction), first, second, "");
    case LLVMExtractValue:
        for (unsigned i = 0; i < LLVMGetNumIndices(instruction); i++)
            first = LLVMBuildExtractValue(b, first, LLVMGetIndices(instruction)[i], "");
        return first;
    case LLVMInsertValue:
        return LLVMGetNumIndices(instruction) == 1
                   ? LLVMBuildInsertValue(b, first, second, LLVMGetIndices(instruction)[0], "")
                   : NULL;
    default: return NULL;
    }
}

static LLVMValueRef widen_row(Widener *w, LLVMValueRef instruction, int row, LLVMValueRef mask)
{
    if (is_pure(instruction) && shape_of(w->shapes, instruction).kind == SHAPE_LINEAR)
        return build_for_first_lane(w, instruction, row);
    LLVMValueRef wide;
    switch (opcode_of(instruction)) {
    case LLVMLoad:
    case LLVMStore: return widen_access(w, instruction, row, mask);
    case LLVMAtomicRMW: return widen_atomic(w, instruction, row, mask);
    case LLVMAtomicCmpXchg: return widen_lane_by_lane(w, instruction, row, mask);
    case LLVMFence: build_for_first_lane(w, instruction, row); return NULL;
    case LLVMCall: wide = widen_call(w, instruction, row, mask); break;
    default:
        wide = widen_operation(w, instruction, row);
        if (!wide)
            return widen_lane_by_lane(w, instruction, row, mask);
    }
    if (wide && LLVMIsAInstruction(wide) && LLVMCanValueUseFastMathFlags(instruction) &&
        opcode_of(wide) == opcode_of(instruction) && !LLVMGetFirstUse(wide))
        LLVMSetFastMathFlags(wide, LLVMGetFastMathFlags(instruction));
    return wide;
}

static bool differs_by_row(const Widener *w, LLVMValueRef instruction)
{
    if (opcode_of(instruction) == LLVMStore)
        return shape_of(w->shapes, LLVMGetOperand(instruction, 0)).by_row ||
               shape_of(w->shapes, LLVMGetOperand(instruction, 1)).by_row;
    if (LLVMTypeOf(instruction) == w->code->nothing)
        return opcode_of(instruction) != LLVMFence;
    return shape_of(w->shapes, instruction).by_row;
}

// Each lane's stores for all rows go together, while its cache line is at hand.
static void order_stores_by_lane(const Widener *w)
{
    LLVMBasicBlockRef here = LLVMGetInsertBlock(w->code->builder);
    if (w->scattered.count != w->rows * w->lanes ||
        LLVMGetInstructionParent(w->scattered.items[0]) != here)
        return;
    for (int i = 0; i < w->scattered.count; i++) {
        LLVMValueRef store = w->scattered.items[i % w->rows * w->lanes + i / w->rows];
        LLVMInstructionRemoveFromParent(store);
        LLVMInsertIntoBuilder(w->code->builder, store);
    }
}

void widen_instruction(Widener *w, LLVMValueRef instruction)
{
    if (is_hint(instruction))
        return;
    LLVMValueRef *rows = define_rows(w, instruction);
    if (differs_by_row(w, instruction)) {
        w->scattered.count = 0;
        for (int row = 0; row < w->rows; row++)
            rows[row] = widen_row(w, instruction, row, w->mask[row]);
        if (w->shapes->tile.kind == ROWS_ALONG_Y)
            order_stores_by_lane(w);
    } else {
        bool needs_mask = !is_pure(instruction) || opcode_of(instruction) == LLVMCall;
        rows[0] = widen_row(w, instruction, 0, needs_mask ? build_union(w, w->mask) : NULL);
    }
}
