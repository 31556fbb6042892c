// A thread waits for a load only when it needs the value, but ptxas moves no load past a branch or
// a barrier. So one trip of a loop's loads are all that is in flight. These passes start loads of
// read-only memory early, under a predicate which says whether the kernel would have come to them:
//
//     do sum += a[i]; while (++i < n);    ->    do { x = a[i]; if (i + 1 < n) y = a[i + 1]; ...
//
// A loop without barriers is unrolled for that. One with barriers loads for its next trip.

#include <llvm-c/DebugInfo.h>
#include <sys/param.h>

#include "clc/cuda/loads.h"

enum {
    LONGEST_KERNEL = 20000,
    LONGEST_SLICE = 40,
    LONGEST_UNROLLED = 600,
    WORDS_A_TRIP_AHEAD = 16
};

// The registers that loads may hold at once. The fewer the threads, the more each must have.
static int words_in_flight(const Unit *unit)
{
    return unit->variant->facts & CLC_SPARSE ? 32 : 16;
}

// Computes values at one place that the kernel computes further on.
typedef struct {
    Unit *unit;
    const Map *order; // of the instructions; those that it lacks are late
    int last;         // the latest that is at hand
    const Block *block;
    Map built;
} Early;

static void number(Job *job, Map *order, LLVMValueRef instruction, int place)
{
    map_put(job, order, instruction, job_copy(job, &place, sizeof place));
}

static int number_of(const Map *order, LLVMValueRef instruction)
{
    const int *place = map_get(order, instruction);
    return place ? *place : INT32_MAX;
}

static Map order_of(Job *job, const Flow *flow)
{
    Map order = {0};
    int count = 0;
    list_each (block, &flow->blocks)
        each_in_block (it, (*block)->llvm)
            number(job, &order, it, count++);
    return order;
}

// Of two instructions that both dominate a third, the earlier dominates the later.
static bool is_at_hand(const Early *early, LLVMValueRef value)
{
    return !LLVMIsAInstruction(value) || number_of(early->order, value) <= early->last;
}

static bool can_build_within(const Early *early, LLVMValueRef value, int *effort)
{
    if (is_at_hand(early, value) || map_get(&early->built, value))
        return true;
    bool can = --*effort > 0 && can_speculate(value);
    for (int i = 0; can && i < LLVMGetNumOperands(value); i++)
        can = can_build_within(early, LLVMGetOperand(value, (unsigned)i), effort);
    return can;
}

static bool can_build(const Early *early, LLVMValueRef value)
{
    return can_build_within(early, value, &(int){LONGEST_SLICE});
}

static LLVMValueRef build(Early *early, LLVMValueRef value)
{
    LLVMValueRef copy = map_get(&early->built, value);
    if (copy || is_at_hand(early, value))
        return copy ?: value;
    copy = LLVMInstructionClone(value);
    for (unsigned i = 0; i < (unsigned)LLVMGetNumOperands(value); i++)
        LLVMSetOperand(copy, i, build(early, LLVMGetOperand(value, i)));
    // These turn a value that goes unused into undefined behaviour.
    for (unsigned i = 0; LLVMIsACallInst(copy) && i <= LLVMGetNumArgOperands(copy); i++)
        LLVMRemoveCallSiteEnumAttribute(copy, i, attribute_kind("noundef"));
    LLVMInsertIntoBuilder(early->unit->builder, copy);
    map_put(early->unit->job, &early->built, value, copy);
    return copy;
}

static bool is_behind_choice(const Block *block)
{
    return !block->rejoins && block->parent->condition;
}

// Whether the way from the place to the block can be told in advance.
static bool can_foresee(const Early *early, const Block *block)
{
    for (; block != early->block; block = block->parent) {
        const Block *parent = block->parent;
        if (!parent || parent->index < early->block->index || parent->loop != block->loop ||
            block->is_rare != parent->is_rare || (!block->rejoins && block->predecessors.count > 1))
            return false;
        if (is_behind_choice(block) && !can_build(early, parent->condition))
            return false;
    }
    return true;
}

// The second may be poison where the first is false.
static LLVMValueRef build_both(const Early *early, LLVMValueRef first, LLVMValueRef second)
{
    return LLVMIsAConstantInt(first) && !LLVMIsNull(first)
               ? second
               : LLVMBuildSelect(early->unit->builder, first, second,
                                 LLVMConstNull(LLVMTypeOf(first)), "");
}

static LLVMValueRef build_takes(Early *early, const Block *from, const Block *to)
{
    LLVMValueRef condition = build(early, from->condition);
    return from->successors[0] == to ? condition
                                     : LLVMBuildNot(early->unit->builder, condition, "");
}

static LLVMValueRef build_reaches(Early *early, const Block *block, LLVMValueRef given)
{
    if (block == early->block)
        return given;
    LLVMValueRef parent = build_reaches(early, block->parent, given);
    return is_behind_choice(block)
               ? build_both(early, parent, build_takes(early, block->parent, block))
               : parent;
}

static bool is_barrier(LLVMValueRef it)
{
    return is_call_to(it, "llvm.nvvm.barrier");
}

static const Flow *flow_with_fixed_loads(Unit *unit)
{
    int length = 0, loads = 0;
    each_instruction (it, unit->entry) {
        length++;
        loads += is_fixed_load(unit, it);
        // It may end the thread.
        if (LLVMIsACallInst(it) && !LLVMIsAIntrinsicInst(it) && !is_pure(it) &&
            !LLVMGetCallSiteEnumAttribute(it, LLVMAttributeFunctionIndex, attribute_kind("memory")))
            return NULL;
    }
    if (!loads || length > LONGEST_KERNEL || unit->program.flags & CLC_UNOPTIMISED)
        return NULL;
    return flow_try_normalise(unit->job, unit->entry) ? flow_of(unit->job, unit->entry) : NULL;
}

// ---- Loops

typedef struct {
    Blocks blocks;
    int length;
    LLVMValueRef last_barrier;
    bool has_loop, has_early_exit;
} Loop;

static Loop loop_at(Job *job, const Flow *flow, const Block *header)
{
    Loop loop = {0};
    for (int i = header->index; i <= header->latch->index; i++) {
        Block *block = flow->blocks.items[i];
        list_push(job, &loop.blocks, block);
        loop.has_loop |= block->loop != header;
        for (int side = 0; block != header->latch && side < block->successor_count; side++)
            loop.has_early_exit |= !loop_holds(header, block->successors[side]);
        each_in_block (it, block->llvm) {
            loop.length++;
            if (is_barrier(it))
                loop.last_barrier = it;
        }
    }
    return loop;
}

static const Block *preheader_of(const Block *header)
{
    return header->predecessors.items[header->predecessors.items[0] == header->latch];
}

// At the start of a trip, with those of the loop's phis at hand that follow from the last trip's.
static Early start_of_trip(Unit *unit, const Map *order, const Block *header)
{
    LLVMValueRef before = LLVMGetBasicBlockTerminator(preheader_of(header)->llvm);
    Early early = {unit, order, number_of(order, before), .block = header};
    Map dropped = {0};
    for (bool is_settled = false; !is_settled;) {
        early.built = (Map){0};
        each_phi (phi, header->llvm)
            if (!map_get(&dropped, phi))
                map_put(unit->job, &early.built, phi, phi);
        is_settled = true;
        each_phi (phi, header->llvm) {
            if (map_get(&dropped, phi) ||
                can_build(&early, phi_value_from(phi, header->latch->llvm)))
                continue;
            map_put(unit->job, &dropped, phi, phi);
            is_settled = false;
        }
    }
    return early;
}

// Whether the trip does more with the value than hand it to the next.
static bool is_awaited(const Block *header, LLVMValueRef value, int *effort)
{
    each_use (use, value) {
        LLVMValueRef user = LLVMGetUser(use);
        if (LLVMIsAPHINode(user) && LLVMGetInstructionParent(user) == header->llvm)
            continue;
        bool hands_on =
            LLVMIsAPHINode(user) || LLVMIsAExtractElementInst(user) || LLVMIsABitCastInst(user);
        if (!hands_on || --*effort <= 0 || is_awaited(header, user, effort))
            return true;
    }
    return false;
}

// A kernel may load for its next trip by itself, ahead of a barrier. To start that load earlier
// still would hide no wait, and take its registers twice.
static bool is_early(const Early *trip, const Loop *loop, LLVMValueRef load)
{
    return loop->last_barrier &&
           number_of(trip->order, load) < number_of(trip->order, loop->last_barrier) &&
           !is_awaited(trip->block, load, &(int){LONGEST_SLICE});
}

// The loads that can be made a trip ahead, and gain by it.
static Values foreseen_loads(Early *trip, const Loop *loop, int *words)
{
    const Block *latch = trip->block->latch;
    Values loads = {0};
    if (loop->has_early_exit || !latch->condition || !can_build(trip, latch->condition))
        return loads;
    list_each (block, &loop->blocks) {
        each_in_block (it, (*block)->llvm) {
            if (is_fixed_load(trip->unit, it) && can_foresee(trip, *block) &&
                can_build(trip, LLVMGetOperand(it, 0)) && !is_early(trip, loop, it)) {
                list_push(trip->unit->job, &loads, it);
                *words += value_words(trip->unit, it);
            }
        }
    }
    return loads;
}

// ptxas would put a load through the read-only cache off until after the barriers.
static LLVMValueRef start_load(Early *early, const Block *block, LLVMValueRef load,
                               LLVMValueRef given)
{
    LLVMSetCurrentDebugLocation2(early->unit->builder, LLVMInstructionGetDebugLoc(load));
    LLVMValueRef condition = build_reaches(early, block, given);
    return build_load_if(early->unit, "global", load, build(early, LLVMGetOperand(load, 0)),
                         condition);
}

static void load_a_trip_ahead(Early *trip, const Flow *flow, const Values *loads)
{
    Unit *unit = trip->unit;
    const Block *header = trip->block, *latch = header->latch, *before = preheader_of(header);
    Early first = *trip, next = *trip;
    first.built = next.built = (Map){0};
    LLVMValueRef start = first_after_phis(header->llvm);
    build_before(unit->builder, start);
    each_phi (phi, header->llvm) {
        if (!map_get(&trip->built, phi))
            continue;
        map_put(unit->job, &first.built, phi, phi_value_from(phi, before->llvm));
        map_put(unit->job, &next.built, phi, build(trip, phi_value_from(phi, latch->llvm)));
    }
    LLVMValueRef goes_on = build_takes(trip, latch, header);
    Values carried = {0};
    list_each (load, loads) {
        const Block *block = flow_block(flow, LLVMGetInstructionParent(*load));
        LLVMValueRef words[2];
        build_before(unit->builder, LLVMGetBasicBlockTerminator(before->llvm));
        words[0] = start_load(&first, block, *load, always(unit));
        build_before(unit->builder, start);
        words[1] = start_load(&next, block, *load, goes_on);
        build_before(unit->builder, LLVMGetFirstInstruction(header->llvm));
        list_push(unit->job, &carried, LLVMBuildPhi(unit->builder, LLVMTypeOf(words[0]), ""));
        LLVMAddIncoming(list_last(&carried), words,
                        (LLVMBasicBlockRef[]){before->llvm, latch->llvm}, 2);
    }
    for (int i = 0; i < loads->count; i++)
        replace_load(unit, loads->items[i], carried.items[i]);
}

// LLVM keeps each copy's exit only if it cannot count the trips.
static void unroll_with_exits(Unit *unit, const Block *header, int copies)
{
    LLVMValueRef branch = LLVMGetBasicBlockTerminator(header->latch->llvm);
    build_before(unit->builder, branch);
    LLVMSetCondition(branch, LLVMBuildFreeze(unit->builder, header->latch->condition, ""));
    ask_to_unroll(header, copies);
}

static bool has_barrier(LLVMValueRef function)
{
    each_instruction (it, function)
        if (is_barrier(it))
            return true;
    return false;
}

void opt_loads_in_loops(Unit *unit)
{
    const Flow *flow = flow_with_fixed_loads(unit);
    if (!flow)
        return;
    // LLVM has taken vectors' loads apart, and cannot join those that have a predicate.
    if (has_barrier(unit->entry))
        unit_run_llvm(unit, "function(load-store-vectorizer)");
    Map order = order_of(unit->job, flow);
    bool unrolls = false;
    list_each (header, &flow->blocks) {
        if (!(*header)->latch || (*header)->is_rare)
            continue;
        Loop loop = loop_at(unit->job, flow, *header);
        Early trip = start_of_trip(unit, &order, *header);
        int words = 0;
        Values loads = foreseen_loads(&trip, &loop, &words);
        if (!words)
            continue;
        int copies =
            MIN(words_in_flight(unit) / MAX(words, 2), LONGEST_UNROLLED / MAX(loop.length, 1));
        if (loop.last_barrier && words <= WORDS_A_TRIP_AHEAD) {
            load_a_trip_ahead(&trip, flow, &loads);
        } else if (!loop.last_barrier && !loop.has_loop && copies > 1) {
            unroll_with_exits(unit, *header, copies);
            unrolls = true;
        }
    }
    if (unrolls)
        unit_run_llvm(unit,
                      "function(loop-unroll<O1;no-partial;no-runtime;no-peeling>," INSTCOMBINE ")");
    unit_run_llvm(unit, "function(early-cse)");
}

// ---- Loads that follow each other

// Loads that need nothing from the batch go before its first, and those whose addresses do after.
typedef struct {
    Early before, after;
    LLVMValueRef first, next;
    int words;
    bool is_cut; // from the load in hand, by a barrier or a branch
} Batch;

static void place_batch(Batch *batch, const Block *block, LLVMValueRef first)
{
    Early early = {batch->before.unit, batch->before.order, .block = block};
    batch->before = batch->after = early;
    batch->after.last = number_of(early.order, first);
    batch->before.last = batch->after.last - 1;
    batch->first = first;
    batch->next = LLVMGetNextInstruction(first) ?: first;
    batch->is_cut = false;
}

// A batch that began inside a branch goes on from before it, once the paths have joined.
static void leave_branch(Batch *batch, const Block *block)
{
    const Block *parent = block->parent, *own = batch->before.block;
    if (own && block->rejoins && parent->index < own->index && parent->loop == own->loop)
        place_batch(batch, parent, LLVMGetBasicBlockTerminator(parent->llvm));
}

static LLVMValueRef start_in_batch(Batch *batch, const Block *block, LLVMValueRef load)
{
    Unit *unit = batch->before.unit;
    LLVMValueRef address = LLVMGetOperand(load, 0);
    if (!can_foresee(&batch->before, block))
        return NULL;
    bool is_free = can_build(&batch->before, address);
    if (!is_free && !can_build(&batch->after, address))
        return NULL;
    build_before(unit->builder, batch->first);
    LLVMValueRef condition = build_reaches(&batch->before, block, always(unit));
    if (batch->next == load)
        batch->next = LLVMGetNextInstruction(load);
    build_before(unit->builder, is_free ? batch->first : batch->next);
    LLVMSetCurrentDebugLocation2(unit->builder, LLVMInstructionGetDebugLoc(load));
    return build_load_if(unit, "global.nc", load,
                         build(is_free ? &batch->before : &batch->after, address), condition);
}

static void add_load(Batch *batch, Map *order, const Block *block, LLVMValueRef load)
{
    Unit *unit = batch->before.unit;
    batch->words += value_words(unit, load);
    bool fits = batch->first && batch->words <= words_in_flight(unit);
    if (fits && !batch->is_cut)
        return;
    LLVMValueRef words = fits ? start_in_batch(batch, block, load) : NULL;
    if (words) {
        number(unit->job, order, words, batch->after.last);
        replace_load(unit, load, words);
    } else {
        place_batch(batch, block, load);
        batch->words = value_words(unit, load);
    }
}

void opt_batch_loads(Unit *unit)
{
    const Flow *flow = flow_with_fixed_loads(unit);
    if (!flow)
        return;
    unit_run_llvm(unit, "function(load-store-vectorizer)");
    Map order = order_of(unit->job, flow);
    Batch batch = {.before = {unit, &order}};
    list_each (block, &flow->blocks) {
        leave_branch(&batch, *block);
        batch.is_cut = true;
        each_in_block (it, (*block)->llvm) {
            batch.is_cut |= is_barrier(it);
            if (is_fixed_load(unit, it))
                add_load(&batch, &order, *block, it);
        }
    }
    unit_run_llvm(unit, "function(early-cse," INSTCOMBINE ")");
}
