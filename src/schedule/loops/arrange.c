// Applies the directives to each step's levels: tiles and orders as they are written, then
// space-time maps, then the marks. Whether the result is legal is for the tree to show.

#include <inttypes.h>
#include <stdlib.h>

#include "lang/spelling.h"
#include "schedule/loops/draft.h"

enum {
    MAX_TILE = 1 << 30, // iterations of the written loop
    MAX_MAP_FACTOR = 1 << 16,
    MAX_UNROLLED = 1024,
    MAX_ELEMENTS_IN_REGISTERS = 256,
};

typedef struct {
    Draft *draft;
    Job *job;
    Map axes; // by a description, so that steps under the same directives share them
} Arranger;

static const char *const mark_words[] = {[MARK_UNROLL] = "unroll",
                                         [MARK_VECTOR] = "vector",
                                         [MARK_THREADS] = "threads",
                                         [MARK_BLOCKS] = "blocks"};

static _Noreturn void fail_unknown(Job *job, Name name, const char *id, const char *what,
                                   const Spelling *spelling, const char *advice)
{
    diag_error(job, name.loc, id, "there is no %s '%s' here", what, name.text);
    diag_help(job, "%s", spelling_advice(job, spelling, advice));
    job_abandon(job, STATUS_BAD_SPEC);
}

static void check_nest(const Arranger *a, const Directive *directive)
{
    Spelling spelling = {.wanted = directive->nest.text};
    list_each (step, &a->draft->steps) {
        if (directive_applies(directive, *step))
            return;
        spelling_offer(&spelling, (*step)->nest);
    }
    if (directive->nest.text)
        fail_unknown(a->job, directive->nest, "unknown-nest", "nest that defines", &spelling,
                     "name an output or a recurrence variable");
}

static void check_loop(const Arranger *a, const Directive *directive, Name loop)
{
    Spelling spelling = {.wanted = loop.text};
    list_each (step, &a->draft->steps) {
        if (!directive_applies(directive, *step))
            continue;
        if (step_level_named(*step, loop.text) >= 0)
            return;
        list_each (level, &(*step)->levels)
            spelling_offer(&spelling, level_name(level));
    }
    fail_unknown(a->job, loop, "unknown-loop", "loop", &spelling,
                 "'explain' shows the loops; a tile's come after its 'tile', and a space-time map "
                 "uses up those in its sums");
}

static void check_distinct(Job *job, const Names *names)
{
    Map seen = {0};
    list_each (name, names) {
        if (map_get_bytes(&seen, name->text, strlen(name->text)))
            diag_fail(job, name->loc, "repeated-loop", "loop '%s' is named twice", name->text);
        map_put_bytes(job, &seen, name->text, strlen(name->text), name);
    }
}

static const NestAxis *intern(Arranger *a, const char *key, NestAxis axis, Name name)
{
    const NestAxis *known = map_get_bytes(&a->axes, key, strlen(key));
    if (known)
        return known;
    axis.var = job_make(a->job, Var, .kind = VAR_INDEX, .name = name.text, .loc = name.loc,
                        .type = TYPE(INDEX));
    known = job_copy(a->job, &axis, sizeof axis);
    map_put_bytes(a->job, &a->axes, key, strlen(key), known);
    return known;
}

// Replaces `count` levels from `at` on.
static void splice(Job *job, Step *step, int at, int count, const Levels *levels, Loc loc)
{
    if (step->levels.count - count + levels->count >= MAX_LEVELS)
        diag_fail(job, loc, "too-many-loops", "this nests more than %d loops", MAX_LEVELS - 1);
    Levels spliced = {0};
    for (int i = 0; i <= step->levels.count; i++) {
        for (int j = 0; i == at && j < levels->count; j++)
            list_push(job, &spliced, levels->items[j]);
        if (i < step->levels.count && (i < at || i >= at + count))
            list_push(job, &spliced, step->levels.items[i]);
    }
    step->levels = spliced;
}

static int64_t floor_quotient(int64_t x, int64_t y)
{
    return x / y - (x % y < 0);
}

static int64_t tile_size(Job *job, const Directive *tile, int64_t weight)
{
    int64_t size = 1;
    list_each (factor, &tile->factors) {
        if (*factor < 1)
            diag_fail(job, tile->loc, "bad-tile", "a tile's size must be at least 1, not %" PRId64,
                      *factor);
        if (*factor > MAX_TILE / (size * weight))
            diag_fail(job, tile->loc, "bad-tile", "a tile may span at most %d iterations",
                      MAX_TILE);
        size *= *factor;
    }
    return size;
}

static void tile_step(Arranger *a, Step *step, const Directive *tile, int at)
{
    Job *job = a->job;
    const NestAxis *whole = step->levels.items[at].axis;
    int64_t size = tile_size(job, tile, whole->weight);
    Text key = text_new(job);
    text_printf(&key, "%p", (const void *)whole);
    for (int i = 0; i < tile->loops.count; i++) {
        Name name = tile->loops.items[i];
        if (step_level_named(step, name.text) >= 0)
            diag_fail(job, name.loc, "repeated-loop", "there is a loop '%s' already", name.text);
        text_printf(&key, " %" PRId64 " %zu%s", tile->factors.items[i], strlen(name.text),
                    name.text);
    }

    AxisRule rule = {.axis = whole};
    Levels pieces = {0};
    NestAxis piece = *whole;
    piece.first = floor_quotient(whole->first, size);
    if (whole->extent)
        piece.extent = floor_quotient(whole->first + whole->extent - 1, size) - piece.first + 1;
    for (int i = 0; i <= tile->loops.count; i++) {
        if (i) {
            piece = (NestAxis){.source = whole->source, .is_inner = true};
            piece.extent = tile->factors.items[i - 1];
            size /= piece.extent;
        }
        piece.weight = whole->weight * size;
        const NestAxis *axis = intern(a, job_format(job, "%d %s", i, key.chars), piece,
                                      i ? tile->loops.items[i - 1] : tile->subject);
        list_push(job, &rule.sum, (AxisTerm){size, axis});
        list_push(job, &pieces, (Level){.axis = axis});
    }
    list_push(job, &step->rules, rule);
    splice(job, step, at, 1, &pieces, tile->loc);
}

static void apply_tile(Arranger *a, const Directive *tile)
{
    check_loop(a, tile, tile->subject);
    check_distinct(a->job, &tile->loops);
    if (tile->loops.count != tile->factors.count)
        diag_fail(a->job, tile->loc, "bad-tile", "each size needs a name: there are %d and %d",
                  tile->factors.count, tile->loops.count);
    list_each (step, &a->draft->steps) {
        int at = step_level_named(*step, tile->subject.text);
        if (!directive_applies(tile, *step) || at < 0)
            continue;
        tile_step(a, *step, tile, at);
        if ((*step)->shaped_at.offset == (*step)->stmt->loc.offset)
            (*step)->shaped_at = tile->loc;
    }
}

// The loops that it names change places among themselves.
static void order_step(Job *job, Step *step, const Directive *order)
{
    Levels named = {0};
    LevelMask places = 0;
    list_each (name, &order->loops) {
        int at = step_level_named(step, name->text);
        if (at >= 0) {
            list_push(job, &named, step->levels.items[at]);
            places |= level_bit(at);
        }
    }
    step->is_reordered |= named.count > 1;
    for (int at = 0, next = 0; next < named.count; at++) {
        if (!(places & level_bit(at)))
            continue;
        if (step->levels.items[at].axis != named.items[next].axis && order->loc.source)
            step->shaped_at = order->loc;
        step->levels.items[at] = named.items[next++];
    }
}

static void apply_order(Arranger *a, const Directive *order)
{
    check_distinct(a->job, &order->loops);
    list_each (name, &order->loops)
        check_loop(a, order, *name);
    list_each (step, &a->draft->steps)
        if (directive_applies(order, *step))
            order_step(a->job, *step, order);
}

static AxisSum resolve_sum(Job *job, const Step *step, const LoopSum *written)
{
    AxisSum sum = {0};
    for (int at = 0; at < step->levels.count; at++) {
        int64_t factor = 0;
        list_each (term, written) {
            if (term->factor > MAX_MAP_FACTOR || term->factor < -MAX_MAP_FACTOR)
                diag_fail(job, term->loop.loc, "bad-map", "a factor may be at most %d",
                          MAX_MAP_FACTOR);
            factor += step_level_named(step, term->loop.text) == at ? term->factor : 0;
        }
        if (factor)
            list_push(job, &sum, (AxisTerm){factor, step->levels.items[at].axis});
    }
    return sum;
}

// A row that is just a loop keeps that loop's axis and name, unless another row has taken it.
static const NestAxis *row_axis(Arranger *a, Step *step, const AxisSum *sum, const Levels *rows,
                                Name name)
{
    bool is_plain = sum->count == 1 && sum->items[0].factor == 1;
    list_each (row, rows)
        is_plain = is_plain && row->axis != sum->items[0].axis;
    if (is_plain)
        return sum->items[0].axis;
    NestAxis row = {.sum = *sum, .extent = 1};
    Text key = text_new(a->job);
    text_printf(&key, "row %d", rows->count);
    list_each (term, sum) {
        const NestAxis *axis = term->axis;
        int64_t reach = term->factor * (axis->extent - 1);
        text_printf(&key, " %" PRId64 " %p", term->factor, (const void *)axis);
        row.first += term->factor * axis->first + (reach < 0 ? reach : 0);
        row.extent = row.extent && axis->extent ? row.extent + llabs(reach) : 0;
    }
    if (row.extent > MAX_TILE || llabs(row.first) > MAX_TILE)
        row.extent = 0;
    const NestAxis *axis = intern(a, key.chars, row, name);
    list_push(a->job, &step->rules, (AxisRule){axis, *sum});
    return axis;
}

static LevelMask levels_in(const Step *step, const LoopSums *sums, bool *has_all)
{
    LevelMask found = 0;
    list_each (sum, sums) {
        list_each (term, sum) {
            int at = step_level_named(step, term->loop.text);
            *has_all &= at >= 0;
            found |= at >= 0 ? level_bit(at) : 0;
        }
    }
    return found;
}

// The rows, time first, take the place of the innermost loop that they use up.
static bool map_step(Arranger *a, Step *step, const Directive *map)
{
    Job *job = a->job;
    bool has_all = true;
    LevelMask used = levels_in(step, &map->space, &has_all) | levels_in(step, &map->time, &has_all);
    if (!has_all)
        return false;
    Levels rows = {0};
    for (int i = 0; i < map->time.count + map->space.count; i++) {
        bool is_space = i >= map->time.count;
        AxisSum sum = resolve_sum(
            job, step, is_space ? &map->space.items[i - map->time.count] : &map->time.items[i]);
        const NestAxis *axis =
            row_axis(a, step, &sum, &rows, (Name){is_space ? "space" : "time", map->loc});
        list_push(job, &rows,
                  (Level){.axis = axis, .loc = map->loc, .is_space = is_space, .is_timed = true});
    }
    for (int at = step->levels.count - 1; at >= 0; at--) {
        if (!(used & level_bit(at)))
            continue;
        if (step->levels.items[at].is_timed)
            diag_fail(job, map->loc, "bad-map", "loop '%s' is in another space-time map",
                      level_name(&step->levels.items[at]));
        splice(job, step, at, 1, &rows, map->loc);
        rows.count = 0;
    }
    step->shaped_at = map->loc;
    return true;
}

static void check_sums(const Arranger *a, const Directive *directive, const LoopSums *sums)
{
    list_each (sum, sums)
        list_each (term, sum)
            check_loop(a, directive, term->loop);
}

static void apply_space(Arranger *a, const Directive *space)
{
    check_sums(a, space, &space->space);
    check_sums(a, space, &space->time);
    list_each (sum, &space->space)
        if (!space->time.count && (sum->count != 1 || sum->items[0].factor != 1))
            diag_fail(a->job, space->loc, "bad-map",
                      "a sum in 'space' needs a 'time' clause, as in 'space i - j time i + j'");
    bool is_used = !space->time.count;
    list_each (it, &a->draft->steps) {
        Step *step = *it;
        if (!directive_applies(space, step))
            continue;
        if (space->time.count) {
            is_used |= map_step(a, step, space);
            continue;
        }
        LevelMask elements = levels_in(step, &space->space, &(bool){true});
        for (int at = 0; at < step->levels.count; at++)
            step->levels.items[at].is_space |= (elements & level_bit(at)) != 0;
    }
    if (!is_used)
        diag_fail(a->job, space->loc, "bad-map", "no equation lies inside all of these loops");
}

static void mark_level(Job *job, Level *level, Mark mark, Loc loc)
{
    if (level->mark && level->mark != mark)
        diag_fail(job, loc, "conflicting-directives", "loop '%s' is under '%s' already",
                  level_name(level), mark_words[level->mark]);
    int64_t extent = level->axis->extent;
    if (mark < MARK_THREADS && (!extent || extent > MAX_UNROLLED)) {
        diag_error(job, loc, "needs-constant-extent",
                   "'%s' needs a loop with constant bounds and at most %d iterations, and '%s' is "
                   "not one",
                   mark_words[mark], MAX_UNROLLED, level_name(level));
        diag_help(job, "tile it, and name the inner loop");
        job_abandon(job, STATUS_BAD_SPEC);
    }
    level->mark = mark;
    level->loc = loc;
}

static void apply_mark(Arranger *a, const Directive *directive, Mark mark)
{
    list_each (name, &directive->loops) {
        check_loop(a, directive, *name);
        list_each (step, &a->draft->steps) {
            int at = step_level_named(*step, name->text);
            if (at >= 0 && directive_applies(directive, *step))
                mark_level(a->job, &(*step)->levels.items[at], mark, name->loc);
        }
    }
}

static void note_scopes(Arranger *a, const Directive *stream)
{
    list_each (stage, &stream->stages) {
        list_each (name, &stage->out)
            check_loop(a, stream, *name);
        if (!stage->scope.text)
            continue;
        check_loop(a, stream, stage->scope);
        list_each (step, &a->draft->steps) {
            int at = step_level_named(*step, stage->scope.text);
            if (at >= 0 && directive_applies(stream, *step)) {
                (*step)->levels.items[at].is_scope = true;
                (*step)->levels.items[at].is_staged |= stage->kind == STAGE_SRAM;
            }
        }
    }
}

static void apply(Arranger *a, const Directive *directive)
{
    switch (directive->kind) {
    case DIRECTIVE_TILE: apply_tile(a, directive); break;
    case DIRECTIVE_ORDER: apply_order(a, directive); break;
    case DIRECTIVE_SPACE: apply_space(a, directive); break;
    case DIRECTIVE_UNROLL: apply_mark(a, directive, MARK_UNROLL); break;
    case DIRECTIVE_VECTOR: apply_mark(a, directive, MARK_VECTOR); break;
    case DIRECTIVE_BLOCKS: apply_mark(a, directive, MARK_BLOCKS); break;
    case DIRECTIVE_THREADS: apply_mark(a, directive, MARK_THREADS); break;
    default: note_scopes(a, directive); break;
    }
}

static int phase_of(DirectiveKind kind)
{
    return kind == DIRECTIVE_TILE || kind == DIRECTIVE_ORDER ? 0 : kind == DIRECTIVE_SPACE ? 1 : 2;
}

// The innermost level with this mark, or -1.
static int last_marked(const Step *step, Mark mark)
{
    int at = step->levels.count - 1;
    while (at >= 0 && step->levels.items[at].mark != mark)
        at--;
    return at;
}

// The elements of a timed array are a block's threads where it has some to spare, and otherwise
// registers if they are few.
static void suit_target(Job *job, Step *step, const Target *target)
{
    bool has_threads = target->max_block_threads > 1;
    bool are_threads_free = has_threads && last_marked(step, MARK_THREADS) < 0;
    bool are_cores_free = !has_threads && last_marked(step, MARK_BLOCKS) < 0;
    int64_t registers = MAX_ELEMENTS_IN_REGISTERS;
    for (int at = step->levels.count - 1; at >= 0; at--) {
        Level *level = &step->levels.items[at];
        int64_t extent = level->axis->extent;
        if (level->mark == MARK_THREADS && are_cores_free) {
            level->mark = MARK_BLOCKS;
        } else if (level->is_timed && level->is_space && !level->mark) {
            if (are_threads_free && at > last_marked(step, MARK_BLOCKS))
                level->mark = MARK_THREADS;
            else if (extent && (registers /= extent))
                level->mark = MARK_UNROLL;
        }
    }
    for (int at = 0; at < last_marked(step, MARK_BLOCKS); at++)
        if (step->levels.items[at].mark == MARK_THREADS)
            diag_fail(job, step->levels.items[at].loc, "threads-outside-blocks",
                      "loop '%s' is on threads, so no loop inside it can be on blocks",
                      level_name(&step->levels.items[at]));
}

// How far in the levels with this mark must go: to the last of them, and for threads, which load
// an sram stage together, past its scope.
static int gathering_point(const Step *step, Mark mark)
{
    int point = last_marked(step, mark);
    for (int at = point + 1; point >= 0 && mark == MARK_THREADS && at < step->levels.count; at++)
        point = step->levels.items[at].is_staged ? at : point;
    return point;
}

// Moves parallel levels inward until those of one mark are neighbours, which is always legal. A
// loop that is passed in one step is passed in all, so that they still share it.
static void gather(Arranger *a, Mark mark)
{
    Map passed = {0};
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        list_each (step, &a->draft->steps) {
            Level *levels = (*step)->levels.items;
            for (int at = (*step)->levels.count - 2; at >= 0; at--) {
                const NestAxis *pair[] = {levels[at].axis, levels[at + 1].axis};
                if (levels[at].mark != mark || levels[at + 1].mark == mark ||
                    (at >= gathering_point(*step, mark) &&
                     !map_get_bytes(&passed, pair, sizeof pair)))
                    continue;
                map_put_bytes(a->job, &passed, pair, sizeof pair, a);
                Level outer = levels[at];
                levels[at] = levels[at + 1];
                levels[at + 1] = outer;
                has_moved = true;
            }
        }
    }
}

void draft_arrange(Draft *draft)
{
    Arranger a = {.draft = draft, .job = draft->job};
    list_each (directive, draft->directives)
        check_nest(&a, directive);
    for (int phase = 0; phase < 3; phase++)
        list_each (directive, draft->directives)
            if (phase_of(directive->kind) == phase)
                apply(&a, directive);
    if (!draft->target)
        return;
    list_each (step, &draft->steps)
        suit_target(draft->job, *step, draft->target);
    gather(&a, MARK_BLOCKS);
    gather(&a, MARK_THREADS);
}
