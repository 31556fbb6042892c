// Each round costs its launches, so it must hold a long reduction with many terms in all, or
// one that is too long for a GPU's thread, and that must have found a mapping.

#include "schedule/round_worth.h"

#include "analysis/part_product.h"
#include "analysis/tap.h"
#include "schedule/spread.h"

typedef struct {
    double depth, terms, lone_depth;
} Threshold;

static const Threshold ON_GPU = {64, 1 << 16, 512}, ON_CPU = {16, 1 << 14, 1 << 14};

const Expr *stretch_middle(Job *job, const Stretch *stretch)
{
    const Loop *rounds = &stretch->rounds;
    const Expr *middle = expr_binary(
        job, OP_DIV, expr_binary(job, OP_ADD, rounds->begin, rounds->end), expr_index(job, 2));
    return index_extreme(job, OP_MAX, middle, rounds->begin);
}

typedef struct {
    Context context;
    Threshold least;
    bool is_reached;
} Scale;

static bool weigh_reduction(const Expr *node, void *data)
{
    Scale *scale = data;
    if (node->kind != EXPR_REDUCE)
        return true;
    Context *c = &scale->context;
    Loops around = c->nest;
    c->nest = loops_join(c->job, &around, &node->loops);
    double depth = spread_count_iterations(c, around.count);
    scale->is_reached |=
        depth >= scale->least.lone_depth ||
        (depth >= scale->least.depth && spread_count_iterations(c, 0) >= scale->least.terms);
    expr_walk(node->args.items[0], weigh_reduction, scale);
    c->nest = around;
    return false;
}

static bool is_large(Job *job, const Stretch *stretch, const Part *part, const Setting *setting)
{
    Steps steps = {0};
    if (!stretch->rounds.index || !steps_of_kernel(job, part->kernel, &steps))
        return false;
    Scale scale = {{.job = job, .setting = setting, .names = job_array(job, Map, 1)},
                   setting->target->max_block_threads > 1 ? ON_GPU : ON_CPU,
                   false};
    Map middle = {0};
    map_put(job, &middle, stretch->rounds.index, stretch_middle(job, stretch));
    list_each (step, &steps) {
        scale.context.nest = (Loops){0};
        list_each (loop, &(*step)->loops)
            list_push(job, &scale.context.nest,
                      (Loop){loop->index, expr_substitute(job, loop->begin, &middle),
                             expr_substitute(job, loop->end, &middle)});
        expr_walk(expr_substitute(job, (*step)->value, &middle), weigh_reduction, &scale);
    }
    return scale.is_reached;
}

typedef struct {
    const Loops *loops;
    bool is_reduced, is_found;
} MatrixSearch;

static bool has_loop_to_itself(const Loops *loops, const Expr *own, const Expr *other)
{
    list_each (loop, loops)
        if (expr_uses_var(own, loop->index) && !expr_uses_var(other, loop->index))
            return true;
    return false;
}

static bool seek_matrices(const Expr *node, void *data)
{
    MatrixSearch *search = data;
    const Expr *const *args = node->args.items;
    if (node->kind == EXPR_REDUCE && !search->is_reduced) {
        search->is_reduced = true;
        expr_walk(args[0], seek_matrices, search);
        search->is_reduced = false;
        return false;
    }
    search->is_found |= search->is_reduced && node->kind == EXPR_OP && node->args.count == 2 &&
                        has_loop_to_itself(search->loops, args[0], args[1]) &&
                        has_loop_to_itself(search->loops, args[1], args[0]);
    return true;
}

// A glance, since finding the rounds takes longer than a start from the cache should.
static bool may_multiply_matrices(Job *job, const Kernel *kernel)
{
    Steps steps = {0};
    MatrixSearch search = {0};
    if (!steps_of_kernel(job, kernel, &steps))
        return false;
    list_each (step, &steps) {
        search.loops = &(*step)->loops;
        expr_walk((*step)->value, seek_matrices, &search);
    }
    return search.is_found;
}

// A core's register tiles take 1.3 to 2 times as many terms as its stationary design, on Zen 5.
bool rounds_may_beat(Job *job, const PartPlan *part, const Target *target)
{
    return !part->mapping_plan ||
           (part->mapping == MAPPING_stationary && target->max_block_threads == 1 &&
            may_multiply_matrices(job, part->part.kernel));
}

bool rounds_are_large(Job *job, const Rounds *rounds, const Plan *whole, const Setting *setting)
{
    list_each (stretch, &rounds->stretches) {
        const PartPlan *rival = &whole->parts.items[stretch->origin];
        if (!rounds_may_beat(job, rival, setting->target))
            continue;
        list_each (part, &stretch->parts.parts) {
            bool is_product = part->contraction && product_is_matrix(part->contraction);
            if ((is_product || !rival->mapping_plan) && is_large(job, stretch, part, setting))
                return true;
        }
    }
    return false;
}

bool rounds_are_mapped(Job *job, const Plan *plan, const Setting *setting)
{
    list_each (part, &plan->parts)
        if (!part->mapping_plan && is_large(job, part->stretch, &part->part, setting))
            return false;
    return true;
}
