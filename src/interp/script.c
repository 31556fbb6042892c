// Looks up the names of a kernel.

#include "interp/script.h"

bool slots_have(const Slots *slots, int slot)
{
    list_each (it, slots)
        if (*it == slot)
            return true;
    return false;
}

static int slot_of(Script *script, const Var *index)
{
    int *slot = map_get(&script->known, index);
    if (!slot) {
        slot = job_make(script->job, int, script->slot_count++);
        map_put(script->job, &script->known, index, slot);
    }
    return *slot;
}

Array *script_array(Script *script, const Tensor *tensor)
{
    Array *array = map_get(&script->known, tensor);
    if (array)
        return array;
    array = job_make(script->job, Array, .tensor = tensor);
    array->host = map_get(&script->arguments->tensors, tensor);
    if (!array->host && tensor->role != TENSOR_RECURRENCE)
        diag_bug(script->job, "the interpreter was given no tensor '%s'", tensor->name);
    map_put(script->job, &script->known, tensor, array);
    list_push(script->job, &script->arrays, array);
    return array;
}

static Let *let_of(Script *script, const Var *var)
{
    Job *job = script->job;
    Let *let = map_get(&script->known, var);
    if (let)
        return let;
    let = job_make(job, Let, .value = script_node(script, var->value));
    let->indices = job_array(job, int64_t, (size_t)let->value->free.count);
    let->lanes = job_array(job, Number, (size_t)var->type.lanes);
    map_put(job, &script->known, var, let);
    list_push(job, &script->lets, let);
    return let;
}

static Span span_of(Script *script, const Loop *loop)
{
    return (Span){slot_of(script, loop->index), script_node(script, loop->begin),
                  script_node(script, loop->end)};
}

static void inherit(Job *job, Node *node, const Node *part)
{
    node->reads |= part->reads;
    node->reduces |= part->reduces;
    list_each (slot, &part->free) {
        bool is_bound = false;
        list_each (span, &node->spans)
            is_bound |= span->slot == *slot;
        if (!is_bound && !slots_have(&node->free, *slot))
            list_push(job, &node->free, *slot);
    }
}

static void resolve_var(Script *script, Node *node, const Var *var)
{
    if (var->kind == VAR_INDEX) {
        node->kind = NODE_INDEX;
        node->slot = slot_of(script, var);
        list_push(script->job, &node->free, node->slot);
    } else if (var->kind == VAR_LET) {
        node->kind = NODE_LET;
        node->let = let_of(script, var);
        inherit(script->job, node, node->let->value);
        node->reduces = false; // the let's own concern
    } else {
        const Value *value = map_get(&script->arguments->values, var);
        if (!value)
            diag_bug(script->job, "the interpreter was given no value for '%s'", var->name);
        node->kind = NODE_CONSTANT;
        node->constant = *value;
    }
}

static bool is_affine(const Node *node)
{
    const Expr *expr = node->expr;
    if (node->reads || !type_equal(expr->type, TYPE(INDEX)))
        return false;
    if (node->free.count == 0 || node->kind == NODE_INDEX)
        return true;
    if (node->kind == NODE_LET)
        return node->let->value->is_affine;
    if (expr->kind != EXPR_OP)
        return false;
    const Node *a = node->args.items[0], *b = list_last(&node->args);
    bool is_scaling = expr->op == OP_MUL && (a->free.count == 0 || b->free.count == 0);
    return a->is_affine && b->is_affine &&
           (is_scaling || expr->op == OP_ADD || expr->op == OP_SUB || expr->op == OP_NEG);
}

static Node *new_node(Script *script, const Expr *expr)
{
    Job *job = script->job;
    Node *node = job_make(job, Node, .expr = expr, .constant = expr->constant,
                          .kind = expr->kind == EXPR_CONSTANT ? NODE_CONSTANT : NODE_OTHER,
                          .reads = expr->kind == EXPR_ACCESS, .reduces = expr->kind == EXPR_REDUCE);
    if (expr->kind == EXPR_VAR)
        resolve_var(script, node, expr->var);
    list_each (loop, &expr->loops)
        list_push(job, &node->spans, span_of(script, loop));
    list_each (span, &node->spans) {
        inherit(job, node, span->begin);
        inherit(job, node, span->end);
    }
    list_each (arg, &expr->args) {
        list_push(job, &node->args, script_node(script, *arg));
        inherit(job, node, list_last(&node->args));
    }
    if (expr->kind == EXPR_ACCESS) {
        node->array = script_array(script, expr->tensor);
        list_push(job, &node->array->accesses, node);
    }
    node->is_affine = is_affine(node);
    return node;
}

const Node *script_node(Script *script, const Expr *expr)
{
    Node *node = map_get(&script->known, expr);
    if (!node) {
        node = new_node(script, expr);
        map_put(script->job, &script->known, expr, node);
    }
    return node;
}

static Actions resolve_body(Script *script, const Stmts *body, Actions *nest)
{
    Job *job = script->job;
    Actions actions = {0};
    list_each (it, body) {
        const Stmt *stmt = *it;
        if (stmt->kind == STMT_LET) {
            let_of(script, stmt->var);
            continue;
        }
        Action *action = job_make(job, Action, .stmt = stmt);
        list_push(job, &actions, action);
        if (stmt->kind == STMT_FOR) {
            action->span = span_of(script, &stmt->loop);
            list_push(job, nest, action);
            action->body = resolve_body(script, &stmt->body, nest);
            nest->count--;
            continue;
        }
        // A target has a node to itself even where a read shares its Expr, so both are counted.
        action->target = new_node(script, stmt->target);
        action->value = script_node(script, stmt->value);
        action->condition = stmt->condition ? script_node(script, stmt->condition) : NULL;
        list_each (loop, nest)
            list_push(job, &action->nest, *loop);
        list_push(job, &action->target->array->equations, action);
    }
    return actions;
}

Script *script_new(Job *job, const Kernel *kernel, const Arguments *arguments)
{
    Script *script = job_make(job, Script, .job = job, .arguments = arguments);
    script->body = resolve_body(script, &kernel->body, &(Actions){0});
    list_each (parameter, &kernel->parameters) {
        Range range = parameter->tensor ? parameter->tensor->range : parameter->scalar->range;
        if (range.begin) {
            script_node(script, range.begin);
            script_node(script, range.end);
        }
    }
    return script;
}
