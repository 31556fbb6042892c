// Chooses a pipeline's elements and where its tensors live, and writes that as directives:
//
//     tile i by 16 as i_element                  for every innermost loop of this name that allows
//     it space i_element A >> dram >> fifo(256) >> sram(1, 128, 128).scope(b)        a slice,
//     copied in for each b x >> dram >> fifo(256)                                      read as it
//     is needed V >> sram(1, 1, 128, 128)                                   a window; or `V >>
//     dram` sram(1, 128, 2).scope(b) >> fifo(256) >> dram >> Q          an output that is read
//     again

#include <math.h>

#include "lang/expr.h"
#include "schedule/mapping.h"
#include "schedule/spatial/pipeline.h"
#include "schedule/spatial/wishes.h"

enum { MAX_ELEMENTS = 256, MAX_CHOSEN_ELEMENTS = 64 };

// Leaves room for the ports, and for the board's own circuits.
static const double MEMORY_SHARE = 0.7;

// An innermost loop whose iterations elements could share.
typedef struct {
    const Var *index;
    bool reorders; // a sum or a product that rounds
    Exprs reads, writes;
} Candidate;

typedef struct {
    Job *job;
    const Kernel *kernel;
    const Footprints *footprints;
    LIST(Candidate) candidates;
} Match;

static bool note_read(const Expr *node, void *data)
{
    Match *m = data;
    if (node->kind == EXPR_ACCESS)
        list_push(m->job, &list_last(&m->candidates).reads, node);
    return true;
}

static void note_reads(const Expr *expr, void *match)
{
    expr_walk(expr, note_read, match);
}

static bool note_reduction(const Expr *node, void *data)
{
    Match *m = data;
    Scalar scalar = node->type.scalar;
    bool rounds = !scalar_is_integer(scalar) && (node->op == OP_ADD || node->op == OP_MUL);
    if (node->kind == EXPR_REDUCE && node->type.lanes == 1 &&
        !(rounds && scalars[scalar].bytes < 4) &&
        !loop_is_short(m->job, &list_last(&node->loops)) &&
        !expr_holds_loop(m->job, node->args.items[0])) {
        list_push(m->job, &m->candidates,
                  (Candidate){list_last(&node->loops).index, .reorders = rounds});
        note_reads(node->args.items[0], m);
    }
    return node->kind != EXPR_VAR;
}

static void note_reductions(const Expr *expr, void *match)
{
    expr_walk(expr, note_reduction, match);
}

static void find_candidates(Match *m, const Stmts *body, int depth)
{
    list_each (it, body) {
        const Stmt *stmt = *it;
        stmt_each_expr(stmt, note_reductions, m);
        find_candidates(m, &stmt->body, depth + 1);
        if (stmt->kind != STMT_FOR || depth < m->footprints->batch.count ||
            !map_get(&m->footprints->independent, stmt->loop.index) ||
            body_holds_loop(m->job, &stmt->body))
            continue;
        list_push(m->job, &m->candidates, (Candidate){.index = stmt->loop.index});
        list_each (inner, &stmt->body) {
            stmt_each_expr(*inner, note_reads, m);
            if ((*inner)->target)
                list_push(m->job, &list_last(&m->candidates).writes, (*inner)->target);
        }
    }
}

const void *pipeline_match(Job *job, const Part *part)
{
    Match *match =
        job_make(job, Match, job, part->kernel, .footprints = footprints_find(job, part->kernel));
    find_candidates(match, &part->kernel->body, 0);
    return match;
}

// What the elements touch has to be on chip, in banks. What they write is copied out afterwards.
static void spread_loop(Job *job, PipelinePlan *plan, const Candidate *loop)
{
    map_put(job, &plan->spread, loop->index, loop);
    list_each (access, &loop->reads) {
        Home *home = (Home *)pipeline_home(plan, (*access)->tensor);
        for (int d = 0; home && d < (*access)->args.count; d++)
            if (expr_uses_var((*access)->args.items[d], loop->index))
                home->bank_dimension = d;
    }
    list_each (access, &loop->writes)
        if ((*access)->tensor->role != TENSOR_RECURRENCE)
            ((Home *)pipeline_home(plan, (*access)->tensor))->kind = HOME_SLICE;
}

static bool is_worth_holding(const Home *home)
{
    const Footprint *footprint = home->footprint;
    if (footprint->tensor->role == TENSOR_RECURRENCE || home->bank_dimension >= 0)
        return true;
    return footprint->is_written ? footprint->is_read : footprint->is_reread;
}

// Returns the RAM that it takes.
static double place(const Wishes *w, const PipelinePlan *plan, Home *home, const Setting *setting,
                    double room)
{
    const Footprint *footprint = home->footprint;
    const Tensor *tensor = footprint->tensor;
    const Directive *given = wish_stream(w, tensor->name, 0);
    const Stage *memory = wish_stage(given, STAGE_SRAM);
    home->kind = home->kind == HOME_SLICE || !footprint->has_window ? HOME_SLICE : HOME_WINDOW;
    double needed[MAX_RANK];
    for (int d = 0; d < tensor->rank; d++)
        needed[d] = home->kind == HOME_WINDOW ? estimate_size(footprint->window[d], &setting->sizes)
                    : footprint->pinned[d]    ? 1
                                              : estimate_size(tensor->shape[d], &setting->sizes);
    wish_capacities(w->job, memory, tensor->name, needed, tensor->rank, home->capacities);
    if (given ? !memory : !is_worth_holding(home) || home_ram(home, plan->elements) > room)
        home->kind = HOME_DRAM;
    bool is_random = home->kind == HOME_DRAM && footprint->is_read && footprint->is_written;
    home->depth = tensor->role == TENSOR_RECURRENCE || is_random ? 0 : DEFAULT_DEPTH;
    return home_ram(home, plan->elements);
}

// `loop` names the loops to spread, or is NULL. Sets no `elements` unless there is such a loop.
static PipelinePlan make_plan(const Wishes *w, const Match *m, const Setting *setting,
                              const char *loop, int elements)
{
    int count = m->footprints->tensors.count;
    PipelinePlan plan = {
        .kernel = m->kernel, m->footprints, job_array(w->job, Home, (size_t)count), 1};
    for (int t = 0; t < count; t++)
        plan.homes[t] = (Home){&m->footprints->tensors.items[t], .bank_dimension = -1};
    list_each (candidate, &m->candidates)
        if (loop && strcmp(candidate->index->name, loop) == 0 &&
            !(candidate->reorders && setting->math == MATH_STRICT)) {
            spread_loop(w->job, &plan, candidate);
            plan.elements = elements;
        }
    // What the pipeline both writes and reads would suffer most from DRAM, so it goes first.
    double room = MEMORY_SHARE * setting->target->fabric.ram_blocks;
    for (int is_input = 0; is_input < 2; is_input++)
        for (Home *home = plan.homes; home < plan.homes + count; home++)
            if (home->footprint->is_written != is_input)
                room -= place(w, &plan, home, setting, room);
    plan.estimate = pipeline_estimate(w->job, &plan, setting);
    return plan;
}

static bool has_banks_on_chip(const PipelinePlan *plan)
{
    for (const Home *home = plan->homes; home < plan->homes + plan->footprints->tensors.count;
         home++)
        if (home->bank_dimension >= 0 && home->kind == HOME_DRAM)
            return false;
    return true;
}

static PipelinePlan choose_plan(Wishes *w, const Match *m, const Setting *setting,
                                const char **loop)
{
    PipelinePlan best = make_plan(w, m, setting, NULL, 1);
    Map tried = {0};
    list_each (candidate, &m->candidates) {
        const char *name = candidate->index->name;
        if (map_get_bytes(&tried, name, strlen(name)))
            continue;
        map_put_bytes(w->job, &tried, name, strlen(name), name);
        for (int elements = 4; elements <= MAX_CHOSEN_ELEMENTS; elements *= 2) {
            PipelinePlan plan = make_plan(w, m, setting, name, elements);
            if (plan.elements > 1 && has_banks_on_chip(&plan) &&
                estimate_cost(plan.estimate, setting->target) <
                    estimate_cost(best.estimate, setting->target)) {
                best = plan;
                *loop = name;
            }
        }
    }
    return best;
}

static PipelinePlan follow_tile(Wishes *w, const Match *m, const Setting *setting,
                                const Directive *tile)
{
    wish_check_tile(w->job, tile, 1);
    int64_t elements = tile->factors.items[0];
    if (elements < 2 || elements > MAX_ELEMENTS || elements & (elements - 1))
        diag_fail(w->job, tile->loc, "bad-tile",
                  "a pipeline's elements are a power of two from 2 to %d", MAX_ELEMENTS);
    PipelinePlan plan = make_plan(w, m, setting, tile->subject.text, (int)elements);
    if (plan.elements == 1)
        diag_fail(
            w->job, tile->subject.loc, "bad-space",
            "no loop '%s' can be spread over elements: it must be innermost, inside the batch, "
            "and either independent or a reduction that may be reordered",
            tile->subject.text);
    return plan;
}

static void write_home(Wishes *w, const PipelinePlan *plan, Home *home)
{
    const Footprint *footprint = home->footprint;
    const Tensor *tensor = footprint->tensor;
    bool is_recurrence = tensor->role == TENSOR_RECURRENCE,
         leaves = footprint->is_written && !is_recurrence;
    const char *scope = footprint->scope && !is_recurrence
                            ? plan->footprints->batch.items[footprint->scope - 1].index->name
                            : NULL;
    Stage inward[3], outward[3];
    int count = 0;
    if (home->depth || home->kind == HOME_DRAM)
        inward[count++] = (Stage){.kind = STAGE_DRAM};
    if (home->depth)
        inward[count++] = (Stage){STAGE_FIFO, .depth = home->depth};
    if (home->kind != HOME_DRAM)
        inward[count++] = stage_of_memory(w->job, home->capacities, tensor->rank, scope);
    for (int n = 0; n < count; n++)
        outward[n] = inward[count - 1 - n];
    write_stages(w, leaves ? DIRECTIVE_WRITE : DIRECTIVE_READ, tensor->name,
                 leaves ? outward : inward, count);
    if (home->depth)
        home->depth = wish_stage(&list_last(&w->written), STAGE_FIFO)->depth;
}

const void *pipeline_complete(Job *job, const void *match, const Setting *setting,
                              Directives *directives, const char **why_not)
{
    (void)why_not;
    Wishes wishes = {job, directives, {0}};
    const Directive *tile = NULL;
    list_each (directive, directives)
        tile = !tile && directive->kind == DIRECTIVE_TILE ? directive : tile;
    const char *loop = tile ? tile->subject.text : NULL;
    // Streams without a tile are a whole design, which has one element.
    PipelinePlan plan = tile                ? follow_tile(&wishes, match, setting, tile)
                        : directives->count ? make_plan(&wishes, match, setting, NULL, 1)
                                            : choose_plan(&wishes, match, setting, &loop);
    if (loop) {
        const char *level = write_tile(&wishes, loop, plan.elements, "element");
        write_space(&wishes, &level, 1);
    }
    for (int t = 0; t < plan.footprints->tensors.count; t++)
        write_home(&wishes, &plan, &plan.homes[t]);
    *directives = wishes_finish(&wishes);
    plan.estimate = pipeline_estimate(job, &plan, setting);
    return job_copy(job, &plan, sizeof plan);
}
