// Makes drafts, and says which calls they can serve.

#include "export/draft.h"

#include <xxhash.h>

#include "schedule/limits.h"

static Setting *exported_setting(Job *job, const Setting *usual, const Kernel *kernel,
                                 bool is_aligned)
{
    Setting *setting = job_copy(job, usual, sizeof *setting);
    setting->is_exported = true;
    if (is_aligned)
        return setting;
    setting->layouts = (Map){0};
    list_each (it, &kernel->parameters) {
        if (!it->tensor)
            continue;
        Layout layout = setting_layout(usual, it->tensor);
        layout.align_bytes = type_bytes(it->tensor->type);
        map_put(job, &setting->layouts, it->tensor, job_copy(job, &layout, sizeof layout));
    }
    return setting;
}

static Draft draft_of_plan(Job *job, const Binding *point, Plan *plan, const Setting *setting)
{
    return (Draft){point, .variant = {plan, setting, plan_limits(job, plan, setting->target)}};
}

static Draft plan_draft(Job *job, const Binding *point, unsigned lacks)
{
    const Spec *spec = point->sizes.spec;
    Setting *setting =
        exported_setting(job, &point->setting, spec->kernel, !(lacks & DRAFT_UNALIGNED));
    setting->keeps_sizes = lacks & DRAFT_WITHOUT_CONSTANTS;
    Draft draft = draft_of_plan(job, point, spec_plan(job, spec, setting), setting);
    draft.is_unaligned = lacks & DRAFT_UNALIGNED;
    return draft;
}

static void check_draft(Job *job, void *data)
{
    const Draft *draft = data;
    spec_check_plan(job, draft->point->sizes.spec, draft->variant.plan, draft->variant.setting);
}

Draft draft_new(Job *job, const Binding *point)
{
    Draft draft = plan_draft(job, point, 0);
    check_draft(job, &draft);
    return draft;
}

Draft draft_plain(Job *job, const Binding *like)
{
    const Spec *spec = like->sizes.spec;
    Setting *setting = exported_setting(job, &like->setting, spec->kernel, false);
    setting->is_plain = true;
    const Planner *planner = planner_new(job, spec->kernel, NULL, spec->target);
    Draft plain = draft_of_plan(job, like, plan_complete(job, planner, setting), setting);
    check_draft(job, &plain);
    plain.point = NULL;
    plain.is_unaligned = true;
    return plain;
}

// Returns the job that holds what the work has made, or NULL if it has failed. Even a bug of ours
// only rules that draft out, since an export can do without it.
static Job *attempt(Job *job, void (*work)(Job *job, void *data), void *data)
{
    Job *own = job_new_child(job);
    Status status = job_run(own, work, data);
    if (status == STATUS_NO_MEMORY)
        job_out_of_memory(job);
    if (status != STATUS_OK)
        job_empty(own);
    return status == STATUS_OK ? own : NULL;
}

typedef struct {
    const Binding *like, *point;
    const int64_t *sizes;
} Resizing;

static void resize(Job *job, void *data)
{
    Resizing *r = data;
    const Sizes *like = &r->like->sizes;
    Sizes sizes = sizes_new(job, like->spec);
    Vars dimensions = point_dimensions(job, r->like);
    const int64_t *next = r->sizes;
    list_each (it, &dimensions)
        sizes_set(&sizes, *it, value_from_int(*next++, (*it)->type.scalar), NULL);
    list_each (it, &like->spec->kernel->parameters)
        if (it->scalar && !map_get(&sizes.values, it->scalar))
            sizes_set(&sizes, it->scalar, *(const Value *)map_get(&like->values, it->scalar), NULL);
    r->point = binding_of_sizes(&sizes);
}

const Binding *point_try(Job *job, const Binding *like, const int64_t *sizes)
{
    Resizing resizing = {like, .sizes = sizes};
    Job *trial = attempt(job, resize, &resizing);
    if (!trial)
        return NULL;
    job_empty(trial); // A point takes a small part of a job's first chunk.
    resize(job, &resizing);
    return resizing.point;
}

typedef struct {
    Draft draft;
    unsigned lacks;
} Planning;

static void plan_at_point(Job *job, void *data)
{
    Planning *planning = data;
    planning->draft = plan_draft(job, planning->draft.point, planning->lacks);
}

Draft draft_try(Job *job, const Binding *point, unsigned lacks)
{
    Planning planning = {{.point = point}, lacks};
    Job *home = point ? attempt(job, plan_at_point, &planning) : NULL;
    planning.draft.home = home;
    return home ? planning.draft : (Draft){0};
}

const char *draft_key(Job *job, const Draft *draft)
{
    return spec_code_key(job, draft->variant.plan, draft->variant.setting);
}

bool draft_passes_check(Job *job, const Draft *draft)
{
    Draft copy = *draft;
    return attempt(job, check_draft, &copy);
}

void run_in_scratch(Job *job, void (*work)(Job *scratch, void *data), void *data)
{
    Job *scratch = job_new_child(job);
    Status status = job_run(scratch, work, data);
    job_forward(job, status == STATUS_OK ? "" : job_messages(scratch), status);
    job_empty(scratch);
}

typedef struct {
    const Draft *draft;
    Digest digest;
} Digesting;

static void digest_source(Job *scratch, void *data)
{
    Digesting *d = data;
    const ExportVariant *variant = &d->draft->variant;
    const char *source =
        spec_generate(scratch, d->draft->point->sizes.spec, variant->plan, variant->setting).source;
    d->digest = (Digest){strlen(source), XXH3_64bits(source, strlen(source))};
}

Digest draft_digest(Job *job, const Draft *draft)
{
    Digesting digesting = {.draft = draft};
    run_in_scratch(job, digest_source, &digesting);
    return digesting.digest;
}

static unsigned lacks_of(const Draft *draft)
{
    return (draft->variant.setting->keeps_sizes ? DRAFT_WITHOUT_CONSTANTS : 0) |
           (draft->is_unaligned ? DRAFT_UNALIGNED : 0);
}

Draft draft_remake(Job *job, const Draft *draft)
{
    Resizing resizing = {draft->point, .sizes = point_sizes(job, draft->point)};
    resize(job, &resizing);
    Draft copy = plan_draft(job, resizing.point, lacks_of(draft));
    check_draft(job, &copy);
    return copy;
}

Draft draft_loosen(Job *job, Draft draft, Drafts *verdicts)
{
    const Draft *verdict = NULL;
    list_each (it, verdicts)
        verdict = drafts_share_design(it, &draft) ? it : verdict;
    if (draft.is_unaligned || (verdict && !verdict->is_unaligned))
        return draft;
    Draft loose = draft_try(job, draft.point, lacks_of(&draft) | DRAFT_UNALIGNED);
    bool is_same = loose.point && strcmp(loose.variant.plan->text, draft.variant.plan->text) == 0;
    if (!verdict) {
        is_same = is_same && draft_passes_check(job, &draft) && draft_passes_check(job, &loose) &&
                  draft_digest(job, &draft).hash == draft_digest(job, &loose).hash;
        list_push(job, verdicts, is_same ? loose : draft);
    }
    if (loose.point && !is_same)
        job_empty(loose.home);
    return is_same ? loose : draft;
}

bool draft_has_room(const Draft *draft, const Binding *point)
{
    return limits_hold(&draft->variant.limits, &point->sizes.values);
}

bool draft_suits_layouts(const Draft *draft, const Setting *setting)
{
    list_each (it, &draft->variant.plan->kernel->parameters)
        if (it->tensor && setting_layout(draft->variant.setting, it->tensor).align_bytes >
                              setting_layout(setting, it->tensor).align_bytes)
            return false;
    return true;
}

bool draft_takes_any_call(Job *job, const Draft *draft)
{
    const ExportVariant *variant = &draft->variant;
    return variant->limits.count == 0 &&
           draft_suits_layouts(
               draft, exported_setting(job, variant->setting, variant->plan->kernel, false));
}

bool drafts_share_design(const Draft *a, const Draft *b)
{
    const Plan *x = a->variant.plan, *y = b->variant.plan;
    for (int i = 0; i < x->parts.count && i < y->parts.count; i++) {
        const PartPlan *one = &x->parts.items[i], *other = &y->parts.items[i];
        if (!one->mapping_plan != !other->mapping_plan ||
            (one->mapping_plan && one->mapping != other->mapping))
            return false;
    }
    return x->parts.count == y->parts.count;
}

Vars point_dimensions(Job *job, const Binding *point)
{
    const Spec *spec = point->sizes.spec;
    Vars dimensions = {0};
    list_each (size, &spec->kernel->sizes)
        list_push(job, &dimensions, *size);
    for (int i = 0; i < spec->kernel->parameters.count; i++) {
        const Var *scalar = spec->kernel->parameters.items[i].scalar;
        if (scalar && spec->usages[i].is_size && scalar_is_integer(scalar->type.scalar))
            list_push(job, &dimensions, scalar);
    }
    return dimensions;
}

int64_t *point_sizes(Job *job, const Binding *point)
{
    Vars dimensions = point_dimensions(job, point);
    int64_t *sizes = job_array(job, int64_t, (size_t)dimensions.count);
    for (int i = 0; i < dimensions.count; i++)
        sizes[i] = ((const Value *)map_get(&point->sizes.values, dimensions.items[i]))->i;
    return sizes;
}

double point_count_elements(const Binding *point)
{
    const Kernel *kernel = point->sizes.spec->kernel;
    double count = 0;
    for (int i = 0; i < kernel->parameters.count; i++)
        count += kernel->parameters.items[i].tensor ? (double)view_elements(&point->views[i]) : 0;
    return count;
}
