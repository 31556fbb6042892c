// Cuts a CPU's innermost loop where a quotient of its index changes. Within a piece the remainder
// is a ramp, so that a subscript that wraps around reads neighbouring elements.
//
//     for i in 0..N { x[(i + s) % n] }   =>   from first = 0, while first < N {
//                                                 r = (first + s) % n
//                                                 stop = min(N, first + n - r)
//                                                 for i in first..stop { x[r + i - first] }
//                                                 first = stop }
//
// Where the pieces would be short, the loop runs as it was.

#include <stdlib.h>

#include "ir/ahead.h"
#include "ir/sum.h"

enum {
    MIN_PERIOD = 8,           // trips in a piece that is worth starting
    MIN_CONSTANT_PERIOD = 64, // the same, where dividing is a mask or a product anyway
    MAX_STRIDE = 1 << 16,
    MAX_LENGTH = 1024, // of a body that is copied
};

// A division whose dividend grows by `stride` in each trip, and whose divisor stays.
typedef struct {
    const IrValue *division;
    int64_t stride;
    IrValue *at_first; // its result in the first trip of the piece that is being built
} Wrap;

typedef LIST(Wrap) Wraps;

typedef struct {
    Map wraps;           // each loop to its Wraps
    const IrValue *loop; // whose piece is being built, or NULL
    IrValue *first;      // trip of that piece
} Cutter;

// 0 unless all else in the index can be worked out ahead of the loop.
static int64_t stride_of(IrValue *index, const IrValue *loop)
{
    IrSum sum = sum_of(index);
    int64_t stride = 0;
    for (const IrTerm *term = sum.terms; term < sum.terms + sum.count; term++) {
        if (ir_is_index_of(term->atom, loop))
            stride = term->factor;
        else if (!ahead_is_possible(term->atom, loop))
            return 0;
    }
    return stride >= -MAX_STRIDE && stride <= MAX_STRIDE ? stride : 0;
}

static int64_t least_divisor(const Wrap *wrap)
{
    bool is_constant = wrap->division->args.items[1]->op == IR_CONSTANT;
    return (is_constant ? MIN_CONSTANT_PERIOD : MIN_PERIOD) * llabs(wrap->stride);
}

static Wraps find_wraps(Job *job, const IrValue *loop)
{
    Wraps wraps = {0};
    int64_t step, length = 0;
    if (loop->op != IR_FOR || !loop->parent->launch || loop->parent->launch->launch.is_tuned ||
        loop->count != 0 || !ir_match_int(loop->args.items[2], &step) || step != 1)
        return wraps;
    ir_each_within (value, loop->blocks[0])
        if (value->op == IR_FOR || value->op == IR_WHILE || ++length > MAX_LENGTH)
            return wraps;
    ir_each_within (value, loop->blocks[0]) {
        if (!ir_is_division(value) || value->type.scalar != SCALAR_INDEX)
            continue;
        const IrValue *divisor = value->args.items[1];
        Wrap wrap = {.division = value, .stride = stride_of(value->args.items[0], loop)};
        if (wrap.stride && divisor->bounds.max >= least_divisor(&wrap) &&
            ahead_is_possible(divisor, loop))
            list_push(job, &wraps, wrap);
    }
    return wraps;
}

static const Wrap *wrap_in_piece(const Cutter *c, const IrValue *value)
{
    const Wraps *wraps = c->loop ? map_get(&c->wraps, c->loop) : NULL;
    if (wraps)
        list_each (wrap, wraps)
            if (wrap->division == value)
                return wrap;
    return NULL;
}

static IrValue *has_long_periods(IrRewriter *r, const IrValue *loop, const Wraps *wraps)
{
    IrValue *holds = ir_int(r->b, SCALAR_BOOL, true);
    list_each (wrap, wraps) {
        IrValue *divisor = ahead_build(r, wrap->division->args.items[1], loop);
        holds = ir_binary(r->b, OP_AND, holds,
                          ir_binary_int(r->b, OP_GE, divisor, least_divisor(wrap)));
    }
    return holds;
}

// Divides for trip `first`, and returns where its piece stops.
static IrValue *measure_piece(IrRewriter *r, const IrValue *loop, Wraps *wraps, IrValue *first,
                              IrValue *end)
{
    IrBuilder *b = r->b;
    IrValue *trips = ir_convert(b, SCALAR_INDEX, ir_sub(b, end, first));
    r->copies[loop->id] = first;
    list_each (wrap, wraps) {
        IrValue *dividend = ahead_build(r, wrap->division->args.items[0], loop);
        IrValue *divisor = ahead_build(r, wrap->division->args.items[1], loop);
        IrValue *rest = ir_binary(b, OP_MOD, dividend, divisor);
        wrap->at_first =
            ir_is_remainder(wrap->division) ? rest : ir_binary(b, OP_DIV, dividend, divisor);
        IrValue *room =
            wrap->stride > 0 ? ir_sub(b, divisor, rest) : ir_binary_int(b, OP_ADD, rest, 1);
        IrValue *later =
            ir_quotient(b, ir_binary_int(b, OP_SUB, room, 1), ir_index(b, llabs(wrap->stride)));
        trips = ir_binary(b, OP_MIN, trips, ir_binary_int(b, OP_ADD, later, 1));
    }
    return ir_add(b, first, ir_convert(b, first->type.scalar, trips));
}

static void run_piece(IrRewriter *r, const IrValue *loop, IrValue *first, IrValue *stop)
{
    Cutter *c = r->rule.data;
    c->loop = loop;
    c->first = first;
    ir_copy(r, loop, (IrValue *[]){first, stop, ir_int(r->b, first->type.scalar, 1)});
    c->loop = NULL;
}

static void run_pieces(IrRewriter *r, const IrValue *loop, Wraps *wraps, IrValue *begin,
                       IrValue *end)
{
    IrBuilder *b = r->b;
    IrValue *next = ir_variable(b, "next", begin);
    IrValue *has_more = ir_variable(b, "has_more", ir_binary(b, OP_LT, begin, end));
    ir_begin_while(b, has_more);
    IrValue *first = ir_named(ir_get(b, next), "first");
    IrValue *stop = ir_named(measure_piece(r, loop, wraps, first, end), "stop");
    run_piece(r, loop, first, stop);
    ir_set(b, next, stop);
    ir_set(b, has_more, ir_binary(b, OP_LT, stop, end));
    ir_end(b);
}

// A loop of a known length keeps it where it is one piece, so that it can be unrolled.
static void cut(IrRewriter *r, const IrValue *loop, Wraps *wraps, IrValue *begin, IrValue *end)
{
    IrBuilder *b = r->b;
    int64_t trips;
    bool has_known_length = ir_match_difference(end, begin, &trips);
    if (has_known_length) {
        ir_begin_if(b, ir_binary(b, OP_EQ, measure_piece(r, loop, wraps, begin, end), end));
        run_piece(r, loop, begin, end);
        ir_else(b);
    }
    run_pieces(r, loop, wraps, begin, end);
    if (has_known_length)
        ir_end(b);
}

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    (void)func;
    const Cutter *c = data;
    return old->op == IR_FOR ? map_get(&c->wraps, old) != NULL : wrap_in_piece(c, old) != NULL;
}

static IrValue *replace(IrRewriter *r, const IrValue *old, IrValue **args)
{
    IrBuilder *b = r->b;
    const Cutter *c = r->rule.data;
    const Wrap *wrap = wrap_in_piece(c, old);
    if (wrap && !ir_is_remainder(old))
        return wrap->at_first;
    if (wrap) {
        IrValue *trip = ir_convert(b, SCALAR_INDEX, ir_sub(b, r->copies[c->loop->id], c->first));
        return ir_add(b, wrap->at_first, ir_binary_int(b, OP_MUL, trip, wrap->stride));
    }
    Wraps *wraps = map_get(&c->wraps, old);
    IrValue *pays = has_long_periods(r, old, wraps);
    bool always_pays = pays->op == IR_CONSTANT && pays->constant.i;
    if (!always_pays)
        ir_begin_if(b, pays);
    cut(r, old, wraps, args[0], args[1]);
    if (!always_pays) {
        ir_else(b);
        ir_copy(r, old, args);
        ir_end(b);
    }
    return NULL;
}

bool opt_cut_at_wraps(IrFunc *func)
{
    Cutter c = {0};
    if (!func->target->has_simd_loops)
        return false;
    ir_each_within (value, &func->body) {
        Wraps wraps = find_wraps(func->job, value);
        if (wraps.count)
            map_put(func->job, &c.wraps, value, job_copy(func->job, &wraps, sizeof wraps));
    }
    return ir_rewrite(func, (IrRule){matches, replace, &c});
}
