// Ends a sweep along x once the rest of the row has nothing to do.
//
//     if (get_local_id(0) < active) { ... }
//
// is each step of a tree reduction, and most vectors of most steps fail the test.

#include "clc/cpu/sweep.h"

static bool is_x(const Flow *flow, LLVMValueRef value)
{
    if (opcode_of(value) == LLVMZExt)
        value = LLVMGetOperand(value, 0);
    return value == LLVMGetParam(flow->function, PARAM_PLACE);
}

// The side of the branch that every larger x takes once one has, or -1.
static int lasting_side(LLVMValueRef comparison, int x_operand)
{
    bool is_zero = LLVMIsNull(LLVMGetOperand(comparison, !x_operand));
    switch (LLVMGetICmpPredicate(comparison)) {
    case LLVMIntEQ: return is_zero ? 1 : -1;
    case LLVMIntNE: return is_zero ? 0 : -1;
    case LLVMIntULT:
    case LLVMIntULE:
    case LLVMIntSLT:
    case LLVMIntSLE: return !x_operand;
    default: return x_operand;
    }
}

// Running it for a second work-item changes nothing.
static bool is_idle(const Shapes *group, const Block *block)
{
    each_in_block (it, block->llvm) {
        if (opcode_of(it) == LLVMStore) {
            if (!is_plain_access(it) || !shape_is_uniform(shape_of(group, LLVMGetOperand(it, 0))) ||
                !shape_is_uniform(shape_of(group, LLVMGetOperand(it, 1))))
                return false;
        } else if (has_effect(it)) {
            return false;
        }
    }
    return true;
}

static bool is_idle_from(const Shapes *group, const Block *start)
{
    const Blocks *blocks = &group->flow->blocks;
    bool *is_reached = job_array(group->code->job, bool, blocks->count);
    is_reached[start->index] = true;
    for (int i = start->index; i < blocks->count; i++) {
        const Block *block = blocks->items[i];
        if (!is_reached[i])
            continue;
        if (block->loop || group->turns[i].diverges || !is_idle(group, block))
            return false;
        for (int side = 0; side < block->successor_count; side++)
            is_reached[block->successors[side]->index] = true;
    }
    return true;
}

bool add_early_end(const Item *item, const Flow *flow)
{
    const Code *code = item->code;
    LLVMBuilderRef b = code->builder;
    const Block *entry = flow->blocks.items[0];
    LLVMValueRef test = entry->condition;
    if (!item->has_barriers || !test || opcode_of(test) != LLVMICmp)
        return false;
    int x_operand = is_x(flow, LLVMGetOperand(test, 1)), side = lasting_side(test, x_operand);
    if (!is_x(flow, LLVMGetOperand(test, x_operand)) || side < 0)
        return false;
    const Shapes *group = shapes_of(code, flow, (Tile){item->lanes, .kind = ROWS_WHOLE_GROUP});
    if (!shape_is_uniform(shape_of(group, LLVMGetOperand(test, !x_operand))) ||
        !is_idle(group, entry) || !is_idle_from(group, entry->successors[side]))
        return false;

    place_before(code, LLVMGetBasicBlockTerminator(entry->llvm));
    LLVMValueRef first = LLVMBuildSub(b, LLVMGetParam(flow->function, PARAM_PLACE),
                                      LLVMGetParam(flow->function, PARAM_LANE), "");
    LLVMValueRef last = LLVMBuildAdd(b, first, const_i32(code, item->lanes - 1), "");
    LLVMValueRef goes_on = LLVMInstructionClone(test);
    LLVMSetOperand(goes_on, x_operand,
                   LLVMBuildZExtOrBitCast(b, last, LLVMTypeOf(LLVMGetOperand(test, 0)), ""));
    LLVMSetICmpSameSign(goes_on, false);
    LLVMInsertIntoBuilder(b, goes_on);
    LLVMValueRef cell = build_offset(code, LLVMGetParam(flow->function, PARAM_CELLS),
                                     const_i64(code, GOES_ON_CELL));
    build_store(code, side ? goes_on : LLVMBuildNot(b, goes_on, ""), cell, 1);
    return true;
}
