// Lowers a recurrence over its own history. A warp takes one tile of times. It adds the terms of
// each earlier tile as that is posted, then works through its own, and posts it. The terms of a
// total come in the order of time, whenever the blocks run.

#include "lower/fetch.h"
#include "lower/mapping.h"
#include "lower/post.h"
#include "schedule/history_plan.h"

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const History *history;
    int lanes;
    Spread then;
    IrValue *posts, *first_post; // the latter of this sequence
    IrValue *begin, *now;        // a lane past the end repeats the last time
    IrValues totals;             // variables
} Link;

static IrValue *post_place(const Link *k, IrValue *time)
{
    IrValue *number = ir_add(k->b, k->first_post, ir_sub(k->b, time, k->begin));
    return ir_binary_int(k->b, OP_MUL, number, post_words(k->history->past->type.scalar));
}

static IrValue *tile_start(const Link *k, IrValue *tile)
{
    return ir_add(k->b, k->begin, ir_binary_int(k->b, OP_MUL, tile, k->lanes));
}

// `taps` holds each tap's value for this time, `stride` apart.
static void add_terms(const Link *k, IrValue *then, IrValue *past, Fetched **taps, size_t stride)
{
    IrBuilder *b = k->b;
    const History *h = k->history;
    lower_bind(k->l, h->then, then);
    lower_bind(k->l, h->past, past);
    for (int n = 0; n < h->term_taps.count; n++)
        lower_bind(k->l, h->term_taps.items[n].var, fetched_value(b, taps[n * stride]));
    for (int n = 0; n < h->recalls.count; n++) {
        const Recall *recall = &h->recalls.items[n];
        IrValue *counts = both(b, ir_binary(b, OP_GE, then, lower_expr(k->l, recall->span.begin)),
                               ir_binary(b, OP_LT, then, lower_expr(k->l, recall->span.end)));
        IrValue *old = ir_get(b, k->totals.items[n]);
        IrValue *term = ir_convert(b, old->type.scalar, lower_carefully(k->l, recall->total.term));
        ir_set(b, k->totals.items[n],
               ir_select(b, counts, ir_binary(b, recall->total.op, old, term), old));
    }
}

// The first tile that any lane has a term in.
static IrValue *find_first_tile(const Link *k, IrValue *lane)
{
    IrBuilder *b = k->b;
    IrValue *earliest = k->now;
    list_each (recall, &k->history->recalls)
        earliest = ir_binary(b, OP_MIN, earliest, lower_expr(k->l, recall->span.begin));
    for (int bits = 1; bits < k->lanes; bits *= 2)
        earliest = ir_binary(b, OP_MIN, earliest,
                             ir_shuffle(b, earliest, ir_binary_int(b, OP_XOR, lane, bits)));
    IrValue *skipped = ir_binary_int(b, OP_MAX, ir_sub(b, earliest, k->begin), 0);
    return ir_quotient(b, skipped, ir_index(b, k->lanes));
}

static void take_earlier_tiles(const Link *k, IrValue *own_tile, IrValue *lane)
{
    IrBuilder *b = k->b;
    const History *h = k->history;
    IrValue *tile = ir_begin_for(b, "tile", find_first_tile(k, lane), own_tile, ir_index(b, 1));
    tile->count = 1;
    IrValue *first = tile_start(k, tile), *always = ir_int(b, SCALAR_BOOL, true);
    Fetched **taps = fetch_piece(&(Fetcher){.l = k->l}, h->term_taps.items, h->term_taps.count,
                                 (Piece){&k->then, first, k->lanes, always});
    IrValue *elements = post_await(k->l, k->posts, post_place(k, ir_add(b, first, lane)),
                                   h->past->type.scalar, 1, always)
                            .items[0];
    for (int step = 0; step < k->lanes; step++)
        add_terms(k, ir_binary_int(b, OP_ADD, first, step),
                  ir_shuffle(b, elements, ir_index(b, step)), taps + step, (size_t)k->lanes);
    ir_end(b);
}

static IrValue *evaluate(const Link *k, const Expr *expr)
{
    for (int n = 0; n < k->totals.count; n++) {
        const Var *var = k->history->recalls.items[n].total.var;
        lower_bind(k->l, var, ir_convert(k->b, var->type.scalar, ir_get(k->b, k->totals.items[n])));
    }
    return lower_carefully(k->l, expr);
}

// At each step, one more lane's totals are complete.
static void take_own_tile(const Link *k, IrValue *first, Fetched ***taps)
{
    for (int step = 0; step < k->lanes - 1; step++)
        add_terms(k, ir_binary_int(k->b, OP_ADD, first, step),
                  ir_shuffle(k->b, evaluate(k, k->history->element), ir_index(k->b, step)),
                  taps[step], 1);
}

// These start before the wait for the tiles before, which is the chain's critical path.
static Fetched ***fetch_own_tile(const Link *k, IrValue *first)
{
    const Taps *taps = &k->history->term_taps;
    Fetched ***fetched = job_array(k->l->job, Fetched **, k->lanes);
    for (int step = 0; step < k->lanes - 1; step++) {
        IrValue *then = ir_binary_int(k->b, OP_ADD, first, step);
        fetched[step] =
            fetch_piece(&(Fetcher){.l = k->l}, taps->items, taps->count,
                        (Piece){&k->then, then, 1, ir_binary(k->b, OP_LT, then, k->now)});
    }
    fetch_and_bind(k->l, &k->history->own_taps, ir_int(k->b, SCALAR_BOOL, true));
    return fetched;
}

static void finish_tile(const Link *k, IrValue *exists)
{
    ir_begin_if(k->b, exists);
    post_value(k->b, k->posts, post_place(k, k->now), evaluate(k, k->history->element));
    list_each (store, &k->history->stores) {
        ir_begin_if(k->b, evaluate(k, (*store)->condition));
        store_value(k->l, (*store)->target, evaluate(k, (*store)->value));
        ir_end(k->b);
    }
    ir_end(k->b);
}

static void declare_totals(Link *k)
{
    list_each (recall, &k->history->recalls) {
        Scalar scalar = lower_total_scalar(k->l, recall->total.op, recall->total.var->type.scalar);
        IrValue *identity = ir_constant(k->b, scalar, value_identity(recall->total.op, scalar));
        list_push(k->l->job, &k->totals, ir_variable(k->b, "total", identity));
    }
}

void history_lower(Lowering *l, const void *settled)
{
    const HistoryPlan *plan = settled;
    const History *h = plan->history;
    IrBuilder *b = l->b;
    Link k = {l,
              b,
              h,
              plan->lanes,
              .then = {.loop.index = h->then},
              .begin = lower_expr(l, h->time.begin)};
    IrValue *trips = spread_trips(l, &(Spread){.loop = h->time});
    IrValue *tiles = ir_quotient_up(b, trips, ir_index(b, k.lanes));
    IrValue *sequences = spreads_count(l, plan->batch.items, plan->batch.count, 1);
    IrValue *words =
        ir_binary_int(b, OP_MUL, ir_mul(b, sequences, trips), post_words(h->past->type.scalar));
    IrValue *board = post_new_board(l, ir_binary_int(b, OP_ADD, words, 1));
    k.posts = ir_view(b, board, ir_index(b, sizeof(uint64_t)), TYPE(U64));

    lower_begin_launch(l, "history", ir_mul(b, sequences, tiles), (IrLaunch){.threads = k.lanes});
    IrValue *number = post_take_ticket(b, board, ir_binary_int(b, OP_GT, tiles, 1));
    IrValue *sequence = ir_residue(b, number, sequences), *tile = ir_quotient(b, number, sequences);
    spreads_bind(l, plan->batch.items, plan->batch.count, 1, sequence);
    k.first_post = ir_mul(b, sequence, trips);
    IrValue *lane = ir_thread_id(b), *first = tile_start(&k, tile), *time = ir_add(b, first, lane);
    IrValue *last = ir_add(b, k.begin, ir_binary_int(b, OP_SUB, trips, 1));
    k.now = ir_named(ir_binary(b, OP_MIN, time, last), h->time.index->name);
    lower_bind(l, h->time.index, k.now);

    declare_totals(&k);
    Fetched ***own_taps = fetch_own_tile(&k, first);
    take_earlier_tiles(&k, tile, lane);
    take_own_tile(&k, first, own_taps);
    finish_tile(&k, ir_binary(b, OP_LE, time, last));
    ir_end(b);
}
