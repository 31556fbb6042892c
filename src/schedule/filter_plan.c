// The mapping of filters:
//
//     tile i by 8, 4 as i_thread, i_cell
//     tile j by 16, 4 as j_thread, j_cell
//     tile p by 1, 3 as p_run, p_tap
//     tile q by 1, 3 as q_run, q_tap
//     blocks n, i, j
//     threads i_thread, j_thread
//     unroll i_cell, j_cell, p_tap, q_tap

#include "schedule/filter_plan.h"

#include <math.h>

#include "analysis/part_step.h"
#include "analysis/sweep.h"
#include "schedule/contraction.h"
#include "schedule/mapping.h"
#include "schedule/outline.h"
#include "schedule/spread.h"

enum {
    BLOCK_THREADS = 128,
    MIN_BLOCK_THREADS = 32,
    LINE_THREADS = 32,
    MAX_FETCHED = 96,       // by a thread, for all tables
    MOST_TAPS = 16,         // that are written out along an axis
    LINE_SPAN = 256,        // of taps, where there is one axis
    MANY_TAPS = 40,         // from which arithmetic costs more than memory
    TABLE_BYTES = 40 << 10, // which leave room for several blocks on a processor
    CHEAP_NODES = 8,        // of terms whose loads would cost as much as they do
    MAX_WIDENING = 8,       // of the terms of a cell
    MAX_FACTOR = 1024,
    MAX_TOTAL_WORDS = 96,
    MAX_UNROLLED_NODES = 4096,
};

int filter_reach(const FilterAxis *axis, Following follows, int cells, int taps)
{
    switch (follows) {
    case FOLLOWS_CELL: return cells;
    case FOLLOWS_TAP: return taps;
    case FOLLOWS_WINDOW: return axis->stride * (cells - 1) + taps;
    default: return 1;
    }
}

static int64_t cover(int64_t count, int64_t unit)
{
    return (count + unit - 1) / unit;
}

static int block_threads(const FilterPlan *plan)
{
    return plan->sides[FILTER_ROWS].threads * plan->sides[FILTER_COLUMNS].threads;
}

static FilterStrip cut_strip(int threads, int rows, int begin, int end, int across)
{
    int down = threads / across;
    return (FilterStrip){rows,
                         begin,
                         end,
                         {down, across},
                         {(int)cover(rows, down), (int)cover(end - begin, across)}};
}

FilterTable filter_table(const FilterPlan *plan, const Following follows[FILTER_AXES], Type type)
{
    int reach[FILTER_AXES], lanes = plan->access_bytes / type_bytes(type) ?: 1;
    for (int a = 0; a < FILTER_AXES; a++) {
        const FilterSide *side = &plan->sides[a];
        reach[a] = filter_reach(&plan->filter->axes[a], follows[a], side->threads * side->cells,
                                side->runs * side->taps);
    }
    int rows = reach[FILTER_ROWS], columns = reach[FILTER_COLUMNS], threads = block_threads(plan);
    int line = rows == 1 || threads < LINE_THREADS ? threads : LINE_THREADS;
    int whole = columns / line * line;
    return (FilterTable){
        rows,
        (int)cover(columns, lanes) * lanes,
        {cut_strip(threads, rows, 0, whole, line),
         cut_strip(threads, rows, whole, columns, power_within(columns - whole, 1, line))}};
}

const void *filter_match(Job *job, const Part *part)
{
    return filter_find(job, part->kernel);
}

// What a plan takes

static double table_bytes(const FilterPlan *plan, const Following *follows, Type type)
{
    FilterTable table = filter_table(plan, follows, type);
    return (double)table.rows * table.pitch * type_bytes(type) + plan->access_bytes;
}

static double shared_bytes(const FilterPlan *plan)
{
    double bytes = 0;
    list_each (operand, &plan->filter->operands)
        bytes += table_bytes(plan, operand->follows, operand->var->type);
    list_each (total, &plan->filter->totals)
        bytes += table_bytes(plan, (Following[]){FOLLOWS_CELL, FOLLOWS_CELL}, total->var->type);
    return bytes;
}

static int total_words(const Filter *filter)
{
    int words = 0;
    list_each (total, &filter->totals)
        words += (type_bytes(total->var->type) + 3) / 4;
    return words;
}

static int term_nodes(const Filter *filter)
{
    int nodes = 0;
    list_each (total, &filter->totals)
        nodes += tree_size(total->term);
    return nodes;
}

static bool fits_registers(const FilterPlan *plan)
{
    const FilterSide *rows = &plan->sides[FILTER_ROWS], *columns = &plan->sides[FILTER_COLUMNS];
    double cells = rows->cells * columns->cells;
    return cells * total_words(plan->filter) <= MAX_TOTAL_WORDS &&
           cells * rows->taps * columns->taps * term_nodes(plan->filter) <= MAX_UNROLLED_NODES;
}

static bool fits_tables(const FilterPlan *plan, double most_bytes)
{
    double fetched = 0;
    list_each (operand, &plan->filter->operands) {
        FilterTable table = filter_table(plan, operand->follows, operand->var->type);
        filter_each_strip (strip, &table)
            fetched += filter_strip_share(*strip) * fmax(operand->reads.count, 1);
    }
    return fetched <= MAX_FETCHED && shared_bytes(plan) <= most_bytes;
}

// The automatic numbers

typedef struct {
    int64_t cells[FILTER_AXES], taps[FILTER_AXES];
    double batch;
    double terms, written_terms; // of a cell: with the bounds widened, and in the kernel
} Extents;

// Of loops that lie inside the filter's nest, for the cell in its middle.
static double count_terms(const Context *c, const Filter *filter, const Loops *loops)
{
    Context inner = *c;
    inner.nest = loops_join(c->job, &filter->nest, loops);
    return spread_count_iterations(&inner, filter->nest.count);
}

static Extents find_extents(const Context *c, const Filter *filter)
{
    Extents e = {.batch = 1, .terms = count_terms(c, filter, &filter->outer)};
    list_each (total, &filter->totals)
        e.written_terms = fmax(e.written_terms, count_terms(c, filter, &total->written));
    list_each (loop, &filter->batch)
        e.batch *= (double)spread_new(c, loop).size;
    for (int a = 0; a < FILTER_AXES; a++) {
        const FilterAxis *axis = &filter->axes[a];
        e.cells[a] = axis->cells.index ? spread_new(c, &axis->cells).size : 1;
        e.taps[a] = axis->taps.index ? spread_new(c, &axis->taps).size : 1;
        e.terms *= (double)e.taps[a];
    }
    return e;
}

// A short window is written out whole. A longer one goes in runs that keep wide loads aligned.
static void choose_taps(FilterSide *side, int64_t count, int most, int span)
{
    side->taps = count > most ? most : count > 1 ? (int)count : 1;
    side->runs = power_within(cover(count, side->taps), 1, span / side->taps);
}

// Threads whose cells start an odd number of wide loads apart meet in no bank.
static void choose_cells(FilterPlan *plan, const Extents *e)
{
    const Filter *filter = plan->filter;
    const FilterAxis *axis = &filter->axes[FILTER_COLUMNS];
    FilterSide *rows = &plan->sides[FILTER_ROWS], *columns = &plan->sides[FILTER_COLUMNS];
    int lanes =
        (int)fmax(plan->access_bytes / fmax(type_bytes(filter->totals.items->var->type), 4), 1);
    bool is_heavy = (double)e->taps[FILTER_ROWS] * (double)e->taps[FILTER_COLUMNS] >= MANY_TAPS &&
                    e->taps[FILTER_COLUMNS] > 4;
    bool has_rows = e->taps[FILTER_ROWS] > 1 || e->cells[FILTER_COLUMNS] < 12 * BLOCK_THREADS;
    has_rows &= e->cells[FILTER_ROWS] > 1;
    columns->cells = axis->stride == 2 && lanes > 1 ? lanes / 2 : lanes;
    bool is_cheap = term_nodes(filter) <= CHEAP_NODES;
    columns->cells *= is_cheap && (is_heavy || !has_rows || axis->stride == 2) ? 3 : 1;
    rows->cells = !has_rows ? 1 : is_heavy || axis->stride > 1 ? 2 : 4;
    choose_taps(columns, e->taps[FILTER_COLUMNS], MOST_TAPS, has_rows ? 2 * MOST_TAPS : LINE_SPAN);
    choose_taps(rows, e->taps[FILTER_ROWS], is_heavy ? 1 : MOST_TAPS / columns->taps, MOST_TAPS);
    int most_runs = MOST_TAPS / rows->taps;
    rows->runs = (int)fmin((double)cover(e->taps[FILTER_ROWS], rows->taps), most_runs) ?: 1;
}

// False if nothing is left to give up.
static bool shrink(FilterPlan *plan)
{
    FilterSide *rows = &plan->sides[FILTER_ROWS], *columns = &plan->sides[FILTER_COLUMNS];
    int *halved = rows->cells > 1      ? &rows->cells
                  : rows->runs > 1     ? &rows->runs
                  : columns->runs > 1  ? &columns->runs
                  : columns->cells > 1 ? &columns->cells
                                       : &rows->taps;
    if (columns->cells % 3 == 0)
        columns->cells /= 3;
    else if (*halved > 1)
        *halved /= 2;
    else
        return false;
    return true;
}

static double count_tiles(const FilterPlan *plan, const Extents *e)
{
    double tiles = e->batch;
    for (int a = 0; a < FILTER_AXES; a++)
        tiles *= (double)cover(e->cells[a], (int64_t)plan->sides[a].threads * plan->sides[a].cells);
    return tiles;
}

// The shape that fills the fewest bytes of tables, its overhang and its halo included. Narrow tiles
// waste the ends of their lines, and small blocks their barriers.
static bool choose_threads(FilterPlan *plan, const Extents *e, const Target *target)
{
    enum { LINE_WASTE = 8, BLOCK_WASTE_BYTES = 1024 };
    FilterPlan trial = *plan;
    FilterSide *rows = &trial.sides[FILTER_ROWS], *columns = &trial.sides[FILTER_COLUMNS];
    int most = target_threads(target, BLOCK_THREADS);
    double best = INFINITY;
    for (columns->threads = 4; columns->threads <= most; columns->threads *= 2) {
        for (rows->threads = 1; block_threads(&trial) <= most; rows->threads *= 2) {
            double bytes = shared_bytes(&trial);
            double cost = fmax(count_tiles(&trial, e), target->processors) *
                          (bytes + BLOCK_WASTE_BYTES) *
                          (1 + (double)LINE_WASTE / (columns->threads * columns->cells));
            if (block_threads(&trial) >= MIN_BLOCK_THREADS && cost < best &&
                fits_tables(&trial, fmin(TABLE_BYTES, target->shared_bytes))) {
                best = cost;
                *plan = trial;
            }
            if (e->cells[FILTER_ROWS] <= 1)
                break;
        }
    }
    return best < INFINITY;
}

// Loops do as well where windows do not overlap, or where tiles would be mostly empty. They do far
// better where a short window's bounds slide along a long row, all of which would be taps.
static bool gains(const FilterPlan *plan, const Extents *e, const Setting *setting)
{
    const Filter *filter = plan->filter;
    const Expr *target = filter->epilogue.items[0]->target;
    double cells = e->batch, room = count_tiles(plan, e);
    bool overlaps = false;
    for (int a = 0; a < FILTER_AXES; a++) {
        cells *= (double)e->cells[a];
        room *= plan->sides[a].threads * plan->sides[a].cells;
        overlaps |= filter->axes[a].taps.index && e->taps[a] > filter->axes[a].stride;
    }
    return overlaps && block_threads(plan) >= MIN_BLOCK_THREADS && 3 * cells >= room &&
           e->terms <= MAX_WIDENING * e->written_terms &&
           operand_closeness(target, filter->axes[FILTER_COLUMNS].cells.index, setting) == MAX_RANK;
}

// Directives

// Takes the user's numbers for a loop's two levels, and writes them. False if one is out of range.
static bool tile_loop(Outline *outline, const Loop *loop, OutlineLevel levels[2], int *factors[2])
{
    for (int n = 0; n < 2 && loop->index; n++) {
        levels[n].factor = outline_wish(outline->wishes, loop->index->name, n, 2) ?: *factors[n];
        if (levels[n].factor < 1 || levels[n].factor > MAX_FACTOR)
            return false;
        *factors[n] = (int)levels[n].factor;
    }
    if (loop->index)
        outline_tile(outline, loop->index->name, levels, 2);
    return !loop->index || *factors[0] * *factors[1] <= 4 * MAX_FACTOR;
}

static bool write_outline(Outline *outline, FilterPlan *plan)
{
    const Filter *filter = plan->filter;
    bool is_legal = true;
    list_each (loop, &filter->batch)
        outline_spread(outline, loop->index->name);
    for (int a = 0; a < FILTER_AXES; a++) {
        const FilterAxis *axis = &filter->axes[a];
        FilterSide *side = &plan->sides[a];
        OutlineLevel cells[] = {{OUTLINE_THREADS, "thread", 0}, {OUTLINE_UNROLLED, "cell", 0}};
        OutlineLevel taps[] = {{OUTLINE_IN_ORDER, "run", 0}, {OUTLINE_UNROLLED, "tap", 0}};
        is_legal &=
            tile_loop(outline, &axis->cells, cells, (int *[]){&side->threads, &side->cells});
        is_legal &= tile_loop(outline, &axis->taps, taps, (int *[]){&side->runs, &side->taps});
        if (axis->cells.index)
            outline_spread(outline, axis->cells.index->name);
    }
    return is_legal;
}

// A directive could not tell two loops of one name apart.
static bool has_distinct_names(const Context *c, const Filter *filter)
{
    Loops loops = loops_join(c->job, &filter->batch, &filter->outer);
    for (const FilterAxis *axis = filter->axes; axis < filter->axes + FILTER_AXES; axis++) {
        list_push(c->job, &loops, axis->cells);
        list_push(c->job, &loops, axis->taps);
    }
    list_each (loop, &loops)
        for (const Loop *other = loops.items; other < loop; other++)
            if (loop->index && other->index && !strcmp(loop->index->name, other->index->name))
                return false;
    return true;
}

const void *filter_complete(Job *job, const void *match, const Setting *setting,
                            Directives *directives, const char **why_not)
{
    const Filter *filter = match;
    const Target *target = setting->target;
    Context c = {.job = job, .setting = setting, .names = job_array(job, Map, 1)};
    if (target->max_block_threads == 1 || target->has_vector_warps ||
        !has_distinct_names(&c, filter))
        return NULL;
    list_each (total, &filter->totals) {
        if (total_is_ordered(&(Total){.var = total->var, .op = total->op}, setting->math)) {
            *why_not = "its terms must stay in their written order";
            return NULL;
        }
    }
    FilterPlan *plan =
        job_make(job, FilterPlan, filter, {{.threads = 1}, {.threads = 1}}, target->access_bytes);
    Extents extents = find_extents(&c, filter);
    choose_cells(plan, &extents);
    while (!(fits_registers(plan) && choose_threads(plan, &extents, target)) && shrink(plan))
        continue;
    if (!directives->count && !gains(plan, &extents, setting))
        return NULL;
    Outline outline = {.job = job, .wishes = directives};
    bool fits = write_outline(&outline, plan) && block_threads(plan) <= target->max_block_threads &&
                fits_registers(plan) && fits_tables(plan, target->shared_bytes);
    return fits && outline_finish(&outline, directives) ? plan : NULL;
}
