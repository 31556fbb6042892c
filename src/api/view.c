// Works out a strided tensor's Layout and span.

#include "api/view.h"

// Far beyond any address space, yet the sum of a few such spans cannot overflow.
#define SPAN_LIMIT (INT64_C(1) << 58)

int64_t view_elements(const View *view)
{
    int64_t elements = 1;
    for (int d = 0; d < view->rank; d++)
        elements *= view->shape[d];
    return elements;
}

// Sets row-major strides, and returns whether `given` reach the same elements.
static bool try_dense(View *view, const int64_t *given)
{
    bool is_same = true;
    int64_t stride = 1;
    for (int d = view->rank - 1; d >= 0; d--) {
        view->strides[d] = stride;
        is_same &= !given || view->shape[d] == 1 || given[d] == stride;
        stride *= view->shape[d];
    }
    return is_same || stride == 0;
}

// A dimension of extent 1 serves only if no longer one does: a single column of a matrix then has
// the layout of several.
static int find_unit_dimension(const View *view, const int64_t *strides)
{
    int unit = -1;
    for (int d = 0; d < view->rank; d++)
        if (strides[d] == 1 && (view->shape[d] > 1 || unit < 0 || view->shape[unit] == 1))
            unit = d;
    return unit;
}

static bool find_span(View *view)
{
    view->begin_byte = view->end_byte = 0;
    if (view_elements(view) == 0)
        return true;
    view->end_byte = view->element_bytes;
    for (int d = 0; d < view->rank; d++) {
        int64_t reach;
        if (__builtin_mul_overflow(view->strides[d], (view->shape[d] - 1) * view->element_bytes,
                                   &reach) ||
            reach <= -SPAN_LIMIT || reach >= SPAN_LIMIT)
            return false;
        *(reach < 0 ? &view->begin_byte : &view->end_byte) += reach;
    }
    return view->end_byte - view->begin_byte < SPAN_LIMIT;
}

static int find_alignment(const View *view, uintptr_t address)
{
    uint64_t bits = address | MAX_ALIGN_BYTES;
    for (int d = 0; d < view->rank; d++)
        if (d != view->layout.unit_dimension)
            bits |= (uint64_t)(view->strides[d] * view->element_bytes);
    return (int)(bits & -bits);
}

static bool has_extreme_stride(const View *view)
{
    for (int d = 0; d < view->rank && !view->layout.is_dense; d++)
        if (view->strides[d] <= 0)
            return true;
    return view->end_byte - view->begin_byte >= EXTREME_SPAN_BYTES;
}

bool view_complete(View *view, const int64_t *strides, uintptr_t address, bool wants_any_alignment)
{
    Layout *layout = &view->layout;
    layout->is_dense = try_dense(view, strides);
    layout->unit_dimension = view->rank - 1;
    if (!layout->is_dense) {
        layout->unit_dimension = find_unit_dimension(view, strides);
        for (int d = 0; d < view->rank; d++) {
            bool is_free = view->shape[d] == 1 && d != layout->unit_dimension;
            view->strides[d] = is_free ? MAX_ALIGN_BYTES : strides[d];
        }
    }
    if (!find_span(view))
        return false;
    layout->has_extreme_stride = has_extreme_stride(view);
    layout->align_bytes = find_alignment(view, address);
    if (layout->align_bytes < MAX_ALIGN_BYTES && !wants_any_alignment)
        layout->align_bytes = view->element_bytes;
    return true;
}
