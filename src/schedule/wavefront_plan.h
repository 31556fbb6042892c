// A plane as a systolic array on a warp, or on part of one.
//
// Each lane holds a few rows in registers and takes one step along the other axis at a time, a
// step behind the lane above it, whose last rows reach it by shuffles. The lanes together hold a
// strip of rows. A plane with more rows is swept strip by strip, and only each strip's last rows
// go through memory.

#pragma once

#include "schedule/mapping.h"
#include "schedule/plane_batch.h"
#include "schedule/plane_scale.h"

enum {
    MAX_LANE_ROWS = 32,
    WIDE_LOAD_ROWS = 4, // of a table
};

typedef struct WavefrontPlan {
    const Plane *plane;
    CellWork work;
    int lanes;           // of one array
    int lane_rows;       // in each lane's registers
    int arrays;          // in a block, for neighbouring iterations of the innermost batch loop
    int array_planes;    // 2 if they are tried in 16 bits first, else 1
    bool shares_steps;   // the block works out what is common to its planes' steps beforehand
    bool has_strips;     // one may not be enough
    bool is_relay;       // a plane's strips run in different blocks, each just behind the last
    int segment_steps;   // between two checks of the 16-bit range, or two signals of a relay
    int resident_blocks; // that a processor's registers have room for
    int table_slots;     // symbols that the table has room for
    // Where `plane` is a scaled one: that, and the same array for the plane as it is written.
    const ScaledPlane *scaled;
    const struct WavefrontPlan *written;
} WavefrontPlan;

static inline int wavefront_strip_rows(const WavefrontPlan *plan)
{
    return plan->lanes * plan->lane_rows;
}

static inline int wavefront_row_groups(const WavefrontPlan *plan)
{
    return (plan->lane_rows + WIDE_LOAD_ROWS - 1) / WIDE_LOAD_ROWS;
}

// Padded for wide loads.
static inline int wavefront_step_words(const WavefrontPlan *plan)
{
    int words = plan->work.common_step_words;
    if (plan->written && plan->written->work.common_step_words > words)
        words = plan->written->work.common_step_words;
    return (words + 3) / 4 * 4;
}
