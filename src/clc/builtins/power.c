// pow and pown with a small constant exponent, which is how many programs write a square:
//
//     pow(x, 3)  ->  x * x * x
//
// The special values agree, and the rounding errors add up to less than the bound for half.

#include <string.h>

#include "clc/builtins/expand.h"

enum { MAX_FACTORS = 4 };

bool expand_small_power(Call *call)
{
    const Signature *signature = call->signature;
    bool is_pow = strcmp(signature->name, "pow") == 0;
    if ((!is_pow && strcmp(signature->name, "pown") != 0) || signature->count != 2 ||
        signature->parameters[1].kind != (is_pow ? NUMBER_FLOAT : NUMBER_SIGNED))
        return false;

    // Equal constants are one object.
    LLVMValueRef exponent = call->arguments[1];
    LLVMTypeRef type = LLVMTypeOf(exponent);
    for (int factors = 1; factors <= MAX_FACTORS; factors++) {
        if (exponent !=
            (is_pow ? float_constant(type, factors) : integer_constant(type, (uint64_t)factors)))
            continue;
        call->result = call->arguments[0];
        while (--factors)
            call->result = LLVMBuildFMul(call->builder, call->result, call->arguments[0], "");
        return true;
    }
    return false;
}
