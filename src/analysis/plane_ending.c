// Reads the statements after a plane. What they take from it becomes sinks, which are gathered as
// the cells go by, so that the plane never has to be stored.

#include "analysis/plane_finder.h"

typedef struct {
    Finder *f;
    Exprs sources; // of each sink
    Loops loops;   // around the statement that is being read
} Ending;

typedef struct {
    const Finder *f;
    const Expr *read; // the first of a variable
    bool has_choice, has_reduction;
} Survey;

static bool survey_node(const Expr *node, void *data)
{
    Survey *survey = data;
    if (!survey->read && node->kind == EXPR_ACCESS && finder_variable(survey->f, node->tensor) >= 0)
        survey->read = node;
    survey->has_choice |= node->kind == EXPR_SELECT;
    survey->has_reduction |= node->kind == EXPR_REDUCE;
    return true;
}

static bool check_own_cell(const Expr *node, void *data)
{
    Finder *f = data;
    const Neighbour *neighbour = plane_neighbour(f->plane, node);
    f->has_failed |= neighbour && (neighbour->back[0] || neighbour->back[1]);
    return true;
}

// A term that is read in every iteration is proved to lie in the plane. One that is read under a
// condition may also count where it does not.
static bool describe_spans(const Finder *f, Sink *sink, const Region *region, bool is_always_read)
{
    static const int anywhere[2] = {0, 0};
    const Expr *zero = expr_index(f->job, 0), *one = expr_index(f->job, 1);
    for (int axis = 0; axis < 2; axis++) {
        Range span = sink->spans[axis] = region->spans[axis];
        const Expr *extent = f->plane->extents[axis];
        bool reaches_end = finder_is_at_least(f, span.end, extent, anywhere);
        bool stays_within = finder_is_at_least(f, extent, span.end, anywhere);
        if (!is_always_read && !(stays_within && finder_is_at_least(f, span.begin, zero, anywhere)))
            return false;
        sink->is_single[axis] = region->is_single[axis];
        sink->is_last[axis] = region->is_single[axis] && reaches_end && stays_within;
        sink->covers[axis] = reaches_end && finder_is_at_least(f, one, span.begin, anywhere);
    }
    return true;
}

static bool make_sink(Ending *e, const Expr *source, Sink *sink)
{
    Finder *f = e->f;
    list_each (loop, &e->loops)
        if (expr_uses_var(source, loop->index))
            return false;

    *sink = (Sink){.is_pick = source->kind == EXPR_ACCESS, .op = source->op};
    const Expr *term = sink->is_pick ? source : source->args.items[0];
    Survey survey = {.f = f};
    expr_walk(term, survey_node, &survey);
    Region region;
    if (!survey.read || survey.has_reduction || source->type.lanes > 1 ||
        !finder_locate(f, survey.read, &source->loops, &region) ||
        !describe_spans(f, sink, &region, sink->is_pick || !survey.has_choice))
        return false;

    sink->term = finder_at_cell(f, term, &region);
    expr_walk(sink->term, check_own_cell, f);
    sink->result = job_make(f->job, Var, .kind = VAR_INDEX, .name = "result", .type = source->type);
    return true;
}

static const Expr *replace_source(const Expr *node, void *data)
{
    Ending *e = data;
    Finder *f = e->f;
    if (node->kind != EXPR_ACCESS && node->kind != EXPR_REDUCE)
        return NULL;
    Survey survey = {.f = f};
    expr_walk(node, survey_node, &survey);
    if (!survey.read || (node->kind == EXPR_ACCESS && survey.read != node))
        return NULL;

    for (int i = 0; i < e->sources.count; i++)
        if (expr_equal(e->sources.items[i], node))
            return expr_var(f->job, f->plane->sinks.items[i].result);
    Sink sink;
    if (e->sources.count == MAX_PLANE_SINKS || !make_sink(e, node, &sink)) {
        f->has_failed = true;
        return node;
    }
    list_push(f->job, &e->sources, node);
    list_push(f->job, &f->plane->sinks, sink);
    return expr_var(f->job, sink.result);
}

static const Expr *read_expr(Ending *e, const Expr *expr)
{
    return expr ? expr_rewrite(e->f->job, finder_without_lets(e->f, expr), replace_source, e)
                : NULL;
}

static Stmts read_statements(Ending *e, const Stmts *statements, int first)
{
    Finder *f = e->f;
    Stmts read = {0};
    for (int i = first; i < statements->count && !f->has_failed; i++) {
        Stmt stmt = *statements->items[i];
        if (stmt.kind == STMT_LET)
            continue;
        if (stmt.kind == STMT_FOR) {
            stmt.loop.begin = read_expr(e, stmt.loop.begin);
            stmt.loop.end = read_expr(e, stmt.loop.end);
            f->has_failed |=
                finder_reads_defined(f, stmt.loop.begin) || finder_reads_defined(f, stmt.loop.end);
            list_push(f->job, &e->loops, stmt.loop);
            stmt.body = read_statements(e, &stmt.body, 0);
            e->loops.count--;
        } else {
            f->has_failed |= stmt.target->tensor->role != TENSOR_OUTPUT ||
                             finder_variable(f, stmt.target->tensor) >= 0;
            stmt.target = read_expr(e, stmt.target);
            stmt.value = read_expr(e, stmt.value);
            stmt.condition = read_expr(e, stmt.condition);
            f->has_failed |= finder_reads_defined(f, stmt.value) ||
                             (stmt.condition && finder_reads_defined(f, stmt.condition));
            list_each (subscript, &stmt.target->args)
                f->has_failed |= finder_reads_defined(f, *subscript);
        }
        list_push(f->job, &read, job_copy(f->job, &stmt, sizeof stmt));
    }
    return read;
}

Stmts finder_read_ending(Finder *f, const Stmts *statements, int first)
{
    return read_statements(&(Ending){.f = f}, statements, first);
}
