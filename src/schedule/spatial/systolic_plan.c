// Reads a contraction's systolic design from directives, and writes what they leave out:
//
//     tile i by 32, 10 as ii, iii                     slots; rows
//     tile j by 32, 8 as jj, jjj                      slots; columns
//     tile k by 32, 16 as kk, kkk                     what a feeder holds; lanes
//     order i, j, k, kk, ii, jj, iii, jjj, kkk
//     space iii, jjj
//     vector kkk
//     A >> dram.out(kkk) >> fifo(256) >> sram.scope(k).out(kkk, iii) >> fifo(256)
//     fifo(1024) >> reg.scope(iii).out(jjj) >> fifo(256) >> dram.out(jjj) >> C

#include "schedule/mapping.h"
#include "schedule/spatial/systolic.h"
#include "schedule/spatial/wishes.h"

// Far more than any fabric holds, and low enough that no count overflows.
static const double MAX_TILE_POINTS = 0x1p40;

typedef struct {
    Wishes wishes;
    Job *job;
    const Contraction *contraction;
    Tiling tiling;
    const Directive *order;
    bool has_space;
} Reader;

const void *systolic_match(Job *job, const Part *part)
{
    (void)job;
    const Contraction *contraction = part->contraction;
    return contraction && contraction->loops.count <= MAX_SYSTOLIC_LOOPS ? contraction : NULL;
}

static const char *level_name(const Reader *r, LevelId id)
{
    return id.level ? r->tiling.tiles[id.loop].names[id.level - 1]
                    : r->contraction->loops.items[id.loop].index->name;
}

// `loop` is -1 if there is none.
static LevelId look_up(const Reader *r, const char *name)
{
    for (LevelId id = {0}; id.loop < r->contraction->loops.count; id.loop++)
        for (id.level = 0; id.level <= r->tiling.tiles[id.loop].count; id.level++)
            if (level_name(r, id) && strcmp(level_name(r, id), name) == 0)
                return id;
    return (LevelId){.loop = -1};
}

static LevelId find_level(const Reader *r, Name name)
{
    LevelId id = look_up(r, name.text);
    if (id.loop < 0)
        diag_fail(r->job, name.loc, "unknown-loop", "the contraction has no loop '%s'", name.text);
    return id;
}

static LoopRole role_of(const Reader *r, LevelId id)
{
    return r->contraction->loops.items[id.loop].role;
}

static void read_tile(Reader *r, const Directive *tile)
{
    LevelId id = find_level(r, tile->subject);
    wish_check_tile(r->job, tile, MAX_TILE_FACTORS);
    int level_count = tile->factors.count;
    double points = 1;
    for (int loop = 0; loop < r->contraction->loops.count; loop++)
        level_count += 1 + r->tiling.tiles[loop].count;
    if (id.level || r->tiling.tiles[id.loop].count || level_count > MAX_LEVELS)
        diag_fail(
            r->job, tile->loc, "bad-tile",
            "a loop takes one tile, which may have several factors, and a nest has at most %d "
            "levels",
            MAX_LEVELS);
    for (int n = 0; n < tile->factors.count; n++) {
        Name name = tile->loops.items[n];
        if (look_up(r, name.text).loop >= 0)
            diag_fail(r->job, name.loc, "duplicate-loop", "there is a loop '%s' already",
                      name.text);
        r->tiling.tiles[id.loop].factors[n] = tile->factors.items[n];
        r->tiling.tiles[id.loop].names[n] = name.text;
        r->tiling.tiles[id.loop].count++;
    }
    for (int loop = 0; loop < r->contraction->loops.count; loop++)
        for (int n = 0; n < r->tiling.tiles[loop].count; n++)
            points *= (double)r->tiling.tiles[loop].factors[n];
    if (points > MAX_TILE_POINTS)
        diag_fail(r->job, tile->loc, "does-not-fit", "these tiles are too large for any FPGA");
}

static void unroll(Reader *r, Name name)
{
    LevelId id = find_level(r, name);
    LoopRole role = role_of(r, id);
    LevelId *axis = &r->tiling.axes[role == ROLE_DEPTH ? GRID_LANES : role == ROLE_SECOND];
    if (role == ROLE_BATCH ||
        (axis->loop >= 0 && (axis->loop != id.loop || axis->level != id.level)))
        diag_fail(r->job, name.loc, "bad-space",
                  "'%s' cannot be unrolled: an array has one loop that only the first operand "
                  "follows, one that only the second does, and one of the reduction",
                  name.text);
    *axis = id;
}

static void read_placement(Reader *r, const Directive *directive)
{
    if (directive->kind == DIRECTIVE_ORDER)
        r->order = directive;
    else if (directive->kind == DIRECTIVE_VECTOR || directive->kind == DIRECTIVE_UNROLL)
        list_each (name, &directive->loops)
            unroll(r, *name);
    list_each (sum, &directive->space) {
        if (sum->count > 1 || sum->items[0].factor != 1)
            diag_fail(r->job, directive->loc, "bad-space", "on an FPGA, 'space' takes plain loops");
        unroll(r, sum->items[0].loop);
        r->has_space = true;
    }
}

// An axis that is left open takes the innermost level of the last loop that is tiled for it. With
// an order, lanes are a tile of the reduction that comes last.
static void complete_axes(Reader *r)
{
    LevelId *axes = r->tiling.axes;
    for (LevelId id = {r->contraction->loops.count - 1, 0}; id.loop >= 0; id.loop--) {
        LoopRole role = role_of(r, id);
        LevelId *axis = &axes[role == ROLE_DEPTH ? GRID_LANES : role == ROLE_SECOND];
        id.level = r->tiling.tiles[id.loop].count;
        if (!id.level || role == ROLE_BATCH || axis->loop >= 0)
            continue;
        bool is_last = r->order && strcmp(list_last(&r->order->loops).text, level_name(r, id)) == 0;
        if (role == ROLE_DEPTH ? !r->order || is_last : !r->has_space && !r->order)
            *axis = id;
    }
}

static bool is_same(LevelId a, LevelId b)
{
    return a.loop == b.loop && a.level == b.level;
}

// Returns the time levels.
static const LevelId *read_order(const Reader *r)
{
    const Names *names = &r->order->loops;
    LevelId *order = job_array(r->job, LevelId, (size_t)names->count);
    int missing = 0, time_count = 0;
    for (int loop = 0; loop < r->contraction->loops.count; loop++)
        missing += 1 + r->tiling.tiles[loop].count;
    for (int n = 0; n < names->count; n++, missing--) {
        order[n] = find_level(r, names->items[n]);
        bool is_unrolled = false, is_repeated = false;
        for (int axis = 0; axis < GRID_AXES; axis++)
            is_unrolled |= is_same(order[n], r->tiling.axes[axis]);
        for (int earlier = 0; earlier < n; earlier++)
            is_repeated |= is_same(order[n], order[earlier]);
        if (is_repeated || (!is_unrolled && time_count++ < n))
            diag_fail(r->job, names->items[n].loc, "bad-order",
                      "'%s' must come once, and before the unrolled loops", names->items[n].text);
    }
    if (missing)
        diag_fail(r->job, r->order->loc, "bad-order",
                  "on an FPGA, 'order' lists every loop, and this one lacks %d", missing);
    return order;
}

static void check_nest(const Reader *r, const SystolicPlan *plan, MathMode math)
{
    const Nest *nest = &plan->design.nest;
    Loc loc = r->order ? r->order->loc : r->wishes.given->items[0].loc;
    int last_depth = NO_LEVEL;
    for (int n = 0; n < nest->count; n++) {
        const Level *level = &nest->levels[n];
        bool is_depth = role_of(r, (LevelId){.loop = plan->loop_of[n]}) == ROLE_DEPTH;
        if (level->extent && (n >= nest->time_count || (!is_depth && last_depth != NO_LEVEL)))
            diag_fail(
                r->job, loc, "bad-order",
                "'%s' is unrolled or inside the reduction, so it needs a fixed count: tile it",
                level->name);
        if (!is_depth)
            continue;
        if (n < nest->time_count && last_depth != NO_LEVEL && last_depth != n - 1)
            diag_fail(r->job, loc, "bad-order",
                      "'%s' must follow '%s', so that the reduction's loops stand together",
                      level->name, nest->levels[last_depth].name);
        if (last_depth != NO_LEVEL && systolic_keeps_order(r->contraction, math) &&
            (plan->loop_of[n] != plan->loop_of[last_depth]
                 ? plan->loop_of[n] < plan->loop_of[last_depth]
                 : level->span > nest->levels[last_depth].span))
            diag_fail(r->job, loc, "reordered-sum",
                      "'%s' inside '%s' changes the order of a sum, which strict math keeps",
                      level->name, nest->levels[last_depth].name);
        last_depth = n;
    }
    if (levels_iterations(nest, level_range(nest->time_count, nest->count), NULL) > MAX_UNROLLED ||
        levels_iterations(nest, level_range(0, nest->count), NULL) > 0x1p62)
        diag_fail(r->job, loc, "does-not-fit", "this array is too large for any FPGA");
}

// The user may move a feeder's scope, and turn the collector the other way.
static void read_streams(const Reader *r, Design *design)
{
    const Nest *nest = &design->nest;
    for (int side = 0; side < 2; side++) {
        Stream *input = &design->inputs[side];
        int earlier = side && strcmp(input->name, design->inputs[0].name) == 0;
        const Stage *feeder = wish_stage(wish_stream(&r->wishes, input->name, earlier), STAGE_SRAM);
        for (int n = nest->time_count - 1; feeder && feeder->scope.text && n >= 0; n--) {
            if (strcmp(feeder->scope.text, nest->levels[n].name) == 0)
                input->scope = n + 1;
            if (nest->levels[n].extent)
                break;
        }
    }
    Stream *output = &design->outputs[0];
    const Stage *collector = wish_stage(wish_stream(&r->wishes, output->name, 0), STAGE_REG);
    if (collector && collector->out.count && output->banks != NO_LEVEL &&
        strcmp(collector->out.items[0].text, nest->levels[output->banks].name) == 0) {
        int banks = output->lanes;
        output->lanes = output->banks;
        output->banks = banks;
    }
}

static void name_tiles(Reader *r)
{
    for (int loop = 0; loop < r->contraction->loops.count; loop++) {
        LevelId id = {loop, 0};
        const char *base = level_name(r, id), **names = r->tiling.tiles[loop].names;
        bool is_depth = role_of(r, id) == ROLE_DEPTH;
        for (id.level = 1; id.level <= r->tiling.tiles[loop].count; id.level++) {
            const char *suffix = is_depth ? "step" : "slot";
            for (int axis = 0; axis < GRID_AXES; axis++)
                if (is_same(id, r->tiling.axes[axis]))
                    suffix = is_depth ? "lane" : "element";
            const char *name = job_format(r->job, "%s_%s", base, suffix);
            while (look_up(r, name).loop >= 0)
                name = job_format(r->job, "%s_", name);
            names[id.level - 1] = name;
        }
        if (r->tiling.tiles[loop].count)
            list_push(r->job, &r->wishes.written,
                      directive_tile(r->job, base, r->tiling.tiles[loop].count,
                                     r->tiling.tiles[loop].factors, names));
    }
}

// Copies the user's directives on loops to the written ones. False if there are none.
static bool read_loops(Reader *r)
{
    for (int axis = 0; axis < GRID_AXES; axis++)
        r->tiling.axes[axis].loop = -1;
    list_each (directive, r->wishes.given)
        if (directive->kind == DIRECTIVE_TILE)
            read_tile(r, directive);
    list_each (directive, r->wishes.given) {
        DirectiveKind kind = directive->kind;
        if (directive->stages.count || kind == DIRECTIVE_BLOCKS || kind == DIRECTIVE_THREADS ||
            (kind == DIRECTIVE_ORDER && r->order))
            continue;
        read_placement(r, directive);
        list_push(r->job, &r->wishes.written, *directive);
    }
    return r->wishes.written.count;
}

static void write_placement(Reader *r, const SystolicPlan *plan, const Tiling *given)
{
    const Nest *nest = &plan->design.nest;
    const char *names[MAX_LEVELS], *added[GRID_AXES] = {0};
    for (int n = 0; n < nest->count; n++)
        names[n] = nest->levels[n].name;
    if (!r->order)
        directives_add(r->job, &r->wishes.written, DIRECTIVE_ORDER, names, nest->count);
    for (int axis = 0; axis < GRID_AXES; axis++)
        if (plan->axes[axis] != NO_LEVEL && given->axes[axis].loop < 0)
            added[axis] = names[plan->axes[axis]];
    write_space(&r->wishes, added, 2);
    directives_add(r->job, &r->wishes.written, DIRECTIVE_VECTOR, added + GRID_LANES, 1);
}

const void *systolic_complete(Job *job, const void *match, const Setting *setting,
                              Directives *directives, const char **why_not)
{
    const Contraction *contraction = match;
    if (setting->math == MATH_STRICT && !contraction->is_exact) {
        *why_not = "that would not give the written kernel's very bits";
        return NULL;
    }
    SystolicPlan plan = systolic_begin(job, contraction, setting->math);
    Reader r = {{job, directives, {0}}, job, contraction, .order = NULL};
    bool is_given = read_loops(&r);
    Tiling given = r.tiling;
    if (is_given) {
        complete_axes(&r);
    } else {
        r.tiling = systolic_choose(job, &plan, setting);
        name_tiles(&r);
    }
    systolic_arrange(&plan, &r.tiling, r.order ? read_order(&r) : NULL);
    if (is_given)
        check_nest(&r, &plan, setting->math);
    write_placement(&r, &plan, &given);

    Design *design = &plan.design;
    read_streams(&r, design);
    for (int side = 0; side < 2; side++)
        write_input(&r.wishes, &design->nest, &design->inputs[side]);
    write_output(&r.wishes, &design->nest, &design->outputs[0]);
    *directives = wishes_finish(&r.wishes);
    plan.estimate = systolic_estimate(&plan, systolic_term(job, &plan), setting);
    return job_copy(job, &plan, sizeof plan);
}
