// The geometry of a strided tensor: the Layout that code may rely on, and the memory it covers.

#pragma once

#include "schedule/setting.h"

// A tensor apart from its address.
typedef struct {
    int rank;
    int element_bytes;
    int64_t shape[MAX_RANK];
    int64_t strides[MAX_RANK]; // in elements
    Layout layout;
    int64_t begin_byte, end_byte; // what it spans, from its first element; equal if it is empty
} View;

enum { MAX_ALIGN_BYTES = 16 };

// Fills in the rest of a view that has its rank, element and shape. NULL `strides` are row-major.
// Those that are never used to reach an element are replaced, so that they give no new layout.
// Alignments between the element's and the largest are reported only if `wants_any_alignment`.
// Returns false if the strides reach further than any memory does.
bool view_complete(View *view, const int64_t *strides, uintptr_t address, bool wants_any_alignment);

int64_t view_elements(const View *view);

// Both are exact unless the strides are too tangled to decide quickly; then they answer true.
bool view_overlaps_itself(const View *view);
bool views_overlap(const View *a, uintptr_t a_address, const View *b, uintptr_t b_address);
