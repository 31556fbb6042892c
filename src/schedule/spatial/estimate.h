// The model of a spatial design's time and area. No synthesis tool has calibrated it, and it leaves
// out logic and routing.

#pragma once

#include "schedule/setting.h"

typedef struct {
    double cycles;
    double busy_cycles; // that the arrays would take if every element always had real work
    double operations;  // multiplications and additions, where a design counts them
    double dsps, ram_blocks;
} Estimate;

// Parts run one after another, each in its own circuits.
void estimate_add(Estimate *whole, const Estimate *part);

// As comments for a schedule.
const char *estimate_text(Job *job, Estimate estimate, const Target *target);
void estimate_check_fit(Job *job, Estimate estimate, const Target *target);

// Orders the designs that an automatic schedule may choose: the lower, the better. INFINITY if the
// design leaves too little room for the board's own circuits.
double estimate_cost(Estimate estimate, const Target *target);

// The value of an expression of sizes and scalars. One that cannot be known is taken to
// exceed every capacity.
double estimate_size(const Expr *expr, const Map *values);

double estimate_ram(double words, double word_bytes);
// A port to DRAM, and the channel that it serves.
double estimate_port_ram(double depth, double token_bytes);
double estimate_dram_cycles(double bytes, const Target *target);

// One copy of the circuit that evaluates an expression. A let that it names counts as an input.
typedef struct {
    double dsps;
    int latency; // in cycles
} Datapath;

Datapath estimate_operation(Op op, Type type);
Datapath estimate_datapath(Job *job, const Expr *expr);
