// Walks a loop plan's tree: loops on the host, launches, regions of threads, and their steps.

#include "lower/loops/loops.h"

#include "lang/expr.h"
#include "lower/brief.h"
#include "lower/contraction.h"
#include "lower/loops/held.h"
#include "schedule/loop_plan.h"

enum {
    MAX_BLOCKS = 1 << 30, // beyond these, each takes several iterations
    // Blocks that need scratch memory are few and persistent: as many as run at once, or on a CPU a
    // few for each core so that uneven ones even out, and within a budget.
    RESIDENT_THREADS = 2048,
    RESIDENT_BLOCKS = 32,
    BLOCKS_PER_CORE = 4,
    SCRATCH_BYTES = 1 << 29,
    SCRATCH_ALIGN = 32, // scalars, so that two blocks share no cache line
    MAX_UNROLLED_COPIES = 4096,
    SIMD_GAIN = 6, // on element-wise work in the cache
};

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const char *name;
    Map held;    // each Buffer to its Held
    Map workers; // each launch with scratch memory to its most blocks
    Holdings holdings;
    int threads;       // of the launch
    bool is_in_region; // where threads go their own ways
    int64_t copies;    // of the code at hand, once it is unrolled
} Walker;

static void lower_node(Walker *w, const NestNode *node);

static void wait_for_block(Walker *w)
{
    const IrValue *last = ir_cursor(w->b)->last;
    if (w->threads > 1 && !w->is_in_region && !(last && last->op == IR_BARRIER))
        ir_barrier(w->b);
}

// How many of a region's threads can have work, counted from the first.
static IrValue *busy_threads(Walker *w, const NestNode *region)
{
    IrValue *last = ir_index(w->b, 0);
    list_each (level, &region->levels) {
        IrValue *busy = ir_index(w->b, level->threads);
        if (level->widest)
            busy = ir_binary(w->b, OP_MIN, busy, lower_expr(w->l, level->widest));
        last = ir_add(w->b, ir_binary_int(w->b, OP_MUL, last, level->threads),
                      ir_binary_int(w->b, OP_SUB, busy, 1));
    }
    return ir_binary_int(w->b, OP_ADD, last, 1);
}

static IrValue *scalars_per_block(IrBuilder *b, const Held *held)
{
    IrValue *count =
        ir_mul(b, ir_binary_int(b, OP_MUL, held->count, held->buffer->copies), held->spacing);
    return ir_binary_int(b, OP_MUL, ir_quotient_up(b, count, ir_index(b, SCRATCH_ALIGN)),
                         SCRATCH_ALIGN);
}

typedef LIST(Held *) HeldList;

// Lays out the buffers within a node, and lists those in the workspace.
static void lay_out(Walker *w, const NestNode *node, IrValue *threads, HeldList *scratch)
{
    if (node->kind == NEST_REGION)
        threads = busy_threads(w, node);
    list_each (it, &node->buffers) {
        if (map_get(&w->held, *it))
            continue;
        Held *held = held_new(w->l, *it);
        map_put(w->l->job, &w->held, *it, held);
        if ((*it)->memory != MEMORY_WORKSPACE)
            continue;
        if ((*it)->owner == OWNER_THREAD)
            held->spacing = threads;
        list_push(w->l->job, scratch, held);
    }
    list_each (child, &node->body)
        lay_out(w, *child, threads, scratch);
    list_each (child, &node->edge_body)
        lay_out(w, *child, threads, scratch);
}

static IrValue *count_workers(Walker *w, const NestNode *launch, const HeldList *scratch)
{
    IrBuilder *b = w->b;
    int resident = RESIDENT_THREADS / launch->threads;
    resident = w->l->setting->target->max_block_threads == 1 ? BLOCKS_PER_CORE
               : resident < RESIDENT_BLOCKS                  ? resident
                                                             : RESIDENT_BLOCKS;
    IrValue *most = ir_binary_int(b, OP_MUL, w->l->processors, resident), *workers = ir_index(b, 1);
    list_each (level, &launch->levels) {
        IrValue *extent =
            level->widest ? ir_binary(b, OP_MIN, lower_expr(w->l, level->widest), most) : most;
        workers = ir_binary(b, OP_MIN, ir_mul(b, workers, extent), most);
    }
    IrValue *bytes = ir_index(b, 0);
    list_each (held, scratch)
        bytes = ir_add(b, bytes,
                       ir_binary_int(b, OP_MUL, scalars_per_block(b, *held),
                                     scalars[(*held)->buffer->tensor->type.scalar].bytes));
    IrValue *affordable = ir_quotient(b, ir_index(b, SCRATCH_BYTES), bytes);
    return ir_binary_int(b, OP_MAX, ir_binary(b, OP_MIN, workers, affordable), 1);
}

static void take_workspace(Walker *w, Held *held, IrValue *count)
{
    const Tensor *tensor = held->buffer->tensor;
    held->memory = ir_workspace(w->b, tensor->name, type_of(tensor->type.scalar, 1), count);
}

// Takes all of the workspace ahead of the host's loops.
static void reserve(Walker *w, const NestNode *node)
{
    if (node->kind != NEST_LAUNCH) {
        list_each (buffer, &node->buffers) {
            Held *held = held_new(w->l, *buffer);
            map_put(w->l->job, &w->held, *buffer, held);
            take_workspace(w, held, held->count);
        }
        list_each (child, &node->body)
            reserve(w, *child);
        return;
    }
    HeldList scratch = {0};
    lay_out(w, node, ir_index(w->b, node->threads), &scratch);
    if (!scratch.count)
        return;
    IrValue *workers = ir_named(count_workers(w, node, &scratch), "workers");
    map_put(w->l->job, &w->workers, node, workers);
    list_each (held, &scratch)
        take_workspace(w, *held, ir_mul(w->b, workers, scalars_per_block(w->b, *held)));
}

static void allocate(Walker *w, Held *held, Space space)
{
    const Buffer *buffer = held->buffer;
    int64_t count = 0;
    ir_match_int(held->count, &count);
    Type type = type_of(buffer->tensor->type.scalar, 1);
    int align_bytes = count > 1 ? w->l->setting->target->access_bytes : 0;
    held->memory = ir_named(ir_alloc(w->b, space, type, count * buffer->copies, align_bytes),
                            buffer->tensor->name);
}

// What lasts for the whole launch: shared memory, and each worker's share of the workspace.
static void claim_memory(Walker *w, const NestNode *node, Map *claimed)
{
    IrBuilder *b = w->b;
    list_each (it, &node->buffers) {
        Held *held = map_get(&w->held, *it);
        if (map_get(claimed, held))
            continue;
        map_put(w->l->job, claimed, held, held);
        if ((*it)->memory == MEMORY_SHARED)
            allocate(w, held, SPACE_SHARED);
        if ((*it)->memory != MEMORY_WORKSPACE)
            continue;
        held->origin = ir_mul(b, ir_block_id(b), scalars_per_block(b, held));
        if ((*it)->owner == OWNER_THREAD && w->threads > 1)
            held->origin = ir_add(b, held->origin, ir_thread_id(b));
    }
    list_each (child, &node->body)
        claim_memory(w, *child, claimed);
    list_each (child, &node->edge_body)
        claim_memory(w, *child, claimed);
}

static void transfer(Walker *w, const Held *held)
{
    // A stage may copy from or to another that the block has only just finished with.
    if (held->buffer->role == HOLDS_WRITES ||
        holdings_find(&w->holdings, held->buffer->tensor, HOLDS_READS))
        wait_for_block(w);
    held_transfer(w->l, &w->holdings, held, w->is_in_region ? 1 : w->threads);
}

static void lower_body(Walker *w, const NestNode *node, const NestNodes *body)
{
    const Held *outside = w->holdings.innermost;
    bool has_stages = false;
    list_each (it, &node->buffers) {
        Held *held = map_get(&w->held, *it);
        if ((*it)->memory == MEMORY_PRIVATE && (*it)->copies == 1)
            allocate(w, held, SPACE_PRIVATE);
        if ((*it)->role == HOLDS_READS && (*it)->copies == 1)
            transfer(w, held);
        has_stages |= (*it)->role != HOLDS_LIVE_VALUES;
        held->outer = w->holdings.innermost;
        w->holdings.innermost = held;
    }
    if (has_stages)
        wait_for_block(w);
    list_each (child, body)
        lower_node(w, *child);
    while (w->holdings.innermost != outside) {
        const Held *held = w->holdings.innermost;
        w->holdings.innermost = held->outer;
        if (held->buffer->role == HOLDS_WRITES)
            transfer(w, held);
    }
    if (has_stages)
        wait_for_block(w);
}

static void lower_iteration(Walker *w, const NestNode *node)
{
    if (!node->is_whole) {
        lower_body(w, node, &node->body);
        return;
    }
    ir_begin_if(w->b, lower_expr(w->l, node->is_whole));
    lower_body(w, node, &node->body);
    ir_else(w->b);
    lower_body(w, node, &node->edge_body);
    ir_end(w->b);
}

// Returns the number of blocks that it opened.
static int open_guard(Walker *w, const Expr *guard)
{
    if (guard)
        ir_begin_if(w->b, lower_expr(w->l, guard));
    return guard != NULL;
}

static void close_blocks(Walker *w, int count)
{
    for (int i = 0; i < count; i++)
        ir_end(w->b);
}

static IrValue *open_loop(Walker *w, const Level *level, IrValue *begin, IrValue *end, int step)
{
    const Var *var = level->axis->var;
    IrValue *index = ir_begin_for(w->b, var->name, begin, end, ir_index(w->b, step));
    lower_bind(w->l, var, index);
    return index;
}

static IrValue *copy_for(IrBuilder *b, const Held *ring, IrValue *trip)
{
    return ir_residue(b, trip, ir_index(b, ring->buffer->copies));
}

// Fills the ring's copy for one trip of its loop, if the loop gets that far.
static void prefetch(Walker *w, const Level *level, Held *ring, IrValue *trip, IrValue *begin,
                     IrValue *end)
{
    IrValue *index = ir_add(w->b, begin, trip);
    ir_begin_if(w->b, ir_binary(w->b, OP_LT, index, end));
    lower_bind(w->l, level->axis->var, index);
    ring->copy = copy_for(w->b, ring, trip);
    transfer(w, ring);
    ir_end(w->b);
}

// A ring of n copies is filled n - 1 trips ahead, into the copy that the last trip has done with.
static void lower_loop(Walker *w, const NestNode *node)
{
    IrBuilder *b = w->b;
    const Level *level = node->levels.items;
    int opened = open_guard(w, level->guard) + 1;
    IrValue *begin = lower_expr(w->l, level->begin), *end = lower_expr(w->l, level->end);
    HeldList rings = {0};
    list_each (buffer, &node->buffers)
        if ((*buffer)->copies > 1)
            list_push(w->l->job, &rings, map_get(&w->held, *buffer));
    list_each (ring, &rings) {
        if ((*ring)->buffer->memory == MEMORY_PRIVATE)
            allocate(w, *ring, SPACE_PRIVATE);
        IrValue *ahead = ir_index(b, (*ring)->buffer->copies - 1);
        prefetch(w, level, *ring, ir_begin_for(b, "ahead", ir_index(b, 0), ahead, ir_index(b, 1)),
                 begin, end);
        ir_end(b);
    }

    IrValue *index = open_loop(w, level, begin, end, 1), *trip = ir_sub(b, index, begin);
    int64_t copies = w->copies;
    bool is_unrolled = level->mark == MARK_UNROLL ||
                       (level->mark == MARK_VECTOR && !w->l->setting->target->has_simd);
    if (is_unrolled && w->threads && copies * level->axis->extent <= MAX_UNROLLED_COPIES) {
        index->count = IR_UNROLL_FULLY;
        w->copies *= level->axis->extent;
    }
    list_each (ring, &rings) {
        prefetch(w, level, *ring, ir_binary_int(b, OP_ADD, trip, (*ring)->buffer->copies - 1),
                 begin, end);
        (*ring)->copy = copy_for(b, *ring, trip);
    }
    lower_bind(w->l, level->axis->var, index);
    lower_iteration(w, node);
    w->copies = copies;
    close_blocks(w, opened);
}

static void lower_region(Walker *w, const NestNode *region)
{
    IrBuilder *b = w->b;
    IrValue *thread = w->threads > 1 ? ir_thread_id(b) : ir_index(b, 0);
    int inner = 1, opened = 0;
    list_each (level, &region->levels)
        inner *= level->threads;
    if (inner < w->threads) {
        ir_begin_if(b, ir_binary_int(b, OP_LT, thread, inner));
        opened++;
    }
    list_each (level, &region->levels) {
        inner /= level->threads;
        IrValue *own =
            ir_residue(b, ir_quotient(b, thread, ir_index(b, inner)), ir_index(b, level->threads));
        opened += open_guard(w, level->guard);
        IrValue *first = ir_add(b, lower_expr(w->l, level->begin), own);
        if (level->threads == level->axis->extent) {
            lower_bind(w->l, level->axis->var, ir_named(first, level->axis->var->name));
        } else {
            open_loop(w, level, first, lower_expr(w->l, level->end), level->threads);
            opened++;
        }
    }
    w->is_in_region = true;
    lower_iteration(w, region);
    w->is_in_region = false;
    close_blocks(w, opened);
    if (region->has_barrier)
        wait_for_block(w);
}

static bool note_computed(const Expr *node, void *has_some)
{
    *(bool *)has_some |= node->kind == EXPR_ACCESS && node->tensor->role != TENSOR_INPUT;
    return true;
}

// Over all trips of any loops that the host has around it. A step that reads only inputs is taken
// to run in SIMD.
static IrValue *estimate_work(Walker *w, const NestNode *launch)
{
    IrValue *work = ir_float(w->b, SCALAR_F64, 0);
    list_each (step, &launch->steps) {
        const Expr *value = (*step)->stmt->value;
        Loops nest = {0};
        list_each (loop, &(*step)->fors)
            list_push(w->l->job, &nest, (*loop)->loop);
        bool is_scalar = false;
        expr_walk(value, note_computed, &is_scalar);
        double cost = (brief_cost(value) + 1) / (is_scalar ? 1 : SIMD_GAIN);
        work = ir_add(w->b, work, brief_work(w->l, &nest, cost));
    }
    return work;
}

static void lower_launch(Walker *w, const NestNode *launch)
{
    IrBuilder *b = w->b;
    IrValue *begins[MAX_LEVELS], *extents[MAX_LEVELS], *places[MAX_LEVELS], *total = ir_index(b, 1);
    for (int i = 0; i < launch->levels.count; i++) {
        begins[i] = lower_expr(w->l, launch->levels.items[i].begin);
        IrValue *end = lower_expr(w->l, launch->levels.items[i].end);
        extents[i] = ir_binary_int(b, OP_MAX, ir_sub(b, end, begins[i]), 0);
        total = ir_mul(b, total, extents[i]);
    }
    IrValue *workers = map_get(&w->workers, launch);
    IrValue *blocks = ir_binary(b, OP_MIN, total, workers ? workers : ir_index(b, MAX_BLOCKS));
    if (w->l->setting->target->has_simd_loops && launch->levels.count)
        blocks = brief_blocks(w->l, blocks, estimate_work(w, launch));
    lower_begin_launch(w->l, w->name, blocks, (IrLaunch){.threads = launch->threads});
    w->threads = launch->threads;
    claim_memory(w, launch, &(Map){0});
    if (launch->levels.count) {
        IrValue *block = ir_begin_for(b, "block", ir_block_id(b), total, ir_block_count(b));
        lower_unflatten(w->l, block, extents, launch->levels.count, places);
    }
    for (int i = 0; i < launch->levels.count; i++) {
        const Var *var = launch->levels.items[i].axis->var;
        lower_bind(w->l, var, ir_named(ir_add(b, begins[i], places[i]), var->name));
    }
    lower_iteration(w, launch);
    close_blocks(w, launch->levels.count ? 2 : 1);
    w->threads = 0;
}

static void lower_leaf(Walker *w, const NestNode *leaf)
{
    Lowering *l = w->l;
    const Step *first = leaf->steps.items[0];
    int opened = open_guard(w, leaf->guard);
    for (int i = 0; i < first->fors.count; i++) {
        const Var *index = first->fors.items[i]->loop.index;
        lower_bind(l, index, ir_named(lower_expr(l, first->indices.items[i]), index->name));
    }
    opened += open_guard(w, leaf->ragged);
    list_each (step, &leaf->steps) {
        list_each (let, &(*step)->lets)
            if (!map_get(&l->values, (*let)->var))
                lower_stmt(l, *let);
        lower_stmt(l, (*step)->stmt);
    }
    list_each (step, &leaf->steps)
        list_each (let, &(*step)->lets)
            lower_bind(l, (*let)->var, NULL);
    list_each (loop, &first->fors)
        lower_bind(l, (*loop)->loop.index, NULL);
    close_blocks(w, opened);
}

static void lower_node(Walker *w, const NestNode *node)
{
    switch (node->kind) {
    case NEST_ROOT: lower_iteration(w, node); break;
    case NEST_LOOP: lower_loop(w, node); break;
    case NEST_LAUNCH: lower_launch(w, node); break;
    case NEST_REGION: lower_region(w, node); break;
    case NEST_LEAF: lower_leaf(w, node); break;
    }
}

void lower_loop_plan(Lowering *l, const LoopPlan *plan)
{
    Walker w = {.l = l, .b = l->b, .name = plan->name, .copies = 1};
    holdings_attach(l, &w.holdings);
    reserve(&w, plan->root);
    lower_node(&w, plan->root);
    l->storage = (Storage){0};
}
