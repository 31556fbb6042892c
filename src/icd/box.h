// Arithmetic on boxes of bytes: rows, a pitch apart, in slices, a pitch apart.

#pragma once

#include "icd/backend.h"

// Where a box lies in a range of bytes.
typedef struct {
    size_t offset, row_pitch, slice_pitch;
} Layout;

// The distance from the box's first byte to the end of its last, or SIZE_MAX if that overflows.
size_t box_span(size_t row_pitch, size_t slice_pitch, const size_t extent[3]);
// The offset of {byte, row, slice}, or SIZE_MAX if that overflows.
size_t box_offset(size_t row_pitch, size_t slice_pitch, const size_t origin[3]);
bool box_fits(Layout layout, const size_t extent[3], size_t bytes);
// Whether two boxes that fit in one range share a byte.
bool boxes_overlap(Layout a, Layout b, const size_t extent[3]);
// Merges the rows and slices that are contiguous in both boxes, which may be the same one.
void boxes_simplify(Box *a, Box *b, size_t extent[3]);
