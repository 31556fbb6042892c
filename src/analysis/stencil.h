// A stencil iterated in time: fields over one box, each level of which is computed from nearby
// cells of the levels before it. A field's time subscript is the level plus a constant.

#pragma once

#include "analysis/live_steps.h"
#include "analysis/part.h"

enum { MAX_AXES = 5, MAX_FIELDS = 8, MAX_REACH = 4, MAX_LAG = 4 };

typedef struct {
    const Tensor *tensor; // one with TENSOR_OUTPUT for its role is stored at every level
    int time_dimension;   // the others are the axes
    int64_t shift;
    int depth;           // the earlier levels that are read
    int kept;            // the levels that exist before the first step; at least `depth`
    Steps cases;         // its equations at the stencil's level and axes, without loops
    const Expr *element; // at those
    const Expr *exists;  // there, in a step
} Field;

// A read of a field, `lag` levels back. One with no lag reads an earlier field.
typedef struct {
    const Var *var;
    int field, lag;
    int offsets[MAX_AXES];
    unsigned readers; // a mask of fields
} Tap;

// Part of a step that reads no field. It may be evaluated at any cell and level, guards aside.
typedef struct {
    const Var *var;
    const Expr *value;
    unsigned axes;    // the mask of those that it depends on
    bool changes;     // from level to level
    unsigned readers; // a mask of fields
} Coefficient;

// One step, in terms of the taps' and the coefficients' Vars.
typedef struct {
    const Expr *values[MAX_FIELDS];
    LIST(Tap) taps;
    LIST(Coefficient) coefficients;
} Update;

// A level from before the first step. It may read earlier ones in the list, anywhere.
typedef struct {
    int field, lag;
    const Expr *value, *exists;
} Start;

typedef struct {
    Loop loop;
    bool wraps; // its ends are neighbours
    int reach;  // of the farthest tap
} Axis;

typedef struct {
    Loop levels; // those computed by steps
    int axis_count, field_count;
    Axis axes[MAX_AXES];
    Field fields[MAX_FIELDS]; // in the order of their computation
    LIST(Start) starts;
    // `interior` holds at least MAX_REACH cells from the ends of each axis that has a reach.
    Update border, interior;
    Steps results; // the other outputs, which read the last levels anywhere
    // The same at one cell, reading only that cell; empty if they are not all so.
    Steps cell_results;
    bool starts_by_cell; // no start reads a field, and the results need only what the steps keep
} Stencil;

// NULL if the part is not such a stencil.
const Stencil *stencil_find(Job *job, const Part *part);

// The field that an expression is a read of, or -1.
int stencil_field_of(const Stencil *stencil, const Expr *expr);
const Expr *field_subscript(const Field *field, const Expr *access, int axis);
// Whether an access's time is a constant number of levels before `level`.
bool field_match_lag(Job *job, const Field *field, const Expr *access, const Expr *level,
                     int64_t *lag);
// The most cells along an axis that `steps` steps spoil at the low and the high end of a tile.
void stencil_halo(const Stencil *stencil, int axis, int steps, int halo[2]);

// Between stencil.c and stencil_update.c.

// The facts within the box.
const Facts *stencil_facts(const Facts *facts, const Stencil *stencil);
// A field's value where the facts hold, and whether it has one. What it reads of its own level is
// replaced by that cell's value. NULL if that has no end, or is too large.
const Expr *stencil_define(const Stencil *stencil, int field, const Facts *facts,
                           const Expr **exists);
// Leaves out the choices that the facts decide.
const Expr *stencil_decide(const Facts *facts, const Expr *expr);
// Fills in the updates, and what follows from their taps. False if a read is not a tap.
bool stencil_find_updates(Stencil *stencil, const Facts *facts);
