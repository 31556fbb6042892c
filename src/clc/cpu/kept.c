// Liveness at barriers, and the choice between computing again, a cell and the frame.

#include "clc/cpu/kept.h"

// In instructions. Most of them work on indices, and cost one scalar operation for a whole vector.
enum { DEAREST_RECOMPUTED = 16, VARYING_COST = 4, NEVER = DEAREST_RECOMPUTED + 1 };

typedef struct {
    int instructions;
    bool stands_alone;
} Cost;

typedef struct {
    Item *item;
    Job *job;
    const Flow *flow;
    const Cuts *cuts;
    const Shapes *shapes;
    Keeping keeping;
    Map costs;             // a Cost, for each value that is worth computing again
    LLVMValueRef *visitor; // for each block, the last value that was found live on entry
    Blocks work;
    LIST(Slot *) slots;
} Keeper;

static bool is_noted(const Keeping *keeping, const void *thing, const Block *barrier)
{
    const void *key[] = {thing, barrier};
    return map_get_bytes(&keeping->is_live, key, sizeof key);
}

static void note(Keeper *k, const void *thing, const Block *barrier)
{
    const void *key[] = {thing, barrier};
    map_put_bytes(k->job, &k->keeping.is_live, key, sizeof key, thing);
}

bool is_live_at(const Keeping *keeping, const Kept *kept, const Block *barrier)
{
    return kept->stands_alone || is_noted(keeping, kept, barrier);
}

static bool reads_launch_data(const Keeper *k, LLVMValueRef load)
{
    int64_t offset;
    LLVMValueRef pointer = strip_offset(k->item->code, LLVMGetOperand(load, 0), &offset);
    return pointer == LLVMGetParam(k->item->function, PARAM_BLOCK) ||
           pointer == LLVMGetParam(k->item->function, PARAM_LAUNCH);
}

static void find_cost(Keeper *k, LLVMValueRef instruction)
{
    LLVMOpcode opcode = opcode_of(instruction);
    if (opcode == LLVMLoad ? !reads_launch_data(k, instruction) : !is_pure(instruction))
        return;
    Shape shape = shape_of(k->shapes, instruction);
    bool is_slow = opcode >= LLVMUDiv && opcode <= LLVMFRem &&
                   (opcode == LLVMFDiv || !LLVMIsConstant(LLVMGetOperand(instruction, 1)));
    if (is_slow || (opcode == LLVMCall && !LLVMGetIntrinsicID(LLVMGetCalledValue(instruction))))
        return;
    Cost cost = {shape.kind == SHAPE_VARYING ? VARYING_COST : 1, .stands_alone = true};
    for (int i = 0; i < LLVMGetNumOperands(instruction); i++) {
        LLVMValueRef operand = LLVMGetOperand(instruction, i);
        const Cost *known = map_get(&k->costs, operand);
        if (!LLVMIsAInstruction(operand))
            continue;
        cost.stands_alone &= known && known->stands_alone;
        if (!shape_is_uniform(shape) && shape_is_uniform(shape_of(k->shapes, operand)))
            cost.instructions++;
        else
            cost.instructions += known ? known->instructions : NEVER;
    }
    if (cost.instructions <= DEAREST_RECOMPUTED)
        map_put(k->job, &k->costs, instruction, job_copy(k->job, &cost, sizeof cost));
}

static void keep(Keeper *k, LLVMValueRef value, Block *barrier)
{
    Kept *kept = map_get(&k->keeping.of_value, value);
    const Cost *cost = map_get(&k->costs, value);
    if (kept && is_live_at(&k->keeping, kept, barrier))
        return;
    if (!kept) {
        kept = job_make(k->job, Kept, .value = value, .shape = shape_of(k->shapes, value),
                        .stands_alone = cost && cost->stands_alone);
        map_put(k->job, &k->keeping.of_value, value, kept);
    }
    note(k, kept, barrier);
    list_push(k->job, &kept->barriers, barrier);
    if (cost)
        for (int i = 0; i < LLVMGetNumOperands(value); i++)
            if (LLVMIsAInstruction(LLVMGetOperand(value, i)))
                keep(k, LLVMGetOperand(value, i), barrier);
}

// Walks back from a use to the definition.
static void mark_live(Keeper *k, LLVMValueRef value, Block *user)
{
    if (!LLVMIsAInstruction(value))
        return;
    const Cost *cost = map_get(&k->costs, value);
    LLVMBasicBlockRef home = LLVMGetInstructionParent(value);
    list_push(k->job, &k->work, user);
    while (k->work.count) {
        Block *block = k->work.items[--k->work.count];
        if (block->llvm == home || k->visitor[block->index] == value)
            continue;
        k->visitor[block->index] = value;
        if (k->cuts->follows_barrier[block->index]) {
            keep(k, value, block);
            if (cost && cost->stands_alone)
                continue;
        }
        list_each (it, &block->predecessors)
            list_push(k->job, &k->work, *it);
    }
}

static void find_liveness(Keeper *k, LLVMValueRef value)
{
    each_use (use, value) {
        LLVMValueRef user = LLVMGetUser(use);
        if (!LLVMIsAPHINode(user)) {
            mark_live(k, value, flow_block(k->flow, LLVMGetInstructionParent(user)));
            continue;
        }
        for (unsigned i = 0; i < LLVMCountIncoming(user); i++)
            if (LLVMGetOperandUse(user, i) == use)
                mark_live(k, value, flow_block(k->flow, LLVMGetIncomingBlock(user, i)));
    }
}

static Slot wanted_slot(const Keeper *k, const Kept *kept)
{
    int64_t bytes = allocated_bytes(k->item->code, LLVMTypeOf(kept->value));
    // Work-items at different barriers would overwrite each other's cells.
    bool is_cell = shape_is_uniform(kept->shape) && !k->cuts->may_scatter;
    return (Slot){is_cell, is_cell ? (bytes + CELL_ALIGN - 1) / CELL_ALIGN * CELL_ALIGN : bytes, 0};
}

static bool try_slot(Keeper *k, Kept *kept, const Slot *slot)
{
    Slot wanted = wanted_slot(k, kept);
    if (slot->is_cell != wanted.is_cell || slot->bytes != wanted.bytes)
        return false;
    list_each (it, &kept->barriers)
        if (is_noted(&k->keeping, slot, *it))
            return false;
    list_each (it, &kept->barriers)
        note(k, slot, *it);
    kept->slot = slot;
    return true;
}

// NULL unless the value is kept, must be stored, and has no slot yet.
static Kept *homeless(const Keeper *k, LLVMValueRef value)
{
    Kept *kept = map_get(&k->keeping.of_value, value);
    return kept && !kept->slot && !map_get(&k->costs, value) ? kept : NULL;
}

// The slot after the one that was last taken is tried first, since values that are made together
// mostly die together.
static void choose_slot(Keeper *k, Kept *kept, int *cursor)
{
    for (int i = 0; i < k->slots.count; i++) {
        *cursor = (*cursor + 1) % k->slots.count;
        if (try_slot(k, kept, k->slots.items[*cursor]))
            return;
    }
    Slot *slot = job_make(k->job, Slot, 0);
    *slot = wanted_slot(k, kept);
    if (slot->is_cell) {
        slot->offset = k->keeping.cell_bytes;
        k->keeping.cell_bytes += 2 * slot->bytes;
    } else {
        slot->offset = item_reserve_frame(k->item, slot->bytes, 4);
    }
    list_push(k->job, &k->slots, slot);
    try_slot(k, kept, slot);
}

// A phi shares a slot with what flows into it where it can, which saves a copy.
static void choose_slots(Keeper *k, const Values *values)
{
    int cursor = 0;
    list_each (it, values) {
        Kept *kept = homeless(k, *it);
        if (!kept || !LLVMIsAPHINode(*it))
            continue;
        choose_slot(k, kept, &cursor);
        for (unsigned i = 0; i < LLVMCountIncoming(*it); i++) {
            Kept *incoming = homeless(k, LLVMGetIncomingValue(*it, i));
            if (incoming)
                try_slot(k, incoming, kept->slot);
        }
    }
    list_each (it, values)
        if (homeless(k, *it))
            choose_slot(k, homeless(k, *it), &cursor);
}

Keeping keeping_of(Item *item, const Cuts *cuts)
{
    Job *job = item->code->job;
    const Flow *flow = cuts->flow;
    Keeper k = {.item = item,
                .job = job,
                .flow = flow,
                .cuts = cuts,
                .shapes = cuts->shapes,
                .keeping.cell_bytes = FIRST_FREE_CELL,
                .visitor = job_array(job, LLVMValueRef, flow->blocks.count)};
    Values values = {0};
    list_each (block, &flow->blocks)
        each_in_block (instruction, (*block)->llvm)
            if (LLVMGetFirstUse(instruction))
                list_push(job, &values, instruction);
    list_each (it, &values)
        find_cost(&k, *it);
    list_each (it, &values)
        find_liveness(&k, *it);
    choose_slots(&k, &values);
    return k.keeping;
}
