// Lowers a stencil: the levels that it starts from, a loop of launches that take several steps
// each, and its results. Starts and results that need only their own cell are part of those
// launches.

#include "lower/mapping.h"
#include "lower/stencil/grid.h"

enum { POINT_THREADS = 256 };

// Starts and results as launches of their own

static void begin_points(const Grid *g, const char *name, const Loops *nest)
{
    IrBuilder *b = g->b;
    IrValue *count = lower_count_nest(g->l, nest);
    int threads = g->l->setting->target->max_block_threads > 1 ? POINT_THREADS : 1;
    lower_begin_launch(g->l, name, ir_quotient_up(b, count, ir_index(b, POINT_THREADS)),
                       (IrLaunch){.threads = threads});
    IrValue *thread = lower_begin_threads(g->l, POINT_THREADS);
    IrValue *point = ir_add(b, ir_binary_int(b, OP_MUL, ir_block_id(b), POINT_THREADS), thread);
    ir_begin_if(b, ir_binary(b, OP_LT, point, count));
    lower_bind_nest(g->l, nest, point);
}

static void end_points(const Grid *g)
{
    ir_end(g->b);
    lower_end_threads(g->l);
    ir_end(g->b);
}

static void lower_starts(const Grid *g)
{
    IrBuilder *b = g->b;
    const Stencil *stencil = g->stencil;
    Loops box = {0};
    for (int a = 0; a < stencil->axis_count; a++)
        list_push(g->l->job, &box, stencil->axes[a].loop);
    BankReader reader = {g, ir_index(b, 0), grid_lower_bound(g, stencil->levels.begin), true};
    g->l->storage = (Storage){.load = grid_read_bank, .data = &reader};
    list_each (start, &stencil->starts) {
        begin_points(g, "start", &box);
        lower_bind(g->l, stencil->levels.index, ir_binary_int(b, OP_SUB, reader.next, start->lag));
        IrValue *value = lower_expr(g->l, start->value);
        ir_store(b, g->banks[start->field],
                 grid_address(g, start->field, reader.bank, ir_index(b, start->lag)), value);
        grid_store_output(g, start->field, value, start->exists);
        end_points(g);
    }
    g->l->storage = (Storage){0};
}

static void lower_results(const Grid *g, IrValue *bank, IrValue *next)
{
    g->l->storage = (Storage){.load = grid_read_bank, .data = &(BankReader){g, bank, next, false}};
    list_each (result, &g->stencil->results) {
        begin_points(g, "result", &(*result)->loops);
        grid_lower_step(g, *result);
        end_points(g);
    }
    g->l->storage = (Storage){0};
}

// The launches of steps

static void place_banks(Grid *g, IrValue *leg_count)
{
    IrBuilder *b = g->b;
    const Stencil *stencil = g->stencil;
    IrValue *bank_count = ir_index(b, 2);
    if (stencil->starts_by_cell && stencil->cell_results.count == stencil->results.count)
        bank_count =
            ir_select(b, ir_binary_int(b, OP_GT, leg_count, 1), bank_count, ir_index(b, 0));
    for (int f = 0; f < stencil->field_count; f++) {
        const Field *field = &stencil->fields[f];
        IrValue *levels = ir_binary_int(b, OP_MUL, bank_count, field->kept);
        g->banks[f] = ir_workspace(b, field->tensor->name, field->tensor->type,
                                   ir_mul(b, levels, g->level_cells));
    }
}

// How the steps are shared out. The marches come after the first of the tiles' launches.
typedef struct {
    IrValue *begin, *total;
    IrValue *tile_steps, *tiled; // in one launch of tiles, and in all of them
    IrValue *march_count, *leg_count;
    int march_steps;
} Itinerary;

static Itinerary plan_legs(const Grid *g, const StencilPlan *plan)
{
    IrBuilder *b = g->b;
    const Stencil *stencil = g->stencil;
    Itinerary it = {.begin = grid_lower_bound(g, stencil->levels.begin),
                    .march_count = ir_index(b, 0)};
    it.total =
        ir_binary_int(b, OP_MAX, ir_sub(b, grid_lower_bound(g, stencil->levels.end), it.begin), 0);
    it.tile_steps =
        ir_select(b, g->is_whole, ir_index(b, INT32_MAX / 2), ir_index(b, g->plan->steps));
    if (plan->march_axis != NO_MARCH) {
        IrValue *each = ir_index(b, it.march_steps = plan->steps);
        IrValue *between = ir_sub(b, it.total, ir_binary_int(b, OP_MUL, it.tile_steps, 2));
        it.march_count =
            ir_binary(b, OP_MIN, ir_quotient_up(b, ir_binary_int(b, OP_MAX, between, 0), each),
                      ir_quotient(b, it.total, each));
    }
    it.tiled = ir_binary_int(
        b, OP_MAX, ir_sub(b, it.total, ir_binary_int(b, OP_MUL, it.march_count, it.march_steps)),
        0);
    bool needs_leg = stencil->starts_by_cell || stencil->cell_results.count > 0;
    IrValue *fewest = ir_select(b, ir_binary_int(b, OP_GT, it.march_count, 0), ir_index(b, 2),
                                ir_index(b, needs_leg));
    it.leg_count = ir_add(b, it.march_count,
                          ir_binary(b, OP_MAX, ir_quotient_up(b, it.tiled, it.tile_steps), fewest));
    return it;
}

static Leg leg_at(const Grid *g, const Itinerary *it, IrValue *number)
{
    IrBuilder *b = g->b;
    const Stencil *stencil = g->stencil;
    IrValue *marched = ir_binary_int(b, OP_MAX, ir_binary_int(b, OP_SUB, number, 1), 0);
    marched = ir_binary(b, OP_MIN, marched, it->march_count);
    IrValue *tiled =
        ir_binary(b, OP_MIN, ir_mul(b, ir_sub(b, number, marched), it->tile_steps), it->tiled);
    IrValue *done = ir_add(b, tiled, ir_binary_int(b, OP_MUL, marched, it->march_steps));
    IrValue *never = ir_int(b, SCALAR_BOOL, 0);
    return (Leg){
        .first_level = ir_named(ir_add(b, it->begin, done), "first_level"),
        .step_count =
            ir_named(ir_binary(b, OP_MIN, ir_sub(b, it->tiled, tiled), it->tile_steps), "steps"),
        .bank = ir_named(ir_residue(b, number, ir_index(b, 2)), "bank"),
        .is_first = stencil->starts_by_cell ? ir_binary_int(b, OP_EQ, number, 0) : never,
        .is_last = stencil->cell_results.count == stencil->results.count
                       ? ir_binary(b, OP_EQ, ir_binary_int(b, OP_ADD, number, 1), it->leg_count)
                       : never,
    };
}

static void lower_legs(const Grid *g, const StencilPlan *plan, const Itinerary *it)
{
    IrBuilder *b = g->b;
    bool marches = plan->march_axis != NO_MARCH;
    Grid march = grid_new(g->l, plan);
    memcpy(march.banks, g->banks, sizeof march.banks);
    if (marches)
        march_measure(&march);

    IrValue *number = ir_begin_for(b, "leg", ir_index(b, 0), it->leg_count, ir_index(b, 1));
    Leg leg = leg_at(g, it, number);
    if (marches) {
        IrValue *is_later = ir_binary_int(b, OP_GT, number, 0);
        ir_begin_if(b,
                    ir_binary(b, OP_AND, is_later, ir_binary(b, OP_LE, number, it->march_count)));
        march_lower_leg(&march, &leg);
        ir_else(b);
    }
    (g->l->setting->target->max_block_threads > 1 ? tile_lower_leg : cache_lower_leg)(g, &leg);
    if (marches)
        ir_end(b);
    ir_end(b);
}

void stencil_lower(Lowering *l, const void *plan)
{
    IrBuilder *b = l->b;
    const StencilPlan *design = plan;
    Grid g = grid_new(l, design->march_axis == NO_MARCH ? design : design->ends);
    Itinerary it = plan_legs(&g, design);
    place_banks(&g, it.leg_count);
    if (!g.stencil->starts_by_cell)
        lower_starts(&g);
    lower_legs(&g, design, &it);
    if (g.stencil->cell_results.count == 0)
        lower_results(&g, ir_residue(b, it.leg_count, ir_index(b, 2)),
                      ir_add(b, it.begin, it.total));
}
