// Picks what a schedule leaves open in a design of register tiles.

#pragma once

#include "schedule/tiles_plan.h"

typedef struct {
    const char *obstacle; // NULL if the plan can run
    double cycles;        // modelled, to compare plans for one target
} Verdict;

// Each fills in the sides whose `cells` are 0, and `is_direct` unless the operand `has_stream`.
Verdict tiles_choose_for_cores(Job *job, TilesPlan *plan, const bool has_stream[2],
                               const Setting *setting);
Verdict tiles_choose_for_warps(TilesPlan *plan, const bool has_stream[2], const Setting *setting);
Verdict tiles_choose_for_grid(TilesPlan *plan, const Setting *setting);

// The models that those choose by.
double tiles_cycles_on_cores(Job *job, const TilesPlan *plan, const Setting *setting);
double tiles_cycles_on_grid(const TilesPlan *plan, const Setting *setting);

// Whether the innermost loop of a side runs along an access's memory.
bool tiles_runs_along(const TilesPlan *plan, Side side, const Expr *access, const Setting *setting);

// F16, BF16 or I16 if that holds every value of both operands of a sum of products, both are
// staged, and the order of the terms is free. Otherwise VOID.
Scalar tiles_find_half(const TilesPlan *plan, const Setting *setting);
