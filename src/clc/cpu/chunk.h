// Lanes that are far apart in memory need an access each. Where a work-item touches neighbouring
// elements, such as a structure's members or its own row of a matrix, that access can move a whole
// chunk of them, and shuffles then sort the elements into vectors.

#pragma once

#include "clc/cpu/shape.h"

// Both return whether they changed anything, which leaves `shapes` out of date.

// Unrolls the short loops in which each work-item walks along its own part of memory. That changes
// the flow too.
bool unroll_for_chunks(const Shapes *shapes);
// Merges the accesses in a block whose addresses differ by constants.
bool merge_chunks(const Shapes *shapes);
