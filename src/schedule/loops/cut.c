// Cuts the loops that the automatic schedule spreads into tiles: of threads on a GPU, and of
// vectors and stretches on a CPU.

#include <math.h>

#include "base/power.h"
#include "lang/expr.h"
#include "schedule/loops/chooser.h"

enum {
    TINY = 4,
    UNROLLED_TRIPS = 16,     // that a compiler writes out by itself
    RECURRENCE_THREADS = 64, // few, because such batches are short and each thread runs long
    WIDE_ACCESS_WORK = 1 << 18,
    CPU_BLOCK_ELEMENTS = 1 << 14,
    CPU_VECTOR_BYTES = 128, // two to four registers, so that independent sums hide latency
    CPU_TILE_ROWS = 4,
    CPU_SUMS = 8, // vectors of them, which keep two units of latency 4 busy
    CPU_FEW_TILES = 16,
};

// What accesses make of one written index.
typedef struct {
    const Setting *setting;
    const Var *index;
    const Expr *along; // the last access whose memory runs along it
    int count;
    bool is_narrow; // one of those may not start where a wide access can
} Reach;

static bool note_access(const Expr *node, void *data)
{
    Reach *reach = data;
    if (node->kind != EXPR_ACCESS || node->tensor->role == TENSOR_RECURRENCE)
        return true;
    Layout layout = setting_layout(reach->setting, node->tensor);
    int unit = layout.unit_dimension;
    if (unit >= 0 && expr_uses_var(node->args.items[unit], reach->index)) {
        reach->along = node;
        reach->count++;
        reach->is_narrow |= node->args.items[unit]->var != reach->index ||
                            layout.align_bytes <= type_bytes(node->type);
    }
    return true;
}

static Reach reach_of(const Chooser *c, const Expr *expr, const NestAxis *axis)
{
    Reach reach = {.setting = c->setting, .index = axis->source};
    expr_walk(expr, note_access, &reach);
    return reach;
}

// How much memory traffic runs along an axis. Deeper steps run more often, and writes cost more.
static double contiguity(const Chooser *c, const NestAxis *axis)
{
    double score = 0;
    list_each (it, &c->cluster->steps) {
        const Step *step = *it;
        if (step_level_of(step, axis) >= 0)
            score += (double)level_bit(step->levels.count) *
                     (reach_of(c, step->stmt->value, axis).count +
                      1.5 * reach_of(c, step->stmt->target, axis).count);
    }
    return score;
}

Cut *cut_find(const Chooser *c, const char *name)
{
    list_each (cut, &c->cuts)
        if (same_name(level_name(cut->level), name))
            return cut;
    return NULL;
}

int cut_levels(Chooser *c, const Step *step, LevelMask levels)
{
    int first = c->cuts.count, best = -1;
    double best_score = 0;
    for (int at = 0; at < step->levels.count; at++) {
        const Level *level = &step->levels.items[at];
        if (!(levels & level_bit(at)) || cut_find(c, level_name(level)))
            continue;
        double score = c->is_shaped ? 0 : contiguity(c, level->axis);
        if (score >= best_score)
            best = c->cuts.count, best_score = score;
        Piece whole = {level_name(level), SLOT_BLOCKS, MARK_BLOCKS, 0, 0};
        list_push(c->job, &c->cuts, (Cut){level, chooser_extent(c, step, level->axis), {whole}, 1});
    }
    for (int i = best; i >= 0 && i + 1 < c->cuts.count; i++) {
        Cut moved = c->cuts.items[i];
        c->cuts.items[i] = c->cuts.items[i + 1];
        c->cuts.items[i + 1] = moved;
    }
    for (int i = first; i < c->cuts.count; i++)
        c->cuts.items[i].pieces[0].rank = i;
    return first;
}

// "jj" and "jjj" for "j", where those are free.
static const char *piece_name(const Chooser *c, const char *loop, int piece)
{
    const char *name = job_format(c->job, "%s%s%s", loop, loop, piece > 1 ? loop : "");
    if (loop[1] || names_have(&c->survey->loop_names, name))
        name = job_format(c->job, "%s_%s", loop, piece > 1 ? "lane" : "in");
    while (names_have(&c->survey->loop_names, name))
        name = job_format(c->job, "%s_", name);
    return name;
}

static void add_piece(const Chooser *c, Cut *cut, int64_t extent, Slot slot, Mark mark)
{
    const char *name = piece_name(c, cut->pieces[0].name, cut->piece_count);
    cut->pieces[cut->piece_count++] = (Piece){name, slot, mark, extent, cut->pieces[0].rank};
}

static void keep_whole(Cut *cut, Mark mark)
{
    cut->pieces[0].slot = SLOT_TILE;
    cut->pieces[0].mark = mark;
}

static int element_bytes(const Step *step)
{
    return type_bytes(step->stmt->value->type);
}

static bool is_fixed(const Chooser *c, const Step *step, const NestAxis *axis)
{
    list_each (it, &step->fors)
        if ((*it)->loop.index == axis->source &&
            setting_fixed_trips(c->job, c->setting, &(*it)->loop))
            return true;
    return axis->extent;
}

static bool are_unrolled(const Chooser *c, const Step *step, LevelMask levels)
{
    for (int at = 0; at < step->levels.count; at++)
        if (levels & level_bit(at) && !is_fixed(c, step, step->levels.items[at].axis))
            return false;
    return chooser_iterations(c, step, levels) <= UNROLLED_TRIPS;
}

static bool moves_bounds(const Step *step, const Var *index)
{
    list_each (it, &step->fors)
        if (expr_uses_var((*it)->loop.begin, index) || expr_uses_var((*it)->loop.end, index))
            return true;
    return false;
}

static bool is_free(const Chooser *c)
{
    return !c->is_shaped && !c->cluster->is_ragged;
}

static bool allows_wide_access(const Chooser *c, const Expr *access)
{
    return setting_layout(c->setting, access->tensor).align_bytes > type_bytes(access->type);
}

// One thread takes all of a loop such as that over a point's three coordinates, unless it is a
// vector. Returns the levels that it does that to.
static LevelMask keep_tiny_loops(Chooser *c, const Step *step)
{
    LevelMask kept = 0;
    double lanes = (double)c->setting->target->access_bytes / element_bytes(step), trips = 1;
    bool is_vector =
        allows_wide_access(c, step->stmt->target) && list_last(&c->cuts).extent >= lanes;
    for (Cut *cut = c->cuts.items; cut <= &list_last(&c->cuts) - is_vector; cut++) {
        const NestAxis *axis = cut->level->axis;
        if (!is_fixed(c, step, axis) || trips * cut->extent > TINY)
            continue;
        trips *= cut->extent;
        int at = step_level_of(step, axis);
        kept |= level_bit(at);
        cut->pieces[0] = (Piece){cut->pieces[0].name, SLOT_REST, .rank = at};
    }
    return kept;
}

// What a thread takes of the contiguous loop, so that it has enough loads in flight.
typedef struct {
    int count;
    bool is_vector; // otherwise neighbouring threads take neighbouring elements
} Share;

static Share share_for_gpu(const Chooser *c, const Step *step, const Cut *cut, LevelMask inner,
                           double work)
{
    const Target *target = c->setting->target;
    if (target->has_vector_warps || work < WIDE_ACCESS_WORK)
        return (Share){1, false};
    int lanes = target->access_bytes / element_bytes(step) ?: 1;
    bool is_wide = allows_wide_access(c, step->stmt->target);
    if (!inner && cut->extent >= lanes * target->warp_lanes)
        return (Share){lanes, is_wide};
    if (inner && is_free(c) && are_unrolled(c, step, inner) &&
        cut->extent >= 4 * target->warp_lanes)
        return (Share){chooser_iterations(c, step, inner) <= 3 * TINY ? 2 : 1, false};
    Reach reads = reach_of(c, step->stmt->value, cut->level->axis);
    if (reads.is_narrow || cut->extent < lanes)
        return (Share){1, false};
    if (!inner)
        return (Share){is_wide ? lanes : 1, true};
    bool has_vectors = step->is_fold && !c->is_shaped && reads.along &&
                       work >= 2 * WIDE_ACCESS_WORK && !moves_bounds(step, reads.index);
    return (Share){!has_vectors ? 1 : lanes < TINY ? lanes : TINY, true};
}

// Fills a block with threads from the contiguous loop outward.
static void cut_for_gpu(Chooser *c, const Step *step, int first, LevelMask spread, LevelMask inner)
{
    if (is_free(c) && !c->spreads_runs && first == 0 &&
        chooser_iterations(c, step, spread) >= WIDE_ACCESS_WORK) {
        LevelMask kept = keep_tiny_loops(c, step);
        spread &= ~kept;
        inner |= kept;
    }
    bool runs_long = inner && !step->is_fold && !are_unrolled(c, step, inner);
    int left = target_threads(c->setting->target, runs_long ? RECURRENCE_THREADS : BLOCK_THREADS);
    int warp = c->setting->target->warp_lanes;
    while (c->cuts.items[first].pieces[0].slot == SLOT_REST)
        first++;
    bool is_innermost = true;
    for (int i = c->cuts.count - 1; i >= first && left > 1; i--) {
        Cut *cut = &c->cuts.items[i];
        if (cut->pieces[0].slot == SLOT_REST)
            continue;
        Share share = is_innermost
                          ? share_for_gpu(c, step, cut, inner, chooser_iterations(c, step, spread))
                          : (Share){1, false};
        is_innermost = false;
        int64_t fixed = cut->level->axis->extent;
        if (fixed && fixed <= left && share.count == 1) {
            keep_whole(cut, MARK_THREADS);
            left /= (int)fixed;
            continue;
        }
        // A square tile lets a reduction's threads share what they read.
        double places = cut->extent / share.count;
        bool is_narrow = places < 4 * warp || (step->is_fold && i > first && cut[-1].extent > TINY);
        int fewest = share.count > 1 ? 1 : TINY;
        int threads =
            i == first || !is_narrow ? left : power_within((int64_t)ceil(places), fewest, warp);
        threads = threads < left ? threads : left;
        if (share.count > 1 && !share.is_vector)
            add_piece(c, cut, share.count, SLOT_LAST, MARK_UNROLL);
        add_piece(c, cut, threads, SLOT_TILE, MARK_THREADS);
        if (share.count > 1 && share.is_vector)
            add_piece(c, cut, share.count, SLOT_LAST, MARK_VECTOR);
        left /= threads;
    }
}

// Gives each block a stretch of elements that is long enough to be worth handing to a core.
static void cut_elements_for_cpu(Chooser *c, int first)
{
    int64_t left = CPU_BLOCK_ELEMENTS;
    for (int i = c->cuts.count - 1; i >= first && left > 1; i--) {
        Cut *cut = &c->cuts.items[i];
        int64_t class = TINY;
        while (class <= left && (double)class < cut->extent)
            class *= 16;
        if (i == first || class > left) {
            add_piece(c, cut, left, SLOT_TILE, MARK_NONE);
            return;
        }
        keep_whole(cut, MARK_NONE);
        left /= class;
    }
}

// Members with little work take turns in one block, which finds its place only once.
static void join_blocks_for_cpu(Chooser *c, int first, double work)
{
    for (Cut *cut = &list_last(&c->cuts); cut > c->cuts.items + first; cut--) {
        if ((work *= cut->extent) > CPU_BLOCK_ELEMENTS ||
            cut->pieces[0].rank != cut - c->cuts.items)
            return;
        keep_whole(cut, MARK_NONE);
    }
}

// Short rows fill no vector, and functions repay the gathering of one across them.
static bool repays_gathering(const Chooser *c, const Step *step, LevelMask inner)
{
    bool calls = false;
    list_each (it, &c->cluster->steps)
        calls |= (*it)->is_fold && expr_calls_function((*it)->stmt->value);
    return calls && chooser_iterations(c, step, inner) < MIN_SHARED_RUN;
}

// Moves a stretch of the contiguous loop innermost, where the C compiler vectorises it. A reduction
// also gets a few rows that share each vector that is read.
static void cut_vectors_for_cpu(Chooser *c, const Step *step, int first, LevelMask inner)
{
    Cut *columns = &list_last(&c->cuts);
    const Expr *read = reach_of(c, step->stmt->value, columns->level->axis).along;
    int lanes = CPU_VECTOR_BYTES / element_bytes(step);
    if (!(read || repays_gathering(c, step, inner)) || lanes < 2 ||
        columns->extent < MIN_SHARED_RUN || c->cluster->is_ragged || c->is_shaped ||
        moves_bounds(step, columns->level->axis->source))
        return;
    add_piece(c, columns, lanes, SLOT_LAST, MARK_VECTOR);
    if (!read)
        return;
    Piece *vector = &columns->pieces[columns->piece_count - 1];
    for (Cut *rows = columns - 1; step->is_fold && rows >= c->cuts.items + first; rows--) {
        if (rows->extent >= CPU_TILE_ROWS && !expr_uses_var(read, rows->level->axis->source)) {
            add_piece(c, rows, CPU_TILE_ROWS, SLOT_LAST, MARK_UNROLL);
            // Neighbouring blocks then read the same vectors, which stay in the cache.
            rows->pieces[0].rank = columns->pieces[0].rank + 1;
            return;
        }
    }
    // Without those, a long loop finds its independent sums in more vectors.
    int most = CPU_SUMS * c->setting->target->access_bytes / element_bytes(step);
    while (step->is_fold && vector->extent < most &&
           (double)vector->extent * CPU_FEW_TILES <= columns->extent)
        vector->extent *= 2;
}

void cut_step(Chooser *c, const Step *step)
{
    LevelMask run = c->spreads_runs ? chooser_run(c, step) : 0,
              spread = chooser_batch(c, step) | run;
    bool has_tile = false;
    for (int at = 0; at < step->levels.count; at++) {
        const Cut *cut =
            spread & level_bit(at) ? cut_find(c, level_name(&step->levels.items[at])) : NULL;
        has_tile |= cut && (cut->piece_count > 1 || cut->pieces[0].slot == SLOT_TILE);
    }
    int first = cut_levels(c, step, spread);
    if (first == c->cuts.count || has_tile)
        return;
    // The levels outside a run are the host's.
    LevelMask outside = run ? (run & -run) - 1 : 0;
    LevelMask inner = (level_bit(step->levels.count) - 1) & ~(spread | outside);
    if (c->is_gpu) {
        cut_for_gpu(c, step, first, spread, inner);
        return;
    }
    // The C compiler writes a few constant trips out, and vectorises the loop around them.
    if (!inner || (is_free(c) && are_unrolled(c, step, inner))) {
        cut_elements_for_cpu(c, first);
        return;
    }
    cut_vectors_for_cpu(c, step, first, inner);
    if (is_free(c))
        join_blocks_for_cpu(c, first, chooser_iterations(c, step, inner));
}
