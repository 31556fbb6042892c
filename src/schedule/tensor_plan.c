// Reads directives as a tensor-core design, and writes a complete design back as directives:
//
//     tile i by 128 as ii                        the boxes
//     tile j by 128 as jj
//     tile k by 32 as kk
//     order i, j, k, ii, jj, kk
//     blocks i, j                                with k too, blocks share the depth
//     space ii, jj                               rows first
//     A >> dram >> fifo(6) >> sram.scope(k)      `dram` packs; the FIFO is the ring
//     B >> dram >> fifo(6) >> sram.scope(k)
//     reg.scope(j) >> C

#include "schedule/tensor_plan.h"

#include <math.h>

#include "lang/expr.h"
#include "schedule/tensor_choose.h"
#include "schedule/tensor_operand.h"

// Below both of these, one plain launch is done before the pipeline has filled.
static const double MIN_PRODUCTS = 1 << 22, MIN_LONE_DEPTH = 128;
// With fewer rows or columns the product is bound by memory, and packing only adds traffic.
static const double MIN_SIDE = 4;
// Splitting f32 matrices no larger than this takes as long as multiplying them as they are.
static const double SMALL_SIDE = 128;

// A loop as the user's directives have it.
typedef struct {
    TiledLoop loop;
    const Directive *tile;
    int rank; // lower is further out
} NamedLoop;

typedef struct {
    Job *job;
    const Setting *setting;
    TensorPlan *plan;
    NamedLoop loops[MAX_CONTRACTION_LOOPS];
    const Directive *space;
    Wishes wishes;
} Reader;

#define each_named(named, reader)                                                                  \
    for (NamedLoop *named = (reader)->loops; named < (reader)->loops + (reader)->plan->loop_count; \
         named++)

// Finds the loop that a name is a level of: 0 for the loop itself, then 1 and up for its tiles.
static NamedLoop *find_loop(Reader *r, Name name, int *level)
{
    each_named (named, r) {
        *level = 0;
        if (strcmp(named->loop.index->name, name.text) == 0)
            return named;
        for (*level = 1; named->tile && *level <= named->tile->loops.count; ++*level)
            if (strcmp(named->tile->loops.items[*level - 1].text, name.text) == 0)
                return named;
    }
    return NULL;
}

static void swap_sides(Reader *r)
{
    each_named (named, r)
        if (named->loop.side <= SIDE_COLUMNS)
            named->loop.side = side_opposite(named->loop.side);
    Operand rows = r->plan->operands[SIDE_ROWS];
    r->plan->operands[SIDE_ROWS] = r->plan->operands[SIDE_COLUMNS];
    r->plan->operands[SIDE_COLUMNS] = rows;
    Wishes *w = &r->wishes;
    *w = (Wishes){
        {w->has_stream[1], w->has_stream[0]}, {w->has_dram[1], w->has_dram[0]}, w->has_blocks};
}

static double side_size(Reader *r, Side side)
{
    double size = 1;
    each_named (named, r)
        size *= named->loop.side == side ? (double)named->loop.size : 1;
    return size;
}

// A thread holds neighbouring columns, so they should be the side along the output's memory. The
// depth follows the memory of the larger operand.
static void follow_memory(Reader *r)
{
    const Expr *output = contraction_target(r->plan->contraction);
    Side larger = side_size(r, SIDE_ROWS) >= side_size(r, SIDE_COLUMNS) ? SIDE_ROWS : SIDE_COLUMNS;
    const Expr *input = operand_main_access(r->plan->operands[larger].value);
    int closest[SIDE_DEPTH + 1] = {0};
    each_named (named, r) {
        Side side = named->loop.side;
        named->rank =
            operand_closeness(side == SIDE_DEPTH ? input : output, named->loop.index, r->setting);
        closest[side] = named->rank > closest[side] ? named->rank : closest[side];
    }
    if (closest[SIDE_ROWS] > closest[SIDE_COLUMNS])
        swap_sides(r);
}

static const char *read_contraction(Reader *r)
{
    TensorPlan *plan = r->plan;
    const Contraction *contraction = plan->contraction;
    const Expr *values[2];
    if (!(plan->format = operand_find_format(r->job, contraction, values)))
        return "they do not multiply these types";
    // Only the split looks for NaNs, and has a launch with the registers to mend them.
    if (contraction->fallback && !plan->format->is_split)
        return "its terms are guarded";
    if (contraction->loops.count > MAX_CONTRACTION_LOOPS)
        return "it has too many loops";

    bool has_side[SIDE_DEPTH + 1] = {0};
    list_each (loop, &contraction->loops) {
        int level;
        Value size;
        if (find_loop(r, (Name){.text = loop->index->name}, &level))
            return "two of its loops have one name";
        if (!expr_evaluate(loop->extent, &r->setting->sizes, &size))
            return "a loop's extent is not known before it runs";
        r->loops[plan->loop_count++].loop = (TiledLoop){
            loop->index, loop->extent, side_of_role(loop->role), .size = size.i < 0 ? 0 : size.i};
        has_side[side_of_role(loop->role)] = true;
    }
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        const Expr *access = operand_main_access(values[side]);
        if (!has_side[side] || !has_side[SIDE_DEPTH] || !access || !contraction_target(contraction))
            return "it is not a product of two matrices";
        plan->operands[side] = (Operand){.value = values[side], .tensor = access->tensor};
    }
    follow_memory(r);
    return NULL;
}

static bool is_worthwhile(Reader *r)
{
    double rows = side_size(r, SIDE_ROWS), columns = side_size(r, SIDE_COLUMNS);
    double depth = side_size(r, SIDE_DEPTH);
    if (r->plan->format->is_split &&
        (depth <= MIN_SPLIT_DEPTH || fmax(depth, fmax(rows, columns)) <= SMALL_SIDE))
        return false;
    return fmin(rows, columns) >= MIN_SIDE && depth >= MIN_SPLIT_DEPTH &&
           (side_size(r, SIDE_BATCH) * rows * columns * depth >= MIN_PRODUCTS ||
            depth >= MIN_LONE_DEPTH);
}

// Each reader returns false for a directive that a tensor-core design cannot follow.

static bool read_tile(Reader *r, const Directive *d)
{
    int level;
    NamedLoop *named = find_loop(r, d->subject, &level);
    if (!named || named->tile || d->factors.count != d->loops.count ||
        d->factors.count > (named->loop.side == SIDE_DEPTH ? 2 : 1))
        return false;
    named->loop.box = 1;
    for (int i = 0; i < d->factors.count; i++) {
        if (d->factors.items[i] < 1 || d->factors.items[i] > 1 << 12 ||
            find_loop(r, d->loops.items[i], &level))
            return false;
        named->loop.box *= (int)d->factors.items[i];
    }
    named->tile = d;
    return true;
}

static bool read_space(Reader *r, const Directive *d)
{
    if (r->space || d->time.count)
        return false;
    r->space = d;
    int unlisted = 0;
    each_named (named, r)
        unlisted += named->loop.side <= SIDE_COLUMNS && named->loop.box > 1;
    list_each (sum, &d->space) {
        int level;
        NamedLoop *named = find_loop(r, sum->items[0].loop, &level);
        if (sum->count != 1 || sum->items[0].factor != 1 || !named || level != 1 ||
            named->loop.side > SIDE_COLUMNS)
            return false;
        if (sum == d->space.items && named->loop.side == SIDE_COLUMNS)
            swap_sides(r);
        unlisted -= named->loop.box > 1;
    }
    return unlisted == 0;
}

// Tiles are outermost, then come the steps along the depth, then what lies inside a tile.
static bool read_order(Reader *r, const Directive *d)
{
    int reached = 0, rank = MAX_RANK;
    list_each (name, &d->loops) {
        int level;
        NamedLoop *named = find_loop(r, *name, &level);
        if (!named)
            return false;
        int band = level && level == named->tile->loops.count ? 2 : named->loop.side == SIDE_DEPTH;
        if (band < reached)
            return false;
        reached = band;
        named->rank = level ? named->rank : ++rank;
    }
    return true;
}

static bool read_blocks(Reader *r, const Directive *d)
{
    list_each (name, &d->loops) {
        int level;
        const NamedLoop *named = find_loop(r, *name, &level);
        if (!named || level)
            return false;
        r->plan->shares_depth |= named->loop.side == SIDE_DEPTH;
    }
    r->wishes.has_blocks = true;
    return true;
}

// A stage of an operand holds one step, and the accumulators one tile: either is the scope of the
// innermost loop of its kind. A scope between two levels of a depth tile makes the step the inner.
static bool read_scope(Reader *r, Name scope, bool is_depth)
{
    int level;
    NamedLoop *named = scope.text ? find_loop(r, scope, &level) : NULL;
    if (!named)
        return !scope.text;
    each_named (other, r)
        if ((other->loop.side == SIDE_DEPTH) == is_depth && other->rank > named->rank)
            return false;
    if ((named->loop.side == SIDE_DEPTH) != is_depth ||
        (level && level == named->tile->loops.count))
        return false;
    if (level)
        named->loop.box = (int)list_last(&named->tile->factors);
    return true;
}

static bool read_input_stream(Reader *r, const Directive *d)
{
    Side side = SIDE_ROWS;
    while (r->wishes.has_stream[side] ||
           strcmp(r->plan->operands[side].tensor->name, d->subject.text) != 0)
        if (side++ == SIDE_COLUMNS)
            return false;
    r->wishes.has_stream[side] = true;

    const Stage *stage = d->stages.items, *end = stage + d->stages.count;
    if (stage < end && stage->kind == STAGE_DRAM && !stage->scope.text && !stage->out.count) {
        r->wishes.has_dram[side] = true;
        stage++;
    }
    if (stage < end && stage->kind == STAGE_FIFO && stage->depth >= 1 && stage->depth < 1 << 20)
        r->plan->operands[side].fifo_depth = (int)stage++->depth;
    if (stage < end && stage->kind == STAGE_SRAM && !stage->out.count &&
        read_scope(r, stage->scope, true))
        stage++;
    return stage == end;
}

static bool read_output_stream(Reader *r, const Directive *d)
{
    const Stage *stage = d->stages.items;
    return strcmp(contraction_target(r->plan->contraction)->tensor->name, d->subject.text) == 0 &&
           d->stages.count == 1 && stage->kind == STAGE_REG && !stage->out.count &&
           read_scope(r, stage->scope, false);
}

// In this order, since each may use the names and sides that the earlier ones settle.
static const struct {
    DirectiveKind kind;
    bool (*read)(Reader *r, const Directive *d);
} readers[] = {
    {DIRECTIVE_TILE, read_tile},         {DIRECTIVE_SPACE, read_space},
    {DIRECTIVE_ORDER, read_order},       {DIRECTIVE_BLOCKS, read_blocks},
    {DIRECTIVE_READ, read_input_stream}, {DIRECTIVE_WRITE, read_output_stream},
};

static bool read_directives(Reader *r, const Directives *directives)
{
    int read_count = 0;
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        list_each (d, directives)
            read_count += d->kind == readers[i].kind && readers[i].read(r, d);
    return read_count == directives->count;
}

// Sorts the loops into the plan: batch, rows, columns, depth. A side of which the user has tiled
// one loop is closed: its other loops get no box.
static void settle_loops(Reader *r)
{
    static const Side sides[] = {SIDE_BATCH, SIDE_ROWS, SIDE_COLUMNS, SIDE_DEPTH};
    TiledLoop *next = r->plan->loops;
    for (size_t s = 0; s < COUNT_OF(sides); s++) {
        bool is_closed = sides[s] == SIDE_BATCH;
        each_named (named, r)
            is_closed |= named->loop.side == sides[s] && named->tile;
        for (int rank = -1; rank <= MAX_RANK + 3 * MAX_CONTRACTION_LOOPS; rank++)
            each_named (named, r)
                if (named->loop.side == sides[s] && named->rank == rank) {
                    *next = named->loop;
                    next++->box = named->tile ? named->loop.box : is_closed;
                }
    }
}

// Unless `space` has named the rows, the other operand may be better there: only the rows can be
// split in registers, and only the columns can be few.
static Choice choose_sides(Reader *r)
{
    static const double SWAP_GAIN = 0.92; // that pays for narrower stores
    Choice choices[2] = {{.cycles = INFINITY}, {.cycles = INFINITY}};
    for (int swaps = 0; swaps < (r->space ? 1 : 2); swaps++) {
        if (swaps)
            swap_sides(r);
        settle_loops(r);
        tensor_choose(r->job, r->plan, &r->wishes, r->setting, &choices[swaps]);
    }
    return choices[choices[1].cycles < SWAP_GAIN * choices[0].cycles];
}

static Name name_of(const TiledLoop *loop)
{
    return (Name){.text = loop->index->name};
}

// `i` gives `ii`, and `row` gives `row_in`.
static Name inner_name(Job *job, const TensorPlan *plan, const TiledLoop *loop)
{
    const char *outer = loop->index->name;
    const char *name = job_format(job, "%s%s", outer, outer[1] ? "_in" : outer);
    for (int i = 0; i < plan->loop_count; i++)
        if (strcmp(plan->loops[i].index->name, name) == 0) {
            name = job_format(job, "%s_", name);
            i = -1;
        }
    return (Name){.text = name};
}

static void write_streams(Job *job, const TensorPlan *plan, Name tile_scope, Directives *out)
{
    for (const Operand *operand = plan->operands; operand < plan->operands + 2; operand++) {
        Directive stream = {.kind = DIRECTIVE_READ, .subject.text = operand->tensor->name};
        if (operand->feed == FEED_PACKED)
            list_push(job, &stream.stages, (Stage){.kind = STAGE_DRAM});
        list_push(job, &stream.stages, (Stage){.kind = STAGE_FIFO, .depth = operand->fifo_depth});
        list_push(
            job, &stream.stages,
            (Stage){.kind = STAGE_SRAM, .scope = name_of(&plan->loops[plan->loop_count - 1])});
        list_push(job, out, stream);
    }
    Directive stream = {.kind = DIRECTIVE_WRITE,
                        .subject.text = contraction_target(plan->contraction)->tensor->name};
    list_push(job, &stream.stages, (Stage){.kind = STAGE_REG, .scope = tile_scope});
    list_push(job, out, stream);
}

static Directives write_directives(Job *job, const TensorPlan *plan)
{
    Directives out = {0};
    Directive order = {.kind = DIRECTIVE_ORDER}, blocks = {.kind = DIRECTIVE_BLOCKS};
    Directive space = {.kind = DIRECTIVE_SPACE};
    Name tile_scope = {0};
    tensor_each_loop (loop, plan) {
        list_push(job, &order.loops, name_of(loop));
        if (loop->side != SIDE_DEPTH)
            tile_scope = name_of(loop);
        if (loop->side != SIDE_DEPTH || plan->shares_depth)
            list_push(job, &blocks.loops, name_of(loop));
    }
    tensor_each_loop (loop, plan) {
        if (loop->box == 1)
            continue;
        Name inner = inner_name(job, plan, loop);
        Directive tile = {.kind = DIRECTIVE_TILE, .subject = name_of(loop)};
        list_push(job, &tile.factors, loop->box);
        list_push(job, &tile.loops, inner);
        list_push(job, &out, tile);
        list_push(job, &order.loops, inner);
        LoopSum sum = {0};
        list_push(job, &sum, (LoopTerm){1, inner});
        if (loop->side != SIDE_DEPTH)
            list_push(job, &space.space, sum);
    }
    list_push(job, &out, order);
    list_push(job, &out, blocks);
    list_push(job, &out, space);
    write_streams(job, plan, tile_scope, &out);
    return out;
}

const TensorPlan *tensor_plan_complete(Job *job, const Contraction *contraction,
                                       const Setting *setting, Directives *directives,
                                       const char **why_not)
{
    TensorPlan *plan =
        job_make(job, TensorPlan, .contraction = contraction, .target = setting->target);
    Reader r = {.job = job, .setting = setting, .plan = plan};
    if ((*why_not = read_contraction(&r)))
        return NULL;

    bool is_readable = read_directives(&r, directives);
    if (!(is_readable && r.space) && !is_worthwhile(&r))
        *why_not = "it is too small or too thin to gain";
    else if (!is_readable)
        *why_not = "the schedule asks for another design";
    if (*why_not)
        return NULL;

    Choice best = choose_sides(&r);
    Obstacle obstacle = isinf(best.cycles) ? best.obstacle : (Obstacle){0};
    if (obstacle.is_too_large && r.space) {
        diag_error(job, r.space->loc, "does-not-fit", "%s", obstacle.reason);
        diag_help(job,
                  "use smaller tiles or shallower FIFOs, or leave them out to have them chosen");
        job_abandon(job, STATUS_BAD_SPEC);
    }
    if (isinf(best.cycles)) {
        *why_not = obstacle.reason ?: "its operands are too large to be fed to them";
        return NULL;
    }
    *plan = best.plan;
    *directives = write_directives(job, plan);
    return plan;
}

const void *tensor_match(Job *job, const Part *part)
{
    (void)job;
    const Contraction *contraction = part->contraction;
    return contraction && !contraction->term ? contraction : NULL;
}

const void *tensor_complete(Job *job, const void *match, const Setting *setting,
                            Directives *directives, const char **why_not)
{
    if (!setting->target->has_tensor_cores)
        return NULL;
    if (setting->math != MATH_STRICT)
        return tensor_plan_complete(job, match, setting, directives, why_not);
    *why_not = "strict math keeps the written order";
    return NULL;
}
