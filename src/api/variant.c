// Finds and compiles variants. Each has a job of its own, which holds only the finished code: what
// it took to get there is ten times as large.

#include "api/variant.h"

#include <pthread.h>

typedef struct Variant {
    struct Variant *next;
    Job *job;
    const char *key; // all that its code depends on
    const Program *program;
} Variant;

struct Variants {
    const Spec *spec;
    Device *device;
    pthread_mutex_t lock; // held while compiling, so that threads do not compile the same code
    Variant *first;
};

typedef struct {
    Variants *variants;
    const Setting *setting;
    Job *scratch;
    Job *kept; // until a variant owns it
    const char *key;
    Generated code;
    const Variant *found;
} Lookup;

static void free_variants(void *resource)
{
    Variants *variants = resource;
    for (Variant *variant = variants->first, *next; variant; variant = next) {
        next = variant->next;
        job_free(variant->job);
    }
    pthread_mutex_destroy(&variants->lock);
}

Variants *variants_new(Job *job, const Spec *spec, Device *device)
{
    Variants *variants = job_make(job, Variants, .spec = spec, .device = device);
    pthread_mutex_init(&variants->lock, NULL);
    job_defer(job, free_variants, variants);
    return variants;
}

static void load(Job *job, void *data)
{
    Lookup *lookup = data;
    Variants *variants = lookup->variants;
    double start = phase_clock();
    const Program *program = program_load(
        job, variants->device, ir_func_copy(job, lookup->code.func), lookup->code.source);
    phase_report(variants->spec->observer, "compile", start, "");
    const char *key = job_format(job, "%s", lookup->key);
    lookup->found = variants->first = job_make(job, Variant, variants->first, job, key, program);
    lookup->kept = NULL;
}

static void find_or_compile(Job *job, void *data)
{
    Lookup *lookup = data;
    const Spec *spec = lookup->variants->spec;
    Plan *plan = spec_plan(job, spec, lookup->setting);
    lookup->key = spec_code_key(job, plan, lookup->setting);
    for (lookup->found = lookup->variants->first; lookup->found;
         lookup->found = lookup->found->next)
        if (strcmp(lookup->found->key, lookup->key) == 0)
            return;

    job_take_huge_pages(job);
    spec_check_plan(job, spec, plan, lookup->setting);
    lookup->code = spec_generate(job, spec, plan, lookup->setting);
    Job *kept = lookup->kept = job_new();
    if (!kept)
        job_out_of_memory(job);
    Status status = job_run(kept, load, lookup);
    job_forward(job, job_messages(kept), status);
}

static void end_lookup(void *resource)
{
    Lookup *lookup = resource;
    job_free(lookup->kept);
    job_free(lookup->scratch);
}

const Program *variants_find(Job *job, Variants *variants, const Setting *setting)
{
    Lookup *lookup = job_make(job, Lookup, .variants = variants, .setting = setting);
    job_defer(job, end_lookup, lookup);
    lookup->scratch = job_new();
    if (!lookup->scratch)
        job_out_of_memory(job);
    pthread_mutex_lock(&variants->lock);
    Status status = job_run(lookup->scratch, find_or_compile, lookup);
    pthread_mutex_unlock(&variants->lock);
    job_forward(job, job_messages(lookup->scratch), status);
    return lookup->found->program;
}
