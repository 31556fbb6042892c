// Copies each region into a function of its own.
//
// A value that is kept across some barrier becomes a variable there. It is restored on entry, and
// saved at each exit where it is live. LLVM then removes the variables and the unused restores.

#include "clc/cpu/region.h"

#include <stdlib.h>

typedef struct {
    Item *item;
    Cuts cuts;
    Keeping keeping;
    int *region_at;         // for a block that starts one
    int *visitor;           // for each block, 1 + the last region that it was found in
    int64_t waiting_offset; // in the frame, of a work-item's next region if they may part
} Cutter;

typedef struct {
    const Block *to; // NULL for the kernel's end
    LLVMBasicBlockRef block;
} Exit;

typedef struct {
    const Cutter *cutter;
    const Code *code;
    Region *region;
    const Block *start;
    Blocks blocks;
    LLVMValueRef restores_end;
    Map copies; // of values and blocks
    Map variables, restored, addresses, exit_blocks;
    LIST(const Kept *) defined;
    LIST(Exit) exits;
    Values saves; // each store, and then where its slot is read
} Copier;

static int by_index(const void *a, const void *b)
{
    return (*(Block *const *)a)->index - (*(Block *const *)b)->index;
}

static void find_blocks(Copier *c, Block *start)
{
    const Cutter *cutter = c->cutter;
    int mark = cutter->region_at[start->index] + 1;
    list_push(c->code->job, &c->blocks, start);
    for (int i = 0; i < c->blocks.count; i++) {
        const Block *block = c->blocks.items[i];
        for (int side = 0; side < block->successor_count; side++) {
            Block *next = block->successors[side];
            if (cutter->cuts.follows_barrier[next->index] || cutter->visitor[next->index] == mark)
                continue;
            cutter->visitor[next->index] = mark;
            list_push(c->code->job, &c->blocks, next);
        }
    }
    qsort(c->blocks.items, c->blocks.count, sizeof(Block *), by_index);
}

static LLVMValueRef parameter(const Copier *c, int index)
{
    return LLVMGetParam(c->region->function, index);
}

static LLVMValueRef build_frame_address(const Copier *c, int64_t offset, int64_t bytes)
{
    const Code *code = c->code;
    LLVMValueRef lane = LLVMBuildZExt(code->builder, parameter(c, PARAM_LANE), code->i64, "");
    LLVMValueRef own = LLVMBuildMul(code->builder, lane, const_i64(code, bytes), "");
    return build_offset(code, build_offset(code, parameter(c, PARAM_FRAME), own),
                        const_i64(code, offset));
}

// Where it is read. Moves the builder.
static LLVMValueRef slot_address(Copier *c, const Slot *slot)
{
    place_before(c->code, c->restores_end);
    LLVMValueRef address = map_get(&c->addresses, slot);
    if (address)
        return address;
    address = slot->is_cell ? build_offset(c->code, parameter(c, PARAM_CELLS),
                                           const_i64(c->code, slot->offset))
                            : build_frame_address(c, slot->offset, slot->bytes);
    map_put(c->code->job, &c->addresses, slot, address);
    return address;
}

// Booleans are stored as bytes, because a vector of them is not an array.
static LLVMTypeRef stored_type(const Code *code, LLVMTypeRef type)
{
    if (lane_type(type) != code->i1)
        return type;
    return is_vector(type) ? type : code->i8;
}

static LLVMValueRef copy_of(const Copier *c, LLVMValueRef value)
{
    LLVMValueRef copy = map_get(&c->copies, value);
    return copy ? copy : value;
}

static LLVMValueRef load_kept(Copier *c, const Kept *kept)
{
    const Code *code = c->code;
    LLVMTypeRef type = LLVMTypeOf(kept->value);
    LLVMValueRef load = build_load(code, stored_type(code, type), slot_address(c, kept->slot), 1);
    // A linear value is read from lane 0, so that one must have stored it.
    bool is_certain = kept->shape.kind == SHAPE_LINEAR && !c->cutter->cuts.may_part;
    if (kept->shape.kind != SHAPE_VARYING)
        set_note(code, load, is_certain ? NOTE_LINEAR : NOTE_LIKELY, kept->shape.stride);
    return LLVMTypeOf(load) == type ? load : LLVMBuildTrunc(code->builder, load, type, "");
}

// What a kept value was at the barrier before this region. Moves the builder.
static LLVMValueRef restore(Copier *c, LLVMValueRef value)
{
    const Kept *kept = map_get(&c->cutter->keeping.of_value, value);
    if (!kept)
        return copy_of(c, value);
    if (!c->start->index || !is_live_at(&c->cutter->keeping, kept, c->start))
        return LLVMGetPoison(LLVMTypeOf(value));
    LLVMValueRef restored = map_get(&c->restored, value);
    if (restored)
        return restored;
    if (kept->slot) {
        restored = load_kept(c, kept);
    } else {
        restored = LLVMInstructionClone(value);
        for (int i = 0; i < LLVMGetNumOperands(value); i++)
            LLVMSetOperand(restored, i, restore(c, LLVMGetOperand(value, i)));
        place_before(c->code, c->restores_end);
        LLVMInsertIntoBuilder(c->code->builder, restored);
    }
    map_put(c->code->job, &c->restored, value, restored);
    return restored;
}

// Keeps the builder at the end of its block.
static LLVMValueRef variable_of(Copier *c, const Kept *kept)
{
    LLVMValueRef variable = map_get(&c->variables, kept);
    if (variable)
        return variable;
    LLVMBasicBlockRef here = LLVMGetInsertBlock(c->code->builder);
    variable = new_variable(c->code, LLVMTypeOf(kept->value));
    LLVMValueRef restored = restore(c, kept->value);
    place_before(c->code, c->restores_end);
    LLVMBuildStore(c->code->builder, restored, variable);
    place_at_end(c->code, here);
    map_put(c->code->job, &c->variables, kept, variable);
    return variable;
}

static LLVMValueRef build_use(Copier *c, LLVMValueRef value)
{
    const Kept *kept = map_get(&c->cutter->keeping.of_value, value);
    return kept ? build_read(c->code, variable_of(c, kept)) : copy_of(c, value);
}

static void define(Copier *c, LLVMValueRef value)
{
    const Kept *kept = map_get(&c->cutter->keeping.of_value, value);
    if (!kept)
        return;
    LLVMBuildStore(c->code->builder, copy_of(c, value), variable_of(c, kept));
    if (kept->slot)
        list_push(c->code->job, &c->defined, kept);
}

static void copy_instructions(Copier *c, const Block *block)
{
    const Code *code = c->code;
    place_at_end(code, map_get(&c->copies, block));
    each_phi (phi, block->llvm)
        map_put(code->job, &c->copies, phi, LLVMBuildPhi(code->builder, LLVMTypeOf(phi), ""));
    each_in_block (instruction, block->llvm) {
        if (LLVMIsATerminatorInst(instruction))
            return;
        if (!LLVMIsAPHINode(instruction)) {
            LLVMValueRef copy = LLVMInstructionClone(instruction);
            for (int i = 0; i < LLVMGetNumOperands(copy); i++)
                LLVMSetOperand(copy, i, build_use(c, LLVMGetOperand(copy, i)));
            LLVMInsertIntoBuilder(code->builder, copy);
            map_put(code->job, &c->copies, instruction, copy);
        }
        define(c, instruction);
    }
}

static LLVMBasicBlockRef exit_to(Copier *c, const Block *to)
{
    LLVMBasicBlockRef block = map_get(&c->exit_blocks, to);
    if (block)
        return block;
    block = new_block(c->code);
    map_put(c->code->job, &c->exit_blocks, to, block);
    list_push(c->code->job, &c->exits, (Exit){to, block});
    list_push(c->code->job, &c->region->exits, to ? c->cutter->region_at[to->index] : REGION_END);
    return block;
}

static void copy_branch(Copier *c, const Block *block)
{
    LLVMBasicBlockRef from = map_get(&c->copies, block), targets[2];
    place_at_end(c->code, from);
    if (!block->successor_count)
        targets[0] = exit_to(c, NULL);
    for (int side = 0; side < block->successor_count; side++) {
        const Block *to = block->successors[side];
        bool leaves = c->cutter->cuts.follows_barrier[to->index];
        targets[side] = leaves ? exit_to(c, to) : map_get(&c->copies, to);
        each_phi (phi, to->llvm) {
            LLVMValueRef value = build_use(c, phi_value_from(phi, block->llvm));
            LLVMAddIncoming(copy_of(c, phi), &value, &from, 1);
        }
    }
    if (block->condition)
        set_rare_side(LLVMBuildCondBr(c->code->builder, build_use(c, block->condition), targets[0],
                                      targets[1]),
                      block->rare_side);
    else
        LLVMBuildBr(c->code->builder, targets[0]);
}

static void save(Copier *c, const Kept *kept, LLVMBasicBlockRef block)
{
    const Code *code = c->code;
    LLVMValueRef address = slot_address(c, kept->slot);
    place_at_end(code, block);
    LLVMValueRef value = build_use(c, kept->value);
    value = LLVMBuildZExtOrBitCast(code->builder, value, stored_type(code, LLVMTypeOf(value)), "");
    LLVMValueRef to = address;
    if (kept->slot->is_cell) {
        to = build_offset(code, address, const_i64(code, kept->slot->bytes));
        list_push(code->job, &c->region->written_cells, kept->slot);
    }
    list_push(code->job, &c->saves, build_store(code, value, to, 1));
    list_push(code->job, &c->saves, address);
}

// Of the regions that work-items wait for, the first runs next, as with a vector's lanes.
static void ask_for_region(const Copier *c, LLVMValueRef region)
{
    LLVMBuildAtomicRMW(c->code->builder, LLVMAtomicRMWBinOpUMin, parameter(c, PARAM_CELLS), region,
                       LLVMAtomicOrderingMonotonic, true);
}

static void build_exit(Copier *c, const Exit *exit)
{
    const Code *code = c->code;
    const Cutter *cutter = c->cutter;
    list_each (it, &c->defined)
        if (exit->to && is_live_at(&cutter->keeping, *it, exit->to))
            save(c, *it, exit->block);
    place_at_end(code, exit->block);
    LLVMValueRef next = const_i32(code, exit->to ? cutter->region_at[exit->to->index] : REGION_END);
    if (cutter->cuts.may_part)
        build_store(code, next, build_frame_address(c, cutter->waiting_offset, 4), 4);
    if (cutter->cuts.may_part && exit->to)
        ask_for_region(c, next);
    else if (exit->to && c->exits.count > 1)
        build_store(code, next, parameter(c, PARAM_CELLS), 4);
    LLVMBuildRetVoid(code->builder);
}

// `wanted` may be NULL, or the region that such a work-item waits for.
static void return_unless(const Copier *c, LLVMValueRef condition, LLVMValueRef wanted)
{
    const Code *code = c->code;
    LLVMBasicBlockRef on = new_block(code), off = new_block(code);
    LLVMBuildCondBr(code->builder, condition, on, off);
    place_at_end(code, off);
    if (wanted)
        ask_for_region(c, wanted);
    LLVMBuildRetVoid(code->builder);
    place_at_end(code, on);
}

// Turns away the lanes that pad a row, and the work-items that have returned or are elsewhere.
static void build_entry(Copier *c, const Block *start)
{
    const Code *code = c->code;
    const Cutter *cutter = c->cutter;
    const Item *item = cutter->item;
    if (item->lanes > 1 && (!item->extent[0] || item->extent[0] % item->lanes)) {
        LLVMValueRef extent = item_build_extent(item, parameter(c, PARAM_LAUNCH), 0);
        return_unless(
            c, LLVMBuildICmp(code->builder, LLVMIntULT, parameter(c, PARAM_PLACE), extent, ""),
            NULL);
    }
    if (cutter->cuts.may_part && start->index) {
        LLVMValueRef own = const_i32(code, cutter->region_at[start->index]);
        LLVMValueRef wanted =
            build_load(code, code->i32, build_frame_address(c, cutter->waiting_offset, 4), 4);
        set_note(code, wanted, NOTE_LIKELY, 0);
        return_unless(c, LLVMBuildICmp(code->builder, LLVMIntEQ, wanted, own, ""), wanted);
    }
    list_each (it, &c->blocks)
        map_put(code->job, &c->copies, *it, new_block(code));
    c->restores_end = LLVMBuildBr(code->builder, map_get(&c->copies, start));
}

static void remove_idle_saves(const Copier *c)
{
    for (int i = 0; i < c->saves.count; i += 2) {
        LLVMValueRef store = c->saves.items[i], value = LLVMGetOperand(store, 0);
        while (LLVMIsAPHINode(value) && LLVMCountIncoming(value) == 1)
            value = LLVMGetIncomingValue(value, 0);
        if (opcode_of(value) == LLVMLoad && LLVMGetOperand(value, 0) == c->saves.items[i + 1])
            LLVMInstructionEraseFromParent(store);
    }
}

static bool is_same_for_all(const Region *region)
{
    for (int i = PARAM_FRAME; i < PARAM_COUNT; i++)
        if (LLVMGetFirstUse(LLVMGetParam(region->function, i)))
            return false;
    each_instruction (it, region->function)
        if (has_effect(it) && !is_plain_access(it))
            return false;
    return true;
}

static void copy_region(const Cutter *cutter, Block *start, Region *region)
{
    const Code *code = cutter->item->code;
    LLVMValueRef kernel = cutter->item->function;
    region->function = new_function(code, "region", LLVMGlobalGetValueType(kernel), kernel);
    Copier c = {.cutter = cutter, .code = code, .region = region, .start = start};
    for (int i = 0; i < PARAM_COUNT; i++)
        map_put(code->job, &c.copies, LLVMGetParam(kernel, i), parameter(&c, i));
    find_blocks(&c, start);
    build_entry(&c, start);
    list_each (it, &c.blocks)
        copy_instructions(&c, *it);
    list_each (it, &c.blocks)
        copy_branch(&c, *it);
    list_each (it, &c.exits)
        build_exit(&c, it);

    run_passes(code, region->function, "mem2reg");
    remove_idle_saves(&c);
    run_passes(code, region->function, SIMPLIFY_CFG ",dce");
    flow_normalise(code->job, region->function);
    region->runs_once = is_same_for_all(region);
}

Regions regions_of(Item *item)
{
    Job *job = item->code->job;
    Cutter cutter = {.item = item, .cuts = cuts_of(item), .keeping.cell_bytes = FIRST_FREE_CELL};
    const Flow *flow = cutter.cuts.flow;
    cutter.region_at = job_array(job, int, flow->blocks.count);
    cutter.visitor = job_array(job, int, flow->blocks.count);
    Blocks starts = {0};
    list_each (it, &flow->blocks) {
        cutter.region_at[(*it)->index] = starts.count;
        if (!(*it)->index || cutter.cuts.follows_barrier[(*it)->index])
            list_push(job, &starts, *it);
    }
    item->has_barriers = starts.count > 1 || item->has_sub_groups;
    if (starts.count > 1)
        cutter.keeping = keeping_of(item, &cutter.cuts);
    if (cutter.cuts.may_part)
        cutter.waiting_offset = item_reserve_frame(item, 4, 4);

    Regions regions = {job_array(job, Region, starts.count), starts.count,
                       cutter.keeping.cell_bytes, cutter.cuts.may_part};
    for (int i = 0; i < starts.count; i++)
        copy_region(&cutter, starts.items[i], &regions.items[i]);
    return regions;
}
