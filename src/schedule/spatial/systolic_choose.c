// Chooses a contraction's tiles: the grid, the slots and the feeders' depth that the model prices
// lowest. Which loops give them is settled by the least padding.

#include <math.h>

#include "schedule/spatial/systolic.h"

static const int64_t GRID_SIDES[] = {1, 2, 4, 8, 10, 12, 16, 20};
enum { MAX_LANE_COUNT = 16, MAX_SIDE_SLOTS = 32, MAX_FED_STEPS = 32 };

typedef struct {
    const SystolicPlan *blank;
    const Setting *setting;
    Datapath term;
    double extents[MAX_SYSTOLIC_LOOPS];
    Tiling best;
    double least_cost;
} Search;

static double padding(const Search *s, int loop, int64_t span)
{
    return ceil(s->extents[loop] / (double)span) * (double)span / s->extents[loop];
}

// The loop whose tile can grow by a factor with the least new padding, or -1. Slots may also come
// from the batch. Of equals the last wins, since it is likelier to run along memory.
static int find_loop(const Search *s, LoopRole role, bool is_slot, const int64_t *spans,
                     int64_t factor)
{
    const Contraction *contraction = s->blank->contraction;
    bool takes_last = role == ROLE_DEPTH && systolic_keeps_order(contraction, s->setting->math);
    int best = -1;
    double least = INFINITY;
    for (int loop = 0; loop < contraction->loops.count; loop++) {
        LoopRole own = contraction->loops.items[loop].role;
        double growth = padding(s, loop, spans[loop] * factor) / padding(s, loop, spans[loop]);
        if ((own == role || (is_slot && own == ROLE_BATCH)) && (growth <= least || takes_last)) {
            best = loop;
            least = growth;
        }
    }
    return best;
}

static void add_factor(Tiling *tiling, int loop, int64_t factor)
{
    tiling->tiles[loop].factors[tiling->tiles[loop].count++] = factor;
}

// `steps` are each side's slots, and then the depth that a feeder holds.
static Tiling make_tiling(const Search *s, const int64_t *widths, const int64_t *steps)
{
    static const LoopRole roles[GRID_AXES] = {ROLE_FIRST, ROLE_SECOND, ROLE_DEPTH};
    int loop_count = s->blank->contraction->loops.count;
    int64_t spans[MAX_SYSTOLIC_LOOPS], in_time[MAX_SYSTOLIC_LOOPS];
    for (int loop = 0; loop < MAX_SYSTOLIC_LOOPS; loop++)
        spans[loop] = in_time[loop] = 1;

    Tiling tiling = {0};
    for (int axis = 0; axis < GRID_AXES; axis++) {
        int loop = widths[axis] > 1 ? find_loop(s, roles[axis], false, spans, widths[axis]) : -1;
        tiling.axes[axis].loop = loop;
        if (loop >= 0)
            spans[loop] = widths[axis];
        for (int64_t taken = 1; taken < steps[axis]; taken *= 2) {
            loop = find_loop(s, roles[axis], axis != GRID_LANES, spans, 2);
            if (loop < 0)
                break;
            spans[loop] *= 2;
            in_time[loop] *= 2;
        }
    }
    for (int loop = 0; loop < loop_count; loop++)
        if (in_time[loop] > 1)
            add_factor(&tiling, loop, in_time[loop]);
    for (LevelId *axis = tiling.axes; axis < tiling.axes + GRID_AXES; axis++)
        if (axis->loop >= 0) {
            add_factor(&tiling, axis->loop, widths[axis - tiling.axes]);
            axis->level = tiling.tiles[axis->loop].count;
        }
    return tiling;
}

static void consider_grid(Search *s, const int64_t *widths)
{
    SystolicPlan plan = *s->blank;
    for (int64_t slots = 1; slots <= MAX_SIDE_SLOTS; slots *= 2)
        for (int64_t fed = 2; fed <= MAX_FED_STEPS; fed *= 4) {
            Tiling tiling = make_tiling(s, widths, (int64_t[]){slots, slots, fed});
            systolic_arrange(&plan, &tiling, NULL);
            double cost =
                estimate_cost(systolic_estimate(&plan, s->term, s->setting), s->setting->target);
            if (cost < s->least_cost) {
                s->least_cost = cost;
                s->best = tiling;
            }
        }
}

Tiling systolic_choose(Job *job, const SystolicPlan *blank, const Setting *setting)
{
    Search s = {blank, setting, systolic_term(job, blank), .least_cost = INFINITY};
    for (int loop = 0; loop < blank->contraction->loops.count; loop++)
        s.extents[loop] =
            fmax(estimate_size(blank->contraction->loops.items[loop].extent, &setting->sizes), 1);
    s.best = make_tiling(&s, (int64_t[]){1, 1, 1}, (int64_t[]){1, 1, 1});

    // Terms that need no DSP take logic, which is not modelled: they count as half of one.
    s.term.dsps = fmax(s.term.dsps, 0.5);
    for (size_t rows = 0; rows < COUNT_OF(GRID_SIDES); rows++)
        for (size_t columns = 0; columns < COUNT_OF(GRID_SIDES); columns++)
            for (int64_t lanes = 1; lanes <= MAX_LANE_COUNT; lanes *= 2)
                consider_grid(&s, (int64_t[]){GRID_SIDES[rows], GRID_SIDES[columns], lanes});
    return s.best;
}
