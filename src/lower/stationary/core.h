// One core of a CPU at work on one problem, which it keeps in its cache.
//
// A plane is stored by rows, which run along the plan's fast axis. A line or a scalar has a slot
// for each step of a chunk, and slot 0 for the step before the chunk. Everything is padded, so that
// arithmetic takes whole vectors: outside its domain, a field may hold anything.
//
// Where problems run abreast, a vector along an axis has one lane, and each element is a vector
// with a lane for each problem.

#pragma once

#include "lower/lowering.h"
#include "schedule/stationary_plan.h"

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const StationaryPlan *plan;
    const Stationary *s;
    int fast, slow;         // the axes
    int width;              // of a vector
    int pitch, line_length; // in elements
    Map buffers;            // each Field to its own; several may share one
    IrValue *origins[AXES]; // of the tile
    IrValue *offsets[AXES]; // of the bound positions, within the tile
    StepKind kind;
    IrValue *chunk_start;
    IrValue *turn;                         // the bound step, within the chunk
    IrValue *first_problem, *problem_lane; // of those abreast
} Core;

// Offsets or turns, and what else an element must meet to be in a domain.
typedef struct {
    IrValue *begin, *end;
    const Expr *rest;
} Stretch;

// Whether a line is few enough vectors that the loops around them would cost as much as they do.
static inline bool core_is_short(const Core *c, int axis)
{
    return stationary_tile(c->plan, axis) <= 4 * c->plan->lanes[c->fast];
}

// In host code.
void stationary_lower_for_cores(Lowering *l, const StationaryPlan *plan);

void core_bind_offset(Core *c, int axis, IrValue *offset);
void core_bind_turn(Core *c, IrValue *turn);

// Where a domain lies along an axis of the tile. Terms that vary along `unbound` give no bound.
Stretch core_stretch(const Core *c, const Expr *domain, int axis, Shape unbound);

// Opens a branch for the terms of a domain that vary along no axis, and returns the others.
const Expr *core_begin_domain(const Core *c, const Expr *domain);

// Opens a loop over the whole vectors that cover a stretch, whose index is each one's first offset.
IrValue *core_begin_vectors(const Core *c, int axis, Stretch stretch);

// The same for work that does no harm outside the stretch. Beside a deferred plane, a short line is
// taken whole.
IrValue *core_begin_line(const Core *c, int axis, Stretch stretch);

// Opens the loop over a vector's lanes, and binds the position. Its index is the lane.
IrValue *core_begin_lanes(Core *c, int axis, IrValue *first);

// Opens a loop over a stretch that binds each position in turn.
IrValue *core_begin_each(Core *c, int axis, Stretch stretch);

// A field's element at the bound step and positions.
IrValue *core_index(const Core *c, const Field *field); // in its buffer
IrValue *core_get(const Core *c, const Field *field);
void core_set(const Core *c, const Field *field, IrValue *value);

// Asks for the bound element of a problem that the core will soon come to.
void core_prefetch(const Core *c, const Expr *access);

// Move the elements within a field's domain from its input, or to its target. The last two take the
// first `count` steps of the chunk.
void core_fetch(Core *c, const Field *field);
void core_deliver(Core *c, const Field *field);
void core_fetch_chunk(Core *c, const Field *field, IrValue *count);
void core_deliver_chunk(Core *c, const Field *field, IrValue *count);

// Computes a plane, a line or a scalar. A plane may take several steps at once, from the bound one
// on, if it is deferred.
void core_compute(Core *c, const Field *field, int steps);

// A field's value at the bound step and positions, with each read loaded here.
IrValue *core_evaluate(const Core *c, const Field *field);

// Binds the position, on a slice's other axis, at which it cuts its plane.
void core_bind_cut(Core *c, const Field *slice);

// `update` is the deferred field whose plane is cut, or NULL.
void core_slice(Core *c, const Field *field, const Field *update);
void core_reduce(Core *c, const Field *field);

// core_abreast.c

// Opens a loop over the problems, and binds each. Those past the batch's end repeat the last.
IrValue *abreast_begin_problems(Core *c);
void abreast_begin_unrolled(Core *c); // the same, for work on global memory, where they lie apart

void abreast_compute(Core *c, const Field *field); // a value, a slice or a reduction

// If a run lies along memory, moves what it can of it in vectors. Returns where the rest begins.
IrValue *abreast_start_run(Core *c, const Field *field, const Expr *access, int axis, Stretch run);
