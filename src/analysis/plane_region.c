// Relates a kernel's subscripts and loops to a plane's coordinates.

#include "analysis/plane_finder.h"

int finder_variable(const Finder *f, const Tensor *tensor)
{
    for (int v = 0; v < f->plane->variable_count; v++)
        if (f->plane->variables[v] == tensor)
            return v;
    return -1;
}

typedef struct {
    const Finder *f;
    bool is_found;
} DefinedSearch;

static bool note_defined(const Expr *node, void *data)
{
    DefinedSearch *search = data;
    search->is_found |= node->kind == EXPR_ACCESS && map_get(&search->f->defined, node->tensor);
    return !search->is_found;
}

bool finder_reads_defined(const Finder *f, const Expr *expr)
{
    DefinedSearch search = {.f = f};
    expr_walk(expr, note_defined, &search);
    return search.is_found;
}

const Expr *finder_without_lets(const Finder *f, const Expr *expr)
{
    return index_substitute(f->job, expr, &(Map){0});
}

// The coordinates that an access to a variable names. False if it may be in another plane.
static bool find_coordinates(const Finder *f, const Expr *access, const Expr *coordinates[2])
{
    int variable = finder_variable(f, access->tensor);
    if (variable < 0 || access->is_view)
        return false;
    const Embedding *embedding = &f->embeddings[variable];
    for (int d = 0; d < access->args.count; d++) {
        const Expr *subscript = access->args.items[d], *origin = embedding->origins[d];
        int axis = d == embedding->dimensions[1];
        int64_t difference;
        if (d == embedding->dimensions[axis])
            coordinates[axis] = embedding->signs[axis] > 0 ? index_minus(f->job, subscript, origin)
                                                           : index_minus(f->job, origin, subscript);
        else if (!expr_match_difference(f->job, subscript, origin, &difference) || difference)
            return false;
    }
    return true;
}

static bool locate_along(Finder *f, int axis, const Expr *coordinate, const Loops *loops,
                         Region *region)
{
    Job *job = f->job;
    region->is_single[axis] = true;
    region->spans[axis] = (Range){coordinate, index_plus(job, coordinate, 1)};
    list_each (loop, loops) {
        if (!expr_uses_var(coordinate, loop->index))
            continue;
        const Expr *here = expr_var(job, f->plane->coordinates[axis]);
        const Expr *index = index_solve(job, index_minus(job, coordinate, here), loop->index);
        if (!index || !region->is_single[axis] || map_get(&region->indices, loop->index))
            return false;
        map_put(job, &region->indices, loop->index, index);
        region->is_single[axis] = false;

        const Expr *begin = finder_without_lets(f, loop->begin);
        const Expr *first = index_replace(job, coordinate, loop->index, begin);
        const Expr *second = index_replace(job, coordinate, loop->index, index_plus(job, begin, 1));
        const Expr *past =
            index_replace(job, coordinate, loop->index, finder_without_lets(f, loop->end));
        int64_t step = 0;
        expr_match_difference(job, second, first, &step);
        region->spans[axis] = step > 0
                                  ? (Range){first, past}
                                  : (Range){index_plus(job, past, 1), index_plus(job, first, 1)};
    }
    return true;
}

bool finder_locate(Finder *f, const Expr *access, const Loops *loops, Region *region)
{
    const Expr *coordinates[2];
    *region = (Region){0};
    if (!find_coordinates(f, access, coordinates) ||
        !locate_along(f, 0, coordinates[0], loops, region) ||
        !locate_along(f, 1, coordinates[1], loops, region))
        return false;

    for (const Range *span = region->spans; span < region->spans + 2; span++) {
        if (finder_reads_defined(f, span->begin) || finder_reads_defined(f, span->end))
            return false;
        list_each (loop, loops)
            if (!map_get(&region->indices, loop->index) ||
                expr_uses_var(span->begin, loop->index) || expr_uses_var(span->end, loop->index))
                return false;
    }
    return true;
}

static const Var *find_placeholder(Finder *f, Neighbour wanted)
{
    list_each (known, &f->plane->neighbours)
        if (known->variable == wanted.variable && known->back[0] == wanted.back[0] &&
            known->back[1] == wanted.back[1])
            return known->placeholder;
    const Tensor *tensor = f->plane->variables[wanted.variable];
    wanted.placeholder =
        job_make(f->job, Var, .kind = VAR_INDEX, .name = tensor->name, .type = tensor->type);
    list_push(f->job, &f->plane->neighbours, wanted);
    return wanted.placeholder;
}

typedef struct {
    Finder *f;
    const Expr *here[2]; // the cell's coordinates, as its subscripts have them
} Cell;

static const Expr *replace_read(const Expr *node, void *data)
{
    const Cell *cell = data;
    Finder *f = cell->f;
    if (node->kind != EXPR_ACCESS)
        return NULL;
    if (!map_get(&f->defined, node->tensor)) {
        // Cells beyond the plane's end compute with any values, which must lead to no access.
        f->has_failed |= node->is_view || finder_reads_defined(f, node);
        return node;
    }

    const Expr *coordinates[2];
    Neighbour neighbour = {.variable = finder_variable(f, node->tensor)};
    bool is_near = find_coordinates(f, node, coordinates);
    for (int axis = 0; axis < 2 && is_near; axis++) {
        int64_t back = 0;
        is_near = expr_match_difference(f->job, cell->here[axis], coordinates[axis], &back) &&
                  back >= 0 && back <= MAX_PLANE_DISTANCE;
        neighbour.back[axis] = (int)back;
    }
    return is_near ? expr_var(f->job, find_placeholder(f, neighbour)) : node;
}

static bool check_bounds(const Expr *node, void *data)
{
    Finder *f = data;
    list_each (loop, &node->loops)
        f->has_failed |= finder_reads_defined(f, loop->begin) || finder_reads_defined(f, loop->end);
    return true;
}

const Expr *finder_near_cell(Finder *f, const Expr *expr, const Region *region)
{
    Cell cell = {.f = f};
    for (int axis = 0; axis < 2; axis++)
        cell.here[axis] = region->is_single[axis] ? region->spans[axis].begin
                                                  : expr_var(f->job, f->plane->coordinates[axis]);
    expr = index_substitute(f->job, expr, &region->indices);
    expr_walk(expr, check_bounds, f);
    return expr_rewrite(f->job, expr, replace_read, &cell);
}

const Expr *finder_at_cell(Finder *f, const Expr *expr, const Region *region)
{
    expr = finder_near_cell(f, expr, region);
    f->has_failed |= finder_reads_defined(f, expr);
    return expr;
}

void plane_measure_reach(const Plane *plane, int axis, int reach[MAX_PLANE_VARIABLES])
{
    memset(reach, 0, MAX_PLANE_VARIABLES * sizeof *reach);
    list_each (read, &plane->neighbours)
        if (read->back[axis] > reach[read->variable])
            reach[read->variable] = read->back[axis];
}

const Neighbour *plane_neighbour(const Plane *plane, const Expr *expr)
{
    list_each (neighbour, &plane->neighbours)
        if (expr->kind == EXPR_VAR && expr->var == neighbour->placeholder)
            return neighbour;
    return NULL;
}

bool finder_is_at_least(const Finder *f, const Expr *a, const Expr *b, const int least[2])
{
    Job *job = f->job;
    const Expr *excess = index_minus(job, a, b);
    const ExprSum *sum = expr_linearize(job, excess);
    list_each (term, &sum->terms)
        for (int axis = 0; axis < 2; axis++) {
            const Var *coordinate = f->plane->coordinates[axis];
            if (term->atom->kind == EXPR_VAR && term->atom->var == coordinate)
                excess =
                    index_replace(job, excess, coordinate,
                                  term->factor > 0 ? expr_index(job, least[axis])
                                                   : index_plus(job, f->plane->extents[axis], -1));
        }

    sum = expr_linearize(job, excess);
    list_each (term, &sum->terms) {
        bool is_size = term->atom->kind == EXPR_VAR && term->atom->var->kind == VAR_SIZE;
        if (term->factor < 0 || (term->factor > 0 && !is_size))
            return false;
    }
    return sum->constant >= 0;
}
