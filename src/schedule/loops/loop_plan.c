// Runs the loop path's phases: for a survey, to complete a schedule, and to build its plan.

#include "base/graph.h"
#include "lang/expr.h"
#include "schedule/loops/survey.h"
#include "schedule/route.h"

static void analyse(Draft *draft, const Kernel *kernel)
{
    draft_expand(draft, kernel);
    draft_sink(draft);
    draft_collect(draft);
    draft_arrange(draft);
    draft->model = nest_model_new(draft->job, &draft->kernel, &draft->steps);
    draft->dependences = nest_dependences(draft->model);
}

const LoopPlan *loop_plan_build(Job *job, const Kernel *kernel, const Directives *directives,
                                const Setting *setting)
{
    Draft draft = {
        .job = job, .target = setting->target, .math = setting->math, .directives = directives};
    analyse(&draft, kernel);
    draft_grow_tree(&draft);
    draft_add_stages(&draft);
    draft_store(&draft);
    const NestNode *root = nest_bound(draft.model, draft.root, setting->target);
    nest_model_release(draft.model);
    return job_make(job, LoopPlan, kernel->name, root);
}

// Whether parting a writer from its reader would cost a buffer of a higher rank than the output.
static bool holds_together(const Dependence *d)
{
    const Tensor *passed = d->write->tensor, *result = step_tensor(d->to);
    return passed->role == TENSOR_RECURRENCE && d->from->fors.count && d->to->fors.count &&
           d->from->fors.items[0] == d->to->fors.items[0] &&
           (result->role == TENSOR_RECURRENCE
                ? !d->from->is_accumulator || !d->to->is_accumulator || passed->rank > 1
                : passed->rank > result->rank);
}

static int *find_clusters(const Draft *draft)
{
    Job *job = draft->job;
    GraphEdges edges = {0};
    Map leaders = {0};
    list_each (it, &draft->steps) {
        const Step *step = *it, *leader = map_get_bytes(&leaders, step->nest, strlen(step->nest));
        map_put_bytes(job, &leaders, step->nest, strlen(step->nest), step);
        if (leader) {
            list_push(job, &edges, (GraphEdge){leader->number, step->number});
            list_push(job, &edges, (GraphEdge){step->number, leader->number});
        }
    }
    list_each (d, &draft->dependences) {
        list_push(job, &edges, (GraphEdge){(*d)->from->number, (*d)->to->number});
        if (holds_together(*d))
            list_push(job, &edges, (GraphEdge){(*d)->to->number, (*d)->from->number});
    }
    return graph_components(job, draft->steps.count, &edges);
}

static void add_step(Job *job, Survey *survey, Cluster *cluster, Step *step)
{
    list_push(job, &cluster->steps, step);
    if (!cluster->main || step->levels.count > cluster->main->levels.count)
        cluster->main = step;
    cluster->is_ragged |= step->ragged_loops != 0;
    bool is_new = true;
    list_each (nest, &cluster->nests)
        is_new &= !same_name(nest->text, step->nest);
    if (is_new)
        list_push(job, &cluster->nests, (Name){.text = step->nest});
    for (int at = 0; at < step->levels.count; at++) {
        const Level *level = &step->levels.items[at];
        names_add(job, &survey->loop_names, level_name(level));
        // No directive can name an inner loop alone if an outer one has its name.
        int named = step_level_named(step, level_name(level));
        if (named >= 0 && named != at) {
            map_put(job, &cluster->carriers, level->axis, level);
            map_put(job, &cluster->carriers, step->levels.items[named].axis, level);
            names_add(job, &cluster->pinned, level_name(level));
        }
    }
    list_each (rule, &step->rules) // A space-time map uses loops up, but not their names.
        list_each (term, &rule->sum)
            names_add(job, &survey->loop_names, term->axis->var->name);
}

static void add_dependence(Job *job, Cluster *cluster, const Dependence *d)
{
    for (int end = 0; end < 2 && d->common; end++) {
        const Levels *levels = end ? &d->to->levels : &d->from->levels;
        for (int at = 0; at < levels->count; at++) {
            if (at >= d->common || d->moves & level_bit(at))
                names_add(job, &cluster->pinned, level_name(&levels->items[at]));
            if ((d->forward | d->backward) & level_bit(at))
                map_put(job, &cluster->carriers, levels->items[at].axis, d);
        }
    }
}

const Survey *loop_plan_survey(Job *job, const Kernel *kernel, const Directives *directives)
{
    Survey *survey = job_make(job, Survey, .kernel = kernel);
    Draft draft = {.job = job, .directives = directives};
    analyse(&draft, kernel);
    nest_model_release(draft.model);
    const int *clusters = find_clusters(&draft);
    list_each (step, &draft.steps) {
        while (survey->clusters.count <= clusters[(*step)->number])
            list_push(job, &survey->clusters, (Cluster){0});
        add_step(job, survey, &survey->clusters.items[clusters[(*step)->number]], *step);
    }
    list_each (d, &draft.dependences)
        if (clusters[(*d)->from->number] == clusters[(*d)->to->number])
            add_dependence(job, &survey->clusters.items[clusters[(*d)->to->number]], *d);
    return survey;
}

typedef struct {
    const char *name;
    Steps steps;
    Map loops;
    Directives directives;
} NestText;

typedef LIST(NestText) NestTexts;

static NestTexts sort_by_nest(Job *job, const Survey *survey, const Directives *chosen)
{
    NestTexts nests = {0};
    list_each (cluster, &survey->clusters) {
        list_each (name, &cluster->nests) {
            NestText nest = {.name = name->text};
            list_each (step, &cluster->steps)
                if (same_name((*step)->nest, nest.name))
                    list_push(job, &nest.steps, *step);
            list_each (step, &nest.steps)
                list_each (level, &(*step)->levels)
                    names_add(job, &nest.loops, level_name(level));
            list_each (directive, chosen)
                if (same_name(directive->nest.text, nest.name))
                    list_push(job, &nest.directives, *directive);
            list_push(job, &nests, nest);
        }
    }
    return nests;
}

// What the directives say to a nest with these loops, which gains those of their tiles.
static const char *meaning(Job *job, const Directives *directives, NestText *nest)
{
    Schedule schedule = {.kernel.text = ""};
    list_each (it, directives) {
        Directive directive = *it;
        directive.nest.text = NULL;
        if (route_narrow(job, &nest->loops, &directive) &&
            directive.loops.count > (it->kind == DIRECTIVE_ORDER))
            list_push(job, &schedule.directives, directive);
    }
    Text text = text_new(job);
    schedule_print(&text, &schedule);
    return text_string(&text);
}

// The directives of one nest that say the right thing to all; NULL if there are none such.
static const Directives *find_common(Job *job, const NestTexts *nests)
{
    const Directives *longest = NULL;
    size_t most = 0;
    list_each (nest, nests) {
        size_t length = strlen(meaning(job, &nest->directives, nest));
        longest = length > most ? &nest->directives : longest;
        most = length > most ? length : most;
    }
    list_each (nest, nests)
        if (!same_name(meaning(job, longest, nest), meaning(job, &nest->directives, nest)))
            return NULL;
    return longest;
}

static bool uses_tensor(const Survey *survey, const NestText *nest, const Directive *stream)
{
    list_each (parameter, &survey->kernel->parameters) {
        const Tensor *tensor = parameter->tensor;
        if (!tensor || !same_name(tensor->name, stream->subject.text))
            continue;
        list_each (step, &nest->steps)
            if (stream->kind == DIRECTIVE_WRITE ? step_tensor(*step) == tensor
                                                : expr_reads_tensor((*step)->stmt->value, tensor))
                return true;
    }
    return false;
}

// Writes a directive for the whole part out for each nest that it concerns.
static void name_nests(Job *job, const Survey *survey, const NestTexts *nests,
                       const Directive *directive, Directives *named)
{
    int count = named->count;
    bool is_stream = directive->kind == DIRECTIVE_READ || directive->kind == DIRECTIVE_WRITE;
    list_each (nest, nests) {
        Directive own = *directive;
        own.nest.text = nest->name;
        if (route_narrow(job, &nest->loops, &own) &&
            (!is_stream || uses_tensor(survey, nest, &own)))
            list_push(job, named, own);
    }
    if (named->count == count)
        list_push(job, named, *directive);
}

void loop_plan_complete(Job *job, const Survey *survey, const Setting *setting, bool is_alone,
                        Directives *directives)
{
    Directives chosen = {0};
    list_each (cluster, &survey->clusters)
        choose_directives(job, survey, cluster, setting, &chosen);
    NestTexts nests = sort_by_nest(job, survey, &chosen);
    Directives given = *directives;
    *directives = (Directives){0};
    list_each (directive, &given) {
        if (is_alone || directive->nest.text)
            list_push(job, directives, *directive);
        else
            name_nests(job, survey, &nests, directive, directives);
    }
    const Directives *common = is_alone ? find_common(job, &nests) : NULL;
    list_each (it, common ? common : &chosen) {
        Directive directive = *it;
        directive.nest.text = common ? NULL : it->nest.text;
        list_push(job, directives, directive);
    }
}
