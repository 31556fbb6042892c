// The mapping of recurrences over their own history onto a CPU's register tiles:
//
//     tile i by 6 as i_row
//     tile j by 4, 16 as j_vector, j_lane
//     order b, j, i, i_row, j_vector, j_lane
//     blocks b, j
//     unroll i_row, j_vector
//     vector j_lane

#include "schedule/solve_plan.h"

#include "schedule/agreement.h"
#include "schedule/contraction.h"
#include "schedule/mapping.h"
#include "schedule/spread.h"

enum {
    // Smaller problems do better with their state on chip, as measured on Zen 5.
    MIN_SEQUENCES = 8,
    MIN_TIMES = 6,
    MAX_CHOSEN_ROWS = 8, // each takes an address register
};

// Whether the vector unit can do all of the work on `past`.
static bool suits_vectors(const History *h, const Expr *term)
{
    if (!expr_uses_var(term, h->past) || term->kind == EXPR_VAR)
        return true;
    bool suits = term->kind == EXPR_OP && op_has_simd(term->op, term->type.scalar);
    list_each (arg, &term->args)
        suits = suits && suits_vectors(h, *arg);
    return suits;
}

const void *solve_match(Job *job, const Part *part)
{
    const History *h = part->contraction ? NULL : history_find(job, part->kernel);
    if (!h || h->recalls.count != 1 || !h->stores.count)
        return NULL;
    const Recall *recall = h->recalls.items;
    int64_t gap;
    bool takes_all =
        expr_match_difference(job, recall->span.end, expr_var(job, h->time.index), &gap) && !gap &&
        index_is_invariant(recall->span.begin);
    Type type = h->past->type;
    return takes_all && type_equal(recall->total.var->type, type) &&
                   op_has_simd(recall->total.op, type.scalar) &&
                   suits_vectors(h, recall->total.term)
               ? h
               : NULL;
}

// The loop along which the results lie, if its sequences share all of a term but their own past.
static const Loop *find_columns(const History *h, const Setting *setting)
{
    list_each (loop, &h->batch) {
        bool varies = expr_uses_var(h->recalls.items[0].total.term, loop->index);
        list_each (tap, &h->term_taps)
            varies |= expr_uses_var(tap->access, loop->index);
        if (!varies &&
            operand_closeness(h->stores.items[0]->target, loop->index, setting) == MAX_RANK)
            return loop;
    }
    return NULL;
}

// The last tile moves back to end with the columns. A narrow tile takes a load for each product.
static void choose_tile(SolvePlan *plan, int64_t columns, const Target *target)
{
    plan->lanes = target->access_bytes / type_bytes(plan->history->past->type);
    while (plan->lanes > MAX_LANES || (plan->lanes > columns && plan->lanes > 2))
        plan->lanes /= 2;
    int registers = target->vector_registers - 2, widest = registers >= 24 ? MAX_SOLVE_VECTORS : 2;
    int64_t least_cost = INT64_MAX;
    plan->vectors = 1;
    for (int64_t vectors = 1; vectors <= widest && vectors * plan->lanes <= columns; vectors++) {
        int64_t tiles = (columns - 1) / (vectors * plan->lanes) + 1,
                cost = tiles * (3 * vectors + 1);
        if (cost <= least_cost) {
            least_cost = cost;
            plan->vectors = (int)vectors;
        }
    }
    int rows = registers / plan->vectors - 1;
    plan->rows = rows < MAX_CHOSEN_ROWS ? rows : MAX_CHOSEN_ROWS;
}

static bool follow_tiles(SolvePlan *plan, const Directive *rows, const Directive *columns)
{
    if (columns && columns->factors.count != 2)
        return false;
    int64_t height = rows ? rows->factors.items[0] : plan->rows;
    int64_t vectors = columns ? columns->factors.items[0] : plan->vectors;
    int64_t lanes = columns ? columns->factors.items[1] : plan->lanes;
    if (height < 1 || height > MAX_SOLVE_ROWS || vectors < 1 || vectors > MAX_SOLVE_VECTORS ||
        lanes != power_within(lanes, 2, MAX_LANES))
        return false;
    plan->rows = (int)height;
    plan->vectors = (int)vectors;
    plan->lanes = (int)lanes;
    return true;
}

static Directives write_directives(Job *job, const SolvePlan *plan, const Directive *rows,
                                   const Directive *columns)
{
    const char *time = plan->history->time.index->name, *across = plan->columns.index->name;
    const char *levels[] = {directive_level_name(job, rows, 0, time, "row"),
                            directive_level_name(job, columns, 0, across, "vector"),
                            directive_level_name(job, columns, 1, across, "lane")};
    LIST(const char *) loops = {0};
    list_each (loop, &plan->batch)
        list_push(job, &loops, loop->index->name);
    const char *const inside[] = {across, time, levels[0], levels[1], levels[2]};
    for (size_t i = 0; i < COUNT_OF(inside); i++)
        list_push(job, &loops, inside[i]);

    Directives out = {0};
    list_push(job, &out, directive_tile(job, time, 1, &(int64_t){plan->rows}, levels));
    list_push(job, &out,
              directive_tile(job, across, 2, (int64_t[]){plan->vectors, plan->lanes}, levels + 1));
    directives_add(job, &out, DIRECTIVE_ORDER, loops.items, loops.count);
    directives_add(job, &out, DIRECTIVE_BLOCKS, loops.items, plan->batch.count + 1);
    directives_add(job, &out, DIRECTIVE_UNROLL, levels, 2);
    directives_add(job, &out, DIRECTIVE_VECTOR, levels + 2, 1);
    return out;
}

const void *solve_complete(Job *job, const void *match, const Setting *setting,
                           Directives *directives, const char **why_not)
{
    const History *h = match;
    const Loop *across = setting->target->has_simd ? find_columns(h, setting) : NULL;
    if (!across)
        return NULL;
    if (h->is_reversed && total_is_ordered(&h->recalls.items[0].total, setting->math)) {
        *why_not = "its terms must stay in their written order";
        return NULL;
    }
    Context c = {.job = job, .setting = setting, .names = job_array(job, Map, 1)};
    c.nest = loops_join(job, &h->batch, &(Loops){0});
    list_push(job, &c.nest, h->time);
    SolvePlan *plan = job_make(job, SolvePlan, h, .columns = *across);
    list_each (loop, &h->batch)
        if (loop != across)
            list_push(job, &plan->batch, *loop);

    const Directive *rows = directives_find_tile(directives, h->time.index);
    const Directive *columns = directives_find_tile(directives, across->index);
    int64_t sequences = spread_new(&c, across).size;
    choose_tile(plan, sequences, setting->target);
    bool is_small = sequences < MIN_SEQUENCES || spread_new(&c, &h->time).size < MIN_TIMES;
    if (!follow_tiles(plan, rows, columns) || (is_small && !directives->count))
        return NULL;
    Directives written = write_directives(job, plan, rows, columns);
    if (!directives_include(job, &written, directives))
        return NULL;
    if (sequences < solve_width(plan)) {
        *why_not = "it has too few sequences to fill a tile";
        return NULL;
    }
    *directives = written;
    return plan;
}
