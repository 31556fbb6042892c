// Built-ins that move lanes: vload and vstore with their half forms, prefetch, and the shuffles.

#include <string.h>

#include "clc/builtins/expand.h"

typedef struct {
    bool is_store, is_aligned, is_half;
    int lanes;
    Rounding rounding;
} Access;

// name = ("vload" | "vstore"), [["a"], "_half"], [lanes], [rounding]
static bool parse_access(const char *name, Access *access)
{
    access->is_store = take_word(&name, "vstore");
    if (!access->is_store && !take_word(&name, "vload"))
        return false;
    access->is_aligned = take_word(&name, "a_half");
    access->is_half = access->is_aligned || take_word(&name, "_half");
    access->lanes = take_number(&name, 1);
    access->rounding = take_rounding(&name);
    return !*name && access->lanes <= MAX_LANES;
}

// `arguments` are an offset and a pointer.
static LLVMValueRef address_of(LLVMBuilderRef b, LLVMTypeRef type, int stride,
                               LLVMValueRef *arguments)
{
    LLVMTypeRef unit = LLVMArrayType2(lane_type(type), (uint64_t)stride);
    return LLVMBuildInBoundsGEP2(b, unit, arguments[1], &arguments[0], 1, "");
}

bool expand_vector_access(Call *call)
{
    const Signature *signature = call->signature;
    // A hint, which neither device gains from: both would fetch a line for each work-item.
    if (strcmp(signature->name, "prefetch") == 0)
        return LLVMGetTypeKind(call->result_type) == LLVMVoidTypeKind;
    Access access;
    if (!parse_access(signature->name, &access) || signature->count != 2 + access.is_store ||
        !signature->parameters[signature->count - 1].is_pointer)
        return false;

    LLVMBuilderRef b = call->builder;
    int stride = access.is_aligned && access.lanes == 3 ? 4 : access.lanes;
    int lane_bytes = signature->parameters[signature->count - 1].bits / 8;
    LLVMValueRef instruction;
    if (access.is_store) {
        LLVMValueRef value = call->arguments[0];
        if (access.is_half)
            value =
                build_resized_floats(b, value, signature->parameters[0].bits, 16, access.rounding);
        instruction =
            LLVMBuildStore(b, value, address_of(b, LLVMTypeOf(value), stride, call->arguments + 1));
    } else {
        LLVMTypeRef type = call->result_type;
        if (access.is_half)
            type = with_lanes(float_of_width(LLVMGetTypeContext(type), 16), access.lanes);
        instruction = LLVMBuildLoad2(b, type, address_of(b, type, stride, call->arguments), "");
        call->result =
            access.is_half ? LLVMBuildFPExt(b, instruction, call->result_type, "") : instruction;
    }
    LLVMSetAlignment(instruction, (unsigned)(lane_bytes * (access.is_aligned ? stride : 1)));
    return true;
}

// With a constant mask, LLVM folds this to one shuffle.
bool expand_shuffle(Call *call)
{
    const char *name = call->signature->name;
    int sources = strcmp(name, "shuffle") == 0 ? 1 : strcmp(name, "shuffle2") == 0 ? 2 : 0;
    if (!sources || call->signature->count != sources + 1)
        return false;

    LLVMBuilderRef b = call->builder;
    LLVMValueRef source = call->arguments[0], mask = call->arguments[sources];
    int choices = sources * lanes_of(LLVMTypeOf(source));
    if (sources == 2)
        source = build_slice(b, source, call->arguments[1], 0, choices);
    mask = LLVMBuildAnd(b, mask, integer_constant(LLVMTypeOf(mask), (uint64_t)choices - 1), "");
    call->result = LLVMGetPoison(call->result_type);
    for (int lane = 0; lane < lanes_of(call->result_type); lane++) {
        LLVMValueRef chosen = LLVMBuildExtractElement(b, source, build_lane(b, mask, lane), "");
        call->result = build_with_lane(b, call->result, lane, chosen);
    }
    return true;
}
