// A contraction on a grid of elements, each a chain of multiply-adds. One operand passes along the
// grid's rows and the other down its columns. Each element keeps the sums of several cells, its
// slots, in a shift register, and takes them in turn.
//
//     for the tiles { for the depth { for the slots { rows x columns x lanes at once } } }

#pragma once

#include "analysis/part.h"
#include "schedule/spatial/design.h"

enum { MAX_TILE_FACTORS = 4, MAX_SYSTOLIC_LOOPS = 16 };

// The unrolled levels. The first two are numbered as the operand that follows them.
enum { GRID_ROWS, GRID_COLUMNS, GRID_LANES, GRID_AXES };

// Level 0 of a loop is its outermost, and level n has the nth factor of its tile.
typedef struct {
    int loop, level;
} LevelId;

typedef struct {
    struct {
        int count;
        int64_t factors[MAX_TILE_FACTORS];
        const char *names[MAX_TILE_FACTORS];
    } tiles[MAX_SYSTOLIC_LOOPS];
    LevelId axes[GRID_AXES]; // `loop` is -1 for one that is missing
} Tiling;

typedef struct {
    Estimate estimate;
    const Contraction *contraction;
    Design design;
    int loop_of[MAX_LEVELS];
    int axes[GRID_AXES]; // levels, or NO_LEVEL
    LevelSet depth;      // the time levels of the reduction
    int64_t slots;
    Scalar sum_type;
    bool has_mask; // zeros cannot pad the terms, so the first operand says which ones are real
} SystolicPlan;

// Whether the terms must be taken in the written order.
bool systolic_keeps_order(const Contraction *contraction, MathMode math);

// Starts a plan with what holds for any tiling.
SystolicPlan systolic_begin(Job *job, const Contraction *contraction, MathMode math);

// Lays out the nest and the streams. `order` lists the time levels, or is NULL for the usual order.
void systolic_arrange(SystolicPlan *plan, const Tiling *tiling, const LevelId *order);

// `term` is the circuit of one multiply-add, or of its like.
Estimate systolic_estimate(const SystolicPlan *plan, Datapath term, const Setting *setting);
Datapath systolic_term(Job *job, const SystolicPlan *plan);

Tiling systolic_choose(Job *job, const SystolicPlan *blank, const Setting *setting);
