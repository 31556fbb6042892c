// Chooses a pipeline's elements and where its tensors live, and writes that as directives:
//
//     tile i by 16 as i_element        for each innermost loop of this name that allows it
//     space i_element
//     tile c by 32 as c_slot           or else, for the last batch loop
//     order c, t, c_slot
//     A >> dram >> fifo(256) >> sram(1, 128, 128).scope(b)    a slice, copied in for each b
//     x >> dram >> fifo(256)                                  read as it is needed
//     V >> sram(1, 1, 128, 128)                               a window; or `V >> dram`
//     sram(1, 128, 1).scope(b) >> fifo(256) >> dram >> Q      an output that is read again

#include <math.h>

#include "analysis/part_index.h"
#include "schedule/mapping.h"
#include "schedule/spatial/pipeline.h"
#include "schedule/spatial/wishes.h"

enum { MAX_FACTOR = 256, MAX_CHOSEN_FACTOR = 64 };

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
    Loops chain; // all the kernel's loops, if problems can take turns inside the last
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

// A problem's only state must be in its tensors, and all problems must take the same steps.
static Loops find_chain(const Match *m)
{
    const Loops *batch = &m->footprints->batch;
    const Stmts *body = &m->kernel->body;
    Loops chain = {0};
    while (body->count && list_last(body)->kind == STMT_FOR &&
           (chain.count < batch->count || body->count == 1)) {
        const Loop *loop = &list_last(body)->loop;
        if (batch->count && chain.count >= batch->count &&
            expr_uses_var(condition_of_loop(m->job, loop), list_last(batch).index))
            break;
        list_push(m->job, &chain, *loop);
        body = &list_last(body)->body;
    }
    return batch->count && chain.count > batch->count && !body_holds_loop(m->job, body)
               ? chain
               : (Loops){0};
}

const void *pipeline_match(Job *job, const Part *part)
{
    Match *match =
        job_make(job, Match, job, part->kernel, .footprints = footprints_find(job, part->kernel));
    find_candidates(match, &part->kernel->body, 0);
    match->chain = find_chain(match);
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
    for (int d = 0; d < tensor->rank && plan->slotted; d++)
        needed[d] = footprint->pinned[d] == plan->slotted ? plan->slots : needed[d];
    // Loops were proved independent on the terms that a register is not in memory.
    bool is_register = footprint->is_register && home->kind == HOME_WINDOW;
    wish_capacities(w->job, is_register ? NULL : memory, tensor->name, needed, tensor->rank,
                    home->capacities);
    bool is_off_chip =
        given ? !memory : !is_worth_holding(home) || home_ram(home, plan->elements) > room;
    if (is_off_chip && !is_register)
        home->kind = HOME_DRAM;
    bool is_random = home->kind == HOME_DRAM && footprint->is_read && footprint->is_written;
    home->depth = tensor->role == TENSOR_RECURRENCE || is_random ? 0 : DEFAULT_DEPTH;
    return home_ram(home, plan->elements);
}

// `loop` names the loops to spread or the one to take in turns, or is NULL. The factor has no
// effect unless there is such a loop.
static PipelinePlan make_plan(const Wishes *w, const Match *m, const Setting *setting,
                              const char *loop, int factor)
{
    int count = m->footprints->tensors.count;
    PipelinePlan plan = {.kernel = m->kernel,
                         m->footprints,
                         job_array(w->job, Home, (size_t)count),
                         .elements = 1,
                         .slots = 1};
    if (loop && m->chain.count && strcmp(list_last(&m->footprints->batch).index->name, loop) == 0) {
        plan.slotted = list_last(&m->footprints->batch).index;
        plan.slots = factor;
    }
    for (int t = 0; t < count; t++)
        plan.homes[t] = (Home){&m->footprints->tensors.items[t], .bank_dimension = -1};
    list_each (candidate, &m->candidates)
        if (loop && !plan.slotted && strcmp(candidate->index->name, loop) == 0 &&
            !(candidate->reorders && setting->math == MATH_STRICT)) {
            spread_loop(w->job, &plan, candidate);
            plan.elements = factor;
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
    for (int n = m->chain.count ? -1 : 0; n < m->candidates.count; n++) {
        const char *name =
            (n < 0 ? list_last(&m->footprints->batch).index : m->candidates.items[n].index)->name;
        if (map_get_bytes(&tried, name, strlen(name)))
            continue;
        map_put_bytes(w->job, &tried, name, strlen(name), name);
        for (int factor = 2; factor <= MAX_CHOSEN_FACTOR; factor *= 2) {
            PipelinePlan plan = make_plan(w, m, setting, name, factor);
            if (plan.elements * plan.slots > 1 && has_banks_on_chip(&plan) &&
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
    int64_t factor = tile->factors.items[0];
    if (factor < 2 || factor > MAX_FACTOR || factor & (factor - 1))
        diag_fail(w->job, tile->loc, "bad-tile", "a pipeline's tile is a power of two from 2 to %d",
                  MAX_FACTOR);
    PipelinePlan plan = make_plan(w, m, setting, tile->subject.text, (int)factor);
    if (plan.elements * plan.slots > 1)
        return plan;
    diag_error(w->job, tile->subject.loc, "bad-space",
               "no loop '%s' can run on several elements, or in turns", tile->subject.text);
    diag_help(w->job, "tile an innermost loop that is independent or a reduction that may be "
                      "reordered, or the last batch loop of a perfect nest");
    job_abandon(w->job, STATUS_BAD_SPEC);
}

static void write_loops(Wishes *w, const Match *m, const PipelinePlan *plan, const char *loop)
{
    if (!plan->slotted) {
        const char *element = write_tile(w, loop, plan->elements, "element");
        write_space(w, &element, 1);
        return;
    }
    LIST(const char *) order = {0};
    list_each (outer, &m->chain)
        list_push(w->job, &order, outer->index->name);
    list_push(w->job, &order, write_tile(w, loop, plan->slots, "slot"));
    directives_add(w->job, &w->written, DIRECTIVE_ORDER, order.items, order.count);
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
    if (loop)
        write_loops(&wishes, match, &plan, loop);
    for (int t = 0; t < plan.footprints->tensors.count; t++)
        write_home(&wishes, &plan, &plan.homes[t]);
    *directives = wishes_finish(&wishes);
    plan.estimate = pipeline_estimate(job, &plan, setting);
    return job_copy(job, &plan, sizeof plan);
}
