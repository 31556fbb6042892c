// Makes drafts, and says which calls they can serve.

#include "export/draft.h"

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

// Only the sizes that the user names may be compiled in: the other drafts stand for many.
static Draft plan_draft(Job *job, const Binding *point, bool is_aligned, bool is_named)
{
    const Spec *spec = point->sizes.spec;
    Setting *setting = exported_setting(job, &point->setting, spec->kernel, is_aligned);
    setting->keeps_sizes = !is_named;
    return draft_of_plan(job, point, spec_plan(job, spec, setting), setting);
}

static void check_draft(Job *job, void *data)
{
    const Draft *draft = data;
    spec_check_plan(job, draft->point->sizes.spec, draft->variant.plan, draft->variant.setting);
}

Draft draft_new(Job *job, const Binding *point)
{
    Draft draft = plan_draft(job, point, true, true);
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
    return plain;
}

static bool succeeds(Job *job, void (*work)(Job *job, void *data), void *data)
{
    Status status = job_run(job_new_child(job), work, data);
    if (status == STATUS_NO_MEMORY)
        job_out_of_memory(job);
    return status == STATUS_OK;
}

typedef struct {
    const Sizes *like;
    const int64_t *sizes;
    bool is_aligned;
    Draft draft;
} Attempt;

static void attempt_draft(Job *job, void *data)
{
    Attempt *attempt = data;
    const Sizes *like = attempt->like;
    const Kernel *kernel = like->spec->kernel;
    Sizes sizes = sizes_new(job, like->spec);
    for (int i = 0; i < kernel->sizes.count; i++)
        sizes_set(&sizes, kernel->sizes.items[i], value_from_int(attempt->sizes[i], SCALAR_INDEX),
                  NULL);
    list_each (it, &kernel->parameters)
        if (it->scalar)
            sizes_set(&sizes, it->scalar, *(const Value *)map_get(&like->values, it->scalar), NULL);
    attempt->draft = plan_draft(job, binding_of_sizes(&sizes), attempt->is_aligned, false);
}

Draft draft_try(Job *job, const Binding *like, const int64_t *sizes, bool is_aligned)
{
    Attempt attempt = {&like->sizes, sizes, .is_aligned = is_aligned};
    return succeeds(job, attempt_draft, &attempt) ? attempt.draft : (Draft){0};
}

bool draft_passes_check(Job *job, const Draft *draft)
{
    Draft copy = *draft;
    return succeeds(job, check_draft, &copy);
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

double point_count_elements(const Binding *point)
{
    const Kernel *kernel = point->sizes.spec->kernel;
    double count = 0;
    for (int i = 0; i < kernel->parameters.count; i++)
        count += kernel->parameters.items[i].tensor ? (double)view_elements(&point->views[i]) : 0;
    return count;
}
