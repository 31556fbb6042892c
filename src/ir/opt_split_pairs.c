// Takes the pairs that a SIMD loop loads, such as complex numbers, apart ahead of it. For a vector
// that is two halves, GCC's own way takes twice the time.
//
//     SIMD lanes { x = a[2 * lane]  y = a[2 * lane + 1] }
//         =>   xs, ys = split(a)   SIMD lanes { x = xs[lane]  y = ys[lane] }

#include "ir/sum.h"
#include "ir/widen.h"

enum { VECTOR_BYTES = 32, LANES = 8, HALF = LANES / 2, MAX_VECTORS = 4, MAX_LOADS = 64 };

typedef struct {
    const IrValue *loads[2];
} Pair;

typedef LIST(Pair) Pairs;

// Of a SIMD loop over a few whole vectors from 0; otherwise 0.
static int count_lanes(const IrValue *loop)
{
    int64_t begin, end, step;
    if (loop->op != IR_FOR || loop->count != IR_IN_SIMD ||
        !ir_match_int(loop->args.items[0], &begin) || !ir_match_int(loop->args.items[1], &end) ||
        !ir_match_int(loop->args.items[2], &step))
        return 0;
    bool is_whole = begin == 0 && step == 1 && end > 0 && end % LANES == 0;
    return is_whole && end <= MAX_VECTORS * LANES ? (int)end : 0;
}

static bool takes_every_other(const IrValue *value, const IrValue *loop)
{
    if (value->op != IR_LOAD || !type_equal(value->type, TYPE(F32)))
        return false;
    const IrValue *buffer = value->args.items[0];
    return !ir_moves_with(buffer, loop) && ir_access_stride(value, loop) == 2 &&
           !ir_block_accesses(loop->blocks[0], IR_STORE, ir_buffer_root(buffer));
}

static Pairs find_pairs(Job *job, const IrValue *loop)
{
    ir_each_within (value, loop->blocks[0])
        if (ir_ops[value->op].has_effect && value->op != IR_STORE && !value->blocks[0])
            return (Pairs){0};
    IrValues loads = {0};
    ir_each (value, loop->blocks[0])
        if (loads.count < MAX_LOADS && takes_every_other(value, loop))
            list_push(job, &loads, value);
    Pairs pairs = {0};
    list_each (first, &loads) {
        list_each (second, &loads) {
            IrValue *const *own = (*first)->args.items, *const *other = (*second)->args.items;
            int64_t distance;
            if (own[0] == other[0] && ir_match_difference(other[1], own[1], &distance) &&
                distance == 1)
                list_push(job, &pairs, (Pair){{*first, *second}});
        }
    }
    return pairs;
}

// Of the lanes of two vectors in a row. An array keeps the builder from folding two choices.
static IrValue *pick(IrBuilder *b, IrValue *const vectors[2], const int *places, int shift)
{
    IrValue *lanes[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = ir_lane_at(b, vectors[places[lane] / LANES], places[lane] % LANES + shift);
    IrValue *picked =
        ir_named(ir_alloc(b, SPACE_PRIVATE, TYPE(F32), LANES, VECTOR_BYTES), "picked");
    ir_store_lanes(b, picked, ir_index(b, 0), ir_vector(b, lanes, LANES), VECTOR_BYTES);
    return ir_load_lanes(b, picked, ir_index(b, 0), LANES, VECTOR_BYTES);
}

// First whole halves change places, so that no element then leaves its half.
static void split_vector(IrBuilder *b, IrValue *buffer, IrValue *index, IrValue *parts[2])
{
    static const int low_halves[LANES] = {0, 1, 2, 3, 8, 9, 10, 11};
    static const int evens[LANES] = {0, 2, 8, 10, 4, 6, 12, 14};
    IrValue *loaded[2], *halves[2];
    for (int n = 0; n < 2; n++)
        loaded[n] =
            ir_load_lanes(b, buffer, ir_offset_index(b, index, 1, (int64_t)n * LANES), LANES, 1);
    for (int n = 0; n < 2; n++)
        halves[n] = pick(b, loaded, low_halves, n * HALF);
    for (int n = 0; n < 2; n++)
        parts[n] = pick(b, halves, evens, n);
}

static void split_pair(IrRewriter *r, const Pair *pair, int lanes, Map *arrays)
{
    IrBuilder *b = r->b;
    IrValue *const *args = pair->loads[0]->args.items;
    IrValue *own[2], *parts[2];
    for (int n = 0; n < 2; n++) {
        own[n] = ir_named(ir_alloc(b, SPACE_PRIVATE, TYPE(F32), lanes, VECTOR_BYTES), "parts");
        map_put(b->job, arrays, pair->loads[n], own[n]);
    }
    for (int first = 0; first < lanes; first += LANES) {
        IrValue *index = ir_offset_index(b, r->copies[args[1]->id], 1, 2 * (int64_t)first);
        split_vector(b, r->copies[args[0]->id], index, parts);
        for (int n = 0; n < 2; n++)
            ir_store_lanes(b, own[n], ir_index(b, first), parts[n], VECTOR_BYTES);
    }
}

// Rewrites what the first lane works out from the lane's number and from values outside the loop.
static void rewrite_first_addresses(IrRewriter *r, const IrValue *loop, IrValue *first)
{
    r->copies[loop->id] = first;
    ir_each (value, loop->blocks[0]) {
        bool is_known = ir_ops[value->op].is_pure;
        list_each (arg, &value->args)
            is_known = is_known && r->copies[(*arg)->id];
        if (is_known)
            ir_rewrite_value(r, value);
    }
}

static IrValue *replace(IrRewriter *r, const IrValue *loop, IrValue **args)
{
    IrBuilder *b = r->b;
    Pairs pairs = find_pairs(b->job, loop);
    Map arrays = {0};
    rewrite_first_addresses(r, loop, args[0]);
    list_each (pair, &pairs)
        split_pair(r, pair, count_lanes(loop), &arrays);

    IrValue *lane = r->copies[loop->id] = ir_begin_for(b, loop->name, args[0], args[1], args[2]);
    lane->count = IR_IN_SIMD;
    ir_each (value, loop->blocks[0]) {
        IrValue *array = map_get(&arrays, value);
        if (array)
            r->copies[value->id] = ir_load(b, array, lane);
        else
            ir_rewrite_value(r, value);
    }
    ir_end(b);
    return NULL;
}

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    (void)data;
    return count_lanes(old) && find_pairs(func->job, old).count;
}

bool opt_split_pairs(IrFunc *func)
{
    return func->target->has_simd_loops && func->target->access_bytes == VECTOR_BYTES &&
           ir_rewrite(func, (IrRule){matches, replace, NULL});
}
