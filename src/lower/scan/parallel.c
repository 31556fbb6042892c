// Lowers a linear scan in parallel along time, in one pass over memory.
//
// Each thread works out the map of its run, the block composes those, and posts its tile's. A band
// is as many tiles as a block has threads along time. Each thread of a block then takes one of the
// band's maps up to its own, and the same composition gives the tile's first states from the
// band's, which the last tile of the band before has posted. So the order of all arithmetic is
// fixed, whenever the blocks run. With its first states, each thread takes its steps as written.

#include <float.h>

#include "lower/post.h"
#include "lower/scan/affine.h"

// A run's last states may differ from the next run's first by this share of the largest that it
// met: far above what rounding does, and far below what an overflow or a cancellation does.
static const double F32_SLACK = 0x1p-12, F64_SLACK = 0x1p-32;

typedef struct {
    Board board;
    Lowering *l;
    IrBuilder *b;
    const Scan *scan;
    Algebra algebra;
    int run, depth, side;
    IrValue *maps, *bands; // posts, by sequence and then by tile or band
    IrValue *tickets;
    int map_words, state_words;

    Panel *panel;
    IrValue *groups, *number, *group, *tile, *sequence;
    IrValue *seams, *earliest; // in shared memory: see predict and report
} Scanner;

// Neighbouring threads' posts are neighbours.
static IrValue *post_place(const Scanner *s, IrValue *count, IrValue *number, int words)
{
    IrBuilder *b = s->b;
    IrValue *row = ir_add(b, ir_mul(b, s->group, count), number);
    return ir_binary_int(b, OP_MUL,
                         ir_add(b, ir_binary_int(b, OP_MUL, row, s->side), s->panel->side), words);
}

static void post(const Scanner *s, IrValue *posts, IrValue *place, Entries entries, IrValue *when)
{
    int words = post_words(s->scan->linear->scalar);
    ir_begin_if(s->b, when);
    for (int n = 0; n < entries.count; n++)
        post_value(s->b, posts, ir_binary_int(s->b, OP_ADD, place, n * words), *entries.at[n]);
    ir_end(s->b);
}

// A thread that does not wait gets zeros.
static void await(const Scanner *s, IrValue *posts, IrValue *place, Entries entries, IrValue *when)
{
    IrValues values = post_await(s->l, posts, place, s->scan->linear->scalar, entries.count, when);
    for (int n = 0; n < entries.count; n++)
        *entries.at[n] = values.items[n];
}

static IrValue *is_at_depth(const Scanner *s, int depth)
{
    return ir_binary_int(s->b, OP_EQ, s->panel->depth, depth);
}

// The constant of a run's map is what its steps make of the least states.
static Affine map_of_run(const Scanner *s)
{
    const Algebra *a = &s->algebra;
    States states = states_of(s->b, s->scan, a->linear->least);
    Affine map;
    for (int step = 0; step < s->run; step++) {
        scan_step(s->l, s->scan, &states, panel_bind(s->panel, 0, step));
        if (step == 0) {
            map = affine_of_step(a);
        } else if (!a->linear->is_invariant) {
            Affine later = affine_of_step(a);
            map = affine_compose(a, &later, &map);
        }
    }
    if (a->linear->is_invariant) {
        int power = 1;
        for (; power < a->count; power *= 2)
            map = affine_compose(a, &map, &map);
        affine_settle(a, &map);
        map = affine_square(a, &map, __builtin_ctz((unsigned)(s->run / power)));
    }
    for (int n = 0; n < a->count; n++)
        map.at[n][a->count] = ir_convert(s->b, a->linear->scalar, states.at[n]);
    affine_settle(a, &map);
    return map;
}

// The map's constant becomes what it makes of `states`, where there are any.
static void apply(const Scanner *s, Affine *map, const Affine *states, IrValue *has_states)
{
    int count = s->algebra.count;
    Affine after = affine_compose(&s->algebra, map, states);
    for (int n = 0; n < count; n++)
        map->at[n][count] = ir_select(s->b, has_states, after.at[n][count], map->at[n][count]);
}

// Shared memory for a sequence's states in `rows` rows.
static IrValue *shared_states(const Scanner *s, const char *name, Scalar scalar, int rows)
{
    int64_t count = (int64_t)rows * s->side * s->algebra.count;
    return ir_named(ir_alloc(s->b, SPACE_SHARED, type_of(scalar, 1), count, 16), name);
}

static IrValue *state_place(const Scanner *s, IrValue *shared, IrValue *row, int state)
{
    IrBuilder *b = s->b;
    IrValue *place = ir_add(b, ir_binary_int(b, OP_MUL, row, s->side), s->panel->side);
    return ir_binary_int(b, OP_ADD, place, state * (shared->count / s->algebra.count));
}

static void share_states(const Scanner *s, IrValue *shared, IrValue *row, const Affine *states,
                         IrValue *when)
{
    IrBuilder *b = s->b;
    guard_begin(b, when);
    for (int n = 0; n < s->algebra.count; n++)
        ir_store(b, shared, state_place(s, shared, row, n),
                 ir_convert(b, shared->type.scalar, states->at[n][s->algebra.count]));
    guard_end(b, when);
}

// Leaves the tile's first states in row 0 of `ends`, and the next tile's in row 1.
static void look_back(const Scanner *s, const Affine *own, Affine *prefix, IrValue *ends)
{
    IrBuilder *b = s->b;
    const Algebra *a = &s->algebra;
    IrValue *depth = s->panel->depth, *tiles = s->board.tiles;
    IrValue *bands = ir_quotient_up(b, tiles, ir_index(b, s->depth));
    IrValue *band = ir_binary_int(b, OP_DIV, s->tile, s->depth);
    IrValue *place = ir_binary_int(b, OP_MOD, s->tile, s->depth);
    bool posts_matrix = !a->linear->is_invariant;
    post(s, s->maps, post_place(s, tiles, s->tile, s->map_words),
         affine_entries(a, prefix, posts_matrix), is_at_depth(s, s->depth - 1));

    ir_barrier(b); // No thread spins on a post of its own block's that is yet to be made.

    Affine map = {0}, start = {0};
    if (!posts_matrix)
        map = affine_square(a, own, __builtin_ctz((unsigned)s->depth));
    affine_settle(a, &map);
    IrValue *other = ir_add(b, ir_binary_int(b, OP_MUL, band, s->depth), depth);
    await(s, s->maps, post_place(s, tiles, other, s->map_words),
          affine_entries(a, &map, posts_matrix), ir_binary(b, OP_LE, depth, place));
    affine_scan(a, s->panel, &map);

    // Bands wait for each other in a chain, so as little as possible follows this wait.
    IrValue *is_own = ir_binary(b, OP_EQ, depth, place);
    IrValue *is_before = ir_binary(b, OP_EQ, ir_binary_int(b, OP_ADD, depth, 1), place);
    IrValue *has_start =
        both(b, ir_binary(b, OP_OR, is_own, is_before), ir_binary_int(b, OP_GT, band, 0));
    await(s, s->bands, post_place(s, bands, band, s->state_words), affine_entries(a, &start, false),
          has_start);
    apply(s, &map, &start, has_start);
    IrValue *next = ir_binary_int(b, OP_ADD, band, 1);
    post(s, s->bands, post_place(s, bands, next, s->state_words), affine_entries(a, &map, false),
         both(b, both(b, is_own, is_at_depth(s, s->depth - 1)), ir_binary(b, OP_LT, next, bands)));
    IrValue *first = ir_index(b, 0);
    share_states(s, ends, first, &start, both(b, is_own, is_at_depth(s, 0)));
    share_states(s, ends, first, &map, is_before);
    share_states(s, ends, ir_index(b, 1), &map, is_own);
}

// Returns shared memory with each run's first states, and after them the next tile's.
static IrValue *predict(const Scanner *s)
{
    IrBuilder *b = s->b;
    const Algebra *a = &s->algebra;
    Affine own = map_of_run(s), prefix = own;
    affine_scan(a, s->panel, &prefix);

    IrValue *ends = shared_states(s, "ends", a->linear->scalar, 2);
    IrValue *is_one_of_many = ir_binary_int(b, OP_GT, s->board.tiles, 1);
    ir_begin_if(b, is_one_of_many);
    look_back(s, &own, &prefix, ends);
    ir_barrier(b);
    ir_end(b);

    Affine first = {0}, next = {0};
    for (int n = 0; n < a->count; n++) {
        first.at[n][a->count] = ir_load(b, ends, state_place(s, ends, ir_index(b, 0), n));
        next.at[n][a->count] = ir_load(b, ends, state_place(s, ends, ir_index(b, 1), n));
    }
    apply(s, &prefix, &first, ir_binary_int(b, OP_GT, s->tile, 0));
    IrValue *seams =
        shared_states(s, "seams", s->scan->states.items[0].var->type.scalar, s->depth + 1);
    IrValue *row = ir_binary_int(b, OP_ADD, s->panel->depth, 1);
    share_states(s, seams, row, &prefix, ir_int(b, SCALAR_BOOL, true));
    share_states(s, seams, row, &next, is_at_depth(s, s->depth - 1));
    share_states(s, seams, ir_index(b, 0), &first, is_at_depth(s, 0));
    ir_barrier(b);
    return seams;
}

static States load_seam(const Scanner *s, int runs_on)
{
    States states = {0};
    IrValue *row = ir_binary_int(s->b, OP_ADD, s->panel->depth, runs_on);
    for (int n = 0; n < s->algebra.count; n++)
        states.at[n] = ir_load(s->b, s->seams, state_place(s, s->seams, row, n));
    return states;
}

// The largest magnitude that each signal has had, which its states share.
static void grow_scales(const Scanner *s, const States *states, States *scales)
{
    for (int n = 0; s->scan->linear->rounds && n < s->algebra.count; n++) {
        IrValue *size = repair_magnitude(s->b, states->at[n]);
        bool is_delay = n && s->scan->states.items[n].source == s->scan->states.items[n - 1].var;
        if (is_delay)
            scales->at[n] = scales->at[n - 1];
        else
            scales->at[n] = scales->at[n] ? ir_binary(s->b, OP_MAX, scales->at[n], size) : size;
    }
}

static IrValue *has_strayed(const Scanner *s, const States *found, const States *predicted,
                            const States *scales)
{
    IrBuilder *b = s->b;
    IrValue *agrees = ir_int(b, SCALAR_BOOL, true);
    for (int n = 0; n < s->algebra.count; n++) {
        IrValue *slack = scales->at[n];
        if (slack) {
            Scalar scalar = slack->type.scalar;
            bool is_single = scalar == SCALAR_F32;
            slack = ir_mul(b, slack, ir_float(b, scalar, is_single ? F32_SLACK : F64_SLACK));
            slack = ir_add(b, slack, ir_float(b, scalar, is_single ? FLT_MIN : DBL_MIN));
        }
        agrees = both(b, agrees, repair_agree(b, found->at[n], predicted->at[n], slack));
    }
    return both(b, panel_has_point(s->panel, s->run), ir_unary(b, OP_NOT, agrees));
}

// The first run of the tile that has strayed leaves its true states, and its mark.
static void report(const Scanner *s, IrValue *strayed, const States *states)
{
    IrBuilder *b = s->b;
    const Board *board = &s->board;
    IrValue *depth = ir_convert(b, SCALAR_U32, s->panel->depth);
    ir_begin_if(b, strayed);
    ir_begin_if(b, ir_binary(b, OP_EQ, ir_load(b, s->earliest, s->panel->side), depth));
    for (int n = 0; n < s->algebra.count; n++)
        ir_store(b, board->kept, repair_kept_place(board, s->sequence, s->tile, n), states->at[n]);
    IrValue *run = ir_add(b, ir_binary_int(b, OP_MUL, s->tile, s->depth), s->panel->depth);
    ir_atomic(b, OP_MAX, board->marks, s->sequence,
              ir_convert(b, SCALAR_U64, ir_sub(b, ir_index(b, LAST_MARK), run)));
    ir_store(b, board->alarm, ir_index(b, 0), ir_int(b, SCALAR_U64, 1));
    ir_end(b);
    ir_end(b);
}

// A block has no loads in flight while it waits for others. With the tiles of later blocks on their
// way to the cache, the memory stays busy all the same.
static void prefetch_later_tile(const Scanner *s)
{
    IrBuilder *b = s->b;
    if (!s->board.plan->blocks_ahead)
        return;
    IrValue *later = ir_binary_int(b, OP_ADD, s->number, s->board.plan->blocks_ahead);
    IrValue *tile = ir_quotient(b, later, s->groups);
    panel_prefetch(s->panel, ir_residue(b, later, s->groups), tile,
                   ir_binary(b, OP_LT, tile, s->board.tiles));
}

static void load_tile(Panel *p, void *data)
{
    panel_fetch(p);
    prefetch_later_tile(data);
    panel_land(p);
}

static void take_steps(Panel *p, void *data)
{
    const Scanner *s = data;
    IrBuilder *b = s->b;
    panel_read(p);
    States states = load_seam(s, 0), scales = {0};
    grow_scales(s, &states, &scales);
    for (int step = 0; step < s->run; step++) {
        scan_step(s->l, s->scan, &states, panel_bind(p, 0, step));
        panel_put(p, 0, step);
        grow_scales(s, &states, &scales);
    }
    panel_keep(p);
    States predicted = load_seam(s, 1);
    IrValue *strayed =
        s->scan->linear->is_always_true ? NULL : has_strayed(s, &states, &predicted, &scales);
    if (strayed) {
        ir_begin_if(b, strayed);
        ir_atomic(b, OP_MIN, s->earliest, p->side, ir_convert(b, SCALAR_U32, p->depth));
        ir_end(b);
    }
    panel_flush(p);
    if (strayed)
        report(s, strayed, &states);
}

static void run_tile(Scanner *s)
{
    IrBuilder *b = s->b;
    Panel *p = s->panel;
    panel_seek(p, s->tile);
    panel_by_cases(p, load_tile, s);
    panel_read(p);
    s->earliest = ir_named(ir_alloc(b, SPACE_SHARED, TYPE(U32), s->side, 0), "earliest");
    ir_begin_if(b, is_at_depth(s, 0));
    ir_store(b, s->earliest, p->side, ir_int(b, SCALAR_U32, s->depth));
    ir_end(b);
    s->seams = predict(s);
    panel_by_cases(p, take_steps, s);
}

// All that must start as zeros lies in one workspace.
static void lay_out_board(Scanner *s)
{
    IrBuilder *b = s->b;
    Board *board = &s->board;
    IrValue *is_one_of_many = ir_binary_int(b, OP_GT, board->tiles, 1);
    IrValue *posters = ir_select(b, is_one_of_many, board->sequences, ir_index(b, 0));
    IrValue *bands = ir_quotient_up(b, board->tiles, ir_index(b, s->depth));
    IrValue **parts[] = {&s->maps,      &s->bands,     &board->marks, &board->failures,
                         &board->tried, &board->alarm, &s->tickets};
    IrValue *sizes[] = {ir_mul(b, posters, ir_binary_int(b, OP_MUL, board->tiles, s->map_words)),
                        ir_mul(b, posters, ir_binary_int(b, OP_MUL, bands, s->state_words)),
                        board->sequences,
                        board->sequences,
                        board->sequences,
                        ir_index(b, 1),
                        ir_index(b, 1)};
    IrValue *count = ir_index(b, 0), *starts[COUNT_OF(parts)];
    for (size_t n = 0; n < COUNT_OF(parts); n++) {
        starts[n] = count;
        count = ir_add(b, count, sizes[n]);
    }
    IrValue *words = post_new_board(s->l, count);
    for (size_t n = 0; n < COUNT_OF(parts); n++)
        *parts[n] = ir_view(b, words, ir_binary_int(b, OP_MUL, starts[n], 8), TYPE(U64));
    IrValue *tiles = ir_mul(b, board->sequences, board->tiles);
    if (!s->scan->linear->is_always_true)
        board->kept = ir_workspace(b, "kept", s->scan->states.items[0].var->type,
                                   ir_binary_int(b, OP_MUL, tiles, s->algebra.count));
}

void scan_launch_parallel(Lowering *l, const ScanPlan *plan)
{
    IrBuilder *b = l->b;
    const PanelPlan *panel = &plan->panel;
    const Linear *linear = plan->scan->linear;
    int count = plan->scan->states.count, words = post_words(linear->scalar);
    Scanner s = {.l = l,
                 .b = b,
                 .scan = plan->scan,
                 .algebra = {l, linear, count},
                 .run = panel->along->by[LEVEL_RUN],
                 .depth = panel->along->by[LEVEL_THREADS],
                 .side = panel->across->by[LEVEL_THREADS],
                 .map_words = words * (count + (linear->is_invariant ? 0 : linear->entry_count)),
                 .state_words = words * count};
    IrValue *groups = s.groups = panel_count_groups(l, panel);
    s.board = (Board){.l = l,
                      .plan = plan,
                      .tiles = panel_count_tiles(l, panel),
                      .sequences = ir_binary_int(b, OP_MUL, groups, s.side)};
    lay_out_board(&s);

    lower_begin_launch(
        l, "scan", ir_mul(b, groups, s.board.tiles),
        (IrLaunch){.threads = panel_threads(panel), .min_resident = plan->min_resident});
    s.number = post_take_ticket(b, s.tickets, ir_binary_int(b, OP_GT, s.board.tiles, 1));
    s.group = ir_residue(b, s.number, groups);
    s.tile = ir_quotient(b, s.number, groups);
    s.panel = panel_new(l, panel, s.group);
    s.sequence = ir_add(b, ir_binary_int(b, OP_MUL, s.group, s.side), s.panel->side);
    run_tile(&s);
    ir_end(b);
    if (!linear->is_always_true)
        repair_launch(&s.board);
}
