// Moves a statement that reads a finished recurrence into the recurrence's own loops, where each
// element is at hand as it is defined. Otherwise every row that might be read would be kept.
//
//     for i in 0..Q, j in 0..n[p] {                for i in 0..Q, j in 0..n[p] {
//         H[p, i, j] = ...                  =>         H[p, i, j] = ...
//     }                                                S[p, j] = H[p, i, j] when i == m[p] && j < 9
//     for a in 0..9 { S[p, a] = H[p, m[p], a] }    }
//
// The element is defined exactly once, so the statement still runs exactly once.

#include "lang/expr.h"
#include "schedule/loops/draft.h"

typedef struct {
    const Stmt *equation;
    Stmts *body;
    Loops loops; // inside the body that the reader is in
    int place;   // of the statement around it, in that body
} Writer;

typedef LIST(Writer) Writers;

// A perfect nest around one equation, which has no lets.
typedef struct {
    Draft *draft;
    const Loops *outer;
    Loops loops;
    Stmt equation;
    const Accumulator *accumulator;
    const Expr *element; // every other read of what is computed has the same subscripts
    Tensors tensors;
    bool is_movable;
} Reader;

static void find_writers(Job *job, Stmts *body, const Tensor *tensor, Writer at, Writers *found)
{
    for (int i = 0; i < body->count; i++) {
        Stmt *stmt = (Stmt *)body->items[i]; // the draft owns its loops
        Writer inner = {stmt, body, at.loops, at.loops.count ? at.place : i};
        if (stmt->kind == STMT_EQUATION && stmt->target->tensor == tensor)
            list_push(job, found, inner);
        if (stmt->kind == STMT_FOR) {
            inner.loops.capacity = inner.loops.count;
            list_push(job, &inner.loops, stmt->loop);
            find_writers(job, &stmt->body, tensor, inner, found);
        }
    }
}

static Writers writers_in(Job *job, Stmts *body, const Tensor *tensor)
{
    Writers found = {0};
    find_writers(job, body, tensor, (Writer){0}, &found);
    return found;
}

static bool same_subscripts(const Expr *a, const Expr *b)
{
    bool same = a->args.count == b->args.count && !a->is_view && !b->is_view;
    for (int d = 0; same && d < a->args.count; d++)
        same = expr_equal(a->args.items[d], b->args.items[d]);
    return same;
}

static bool is_computed_read(const Expr *node)
{
    return node->kind == EXPR_ACCESS && node->tensor->role != TENSOR_INPUT;
}

static bool find_computed_read(const Expr *node, void *found)
{
    *(bool *)found |= is_computed_read(node);
    return true;
}

static bool reads_computed(const Expr *expr)
{
    bool found = false;
    if (expr)
        expr_walk(expr, find_computed_read, &found);
    return found;
}

// Only a read that is sure to happen is sure to be of an element that is defined.
static bool find_element(const Expr *node, void *data)
{
    Reader *r = data;
    if (!r->element && is_computed_read(node) && node->tensor != r->equation.target->tensor)
        r->element = node;
    return node->kind != EXPR_SELECT && node->kind != EXPR_REDUCE;
}

static bool check_read(const Expr *node, void *data)
{
    Reader *r = data;
    if (!is_computed_read(node) || (r->accumulator && node->tensor == r->equation.target->tensor))
        return true;
    r->is_movable &= node->tensor->role == TENSOR_RECURRENCE &&
                     !map_get(&r->draft->accumulators, node->tensor) &&
                     node->tensor != r->equation.target->tensor &&
                     same_subscripts(node, r->element);
    list_push(r->draft->job, &r->tensors, node->tensor);
    return true;
}

static bool read_reader(Reader *r, const Stmt *stmt)
{
    Job *job = r->draft->job;
    const Map none = {0};
    for (; stmt->kind == STMT_FOR && stmt->body.count == 1; stmt = stmt->body.items[0]) {
        if (reads_computed(stmt->loop.begin) || reads_computed(stmt->loop.end))
            return false;
        list_push(job, &r->loops, stmt->loop);
    }
    if (stmt->kind != STMT_EQUATION || reads_computed(stmt->condition))
        return false;
    list_each (subscript, &stmt->target->args)
        if (reads_computed(*subscript))
            return false;
    r->equation = *stmt;
    r->accumulator = map_get(&r->draft->accumulators, stmt->target->tensor);
    expr_walk(stmt->value, find_element, r);
    if (!r->element || r->element->tensor->role != TENSOR_RECURRENCE)
        return false;
    r->equation.value = expr_substitute(job, stmt->value, &none);
    r->element = expr_substitute(job, r->element, &none);
    r->is_movable = true;
    expr_walk(r->equation.value, check_read, r);
    return r->is_movable;
}

static bool is_index(const Expr *subscript, const Loop *loop)
{
    return subscript->kind == EXPR_VAR && subscript->var == loop->index;
}

// The first dimension whose subscript is just the loop's index, or -1.
static int dimension_of(const Expr *access, const Loop *loop)
{
    for (int d = 0; d < access->args.count; d++)
        if (is_index(access->args.items[d], loop))
            return d;
    return -1;
}

static bool names_loop(const Names *names, const char *name)
{
    list_each (it, names)
        if (same_name(it->text, name))
            return true;
    return false;
}

// Whether the schedule has a plan for a loop, or with `spreads`, runs a piece of it in parallel.
static bool is_claimed(const Draft *draft, const char *name, bool spreads, int first_directive)
{
    for (int i = first_directive; i < draft->directives->count; i++) {
        const Directive *directive = &draft->directives->items[i];
        if (directive->kind == DIRECTIVE_TILE && same_name(directive->subject.text, name)) {
            list_each (piece, &directive->loops)
                if (!spreads || is_claimed(draft, piece->text, spreads, i + 1))
                    return true;
        } else if (!directive->nest.text && names_loop(&directive->loops, name) &&
                   (!spreads || directive->kind > DIRECTIVE_UNROLL)) {
            return true;
        }
    }
    return false;
}

// Whether each of the reader's loops is a dimension of its element, which the writer's loops then
// take over. Sets whether they keep their order.
static bool takes_over_loops(const Reader *r, const Writer *writer, bool *keeps_order)
{
    int last = -1;
    list_each (loop, &r->loops) {
        int d = dimension_of(r->element, loop), at = writer->loops.count - 1;
        if (d < 0)
            return false;
        while (at >= 0 &&
               !is_index(writer->equation->target->args.items[d], &writer->loops.items[at]))
            at--;
        *keeps_order &= at > last;
        last = at;
        const char *own = loop->index->name;
        const char *name = at < 0 ? own : writer->loops.items[at].index->name;
        if (r->accumulator && (is_claimed(r->draft, name, true, 0) ||
                               (!same_name(own, name) && is_claimed(r->draft, own, false, 0))))
            return false;
    }
    return true;
}

static bool suits(const Reader *r, const Writer *writer, int reader_place, bool *keeps_order)
{
    const Expr *target = writer->equation->target;
    // The element must be defined in this very iteration of the loops outside.
    list_each (loop, r->outer) {
        int d = dimension_of(r->element, loop);
        if (d < 0 || !is_index(target->args.items[d], loop))
            return false;
    }
    return writer->place < reader_place && !target->is_view &&
           takes_over_loops(r, writer, keeps_order);
}

// Folding keeps few rows by itself if the row that is read follows from the sizes.
static bool would_keep_rows(const Reader *r, const Writer *writer)
{
    if (!writer->loops.count || !reads_computed(writer->equation->value))
        return false;
    const Exprs *written = &writer->equation->target->args;
    for (int d = 0; d < written->count; d++) {
        if (!expr_uses_var(written->items[d], writer->loops.items[0].index))
            continue;
        const Expr *row = r->element->args.items[d];
        list_each (loop, &r->loops)
            if (expr_uses_var(row, loop->index))
                return true;
        if (expr_reads_tensor(row, NULL))
            return true;
    }
    return false;
}

static int place_of(const Stmts *body, const Stmt *stmt)
{
    int place = 0;
    while (body->items[place] != stmt)
        place++;
    return place;
}

// Several tensors must be defined side by side. Then the last of their equations stands for all.
static bool merge_writers(Writers *writers, const Writers *others)
{
    if (writers->count != 1 || others->count != 1)
        return false;
    Writer *a = writers->items;
    const Writer *b = others->items;
    if (a->body != b->body || a->equation->condition || b->equation->condition ||
        !same_subscripts(a->equation->target, b->equation->target))
        return false;
    if (place_of(b->body, b->equation) > place_of(a->body, a->equation))
        *a = *b;
    return true;
}

// Empty if the reader is to stay where it is.
static Writers choose_writers(const Reader *r, Stmts *body, int reader_place)
{
    Job *job = r->draft->job;
    Writers writers = writers_in(job, body, r->element->tensor);
    list_each (tensor, &r->tensors) {
        Writers own = writers_in(job, body, *tensor);
        if (own.count != writers_in(job, &r->draft->kernel.body, *tensor).count ||
            (*tensor != r->element->tensor && !merge_writers(&writers, &own)))
            return (Writers){0};
    }
    bool keeps_order = writers.count == 1, pays = false;
    list_each (writer, &writers) {
        if (!suits(r, writer, reader_place, &keeps_order))
            return (Writers){0};
        pays |= would_keep_rows(r, writer);
    }
    bool is_exact = !r->accumulator || r->accumulator->op == OP_MIN ||
                    r->accumulator->op == OP_MAX ||
                    scalar_is_integer(r->equation.target->type.scalar);
    return pays && (keeps_order || is_exact) ? writers : (Writers){0};
}

typedef struct {
    const Reader *reader;
    const Expr *written;
} Retarget;

// Under its guard the element read is the one just written, which plainer subscripts then show.
static const Expr *retarget(const Expr *node, void *data)
{
    const Retarget *to = data;
    if (!is_computed_read(node) || node->tensor == to->reader->equation.target->tensor)
        return NULL;
    Expr access = *node;
    access.args = to->written->args;
    return expr_build(to->reader->draft->job, &access);
}

static const Expr *bound_test(Job *job, Op op, const Expr *index, const Expr *bound,
                              const Writer *writer)
{
    list_each (loop, &writer->loops)
        if (is_index(index, loop) &&
            expr_equal(expr_substitute(job, op == OP_GE ? loop->begin : loop->end, &(Map){0}),
                       bound))
            return NULL;
    return expr_binary(job, op, index, bound);
}

static const Stmt *moved_equation(const Reader *r, const Writer *writer)
{
    Job *job = r->draft->job;
    const Expr *written = writer->equation->target, *guard = writer->equation->condition;
    Map indices = {0};
    list_each (loop, &r->loops) {
        const Expr *index = written->args.items[dimension_of(r->element, loop)];
        const Expr *begin = expr_substitute(job, loop->begin, &indices);
        const Expr *end = expr_substitute(job, loop->end, &indices);
        guard = guard_and(job, guard, bound_test(job, OP_GE, index, begin, writer));
        guard = guard_and(job, guard, bound_test(job, OP_LT, index, end, writer));
        map_put(job, &indices, loop->index, index);
    }
    if (r->equation.condition)
        guard = guard_and(job, guard, expr_substitute(job, r->equation.condition, &indices));
    for (int d = 0; d < written->args.count; d++) {
        const Expr *wanted = expr_substitute(job, r->element->args.items[d], &indices);
        if (!expr_equal(wanted, written->args.items[d]))
            guard = guard_and(job, guard, expr_binary(job, OP_EQ, written->args.items[d], wanted));
    }
    const Expr *value = expr_substitute(job, r->equation.value, &indices);
    return job_make(job, Stmt, .kind = STMT_EQUATION, .loc = r->equation.loc, .condition = guard,
                    .target = expr_substitute(job, r->equation.target, &indices),
                    .value = expr_rewrite(job, value, retarget, &(Retarget){r, written}));
}

static void insert(Job *job, Stmts *body, int place, const Stmt *stmt)
{
    list_push(job, body, stmt);
    for (int i = body->count - 1; i > place; i--)
        body->items[i] = body->items[i - 1];
    body->items[place] = stmt;
}

static void take_out(Stmts *body, const Stmt *stmt)
{
    for (int i = place_of(body, stmt) + 1; i < body->count; i++)
        body->items[i - 1] = body->items[i];
    body->count--;
}

// Returns the change in the number of statements up to the reader's place.
static int sink_reader(Draft *draft, Stmts *body, int place, const Loops *outer)
{
    Job *job = draft->job;
    const Stmt *stmt = body->items[place];
    Reader r = {.draft = draft, .outer = outer};
    Writers writers = read_reader(&r, stmt) ? choose_writers(&r, body, place) : (Writers){0};
    if (!writers.count)
        return 0;
    int count = body->count;
    if (r.accumulator) { // Its start comes just before it, and must come before the writers.
        Stmt *start = job_copy(job, body->items[place - 1], sizeof *start);
        if (start->condition)
            start->condition = expr_substitute(job, start->condition, &(Map){0});
        take_out(body, body->items[place - 1]);
        insert(job, body, writers.items[0].place, start);
    }
    take_out(body, stmt);
    list_each (writer, &writers)
        insert(job, writer->body, place_of(writer->body, writer->equation) + 1,
               moved_equation(&r, writer));
    return body->count - count;
}

static void sink_within(Draft *draft, Stmts *body, Loops outer)
{
    outer.capacity = outer.count;
    for (int place = 0; place < body->count; place++) {
        Stmt *stmt = (Stmt *)body->items[place];
        if (stmt->kind == STMT_FOR) {
            Loops inner = outer;
            list_push(draft->job, &inner, stmt->loop);
            sink_within(draft, &stmt->body, inner);
        }
        if (place)
            place += sink_reader(draft, body, place, &outer);
    }
}

void draft_sink(Draft *draft)
{
    // A reduction inside a systolic array would keep its elements from running together.
    list_each (directive, draft->directives)
        if (directive->kind == DIRECTIVE_SPACE)
            return;
    sink_within(draft, &draft->kernel.body, (Loops){0});
}
