// Checks ranges, and chooses local sizes.

#include "icd/range.h"

#include <sys/param.h>

// A chosen local size aims at this, and at several groups for each compute unit.
enum { USUAL_GROUP_SIZE = 256, GROUPS_PER_UNIT = 4 };

static cl_int check_range(Range range)
{
    if (range.rank < 1 || range.rank > 3)
        return CL_INVALID_WORK_DIMENSION;
    int64_t items = 1;
    for (cl_uint d = 0; range.global && d < range.rank; d++) {
        if (range.offset && range.offset[d] > SIZE_MAX - range.global[d])
            return CL_INVALID_GLOBAL_OFFSET;
        if (__builtin_mul_overflow(items, range.global[d], &items))
            return CL_INVALID_GLOBAL_WORK_SIZE;
    }
    return CL_SUCCESS;
}

static cl_int check_local_size(const Hardware *hardware, const ClcKernel *kernel,
                               const size_t global[3], const size_t local[3])
{
    size_t size = 1;
    for (int d = 0; d < 3; d++) {
        if (local[d] == 0 || global[d] % local[d] || local[d] > hardware->max_group_size ||
            (kernel->required_size[0] && local[d] != kernel->required_size[d]))
            return CL_INVALID_WORK_GROUP_SIZE;
        if (local[d] > hardware->max_group_sizes[d])
            return CL_INVALID_WORK_ITEM_SIZE;
        size *= local[d];
    }
    return size > hardware->max_group_size ? CL_INVALID_WORK_GROUP_SIZE : CL_SUCCESS;
}

// Across a barrier, each work-item keeps its private memory. A quarter of the room is left for the
// values that the kernel's estimate leaves out.
size_t range_max_group_size(const Hardware *hardware, const ClcKernel *kernel)
{
    const uint32_t *required = kernel->required_size;
    size_t size = hardware->max_group_size, room = hardware->group_private_bytes / 4 * 3;
    if (required[0])
        return MIN(size, (size_t)required[0] * required[1] * required[2]);
    while (room && kernel->sees_groups && size > 1 && kernel->private_bytes > room / size)
        size /= 2;
    return size;
}

// A power of two. A small range is spread over the cpu's cores even if that leaves lanes idle.
static size_t wanted_group_size(const Hardware *hardware, size_t items)
{
    size_t share = items / hardware->compute_units, least = 2 * hardware->sub_group_size;
    size_t most = MAX(share / GROUPS_PER_UNIT, hardware->is_host ? MIN(share, least) : least);
    size_t size = USUAL_GROUP_SIZE;
    while (size > MAX(most, 1))
        size /= 2;
    return size;
}

// Powers of two are preferred, since each local size costs a variant. Then come the sizes that
// leave the fewest of a sub-group's lanes idle.
static size_t choose_divisor(size_t global, size_t wanted, size_t limit, size_t lanes)
{
    size_t power = MIN(global & -global, wanted), best = 1;
    if (power > 1 && power >= MIN(wanted, 2 * lanes))
        return power;
    for (size_t size = 2; size <= MIN(global, limit); size++) {
        if (size > wanted && (best >= lanes || wanted < lanes))
            break;
        if (global % size == 0 && size * roundup(best, lanes) >= best * roundup(size, lanes))
            best = size;
    }
    return best;
}

static void choose_local_size(const Hardware *hardware, const ClcKernel *kernel,
                              const size_t global[3], size_t local[3])
{
    size_t wanted = wanted_group_size(hardware, global[0] * global[1] * global[2]);
    size_t limit = range_max_group_size(hardware, kernel);
    for (int d = 0; d < 3; d++) {
        size_t most = MIN(limit, hardware->max_group_sizes[d]);
        local[d] = choose_divisor(global[d], MIN(wanted, most), most,
                                  d == 0 ? hardware->sub_group_size : 1);
        limit /= local[d];
        for (size_t taken = 1; taken < local[d] && wanted > 1; taken *= 2)
            wanted /= 2;
    }
}

static void add_grid(Grids *grids, ClcLaunch grid, const size_t global[3], const size_t local[3])
{
    for (int d = 0; d < 3; d++) {
        grid.local_size[d] = (ClcU32)local[d];
        grid.group_count[d] = global[d] / local[d];
    }
    grids->items[grids->count++] = grid;
}

cl_int range_divide(const Hardware *hardware, const ClcKernel *kernel, Range range, Grids *grids)
{
    grids->count = 0;
    cl_int error = check_range(range);
    if (error || !range.global)
        return error;
    ClcLaunch grid = {.work_dim = range.rank};
    size_t global[3] = {1, 1, 1}, local[3] = {1, 1, 1};
    for (cl_uint d = 0; d < range.rank; d++) {
        if (range.global[d] == 0)
            return CL_SUCCESS;
        global[d] = range.global[d];
        local[d] = range.local ? range.local[d] : kernel->required_size[d];
        grid.global_offset[d] = range.offset ? range.offset[d] : 0;
    }
    if (!range.local && !kernel->required_size[0])
        choose_local_size(hardware, kernel, global, local);
    error = check_local_size(hardware, kernel, global, local);
    if (!error)
        add_grid(grids, grid, global, local);
    return error;
}

// Rows that end within a vector leave lanes idle, as the common 8 x 8 does half of AVX-512's. The
// height stays, since the kernel may count on it to reuse the cache.
static void lengthen_rows(const Hardware *hardware, const size_t global[3], Grids *grids)
{
    enum { MOST_ROWS = 16 };
    ClcLaunch grid = grids->items[0];
    size_t lanes = hardware->sub_group_size;
    size_t local[3] = {USUAL_GROUP_SIZE, grid.local_size[1], 1};
    size_t share = global[0] * global[1] * global[2] / hardware->compute_units / GROUPS_PER_UNIT;
    if (!hardware->is_host || grid.local_size[0] % lanes == 0 || global[0] % lanes)
        return;
    if (local[1] > MOST_ROWS)
        local[1] = MIN(global[1] & -global[1], MOST_ROWS);
    while (local[0] > lanes && (global[0] % local[0] || local[0] * local[1] > share))
        local[0] -= lanes;
    grids->count = 0;
    add_grid(grids, grid, global, local);
}

// A width with no good divisor, such as a prime, is cut into a part that has one and a remainder.
void range_regroup(const Hardware *hardware, const ClcKernel *kernel, Grids *grids)
{
    ClcLaunch grid = grids->items[0];
    size_t lanes = hardware->sub_group_size, global[3], local[3];
    for (int d = 0; d < 3; d++)
        global[d] = grid.group_count[d] * grid.local_size[d];
    if (kernel->sees_groups || kernel->required_size[0])
        return;
    if (grid.local_size[0] * grid.local_size[1] * grid.local_size[2] >= lanes) {
        lengthen_rows(hardware, global, grids);
        return;
    }
    if (global[0] < 2 * lanes * hardware->compute_units)
        return;
    size_t remainder = global[0] % (2 * lanes), widths[] = {global[0] - remainder, remainder};
    grids->count = 0;
    for (int part = 0; part < 2 && widths[part]; part++) {
        global[0] = widths[part];
        choose_local_size(hardware, kernel, global, local);
        add_grid(grids, grid, global, local);
        grid.global_offset[0] += widths[part];
    }
}
