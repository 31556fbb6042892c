// Chooses the variants of an exported kernel. The library compiles one whenever a call needs it;
// here a few must serve all calls, and each says for itself which it can.
//
// - One for each point: the code that the library would run at those sizes.
// - One for larger sizes, where a point's code has limits that the same design could pass.
// - For each design, one that asks nothing of the tensors' alignment.
// - Plain loops, if all of those have limits.
// - If the user gave no sizes, those that other likely ones want: see survey.c.
//
// An FPGA holds one design, so it gets only the first.

#include "export/draft.h"
#include "export/parts.h"

// Of a size that sways the schedule, such as a row's length, beside one such as a batch's.
enum { SWAYING_WEIGHT = 4 };

// The steps widen, since each may add a variant to compile. Only a vector is left to take the last.
static const double TYPICAL_SCALES[] = {0x1p-1, 0x1p-2,  0x1p-3,  0x1p-4, 0x1p-6,
                                        0x1p-8, 0x1p-12, 0x1p-16, 0x1p-20};
static const double GROWN_SCALES[] = {16, 4, 2};

typedef struct {
    Job *job;
    const Spec *spec;
    Drafts drafts;
} Chooser;

typedef struct {
    const Binding *from;
    double scale;
    bool is_aligned;
    const Var *only; // the one size to scale, or NULL for all
} Scaling;

// Has no point if the kernel or the user's schedule cannot take those sizes.
static Draft try_draft(Job *job, Scaling scaling)
{
    const Vars *vars = &scaling.from->sizes.spec->kernel->sizes;
    int64_t *sizes = point_sizes(job, scaling.from);
    for (int i = 0; i < vars->count; i++) {
        int64_t scaled = (int64_t)((double)sizes[i] * scaling.scale);
        if (size_is_scaled(sizes[i]) && (!scaling.only || scaling.only == vars->items[i]))
            sizes[i] = scaled > SMALL_SIZE ? scaled : SMALL_SIZE;
    }
    Draft draft = draft_try(job, point_try(job, scaling.from, sizes),
                            DRAFT_WITHOUT_CONSTANTS | (scaling.is_aligned ? 0 : DRAFT_UNALIGNED));
    return draft.point && draft_passes_check(job, &draft) ? draft : (Draft){0};
}

static bool is_served(const Chooser *c, const Draft *wanted)
{
    list_each (draft, &c->drafts)
        if (drafts_share_design(draft, wanted) && draft_has_room(draft, wanted->point))
            return true;
    return false;
}

static void add_grown(Chooser *c, Draft draft)
{
    for (size_t i = 0; i < COUNT_OF(GROWN_SCALES) && draft.variant.limits.count; i++) {
        Draft grown = try_draft(c->job, (Scaling){.from = draft.point, .scale = GROWN_SCALES[i]});
        if (!grown.point || !drafts_share_design(&grown, &draft))
            continue;
        if (!is_served(c, &grown))
            list_push(c->job, &c->drafts, grown);
        return;
    }
}

// Among the first `count`, and of those with its design.
static bool is_largest(const Chooser *c, const Draft *draft, int count)
{
    for (const Draft *other = c->drafts.items; other < c->drafts.items + count; other++)
        if (drafts_share_design(other, draft) &&
            point_count_elements(other->point) > point_count_elements(draft->point))
            return false;
    return true;
}

static void add_plain(Chooser *c)
{
    list_each (draft, &c->drafts)
        if (draft_takes_any_call(c->job, draft))
            return;
    list_push(c->job, &c->drafts, draft_plain(c->job, c->drafts.items[0].point));
}

static void add_others(Chooser *c, bool is_typical)
{
    for (size_t i = 0; is_typical && i < COUNT_OF(TYPICAL_SCALES); i++) {
        Draft smaller = try_draft(
            c->job, (Scaling){c->drafts.items[0].point, TYPICAL_SCALES[i], .is_aligned = true});
        if (smaller.point &&
            point_count_elements(smaller.point) < point_count_elements(list_last(&c->drafts).point))
            list_push(c->job, &c->drafts, smaller);
    }
    int count = c->drafts.count;
    for (int i = 0; i < count; i++) {
        if (!is_largest(c, &c->drafts.items[i], count))
            continue;
        Draft unaligned =
            try_draft(c->job, (Scaling){.from = c->drafts.items[i].point, .scale = 1});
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
            try_draft(c->job, (Scaling){first->point, 1.0 / 8, true, .only = sizes->items[i]});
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
        list_push(job, &c.drafts, draft_new(job, *point));
        if (!draft_has_room(&list_last(&c.drafts), *point))
            diag_bug(job, "the schedule's limits rule out the sizes that it was made for");
    }
    if (!spec->target->is_spatial)
        add_others(&c, is_typical);
    kernel.weights = weigh_sizes(&c);
    if (is_typical && !spec->target->is_spatial)
        kernel.tree = survey_add_drafts(job, &c.drafts, kernel.weights);
    list_each (draft, &c.drafts)
        list_push(job, &kernel.choices,
                  (ExportChoice){find_variant(export, &kernel, draft->variant), draft->point});
    list_push(job, &export->kernels, kernel);
}
