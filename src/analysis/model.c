// Builds the polyhedral model from the sites: indices become dimensions, and the symbols that
// cannot be parameters are projected out.

#include "analysis/model.h"

#include "analysis/site.h"
#include "lang/expr.h"

// Facts only tighten an approximation, so they are dropped when they would cost too much.
enum { MAX_FACTS = 32, MAX_APPROXIMATE_PIECES = 16 };

static bool is_index(const Term *symbol)
{
    return term_is(symbol, TERM_VAR) && symbol->indices.count;
}

static bool is_parameter(const Term *symbol)
{
    return term_is_integer(symbol) && !symbol->indices.count && !symbol->is_data &&
           (symbol->origin || term_is(symbol, TERM_VAR)) && symbol->head.type.scalar != SCALAR_U64;
}

static TermList unknowns_of(Terms *terms, isl_set *set)
{
    TermList symbols = {0}, unknowns = {0};
    formula_add_symbols(terms, set, &symbols);
    list_each (symbol, &symbols)
        if (!is_index(*symbol) && !is_parameter(*symbol))
            list_push(terms->job, &unknowns, *symbol);
    return unknowns;
}

// Leaves only indices and parameters.
static isl_set *approximate(Terms *terms, isl_set *set, bool *is_exact)
{
    TermList unknowns = unknowns_of(terms, set);
    *is_exact = !unknowns.count;
    if (*is_exact)
        return set;
    for (int i = 0; i < unknowns.count && i < MAX_FACTS; i++) {
        isl_set *tighter = formula_and(terms, set, formula_facts(terms, unknowns.items[i]));
        if (formula_piece_count(terms, tighter) <= MAX_APPROXIMATE_PIECES)
            set = tighter;
        unknowns = unknowns_of(terms, set);
    }
    return formula_exists(terms, set, &unknowns);
}

static TermList indices_of(Terms *terms, const ModelStatement *statement)
{
    return site_indices(terms, &(Site){.statement = (ModelStatement *)statement});
}

// statement[indices]
static isl_multi_id *tuple_of(Terms *terms, const ModelStatement *statement,
                              const TermList *indices)
{
    Pool *pool = terms->pool;
    const char *name = job_format(terms->job, "S%d", statement->number);
    isl_space *space =
        isl_space_set_tuple_id(isl_space_set_alloc(pool->ctx, 0, indices->count), isl_dim_set,
                               isl_id_alloc(pool->ctx, name, (void *)statement));
    pool_keep(pool, space);
    isl_id **ids = job_array(terms->job, isl_id *, (size_t)indices->count);
    for (int i = 0; i < indices->count; i++)
        ids[i] = formula_id(terms, indices->items[i]);

    isl_id_list *list = isl_id_list_alloc(pool->ctx, indices->count);
    for (int i = 0; i < indices->count; i++)
        list = isl_id_list_add(list, isl_id_copy(ids[i]));
    return pool_keep(pool, isl_multi_id_from_id_list(isl_space_copy(space), list));
}

static isl_set *instances(Terms *terms, const ModelStatement *statement, isl_set *formula)
{
    TermList indices = indices_of(terms, statement);
    isl_multi_id *tuple = tuple_of(terms, statement, &indices);
    return pool_keep(terms->pool,
                     isl_set_unbind_params(isl_set_copy(formula), isl_multi_id_copy(tuple)));
}

static isl_map *relation(Terms *terms, const ModelStatement *statement, const TermList *indices,
                         isl_set *range)
{
    isl_multi_id *tuple = tuple_of(terms, statement, indices);
    return pool_keep(terms->pool, isl_set_unbind_params_insert_domain(isl_set_copy(range),
                                                                      isl_multi_id_copy(tuple)));
}

static isl_map *written_order(const Model *model, const ModelStatement *statement)
{
    isl_map *order = isl_map_from_domain(isl_set_universe(isl_set_get_space(statement->domain)));
    order = isl_map_add_dims(order, isl_dim_out, (unsigned)model->schedule_rank);
    for (int i = 0; i < model->schedule_rank; i++) {
        int depth = i / 2;
        if (i % 2 && depth < statement->loops.count) {
            order = isl_map_equate(order, isl_dim_in, depth, isl_dim_out, i);
            continue;
        }
        // A loop's bounds share its place, and must come before any of its iterations.
        bool is_place = i % 2 == 0 && depth <= statement->loops.count;
        bool is_after_bounds = i % 2 == 0 && depth < statement->loops.count;
        order = isl_map_fix_si(order, isl_dim_out, (unsigned)i,
                               is_place ? 2 * statement->path[depth] + is_after_bounds : 0);
    }
    return pool_keep(model->pool, order);
}

static void describe_statement(Model *model, const StatementSite *site)
{
    Terms *terms = model->sites->terms;
    ModelStatement *statement = site->statement;
    isl_set *domain = approximate(terms, formula_truth(terms, site->domain), &statement->is_exact);
    statement->active = statement->domain = instances(terms, statement, domain);
    if (site->active != site->domain) {
        isl_set *active = approximate(terms, formula_truth(terms, site->active), &(bool){false});
        statement->active = instances(terms, statement, formula_and(terms, active, domain));
    }
    statement->schedule = written_order(model, statement);
    list_push(terms->job, &model->statements, statement);
}

static void describe_access(Model *model, Site *site)
{
    Terms *terms = model->sites->terms;
    Pool *pool = model->pool;
    ModelStatement *statement = site->statement;
    const Tensor *tensor = site->expr->tensor;
    ModelAccess *access =
        job_make(pool->job, ModelAccess, .statement = statement, .expr = site->expr,
                 .is_write = site->is_write, .reductions = site->reductions);

    isl_set *elements =
        formula_tuple(terms, formula_truth(terms, site->guard), site->subscripts, tensor->rank);
    elements = approximate(terms, elements, &access->is_exact);
    if (site->lane)
        elements = formula_exists(terms, elements, &(TermList){.items = &site->lane, .count = 1});
    elements = pool_keep(
        pool, isl_set_set_tuple_id(isl_set_copy(elements),
                                   isl_id_alloc(pool->ctx, tensor->name, (void *)tensor)));

    TermList indices = site_indices(terms, site);
    access->relation = access->inner_relation = relation(terms, statement, &indices, elements);
    if (site->reductions.count) {
        isl_map *outer =
            isl_map_project_out(isl_map_copy(access->inner_relation), isl_dim_in,
                                (unsigned)statement->loops.count, (unsigned)site->reductions.count);
        access->relation = pool_keep(
            pool, isl_map_set_tuple_id(outer, isl_dim_in, isl_set_get_tuple_id(statement->domain)));
    }

    if (site->is_write)
        statement->write = access;
    else
        list_push(pool->job, &statement->reads, access);
    site->access = access;
}

static isl_set *find_context(Terms *terms, const Sites *sites)
{
    isl_set *context = formula_truth(terms, sites->assumption);
    list_each (parameter, &sites->kernel->parameters) {
        Term *scalar = parameter->scalar ? term_of_var(terms, parameter->scalar) : NULL;
        if (scalar && is_parameter(scalar))
            context = formula_and(terms, context, formula_facts(terms, scalar));
    }
    return approximate(terms, context, &(bool){false});
}

Model *model_new(Job *job, const Kernel *kernel)
{
    Pool *pool = pool_new(job, kernel->loc);
    Sites *sites = sites_collect(pool, kernel);
    Model *model = job_make(job, Model, .pool = pool, .kernel = kernel, .sites = sites);
    model->context = find_context(sites->terms, sites);
    list_each (site, &sites->statements)
        if (model->schedule_rank < 2 * site->statement->loops.count + 1)
            model->schedule_rank = 2 * site->statement->loops.count + 1;
    list_each (site, &sites->statements)
        describe_statement(model, site);
    list_each (site, &sites->all)
        if ((*site)->expr->kind == EXPR_ACCESS)
            describe_access(model, *site);
    pool_renew(pool);
    return model;
}

const ModelStatement *model_statement(const Model *model, const Stmt *stmt)
{
    return map_get(&model->sites->by_stmt, stmt);
}

int model_common_depth(const ModelStatement *a, const ModelStatement *b)
{
    int depth = 0;
    while (depth < a->loops.count && depth < b->loops.count && a->path[depth] == b->path[depth])
        depth++;
    return depth;
}

static void add_flow(const Model *model, Flows *flows, const ModelAccess *write,
                     const ModelAccess *read)
{
    bool is_exact = write->is_exact && read->is_exact;
    isl_map *pairs = isl_map_apply_range(isl_map_copy(write->relation),
                                         isl_map_reverse(isl_map_copy(read->relation)));
    if (!is_exact) // otherwise the proofs have shown that the write comes first
        pairs =
            isl_map_intersect(pairs, isl_map_lex_lt_map(isl_map_copy(write->statement->schedule),
                                                        isl_map_copy(read->statement->schedule)));
    pairs = pool_keep(model->pool, isl_map_coalesce(pairs));
    isl_map *possible = pool_keep(
        model->pool, isl_map_intersect_params(isl_map_copy(pairs), isl_set_copy(model->context)));
    if (!pool_test(model->pool, isl_map_is_empty(possible)))
        list_push(model->pool->job, flows, (Flow){write, read, pairs, is_exact});
}

Flows model_flows(const Model *model)
{
    Flows flows = {0};
    list_each (it, &model->sites->all) {
        Site *read = *it;
        if (!read->access || read->is_write)
            continue;
        list_each (write, sites_writing(model->sites, read->expr->tensor))
            if (sites_may_overlap(model->sites, *write, read))
                add_flow(model, &flows, (*write)->access, read->access);
    }
    return flows;
}

const Expr *model_parameter(const Model *model, isl_id *id)
{
    Job *job = model->pool->job;
    const Term *symbol = isl_id_get_user(id);
    const Expr *expr = term_is(symbol, TERM_VAR) ? expr_var(job, symbol->head.subject)
                                                 : expr_substitute(job, symbol->origin, &(Map){0});
    return expr_cast(job, SCALAR_INDEX, expr);
}

static bool is_exact_in(Terms *terms, const ModelStatement *statement, isl_set *formula)
{
    TermList symbols = {0}, indices = statement ? indices_of(terms, statement) : (TermList){0};
    formula_add_symbols(terms, formula, &symbols);
    list_each (symbol, &symbols)
        if (!is_parameter(*symbol) && !term_list_has(&indices, *symbol))
            return false;
    return true;
}

isl_pw_aff *model_value(const Model *model, const ModelStatement *statement, const Expr *expr)
{
    Terms *terms = model->sites->terms;
    Term *term = term_of(terms, expr);
    if (!term_is_integer(term))
        return NULL;
    isl_set *tuple = formula_tuple(terms, formula_truth(terms, term_truth(terms, true)), &term, 1);
    if (!is_exact_in(terms, statement, tuple))
        return NULL;
    if (!statement)
        return formula_value(terms, term);

    TermList indices = indices_of(terms, statement);
    isl_map *graph = relation(terms, statement, &indices, tuple);
    isl_pw_multi_aff *function =
        pool_keep(model->pool, isl_pw_multi_aff_from_map(isl_map_copy(graph)));
    return pool_keep(model->pool, isl_pw_multi_aff_get_pw_aff(function, 0));
}

isl_set *model_condition(const Model *model, const ModelStatement *statement, const Expr *expr)
{
    Terms *terms = model->sites->terms;
    Term *term = term_of(terms, expr);
    isl_set *truth = term_is_bool(term) ? formula_truth(terms, term) : NULL;
    if (!truth || !is_exact_in(terms, statement, truth))
        return NULL;
    return statement ? instances(terms, statement, truth) : truth;
}
