// Counts a call's operations and bytes.

#include "interp/work.h"

#include <math.h>

#include "lang/expr.h"

// The iterations that are looked at, in one loop and in all that are nested.
enum { MAX_SAMPLES = 32, MAX_NESTED_SAMPLES = 1 << 15 };

typedef struct {
    Job *job;
    const Arguments *arguments;
    Map values;   // the arguments', and the open loops'
    Map steering; // the indices that some bound or condition follows
    double by_scalar[SCALAR_COUNT];
} Counter;

// How many iterations one evaluation stands for, and how many may still be looked at inside it.
typedef struct {
    double weight;
    int samples;
} Share;

static bool evaluate(Counter *c, const Expr *expr, Value *value)
{
    return expr_evaluate(expr, &c->values, value);
}

static const Expr *read_input(const Expr *node, void *data)
{
    Counter *c = data;
    if (node->kind != EXPR_ACCESS)
        return NULL;
    const HostTensor *tensor = map_get(&c->arguments->tensors, node->tensor);
    if (node->tensor->role != TENSOR_INPUT || node->is_view)
        return node;
    int64_t offset = 0;
    for (int d = 0; d < node->args.count; d++) {
        Value index;
        if (!evaluate(c, node->args.items[d], &index) || index.i < 0 || index.i >= tensor->shape[d])
            return node;
        offset += index.i * tensor->strides[d];
    }
    Scalar scalar = node->type.scalar;
    return expr_constant(
        c->job, scalar,
        value_load((const char *)tensor->data + offset * scalars[scalar].bytes, scalar));
}

// Bounds may come from inputs, such as the lengths of a batch.
static int64_t evaluate_bound(Counter *c, const Expr *bound)
{
    Value value = {0};
    if (!evaluate(c, bound, &value))
        evaluate(c, expr_rewrite(c->job, expr_substitute(c->job, bound, &(Map){0}), read_input, c),
                 &value);
    return value.i;
}

static bool note_steering(const Expr *node, void *data)
{
    Counter *c = data;
    if (node->kind == EXPR_VAR)
        map_put(c->job, &c->steering, node->var, node);
    return true;
}

static void survey_loop(Counter *c, const Loop *loop)
{
    expr_walk(loop->begin, note_steering, c);
    expr_walk(loop->end, note_steering, c);
}

static bool survey_node(const Expr *node, void *data)
{
    if (node->kind == EXPR_SELECT && !expr_reads_tensor(node->args.items[0], NULL))
        expr_walk(node->args.items[0], note_steering, data);
    list_each (loop, &node->loops)
        survey_loop(data, loop);
    return true;
}

static void survey(Counter *c, const Stmts *body)
{
    list_each (it, body) {
        const Stmt *stmt = *it;
        if (stmt->kind == STMT_FOR) {
            survey_loop(c, &stmt->loop);
            survey(c, &stmt->body);
            continue;
        }
        expr_walk(stmt->kind == STMT_LET ? stmt->var->value : stmt->value, survey_node, c);
        if (stmt->condition)
            expr_walk(stmt->condition, note_steering, c);
    }
}

typedef struct {
    const Loop *loop;
    int64_t begin, extent;
    int count;
    Share inside;
    Value *index;
} Samples;

static Samples sample_loop(Counter *c, const Loop *loop, Share share)
{
    Samples s = {.loop = loop,
                 .begin = evaluate_bound(c, loop->begin),
                 .index = map_get(&c->values, loop->index)};
    s.extent = evaluate_bound(c, loop->end) - s.begin;
    int most =
        map_get(&c->steering, loop->index) ? (int)fmin(MAX_SAMPLES, ceil(sqrt(share.samples))) : 1;
    s.count = s.extent < most ? (int)(s.extent < 0 ? 0 : s.extent) : most;
    if (s.count)
        s.inside = (Share){share.weight * (double)s.extent / s.count,
                           (share.samples + s.count - 1) / s.count};
    if (!s.index)
        map_put(c->job, &c->values, loop->index, s.index = job_array(c->job, Value, 1));
    return s;
}

static void take_sample(const Samples *s, int sample)
{
    s->index->i = s->begin + (int64_t)((sample + 0.5) * (double)s->extent / s->count);
}

static void count_operation(Counter *c, Op op, Type type, double weight)
{
    if (type.scalar == SCALAR_INDEX || type.scalar == SCALAR_BOOL ||
        (op >= OP_RE && op <= OP_COMPLEX) || op == OP_NEG)
        return;
    int steps = op == OP_FMA                      ? 2
                : !scalar_is_complex(type.scalar) ? 1
                : op == OP_ADD || op == OP_SUB    ? 2
                                                  : 6;
    c->by_scalar[scalar_real(type.scalar)] += weight * steps * type.lanes;
}

static void count_expr(Counter *c, const Expr *expr, Share share);

static void count_reduction(Counter *c, const Expr *expr, int depth, Share share)
{
    if (depth == expr->loops.count) {
        count_operation(c, expr->op, expr->type, share.weight);
        count_expr(c, expr->args.items[0], share);
        return;
    }
    Samples samples = sample_loop(c, &expr->loops.items[depth], share);
    for (int i = 0; i < samples.count; i++) {
        take_sample(&samples, i);
        count_reduction(c, expr, depth + 1, samples.inside);
    }
}

// A choice that depends on data counts half of each side.
static void count_expr(Counter *c, const Expr *expr, Share share)
{
    const Expr *const *args = expr->args.items;
    Value truth;
    if (expr->kind == EXPR_REDUCE) {
        count_reduction(c, expr, 0, share);
    } else if (expr->kind == EXPR_SELECT && evaluate(c, args[0], &truth)) {
        count_expr(c, args[truth.i ? 1 : 2], share);
    } else {
        if (expr->kind == EXPR_OP)
            count_operation(c, expr->op, args[0]->type, share.weight);
        for (int i = 0; i < expr->args.count; i++)
            count_expr(
                c, args[i],
                (Share){share.weight / (expr->kind == EXPR_SELECT && i ? 2 : 1), share.samples});
    }
}

static void count_body(Counter *c, const Stmts *body, Share share)
{
    list_each (it, body) {
        const Stmt *stmt = *it;
        Value truth;
        if (stmt->kind == STMT_FOR) {
            Samples samples = sample_loop(c, &stmt->loop, share);
            for (int i = 0; i < samples.count; i++) {
                take_sample(&samples, i);
                count_body(c, &stmt->body, samples.inside);
            }
        } else if (!stmt->condition || !evaluate(c, stmt->condition, &truth) || truth.i) {
            count_expr(c, stmt->kind == STMT_LET ? stmt->var->value : stmt->value, share);
        }
    }
}

Work work_count(Job *job, const Kernel *kernel, const Arguments *arguments)
{
    Counter c = {.job = job, .arguments = arguments};
    Work work = {.scalar = SCALAR_F32};
    list_each (size, &kernel->sizes)
        map_put(job, &c.values, *size, map_get(&arguments->values, *size));
    list_each (parameter, &kernel->parameters) {
        if (parameter->scalar) {
            map_put(job, &c.values, parameter->scalar,
                    map_get(&arguments->values, parameter->scalar));
            continue;
        }
        const HostTensor *tensor = map_get(&arguments->tensors, parameter->tensor);
        double bytes = type_bytes(parameter->tensor->type);
        for (int d = 0; d < parameter->tensor->rank; d++)
            bytes *= (double)tensor->shape[d];
        work.bytes += bytes;
    }

    survey(&c, &kernel->body);
    count_body(&c, &kernel->body, (Share){1, MAX_NESTED_SAMPLES});
    for (Scalar scalar = 0; scalar < SCALAR_COUNT; scalar++) {
        work.operations += c.by_scalar[scalar];
        work.scalar = c.by_scalar[scalar] > c.by_scalar[work.scalar] ? scalar : work.scalar;
    }
    return work;
}
