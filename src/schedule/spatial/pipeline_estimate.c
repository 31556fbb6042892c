// Models a pipeline. An innermost loop starts an iteration in each cycle, unless that has to wait
// for the one before it, and the pipeline drains wherever another loop must wait for it.

#include <math.h>

#include "lang/expr.h"
#include "schedule/spatial/pipeline.h"

enum { RAM_CYCLES = 4, DRAM_CYCLES = 200, MAX_SAMPLED_DEPTH = 6 };

void stmt_each_expr(const Stmt *stmt, void (*visit)(const Expr *expr, void *data), void *data)
{
    const Expr *exprs[] = {stmt->loop.begin, stmt->loop.end, stmt->condition, stmt->target,
                           stmt->kind == STMT_LET ? stmt->var->value : stmt->value};
    for (size_t i = 0; i < COUNT_OF(exprs); i++)
        if (exprs[i])
            visit(exprs[i], data);
}

bool loop_is_short(Job *job, const Loop *loop)
{
    int64_t trips;
    return expr_match_difference(job, loop->end, loop->begin, &trips) && trips <= MAX_SHORT_TRIPS;
}

typedef struct {
    Job *job;
    bool is_found;
} LoopSearch;

static bool note_loop(const Expr *node, void *data)
{
    LoopSearch *search = data;
    list_each (loop, &node->loops)
        search->is_found |= !loop_is_short(search->job, loop);
    return node->kind != EXPR_VAR;
}

static void search_expr(const Expr *expr, void *search)
{
    expr_walk(expr, note_loop, search);
}

bool expr_holds_loop(Job *job, const Expr *expr)
{
    LoopSearch search = {job, false};
    search_expr(expr, &search);
    return search.is_found;
}

bool body_holds_loop(Job *job, const Stmts *body)
{
    LoopSearch search = {job, false};
    list_each (stmt, body) {
        search.is_found |= (*stmt)->kind == STMT_FOR;
        stmt_each_expr(*stmt, search_expr, &search);
    }
    return search.is_found;
}

double home_words(const Home *home)
{
    double words = home->kind != HOME_DRAM;
    for (int d = 0; d < home->footprint->tensor->rank && words; d++)
        words *= (double)home->capacities[d];
    return words;
}

// A memory that is read in several places is copied, since each copy has one port for reads.
double home_ram(const Home *home, int elements)
{
    double bytes = type_bytes(home->footprint->tensor->type);
    double banks = home->bank_dimension < 0 ? 1 : elements, copies = 1 + home->footprint->is_reread;
    double port =
        home->depth || home->kind == HOME_DRAM ? estimate_port_ram((double)home->depth, bytes) : 0;
    return port + copies * banks * estimate_ram(home_words(home) / banks, bytes);
}

typedef struct {
    Job *job;
    const PipelinePlan *plan;
    const Setting *setting;
    Map values; // the sizes, and an iteration of each loop around the cursor
    int depth;
    double cycles; // of the reductions in the expressions at hand
    int drain;     // the cycles after each inner loop, unless iterations overlap
    Datapath path;
    bool waits_for_dram;
} Walk;

// Data stands for the most that its declared range allows.
static const Expr *replace_data(const Expr *node, void *job)
{
    if (node->kind != EXPR_ACCESS || !node->tensor->range.end)
        return NULL;
    const Expr *end = expr_cast(job, SCALAR_INDEX, node->tensor->range.end);
    return expr_cast(job, node->type.scalar, expr_binary(job, OP_SUB, end, expr_index(job, 1)));
}

static double bound_of(const Walk *w, const Expr *bound)
{
    if (expr_reads_tensor(bound, NULL))
        bound =
            expr_rewrite(w->job, expr_substitute(w->job, bound, &(Map){0}), replace_data, w->job);
    Value value;
    return expr_evaluate(bound, &w->values, &value) ? (double)value.i : 1;
}

// The sum of `body` over a loop. Two Gauss points give it for a body of up to the third degree.
static double sum_over(Walk *w, const Loop *loop, double (*body)(Walk *w, const void *data),
                       const void *data)
{
    double begin = bound_of(w, loop->begin), trips = fmax(bound_of(w, loop->end) - begin, 0);
    int samples = w->depth++ < MAX_SAMPLED_DEPTH ? 2 : 1;
    double total = 0;
    for (int n = 0; n < samples; n++) {
        double share = samples == 1 ? 0.5 : 0.5 + (n - 0.5) / sqrt(3);
        map_put(w->job, &w->values, loop->index,
                job_make(w->job, Value, .i = (int64_t)fmin(begin + share * trips, 0x1p62)));
        total += body(w, data) / samples;
    }
    w->depth--;
    if (loop->index == w->plan->slotted)
        trips = ceil(trips / w->plan->slots) * w->plan->slots;
    return total *
           (map_get(&w->plan->spread, loop->index) ? ceil(trips / w->plan->elements) : trips);
}

typedef struct {
    const Expr *expr;
    int level;
} Reduction;

static double reductions_cycles(Walk *w, const Expr *expr);

// Only a sum of f32 has an accumulator that takes a term in each cycle, and not in the written
// order.
static double reduction_cycles(Walk *w, const void *data)
{
    const Reduction *r = data;
    const Expr *expr = r->expr;
    if (r->level < expr->loops.count)
        return sum_over(w, &expr->loops.items[r->level], reduction_cycles,
                        &(Reduction){expr, r->level + 1});
    bool accumulates =
        expr->op == OP_ADD && expr->type.scalar == SCALAR_F32 && w->setting->math != MATH_STRICT;
    return reductions_cycles(w, expr->args.items[0]) +
           (accumulates ? 1 : estimate_operation(expr->op, expr->type).latency);
}

static bool add_reduction(const Expr *node, void *data)
{
    Walk *w = data;
    if (node->kind != EXPR_REDUCE || !expr_holds_loop(w->job, node))
        return node->kind != EXPR_VAR;
    double cycles = reduction_cycles(w, &(Reduction){node, 0});
    w->cycles += cycles + w->drain;
    return false;
}

static double reductions_cycles(Walk *w, const Expr *expr)
{
    Walk inner = *w;
    inner.cycles = 0;
    expr_walk(expr, add_reduction, &inner);
    return inner.cycles;
}

static bool note_dram(const Expr *node, void *data)
{
    Walk *w = data;
    const Home *home = node->kind == EXPR_ACCESS ? pipeline_home(w->plan, node->tensor) : NULL;
    w->waits_for_dram |= home && home->kind == HOME_DRAM && !home->depth;
    return true;
}

static void add_expr(const Expr *expr, void *data)
{
    Walk *w = data;
    int latency = estimate_datapath(w->job, expr).latency;
    w->path.latency = latency > w->path.latency ? latency : w->path.latency;
    w->cycles += reductions_cycles(w, expr);
    expr_walk(expr, note_dram, w);
}

// One iteration of a loop, or the whole kernel.
static double body_cycles(Walk *w, const void *data)
{
    const Stmt *loop = data;
    bool is_independent = map_get(&w->plan->footprints->independent, loop->loop.index);
    Walk own = {w->job,    w->plan,  w->setting,
                w->values, w->depth, .drain = is_independent ? 0 : SETTLING_CYCLES};
    list_each (it, &loop->body) {
        stmt_each_expr(*it, add_expr, &own);
        if ((*it)->kind == STMT_FOR)
            own.cycles += sum_over(w, &(*it)->loop, body_cycles, *it) + own.drain;
    }
    if (own.cycles > 0 || is_independent)
        return fmax(own.cycles, 1);
    double latency = own.path.latency + (own.waits_for_dram ? DRAM_CYCLES : RAM_CYCLES);
    return ceil(latency / w->plan->slots);
}

// Area

typedef struct {
    Job *job;
    const PipelinePlan *plan;
    double copies, dsps;
} Area;

static bool add_spread_terms(const Expr *node, void *data)
{
    Area *area = data;
    if (node->kind == EXPR_REDUCE && map_get(&area->plan->spread, list_last(&node->loops).index))
        area->dsps += (area->plan->elements - 1) * estimate_datapath(area->job, node).dsps;
    return node->kind != EXPR_VAR;
}

static void add_area(const Expr *expr, void *data)
{
    Area *area = data;
    area->dsps += area->copies * estimate_datapath(area->job, expr).dsps;
    expr_walk(expr, add_spread_terms, area);
}

static void add_body_area(Area *area, const Stmts *body, double copies)
{
    list_each (it, body) {
        area->copies = copies;
        stmt_each_expr(*it, add_area, area);
        add_body_area(area, &(*it)->body,
                      map_get(&area->plan->spread, (*it)->loop.index) ? area->plan->elements : 1);
    }
}

// A slice is copied one element in each cycle, while the computation waits.
static double copy_cycles(const Home *home, const Setting *setting)
{
    const Tensor *tensor = home->footprint->tensor;
    double elements = home->kind == HOME_SLICE;
    for (int d = 0; d < tensor->rank && elements; d++)
        elements *= fmax(estimate_size(tensor->shape[d], &setting->sizes), 0);
    return elements;
}

Estimate pipeline_estimate(Job *job, const PipelinePlan *plan, const Setting *setting)
{
    const Kernel *kernel = plan->kernel;
    Walk w = {job, plan, setting, .depth = 0};
    list_each (size, &kernel->sizes)
        map_put(job, &w.values, *size, map_get(&setting->sizes, *size));
    list_each (parameter, &kernel->parameters)
        map_put(job, &w.values, parameter->scalar, map_get(&setting->sizes, parameter->scalar));
    Area area = {job, plan, .dsps = 0};
    add_body_area(&area, &kernel->body, 1);

    Estimate estimate = {.cycles = DRAM_CYCLES + body_cycles(&w, &(Stmt){.body = kernel->body}),
                         .dsps = area.dsps};
    for (const Home *home = plan->homes; home < plan->homes + plan->footprints->tensors.count;
         home++) {
        estimate.cycles += copy_cycles(home, setting);
        estimate.ram_blocks += home_ram(home, plan->elements);
    }
    return estimate;
}
