// Has one block of threads run several neighbouring groups, each thread the same work-item of all.
//
// Most kernels give a work-item far too little to do. Merged, its loads are in flight together,
// and what the groups agree on is done once: barriers, loop counters, local indices, and loads of
// the same data. A tile that they would each copy to local memory is kept once.
//
// The groups run in step. At a branch that they may take differently, each goes through a copy of
// the code, in turn, until their paths join. But a check of bounds is nearly always alike:
//
//     if (i < n) f(i);    ->    if ((i0 < n) == (i1 < n)) { if (i0 < n) f(i0, i1); }
//                               else { if (i0 < n) f(i0); if (i1 < n) f(i1); }
//
// The groups that are left over at the end of the dimension get a block each.

#include "clc/cuda/merge.h"

#include <llvm-c/DebugInfo.h>

// An instruction, or a `local` variable, in each group.
typedef struct {
    LLVMValueRef latest[MOST_GROUPS];
    LLVMValueRef slots[MOST_GROUPS];    // that carry it to other blocks, if it is used there
    LLVMValueRef incoming[MOST_GROUPS]; // and those that carry a value to a phi
} Copies;

typedef struct {
    Unit *unit;
    const Agreement *agreement;
    int count;
    Map copies;
    LLVMValueRef group_count, group_ids[MOST_GROUPS], global_ids[MOST_GROUPS];
} Merger;

// One version of some of the kernel's blocks, for the groups from `first` to below `end`.
typedef struct {
    Merger *merger;
    int first, end;
    LLVMBasicBlockRef *places; // by a block's index
    const Block *block;        // that is being copied
} Version;

static Copies *copies_of(const Merger *merger, LLVMValueRef value)
{
    return map_get(&merger->copies, value);
}

static bool leaves_block(LLVMValueRef instruction)
{
    each_use (use, instruction) {
        LLVMValueRef user = LLVMGetUser(use);
        if (LLVMGetInstructionParent(user) != LLVMGetInstructionParent(instruction) ||
            LLVMIsAPHINode(user))
            return true;
    }
    return false;
}

static void add_slots(Merger *merger, LLVMValueRef it)
{
    Unit *unit = merger->unit;
    Copies *copies = job_array(unit->job, Copies, 1);
    map_put(unit->job, &merger->copies, it, copies);
    for (int k = 0; k < merger->count; k++) {
        if (LLVMIsAAllocaInst(it))
            LLVMInsertIntoBuilder(unit->builder, copies->latest[k] = LLVMInstructionClone(it));
        else if (leaves_block(it))
            copies->slots[k] = LLVMBuildAlloca(unit->builder, LLVMTypeOf(it), "");
        if (LLVMIsAPHINode(it))
            copies->incoming[k] = LLVMBuildAlloca(unit->builder, LLVMTypeOf(it), "");
    }
}

static void add_variables(Merger *merger, LLVMValueRef variable)
{
    Unit *unit = merger->unit;
    Copies *copies = job_make(unit->job, Copies, .latest = {variable});
    map_put(unit->job, &merger->copies, variable, copies);
    for (int k = 1; k < merger->count; k++) {
        LLVMValueRef copy = copies->latest[k] = LLVMAddGlobalInAddressSpace(
            unit->module, LLVMGlobalGetValueType(variable), value_name(variable), CLC_SPACE_LOCAL);
        LLVMSetLinkage(copy, LLVMInternalLinkage);
        LLVMSetInitializer(copy, LLVMGetInitializer(variable));
        LLVMSetAlignment(copy, LLVMGetAlignment(variable));
    }
}

static bool is_shared(const Version *version, LLVMValueRef value)
{
    return !difference_of(version->merger->agreement, value);
}

static LLVMValueRef read_value(const Version *version, LLVMValueRef value, int k)
{
    const Copies *copies = copies_of(version->merger, value);
    if (!copies)
        return value;
    k = is_shared(version, value) ? version->first : k;
    if (!copies->slots[k] || LLVMGetInstructionParent(value) == version->block->llvm)
        return copies->latest[k];
    return LLVMBuildLoad2(version->merger->unit->builder, LLVMTypeOf(value), copies->slots[k], "");
}

// Each group's `local` arguments and variables follow the last one's.
static LLVMValueRef build_own_memory(Unit *unit, LLVMValueRef start, int k)
{
    LLVMBuilderRef b = unit->builder;
    LLVMValueRef bytes = build_fixed_load(b, unit->i32, LLVMGetLastParam(unit->entry),
                                          offsetof(ClcLaunch, local_bytes));
    bytes =
        LLVMBuildAnd(b, bytes, LLVMConstInt(unit->i32, INT32_MAX & -CLC_ALIGN_BYTES, false), "");
    LLVMValueRef offset = LLVMBuildNSWMul(b, bytes, LLVMConstInt(unit->i32, k, false), "");
    return LLVMBuildInBoundsGEP2(b, unit->i8, start, &offset, 1, "");
}

static LLVMValueRef build_copy(const Version *version, LLVMValueRef it, int k)
{
    const Merger *merger = version->merger;
    Unit *unit = merger->unit;
    int d = merger->agreement->dimension;
    if (LLVMIsAPHINode(it))
        return LLVMBuildLoad2(unit->builder, LLVMTypeOf(it), copies_of(merger, it)->incoming[k],
                              "");
    if (asks_in_dimension(it, "__sx_group_id", d))
        return merger->group_ids[k];
    if (asks_in_dimension(it, "__sx_global_id", d))
        return merger->global_ids[k];
    if (asks_in_dimension(it, "__sx_group_count", d))
        return merger->group_count;
    LLVMValueRef copy = LLVMInstructionClone(it);
    for (unsigned i = 0; i < (unsigned)LLVMGetNumOperands(it); i++)
        LLVMSetOperand(copy, i, read_value(version, LLVMGetOperand(it, i), k));
    LLVMInsertIntoBuilder(unit->builder, copy);
    return is_call_to(it, "__sx_local_memory") ? build_own_memory(unit, copy, k) : copy;
}

static void copy_instruction(const Version *version, LLVMValueRef it)
{
    LLVMBuilderRef b = version->merger->unit->builder;
    Copies *copies = copies_of(version->merger, it);
    for (int k = version->first; k < version->end; k++) {
        copies->latest[k] = k > version->first && is_shared(version, it)
                                ? copies->latest[version->first]
                                : build_copy(version, it, k);
        if (copies->slots[k])
            LLVMBuildStore(b, copies->latest[k], copies->slots[k]);
    }
}

static void feed_phis(const Version *version, const Block *successor)
{
    each_phi (phi, successor->llvm)
        for (int k = version->first; k < version->end; k++)
            LLVMBuildStore(version->merger->unit->builder,
                           read_value(version, phi_value_from(phi, version->block->llvm), k),
                           copies_of(version->merger, phi)->incoming[k]);
}

// The block's own, so that it keeps what it says of a loop.
static void build_end(const Version *version, const Block *block, LLVMValueRef condition)
{
    LLVMValueRef end = LLVMInstructionClone(LLVMGetBasicBlockTerminator(block->llvm));
    for (unsigned i = 0; i < LLVMGetNumSuccessors(end); i++)
        LLVMSetSuccessor(end, i, version->places[block->successors[i]->index]);
    if (condition)
        LLVMSetCondition(end, condition);
    LLVMInsertIntoBuilder(version->merger->unit->builder, end);
}

static LLVMBasicBlockRef new_place(const Unit *unit)
{
    return LLVMAppendBasicBlockInContext(unit->context, unit->entry, "");
}

static Version new_version(Merger *merger, int first, int end, const Blocks *blocks)
{
    Version version = {merger, first, end,
                       .places = job_array(merger->unit->job, LLVMBasicBlockRef,
                                           (size_t)merger->agreement->flow->blocks.count)};
    list_each (block, blocks)
        version.places[(*block)->index] = new_place(merger->unit);
    return version;
}

// All but its branch.
static void copy_body(Version *version, const Block *block)
{
    LLVMBuilderRef b = version->merger->unit->builder;
    version->block = block;
    LLVMPositionBuilderAtEnd(b, version->places[block->index]);
    each_in_block (it, block->llvm) {
        LLVMSetCurrentDebugLocation2(b, LLVMInstructionGetDebugLoc(it));
        if (!LLVMIsATerminatorInst(it) && !LLVMIsAAllocaInst(it))
            copy_instruction(version, it);
    }
    for (int side = 0; side < block->successor_count; side++)
        feed_phis(version, block->successors[side]);
}

static void copy_blocks(Version *version, const Blocks *blocks)
{
    list_each (block, blocks) {
        copy_body(version, *block);
        LLVMValueRef condition = (*block)->condition;
        build_end(version, *block,
                  condition ? read_value(version, condition, version->first) : NULL);
    }
}

static void build_wager(const Version *together, const LLVMValueRef *conditions)
{
    const Unit *unit = together->merger->unit;
    LLVMBuilderRef b = unit->builder;
    LLVMValueRef all = conditions[0], any = conditions[0];
    for (int k = 1; k < together->end; k++) {
        all = LLVMBuildAnd(b, all, conditions[k], "");
        any = LLVMBuildOr(b, any, conditions[k], "");
    }
    LLVMBasicBlockRef alike = new_place(unit), apart = new_place(unit);
    set_rare_side(LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntEQ, all, any, ""), alike, apart), 1);
    LLVMPositionBuilderAtEnd(b, alike);
    build_end(together, together->block, all);
    LLVMPositionBuilderAtEnd(b, apart);
}

static void build_parting(const Version *together, const Parting *parting)
{
    Merger *merger = together->merger;
    const Block *block = together->block;
    LLVMValueRef conditions[MOST_GROUPS] = {0};
    for (int k = 0; k < merger->count; k++)
        conditions[k] = read_value(together, block->condition, k);
    if (difference_of(merger->agreement, block->condition) == DIFFER_SMOOTHLY)
        build_wager(together, conditions);
    for (int k = 0; k < merger->count; k++) {
        Version alone = new_version(merger, k, k + 1, &parting->apart);
        LLVMBasicBlockRef next = alone.places[parting->join->index] = new_place(merger->unit);
        build_end(&alone, block, conditions[k]);
        copy_blocks(&alone, &parting->apart);
        LLVMPositionBuilderAtEnd(merger->unit->builder, next);
    }
    LLVMBuildBr(merger->unit->builder, together->places[parting->join->index]);
}

static LLVMValueRef ask(const Merger *merger, const char *primitive)
{
    Unit *unit = merger->unit;
    LLVMValueRef d = LLVMConstInt(unit->i32, (uint64_t)merger->agreement->dimension, false);
    return LLVMBuildTrunc(
        unit->builder, build_named_call(unit->builder, primitive, unit->i64, &d, 1), unit->i32, "");
}

// a * factor + c, in a range that is small.
static LLVMValueRef multiply_add(const Unit *unit, LLVMValueRef a, uint32_t factor, LLVMValueRef c)
{
    LLVMBuilderRef b = unit->builder;
    LLVMValueRef product = LLVMBuildNSWMul(b, a, LLVMConstInt(unit->i32, factor, false), "");
    return LLVMBuildNSWAdd(b, product, c, "");
}

// A kernel that cannot tell which group it is in gives a thread neighbouring rows, whose loads may
// overlap. Within a row it is the threads that must be neighbours.
static void number_items(Merger *merger, LLVMValueRef first_group, int count)
{
    Unit *unit = merger->unit;
    int d = merger->agreement->dimension;
    bool interleaves = d > 0 && !unit->kernel->sees_groups;
    uint32_t size = unit->variant->local_size[d];
    LLVMValueRef thread = multiply_add(unit, ask(merger, "__sx_local_id"), interleaves ? count : 1,
                                       LLVMConstNull(unit->i32));
    LLVMValueRef first_item = multiply_add(unit, first_group, size, thread);
    for (int k = 0; k < count; k++) {
        LLVMValueRef number = LLVMConstInt(unit->i32, k, false);
        merger->group_ids[k] =
            LLVMBuildZExt(unit->builder, multiply_add(unit, number, 1, first_group), unit->i64, "");
        merger->global_ids[k] = LLVMBuildZExt(
            unit->builder, multiply_add(unit, number, interleaves ? 1 : size, first_item),
            unit->i64, "");
    }
}

static void build_groups(Merger *merger, LLVMValueRef first_group, int count)
{
    const Blocks *blocks = &merger->agreement->flow->blocks;
    number_items(merger, first_group, count);
    Version version = new_version(merger, 0, count, blocks);
    LLVMBuildBr(merger->unit->builder, version.places[0]);
    list_each (it, blocks) {
        const Parting *parting = &merger->agreement->partings[(*it)->index];
        if (count > 1 && parting->join && !parting->is_bypassed) {
            copy_body(&version, *it);
            build_parting(&version, parting);
        } else {
            copy_blocks(&version, &(Blocks){it, .count = 1});
        }
    }
}

void merge_groups(Unit *unit, const Agreement *agreement, int count)
{
    Merger merger = {unit, agreement, .count = count};
    Values locals = {0};
    each_global (variable, unit->module)
        if (is_local_variable(variable) && difference_of(agreement, variable))
            list_push(unit->job, &locals, variable);
    list_each (variable, &locals)
        add_variables(&merger, *variable);

    LLVMBuilderRef b = unit->builder;
    LLVMPositionBuilderAtEnd(
        b, LLVMInsertBasicBlockInContext(unit->context, LLVMGetEntryBasicBlock(unit->entry), ""));
    LLVMSetCurrentDebugLocation2(b, NULL);
    list_each (block, &agreement->flow->blocks)
        each_in_block (it, (*block)->llvm)
            add_slots(&merger, it);

    size_t field = offsetof(ClcLaunch, group_count) + sizeof(ClcU64) * (size_t)agreement->dimension;
    LLVMValueRef groups = build_fixed_load(b, unit->i32, LLVMGetLastParam(unit->entry), field);
    merger.group_count = LLVMBuildZExt(b, groups, unit->i64, "");
    LLVMValueRef full = LLVMBuildUDiv(b, groups, LLVMConstInt(unit->i32, count, false), "");
    LLVMValueRef block = ask(&merger, "__sx_group_id");
    LLVMBasicBlockRef merged = new_place(unit), left_over = new_place(unit);
    LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntULT, block, full, ""), merged, left_over);
    LLVMPositionBuilderAtEnd(b, merged);
    build_groups(&merger, multiply_add(unit, block, count, LLVMConstNull(unit->i32)), count);
    LLVMPositionBuilderAtEnd(b, left_over);
    build_groups(&merger, multiply_add(unit, full, count - 1, block), 1);

    unit_run_llvm(unit,
                  "function(unreachableblockelim,mem2reg,instsimplify,reassociate,early-cse)");
    unit->reply->merge = (ClcMerge){(uint32_t)count, (uint32_t)agreement->dimension};
}
