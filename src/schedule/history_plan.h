// A recurrence over its own history as a chain of warps: a linear array in which each lane keeps
// the totals of one time, and the elements flow past.

#pragma once

#include "analysis/history.h"
#include "schedule/spread.h"

typedef struct {
    const History *history;
    Spreads batch;
    int lanes;
} HistoryPlan;
