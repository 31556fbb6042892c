// Finds a plane in a kernel of the form
//
//     for the batch {
//         equations for the edges, in loops of their own or not
//         for i { equations for the edge;  for j { equations } }
//         the ending
//     }

#include "analysis/plane_finder.h"

enum { MAX_EQUATIONS = 64 };

// An equation of the plane or of its edges.
typedef struct {
    const Stmt *stmt;
    const Expr *target; // without lets
    Loops loops;        // inside the batch
    bool is_inner;      // it is in both of the plane's loops
} Piece;

typedef struct {
    Finder finder;
    const Kernel *kernel;
    const Stmts *body; // of the batch
    int nest_at;
    Loops nest; // without lets
    LIST(Piece) pieces;
    Map read;      // Tensors
    int shifts[2]; // 1 where the edge lies before the loop's first iteration
} Reader;

static int count_loops(const Stmts *body, const Stmt **last)
{
    int count = 0;
    list_each (stmt, body)
        if ((*stmt)->kind == STMT_FOR) {
            *last = *stmt;
            count++;
        }
    return count;
}

static bool is_plane_nest(const Stmt *stmt)
{
    const Stmt *inner, *deeper;
    return stmt->kind == STMT_FOR && count_loops(&stmt->body, &inner) == 1 &&
           inner == list_last(&stmt->body) && count_loops(&inner->body, &deeper) == 0;
}

static Loop loop_without_lets(const Finder *f, Loop loop)
{
    return (Loop){loop.index, finder_without_lets(f, loop.begin), finder_without_lets(f, loop.end)};
}

static bool find_nest(Reader *r, const Stmts *body)
{
    Finder *f = &r->finder;
    int others = 0;
    for (r->body = body, r->nest_at = 0; r->nest_at < body->count; r->nest_at++) {
        const Stmt *stmt = body->items[r->nest_at];
        others += stmt->kind != STMT_LET;
        if (!is_plane_nest(stmt))
            continue;
        list_push(f->job, &r->nest, loop_without_lets(f, stmt->loop));
        list_push(f->job, &r->nest, loop_without_lets(f, list_last(&stmt->body)->loop));
        return true;
    }

    const Stmt *outer;
    if (others != 1 || count_loops(body, &outer) != 1)
        return false;
    Loop loop = loop_without_lets(f, outer->loop);
    list_push(f->job, &f->plane->batch, loop);
    return index_is_invariant(loop.begin) && index_is_invariant(loop.end) &&
           find_nest(r, &outer->body);
}

static bool note_read(const Expr *node, void *data)
{
    Reader *r = data;
    if (node->kind == EXPR_ACCESS)
        map_put(r->finder.job, &r->read, node->tensor, node);
    return true;
}

// Notes what a statement defines and reads. One that is `in_plane` also gives pieces.
static void survey(Reader *r, const Stmt *stmt, Loops loops, bool in_plane)
{
    Finder *f = &r->finder;
    if (stmt->kind == STMT_FOR) {
        expr_walk(stmt->loop.begin, note_read, r);
        expr_walk(stmt->loop.end, note_read, r);
        loops.capacity = loops.count; // so that the push copies
        list_push(f->job, &loops, stmt->loop);
        list_each (inner, &stmt->body)
            survey(r, *inner, loops, in_plane);
        return;
    }
    f->has_failed |= r->pieces.count == MAX_EQUATIONS;
    if (stmt->kind == STMT_LET || f->has_failed)
        return;
    map_put(f->job, &f->defined, stmt->target->tensor, stmt);
    expr_walk(stmt->value, note_read, r);
    if (stmt->condition)
        expr_walk(stmt->condition, note_read, r);
    if (in_plane)
        list_push(f->job, &r->pieces,
                  (Piece){stmt, finder_without_lets(f, stmt->target), loops,
                          loops.count == 2 && loops.items[0].index == r->nest.items[0].index});
}

// Each batch loop must be a subscript of its own, so that no plane can read another's cells.
static bool embed(Reader *r, const Expr *target, Embedding *embedding)
{
    Finder *f = &r->finder;
    Job *job = f->job;
    *embedding = (Embedding){.dimensions = {-1, -1}};
    for (int d = 0; d < target->args.count; d++) {
        const Expr *subscript = embedding->origins[d] = target->args.items[d];
        for (int axis = 0; axis < 2; axis++) {
            const Loop *loop = &r->nest.items[axis];
            if (!expr_uses_var(subscript, loop->index))
                continue;
            const Expr *next = index_plus(job, expr_var(job, loop->index), 1);
            int64_t step;
            if (embedding->dimensions[axis] >= 0 || embedding->dimensions[!axis] == d ||
                !expr_match_difference(job, index_replace(job, subscript, loop->index, next),
                                       subscript, &step) ||
                (step != 1 && step != -1))
                return false;
            embedding->dimensions[axis] = d;
            embedding->signs[axis] = (int)step;
            embedding->origins[d] = index_replace(job, subscript, loop->index,
                                                  index_plus(job, loop->begin, -r->shifts[axis]));
        }
    }
    list_each (loop, &f->plane->batch) {
        bool is_subscript = false;
        list_each (subscript, &target->args)
            is_subscript |= (*subscript)->kind == EXPR_VAR && (*subscript)->var == loop->index;
        if (!is_subscript)
            return false;
    }
    return embedding->dimensions[0] >= 0 && embedding->dimensions[1] >= 0;
}

// The variables are the tensors that are both defined and read here, in the order in which the
// inner cells complete them.
static bool find_variables(Reader *r)
{
    Finder *f = &r->finder;
    Plane *plane = f->plane;
    plane->variable_count = 0;
    list_each (piece, &r->pieces) {
        const Tensor *tensor = piece->target->tensor;
        bool is_last = piece->is_inner && map_get(&r->read, tensor);
        for (const Piece *later = piece + 1; later < r->pieces.items + r->pieces.count; later++)
            is_last &= later->target->tensor != tensor;
        if (!is_last)
            continue;
        if (plane->variable_count == MAX_PLANE_VARIABLES || tensor->type.lanes > 1 ||
            !embed(r, piece->target, &f->embeddings[plane->variable_count]))
            return false;
        plane->variables[plane->variable_count++] = tensor;
    }
    return plane->variable_count > 0;
}

// An edge that has equations of its own lies one step before the loops.
static bool find_shifts(Reader *r)
{
    Finder *f = &r->finder;
    list_each (piece, &r->pieces) {
        Region region;
        if (piece->is_inner)
            continue;
        if (!finder_locate(f, piece->target, &piece->loops, &region))
            return false;
        for (int axis = 0; axis < 2; axis++) {
            int64_t first;
            if (!expr_match_int(region.spans[axis].begin, &first) || first < -1)
                return false;
            r->shifts[axis] |= first == -1;
        }
    }
    return true;
}

// A bound on an index, from sizes and scalars alone; NULL if there is none.
static const Expr *extreme(const Finder *f, const Expr *expr, bool is_highest)
{
    Job *job = f->job;
    if (index_is_invariant(expr))
        return expr_cast(job, SCALAR_INDEX, expr);
    if (expr->kind == EXPR_CAST && expr->type.scalar == SCALAR_INDEX)
        return extreme(f, expr->args.items[0], is_highest);

    Range range = expr->kind == EXPR_ACCESS ? expr->tensor->range : (Range){0};
    list_each (loop, &f->plane->batch)
        if (expr->kind == EXPR_VAR && expr->var == loop->index)
            range = (Range){loop->begin, loop->end};
    if (range.begin)
        return is_highest ? index_plus(job, expr_cast(job, SCALAR_INDEX, range.end), -1)
                          : expr_cast(job, SCALAR_INDEX, range.begin);

    if (expr->kind != EXPR_OP || expr->type.scalar != SCALAR_INDEX ||
        (expr->op != OP_ADD && expr->op != OP_SUB && expr->op != OP_MIN && expr->op != OP_MAX))
        return NULL;
    const Expr *a = extreme(f, expr->args.items[0], is_highest);
    const Expr *b = extreme(f, expr->args.items[1], is_highest != (expr->op == OP_SUB));
    if (!a != !b && expr->op == (is_highest ? OP_MIN : OP_MAX))
        return a ? a : b;
    return a && b ? expr_binary(job, expr->op, a, b) : NULL;
}

static bool find_extents(Reader *r)
{
    Finder *f = &r->finder;
    Plane *plane = f->plane;
    for (int axis = 0; axis < 2; axis++) {
        const Loop *loop = &r->nest.items[axis];
        const Expr *count = index_minus(f->job, loop->end, loop->begin);
        plane->extents[axis] = index_plus(f->job, count, r->shifts[axis]);
        plane->most[axis] = extreme(f, plane->extents[axis], true);
        if (!plane->most[axis] || finder_reads_defined(f, count) ||
            expr_uses_var(loop->begin, r->nest.items[0].index))
            return false;
    }
    return true;
}

// Boundary tests

typedef struct {
    const Finder *f;
    int least[2]; // 1 along an axis whose coordinate is above 0
    Map tidied;
} Zone;

// 1 if a >= b + margin throughout the zone, 0 if nowhere, and -1 otherwise.
static int decide_at_least(const Zone *zone, const Expr *a, const Expr *b, int margin)
{
    Job *job = zone->f->job;
    if (finder_is_at_least(zone->f, a, index_plus(job, b, margin), zone->least))
        return 1;
    return finder_is_at_least(zone->f, index_plus(job, b, margin - 1), a, zone->least) ? 0 : -1;
}

static const Expr *decide_comparison(const Expr *node, void *data)
{
    const Zone *zone = data;
    if (node->kind != EXPR_OP || node->op < OP_EQ || node->op > OP_GE ||
        node->args.items[0]->type.scalar != SCALAR_INDEX)
        return NULL;
    const Expr *a = node->args.items[0], *b = node->args.items[1];
    int reaches = decide_at_least(zone, a, b, 0), passes = decide_at_least(zone, a, b, 1), truth;
    switch (node->op) {
    case OP_GE:
    case OP_LT: truth = reaches; break;
    case OP_GT:
    case OP_LE: truth = passes; break;
    default: truth = reaches == 0 || passes == 1 ? 0 : reaches == 1 && passes == 0 ? 1 : -1; break;
    }
    bool is_negated = node->op == OP_LT || node->op == OP_LE || node->op == OP_NE;
    return truth < 0 ? NULL : condition_constant(zone->f->job, truth != is_negated);
}

// `c ? true : false` and `c ? x : x` are what is left of || and && beside a decided test.
static const Expr *tidy_choice(const Expr *node, void *data)
{
    Zone *zone = data;
    Job *job = zone->f->job;
    if (node->kind != EXPR_SELECT || node->type.scalar != SCALAR_BOOL)
        return NULL;
    const Expr *tidied = map_get(&zone->tidied, node), *args[3];
    if (tidied)
        return tidied;
    for (int i = 0; i < 3; i++)
        args[i] = expr_rewrite(job, node->args.items[i], tidy_choice, zone);
    if (args[1]->kind != EXPR_CONSTANT || args[2]->kind != EXPR_CONSTANT)
        tidied = expr_select(job, args[0], args[1], args[2]);
    else if (args[1]->constant.i == args[2]->constant.i)
        tidied = args[1];
    else
        tidied = args[1]->constant.i ? args[0] : expr_unary(job, OP_NOT, args[0]);
    map_put(job, &zone->tidied, node, tidied);
    return tidied;
}

static const Expr *within_zone(Finder *f, const Expr *expr, int first_is_inner, int second_is_inner)
{
    Zone zone = {.f = f, .least = {first_is_inner, second_is_inner}};
    Region region = {0};
    for (int axis = 0; axis < 2; axis++) {
        if (zone.least[axis])
            continue;
        region.is_single[axis] = true;
        region.spans[axis].begin = expr_index(f->job, 0);
        expr = index_replace(f->job, expr, f->plane->coordinates[axis], region.spans[axis].begin);
    }
    expr = expr_rewrite(f->job, expr, decide_comparison, &zone);
    return finder_at_cell(f, expr_rewrite(f->job, expr, tidy_choice, &zone), &region);
}

// Equations

// Where a piece holds, with no test of what every cell passes. NULL if it reaches past the plane.
static const Expr *find_domain(Reader *r, const Region *region)
{
    static const int anywhere[2] = {0, 0};
    Finder *f = &r->finder;
    Job *job = f->job;
    const Expr *domain = condition_constant(job, true);
    for (int axis = 0; axis < 2; axis++) {
        const Expr *here = expr_var(job, f->plane->coordinates[axis]),
                   *extent = f->plane->extents[axis];
        Range span = region->spans[axis];
        const Expr *room = extreme(f, index_minus(job, extent, span.end), false),
                   *zero = expr_index(job, 0);
        bool ends_within =
            room && (finder_is_at_least(f, room, zero, anywhere) ||
                     facts_imply(facts_new(job, r->kernel), expr_binary(job, OP_GE, room, zero)));
        if (!ends_within || !finder_is_at_least(f, span.begin, expr_index(job, 0), anywhere))
            return NULL;
        if (!finder_is_at_least(f, expr_index(job, 0), span.begin, anywhere))
            domain = condition_and(job, domain, expr_binary(job, OP_GE, here, span.begin));
        if (!finder_is_at_least(f, span.end, extent, anywhere))
            domain = condition_and(job, domain, expr_binary(job, OP_LT, here, span.end));
    }
    return domain;
}

// An output that is not read needs no embedding: its cell is the iteration's.
static Region inner_region(const Reader *r)
{
    const Finder *f = &r->finder;
    Region region = {0};
    for (int axis = 0; axis < 2; axis++) {
        const Loop *loop = &r->nest.items[axis];
        const Expr *here =
            index_plus(f->job, expr_var(f->job, f->plane->coordinates[axis]), -r->shifts[axis]);
        map_put(f->job, &region.indices, loop->index,
                expr_binary(f->job, OP_ADD, here, loop->begin));
        region.spans[axis] = (Range){expr_index(f->job, r->shifts[axis]), f->plane->extents[axis]};
    }
    return region;
}

static bool read_piece(Reader *r, const Piece *piece, const Expr *values[MAX_PLANE_VARIABLES])
{
    Finder *f = &r->finder;
    Job *job = f->job;
    int variable = finder_variable(f, piece->target->tensor);
    Region region = inner_region(r);
    if (variable >= 0 && !finder_locate(f, piece->target, &piece->loops, &region))
        return false;
    const Expr *condition = find_domain(r, &region);
    if (!condition)
        return false;
    if (piece->stmt->condition)
        condition =
            condition_and(job, condition, finder_at_cell(f, piece->stmt->condition, &region));
    const Expr *value =
        (variable < 0 ? finder_at_cell : finder_near_cell)(f, piece->stmt->value, &region);
    if (variable >= 0)
        values[variable] = expr_select(job, condition, value, values[variable]);
    if (piece->target->tensor->role != TENSOR_OUTPUT)
        return true;

    Expr *target = job_copy(job, piece->target, sizeof *target);
    target->args = (Exprs){0};
    list_each (subscript, &piece->target->args)
        list_push(job, &target->args, finder_at_cell(f, *subscript, &region));
    list_push(job, &f->plane->stores,
              job_make(job, Stmt, .kind = STMT_EQUATION, .loc = piece->stmt->loc, .target = target,
                       .value = variable < 0 ? value : finder_at_cell(f, piece->target, &region),
                       .condition = condition));
    return !target->is_view;
}

typedef struct {
    Finder *f;
    int variable;
} OrderCheck;

static bool check_order(const Expr *node, void *data)
{
    const OrderCheck *check = data;
    const Neighbour *read = plane_neighbour(check->f->plane, node);
    check->f->has_failed |=
        read && !read->back[0] && !read->back[1] && read->variable >= check->variable;
    return true;
}

static bool read_pieces(Reader *r)
{
    Finder *f = &r->finder;
    Plane *plane = f->plane;
    const Expr *values[MAX_PLANE_VARIABLES]; // 0 in a cell that no equation defines
    for (int v = 0; v < plane->variable_count; v++)
        values[v] = expr_constant(f->job, plane->variables[v]->type.scalar, (Value){0});
    list_each (piece, &r->pieces)
        if (!read_piece(r, piece, values) || f->has_failed)
            return false;

    for (int zone = 0; zone < 4; zone++)
        for (int v = 0; v < plane->variable_count; v++) {
            const Expr *value = within_zone(f, values[v], zone / 2, zone % 2);
            expr_walk(value, check_order, &(OrderCheck){f, v});
            plane->values[zone / 2][zone % 2][v] = value;
        }
    return !f->has_failed;
}

const Plane *plane_find(Job *job, const Kernel *kernel)
{
    Plane *plane = job_array(job, Plane, 1);
    Reader r = {.finder = {.job = job, .plane = plane}, .kernel = kernel};
    Finder *f = &r.finder;
    if (!find_nest(&r, &kernel->body))
        return NULL;
    for (int i = 0; i < r.body->count; i++)
        survey(&r, r.body->items[i], (Loops){0}, i <= r.nest_at);
    for (int axis = 0; axis < 2; axis++)
        plane->coordinates[axis] =
            index_new(job, r.nest.items[axis].index->name, r.nest.items[axis].index->loc);

    // The shifts are found from one embedding, and then move it.
    if (f->has_failed || !find_variables(&r) || !find_shifts(&r) || !find_variables(&r) ||
        !find_extents(&r) || !read_pieces(&r))
        return NULL;
    plane->ending = finder_read_ending(f, r.body, r.nest_at + 1);
    return f->has_failed ? NULL : plane;
}
