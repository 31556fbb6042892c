// A program that launches a kernel in ever new ways must not compile it for ever. So the first few
// variants assume all that their launches allow; the next few assume only the local size; and the
// last assumes nothing, and runs whatever is left. Arguments' values are assumed only until a
// launch brings others.

#include "clprogram/variants.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

enum { FULL_VARIANTS = 6, SIZED_VARIANTS = 6, MAX_VARIANTS = FULL_VARIANTS + SIZED_VARIANTS + 1 };
enum { MASK_BITS = 64 };

typedef struct {
    ClcVariant assumed;
    Job *job;
    void *entry;
} Loaded;

struct ClcVariants {
    ClcVariantSource source;
    pthread_mutex_t lock; // of adding to what follows
    Loaded loaded[MAX_VARIANTS];
    atomic_int count;
};

ClcVariants *clc_variants_new(const ClcVariantSource *source)
{
    ClcVariants *variants = calloc(1, sizeof *variants);
    if (variants) {
        variants->source = *source;
        pthread_mutex_init(&variants->lock, NULL);
    }
    return variants;
}

void clc_variants_free(ClcVariants *variants)
{
    if (!variants)
        return;
    for (int i = 0; i < variants->count; i++)
        job_free(variants->loaded[i].job);
    pthread_mutex_destroy(&variants->lock);
    free(variants);
}

void clc_variants_recover_from_fork(ClcVariants *variants)
{
    pthread_mutex_init(&variants->lock, NULL);
}

static bool has_values_of(const ClcVariant *assumed, const ClcVariant *launch)
{
    return memcmp(assumed->values, launch->values, sizeof launch->values) == 0;
}

static bool can_run(const ClcVariant *assumed, const ClcVariant *launch)
{
    return !(assumed->aligned & ~launch->aligned) && !(assumed->unshared & ~launch->unshared) &&
           !(assumed->facts & ~launch->facts & ~CLC_SPARSE) &&
           (!(assumed->facts & CLC_KNOWN_VALUES) || has_values_of(assumed, launch)) &&
           (!assumed->local_size[0] ||
            memcmp(assumed->local_size, launch->local_size, sizeof launch->local_size) == 0);
}

static ClcVariant without_values(ClcVariant variant)
{
    variant.facts &= ~CLC_KNOWN_VALUES;
    memset(variant.values, 0, sizeof variant.values);
    return variant;
}

// While there is room for a full variant, only one that was made for such a launch will do.
void *clc_variants_find(const ClcVariants *variants, const ClcVariant *wanted)
{
    int count = atomic_load_explicit(&variants->count, memory_order_acquire);
    ClcVariant plain = without_values(*wanted);
    const Loaded *usable = NULL;
    for (const Loaded *it = variants->loaded; it < variants->loaded + count; it++) {
        if (memcmp(&it->assumed, wanted, sizeof *wanted) == 0 ||
            memcmp(&it->assumed, &plain, sizeof plain) == 0)
            return it->entry;
        if (!usable && count >= FULL_VARIANTS && can_run(&it->assumed, wanted))
            usable = it;
    }
    return usable ? usable->entry : NULL;
}

static bool keeps_values(Job *job, const ClcVariants *variants, const ClcVariant *wanted)
{
    for (const Loaded *it = variants->loaded; it < variants->loaded + variants->count; it++)
        if (!(it->assumed.facts & CLC_KNOWN_VALUES) || !has_values_of(&it->assumed, wanted))
            return false;
    return wanted->facts & CLC_KNOWN_VALUES &&
           clc_admits_values(job, variants->source.program, variants->source.kernel, wanted);
}

static ClcVariant choose(Job *job, const ClcVariants *variants, const ClcVariant *wanted)
{
    if (variants->count < FULL_VARIANTS)
        return keeps_values(job, variants, wanted) ? *wanted : without_values(*wanted);
    ClcVariant assumed = {0};
    if (variants->count < FULL_VARIANTS + SIZED_VARIANTS)
        memcpy(assumed.local_size, wanted->local_size, sizeof assumed.local_size);
    return assumed;
}

typedef struct {
    const ClcVariants *variants;
    const ClcVariant *wanted;
    Loaded *loaded;
} Addition;

static void compile_and_load(Job *job, void *data)
{
    const Addition *addition = data;
    const ClcVariantSource *source = &addition->variants->source;
    addition->loaded->assumed = choose(job, addition->variants, addition->wanted);
    ClcCode code = clc_specialise(job, source->clc, source->target, source->program, source->kernel,
                                  &addition->loaded->assumed);
    addition->loaded->entry = source->load(job, source->device, source->kernel, &code);
}

static void free_job(void *job)
{
    job_free(job);
}

void *clc_variants_get(Job *job, ClcVariants *variants, const ClcVariant *wanted)
{
    pthread_mutex_lock(&variants->lock);
    Loaded loaded = {.entry = clc_variants_find(variants, wanted)};
    Status status = STATUS_OK;
    if (!loaded.entry) {
        int count = variants->count;
        loaded.job = job_new();
        status = loaded.job
                     ? job_run(loaded.job, compile_and_load, &(Addition){variants, wanted, &loaded})
                     : STATUS_NO_MEMORY;
        if (status == STATUS_OK) {
            variants->loaded[count] = loaded;
            atomic_store_explicit(&variants->count, count + 1, memory_order_release);
        }
    }
    pthread_mutex_unlock(&variants->lock);

    if (status != STATUS_OK)
        job_defer(job, free_job, loaded.job);
    job_forward(job, loaded.job ? job_messages(loaded.job) : "", status);
    return loaded.entry;
}

static bool is_buffer(const ClcArgument *argument)
{
    return argument->kind == CLC_ARGUMENT_GLOBAL || argument->kind == CLC_ARGUMENT_CONSTANT;
}

static bool has_extent(const ClcArgument *argument)
{
    return is_buffer(argument) || argument->kind == CLC_ARGUMENT_IMAGE;
}

// Two arguments that the kernel only reads may share their bytes: it cannot tell.
static bool is_unshared(const ClcKernel *kernel, const ClcExtent *extents, int index)
{
    const ClcArgument *arguments = kernel->arguments.items;
    ClcExtent own = extents[index];
    for (int i = 0; i < kernel->arguments.count; i++) {
        if (i == index || !has_extent(&arguments[i]))
            continue;
        if ((arguments[i].may_be_written || arguments[index].may_be_written) &&
            MAX(own.start, extents[i].start) <
                MIN(own.start + own.bytes, extents[i].start + extents[i].bytes))
            return false;
    }
    return true;
}

ClcVariant clc_variant_of(const ClcKernel *kernel, const void *block, const ClcLaunch *launch,
                          const ClcExtent *extents)
{
    ClcVariant variant = {.facts = CLC_ZERO_OFFSET | CLC_SMALL_RANGE | CLC_ONE_GRID};
    for (int d = 0; d < 3; d++) {
        variant.local_size[d] = launch->local_size[d];
        if (launch->global_offset[d])
            variant.facts &= ~CLC_ZERO_OFFSET;
        if (launch->global_offset[d] + launch->group_count[d] * launch->local_size[d] > INT32_MAX)
            variant.facts &= ~(CLC_SMALL_RANGE | CLC_ONE_GRID);
        if (launch->group_count[d] > clc_max_grid(d))
            variant.facts &= ~CLC_ONE_GRID;
    }
    variant.facts |= extents ? CLC_SMALL_BUFFERS : 0;
    uint64_t *value = variant.values;
    for (int i = 0; i < kernel->arguments.count; i++) {
        const ClcArgument *argument = &kernel->arguments.items[i];
        if (argument->is_shaping) {
            memcpy(value++, (const char *)block + argument->offset, argument->bytes);
            variant.facts |= CLC_KNOWN_VALUES;
        }
        if (extents && has_extent(argument) && extents[i].bytes >= CLC_SMALL_BUFFER_BYTES)
            variant.facts &= ~CLC_SMALL_BUFFERS;
        if (!is_buffer(argument) || i >= MASK_BITS)
            continue;
        uint64_t address;
        memcpy(&address, (const char *)block + argument->offset, sizeof address);
        variant.aligned |= (uint64_t)(address % CLC_ALIGN_BYTES == 0) << i;
        variant.unshared |= (uint64_t)(extents && is_unshared(kernel, extents, i)) << i;
    }
    return variant;
}

// The figures are for one multiprocessor, and were measured on an H100.
uint32_t clc_crowd_of(const ClcKernel *kernel, const ClcLaunch *launch, unsigned multiprocessors)
{
    enum { SPARSE_ITEMS = 1024, FULL_GROUPS = 6, CROWDED_ITEMS = 4096, CROWDED_GROUPS = 16 };
    enum { LITTLE_LOCAL_BYTES = 8192, LITTLE_FOR_AN_ITEM = 32 };
    if (!kernel->adapts)
        return 0;
    uint64_t size = (uint64_t)launch->local_size[0] * launch->local_size[1] * launch->local_size[2];
    uint64_t groups = howmany(
        launch->group_count[0] * launch->group_count[1] * launch->group_count[2], multiprocessors);
    if (groups * size <= SPARSE_ITEMS)
        return CLC_SPARSE;
    if (groups <= FULL_GROUPS ||
        launch->local_bytes > MIN(LITTLE_LOCAL_BYTES, LITTLE_FOR_AN_ITEM * size))
        return 0;
    return CLC_FULL | (groups > CROWDED_GROUPS && groups * size > CROWDED_ITEMS ? CLC_CROWDED : 0);
}

bool clc_has_dynamic_locals(const ClcKernel *kernel)
{
    enum { MAX_STATIC_BYTES = 40 << 10 }; // CUDA's 48 KiB, less room for ptxas's padding
    list_each (argument, &kernel->arguments)
        if (argument->kind == CLC_ARGUMENT_LOCAL)
            return true;
    return kernel->local_bytes > MAX_STATIC_BYTES;
}
