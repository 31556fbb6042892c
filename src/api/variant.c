// Finds and compiles variants. Each has a job of its own, so one that fails or turns out to exist
// already leaves nothing behind.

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
    Job *job;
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

static void find_or_compile(Job *job, void *data)
{
    Lookup *lookup = data;
    Variants *variants = lookup->variants;
    const Spec *spec = variants->spec;
    Plan *plan = spec_plan(job, spec, lookup->setting);
    const char *key = spec_code_key(job, plan, lookup->setting);
    for (lookup->found = variants->first; lookup->found; lookup->found = lookup->found->next)
        if (strcmp(lookup->found->key, key) == 0)
            return;

    spec_check_plan(job, spec, plan, lookup->setting);
    Generated code = spec_generate(job, spec, plan, lookup->setting);
    double start = phase_clock();
    const Program *program = program_load(job, variants->device, code.func, code.source);
    phase_report(spec->observer, "compile", start, "");
    lookup->found = variants->first = job_make(job, Variant, variants->first, job, key, program);
}

static void end_lookup(void *resource)
{
    Lookup *lookup = resource;
    if (!lookup->found || lookup->found->job != lookup->job)
        job_free(lookup->job);
}

const Program *variants_find(Job *job, Variants *variants, const Setting *setting)
{
    Lookup *lookup = job_make(job, Lookup, .variants = variants, .setting = setting);
    job_defer(job, end_lookup, lookup);
    lookup->job = job_new();
    if (!lookup->job)
        job_out_of_memory(job);
    pthread_mutex_lock(&variants->lock);
    Status status = job_run(lookup->job, find_or_compile, lookup);
    pthread_mutex_unlock(&variants->lock);
    job_forward(job, job_messages(lookup->job), status);
    return lookup->found->program;
}
