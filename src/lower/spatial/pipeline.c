// Lowers any kernel as one spatial stage. The passes then split off its loader and its unloader,
// and flatten its nests. The host hands the board a dense copy of each tensor.

#include "schedule/spatial/pipeline.h"

#include "analysis/part_index.h"
#include "ir/sum.h"
#include "lower/contraction.h"
#include "lower/mapping.h"
#include "lower/spatial/stream.h"

// Where a tensor's elements are held: each subscript is cut down to a power of two.
typedef struct {
    IrValue *buffer; // NULL if the placement is all there is
    IrValue *masks[MAX_RANK], *strides[MAX_RANK];
} Memory;

typedef struct {
    const Home *home;
    const Tensor *tensor;
    Memory memory;
    const Placement *own; // the caller's, or the intermediate's
    Placement dense;      // the board's
    IrValue *extents[MAX_RANK];
    bool is_needed; // the board must get its elements
} Lodger;

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const PipelinePlan *plan;
    LIST(Lodger) lodgers;
    IrValue *first_slot, *slots_end; // of the slotted index, inside its loop
} Pipeline;

static const char GROUP[] = "group"; // names, and so marks, the outer level of a spread reduction

// The host

static IrValue *offset_of(IrBuilder *b, IrValue *const *indices, IrValue *const *strides, int rank)
{
    IrValue *offset = ir_index(b, 0);
    for (int d = 0; d < rank; d++)
        offset = ir_add(b, offset, ir_mul(b, indices[d], strides[d]));
    return offset;
}

// The dimensions from the last to the first, but with `innermost` ahead of them if it is not -1.
static int nth_from_last(int rank, int innermost, int n)
{
    if (innermost < 0)
        return rank - 1 - n;
    return n == 0 ? innermost : rank - n - (rank - n <= innermost);
}

// -1 if none.
static int slotted_dimension(const Pipeline *p, const Lodger *t)
{
    for (int d = 0; d < t->tensor->rank && p->plan->slotted; d++)
        if (t->home->footprint->pinned[d] == p->plan->slotted)
            return d;
    return -1;
}

// A block copies a row.
static void copy_on_host(const Pipeline *p, const Lodger *t, const char *name, const Placement *to,
                         const Placement *from)
{
    IrBuilder *b = p->b;
    int rank = t->tensor->rank, outer = rank ? rank - 1 : 0;
    IrValue *rows = ir_index(b, 1), *indices[MAX_RANK];
    for (int d = 0; d < outer; d++)
        rows = ir_mul(b, rows, t->extents[d]);
    IrValue *length = rank ? t->extents[outer] : ir_index(b, 1);
    rows = ir_select(b, ir_binary_int(b, OP_GT, length, 0), rows, ir_index(b, 0));
    lower_begin_launch(p->l, name, rows, (IrLaunch){.threads = 1});
    lower_unflatten(p->l, ir_block_id(b), t->extents, outer, indices);
    indices[outer] = ir_begin_for(b, "element", ir_index(b, 0), length, ir_index(b, 1));
    IrValue *value = ir_load(b, from->buffer, offset_of(b, indices, from->strides, rank));
    ir_store(b, to->buffer, offset_of(b, indices, to->strides, rank), value);
    ir_end(b);
    ir_end(b);
}

// Problems that take turns lie side by side, so that a loader's reads still follow one another.
static void serialize(const Pipeline *p, Lodger *t)
{
    IrBuilder *b = p->b;
    IrValue *count = ir_index(b, 1);
    for (int n = 0; n < t->tensor->rank; n++) {
        int d = nth_from_last(t->tensor->rank, slotted_dimension(p, t), n);
        IrValue *extent = lower_index(p->l, t->tensor->shape[d]);
        t->dense.strides[d] = count;
        count = ir_mul(b, count, t->extents[d] = ir_binary_int(b, OP_MAX, extent, 0));
    }
    t->own = map_get(&p->l->placements, t->tensor);
    t->dense.buffer = ir_workspace(b, t->tensor->name, t->tensor->type, count);
    t->dense.buffer->count = t->home->depth;
    // An earlier part may have defined some of an output.
    bool is_written = t->home->footprint->is_written;
    t->is_needed =
        !is_written || ir_block_accesses(&ir_builder_func(b)->body, IR_STORE, t->own->buffer);
    if (t->is_needed)
        copy_on_host(p, t, "serialize", &t->dense, t->own);
    if (!is_written) {
        t->dense.buffer = ir_view(b, t->dense.buffer, ir_index(b, 0), t->tensor->type);
        t->dense.buffer->is_read_only = true;
    }
    map_put(p->l->job, &p->l->placements, t->tensor, &t->dense);
}

// The least number of ones, from the lowest bit up, that makes at least `most`.
static IrValue *mask_reaching(IrBuilder *b, IrValue *most)
{
    for (int shift = 1; shift < 64; shift *= 2)
        most = ir_binary(b, OP_OR, most, ir_binary_int(b, OP_SHR, most, shift));
    return most;
}

// The dimension that has banks is laid out last. Returns the number of elements.
static IrValue *lay_out(const Pipeline *p, Lodger *t)
{
    IrBuilder *b = p->b;
    const Home *home = t->home;
    IrValue *count = ir_index(b, 1);
    for (int n = 0; n < t->tensor->rank; n++) {
        int d = nth_from_last(t->tensor->rank, home->bank_dimension, n);
        IrValue *mask = ir_index(b, home->capacities[d] - 1);
        if (home->kind == HOME_DRAM) {
            IrValue *window =
                ir_binary_int(b, OP_MAX, lower_expr(p->l, home->footprint->window[d]), 1);
            mask = mask_reaching(b, ir_binary_int(b, OP_SUB, window, 1));
        }
        if (home->kind == HOME_DRAM && d == slotted_dimension(p, t))
            mask = ir_index(b, p->plan->slots - 1);
        t->memory.masks[d] = mask;
        t->memory.strides[d] = count;
        count = ir_mul(b, count, ir_binary_int(b, OP_ADD, mask, 1));
    }
    return count;
}

// The stage

static IrValue *locate(const Pipeline *p, const Lodger *t, IrValue *const *indices)
{
    IrValue *wrapped[MAX_RANK];
    for (int d = 0; d < t->tensor->rank; d++)
        wrapped[d] = ir_binary(p->b, OP_AND, indices[d], t->memory.masks[d]);
    return offset_of(p->b, wrapped, t->memory.strides, t->tensor->rank);
}

static IrValue *locate_lane(const Pipeline *p, const Lodger *t, const Expr *access,
                            IrValue *const *indices, int lane)
{
    IrValue *moved[MAX_RANK];
    for (int d = 0; d < t->tensor->rank; d++)
        moved[d] = ir_binary_int(p->b, OP_ADD, indices[d], d == access->view_dimension ? lane : 0);
    return locate(p, t, moved);
}

static const Lodger *lodger_of(const Pipeline *p, const Expr *access)
{
    const Home *home = pipeline_home(p->plan, access->tensor);
    return home ? &p->lodgers.items[home - p->plan->homes] : NULL;
}

// What has no footprint is read only where no iteration goes.
static IrValue *load_held(Lowering *l, const Expr *access, IrValue *const *indices, void *data)
{
    const Lodger *t = lodger_of(data, access);
    if (!t)
        return ir_splat(l->b, ir_constant(l->b, access->type.scalar, (Value){0}),
                        access->type.lanes);
    if (!t->memory.buffer)
        return NULL;
    IrValue *lanes[MAX_LANES];
    int count = access->is_view ? access->type.lanes : 1;
    for (int lane = 0; lane < count; lane++)
        lanes[lane] = ir_load(l->b, t->memory.buffer, locate_lane(data, t, access, indices, lane));
    return access->is_view ? ir_vector(l->b, lanes, count) : lanes[0];
}

static bool store_held(Lowering *l, const Expr *access, IrValue *const *indices, IrValue *value,
                       void *data)
{
    const Lodger *t = lodger_of(data, access);
    if (!t || !t->memory.buffer)
        return !t;
    for (int lane = 0; lane < (access->is_view ? access->type.lanes : 1); lane++)
        ir_store(l->b, t->memory.buffer, locate_lane(data, t, access, indices, lane),
                 access->is_view ? ir_lane_at(l->b, value, lane) : value);
    return t->home->kind == HOME_SLICE || t->tensor->role == TENSOR_RECURRENCE;
}

// Two calls of ir_end close it.
static void begin_turns(const Pipeline *p)
{
    IrBuilder *b = p->b;
    IrValue *slot =
        ir_begin_for(b, "slot", ir_index(b, 0), ir_index(b, p->plan->slots), ir_index(b, 1));
    slot->safe_distance = IR_INDEPENDENT;
    IrValue *index = ir_named(ir_add(b, p->first_slot, slot), p->plan->slotted->name);
    lower_bind(p->l, p->plan->slotted, index);
    ir_begin_if(b, ir_binary(b, OP_LT, index, p->slots_end));
}

// A problem need not touch its slice, which then need not exist.
static void copy_slice(const Pipeline *p, const Lodger *t, bool is_inward)
{
    IrBuilder *b = p->b;
    const Var *const *pinned = t->home->footprint->pinned;
    IrValue *indices[MAX_RANK], *exists = ir_int(b, SCALAR_BOOL, 1);
    int open = 1, rank = t->tensor->rank;
    if (slotted_dimension(p, t) >= 0) {
        begin_turns(p);
        open += 2;
    }
    for (int d = 0; d < rank; d++) {
        indices[d] = pinned[d] ? map_get(&p->l->values, pinned[d]) : NULL;
        if (indices[d])
            exists = ir_binary(b, OP_AND, exists,
                               ir_binary(b, OP_AND, ir_binary_int(b, OP_GE, indices[d], 0),
                                         ir_binary(b, OP_LT, indices[d], t->extents[d])));
    }
    ir_begin_if(b, exists);
    for (int d = 0; d < rank; d++)
        if (!pinned[d]) {
            IrValue *end = ir_binary_int(b, OP_MIN, t->extents[d], t->home->capacities[d]);
            indices[d] = ir_begin_for(b, "element", ir_index(b, 0), end, ir_index(b, 1));
            open++;
        }
    IrValue *near = locate(p, t, indices), *far = offset_of(b, indices, t->dense.strides, rank);
    if (is_inward)
        ir_store(b, t->memory.buffer, near, ir_load(b, t->dense.buffer, far));
    else
        ir_store(b, t->dense.buffer, far, ir_load(b, t->memory.buffer, near));
    while (open--)
        ir_end(b);
}

static void copy_slices(const Pipeline *p, int scope, bool is_inward)
{
    list_each (t, &p->lodgers)
        if (t->home->kind == HOME_SLICE && t->home->footprint->scope == scope &&
            (is_inward ? t->is_needed : t->home->footprint->is_written))
            copy_slice(p, t, is_inward);
}

// The groups of iterations that the elements take at once. Each starts at a multiple of their
// number, so that an element keeps to one bank.
static Loop groups_of(const Pipeline *p, const Loop *loop, Loop *members)
{
    Job *job = p->l->job;
    const Expr *width = expr_index(job, p->plan->elements);
    const Var *group = job_make(job, Var, VAR_INDEX, GROUP, .type = TYPE(INDEX));
    const Expr *first = expr_binary(job, OP_MUL, expr_var(job, group), width);
    const Expr *end = expr_binary(job, OP_ADD, loop->end, expr_index(job, p->plan->elements - 1));
    *members = (Loop){loop->index, first, expr_binary(job, OP_ADD, first, width)};
    return (Loop){group, expr_binary(job, OP_DIV, loop->begin, width),
                  expr_binary(job, OP_DIV, end, width)};
}

// sum(x for i)  =>  sum(sum(i is real ? x : 0 for i in a group) for the groups)
static const Expr *spread_reduction(const Expr *node, void *data)
{
    const Pipeline *p = data;
    Job *job = p->l->job;
    if (node->kind != EXPR_REDUCE || !map_get(&p->plan->spread, list_last(&node->loops).index))
        return NULL;
    const Loop *loop = &list_last(&node->loops);
    const Expr *identity =
        expr_constant(job, node->type.scalar, value_identity(node->op, node->type.scalar));
    Expr inner = *node, outer = *node;
    Loop members;
    outer.loops.items = job_copy(job, node->loops.items, (size_t)node->loops.count * sizeof(Loop));
    list_last(&outer.loops) = groups_of(p, loop, &members);
    inner.loops = (Loops){job_copy(job, &members, sizeof members), 1, 1};
    inner.args =
        (Exprs)EXPRS(expr_select(job, condition_of_loop(job, loop), node->args.items[0], identity));
    outer.args = (Exprs)EXPRS(expr_build(job, &inner));
    return expr_build(job, &outer);
}

static const Expr *spread(const Pipeline *p, const Expr *expr)
{
    return expr ? expr_rewrite(p->l->job, expr, spread_reduction, (void *)p) : NULL;
}

static IrValue *begin_loop(const Pipeline *p, const Loop *loop)
{
    IrValue *begin = lower_index(p->l, loop->begin);
    IrValue *end = lower_index(p->l, loop->end);
    IrValue *index = ir_begin_for(p->b, loop->index->name, begin, end, ir_index(p->b, 1));
    lower_bind(p->l, loop->index, index);
    return index;
}

static void lower_body(const Pipeline *p, const Stmts *body, int depth);

// A problem's next iteration comes after those of all the other slots.
static void lower_in_turns(const Pipeline *outer, const Stmt *stmt, int depth)
{
    Pipeline p = *outer;
    IrBuilder *b = p.b;
    p.slots_end = lower_expr(p.l, stmt->loop.end);
    p.first_slot = ir_begin_for(b, stmt->loop.index->name, lower_expr(p.l, stmt->loop.begin),
                                p.slots_end, ir_index(b, p.plan->slots));
    copy_slices(&p, depth + 1, true);
    int open = 2;
    for (; stmt->body.count && stmt->body.items[0]->kind == STMT_FOR; open++) {
        stmt = stmt->body.items[0];
        begin_loop(&p, &stmt->loop)->safe_distance = p.plan->slots;
    }
    begin_turns(&p);
    lower_body(&p, &stmt->body, depth + open - 1);
    while (open--)
        ir_end(b);
    copy_slices(&p, depth + 1, false);
    ir_end(b);
}

static void lower_loop(const Pipeline *p, const Stmt *stmt, int depth)
{
    const Loop *loop = &stmt->loop;
    bool is_independent = map_get(&p->plan->footprints->independent, loop->index);
    // Each problem reuses its slice's memory.
    list_each (t, &p->lodgers)
        is_independent &= t->home->kind != HOME_SLICE || t->home->footprint->scope <= depth;
    Loop members,
        groups = map_get(&p->plan->spread, loop->index) ? groups_of(p, loop, &members) : *loop;
    begin_loop(p, &groups)->safe_distance = is_independent ? IR_INDEPENDENT : 0;
    if (groups.index != loop->index) {
        begin_loop(p, &members)->count = IR_UNROLL_FULLY;
        ir_begin_if(p->b, lower_expr(p->l, condition_of_loop(p->l->job, loop)));
    }
    lower_body(p, &stmt->body, depth + 1);
    for (int open = groups.index != loop->index ? 3 : 1; open > 0; open--)
        ir_end(p->b);
}

static void lower_body(const Pipeline *p, const Stmts *body, int depth)
{
    copy_slices(p, depth, true);
    list_each (it, body) {
        Stmt stmt = **it;
        stmt.value = spread(p, stmt.value);
        if (stmt.kind == STMT_FOR && stmt.loop.index == p->plan->slotted)
            lower_in_turns(p, *it, depth);
        else if (stmt.kind == STMT_FOR)
            lower_loop(p, *it, depth);
        else if (stmt.kind == STMT_LET)
            lower_bind(p->l, stmt.var,
                       ir_named(lower_expr(p->l, spread(p, stmt.var->value)), stmt.var->name));
        else
            lower_stmt(p->l, &stmt);
    }
    copy_slices(p, depth, false);
    list_each (it, body)
        if ((*it)->kind == STMT_LET)
            lower_bind(p->l, (*it)->var, NULL);
}

static bool is_reduction(const IrValue *loop)
{
    ir_each_within (value, loop->blocks[0])
        if (value->op == IR_STORE && value->args.items[0]->space != SPACE_PRIVATE)
            return false;
    return true;
}

static void mark_reductions(const IrBlock *body)
{
    ir_each_within (loop, body) {
        if (loop->op != IR_FOR || !is_reduction(loop))
            continue;
        int64_t trips;
        if (ir_match_difference(loop->args.items[1], loop->args.items[0], &trips) &&
            (trips <= MAX_SHORT_TRIPS || loop->parent->owner->name == GROUP))
            loop->count = IR_UNROLL_FULLY;
        loop->safe_distance = IR_INDEPENDENT;
    }
}

static void add_stage(const Pipeline *p)
{
    IrBuilder *b = p->b;
    ir_begin_stage(b, "compute", 1);
    const IrBlock *body = ir_cursor(b);
    list_each (t, &p->lodgers) {
        if (t->home->kind == HOME_DRAM)
            continue;
        int64_t count = lay_out(p, t)->constant.i;
        Space space = count == 1 ? SPACE_PRIVATE : SPACE_SHARED;
        t->memory.buffer = ir_named(ir_alloc(b, space, t->tensor->type, count, 0), t->tensor->name);
    }
    p->l->storage = (Storage){load_held, store_held, (void *)p};
    lower_body(p, &p->plan->kernel->body, 0);
    p->l->storage = (Storage){0};
    ir_end(b);
    mark_reductions(body);
}

void pipeline_lower(Lowering *l, const void *data)
{
    const PipelinePlan *plan = data;
    Pipeline p = {l, l->b, .plan = plan};
    for (const Home *home = plan->homes; home < plan->homes + plan->footprints->tensors.count;
         home++)
        list_push(l->job, &p.lodgers, (Lodger){home, .tensor = home->footprint->tensor});
    list_each (t, &p.lodgers) {
        if (t->tensor->role != TENSOR_RECURRENCE)
            serialize(&p, t);
        else if (t->home->kind == HOME_DRAM)
            t->memory.buffer = ir_workspace(l->b, t->tensor->name, t->tensor->type, lay_out(&p, t));
    }
    spatial_begin_launch(l, "pipeline", false);
    add_stage(&p);
    ir_end(l->b);
    ir_end(l->b);
    list_each (t, &p.lodgers) {
        if (t->own && t->home->footprint->is_written)
            copy_on_host(&p, t, "deserialize", t->own, &t->dense);
        map_put(l->job, &l->placements, t->tensor, t->own);
    }
}
