// Gives each loop of a tree its bounds, and each leaf the guard that they leave to be tested.
//
// A loop takes the constraints of the convex hull of what runs inside it. Bounds that isl can only
// approximate, such as `length[p]`, are called ragged: they join those of the hull wherever what
// they read is known, and are otherwise tested at the leaf.

#include <isl/constraint.h>

#include "analysis/nest_sets.h"
#include "lang/expr.h"

// What holds at a place in the tree.
typedef struct {
    isl_set *facts;    // convex
    LevelMask honored; // the written loops whose ragged bounds are those of a loop outside
    bool is_edge;      // in the copy of a body that serves partial tiles
    bool has_simd;
} Known;

static void tighten(Job *job, Op op, const Expr **bound, const Expr *other)
{
    *bound = index_extreme(job, op, *bound, other);
}

static isl_set *assume(NestModel *m, isl_set *facts, isl_set *more)
{
    return pool_keep(m->pool, isl_set_intersect_params(isl_set_copy(more), isl_set_copy(facts)));
}

static isl_set *parameters_of(NestModel *m, isl_set *set)
{
    return pool_keep(m->pool, isl_set_coalesce(isl_set_params(isl_set_copy(set))));
}

// { [the level at `position`] }, with the first `outer` levels as parameters.
static isl_set *values_at(NestModel *m, const NestNode *node, int outer, int position)
{
    isl_set *all = NULL;
    list_each (it, &node->steps) {
        const Step *step = *it;
        isl_set *some = isl_set_project_out(isl_set_copy(m->sets[step->number].active), isl_dim_set,
                                            position + 1, step->levels.count - position - 1);
        some = pool_keep(m->pool, isl_set_project_out(some, isl_dim_set, outer, position - outer));
        all = nest_unite(m, all, nest_name_levels(m, some, step->levels.items, outer));
    }
    return all;
}

static isl_set *hull_of(NestModel *m, isl_set *set)
{
    isl_basic_set *hull = isl_set_simple_hull(isl_set_remove_divs(isl_set_copy(set)));
    return pool_keep(m->pool, isl_set_from_basic_set(hull));
}

static void free_constraints(void *list)
{
    isl_constraint_list_free(list);
}

static void free_constraint(void *constraint)
{
    isl_constraint_free(constraint);
}

static const Expr *export_bound(NestModel *m, isl_constraint *constraint, bool is_lower)
{
    isl_aff *bound =
        isl_aff_project_domain_on_params(isl_constraint_get_bound(constraint, isl_dim_set, 0));
    bound = is_lower ? isl_aff_ceil(bound) : isl_aff_add_constant_si(isl_aff_floor(bound), 1);
    return export_value(m->exporter, pool_keep(m->pool, isl_pw_aff_from_aff(bound)), m->context);
}

// Sets the bounds that a convex set has, and returns its constraints on the outer levels alone.
static isl_set *take_bounds(NestModel *m, isl_set *hull, Level *level)
{
    isl_basic_set *convex = pool_keep(m->pool, isl_set_simple_hull(isl_set_copy(hull)));
    isl_constraint_list *list =
        pool_keep_any(m->pool, isl_basic_set_get_constraint_list(convex), free_constraints);
    for (int i = 0; i < pool_size(m->pool, isl_constraint_list_size(list)); i++) {
        isl_constraint *c =
            pool_keep_any(m->pool, isl_constraint_list_get_at(list, i), free_constraint);
        if (!pool_test(m->pool, isl_constraint_involves_dims(c, isl_dim_set, 0, 1)))
            continue;
        bool is_equality = pool_test(m->pool, isl_constraint_is_equality(c));
        bool is_lower = pool_test(m->pool, isl_constraint_is_lower_bound(c, isl_dim_set, 0));
        if (is_equality || is_lower)
            tighten(m->job, OP_MAX, &level->begin, export_bound(m, c, true));
        if (is_equality || !is_lower)
            tighten(m->job, OP_MIN, &level->end, export_bound(m, c, false));
    }
    isl_basic_set *outer = isl_basic_set_drop_constraints_involving_dims(isl_basic_set_copy(convex),
                                                                         isl_dim_set, 0, 1);
    return pool_keep(m->pool, isl_set_params(isl_set_from_basic_set(outer)));
}

static const Expr *ragged_test(Job *job, const Step *step, const StepSets *sets, int loop)
{
    const Loop *written = &step->fors.items[loop]->loop;
    const Expr *index = expr_var(job, written->index), *test = NULL;
    if (sets->ragged_begins & level_bit(loop))
        test = expr_binary(job, OP_GE, index, written->begin);
    if (sets->ragged_ends & level_bit(loop))
        test = guard_and(job, test, expr_binary(job, OP_LT, index, written->end));
    return test;
}

// Of the first `count` written loops, outermost first, so that each guards the next one's reads.
static const Expr *ragged_tests(NestModel *m, const Step *step, int count, LevelMask honored)
{
    const Expr *tests = NULL;
    for (int loop = 0; loop < count; loop++)
        if (!(honored & level_bit(loop)))
            tests =
                guard_and(m->job, tests, ragged_test(m->job, step, &m->sets[step->number], loop));
    return tests;
}

static bool find_computed_read(const Expr *node, void *found)
{
    *(bool *)found |= node->kind == EXPR_ACCESS && node->tensor->role != TENSOR_INPUT;
    return true;
}

// An expression of written indices, in terms of the levels outside `position`. NULL if it cannot be
// evaluated there: the host reads no tensor, and only a thread reads what the kernel computes.
static const Expr *available(NestModel *m, NestNode *node, int position, const Expr *expr)
{
    const Step *step = node->steps.items[0];
    bool reads_computed = false;
    expr_walk(expr, find_computed_read, &reads_computed);
    if ((reads_computed && !nest_enclosing(node->parent, NEST_REGION)) ||
        (expr_reads_tensor(expr, NULL) && !nest_enclosing(node->parent, NEST_LAUNCH)))
        return NULL;
    Map indices = {0};
    for (int loop = 0; loop < step->fors.count; loop++) {
        const Var *index = step->fors.items[loop]->loop.index;
        if (m->sets[step->number].mapped & level_bit(loop) && expr_uses_var(expr, index))
            return NULL;
        map_put(m->job, &indices, index, step->indices.items[loop]);
    }
    expr = expr_substitute(m->job, expr, &indices);
    for (int i = position; i < step->levels.count; i++)
        if (expr_uses_var(expr, step->levels.items[i].axis->var))
            return NULL;
    return expr;
}

// Narrows the outermost piece of a ragged loop. Returns whether it did, and then sets the level's
// guard to the ragged bounds further out.
static bool take_ragged_bounds(NestModel *m, NestNode *node, int outer, Level *level, Known *known)
{
    Job *job = m->job;
    const Step *step = node->steps.items[0];
    const StepSets *sets = &m->sets[step->number];
    int loop = 0;
    while (loop < step->fors.count && step->fors.items[loop]->loop.index != level->axis->source)
        loop++;
    if (loop == step->fors.count || level->axis->is_inner ||
        !((sets->ragged_begins | sets->ragged_ends) & level_bit(loop)))
        return false;

    const Loop *written = &step->fors.items[loop]->loop;
    const Expr *begin = available(m, node, outer, written->begin);
    const Expr *end = available(m, node, outer, written->end);
    const Expr *tests = ragged_tests(m, step, loop, known->honored);
    const Expr *guard = tests ? available(m, node, outer, tests) : NULL;
    if (!begin || !end || (tests && (!guard || node->kind == NEST_LAUNCH)))
        return false;
    const Expr *weight = expr_index(job, level->axis->weight);
    if (sets->ragged_begins & level_bit(loop) || !level->begin)
        tighten(job, OP_MAX, &level->begin, expr_binary(job, OP_DIV, begin, weight));
    if (sets->ragged_ends & level_bit(loop) || !level->end)
        tighten(job, OP_MIN, &level->end,
                expr_binary(job, OP_DIV, index_plus(job, end, level->axis->weight - 1), weight));
    level->guard = guard;
    if (level->axis == step->roots.items[loop])
        known->honored |= level_bit(loop);
    return true;
}

static bool is_spelled_out(const Level *level)
{
    return level->mark == MARK_UNROLL || level->mark == MARK_VECTOR;
}

static bool takes_constant_bounds(const Level *level)
{
    return is_spelled_out(level) || (level->threads && level->threads == level->axis->extent);
}

static isl_set *take_constant_bounds(NestModel *m, Level *level)
{
    const NestAxis *axis = level->axis;
    level->begin = expr_index(m->job, axis->first);
    level->end = expr_index(m->job, axis->first + axis->extent);
    isl_ctx *ctx = m->pool->ctx;
    isl_set *range = isl_set_universe(isl_space_set_alloc(ctx, 0, 1));
    range = isl_set_lower_bound_val(range, isl_dim_set, 0, isl_val_int_from_si(ctx, axis->first));
    range = isl_set_upper_bound_val(range, isl_dim_set, 0,
                                    isl_val_int_from_si(ctx, axis->first + axis->extent - 1));
    return pool_keep(m->pool, range);
}

static void take_exact_bounds(NestModel *m, isl_set *values, Level *level, const Known *known)
{
    if (!pool_test(m->pool, isl_set_is_bounded(values))) {
        diag_error(m->job, level->loc.source ? level->loc : level->axis->var->loc, "unbounded-loop",
                   "loop '%s' has no bounds that are known where it would run",
                   level->axis->var->name);
        diag_help(m->job, "keep it inside the loops that its bounds depend on, and off the blocks");
        job_abandon(m->job, STATUS_BAD_SPEC);
    }
    Span span = export_span(m->exporter, values, 0, known->facts);
    level->begin = level->begin ? level->begin : span.begin;
    level->end = level->end ? level->end : span.end;
}

void nest_find_widest(NestModel *m, NestNode *node)
{
    for (int i = 0; i < node->levels.count; i++) {
        Level *level = &node->levels.items[i];
        isl_set *values = values_at(m, node, 0, node->depth + i);
        values = pool_keep(m->pool, isl_set_remove_divs(isl_set_copy(values)));
        // A thread counts from the constant bound, whether or not that iteration runs.
        isl_set *firsts = values;
        if (level->axis->extent)
            firsts = take_constant_bounds(m, &(Level){.axis = level->axis});
        isl_set *spans = isl_set_sum(
            isl_set_copy(values),
            isl_set_neg(isl_set_align_params(isl_set_copy(firsts), isl_set_get_space(values))));
        isl_pw_aff *widest = nest_longest_run(m, pool_keep(m->pool, spans));
        level->widest = widest ? export_value(m->exporter, widest, m->context) : NULL;
    }
}

// False if nothing runs there.
static bool bound_level(NestModel *m, NestNode *node, int position, Level *level, Known *known)
{
    // The blocks of a launch are a box, whose sides the host works out without a guard.
    bool is_grid = node->kind == NEST_LAUNCH;
    int outer = is_grid ? node->depth : position;
    isl_set *values = values_at(m, node, outer, position);
    if (nest_is_empty(m, assume(m, known->facts, values)))
        return false;
    isl_set *hull = hull_of(m, values);
    isl_set *news = hull_of(
        m, pool_keep(m->pool, isl_set_gist_params(isl_set_copy(hull), isl_set_copy(known->facts))));
    isl_set *entry = take_bounds(m, news, level);
    if (is_grid)
        news = pool_keep(m->pool, isl_set_drop_constraints_not_involving_dims(isl_set_copy(news),
                                                                              isl_dim_set, 0, 1));
    const Expr *guard = is_grid ? NULL : export_condition(m->exporter, entry, known->facts);
    if (takes_constant_bounds(level)) {
        news = assume(m, entry, take_constant_bounds(m, level));
    } else if (take_ragged_bounds(m, node, outer, level, known) || !level->begin || !level->end) {
        // These bounds mean something only where the loop has iterations.
        if (!level->begin || !level->end)
            take_exact_bounds(m, values, level, known);
        if (!is_grid)
            guard = export_condition(m->exporter, parameters_of(m, values), known->facts);
    }
    level->guard = guard_and(m->job, guard, level->guard);
    known->facts = assume(m, known->facts, parameters_of(m, nest_name_levels(m, news, level, 1)));
    return true;
}

// Whether a level is unrolled, and so are all pieces of its loop from `depth` on.
static bool closes_tile(const Step *step, int depth, const Level *level)
{
    for (int i = depth; i < step->levels.count; i++) {
        const Level *other = &step->levels.items[i];
        if (other->axis->source == level->axis->source && !is_spelled_out(other))
            return false;
    }
    return is_spelled_out(level);
}

// Where, by the first `depth` levels, a step's unrolled loops need no guard. NULL if it has none.
static isl_set *whole_tiles(NestModel *m, const Step *step, int depth)
{
    LevelMask closing = 0;
    for (int i = depth; i < step->levels.count; i++)
        closing |= closes_tile(step, depth, &step->levels.items[i]) ? level_bit(i) : 0;
    if (!closing)
        return NULL;
    isl_set *domain = m->sets[step->number].domain, *tiles = isl_set_copy(domain);
    for (int i = depth; i < step->levels.count; i++) {
        const NestAxis *axis = step->levels.items[i].axis;
        if (!(closing & level_bit(i)))
            continue;
        tiles = isl_set_eliminate(tiles, isl_dim_set, i, 1);
        tiles = isl_set_lower_bound_si(tiles, isl_dim_set, i, (int)axis->first);
        tiles =
            isl_set_upper_bound_si(tiles, isl_dim_set, i, (int)(axis->first + axis->extent - 1));
    }
    int inner = step->levels.count - depth;
    isl_set *partial = isl_set_project_out(isl_set_subtract(tiles, isl_set_copy(domain)),
                                           isl_dim_set, depth, inner);
    isl_set *whole = isl_set_subtract(
        isl_set_project_out(isl_set_copy(domain), isl_dim_set, depth, inner), partial);
    whole = pool_keep(m->pool, isl_set_coalesce(whole));
    return parameters_of(m, nest_name_levels(m, whole, step->levels.items, depth));
}

// NULL if nothing is gained by setting whole tiles apart here.
static isl_set *find_whole(NestModel *m, NestNode *node, const Known *known)
{
    if (known->is_edge || !nest_enclosing(node, NEST_REGION))
        return NULL;
    isl_set *all = known->facts;
    list_each (step, &node->steps) {
        isl_set *whole = whole_tiles(m, *step, nest_inner_depth(node));
        whole = whole ? parameters_of(m, assume(m, all, whole)) : NULL;
        if (whole && !nest_is_empty(m, whole) &&
            pool_test(m->pool, isl_set_is_subset(hull_of(m, whole), whole)))
            all = hull_of(m, whole);
    }
    return pool_test(m->pool, isl_set_is_subset(known->facts, all)) ? NULL : all;
}

static bool are_alike(const Expr *a, const Expr *b)
{
    return a && b ? expr_equal(a, b) : a == b;
}

// Steps of one written body share their lets, if they run under the same guards.
static bool join_leaves(Job *job, NestNode *leaf, const NestNode *next)
{
    if (leaf->kind != NEST_LEAF || next->kind != NEST_LEAF)
        return false;
    const Step *a = leaf->steps.items[0], *b = next->steps.items[0];
    if (a->fors.count != b->fors.count || !are_alike(leaf->guard, next->guard) ||
        !are_alike(leaf->ragged, next->ragged))
        return false;
    for (int i = 0; i < a->fors.count; i++)
        if (a->fors.items[i] != b->fors.items[i] ||
            !expr_equal(a->indices.items[i], b->indices.items[i]))
            return false;
    list_push(job, &leaf->steps, next->steps.items[0]);
    return true;
}

static NestNode *bound_node(NestModel *m, NestNode *node, Known known);

static NestNodes bound_body(NestModel *m, const NestNodes *body, Known known)
{
    NestNodes bounded = {0};
    list_each (child, body) {
        NestNode *next = bound_node(m, *child, known);
        if (next && !(bounded.count && join_leaves(m->job, list_last(&bounded), next)))
            list_push(m->job, &bounded, next);
    }
    return bounded;
}

static NestNode *bound_leaf(NestModel *m, NestNode *leaf, const Known *known)
{
    const Step *step = leaf->steps.items[0];
    isl_set *domain = parameters_of(m, nest_name_levels(m, m->sets[step->number].domain,
                                                        step->levels.items, step->levels.count));
    leaf->steps.capacity = leaf->steps.count; // the original keeps its list
    leaf->guard = export_condition(m->exporter, domain, known->facts);
    leaf->ragged = ragged_tests(m, step, step->fors.count, known->honored);
    return leaf;
}

static NestNode *bound_node(NestModel *m, NestNode *node, Known known)
{
    pool_renew(m->pool);
    NestNode *copy = job_copy(m->job, node, sizeof *node);
    if (node->kind == NEST_LEAF)
        return bound_leaf(m, copy, &known);
    copy->levels = (Levels){0};
    for (int i = 0; i < node->levels.count; i++) {
        Level level = node->levels.items[i];
        // A CPU's partial tiles are plain loops, which vectorise at any length. A GPU's keep their
        // constant indices, without which nothing stays in registers.
        if (known.is_edge && known.has_simd && is_spelled_out(&level))
            level.mark = MARK_NONE;
        if (!bound_level(m, node, node->depth + i, &level, &known))
            return NULL;
        list_push(m->job, &copy->levels, level);
    }
    isl_set *whole = find_whole(m, node, &known);
    if (whole) {
        Known edge = known;
        edge.is_edge = true;
        copy->edge_body = bound_body(m, &node->body, edge);
        copy->is_whole = export_condition(m->exporter, whole, known.facts);
        known.facts = whole;
    }
    copy->body = bound_body(m, &node->body, known);
    return copy;
}

const NestNode *nest_bound(NestModel *m, const NestNode *root, const Target *target)
{
    return bound_node(m, (NestNode *)root,
                      (Known){.facts = m->context, .has_simd = target->has_simd});
}
