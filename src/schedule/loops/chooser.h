// The automatic loop schedule of a cluster, while it is being chosen.

#pragma once

#include "schedule/loops/survey.h"

enum {
    BLOCK_THREADS = 256,
    MIN_SHARED_RUN = 16, // iterations that are worth a barrier
};

// Where a loop ends up, outermost first.
typedef enum { SLOT_HOST, SLOT_BLOCKS, SLOT_TILE, SLOT_REST, SLOT_LAST } Slot;

typedef struct {
    const char *name;
    Slot slot;
    Mark mark;
    int64_t extent;
    int rank; // within its slot
} Piece;

// How the loops of one name are spread.
typedef struct {
    const Level *level;
    double extent;
    Piece pieces[3];
    int piece_count;
} Cut;

typedef LIST(Cut) Cuts;

typedef struct {
    Job *job;
    const Survey *survey;
    const Cluster *cluster;
    const Setting *setting;
    bool is_gpu;
    bool has_blocks, has_threads, has_stages, is_shaped; // by the user
    Map batch;                                           // of names
    Map vetoed;                                          // axes that may not be in a run
    Map hosted; // axes that lie outside a run that is spread
    Cuts cuts;
    bool spreads_runs, shares_runs;
    Map element_marks; // the name of each `space` loop to the Piece that says what it becomes
} Chooser;

// choose.c

double chooser_extent(const Chooser *c, const Step *step, const NestAxis *axis);
double chooser_iterations(const Chooser *c, const Step *step, LevelMask levels);
LevelMask chooser_batch(const Chooser *c, const Step *step);
LevelMask chooser_run(const Chooser *c, const Step *step);

// cut.c

Cut *cut_find(const Chooser *c, const char *name);
// Puts some of a step's levels on blocks, the most contiguous last. Returns the first new cut.
int cut_levels(Chooser *c, const Step *step, LevelMask levels);
// Does that for all that it spreads, and tiles them.
void cut_step(Chooser *c, const Step *step);
