// Walks a kernel in its order of evaluation, and notes each site with its guard.

#include "analysis/site.h"

enum {
    // Inlined functions share subtrees, which can be reached under very many conditions.
    MAX_VISITS = 2 * 1000 * 1000,
    // With so few equations, a proof for each pair is quicker than finding their boxes.
    FEW_WRITES = 6,
};

typedef struct {
    Term *guard;
    Loops loops;
} Scope;

typedef struct {
    Job *job;
    Terms *terms;
    Sites *sites;
    ModelStatement *statement;
    Map visited;
    int visit_count;
} Walker;

static Scope assuming(Walker *w, Scope scope, Term *condition)
{
    scope.guard = term_and(w->terms, scope.guard, condition);
    return scope;
}

static Scope inside(Walker *w, Scope scope, const Loop *loop)
{
    scope.loops.capacity = scope.loops.count; // the outer scope keeps its list
    list_push(w->job, &scope.loops, *loop);
    Term *begin = term_of(w->terms, loop->begin), *end = term_of(w->terms, loop->end);
    return assuming(w, scope,
                    term_within(w->terms, begin, term_of_var(w->terms, loop->index), end));
}

static Site *add_site(Walker *w, const Expr *expr, Scope scope)
{
    Site *site = job_make(w->job, Site, .expr = expr, .statement = w->statement,
                          .reductions = scope.loops, .guard = scope.guard);
    list_push(w->job, &w->sites->all, site);
    return site;
}

static Site *add_access(Walker *w, const Expr *expr, Scope scope)
{
    Terms *terms = w->terms;
    Site *site = add_site(w, expr, scope);
    for (int i = 0; i < expr->args.count; i++)
        site->subscripts[i] = term_of(terms, expr->args.items[i]);
    if (expr->is_view) {
        Term **along = &site->subscripts[expr->view_dimension];
        site->lane = term_new_index(terms, "lane");
        *along = term_add(terms, *along, site->lane);
        Term *first = term_number(terms, 0), *end = term_number(terms, expr->type.lanes);
        site->guard = term_and(terms, site->guard, term_within(terms, first, site->lane, end));
    }
    return site;
}

static bool is_first_visit(Walker *w, const Expr *expr, Scope scope)
{
    const void *key[] = {expr, scope.guard, w->statement};
    if (map_get_bytes(&w->visited, key, sizeof key))
        return false;
    if (++w->visit_count > MAX_VISITS)
        pool_give_up(w->terms->pool);
    map_put_bytes(w->job, &w->visited, key, sizeof key, expr);
    return true;
}

static void walk_expr(Walker *w, const Expr *expr, Scope scope)
{
    if (expr->kind == EXPR_CONSTANT || expr->kind == EXPR_VAR || !is_first_visit(w, expr, scope))
        return;
    const Expr *const *args = expr->args.items;
    if (expr->kind == EXPR_SELECT && args[0]->type.lanes == 1) {
        walk_expr(w, args[0], scope);
        Term *condition = term_of(w->terms, args[0]);
        walk_expr(w, args[1], assuming(w, scope, condition));
        walk_expr(w, args[2], assuming(w, scope, term_not(w->terms, condition)));
        return;
    }

    list_each (loop, &expr->loops) {
        walk_expr(w, loop->begin, scope);
        walk_expr(w, loop->end, scope);
        scope = inside(w, scope, loop);
    }
    list_each (arg, &expr->args)
        walk_expr(w, *arg, scope);
    if (expr->kind == EXPR_ACCESS)
        add_access(w, expr, scope);
    else if (expr->kind == EXPR_LANE || expr->type.scalar == SCALAR_INDEX)
        add_site(w, expr, scope);
}

// Returns where the equation holds.
static Term *walk_equation(Walker *w, const Stmt *stmt, Scope scope)
{
    if (stmt->condition) {
        walk_expr(w, stmt->condition, scope);
        scope = assuming(w, scope, term_of(w->terms, stmt->condition));
    }
    list_each (subscript, &stmt->target->args)
        walk_expr(w, *subscript, scope);
    walk_expr(w, stmt->value, scope);

    Site *write = add_access(w, stmt->target, scope);
    write->is_write = true;
    SiteList *writes = map_get(&w->sites->writes, stmt->target->tensor);
    if (!writes) {
        writes = job_array(w->job, SiteList, 1);
        map_put(w->job, &w->sites->writes, stmt->target->tensor, writes);
    }
    list_push(w->job, writes, write);
    return scope.guard;
}

static void walk_body(Walker *w, const Stmts *body, Scope scope, const int *outer_path)
{
    int depth = scope.loops.count;
    for (int place = 0; place < body->count; place++) {
        const Stmt *stmt = body->items[place];
        int *path = job_array(w->job, int, (size_t)depth + 1);
        for (int i = 0; i <= depth; i++)
            path[i] = i < depth ? outer_path[i] : place;
        w->statement = job_make(w->job, ModelStatement, .stmt = stmt, .loops = scope.loops,
                                .path = path, .number = w->sites->statements.count);
        map_put(w->job, &w->sites->by_stmt, stmt, w->statement);
        list_push(w->job, &w->sites->statements,
                  (StatementSite){w->statement, scope.guard, scope.guard});

        Scope own = {.guard = scope.guard};
        switch (stmt->kind) {
        case STMT_FOR:
            walk_expr(w, stmt->loop.begin, own);
            walk_expr(w, stmt->loop.end, own);
            walk_body(w, &stmt->body, inside(w, scope, &stmt->loop), path);
            break;
        case STMT_LET:
            walk_expr(w, stmt->var->value, own);
            term_of_var(w->terms, stmt->var); // now, so that a chain of lets is never descended
            break;
        case STMT_EQUATION:
            list_last(&w->sites->statements).active = walk_equation(w, stmt, own);
            break;
        }
    }
}

static bool is_bare_scalar(const Term *extent)
{
    return term_is(extent, TERM_VAR);
}

// The facts about single sizes and scalars are not repeated here.
static Term *find_assumption(Terms *terms, const Kernel *kernel)
{
    Term *all = term_truth(terms, true), *zero = term_number(terms, 0);
    list_each (size, &kernel->sizes)
        all = term_and(terms, all, term_at_most(terms, zero, term_of_var(terms, *size)));
    list_each (parameter, &kernel->parameters) {
        const Tensor *tensor = parameter->tensor;
        for (int i = 0; tensor && i < tensor->rank; i++) {
            Term *extent = term_of(terms, tensor->shape[i]);
            bool is_size =
                is_bare_scalar(extent) && ((const Var *)extent->head.subject)->kind == VAR_SIZE;
            if (!is_size && (tensor->role == TENSOR_INPUT || is_bare_scalar(extent)))
                all = term_and(terms, all, term_at_most(terms, zero, extent));
        }
    }
    list_each (requirement, &kernel->requirements)
        all = term_and(terms, all, term_of(terms, *requirement));
    return all;
}

Sites *sites_collect(Pool *pool, const Kernel *kernel)
{
    Terms *terms = terms_new(pool);
    Sites *sites = job_make(pool->job, Sites, .terms = terms, .kernel = kernel);
    sites->assumption = find_assumption(terms, kernel);
    Walker walker = {.job = pool->job, .terms = terms, .sites = sites};
    walk_body(&walker, &kernel->body, (Scope){.guard = term_truth(terms, true)}, NULL);
    return sites;
}

const SiteList *sites_writing(const Sites *sites, const Tensor *tensor)
{
    static const SiteList none;
    const SiteList *writes = map_get(&sites->writes, tensor);
    return writes ? writes : &none;
}

isl_set *sites_reached(Sites *sites, const Site *site)
{
    return formula_truth(sites->terms, term_and(sites->terms, sites->assumption, site->guard));
}

static const Bounds *box_of(Terms *terms, Site *site)
{
    if (site->box)
        return site->box;
    int rank = site->expr->tensor->rank;
    Bounds *box = job_array(terms->job, Bounds, (size_t)rank);
    isl_set *guard = formula_truth(terms, site->guard);
    for (int i = 0; i < rank; i++) {
        Term *subscript = site->subscripts[i];
        box[i] = (Bounds){-((Wide)1 << 100), (Wide)1 << 100};
        if (term_is(subscript, TERM_CONSTANT)) {
            box[i].low = box[i].high = subscript->head.number;
            continue;
        }
        formula_bound(terms, guard, subscript, BOUND_LOW, &box[i].low);
        formula_bound(terms, guard, subscript, BOUND_HIGH, &box[i].high);
    }
    return site->box = box;
}

bool sites_may_overlap(Sites *sites, Site *a, Site *b)
{
    const Tensor *tensor = a->expr->tensor;
    if (sites_writing(sites, tensor)->count <= FEW_WRITES)
        return true;
    const Bounds *first = box_of(sites->terms, a), *second = box_of(sites->terms, b);
    for (int i = 0; i < tensor->rank; i++)
        if (first[i].high < second[i].low || second[i].high < first[i].low)
            return false;
    return true;
}

TermList site_indices(Terms *terms, const Site *site)
{
    TermList indices = {0};
    list_each (loop, &site->statement->loops)
        list_push(terms->job, &indices, term_of_var(terms, loop->index));
    list_each (loop, &site->reductions)
        list_push(terms->job, &indices, term_of_var(terms, loop->index));
    return indices;
}
