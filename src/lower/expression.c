// Lowers expressions and statements as they are written.

#include "base/diag.h"
#include "lang/expr.h"
#include "lang/limit.h"
#include "lower/lowering.h"

enum {
    MAX_DEPTH = 3 * MAX_EXPR_DEPTH,
    MAX_STEPS = 20 * MAX_EXPR_NODES,
    RECENT_ACCESSES = 8,
    // What both sides of a select may cost together before a branch is cheaper.
    SELECT_COST = 16,
    GUARDED_COST = SELECT_COST + 1,
};

// A node's value holds only within the block that it was lowered in, even if it is a constant:
// a loop's bounds may have decided it.
typedef struct Lowered {
    const Expr *expr;
    IrValue *value;
    const IrBlock *block;
    const struct Lowered *earlier_access;
} Lowered;

typedef struct {
    Map nodes; // Expr to Lowered
    const Lowered *last_access;
} Memo;

// One expression on its way. Nothing is stored meanwhile, so a node that has several parents
// is lowered once.
typedef struct {
    Lowering *l;
    IrBuilder *b;
    Memo memo;
    int depth, steps;
} Walk;

static IrValue *lower(Walk *w, const Expr *expr);

static IrValue *find_lowered(const Walk *w, const Expr *expr)
{
    const Lowered *lowered = map_get(&w->memo.nodes, expr);
    if (lowered && lowered->block->is_open)
        return lowered->value;
    // In `A[i] > 0 ? A[i] : 0` the second access needs no guard.
    lowered = expr->kind == EXPR_ACCESS ? w->memo.last_access : NULL;
    for (int i = 0; lowered && i < RECENT_ACCESSES; i++, lowered = lowered->earlier_access)
        if (lowered->block->is_open && expr_equal(lowered->expr, expr))
            return lowered->value;
    return NULL;
}

static void note_lowered(Walk *w, const Expr *expr, IrValue *value)
{
    const Lowered *lowered =
        job_make(w->l->job, Lowered, expr, value, ir_cursor(w->b), w->memo.last_access);
    map_put(w->l->job, &w->memo.nodes, expr, lowered);
    if (expr->kind == EXPR_ACCESS)
        w->memo.last_access = lowered;
}

// The value of a let that has no binding, or NULL.
static const Expr *unbound_value(const Walk *w, const Expr *expr)
{
    return expr->kind == EXPR_VAR && !map_get(&w->l->values, expr->var) ? expr->var->value : NULL;
}

static void take_step(Walk *w, const Expr *expr)
{
    if (w->depth > MAX_DEPTH || ++w->steps > MAX_STEPS)
        diag_fail(w->l->job, expr->loc, "expression-too-large",
                  "this expression is too large once its lets and functions are written out; "
                  "give a part of it an equation of its own");
}

static IrValue *lower_var(Walk *w, const Expr *expr)
{
    IrValue *bound = map_get(&w->l->values, expr->var);
    if (bound)
        return bound;
    if (!expr->var->value)
        diag_bug(w->l->job, "'%s' has no value here", expr->var->name);
    return ir_named(lower(w, expr->var->value), expr->var->name);
}

static void lower_indices(Walk *w, const Expr *access, IrValue **indices)
{
    for (int d = 0; d < access->args.count; d++)
        indices[d] = ir_convert(w->b, SCALAR_INDEX, lower(w, access->args.items[d]));
}

// Where an access falls in its tensor's buffer.
typedef struct {
    IrValue *buffer, *offset;
    IrValue *lane_stride; // NULL if the lanes are neighbours, or there is only one
} Address;

static Address locate(Walk *w, const Expr *access, IrValue *const *indices)
{
    const Placement *placement = map_get(&w->l->placements, access->tensor);
    if (!placement)
        diag_bug(w->l->job, "'%s' has no storage", access->tensor->name);
    Address address = {.buffer = placement->buffer, .offset = ir_index(w->b, 0)};
    for (int d = 0; d < access->args.count; d++)
        address.offset =
            ir_add(w->b, address.offset, ir_mul(w->b, indices[d], placement->strides[d]));
    int64_t stride;
    if (access->is_view &&
        !(ir_match_int(placement->strides[access->view_dimension], &stride) && stride == 1))
        address.lane_stride = placement->strides[access->view_dimension];
    return address;
}

static IrValue *lane_offset(IrBuilder *b, Address address, int lane)
{
    return ir_add(b, address.offset, ir_binary_int(b, OP_MUL, address.lane_stride, lane));
}

static IrValue *lower_load(Walk *w, const Expr *access)
{
    IrValue *indices[MAX_RANK], *lanes[MAX_LANES];
    lower_indices(w, access, indices);
    Storage storage = w->l->storage;
    IrValue *value = storage.load ? storage.load(w->l, access, indices, storage.data) : NULL;
    if (value)
        return value;
    Address address = locate(w, access, indices);
    if (!address.lane_stride)
        return ir_load_lanes(w->b, address.buffer, address.offset, access->type.lanes, 1);
    for (int i = 0; i < access->type.lanes; i++)
        lanes[i] = ir_load(w->b, address.buffer, lane_offset(w->b, address, i));
    return ir_vector(w->b, lanes, access->type.lanes);
}

static void lower_store(Walk *w, const Expr *access, IrValue *value)
{
    IrValue *indices[MAX_RANK];
    lower_indices(w, access, indices);
    Storage storage = w->l->storage;
    if (storage.store && storage.store(w->l, access, indices, value, storage.data))
        return;
    Address address = locate(w, access, indices);
    if (!address.lane_stride) {
        ir_store_lanes(w->b, address.buffer, address.offset, value, 1);
        return;
    }
    for (int i = 0; i < access->type.lanes; i++)
        ir_store(w->b, address.buffer, lane_offset(w->b, address, i), ir_lane_at(w->b, value, i));
}

// Adds what evaluating `expr` would cost, and stops once that is too much for a select.
static void add_cost(const Walk *w, const Expr *expr, int *cost)
{
    if (*cost > SELECT_COST || find_lowered(w, expr))
        return;
    const Expr *let = unbound_value(w, expr);
    if (expr->kind == EXPR_ACCESS || expr->kind == EXPR_REDUCE)
        *cost += GUARDED_COST;
    else if (expr->kind == EXPR_OP && expr->op >= OP_RSQRT)
        *cost += SELECT_COST / 2;
    else
        *cost += let || expr->args.count;
    if (let)
        add_cost(w, let, cost);
    list_each (arg, &expr->args)
        add_cost(w, *arg, cost);
}

// Adds to `found` the nodes that evaluating `expr` is sure to evaluate. One that is also among
// `others` is lowered instead.
static void find_certain(Walk *w, const Expr *expr, Map *found, const Map *others)
{
    if (find_lowered(w, expr) || map_get(found, expr))
        return;
    if (map_get(others, expr)) {
        lower(w, expr);
        return;
    }
    take_step(w, expr);
    map_put(w->l->job, found, expr, expr);
    const Expr *let = unbound_value(w, expr);
    int count = expr->kind == EXPR_REDUCE ? 0 : expr->kind == EXPR_SELECT ? 1 : expr->args.count;
    w->depth++;
    if (let)
        find_certain(w, let, found, others);
    for (int i = 0; i < count; i++)
        find_certain(w, expr->args.items[i], found, others);
    w->depth--;
}

static void lower_side(Walk *w, const Expr *side, IrValue *result);

// Returns NULL if it has branched, and left the value in `*result`, which it makes if need be.
static IrValue *choose(Walk *w, const Expr *expr, IrValue **result)
{
    const Expr *then = expr->args.items[1], *otherwise = expr->args.items[2];
    IrValue *condition = lower(w, expr->args.items[0]);
    int64_t truth;
    if (ir_match_int(condition, &truth))
        return lower(w, truth ? then : otherwise);

    // What both sides need is lowered once, ahead of them.
    Map first = {0}, second = {0};
    find_certain(w, then, &first, &second);
    find_certain(w, otherwise, &second, &first);
    int cost = 0;
    add_cost(w, then, &cost);
    add_cost(w, otherwise, &cost);
    if (cost <= SELECT_COST || condition->type.lanes > 1 || !ir_cursor(w->b)->launch) {
        IrValue *chosen = lower(w, then);
        return ir_select(w->b, condition, chosen, lower(w, otherwise));
    }
    if (!*result)
        *result = ir_named(ir_alloc(w->b, SPACE_PRIVATE, expr->type, 1, 0), "chosen");
    ir_begin_if(w->b, condition);
    lower_side(w, then, *result);
    ir_else(w->b);
    lower_side(w, otherwise, *result);
    ir_end(w->b);
    return NULL;
}

// A chain of choices shares one variable.
static void lower_side(Walk *w, const Expr *side, IrValue *result)
{
    take_step(w, side);
    w->depth++;
    bool chains = side->kind == EXPR_SELECT && !find_lowered(w, side);
    IrValue *value = chains ? choose(w, side, &result) : lower(w, side);
    w->depth--;
    if (value)
        ir_set(w->b, result, value);
}

static IrValue *lower_select(Walk *w, const Expr *expr)
{
    IrValue *result = NULL, *value = choose(w, expr, &result);
    return value ? value : ir_get(w->b, result);
}

// Returns the binding that the loop's index had before.
static IrValue *begin_loop(Walk *w, const Loop *loop)
{
    IrValue *begin = ir_convert(w->b, SCALAR_INDEX, lower(w, loop->begin));
    IrValue *end = ir_convert(w->b, SCALAR_INDEX, lower(w, loop->end));
    IrValue *shadowed = map_get(&w->l->values, loop->index);
    lower_bind(w->l, loop->index,
               ir_begin_for(w->b, loop->index->name, begin, end, ir_index(w->b, 1)));
    return shadowed;
}

static void end_loop(Walk *w, const Loop *loop, IrValue *shadowed)
{
    ir_end(w->b);
    lower_bind(w->l, loop->index, shadowed);
}

static void reduce_from(Walk *w, const Expr *expr, int depth, IrValue *total)
{
    if (depth == expr->loops.count) {
        IrValue *term = ir_convert(w->b, total->type.scalar, lower(w, expr->args.items[0]));
        ir_set(w->b, total, ir_binary(w->b, expr->op, ir_get(w->b, total), term));
        return;
    }
    IrValue *shadowed = begin_loop(w, &expr->loops.items[depth]);
    Memo outer = w->memo;
    if (shadowed) // What was lowered so far may have meant the other index.
        w->memo = (Memo){0};
    reduce_from(w, expr, depth + 1, total);
    if (shadowed)
        w->memo = outer;
    end_loop(w, &expr->loops.items[depth], shadowed);
}

Scalar lower_total_scalar(const Lowering *l, Op op, Scalar scalar)
{
    bool is_half = scalar == SCALAR_F16 || scalar == SCALAR_BF16;
    return op == OP_ADD && l->setting->math != MATH_STRICT && is_half ? SCALAR_F32 : scalar;
}

static IrValue *lower_reduction(Walk *w, const Expr *expr)
{
    Scalar scalar = lower_total_scalar(w->l, expr->op, expr->type.scalar);
    IrValue *identity = ir_constant(w->b, scalar, value_identity(expr->op, scalar));
    IrValue *total = ir_variable(w->b, "total", ir_splat(w->b, identity, expr->type.lanes));
    reduce_from(w, expr, 0, total);
    return ir_convert(w->b, expr->type.scalar, ir_get(w->b, total));
}

static IrValue *lower_operation(Walk *w, const Expr *expr)
{
    IrValue *args[MAX_LANES] = {0};
    for (int i = 0; i < expr->args.count; i++)
        args[i] = lower(w, expr->args.items[i]);
    switch (expr->kind) {
    case EXPR_OP: return ir_math(w->b, expr->op, args);
    case EXPR_CAST: return ir_convert(w->b, expr->type.scalar, args[0]);
    case EXPR_VECTOR: return ir_vector(w->b, args, expr->args.count);
    default: return ir_lane(w->b, args[0], args[1]);
    }
}

static IrValue *lower(Walk *w, const Expr *expr)
{
    if (expr->kind == EXPR_CONSTANT)
        return ir_constant(w->b, expr->type.scalar, expr->constant);
    IrValue *value = find_lowered(w, expr);
    if (value)
        return value;
    take_step(w, expr);
    w->depth++;
    switch (expr->kind) {
    case EXPR_VAR: value = lower_var(w, expr); break;
    case EXPR_ACCESS: value = lower_load(w, expr); break;
    case EXPR_SELECT: value = lower_select(w, expr); break;
    case EXPR_REDUCE: value = lower_reduction(w, expr); break;
    default: value = lower_operation(w, expr); break;
    }
    w->depth--;
    note_lowered(w, expr, value);
    return value;
}

IrValue *lower_expr(Lowering *l, const Expr *expr)
{
    return lower(&(Walk){.l = l, .b = l->b}, expr);
}

IrValues lower_all(Lowering *l, const Exprs *exprs)
{
    Walk w = {.l = l, .b = l->b};
    IrValues values = {0};
    list_each (expr, exprs)
        list_push(l->job, &values, lower(&w, *expr));
    return values;
}

static void lower_equation(Walk *w, const Stmt *stmt)
{
    IrValue *condition = stmt->condition ? lower(w, stmt->condition) : ir_int(w->b, SCALAR_BOOL, 1);
    int64_t truth;
    bool is_decided = ir_match_int(condition, &truth);
    if (is_decided && !truth)
        return;
    if (!is_decided)
        ir_begin_if(w->b, condition);
    lower_store(w, stmt->target, lower(w, stmt->value));
    if (!is_decided)
        ir_end(w->b);
}

IrValue *lower_offset(Lowering *l, const Expr *access)
{
    Walk w = {.l = l, .b = l->b};
    IrValue *indices[MAX_RANK];
    lower_indices(&w, access, indices);
    return locate(&w, access, indices).offset;
}

void lower_stmt(Lowering *l, const Stmt *stmt)
{
    Walk w = {.l = l, .b = l->b};
    switch (stmt->kind) {
    case STMT_FOR: {
        IrValue *shadowed = begin_loop(&w, &stmt->loop);
        list_each (inner, &stmt->body)
            lower_stmt(l, *inner);
        // The lets' values end with the loop.
        list_each (inner, &stmt->body)
            if ((*inner)->kind == STMT_LET)
                lower_bind(l, (*inner)->var, NULL);
        end_loop(&w, &stmt->loop, shadowed);
        break;
    }
    case STMT_LET:
        lower_bind(l, stmt->var, ir_named(lower(&w, stmt->var->value), stmt->var->name));
        break;
    case STMT_EQUATION: lower_equation(&w, stmt); break;
    }
}

IrValue *lower_index(Lowering *l, const Expr *expr)
{
    return ir_convert(l->b, SCALAR_INDEX, lower_expr(l, expr));
}
