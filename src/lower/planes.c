// What every mapping of a plane needs: its batch, the order in which to take it, and its sinks.

#include "lower/planes.h"

#include "lang/expr.h"

enum {
    // A block sorts a run of planes into classes of length, 32 to each doubling.
    RUN_PLANES = 4096,
    CLASSES = 512,
    CLASS_SHIFT = 23 - 5,
    MIN_ORDERED_PLANES = 256, // fewer make too few groups for their order to matter
};

static IrValue *count_iterations(Lowering *l, const Loop *loop)
{
    return ir_binary_int(l->b, OP_MAX,
                         ir_sub(l->b, lower_expr(l, loop->end), lower_expr(l, loop->begin)), 0);
}

Planes planes_count(Lowering *l, const Plane *plane)
{
    Planes planes = {
        .plane = plane, .inner_count = ir_index(l->b, 1), .outer_count = ir_index(l->b, 1)};
    list_each (loop, &plane->batch) {
        planes.outer_count = ir_mul(l->b, planes.outer_count, planes.inner_count);
        planes.inner_count = count_iterations(l, loop);
    }
    return planes;
}

void planes_bind_outer(Lowering *l, const Planes *planes, IrValue *outer)
{
    for (int i = planes->plane->batch.count - 2; i >= 0; i--) {
        const Loop *loop = &planes->plane->batch.items[i];
        IrValue *count = count_iterations(l, loop);
        lower_bind(
            l, loop->index,
            ir_add(l->b, lower_expr(l, loop->begin), i ? ir_residue(l->b, outer, count) : outer));
        outer = ir_quotient(l->b, outer, count);
    }
}

IrValue *planes_count_inner(Lowering *l, const Planes *planes, IrValue *outer)
{
    return planes->counts ? ir_convert(l->b, SCALAR_INDEX, ir_load(l->b, planes->counts, outer))
                          : planes->inner_count;
}

static IrValue *find_iteration(IrBuilder *b, const Planes *planes, IrValue *outer, IrValue *place)
{
    if (!planes->order)
        return place;
    IrValue *chosen = ir_variable(b, "iteration", place);
    ir_begin_if(b, planes->is_ordered);
    IrValue *at = ir_add(b, ir_mul(b, outer, planes->inner_count), place);
    ir_set(b, chosen, ir_convert(b, SCALAR_INDEX, ir_load(b, planes->order, at)));
    ir_end(b);
    return ir_get(b, chosen);
}

IrValue *planes_index(Lowering *l, const Planes *planes, IrValue *outer, IrValue *place)
{
    IrBuilder *b = l->b;
    if (!planes->plane->batch.count)
        return NULL;
    IrValue *last = ir_binary_int(b, OP_SUB, planes_count_inner(l, planes, outer), 1);
    IrValue *iteration = find_iteration(b, planes, outer, ir_binary(b, OP_MIN, place, last));
    const Loop *loop = &list_last(&planes->plane->batch);
    return ir_named(ir_add(b, lower_expr(l, loop->begin), iteration), loop->index->name);
}

Planes planes_select(Lowering *l, const Planes *planes, IrValue *flags)
{
    IrBuilder *b = l->b;
    Planes some = *planes;
    some.is_ordered = ir_int(b, SCALAR_BOOL, true);
    some.order =
        ir_workspace(b, "selected", TYPE(U32), ir_mul(b, some.outer_count, some.inner_count));
    some.counts = ir_workspace(b, "counts", TYPE(U32), some.outer_count);

    lower_begin_launch(l, "select", some.outer_count, (IrLaunch){.threads = 1});
    IrValue *outer = ir_block_id(b), *start = ir_mul(b, outer, some.inner_count);
    IrValue *count = ir_variable(b, "count", ir_index(b, 0));
    IrValue *place = ir_begin_for(b, "place", ir_index(b, 0), some.inner_count, ir_index(b, 1));
    ir_begin_if(b, ir_binary_int(b, OP_NE, ir_load(b, flags, ir_add(b, start, place)), 0));
    ir_store(b, some.order, ir_add(b, start, ir_get(b, count)),
             ir_convert(b, SCALAR_U32, find_iteration(b, planes, outer, place)));
    ir_set(b, count, ir_binary_int(b, OP_ADD, ir_get(b, count), 1));
    ir_end(b);
    ir_end(b);
    ir_store(b, some.counts, outer, ir_convert(b, SCALAR_U32, ir_get(b, count)));
    ir_end(b);
    return some;
}

typedef struct {
    Lowering *l;
    const Planes *planes;
    int axis, threads;
    IrValue *first, *end; // of the block's run
    IrValue *counts;
} Sorter;

static IrValue *begin_each(const Sorter *s, const char *name, IrValue *first, IrValue *end)
{
    IrBuilder *b = s->l->b;
    return ir_begin_for(b, name, ir_add(b, first, ir_thread_id(b)), end, ir_index(b, s->threads));
}

// Counts a plane in its class, and returns the count before. The bits of a float are a logarithm.
// The longest planes come first, so that none starts late.
static IrValue *count_plane(const Sorter *s, IrValue *iteration)
{
    Lowering *l = s->l;
    IrBuilder *b = l->b;
    const Plane *plane = s->planes->plane;
    const Loop *loop = &list_last(&plane->batch);
    lower_bind(l, loop->index, ir_add(b, lower_expr(l, loop->begin), iteration));
    IrValue *length = ir_binary_int(b, OP_MAX, lower_carefully(l, plane->extents[s->axis]), 1);
    IrValue *bits = ir_bitcast(b, TYPE(U32), ir_convert(b, SCALAR_F32, length));
    IrValue *size = ir_binary_int(b, OP_SUB, ir_binary_int(b, OP_SHR, bits, CLASS_SHIFT),
                                  0x3f800000 >> CLASS_SHIFT);
    IrValue *class =
        ir_sub(b, ir_int(b, SCALAR_U32, CLASSES - 1), ir_binary_int(b, OP_MIN, size, CLASSES - 1));
    return ir_atomic(b, OP_ADD, s->counts, class, ir_int(b, SCALAR_U32, 1));
}

static void accumulate_counts(const Sorter *s)
{
    IrBuilder *b = s->l->b;
    ir_begin_if(b, ir_binary_int(b, OP_EQ, ir_thread_id(b), 0));
    IrValue *total = ir_variable(b, "total", ir_int(b, SCALAR_U32, 0));
    IrValue *class = ir_begin_for(b, "class", ir_index(b, 0), ir_index(b, CLASSES), ir_index(b, 1));
    IrValue *count = ir_load(b, s->counts, class), *before = ir_get(b, total);
    ir_store(b, s->counts, class, before);
    ir_set(b, total, ir_add(b, before, count));
    ir_end(b);
    ir_end(b);
}

// A counting sort. The order within a class varies from call to call; no result depends on it.
void planes_order(Lowering *l, Planes *planes, int axis)
{
    IrBuilder *b = l->b;
    const Plane *plane = planes->plane;
    if (!plane->batch.count || !expr_uses_var(plane->extents[axis], list_last(&plane->batch).index))
        return;
    planes->is_ordered = ir_binary_int(b, OP_GE, planes->inner_count, MIN_ORDERED_PLANES);
    IrValue *outer_count = ir_select(b, planes->is_ordered, planes->outer_count, ir_index(b, 0));
    IrValue *run_count = ir_quotient_up(b, planes->inner_count, ir_index(b, RUN_PLANES));
    planes->order =
        ir_workspace(b, "order", TYPE(U32), ir_mul(b, outer_count, planes->inner_count));

    int most_threads = l->setting->target->max_block_threads;
    Sorter s = {l, planes, axis, .threads = most_threads < CLASSES ? most_threads : CLASSES};
    lower_begin_launch(l, "order", ir_mul(b, outer_count, run_count),
                       (IrLaunch){.threads = s.threads});
    IrValue *outer = ir_quotient(b, ir_block_id(b), run_count);
    planes_bind_outer(l, planes, outer);
    s.first = ir_binary_int(b, OP_MUL, ir_residue(b, ir_block_id(b), run_count), RUN_PLANES);
    s.end =
        ir_binary(b, OP_MIN, ir_binary_int(b, OP_ADD, s.first, RUN_PLANES), planes->inner_count);
    s.counts = ir_named(ir_alloc(b, SPACE_SHARED, TYPE(U32), CLASSES, 4), "counts");

    IrValue *class = begin_each(&s, "class", ir_index(b, 0), ir_index(b, CLASSES));
    ir_store(b, s.counts, class, ir_int(b, SCALAR_U32, 0));
    ir_end(b);
    ir_barrier(b);
    count_plane(&s, begin_each(&s, "plane", s.first, s.end));
    ir_end(b);
    ir_barrier(b);
    accumulate_counts(&s);
    ir_barrier(b);
    IrValue *iteration = begin_each(&s, "plane", s.first, s.end);
    IrValue *place = ir_add(b, s.first, ir_convert(b, SCALAR_INDEX, count_plane(&s, iteration)));
    ir_store(b, planes->order, ir_add(b, ir_mul(b, outer, planes->inner_count), place),
             ir_convert(b, SCALAR_U32, iteration));
    ir_end(b);
    ir_end(b);
}

IrValue *sink_identity(IrBuilder *b, const Sink *sink)
{
    Scalar scalar = sink->result->type.scalar;
    return ir_constant(b, scalar, sink->is_pick ? (Value){0} : value_identity(sink->op, scalar));
}

// A picked cell is the only one whose bits are not all zero.
IrValue *sink_combine(IrBuilder *b, const Sink *sink, IrValue *x, IrValue *y)
{
    if (!sink->is_pick || !scalar_is_float(x->type.scalar))
        return ir_binary(b, sink->is_pick ? OP_OR : sink->op, x, y);
    int bytes = type_bytes(x->type);
    Type bits = bytes == 8 ? TYPE(U64) : bytes == 4 ? TYPE(U32) : TYPE(U16);
    return ir_bitcast(b, x->type,
                      ir_binary(b, OP_OR, ir_bitcast(b, bits, x), ir_bitcast(b, bits, y)));
}
