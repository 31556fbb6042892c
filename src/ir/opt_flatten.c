// Turns each nest of loops in a spatial stage into one loop over counters, so that its pipeline
// fills once and not at each outer iteration. Inner bounds may follow outer indices.
//
//     for i in a..b {         while (has_more) {
//         before                  i = a + ti;  if (tj == 0) before
//         for j in c..d           j = c + tj;  wraps = true
//             body       =>       if (j < d) { body;  wraps = j + 1 >= d;  advance tj }
//         after                   if (wraps) { after;  has_more = i + 1 < b;  advance ti }
//     }                       }
//
// Where only outer loops carry dependences through memory, the loop idles after each of their
// iterations. That puts a known distance between dependent accesses, however short a row is.

#include "ir/bounds.h"
#include "ir/pass.h"

enum { MAX_LEVELS = 64 };

typedef struct {
    IrRewriter *r;
    IrBuilder *b;
    const IrValue *loops[MAX_LEVELS]; // outermost first
    IrValue *counters[MAX_LEVELS];
    int count;
    int settling_level; // after each iteration of which the loop idles, or -1
    IrValue *wraps, *idle;
    Map kept; // an old value that is computed once for a run of inner iterations, to its variable
} Nest;

static bool is_pipelined(const IrValue *value)
{
    return value->op == IR_FOR && !value->count;
}

// A statement, and then all that is inside it.
#define each_inside(value, statement)                                                              \
    for (const IrValue *value = (statement); value != (statement)->next;                           \
         value = ir_following(value, (statement)->parent))

static bool is_memory_access(const IrValue *value)
{
    return (value->op == IR_LOAD || value->op == IR_STORE) &&
           value->args.items[0]->space != SPACE_PRIVATE;
}

// Whether two statements may touch the same memory, and one of them writes it.
static bool conflict(const IrValue *first, const IrValue *second)
{
    each_inside(x, first)
    {
        if (!is_memory_access(x))
            continue;
        each_inside(y, second) if (is_memory_access(y) &&
                                   (x->op == IR_STORE || y->op == IR_STORE) &&
                                   ir_buffer_root(x->args.items[0]) ==
                                       ir_buffer_root(y->args.items[0])) return true;
    }
    return false;
}

static bool reads_what_it_writes(const IrValue *loop)
{
    ir_each_within (value, loop->blocks[0])
        if (value->op == IR_STORE && is_memory_access(value) &&
            ir_block_accesses(loop->blocks[0], IR_LOAD, ir_buffer_root(value->args.items[0])))
            return true;
    return false;
}

// What comes before the inner loop, that loop, and what comes after run in different iterations of
// the flat loop, so no proof about the outer loop's iterations would keep them apart.
static bool has_hazard(const IrValue *inner)
{
    for (const IrValue *x = inner; x; x = x->previous)
        for (const IrValue *y = x == inner ? inner->next : inner; y; y = y->next)
            if (conflict(x, y))
                return true;
    return false;
}

// The number of loops in the nest that starts here; 0 if it is no simple chain.
static int find_levels(const IrValue *loop, const IrValue **loops)
{
    for (int count = 0; count < MAX_LEVELS;) {
        const IrValue *inner = NULL;
        loops[count++] = loop;
        ir_each (statement, loop->blocks[0]) {
            if (is_pipelined(statement) && !inner) {
                inner = statement;
                continue;
            }
            each_inside(value, statement) if (is_pipelined(value)) return 0;
        }
        if (!inner)
            return count;
        if (has_hazard(inner))
            return 0;
        loop = inner;
    }
    return 0;
}

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    (void)data;
    const IrValue *loops[MAX_LEVELS];
    return func->target->is_spatial && old->parent->stage && is_pipelined(old) &&
           find_levels(old, loops) > 1;
}

static IrValue *copy_of(const Nest *n, const IrValue *old)
{
    return n->r->copies[old->id];
}

// As narrow as the loop allows, since each bit is hardware.
static IrValue *new_counter(const Nest *n, const IrValue *loop)
{
    IrBounds begin = loop->args.items[0]->bounds, end = loop->args.items[1]->bounds;
    IrBounds span = {0, bounds_add(end, bounds_multiply(begin, (IrBounds){-1, -1})).max};
    Scalar scalar = bounds_fit(span, SCALAR_U8)    ? SCALAR_U8
                    : bounds_fit(span, SCALAR_U16) ? SCALAR_U16
                                                   : loop->type.scalar;
    const char *name = job_format(n->b->job, "%s_count", loop->name);
    return ir_variable(n->b, name, ir_int(n->b, scalar, 0));
}

// What must outlast one iteration of the flat loop is declared ahead of it.
static void declare_state(Nest *n)
{
    for (int level = 0; level < n->count; level++)
        n->counters[level] = new_counter(n, n->loops[level]);
    for (int level = 1; level < n->count; level++)
        for (const IrValue *old = n->loops[level]->previous; old; old = old->previous) {
            if (old->op == IR_ALLOC)
                ir_rewrite_value(n->r, old);
            else if (!ir_ops[old->op].is_pure && !old->blocks[0] && old->type.scalar != SCALAR_VOID)
                map_put(n->b->job, &n->kept, old,
                        ir_named(ir_alloc(n->b, SPACE_PRIVATE, type_of(old->type.scalar, 1),
                                          old->type.lanes, 0),
                                 "kept"));
        }
}

// Runs a stretch of effects in the first iteration only, and returns what follows it. Receives that
// stood together stay together.
static const IrValue *run_once(Nest *n, const IrValue *first, const IrValue *inner, IrValue *starts)
{
    IrBuilder *b = n->b;
    const IrValue *end = first;
    ir_begin_if(b, starts);
    for (; end != inner && !ir_ops[end->op].is_pure && end->op != IR_ALLOC; end = end->next) {
        ir_rewrite_value(n->r, end);
        IrValue *variable = map_get(&n->kept, end);
        for (int lane = 0; variable && lane < end->type.lanes; lane++)
            ir_store(b, variable, ir_index(b, lane), ir_lane_at(b, copy_of(n, end), lane));
    }
    ir_end(b);
    for (const IrValue *old = first; old != end; old = old->next) {
        IrValue *variable = map_get(&n->kept, old), *lanes[MAX_LANES];
        for (int lane = 0; variable && lane < old->type.lanes; lane++)
            lanes[lane] = ir_load(b, variable, ir_index(b, lane));
        if (variable)
            n->r->copies[old->id] = ir_vector(b, lanes, old->type.lanes);
    }
    return end;
}

// Arithmetic is simply done again in each iteration: its circuit is there anyway.
static void run_before(Nest *n, int level)
{
    IrBuilder *b = n->b;
    const IrValue *inner = n->loops[level + 1];
    IrValue *starts = ir_int(b, SCALAR_BOOL, 1);
    for (int deeper = level + 1; deeper < n->count; deeper++)
        starts = ir_binary(b, OP_AND, starts,
                           ir_binary_int(b, OP_EQ, ir_get(b, n->counters[deeper]), 0));
    for (const IrValue *old = inner->parent->first; old != inner;) {
        if (!ir_ops[old->op].is_pure && old->op != IR_ALLOC) {
            old = run_once(n, old, inner, starts);
            continue;
        }
        if (old->op != IR_ALLOC)
            ir_rewrite_value(n->r, old);
        old = old->next;
    }
}

static void advance(const Nest *n, int level, IrValue *counted)
{
    IrBuilder *b = n->b;
    const IrValue *loop = n->loops[level];
    IrValue *step = copy_of(n, loop->args.items[2]);
    IrValue *wraps =
        ir_binary(b, OP_GE, ir_add(b, copy_of(n, loop), step), copy_of(n, loop->args.items[1]));
    IrValue *next = ir_add(b, counted, ir_convert(b, counted->type.scalar, step));
    ir_set(b, n->wraps, wraps);
    ir_set(b, n->counters[level], ir_select(b, wraps, ir_int(b, counted->type.scalar, 0), next));
    if (level == n->settling_level)
        ir_set(b, n->idle, ir_int(b, SCALAR_U8, SETTLING_CYCLES));
}

static void run_level(Nest *n, int level)
{
    IrBuilder *b = n->b;
    const IrValue *loop = n->loops[level];
    IrValue *begin = copy_of(n, loop->args.items[0]), *end = copy_of(n, loop->args.items[1]);
    IrValue *counted = ir_get(b, n->counters[level]);
    IrValue *index = ir_add(b, begin, ir_convert(b, loop->type.scalar, counted));
    n->r->copies[loop->id] = ir_named(index, loop->name);

    IrValue *has_trips = ir_binary(b, OP_LT, begin, end);
    bool may_be_empty = level > 0 && !(has_trips->op == IR_CONSTANT && has_trips->constant.i);
    if (may_be_empty)
        ir_begin_if(b, has_trips);
    if (level == n->count - 1) {
        ir_rewrite_block(n->r, loop->blocks[0]);
        advance(n, level, counted);
    } else {
        run_before(n, level);
        run_level(n, level + 1);
        ir_begin_if(b, ir_get(b, n->wraps));
        for (const IrValue *old = n->loops[level + 1]->next; old; old = old->next)
            ir_rewrite_value(n->r, old);
        advance(n, level, counted);
        ir_end(b);
    }
    if (may_be_empty)
        ir_end(b);
}

// Returns the flat loop's safe distance.
static int choose_settling(Nest *n)
{
    int distance = IR_INDEPENDENT;
    n->settling_level = -1;
    if (!reads_what_it_writes(n->loops[0]))
        return 0;
    for (int level = n->count - 1; level >= 0; level--) {
        int own = n->loops[level]->safe_distance;
        if (own == 0 && level == n->count - 1)
            return 0;
        if (own == 0) {
            n->settling_level = level;
            return distance < SETTLING_CYCLES ? distance : SETTLING_CYCLES;
        }
        distance = own < distance ? own : distance;
    }
    return distance;
}

static IrValue *replace(IrRewriter *r, const IrValue *old, IrValue **args)
{
    IrBuilder *b = r->b;
    Nest n = {.r = r, .b = b};
    n.count = find_levels(old, n.loops);
    int distance = choose_settling(&n);
    declare_state(&n);
    n.idle = ir_variable(b, "idle", ir_int(b, SCALAR_U8, 0));

    IrValue *has_more = ir_variable(b, "has_more", ir_binary(b, OP_LT, args[0], args[1]));
    ir_begin_while(b, has_more)->safe_distance = distance;
    if (n.settling_level >= 0) {
        IrValue *idle = ir_get(b, n.idle);
        ir_begin_if(b, ir_binary_int(b, OP_GT, idle, 0));
        ir_set(b, n.idle, ir_binary_int(b, OP_SUB, idle, 1));
        ir_else(b);
    }
    n.wraps = ir_variable(b, "wraps", ir_int(b, SCALAR_BOOL, 1));
    run_level(&n, 0);
    ir_set(b, has_more, ir_unary(b, OP_NOT, ir_get(b, n.wraps)));
    if (n.settling_level >= 0)
        ir_end(b);
    ir_end(b);
    return NULL;
}

bool opt_flatten(IrFunc *func)
{
    if (!ir_rewrite(func, (IrRule){matches, replace, NULL}))
        return false;
    opt_dead_code(func);
    return true;
}
