// Checks a kernel's statements.

#include "lang/term.h"

// A statement, or a let, whose Vars are known only once the rest of its block has used it.
typedef struct {
    const Stmt *stmt;
    const Let *let;
} Entry;

typedef struct {
    Checker *checker;
    Kernel *kernel;
    const Item *item; // the statement being checked
    LIST(Entry) entries;
} Block;

static bool find_varying(const Expr *node, void *data)
{
    const Expr **varying = data;
    bool is_uniform =
        node->kind == EXPR_VAR
            ? node->var->kind != VAR_INDEX
            : node->kind != EXPR_ACCESS && node->kind != EXPR_REDUCE && node->type.lanes == 1;
    if (!is_uniform && !*varying)
        *varying = node;
    return !*varying;
}

const Expr *check_uniform(Checker *c, const Expr *expr, Loc loc, const char *what)
{
    limit_expr(c, expr, loc, NULL);
    const Expr *varying = NULL;
    expr_walk(expr, find_varying, (void *)&varying);
    if (varying) {
        diag_error(c->job, loc, "not-a-size", "%s may depend only on sizes, scalars and constants",
                   what);
        diag_note(c->job, varying->loc, "this is not known before the kernel runs");
        job_abandon(c->job, STATUS_BAD_SPEC);
    }
    expr = expr_substitute(c->job, expr, NULL);
    limit_expr(c, expr, loc, NULL);
    return expr;
}

static void check_requirement(Block *b)
{
    Checker *c = b->checker;
    const Node *node = b->item->value;
    if (c->loop_depth)
        check_fail(c, b->item->loc, "misplaced-require", "move it to the top of the kernel",
                   "a requirement is checked once, at the call, so it cannot stand in a loop");
    if (c->is_guessing)
        return;
    c->is_requirement = true;
    const Expr *condition = check_uniform(c, check_condition(c, node), node->loc, "a requirement");
    c->is_requirement = false;

    // A folded condition may have the place of one operand, and a failure shows the whole.
    Expr *located = job_copy(c->job, condition, sizeof *condition);
    located->loc = node->loc;
    list_push(c->job, &b->kernel->requirements, located);
}

static void check_let(Block *b)
{
    Checker *c = b->checker;
    const Item *item = b->item;
    Term *value = check_annotated(c, check_expr(c, item->value), item->type);
    Let *let = job_make(c->job, Let, .name = item->name);
    scope_declare(c, item->name, (Symbol){SYMBOL_VALUE, .value = term_let(c, let, value)});
    list_push(c->job, &b->entries, (Entry){.let = let});
}

static const Symbol *find_target(Checker *c, Name name)
{
    const Symbol *symbol = scope_find(c, name.text, SYMBOL_DATA);
    if (symbol->kind == SYMBOL_TENSOR && symbol->tensor->role != TENSOR_INPUT)
        return symbol;
    const Expr *value = symbol->value ? symbol->value->expr : NULL;
    if (symbol->kind == SYMBOL_TENSOR ||
        (value && value->kind == EXPR_VAR && value->var->kind == VAR_SCALAR))
        check_fail(c, name.loc, "assignment-to-input",
                   "declare an output after '->', or define a recurrence variable of another name",
                   "'%s' is an input, and cannot be defined", name.text);
    check_duplicate(c, name, symbol->name.loc);
}

// The type stated for a view may be the vector's or an element's.
static void check_stated_type(Checker *c, Name stated, const Expr *target)
{
    Type type = scope_type(c, stated);
    if (!type_equal(type, target->type) && !type_equal(type, target->tensor->type))
        check_mismatch(c, stated.loc, "wrong-type", NULL, "'%s' holds %s, but is said to hold %s",
                       target->tensor->name, type_name(target->type).text, type_name(type).text);
}

static void check_equation(Block *b)
{
    Checker *c = b->checker;
    const Item *item = b->item;
    const Symbol *symbol = find_target(c, item->name);
    Stmt *stmt = job_make(c->job, Stmt, STMT_EQUATION, .loc = item->loc);
    stmt->target = check_access(c, symbol->tensor, item->target);
    Term *value = check_expr(c, item->value);
    if (item->condition)
        stmt->condition = check_condition(c, item->condition);
    if (c->is_guessing && symbol->recurrence)
        infer_from_equation(c, symbol->recurrence, stmt->target, value);
    if (stmt->target->type.scalar == SCALAR_VOID)
        return;

    if (item->type.text)
        check_stated_type(c, item->type, stmt->target);
    stmt->value = term_as(c, value, stmt->target->type);
    limit_expr(c, stmt->target, item->target->loc, NULL);
    limit_expr(c, stmt->value, item->value->loc, NULL);
    if (item->condition)
        limit_expr(c, stmt->condition, item->condition->loc, NULL);
    list_push(c->job, &b->entries, (Entry){.stmt = stmt});
}

static void check_for(Block *b)
{
    Checker *c = b->checker;
    const LoopsSyntax *loops = &b->item->loops;
    ScopeView outer = scope_enter(c, c->view);
    Stmt *nest = job_array(c->job, Stmt, loops->count);
    for (int i = 0; i < loops->count; i++) {
        const LoopSyntax *syntax = &loops->items[i];
        nest[i] = (Stmt){STMT_FOR, syntax->index.loc, .loop = check_loop(c, syntax)};
        limit_expr(c, nest[i].loop.begin, syntax->range->loc, NULL);
        limit_expr(c, nest[i].loop.end, syntax->range->loc, NULL);
        if (i > 0)
            list_push(c->job, &nest[i - 1].body, &nest[i]);
    }
    c->loop_depth += loops->count;
    nest[loops->count - 1].body = check_body(c, b->kernel, &b->item->body);
    c->loop_depth -= loops->count;
    c->view = outer;
    list_push(c->job, &b->entries, (Entry){.stmt = nest});
}

static void check_statement(Job *job, void *data)
{
    (void)job;
    Block *b = data;
    Checker *c = b->checker;
    limit_begin_statement(c, b->item->loc);
    switch (b->item->kind) {
    case ITEM_FOR: check_for(b); break;
    case ITEM_LET: check_let(b); break;
    case ITEM_REQUIRE: check_requirement(b); break;
    case ITEM_FN: {
        Symbol *fn = scope_declare(c, b->item->name, (Symbol){SYMBOL_FN, .item = b->item});
        fn->home = c->view;
        break;
    }
    default: check_equation(b);
    }
}

// A mismatch may come from a type that a later round will widen, so the statement is passed over.
static void guess_statement(Block *b)
{
    Checker *c = b->checker;
    Checker before = *c;
    Status status = job_run(c->job, check_statement, b);
    if (status == STATUS_OK)
        return;
    if (!c->has_misguessed)
        job_abandon(c->job, status);
    before.file_work = c->file_work;
    before.has_learned = c->has_learned;
    before.operand_depth = 0;
    *c = before;
    if (b->item->kind == ITEM_LET)
        scope_declare(c, b->item->name,
                      (Symbol){SYMBOL_VALUE, .value = term_guess(c, NULL, b->item->loc)});
}

Stmts check_body(Checker *c, Kernel *kernel, const Items *body)
{
    Block b = {.checker = c, .kernel = kernel};
    list_each (item, body) {
        b.item = *item;
        if (c->is_guessing)
            guess_statement(&b);
        else
            check_statement(c->job, &b);
    }

    Stmts stmts = {0};
    list_each (entry, &b.entries) {
        if (!entry->let) {
            list_push(c->job, &stmts, entry->stmt);
            continue;
        }
        list_each (var, &entry->let->vars)
            if ((*var)->value->kind != EXPR_CONSTANT)
                list_push(c->job, &stmts,
                          job_make(c->job, Stmt, STMT_LET, (*var)->loc, .var = *var));
    }
    return stmts;
}
