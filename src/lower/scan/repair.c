// Puts right a sequence whose composed steps have strayed from the steps themselves.
//
// A parallel scan checks each run's last states, which come from the steps as written, against
// those that the next run started from. Where they differ, a power has overflowed, or a state has
// become infinite or NaN, or terms have cancelled, and all after that run is done again:
//
// 1. In parallel, on the guess that the states settle and stay, as those that are not finite do.
//    Each thread checks that its steps lead from the guess to the guess.
// 2. If one does not, in order.
//
// Both are one launch, since each costs two microseconds even when it has nothing to do.

#include "lower/scan/scan.h"

enum {
    GUESS_STEPS = 4, // infinities may change their signs in a cycle of this length
    ORDERED_STEPS = 8,
    THREADS = 256,
    BLOCKS_PER_PROCESSOR = 4,
};

IrValue *repair_magnitude(IrBuilder *b, IrValue *x)
{
    if (!scalar_is_complex(x->type.scalar))
        return ir_unary(b, OP_ABS, x);
    IrValue *re = repair_magnitude(b, ir_unary(b, OP_RE, x));
    return ir_binary(b, OP_MAX, re, repair_magnitude(b, ir_unary(b, OP_IM, x)));
}

IrValue *repair_agree(IrBuilder *b, IrValue *x, IrValue *y, IrValue *slack)
{
    if (scalar_is_complex(x->type.scalar)) {
        IrValue *re = repair_agree(b, ir_unary(b, OP_RE, x), ir_unary(b, OP_RE, y), slack);
        return both(b, re, repair_agree(b, ir_unary(b, OP_IM, x), ir_unary(b, OP_IM, y), slack));
    }
    IrValue *agree = ir_binary(b, OP_EQ, x, y);
    if (scalar_is_float(x->type.scalar) && !slack) {
        IrValue *one = ir_float(b, x->type.scalar, 1), *sign = ir_binary(b, OP_COPYSIGN, one, x);
        agree = both(b, agree, ir_binary(b, OP_EQ, sign, ir_binary(b, OP_COPYSIGN, one, y)));
    }
    if (scalar_is_float(x->type.scalar))
        agree =
            ir_binary(b, OP_OR, agree, both(b, ir_unary(b, OP_ISNAN, x), ir_unary(b, OP_ISNAN, y)));
    if (slack)
        agree = ir_binary(b, OP_OR, agree,
                          ir_binary(b, OP_LT, ir_unary(b, OP_ABS, ir_sub(b, x, y)), slack));
    return agree;
}

IrValue *repair_kept_place(const Board *board, IrValue *sequence, IrValue *tile, int state)
{
    IrBuilder *b = board->l->b;
    IrValue *place = ir_add(b, ir_mul(b, sequence, board->tiles), tile);
    return ir_binary_int(b, OP_ADD,
                         ir_binary_int(b, OP_MUL, place, board->plan->scan->states.count), state);
}

// Where a marked sequence was last right.
typedef struct {
    IrValue *steps;
    States states;
} Restart;

static Restart find_restart(const Board *board, IrValue *sequence)
{
    Lowering *l = board->l;
    IrBuilder *b = l->b;
    const PanelPlan *panel = &board->plan->panel;
    int side = panel->across->by[LEVEL_THREADS];
    IrValue *row = panel_bind_group(l, panel, ir_binary_int(b, OP_DIV, sequence, side));
    spread_bind(l, panel->across, ir_add(b, row, ir_binary_int(b, OP_MOD, sequence, side)));
    IrValue *mark = ir_convert(b, SCALAR_INDEX, ir_load(b, board->marks, sequence));
    IrValue *run = ir_binary_int(b, OP_MAX, ir_sub(b, ir_index(b, LAST_MARK), mark), 0);
    IrValue *tile = ir_binary_int(b, OP_DIV, run, panel->along->by[LEVEL_THREADS]);
    Restart restart = {.steps = ir_binary_int(b, OP_MUL, ir_binary_int(b, OP_ADD, run, 1),
                                              panel->along->by[LEVEL_RUN])};
    for (int n = 0; n < board->plan->scan->states.count; n++)
        restart.states.at[n] = ir_load(b, board->kept, repair_kept_place(board, sequence, tile, n));
    return restart;
}

static IrValue *bind_time(const Board *board, IrValue *steps, const Loop *loop)
{
    Lowering *l = board->l;
    const PanelPlan *panel = &board->plan->panel;
    spread_bind(l, panel->along, panel_index_after(l, panel, steps));
    return lower_expr(l, condition_of_loop(l->job, loop));
}

// Takes the steps from `begin` to `end`, `count` at a time, straight from and to global memory.
static States run_steps(const Board *board, States states, IrValue *begin, IrValue *end, int count)
{
    Lowering *l = board->l;
    IrBuilder *b = l->b;
    const Scan *scan = board->plan->scan;
    States variables = states_declare(b, scan, states);
    IrValue *first = ir_begin_for(b, "step", begin, end, ir_index(b, count));
    first->count = 1;
    Fetcher fetcher = {.l = l};
    Fetched **fetched[ORDERED_STEPS];
    for (int step = 0; step < count; step++) {
        IrValue *is_live = bind_time(board, ir_binary_int(b, OP_ADD, first, step), &scan->time);
        fetched[step] = fetch_piece(&fetcher, scan->taps.items, scan->taps.count,
                                    (Piece){.lanes = 1, .guard = is_live});
    }
    states = states_get(b, scan, variables);
    for (int step = 0; step < count; step++) {
        IrValue *steps = ir_binary_int(b, OP_ADD, first, step);
        for (int n = 0; n < scan->taps.count; n++)
            lower_bind(l, scan->taps.items[n].var, fetched_value(b, fetched[step][n]));
        scan_step(l, scan, &states, bind_time(board, steps, &scan->time));
        list_each (store, &scan->stores) {
            ir_begin_if(b, bind_time(board, steps, (*store)->loops.items));
            lower_step(l, *store);
            ir_end(b);
        }
    }
    states_set(b, scan, variables, states);
    ir_end(b);
    return states_get(b, scan, variables);
}

static IrValue *count_steps(const Board *board)
{
    const int *by = board->plan->panel.along->by;
    return ir_binary_int(board->l->b, OP_MUL, board->tiles, by[LEVEL_THREADS] * by[LEVEL_RUN]);
}

// What the states become in one run, were the taps to stay as they are at its start.
static States guess_states(const Board *board, const Restart *restart)
{
    Lowering *l = board->l;
    IrBuilder *b = l->b;
    const Scan *scan = board->plan->scan;
    IrValue *is_live = bind_time(board, restart->steps, &scan->time);
    fetch_and_bind(l, &scan->taps, is_live);
    States variables = states_declare(b, scan, restart->states);
    IrValue *run = ir_index(b, board->plan->panel.along->by[LEVEL_RUN]);
    ir_begin_for(b, "step", ir_index(b, 0), run, ir_index(b, 1))->count = 1;
    States states = states_get(b, scan, variables);
    scan_step(l, scan, &states, is_live);
    states_set(b, scan, variables, states);
    ir_end(b);
    return states_get(b, scan, variables);
}

// The first piece is a whole run from the true states, and the others start from the guess.
static void try_guess(const Board *board, IrValue *sequence, IrValue *first, IrValue *stride)
{
    IrBuilder *b = board->l->b;
    const Scan *scan = board->plan->scan;
    Restart restart = find_restart(board, sequence);
    States guess = guess_states(board, &restart), states;
    IrValue *settled =
        ir_binary_int(b, OP_ADD, restart.steps, board->plan->panel.along->by[LEVEL_RUN]);
    IrValue *end =
        ir_begin_for(b, "end", ir_add(b, settled, ir_binary_int(b, OP_MUL, first, GUESS_STEPS)),
                     ir_binary_int(b, OP_ADD, count_steps(board), 1),
                     ir_binary_int(b, OP_MUL, stride, GUESS_STEPS));
    end->count = 1;
    IrValue *is_first = ir_binary(b, OP_EQ, end, settled);
    for (int n = 0; n < scan->states.count; n++)
        states.at[n] = ir_select(b, is_first, restart.states.at[n], guess.at[n]);
    IrValue *begin =
        ir_select(b, is_first, restart.steps, ir_binary_int(b, OP_SUB, end, GUESS_STEPS));
    states = run_steps(board, states, begin, end, GUESS_STEPS);

    IrValue *holds = ir_int(b, SCALAR_BOOL, true);
    for (int n = 0; n < scan->states.count; n++)
        holds = both(b, holds, repair_agree(b, states.at[n], guess.at[n], NULL));
    ir_begin_if(b, both(b, bind_time(board, end, &scan->time), ir_unary(b, OP_NOT, holds)));
    ir_store(b, board->failures, sequence, ir_int(b, SCALAR_U64, 1));
    ir_end(b);
    ir_end(b);
}

static void begin_if_set(IrBuilder *b, IrValue *flags, IrValue *place)
{
    ir_begin_if(b, ir_binary_int(b, OP_NE, ir_load(b, flags, place), 0));
}

// The block that is the last to have tried its part of a sequence sees what all have stored.
static void finish_in_order(const Board *board, IrValue *sequence, IrValue *parts)
{
    IrBuilder *b = board->l->b;
    ir_barrier(b);
    ir_begin_if(b, ir_binary_int(b, OP_EQ, ir_thread_id(b), 0));
    ir_call(b, FENCE, VOID);
    IrValue *before = ir_atomic(b, OP_ADD, board->tried, sequence, ir_int(b, SCALAR_U64, 1));
    IrValue *tried = ir_binary_int(b, OP_ADD, ir_convert(b, SCALAR_INDEX, before), 1);
    ir_begin_if(b, ir_binary(b, OP_EQ, tried, parts));
    ir_call(b, FENCE, VOID);
    begin_if_set(b, board->failures, sequence);
    Restart restart = find_restart(board, sequence);
    run_steps(board, restart.states, restart.steps, count_steps(board), ORDERED_STEPS);
    for (int open = 0; open < 3; open++)
        ir_end(b);
}

void repair_launch(const Board *board)
{
    Lowering *l = board->l;
    IrBuilder *b = l->b;
    IrValue *blocks = ir_binary_int(b, OP_MUL, l->processors, BLOCKS_PER_PROCESSOR);
    IrValue *parts = ir_quotient_up(b, ir_binary_int(b, OP_MUL, blocks, 4),
                                    ir_binary_int(b, OP_MAX, board->sequences, 1));
    lower_begin_launch(l, "repair", blocks, (IrLaunch){.threads = THREADS});
    begin_if_set(b, board->alarm, ir_index(b, 0));
    IrValue *item = ir_begin_for(b, "item", ir_block_id(b), ir_mul(b, board->sequences, parts),
                                 ir_block_count(b));
    IrValue *sequence = ir_quotient(b, item, parts), *part = ir_residue(b, item, parts);
    begin_if_set(b, board->marks, sequence);
    try_guess(board, sequence, ir_add(b, ir_binary_int(b, OP_MUL, part, THREADS), ir_thread_id(b)),
              ir_binary_int(b, OP_MUL, parts, THREADS));
    finish_in_order(board, sequence, parts);
    for (int open = 0; open < 4; open++)
        ir_end(b);
}
