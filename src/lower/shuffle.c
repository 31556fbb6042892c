// A round trades one digit of the lanes for one of the vectors' numbers, so that each new vector
// picks from two old ones, in one instruction. The last round also puts the lanes in order.

#include "lower/shuffle.h"

enum { MAX_DIGITS = 8 }; // of MAX_LANES squared

// `from` and `to` name the digit in each place. A variable keeps the builder from folding the
// rounds into one choice from all the vectors.
static void run_round(IrBuilder *b, IrValue **vectors, const int *from, const int *to, int count)
{
    int width = vectors[0]->type.lanes, places[MAX_DIGITS] = {0};
    IrValue *old[MAX_LANES], *lanes[MAX_LANES];
    for (int d = 0; d < count; d++)
        places[from[d]] = d;
    memcpy(old, vectors, (size_t)((1 << count) / width) * sizeof(IrValue *));
    for (int number = 0; number < 1 << count; number++) {
        int source = 0;
        for (int d = 0; d < count; d++)
            source |= (number >> d & 1) << places[to[d]];
        lanes[number % width] = ir_lane_at(b, old[source / width], source % width);
        if (number % width == width - 1)
            vectors[number / width] = ir_get(b, ir_variable(b, "row", ir_vector(b, lanes, width)));
    }
}

void shuffle_digits(IrBuilder *b, IrValue **vectors, const int *sources, int count)
{
    int lane_digits = __builtin_ctz((unsigned)vectors[0]->type.lanes);
    int now[MAX_DIGITS], next[MAX_DIGITS];
    for (int d = 0; d < MAX_DIGITS; d++)
        now[d] = next[d] = d;
    for (int place = count - 1; place > lane_digits; place--) {
        next[sources[place]] = place;
        next[place] = sources[place];
        run_round(b, vectors, now, next, count);
        memcpy(now, next, sizeof now);
    }
    run_round(b, vectors, now, sources, count);
}

void shuffle_square(IrBuilder *b, IrValue **vectors)
{
    int half = __builtin_ctz((unsigned)vectors[0]->type.lanes), sources[MAX_DIGITS];
    for (int d = 0; d < 2 * half; d++)
        sources[d] = d < half ? d + half : d - half;
    shuffle_digits(b, vectors, sources, 2 * half);
}

void shuffle_copy_square(IrBuilder *b, MemorySquare to, MemorySquare from, int side)
{
    IrValue *vectors[MAX_LANES];
    for (int n = 0; n < side; n++)
        vectors[n] = ir_load_lanes(b, from.buffer,
                                   ir_binary_int(b, OP_ADD, from.first, n * from.pitch), side, 1);
    if (side > 1)
        shuffle_square(b, vectors);
    for (int n = 0; n < side; n++)
        ir_store_lanes(b, to.buffer, ir_binary_int(b, OP_ADD, to.first, n * to.pitch), vectors[n],
                       1);
}
