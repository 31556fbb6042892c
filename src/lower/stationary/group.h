// The threads of one problem: where each of their elements lies, in registers and in shared memory.
//
// Of a plane, a thread holds the cells of its lanes. Of a line, thread n holds positions n, n plus
// the number of threads, and so on, so that a division is done once and not by a row of threads.
// Of a scalar, every thread has a copy.

#pragma once

#include "lower/lowering.h"
#include "schedule/stationary_plan.h"

typedef struct {
    StationaryBuffer layout;
    IrValue *buffer;
    IrValue *first; // the group's first element
} Shelf;

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const StationaryPlan *plan;
    const Stationary *s;
    IrValue *number;        // of the group in its block
    IrValue *thread;        // in the group
    IrValue *lanes[AXES];   // of the thread
    IrValue *origins[AXES]; // of the tile
    IrValue *step_count;
    IrValue *step, *chunk_start;
    Map registers; // each State to its private buffer
    Map elements;  // each Field to an array of IrValues, with NULL where it is known to be unused
    Map shelves;   // each shared Field to its Shelf
    Map outboxes;  // the same, by the field's target
} Group;

void group_barrier(const Group *g);

void group_set_step(Group *g, IrValue *step);

// The cell of a plane's element on an axis.
static inline int group_cell(const Group *g, int element, int axis)
{
    return axis ? element % g->plan->cells[1] : element / g->plan->cells[1];
}

// The position within the tile that the thread has in one of its cells, or in an element of a line.
IrValue *group_cell_offset(const Group *g, int axis, int cell);
IrValue *group_line_offset(const Group *g, int element);

// Binds the position on an axis, and returns whether the offset lies within the tile.
IrValue *group_bind_offset(const Group *g, int axis, IrValue *offset);

// The same for the positions of one of the thread's elements.
IrValue *group_bind_element(const Group *g, Shape shape, int element);

// `holds` && `condition`, where `holds` may be NULL.
IrValue *group_test(const Group *g, IrValue *holds, const Expr *condition);
bool test_is_false(const IrValue *test);

// These skip the branch if the test is known to be true.
void group_begin_if(const Group *g, IrValue *test);
void group_end_if(const Group *g, const IrValue *test);

Shelf *shelf_new(const Group *g, const Field *field, StationaryBuffer layout);

// The element of a shelf for the current step, in a row, at an offset along the field's line.
IrValue *shelf_index(const Group *g, const Shelf *shelf, const Field *field, IrValue *row,
                     IrValue *offset);

// A FIELD_INPUT, FIELD_CONSTANT or FIELD_STREAM at the bound position, or 0 unless `test` holds.
IrValue *group_load(const Group *g, const Field *field, IrValue *test);

// To the field's target at the bound position, if `test` holds.
void group_store(const Group *g, const Field *field, IrValue *test, IrValue *value);

// Moves the current chunk of a stream to its shelf, or of an output from its outbox.
void group_copy_chunk(Group *g, const Field *field, const Shelf *shelf);

// Computes a field in the current step, and writes it wherever it is needed.
void group_lower_field(Group *g, const Field *field);
