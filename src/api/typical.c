// Chooses sizes for a kernel that is explained or emitted without a call.
//
// Each size starts so that its tensors hold about 2^24 elements. A local search then changes one
// size at a time, first until the requirements hold, then until no output is a sliver: that is
// what makes a convolution's filter small beside its image. Where no single change helps, the
// conditions that still fail gain weight, until it pays to break another.

#include <math.h>

#include "api/sizes.h"
#include "lang/expr.h"

enum {
    ELEMENT_BITS = 24,
    LEAST_BITS = 2,
    ALPHABET = 24,     // for a size that bounds an input of bytes, such as the letters of proteins
    SLIVER = 8,        // an extent below this is not typical
    NEAR = 256,        // how far above a value the search looks, for a multiple of something
    UNMET_COST = 1024, // of a condition that fails, at first; a sliver costs 1
    MAX_TRIALS = 100000, // which keeps a hopeless search short
};

typedef struct {
    Scalar scalar;
    Value *value; // as it stands in the sizes
} Unknown;

typedef struct {
    const Expr *expr;
    int64_t cost; // while it fails
} Condition;

typedef struct {
    Sizes *sizes;
    LIST(Unknown) unknowns;
    LIST(Condition) conditions;
    Exprs extents;
    LIST(int64_t) candidates;
    int trials;
} Search;

// The bits of each extent that is free, if they are all alike.
static int share_bits(const Tensor *tensor)
{
    int bits = ELEMENT_BITS, free_count = 0;
    for (int d = 0; d < tensor->rank; d++) {
        const Expr *extent = tensor->shape[d];
        if (extent->kind != EXPR_CONSTANT)
            free_count++;
        else if (extent->constant.i > 0)
            bits -= ilogb((double)extent->constant.i);
    }
    return free_count && bits > LEAST_BITS * free_count ? bits / free_count : LEAST_BITS;
}

static int64_t first_guess(const Kernel *kernel, const Var *var)
{
    int bits = ELEMENT_BITS;
    list_each (it, &kernel->parameters) {
        const Tensor *tensor = it->tensor;
        if (!tensor)
            continue;
        if (tensor->range.end && type_bytes(tensor->type) == 1 &&
            expr_uses_var(tensor->range.end, var))
            return ALPHABET;
        if (tensor->rank > 1 && bits > ELEMENT_BITS / 2)
            bits = ELEMENT_BITS / 2; // beside matrices, a vector is as long as their sides
        for (int d = 0; d < tensor->rank; d++)
            if (expr_uses_var(tensor->shape[d], var) && share_bits(tensor) < bits)
                bits = share_bits(tensor);
    }
    return INT64_C(1) << bits;
}

static void add_unknown(Search *search, const Var *var, int64_t guess)
{
    Sizes *sizes = search->sizes;
    if (map_get(&sizes->values, var))
        return;
    Scalar scalar = var->type.scalar;
    sizes_set(sizes, var, value_from_int(guess, scalar), "the default");
    list_push(sizes->job, &search->unknowns, (Unknown){scalar, map_get(&sizes->values, var)});
}

// Splits `a && b`, so that meeting one half counts as progress.
static void add_condition(Search *search, const Expr *condition)
{
    const Expr *const *args = condition->args.items;
    if (condition->kind == EXPR_SELECT && args[2]->kind == EXPR_CONSTANT && !args[2]->constant.i) {
        add_condition(search, args[0]);
        add_condition(search, args[1]);
    } else {
        list_push(search->sizes->job, &search->conditions, (Condition){condition, UNMET_COST});
    }
}

static void add_parameter(Search *search, Parameter parameter)
{
    Job *job = search->sizes->job;
    const Tensor *tensor = parameter.tensor;
    for (int d = 0; tensor && d < tensor->rank; d++) {
        add_condition(search, expr_binary(job, OP_GE, tensor->shape[d], expr_index(job, 0)));
        if (tensor->role == TENSOR_OUTPUT)
            list_push(job, &search->extents, tensor->shape[d]);
    }
    if (parameter.scalar && parameter.scalar->range.begin) {
        const Expr *value = expr_cast(job, SCALAR_INDEX, expr_var(job, parameter.scalar));
        add_condition(search, expr_binary(job, OP_GE, value, parameter.scalar->range.begin));
        add_condition(search, expr_binary(job, OP_LT, value, parameter.scalar->range.end));
    }
}

static bool reaches(const Search *search, const Expr *expr, int64_t least)
{
    Value value;
    return expr_evaluate(expr, &search->sizes->values, &value) && value.i >= least;
}

static int64_t cost(const Search *search)
{
    int64_t total = 0;
    list_each (it, &search->conditions)
        total += reaches(search, it->expr, 1) ? 0 : it->cost;
    list_each (it, &search->extents)
        total += (*it)->kind != EXPR_CONSTANT && !reaches(search, *it, SLIVER);
    return total;
}

// The numbers in a failed condition, and their neighbours, are likely to mend it.
static bool add_candidates(const Expr *node, void *data)
{
    Search *search = data;
    Value value;
    if (scalar_is_integer(node->type.scalar) &&
        expr_evaluate(node, &search->sizes->values, &value) && value.i > -SIZE_LIMIT &&
        value.i < SIZE_LIMIT) {
        int64_t near[] = {value.i, value.i - 1, value.i + 1, value.i / 2, value.i * 2};
        for (size_t i = 0; i < COUNT_OF(near); i++)
            list_push(search->sizes->job, &search->candidates, near[i]);
    }
    return search->candidates.count < MAX_TRIALS;
}

// Keeps the change if it brings the cost below `limit`.
static bool try_value(Search *search, Unknown unknown, int64_t number, int64_t limit)
{
    if (search->trials++ >= MAX_TRIALS || (number < 1 && unknown.scalar == SCALAR_INDEX))
        return false;
    Value before = *unknown.value;
    *unknown.value = value_from_int(number, unknown.scalar);
    if (cost(search) < limit)
        return true;
    *unknown.value = before;
    return false;
}

static bool improve(Search *search)
{
    Job *job = search->sizes->job;
    int64_t limit = cost(search);
    search->candidates.count = 0;
    list_each (it, &search->conditions)
        if (!reaches(search, it->expr, 1))
            expr_walk(it->expr, add_candidates, search);
    list_push(job, &search->candidates, 3);
    list_push(job, &search->candidates, 1);

    for (int step = 1; step <= NEAR && limit >= UNMET_COST; step++)
        list_each (it, &search->unknowns)
            if (scalar_is_integer(it->scalar) && try_value(search, *it, it->value->i + step, limit))
                return true;
    list_each (number, &search->candidates)
        for (int i = search->unknowns.count - 1; i >= 0; i--)
            if (try_value(search, search->unknowns.items[i], *number, limit))
                return true;
    return false;
}

static bool add_weight(Search *search)
{
    bool is_unmet = false;
    list_each (it, &search->conditions) {
        if (!reaches(search, it->expr, 1)) {
            it->cost += UNMET_COST;
            is_unmet = true;
        }
    }
    return is_unmet && search->unknowns.count > 0 && search->trials < MAX_TRIALS;
}

void sizes_choose_rest(Sizes *sizes)
{
    const Kernel *kernel = sizes->spec->kernel;
    Search search = {.sizes = sizes};
    list_each (it, &kernel->sizes)
        add_unknown(&search, *it, first_guess(kernel, *it));
    for (int i = 0; i < kernel->parameters.count; i++) {
        Parameter parameter = kernel->parameters.items[i];
        if (parameter.scalar)
            add_unknown(&search, parameter.scalar, sizes->spec->usages[i].is_size ? 64 : 1);
        add_parameter(&search, parameter);
    }
    list_each (it, &kernel->requirements)
        add_condition(&search, *it);
    while (improve(&search) || add_weight(&search))
        continue;
}
