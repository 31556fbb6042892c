// A work-item that loads one word and ends keeps too few bytes in flight to fill a GPU's memory
// bus. So before a load whose address follows from the work-item's place alone, this has it ask the
// L2 for what the same load will read in a group that starts a little later:
//
//     x = in[f(group)]    ->    prefetch(&in[f(group + ahead)]); x = in[f(group)]
//
// A prefetch never faults and changes no result.

#include <sys/param.h>

#include "clc/cuda/loads.h"

#define REGISTER "llvm.nvvm.read.ptx.sreg."

// On an H100, work-items that load one word gain most from twice the distance, and those that load
// two float4 lose by any.
enum { MAX_BLOCKS = 200, MAX_ADDRESS_DEPTH = 12, FEW_BYTES = 4, MAX_BYTES = 16 };

typedef struct {
    Unit *unit;
    unsigned distance; // in multiples of the launch's
    bool uses_group;
    LLVMValueRef is_in_grid; // the later group
} Shift;

static int group_dimension(LLVMValueRef value)
{
    LLVMValueRef called = LLVMIsACallInst(value) ? LLVMGetCalledValue(value) : NULL;
    return called && value_name_starts(called, REGISTER "ctaid.")
               ? value_name(called)[strlen(REGISTER "ctaid.")] - 'x'
               : -1;
}

static bool is_cheap(LLVMValueRef instruction)
{
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMAdd:
    case LLVMSub:
    case LLVMMul:
    case LLVMShl:
    case LLVMLShr:
    case LLVMAShr:
    case LLVMAnd:
    case LLVMOr:
    case LLVMTrunc:
    case LLVMZExt:
    case LLVMSExt:
    case LLVMGetElementPtr: return true;
    case LLVMCall: return value_name_starts(LLVMGetCalledValue(instruction), REGISTER);
    default: return false;
    }
}

static bool follows_from_place(Shift *shift, LLVMValueRef value, int depth)
{
    if (!LLVMIsAInstruction(value))
        return true;
    shift->uses_group |= group_dimension(value) >= 0;
    bool follows = depth < MAX_ADDRESS_DEPTH && is_cheap(value);
    for (int i = 0; follows && i < LLVMGetNumOperands(value); i++)
        follows = follows_from_place(shift, LLVMGetOperand(value, (unsigned)i), depth + 1);
    return follows;
}

static LLVMValueRef later_group(Shift *shift, LLVMValueRef group, int d)
{
    Unit *unit = shift->unit;
    LLVMBuilderRef builder = unit->builder;
    LLVMValueRef ahead =
        build_fixed_load(builder, unit->i32, LLVMGetLastParam(unit->entry),
                         offsetof(ClcLaunch, groups_ahead) + sizeof(ClcU32) * (size_t)d);
    LLVMValueRef later = LLVMBuildAdd(
        builder, group,
        LLVMBuildMul(builder, ahead, LLVMConstInt(unit->i32, shift->distance, false), ""), "");
    LLVMValueRef count = build_named_call(
        builder, job_format(unit->job, REGISTER "nctaid.%c", "xyz"[d]), unit->i32, NULL, 0);
    shift->is_in_grid = LLVMBuildAnd(builder, shift->is_in_grid,
                                     LLVMBuildICmp(builder, LLVMIntULT, later, count, ""), "");
    return later;
}

// What is built twice is merged afterwards.
static LLVMValueRef in_later_group(Shift *shift, LLVMValueRef value)
{
    if (!LLVMIsAInstruction(value) || LLVMIsACallInst(value))
        return group_dimension(value) < 0 ? value
                                          : later_group(shift, value, group_dimension(value));
    LLVMValueRef copy = LLVMInstructionClone(value);
    for (unsigned i = 0; i < (unsigned)LLVMGetNumOperands(value); i++)
        LLVMSetOperand(copy, i, in_later_group(shift, LLVMGetOperand(value, i)));
    LLVMInsertIntoBuilder(shift->unit->builder, copy);
    return copy;
}

static void build_prefetch(Shift *shift, LLVMValueRef address)
{
    Unit *unit = shift->unit;
    shift->is_in_grid = always(unit);
    LLVMValueRef later = in_later_group(shift, address);
    build_ptx(unit, LLVMVoidTypeInContext(unit->context), "@$1 prefetch.global.L2 [$0];", "l,b",
              ARGUMENTS(later, shift->is_in_grid));
}

// One for each buffer: a stencil's other loads are some other work-item's first.
static Values find_streams(Unit *unit)
{
    Values loads = {0};
    Map covered = {0};
    each_instruction (it, unit->entry) {
        LLVMValueRef address = LLVMIsALoadInst(it) ? LLVMGetOperand(it, 0) : NULL;
        LLVMValueRef buffer = address ? buffer_of(address) : NULL;
        Shift shift = {.unit = unit};
        if (buffer && value_space(address) == CLC_SPACE_GLOBAL && !map_get(&covered, buffer) &&
            follows_from_place(&shift, address, 0) && shift.uses_group) {
            map_put(unit->job, &covered, buffer, buffer);
            list_push(unit->job, &loads, it);
        }
    }
    return loads;
}

// A work-item with a loop lives long enough, and has better uses for its registers.
static bool has_loop(Job *job, LLVMValueRef function)
{
    if (!flow_try_normalise(job, function))
        return true;
    const Flow *flow = flow_of(job, function);
    list_each (block, &flow->blocks)
        if ((*block)->loop)
            return true;
    return false;
}

void opt_ptx_prefetch(Unit *unit)
{
    if (!(unit->variant->facts & CLC_ONE_GRID) || unit->program.flags & CLC_UNOPTIMISED ||
        unit->reply->merge.count > 1)
        return;
    if (LLVMCountBasicBlocks(unit->entry) > MAX_BLOCKS || has_loop(unit->job, unit->entry))
        return;
    Values loads = find_streams(unit);
    uint64_t bytes = 0;
    list_each (load, &loads) // of a vector that was taken apart, the alignment still tells
        bytes +=
            MAX(unit_bytes_of(unit, LLVMTypeOf(*load)), MIN(LLVMGetAlignment(*load), MAX_BYTES));
    if (bytes > MAX_BYTES)
        return;
    list_each (load, &loads) {
        build_before(unit->builder, *load);
        build_prefetch(&(Shift){unit, .distance = bytes <= FEW_BYTES ? 2 : 1},
                       LLVMGetOperand(*load, 0));
    }
}
