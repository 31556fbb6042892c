// Builds the program of each kind of step. A plane is spread over a grid of threads, and a line
// has a thread for each element, so whatever passes between the two goes through shared memory:
//
//     X[i, j] - L[i] * U[j] / p    the parts that vary along one axis become lines, computed once
//     X[k, j]                      a line reads a plane through a slice

#include "analysis/stationary_rule.h"

enum { MAX_FIELDS = 96, MAX_UNFOLDINGS = 16 };

// What a field was made from, by which it is found again.
typedef struct {
    const void *origin;
    const Expr *value;
    Field *field;
} Made;

typedef struct {
    Job *job;
    const Facts *facts; // about the step
    Stationary *s;
    StepKind kind;
    LIST(Made) made;
    Map fields;  // each Quantity to its Field
    Map is_open; // the Quantities whose fields are being made
    int unfoldings;
    bool has_failed;
} Builder;

typedef struct {
    Builder *b;
    Field *field;
    Shape shape; // of what it evaluates
} Reader;

static const Expr *route(const Expr *node, void *data);

static const Expr *position_of(const Builder *b, int axis)
{
    return expr_var(b->job, b->s->axes[axis].position);
}

static const Expr *give_up(Builder *b, const Expr *node)
{
    b->has_failed = true;
    return expr_constant(b->job, node->type.scalar, (Value){0});
}

typedef struct {
    const Facts *facts;
    const Stationary *s;
    Shape shape; // the most that a comparison may vary along
} Decision;

static const Expr *decide_comparison(const Expr *node, void *data)
{
    const Decision *d = data;
    Job *job = d->facts->job;
    if (node->kind != EXPR_OP || ops[node->op].gives != GIVES_BOOL ||
        !type_equal(node->args.items[0]->type, TYPE(INDEX)) || shape_of(d->s, node) & ~d->shape)
        return NULL;
    if (facts_imply(d->facts, node))
        return condition_constant(job, true);
    return facts_imply(d->facts, expr_unary(job, OP_NOT, node)) ? condition_constant(job, false)
                                                                : NULL;
}

static const Expr *decide(const Builder *b, const Facts *facts, Shape shape, const Expr *expr)
{
    return expr_rewrite(b->job, expr, decide_comparison, &(Decision){facts, b->s, shape});
}

const Expr *domain_within(Job *job, const Stationary *s, const Expr *domain, Shape shape)
{
    const Expr *rest = condition_constant(job, true);
    Exprs terms = condition_terms(job, domain);
    list_each (term, &terms)
        if (!(shape_of(s, *term) & ~shape))
            rest = condition_and(job, rest, *term);
    return rest;
}

const Expr *term_domain(Job *job, const Stationary *s, const Field *reduction)
{
    const Expr *rest = condition_constant(job, true);
    Exprs terms = condition_terms(job, reduction->domain);
    list_each (term, &terms)
        if (shape_has(shape_of(s, *term), reduction->axis))
            rest = condition_and(job, rest, *term);
    return rest;
}

bool field_reads(const Field *reader, const Field *source)
{
    list_each (read, &reader->reads)
        if (read->source == source)
            return true;
    return false;
}

bool field_can_be_deferred(const Stationary *s, const Field *update)
{
    if (update->shape != SHAPE_PLANE || update->target)
        return false;
    list_each (reader, &s->programs[STEP_STEADY].fields)
        list_each (read, &(*reader)->reads) {
            bool is_state = read->source->state == update->state;
            if (*reader == update ? read->source->shape == SHAPE_PLANE && !is_state
                                  : is_state && (*reader)->kind != FIELD_SLICE)
                return false;
        }
    return true;
}

static void add_field(Builder *b, Field *field)
{
    StepProgram *program = &b->s->programs[b->kind];
    list_each (read, &field->reads) {
        const Field *source = read->source;
        int ready = source->level + (read->is_shared && field_is_fresh(source));
        field->level = ready > field->level ? ready : field->level;
    }
    list_each (read, &field->reads) {
        Field *source = read->source;
        source->is_shared |= read->is_shared;
        if (read->is_shared && field->level > source->last_read)
            source->last_read = field->level;
    }
    if (field->level > program->last_level)
        program->last_level = field->level;
    list_push(b->job, &program->fields, field);
    b->has_failed |= program->fields.count > MAX_FIELDS;
}

static Field *make_field(Builder *b, const void *origin, Field model)
{
    list_each (made, &b->made) {
        const Field *known = made->field;
        if (made->origin == origin && known->kind == model.kind && known->shape == model.shape &&
            expr_equal(known->domain, model.domain) &&
            (!model.value || expr_equal(made->value, model.value)))
            return made->field;
    }
    Field *field = job_copy(b->job, &model, sizeof model);
    Reader reader = {b, field, field->shape};
    if (field->kind == FIELD_REDUCTION) {
        reader.shape |= shape_along(field->axis);
        b->s->axes[field->axis].is_coupled = true;
    }
    if (field->kind == FIELD_VALUE || field->kind == FIELD_REDUCTION || field->kind == FIELD_SLICE)
        field->value = expr_rewrite(b->job, field->value, route, &reader);
    add_field(b, field);
    list_push(b->job, &b->made, (Made){origin, model.value, field});
    return field;
}

static Field *current_field(Builder *b, const Quantity *q)
{
    Field *field = map_get(&b->fields, q);
    if (field)
        return field;
    Field model = q->field;
    model.value = decide(b, b->facts, SHAPE_SCALAR, model.value);
    map_put(b->job, &b->is_open, q, q);
    field = make_field(b, q, model);
    map_put(b->job, &b->is_open, q, NULL);
    map_put(b->job, &b->fields, q, field);
    return field;
}

static Field *earlier_field(Builder *b, const Quantity *q)
{
    Job *job = b->job;
    bool is_listed = false;
    list_each (state, &b->s->states)
        is_listed |= *state == &q->state;
    if (!is_listed)
        list_push(job, &b->s->states, &q->state);
    const Expr *before = index_plus(job, expr_var(job, b->s->step), -1);
    return make_field(b, q,
                      (Field){FIELD_EARLIER, q->field.name, q->field.type, q->field.shape,
                              index_replace(job, q->field.domain, b->s->step, before),
                              .state = &q->state});
}

static const Expr *add_read(Reader *r, Read read)
{
    Job *job = r->b->job;
    list_each (known, &r->field->reads)
        if (known->source == read.source && known->is_shared == read.is_shared &&
            (!read.position || expr_equal(known->position, read.position)))
            return expr_var(job, known->var);
    read.var =
        job_make(job, Var, .kind = VAR_INDEX, .name = read.source->name, .type = read.source->type);
    list_push(job, &r->field->reads, read);
    return expr_var(job, read.var);
}

static const Expr *read_field(Reader *r, Field *source, const Expr *position)
{
    Builder *b = r->b;
    bool is_held = source->kind <= FIELD_CONSTANT;
    if (!shape_is_line(source->shape))
        return add_read(r, (Read){.source = source, .is_shared = !is_held});
    int axis = line_axis(source->shape);
    bool is_own = expr_equal(position, position_of(b, axis));
    bool is_across = expr_equal(position, position_of(b, !axis));
    b->s->axes[axis].is_coupled |= !is_own;
    b->s->axes[!axis].is_coupled |= is_across;
    if (is_held && shape_is_line(r->shape) && (is_own || is_across))
        return add_read(r, (Read){.source = source});
    position = expr_rewrite(b->job, position, route, r);
    return add_read(r, (Read){.source = source, .is_shared = true, .position = position});
}

// An element of a plane that is not the reader's own.
static const Expr *read_slice(Reader *r, Field *plane, const Expr *access)
{
    Builder *b = r->b;
    const Expr *const *positions = access->args.items + 1;
    int cut = -1;
    for (int axis = 0; axis < AXES; axis++) {
        if (shape_of(b->s, positions[axis]) != SHAPE_SCALAR)
            continue;
        cut = cut < 0 ? axis : cut;
        // A single element comes from a slice that is taken anyway, if there is one.
        list_each (made, &b->made)
            if (made->origin == plane && made->field->shape == shape_along(!axis) &&
                expr_equal(made->value, positions[axis]))
                cut = axis;
    }
    if (cut < 0)
        return give_up(b, access);
    b->s->axes[cut].is_coupled = true;
    Field slice = {FIELD_SLICE,
                   plane->name,
                   plane->type,
                   shape_along(!cut),
                   condition_constant(b->job, true),
                   .value = positions[cut]};
    list_push(b->job, &slice.reads, (Read){.source = plane});
    return read_field(r, make_field(b, plane, slice), positions[!cut]);
}

// In `L[i] = i == k ? sqrt(x) : x / L[k]`, a field reads itself. Every thread works out the element
// that it needs for itself.
static const Expr *unfold(Reader *r, const Expr *access)
{
    Builder *b = r->b;
    const Field *field = &quantity_of(access)->field;
    if (++b->unfoldings > MAX_UNFOLDINGS || field->kind == FIELD_REDUCTION)
        return give_up(b, access);
    Map there = {0};
    for (int axis = 0; axis < AXES; axis++)
        map_put(b->job, &there, b->s->axes[axis].position, access->args.items[1 + axis]);
    const Facts *facts = facts_and(b->facts, index_substitute(b->job, field->domain, &there));
    const Expr *value = index_substitute(b->job, field->value, &there);
    return expr_rewrite(b->job, decide(b, facts, SHAPE_PLANE, value), route, r);
}

static const Expr *read_quantity(Reader *r, const Expr *access)
{
    Builder *b = r->b;
    const Quantity *q = quantity_of(access);
    const Expr *const *positions = access->args.items + 1;
    bool lags = access->args.items[0]->constant.i;
    if (!lags && map_get(&b->is_open, q))
        return unfold(r, access);
    Field *source = lags ? earlier_field(b, q) : current_field(b, q);
    if (source->shape != SHAPE_PLANE)
        return read_field(r, source, positions[line_axis(source->shape)]);
    bool is_own = r->shape == SHAPE_PLANE && expr_equal(positions[0], position_of(b, 0)) &&
                  expr_equal(positions[1], position_of(b, 1));
    return is_own ? read_field(r, source, NULL) : read_slice(r, source, access);
}

// Fields are evaluated without the choices around them, so an input has a guard of its own.
static const Expr *in_bounds(Job *job, const Expr *node)
{
    const Expr *holds = condition_constant(job, true);
    for (int d = 0; d < node->args.count; d++) {
        const Expr *arg = node->args.items[d];
        const Expr *inner = in_bounds(job, arg);
        if (!condition_is_true(inner))
            holds = condition_and(job, holds,
                                  expr_select(job, condition_of_argument(job, node, d), inner,
                                              condition_constant(job, true)));
        if (node->kind == EXPR_ACCESS && node->tensor->shape[d])
            holds = condition_and(
                job, holds,
                condition_within(job, expr_cast(job, SCALAR_INDEX, arg),
                                 (Range){expr_index(job, 0), node->tensor->shape[d]}));
    }
    return holds;
}

static const Expr *read_input(Reader *r, const Expr *access)
{
    Builder *b = r->b;
    Job *job = b->job;
    if (reads_computed(access))
        return give_up(b, access);
    Shape shape = shape_of(b->s, access);
    FieldKind kind = b->kind != STEP_STEADY               ? FIELD_INPUT
                     : !expr_uses_var(access, b->s->step) ? FIELD_CONSTANT
                     : shape != SHAPE_PLANE               ? FIELD_STREAM
                                                          : FIELD_INPUT;
    const Expr *domain = condition_constant(job, true);
    Exprs terms = condition_terms(job, domain_within(job, b->s, r->field->domain, shape));
    list_each (term, &terms)
        if (kind != FIELD_CONSTANT || !expr_uses_var(*term, b->s->step))
            domain = condition_and(job, domain, *term);
    const Facts *facts =
        facts_and(facts_in_loops(facts_new(job, b->facts->kernel), &b->s->batch), domain);
    domain = condition_and(job, domain, facts_prune(facts, in_bounds(job, access)));
    Field *input = make_field(
        b, NULL, (Field){kind, access->tensor->name, access->type, shape, domain, .value = access});
    return read_field(r, input, position_of(b, line_axis(shape)));
}

// What varies along one axis only, as a plane reads it. A slice or an input needs no copy.
static const Expr *read_line(Reader *r, const Expr *node, Shape shape)
{
    Builder *b = r->b;
    const Expr *position = position_of(b, line_axis(shape));
    const Quantity *q = quantity_of(node);
    bool is_ready = q ? q->field.kind != FIELD_REDUCTION &&
                            expr_equal(node->args.items[1 + line_axis(shape)], position)
                      : node->kind == EXPR_ACCESS;
    if (is_ready)
        return q ? read_quantity(r, node) : read_input(r, node);
    Field line = {FIELD_VALUE,
                  q ? q->field.name : "line",
                  node->type,
                  shape,
                  domain_within(b->job, b->s, r->field->domain, shape),
                  .value = node};
    return read_field(r, make_field(b, NULL, line), position);
}

static bool note_costly(const Expr *node, void *found)
{
    *(bool *)found |= node->kind == EXPR_OP && (node->op == OP_DIV || node->op >= OP_RSQRT);
    return !*(bool *)found;
}

bool is_costly(const Expr *expr)
{
    bool found = false;
    expr_walk(expr, note_costly, &found);
    return found;
}

// In `i == k ? X[i, j] / p : ...` the first side is a line, and its divisions can be spread out.
static const Expr *narrow_choice(Reader *r, const Expr *node)
{
    Builder *b = r->b;
    for (int axis = 0; axis < AXES && is_costly(node->args.items[1]); axis++) {
        const Var *position = b->s->axes[axis].position;
        const Expr *at = equality_solve(b->job, node->args.items[0], position);
        if (at && shape_of(b->s, at) == SHAPE_SCALAR &&
            expr_uses_var(node->args.items[1], position)) {
            const Expr *side = index_replace(b->job, node->args.items[1], position, at);
            return expr_rewrite(b->job,
                                expr_select(b->job, node->args.items[0], side, node->args.items[2]),
                                route, r);
        }
    }
    return NULL;
}

static const Expr *route(const Expr *node, void *data)
{
    Reader *r = data;
    if (!expr_reads_tensor(node, NULL))
        return node;
    if (r->b->has_failed)
        return give_up(r->b, node);
    Shape shape = shape_of(r->b->s, node);
    if (r->shape == SHAPE_PLANE && shape_is_line(shape))
        return read_line(r, node, shape);
    if (node->kind == EXPR_ACCESS)
        return quantity_of(node) ? read_quantity(r, node) : read_input(r, node);
    return node->kind == EXPR_SELECT && shape == SHAPE_PLANE ? narrow_choice(r, node) : NULL;
}

bool programs_build(const Facts *facts, const Quantities *quantities, Stationary *s)
{
    Job *job = facts->job;
    const Expr *step = expr_var(job, s->step);
    const Expr *steps[] = {
        [STEP_FIRST] = expr_binary(job, OP_EQ, step, expr_index(job, 0)),
        [STEP_STEADY] = condition_within(job, step, (Range){expr_index(job, 1), s->step_count}),
        [STEP_FINAL] = expr_binary(job, OP_EQ, step, s->step_count),
    };
    Builder builders[STEP_KINDS];
    for (StepKind kind = 0; kind < STEP_KINDS; kind++) {
        Builder *b = &builders[kind];
        *b = (Builder){job, facts_and(facts, steps[kind]), s, .kind = kind};
        list_each (q, quantities)
            if ((*q)->is_final == (kind == STEP_FINAL))
                current_field(b, *q);
        if (b->has_failed)
            return false;
    }
    list_each (q, quantities)
        list_each (state, &s->states)
            for (StepKind kind = 0; kind < STEP_FINAL && *state == &(*q)->state; kind++)
                current_field(&builders[kind], *q)->state = *state;
    return true;
}
