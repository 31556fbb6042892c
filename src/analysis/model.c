// Builds the polyhedral model from the sites: indices become dimensions, and the symbols that
// cannot be parameters are projected out.

#include "analysis/model.h"

#include "analysis/site.h"
#include "lang/expr.h"

// Facts only tighten an approximation, so they are dropped when they would cost too much.
enum { MAX_FACTS = 32, MAX_APPROXIMATE_PIECES = 16 };

static bool is_index(const Form *symbol)
{
    return form_is(symbol, FORM_VAR) && symbol->indices.count;
}

static bool is_parameter(const Form *symbol)
{
    return form_is_integer(symbol) && !symbol->indices.count && !symbol->is_data &&
           (symbol->origin || form_is(symbol, FORM_VAR)) && symbol->head.type.scalar != SCALAR_U64;
}

static FormList unknowns_of(Forms *forms, isl_set *set)
{
    FormList symbols = {0}, unknowns = {0};
    formula_add_symbols(forms, set, &symbols);
    list_each (symbol, &symbols)
        if (!is_index(*symbol) && !is_parameter(*symbol))
            list_push(forms->job, &unknowns, *symbol);
    return unknowns;
}

// Leaves only indices and parameters.
static isl_set *approximate(Forms *forms, isl_set *set, bool *is_exact)
{
    FormList unknowns = unknowns_of(forms, set);
    *is_exact = !unknowns.count;
    if (*is_exact)
        return set;
    for (int i = 0; i < unknowns.count && i < MAX_FACTS; i++) {
        isl_set *tighter = formula_and(forms, set, formula_facts(forms, unknowns.items[i]));
        if (formula_piece_count(forms, tighter) <= MAX_APPROXIMATE_PIECES)
            set = tighter;
        unknowns = unknowns_of(forms, set);
    }
    return formula_exists(forms, set, &unknowns);
}

static FormList indices_of(Forms *forms, const ModelStatement *statement)
{
    return site_indices(forms, &(Site){.statement = (ModelStatement *)statement});
}

// statement[indices]
static isl_multi_id *tuple_of(Forms *forms, const ModelStatement *statement,
                              const FormList *indices)
{
    Pool *pool = forms->pool;
    const char *name = job_format(forms->job, "S%d", statement->number);
    isl_space *space =
        isl_space_set_tuple_id(isl_space_set_alloc(pool->ctx, 0, indices->count), isl_dim_set,
                               isl_id_alloc(pool->ctx, name, (void *)statement));
    pool_keep(pool, space);
    isl_id **ids = job_array(forms->job, isl_id *, (size_t)indices->count);
    for (int i = 0; i < indices->count; i++)
        ids[i] = formula_id(forms, indices->items[i]);

    isl_id_list *list = isl_id_list_alloc(pool->ctx, indices->count);
    for (int i = 0; i < indices->count; i++)
        list = isl_id_list_add(list, isl_id_copy(ids[i]));
    return pool_keep(pool, isl_multi_id_from_id_list(isl_space_copy(space), list));
}

static isl_set *instances(Forms *forms, const ModelStatement *statement, isl_set *formula)
{
    FormList indices = indices_of(forms, statement);
    isl_multi_id *tuple = tuple_of(forms, statement, &indices);
    return pool_keep(forms->pool,
                     isl_set_unbind_params(isl_set_copy(formula), isl_multi_id_copy(tuple)));
}

static isl_map *relation(Forms *forms, const ModelStatement *statement, const FormList *indices,
                         isl_set *range)
{
    isl_multi_id *tuple = tuple_of(forms, statement, indices);
    return pool_keep(forms->pool, isl_set_unbind_params_insert_domain(isl_set_copy(range),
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
    Forms *forms = model->sites->forms;
    ModelStatement *statement = site->statement;
    isl_set *domain = approximate(forms, formula_truth(forms, site->domain), &statement->is_exact);
    statement->active = statement->domain = instances(forms, statement, domain);
    if (site->active != site->domain) {
        isl_set *active = approximate(forms, formula_truth(forms, site->active), &(bool){false});
        statement->active = instances(forms, statement, formula_and(forms, active, domain));
    }
    statement->schedule = written_order(model, statement);
    list_push(forms->job, &model->statements, statement);
}

static void describe_access(Model *model, Site *site)
{
    Forms *forms = model->sites->forms;
    Pool *pool = model->pool;
    ModelStatement *statement = site->statement;
    const Tensor *tensor = site->expr->tensor;
    ModelAccess *access =
        job_make(pool->job, ModelAccess, .statement = statement, .expr = site->expr,
                 .is_write = site->is_write, .reductions = site->reductions);

    isl_set *elements =
        formula_tuple(forms, formula_truth(forms, site->guard), site->subscripts, tensor->rank);
    elements = approximate(forms, elements, &access->is_exact);
    if (site->lane)
        elements = formula_exists(forms, elements, &(FormList){.items = &site->lane, .count = 1});
    elements = pool_keep(
        pool, isl_set_set_tuple_id(isl_set_copy(elements),
                                   isl_id_alloc(pool->ctx, tensor->name, (void *)tensor)));

    FormList indices = site_indices(forms, site);
    access->relation = access->inner_relation = relation(forms, statement, &indices, elements);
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

static isl_set *find_context(Forms *forms, const Sites *sites)
{
    isl_set *context = formula_truth(forms, sites->assumption);
    list_each (parameter, &sites->kernel->parameters) {
        Form *scalar = parameter->scalar ? form_of_var(forms, parameter->scalar) : NULL;
        if (scalar && is_parameter(scalar))
            context = formula_and(forms, context, formula_facts(forms, scalar));
    }
    return approximate(forms, context, &(bool){false});
}

Model *model_new(Job *job, const Kernel *kernel)
{
    Pool *pool = pool_new(job, kernel->loc);
    Sites *sites = sites_collect(pool, kernel);
    Model *model = job_make(job, Model, .pool = pool, .kernel = kernel, .sites = sites);
    model->context = find_context(sites->forms, sites);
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
    const Form *symbol = isl_id_get_user(id);
    const Expr *expr = form_is(symbol, FORM_VAR) ? expr_var(job, symbol->head.subject)
                                                 : expr_substitute(job, symbol->origin, &(Map){0});
    return expr_cast(job, SCALAR_INDEX, expr);
}

static bool is_exact_in(Forms *forms, const ModelStatement *statement, isl_set *formula)
{
    FormList symbols = {0}, indices = statement ? indices_of(forms, statement) : (FormList){0};
    formula_add_symbols(forms, formula, &symbols);
    list_each (symbol, &symbols)
        if (!is_parameter(*symbol) && !form_list_has(&indices, *symbol))
            return false;
    return true;
}

isl_pw_aff *model_value(const Model *model, const ModelStatement *statement, const Expr *expr)
{
    Forms *forms = model->sites->forms;
    Form *form = form_of(forms, expr);
    if (!form_is_integer(form))
        return NULL;
    isl_set *tuple = formula_tuple(forms, formula_truth(forms, form_truth(forms, true)), &form, 1);
    if (!is_exact_in(forms, statement, tuple))
        return NULL;
    if (!statement)
        return formula_value(forms, form);

    FormList indices = indices_of(forms, statement);
    isl_map *graph = relation(forms, statement, &indices, tuple);
    isl_pw_multi_aff *function =
        pool_keep(model->pool, isl_pw_multi_aff_from_map(isl_map_copy(graph)));
    return pool_keep(model->pool, isl_pw_multi_aff_get_pw_aff(function, 0));
}

isl_set *model_condition(const Model *model, const ModelStatement *statement, const Expr *expr)
{
    Forms *forms = model->sites->forms;
    Form *form = form_of(forms, expr);
    isl_set *truth = form_is_bool(form) ? formula_truth(forms, form) : NULL;
    if (!truth || !is_exact_in(forms, statement, truth))
        return NULL;
    return statement ? instances(forms, statement, truth) : truth;
}
