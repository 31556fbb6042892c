// Moves what each cell reads or stores between memory and the lanes, for some steps at a time.
//
// Memory is walked along a row of one lane after another, in whole vectors. Those lines are turned
// over in registers, a square at a time, so that a step finds its lanes side by side.

#include "analysis/part_index.h"
#include "ir/bounds.h"
#include "lower/lockstep/group.h"
#include "lower/nest_index.h"
#include "lower/shuffle.h"

// One read's or store's way through the steps of a stretch.
typedef struct {
    Group *g;
    const Staging *stage;
    const Stretch *stretch;
    const Expr *value; // that is read, or the target
    const Expr *condition;
    bool is_store;
} Transfer;

Staging stage_new(Group *g, const char *name, Scalar scalar)
{
    int steps = lockstep_staged_steps(g->plan);
    Staging stage = {group_new_lanes(g, name, scalar, (int64_t)steps * g->plan->strip_rows, false),
                     group_new_lanes(g, "lines", scalar, steps, false)};
    group_clear(g, stage.lines, steps); // Only the cells that exist are read.
    stage.lines = (Lanes){stage.lines.buffer, 1, steps};
    return stage;
}

IrValue *stage_index(const Group *g, IrValue *staged, IrValue *row)
{
    return ir_add(g->b, ir_binary_int(g->b, OP_MUL, staged, g->plan->strip_rows), row);
}

static int vector_lanes(const Transfer *t)
{
    int lanes = t->g->l->setting->target->access_bytes / type_bytes(t->stage->cells.buffer->type);
    return lanes < MAX_LANES ? lanes : MAX_LANES;
}

// Between the lines and one row of the cells. Shuffles take any type as words of its size.
static void turn_over(const Transfer *t, IrValue *row)
{
    const Group *g = t->g;
    IrBuilder *b = g->b;
    int side = (int)common_divisor(vector_lanes(t), g->width);
    Type word = type_of(SCALAR_U8 + __builtin_ctz(type_bytes(t->stage->cells.buffer->type)), 1);
    MemorySquare lines = {ir_view(b, t->stage->lines.buffer, ir_index(b, 0), word),
                          .pitch = t->stage->lines.lane_pitch};
    MemorySquare cells = {ir_view(b, t->stage->cells.buffer, ir_index(b, 0), word),
                          .pitch = (int64_t)g->plan->strip_rows * g->width};
    IrValue *step = ir_begin_for(b, "step", ir_index(b, 0), span_length(b, t->stretch->steps),
                                 ir_index(b, side));
    IrValue *lane =
        ir_begin_for(b, "lane", ir_index(b, 0), ir_index(b, g->width), ir_index(b, side));
    step->count = lane->count = 1;
    lines.first = ir_add(b, ir_binary_int(b, OP_MUL, lane, lines.pitch), step);
    cells.first = ir_add(b, ir_binary_int(b, OP_MUL, stage_index(g, step, row), g->width), lane);
    shuffle_copy_square(b, t->is_store ? lines : cells, t->is_store ? cells : lines, side);
    ir_end(b);
    ir_end(b);
}

static void bind_axis(const Group *g, bool is_row, IrValue *coordinate)
{
    lower_bind(g->l, g->plane->coordinates[g->work->rows_axis ^ !is_row], coordinate);
}

// Narrows the columns of the bound row by those terms of a condition that are linear in them, and
// returns the others.
static const Expr *limit_columns(const Group *g, Span *columns, const Expr *condition)
{
    Job *job = g->l->job;
    const Expr *rest = condition_constant(job, true);
    Exprs terms = condition_terms(job, condition);
    bind_axis(g, false, ir_index(g->b, 0));
    list_each (term, &terms) {
        const Expr *limit = condition_as_limit(job, *term);
        int64_t factor;
        if (limit && index_factor(job, limit, g->plane->coordinates[!g->work->rows_axis], &factor))
            *columns = span_limit(g->b, *columns, factor, lower_expr(g->l, limit));
        else
            rest = condition_and(job, rest, *term);
    }
    return rest;
}

// Asks for the open lane's line of the next stretch, which may be the first of the next strip.
static void prefetch(const Transfer *t, IrValue *row)
{
    const Group *g = t->g;
    IrBuilder *b = g->b;
    const Expr *access = t->value;
    int sign = lockstep_direction(g->l->job, g->plan, g->l->setting, access);
    if (!sign)
        return;
    IrValue *goes_on = ir_binary(b, OP_LT, t->stretch->steps.end, t->stretch->end_step);
    IrValue *next_row = ir_binary_int(b, OP_ADD, row, lockstep_sweep_rows(g->plan));
    bind_axis(g, true, ir_select(b, goes_on, row, next_row));
    bind_axis(g, false,
              group_column(g, ir_select(b, goes_on, t->stretch->steps.end, g->leg.begin)));
    const Placement *placement = map_get(&g->l->placements, access->tensor);
    int bytes = type_bytes(access->type), length = lockstep_staged_steps(g->plan) * bytes;
    IrValue *offset = ir_binary_int(b, OP_MUL, lower_offset(g->l, access), bytes);
    for (int byte = 0; byte < length; byte += LINE_BYTES)
        ir_call(b, PREFETCH, VOID, placement->buffer,
                ir_binary_int(b, OP_ADD, offset, (int64_t)sign * (byte + LINE_BYTES - bytes)));
}

static void move_cell(const Transfer *t, IrValue *column, const Expr *condition)
{
    const Group *g = t->g;
    IrValue *place = ir_sub(g->b, column, group_column(g, t->stretch->steps.begin));
    bind_axis(g, false, column);
    if (!t->is_store) {
        group_set(g, t->stage->lines, place,
                  (condition_is_true(condition) ? lower_expr : lower_carefully)(g->l, t->value));
        return;
    }
    IrValue *value = ir_convert(g->b, t->value->type.scalar, group_get(g, t->stage->lines, place));
    lower_stmt(g->l, &(Stmt){.kind = STMT_EQUATION,
                             .target = t->value,
                             .value = lower_stand_in(g->l, value),
                             .condition = condition});
}

static void move_line(const Transfer *t, IrValue *strip_row)
{
    Group *g = t->g;
    IrBuilder *b = g->b;
    IrValue *row = group_row(g, ir_add(b, t->stretch->first_row, strip_row));
    IrValue *exists =
        ir_binary(b, OP_LT, row, ir_convert(b, SCALAR_INDEX, group_get_at(g, g->rows, 0)));
    ir_begin_if(b, ir_binary(b, OP_AND, exists, ir_binary(b, OP_LT, g->lane, g->real_count)));
    prefetch(t, row);
    bind_axis(g, true, row);
    Span columns = span_intersect(
        b, (Span){group_column(g, t->stretch->steps.begin), group_column(g, t->stretch->steps.end)},
        (Span){ir_index(b, 1), ir_convert(b, SCALAR_INDEX, group_get_at(g, g->columns, 0))});
    const Expr *condition = limit_columns(g, &columns, t->condition);
    int lanes = vector_lanes(t);
    ir_begin_if(b, ir_binary_int(b, OP_GE, span_length(b, columns), lanes));
    move_cell(t, span_begin_vectors(b, columns, lanes, columns.end), condition);
    ir_end(b);
    ir_end(b);
    ir_else(b);
    move_cell(t, span_begin_lanes(b, columns), condition);
    for (int open = 3; open; open--)
        ir_end(b);
}

static void move_rows(const Transfer *t)
{
    Group *g = t->g;
    IrValue *row = group_begin_count(g, "row", ir_index(g->b, g->plan->strip_rows));
    if (t->is_store)
        turn_over(t, row);
    group_begin_lanes(g, false, false);
    move_line(t, row);
    ir_end(g->b);
    if (!t->is_store)
        turn_over(t, row);
    ir_end(g->b);
}

void stage_read(Group *g, const Staging *stage, const Hoist *hoist, const Stretch *stretch)
{
    Job *job = g->l->job;
    const Expr *read = hoist->value, *is_safe = condition_constant(job, true);
    if (hoist->is_guarded && read->kind != EXPR_ACCESS)
        is_safe = condition_constant(job, false);
    for (int d = 0; hoist->is_guarded && read->kind == EXPR_ACCESS && d < read->args.count; d++) {
        Range all = {expr_index(job, 0), expr_cast(job, SCALAR_INDEX, read->tensor->shape[d])};
        is_safe = condition_and(
            job, is_safe,
            condition_within(job, expr_cast(job, SCALAR_INDEX, read->args.items[d]), all));
    }
    move_rows(&(Transfer){g, stage, stretch, read, is_safe, false});
}

void stage_store(Group *g, const Staging *stage, const Stmt *store, const Stretch *stretch)
{
    move_rows(&(Transfer){g, stage, stretch, store->target, store->condition, true});
}
