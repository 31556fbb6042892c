// Layouts and overlap of random strided views, against a walk over their elements.

#include "api/view.h"
#include "scratch.h"

enum { TRIALS = 20000, MEMORY_BYTES = 4096 };

typedef struct {
    View view;
    int64_t strides[3]; // as they were given
    uintptr_t address;
} Sample;

static int between(unsigned *seed, int least, int most)
{
    return least + rand_r(seed) % (most - least + 1);
}

static Sample random_sample(unsigned *seed)
{
    Sample sample = {
        .view = {.rank = between(seed, 0, 3), .element_bytes = 1 << between(seed, 0, 3)}};
    for (int d = 0; d < sample.view.rank; d++) {
        sample.view.shape[d] = between(seed, 0, 4);
        sample.strides[d] = between(seed, -4, 12);
    }
    sample.address = MEMORY_BYTES / 2 + between(seed, 0, 18) * sample.view.element_bytes;
    assert_true(view_complete(&sample.view, sample.strides, sample.address, between(seed, 0, 1)));
    return sample;
}

static uintptr_t address_of(const Sample *sample, const int64_t *strides, int64_t element)
{
    int64_t offset = 0;
    for (int d = sample->view.rank - 1; d >= 0; element /= sample->view.shape[d--])
        offset += element % sample->view.shape[d] * strides[d];
    return sample->address + (uintptr_t)(offset * sample->view.element_bytes);
}

// Returns whether it met a byte that had one of the marks in `unwanted`.
static bool paint(const Sample *sample, uint8_t *memory, uint8_t mark, uint8_t unwanted)
{
    bool has_met = false;
    for (int64_t i = 0; i < view_elements(&sample->view); i++) {
        uint8_t *bytes = memory + address_of(sample, sample->strides, i);
        for (int b = 0; b < sample->view.element_bytes; b++) {
            has_met |= bytes[b] & unwanted;
            bytes[b] |= mark;
        }
    }
    return has_met;
}

static void overlap_is_exact(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int trial = 0; trial < TRIALS; trial++) {
        uint8_t memory[MEMORY_BYTES] = {0};
        Sample a = random_sample(&seed), b = random_sample(&seed);
        assert_int_equal(view_overlaps_itself(&a.view), paint(&a, memory, 1, 1));
        assert_int_equal(views_overlap(&a.view, a.address, &b.view, b.address),
                         paint(&b, memory, 2, 1));
    }
}

static void layouts_are_true(void **state)
{
    (void)state;
    unsigned seed = 2;
    for (int trial = 0; trial < TRIALS; trial++) {
        Sample sample = random_sample(&seed);
        const View *view = &sample.view;
        for (int64_t i = 0; i < view_elements(view); i++)
            assert_int_equal(address_of(&sample, view->strides, i),
                             address_of(&sample, sample.strides, i));
        int64_t mask = view->layout.align_bytes - 1;
        assert_in_range(view->layout.align_bytes, view->element_bytes, MAX_ALIGN_BYTES);
        assert_int_equal(sample.address & mask, 0);
        int64_t dense = 1;
        for (int d = view->rank - 1; d >= 0; dense *= view->shape[d--]) {
            assert_true(!view->layout.is_dense || view->strides[d] == dense);
            if (d == view->layout.unit_dimension)
                assert_int_equal(view->strides[d], 1);
            else
                assert_int_equal(view->strides[d] * view->element_bytes & mask, 0);
        }
    }
}

// x[:, 0::2] and x[:, 1::4] of a matrix with 2^20 rows and columns.
static void large_interleaved_views_are_disjoint(void **state)
{
    (void)state;
    View even = {.rank = 2, .element_bytes = 4, .shape = {1 << 20, 1 << 19}}, odd = even;
    odd.shape[1] /= 2;
    assert_true(view_complete(&even, (int64_t[]){1 << 20, 2}, 64, false));
    assert_true(view_complete(&odd, (int64_t[]){1 << 20, 4}, 68, false));
    assert_false(view_overlaps_itself(&even));
    assert_false(views_overlap(&even, 64, &odd, 68));
    assert_true(views_overlap(&even, 64, &odd, 72));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlap_is_exact),
        cmocka_unit_test(layouts_are_true),
        cmocka_unit_test(large_interleaved_views_are_disjoint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
