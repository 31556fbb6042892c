// Moves private arrays to the frame.
//
// Where every use of an array can be seen, the lanes' copies are interleaved in grains of one
// element. An index that the lanes agree on then gives one contiguous access:
//
//     a[i]  ->  frame + i * grain * lanes + lane * grain
//
// An array whose address gets away keeps its bytes together.

#include "clc/cpu/item.h"

enum { LARGEST_GRAIN_BYTES = 8 };

typedef struct {
    Item *item;
    LLVMValueRef variable;
    Map is_pointer; // into it
    Values pointers, accesses, copies;
    int64_t grain;
} Array;

static bool is_copy(LLVMValueRef value)
{
    return is_call_to(value, "llvm.memcpy") || is_call_to(value, "llvm.memset");
}

static void add_pointer(Array *array, LLVMValueRef pointer)
{
    if (map_get(&array->is_pointer, pointer))
        return;
    map_put(array->item->code->job, &array->is_pointer, pointer, pointer);
    list_push(array->item->code->job, &array->pointers, pointer);
}

static bool can_be_cut(const Code *code, LLVMTypeRef type)
{
    return is_packed(code, type) &&
           (!is_vector(type) || LLVMGetTypeKind(lane_type(type)) != LLVMPointerTypeKind);
}

// Returns false for a use through which the address gets away.
static bool note_use(Array *array, LLVMValueRef pointer, LLVMValueRef user)
{
    const Code *code = array->item->code;
    switch (opcode_of(user)) {
    case LLVMGetElementPtr:
    case LLVMPHI:
    case LLVMSelect: add_pointer(array, user); return !is_vector(LLVMTypeOf(user));
    case LLVMICmp: return true;
    case LLVMStore:
    case LLVMLoad:
        list_push(code->job, &array->accesses, user);
        return (opcode_of(user) == LLVMLoad || LLVMGetOperand(user, 0) != pointer) &&
               LLVMGetOrdering(user) == LLVMAtomicOrderingNotAtomic &&
               can_be_cut(code, accessed_type(user));
    default: list_push(code->job, &array->copies, user); return is_copy(user);
    }
}

static bool find_uses(Array *array)
{
    add_pointer(array, array->variable);
    for (int i = 0; i < array->pointers.count; i++) {
        LLVMValueRef pointer = array->pointers.items[i];
        each_use (use, pointer)
            if (!note_use(array, pointer, LLVMGetUser(use)))
                return false;
    }
    list_each (it, &array->pointers) {
        LLVMOpcode opcode = opcode_of(*it);
        if (opcode != LLVMPHI && opcode != LLVMSelect)
            continue;
        for (int i = opcode == LLVMSelect; i < LLVMGetNumOperands(*it); i++)
            if (!map_get(&array->is_pointer, LLVMGetOperand(*it, i)))
                return false;
    }
    return true;
}

static int64_t element_bytes(const Code *code, LLVMTypeRef type)
{
    while (LLVMGetTypeKind(type) == LLVMArrayTypeKind || is_vector(type))
        type = LLVMGetElementType(type);
    int64_t bytes = LLVMABIAlignmentOfType(code->layout, type);
    if (LLVMGetTypeKind(type) == LLVMStructTypeKind && bytes > 4)
        bytes = 4;
    return bytes < LARGEST_GRAIN_BYTES ? bytes : LARGEST_GRAIN_BYTES;
}

// Each access must lie within a grain, or be made of whole ones.
static void choose_grain(Array *array)
{
    const Code *code = array->item->code;
    array->grain = element_bytes(code, LLVMGetAllocatedType(array->variable));
    while (array->grain > LLVMGetAlignment(array->variable))
        array->grain /= 2;
    list_each (it, &array->accesses) {
        int64_t bytes = stored_bytes(code, accessed_type(*it)), align = LLVMGetAlignment(*it);
        while (bytes > align || bytes > array->grain ? align % array->grain || bytes % array->grain
                                                     : false)
            array->grain /= 2;
    }
}

// Makes a loop of a memcpy or a memset.
static void expand_copy(const Code *code, LLVMValueRef call, int64_t grain)
{
    LLVMBuilderRef b = code->builder;
    bool is_fill = is_call_to(call, "llvm.memset");
    LLVMValueRef length = LLVMGetOperand(call, 2);
    int64_t bytes = 1;
    match_integer(length, &bytes);
    bytes |= argument_alignment(call, 0) | argument_alignment(call, is_fill ? 0 : 1);
    while (bytes % grain)
        grain /= 2;

    LLVMBasicBlockRef after = LLVMGetInstructionParent(call),
                      before = split_before(code->builder, call);
    LLVMInstructionEraseFromParent(LLVMGetBasicBlockTerminator(before));
    place_at_end(code, before);
    LLVMBasicBlockRef start = new_block(code);
    LLVMBuildCondBr(b, LLVMBuildIsNull(b, length, ""), after, start);
    place_at_end(code, start);
    Counter counter = loop_begin(code, length, grain);
    LLVMTypeRef type = LLVMIntTypeInContext(code->context, 8 * grain);
    LLVMValueRef value = LLVMGetOperand(call, 1);
    if (is_fill)
        value = LLVMBuildMul(b, LLVMBuildIntCast2(b, value, type, false, ""),
                             integer_constant(type, 0x0101010101010101), "");
    else
        value = build_load(code, type, build_offset(code, value, counter.index), grain);
    build_store(code, value, build_offset(code, LLVMGetOperand(call, 0), counter.index), grain);
    loop_end(code, &counter);
    LLVMBuildBr(b, after);
    LLVMInstructionEraseFromParent(call);
}

static LLVMValueRef build_address(const Array *array, LLVMValueRef base, LLVMValueRef access)
{
    const Code *code = array->item->code;
    LLVMBuilderRef b = code->builder;
    LLVMValueRef pointer = LLVMGetOperand(access, address_operand(access));
    LLVMValueRef offset = LLVMBuildSub(b, LLVMBuildPtrToInt(b, pointer, code->i64, ""),
                                       LLVMBuildPtrToInt(b, base, code->i64, ""), "");
    offset = LLVMBuildTrunc(b, offset, code->i32, "");
    LLVMValueRef within = const_i32(code, 0);
    if (LLVMGetAlignment(access) < array->grain)
        within = LLVMBuildAnd(b, offset, const_i32(code, array->grain - 1), "");
    LLVMValueRef grains = LLVMBuildSub(b, offset, within, "");
    LLVMValueRef row = LLVMBuildMul(b, grains, const_i32(code, array->item->lanes), "");
    LLVMValueRef lane = LLVMGetParam(array->item->function, PARAM_LANE);
    lane = LLVMBuildMul(b, lane, const_i32(code, array->grain), "");
    return build_offset(code, base, LLVMBuildAdd(b, LLVMBuildAdd(b, row, within, ""), lane, ""));
}

static LLVMValueRef build_reinterpreted(const Code *code, LLVMValueRef value, LLVMTypeRef type)
{
    LLVMBuilderRef b = code->builder;
    if (LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMPointerTypeKind)
        value = LLVMBuildPtrToInt(b, value, code->i64, "");
    if (LLVMGetTypeKind(type) == LLVMPointerTypeKind)
        return LLVMBuildIntToPtr(b, LLVMBuildBitCast(b, value, code->i64, ""), type, "");
    return LLVMBuildBitCast(b, value, type, "");
}

static void interleave_access(const Array *array, LLVMValueRef base, LLVMValueRef access)
{
    const Code *code = array->item->code;
    LLVMBuilderRef b = code->builder;
    place_before(code, access);
    LLVMValueRef address = build_address(array, base, access);
    LLVMTypeRef type = accessed_type(access);
    int64_t grain = array->grain, bytes = stored_bytes(code, type);
    if (bytes <= grain) {
        LLVMSetOperand(access, address_operand(access), address);
        LLVMSetAlignment(access, bytes & -bytes);
        LLVMSetVolatile(access, false);
        return;
    }
    bool is_store = opcode_of(access) == LLVMStore;
    LLVMTypeRef piece = lane_type(type);
    if (stored_bytes(code, piece) != grain)
        piece = LLVMIntTypeInContext(code->context, 8 * grain);
    LLVMTypeRef pieces = LLVMVectorType(piece, bytes / grain);
    LLVMValueRef whole = is_store ? build_reinterpreted(code, LLVMGetOperand(access, 0), pieces)
                                  : LLVMGetPoison(pieces);
    for (int i = 0; i < bytes / grain; i++) {
        LLVMValueRef at =
            build_offset(code, address, const_i64(code, i * grain * array->item->lanes));
        LLVMValueRef index = const_i32(code, i);
        if (is_store)
            build_store(code, LLVMBuildExtractElement(b, whole, index, ""), at, grain);
        else
            whole = LLVMBuildInsertElement(b, whole, build_load(code, piece, at, grain), index, "");
    }
    if (!is_store)
        LLVMReplaceAllUsesWith(access, build_reinterpreted(code, whole, type));
    LLVMInstructionEraseFromParent(access);
}

static bool prepare_interleaving(Array *array)
{
    if (array->item->lanes == 1 || !find_uses(array))
        return false;
    choose_grain(array);
    if (!array->copies.count)
        return true;
    Map is_expanded = {0};
    list_each (it, &array->copies) {
        if (!map_get(&is_expanded, *it))
            expand_copy(array->item->code, *it, array->grain);
        map_put(array->item->code->job, &is_expanded, *it, *it);
    }
    *array = (Array){.item = array->item, .variable = array->variable};
    return prepare_interleaving(array);
}

static void move_to_frame(Item *item, LLVMValueRef variable)
{
    const Code *code = item->code;
    int64_t count = 1;
    match_integer(LLVMGetOperand(variable, 0), &count);
    int64_t align = LLVMGetAlignment(variable);
    int64_t bytes = count * allocated_bytes(code, LLVMGetAllocatedType(variable));
    bytes = (bytes + align - 1) / align * align;

    Array array = {.item = item, .variable = variable};
    bool is_interleaved = prepare_interleaving(&array);
    int64_t start = item_reserve_frame(item, bytes, is_interleaved ? array.grain : align);
    place_before(code, variable);
    LLVMValueRef frame = LLVMGetParam(item->function, PARAM_FRAME);
    LLVMValueRef base = build_offset(code, frame, const_i64(code, start));
    if (is_interleaved) {
        list_each (it, &array.accesses)
            interleave_access(&array, base, *it);
    } else {
        LLVMValueRef lane = LLVMGetParam(item->function, PARAM_LANE);
        lane = LLVMBuildZExt(code->builder, lane, code->i64, "");
        base =
            build_offset(code, base, LLVMBuildMul(code->builder, lane, const_i64(code, bytes), ""));
    }
    instruction_replace(variable, base);
}

void item_lower_private(Item *item)
{
    if (item->lanes == 1 && !item->has_barriers)
        return;
    Values all = instructions_of(item->code->job, item->function), variables = {0};
    list_each (it, &all)
        if (opcode_of(*it) == LLVMAlloca && LLVMIsAConstantInt(LLVMGetOperand(*it, 0)))
            list_push(item->code->job, &variables, *it);
    list_each (it, &variables)
        move_to_frame(item, *it);
    if (variables.count)
        run_passes(item->code, item->function, "early-cse," INSTCOMBINE "," SIMPLIFY_CFG);
}
