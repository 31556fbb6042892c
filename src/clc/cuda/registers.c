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

typedef struct {
    const Unit *unit;
    const Agreement *agreement;
    int groups;
} Merged;

static int merged_words(const void *data, LLVMValueRef value)
{
    const Merged *it = data;
    return value_words(it->unit, value) *
           (it->agreement && difference_of(it->agreement, value) ? it->groups : 1);
}

int peak_live_words(const Unit *unit, const Agreement *agreement, int groups)
{
    return peak_live_size(unit->job, unit->entry, merged_words, &(Merged){unit, agreement, groups});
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
