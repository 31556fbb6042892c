// The shapes of buffers: a box around what an iteration touches, folded to what is live at once.

#include <isl/fixed_box.h>
#include <isl/ilp.h>
#include <isl/local_space.h>
#include <isl/stride_info.h>

#include "analysis/fold.h"
#include "analysis/nest_sets.h"
#include "lang/expr.h"

enum {
    MAX_CONSTANT_RUN = 1 << 16, // a longer one is likely a type's range, not a real extent
    MAX_CONFLICT_TESTS = 256,   // of a dependence against a writer, for one tensor
    MAX_ROUNDED_WINDOW = 16,    // a window up to this is a power of two, so that a mask wraps it
    LARGE_SIZE = 64,            // where extents are compared, so that no edge case decides
};

// The levels that have one value while a buffer lives.
static Levels fixed_levels(Job *job, const NestNode *node, const Levels *threads)
{
    Levels fixed = {0};
    for (int i = 0; i < nest_inner_depth(node); i++)
        list_push(job, &fixed, node->steps.items[0]->levels.items[i]);
    list_each (level, threads)
        list_push(job, &fixed, *level);
    return fixed;
}

static bool is_among(const Levels *levels, const NestAxis *axis)
{
    list_each (level, levels)
        if (level->axis == axis)
            return true;
    return false;
}

// { [subscripts] }, with the fixed levels as parameters.
static isl_set *footprint(NestModel *m, const NestNode *node, const Levels *fixed,
                          const Buffer *buffer, bool *is_exact)
{
    isl_set *all = NULL;
    list_each (it, &node->steps) {
        const Step *step = *it;
        list_each (touch, &m->sets[step->number].touches) {
            // A live value that is read here was written here.
            if (touch->access->tensor != buffer->tensor ||
                touch->is_write == (buffer->role == HOLDS_READS))
                continue;
            isl_map *elements = isl_map_copy(touch->elements);
            for (int i = step->levels.count - 1; i >= 0; i--)
                if (!is_among(fixed, step->levels.items[i].axis))
                    elements = isl_map_project_out(elements, isl_dim_in, i, 1);
            isl_set *graph = pool_keep(m->pool, isl_set_flatten(isl_map_wrap(elements)));
            all = nest_unite(m, all, nest_name_levels(m, graph, fixed->items, fixed->count));
            *is_exact &= touch->is_exact;
        }
    }
    return all;
}

static isl_pw_aff *constant(NestModel *m, long number)
{
    isl_set *everywhere = isl_set_universe(isl_space_params_alloc(m->pool->ctx, 0));
    return isl_pw_aff_val_on_domain(everywhere, isl_val_int_from_si(m->pool->ctx, number));
}

isl_pw_aff *nest_longest_run(NestModel *m, isl_set *distances)
{
    isl_set *positive = isl_set_lower_bound_si(isl_set_copy(distances), isl_dim_set, 0, 1);
    positive = pool_keep(m->pool, isl_set_coalesce(isl_set_remove_divs(positive)));
    if (nest_is_empty(m, positive))
        return pool_keep(m->pool, constant(m, 1));
    if (!pool_test(m->pool, isl_set_is_bounded(positive)))
        return NULL;
    isl_val *most = pool_keep(m->pool, isl_set_dim_max_val(isl_set_copy(positive), 0));
    if (pool_test(m->pool, isl_val_is_int(most)) && isl_val_cmp_si(most, MAX_CONSTANT_RUN) < 0)
        return pool_keep(m->pool, constant(m, isl_val_get_num_si(most) + 1));
    isl_pw_aff *largest =
        isl_pw_aff_union_max(isl_set_dim_max(isl_set_copy(positive), 0), constant(m, 0));
    return pool_keep(m->pool, isl_pw_aff_coalesce(isl_pw_aff_add(largest, constant(m, 1))));
}

// Where the numbers are `offset + stride * y`, replaces them by the y.
static isl_aff *remove_stride(NestModel *m, isl_set **numbers, int64_t *stride)
{
    isl_stride_info *info = isl_set_get_stride_info(*numbers, 0);
    isl_val *step = isl_stride_info_get_stride(info);
    isl_aff *offset = isl_stride_info_get_offset(info);
    isl_stride_info_free(info);
    *stride = step ? isl_val_get_num_si(step) : 1;
    isl_aff *y = isl_aff_var_on_domain(isl_local_space_from_space(isl_aff_get_domain_space(offset)),
                                       isl_dim_set, 0);
    isl_aff *x = isl_aff_add(isl_aff_scale_val(y, step), isl_aff_copy(offset));
    isl_set *ys = isl_set_preimage_multi_aff(isl_set_copy(*numbers), isl_multi_aff_from_aff(x));
    offset = pool_keep(m->pool, isl_aff_project_domain_on_params(offset));
    *numbers = pool_keep(m->pool, isl_set_coalesce(isl_set_remove_divs(ys)));
    return offset;
}

typedef struct {
    isl_pw_aff *first, *extent; // NULL if there is no bound
} Cover;

// A run of constant length that holds the numbers, wherever it starts.
static Cover cover_tightly(NestModel *m, isl_set *numbers)
{
    isl_fixed_box *box = isl_set_get_simple_fixed_box_hull(numbers);
    bool is_valid = isl_fixed_box_is_valid(box) == isl_bool_true;
    isl_multi_aff *offsets = isl_fixed_box_get_offset(box);
    isl_multi_val *sizes = isl_fixed_box_get_size(box);
    isl_aff *first = isl_multi_aff_get_aff(offsets, 0);
    isl_val *size = isl_multi_val_get_val(sizes, 0);
    is_valid &= size && isl_val_cmp_si(size, MAX_CONSTANT_RUN) <= 0;
    long extent = is_valid ? isl_val_get_num_si(size) : 0;
    isl_val_free(size);
    isl_multi_val_free(sizes);
    isl_multi_aff_free(offsets);
    isl_fixed_box_free(box);
    pool_keep(m->pool, first);
    if (!is_valid)
        return (Cover){0};
    return (Cover){pool_keep(m->pool, isl_pw_aff_from_aff(isl_aff_ceil(isl_aff_copy(first)))),
                   pool_keep(m->pool, constant(m, extent))};
}

static Cover cover(NestModel *m, isl_set *numbers, const Levels *fixed)
{
    Cover tight = cover_tightly(m, numbers);
    if (tight.extent || !pool_test(m->pool, isl_set_is_bounded(numbers)))
        return tight;
    isl_pw_aff *first = pool_keep(m->pool, isl_set_dim_min(isl_set_copy(numbers), 0));
    isl_pw_aff *span =
        isl_pw_aff_sub(isl_set_dim_max(isl_set_copy(numbers), 0), isl_pw_aff_copy(first));
    isl_set *extents = pool_keep(m->pool, isl_set_from_pw_aff(span));
    list_each (level, fixed) {
        isl_id *id = exporter_id(m->exporter, level->axis->var);
        extents = pool_keep(m->pool,
                            isl_set_project_out_param_id(isl_set_copy(extents), isl_id_copy(id)));
    }
    return (Cover){first, nest_longest_run(m, extents)};
}

// Returns the extent.
static isl_pw_aff *fit_dimension(NestModel *m, isl_set *elements, const Levels *fixed, int d,
                                 BufferDimension *dimension)
{
    Job *job = m->job;
    *dimension = (BufferDimension){.stride = 1, .extent = expr_index(job, 1)};
    if (!elements || nest_is_empty(m, elements))
        return pool_keep(m->pool, constant(m, 1));
    isl_set *numbers = fold_along(m->pool, elements, d);
    isl_aff *offset = remove_stride(m, &numbers, &dimension->stride);
    Cover run = cover(m, numbers, fixed);
    if (!run.extent) {
        *dimension = (BufferDimension){.stride = 1};
        return NULL;
    }
    isl_pw_aff *base = isl_pw_aff_scale_val(isl_pw_aff_copy(run.first),
                                            isl_val_int_from_si(m->pool->ctx, dimension->stride));
    base = pool_keep(m->pool, isl_pw_aff_add(base, isl_pw_aff_from_aff(isl_aff_copy(offset))));
    dimension->base = export_value(m->exporter, base, m->context);
    dimension->extent = export_value(m->exporter, run.extent, m->context);
    return run.extent;
}

static void fit(NestModel *m, const NestNode *node, const Levels *threads, Buffer *buffer,
                isl_pw_aff **extents)
{
    pool_renew(m->pool);
    Levels fixed = fixed_levels(m->job, node, threads);
    isl_set *elements = footprint(m, node, &fixed, buffer, &(bool){true});
    for (int d = 0; d < buffer->tensor->rank; d++)
        extents[d] = fit_dimension(m, elements, &fixed, d, &buffer->dimensions[d]);
}

void nest_fit_buffer(NestModel *m, const NestNode *node, const Levels *threads, Buffer *buffer)
{
    fit(m, node, threads, buffer, (isl_pw_aff *[MAX_RANK]){0});
}

bool nest_find_written(NestModel *m, const NestNode *node, Buffer *buffer)
{
    Levels fixed = fixed_levels(m->job, node, &(Levels){0});
    bool is_exact = true;
    isl_set *elements = footprint(m, node, &fixed, buffer, &is_exact);
    Level subscripts[MAX_RANK];
    for (int d = 0; d < buffer->tensor->rank; d++)
        subscripts[d].axis = job_make(m->job, NestAxis, .var = buffer->element->args.items[d]->var);
    isl_set *named = nest_name_levels(m, elements, subscripts, buffer->tensor->rank);
    buffer->is_written = export_condition(
        m->exporter, pool_keep(m->pool, isl_set_params(isl_set_copy(named))), m->context);
    return is_exact;
}

// { [a's levels] -> [b's levels] } in one life of a buffer, where b may come after a. Iterations of
// a parallel loop may come in any order.
static isl_map *may_precede(NestModel *m, const NestNode *home, const Levels *threads,
                            const Step *a, const Step *b, bool includes_itself)
{
    isl_space *space = isl_space_alloc(m->pool->ctx, 0, a->levels.count, b->levels.count);
    isl_map *all = nest_pairs_on(m, pool_keep(m->pool, isl_map_universe(space)), a, b, threads);
    int common = nest_inner_depth(nest_common_node(a->leaf, b->leaf));
    isl_map *order = pool_keep(m->pool, isl_map_empty(isl_map_get_space(all)));
    if (a->place < b->place || (a == b && includes_itself))
        order = nest_pairs_at(m, all, common, 0);
    for (int level = nest_inner_depth(home); level < common; level++) {
        for (int sign = a->levels.items[level].mark >= MARK_THREADS ? -1 : 1; sign <= 1;
             sign += 2) {
            isl_map *more = nest_pairs_at(m, all, level, sign);
            order = pool_keep(m->pool, isl_map_union(isl_map_copy(order), isl_map_copy(more)));
        }
    }
    return order;
}

// The differences between an element that is still to be read and one that is written meanwhile.
static isl_set *conflicts_of(NestModel *m, const NestNode *home, const Levels *threads,
                             const Dependence *flow, const Step *writer)
{
    isl_map *after_write = may_precede(m, home, threads, flow->from, writer, true);
    isl_map *before_read = may_precede(m, home, threads, writer, flow->to, false);
    isl_map *between = isl_map_apply_range(isl_map_copy(flow->pairs->scheduled),
                                           isl_map_reverse(isl_map_copy(before_read)));
    between = isl_map_intersect(between, isl_map_copy(after_write));
    between = isl_map_apply_domain(
        between, isl_map_copy(m->sets[flow->from->number].touches.items[0].elements));
    between = isl_map_apply_range(between,
                                  isl_map_copy(m->sets[writer->number].touches.items[0].elements));
    isl_set *differences = isl_set_coalesce(isl_set_remove_divs(isl_map_deltas(between)));
    return pool_keep(m->pool, differences);
}

// Symmetric. NULL if finding them would take too long.
static isl_set *find_conflicts(NestModel *m, const NestNode *home, const Levels *threads,
                               const Dependences *flows, const Tensor *tensor)
{
    Steps writers = {0};
    list_each (step, &home->steps)
        if (step_tensor(*step) == tensor)
            list_push(m->job, &writers, *step);
    if ((int64_t)writers.count * flows->count > MAX_CONFLICT_TESTS)
        return NULL;
    isl_set *all =
        pool_keep(m->pool, isl_set_empty(isl_space_set_alloc(m->pool->ctx, 0, tensor->rank)));
    list_each (flow, flows)
        list_each (writer, &writers)
            all = nest_unite(m, all, conflicts_of(m, home, threads, *flow, *writer));
    return fold_both_ways(m->pool, all);
}

// The dimensions that are needed to tell conflicting elements apart.
static unsigned needed_dimensions(NestModel *m, isl_set *conflicts, int rank)
{
    unsigned all = (1U << rank) - 1, needed = all;
    isl_set *same = fold_with_zeros(m->pool, conflicts, all);
    for (int d = 0; d < rank; d++)
        if (pool_test(m->pool, isl_set_is_subset(
                                   fold_with_zeros(m->pool, conflicts, needed & ~(1U << d)), same)))
            needed &= ~(1U << d);
    return needed;
}

// Wrapping by a run-time value costs a division, so it must save more than half.
static bool is_much_smaller(NestModel *m, isl_pw_aff *window, isl_pw_aff *extent)
{
    isl_pw_aff *twice = isl_pw_aff_add(isl_pw_aff_copy(window), isl_pw_aff_copy(window));
    isl_set *saves = isl_pw_aff_lt_set(twice, isl_pw_aff_copy(extent));
    saves = isl_set_intersect_params(saves, isl_set_copy(m->context));
    for (int i = 0; saves && i < isl_set_dim(saves, isl_dim_param); i++)
        saves = isl_set_lower_bound_si(saves, isl_dim_param, i, LARGE_SIZE);
    return !nest_is_empty(m, pool_keep(m->pool, saves));
}

static void fold_dimension(NestModel *m, isl_set *distances, isl_pw_aff *extent,
                           BufferDimension *dimension)
{
    isl_pw_aff *window = nest_longest_run(m, distances);
    if (!window)
        return;
    const Expr *size = export_value(m->exporter, window, m->context);
    int64_t count, whole;
    if (expr_match_int(size, &count)) {
        while (count <= MAX_ROUNDED_WINDOW && count & (count - 1))
            count++;
        if (extent && expr_match_int(dimension->extent, &whole) && whole <= count)
            return;
        size = expr_index(m->job, count);
    } else if (extent && !is_much_smaller(m, window, extent)) {
        return;
    }
    *dimension = (BufferDimension){.stride = 1, .extent = size};
}

// From the first dimension to the last.
void nest_fold_buffer(NestModel *m, const NestNode *node, const Levels *threads,
                      const Dependences *flows, Buffer *buffer)
{
    isl_pw_aff *extents[MAX_RANK];
    fit(m, node, threads, buffer, extents);
    int rank = buffer->tensor->rank;
    bool is_scalar = true;
    for (int d = 0; d < rank; d++) {
        int64_t count;
        is_scalar &=
            extents[d] && expr_match_int(buffer->dimensions[d].extent, &count) && count == 1;
    }
    isl_set *conflicts = is_scalar ? NULL : find_conflicts(m, node, threads, flows, buffer->tensor);
    if (!conflicts)
        return;
    unsigned needed = needed_dimensions(m, conflicts, rank);
    for (int d = 0; d < rank; d++) {
        if (!(needed >> d & 1)) {
            buffer->dimensions[d] = (BufferDimension){.stride = 1, .extent = expr_index(m->job, 1)};
            continue;
        }
        isl_set *left = fold_distances(m->pool, conflicts, d, needed & ((1U << d) - 1));
        fold_dimension(m, left, extents[d], &buffer->dimensions[d]);
    }
}
