// Takes a whole tile through a launch's steps, in a loop over them.

#include "lower/stencil/rack.h"

typedef struct {
    const Patch *p;
    Rack levels[MAX_FIELDS]; // by lag
    Sheet *fixed;            // by coefficient: those that do not change,
    Rack *ahead;             // and the coming levels of the others
} Tile;

typedef struct {
    int field;
    Sheet values;
    const Expr *exists;
} OutputLevel;

static void store_output(const Patch *p, int cell, const void *data)
{
    const OutputLevel *level = data;
    grid_store_output(p->grid, level->field, level->values[cell], level->exists);
}

static void store_if_output(const Patch *p, int field, Sheet values, const Expr *exists)
{
    if (p->stencil->fields[field].tensor->role == TENSOR_OUTPUT)
        patch_each_kept(p, false, store_output, &(OutputLevel){field, values, exists});
}

static void compute_start(const Tile *t, const Start *start)
{
    const Patch *p = t->p;
    Sheet values = patch_sheet(p);
    for (int cell = 0; cell < p->cell_count; cell++) {
        patch_bind(p, cell);
        values[cell] = lower_expr(p->l, start->value);
    }
    rack_set(p, &t->levels[start->field], start->lag, values);
    grid_bind_level(p->grid, p->leg, ir_index(p->b, -start->lag));
    store_if_output(p, start->field, values, start->exists);
}

static void load_tile(const Tile *t)
{
    const Patch *p = t->p;
    ir_begin_if(p->b, p->leg->is_first);
    list_each (start, &p->stencil->starts)
        if (p->stencil->starts_by_cell)
            compute_start(t, start);
    ir_else(p->b);
    for (int f = 0; f < p->stencil->field_count; f++)
        for (int lag = 1; lag <= p->stencil->fields[f].depth; lag++)
            rack_set(p, &t->levels[f], lag, patch_load(p, f, lag));
    ir_end(p->b);
}

static void store_results(const Patch *p, int cell, const void *data)
{
    const Tile *t = data;
    IrValue *values[MAX_FIELDS][MAX_LAG + 1] = {{0}};
    for (int f = 0; f < p->stencil->field_count; f++)
        for (int lag = 1; lag <= p->stencil->fields[f].depth; lag++)
            values[f][lag] = t->levels[f].sheets[lag][cell];
    grid_lower_cell_results(p->grid, values);
}

static void store_tile(Tile *t)
{
    const Patch *p = t->p;
    for (int f = 0; f < p->stencil->field_count; f++)
        rack_open(p, &t->levels[f]);
    ir_begin_if(p->b, p->leg->is_last);
    patch_each_kept(p, false, store_results, t);
    ir_else(p->b);
    for (int f = 0; f < p->stencil->field_count; f++)
        for (int lag = 1; lag <= p->stencil->fields[f].depth; lag++)
            patch_store(p, f, lag, t->levels[f].sheets[lag]);
    ir_end(p->b);
}

// A step past the launch's last repeats that one.
static Sheet evaluate_at(const Patch *p, const Coefficient *coefficient, IrValue *step)
{
    IrValue *last = ir_binary_int(p->b, OP_SUB, p->leg->step_count, 1);
    grid_bind_level(p->grid, p->leg, ir_binary(p->b, OP_MIN, step, last));
    return patch_evaluate(p, coefficient);
}

// Returns whether any of them changes.
static bool prepare_coefficients(Tile *t)
{
    const Patch *p = t->p;
    int count = p->update->coefficients.count, depth = stencil_lookahead(p->stencil);
    bool changes = false;
    t->fixed = job_array(p->l->job, Sheet, count);
    t->ahead = job_array(p->l->job, Rack, count);
    for (int c = 0; c < count; c++) {
        const Coefficient *coefficient = &p->update->coefficients.items[c];
        t->fixed[c] = evaluate_at(p, coefficient, ir_index(p->b, 0));
        if (!coefficient->changes)
            continue;
        t->ahead[c] = rack_new(p, t->fixed[c], depth, "ahead");
        for (int n = 0; n < depth; n++)
            rack_set(p, &t->ahead[c], depth - n,
                     n ? evaluate_at(p, coefficient, ir_index(p->b, n)) : t->fixed[c]);
        changes = true;
    }
    return changes;
}

static Sheet take_coefficient(Tile *t, int number, IrValue *step)
{
    const Patch *p = t->p;
    const Coefficient *coefficient = &p->update->coefficients.items[number];
    Rack *ahead = &t->ahead[number];
    if (!coefficient->changes)
        return patch_hide(p, coefficient, t->fixed[number]);
    rack_open(p, ahead);
    Sheet values = ahead->sheets[ahead->depth];
    ahead->sheets[0] = evaluate_at(p, coefficient, ir_binary_int(p->b, OP_ADD, step, ahead->depth));
    rack_shift(ahead);
    rack_close(p, ahead);
    return values;
}

static void take_step(Tile *t, IrValue *step)
{
    const Patch *p = t->p;
    const Update *update = p->update;
    int field_count = p->stencil->field_count;
    Sheet *coefficients = job_array(p->l->job, Sheet, update->coefficients.count);
    Sheet *taps = job_array(p->l->job, Sheet, update->taps.count);
    for (int c = 0; c < update->coefficients.count; c++)
        coefficients[c] = take_coefficient(t, c, step);
    for (int f = 0; f < field_count; f++)
        rack_open(p, &t->levels[f]);
    grid_bind_level(p->grid, p->leg, step);
    exchange_begin_turn(p->exchange, step);
    for (int f = 0; f < field_count; f++) {
        for (int n = 0; n < update->taps.count; n++) {
            const Tap *tap = &update->taps.items[n];
            taps[n] = t->levels[tap->field].sheets[tap->lag];
            if (tap->readers >> f & 1)
                exchange_publish(p->exchange, tap, taps[n]);
        }
        exchange_wait(p->exchange);
        t->levels[f].sheets[0] = patch_compute(p, f, taps, coefficients);
        store_if_output(p, f, t->levels[f].sheets[0], p->stencil->fields[f].exists);
    }
    exchange_end_turn(p->exchange);
    for (int f = 0; f < field_count; f++) {
        rack_shift(&t->levels[f]);
        rack_close(p, &t->levels[f]);
    }
}

static void lower_tile(Patch *p)
{
    IrBuilder *b = p->b;
    Tile t = {.p = p};
    for (int f = 0; f < p->stencil->field_count; f++) {
        const Field *field = &p->stencil->fields[f];
        t.levels[f] = rack_of_type(p, field->tensor->type, field->depth, field->tensor->name);
    }
    load_tile(&t);
    ir_begin_if(b, ir_binary_int(b, OP_GT, p->leg->step_count, 0));
    bool looks_ahead = prepare_coefficients(&t);
    IrValue *step = ir_begin_for(b, "step", ir_index(b, 0), p->leg->step_count, ir_index(b, 1));
    // Unrolling lets registers take turns, where they would otherwise be copied.
    step->count = looks_ahead ? stencil_lookahead(p->stencil) : p->is_interior ? 2 : 1;
    take_step(&t, step);
    ir_end(b);
    ir_end(b);
    store_tile(&t);
}

void tile_lower_leg(const Grid *grid, const Leg *leg)
{
    patch_launch(grid, leg, "steps", lower_tile);
}
