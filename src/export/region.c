// Finds a box of sizes that holds much gain. It sets one size's range at a time to the best run of
// that size's classes. One size must be thin in it, so that no box takes ordinary calls from the
// points, and each size has a turn at that.

#include <math.h>

#include "export/draft.h"
#include "export/support/distance.h"

// Classes end at 1, 2, 3, 4, 6, 8, 12 and so on, where schedules tend to change.
enum { CLASS_COUNT = 96, SWEEPS = 2 };

enum { THIN_SIZE = 64, THIN_SHARE = 4 }; // at most that, and at most a quarter of the typical

// Samples with a gain. A region with fewer would follow them by chance.
enum { LEAST_SUPPORT = 4 };

static int64_t class_end(int class)
{
    return class ? (INT64_C(2) + (class - 1) % 2) << (class - 1) / 2 : 1;
}

static int class_of(int64_t size)
{
    if (size <= 2)
        return size == 2;
    int octave = 63 - __builtin_clzll((uint64_t)size - 1);
    return 2 * octave + (size > class_end(2 * octave));
}

static void open_range(Region *region, int size, int size_count)
{
    region->bounds[size] = 0;
    region->bounds[size_count + size] = INT64_MAX;
}

// Of runs that gain as much, it takes the longest.
static void set_range(Region *region, const Samples *samples, int size, int size_count, int classes)
{
    double gains[CLASS_COUNT] = {0}, sum = 0;
    open_range(region, size, size_count);
    list_each (it, samples)
        if (call_is_in_region(it->sizes, region->bounds, size_count))
            gains[class_of(it->sizes[size])] += it->gain;
    region->gain = -INFINITY;
    for (int first = 0, last = 0; last < classes; last++) {
        if (sum < 0) {
            sum = 0;
            first = last;
        }
        sum += gains[last];
        if (sum >= region->gain && sum != 0) {
            region->gain = sum;
            region->bounds[size] = first ? class_end(first - 1) + 1 : 0;
            region->bounds[size_count + size] =
                last < CLASS_COUNT - 1 ? class_end(last) : INT64_MAX;
        }
    }
}

static int count_support(const Region *region, const Samples *samples, int size_count)
{
    int count = 0;
    list_each (it, samples)
        count += it->gain > 0 && call_is_in_region(it->sizes, region->bounds, size_count);
    return count;
}

Region region_find(Job *job, const Samples *samples, const int64_t *typical, int size_count)
{
    Region best = {0};
    for (int thin = 0; thin < size_count; thin++) {
        if (typical[thin] <= SMALL_SIZE)
            continue;
        int64_t most =
            typical[thin] / THIN_SHARE < THIN_SIZE ? typical[thin] / THIN_SHARE : THIN_SIZE;
        Region region = {.bounds = job_array(job, int64_t, 2 * (size_t)size_count)};
        for (int i = 0; i < size_count; i++)
            open_range(&region, i, size_count);
        for (int step = 0; step < SWEEPS * size_count; step++) {
            int size = (thin + step) % size_count;
            set_range(&region, samples, size, size_count,
                      size == thin ? class_of(most) + 1 : CLASS_COUNT);
        }
        if (region.gain > best.gain && region.bounds[size_count + thin] < INT64_MAX &&
            count_support(&region, samples, size_count) >= LEAST_SUPPORT)
            best = region;
    }
    return best;
}
