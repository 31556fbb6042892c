// Stationary recurrences: a batch of problems, each of which goes through steps in order. A step
// reads only itself and the step before, and its values have at most two axes. One that has both, a
// plane, stays where it is; only lines and scalars move. Eliminations, substitutions and
// orthogonalisations have this structure.
//
// Here such a part is a program for one step: fields, each computed from others.

#pragma once

#include "analysis/part_step.h"

enum { AXES = 2 };

// A bit for each axis that a value varies along.
typedef enum { SHAPE_SCALAR, SHAPE_PLANE = 3 } Shape;

static inline Shape shape_along(int axis)
{
    return (Shape)(1 << axis);
}

static inline bool shape_has(Shape shape, int axis)
{
    return shape & shape_along(axis);
}

static inline bool shape_is_line(Shape shape)
{
    return shape != SHAPE_SCALAR && shape != SHAPE_PLANE;
}

static inline int line_axis(Shape line)
{
    return shape_has(line, 1);
}

typedef enum {
    FIELD_VALUE,     // `value`
    FIELD_EARLIER,   // what `state` held at the end of the step before
    FIELD_INPUT,     // `value`, an access to an input
    FIELD_CONSTANT,  // the same, read once ahead of all steps
    FIELD_STREAM,    // the same, fetched for several steps at once; not a plane
    FIELD_SLICE,     // the line of the plane reads[0] that lies at `value` on the other axis
    FIELD_REDUCTION, // `op` over `value` along `axis`, for the terms within `domain`
} FieldKind;

typedef struct Field Field;
typedef LIST(Field *) Fields;

// A value that lasts from one step to the next.
typedef struct {
    const char *name;
    Type type;
    Shape shape;
    Value initial;
    bool is_triangle; // it lies on one side of the diagonal
    bool shrinks;     // its domain changes from step to step
} State;

typedef struct {
    const Var *var; // stands for the element in the reader's value
    Field *source;
    bool is_shared;       // otherwise it is the reading thread's own element
    const Expr *position; // for a shared line
} Read;

// Its expressions name the batch's indices, the step, the axes of its shape and its reads.
struct Field {
    FieldKind kind;
    const char *name;
    Type type;
    Shape shape;        // a reduction's is that of its result
    const Expr *domain; // outside it nothing needs the field, which may hold anything
    const Expr *value;
    LIST(Read) reads;
    Op op;
    int axis;
    const State *state; // what a FIELD_VALUE leaves itself in, if anything
    const Expr *target; // the element of an output that it defines, if any
    // Barriers cut a step into levels. A field with shared readers is written to shared memory at
    // its own level, and read there up to `last_read`.
    int level, last_read;
    bool is_shared;
};

// Whether the field is computed within its step.
static inline bool field_is_fresh(const Field *field)
{
    return field->kind != FIELD_CONSTANT && field->kind != FIELD_STREAM;
}

// The first step has a program of its own. The last comes once the loop is done, and is often
// empty.
typedef enum { STEP_FIRST, STEP_STEADY, STEP_FINAL, STEP_KINDS } StepKind;

typedef struct {
    Fields fields; // each after those that it reads
    int last_level;
} StepProgram;

typedef struct {
    const Var *position;
    Range range;     // of all positions; NULLs if nothing varies along the axis
    bool is_coupled; // values pass along it, so one group of threads must hold all of it
    bool is_swept;   // steps work their way along it, through a plane
} StationaryAxis;

typedef struct {
    Loops batch;
    const Var *step; // from 0
    const Expr *step_count;
    const Expr *assumption; // on the sizes, which a plan must check
    StationaryAxis axes[AXES];
    LIST(const State *) states;
    StepProgram programs[STEP_KINDS];
    bool reorders; // it changes the order of an inexact sum or product
} Stationary;

// NULL if the steps lack the structure. A tensor that they do not define counts as an input.
const Stationary *stationary_find(const Facts *facts, const Steps *steps);

// The axes that an expression varies along.
Shape shape_of(const Stationary *s, const Expr *expr);

// The terms of a domain that vary along no other axes than those of `shape`.
const Expr *domain_within(Job *job, const Stationary *s, const Expr *domain, Shape shape);

// The tests that tell which terms a reduction has. The others tell only whether it is needed.
const Expr *term_domain(Job *job, const Stationary *s, const Field *reduction);

bool field_reads(const Field *reader, const Field *source);

// Whether the steady update of a state can wait for several steps: it is a plane that reads no
// other, and only slices read it, which can make up for the steps that it has missed.
bool field_can_be_deferred(const Stationary *s, const Field *update);

// The value that a condition of the form `a == b` gives an index, or NULL.
const Expr *equality_solve(Job *job, const Expr *condition, const Var *index);

// Whether it divides, or calls a function of math.h.
bool is_costly(const Expr *expr);
