// Loads taps under guards, as wide as their addresses allow.

#include "lower/fetch.h"

#include "ir/sum.h"
#include "lower/contraction.h"

IrValue *spread_begin(Lowering *l, const Spread *spread)
{
    return lower_expr(l, spread->loop.begin);
}

IrValue *spread_end(Lowering *l, const Spread *spread)
{
    return lower_expr(l, spread->loop.end);
}

IrValue *spread_trips(Lowering *l, const Spread *spread)
{
    IrValue *end = spread_end(l, spread);
    return ir_binary_int(l->b, OP_MAX, ir_sub(l->b, end, spread_begin(l, spread)), 0);
}

void spread_bind(Lowering *l, const Spread *spread, IrValue *index)
{
    list_each (outer, &spread->fused)
        lower_bind(l, *outer, ir_index(l->b, 0));
    lower_bind(l, spread->loop.index, index);
}

static IrValue *count_steps(Lowering *l, const Spread *spread, int unit)
{
    return ir_quotient_up(l->b, spread_trips(l, spread), ir_index(l->b, unit));
}

IrValue *spreads_count(Lowering *l, const Spread *first, int count, int unit)
{
    IrValue *points = ir_index(l->b, 1);
    for (int n = 0; n < count; n++)
        points = ir_mul(l->b, points, count_steps(l, &first[n], n == count - 1 ? unit : 1));
    return points;
}

IrValue *spreads_bind(Lowering *l, const Spread *first, int count, int unit, IrValue *point)
{
    IrValue *counts[MAX_RANK] = {0}, *steps[MAX_RANK], *index = NULL;
    for (int n = 0; n < count; n++)
        counts[n] = count_steps(l, &first[n], n == count - 1 ? unit : 1);
    lower_unflatten(l, point, counts, count, steps);
    for (int n = 0; n < count; n++) {
        IrValue *trips = ir_binary_int(l->b, OP_MUL, steps[n], n == count - 1 ? unit : 1);
        index = ir_add(l->b, spread_begin(l, &first[n]), trips);
        spread_bind(l, &first[n], index);
    }
    return index;
}

IrValue *round_down(IrBuilder *b, IrValue *x, int unit)
{
    return ir_binary_int(b, OP_MUL, ir_binary_int(b, OP_DIV, x, unit), unit);
}

IrValue *round_up(IrBuilder *b, IrValue *x, int unit)
{
    return round_down(b, ir_binary_int(b, OP_ADD, x, unit - 1), unit);
}

IrValue *both(IrBuilder *b, IrValue *x, IrValue *y)
{
    return ir_binary(b, OP_AND, x, y);
}

static bool is_true(const IrValue *condition)
{
    int64_t truth;
    return ir_match_int(condition, &truth) && truth;
}

void guard_begin(IrBuilder *b, IrValue *condition)
{
    if (!is_true(condition))
        ir_begin_if(b, condition);
}

void guard_end(IrBuilder *b, IrValue *condition)
{
    if (!is_true(condition))
        ir_end(b);
}

IrValue *simd_begin(IrBuilder *b, IrValue *lanes)
{
    IrValue *lane = ir_begin_for(b, "lane", ir_index(b, 0), lanes, ir_index(b, 1));
    lane->count = IR_IN_SIMD;
    return lane;
}

IrValue *simd_array(IrBuilder *b, const char *name, IrValue *initial, int lanes)
{
    IrValue *array = ir_named(ir_alloc(b, SPACE_PRIVATE, initial->type, lanes, 0), name);
    ir_store(b, array, simd_begin(b, ir_index(b, lanes)), initial);
    ir_end(b);
    return array;
}

struct Fetched {
    IrValue *loaded; // narrow lanes stay packed in words, since unpacking them would wait
    Type type;
    int lane;
};

// It has no padding.
typedef struct {
    const Tensor *tensor;
    const IrValue *guard, *subscripts[MAX_RANK];
} ElementKey;

typedef struct {
    ElementKey key;
    IrValue *offset, *guard;
} Element;

static Element locate(Lowering *l, const Tap *tap, IrValue *guard)
{
    IrBuilder *b = l->b;
    const Tensor *tensor = tap->access->tensor;
    const Placement *placement = map_get(&l->placements, tensor);
    Element element = {{.tensor = tensor, .guard = guard}, ir_index(b, 0), guard};
    for (int d = 0; d < tensor->rank; d++) {
        IrValue *at = lower_index(l, tap->access->args.items[d]);
        element.key.subscripts[d] = at;
        element.offset = ir_add(b, element.offset, ir_mul(b, at, placement->strides[d]));
        if (!(tap->unsafe >> d & 1))
            continue;
        IrValue *extent = lower_index(l, tensor->shape[d]);
        IrValue *is_inside =
            both(b, ir_binary_int(b, OP_GE, at, 0), ir_binary(b, OP_LT, at, extent));
        element.guard = both(b, element.guard, is_inside);
    }
    return element;
}

static IrValue *load_guarded(IrBuilder *b, IrValue *buffer, const Element *first, int lanes)
{
    Type type = type_of(buffer->type.scalar, lanes);
    if (lanes > 1 && type_bytes(buffer->type) < 4)
        type = type_bytes(type) < 4 ? TYPE(U16) : type_of(SCALAR_U32, type_bytes(type) / 4);
    IrValue *zero = ir_splat(b, ir_int(b, type.scalar, 0), type.lanes);
    if (lanes == 1 && is_true(first->guard))
        return ir_load(b, buffer, first->offset);
    IrValue *kept = ir_variable(b, buffer->name, zero);
    guard_begin(b, first->guard);
    IrValue *loaded = ir_load_lanes(b, buffer, first->offset, lanes, 1);
    ir_set(b, kept, type_equal(type, loaded->type) ? loaded : ir_bitcast(b, type, loaded));
    guard_end(b, first->guard);
    return ir_get(b, kept);
}

// How many elements from the first one a single load can take.
static int count_lanes(const Lowering *l, IrValue *buffer, const Element *elements, int count)
{
    int bytes = ir_element_alignment(buffer, elements->offset), lanes = 1;
    bytes = bytes < l->setting->target->access_bytes ? bytes : l->setting->target->access_bytes;
    int most = scalar_is_complex(buffer->type.scalar) ? 1 : bytes / type_bytes(buffer->type);
    int64_t gap;
    while (lanes < count && lanes < most && elements[lanes].guard == elements->guard &&
           ir_match_difference(elements[lanes].offset, elements->offset, &gap) && gap == lanes)
        lanes++;
    return 1 << (31 - __builtin_clz((unsigned)lanes));
}

static void load_elements(Fetcher *f, const Element *elements, int count, int fewest, Fetched **out)
{
    Lowering *l = f->l;
    IrValue *buffer = ((const Placement *)map_get(&l->placements, elements->key.tensor))->buffer;
    for (int at = 0, lanes; at < count; at += lanes) {
        lanes = 1;
        if ((out[at] = map_get_bytes(&f->elements, &elements[at].key, sizeof(ElementKey))))
            continue;
        lanes = count_lanes(l, buffer, elements + at, count - at);
        if (lanes < fewest)
            continue;
        IrValue *loaded = load_guarded(l->b, buffer, elements + at, lanes);
        for (int lane = 0; lane < lanes; lane++) {
            out[at + lane] =
                job_make(l->job, Fetched, loaded, type_of(buffer->type.scalar, lanes), lane);
            map_put_bytes(l->job, &f->elements, &elements[at + lane].key, sizeof(ElementKey),
                          out[at + lane]);
        }
    }
}

// Wide loads go first, so that a stencil's shifted taps find most of their elements in them.
Fetched **fetch_piece(Fetcher *f, const Tap *taps, int count, Piece piece)
{
    Lowering *l = f->l;
    Element *elements = job_array(l->job, Element, count * piece.lanes);
    Fetched **fetched = job_array(l->job, Fetched *, count * piece.lanes);
    for (int lane = 0; lane < piece.lanes; lane++) {
        if (piece.loop)
            spread_bind(l, piece.loop, ir_binary_int(l->b, OP_ADD, piece.first, lane));
        for (int n = 0; n < count; n++)
            elements[n * piece.lanes + lane] = locate(l, &taps[n], piece.guard);
    }
    for (int fewest = piece.lanes; fewest; fewest /= 2)
        for (int n = 0; n < count; n++)
            load_elements(f, elements + n * piece.lanes, piece.lanes, fewest,
                          fetched + n * piece.lanes);
    return fetched;
}

IrValue *fetched_value(IrBuilder *b, const Fetched *fetched)
{
    IrValue *loaded = fetched->loaded;
    if (!type_equal(loaded->type, fetched->type))
        loaded = ir_bitcast(b, fetched->type, loaded);
    return ir_lane_at(b, loaded, fetched->lane);
}

void fetch_and_bind(Lowering *l, const Taps *taps, IrValue *guard)
{
    Fetched **fetched = fetch_piece(&(Fetcher){.l = l}, taps->items, taps->count,
                                    (Piece){.lanes = 1, .guard = guard});
    for (int n = 0; n < taps->count; n++)
        lower_bind(l, taps->items[n].var, fetched_value(l->b, fetched[n]));
}

void fetch_into_cache(Lowering *l, const Tap *tap, IrValue *guard)
{
    IrValue *buffer = ((const Placement *)map_get(&l->placements, tap->access->tensor))->buffer;
    Element element = locate(l, tap, guard);
    guard_begin(l->b, element.guard);
    ir_call(l->b, PREFETCH, VOID, buffer,
            ir_binary_int(l->b, OP_MUL, element.offset, type_bytes(buffer->type)));
    guard_end(l->b, element.guard);
}

void store_value(Lowering *l, const Expr *target, IrValue *value)
{
    const Var *var = placeholder_new(l->job, target->tensor->name, value->type);
    lower_bind(l, var, value);
    lower_stmt(l, &(Stmt){.kind = STMT_EQUATION, .target = target, .value = expr_var(l->job, var)});
}

void lower_step(Lowering *l, const Step *store)
{
    lower_stmt(l, &(Stmt){.kind = STMT_EQUATION,
                          .target = store->target,
                          .value = store->value,
                          .condition = store->condition});
}
