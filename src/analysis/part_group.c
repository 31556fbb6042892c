// Each sum takes the point-wise work that follows it as its epilogue. Other work waits until a sum
// needs it, so that as little as possible is handed from part to part. It is cut only around a
// recurrence that has a mapping of its own, as between a factorisation and a back substitution, or
// between a filter and its reverse.

#include "analysis/part_group.h"

#include "analysis/history.h"
#include "analysis/scan.h"
#include "analysis/stationary.h"

typedef struct {
    Extraction *x;
    Map placed; // each Work that is in a group
    Groups groups;
} Grouping;

static const Tensor *tensor_of(const Work *work)
{
    return work->step.target->tensor;
}

static bool is_waiting(const Grouping *g, const Work *work)
{
    return tensors_have(&g->x->live, tensor_of(work)) && !map_get(&g->placed, work);
}

static void place(Grouping *g, Group *group, Work *work)
{
    list_push(g->x->job, &group->works, work);
    map_put(g->x->job, &g->placed, work, work);
}

// The steps in no group yet that the tensors need, up to and with the nearest sums.
static Works waiting_for(const Grouping *g, const Tensors *tensors)
{
    Job *job = g->x->job;
    Works found = {0};
    Tensors needed = {0};
    list_each (tensor, tensors)
        tensors_add(job, &needed, *tensor);
    for (int n = 0; n < needed.count; n++) {
        list_each (work, &g->x->works) {
            if (tensor_of(*work) != needed.items[n] || !is_waiting(g, *work))
                continue;
            list_push(job, &found, *work);
            if (!(*work)->sum)
                work_add_needs(job, *work, &needed);
        }
    }
    return found;
}

// A hoisted sum goes first: it cannot take its step as an epilogue, and a later one may.
static Work *first_waiting_sum(const Grouping *g, const Tensors *tensors)
{
    Works works = waiting_for(g, tensors);
    Work *first = NULL;
    list_each (it, &works)
        if ((*it)->sum && (!first || ((*it)->sum->is_hoisted && !first->sum->is_hoisted)))
            first = *it;
    return first;
}

static bool defines(const Works *works, const Tensor *tensor)
{
    list_each (work, works)
        if (tensor_of(*work) == tensor)
            return true;
    return false;
}

// Fills in the inputs, and the helpers that the works lead to.
static void find_inputs(const Grouping *g, Group *group)
{
    Extraction *x = g->x;
    Tensors read = {0};
    group->inputs = (Tensors){0};
    group->helpers = (Works){0};
    list_each (work, &group->works) {
        work_add_needs(x->job, *work, &read);
        tensors_add_read(x->job, &read, (*work)->step.value);
    }
    for (int n = 0; n < read.count; n++) {
        const Tensor *tensor = read.items[n];
        if (tensor->role != TENSOR_RECURRENCE || tensors_have(&x->live, tensor)) {
            if (!defines(&group->works, tensor))
                list_push(x->job, &group->inputs, tensor);
            continue;
        }
        list_each (work, &x->works) {
            if (tensor_of(*work) == tensor) {
                work_forward(x, *work);
                work_add_needs(x->job, *work, &read);
                list_push(x->job, &group->helpers, *work);
            }
        }
    }
}

// Rewrites a value so that all it takes from the group is the sum.
typedef struct {
    const Grouping *grouping;
    const Group *group;
    Exprs sum_reads;
    int nodes_left;
} Fusion;

static const Expr *inline_member(const Expr *node, void *data)
{
    Fusion *f = data;
    const Facts *facts = f->grouping->x->forms.facts;
    if (node->kind != EXPR_ACCESS || node->is_view || f->nodes_left <= 0)
        return NULL;
    list_each (it, &f->group->works) {
        const Step *step = &(*it)->step;
        Step instance;
        if (step->target->tensor != node->tensor)
            continue;
        if ((*it)->sum) {
            list_push(facts->job, &f->sum_reads, node);
            return expr_var(facts->job, (*it)->sum->contraction.sum);
        }
        if (!step_solve(facts, step, &step->target->args, &node->args, &instance))
            return NULL;
        f->nodes_left -= tree_size(instance.value);
        return expr_rewrite(facts->job, instance.value, inline_member, f);
    }
    return NULL;
}

// Reading a tensor waits for all of its equations, so only a last one may be spread over parts.
static bool may_leave_its_siblings(const Grouping *g, const Work *work)
{
    Extraction *x = g->x;
    Tensors read = {0};
    list_each (step, &x->steps)
        tensors_add_step(x->job, &read, *step);
    return !tensors_have(&read, tensor_of(work)) ||
           steps_defining(x->job, &x->steps, tensor_of(work)).count == 1;
}

// Whether every instance of a step reads one element of the sum, and that one is in the box.
static bool reads_one_element(const Facts *facts, const Exprs *reads, const Loops *box)
{
    const Expr *element = reads->items[0], *inside = condition_constant(facts->job, true);
    list_each (read, reads)
        if (!facts_equate(facts, *read, element))
            return false;
    for (int d = 0; d < box->count; d++) {
        Range range = {box->items[d].begin, box->items[d].end};
        inside = condition_and(facts->job, inside,
                               condition_within(facts->job, element->args.items[d], range));
    }
    return !expr_reads_tensor(inside, NULL) && facts_imply(facts, inside);
}

static void try_absorb(Grouping *g, Group *group, Work *work)
{
    Job *job = g->x->job;
    const Facts *facts = g->x->forms.facts;
    const Loops *box = &group->sum->sum->box;
    Fusion fusion = {.grouping = g, .group = group, .nodes_left = MAX_STEP_NODES / 4};
    Step step = work->step;
    step.value = expr_rewrite(job, step.value, inline_member, &fusion);
    if (fusion.sum_reads.count == 0 || tree_size(step.value) > MAX_STEP_NODES ||
        step.target->type.lanes > 1 || tree_holds_reduction(step.value) ||
        !may_leave_its_siblings(g, work))
        return;

    Tensors others = {0};
    tensors_add_step(job, &others, &step);
    list_each (tensor, &others)
        if (defines(&group->works, *tensor))
            return;
    if (first_waiting_sum(g, &others))
        return;

    const Facts *in_step = facts_and(facts_in_loops(facts, &step.loops), step.condition);
    Exprs indices = indices_of(job, box);
    Step *instance = job_array(job, Step, 1);
    if (!reads_one_element(in_step, &fusion.sum_reads, box) ||
        !step_solve(facts, &step, &fusion.sum_reads.items[0]->args, &indices, instance))
        return;
    instance->condition = facts_prune(facts_in_loops(facts, box), instance->condition);
    if (tree_holds_reduction(instance->condition) || tree_holds_reduction(instance->target))
        return;
    list_push(job, &group->epilogue, instance);
    list_push(job, &group->works, work);
}

static void add_group(Grouping *g, const Works *works)
{
    Group group = {0};
    list_each (work, works)
        place(g, &group, *work);
    find_inputs(g, &group);
    if (works->count > 0)
        list_push(g->x->job, &g->groups, group);
}

static bool has_work(const Works *works, const Work *work)
{
    list_each (it, works)
        if (*it == work)
            return true;
    return false;
}

// A history comes first, since it runs at sizes whose state does not fit on chip.
typedef enum { NO_RECURRENCE, IS_RECURRENCE, IS_HISTORY } Kinship;

// Whether the works that `done` lacks are one recurrence that has a mapping.
static Kinship classify(const Grouping *g, const Works *works, const Works *done)
{
    Job *job = g->x->job;
    Steps steps = {0};
    list_each (work, &g->x->works)
        if (has_work(works, *work) && !has_work(done, *work))
            list_push(job, &steps, &(*work)->step);
    Kernel kernel = *g->x->forms.facts->kernel;
    kernel.body = steps_to_loops(job, &steps);
    if (g->x->cuts_scans && history_find(job, &kernel))
        return IS_HISTORY;
    bool has_mapping = (!done->count && stationary_find(g->x->forms.facts, &steps)) ||
                       (g->x->cuts_scans && scan_find(job, &kernel));
    return has_mapping ? IS_RECURRENCE : NO_RECURRENCE;
}

// A variable with more dimensions than any argument is a whole history, which is not to be stored.
static bool hands_on_history(const Grouping *g, const Works *head, const Works *all)
{
    int rank = 0;
    list_each (parameter, &g->x->forms.facts->kernel->parameters)
        if (parameter->tensor && parameter->tensor->rank > rank)
            rank = parameter->tensor->rank;
    list_each (reader, all)
        list_each (writer, head)
            if (tensor_of(*writer)->rank > rank && !has_work(head, *reader) &&
                expr_reads_tensor((*reader)->step.value, tensor_of(*writer)))
                return true;
    return false;
}

// The most of the works, from the first on, that are such a recurrence once `done` is left out.
// None if there is none, or if it is all of them and `may_be_all` is false.
static Works recurrence_head(const Grouping *g, const Works *all, const Works *done,
                             bool may_be_all)
{
    Works best = {0};
    Tensors first = {0};
    int count = done->count;
    Kinship wanted = IS_RECURRENCE;
    list_each (work, &g->x->works) {
        if (!has_work(all, *work))
            continue;
        tensors_add(g->x->job, &first, tensor_of(*work));
        Works head = waiting_for(g, &first);
        bool is_all = head.count == all->count;
        bool is_open = head.count > count &&
                       (is_all ? may_be_all || best.count > 0 : !hands_on_history(g, &head, all));
        Kinship kinship = is_open ? classify(g, &head, done) : NO_RECURRENCE;
        if (kinship >= wanted) {
            best = is_all && !may_be_all ? (Works){0} : head;
            wanted = kinship;
        }
        count = head.count > count ? head.count : count;
    }
    return best;
}

// What comes before the first recurrence, up to the last reduction there: a scan takes the rest.
static Works lead_in(const Grouping *g, const Works *all)
{
    Works lead = {0};
    Tensors first = {0};
    list_each (it, &g->x->works) {
        const Tensor *tensor = tensor_of(*it);
        if (!has_work(all, *it))
            continue;
        if (steps_depend(g->x->job, &g->x->steps, tensor, tensor))
            return lead;
        tensors_add(g->x->job, &first, tensor);
        if (tree_holds_reduction((*it)->step.value))
            lead = waiting_for(g, &first);
    }
    return (Works){0};
}

// The works that make the next group, or none if they all do.
static Works find_cut(const Grouping *g, const Works *all)
{
    enum { MAX_WORKS = 32 };
    const Works none = {0};
    if (all->count > MAX_WORKS)
        return none;
    Works head = recurrence_head(g, all, &none, false), lead = lead_in(g, all);
    if (head.count || !lead.count || hands_on_history(g, &lead, all) || classify(g, all, &none))
        return head;
    return recurrence_head(g, all, &lead, true).count ? lead : none;
}

static void add_other_work(Grouping *g, const Tensors *needed)
{
    Works works = waiting_for(g, needed);
    for (Works head; (head = find_cut(g, &works)).count > 0; works = waiting_for(g, needed))
        add_group(g, &head);
    add_group(g, &works);
}

static void add_sums(Grouping *g, const Tensors *needed);

static void add_sum(Grouping *g, Work *sum)
{
    Job *job = g->x->job;
    Group group = {.sum = sum};
    list_push(job, &group.works, sum);
    find_inputs(g, &group);
    add_sums(g, &group.inputs);

    // The group's works count as waiting until the end, so that what depends on them is seen to.
    const Expr *element = access_new(job, tensor_of(sum), indices_of(job, &sum->sum->box));
    list_push(job, &group.epilogue,
              job_make(job, Step, .target = element,
                       .value = expr_var(job, sum->sum->contraction.sum),
                       .condition = condition_constant(job, true)));
    list_each (work, &g->x->works)
        if (!(*work)->sum && is_waiting(g, *work))
            try_absorb(g, &group, *work);
    list_each (work, &group.works)
        map_put(job, &g->placed, *work, *work);

    find_inputs(g, &group);
    add_other_work(g, &group.inputs);
    list_push(job, &g->groups, group);
}

static void add_sums(Grouping *g, const Tensors *needed)
{
    for (Work *sum; (sum = first_waiting_sum(g, needed));)
        add_sum(g, sum);
}

Groups groups_form(Extraction *x)
{
    Grouping g = {.x = x};
    Tensors outputs = {0};
    list_each (tensor, &x->live)
        if ((*tensor)->role == TENSOR_OUTPUT)
            list_push(x->job, &outputs, *tensor);
    add_sums(&g, &outputs);
    add_other_work(&g, &outputs);
    return g.groups;
}
