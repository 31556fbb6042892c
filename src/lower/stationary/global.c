// A group's accesses to global memory: single elements, and whole chunks of streams and outboxes.

#include "lower/stationary/group.h"

// Rounds of a copy that are written out, so that their loads are in flight together and those
// outside the domain vanish.
enum { UNROLLED_ROUNDS = 32 };

typedef struct {
    IrValue *buffer, *index;
} Address;

// The problem's part of an address is split off. Within a dense tensor, sizes that the tiles bound
// also bound the rest, which then takes 32 bits.
static Address locate(const Group *g, const Expr *access)
{
    IrBuilder *b = g->b;
    const Tensor *tensor = access->tensor;
    const Placement *placement = map_get(&g->l->placements, tensor);
    IrValue *parts[] = {ir_index(b, 0), ir_index(b, 0)}, *dense_stride = ir_index(b, 1);
    bool is_dense = setting_layout(g->l->setting, tensor).is_dense;
    for (int d = tensor->rank - 1; d >= 0; d--) {
        const Expr *subscript = access->args.items[d];
        bool varies = shape_of(g->s, subscript) || expr_uses_var(subscript, g->s->step);
        IrValue *stride = placement->strides[d];
        if (varies && is_dense && dense_stride->bounds.max < INT32_MAX)
            stride = ir_binary_int(b, OP_MIN, stride, dense_stride->bounds.max);
        IrValue *index = lower_index(g->l, subscript);
        parts[varies] = ir_add(b, parts[varies], ir_mul(b, index, stride));
        IrValue *extent = lower_index(g->l, tensor->shape[d]);
        dense_stride = ir_mul(b, dense_stride, ir_binary_int(b, OP_MAX, extent, 0));
    }
    IrValue *bytes = ir_binary_int(b, OP_MUL, parts[0], type_bytes(tensor->type));
    return (Address){ir_view(b, placement->buffer, bytes, tensor->type), parts[1]};
}

static bool is_gathered(const Expr *access)
{
    list_each (subscript, &access->args)
        if (expr_reads_tensor(*subscript, NULL))
            return true;
    return false;
}

// Enters the branch for `test`. With an anchor, which is the address of a nearby element, only the
// distance from there is left to compute, and that is the same in every thread.
static Address begin_access(const Group *g, const Expr *access, IrValue *test,
                            const Address *anchor)
{
    if (is_gathered(access)) {
        group_begin_if(g, test);
        return locate(g, access);
    }
    Address address = locate(g, access);
    if (anchor)
        address = (Address){anchor->buffer, ir_sub(g->b, address.index, anchor->index)};
    group_begin_if(g, test);
    return address;
}

static IrValue *load_near(const Group *g, const Field *field, IrValue *test, const Address *anchor)
{
    IrValue *zero = ir_constant(g->b, field->type.scalar, (Value){0});
    IrValue *loaded = ir_variable(g->b, field->name, zero);
    Address address = begin_access(g, field->value, test, anchor);
    ir_set(g->b, loaded, ir_load(g->b, address.buffer, address.index));
    group_end_if(g, test);
    return ir_get(g->b, loaded);
}

static void store_near(const Group *g, const Field *field, IrValue *test, IrValue *value,
                       const Address *anchor)
{
    Address address = begin_access(g, field->target, test, anchor);
    ir_store(g->b, address.buffer, address.index, value);
    group_end_if(g, test);
}

IrValue *group_load(const Group *g, const Field *field, IrValue *test)
{
    return load_near(g, field, test, NULL);
}

void group_store(const Group *g, const Field *field, IrValue *test, IrValue *value)
{
    store_near(g, field, test, value, NULL);
}

// A chunk on its way between global memory and a shelf. Its two dimensions are the steps and the
// line. In each round the threads cover a box, along global memory first.
typedef struct {
    Group *g;
    const Field *field;
    const Shelf *shelf;
    const Expr *access;
    int extents[2], spans[2], rounds[2], fast;
    IrValue *thread;
    Address anchor;
} Copy;

typedef struct {
    IrValue *round, *is_needed, *value;
} Parcel;

// Binds the step and the position of the thread's element in a round. Returns whether the chunk
// has such an element.
static IrValue *enter_round(const Copy *c, IrValue *round, IrValue **shelf_at)
{
    Group *g = c->g;
    IrBuilder *b = g->b;
    IrValue *at[2], *inside[2], *exists = ir_int(b, SCALAR_BOOL, true);
    for (int d = 0; d < 2; d++) {
        Op part = d == c->fast ? OP_MOD : OP_DIV;
        IrValue *box = ir_binary_int(b, part, round, c->rounds[c->fast]);
        at[d] = ir_add(b, ir_binary_int(b, OP_MUL, box, c->spans[d]),
                       ir_binary_int(b, part, c->thread, c->spans[c->fast]));
        exists = ir_binary(b, OP_AND, exists, ir_binary_int(b, OP_LT, at[d], c->extents[d]));
        inside[d] = ir_binary_int(b, OP_MIN, at[d], c->extents[d] - 1);
    }
    group_set_step(g, ir_add(b, g->chunk_start, at[0]));
    if (shape_is_line(c->field->shape))
        group_bind_offset(g, line_axis(c->field->shape), at[1]);
    *shelf_at = shelf_index(g, c->shelf, c->field, inside[0], inside[1]);
    return exists;
}

// All reads come before any write, so that they overlap.
static void copy_rounds(Copy *c, IrValue *first, int count)
{
    Group *g = c->g;
    IrBuilder *b = g->b;
    bool is_fetch = c->field->kind == FIELD_STREAM;
    IrValue *at;
    enter_round(c, first, &at);
    if (!is_gathered(c->access)) {
        c->anchor = locate(g, c->access);
        IrValue *bytes = ir_binary_int(b, OP_MUL, c->anchor.index, type_bytes(c->field->type));
        c->anchor.buffer = ir_view(b, c->anchor.buffer, bytes, c->field->type);
    }
    Parcel parcels[UNROLLED_ROUNDS], *end = parcels;
    for (int n = 0; n < count; n++) {
        end->round = ir_binary_int(b, OP_ADD, first, n);
        IrValue *exists = enter_round(c, end->round, &at);
        exists = ir_binary(b, OP_AND, exists, ir_binary(b, OP_LT, g->step, g->step_count));
        end->is_needed = group_test(g, exists, c->field->domain);
        if (test_is_false(end->is_needed))
            continue;
        end->value = is_fetch ? load_near(g, c->field, end->is_needed, &c->anchor)
                              : ir_load(b, c->shelf->buffer, at);
        end++;
    }
    for (const Parcel *parcel = parcels; parcel < end; parcel++) {
        IrValue *exists = enter_round(c, parcel->round, &at);
        if (is_fetch) {
            group_begin_if(g, exists);
            ir_store(b, c->shelf->buffer, at, parcel->value);
            group_end_if(g, exists);
        } else {
            store_near(g, c->field, parcel->is_needed, parcel->value, &c->anchor);
        }
    }
}

void group_copy_chunk(Group *g, const Field *field, const Shelf *shelf)
{
    IrBuilder *b = g->b;
    int threads = stationary_group_threads(g->plan);
    int length =
        shape_is_line(field->shape) ? stationary_tile(g->plan, line_axis(field->shape)) : 1;
    Copy c = {g,
              field,
              shelf,
              field->kind == FIELD_STREAM ? field->value : field->target,
              .extents = {g->plan->chunk_steps, length},
              .spans = {1, 1}};
    c.fast = !stationary_is_strided(g->s, c.access, g->l->setting);
    while (c.spans[c.fast] < threads && c.spans[c.fast] < c.extents[c.fast])
        c.spans[c.fast] *= 2;
    c.spans[!c.fast] = threads / c.spans[c.fast];
    for (int d = 0; d < 2; d++)
        c.rounds[d] = (c.extents[d] + c.spans[d] - 1) / c.spans[d];
    // A thread asks itself for its number, which hides from the compiler that each chunk has the
    // same addresses and tests. It would keep them all in registers throughout the steps.
    IrValue *lane = ir_binary_int(b, OP_MOD, ir_thread_id(b), g->l->setting->target->warp_lanes);
    c.thread =
        ir_convert(b, SCALAR_INDEX, ir_shuffle(b, ir_convert(b, SCALAR_I32, g->thread), lane));

    int count = c.rounds[0] * c.rounds[1];
    if (count <= UNROLLED_ROUNDS) {
        copy_rounds(&c, ir_index(b, 0), count);
        return;
    }
    IrValue *first =
        ir_begin_for(b, "round", ir_index(b, 0), ir_index(b, count), ir_index(b, UNROLLED_ROUNDS));
    first->count = 1;
    copy_rounds(&c, first, UNROLLED_ROUNDS);
    ir_end(b);
}
