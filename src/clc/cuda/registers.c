// Estimates the registers that a kernel needs, and tells ptxas how many it may take.

#include "clc/cuda/registers.h"

#include <sys/param.h>

#include "clc/instruction.h"

enum { WORD_BYTES = 4 };

int value_words(const Unit *unit, LLVMValueRef value)
{
    LLVMTypeRef type = LLVMIsAAllocaInst(value) ? LLVMGetAllocatedType(value) : LLVMTypeOf(value);
    return LLVMTypeIsSized(type)
               ? (int)howmany(MIN(unit_bytes_of(unit, type), UINT16_MAX), WORD_BYTES)
               : 0;
}

static int merged_words(const Unit *unit, const Agreement *agreement, int groups,
                        LLVMValueRef value)
{
    return value_words(unit, value) * (agreement && difference_of(agreement, value) ? groups : 1);
}

// A value counts as live from where it is made to its last use, in the order of the blocks.
int peak_live_words(const Unit *unit, const Agreement *agreement, int groups)
{
    Values all = instructions_of(unit->job, unit->entry);
    Map used_later = {0};
    int words = 0, peak = 0;
    for (int i = all.count - 1; i >= 0; i--) {
        LLVMValueRef it = all.items[i];
        if (map_get(&used_later, it))
            words -= merged_words(unit, agreement, groups, it);
        for (int k = 0; !LLVMIsAPHINode(it) && k < LLVMGetNumOperands(it); k++) {
            LLVMValueRef operand = LLVMGetOperand(it, (unsigned)k);
            if (LLVMIsAInstruction(operand) && !map_get(&used_later, operand)) {
                map_put(unit->job, &used_later, operand, operand);
                words += merged_words(unit, agreement, groups, operand);
            }
        }
        peak = MAX(peak, words);
    }
    return peak;
}

// ptxas aims for a multiprocessor that is full of threads, with 32 registers each, and puts loads
// off to get there. Where the launch has too few threads for that, or each has several groups'
// work, it is better to have twice the registers. They are a limit too, so the kernel must be
// light.
void opt_ptx_occupancy(Unit *unit)
{
    enum { THREADS = 1024, MOST_BLOCKS = 16, LIGHT_WORDS = 48 };
    uint32_t items = group_items(unit);
    if (!items || !(unit->variant->facts & CLC_SPARSE || unit->reply->merge.count > 1) ||
        peak_live_words(unit, NULL, 1) > LIGHT_WORDS)
        return;
    attribute_add_text(unit->entry, "nvvm.minctasm",
                       job_format(unit->job, "%u", MIN(THREADS / items, MOST_BLOCKS)));
}
