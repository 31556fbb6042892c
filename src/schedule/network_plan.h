// A network's design. Every wire, and every digit of a row's number within its group, is at any
// moment a digit of the block's number, of the thread's, or of a register's.
//
// A pass gives the wires that its layers mix to the registers, so that each thread computes whole
// butterflies. Passes hand their planes on through shared memory. A sweep is a launch: the passes
// that mix only wires inside the block. Sweeps hand on through global memory.

#pragma once

#include "analysis/network.h"
#include "schedule/setting.h"

enum { MAX_ROW_DIGITS = 12, MAX_WIRES = MAX_DIGITS + MAX_ROW_DIGITS };

// The digits of a number, the lowest first.
typedef struct {
    int count;
    int wires[MAX_WIRES];
} WireOrder;

// An address: the sum of each wire's digit times its weight, which is below `extent`.
typedef struct {
    int64_t of[MAX_WIRES];
    int64_t extent;
} Weights;

typedef struct {
    int first, end; // its layers; there are none in a pass that only rearranges
    WireOrder slots, threads;
    Weights exit; // where the planes of layer `end - 1` go
    // On a CPU, so many of an address's lowest digits are then reordered, to give the next pass its
    // lanes.
    int transposed_digits;
    Weights handed; // where the next pass finds the planes
} NetworkPass;

typedef struct {
    WireOrder blocks;
    LIST(NetworkPass) passes;
    int64_t shared_bytes;
} NetworkSweep;

typedef struct {
    const Network *network;
    int row_digits; // wires that follow the network's own
    int thread_digits, slot_digits;
    int lane_digits; // on a CPU, the lowest of a thread's: those that count a vector's lanes
    LIST(NetworkSweep) sweeps;
} NetworkPlan;

static inline Wires wire_bit(int wire)
{
    return (Wires)1 << wire;
}

// Gives the next weights to those of the `chosen` wires in `order` that have none yet.
void weights_extend(Weights *weights, int radix, const WireOrder *order, Wires chosen);

// The weighted sum of the digits of `number`.
int64_t weights_apply(const Weights *weights, int radix, const WireOrder *order, int64_t number);

// The position in a layer, and the row within its group.
Weights weights_of_position(const Network *network, const Layer *layer);
Weights weights_of_row(const NetworkPlan *plan);

// Where one of a layer's planes starts, or after the last one ends, in a buffer of all of them.
int64_t plane_offset_bytes(const Layer *layer, int plane, int64_t extent);

// Fills in the sweeps from the counts of digits. False if the network does not fit them.
bool network_arrange(Job *job, NetworkPlan *plan, const Setting *setting);
