// A round trades one digit of the lanes for one of the vectors' numbers, so that each new vector
// picks from two old ones, in one instruction. The last round also puts the lanes in order.

#include "lower/network/transpose.h"

typedef struct {
    WireOrder digits; // of an element's number
    IrValue *vectors[MAX_LANES];
} Square;

static WireOrder lowest_digits(const Weights *weights, int count)
{
    WireOrder order = {.count = count};
    for (int wire = 0; wire < MAX_WIRES; wire++)
        if (weights->of[wire] && weights->of[wire] < 1 << count)
            order.wires[digit_place(2, weights->of[wire])] = wire;
    return order;
}

// A variable keeps the builder from folding the rounds into one choice from all the vectors.
static Square reorder(IrBuilder *b, const Square *from, const WireOrder *digits)
{
    int width = from->vectors[0]->type.lanes;
    Square to = {.digits = *digits};
    Weights source = {0};
    weights_extend(&source, 2, &from->digits, ~(Wires)0);
    for (int n = 0; n < source.extent / width; n++) {
        IrValue *lanes[MAX_LANES];
        for (int lane = 0; lane < width; lane++) {
            int element = (int)weights_apply(&source, 2, digits, n * width + lane);
            lanes[lane] = ir_lane_at(b, from->vectors[element / width], element % width);
        }
        to.vectors[n] = ir_get(b, ir_variable(b, "row", ir_vector(b, lanes, width)));
    }
    return to;
}

void transpose_vectors(IrBuilder *b, const NetworkPlan *plan, const NetworkPass *pass,
                       IrValue *buffer)
{
    int count = pass->transposed_digits, width = 1 << plan->lane_digits;
    Square square = {.digits = lowest_digits(&pass->exit, count)};
    WireOrder goal = lowest_digits(&pass->handed, count);
    IrValue *first = ir_begin_for(b, "square", ir_index(b, 0), ir_index(b, pass->exit.extent),
                                  ir_index(b, 1 << count));
    first->count = 1;
    for (int at = 0; at < 1 << count; at += width)
        square.vectors[at / width] =
            ir_load_lanes(b, buffer, ir_binary_int(b, OP_ADD, first, at), width, 1);
    for (int place = count - 1; place > plan->lane_digits; place--) {
        WireOrder next = square.digits;
        for (int lane = 0; lane < plan->lane_digits; lane++)
            if (next.wires[lane] == goal.wires[place])
                next.wires[lane] = next.wires[place];
        next.wires[place] = goal.wires[place];
        square = reorder(b, &square, &next);
    }
    square = reorder(b, &square, &goal);
    for (int at = 0; at < 1 << count; at += width)
        ir_store_lanes(b, buffer, ir_binary_int(b, OP_ADD, first, at), square.vectors[at / width],
                       1);
    ir_end(b);
}
