// Sorts an inner cell's work by how often it has to be done.

#include "schedule/plane_cell.h"

#include "analysis/part_index.h"
#include "analysis/part_step.h"

// What an expression follows.
enum { ROW = PER_ROW, STEP = PER_STEP, NEIGHBOUR = 4, PLANE = 8, ABOVE = 16, SYMBOL = 32 };

enum { MAX_WIDENED_NODES = 1024 };

typedef struct {
    Job *job;
    const Plane *plane;
    const Setting *setting;
    CellWork *work;
    bool per_plane_only, is_in_table;
    unsigned lateness[MAX_PLANE_VARIABLES]; // ABOVE for a variable that waits for the row above
    Map follows;
    Map hoisted[2]; // by whether the node is guarded
} Sorter;

static unsigned follows_var(const Sorter *s, const Expr *expr)
{
    const Plane *plane = s->plane;
    const Neighbour *neighbour = plane_neighbour(plane, expr);
    if (neighbour && neighbour->back[!s->work->rows_axis])
        return NEIGHBOUR;
    if (neighbour)
        return NEIGHBOUR |
               (neighbour->back[s->work->rows_axis] ? ABOVE : s->lateness[neighbour->variable]);
    if (expr->var == s->work->table.symbol)
        return SYMBOL;
    if (expr->var == plane->coordinates[0] || expr->var == plane->coordinates[1])
        return expr->var == plane->coordinates[s->work->rows_axis] ? ROW : STEP;
    return plane->batch.count && expr->var == list_last(&plane->batch).index ? PLANE : 0;
}

static unsigned follows(Sorter *s, const Expr *expr)
{
    const unsigned *known = map_get(&s->follows, expr);
    if (known)
        return *known;
    unsigned all = expr->kind == EXPR_VAR ? follows_var(s, expr) : 0;
    list_each (arg, &expr->args)
        all |= follows(s, *arg);
    list_each (loop, &expr->loops)
        all |= follows(s, loop->begin) | follows(s, loop->end);
    map_put(s->job, &s->follows, expr, job_copy(s->job, &all, sizeof all));
    return all;
}

// `axis` is ROW or STEP.
static bool follows_at_most(Sorter *s, const Expr *expr, unsigned axis)
{
    return !(follows(s, expr) & (ROW | STEP | NEIGHBOUR | SYMBOL) & ~axis);
}

static bool follows_one_axis(Sorter *s, const Expr *expr)
{
    return follows_at_most(s, expr, ROW) || follows_at_most(s, expr, STEP);
}

// Returns its number.
static int add_hoist(Sorter *s, Hoist hoist)
{
    for (int i = 0; i < s->work->hoists.count; i++) {
        Hoist *known = &s->work->hoists.items[i];
        if (expr_equal(known->value, hoist.value)) {
            known->is_guarded &= hoist.is_guarded;
            known->is_in_cell |= !s->is_in_table;
            return i;
        }
    }
    static const char *const names[] = {"of_plane", "of_row", "of_step", "of_symbol", "of_cell"};
    hoist.placeholder = job_make(s->job, Var, .kind = VAR_INDEX, .name = names[hoist.frequency],
                                 .type = hoist.value->type);
    hoist.is_in_cell = !s->is_in_table;
    int axis = hoist.frequency == PER_STEP ? !s->work->rows_axis : s->work->rows_axis;
    hoist.is_common = !((follows(s, hoist.value) | follows(s, s->plane->extents[axis])) & PLANE);
    list_push(s->job, &s->work->hoists, hoist);
    return s->work->hoists.count - 1;
}

static const Expr *stand_in(Sorter *s, Hoist hoist)
{
    int number = add_hoist(s, hoist);
    return expr_var(s->job, s->work->hoists.items[number].placeholder);
}

// Tables

typedef struct {
    Sorter *sorter;
    const Expr *read; // of the symbol
    const Var *symbol;
    const Tensor *tensor;
} TableSearch;

bool cell_has_small_range(Job *job, const Tensor *tensor, const Setting *setting)
{
    Value begin, end;
    return tensor->range.begin &&
           expr_evaluate(expr_cast(job, SCALAR_INDEX, tensor->range.begin), &setting->sizes,
                         &begin) &&
           expr_evaluate(expr_cast(job, SCALAR_INDEX, tensor->range.end), &setting->sizes, &end) &&
           begin.i >= 0 && end.i <= MAX_SYMBOLS;
}

static bool is_symbol(Sorter *s, const Expr *node)
{
    return node->kind == EXPR_ACCESS && (follows(s, node) & (ROW | STEP)) == STEP &&
           scalar_is_integer(node->type.scalar) &&
           (type_bytes(node->type) == 1 || cell_has_small_range(s->job, node->tensor, s->setting));
}

static const Expr *replace_symbol(const Expr *node, void *data)
{
    TableSearch *search = data;
    if (!search->read && is_symbol(search->sorter, node)) {
        search->read = node;
        search->symbol = job_make(search->sorter->job, Var, .kind = VAR_INDEX, .name = "symbol",
                                  .type = node->type);
    }
    if (search->read && expr_equal(node, search->read))
        return expr_var(search->sorter->job, search->symbol);
    if (!search->tensor && node->kind == EXPR_ACCESS)
        search->tensor = node->tensor;
    return NULL;
}

static const Expr *hoist_from(Sorter *s, const Expr *node, bool is_guarded);

typedef struct {
    Sorter *sorter;
    bool is_found;
} GatherSearch;

static bool note_gather(const Expr *node, void *data)
{
    GatherSearch *search = data;
    search->is_found |= node->kind == EXPR_ACCESS && !follows_one_axis(search->sorter, node);
    return true;
}

static bool has_gather(Sorter *s, const Expr *expr)
{
    GatherSearch search = {.sorter = s};
    expr_walk(expr, note_gather, &search);
    return search.is_found;
}

// The planes of a GPU's block share the table, so its rows must not differ between them. Planes in
// a vector's lanes may each have their own, which is worth it only in place of a read.
static const Expr *try_table(Sorter *s, const Expr *node, bool is_guarded)
{
    SymbolTable *table = &s->work->table;
    TableSearch search = {.sorter = s};
    bool is_in_lanes = s->setting->target->has_simd_loops;
    const Expr *extent = s->plane->extents[s->work->rows_axis];
    if (is_in_lanes && table->symbol && expr_equal(node, table->written))
        return expr_var(s->job, s->work->hoists.items[table->number].placeholder);
    if (table->symbol ||
        (!is_in_lanes && (type_bytes(node->type) != 4 || follows(s, extent) & PLANE)))
        return NULL;
    const Expr *value = expr_rewrite(s->job, node, replace_symbol, &search);
    if (!search.read || !search.tensor || follows(s, value) & STEP ||
        (is_in_lanes ? !has_gather(s, node) : follows(s, value) & PLANE))
        return NULL;

    // An open alphabet is found at run time, where the declared one would be too large.
    const Tensor *symbols = search.read->tensor;
    bool is_open = !cell_has_small_range(s->job, symbols, s->setting);
    *table = (SymbolTable){
        .symbol = search.symbol,
        .written = node,
        .tensor = is_open ? symbols : search.tensor,
        .symbol_count = is_open ? NULL : expr_cast(s->job, SCALAR_INDEX, symbols->range.end)};
    table->symbol_number = add_hoist(
        s, (Hoist){.value = search.read, .frequency = PER_STEP, .is_guarded = is_guarded});
    Sorter inside = {.job = s->job,
                     .plane = s->plane,
                     .setting = s->setting,
                     .work = s->work,
                     .is_in_table = true};
    table->number =
        add_hoist(s, (Hoist){.value = hoist_from(&inside, value, true), .frequency = PER_SYMBOL});
    return expr_var(s->job, s->work->hoists.items[table->number].placeholder);
}

// Rewrites that leave less in the cell

static bool is_constant_truth(const Expr *expr, bool truth)
{
    return expr->kind == EXPR_CONSTANT && expr->type.scalar == SCALAR_BOOL &&
           expr->constant.i == truth;
}

// A chain of || or of &&, from which the terms that follow one axis alone are taken.
typedef struct {
    bool is_or;
    unsigned axis;
    const Expr *taken;
} Terms;

// Returns the rest; NULL if nothing is left.
static const Expr *take_terms(Sorter *s, const Expr *condition, Terms *terms, int depth)
{
    const Expr *(*join)(Job *, const Expr *, const Expr *) =
        terms->is_or ? condition_or : condition_and;
    if (follows_at_most(s, condition, terms->axis)) {
        terms->taken = terms->taken ? join(s->job, terms->taken, condition) : condition;
        return NULL;
    }
    if (!depth || condition->kind != EXPR_SELECT ||
        !is_constant_truth(condition->args.items[terms->is_or ? 1 : 2], terms->is_or))
        return condition;
    const Expr *first = take_terms(s, condition->args.items[0], terms, depth - 1);
    const Expr *second =
        take_terms(s, condition->args.items[terms->is_or ? 2 : 1], terms, depth - 1);
    return first && second ? join(s->job, first, second) : first ? first : second;
}

// (c || t) ? x : y  becomes  c ? x : (t ? x : y),  where t, x and y follow one axis alone.
static const Expr *fold_terms(Sorter *s, const Expr *choice)
{
    const Expr *const *args = choice->args.items;
    for (int i = 0; i < 4 && args[0]->type.lanes == 1; i++) {
        Terms terms = {.is_or = i % 2, .axis = i < 2 ? ROW : STEP};
        if (!follows_at_most(s, args[1], terms.axis) || !follows_at_most(s, args[2], terms.axis))
            continue;
        const Expr *rest = take_terms(s, args[0], &terms, 4);
        if (!terms.taken || !rest)
            continue;
        const Expr *folded = expr_select(s->job, terms.taken, args[1], args[2]);
        return expr_select(s->job, rest, terms.is_or ? args[1] : folded,
                           terms.is_or ? folded : args[2]);
    }
    return choice;
}

// A row's flag has no register of its own kind to stay in, so  a == b || flag  becomes
// ((a ^ b) & (flag ? 0 : -1)) == 0,  which is one instruction.
static const Expr *mask_wildcard(Sorter *s, const Expr *either)
{
    Job *job = s->job;
    Terms terms = {.is_or = true, .axis = ROW};
    const Expr *test = take_terms(s, either, &terms, 4);
    if (!terms.taken || !test || test->kind != EXPR_OP || test->op != OP_EQ)
        return either;
    const Expr *a = test->args.items[0], *b = test->args.items[1];
    if (!scalar_is_integer(a->type.scalar) || type_bytes(a->type) > 4 || a->type.lanes > 1 ||
        !follows_one_axis(s, a) || !follows_one_axis(s, b))
        return either;
    const Expr *none = expr_constant(job, SCALAR_I32, (Value){.i = 0});
    const Expr *mask =
        expr_select(job, terms.taken, none, expr_constant(job, SCALAR_I32, (Value){.i = -1}));
    const Expr *differing =
        expr_binary(job, OP_XOR, expr_cast(job, SCALAR_I32, a), expr_cast(job, SCALAR_I32, b));
    return expr_binary(job, OP_EQ, expr_binary(job, OP_AND, differing, mask), none);
}

// Narrow integers are compared as whole registers, so that they are widened once and not in each
// cell.
static const Expr *widen_comparison(Sorter *s, const Expr *node)
{
    if (node->op < OP_EQ || node->op > OP_GE)
        return node;
    const Expr *a = node->args.items[0], *b = node->args.items[1];
    if (!scalar_is_integer(a->type.scalar) || type_bytes(a->type) >= 4)
        return node;
    return expr_binary(s->job, node->op, expr_cast(s->job, SCALAR_I32, a),
                       expr_cast(s->job, SCALAR_I32, b));
}

enum { EARLY, CONSTANT, LATE, TURNS };

static void gather_extremes(Sorter *s, const Expr *expr, Op op, const Expr *groups[TURNS],
                            int depth)
{
    if (depth && expr->kind == EXPR_OP && expr->op == op) {
        list_each (arg, &expr->args)
            gather_extremes(s, *arg, op, groups, depth - 1);
        return;
    }
    const Expr **group = &groups[follows(s, expr) & ABOVE      ? LATE
                                 : expr->kind == EXPR_CONSTANT ? CONSTANT
                                                               : EARLY];
    *group = *group ? expr_binary(s->job, op, *group, expr) : expr;
}

// A lane's rows wait for one another, so a chain of minima or maxima takes the row above last.
// A constant goes just before, where it can join the instruction ahead of it.
static const Expr *put_late_last(Sorter *s, const Expr *node)
{
    const Expr *groups[TURNS] = {0}, *chain = NULL;
    gather_extremes(s, node, node->op, groups, 4);
    for (int turn = 0; turn < TURNS; turn++)
        if (groups[turn])
            chain = chain ? expr_binary(s->job, node->op, chain, groups[turn]) : groups[turn];
    return chain;
}

static const Expr *hoist_inside(Sorter *s, const Expr *node, bool is_guarded)
{
    const Expr *written = node;
    if (!s->per_plane_only && node->kind == EXPR_SELECT)
        node = node->type.scalar == SCALAR_BOOL ? mask_wildcard(s, node) : fold_terms(s, node);
    else if (!s->per_plane_only && node->kind == EXPR_OP)
        node = node->op == OP_MIN || node->op == OP_MAX ? put_late_last(s, node)
                                                        : widen_comparison(s, node);
    if (node->kind == EXPR_REDUCE)
        return node;
    // A rewritten choice may evaluate what the written one skipped.
    is_guarded |= written->kind == EXPR_SELECT && node != written;

    Expr rebuilt = *node;
    rebuilt.args = (Exprs){0};
    for (int i = 0; i < node->args.count; i++)
        list_push(
            s->job, &rebuilt.args,
            hoist_from(s, node->args.items[i], is_guarded || (node->kind == EXPR_SELECT && i > 0)));
    return expr_build(s->job, &rebuilt);
}

static const Expr *hoist_from(Sorter *s, const Expr *node, bool is_guarded)
{
    const Expr *hoisted = map_get(&s->hoisted[is_guarded], node);
    if (hoisted || node->kind == EXPR_CONSTANT)
        return hoisted ? hoisted : node;

    unsigned axes = follows(s, node) & (ROW | STEP | NEIGHBOUR | SYMBOL);
    bool may_hoist = node->type.lanes == 1 && !scalar_is_complex(node->type.scalar) &&
                     !(axes && s->per_plane_only);
    if (may_hoist && axes <= STEP)
        hoisted = stand_in(
            s, (Hoist){.value = node, .frequency = (Frequency)axes, .is_guarded = is_guarded});
    else if (may_hoist && axes == (ROW | STEP))
        hoisted = try_table(s, node, is_guarded);
    bool is_read = node->kind == EXPR_ACCESS || node->kind == EXPR_REDUCE;
    if (!hoisted && may_hoist && axes == (ROW | STEP) && is_read &&
        s->setting->target->has_simd_loops)
        hoisted =
            stand_in(s, (Hoist){.value = node, .frequency = PER_CELL, .is_guarded = is_guarded});
    hoisted = hoisted ? hoisted : hoist_inside(s, node, is_guarded);
    map_put(s->job, &s->hoisted[is_guarded], node, hoisted);
    return hoisted;
}

// Stores

static bool note_unfit_for_lanes(const Expr *node, void *is_found)
{
    *(bool *)is_found |=
        node->kind == EXPR_REDUCE || node->type.lanes > 1 || scalar_is_complex(node->type.scalar);
    return true;
}

// Whether a term of a condition pins a coordinate to 0.
static bool is_at_edge(const Plane *plane, const Expr *term)
{
    int64_t bound;
    if (term->kind != EXPR_OP || (term->op != OP_LT && term->op != OP_LE && term->op != OP_EQ) ||
        term->args.items[0]->kind != EXPR_VAR || !expr_match_int(term->args.items[1], &bound))
        return false;
    const Var *var = term->args.items[0]->var;
    return (var == plane->coordinates[0] || var == plane->coordinates[1]) &&
           bound <= (term->op == OP_LT);
}

// A loop's vectors are as long as its narrowest values make them.
static const Expr *widen_choices(Job *job, const Expr *value)
{
    if (value->kind != EXPR_SELECT || tree_size(value) > MAX_WIDENED_NODES)
        return expr_cast(job, SCALAR_I32, value);
    return expr_select(job, value->args.items[0], widen_choices(job, value->args.items[1]),
                       widen_choices(job, value->args.items[2]));
}

static CellStore sort_store(Sorter *s, const Stmt *store)
{
    const Plane *plane = s->plane;
    Exprs terms = condition_terms(s->job, store->condition);
    list_each (term, &terms)
        if (is_at_edge(plane, *term))
            return (CellStore){.route = STORE_AT_EDGE};
    bool is_late = cell_reads_neighbour(plane, store->condition) ||
                   (follows(s, store->target) & (ROW | STEP | NEIGHBOUR)) != (ROW | STEP);
    expr_walk(store->value, note_unfit_for_lanes, &is_late);
    if (is_late)
        return (CellStore){.route = STORE_LATE};
    const Expr *value = store->value;
    if (type_bytes(value->type) == 1 && type_bytes(plane->variables[0]->type) > 1)
        value = widen_choices(s->job, value);
    return (CellStore){STORE_STAGED, hoist_from(s, value, terms.count > 0)};
}

int cell_count_stores(const CellWork *work, const Plane *plane, StoreRoute route)
{
    int count = 0;
    for (int k = 0; k < plane->stores.count; k++)
        count += work->stores[k].route == route;
    return count;
}

// Costs

static bool count_operation(const Expr *node, void *data)
{
    double *operations = data;
    if (node->kind == EXPR_ACCESS)
        *operations += ACCESS_OPERATIONS;
    else if (node->kind == EXPR_REDUCE)
        *operations += 50;
    else if (node->kind == EXPR_OP &&
             (node->op >= OP_RSQRT || node->op == OP_DIV || node->op == OP_MOD))
        *operations += 30;
    else if (node->kind == EXPR_OP && node->op == OP_FMA)
        *operations += 2;
    else if (node->kind == EXPR_OP) // Operations on bits join the comparison that follows them.
        *operations += node->op < OP_AND || node->op > OP_NOT;
    else if (node->kind == EXPR_SELECT)
        *operations += node->type.scalar != SCALAR_BOOL;
    return true;
}

static int registers_of(Type type)
{
    return (type_bytes(type) + 3) / 4;
}

static bool count_addresses(const Expr *node, void *registers)
{
    *(int *)registers += node->kind == EXPR_ACCESS ? 2 : 0;
    return true;
}

static void count_costs(CellWork *work, const Plane *plane)
{
    plane_measure_reach(plane, work->rows_axis, work->rows_back);
    plane_measure_reach(plane, !work->rows_axis, work->steps_back);
    for (int v = 0; v < plane->variable_count; v++) {
        expr_walk(work->inner[v], count_operation, &work->operations);
        expr_walk(work->inner[v], count_addresses, &work->row_registers);
        work->row_registers += work->steps_back[v] > 1 ? 2 : 0; // columns overlap as they shift
        work->row_registers += registers_of(plane->variables[v]->type) *
                               (work->steps_back[v] ? work->steps_back[v] : 1);
    }
    list_each (hoist, &work->hoists) {
        if (hoist->is_in_cell && (hoist->frequency == PER_ROW || hoist->frequency == PER_SYMBOL))
            work->row_registers += registers_of(hoist->value->type);
        if (hoist->frequency == PER_ROW)
            expr_walk(hoist->value, count_operation,
                      hoist->is_common ? &work->common_row_operations : &work->row_operations);
        if (hoist->frequency == PER_CELL)
            expr_walk(hoist->value, count_operation, &work->read_operations);
        if (hoist->frequency != PER_STEP)
            continue;
        expr_walk(hoist->value, count_operation,
                  hoist->is_common ? &work->common_step_operations : &work->step_operations);
        work->step_registers += registers_of(hoist->value->type);
        work->common_step_words += hoist->is_common ? registers_of(hoist->value->type) : 0;
    }
    for (int k = 0; k < plane->stores.count; k++)
        if (work->stores[k].inner)
            expr_walk(work->stores[k].inner, count_operation, &work->operations);
    int single_rows = 0;
    list_each (sink, &plane->sinks)
        if (sink->is_single[work->rows_axis] && !sink->is_last[!work->rows_axis]) {
            // To find its row: one sink chooses among a few, and the others branch.
            work->step_operations += single_rows++ ? 80 : 8;
        } else if (!sink->is_last[!work->rows_axis]) {
            work->row_registers += registers_of(sink->result->type);
            work->operations++;
        }
    work->operations += work->table.symbol != NULL;
    work->row_registers += 2 * plane->stores.count;
}

CellWork cell_work_sort(Job *job, const Plane *plane, int rows_axis, const Setting *setting)
{
    CellWork work = {.rows_axis = rows_axis};
    Sorter inner = {.job = job, .plane = plane, .setting = setting, .work = &work}, edge = inner;
    edge.per_plane_only = true;
    for (int v = 0; v < plane->variable_count; v++) {
        work.inner[v] = hoist_from(&inner, plane->values[1][1][v], false);
        inner.lateness[v] = follows(&inner, plane->values[1][1][v]) & ABOVE;
        work.top[v] = hoist_from(&edge, plane->values[rows_axis][!rows_axis][v], true);
        work.left[v] = hoist_from(&edge, plane->values[!rows_axis][rows_axis][v], true);
    }
    work.stores = job_array(job, CellStore, plane->stores.count);
    for (int k = 0; k < plane->stores.count && setting->target->has_simd_loops; k++)
        work.stores[k] = sort_store(&inner, plane->stores.items[k]);
    count_costs(&work, plane);
    cell_work_measure_drift(&work, plane);
    work.row_registers += work.is_narrowable && work.table.symbol; // for the second plane's entry
    return work;
}

const Hoist *cell_work_hoist(const CellWork *work, const Expr *expr)
{
    list_each (hoist, &work->hoists)
        if (expr->kind == EXPR_VAR && expr->var == hoist->placeholder)
            return hoist;
    return NULL;
}

bool cell_reads_neighbour(const Plane *plane, const Expr *expr)
{
    list_each (neighbour, &plane->neighbours)
        if (expr_uses_var(expr, neighbour->placeholder))
            return true;
    return false;
}

const Expr *plane_column_condition(Job *job, const Plane *plane, int rows_axis, const Stmt *store)
{
    const Expr *condition = condition_constant(job, true);
    Exprs terms = condition_terms(job, store->condition);
    list_each (term, &terms)
        if (!expr_uses_var(*term, plane->coordinates[rows_axis]) &&
            !cell_reads_neighbour(plane, *term))
            condition = condition_and(job, condition, *term);
    return condition;
}
