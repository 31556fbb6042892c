// Finds a filter's axes, and parts its terms into operands:
//
//     abs(f32(x[i + p]) - w[p]) * gain[i]   =>   abs(a - b) * c
//
// where a follows the window, b the tap and c the cell.

#include "analysis/filter.h"

#include "analysis/part_product.h"
#include "analysis/tap.h"

enum { MAX_TOTALS = 4, MAX_STAGED = 6, MAX_STRIDE = 4, MAX_EQUATION_NODES = 600 };

typedef struct {
    Job *job;
    const Kernel *kernel;
    Filter filter;
    Loops depth;
    Exprs reductions;       // as written, one for each total
    FilterAxis *axis;       // whose taps are sought
    FilterOperand *operand; // whose reads are
    Map mended;             // a total's Var to what the mending reads in its place
    bool has_failed;
} Finder;

// The nest

static const Expr *without_lets(const Finder *f, const Expr *expr)
{
    return expr_substitute(f->job, expr, &(Map){0});
}

// Returns the innermost body, or NULL unless the nest is a perfect one over a box.
static const Stmts *enter_nest(Finder *f, const Stmts *body)
{
    const Stmt *inner = NULL;
    int count = 0;
    list_each (stmt, body) {
        count += (*stmt)->kind != STMT_LET;
        inner = (*stmt)->kind == STMT_FOR ? *stmt : inner;
    }
    if (!inner)
        return body;
    Loop loop = {inner->loop.index, without_lets(f, inner->loop.begin),
                 without_lets(f, inner->loop.end)};
    list_push(f->job, &f->filter.nest, loop);
    return count == 1 && loop_is_invariant(&loop) ? enter_nest(f, &inner->body) : NULL;
}

static bool note_obstacle(const Expr *node, void *data)
{
    Finder *f = data;
    f->has_failed |= node->type.lanes > 1;
    if (node->kind == EXPR_ACCESS)
        list_each (stmt, &f->filter.epilogue)
            f->has_failed |= (*stmt)->target->tensor == node->tensor;
    return true;
}

static const Expr *take_total(const Expr *node, void *data)
{
    Finder *f = data;
    if (node->kind != EXPR_REDUCE)
        return NULL;
    for (int n = 0; n < f->reductions.count; n++)
        if (expr_equal(f->reductions.items[n], node))
            return expr_var(f->job, f->filter.totals.items[n].var);
    const Var *var = job_make(f->job, Var, VAR_INDEX, "total", node->loc, .type = node->type);
    list_push(f->job, &f->reductions, node);
    list_push(f->job, &f->filter.totals,
              (FilterTotal){var, node->op, node->args.items[0], node->loops});
    return expr_var(f->job, var);
}

static void read_equations(Finder *f, const Stmts *body)
{
    Exprs read = {0};
    list_each (stmt, body) {
        if ((*stmt)->kind != STMT_EQUATION)
            continue;
        Stmt *equation = job_copy(f->job, *stmt, sizeof *equation);
        equation->target = without_lets(f, equation->target);
        f->has_failed |= equation->target->type.lanes > 1;
        list_each (subscript, &equation->target->args)
            list_push(f->job, &read, *subscript);
        const Expr **parts[] = {&equation->value, &equation->condition};
        for (size_t n = 0; n < COUNT_OF(parts) && *parts[n] && !f->has_failed; n++) {
            list_push(f->job, &read, without_lets(f, *parts[n]));
            f->has_failed |= tree_size(list_last(&read)) > MAX_EQUATION_NODES;
            *parts[n] = expr_rewrite(f->job, list_last(&read), take_total, f);
        }
        list_push(f->job, &f->filter.epilogue, equation);
    }
    list_each (expr, &read)
        expr_walk(*expr, note_obstacle, f);
}

// The depth

// Where a tap lies within its bounds, with each side of a `min` or `max` as a test of its own.
static const Expr *condition_of_tap(Job *job, const Loop *loop)
{
    const Expr *begins[2] = {loop->begin, loop->begin}, *ends[2] = {loop->end, loop->end};
    index_split_extremum(job, loop->begin, OP_MAX, begins);
    index_split_extremum(job, loop->end, OP_MIN, ends);
    const Expr *tap = expr_var(job, loop->index);
    return condition_and(job, condition_within(job, tap, (Range){begins[0], ends[0]}),
                         condition_within(job, tap, (Range){begins[1], ends[1]}));
}

// Puts a total's term over the loops of the first. Bounds that vary, as a causal filter's do, are
// widened to all that they allow, with a guard on the term.
static bool share_depth(Finder *f, const Expr *reduction, FilterTotal *total)
{
    Job *job = f->job;
    bool is_first = !f->depth.count;
    if (!is_first && reduction->loops.count != f->depth.count)
        return false;
    Loops around = loops_join(job, &f->filter.nest, &reduction->loops);
    const Expr *inside = condition_constant(job, true);
    Map indices = {0};
    for (int n = 0; n < reduction->loops.count; n++) {
        const Loop *loop = &reduction->loops.items[n];
        Range range = {loop->begin, loop->end};
        if (!loop_is_invariant(loop)) {
            if (!index_range(job, expr_var(job, loop->index), &around, &range))
                return false;
            inside = condition_and(job, inside, condition_of_tap(job, loop));
        }
        if (is_first)
            list_push(job, &f->depth, (Loop){loop->index, range.begin, range.end});
        const Loop *shared = &f->depth.items[n];
        if (!expr_equal(shared->begin, range.begin) || !expr_equal(shared->end, range.end))
            return false;
        map_put(job, &indices, loop->index, expr_var(job, shared->index));
    }
    const Facts *facts = facts_in_loops(facts_new(job, f->kernel), &f->depth);
    inside = facts_prune(facts, expr_substitute(job, inside, &indices));
    Scalar scalar = total->var->type.scalar;
    total->term = expr_select(job, inside, expr_substitute(job, total->term, &indices),
                              expr_constant(job, scalar, value_identity(total->op, scalar)));
    return scalar != SCALAR_INDEX;
}

// The axes

static bool is_on_axis(const Filter *filter, const Var *index)
{
    for (const FilterAxis *axis = filter->axes; axis < filter->axes + FILTER_AXES; axis++)
        if (axis->cells.index == index || axis->taps.index == index)
            return true;
    return false;
}

static Loops off_the_axes(const Finder *f, const Loops *loops)
{
    Loops rest = {0};
    list_each (loop, loops)
        if (!is_on_axis(&f->filter, loop->index))
            list_push(f->job, &rest, *loop);
    return rest;
}

static bool seek_taps(const Expr *node, void *data)
{
    Finder *f = data;
    FilterAxis *axis = f->axis;
    int64_t stride, step;
    if (axis->taps.index || node->kind != EXPR_OP || node->type.scalar != SCALAR_INDEX ||
        !index_factor(f->job, node, axis->cells.index, &stride) || stride < 1 ||
        stride > MAX_STRIDE)
        return true;
    list_each (loop, &f->depth)
        if (!is_on_axis(&f->filter, loop->index) &&
            index_factor(f->job, node, loop->index, &step) && (step == 1 || step == -1))
            *axis = (FilterAxis){axis->cells, *loop, (int)stride, step < 0};
    return true;
}

static void find_axes(Finder *f)
{
    const Exprs *subscripts = &f->filter.epilogue.items[0]->target->args;
    for (int a = FILTER_COLUMNS, d = subscripts->count - 1; a >= 0 && d >= 0; a--, d--) {
        f->axis = &f->filter.axes[a];
        list_each (loop, &f->filter.nest)
            if (expr_uses_var(subscripts->items[d], loop->index) &&
                !is_on_axis(&f->filter, loop->index))
                f->axis->cells = *loop;
        list_each (total, &f->filter.totals)
            if (f->axis->cells.index)
                expr_walk(total->term, seek_taps, f);
    }
    f->filter.batch = off_the_axes(f, &f->filter.nest);
    f->filter.outer = off_the_axes(f, &f->depth);
}

// The operands

static bool uses(const Expr *expr, const Loop *loop)
{
    return loop->index && expr_uses_var(expr, loop->index);
}

static bool slides(Job *job, const FilterAxis *axis, const Expr *node)
{
    if (!uses(node, &axis->cells) && !uses(node, &axis->taps))
        return true;
    const Expr *index = node;
    if (node->kind == EXPR_OP && node->type.scalar == SCALAR_BOOL && node->args.count == 2 &&
        node->args.items[0]->type.scalar == SCALAR_INDEX)
        index = index_minus(job, node->args.items[0], node->args.items[1]);
    int64_t stride, step;
    if (index->type.scalar == SCALAR_INDEX &&
        index_factor(job, index, axis->cells.index, &stride) &&
        index_factor(job, index, axis->taps.index, &step))
        return stride % axis->stride == 0 &&
               stride / axis->stride == (axis->is_flipped ? -step : step);
    list_each (arg, &node->args)
        if (!slides(job, axis, *arg))
            return false;
    return node->kind != EXPR_REDUCE;
}

static bool find_following(const Finder *f, FilterOperand *operand)
{
    for (int a = 0; a < FILTER_AXES; a++) {
        const FilterAxis *axis = &f->filter.axes[a];
        operand->follows[a] = (uses(operand->value, &axis->cells) ? FOLLOWS_CELL : 0) |
                              (uses(operand->value, &axis->taps) ? FOLLOWS_TAP : 0);
        if (operand->follows[a] == FOLLOWS_WINDOW && !slides(f->job, axis, operand->value))
            return false;
    }
    return true;
}

static const Expr *take_operand(const Expr *node, void *data)
{
    Finder *f = data;
    FilterOperand operand = {.value = node};
    if (index_is_invariant(node))
        return node;
    if (!find_following(f, &operand)) {
        f->has_failed |= node->kind == EXPR_ACCESS || node->kind == EXPR_REDUCE;
        return NULL;
    }
    list_each (other, &f->filter.operands)
        if (expr_equal(other->value, node))
            return expr_var(f->job, other->var);
    f->has_failed |= node->type.scalar == SCALAR_INDEX;
    operand.var = job_make(f->job, Var, VAR_INDEX, "operand", node->loc, .type = node->type);
    list_push(f->job, &f->filter.operands, operand);
    return expr_var(f->job, operand.var);
}

// Padding costs nothing once it is zeros in a table:
//
//     inside ? x * w : 0   =>   (inside ? x : 0) * w
//
// Zero times an infinity is a NaN, though, so a sum of floats that is one is done again as written.
static void sink_guard(Finder *f, FilterTotal *total, const Expr *written)
{
    Job *job = f->job;
    const Expr *product = product_without_guards(total->term), *guarded = NULL;
    Scalar scalar = total->var->type.scalar;
    if (total->op != OP_ADD || product == total->term || product->kind != EXPR_OP ||
        product->op != OP_MUL || scalar_is_complex(scalar))
        return;
    for (int n = 0; n < 2 && !guarded; n++) {
        const Expr *factor =
            expr_select(job, product_support(job, total->term), product->args.items[n],
                        expr_constant(job, scalar, (Value){0}));
        if (find_following(f, &(FilterOperand){.value = factor}))
            guarded = expr_binary(job, OP_MUL, factor, product->args.items[!n]);
    }
    total->term = guarded ?: total->term;
    if (!guarded || !scalar_is_float(scalar))
        return;
    const Expr *sum = expr_var(job, total->var);
    map_put(job, &f->mended, total->var,
            expr_select(job, expr_unary(job, OP_ISNAN, sum), written, sum));
}

static void write_mending(Finder *f)
{
    list_each (stmt, &f->filter.epilogue) {
        Stmt *equation = job_copy(f->job, *stmt, sizeof *equation);
        equation->value = expr_substitute(f->job, equation->value, &f->mended);
        if (equation->condition)
            equation->condition = expr_substitute(f->job, equation->condition, &f->mended);
        list_push(f->job, &f->filter.mending, equation);
    }
}

static const Expr *take_read(const Expr *node, void *data)
{
    Finder *f = data;
    if (node->kind != EXPR_ACCESS && node->kind != EXPR_REDUCE)
        return NULL;
    list_each (read, &f->operand->reads)
        if (expr_equal(read->value, node))
            return expr_var(f->job, read->var);
    const Var *var = job_make(f->job, Var, VAR_INDEX, "read", node->loc, .type = node->type);
    f->has_failed |= node->type.scalar == SCALAR_INDEX;
    list_push(f->job, &f->operand->reads, (FilterRead){var, node});
    return expr_var(f->job, var);
}

static bool has_window(const Filter *filter)
{
    list_each (operand, &filter->operands)
        for (int a = 0; a < FILTER_AXES; a++)
            if (operand->follows[a] == FOLLOWS_WINDOW && operand->reads.count)
                return true;
    return false;
}

const Filter *filter_find(Job *job, const Kernel *kernel)
{
    Finder f = {.job = job, .kernel = kernel};
    Filter *filter = &f.filter;
    const Stmts *body = kernel->recurrences.count ? NULL : enter_nest(&f, &kernel->body);
    if (body)
        read_equations(&f, body);
    if (f.has_failed || !filter->totals.count || filter->totals.count > MAX_TOTALS)
        return NULL;
    for (int n = 0; n < filter->totals.count; n++)
        if (!share_depth(&f, f.reductions.items[n], &filter->totals.items[n]))
            return NULL;
    find_axes(&f);
    for (int n = 0; n < filter->totals.count; n++) {
        FilterTotal *total = &filter->totals.items[n];
        sink_guard(&f, total, f.reductions.items[n]);
        total->term = expr_rewrite(job, total->term, take_operand, &f);
    }
    if (f.mended.entries)
        write_mending(&f);
    list_each (operand, &filter->operands) {
        f.operand = operand;
        operand->value = expr_rewrite(job, operand->value, take_read, &f);
    }
    bool is_found = !f.has_failed && filter->axes[FILTER_COLUMNS].cells.index &&
                    filter->operands.count <= MAX_STAGED && has_window(filter);
    return is_found ? job_copy(job, filter, sizeof *filter) : NULL;
}
