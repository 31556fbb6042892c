// The relational functions. For a scalar, true is 1; in a vector's lane it is -1, and any value
// with the top bit set counts as true.

#include <string.h>

#include "base/job.h"
#include "clc/builtins/expand.h"

// The bits of llvm.is.fpclass.
enum {
    CLASS_NAN = 0x003,
    CLASS_INFINITE = 0x204,
    CLASS_NORMAL = 0x108,
    CLASS_FINITE = 0x1F8,
};

static LLVMValueRef bits_of(const Call *call, int argument)
{
    LLVMValueRef value = call->arguments[argument];
    int bits = call->signature->parameters[argument].bits;
    return LLVMBuildBitCast(call->builder, value, integers_like(LLVMTypeOf(value), bits), "");
}

static LLVMValueRef top_bits(const Call *call, int argument)
{
    LLVMValueRef bits = bits_of(call, argument);
    return LLVMBuildICmp(call->builder, LLVMIntSLT, bits, LLVMConstNull(LLVMTypeOf(bits)), "");
}

static LLVMValueRef truth(const Call *call, LLVMValueRef test)
{
    bool is_vector = lanes_of(call->result_type) > 1;
    return LLVMBuildIntCast2(call->builder, test, call->result_type, is_vector, "");
}

static LLVMValueRef compare(const Call *call, int predicate)
{
    return truth(call, LLVMBuildFCmp(call->builder, (LLVMRealPredicate)predicate,
                                     call->arguments[0], call->arguments[1], ""));
}

static LLVMValueRef classify(const Call *call, int classes)
{
    LLVMTypeRef word = LLVMInt32TypeInContext(LLVMGetTypeContext(call->result_type));
    LLVMValueRef arguments[] = {call->arguments[0], integer_constant(word, (uint64_t)classes)};
    return truth(
        call, build_elementwise(call->builder, intrinsic_named("llvm.is.fpclass"), arguments, 2));
}

static LLVMValueRef sign_bit(const Call *call, int argument)
{
    return truth(call, top_bits(call, argument));
}

static LLVMValueRef combine_lanes(const Call *call, int opcode)
{
    LLVMValueRef tests = top_bits(call, 0), all = build_lane(call->builder, tests, 0);
    for (int lane = 1; lane < lanes_of(LLVMTypeOf(tests)); lane++)
        all = LLVMBuildBinOp(call->builder, (LLVMOpcode)opcode, all,
                             build_lane(call->builder, tests, lane), "");
    return truth(call, all);
}

static LLVMValueRef select_lanes(const Call *call, int mask)
{
    LLVMValueRef test = lanes_of(call->result_type) > 1
                            ? top_bits(call, mask)
                            : LLVMBuildIsNotNull(call->builder, call->arguments[mask], "");
    return LLVMBuildSelect(call->builder, test, call->arguments[1], call->arguments[0], "");
}

static LLVMValueRef select_bits(const Call *call, int mask)
{
    LLVMBuilderRef b = call->builder;
    LLVMValueRef first = bits_of(call, 0), differing = LLVMBuildXor(b, first, bits_of(call, 1), "");
    LLVMValueRef flipped = LLVMBuildAnd(b, differing, bits_of(call, mask), "");
    return LLVMBuildBitCast(b, LLVMBuildXor(b, first, flipped, ""), call->result_type, "");
}

static const struct {
    const char *name;
    LLVMValueRef (*build)(const Call *call, int detail);
    int detail, parameter_count;
} relationals[] = {
    {"isequal", compare, LLVMRealOEQ, 2},
    {"isnotequal", compare, LLVMRealUNE, 2},
    {"isgreater", compare, LLVMRealOGT, 2},
    {"isgreaterequal", compare, LLVMRealOGE, 2},
    {"isless", compare, LLVMRealOLT, 2},
    {"islessequal", compare, LLVMRealOLE, 2},
    {"islessgreater", compare, LLVMRealONE, 2},
    {"isordered", compare, LLVMRealORD, 2},
    {"isunordered", compare, LLVMRealUNO, 2},
    {"isfinite", classify, CLASS_FINITE, 1},
    {"isinf", classify, CLASS_INFINITE, 1},
    {"isnan", classify, CLASS_NAN, 1},
    {"isnormal", classify, CLASS_NORMAL, 1},
    {"signbit", sign_bit, 0, 1},
    {"any", combine_lanes, LLVMOr, 1},
    {"all", combine_lanes, LLVMAnd, 1},
    {"select", select_lanes, 2, 3},
    {"bitselect", select_bits, 2, 3},
};

bool expand_relational(Call *call)
{
    for (size_t i = 0; i < COUNT_OF(relationals); i++)
        if (strcmp(call->signature->name, relationals[i].name) == 0 &&
            call->signature->count == relationals[i].parameter_count) {
            call->result = relationals[i].build(call, relationals[i].detail);
            return true;
        }
    return false;
}
