// Walking, comparing and evaluating expressions.
//
// An expression is a graph with shared nodes, and following every path could take exponential
// time. These queries run without a job, on any thread, and a visitor may unwind through them, so
// they remember finished nodes in a table on the stack.

#include "lang/expr.h"

enum {
    MEMO_BITS = 10,
    MEMO_SLOTS = 1 << MEMO_BITS,
    MEMO_PROBES = 16,
    WORTHWHILE_STEPS = 64, // a subtree that takes fewer is cheaper to visit again
};

// A crowded table forgets old entries, which costs time and never changes an answer.
typedef struct {
    uint64_t steps;
    uint64_t is_used[MEMO_SLOTS / 64];
    struct MemoEntry {
        const Expr *key;
        union {
            const Expr *twin; // for expr_equal
            Value value;      // for expr_evaluate
        };
    } entries[MEMO_SLOTS];
} Memo;

// Leaves the entries as they are: most queries are small, and touch none.
static void memo_init(Memo *memo)
{
    memo->steps = 0;
    memset(memo->is_used, 0, sizeof memo->is_used);
}

static bool memo_is_used(const Memo *memo, unsigned slot)
{
    return memo->is_used[slot / 64] >> slot % 64 & 1;
}

// The slot that holds the key, or else the one to put it in.
static unsigned memo_slot(const Memo *memo, const Expr *key)
{
    unsigned home = (uint64_t)(uintptr_t)key * 0x9E3779B97F4A7C15U >> (64 - MEMO_BITS);
    for (unsigned probe = 0; probe < MEMO_PROBES; probe++) {
        unsigned slot = (home + probe) % MEMO_SLOTS;
        if (!memo_is_used(memo, slot) || memo->entries[slot].key == key)
            return slot;
    }
    return (home + memo->steps % MEMO_PROBES) % MEMO_SLOTS;
}

static const struct MemoEntry *memo_find(const Memo *memo, const Expr *key)
{
    unsigned slot = memo_slot(memo, key);
    return memo_is_used(memo, slot) && memo->entries[slot].key == key ? &memo->entries[slot] : NULL;
}

static struct MemoEntry *memo_add(Memo *memo, const Expr *key)
{
    unsigned slot = memo_slot(memo, key);
    memo->is_used[slot / 64] |= (uint64_t)1 << slot % 64;
    memo->entries[slot].key = key;
    return &memo->entries[slot];
}

static const Expr *let_value(const Expr *expr)
{
    return expr->kind == EXPR_VAR && expr->var->kind == VAR_LET ? expr->var->value : NULL;
}

typedef struct {
    bool (*visit)(const Expr *node, void *data);
    void *data;
    Memo memo;
} Walker;

static void walk(Walker *w, const Expr *expr, bool is_let_value)
{
    if (memo_find(&w->memo, expr))
        return;
    uint64_t start = w->memo.steps++;
    if (w->visit(expr, w->data)) {
        list_each (arg, &expr->args)
            walk(w, *arg, false);
        list_each (loop, &expr->loops) {
            walk(w, loop->begin, false);
            walk(w, loop->end, false);
        }
        if (let_value(expr))
            walk(w, let_value(expr), true);
    }
    if (is_let_value || w->memo.steps - start >= WORTHWHILE_STEPS)
        memo_add(&w->memo, expr);
}

void expr_walk(const Expr *expr, bool (*visit)(const Expr *node, void *data), void *data)
{
    Walker w;
    w.visit = visit;
    w.data = data;
    memo_init(&w.memo);
    walk(&w, expr, false);
}

typedef struct {
    ExprKind kind;
    const void *wanted; // a Var or a Tensor; NULL for any
    bool is_found;
} Search;

static bool search_node(const Expr *node, void *data)
{
    Search *search = data;
    const void *named = node->kind == EXPR_VAR ? (const void *)node->var : node->tensor;
    search->is_found |= node->kind == search->kind && (!search->wanted || named == search->wanted);
    return !search->is_found;
}

bool expr_uses_var(const Expr *expr, const Var *var)
{
    Search search = {.kind = EXPR_VAR, .wanted = var};
    expr_walk(expr, search_node, &search);
    return search.is_found;
}

bool expr_reads_tensor(const Expr *expr, const Tensor *tensor)
{
    Search search = {.kind = EXPR_ACCESS, .wanted = tensor};
    expr_walk(expr, search_node, &search);
    return search.is_found;
}

static bool note_function(const Expr *node, void *data)
{
    bool *is_found = data;
    *is_found |= node->kind == EXPR_OP && node->op >= OP_RSQRT;
    return !*is_found;
}

bool expr_calls_function(const Expr *expr)
{
    bool is_found = false;
    expr_walk(expr, note_function, &is_found);
    return is_found;
}

static bool nodes_match(const Expr *a, const Expr *b)
{
    if (a->kind != b->kind || !type_equal(a->type, b->type) || a->args.count != b->args.count ||
        a->loops.count != b->loops.count)
        return false;
    switch (a->kind) {
    case EXPR_CONSTANT: // by its bits, so that NaN equals itself and -0 is not +0
        return memcmp((const char *)&a->constant, (const char *)&b->constant, sizeof(Value)) == 0;
    case EXPR_VAR: return a->var == b->var;
    case EXPR_ACCESS:
        return a->tensor == b->tensor && a->is_view == b->is_view &&
               (!a->is_view || a->view_dimension == b->view_dimension);
    case EXPR_OP:
    case EXPR_REDUCE: return a->op == b->op;
    default: return true;
    }
}

static bool equal(Memo *memo, const Expr *a, const Expr *b)
{
    const struct MemoEntry *known = memo_find(memo, a);
    if (a == b || (known && known->twin == b))
        return true;
    if (!nodes_match(a, b))
        return false;

    uint64_t start = memo->steps++;
    for (int i = 0; i < a->loops.count; i++) {
        const Loop *x = &a->loops.items[i], *y = &b->loops.items[i];
        if (x->index != y->index || !equal(memo, x->begin, y->begin) ||
            !equal(memo, x->end, y->end))
            return false;
    }
    for (int i = 0; i < a->args.count; i++)
        if (!equal(memo, a->args.items[i], b->args.items[i]))
            return false;
    if (memo->steps - start >= WORTHWHILE_STEPS)
        memo_add(memo, a)->twin = b;
    return true;
}

bool expr_equal(const Expr *a, const Expr *b)
{
    Memo memo;
    memo_init(&memo);
    return equal(&memo, a, b);
}

static bool index_overflows(Op op, const Value *operands)
{
    int64_t a = operands[0].i, result;
    switch (op) {
    case OP_ADD: return __builtin_add_overflow(a, operands[1].i, &result);
    case OP_SUB: return __builtin_sub_overflow(a, operands[1].i, &result);
    case OP_MUL: return __builtin_mul_overflow(a, operands[1].i, &result);
    case OP_DIV: return a == INT64_MIN && operands[1].i == -1;
    case OP_NEG:
    case OP_ABS: return a == INT64_MIN;
    case OP_SHL:
        if (a == 0 || operands[1].i < 0)
            return false;
        return operands[1].i > 63 ||
               __builtin_mul_overflow(a, (uint64_t)1 << operands[1].i, &result);
    default: return false;
    }
}

bool expr_apply(const Expr *node, const Value *operands, Value *result)
{
    Scalar scalar = node->args.items[0]->type.scalar;
    if (node->kind == EXPR_CAST) {
        *result = value_convert(operands[0], scalar, node->type.scalar);
        return true;
    }
    if (scalar == SCALAR_INDEX && index_overflows(node->op, operands))
        return false;
    *result = value_apply(node->op, scalar, operands);
    return true;
}

typedef struct {
    const Map *values;
    Memo memo;
} Evaluator;

static bool evaluate(Evaluator *e, const Expr *expr, Value *result);

static bool evaluate_node(Evaluator *e, const Expr *expr, Value *result)
{
    Value operands[MAX_OPERANDS] = {0};
    switch (expr->kind) {
    case EXPR_CONSTANT: *result = expr->constant; return true;
    case EXPR_VAR: {
        const Value *given = e->values ? map_get(e->values, expr->var) : NULL;
        if (given)
            *result = *given;
        return given || (let_value(expr) && evaluate(e, let_value(expr), result));
    }
    case EXPR_SELECT:
        return evaluate(e, expr->args.items[0], operands) &&
               evaluate(e, expr->args.items[operands[0].i ? 1 : 2], result);
    case EXPR_OP:
    case EXPR_CAST:
        for (int i = 0; i < expr->args.count; i++)
            if (!evaluate(e, expr->args.items[i], &operands[i]))
                return false;
        return expr_apply(expr, operands, result);
    default: return false;
    }
}

static bool evaluate(Evaluator *e, const Expr *expr, Value *result)
{
    const struct MemoEntry *known = memo_find(&e->memo, expr);
    if (known) {
        *result = known->value;
        return true;
    }
    uint64_t start = e->memo.steps++;
    if (expr->type.lanes > 1 || !evaluate_node(e, expr, result))
        return false;
    if (e->memo.steps - start >= WORTHWHILE_STEPS)
        memo_add(&e->memo, expr)->value = *result;
    return true;
}

bool expr_evaluate(const Expr *expr, const Map *values, Value *result)
{
    Evaluator e;
    e.values = values;
    memo_init(&e.memo);
    return evaluate(&e, expr, result);
}
