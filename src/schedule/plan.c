// Gives each part to the first mapping that takes it, or else to the loop path, and prints the
// schedule that results.

#include "schedule/plan.h"

#include <inttypes.h>

#include "base/lazy.h"
#include "lang/expr.h"
#include "schedule/constants.h"
#include "schedule/limits.h"
#include "schedule/loop_plan.h"
#include "schedule/round_worth.h"
#include "schedule/route.h"

static const struct {
    const char *phrase;
    MatchFunction *match;
    CompleteFunction *complete;
} mappings[MAPPING_COUNT] = {
#define X(name, phrase) {phrase, name##_match, name##_complete},
    MAPPINGS(X)
#undef X
};

typedef struct {
    Part part;
    const Portions *portions;
    const Stretch *stretch;
    PartNames names;
    Directives directives; // the user's
    // These cost milliseconds, and most parts need few of them.
    Lazy *matches[MAPPING_COUNT];
    Lazy *survey;
} PartPlanner;

typedef struct {
    const Part *part;
    MappingId mapping;
} Pairing;

struct Planner {
    const Kernel *kernel;
    Tensors intermediates;
    LIST(PartPlanner *) parts;
    const Portions *portions;      // NULL if the parts are those of the whole kernel
    const Rounds *rounds;          // likewise
    Lazy *in_portions, *in_rounds; // each a Planner, or NULL
    Vars constants;                // the user's
    bool is_automatic;             // the user has asked for nothing
};

typedef struct {
    const Kernel *kernel;
    Directives directives;
    const Target *target;
    Parts parts; // of the whole kernel
} Request;

// Whether the directives still speak of the parts. A `time` clause speaks of the recurrences as
// they are written, which a contraction's part may no longer have.
static bool fits(const Parts *parts, const Directives *routed)
{
    for (int p = 0; routed && p < parts->parts.count; p++)
        list_each (directive, &routed[p])
            if (directive->time.count &&
                (!directive->nest.text || parts->parts.items[p].contraction))
                return false;
    return routed;
}

static const void *match_part(Job *job, const void *input)
{
    const Pairing *pairing = input;
    return mappings[pairing->mapping].match(job, pairing->part);
}

static const void *survey_part(Job *job, const void *input)
{
    const PartPlanner *planner = input;
    return loop_plan_survey(job, planner->part.kernel, &planner->directives);
}

static Planner *planner_of_parts(Job *job, const Request *request, const Parts *parts,
                                 const Directives *routed)
{
    Planner *planner =
        job_make(job, Planner, .kernel = request->kernel, .intermediates = parts->intermediates);
    const PartNames *names = route_names(job, parts);
    for (int p = 0; p < parts->parts.count; p++) {
        PartPlanner *next = job_make(job, PartPlanner, .part = parts->parts.items[p],
                                     .names = names[p], .directives = routed[p]);
        next->survey = lazy_new(job, survey_part, next);
        for (int m = 0; m < MAPPING_COUNT; m++)
            if (mapping_is_spatial(m) == request->target->is_spatial)
                next->matches[m] =
                    lazy_new(job, match_part, job_make(job, Pairing, &next->part, m));
        list_push(job, &planner->parts, next);
    }
    return planner;
}

static const void *plan_portions(Job *job, const void *input)
{
    const Request *request = input;
    const Portions *portions = portions_find(job, request->kernel, true);
    const Directives *routed =
        portions ? route_directives(job, &portions->parts, &request->directives) : NULL;
    if (!routed || !fits(&portions->parts, routed))
        return NULL;
    Planner *planner = planner_of_parts(job, request, &portions->parts, routed);
    list_each (part, &planner->parts)
        (*part)->portions = portions;
    planner->portions = portions;
    return planner;
}

static const void *plan_rounds(Job *job, const void *input)
{
    const Request *request = input;
    const Rounds *rounds = rounds_find(job, &request->parts);
    if (!rounds)
        return NULL;
    Parts parts = {.intermediates = rounds->stored};
    list_each (stretch, &rounds->stretches)
        list_each (part, &stretch->parts.parts)
            list_push(job, &parts.parts, *part);
    const Directives *routed = route_directives(job, &parts, &request->directives);
    if (!fits(&parts, routed))
        return NULL;
    Planner *planner = planner_of_parts(job, request, &parts, routed);
    PartPlanner **next = planner->parts.items;
    list_each (stretch, &rounds->stretches)
        for (int n = 0; n < stretch->parts.parts.count; n++)
            (*next++)->stretch = stretch;
    planner->rounds = rounds;
    return planner;
}

static bool names_nests(const Directives *directives)
{
    list_each (directive, directives)
        if (!directive->nest.text)
            return false;
    return true;
}

static Planner *planner_of_directives(Job *job, const Kernel *kernel, Directives directives,
                                      const Target *target)
{
    Parts parts = parts_split(job, kernel, !target->is_spatial);
    const Request *request = job_make(job, Request, kernel, directives, target, parts);
    const Directives *routed = route_directives(job, &parts, &request->directives);
    // Host code that stands alone gives no workspace back before it ends.
    bool has_host_loops = !target->is_spatial && !target->is_standalone;
    if (!fits(&parts, routed)) {
        // The parts of rounds have names of their own, by which a schedule asks for them.
        const Planner *in_rounds =
            has_host_loops && names_nests(&request->directives) ? plan_rounds(job, request) : NULL;
        if (in_rounds)
            return job_copy(job, in_rounds, sizeof *in_rounds);
        parts = (Parts){0};
        list_push(job, &parts.parts, (Part){.kernel = kernel});
        routed = &request->directives;
    }
    Planner *planner = planner_of_parts(job, request, &parts, routed);
    if (has_host_loops)
        planner->in_portions = lazy_new(job, plan_portions, request);
    if (has_host_loops && !request->directives.count)
        planner->in_rounds = lazy_new(job, plan_rounds, request);
    return planner;
}

const Planner *planner_new(Job *job, const Kernel *kernel, const Schedule *user_schedule,
                           const Target *target)
{
    Schedule schedule = user_schedule ? *user_schedule : (Schedule){0};
    Planner *planner = planner_of_directives(job, kernel, schedule.directives, target);
    planner->constants = constants_resolve(job, kernel, &schedule.constants);
    planner->is_automatic = !schedule.directives.count && !schedule.constants.count;
    return planner;
}

static const Planner *planner_for_sizes(Job *job, const Planner *planner, const Map *sizes)
{
    bool is_large = planner->in_portions &&
                    portions_are_needed(job, planner->kernel, &planner->intermediates, sizes);
    const Planner *in_portions = is_large ? lazy_get(job, planner->in_portions) : NULL;
    return in_portions ? in_portions : planner;
}

// Which portion or round a part is planned for. A typical one is the last portion, or the round
// half way through the stretch.
typedef enum { SAMPLE_TYPICAL, SAMPLE_LAST, SAMPLE_FIRST, SAMPLE_COUNT } Sample;

static const Expr *sample_round(Job *job, const Stretch *stretch, Sample sample)
{
    const Loop *rounds = &stretch->rounds;
    return sample == SAMPLE_TYPICAL ? stretch_middle(job, stretch)
           : sample == SAMPLE_FIRST
               ? rounds->begin
               : index_extreme(job, OP_MAX, index_plus(job, rounds->end, -1), rounds->begin);
}

// With the sizes of that portion or round too. It is `whole` itself for a part that runs once.
static const Setting *setting_of_part(Job *job, const Setting *whole, const Portions *portions,
                                      const PartPlan *part, Sample sample)
{
    Map values = {0};
    const Stretch *stretch = part->stretch;
    if (portions)
        values = portions_values(job, portions, sample != SAMPLE_FIRST);
    else if (stretch && stretch->rounds.index)
        map_put(job, &values, stretch->rounds.index, sample_round(job, stretch, sample));
    else
        return whole;
    Setting *setting = job_copy(job, whole, sizeof *whole);
    setting->sizes = (Map){0};
    const Kernel *narrowed = part->part.kernel;
    list_each (parameter, &narrowed->parameters)
        if (parameter->scalar)
            map_put(job, &setting->sizes, parameter->scalar,
                    map_get(&whole->sizes, parameter->scalar));
    list_each (size, &narrowed->sizes) {
        Value *value = job_array(job, Value, 1);
        if (expr_evaluate(expr_substitute(job, expr_var(job, *size), &values), &whole->sizes,
                          value))
            map_put(job, &setting->sizes, *size, value);
    }
    return setting;
}

static Directives copy_directives(Job *job, const Directives *directives)
{
    Directives copy = {0};
    list_each (directive, directives)
        list_push(job, &copy, *directive);
    return copy;
}

// Most mappings size their state for hundreds of registers in each thread, and count on shared
// memory. Where a warp's lanes share one thread's registers, they run only if a schedule asks for
// them.
static bool suits(MappingId mapping, const PartPlanner *planner, const Target *target)
{
    return !target->has_vector_warps || mapping == MAPPING_tiles ||
           (planner->directives.count && target->shared_bytes);
}

// Has the plan's mapping complete its directives, for sizes at which the code comes out right for
// every portion or round. Returns whether it has.
static bool try_mapping(Job *job, const PartPlanner *planner, const Setting *whole, PartPlan *plan,
                        const char **why_not)
{
    const void *match = lazy_get(job, planner->matches[plan->mapping]);
    for (Sample sample = 0; sample < SAMPLE_COUNT; sample++) {
        const Setting *setting = setting_of_part(job, whole, planner->portions, plan, sample);
        PartPlan trial = *plan;
        trial.directives = copy_directives(job, &plan->directives);
        list_each (directive, &trial.directives)
            directive->nest = (Name){0}; // To a mapping, the whole part is one nest.
        trial.mapping_plan =
            mappings[plan->mapping].complete(job, match, setting, &trial.directives, why_not);
        if (!trial.mapping_plan && sample == SAMPLE_TYPICAL)
            return false;
        if (!trial.mapping_plan)
            continue;
        Exprs limits = setting == whole
                           ? (Exprs){0}
                           : part_limits(job, planner->portions, &trial, whole->target);
        if (limits_hold(&limits, &whole->sizes)) {
            *plan = trial;
            return true;
        }
    }
    *why_not = "no one design suits all the times that it runs";
    return false;
}

// Offers the plan's directives to each mapping, until one takes them. Adds to `declined` what kept
// the others from it.
static bool offer(Job *job, const PartPlanner *planner, const Setting *setting, PartPlan *plan,
                  Text *declined)
{
    for (int m = 0; m < MAPPING_COUNT; m++) {
        bool is_open =
            planner->matches[m] && !setting->is_plain && suits(m, planner, setting->target);
        const char *why_not = NULL, *why_never = NULL;
        if (!is_open || !lazy_get(job, planner->matches[m]))
            continue;
        plan->mapping = m;
        if (try_mapping(job, planner, setting, plan, &why_not))
            return true;
        // A reason that holds under any schedule comes first, and reads the same when the complete
        // one is passed back.
        PartPlan bare = {plan->part, plan->stretch, .mapping = m};
        if (plan->directives.count && !try_mapping(job, planner, setting, &bare, &why_never))
            why_not = why_never;
        if (why_not)
            text_printf(declined, "# It does not run %s: %s.\n", mappings[m].phrase, why_not);
    }
    return false;
}

// Says in `comment` how the part runs, and what kept it from a mapping.
static PartPlan complete_part(Job *job, const PartPlanner *planner, const Setting *setting,
                              bool is_alone, Text *comment)
{
    PartPlan plan = {.part = planner->part,
                     .stretch = planner->stretch,
                     .directives = copy_directives(job, &planner->directives)};
    const char *name = route_address(&planner->names, planner->names.nest);
    Text declined = text_new(job), unused = text_new(job);
    if (!offer(job, planner, setting, &plan, &declined)) {
        loop_plan_complete(job, lazy_get(job, planner->survey),
                           setting_of_part(job, setting, planner->portions, &plan, SAMPLE_TYPICAL),
                           is_alone, &plan.directives);
        // A mapping that would take the complete schedule when it is passed back takes it now.
        if (!offer(job, planner, setting, &plan, &unused)) {
            text_printf(comment, "# %s runs as loops.\n%s", name, text_string(&declined));
            return plan;
        }
    }
    list_each (directive, &plan.directives)
        if (!is_alone)
            directive->nest.text = planner->names.nest;
    text_printf(comment, "# %s runs %s.\n", name, mappings[plan.mapping].phrase);
    return plan;
}

// All parts are in one bitstream, so each plans for an equal share of the fabric.
static const Setting *share_fabric(Job *job, const Setting *setting, int part_count)
{
    Target *target = job_copy(job, setting->target, sizeof *target);
    target->fabric.dsps /= part_count;
    target->fabric.ram_blocks /= part_count;
    Setting *share = job_copy(job, setting, sizeof *setting);
    share->target = target;
    return share;
}

Estimate plan_estimate(const Plan *plan)
{
    Estimate whole = {0};
    list_each (part, &plan->parts)
        estimate_add(&whole, part->mapping_plan);
    return whole;
}

double plan_price(Job *job, const Plan *plan, const Setting *setting)
{
    static PriceFunction *const prices[MAPPING_COUNT] = {
        [MAPPING_tensor] = tensor_price,       [MAPPING_tiles] = tiles_price,
        [MAPPING_wavefront] = wavefront_price, [MAPPING_lockstep] = lockstep_price,
        [MAPPING_stencil] = stencil_price,     [MAPPING_stationary] = stationary_price,
    };
    double price = 0;
    list_each (part, &plan->parts)
        if (part->mapping_plan && prices[part->mapping] && !plan->portions && !plan->rounds)
            price += prices[part->mapping](job, part->mapping_plan, setting);
    return price;
}

// The text names their values too, since it must determine the code.
static void print_constants(Text *text, const Vars *constants, const Setting *setting,
                            Schedule *schedule)
{
    list_each (it, constants) {
        const Value *value = map_get(&setting->constants, *it);
        text_printf(text, "# This code is for %s = %" PRId64 ".\n", (*it)->name, value->i);
        list_push(text->job, &schedule->constants, (Name){.text = (*it)->name});
    }
}

static Plan *complete_parts(Job *job, const Planner *planner, const Setting *setting,
                            const Vars *constants)
{
    Plan *plan = job_make(job, Plan, .kernel = planner->kernel,
                          .intermediates = planner->intermediates, .portions = planner->portions,
                          .rounds = planner->rounds, .constants = setting->constants);
    Schedule schedule = {.kernel.text = planner->kernel->name,
                         .target.text = setting->target->name};
    Text text = text_new(job);
    if (plan->portions)
        text_printf(&text, "# All of this runs for a portion of the outputs at a time.\n");
    if (plan->rounds)
        text_printf(&text,
                    "# The recurrence runs a round at a time, each round as parts of its own.\n");
    if (setting->target->is_spatial && planner->parts.count > 1)
        setting = share_fabric(job, setting, planner->parts.count);
    list_each (part, &planner->parts) {
        list_push(job, &plan->parts,
                  complete_part(job, *part, setting, planner->parts.count == 1, &text));
        list_each (directive, &list_last(&plan->parts).directives) {
            Directive printed = *directive;
            if (printed.nest.text)
                printed.nest.text = route_address(&(*part)->names, printed.nest.text);
            list_push(job, &schedule.directives, printed);
        }
    }
    print_constants(&text, constants, setting, &schedule);
    schedule_print(&text, &schedule);
    plan->text = text_string(&text);
    return plan;
}

// NULL unless rounds are faster than the whole.
static Plan *complete_rounds(Job *job, const Planner *planner, const Plan *whole,
                             const Setting *setting, const Vars *constants)
{
    bool may_gain = false;
    list_each (part, &whole->parts)
        may_gain |= rounds_may_beat(job, part, setting->target);
    bool is_open = may_gain && planner->in_rounds && !whole->portions && !setting->is_plain;
    const Planner *in_rounds = is_open ? lazy_get(job, planner->in_rounds) : NULL;
    if (!in_rounds || !rounds_are_large(job, in_rounds->rounds, whole, setting))
        return NULL;
    Plan *plan = complete_parts(job, in_rounds, setting, constants);
    return rounds_are_mapped(job, plan, setting) ? plan : NULL;
}

static Plan *complete_whole(Job *job, const Planner *planner, const Setting *given,
                            const Vars *constants)
{
    Setting *setting = job_copy(job, given, sizeof *given);
    setting->constants = (Map){0};
    list_each (it, constants)
        map_put(job, &setting->constants, *it, map_get(&given->sizes, *it));
    Plan *plan =
        complete_parts(job, planner_for_sizes(job, planner, &setting->sizes), setting, constants);
    plan = complete_rounds(job, planner, plan, setting, constants) ?: plan;
    plan->planner = planner;
    return plan;
}

Plan *plan_complete(Job *job, const Planner *planner, const Setting *setting)
{
    Plan *plan = complete_whole(job, planner, setting, &planner->constants);
    if (!planner->is_automatic || setting->keeps_sizes || setting->is_plain ||
        setting->target->is_spatial || setting->target->is_standalone)
        return plan;
    Vars constants = constants_choose(job, plan, setting);
    Plan *special = constants.count ? complete_whole(job, planner, setting, &constants) : NULL;
    return special && constants_keep_mappings(special, plan) ? special : plan;
}

const char *plan_explain(Job *job, const Plan *plan, const Target *target)
{
    if (!target->is_spatial)
        return plan->text;
    return job_format(job, "%s%s", estimate_text(job, plan_estimate(plan), target), plan->text);
}

void plan_check(Job *job, Plan *plan, const Setting *setting)
{
    if (setting->target->is_spatial)
        estimate_check_fit(job, plan_estimate(plan), setting->target);
    list_each (part, &plan->parts)
        if (!part->mapping_plan)
            part->loop_plan = loop_plan_build(
                job, part->part.kernel, &part->directives,
                setting_of_part(job, setting, plan->portions, part, SAMPLE_TYPICAL));
}
