// Decides whether to merge a kernel's groups, and how many. The figures are from an H100.

#include "clc/cuda/merge.h"
#include "clc/cuda/registers.h"
#include "clprogram/variants.h"

enum { LONGEST_KERNEL = 1000, LONGEST_MERGED = 6000, MOST_WORDS = 64, MOST_LOCAL_BYTES = 40 << 10 };
enum { LARGE_GROUP_ITEMS = 512 }; // past which a thread may have only 64 registers
// A GPU starts blocks at a fixed rate, so it takes more of the smallest to hide that.
enum { USUAL_GROUPS = 4, SMALL_GROUP_ITEMS = 64 };

// Joins a chain of bounds checks into one branch.
#define JOIN_BRANCHES INSTCOMBINE ",simplifycfg<bonus-inst-threshold=4>"

static bool can_copy(LLVMValueRef it)
{
    if (!LLVMIsACallInst(it))
        return !LLVMIsAAllocaInst(it) || LLVMIsAConstant(LLVMGetOperand(it, 0));
    const char *callee = callee_of(it);
    if (strncmp(callee, "__sx_", strlen("__sx_")) == 0)
        return !strstr(callee, "__sx_g") || LLVMIsAConstantInt(LLVMGetOperand(it, 0));
    return LLVMIsAIntrinsicInst(it) && !strstr(callee, ".sreg.") &&
           (is_pure(it) || is_hint(it) || LLVMIsAMemIntrinsic(it));
}

static bool is_plain_kernel(LLVMValueRef function)
{
    int length = 0;
    each_instruction (it, function)
        if (!can_copy(it) || ++length > LONGEST_KERNEL)
            return false;
    return true;
}

static int length_of(const Blocks *blocks)
{
    int length = 0;
    list_each (block, blocks)
        each_in_block (it, (*block)->llvm)
            length++;
    return length;
}

// For each group.
static int copied_length(const Agreement *agreement)
{
    int length = length_of(&agreement->flow->blocks);
    for (int i = 0; i < agreement->flow->blocks.count; i++)
        length += agreement->partings[i].is_bypassed ? 0 : length_of(&agreement->partings[i].apart);
    return length;
}

// A copy of an instruction can then be given another variable.
static LLVMValueRef build_own_base(Unit *unit, LLVMValueRef variable)
{
    return LLVMBuildFreeze(unit->builder, variable, "");
}

typedef struct {
    int loads, shared_loads;
    bool has_barrier, has_loop;
    bool takes_turns, ends_apart; // by a branch on data
} Work;

// Of a loop, or with NULL of the kernel.
static Work work_in(const Agreement *agreement, const Block *loop)
{
    Work work = {0};
    list_each (block, &agreement->flow->blocks) {
        if (loop && !loop_holds(loop, *block))
            continue;
        const Block *join = agreement->partings[(*block)->index].join;
        bool takes_turns = join && difference_of(agreement, (*block)->condition) == DIFFER;
        work.takes_turns |= takes_turns;
        work.ends_apart |= takes_turns && loop && !loop_holds(loop, join);
        work.has_loop |= (*block)->loop != loop;
        each_in_block (it, (*block)->llvm) {
            work.has_barrier |= is_call_to(it, "__sx_barrier");
            work.loads += opcode_of(it) == LLVMLoad;
            work.shared_loads += opcode_of(it) == LLVMLoad && !difference_of(agreement, it);
        }
    }
    return work;
}

// Fewer and longer blocks spread less evenly, which a loop must make up for by what it shares.
// Without a crowd, that also takes the loads which rows have in common.
static bool pays(const Unit *unit, const Agreement *agreement)
{
    list_each (block, &agreement->flow->blocks) {
        if (!(*block)->latch)
            continue;
        Work work = work_in(agreement, *block);
        if (work.ends_apart || !(work.has_loop || work.has_barrier || work.shared_loads))
            return false;
    }
    Work work = work_in(agreement, NULL);
    return unit->variant->facts & CLC_CROWDED ||
           (agreement->dimension > 0 && !work.takes_turns && 3 * work.shared_loads > work.loads);
}

static bool fits(const Unit *unit, const Agreement *agreement, int count)
{
    int most_words = group_items(unit) > LARGE_GROUP_ITEMS ? MOST_WORDS / 2 : MOST_WORDS;
    return count * unit->kernel->local_bytes <= MOST_LOCAL_BYTES &&
           count * copied_length(agreement) <= LONGEST_MERGED &&
           (unit->program.flags & CLC_ALWAYS_MERGED ||
            peak_live_words(unit, agreement, count) <= most_words);
}

// Short loops go, so that they are not taken for long ones.
static bool prepare(Unit *unit)
{
    unit_run_llvm(unit, "function(sroa,early-cse," JOIN_BRANCHES ")");
    if (!is_plain_kernel(unit->entry))
        return false;
    if (!has_private_memory(unit))
        opt_assume_values(unit);
    // instcombine would give clamp(y + 1) a form in which the next row's clamp(y) is not found.
    unit_run_llvm(unit, "function(instsimplify,simplifycfg,loop(loop-rotate)," UNROLL
                        ",simplifycfg,sroa,early-cse)");
    if (!flow_try_normalise(unit->job, unit->entry))
        return false;
    each_global (variable, unit->module)
        if (is_local_variable(variable))
            place_variable(unit, variable, build_own_base, 0);
    return is_plain_kernel(unit->entry);
}

void opt_merge_groups(Unit *unit)
{
    // Only a launch can tell how large `local` arguments are.
    bool is_wanted = unit->program.flags & CLC_ALWAYS_MERGED;
    uint32_t needed = CLC_ZERO_OFFSET | CLC_SMALL_RANGE | CLC_ONE_GRID |
                      (is_wanted && !clc_has_dynamic_locals(unit->kernel) ? 0 : CLC_FULL);
    const uint32_t *size = unit->variant->local_size;
    if ((unit->variant->facts & needed) != needed || !size[0] ||
        unit->local_align > CLC_ALIGN_BYTES || unit->program.flags & CLC_UNOPTIMISED ||
        !prepare(unit))
        return;
    int dimension = size[2] > 1 ? 2 : size[1] > 1;
    const Agreement *agreement =
        agreement_of(unit->job, flow_of(unit->job, unit->entry), dimension);
    if (!agreement || !(is_wanted || pays(unit, agreement)))
        return;
    bool is_small = unit->variant->facts & CLC_CROWDED && group_items(unit) <= SMALL_GROUP_ITEMS;
    int count = is_small ? MOST_GROUPS : USUAL_GROUPS;
    while (count > 1 && !fits(unit, agreement, count))
        count /= 2;
    if (count > 1)
        merge_groups(unit, agreement, count);
}
