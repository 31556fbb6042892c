// The automatic loop schedule, for one cluster.
//
// Its batch is the loops that no dependence moves along, which can go anywhere. A step's run is its
// first stretch of other loops that are parallel where they stand. There are three shapes:
//
// - The batch alone is spread over blocks and threads, and each thread runs what is inside.
// - The batch is on blocks, and a block's threads share each run, with barriers between runs.
// - With little or no batch, the runs are spread too, and the loops outside them are the host's.
//
// Sizes enter only through a few thresholds, so one kernel has few schedules.

#include "lang/expr.h"
#include "schedule/loops/chooser.h"

enum {
    UNKNOWN_EXTENT = 256, // where the data decide it
    // Iterations that are worth a launch, and the batch that fills a device without one.
    GPU_LAUNCH_WORK = 1 << 13,
    CPU_LAUNCH_WORK = 1 << 16,
    GPU_FULL_BATCH = 32,
    CPU_FULL_BATCH = 4,
};

static bool is_open(const Level *level)
{
    return !level->mark && !level->is_space && !level->is_timed;
}

static bool is_in_batch(const Chooser *c, const Level *level)
{
    return is_open(level) && names_have(&c->batch, level_name(level));
}

double chooser_extent(const Chooser *c, const Step *step, const NestAxis *axis)
{
    if (axis->extent)
        return (double)axis->extent;
    Map values = {0};
    const Kernel *kernel = c->survey->kernel;
    list_each (size, &kernel->sizes)
        map_put(c->job, &values, *size, map_get(&c->setting->sizes, *size));
    list_each (parameter, &kernel->parameters)
        if (parameter->scalar)
            map_put(c->job, &values, parameter->scalar,
                    map_get(&c->setting->sizes, parameter->scalar));
    list_each (it, &step->fors) {
        const Loop *loop = &(*it)->loop;
        Value begin = {.i = 0}, end = {.i = UNKNOWN_EXTENT};
        if (!expr_evaluate(loop->begin, &values, &begin) ||
            !expr_evaluate(loop->end, &values, &end))
            begin.i = 0, end.i = UNKNOWN_EXTENT;
        if (loop->index == axis->source)
            return end.i > begin.i ? ((double)end.i - (double)begin.i) / (double)axis->weight : 1;
        map_put(c->job, &values, loop->index,
                job_make(c->job, Value, .i = begin.i / 2 + end.i / 2));
    }
    return UNKNOWN_EXTENT;
}

double chooser_iterations(const Chooser *c, const Step *step, LevelMask levels)
{
    double count = 1;
    for (int at = 0; at < step->levels.count; at++)
        count *= levels & level_bit(at) ? chooser_extent(c, step, step->levels.items[at].axis) : 1;
    return count;
}

LevelMask chooser_batch(const Chooser *c, const Step *step)
{
    LevelMask batch = 0;
    for (int at = 0; at < step->levels.count; at++)
        batch |= is_in_batch(c, &step->levels.items[at]) ? level_bit(at) : 0;
    return batch;
}

LevelMask chooser_run(const Chooser *c, const Step *step)
{
    LevelMask run = 0;
    bool has_ended = false;
    for (int at = 0; at < step->levels.count; at++) {
        const Level *level = &step->levels.items[at];
        if (level->mark == MARK_BLOCKS)
            run = 0, has_ended = false;
        else if (is_in_batch(c, level) || has_ended)
            continue;
        else if (is_open(level) && !map_get(&c->cluster->carriers, level->axis) &&
                 !map_get(&c->vetoed, level->axis))
            run |= level_bit(at);
        else
            has_ended = run;
    }
    return run;
}

// A directive speaks of every loop of a name in its nest, so a run may hold all of them or none.
static bool veto_once(Chooser *c)
{
    Map outside = {0};
    bool has_vetoed = false;
    for (int pass = 0; pass < 2; pass++) {
        list_each (step, &c->cluster->steps) {
            LevelMask run = chooser_run(c, *step);
            for (int at = 0; at < (*step)->levels.count; at++) {
                const Level *level = &(*step)->levels.items[at];
                const char *key = job_format(c->job, "%s %s", (*step)->nest, level_name(level));
                if (!pass && !(run & level_bit(at))) {
                    names_add(c->job, &outside, key);
                } else if (pass && run & level_bit(at) && names_have(&outside, key)) {
                    map_put(c->job, &c->vetoed, level->axis, level);
                    has_vetoed = true;
                }
            }
        }
    }
    return has_vetoed;
}

// Whether a loop may be in a batch that is to stay where it is.
static bool leads(const Chooser *c, const Step *step, int at)
{
    for (int outer = 0; outer < at; outer++)
        if (!is_in_batch(c, &step->levels.items[outer]) || step->levels.items[outer].is_scope)
            return false;
    return !at || !step->levels.items[at].axis->is_inner;
}

static void find_batch(Chooser *c, bool may_move)
{
    c->batch = c->vetoed = (Map){0};
    for (int i = 0; !c->has_blocks && i < c->cluster->main->levels.count; i++) {
        const char *name = level_name(&c->cluster->main->levels.items[i]);
        bool is_movable = !names_have(&c->cluster->pinned, name);
        list_each (step, &c->cluster->steps) {
            int at = step_level_named(*step, name);
            if (at < 0)
                continue;
            const Level *level = &(*step)->levels.items[at];
            is_movable &= is_open(level) &&
                          (leads(c, *step, at) || (may_move && !(*step)->ragged_loops)) &&
                          !step_is_ragged_along(*step, level->axis);
        }
        if (is_movable)
            names_add(c->job, &c->batch, name);
    }
    while (veto_once(c))
        continue;
}

typedef LIST(Piece) Pieces;

static bool goes_before(const Piece *a, const Piece *b)
{
    return a->slot != b->slot ? a->slot < b->slot : a->rank < b->rank;
}

// A step's loops once they are tiled, in the order that they then have.
static Pieces pieces_of(const Chooser *c, const Step *step)
{
    Pieces pieces = {0};
    LevelMask run = chooser_run(c, step),
              spread = chooser_batch(c, step) | (c->spreads_runs ? run : 0);
    for (int at = 0; at < step->levels.count; at++) {
        const Level *level = &step->levels.items[at];
        const char *name = level->axis->source ? level_name(level) : NULL;
        const Cut *cut = spread & level_bit(at) ? cut_find(c, name) : NULL;
        for (int i = 0; cut && i < cut->piece_count; i++)
            list_push(c->job, &pieces, cut->pieces[i]);
        if (cut)
            continue;
        bool is_hosted = c->spreads_runs && map_get(&c->hosted, level->axis);
        Piece piece = {name, is_hosted ? SLOT_HOST : SLOT_REST, .rank = at};
        const Piece *element = name ? map_get_bytes(&c->element_marks, name, strlen(name)) : NULL;
        if (c->shares_runs && run & level_bit(at))
            piece.mark = MARK_THREADS;
        else if (element && level->is_space && !level->mark)
            piece.mark = element->mark;
        list_push(c->job, &pieces, piece);
    }
    return pieces;
}

static Pieces sorted(Job *job, const Pieces *pieces)
{
    Pieces result = {0};
    list_each (piece, pieces) {
        list_push(job, &result, *piece);
        int at = result.count - 1;
        for (; at && goes_before(piece, &result.items[at - 1]); at--)
            result.items[at] = result.items[at - 1];
        result.items[at] = *piece;
    }
    return result;
}

static int place_in(const Pieces *pieces, const char *name)
{
    for (int i = 0; name && i < pieces->count; i++)
        if (same_name(pieces->items[i].name, name))
            return i;
    return -1;
}

// Adds one step's order to a nest's. False if they disagree.
static bool merge_order(Job *job, Pieces *all, const Pieces *wanted)
{
    int next = 0;
    list_each (piece, wanted) {
        int at = place_in(all, piece->name);
        if (!piece->name)
            continue;
        if (at >= 0 && at < next)
            return false;
        if (at < 0) {
            while (next < all->count && all->items[next].slot < piece->slot)
                next++;
            list_push(job, all, *piece);
            memmove(all->items + next + 1, all->items + next,
                    (size_t)(all->count - 1 - next) * sizeof *piece);
            all->items[at = next] = *piece;
        }
        next = at + 1;
    }
    return true;
}

static void add_list(Job *job, Directives *out, DirectiveKind kind, Name nest, const Names *loops)
{
    if (loops->count)
        list_push(job, out, (Directive){.kind = kind, .nest = nest, .loops = *loops});
}

static void add_tiles(const Chooser *c, Name nest, const Pieces *all, Directives *out)
{
    list_each (cut, &c->cuts) {
        if (cut->piece_count == 1 || place_in(all, cut->pieces[1].name) < 0)
            continue;
        Directive tile = {
            .kind = DIRECTIVE_TILE, .nest = nest, .subject.text = cut->pieces[0].name};
        for (int i = 1; i < cut->piece_count; i++) {
            list_push(c->job, &tile.factors, cut->pieces[i].extent);
            list_push(c->job, &tile.loops, (Name){.text = cut->pieces[i].name});
        }
        list_push(c->job, out, tile);
    }
}

static void add_marks(Job *job, Name nest, const Pieces *all, Directives *out)
{
    static const DirectiveKind kinds[] = {[MARK_UNROLL] = DIRECTIVE_UNROLL,
                                          [MARK_VECTOR] = DIRECTIVE_VECTOR,
                                          [MARK_THREADS] = DIRECTIVE_THREADS,
                                          [MARK_BLOCKS] = DIRECTIVE_BLOCKS};
    for (Mark mark = MARK_BLOCKS; mark > MARK_NONE; mark--) {
        Names loops = {0};
        list_each (piece, all)
            if (piece->mark == mark)
                list_push(job, &loops, (Name){.text = piece->name});
        add_list(job, out, kinds[mark], nest, &loops);
    }
}

// False if no one `order` can put all of the nest's steps right.
static bool write_nest(const Chooser *c, Name nest, Directives *out)
{
    Pieces all = {0};
    Map moved = {0};
    bool agrees = true;
    list_each (step, &c->cluster->steps) {
        if (!same_name((*step)->nest, nest.text))
            continue;
        Pieces now = pieces_of(c, *step), wanted = sorted(c->job, &now);
        for (int i = 0; i < now.count; i++) {
            const Piece *piece = &wanted.items[i];
            if (piece->name != now.items[i].name && (agrees &= piece->name != NULL))
                names_add(c->job, &moved, piece->name);
        }
        if (merge_order(c->job, &all, &wanted))
            continue;
        agrees = false;
        list_each (piece, &wanted)
            if (piece->name && place_in(&all, piece->name) < 0)
                list_push(c->job, &all, *piece);
    }
    add_tiles(c, nest, &all, out);
    Names order = {0};
    for (int i = 0; moved.entries && i < all.count; i++)
        if (!c->is_shaped || names_have(&moved, all.items[i].name))
            list_push(c->job, &order, (Name){.text = all.items[i].name});
    add_list(c->job, out, DIRECTIVE_ORDER, nest, &order);
    add_marks(c->job, nest, &all, out);
    return agrees || !moved.entries;
}

static bool write_cluster(const Chooser *c, Directives *chosen)
{
    int count = chosen->count;
    list_each (nest, &c->cluster->nests) {
        if (!write_nest(c, *nest, chosen)) {
            chosen->count = count;
            return false;
        }
    }
    return true;
}

// Plain `space` loops become threads if all are parallel. Otherwise they are unrolled into
// registers if they are few and have no loop inside.
static void choose_elements(Chooser *c)
{
    bool are_threads = c->is_gpu && !c->has_threads, are_innermost = true;
    Pieces elements = {0};
    list_each (step, &c->cluster->steps) {
        bool has_element = false;
        list_each (level, &(*step)->levels) {
            are_threads &= !(has_element && level->mark == MARK_BLOCKS);
            are_innermost &= !has_element || level->is_space || level->mark == MARK_UNROLL ||
                             level->mark == MARK_VECTOR;
            if (!level->is_space || level->is_timed)
                continue;
            has_element = true;
            are_threads &= !level->mark && !map_get(&c->cluster->carriers, level->axis);
            int at = place_in(&elements, level_name(level));
            if (at < 0)
                list_push(c->job, &elements,
                          (Piece){level_name(level), .extent = level->axis->extent});
            else if (elements.items[at].extent != level->axis->extent)
                elements.items[at].extent = 0;
        }
    }
    int64_t registers = BLOCK_THREADS;
    for (int i = elements.count - 1; i >= 0; i--) {
        Piece *element = &elements.items[i];
        bool is_few = are_innermost && element->extent && (registers /= element->extent);
        element->mark = are_threads ? MARK_THREADS : is_few ? MARK_UNROLL : MARK_NONE;
        map_put_bytes(c->job, &c->element_marks, element->name, strlen(element->name), element);
        c->has_threads |= are_threads;
    }
}

static void read_directives(Chooser *c)
{
    list_each (step, &c->cluster->steps) {
        for (int at = 0; at < (*step)->levels.count; at++) {
            const Level *level = &(*step)->levels.items[at];
            c->has_blocks |= level->mark == MARK_BLOCKS;
            c->has_threads |= level->mark == MARK_THREADS || (level->is_timed && c->is_gpu);
            c->has_stages |= level->is_staged;
            c->is_shaped |= level->is_space || level->is_scope || level->is_timed;
        }
        c->is_shaped |= (*step)->is_reordered;
    }
    // What the user does to the loops of a reduction leaves the others free.
    list_each (step, &c->cluster->steps)
        list_each (level, &(*step)->levels)
            c->is_shaped |= (level->mark || level->axis->is_inner) &&
                            !map_get(&c->cluster->carriers, level->axis);
}

// The steps that share such a loop must all have it outermost, also those with no run of their own.
static void find_hosted(Chooser *c)
{
    list_each (step, &c->cluster->steps)
        for (int at = 0; chooser_run(c, *step) >> at; at++)
            map_put(c->job, &c->hosted, (*step)->levels.items[at].axis, *step);
}

static void choose_shape(Chooser *c)
{
    const Step *main = c->cluster->main;
    LevelMask run = c->has_threads ? 0 : chooser_run(c, main);
    double batch = chooser_iterations(c, main, chooser_batch(c, main)),
           work = chooser_iterations(c, main, run);
    c->spreads_runs = run && !c->has_blocks && !c->has_stages && !c->cluster->is_ragged &&
                      batch < (c->is_gpu ? GPU_FULL_BATCH : CPU_FULL_BATCH) &&
                      work >= (c->is_gpu ? GPU_LAUNCH_WORK : CPU_LAUNCH_WORK);
    c->shares_runs =
        c->is_gpu && !c->has_threads && !c->spreads_runs &&
        (!chooser_batch(c, main) || (run && (work >= MIN_SHARED_RUN || c->has_stages)));
    if (c->shares_runs || c->has_threads) {
        cut_levels(c, main, chooser_batch(c, main));
        return;
    }
    find_hosted(c);
    cut_step(c, main);
    list_each (step, &c->cluster->steps)
        cut_step(c, *step);
}

void choose_directives(Job *job, const Survey *survey, const Cluster *cluster,
                       const Setting *setting, Directives *chosen)
{
    Chooser c = {.job = job,
                 .survey = survey,
                 .cluster = cluster,
                 .setting = setting,
                 .is_gpu = setting->target->max_block_threads > 1};
    read_directives(&c);
    choose_elements(&c);
    find_batch(&c, !c.is_shaped);
    choose_shape(&c);
    if (write_cluster(&c, chosen))
        return;

    // Every loop stays where it is.
    c.is_shaped = true;
    c.cuts.count = 0;
    c.spreads_runs = false;
    c.shares_runs = c.is_gpu && !c.has_threads;
    find_batch(&c, false);
    cut_levels(&c, cluster->main, chooser_batch(&c, cluster->main));
    list_each (cut, &c.cuts)
        cut->pieces[0].rank = 0;
    write_cluster(&c, chosen);
}
