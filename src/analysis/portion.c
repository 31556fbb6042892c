// Finds loops that can be narrowed together, and how far to narrow them.

#include "analysis/portion.h"

#include "analysis/part_step.h"

// Enough for each part to fill a large GPU many times over.
static const int64_t PORTION_BYTES = 256 << 20;

// Sizes

static const Expr *extent_of(Job *job, Range range)
{
    return index_minus(job, range.end, range.begin);
}

static const Expr *real(Job *job, const Expr *index)
{
    return expr_cast(job, SCALAR_F64, expr_cast(job, SCALAR_INDEX, index));
}

// Of the intermediates that may outgrow every argument, as an f64, which cannot overflow.
static const Expr *excess_bytes(Job *job, const Kernel *kernel, const Tensors *intermediates)
{
    const Expr *total = real(job, expr_index(job, 0));
    list_each (it, intermediates) {
        const Expr *bytes = real(job, expr_index(job, type_bytes((*it)->type)));
        Range box[MAX_RANK];
        for (int d = 0; d < (*it)->rank; d++) {
            box[d] = (Range){expr_index(job, 0), (*it)->shape[d]};
            bytes = expr_binary(job, OP_MUL, bytes, real(job, box[d].end));
        }
        if (!box_fits_an_argument(job, kernel, box, (*it)->rank))
            total = expr_binary(job, OP_ADD, total, bytes);
    }
    return total;
}

bool portions_are_needed(Job *job, const Kernel *kernel, const Tensors *intermediates,
                         const Map *sizes)
{
    Value bytes;
    return intermediates->count &&
           expr_evaluate(excess_bytes(job, kernel, intermediates), sizes, &bytes) &&
           bytes.re > (double)PORTION_BYTES;
}

static void put_portion(Job *job, Map *values, const PortionAxis *axis, const Expr *count,
                        bool is_last)
{
    map_put(job, values, axis->count, count);
    map_put(job, values, axis->first,
            is_last ? index_minus(job, axis->range.end, count) : axis->range.begin);
}

Map portions_values(Job *job, const Portions *portions, bool is_last)
{
    Map values = {0};
    list_each (axis, &portions->axes)
        put_portion(job, &values, axis, axis->length, is_last);
    return values;
}

static const Expr *divide_up(Job *job, const Expr *number, const Expr *divisor)
{
    divisor = index_extreme(job, OP_MAX, divisor, expr_index(job, 1));
    return expr_binary(job, OP_DIV, index_plus(job, expr_binary(job, OP_ADD, number, divisor), -1),
                       divisor);
}

// An axis is cut only once those outside it are down to one trip.
static void choose_lengths(Job *job, Portions *portions, const Expr *bytes)
{
    const Expr *one = expr_index(job, 1), *room = real(job, expr_index(job, PORTION_BYTES));
    Map values = portions_values(job, portions, true);
    list_each (axis, &portions->axes) {
        put_portion(job, &values, axis, expr_index(job, 0), true);
        const Expr *fixed = expr_substitute(job, bytes, &values);
        put_portion(job, &values, axis, one, true);
        const Expr *added = expr_binary(job, OP_SUB, expr_substitute(job, bytes, &values), fixed);
        const Expr *trip_bytes = expr_binary(job, OP_MAX, added, real(job, one));
        const Expr *most = expr_cast(job, SCALAR_INDEX, expr_binary(job, OP_DIV, room, trip_bytes));
        const Expr *extent = extent_of(job, axis->range);
        axis->length = divide_up(job, extent, divide_up(job, extent, most));
    }
}

// Loops

// An equation, and the loops around it, whose bounds name no let.
typedef struct {
    const Stmt *stmt;
    Loops loops;
} Equation;

typedef LIST(Equation) Equations;

static void list_equations(Job *job, const Stmts *body, const Loops *around, Equations *equations)
{
    list_each (it, body) {
        if ((*it)->kind == STMT_EQUATION)
            list_push(job, equations, (Equation){*it, *around});
        if ((*it)->kind != STMT_FOR)
            continue;
        Loops inner = {0};
        list_each (loop, around)
            list_push(job, &inner, *loop);
        const Loop *own = &(*it)->loop;
        list_push(job, &inner,
                  (Loop){own->index, expr_substitute(job, own->begin, &(Map){0}),
                         expr_substitute(job, own->end, &(Map){0})});
        list_equations(job, &(*it)->body, &inner, equations);
    }
}

typedef struct {
    const Tensor *tensor;
    int dimension;
} Cut;

// Loops over one range, and the tensors whose elements each belong to one trip of them.
typedef struct {
    Job *job;
    const Equations *equations;
    Range range;
    Vars indices;
    LIST(Cut) cuts;
    bool is_broken;
} Narrowing;

static bool is_narrowed(const Narrowing *n, const Var *index)
{
    list_each (own, &n->indices)
        if (*own == index)
            return true;
    return false;
}

static const Cut *cut_of(const Narrowing *n, const Tensor *tensor)
{
    list_each (cut, &n->cuts)
        if (cut->tensor == tensor)
            return cut;
    return NULL;
}

static const Var *plain_subscript(const Expr *access, int dimension)
{
    const Expr *subscript = access->args.items[dimension];
    bool is_wide = access->is_view && access->view_dimension == dimension;
    return subscript->kind == EXPR_VAR && !is_wide ? subscript->var : NULL;
}

static const Loop *find_loop(const Equation *equation, const Var *index)
{
    list_each (loop, &equation->loops)
        if (loop->index == index)
            return loop;
    return NULL;
}

// A cut tensor's equations narrow a loop each, and the equations in such a loop cut their tensors.
static void spread_over(Narrowing *n, const Equation *equation)
{
    const Expr *target = equation->stmt->target;
    const Cut *cut = cut_of(n, target->tensor);
    if (cut) {
        const Loop *loop = find_loop(equation, plain_subscript(target, cut->dimension));
        n->is_broken |= !loop || !expr_equal(loop->begin, n->range.begin) ||
                        !expr_equal(loop->end, n->range.end);
        if (!n->is_broken && !is_narrowed(n, loop->index))
            list_push(n->job, &n->indices, loop->index);
    }
    int narrowed = 0;
    list_each (loop, &equation->loops)
        narrowed += is_narrowed(n, loop->index);
    for (int d = 0; narrowed && !cut_of(n, target->tensor) && d < target->args.count; d++)
        if (is_narrowed(n, plain_subscript(target, d)))
            list_push(n->job, &n->cuts, (Cut){target->tensor, d});
    n->is_broken |= narrowed > 1 || (narrowed && !cut_of(n, target->tensor));
}

static bool check_read(const Expr *node, void *data)
{
    Narrowing *n = data;
    const Cut *cut = node->kind == EXPR_ACCESS ? cut_of(n, node->tensor) : NULL;
    n->is_broken |= cut && !is_narrowed(n, plain_subscript(node, cut->dimension));
    return true;
}

// Cuts one more tensor, unless some trip would then read another's elements.
static bool try_cut(Narrowing *narrowing, Cut cut)
{
    Narrowing n = {narrowing->job, narrowing->equations, narrowing->range, .is_broken = false};
    list_each (earlier, &narrowing->cuts)
        list_push(n.job, &n.cuts, *earlier);
    list_push(n.job, &n.cuts, cut);
    for (int known = 0; known < n.cuts.count + n.indices.count && !n.is_broken;) {
        known = n.cuts.count + n.indices.count;
        list_each (equation, n.equations)
            spread_over(&n, equation);
    }
    list_each (equation, n.equations) {
        expr_walk(equation->stmt->target, check_read, &n);
        expr_walk(equation->stmt->value, check_read, &n);
        if (equation->stmt->condition)
            expr_walk(equation->stmt->condition, check_read, &n);
    }
    if (!n.is_broken)
        *narrowing = n;
    return !n.is_broken;
}

// Cuts what can be, from the last equation back: a tensor's readers must be narrowed before it is.
static void cut_sources(Narrowing *n)
{
    for (int e = n->equations->count - 1; e >= 0; e--) {
        const Tensor *tensor = n->equations->items[e].stmt->target->tensor;
        for (int d = 0; d < tensor->rank && !cut_of(n, tensor); d++)
            try_cut(n, (Cut){tensor, d});
    }
}

static Stmts narrow_body(const Narrowing *n, const Stmts *body, Range portion)
{
    Stmts narrowed = {0};
    list_each (it, body) {
        Stmt *stmt = job_copy(n->job, *it, sizeof *stmt);
        stmt->body = narrow_body(n, &stmt->body, portion);
        if (stmt->kind == STMT_FOR && is_narrowed(n, stmt->loop.index))
            stmt->loop = (Loop){stmt->loop.index, portion.begin, portion.end};
        list_push(n->job, &narrowed, stmt);
    }
    return narrowed;
}

static const Kernel *narrow_kernel(const Narrowing *n, const Kernel *kernel,
                                   const PortionAxis *axis)
{
    Job *job = n->job;
    const Expr *first = expr_var(job, axis->first);
    Range portion = {first, expr_binary(job, OP_ADD, first, expr_var(job, axis->count))};
    Kernel *narrowed = job_copy(job, kernel, sizeof *kernel);
    narrowed->sizes = (Vars){0};
    narrowed->requirements = (Exprs){0};
    list_each (size, &kernel->sizes)
        list_push(job, &narrowed->sizes, *size);
    list_push(job, &narrowed->sizes, axis->first);
    list_push(job, &narrowed->sizes, axis->count);
    list_each (requirement, &kernel->requirements)
        list_push(job, &narrowed->requirements, *requirement);
    list_push(job, &narrowed->requirements, expr_binary(job, OP_GE, first, n->range.begin));
    list_push(job, &narrowed->requirements, expr_binary(job, OP_LE, portion.end, n->range.end));
    narrowed->body = narrow_body(n, &kernel->body, portion);
    return narrowed;
}

// The search

typedef struct {
    Job *job;
    bool cuts_scans;
    Equations equations;  // as written
    const Kernel *kernel; // as narrowed so far
    Map taken;            // the indices of its narrowed loops
    Portions *portions;
} Search;

static const Var *size_new(Job *job, const Var *index, const char *what)
{
    return job_make(job, Var, VAR_SIZE, job_format(job, "%s_%s", index->name, what), index->loc,
                    .type = index->type);
}

// A size is at least 0, which `first` and `count` must be too.
static bool is_span_of_sizes(const Search *s, Range range)
{
    return index_is_natural(range.begin) && index_is_invariant(range.end) &&
           facts_imply(facts_new(s->job, s->kernel),
                       expr_binary(s->job, OP_GE, range.end, range.begin));
}

static void try_axis(Search *s, const Equation *equation, int dimension)
{
    Job *job = s->job;
    const Expr *target = equation->stmt->target;
    const Loop *loop = find_loop(equation, plain_subscript(target, dimension));
    if (!loop || map_get(&s->taken, loop->index))
        return;
    Narrowing n = {job, &s->equations, {loop->begin, loop->end}, .is_broken = false};
    if (!is_span_of_sizes(s, n.range) || !try_cut(&n, (Cut){target->tensor, dimension}))
        return;
    cut_sources(&n);
    list_each (index, &n.indices)
        if (map_get(&s->taken, *index))
            return;
    PortionAxis axis = {n.range, size_new(job, loop->index, "first"),
                        size_new(job, loop->index, "count"), extent_of(job, n.range)};
    const Kernel *narrowed = narrow_kernel(&n, s->kernel, &axis);
    Parts parts = parts_split(job, narrowed, s->cuts_scans);
    if (!expr_uses_var(excess_bytes(job, narrowed, &parts.intermediates), axis.count))
        return;
    list_each (index, &n.indices)
        map_put(job, &s->taken, *index, *index);
    list_push(job, &s->portions->axes, axis);
    s->portions->parts = parts;
    s->kernel = narrowed;
}

const Portions *portions_find(Job *job, const Kernel *kernel, bool cuts_scans)
{
    Search s = {job, cuts_scans, .kernel = kernel, .portions = job_array(job, Portions, 1)};
    list_equations(job, &kernel->body, &(Loops){0}, &s.equations);
    list_each (equation, &s.equations) {
        const Tensor *tensor = equation->stmt->target->tensor;
        for (int d = 0; d < tensor->rank && tensor->role == TENSOR_OUTPUT; d++)
            try_axis(&s, equation, d);
    }
    if (s.portions->axes.count == 0)
        return NULL;
    choose_lengths(job, s.portions, excess_bytes(job, s.kernel, &s.portions->parts.intermediates));
    return s.portions;
}
