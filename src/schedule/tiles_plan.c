// Reads directives as a design of register tiles, and writes a complete design back:
//
//     tile i by 16, 8 as ii, iii             tiles in a block, and cells in a tile
//     tile j by 16, 8 as jj, jjj
//     tile k by 16 as kk
//     order i, j, k, ii, jj, kk, iii, jjj
//     blocks i, j
//     threads ii, jj                         where a block has threads
//     space iii, jjj                         rows first
//     A >> fifo(2) >> sram.scope(k)          or, for an operand that is not staged, A >> reg
//     B >> fifo(2) >> sram.scope(k)
//
// The user's directives are mined for choices, and accepted if each is among those written back.

#include "analysis/part_step.h"
#include "schedule/agreement.h"
#include "schedule/mapping.h"
#include "schedule/tiles_choose.h"

enum { MAX_FACTOR = 1 << 14 };

typedef struct {
    Job *job;
    const Setting *setting;
    const Directives *given;
    TilesPlan plan;
    bool has_stream[2];
} Reader;

const void *tiles_match(Job *job, const Part *part)
{
    (void)job;
    const Contraction *c = part->contraction;
    if (!c || c->loops.count > MAX_CONTRACTION_LOOPS || !contraction_target(c) ||
        !operand_main_access(c->operands[0]) || !operand_main_access(c->operands[1]))
        return NULL;
    list_each (loop, &c->loops)
        if (loop->role == ROLE_SECOND)
            return c;
    return NULL;
}

bool tiles_runs_along(const TilesPlan *plan, Side side, const Expr *access, const Setting *setting)
{
    return operand_closeness(access, tiles_inner_loop(plan, side)->index, setting) == MAX_RANK;
}

static Scalar half_of(const Expr *value)
{
    Scalar scalar = value->type.scalar;
    if (scalar == SCALAR_F16 || scalar == SCALAR_BF16)
        return scalar;
    if (scalar == SCALAR_I8 || scalar == SCALAR_U8 || scalar == SCALAR_I16)
        return SCALAR_I16;
    if (value->kind == EXPR_CAST) {
        Scalar half = half_of(value->args.items[0]);
        return (half == SCALAR_I16 ? scalar == SCALAR_I32 : scalar_is_float(scalar)) ? half
                                                                                     : SCALAR_VOID;
    }
    const Expr *otherwise = value->kind == EXPR_SELECT ? value->args.items[2] : NULL;
    return otherwise && tree_is_zero(otherwise) ? half_of(value->args.items[1]) : SCALAR_VOID;
}

Scalar tiles_find_half(const TilesPlan *plan, const Setting *setting)
{
    const TiledOperand *operands = plan->operands;
    Scalar half = half_of(operands[SIDE_ROWS].value);
    bool suits = (setting->math != MATH_STRICT || half == SCALAR_I16) &&
                 plan->contraction->reduction == OP_ADD &&
                 contraction_is_sum_of_products(plan->contraction) &&
                 half == half_of(operands[SIDE_COLUMNS].value) && !operands[SIDE_ROWS].is_direct &&
                 !operands[SIDE_COLUMNS].is_direct;
    return suits ? half : SCALAR_VOID;
}

static int place_among(const Names *names, const char *name)
{
    list_each (it, names)
        if (strcmp(it->text, name) == 0)
            return (int)(it - names->items);
    return -1;
}

static bool keeps_order(const Reader *r)
{
    return r->setting->math == MATH_STRICT && !scalar_is_integer(r->plan.scalar);
}

// Higher is further in. Where the user says nothing, a side follows the result's memory, but for
// the loop along which its operand's memory runs; the depth follows the larger operand first.
static int rank_loop(const Reader *r, Side side, const ContractionLoop *loop)
{
    enum { ORDERED = 4 * MAX_RANK, TILED = 1 << 20 };
    const TilesPlan *plan = &r->plan;
    if (side == SIDE_DEPTH && keeps_order(r))
        return 0;
    if (directives_find_tile(r->given, loop->index))
        return TILED;
    list_each (d, r->given)
        if (d->kind == DIRECTIVE_ORDER && place_among(&d->loops, loop->index->name) >= 0)
            return ORDERED + place_among(&d->loops, loop->index->name);

    bool is_unit[2];
    for (Side own = SIDE_ROWS; own <= SIDE_COLUMNS; own++)
        is_unit[own] =
            operand_closeness(plan->operands[own].access, loop->index, r->setting) == MAX_RANK;
    if (side == SIDE_DEPTH) {
        bool larger = plan->sides[SIDE_COLUMNS].size > plan->sides[SIDE_ROWS].size;
        return 2 * is_unit[larger] + is_unit[!larger];
    }
    if (side != SIDE_BATCH && is_unit[side])
        return MAX_RANK + 1;
    return operand_closeness(contraction_target(plan->contraction), loop->index, r->setting);
}

static void sort_loops(Reader *r, Side side)
{
    const ContractionLoop **loops = r->plan.sides[side].loops;
    for (int i = 1; i < r->plan.sides[side].loop_count; i++)
        for (int j = i; j > 0 && rank_loop(r, side, loops[j - 1]) > rank_loop(r, side, loops[j]);
             j--) {
            const ContractionLoop *moved = loops[j];
            loops[j] = loops[j - 1];
            loops[j - 1] = moved;
        }
}

static bool measure_sides(TilesPlan *plan, const Setting *setting)
{
    for (TiledSide *side = plan->sides; side <= plan->sides + SIDE_DEPTH; side++) {
        side->size = 1;
        for (int i = 0; i < side->loop_count; i++) {
            Value extent;
            if (!expr_evaluate(side->loops[i]->extent, &setting->sizes, &extent))
                return false;
            side->size *= extent.i < 0 ? 0 : (double)extent.i;
        }
    }
    return true;
}

// `rows` is the operand that takes the rows. Returns what stands in the way, or NULL.
static const char *read_contraction(Reader *r, const Contraction *c, int rows)
{
    TilesPlan *plan = &r->plan;
    Scalar scalar = c->sum->type.scalar;
    bool is_half = scalar_is_float(scalar) && scalars[scalar].bytes == 2;
    *plan = (TilesPlan){.contraction = c,
                        .scalar = is_half ? SCALAR_F32 : scalar,
                        .plane_count = 1 + scalar_is_complex(scalar),
                        .lanes = 1};
    if (scalar == SCALAR_INDEX || (c->term && (is_half || scalar_is_complex(scalar))))
        return "they do not take this term in this type";
    if (keeps_order(r) && (is_half || !c->is_exact))
        return "they would not round the sum as it is written";

    list_each (loop, &c->loops) {
        Side side = side_of_role(loop->role);
        TiledSide *own = &plan->sides[side <= SIDE_COLUMNS && rows ? side_opposite(side) : side];
        own->loops[own->loop_count++] = loop;
    }
    if (!measure_sides(plan, r->setting))
        return "a loop's extent is not known before it runs";
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        int n = (int)side ^ rows;
        plan->operands[side] = (TiledOperand){c->operands[n], operand_main_access(c->operands[n]),
                                              c->placeholders[n], .is_direct = false};
    }
    for (Side side = 0; side <= SIDE_DEPTH; side++)
        sort_loops(r, side);
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        plan->operands[side].is_along_depth =
            !tiles_runs_along(plan, side, plan->operands[side].access, r->setting) &&
            tiles_runs_along(plan, SIDE_DEPTH, plan->operands[side].access, r->setting);
    return NULL;
}

static void read_numbers(Reader *r, Side side)
{
    const Directive *tile = directives_find_tile(r->given, tiles_inner_loop(&r->plan, side)->index);
    if (!tile || tile->factors.count != (side == SIDE_DEPTH ? 1 : 2))
        return;
    list_each (factor, &tile->factors)
        if (*factor < 1 || *factor > MAX_FACTOR)
            return;
    r->plan.sides[side].tiles = side == SIDE_DEPTH ? 1 : (int)tile->factors.items[0];
    r->plan.sides[side].cells = (int)list_last(&tile->factors);
}

// Where both operands read one tensor, the stream of the rows comes first.
static void read_streams(Reader *r)
{
    list_each (d, r->given) {
        for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS && d->kind == DIRECTIVE_READ; side++) {
            TiledOperand *operand = &r->plan.operands[side];
            if (r->has_stream[side] || strcmp(operand->access->tensor->name, d->subject.text) != 0)
                continue;
            r->has_stream[side] = true;
            operand->is_direct = d->stages.items[0].kind == STAGE_REG;
            operand->is_piped =
                d->stages.items[0].kind == STAGE_FIFO && r->setting->target->max_block_threads == 1;
            break;
        }
    }
}

// `i` gives `ii` and then `iii`; `row` gives `row_in` and then `row_in_in`.
static Name new_name(Job *job, const char *outer, int level, Names *taken)
{
    const char *name = outer;
    for (int n = 0; n <= level; n++)
        name = job_format(job, "%s%s", name, outer[1] ? "_in" : outer);
    while (place_among(taken, name) >= 0)
        name = job_format(job, "%s_", name);
    list_push(job, taken, (Name){.text = name});
    return list_last(taken);
}

static Directive write_tile(const Reader *r, Side side, Names *taken)
{
    const ContractionLoop *loop = tiles_inner_loop(&r->plan, side);
    const Directive *given = directives_find_tile(r->given, loop->index);
    Directive tile = {.kind = DIRECTIVE_TILE, .subject.text = loop->index->name};
    if (side != SIDE_DEPTH)
        list_push(r->job, &tile.factors, r->plan.sides[side].tiles);
    list_push(r->job, &tile.factors, r->plan.sides[side].cells);
    for (int level = 0; level < tile.factors.count; level++) {
        bool is_named = given && level < given->loops.count &&
                        place_among(taken, given->loops.items[level].text) < 0;
        if (is_named)
            list_push(r->job, taken, given->loops.items[level]);
        list_push(r->job, &tile.loops,
                  is_named ? list_last(taken) : new_name(r->job, loop->index->name, level, taken));
    }
    return tile;
}

static Directive write_stream(const Reader *r, Side side, Name scope)
{
    const TiledOperand *operand = &r->plan.operands[side];
    Directive stream = {.kind = DIRECTIVE_READ, .subject.text = operand->access->tensor->name};
    if ((r->setting->target->max_block_threads > 1 || operand->is_piped) && !operand->is_direct)
        list_push(r->job, &stream.stages, (Stage){.kind = STAGE_FIFO, .depth = 2});
    list_push(r->job, &stream.stages,
              operand->is_direct ? (Stage){.kind = STAGE_REG}
                                 : (Stage){.kind = STAGE_SRAM, .scope = scope});
    return stream;
}

static Directives write_directives(const Reader *r)
{
    Job *job = r->job;
    static const Side sides[] = {SIDE_BATCH, SIDE_ROWS, SIDE_COLUMNS, SIDE_DEPTH};
    Directive order = {.kind = DIRECTIVE_ORDER}, blocks = {.kind = DIRECTIVE_BLOCKS};
    Directive threads = {.kind = DIRECTIVE_THREADS}, space = {.kind = DIRECTIVE_SPACE};
    Names taken = {0};
    for (size_t s = 0; s < COUNT_OF(sides); s++) {
        for (int i = 0; i < r->plan.sides[sides[s]].loop_count; i++) {
            list_push(job, &taken, (Name){.text = r->plan.sides[sides[s]].loops[i]->index->name});
            list_push(job, &order.loops, list_last(&taken));
            if (sides[s] != SIDE_DEPTH)
                list_push(job, &blocks.loops, list_last(&taken));
        }
    }
    Name step = list_last(&taken);

    Directives out = {0};
    for (size_t s = 1; s < COUNT_OF(sides); s++) {
        list_push(job, &out, write_tile(r, sides[s], &taken));
        list_push(job, &order.loops, list_last(&out).loops.items[0]);
    }
    bool is_piped = r->plan.operands[SIDE_COLUMNS].is_piped;
    if (is_piped) { // the tiles go down, and then across
        Name *tiles = &list_last(&order.loops) - 2, across = tiles[SIDE_COLUMNS];
        tiles[SIDE_COLUMNS] = tiles[SIDE_ROWS];
        tiles[SIDE_ROWS] = across;
    }
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        const Name *levels = out.items[side].loops.items;
        LoopSum sum = {0};
        list_push(job, &sum, (LoopTerm){1, levels[1]});
        list_push(job, &space.space, sum);
        list_push(job, &order.loops, levels[1]);
        list_push(job, &threads.loops, levels[0]);
    }
    bool has_threads = r->setting->target->max_block_threads > 1;
    list_push(job, &out, order);
    list_push(job, &out, blocks);
    if (has_threads)
        list_push(job, &out, threads);
    list_push(job, &out, space);
    list_push(job, &out,
              write_stream(r, SIDE_ROWS, has_threads ? step : threads.loops.items[SIDE_ROWS]));
    list_push(job, &out,
              write_stream(r, SIDE_COLUMNS, is_piped ? threads.loops.items[SIDE_COLUMNS] : step));
    return out;
}

static const char *spell(Job *job, Directive directive)
{
    Text text = text_new(job);
    directive.nest = (Name){0};
    schedule_print(&text,
                   &(Schedule){.kernel.text = "", .directives = {.items = &directive, .count = 1}});
    return text_string(&text);
}

static bool holds_given(const Reader *r, const Directives *written)
{
    Names spellings = {0};
    for (int i = 0; i < written->count && r->given->count; i++)
        list_push(r->job, &spellings, (Name){.text = spell(r->job, written->items[i])});
    list_each (d, r->given) {
        int place = place_among(&spellings, spell(r->job, *d));
        if (place < 0)
            return false;
        spellings.items[place].text = "";
    }
    return true;
}

static Verdict try_plan(Reader *r, const Contraction *contraction, int rows, Directives *written)
{
    Verdict verdict = {.obstacle = read_contraction(r, contraction, rows)};
    if (verdict.obstacle)
        return verdict;
    read_numbers(r, SIDE_ROWS);
    read_numbers(r, SIDE_COLUMNS);
    read_numbers(r, SIDE_DEPTH);
    read_streams(r);
    verdict = r->setting->target->has_vector_warps
                  ? tiles_choose_for_warps(&r->plan, r->has_stream, r->setting)
              : r->setting->target->max_block_threads > 1
                  ? tiles_choose_for_grid(&r->plan, r->setting)
                  : tiles_choose_for_cores(r->job, &r->plan, r->has_stream, r->setting);
    if (verdict.obstacle)
        return verdict;
    *written = write_directives(r);
    return holds_given(r, written) ? verdict
                                   : (Verdict){.obstacle = "the schedule asks for another design"};
}

// As when many points are multiplied by a matrix of 3 x 3, which plain loops write out.
static bool has_tiny_operand(Job *job, const Contraction *contraction, const Setting *setting)
{
    enum { MAX_ELEMENTS = 16 };
    double elements[2] = {1, 1};
    list_each (loop, &contraction->loops) {
        Loop whole = {loop->index, expr_index(job, 0), loop->extent};
        double trips = (double)setting_fixed_trips(job, setting, &whole);
        elements[0] *= loop->role == ROLE_SECOND ? 1 : trips;
        elements[1] *= loop->role == ROLE_FIRST ? 1 : trips;
    }
    return (elements[0] >= 1 && elements[0] <= MAX_ELEMENTS) ||
           (elements[1] >= 1 && elements[1] <= MAX_ELEMENTS);
}

const void *tiles_complete(Job *job, const void *match, const Setting *setting,
                           Directives *directives, const char **why_not)
{
    const Directives given = *directives;
    if (!given.count && has_tiny_operand(job, match, setting))
        return NULL;
    TilesPlan *best = NULL;
    double least_cycles = 0;
    for (int rows = 1; rows >= 0; rows--) {
        Reader r = {.job = job, .setting = setting, .given = &given};
        Directives written;
        Verdict verdict = try_plan(&r, match, rows, &written);
        if (verdict.obstacle && !best)
            *why_not = verdict.obstacle;
        if (verdict.obstacle || (best && verdict.cycles > least_cycles))
            continue;
        best = job_copy(job, &r.plan, sizeof r.plan);
        least_cycles = verdict.cycles;
        *directives = written;
        *why_not = NULL;
    }
    return best;
}

double tiles_price(Job *job, const void *plan, const Setting *setting)
{
    TilesPlan resized = *(const TilesPlan *)plan;
    measure_sides(&resized, setting);
    return setting->target->has_vector_warps        ? 0
           : setting->target->max_block_threads > 1 ? tiles_cycles_on_grid(&resized, setting)
                                                    : tiles_cycles_on_cores(job, &resized, setting);
}
