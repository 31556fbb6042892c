// A stationary recurrence on a GPU. Each problem has a group of threads, laid out as a grid of
// lanes, over which its planes are dealt cyclically:
//
//     position = tile's origin + lanes * cell + lane
//
// so every thread loses work at the same rate as the steps eat into a plane.
//
// On a CPU a problem has one core. The lanes of the fast axis are a vector's, and those of the
// other are the rows of a register tile. Small problems run abreast instead: each has one lane of
// the vectors, and both axes have one lane.

#pragma once

#include "analysis/stationary.h"
#include "schedule/setting.h"

typedef struct {
    const Stationary *s;
    int lanes[AXES]; // powers of two
    int cells[AXES]; // of a plane, in each thread
    int fast_axis;   // along which threads are neighbours
    int chunk_steps; // that share a fetch of the streams, and a copy of the loop's code
    int groups;      // in a block; more than one only if each lies within a warp, or on a CPU
    bool is_abreast; // the groups are neighbours in the batch's last loop, and a vector's lanes
} StationaryPlan;

// The step count of a plan is below this, so that it takes 32 bits.
enum { MAX_STATIONARY_STEPS = 1 << 30 };

// The longest side of a tile that is chosen for a CPU.
enum { MAX_STATIONARY_CORE_TILE = 1 << 16 };

static inline int stationary_tile(const StationaryPlan *plan, int axis)
{
    return plan->lanes[axis] * plan->cells[axis];
}

static inline int stationary_group_threads(const StationaryPlan *plan)
{
    return plan->lanes[0] * plan->lanes[1];
}

// How many elements of a shape each thread holds.
int stationary_elements(const StationaryPlan *plan, Shape shape);

// A group's shared memory for a field: rows of `stride` elements, each of which holds one line. A
// row is a step of a chunk, or one thread's or warp's share of a reduction.
typedef struct {
    int width; // of the runs in which a lane's cells lie side by side
    int rows, stride;
    int copies; // 2 if a step may write it while the step before is still being read
} StationaryBuffer;

StationaryBuffer stationary_buffer(const StationaryPlan *plan, const Target *target, StepKind kind,
                                   const Field *field);

// Where a line of an output waits until its chunk is complete.
StationaryBuffer stationary_outbox(const StationaryPlan *plan, const Field *field);

// Whether memory runs along the steps, so that one step's line is scattered in it.
bool stationary_is_strided(const Stationary *s, const Expr *access, const Setting *setting);
bool stationary_has_outbox(const Stationary *s, const Field *field, const Setting *setting);

typedef struct {
    int registers; // an estimate, for each thread
    int shared_bytes;
    int blocks; // that fit on a processor; 0 if none does
} StationaryFootprint;

StationaryFootprint stationary_footprint(const StationaryPlan *plan, const Setting *setting);

typedef struct {
    int64_t extents[AXES];
    double problems;
    double neighbours; // along the batch's last loop
} StationarySizes;

// Fills in each number of the plan that is 0, for problems of the given extents. False if they do
// not fit on a processor.
bool stationary_choose(StationaryPlan *plan, const Setting *setting, const int64_t extents[AXES],
                       double problems);

// The model that it chooses by: for a step of a problem.
double stationary_cycles(const StationaryPlan *plan, const Setting *setting,
                         const int64_t extents[AXES], double problems);

// Whether a CPU updates some plane once a chunk, and not at every step.
bool stationary_defers(const Stationary *s);

// For a CPU: the axis that its vectors lie along, given the one that memory runs along.
int stationary_vector_axis(int contiguous_axis, const int64_t extents[AXES]);

// For a CPU: whether the problems are so small, and so many, that they run best abreast.
bool stationary_suits_abreast(const Stationary *s, const Target *target,
                              const StationarySizes *sizes);

// As stationary_choose, but returns why the problems do not suit, or NULL.
const char *stationary_choose_for_cores(StationaryPlan *plan, const Target *target,
                                        const StationarySizes *sizes);
