// Walks a kernel in its order of evaluation, and notes each site with its guard.

#include "analysis/site.h"

enum {
    // Inlined functions share subtrees, which can be reached under very many conditions.
    MAX_VISITS = 2 * 1000 * 1000,
    // With so few equations, a proof for each pair is quicker than finding their boxes.
    FEW_WRITES = 6,
};

typedef struct {
    Form *guard;
    Loops loops;
    bool is_target;
} Scope;

typedef struct {
    Job *job;
    Forms *forms;
    Sites *sites;
    ModelStatement *statement;
    Map visited;
    int visit_count;
} Walker;

static Scope assuming(Walker *w, Scope scope, Form *condition)
{
    scope.guard = form_and(w->forms, scope.guard, condition);
    return scope;
}

static Scope inside(Walker *w, Scope scope, const Loop *loop)
{
    scope.loops.capacity = scope.loops.count; // the outer scope keeps its list
    list_push(w->job, &scope.loops, *loop);
    Form *begin = form_of(w->forms, loop->begin), *end = form_of(w->forms, loop->end);
    return assuming(w, scope,
                    form_within(w->forms, begin, form_of_var(w->forms, loop->index), end));
}

void sites_add(Sites *sites, Site *site)
{
    Job *job = sites->forms->job;
    list_push(job, &sites->all, site);
    if (!site->is_write)
        return;
    SiteList *writes = map_get(&sites->writes, site->expr->tensor);
    if (!writes) {
        writes = job_array(job, SiteList, 1);
        map_put(job, &sites->writes, site->expr->tensor, writes);
    }
    list_push(job, writes, site);
}

static Site *add_site(Walker *w, const Expr *expr, Scope scope)
{
    Site *site =
        job_make(w->job, Site, .expr = expr, .statement = w->statement, .reductions = scope.loops,
                 .guard = scope.guard, .is_write = scope.is_target);
    sites_add(w->sites, site);
    return site;
}

static void add_access(Walker *w, const Expr *expr, Scope scope)
{
    Forms *forms = w->forms;
    Site *site = add_site(w, expr, scope);
    for (int i = 0; i < expr->args.count; i++)
        site->subscripts[i] = form_of(forms, expr->args.items[i]);
    if (expr->is_view) {
        Form **along = &site->subscripts[expr->view_dimension];
        site->lane = form_new_index(forms, "lane");
        *along = form_add(forms, *along, site->lane);
        Form *first = form_number(forms, 0), *end = form_number(forms, expr->type.lanes);
        site->guard = form_and(forms, site->guard, form_within(forms, first, site->lane, end));
    }
}

static bool is_first_visit(Walker *w, const Expr *expr, Scope scope)
{
    const void *key[] = {expr, scope.guard, w->statement};
    if (map_get_bytes(&w->visited, key, sizeof key))
        return false;
    if (++w->visit_count > MAX_VISITS)
        pool_give_up(w->forms->pool);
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
        Form *condition = form_of(w->forms, args[0]);
        walk_expr(w, args[1], assuming(w, scope, condition));
        walk_expr(w, args[2], assuming(w, scope, form_not(w->forms, condition)));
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
static Form *walk_equation(Walker *w, const Stmt *stmt, Scope scope)
{
    if (stmt->condition) {
        walk_expr(w, stmt->condition, scope);
        scope = assuming(w, scope, form_of(w->forms, stmt->condition));
    }
    list_each (subscript, &stmt->target->args)
        walk_expr(w, *subscript, scope);
    walk_expr(w, stmt->value, scope);

    scope.is_target = true;
    add_access(w, stmt->target, scope);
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
            form_of_var(w->forms, stmt->var); // now, so that a chain of lets is never descended
            break;
        case STMT_EQUATION:
            list_last(&w->sites->statements).active = walk_equation(w, stmt, own);
            break;
        }
    }
}

static bool is_bare_scalar(const Form *extent)
{
    return form_is(extent, FORM_VAR);
}

// The facts about single sizes and scalars are not repeated here.
static Form *find_assumption(Forms *forms, const Kernel *kernel)
{
    Form *all = form_truth(forms, true), *zero = form_number(forms, 0);
    list_each (size, &kernel->sizes)
        all = form_and(forms, all, form_at_most(forms, zero, form_of_var(forms, *size)));
    list_each (parameter, &kernel->parameters) {
        const Tensor *tensor = parameter->tensor;
        for (int i = 0; tensor && i < tensor->rank; i++) {
            Form *extent = form_of(forms, tensor->shape[i]);
            bool is_size =
                is_bare_scalar(extent) && ((const Var *)extent->head.subject)->kind == VAR_SIZE;
            if (!is_size && (tensor->role == TENSOR_INPUT || is_bare_scalar(extent)))
                all = form_and(forms, all, form_at_most(forms, zero, extent));
        }
    }
    list_each (requirement, &kernel->requirements)
        all = form_and(forms, all, form_of(forms, *requirement));
    return all;
}

Sites *sites_collect(Pool *pool, const Kernel *kernel)
{
    Forms *forms = forms_new(pool);
    Sites *sites = job_make(pool->job, Sites, .forms = forms, .kernel = kernel);
    sites->assumption = find_assumption(forms, kernel);
    Walker walker = {.job = pool->job, .forms = forms, .sites = sites};
    walk_body(&walker, &kernel->body, (Scope){.guard = form_truth(forms, true)}, NULL);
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
    return formula_truth(sites->forms, form_and(sites->forms, sites->assumption, site->guard));
}

static const Bounds *box_of(Forms *forms, Site *site)
{
    if (site->box)
        return site->box;
    int rank = site->expr->tensor->rank;
    Bounds *box = job_array(forms->job, Bounds, (size_t)rank);
    isl_set *guard = formula_truth(forms, site->guard);
    for (int i = 0; i < rank; i++) {
        Form *subscript = site->subscripts[i];
        box[i] = (Bounds){-((Wide)1 << 100), (Wide)1 << 100};
        if (form_is(subscript, FORM_CONSTANT)) {
            box[i].low = box[i].high = subscript->head.number;
            continue;
        }
        formula_bound(forms, guard, subscript, BOUND_LOW, &box[i].low);
        formula_bound(forms, guard, subscript, BOUND_HIGH, &box[i].high);
    }
    return site->box = box;
}

bool sites_may_overlap(Sites *sites, Site *a, Site *b)
{
    const Tensor *tensor = a->expr->tensor;
    if (sites_writing(sites, tensor)->count <= FEW_WRITES)
        return true;
    const Bounds *first = box_of(sites->forms, a), *second = box_of(sites->forms, b);
    for (int i = 0; i < tensor->rank; i++)
        if (first[i].high < second[i].low || second[i].high < first[i].low)
            return false;
    return true;
}

FormList site_indices(Forms *forms, const Site *site)
{
    FormList indices = {0};
    list_each (loop, &site->statement->loops)
        list_push(forms->job, &indices, form_of_var(forms, loop->index));
    list_each (loop, &site->reductions)
        list_push(forms->job, &indices, form_of_var(forms, loop->index));
    return indices;
}
