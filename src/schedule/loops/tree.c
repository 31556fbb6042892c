// Fuses the steps into a tree of loops, which is where a schedule proves legal or not.
//
// At each depth the steps are sorted by the dependences that the loops outside leave open, as by
// Allen and Kennedy. Neighbours share the next loop if they have the same one and that breaks
// nothing. Steps on a cycle have to, and if they cannot the schedule is refused.

#include "base/graph.h"
#include "schedule/loops/draft.h"

enum { LOOPING_THREADS = 256 }; // in a block whose threads take several iterations each

typedef struct {
    Draft *draft;
    Job *job;
    int *slots; // by a step's number: its place or its group, in the body at hand
    int leaf_count;
} Grower;

// Steps that share their next levels, and the open dependences among them.
typedef struct {
    Steps steps;
    Dependences dependences;
} Group;

typedef LIST(Group) Groups;

// The levels from `depth` on that make one node: all that are spread alike, or else one.
static int node_width(const Step *step, int depth)
{
    const Level *levels = step->levels.items;
    int end = depth + (depth < step->levels.count);
    while (end < step->levels.count && levels[depth].mark >= MARK_THREADS &&
           levels[end].mark == levels[depth].mark)
        end++;
    return end - depth;
}

static bool can_share(const Step *a, const Step *b, int depth)
{
    int width = node_width(a, depth);
    bool is_same = width && width == node_width(b, depth);
    for (int at = depth; is_same && at < depth + width; at++)
        is_same = a->levels.items[at].axis == b->levels.items[at].axis &&
                  a->levels.items[at].mark == b->levels.items[at].mark;
    return is_same;
}

// The first shared level from `depth` on that would break the dependence, or -1.
static int breaking_level(const Draft *draft, const Dependence *d, int depth)
{
    bool is_fold = d->from == d->to && d->from->is_fold;
    for (int at = depth; at < depth + node_width(d->from, depth); at++) {
        const Level *level = &d->from->levels.items[at];
        bool is_parallel =
            level->mark >= MARK_VECTOR || (level->is_timed && level->is_space && !is_fold);
        LevelMask broken = is_parallel                                ? d->forward | d->backward
                           : is_fold && step_commutes(draft, d->from) ? 0
                                                                      : d->backward;
        if (broken & level_bit(at))
            return at;
    }
    return -1;
}

static const char *subject_of(Job *job, const Dependence *d)
{
    return d->from->is_accumulator ? "a reduction"
                                   : job_format(job, "'%s'", d->write->tensor->name);
}

static _Noreturn void refuse_level(const Draft *draft, const Dependence *d, int at)
{
    Job *job = draft->job;
    const Level *level = &d->from->levels.items[at];
    const char *id = "broken-dependence", *subject = subject_of(job, d), *name = level_name(level);
    int sign = d->backward & level_bit(at) ? -1 : 1;
    const char *help;
    if (level->is_timed && (level->is_space || !level->mark) && !(d->from->is_fold && sign < 0)) {
        diag_error(job, d->from->shaped_at, id, "this map breaks a dependence of %s: %s", subject,
                   level->is_space ? "the value would reach another element with no delay"
                                   : "the value would be read before it is written");
        help = "choose 'time' so that it grows along every dependence";
    } else if (level->mark >= MARK_VECTOR) {
        diag_error(job, level->loc, id,
                   "loop '%s' cannot run in parallel: it carries a dependence of %s", name,
                   subject);
        help = job_format(job, "keep '%s' serial, and spread another loop", name);
    } else {
        diag_error(job, d->from->shaped_at, id,
                   "this order breaks a dependence of %s, which would run backward along '%s'",
                   subject, name);
        help = d->from->is_fold && d->from == d->to
                   ? "only a sum outside strict math, or an exact reduction, may change its order"
                   : job_format(job, "keep '%s' inside the loop that carries the dependence", name);
    }
    nest_show_dependence(draft->model, d, at, sign);
    diag_help(job, "%s", help);
    job_abandon(job, STATUS_BAD_SPEC);
}

static Loc blame(const Step *step, int depth, Loc otherwise)
{
    for (int at = depth; at < depth + node_width(step, depth); at++)
        if (step->levels.items[at].loc.source)
            return step->levels.items[at].loc;
    return step->shaped_at.offset == step->stmt->loc.offset ? otherwise : step->shaped_at;
}

static _Noreturn void refuse_cycle(const Draft *draft, const Group *cycle, const Dependence *apart,
                                   int depth)
{
    const Dependence *shown = apart;
    list_each (d, &cycle->dependences)
        if ((*d)->to->number < (*d)->from->number &&
            (shown->to->number > shown->from->number || !can_share((*d)->from, (*d)->to, depth)))
            shown = *d;
    diag_error(draft->job, blame(apart->from, depth, blame(apart->to, depth, apart->to->stmt->loc)),
               "broken-dependence",
               "this breaks a dependence of %s, by parting steps that feed each other in one loop",
               subject_of(draft->job, shown));
    nest_show_dependence(draft->model, shown, depth, 0);
    diag_help(draft->job,
              "keep the loop that they share outside, with the same directives for all");
    job_abandon(draft->job, STATUS_BAD_SPEC);
}

static void check_cycle(const Draft *draft, const Group *cycle, int depth)
{
    list_each (it, &cycle->dependences) {
        int at = can_share((*it)->from, (*it)->to, depth) ? breaking_level(draft, *it, depth) : -1;
        if (at >= 0)
            refuse_level(draft, *it, at);
    }
    list_each (it, &cycle->dependences)
        if (!can_share((*it)->from, (*it)->to, depth))
            refuse_cycle(draft, cycle, *it, depth);
}

// Sorts a group's steps and dependences by `keys`, which rise from 0 without a gap and go by the
// steps' places.
static Groups split(Grower *g, const Group *all, const int *keys, int depth)
{
    Groups groups = {0};
    for (int i = 0; i < all->steps.count; i++) {
        while (groups.count <= keys[i])
            list_push(g->job, &groups, (Group){0});
        list_push(g->job, &groups.items[keys[i]].steps, all->steps.items[i]);
    }
    list_each (d, &all->dependences) {
        int key = keys[g->slots[(*d)->from->number]];
        if ((*d)->level_depth >= depth && key == keys[g->slots[(*d)->to->number]])
            list_push(g->job, &groups.items[key].dependences, *d);
    }
    return groups;
}

// The keys of the steps' groups, which share a node.
static int *fuse(Grower *g, const Group *all, int depth)
{
    GraphEdges edges = {0};
    for (int i = 0; i < all->steps.count; i++)
        g->slots[all->steps.items[i]->number] = i;
    list_each (d, &all->dependences)
        if ((*d)->level_depth >= depth)
            list_push(g->job, &edges,
                      (GraphEdge){g->slots[(*d)->from->number], g->slots[(*d)->to->number]});
    int *keys = graph_components(g->job, all->steps.count, &edges);
    Groups cycles = split(g, all, keys, depth);

    // For each cycle, the latest one before it that it must not share a loop with, plus 1.
    int *fence = job_array(g->job, int, (size_t)cycles.count);
    list_each (it, &all->dependences) {
        const Dependence *d = *it;
        int from = keys[g->slots[d->from->number]], to = keys[g->slots[d->to->number]];
        if (d->level_depth >= depth && from >= fence[to] && from < to &&
            can_share(d->from, d->to, depth) && breaking_level(g->draft, d, depth) >= 0)
            fence[to] = from + 1;
    }
    int *groups = job_array(g->job, int, (size_t)cycles.count);
    for (int c = 0, first = 0; c < cycles.count; c++) {
        check_cycle(g->draft, &cycles.items[c], depth);
        bool joins =
            c && fence[c] <= first &&
            can_share(cycles.items[first].steps.items[0], cycles.items[c].steps.items[0], depth);
        first = joins ? first : c;
        groups[c] = c ? groups[c - 1] + !joins : 0;
    }
    for (int i = 0; i < all->steps.count; i++)
        keys[i] = groups[keys[i]];
    return keys;
}

static bool has_mark_from(const Steps *steps, int depth, Mark mark)
{
    list_each (step, steps)
        for (int at = depth; at < (*step)->levels.count; at++)
            if ((*step)->levels.items[at].mark == mark)
                return true;
    return false;
}

static void grow_body(Grower *g, NestNode *parent, const Group *all);

static void add_node(Grower *g, NestNode *parent, const Group *group, NestNodeKind kind, int width)
{
    NestNode *node = job_make(g->job, NestNode, .kind = kind, .parent = parent,
                              .depth = nest_inner_depth(parent), .steps = group->steps);
    Step *first = group->steps.items[0];
    for (int i = 0; i < width; i++)
        list_push(g->job, &node->levels, first->levels.items[node->depth + i]);
    list_push(g->job, &parent->body, node);
    if (kind != NEST_LEAF) {
        grow_body(g, node, group);
        return;
    }
    first->leaf = node;
    first->place = g->leaf_count++;
}

static void add_group(Grower *g, NestNode *parent, const Group *group)
{
    int depth = nest_inner_depth(parent), width = node_width(group->steps.items[0], depth);
    Mark mark = width ? group->steps.items[0]->levels.items[depth].mark : MARK_NONE;
    NestNodeKind kind = mark == MARK_BLOCKS    ? NEST_LAUNCH
                        : mark == MARK_THREADS ? NEST_REGION
                        : width                ? NEST_LOOP
                                               : NEST_LEAF;
    add_node(g, parent, group, kind, width);
}

// On the host, a run of groups with nothing on blocks becomes a launch of one block. In a block,
// one with nothing on threads becomes a region of one thread.
static void grow_body(Grower *g, NestNode *parent, const Group *all)
{
    int depth = nest_inner_depth(parent);
    int *keys = fuse(g, all, depth);
    Groups groups = split(g, all, keys, depth);
    bool is_host = !nest_enclosing(parent, NEST_LAUNCH);
    bool *is_serial = job_array(g->job, bool, (size_t)groups.count);
    int *runs = job_array(g->job, int, (size_t)groups.count), run_count = 0;
    for (int i = 0; i < groups.count; i++) {
        bool serial =
            !nest_enclosing(parent, NEST_REGION) &&
            !has_mark_from(&groups.items[i].steps, depth, is_host ? MARK_BLOCKS : MARK_THREADS);
        if (!(serial && run_count && is_serial[run_count - 1]))
            is_serial[run_count++] = serial;
        runs[i] = run_count - 1;
    }
    for (int i = 0; i < all->steps.count; i++)
        keys[i] = runs[keys[i]];
    groups = split(g, all, keys, depth);
    for (int i = 0; i < groups.count; i++) {
        if (is_serial[i])
            add_node(g, parent, &groups.items[i], is_host ? NEST_LAUNCH : NEST_REGION, 0);
        else
            add_group(g, parent, &groups.items[i]);
    }
}

// The threads that give each iteration its own; 0 if a block has too few.
static int exact_threads(const NestNode *region, int most)
{
    int64_t threads = 1;
    list_each (level, &region->levels)
        threads = threads * level->axis->extent <= most ? threads * level->axis->extent : 0;
    return (int)threads;
}

static int threads_wanted(const NestNode *node, const Target *target)
{
    int most = target->max_block_threads, threads = 1;
    if (node->kind == NEST_REGION) {
        threads = exact_threads(node, most);
        return threads ? threads : most < LOOPING_THREADS ? most : LOOPING_THREADS;
    }
    list_each (child, &node->body) {
        int wanted = threads_wanted(*child, target);
        threads = wanted > threads ? wanted : threads;
    }
    return threads;
}

// From the inside out. An open loop gets a warp, and the outermost gets what is left.
static void share_threads(NestNode *node, const Target *target, int threads)
{
    if (node->kind == NEST_LAUNCH)
        threads = node->threads = threads_wanted(node, target);
    for (int i = node->levels.count - 1; node->kind == NEST_REGION && i >= 0; i--) {
        Level *level = &node->levels.items[i];
        int64_t wanted = level->axis->extent ? level->axis->extent
                         : i                 ? target->warp_lanes
                                             : threads;
        level->threads = wanted < threads ? (int)wanted : threads;
        threads /= level->threads;
    }
    list_each (child, &node->body)
        share_threads(*child, target, threads);
}

// Elements that add to one sum in the same time step take turns.
static void serialize_folds(const Draft *draft)
{
    list_each (it, &draft->dependences) {
        const Dependence *d = *it;
        const Levels *levels = &d->from->levels;
        bool collides = false;
        for (int at = 0; d->from == d->to && d->from->is_fold && at < levels->count; at++)
            collides |= levels->items[at].is_timed && levels->items[at].is_space &&
                        (d->forward | d->backward) & level_bit(at);
        for (int at = 0; collides && at < levels->count; at++)
            if (levels->items[at].is_timed && levels->items[at].mark == MARK_THREADS)
                levels->items[at].mark = MARK_NONE;
    }
}

void draft_grow_tree(Draft *draft)
{
    Job *job = draft->job;
    Grower g = {draft, job, job_array(job, int, (size_t)draft->steps.count), 0};
    Group all = {0};
    list_each (step, &draft->steps)
        if ((g.slots[(*step)->number] = nest_ever_runs(draft->model, *step)))
            list_push(job, &all.steps, *step);
    list_each (d, &draft->dependences)
        if (g.slots[(*d)->from->number] && g.slots[(*d)->to->number])
            list_push(job, &all.dependences, *d);
    draft->dependences = all.dependences;
    serialize_folds(draft);
    draft->root = job_make(job, NestNode, .kind = NEST_ROOT, .steps = all.steps);
    grow_body(&g, draft->root, &all);
    share_threads(draft->root, draft->target, 1);
}
