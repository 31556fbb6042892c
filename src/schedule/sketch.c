// Works out the array that a schedule describes. A dependence d becomes the link P d with the delay
// s . d, for the schedule's space map P and time map s. An input that is the same all along a loop
// travels along it, and so does a reduction's total.

#include "schedule/sketch.h"

#include "lang/expr.h"

enum { MAX_NEST = 64 };

typedef struct {
    Job *job;
    const Directives *directives;
    LoopSums rows[2]; // that each axis stands for
    const LoopSum *time;
    const Var *nest[MAX_NEST];
    int depth;
    const Expr *target;
    bool
        passes_on; // the equation only hands a value on, so its variable shows the way of its input
    Sketch sketch;
} Sketcher;

// The written loop that a loop of the schedule is a piece of, and its extent if that is fixed.
static const char *source_of(const Sketcher *s, const char *loop, int64_t *extent)
{
    list_each (d, s->directives)
        for (int i = 0; d->kind == DIRECTIVE_TILE && i < d->loops.count; i++)
            if (strcmp(d->loops.items[i].text, loop) == 0 && strcmp(d->subject.text, loop) != 0) {
                *extent = d->factors.items[i];
                return source_of(s, d->subject.text, &(int64_t){0});
            }
    return loop;
}

static int64_t apply(const Sketcher *s, const LoopSum *sum, const int64_t *distance)
{
    int64_t total = 0;
    list_each (term, sum)
        for (int n = 0; n < s->depth; n++)
            if (strcmp(source_of(s, term->loop.text, &(int64_t){0}), s->nest[n]->name) == 0)
                total += term->factor * distance[n];
    return total;
}

static void add_link(Sketcher *s, const char *tensor, const int64_t *distance, bool is_reuse)
{
    Link link = {.tensor = tensor};
    bool is_anywhere = false;
    for (int n = 0; n < s->depth; n++)
        is_anywhere |= distance[n] != 0;
    for (int axis = 0; axis < 2; axis++)
        list_each (row, &s->rows[axis])
            link.step[axis] += apply(s, row, distance);
    bool moves = link.step[0] || link.step[1];
    link.delay = s->time ? apply(s, s->time, distance) : !moves;
    if (is_reuse && link.delay < 0) // It may as well go the other way.
        link = (Link){tensor, {-link.step[0], -link.step[1]}, -link.delay};

    list_each (known, &s->sketch.links)
        if (strcmp(known->tensor, tensor) == 0 && known->delay == link.delay &&
            known->step[0] == link.step[0] && known->step[1] == link.step[1])
            return;
    if (is_anywhere && (moves || (link.delay && (!is_reuse || s->time))))
        list_push(s->job, &s->sketch.links, link);
}

static void add_along(Sketcher *s, const char *tensor, int loop, bool is_reuse)
{
    int64_t distance[MAX_NEST] = {0};
    distance[loop] = 1;
    add_link(s, tensor, distance, is_reuse);
}

// A read whose subscripts are the equation's own but for constants, each along one loop.
static void add_dependence(Sketcher *s, const Expr *read)
{
    int64_t distance[MAX_NEST] = {0};
    for (int d = 0; d < read->args.count; d++) {
        const Expr *own = expr_substitute(s->job, s->target->args.items[d], &(Map){0});
        int64_t back;
        if (!expr_match_difference(s->job, own,
                                   expr_substitute(s->job, read->args.items[d], &(Map){0}), &back))
            return;
        for (int n = 0; n < s->depth; n++)
            if (own->kind == EXPR_VAR && own->var == s->nest[n])
                distance[n] = back;
    }
    add_link(s, read->tensor->name, distance, false);
}

static bool visit(const Expr *node, void *data)
{
    Sketcher *s = data;
    if (node->kind == EXPR_REDUCE && s->depth + node->loops.count <= MAX_NEST) {
        list_each (loop, &node->loops)
            s->nest[s->depth++] = loop->index;
        add_along(s, node->op == OP_ADD ? "sum" : ops[node->op].spelling, s->depth - 1, false);
        expr_walk(node->args.items[0], visit, s);
        s->depth -= node->loops.count;
        return false;
    }
    if (node->kind != EXPR_ACCESS)
        return true;
    if (node->tensor->role != TENSOR_INPUT && node->args.count == s->target->args.count)
        add_dependence(s, node);
    for (int n = 0; n < s->depth && node->tensor->role == TENSOR_INPUT && !s->passes_on; n++)
        if (!expr_uses_var(node, s->nest[n]))
            add_along(s, node->tensor->name, n, true);
    return true;
}

static void visit_body(Sketcher *s, const Stmts *body)
{
    list_each (it, body) {
        if ((*it)->kind == STMT_FOR && s->depth < MAX_NEST) {
            s->nest[s->depth++] = (*it)->loop.index;
            visit_body(s, &(*it)->body);
            s->depth--;
        } else if ((*it)->kind == STMT_EQUATION) {
            const Expr *value = (*it)->value;
            s->target = (*it)->target;
            s->passes_on = value->kind == EXPR_SELECT &&
                           value->args.items[1]->kind == EXPR_ACCESS &&
                           value->args.items[2]->kind == EXPR_ACCESS;
            expr_walk((*it)->value, visit, s);
        }
    }
}

static LoopSums find_rows(Sketcher *s)
{
    LoopSums rows = {0};
    list_each (d, s->directives) {
        if (d->kind == DIRECTIVE_SPACE) {
            s->time = d->time.count ? &list_last(&d->time) : NULL;
            return d->space;
        }
        for (int i = 0;
             (d->kind == DIRECTIVE_THREADS || d->kind == DIRECTIVE_VECTOR) && i < d->loops.count;
             i++) {
            LoopSum row = {0};
            list_push(s->job, &row, (LoopTerm){1, d->loops.items[i]});
            list_push(s->job, &rows, row);
        }
    }
    return rows;
}

static void add_row(Sketcher *s, int axis, const LoopSum *row)
{
    ArrayAxis *a = &s->sketch.axes[axis];
    Text name = text_new(s->job);
    text_printf(&name, "%s%s", a->name ? a->name : "", a->name ? " x " : "");
    list_each (term, row) {
        int64_t size = term->factor < 0 ? -term->factor : term->factor, extent = 0;
        text_printf(&name, "%s%s%s",
                    term->factor < 0     ? " - "
                    : term == row->items ? ""
                                         : " + ",
                    size == 1 ? "" : job_format(s->job, "%lld ", (long long)size), term->loop.text);
        source_of(s, term->loop.text, &extent);
        a->extent = row->count > 1 ? 0 : extent * (a->name ? a->extent : 1);
    }
    a->name = name.chars;
    list_push(s->job, &s->rows[axis], *row);
    s->sketch.axis_count = axis + 1;
}

// A contraction's two axes are its two operands' loops.
static int axis_of(const Sketcher *s, const Contraction *contraction, const LoopSums *rows,
                   int number)
{
    LoopRole roles[2] = {ROLE_FIRST, ROLE_FIRST};
    for (int i = 0; contraction && i < 2; i++)
        list_each (loop, &contraction->loops)
            if (strcmp(loop->index->name,
                       source_of(s, rows->items[i ? number : 0].items[0].loop.text,
                                 &(int64_t){0})) == 0)
                roles[i] = loop->role;
    return contraction && rows->count > 2 ? roles[0] != roles[1] : number > 0;
}

Sketch sketch_array(Job *job, const PartPlan *plan)
{
    Sketcher s = {.job = job, .directives = &plan->directives};
    LoopSums rows = find_rows(&s);
    for (int i = 0; i < rows.count; i++)
        add_row(&s, axis_of(&s, plan->part.contraction, &rows, i), &rows.items[i]);
    visit_body(&s, &plan->part.kernel->body);
    return s.sketch;
}
