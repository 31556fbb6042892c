// Sorts a loop's values by how they differ between lanes, and builds them again as vectors.

#include "ir/widen.h"

#include "ir/sum.h"

typedef enum {
    KIND_UNIFORM,
    KIND_INDEX, // follows the loop, and serves only for addresses
    KIND_VECTOR,
} Kind;

struct Widening {
    const IrValue *loop;
    Scalar scalar;
    Map kinds;                    // of the values that are not uniform
    LIST(const IrValue *) stores; // the first to each buffer, whose accesses are all at one place
};

int64_t ir_access_stride(const IrValue *access, const IrValue *loop)
{
    IrSum index = sum_of(access->args.items[1]);
    int64_t stride = 0;
    for (const IrTerm *term = index.terms; term < index.terms + index.count; term++) {
        if (ir_is_index_of(term->atom, loop))
            stride += term->factor;
        else if (ir_moves_with(term->atom, loop))
            return INT64_MAX;
    }
    return stride;
}

static Kind kind_of(const Widening *w, const IrValue *value)
{
    const Kind *kind = map_get(&w->kinds, value);
    return value == w->loop ? KIND_INDEX : kind ? *kind : KIND_UNIFORM;
}

static bool has_argument(const Widening *w, const IrValue *value, Kind kind)
{
    list_each (arg, &value->args)
        if (kind_of(w, *arg) == kind)
            return true;
    return false;
}

// The number of the store to an access's memory, or -1.
static int find_store(const Widening *w, const IrValue *access)
{
    for (int n = 0; n < w->stores.count; n++)
        if (ir_buffer_root(w->stores.items[n]->args.items[0]) ==
            ir_buffer_root(access->args.items[0]))
            return n;
    return -1;
}

static bool sort_access(const Widening *w, const IrValue *access, Kind *kind)
{
    IrValue *const *args = access->args.items;
    int n = find_store(w, access);
    if (n < 0 && !has_argument(w, access, KIND_INDEX) && !has_argument(w, access, KIND_VECTOR))
        return true;
    *kind = KIND_VECTOR;
    if (n >= 0 && memcmp(args, w->stores.items[n]->args.items, 2 * sizeof *args) != 0)
        return false;
    bool is_variable = n >= 0 && args[0]->space == SPACE_PRIVATE;
    return type_equal(ir_accessed_type(access), type_of(w->scalar, 1)) &&
           kind_of(w, args[0]) == KIND_UNIFORM &&
           (access->op == IR_LOAD || kind_of(w, args[2]) != KIND_INDEX) &&
           (is_variable ? args[0]->count == 1 : ir_access_stride(access, w->loop) == 1);
}

static bool sort_value(const Widening *w, const IrValue *value, Kind *kind)
{
    if (value->op == IR_LOAD || value->op == IR_STORE)
        return sort_access(w, value, kind);
    if (!has_argument(w, value, KIND_VECTOR)) {
        *kind = has_argument(w, value, KIND_INDEX) ? KIND_INDEX : KIND_UNIFORM;
        return ir_ops[value->op].is_pure;
    }
    *kind = KIND_VECTOR;
    return value->op == IR_MATH && op_has_simd(value->math, w->scalar) &&
           !has_argument(w, value, KIND_INDEX);
}

const Widening *widening_find(Job *job, const IrValue *loop, Scalar scalar)
{
    Widening *w = job_make(job, Widening, .loop = loop, .scalar = scalar);
    if (scalars[scalar].bytes < 4)
        return NULL;
    ir_each (value, loop->blocks[0])
        if (value->op == IR_STORE && find_store(w, value) < 0)
            list_push(job, &w->stores, value);
    ir_each (value, loop->blocks[0]) {
        Kind kind = KIND_UNIFORM;
        if (!sort_value(w, value, &kind))
            return NULL;
        if (kind != KIND_UNIFORM)
            map_put(job, &w->kinds, value, job_copy(job, &kind, sizeof kind));
    }
    return w;
}

typedef struct {
    IrRewriter *r;
    const Widening *w;
    int lanes;
    IrValue *count;
    IrValue **stored; // for each of the stores, what the trip has left there so far
} Trip;

static IrValue *copy_of(const Trip *t, const IrValue *old, int argument)
{
    return t->r->copies[old->args.items[argument]->id];
}

static IrValue *vector_of(const Trip *t, const IrValue *old, int argument)
{
    IrValue *copy = copy_of(t, old, argument);
    return copy->type.lanes > 1 ? copy : ir_splat(t->r->b, copy, t->lanes);
}

static bool is_variable(const Trip *t, const IrValue *access)
{
    return kind_of(t->w, access->args.items[1]) == KIND_UNIFORM;
}

static IrValue *build_load(const Trip *t, const IrValue *old)
{
    IrBuilder *b = t->r->b;
    IrValue *args[] = {copy_of(t, old, 0), copy_of(t, old, 1), t->count};
    int n = find_store(t->w, old);
    if (n >= 0 && t->stored[n])
        return t->stored[n];
    if (t->count && !is_variable(t, old))
        return ir_intrinsic(b, INTRINSIC_LOAD_FIRST, type_of(t->w->scalar, t->lanes), args, 3);
    return ir_load_lanes(b, args[0], args[1], t->lanes, 1);
}

static void build_store(const Trip *t, const IrValue *old, IrValue *value)
{
    IrBuilder *b = t->r->b;
    IrValue *buffer = copy_of(t, old, 0), *index = copy_of(t, old, 1);
    if (t->count && !is_variable(t, old)) {
        ir_call(b, STORE_FIRST, VOID, buffer, index, t->count, value);
        return;
    }
    if (t->count) {
        IrValue *args[] = {t->count, value, ir_load_lanes(b, buffer, index, t->lanes, 1)};
        value = ir_intrinsic(b, INTRINSIC_PICK_FIRST, value->type, args, 3);
    }
    ir_store_lanes(b, buffer, index, value, 1);
}

static IrValue *build_math(const Trip *t, const IrValue *old)
{
    IrValue *args[MAX_OPERANDS];
    for (int n = 0; n < old->args.count; n++)
        args[n] = vector_of(t, old, n);
    return ir_math(t->r->b, old->math, args);
}

void widening_build(IrRewriter *r, const Widening *w, int lanes, IrValue *first, IrValue *count)
{
    Trip t = {r, w, lanes, count, job_array(r->b->job, IrValue *, w->stores.count)};
    r->copies[w->loop->id] = first;
    ir_each (old, w->loop->blocks[0]) {
        if (kind_of(w, old) != KIND_VECTOR)
            ir_rewrite_value(r, old);
        else if (old->op == IR_STORE)
            t.stored[find_store(w, old)] = vector_of(&t, old, 2);
        else
            r->copies[old->id] = old->op == IR_LOAD ? build_load(&t, old) : build_math(&t, old);
    }
    for (int n = 0; n < w->stores.count; n++)
        build_store(&t, w->stores.items[n], t.stored[n]);
}
