// Chooses the variants of an exported kernel. The library compiles one whenever a call needs it;
// here a few must serve all calls, and each says for itself which it can.
//
// - One for each point: the code that the library would run at those sizes.
// - One for larger sizes, where a point's code has limits that the same design could pass.
// - For each design, one that asks nothing of the tensors' alignment.
// - Plain loops, if all of those have limits.
//
// An FPGA holds one design, so it gets only the first.

#include "export/parts.h"
#include "lang/expr.h"
#include "schedule/limits.h"

// Sizes up to this are taken for the shape of the problem, such as a filter's, and never scaled.
enum { SMALL_SIZE = 8 };

// Of a size that sways the schedule, such as a row's length, beside one such as a batch's.
enum { SWAYING_WEIGHT = 4 };

// The steps widen, since each may add a variant to compile. Only a vector is left to take the last.
static const double TYPICAL_SCALES[] = {0x1p-1, 0x1p-2,  0x1p-3,  0x1p-4, 0x1p-6,
                                        0x1p-8, 0x1p-12, 0x1p-16, 0x1p-20};
static const double GROWN_SCALES[] = {16, 4, 2};

typedef struct {
    const Binding *point;
    ExportVariant variant; // without its code
} Draft;

typedef LIST(Draft) Drafts;

typedef struct {
    Job *job;
    const Spec *spec;
    Drafts drafts;
} Chooser;

static Setting *exported_setting(Job *job, const Binding *point, bool is_aligned)
{
    Setting *setting = job_copy(job, &point->setting, sizeof *setting);
    setting->is_exported = true;
    if (is_aligned)
        return setting;
    setting->layouts = (Map){0};
    list_each (it, &point->sizes.spec->kernel->parameters) {
        if (!it->tensor)
            continue;
        Layout layout = setting_layout(&point->setting, it->tensor);
        layout.align_bytes = type_bytes(it->tensor->type);
        map_put(job, &setting->layouts, it->tensor, job_copy(job, &layout, sizeof layout));
    }
    return setting;
}

static Draft check_draft(Job *job, const Binding *point, Plan *plan, const Setting *setting)
{
    spec_check_plan(job, point->sizes.spec, plan, setting);
    return (Draft){point, {plan, setting, plan_limits(job, plan, setting->target), NULL}};
}

static Draft draft_for(Job *job, const Binding *point, bool is_aligned)
{
    const Setting *setting = exported_setting(job, point, is_aligned);
    return check_draft(job, point, spec_plan(job, point->sizes.spec, setting), setting);
}

typedef struct {
    const Binding *from;
    double scale;
    bool is_aligned;
    const Var *only; // the one size to scale, or NULL for all
    Draft draft;
} Attempt;

static void draft_scaled(Job *job, void *data)
{
    Attempt *attempt = data;
    const Sizes *from = &attempt->from->sizes;
    Sizes sizes = sizes_new(job, from->spec);
    list_each (size, &from->spec->kernel->sizes) {
        Value value = *(const Value *)map_get(&from->values, *size);
        int64_t scaled = (int64_t)((double)value.i * attempt->scale);
        if (value.i > SMALL_SIZE && (!attempt->only || attempt->only == *size))
            value.i = scaled > SMALL_SIZE ? scaled : SMALL_SIZE;
        sizes_set(&sizes, *size, value, NULL);
    }
    list_each (it, &from->spec->kernel->parameters)
        if (it->scalar)
            sizes_set(&sizes, it->scalar, *(const Value *)map_get(&from->values, it->scalar), NULL);
    attempt->draft = draft_for(job, binding_of_sizes(&sizes), attempt->is_aligned);
}

// Has no point if the kernel or the user's schedule cannot take those sizes.
static Draft try_draft(Job *job, Attempt attempt)
{
    if (job_run(job_new_child(job), draft_scaled, &attempt) == STATUS_NO_MEMORY)
        job_out_of_memory(job);
    return attempt.draft;
}

static bool have_same_design(const Draft *a, const Draft *b)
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

static bool serves(const Draft *draft, const Binding *point)
{
    return limits_hold(&draft->variant.limits, &point->sizes.values);
}

static bool is_served(const Chooser *c, const Draft *wanted)
{
    list_each (draft, &c->drafts)
        if (have_same_design(draft, wanted) && serves(draft, wanted->point))
            return true;
    return false;
}

static void add_grown(Chooser *c, Draft draft)
{
    for (size_t i = 0; i < COUNT_OF(GROWN_SCALES) && draft.variant.limits.count; i++) {
        Draft grown = try_draft(c->job, (Attempt){.from = draft.point, .scale = GROWN_SCALES[i]});
        if (!grown.point || !have_same_design(&grown, &draft))
            continue;
        if (!is_served(c, &grown))
            list_push(c->job, &c->drafts, grown);
        return;
    }
}

static double count_elements(const Binding *point)
{
    const Kernel *kernel = point->sizes.spec->kernel;
    double count = 0;
    for (int i = 0; i < kernel->parameters.count; i++)
        count += kernel->parameters.items[i].tensor ? (double)view_elements(&point->views[i]) : 0;
    return count;
}

// Among the first `count`, and of those with its design.
static bool is_largest(const Chooser *c, const Draft *draft, int count)
{
    for (const Draft *other = c->drafts.items; other < c->drafts.items + count; other++)
        if (have_same_design(other, draft) &&
            count_elements(other->point) > count_elements(draft->point))
            return false;
    return true;
}

static bool takes_any_call(const Draft *draft)
{
    list_each (it, &draft->variant.plan->kernel->parameters)
        if (it->tensor && setting_layout(draft->variant.setting, it->tensor).align_bytes >
                              type_bytes(it->tensor->type))
            return false;
    return draft->variant.limits.count == 0;
}

static void add_plain(Chooser *c)
{
    list_each (draft, &c->drafts)
        if (takes_any_call(draft))
            return;
    const Binding *point = c->drafts.items[0].point;
    Setting *setting = exported_setting(c->job, point, false);
    setting->is_plain = true;
    const Planner *planner = planner_new(c->job, c->spec->kernel, NULL, c->spec->target);
    Draft plain = check_draft(c->job, point, plan_complete(c->job, planner, setting), setting);
    plain.point = NULL;
    list_push(c->job, &c->drafts, plain);
}

static void add_others(Chooser *c, bool is_typical)
{
    for (size_t i = 0; is_typical && i < COUNT_OF(TYPICAL_SCALES); i++) {
        Draft smaller = try_draft(
            c->job, (Attempt){c->drafts.items[0].point, TYPICAL_SCALES[i], .is_aligned = true});
        if (smaller.point &&
            count_elements(smaller.point) < count_elements(list_last(&c->drafts).point))
            list_push(c->job, &c->drafts, smaller);
    }
    int count = c->drafts.count;
    for (int i = 0; i < count; i++) {
        if (!is_largest(c, &c->drafts.items[i], count))
            continue;
        Draft unaligned =
            try_draft(c->job, (Attempt){.from = c->drafts.items[i].point, .scale = 1});
        if (unaligned.point)
            list_push(c->job, &c->drafts, unaligned);
        add_grown(c, c->drafts.items[i]);
    }
    add_plain(c);
}

static const int *weigh_sizes(const Chooser *c)
{
    const Vars *sizes = &c->spec->kernel->sizes;
    const Draft *first = c->drafts.items;
    int *weights = job_array(c->job, int, (size_t)sizes->count);
    for (int i = 0; i < sizes->count; i++) {
        Draft other =
            try_draft(c->job, (Attempt){first->point, 1.0 / 8, true, .only = sizes->items[i]});
        bool sways =
            !other.point || strcmp(other.variant.plan->text, first->variant.plan->text) != 0;
        weights[i] = sways ? SWAYING_WEIGHT : 1;
    }
    return weights;
}

// Drafts with one schedule and the same layouts share their code.
static int find_variant(Export *export, ExportKernel *kernel, ExportVariant variant)
{
    Job *job = export->job;
    const char *key = spec_code_key(job, variant.plan, variant.setting);
    int number = 0;
    list_each (other, &kernel->variants) {
        if (strcmp(spec_code_key(job, other->plan, other->setting), key) == 0)
            return number;
        number++;
    }
    IrFunc *func = spec_generate(job, kernel->spec, variant.plan, variant.setting).func;
    func->name = job_format(job, "%.28s_%d_%d", ir_identifier(job, kernel->function),
                            export->kernels.count, number);
    variant.func = func;
    list_push(job, &kernel->variants, variant);
    return number;
}

void export_add(Export *export, const Spec *spec, const Bindings *points, bool is_typical)
{
    Job *job = export->job;
    ExportKernel kernel = {.spec = spec,
                           .function = job_format(job, "%s%s", export->prefix, spec->kernel->name),
                           .check = export_lower_checks(job, spec)};
    export_check_name(export, kernel.function, spec->kernel->loc);
    Chooser c = {job, spec, {0}};
    list_each (point, points) {
        list_push(job, &c.drafts, draft_for(job, *point, true));
        if (!serves(&list_last(&c.drafts), *point))
            diag_bug(job, "the schedule's limits rule out the sizes that it was made for");
    }
    if (!spec->target->is_spatial)
        add_others(&c, is_typical);
    kernel.weights = weigh_sizes(&c);
    list_each (draft, &c.drafts)
        list_push(job, &kernel.choices,
                  (ExportChoice){find_variant(export, &kernel, draft->variant), draft->point});
    list_push(job, &export->kernels, kernel);
}
