// Gives a CPU's reduction a partial total in each lane of a few vectors, which the C compiler may
// not do for floats.
//
//     for j { s = s + t(j) }   =>   for j by 32 { SIMD lanes { p0 += t(j + lane)
//                                                               p1 += t(j + 16 + lane) } }
//                                   s = s + fold(p0, p1)
//
// A body of plain arithmetic is written on vectors instead of in a loop over lanes.
// The order of the terms follows from the loop's bounds alone.

#include "ir/widen.h"

enum {
    MAX_COPIES = 4,       // of the body; so many vectors hide the latency of an addition
    MAX_COPIED_SIZE = 96, // instructions in all of them, indices aside
    MAX_LENGTH = 4096,    // of a body that is searched
    MIN_WIDE_TRIPS = 11,  // fewer are done one by one before a lone vector could be folded
    MAX_PARTS = 2,        // of a variable: a complex number has two
};

// A variable from outside the loop, which each trip takes a term into and does not otherwise use.
typedef struct {
    const IrValue *variable;
    Op op;
    IrValue *partials[MAX_COPIES][MAX_PARTS];
} Total;

typedef struct {
    const IrValue *loop;
    LIST(Total) totals;
    bool has_stores; // so a trip may not be repeated
    int vector;      // lanes in a register
    int copies, width;
    const Widening *widening; // NULL if it is left to the C compiler
} Reduction;

static bool is_outside(const IrValue *value, const IrValue *loop)
{
    return value->parent->level <= loop->parent->level;
}

static bool may_reorder(const IrFunc *func, Op op, Scalar scalar)
{
    if (op == OP_MIN || op == OP_MAX || (scalar_is_integer(scalar) && op_has_simd(op, scalar)))
        return op != OP_NEG && op != OP_ABS;
    return op == OP_ADD ? func->math != MATH_STRICT : op == OP_MUL && func->math == MATH_FAST;
}

// The one instruction of the loop that uses a value, or NULL.
static const IrValue *sole_user(const IrValue *value, const IrValue *loop)
{
    const IrValue *user = NULL;
    int count = 0;
    ir_each_within (other, loop->blocks[0]) {
        list_each (arg, &other->args) {
            user = *arg == value ? other : user;
            count += *arg == value;
        }
    }
    return count == 1 && user->parent == loop->blocks[0] ? user : NULL;
}

// Whether what is loaded goes through one operator, and only that, back to where it came from.
static bool returns_home(const IrValue *load, const IrValue *loop, Op *op)
{
    const IrValue *value = load, *user;
    for (; (user = sole_user(value, loop)) && user->op == IR_MATH; value = user) {
        Op own = user->math == OP_SUB && user->args.items[0] == value ? OP_ADD : user->math;
        if (*op != OP_COUNT && own != *op)
            return false;
        *op = own;
    }
    return user && value != load && user->op == IR_STORE &&
           user->args.items[0] == load->args.items[0] && user->args.items[1] == load->args.items[1];
}

static bool find_operator(const IrValue *variable, const IrValue *loop, Op *op)
{
    int loads[MAX_PARTS] = {0}, uses = 0;
    *op = OP_COUNT;
    if (variable->op != IR_ALLOC || variable->count > MAX_PARTS)
        return false;
    ir_each_within (value, loop->blocks[0]) {
        list_each (arg, &value->args)
            uses += ir_buffer_root(*arg) == variable;
        int64_t part;
        if (value->op != IR_LOAD || value->args.items[0] != variable)
            continue;
        if (value->type.lanes > 1 || !ir_match_int(value->args.items[1], &part) ||
            (uint64_t)part >= MAX_PARTS || loads[part]++ || !returns_home(value, loop, op))
            return false;
    }
    return uses == 2 * variable->count && loads[0] + loads[1] == variable->count;
}

static bool note_store(const IrFunc *func, Reduction *r, const IrValue *buffer)
{
    if (!is_outside(ir_buffer_root(buffer), r->loop))
        return true;
    if (buffer->space != SPACE_PRIVATE) {
        r->has_stores = true;
        return r->loop->total_lanes > 0;
    }
    list_each (total, &r->totals)
        if (total->variable == buffer)
            return true;
    Op op;
    if (!find_operator(buffer, r->loop, &op) || op == OP_SUB ||
        !may_reorder(func, op, buffer->type.scalar))
        return false;
    list_push(func->job, &r->totals, (Total){.variable = buffer, .op = op});
    return true;
}

// Whether neighbouring trips load one element, or neighbours, or the parts of neighbours.
static bool is_streamed(const IrValue *load, const IrValue *loop)
{
    int64_t stride = ir_access_stride(load, loop);
    return load->type.lanes == 1 && stride >= -1 && stride <= MAX_PARTS;
}

// Of a loop whose maker has not said. The C compiler sees to integers by itself.
static bool would_gain(const IrFunc *func, const Reduction *r)
{
    const IrValue *loop = r->loop;
    for (const IrValue *outer = loop; outer; outer = outer->parent->owner)
        if (outer->op == IR_FOR && outer->count == IR_IN_SIMD)
            return false;
    ir_each_within (value, loop->blocks[0])
        if (value->op == IR_LOAD && !is_streamed(value, loop))
            return false;
    bool has_floats = false;
    list_each (total, &r->totals)
        has_floats |= scalar_is_float(total->variable->type.scalar);
    return has_floats && func->math != MATH_STRICT && !loop->parent->launch->launch.is_tuned &&
           !(loop->bounds.min > INT32_MIN && loop->bounds.max < loop->bounds.min + r->vector);
}

static void choose_lanes(const IrFunc *func, Reduction *r, int body_size)
{
    int asked = r->loop->total_lanes, bytes = 1, parts = 0;
    list_each (total, &r->totals) {
        int own = type_bytes(total->variable->type);
        bytes = own > bytes ? own : bytes;
        parts += (int)total->variable->count;
    }
    r->vector = func->target->access_bytes / bytes;
    r->vector = asked && asked < r->vector ? asked : r->vector;
    r->copies = MAX_COPIES;
    while (r->copies > 1 &&
           (r->copies * body_size > MAX_COPIED_SIZE ||
            (asked ? r->copies * r->vector > asked : r->copies * parts > MAX_COPIES)))
        r->copies /= 2;
    r->width = asked && !r->widening ? asked / r->copies : r->vector;
}

static Reduction *find_reduction(const IrFunc *func, const IrValue *loop)
{
    int64_t step;
    if (loop->op != IR_FOR || !loop->parent->launch || loop->count != 0 ||
        !ir_match_int(loop->args.items[2], &step) || step != 1)
        return NULL;
    Reduction r = {.loop = loop};
    int size = 0, length = 0;
    ir_each_within (value, loop->blocks[0]) {
        if (value->op == IR_FOR || value->op == IR_WHILE || ++length > MAX_LENGTH)
            return NULL;
        size += !ir_is_integer(value) || value->op == IR_LOAD;
    }
    ir_each_within (value, loop->blocks[0])
        if (value->op == IR_STORE ? !note_store(func, &r, value->args.items[0])
                                  : ir_ops[value->op].has_effect && value->op != IR_IF)
            return NULL;
    if (r.totals.count == 0)
        return NULL;
    r.widening = widening_find(func->job, loop, r.totals.items->variable->type.scalar);
    choose_lanes(func, &r, size);
    return loop->total_lanes || would_gain(func, &r) ? job_copy(func->job, &r, sizeof r) : NULL;
}

// Lanes are counted in 32 bits, so that a comparison of them takes one vector.
static IrValue *begin_lanes(IrBuilder *b, int count)
{
    IrValue *lane = ir_begin_for(b, "lane", ir_int(b, SCALAR_I32, 0), ir_int(b, SCALAR_I32, count),
                                 ir_int(b, SCALAR_I32, 1));
    lane->count = IR_IN_SIMD;
    return lane;
}

static IrValue *begin_trips(IrBuilder *b, const IrValue *loop, IrValue *begin, IrValue *end,
                            int step)
{
    IrValue *index = ir_begin_for(b, loop->name, begin, end, ir_int(b, loop->type.scalar, step));
    index->count = 1;
    return index;
}

// Adding -0 changes no number, not even -0.
static IrValue *identity_of(IrBuilder *b, const Total *total)
{
    Scalar scalar = total->variable->type.scalar;
    switch (total->op) {
    case OP_ADD: return ir_float(b, scalar, -0.0);
    case OP_AND: return ir_int(b, scalar, -1);
    case OP_OR:
    case OP_XOR: return ir_int(b, scalar, 0);
    default: return ir_constant(b, scalar, value_identity(total->op, scalar));
    }
}

static void begin_partials(IrBuilder *b, const Reduction *r, Total *total)
{
    for (int copy = 0; copy < r->copies; copy++) {
        for (int part = 0; part < total->variable->count; part++) {
            IrValue *partial = ir_alloc(b, SPACE_PRIVATE, total->variable->type, r->width, 0);
            total->partials[copy][part] = ir_named(partial, "partial");
            if (r->widening) {
                ir_store_lanes(b, partial, ir_index(b, 0),
                               ir_splat(b, identity_of(b, total), r->width), 1);
            } else {
                ir_store(b, partial, begin_lanes(b, r->width), identity_of(b, total));
                ir_end(b);
            }
        }
    }
}

// One lane's trip, with variables of its own for the totals. It counts only where `counts` holds.
static void take_trip(IrRewriter *w, const Reduction *r, int copy, IrValue *first, IrValue *lane,
                      IrValue *counts)
{
    IrBuilder *b = w->b;
    list_each (total, &r->totals) {
        const IrValue *old = total->variable;
        IrValue *own = ir_named(ir_alloc(b, SPACE_PRIVATE, old->type, old->count, 0), old->name);
        for (int part = 0; part < old->count; part++)
            ir_store(b, own, ir_index(b, part), ir_load(b, total->partials[copy][part], lane));
        w->copies[old->id] = own;
    }
    w->copies[r->loop->id] = ir_add(b, first, ir_convert(b, first->type.scalar, lane));
    ir_rewrite_block(w, r->loop->blocks[0]);
    list_each (total, &r->totals) {
        for (int part = 0; part < total->variable->count; part++) {
            IrValue *partial = total->partials[copy][part];
            IrValue *after = ir_load(b, w->copies[total->variable->id], ir_index(b, part));
            ir_store(b, partial, lane,
                     counts ? ir_select(b, counts, after, ir_load(b, partial, lane)) : after);
        }
    }
}

// Halves the partial totals until they are one vector.
static IrValue *join_copies(IrBuilder *b, const Reduction *r, const Total *total, int part)
{
    int lanes = r->vector < MAX_LANES ? r->vector : MAX_LANES, count = 0;
    lanes = op_has_simd(total->op, total->variable->type.scalar) ? lanes : 1;
    IrValue **pieces = job_array(b->job, IrValue *, r->copies * r->width / lanes);
    for (int copy = 0; copy < r->copies; copy++)
        for (int at = 0; at < r->width; at += lanes)
            pieces[count++] =
                ir_load_lanes(b, total->partials[copy][part], ir_index(b, at), lanes, 1);
    for (count /= 2; count; count /= 2)
        for (int n = 0; n < count; n++)
            pieces[n] = ir_binary(b, total->op, pieces[n], pieces[n + count]);
    return pieces[0];
}

// Of the lanes of x and then y, in groups of `size`: the first halves, with the second ones.
static IrValue *fold_groups(IrBuilder *b, Op op, IrValue *x, IrValue *y, int size)
{
    int own = x->type.lanes, lanes = y ? own : own / 2;
    IrValue *halves[2], *each[MAX_LANES];
    for (int half = 0; half < 2; half++) {
        for (int lane = 0; lane < lanes; lane++) {
            int from = lane / (size / 2) * size + half * size / 2 + lane % (size / 2);
            each[lane] = ir_lane_at(b, from < own ? x : y, from % own);
        }
        halves[half] = ir_vector(b, each, lanes);
    }
    return ir_binary(b, op, halves[0], halves[1]);
}

// Replaces each vector by the total of its lanes. They share the steps, so their count is a power
// of two, and no more than their lanes.
static void fold(IrBuilder *b, Op op, IrValue **vectors, int count)
{
    int size = vectors[0]->type.lanes;
    for (int left = count / 2; left; left /= 2, size /= 2)
        for (int n = 0; n < left; n++)
            vectors[n] = fold_groups(b, op, vectors[2 * n], vectors[2 * n + 1], size);
    IrValue *rest = vectors[0];
    for (; size > 1; size /= 2)
        rest = fold_groups(b, op, rest, NULL, size);
    for (int n = 0; n < count; n++)
        vectors[n] = ir_lane_at(b, rest, n);
}

static bool fold_together(const Reduction *r)
{
    int count = r->totals.count;
    list_each (total, &r->totals)
        if (total->op != r->totals.items->op)
            return false;
    return r->widening && count <= r->vector && (count & (count - 1)) == 0;
}

static void end_partials(IrRewriter *w, const Reduction *r)
{
    IrBuilder *b = w->b;
    int group = fold_together(r) ? r->totals.count : 1;
    for (const Total *first = r->totals.items; first < r->totals.items + r->totals.count;
         first += group) {
        for (int part = 0; part < first->variable->count; part++) {
            IrValue *sums[MAX_LANES], *place = ir_index(b, part);
            for (int n = 0; n < group; n++)
                sums[n] = join_copies(b, r, first + n, part);
            fold(b, first->op, sums, group);
            for (int n = 0; n < group; n++) {
                IrValue *variable = w->copies[first[n].variable->id];
                ir_store(b, variable, place,
                         ir_binary(b, first->op, ir_load(b, variable, place), sums[n]));
            }
        }
    }
}

static void take_vector(IrRewriter *w, const Reduction *r, int copy, IrValue *first, IrValue *count)
{
    list_each (total, &r->totals)
        w->copies[total->variable->id] = total->partials[copy][0];
    widening_build(w, r->widening, r->vector, first, count);
}

static void run_in_vectors(IrRewriter *w, const Reduction *r, IrValue *begin, IrValue *end)
{
    IrBuilder *b = w->b;
    IrValue *trips = ir_sub(b, end, begin), *left = NULL;
    for (int copies = r->copies; copies; copies = copies > 1) {
        left = ir_binary_int(b, OP_MOD, trips, (int64_t)copies * r->vector);
        IrValue *first = begin_trips(b, r->loop, begin, ir_sub(b, end, left), copies * r->vector);
        for (int copy = 0; copy < copies; copy++)
            take_vector(w, r, copy, ir_binary_int(b, OP_ADD, first, (int64_t)copy * r->vector),
                        NULL);
        ir_end(b);
        begin = ir_sub(b, end, left);
    }
    ir_begin_if(b, ir_binary_int(b, OP_GT, left, 0));
    take_vector(w, r, r->copies - 1, begin, left);
    ir_end(b);
}

// There is at least a vector of trips, so the last vector can overlap the one before it.
static void run_in_lanes(IrRewriter *w, const Reduction *r, IrValue *begin, IrValue *end)
{
    IrBuilder *b = w->b;
    int step = r->copies * r->width;
    IrValue *left = ir_binary_int(b, OP_MOD, ir_sub(b, end, begin), step);
    IrValue *last = ir_sub(b, end, left), *first = begin_trips(b, r->loop, begin, last, step);
    IrValue *lane = begin_lanes(b, r->width);
    for (int copy = 0; copy < r->copies; copy++)
        take_trip(w, r, copy, ir_binary_int(b, OP_ADD, first, (int64_t)copy * r->width), lane,
                  NULL);
    ir_end(b);
    ir_end(b);

    first = begin_trips(b, r->loop, last, end, r->vector);
    IrValue *start = ir_binary(b, OP_MIN, first, ir_binary_int(b, OP_SUB, end, r->vector));
    IrValue *repeated = ir_convert(b, SCALAR_I32, ir_sub(b, first, start));
    lane = begin_lanes(b, r->vector);
    take_trip(w, r, 0, start, lane, r->has_stores ? NULL : ir_binary(b, OP_GE, lane, repeated));
    ir_end(b);
    ir_end(b);
}

static IrValue *replace(IrRewriter *w, const IrValue *loop, IrValue **args)
{
    IrBuilder *b = w->b;
    const Reduction *r = map_get(w->rule.data, loop);
    IrValue *begin = args[0], *end = args[1], *trips = ir_sub(b, end, begin);
    int fewest = r->vector;
    if (r->widening && (r->totals.count > 1 || fewest > MIN_WIDE_TRIPS))
        fewest = r->totals.count > 1 ? 1 : MIN_WIDE_TRIPS;
    IrValue *is_long = ir_binary_int(b, OP_GE, trips, fewest);
    IrValue *rest = end;
    if (r->has_stores && !r->widening)
        rest = ir_sub(b, end, ir_binary_int(b, OP_MOD, trips, r->vector));
    IrValue **variables = job_array(b->job, IrValue *, r->totals.count);

    ir_begin_if(b, is_long);
    for (int n = 0; n < r->totals.count; n++) {
        variables[n] = w->copies[r->totals.items[n].variable->id];
        begin_partials(b, r, &r->totals.items[n]);
    }
    (r->widening ? run_in_vectors : run_in_lanes)(w, r, begin, rest);
    for (int n = 0; n < r->totals.count; n++)
        w->copies[r->totals.items[n].variable->id] = variables[n];
    end_partials(w, r);
    ir_end(b);

    if (fewest == 1)
        return NULL;

    // With so few trips in sight, the C compiler leaves this loop scalar.
    IrValue *first = ir_select(b, is_long, rest, begin);
    IrValue *count = ir_binary_int(b, OP_MIN, ir_sub(b, end, first), fewest - 1);
    IrValue *trip = begin_trips(b, loop, ir_int(b, loop->type.scalar, 0), count, 1);
    w->copies[loop->id] = ir_add(b, first, trip);
    ir_rewrite_block(w, loop->blocks[0]);
    ir_end(b);
    return NULL;
}

static bool matches(const IrFunc *func, const IrValue *old, void *reductions)
{
    (void)func;
    return old->op == IR_FOR && map_get(reductions, old);
}

bool opt_partial_totals(IrFunc *func)
{
    Map reductions = {0};
    if (!func->target->has_simd_loops)
        return false;
    ir_each_within (value, &func->body) {
        const Reduction *reduction = find_reduction(func, value);
        if (reduction)
            map_put(func->job, &reductions, value, reduction);
    }
    return ir_rewrite(func, (IrRule){matches, replace, &reductions});
}
