// Finds how to read the sizes that are no input's whole dimension, as N is not in `f32[2 * N]`.

#include "lang/checker.h"

// Whether the expression is `scale * size + offset`, for a scale and an offset without the size.
static bool is_linear_in(const Expr *expr, const Var *size)
{
    if (expr->kind == EXPR_VAR || !expr_uses_var(expr, size))
        return true;
    if (expr->kind != EXPR_OP)
        return false;
    const Expr *a = expr->args.items[0], *b = list_last(&expr->args);
    bool is_scaled = expr->op == OP_MUL && !(expr_uses_var(a, size) && expr_uses_var(b, size));
    if (expr->op == OP_NEG)
        return is_linear_in(a, size);
    return (is_scaled || expr->op == OP_ADD || expr->op == OP_SUB) && is_linear_in(a, size) &&
           is_linear_in(b, size);
}

typedef struct {
    const Map *known;
    const Var *unknown;
    bool has_several;
} Unknowns;

static bool note_unknown(const Expr *node, void *data)
{
    Unknowns *found = data;
    if (node->kind == EXPR_VAR && node->var->kind == VAR_SIZE &&
        !map_get(found->known, node->var)) {
        found->has_several |= found->unknown && found->unknown != node->var;
        found->unknown = node->var;
    }
    return !found->has_several;
}

static const Expr *extent_at(Job *job, const Expr *extent, const Var *size, int64_t value)
{
    Map values = {0};
    map_put(job, &values, size, expr_index(job, value));
    return expr_substitute(job, extent, &values);
}

// True if the dimension gives one more size.
static bool solve_dimension(Job *job, Kernel *kernel, Map *known, const Tensor *input,
                            int dimension)
{
    const Expr *extent = input->shape[dimension];
    Unknowns found = {.known = known};
    expr_walk(extent, note_unknown, &found);
    const Var *size = found.unknown;
    if (!size || found.has_several || !is_linear_in(extent, size))
        return false;
    SolvedSize solved = {size, input, dimension, .at_zero = extent_at(job, extent, size, 0)};
    solved.at_one = extent_at(job, extent, size, 1);
    list_push(job, &kernel->solved_sizes, solved);
    map_put(job, known, size, size);
    return true;
}

void solve_sizes(Checker *c, Kernel *kernel)
{
    Map known = {0};
    Tensors inputs = {0};
    list_each (parameter, &kernel->parameters) {
        const Tensor *input = parameter->tensor;
        if (!input || input->role != TENSOR_INPUT)
            continue;
        list_push(c->job, &inputs, input);
        for (int d = 0; d < input->rank; d++)
            if (input->shape[d]->kind == EXPR_VAR)
                map_put(c->job, &known, input->shape[d]->var, input);
    }
    for (bool has_solved = true; has_solved;) {
        has_solved = false;
        list_each (input, &inputs)
            for (int d = 0; d < (*input)->rank; d++)
                has_solved |= solve_dimension(c->job, kernel, &known, *input, d);
    }
    list_each (size, &kernel->sizes)
        if (!map_get(&known, *size))
            check_fail(c, (*size)->loc, "unknown-size",
                       "make it a whole dimension of an input, or pass it as an integer scalar",
                       "the inputs' shapes do not determine '%s'", (*size)->name);
}
