// Gives each leaf of a tree a route: its variant, and then others for the calls that this refuses.
// The tree may have met no such call in a leaf, so those of ever larger subtrees stand in for them.

#include <math.h>

#include "export/draft.h"

typedef struct Subtree {
    LIST(const Sample *) samples;
    const struct Subtree *parent;
} Subtree;

typedef struct {
    Job *job;
    int option_count;
} Router;

static bool is_served(const Route *route, const Sample *sample)
{
    for (int i = 0; i < route->count; i++)
        if (isfinite(sample->losses[route->steps[i]]))
            return true;
    return false;
}

// Adds the option that saves the most at the samples that the route refuses, if any does.
static bool lengthen(const Router *r, Route *route, const Subtree *subtree)
{
    double savings[MAX_EXPORT_CHOICES] = {0};
    list_each (it, &subtree->samples) {
        bool is_refused = !is_served(route, *it);
        for (int option = 0; is_refused && option < r->option_count; option++)
            savings[option] += (*it)->fallback - sample_loss(*it, option);
    }
    int best = 0;
    for (int option = 0; option < r->option_count; option++)
        best = savings[option] > savings[best] ? option : best;
    if (savings[best] > 0)
        route->steps[route->count++] = best;
    return savings[best] > 0;
}

static void add_routes(const Router *r, Decision *node, const Subtree *subtree)
{
    if (!node->yes) {
        for (; subtree; subtree = subtree->parent)
            while (node->route.count < MAX_ROUTE_STEPS && lengthen(r, &node->route, subtree))
                continue;
        return;
    }
    Subtree yes = {.parent = subtree}, no = yes;
    list_each (it, &subtree->samples) {
        Subtree *side = question_holds(&node->question, (*it)->sizes) ? &yes : &no;
        list_push(r->job, &side->samples, *it);
    }
    add_routes(r, node->yes, &yes);
    add_routes(r, node->no, &no);
}

void routes_complete(Job *job, Decision *tree, const Samples *samples, int option_count)
{
    Subtree whole = {0};
    list_each (it, samples)
        list_push(job, &whole.samples, it);
    add_routes(&(Router){job, option_count}, tree, &whole);
}
