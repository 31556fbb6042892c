// Straight-line arithmetic is copied with vector types. Any other function is called for each lane.

#include "clc/builtins/widen.h"

#include "base/map.h"
#include "clc/builtins/signature.h"

// More calls than this are made in a loop, which keeps the code small enough to compile quickly.
enum { MAX_UNROLLED_LANES = 4 };

// Those whose operands of the first one's type are lanes, and whose others are options.
static bool is_elementwise(LLVMValueRef callee)
{
    static const char *const names[] = {
        "abs.",      "ceil.",     "copysign.", "ctlz.",      "ctpop.", "cttz.",      "fabs.",
        "floor.",    "fma.",      "fmuladd.",  "fshl.",      "fshr.",  "maxnum.",    "minnum.",
        "round.",    "smax.",     "smin.",     "roundeven.", "sqrt.",  "trunc.",     "umax.",
        "sadd.sat.", "ssub.sat.", "uadd.sat.", "usub.sat.",  "umin.",  "is.fpclass."};
    const char *name = value_name(callee);
    if (!take_word(&name, "llvm."))
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (take_word(&name, names[i]))
            return true;
    return false;
}

static bool can_widen(LLVMValueRef instruction)
{
    LLVMTypeRef type = LLVMTypeOf(instruction);
    if (lanes_of(type) > 1 || LLVMGetTypeKind(type) == LLVMPointerTypeKind)
        return false;
    if (LLVMIsACallInst(instruction))
        return is_elementwise(LLVMGetCalledValue(instruction));
    return LLVMIsABinaryOperator(instruction) || LLVMIsAUnaryOperator(instruction) ||
           LLVMIsACastInst(instruction) || LLVMIsACmpInst(instruction) ||
           LLVMIsASelectInst(instruction) || LLVMIsAFreezeInst(instruction) ||
           LLVMIsAReturnInst(instruction);
}

static bool is_straight_arithmetic(LLVMValueRef function)
{
    LLVMValueRef at = LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function));
    while (at && can_widen(at))
        at = LLVMGetNextInstruction(at);
    return !at;
}

static LLVMValueRef build_like(LLVMBuilderRef b, LLVMValueRef model, LLVMValueRef *operands,
                               unsigned count, int lanes)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(model);
    LLVMValueRef x = operands[0], y = operands[1];
    switch (opcode) {
    case LLVMRet: return x;
    case LLVMFNeg: return LLVMBuildFNeg(b, x, "");
    case LLVMFreeze: return LLVMBuildFreeze(b, x, "");
    case LLVMICmp: return LLVMBuildICmp(b, LLVMGetICmpPredicate(model), x, y, "");
    case LLVMFCmp: return LLVMBuildFCmp(b, LLVMGetFCmpPredicate(model), x, y, "");
    case LLVMSelect: return LLVMBuildSelect(b, x, y, operands[2], "");
    case LLVMCall:
        return build_elementwise(b, LLVMGetIntrinsicID(LLVMGetCalledValue(model)), operands, count);
    default:
        return count == 2 ? LLVMBuildBinOp(b, opcode, x, y, "")
                          : LLVMBuildCast(b, opcode, x, with_lanes(LLVMTypeOf(model), lanes), "");
    }
}

static LLVMValueRef copy_widened(Job *job, LLVMBuilderRef b, const Application *application)
{
    Map copies = {0};
    for (unsigned i = 0; i < application->count; i++)
        map_put(job, &copies, LLVMGetParam(application->function, i), application->arguments[i]);

    LLVMValueRef copy = NULL;
    each_instruction (at, application->function) {
        bool is_call = LLVMIsACallInst(at);
        unsigned count = (unsigned)LLVMGetNumOperands(at) - is_call;
        LLVMValueRef operands[3] = {0};
        for (unsigned i = 0; i < count; i++) {
            LLVMValueRef operand = LLVMGetOperand(at, i);
            bool is_option = is_call && LLVMTypeOf(operand) != LLVMTypeOf(LLVMGetOperand(at, 0));
            operand = LLVMIsConstant(operand) ? operand : map_get(&copies, operand);
            operands[i] = is_option ? operand : build_splat(b, operand, application->lanes);
        }
        copy = build_like(b, at, operands, count, application->lanes);
        map_put(job, &copies, at, copy);
    }
    return copy;
}

// Calls on one lane of `vectors`, or on the whole of them if `lane` is negative.
static Results call_once(LLVMBuilderRef b, const Application *application, LLVMValueRef *vectors,
                         int lane, LLVMValueRef slot)
{
    LLVMValueRef arguments[MAX_PARAMETERS];
    unsigned count = application->count;
    for (unsigned i = 0; i < count; i++)
        arguments[i] = lane < 0 ? vectors[i] : build_lane(b, vectors[i], lane);
    if (slot)
        arguments[count++] = slot;
    Results results = {build_direct_call(b, application->function, arguments, count), NULL};
    if (slot)
        results.second = LLVMBuildLoad2(b, application->second_type, slot, "");
    return results;
}

static Results no_results(const Application *application)
{
    LLVMTypeRef first = LLVMGetReturnType(LLVMGlobalGetValueType(application->function));
    LLVMTypeRef second = application->second_type;
    return (Results){LLVMGetPoison(with_lanes(first, application->lanes)),
                     second ? LLVMGetPoison(with_lanes(second, application->lanes)) : NULL};
}

static Results call_unrolled(LLVMBuilderRef b, const Application *application, LLVMValueRef slot)
{
    Results all = no_results(application);
    for (int lane = 0; lane < application->lanes; lane++) {
        Results one = call_once(b, application, application->arguments, lane, slot);
        all.first = build_with_lane(b, all.first, lane, one.first);
        if (slot)
            all.second = build_with_lane(b, all.second, lane, one.second);
    }
    return all;
}

// A vector that a loop carries, and moves down by one lane in each turn.
static LLVMValueRef start_queue(LLVMBuilderRef b, LLVMValueRef first, LLVMBasicBlockRef before)
{
    LLVMValueRef phi = LLVMBuildPhi(b, LLVMTypeOf(first), "");
    LLVMAddIncoming(phi, &first, &before, 1);
    return phi;
}

static LLVMValueRef advance_queue(LLVMBuilderRef b, LLVMValueRef phi, LLVMValueRef entering)
{
    int lanes = lanes_of(LLVMTypeOf(phi));
    LLVMValueRef next =
        lanes == 1 ? entering : build_slice(b, phi, build_splat(b, entering, lanes), 1, lanes);
    LLVMAddIncoming(phi, &next, &(LLVMBasicBlockRef){LLVMGetInsertBlock(b)}, 1);
    return next;
}

// Every turn works on lane 0, since a variable lane would put the vectors in memory.
static Results call_in_loop(LLVMBuilderRef b, const Application *application, LLVMValueRef slot)
{
    LLVMBasicBlockRef before = LLVMGetInsertBlock(b);
    LLVMValueRef parent = LLVMGetBasicBlockParent(before);
    LLVMContextRef context = LLVMGetValueContext(parent);
    LLVMBasicBlockRef loop = LLVMAppendBasicBlockInContext(context, parent, "lane");
    LLVMBasicBlockRef after = LLVMAppendBasicBlockInContext(context, parent, "done");
    LLVMBuildBr(b, loop);
    LLVMPositionBuilderAtEnd(b, loop);

    LLVMTypeRef word = LLVMInt32TypeInContext(context);
    LLVMValueRef left =
        start_queue(b, integer_constant(word, (uint64_t)application->lanes), before);
    LLVMValueRef queues[MAX_PARAMETERS];
    for (unsigned i = 0; i < application->count; i++)
        queues[i] = start_queue(b, application->arguments[i], before);
    Results all = no_results(application);
    all.first = start_queue(b, all.first, before);
    all.second = slot ? start_queue(b, all.second, before) : NULL;

    Results one = call_once(b, application, queues, 0, slot);
    for (unsigned i = 0; i < application->count; i++)
        advance_queue(b, queues[i], queues[i]);
    all.first = advance_queue(b, all.first, one.first);
    all.second = slot ? advance_queue(b, all.second, one.second) : NULL;
    left = advance_queue(b, left, LLVMBuildSub(b, left, integer_constant(word, 1), ""));
    LLVMBuildCondBr(b, LLVMBuildIsNotNull(b, left, ""), loop, after);
    LLVMPositionBuilderAtEnd(b, after);
    return all;
}

Results widen_apply(Job *job, LLVMBuilderRef builder, const Application *application)
{
    LLVMTypeRef second = application->second_type;
    LLVMValueRef slot = second ? LLVMBuildAlloca(builder, second, "") : NULL;
    if (application->lanes == 1)
        return call_once(builder, application, application->arguments, -1, slot);
    if (!slot && is_straight_arithmetic(application->function))
        return (Results){copy_widened(job, builder, application), NULL};
    bool is_short = application->lanes <= MAX_UNROLLED_LANES ||
                    LLVMCountBasicBlocks(application->function) == 1;
    return (is_short ? call_unrolled : call_in_loop)(builder, application, slot);
}
