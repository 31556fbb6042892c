// Orders and fuses loops, and reads and writes their tiles.

#include "schedule/spread.h"

#include "ir/bounds.h"
#include "schedule/agreement.h"
#include "schedule/contraction.h"

enum { GUESSED_TRIPS = 256, MAX_FACTOR = 1 << 16 };

static const struct {
    DirectiveKind kind;
    char suffix;
} levels[LEVEL_COUNT] = {
    [LEVEL_BLOCKS] = {DIRECTIVE_BLOCKS, 'b'}, [LEVEL_SERIAL] = {DIRECTIVE_ORDER, 's'},
    [LEVEL_UNROLL] = {DIRECTIVE_UNROLL, 'u'}, [LEVEL_THREADS] = {DIRECTIVE_THREADS, 't'},
    [LEVEL_RUN] = {DIRECTIVE_UNROLL, 'r'},    [LEVEL_VECTOR] = {DIRECTIVE_VECTOR, 'v'},
};

static const char *take_name(const Context *c, const char *wanted)
{
    const char *name = wanted;
    for (int n = 2; map_get_bytes(c->names, name, strlen(name)); n++)
        name = job_format(c->job, "%s_%d", wanted, n);
    map_put_bytes(c->job, c->names, name, strlen(name), name);
    return name;
}

static const Expr *without_casts(const Expr *expr)
{
    return expr->kind == EXPR_CAST ? without_casts(expr->args.items[0]) : expr;
}

// Segments such as `at[r]..at[r + 1]` share out the declared range of their ends.
static int64_t guess_trips(const Context *c, const Loop *loop)
{
    const Expr *begin = without_casts(loop->begin), *end = without_casts(loop->end);
    const Tensor *ends = end->kind == EXPR_ACCESS ? end->tensor : NULL;
    Value range, count;
    if (!ends || !ends->range.end || ends->rank < 1 || begin->kind != EXPR_ACCESS ||
        !expr_evaluate(expr_binary(c->job, OP_SUB, ends->range.end, ends->range.begin),
                       &c->setting->sizes, &range) ||
        !expr_evaluate(ends->shape[ends->rank - 1], &c->setting->sizes, &count) || count.i < 1)
        return GUESSED_TRIPS;
    return range.i / count.i + 1;
}

// Bounds that depend on outer loops are taken half way through those.
static int64_t count_trips(const Context *c, const Loop *loop)
{
    const Expr *trips = expr_binary(c->job, OP_SUB, loop->end, loop->begin);
    for (int n = c->nest.count - 1; n >= 0 && !index_is_invariant(trips); n--) {
        const Loop *outer = &c->nest.items[n];
        const Expr *ends = expr_binary(c->job, OP_ADD, outer->begin, outer->end);
        trips = index_replace(c->job, trips, outer->index,
                              expr_binary(c->job, OP_DIV, ends, expr_index(c->job, 2)));
    }
    Value value;
    if (!expr_evaluate(trips, &c->setting->sizes, &value))
        return guess_trips(c, loop);
    return value.i < 0 ? 0 : value.i;
}

double spread_count_iterations(const Context *c, int first)
{
    double count = 1;
    for (int n = first; n < c->nest.count; n++)
        count *= (double)count_trips(c, &c->nest.items[n]);
    return count;
}

static Spread untiled(Loop loop, int64_t size)
{
    Spread spread = {.loop = loop, .size = size};
    for (Level level = 0; level < LEVEL_COUNT; level++)
        spread.by[level] = 1;
    return spread;
}

Spread spread_new(const Context *c, const Loop *loop)
{
    Spread spread = untiled(*loop, count_trips(c, loop));
    spread.name = take_name(c, loop->index->name);
    return spread;
}

Spread spread_of_one(Job *job)
{
    return untiled((Loop){index_new(job, "one", NO_LOC), expr_index(job, 0), expr_index(job, 1)},
                   1);
}

int64_t spreads_size(const Spread *first, int count)
{
    int64_t size = 1;
    for (int n = 0; n < count; n++)
        if (__builtin_mul_overflow(size, first[n].size, &size) || size > INT64_C(1) << 56)
            size = INT64_C(1) << 56;
    return size;
}

bool spreads_are_fixed(const Context *c, const Spread *first, int count, int most)
{
    double points = 1;
    for (int n = 0; n < count; n++)
        points *= (double)setting_fixed_trips(c->job, c->setting, &first[n].loop);
    return points >= 1 && points <= most;
}

typedef struct {
    const Context *c;
    const Loop *outer, *inner;
    bool holds;
} Fusion;

static bool spans_dimension(Job *job, const Loop *loop, const Expr *access, int d)
{
    Loop whole = {.begin = expr_index(job, 0), .end = access->tensor->shape[d]};
    return access->args.items[d]->var == loop->index &&
           loops_coincide(job, loop, &(Map){0}, &whole);
}

static bool note_use(const Expr *node, void *data)
{
    Fusion *f = data;
    f->holds &= node->var != f->outer->index && node->var != f->inner->index;
    if (node->kind != EXPR_ACCESS || !setting_layout(f->c->setting, node->tensor).is_dense)
        return f->holds;
    for (int d = 0; d < node->args.count; d++) {
        if (d + 1 < node->args.count && spans_dimension(f->c->job, f->outer, node, d) &&
            spans_dimension(f->c->job, f->inner, node, d + 1))
            d++;
        else
            expr_walk(node->args.items[d], note_use, f);
    }
    return false;
}

// They appear only side by side, as whole dimensions of dense tensors.
static bool can_fuse(const Context *c, const Loop *outer, const Loop *inner)
{
    int64_t starts[2];
    Fusion f = {c, outer, inner,
                expr_match_int(outer->begin, starts) && expr_match_int(inner->begin, starts + 1) &&
                    !starts[0] && !starts[1]};
    list_each (expr, &c->exprs)
        expr_walk(*expr, note_use, &f);
    list_each (loop, &c->nest) {
        expr_walk(loop->begin, note_use, &f);
        expr_walk(loop->end, note_use, &f);
    }
    return f.holds;
}

static void follow_memory(const Context *c, Loops *loops, const Expr *lead)
{
    list_each (loop, loops)
        list_each (other, loops)
            if (expr_uses_var(loop->begin, other->index) || expr_uses_var(loop->end, other->index))
                return;
    for (int n = 1; n < loops->count; n++) {
        for (Loop *at = &loops->items[n];
             at > loops->items && operand_closeness(lead, at[-1].index, c->setting) >
                                      operand_closeness(lead, at->index, c->setting);
             at--) {
            Loop moved = at[-1];
            at[-1] = *at;
            *at = moved;
        }
    }
}

static const Expr *at_least_zero(Job *job, const Expr *end)
{
    return expr_binary(job, OP_MAX, end, expr_index(job, 0));
}

Spreads spreads_new(const Context *c, const Loops *loops, const Expr *lead)
{
    Job *job = c->job;
    Loops sorted = loops_join(job, loops, &(Loops){0});
    if (lead)
        follow_memory(c, &sorted, lead);
    Spreads spreads = {0};
    for (int first = 0, last = 0; first < sorted.count; first = ++last) {
        while (last + 1 < sorted.count && can_fuse(c, &sorted.items[last], &sorted.items[last + 1]))
            last++;
        Loop whole = sorted.items[last];
        Vars fused = {0};
        for (int n = first; n < last; n++) {
            list_push(job, &fused, sorted.items[n].index);
            whole.end =
                expr_binary(job, OP_MUL, at_least_zero(job, sorted.items[n].end), whole.end);
        }
        list_push(job, &spreads, spread_new(c, &whole));
        list_last(&spreads).fused = fused;
    }
    if (spreads.count == 0)
        list_push(job, &spreads, spread_of_one(job));
    return spreads;
}

bool spread_runs_along(const Context *c, const Spread *spread, const Expr *access)
{
    int unit = setting_layout(c->setting, access->tensor).unit_dimension;
    return unit >= 0 && index_solve(c->job, access->args.items[unit], spread->loop.index);
}

int spread_lanes(const Context *c, const Spread *spread, const Expr *access)
{
    int align_bytes = setting_layout(c->setting, access->tensor).align_bytes;
    if (!spread_runs_along(c, spread, access) || scalar_is_complex(access->type.scalar))
        return 1;
    return align_bytes / type_bytes(access->type);
}

// The directive that says how a loop runs; for an ordinary one, `order`.
static DirectiveKind kind_of(const Directives *directives, const char *name)
{
    list_each (d, directives)
        list_each (loop, &d->loops)
            if (d->kind != DIRECTIVE_TILE && d->kind != DIRECTIVE_ORDER &&
                strcmp(loop->text, name) == 0)
                return d->kind;
    return DIRECTIVE_ORDER;
}

bool spreads_suit(const Target *target, const Directives *given)
{
    if (!target->has_simd_loops)
        return target->warp_lanes > 1;
    list_each (d, given)
        if (d->kind == DIRECTIVE_TILE)
            return true;
    return given->count == 0;
}

bool spread_read(Spread *spread, const Directives *given)
{
    for (Level level = 0; level < LEVEL_COUNT; level++)
        spread->by[level] = 1;
    list_each (tile, given) {
        if (tile->kind != DIRECTIVE_TILE || !spread->name ||
            strcmp(tile->subject.text, spread->name) != 0)
            continue;
        if (tile->factors.count != tile->loops.count)
            return false;
        Level level = 0;
        for (int n = 0; n < tile->loops.count; n++, level++) {
            const char *name = tile->loops.items[n].text;
            int64_t factor = tile->factors.items[n];
            while (level < LEVEL_COUNT &&
                   !(spread->levels >> level & 1 && kind_of(given, name) == levels[level].kind))
                level++;
            if (level == LEVEL_COUNT || factor < 1 || factor > MAX_FACTOR ||
                (level >= LEVEL_THREADS && !is_power_of_two(factor)))
                return false;
            spread->by[level] = (int)factor;
            spread->level_names[level] = name;
        }
    }
    return true;
}

static void write_tile(const Context *c, Spread *spread, Directives *out)
{
    int64_t factors[LEVEL_COUNT];
    const char *names[LEVEL_COUNT];
    int count = 0;
    for (Level level = 0; level < LEVEL_COUNT && spread->name; level++) {
        const char **name = &spread->level_names[level];
        if (!*name && spread->by[level] > 1)
            *name = take_name(c, job_format(c->job, "%s_%c", spread->name, levels[level].suffix));
        factors[count] = spread->by[level];
        names[count] = *name;
        count += *name != NULL;
    }
    if (count)
        list_push(c->job, out, directive_tile(c->job, spread->name, count, factors, names));
}

typedef LIST(const char *) Words;

void spreads_write(const Context *c, const Spreads *spreads, Directives *out)
{
    Job *job = c->job;
    Words order = {0}, listed[DIRECTIVE_THREADS + 1] = {0};
    list_each (spread, spreads) {
        write_tile(c, spread, out);
        if (spread->is_over_blocks) {
            list_push(job, &order, spread->name);
            list_push(job, &listed[DIRECTIVE_BLOCKS], spread->name);
        }
    }
    for (Level level = 0; level < LEVEL_COUNT; level++) {
        list_each (spread, spreads) {
            list_push(job, &order, spread->level_names[level]);
            list_push(job, &listed[levels[level].kind], spread->level_names[level]);
        }
        list_each (spread, spreads)
            if (level == LEVEL_BLOCKS && !spread->is_over_blocks)
                list_push(job, &order, spread->name);
    }
    directives_add(job, out, DIRECTIVE_ORDER, order.items, order.count);
    static const DirectiveKind kinds[] = {DIRECTIVE_BLOCKS, DIRECTIVE_THREADS, DIRECTIVE_UNROLL,
                                          DIRECTIVE_VECTOR};
    for (size_t n = 0; n < COUNT_OF(kinds); n++)
        directives_add(job, out, kinds[n], listed[kinds[n]].items, listed[kinds[n]].count);
}

void spread_write_stream(Job *job, const Spread *scope, DirectiveKind kind, StageKind stage,
                         const Tensor *tensor, Directives *out)
{
    Directive stream = directive_read(job, tensor->name, stage, scope->name);
    stream.kind = kind;
    if (!directives_include(job, out, &(Directives){.items = &stream, .count = 1}))
        list_push(job, out, stream);
}

bool spreads_agree(Job *job, const Directives *given, const Directives *written)
{
    Directives needed = {0};
    list_each (d, written)
        if (d->kind != DIRECTIVE_ORDER && d->stages.count == 0)
            list_push(job, &needed, *d);
    return directives_include(job, written, given) && directives_include(job, given, &needed);
}
