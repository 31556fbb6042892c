// Boxes of bytes.

#include "icd/box.h"

static size_t multiply_add(size_t a, size_t b, size_t c)
{
    size_t sum;
    return __builtin_mul_overflow(a, b, &sum) || __builtin_add_overflow(sum, c, &sum) ? SIZE_MAX
                                                                                      : sum;
}

size_t box_offset(size_t row_pitch, size_t slice_pitch, const size_t origin[3])
{
    return multiply_add(origin[2], slice_pitch, multiply_add(origin[1], row_pitch, origin[0]));
}

size_t box_span(size_t row_pitch, size_t slice_pitch, const size_t extent[3])
{
    return box_offset(row_pitch, slice_pitch, (size_t[]){extent[0], extent[1] - 1, extent[2] - 1});
}

bool box_fits(Layout layout, const size_t extent[3], size_t bytes)
{
    size_t span = box_span(layout.row_pitch, layout.slice_pitch, extent);
    return span < SIZE_MAX && layout.offset <= bytes && span <= bytes - layout.offset;
}

static size_t row_start(Layout layout, const size_t extent[3], size_t row)
{
    return layout.offset + row % extent[1] * layout.row_pitch +
           row / extent[1] * layout.slice_pitch;
}

// The rows of each box are in order, so one pass merges them.
bool boxes_overlap(Layout a, Layout b, const size_t extent[3])
{
    size_t rows = extent[1] * extent[2];
    for (size_t i = 0, j = 0; i < rows && j < rows;) {
        size_t in_a = row_start(a, extent, i), in_b = row_start(b, extent, j);
        if (in_a + extent[0] <= in_b)
            i++;
        else if (in_b + extent[0] <= in_a)
            j++;
        else
            return true;
    }
    return false;
}

static void make_slices_rows(Box *box, const size_t extent[3])
{
    if (extent[1] == 1)
        box->row_pitch = box->slice_pitch;
}

static bool has_even_rows(const Box *box, const size_t extent[3])
{
    return extent[1] == 1 || box->slice_pitch == box->row_pitch * extent[1];
}

static void tighten(Box *box, const size_t extent[3])
{
    if (extent[1] == 1)
        box->row_pitch = extent[0];
    if (extent[2] == 1)
        box->slice_pitch = box->row_pitch * extent[1];
}

void boxes_simplify(Box *a, Box *b, size_t extent[3])
{
    // Merging rows can leave slices that are rows in their turn.
    for (int pass = 0; pass < 2; pass++) {
        if (extent[2] > 1 && has_even_rows(a, extent) && has_even_rows(b, extent)) {
            make_slices_rows(a, extent);
            make_slices_rows(b, extent);
            extent[1] *= extent[2];
            extent[2] = 1;
        }
        if (a->row_pitch == extent[0] && b->row_pitch == extent[0]) {
            extent[0] *= extent[1];
            extent[1] = 1;
        }
        tighten(a, extent);
        tighten(b, extent);
    }
}
