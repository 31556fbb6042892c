// Decides whether strided tensors share memory.
//
// Both questions become one: can multiples of some strides, each up to its own limit, add up to a
// given distance? That is a knapsack problem, but the strides of real views nest, which leaves a
// search from the largest stride down only a choice or two at each step.

#include <stdlib.h>

#include "api/view.h"

enum { MAX_STEPS = 4096 };

typedef struct {
    int64_t stride, most; // stride * x, for 0 <= x <= most
    int64_t reach, gcd;   // the largest sum, and the common divisor, of this term and those after
} Term;

typedef struct {
    Term terms[2 * MAX_RANK + 1]; // by falling stride, and a zeroed one after the last
    int count;
    int64_t slack; // by how much the sum may fall short
    int steps;
} Sum;

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return b ? greatest_common_divisor(b, a % b) : a;
}

static void add_term(Sum *sum, int64_t stride, int64_t most)
{
    int at = 0;
    while (at < sum->count && sum->terms[at].stride > stride)
        at++;
    if (stride == 0 || most == 0)
        return;
    if (sum->terms[at].stride != stride) {
        memmove(&sum->terms[at + 1], &sum->terms[at], (size_t)(sum->count++ - at) * sizeof(Term));
        sum->terms[at] = (Term){.stride = stride};
    }
    sum->terms[at].most += most;
}

static bool search(Sum *sum, int at, int64_t distance)
{
    const Term *term = &sum->terms[at];
    if (distance < 0 || distance > term->reach + sum->slack)
        return false;
    if (at == sum->count || sum->steps++ > MAX_STEPS)
        return true;
    if (distance % term->gcd > sum->slack)
        return false;
    int64_t x = distance / term->stride < term->most ? distance / term->stride : term->most;
    for (; x >= 0 && distance - x * term->stride <= term[1].reach + sum->slack; x--)
        if (search(sum, at + 1, distance - x * term->stride))
            return true;
    return false;
}

static bool can_reach(Sum *sum, int64_t distance)
{
    for (int at = sum->count - 1; at >= 0; at--) {
        Term *term = &sum->terms[at];
        term->reach = term->stride * term->most + term[1].reach;
        term->gcd = greatest_common_divisor(term->stride, term[1].gcd);
    }
    return search(sum, 0, distance);
}

// Two indices meet if their differences d, weighted by the strides, cancel. Take `first` to be the
// first dimension in which they differ, with d >= 1, and shift each d to start at 0.
bool view_overlaps_itself(const View *view)
{
    if (view->layout.is_dense)
        return false;
    for (int first = 0; first < view->rank; first++) {
        if (view->shape[first] < 2)
            continue;
        Sum sum = {0};
        int64_t distance = -llabs(view->strides[first]);
        add_term(&sum, llabs(view->strides[first]), view->shape[first] - 2);
        for (int d = first + 1; d < view->rank; d++) {
            add_term(&sum, llabs(view->strides[d]), 2 * (view->shape[d] - 1));
            distance += llabs(view->strides[d]) * (view->shape[d] - 1);
        }
        if (can_reach(&sum, distance))
            return true;
    }
    return false;
}

// They meet if steps up from the first byte of `a` and down from the last byte of `b` can cover
// the distance between those two.
bool views_overlap(const View *a, uintptr_t a_address, const View *b, uintptr_t b_address)
{
    uintptr_t a_begin = a_address + (uintptr_t)a->begin_byte;
    uintptr_t a_end = a_address + (uintptr_t)a->end_byte;
    uintptr_t b_begin = b_address + (uintptr_t)b->begin_byte;
    uintptr_t b_end = b_address + (uintptr_t)b->end_byte;
    if (a_end <= b_begin || b_end <= a_begin || a_begin == a_end || b_begin == b_end)
        return false;
    Sum sum = {.slack = a->element_bytes + b->element_bytes - 2};
    for (int d = 0; d < a->rank; d++)
        add_term(&sum, llabs(a->strides[d]) * a->element_bytes, a->shape[d] - 1);
    for (int d = 0; d < b->rank; d++)
        add_term(&sum, llabs(b->strides[d]) * b->element_bytes, b->shape[d] - 1);
    return can_reach(&sum, (int64_t)(b_end - 1 - a_begin));
}
