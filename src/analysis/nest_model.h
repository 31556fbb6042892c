// What scheduling asks of isl about a nest. The answers are plain data.

#pragma once

#include "analysis/nest.h"
#include "base/target.h"

typedef struct NestModel NestModel;

// `kernel` holds the steps' statements, and their levels are final. Sets their `indices`, and
// refuses a space-time map that is not one-to-one.
NestModel *nest_model_new(Job *job, const Kernel *kernel, const Steps *steps);
void nest_model_release(NestModel *m); // sooner than the job would

bool nest_ever_runs(NestModel *m, const Step *step);
bool nest_touches(NestModel *m, const Step *step, const Tensor *tensor, BufferRole role);

Dependences nest_dependences(NestModel *m);

// Whether every pair has the same values along these levels, wherever the steps have them.
bool nest_stays_on(NestModel *m, const Dependence *dependence, const Levels *levels);

// Adds notes that show one pair: it agrees on `depth` levels, and on the next its read comes
// later (`sign` is 1), earlier (-1) or at any time (0).
void nest_show_dependence(NestModel *m, const Dependence *dependence, int depth, int sign);

// Sets the buffer's dimensions to a box around what one iteration of `node` touches, for one value
// of the `threads` inside it. A dimension without a bound is left with no extent.
void nest_fit_buffer(NestModel *m, const NestNode *node, const Levels *threads, Buffer *buffer);

// Wraps the dimensions round, so that they hold only the values that are live together. `flows`
// are all the tensor's dependences.
void nest_fold_buffer(NestModel *m, const NestNode *node, const Levels *threads,
                      const Dependences *flows, Buffer *buffer);

// Sets `is_written`. False if the elements written cannot be told from the indices.
bool nest_find_written(NestModel *m, const NestNode *node, Buffer *buffer);

// Sets `widest` for each of the node's levels that has such a bound.
void nest_find_widest(NestModel *m, NestNode *node);

// A copy of the tree with its bounds and guards, and with whole tiles set apart. The nodes' parents
// and the steps' leaves remain those of the original.
const NestNode *nest_bound(NestModel *m, const NestNode *root, const Target *target);
