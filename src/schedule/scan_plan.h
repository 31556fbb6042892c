// Scans on a GPU or a CPU. docs/streaming.md describes the designs and their schedules.

#pragma once

#include "analysis/scan.h"
#include "schedule/panel.h"

// The panel lies across the batch and along time. Time is either over blocks, each of which works
// out its tile's first states from those before it, or has one thread for each sequence.
typedef struct {
    const Scan *scan;
    PanelPlan panel;
    int min_resident; // as in IrLaunch
    int blocks_ahead; // to the one whose tile a block prefetches, or 0
} ScanPlan;
