// Marches a tile's rows through a pipeline of steps. In each turn every stage computes one row from
// the latest rows of the stages before it. Rows that would enter the pipeline before its first turn
// are zeros, which spoil no more than the halo.

#include "lower/stencil/rack.h"

// What is loaded for each row. A trip's loads are in flight during the trip before it.
typedef struct {
    int field, lag;    // a level in the bank,
    Coefficient input; // or else a load that is part of a coefficient
    int delay;
    Rack queue;
} Feed;

typedef struct {
    Patch *p;
    Job *job;
    const StencilPlan *plan;
    int unrolling;
    Pipeline pipeline;
    Rack windows[MAX_LAG + MAX_MARCH_STEPS][MAX_FIELDS];
    LIST(Feed) feeds;
    // By coefficient. One that differs from row to row is computed as its row enters the pipeline,
    // from the feeds that stand in for its loads, and then follows the row.
    Sheet *fixed;
    const Expr **formulas;
    Rack *followers;
    const Coefficient *coefficient; // the one at hand
} March;

static Rack *window_of(March *m, int step, int field)
{
    return &m->windows[MAX_LAG + step][field];
}

// Rows count from the first that the block keeps.
static void move_to_row(March *m, IrValue *turn, int delay)
{
    m->p->corners[m->plan->march_axis] = ir_binary_int(m->p->b, OP_SUB, turn, delay);
}

// Feeds

static Sheet load_feed(March *m, const Feed *feed, IrValue *turn)
{
    move_to_row(m, turn, feed->delay);
    return feed->input.value ? patch_evaluate(m->p, &feed->input)
                             : patch_load(m->p, feed->field, feed->lag);
}

static void add_feed(March *m, Feed feed, IrValue *first_turn)
{
    for (int n = 0; n < m->unrolling; n++) {
        Sheet row = load_feed(m, &feed, ir_binary_int(m->p->b, OP_ADD, first_turn, n));
        if (n == 0)
            feed.queue = rack_new(m->p, row, m->unrolling, "ahead");
        rack_set(m->p, &feed.queue, m->unrolling - n, row);
    }
    list_push(m->job, &m->feeds, feed);
}

// A load comes with the test that makes it safe. One of a condition stays where it is.
static const Expr *take_out_load(const Expr *node, void *data)
{
    March *m = data;
    const Expr *access = node->kind == EXPR_SELECT ? node->args.items[1] : node;
    if (access->kind != EXPR_ACCESS)
        return NULL;
    if (node->type.scalar == SCALAR_BOOL)
        return node;
    list_each (feed, &m->feeds)
        if (feed->input.value && feed->input.axes == m->coefficient->axes &&
            expr_equal(feed->input.value, node))
            return expr_var(m->job, feed->input.var);
    Feed feed = {.input = {job_make(m->job, Var, VAR_INDEX, "input", .type = node->type), node,
                           .axes = m->coefficient->axes}};
    add_feed(m, feed, m->p->grid->first_turn);
    return expr_var(m->job, feed.input.var);
}

// The row that a feed has for this turn, in whose place it starts to load one for the next trip.
static Sheet take_feed(March *m, Feed *feed, IrValue *turn)
{
    Sheet row = feed->queue.sheets[m->unrolling];
    feed->queue.sheets[0] = load_feed(m, feed, ir_binary_int(m->p->b, OP_ADD, turn, m->unrolling));
    rack_shift(&feed->queue);
    return row;
}

// Coefficients

static bool follows_rows(const March *m, const Coefficient *coefficient)
{
    return coefficient->axes >> m->plan->march_axis & 1;
}

static void prepare_coefficients(March *m)
{
    const Update *update = m->p->update;
    m->fixed = job_array(m->job, Sheet, update->coefficients.count);
    m->formulas = job_array(m->job, const Expr *, update->coefficients.count);
    m->followers = job_array(m->job, Rack, update->coefficients.count);
    for (int c = 0; c < update->coefficients.count; c++) {
        m->coefficient = &update->coefficients.items[c];
        move_to_row(m, m->p->grid->first_turn, 0);
        m->fixed[c] = patch_evaluate(m->p, m->coefficient);
        bool follows = follows_rows(m, m->coefficient);
        m->followers[c] =
            rack_new(m->p, m->fixed[c], follows ? m->pipeline.most_delay : 0, "coefficient");
        for (int age = 1; age <= m->followers[c].depth; age++)
            rack_set(m->p, &m->followers[c], age, NULL);
        if (follows)
            m->formulas[c] = expr_rewrite(m->job, m->coefficient->value, take_out_load, m);
    }
}

static Sheet evaluate_formula(March *m, const Expr *formula, const Sheet *inputs)
{
    const Patch *p = m->p;
    Sheet values = patch_sheet(p);
    for (int cell = 0; cell < p->cell_count; cell++) {
        if (patch_project(p, m->coefficient, cell) != cell)
            continue;
        patch_bind_for(p, cell, formula);
        for (int n = 0; n < m->feeds.count; n++)
            if (m->feeds.items[n].input.value)
                lower_bind(p->l, m->feeds.items[n].input.var, inputs[n][cell]);
        values[cell] = lower_expr(p->l, formula);
    }
    return patch_pack(p, m->coefficient, values);
}

// The parts of a test are combined a word at a time, so that those which are the same in every row
// leave the loop.
static Sheet compute_follower(March *m, const Expr *formula, const Sheet *inputs)
{
    IrBuilder *b = m->p->b;
    bool is_not = formula->kind == EXPR_OP && formula->op == OP_NOT;
    if (!type_equal(formula->type, TYPE(BOOL)) || !(is_not || formula->kind == EXPR_SELECT) ||
        !expr_uses_var(formula, m->p->stencil->axes[m->plan->march_axis].loop.index) ||
        expr_reads_tensor(formula, NULL))
        return evaluate_formula(m, formula, inputs);
    Sheet parts[3] = {0}, words = patch_sheet(m->p);
    for (int n = 0; n < formula->args.count; n++)
        parts[n] = compute_follower(m, formula->args.items[n], inputs);
    for (int n = 0; n < m->p->cell_count; n++) {
        if (!parts[0][n])
            continue;
        words[n] = ir_unary(b, OP_COMPLEMENT, parts[0][n]);
        if (!is_not)
            words[n] = ir_binary(b, OP_OR, ir_binary(b, OP_AND, parts[0][n], parts[1][n]),
                                 ir_binary(b, OP_AND, words[n], parts[2][n]));
    }
    return words;
}

// Turns

static Sheet tapped_row(March *m, const Tap *tap, int step, int field)
{
    int age = pipeline_age(&m->pipeline, m->plan, tap, step, field);
    return window_of(m, step - tap->lag, tap->field)->sheets[age];
}

static void enter_rows(March *m, IrValue *turn)
{
    Sheet *inputs = job_array(m->job, Sheet, m->feeds.count);
    for (int n = 0; n < m->feeds.count; n++) {
        Feed *feed = &m->feeds.items[n];
        inputs[n] = take_feed(m, feed, turn);
        if (!feed->input.value)
            window_of(m, -feed->lag, feed->field)->sheets[0] = inputs[n];
    }
    move_to_row(m, turn, 0);
    for (int c = 0; c < m->p->update->coefficients.count; c++) {
        m->coefficient = &m->p->update->coefficients.items[c];
        if (m->formulas[c])
            m->followers[c].sheets[0] = compute_follower(m, m->formulas[c], inputs);
    }
}

static void compute_stage(March *m, IrValue *turn, int step, int field)
{
    const Patch *p = m->p;
    const Update *update = p->update;
    int delay = pipeline_stage(&m->pipeline, step, field)->delay, lag = m->plan->steps - step;
    Sheet *taps = job_array(m->job, Sheet, update->taps.count);
    Sheet *coefficients = job_array(m->job, Sheet, update->coefficients.count);
    for (int n = 0; n < update->taps.count; n++)
        if (update->taps.items[n].readers >> field & 1)
            taps[n] = tapped_row(m, &update->taps.items[n], step, field);
    for (int c = 0; c < update->coefficients.count; c++)
        coefficients[c] = m->followers[c].sheets[m->formulas[c] ? delay : 0];
    move_to_row(m, turn, delay);
    grid_bind_level(p->grid, p->leg, ir_index(p->b, step));
    Sheet row = window_of(m, step, field)->sheets[0] = patch_compute(p, field, taps, coefficients);
    if (lag <= p->stencil->fields[field].depth)
        patch_store(p, field, lag, row);
}

static void take_turn(March *m, IrValue *turn, IrValue *number)
{
    const Patch *p = m->p;
    int field_count = p->stencil->field_count;
    exchange_begin_turn(p->exchange, number);
    for (int n = 0; n < m->plan->steps * field_count; n++)
        list_each (tap, &p->update->taps)
            if (tap->readers >> n % field_count & 1)
                exchange_publish(p->exchange, tap,
                                 tapped_row(m, tap, n / field_count, n % field_count));
    enter_rows(m, turn);
    exchange_wait(p->exchange);
    for (int n = 0; n < m->plan->steps * field_count; n++)
        compute_stage(m, turn, n / field_count, n % field_count);
    exchange_end_turn(p->exchange);
}

typedef LIST(Rack *) Racks;

// Returns those that shift at the end of each turn.
static Racks prepare_racks(March *m)
{
    const Stencil *stencil = m->p->stencil;
    Racks racks = {0};
    for (int step = -MAX_LAG; step < m->plan->steps; step++) {
        for (int f = 0; f < stencil->field_count; f++) {
            const MarchStage *stage = pipeline_stage(&m->pipeline, step, f);
            const Tensor *tensor = stencil->fields[f].tensor;
            Rack *window = window_of(m, step, f);
            *window = rack_of_type(m->p, tensor->type, stage->window, tensor->name);
            for (int age = 1; age <= window->depth; age++)
                rack_set(m->p, window, age, NULL);
            list_push(m->job, &racks, window);
            if (step < 0 && stage->is_read)
                add_feed(m, (Feed){.field = f, .lag = -step, .delay = stage->delay},
                         m->p->grid->first_turn);
        }
    }
    prepare_coefficients(m);
    for (int c = 0; c < m->p->update->coefficients.count; c++)
        list_push(m->job, &racks, &m->followers[c]);
    return racks;
}

static void lower_march(Patch *p)
{
    IrBuilder *b = p->b;
    const Grid *g = p->grid;
    March *m =
        job_make(p->l->job, March, p, p->l->job, g->plan, .unrolling = march_unrolling(g->plan));
    pipeline_build(&m->pipeline, m->plan, p->l->setting->target);
    Racks racks = prepare_racks(m);

    IrValue *trip = ir_begin_for(b, "trip", ir_index(b, 0), g->trip_count, ir_index(b, 1));
    trip->count = 1;
    list_each (rack, &racks)
        rack_open(p, *rack);
    list_each (feed, &m->feeds)
        rack_open(p, &feed->queue);
    for (int c = 0; c < p->update->coefficients.count; c++)
        m->followers[c].sheets[0] = patch_hide(p, &p->update->coefficients.items[c], m->fixed[c]);
    for (int n = 0; n < m->unrolling; n++) {
        IrValue *number = ir_binary_int(b, OP_ADD, ir_binary_int(b, OP_MUL, trip, m->unrolling), n);
        take_turn(m, ir_add(b, number, g->first_turn), number);
        list_each (rack, &racks)
            rack_shift(*rack);
    }
    list_each (rack, &racks)
        rack_close(p, *rack);
    list_each (feed, &m->feeds)
        rack_close(p, &feed->queue);
    ir_end(b);
}

void march_measure(Grid *g)
{
    IrBuilder *b = g->b;
    const StencilPlan *plan = g->plan;
    GridAxis *axis = &g->axes[plan->march_axis];
    Pipeline *pipeline = job_array(g->l->job, Pipeline, 1);
    pipeline_build(pipeline, plan, g->l->setting->target);
    int halo = plan->halos[plan->march_axis][0], unrolling = march_unrolling(plan);
    int lead = halo + pipeline->most_delay;

    axis->inner = ir_index(b, plan->march_rows);
    axis->low_halo = ir_index(b, 0);
    axis->tile_count = ir_quotient_up(b, axis->extent, axis->inner);
    g->tile_count = ir_mul(b, g->tile_count, axis->tile_count);
    g->first_turn = ir_index(b, -halo);
    g->trip_count =
        ir_quotient_up(b, ir_binary_int(b, OP_ADD, axis->inner, lead), ir_index(b, unrolling));
    axis->first_touched = -lead;
    axis->end_touched = ir_binary_int(b, OP_ADD, axis->inner, pipeline->most_delay + 2 * unrolling);
}

void march_lower_leg(const Grid *grid, const Leg *leg)
{
    patch_launch(grid, leg, "march", lower_march);
}
