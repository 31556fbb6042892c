// From isl's sets and functions back to typed expressions, by way of its syntax trees.

#include "analysis/export.h"

#include <isl/ast.h>
#include <isl/ast_build.h>

#include "lang/expr.h"

struct Exporter {
    Job *job;
    Pool *pool;
    const Model *model;
    Map ids;  // Var to isl_id
    Map vars; // and back
};

Exporter *exporter_new(const Model *model)
{
    Pool *pool = model->pool;
    return job_make(pool->job, Exporter, .job = pool->job, .pool = pool, .model = model);
}

isl_id *exporter_id(Exporter *e, const Var *var)
{
    isl_id *id = map_get(&e->ids, var);
    if (!id) {
        id = pool_keep(e->pool, isl_id_alloc(e->pool->ctx, var->name, (void *)var));
        map_put(e->job, &e->ids, var, id);
        map_put(e->job, &e->vars, id, var);
    }
    return id;
}

static void free_syntax(void *syntax)
{
    isl_ast_expr_free(syntax);
}

static const Expr *convert(Exporter *e, isl_ast_expr *syntax);

static const Expr *convert_number(Exporter *e, isl_ast_expr *syntax)
{
    isl_val *number = pool_keep(e->pool, isl_ast_expr_int_get_val(syntax));
    if (isl_val_cmp_si(number, INT64_MAX) > 0 || isl_val_cmp_si(number, -INT64_MAX) < 0)
        pool_give_up(e->pool);
    return expr_index(e->job, isl_val_get_num_si(number));
}

// isl writes the constants true and false as numbers.
static const Expr *as_condition(Job *job, const Expr *expr)
{
    return expr_cast(job, SCALAR_BOOL, expr);
}

static const Expr *combine(Job *job, enum isl_ast_expr_op_type type, const Expr *a, const Expr *b)
{
    switch (type) {
    case isl_ast_expr_op_and:
    case isl_ast_expr_op_and_then:
        return expr_binary(job, OP_AND, as_condition(job, a), as_condition(job, b));
    case isl_ast_expr_op_or:
    case isl_ast_expr_op_or_else:
        return expr_binary(job, OP_OR, as_condition(job, a), as_condition(job, b));
    case isl_ast_expr_op_max: return expr_binary(job, OP_MAX, a, b);
    case isl_ast_expr_op_min: return expr_binary(job, OP_MIN, a, b);
    case isl_ast_expr_op_add: return expr_binary(job, OP_ADD, a, b);
    case isl_ast_expr_op_sub: return expr_binary(job, OP_SUB, a, b);
    case isl_ast_expr_op_mul: return expr_binary(job, OP_MUL, a, b);
    case isl_ast_expr_op_div:
    case isl_ast_expr_op_fdiv_q:
    case isl_ast_expr_op_pdiv_q: return expr_binary(job, OP_DIV, a, b);
    case isl_ast_expr_op_pdiv_r:
    case isl_ast_expr_op_zdiv_r: return expr_binary(job, OP_MOD, a, b); // compared with 0 alone
    case isl_ast_expr_op_eq: return expr_binary(job, OP_EQ, a, b);
    case isl_ast_expr_op_le: return expr_binary(job, OP_LE, a, b);
    case isl_ast_expr_op_lt: return expr_binary(job, OP_LT, a, b);
    case isl_ast_expr_op_ge: return expr_binary(job, OP_GE, a, b);
    case isl_ast_expr_op_gt: return expr_binary(job, OP_GT, a, b);
    default: diag_bug(job, "isl wrote an operation that is not arithmetic");
    }
}

static const Expr *convert_operation(Exporter *e, isl_ast_expr *syntax)
{
    enum isl_ast_expr_op_type type = isl_ast_expr_op_get_type(syntax);
    int count = pool_size(e->pool, isl_ast_expr_op_get_n_arg(syntax));
    const Expr *result = convert(e, isl_ast_expr_op_get_arg(syntax, 0));
    if (type == isl_ast_expr_op_minus)
        return expr_unary(e->job, OP_NEG, result);
    if (type == isl_ast_expr_op_cond || type == isl_ast_expr_op_select) {
        const Expr *then = convert(e, isl_ast_expr_op_get_arg(syntax, 1));
        const Expr *otherwise = convert(e, isl_ast_expr_op_get_arg(syntax, 2));
        return expr_select(e->job, as_condition(e->job, result), then, otherwise);
    }
    for (int i = 1; i < count; i++)
        result = combine(e->job, type, result, convert(e, isl_ast_expr_op_get_arg(syntax, i)));
    return result;
}

// Takes `syntax`.
static const Expr *convert(Exporter *e, isl_ast_expr *syntax)
{
    pool_keep_any(e->pool, syntax, free_syntax);
    switch (isl_ast_expr_get_type(syntax)) {
    case isl_ast_expr_int: return convert_number(e, syntax);
    case isl_ast_expr_id: {
        isl_id *id = pool_keep(e->pool, isl_ast_expr_id_get_id(syntax));
        const Var *var = map_get(&e->vars, id);
        return var ? expr_var(e->job, var) : model_parameter(e->model, id);
    }
    default: return convert_operation(e, syntax);
    }
}

// isl's builder wants every parameter in its context. It does not take `space`.
static isl_ast_build *build_within(isl_set *context, isl_space *space)
{
    return isl_ast_build_from_context(isl_set_align_params(isl_set_copy(context), space));
}

const Expr *export_value(Exporter *e, isl_pw_aff *value, isl_set *context)
{
    isl_pw_aff *used = isl_pw_aff_intersect_params(isl_pw_aff_copy(value), isl_set_copy(context));
    used = pool_keep(e->pool, isl_pw_aff_coalesce(used));
    if (pool_test(e->pool,
                  isl_set_is_empty(pool_keep(e->pool, isl_pw_aff_domain(isl_pw_aff_copy(used))))))
        return expr_index(e->job, 0);
    isl_ast_build *build = build_within(context, isl_pw_aff_get_domain_space(used));
    isl_pw_aff *simple = isl_pw_aff_gist_params(isl_pw_aff_copy(value), isl_set_copy(context));
    isl_ast_expr *syntax = isl_ast_build_expr_from_pw_aff(build, isl_pw_aff_coalesce(simple));
    isl_ast_build_free(build);
    return convert(e, syntax);
}

const Expr *export_condition(Exporter *e, isl_set *condition, isl_set *context)
{
    if (pool_test(e->pool, isl_set_is_subset(context, condition)))
        return NULL;
    isl_set *simple =
        isl_set_gist_params(isl_set_compute_divs(isl_set_copy(condition)), isl_set_copy(context));
    simple = pool_keep(e->pool, isl_set_coalesce(simple));
    isl_ast_build *build = build_within(context, isl_set_get_space(simple));
    isl_ast_expr *syntax = isl_ast_build_expr_from_set(build, isl_set_copy(simple));
    isl_ast_build_free(build);
    return as_condition(e->job, convert(e, syntax));
}

Span export_span(Exporter *e, isl_set *set, int dimension, isl_set *context)
{
    isl_pw_aff *low = pool_keep(e->pool, isl_set_dim_min(isl_set_copy(set), dimension));
    isl_pw_aff *high = pool_keep(e->pool, isl_set_dim_max(isl_set_copy(set), dimension));
    return (Span){
        export_value(e, low, context),
        expr_binary(e->job, OP_ADD, export_value(e, high, context), expr_index(e->job, 1))};
}
