// Multiplies matrices over a scan's semiring, and passes them between threads.

#include "lower/scan/affine.h"

// With more entries, the levels of a tree stay a loop, which keeps the code short.
enum { MAX_UNROLLED_ENTRIES = 9 };

static IrValue *constant(const Algebra *a, Value value)
{
    return ir_constant(a->l->b, a->linear->scalar, value);
}

Entries affine_entries(const Algebra *a, Affine *map, bool has_matrix)
{
    Entries entries = {0};
    for (int i = 0; i < a->count; i++)
        for (int j = 0; j <= a->count; j++)
            if (j == a->count || (has_matrix && a->linear->kinds[i][j] == ENTRY_ANY))
                entries.at[entries.count++] = &map->at[i][j];
    return entries;
}

Affine affine_of_step(const Algebra *a)
{
    Affine map = {0};
    for (int i = 0; i < a->count; i++)
        for (int j = 0; j < a->count; j++)
            if (a->linear->matrix[i][j])
                map.at[i][j] = lower_expr(a->l, a->linear->matrix[i][j]);
    return map;
}

void affine_settle(const Algebra *a, Affine *map)
{
    for (int i = 0; i < a->count; i++) {
        for (int j = 0; j <= a->count; j++) {
            EntryKind kind = j < a->count ? a->linear->kinds[i][j] : ENTRY_ANY;
            if (kind != ENTRY_ANY)
                map->at[i][j] = kind == ENTRY_ONE ? constant(a, a->linear->one) : NULL;
            else if (!map->at[i][j])
                map->at[i][j] = constant(a, a->linear->zero);
        }
    }
}

static bool is_one(const Algebra *a, const IrValue *x)
{
    return x->op == IR_CONSTANT && x->constant.u == a->linear->one.u && x->constant.im == 0;
}

// A state of zero stays zero under a power that has overflowed, as it does step by step. And a
// choice that drops a state drops it even if it is NaN.
static IrValue *multiply(const Algebra *a, IrValue *factor, IrValue *x, bool is_state)
{
    IrBuilder *b = a->l->b;
    const Linear *linear = a->linear;
    if (is_one(a, factor) || is_one(a, x))
        return is_one(a, x) ? factor : x;
    if (linear->times == OP_MUL && linear->rounds && is_state) {
        IrValue *zero = constant(a, linear->zero), *drops = ir_binary(b, OP_EQ, factor, zero);
        factor = ir_select(b, ir_binary(b, OP_EQ, x, zero), zero, factor);
        x = linear->has_resets ? ir_select(b, drops, zero, x) : x;
    }
    return ir_binary(b, linear->times, factor, x);
}

Affine affine_compose(const Algebra *a, const Affine *later, const Affine *earlier)
{
    Affine map = {0};
    for (int i = 0; i < a->count; i++) {
        for (int j = 0; j <= a->count; j++) {
            IrValue *sum = j == a->count ? later->at[i][j] : NULL;
            for (int k = 0; k < a->count; k++) {
                if (!later->at[i][k] || !earlier->at[k][j])
                    continue;
                IrValue *term = multiply(a, later->at[i][k], earlier->at[k][j], j == a->count);
                sum = sum ? ir_binary(a->l->b, a->linear->plus, sum, term) : term;
            }
            map.at[i][j] = sum;
        }
    }
    return map;
}

// A loop that carries a settled map from trip to trip.
typedef struct {
    const Algebra *a;
    Affine *map, variables;
} Carrier;

static void load_carried(Carrier *c)
{
    Entries own = affine_entries(c->a, c->map, true);
    Entries variables = affine_entries(c->a, &c->variables, true);
    for (int n = 0; n < own.count; n++)
        *own.at[n] = ir_get(c->a->l->b, *variables.at[n]);
}

static IrValue *begin_levels(Carrier *c, int first, int end)
{
    IrBuilder *b = c->a->l->b;
    c->variables = *c->map;
    Entries variables = affine_entries(c->a, &c->variables, true);
    for (int n = 0; n < variables.count; n++)
        *variables.at[n] = ir_variable(b, "entry", *variables.at[n]);
    IrValue *level = ir_begin_for(b, "level", ir_index(b, first), ir_index(b, end), ir_index(b, 1));
    level->count = c->a->linear->entry_count > MAX_UNROLLED_ENTRIES ? 1 : IR_UNROLL_FULLY;
    load_carried(c);
    return level;
}

static void end_levels(Carrier *c, Affine next, IrValue *changes)
{
    IrBuilder *b = c->a->l->b;
    affine_settle(c->a, &next);
    Entries own = affine_entries(c->a, c->map, true), new = affine_entries(c->a, &next, true);
    Entries variables = affine_entries(c->a, &c->variables, true);
    for (int n = 0; n < own.count; n++)
        ir_set(b, *variables.at[n], ir_select(b, changes, *new.at[n], *own.at[n]));
    ir_end(b);
    load_carried(c);
}

static Affine without_constant(const Algebra *a, Affine map)
{
    for (int i = 0; i < a->count; i++)
        map.at[i][a->count] = NULL;
    return map;
}

Affine affine_square(const Algebra *a, const Affine *map, int squarings)
{
    Affine power = *map;
    Carrier carrier = {.a = a, .map = &power};
    begin_levels(&carrier, 0, squarings);
    Affine matrix = without_constant(a, power);
    end_levels(&carrier, affine_compose(a, &matrix, &matrix), ir_int(a->l->b, SCALAR_BOOL, true));
    return without_constant(a, power);
}

// At each level, the upper half of every span takes on the map of the lower half's last thread.
static void scan_levels(const Algebra *a, const Panel *p, Affine *map, int first, int end,
                        bool is_in_warp)
{
    IrBuilder *b = a->l->b;
    int side = p->plan->across->by[LEVEL_THREADS];
    if (first == end)
        return;
    Carrier carrier = {.a = a, .map = map};
    IrValue *level = begin_levels(&carrier, first, end);
    IrValue *half = ir_binary(b, OP_SHR, p->depth, level);
    IrValue *is_upper = ir_binary_int(b, OP_EQ, ir_binary_int(b, OP_MOD, half, 2), 1);
    IrValue *middle = ir_binary(b, OP_SHL, ir_binary_int(b, OP_OR, half, 1), level);
    IrValue *source = ir_binary_int(b, OP_SUB, middle, 1);

    Affine earlier = *map;
    Entries entries = affine_entries(a, &earlier, true);
    if (is_in_warp) {
        IrValue *thread = ir_add(b, ir_binary_int(b, OP_MUL, source, side), p->side);
        IrValue *lane = ir_binary_int(b, OP_MOD, thread, a->l->setting->target->warp_lanes);
        for (int n = 0; n < entries.count; n++)
            *entries.at[n] = ir_shuffle(b, *entries.at[n], lane);
    } else {
        // No thread is the source at two levels, so each place is written once.
        int places = (p->plan->along->by[LEVEL_THREADS] >> first) * side;
        IrValue *shared = ir_alloc(b, SPACE_SHARED, type_of(a->linear->scalar, 1),
                                   (int64_t)places * entries.count, 16);
        IrValue *place = ir_add(
            b, ir_binary_int(b, OP_MUL, ir_binary_int(b, OP_SHR, source, first), side), p->side);
        ir_begin_if(b, ir_binary(b, OP_EQ, p->depth, source));
        for (int n = 0; n < entries.count; n++)
            ir_store(b, ir_named(shared, "maps"), ir_binary_int(b, OP_ADD, place, n * places),
                     *entries.at[n]);
        ir_end(b);
        ir_barrier(b);
        for (int n = 0; n < entries.count; n++)
            *entries.at[n] = ir_load(b, shared, ir_binary_int(b, OP_ADD, place, n * places));
    }
    end_levels(&carrier, affine_compose(a, map, &earlier), is_upper);
}

void affine_scan(const Algebra *a, const Panel *p, Affine *map)
{
    int lanes = a->l->setting->target->warp_lanes, side = p->plan->across->by[LEVEL_THREADS];
    int levels = __builtin_ctz((unsigned)p->plan->along->by[LEVEL_THREADS]);
    int near = side < lanes ? __builtin_ctz((unsigned)(lanes / side)) : 0;
    near = near < levels ? near : levels;
    scan_levels(a, p, map, 0, near, true);
    scan_levels(a, p, map, near, levels, false);
}
