// Positions, tests and addresses of a group's elements.

#include "lower/stationary/group.h"

void group_barrier(const Group *g)
{
    if (stationary_group_threads(g->plan) > g->l->setting->target->warp_lanes)
        ir_barrier(g->b);
    else
        ir_call(g->b, WARP_SYNC, VOID);
}

void group_set_step(Group *g, IrValue *step)
{
    g->step = step;
    lower_bind(g->l, g->s->step, step);
}

IrValue *group_cell_offset(const Group *g, int axis, int cell)
{
    return ir_binary_int(g->b, OP_ADD, g->lanes[axis], (int64_t)cell * g->plan->lanes[axis]);
}

IrValue *group_line_offset(const Group *g, int element)
{
    return ir_binary_int(g->b, OP_ADD, g->thread,
                         (int64_t)element * stationary_group_threads(g->plan));
}

IrValue *group_bind_offset(const Group *g, int axis, IrValue *offset)
{
    lower_bind(g->l, g->s->axes[axis].position, ir_add(g->b, g->origins[axis], offset));
    return ir_binary_int(g->b, OP_LT, offset, stationary_tile(g->plan, axis));
}

IrValue *group_bind_element(const Group *g, Shape shape, int element)
{
    if (shape_is_line(shape))
        return group_bind_offset(g, line_axis(shape), group_line_offset(g, element));
    for (int axis = 0; axis < AXES && shape == SHAPE_PLANE; axis++)
        group_bind_offset(g, axis, group_cell_offset(g, axis, group_cell(g, element, axis)));
    return ir_int(g->b, SCALAR_BOOL, true);
}

bool test_is_false(const IrValue *test)
{
    return test->op == IR_CONSTANT && !test->constant.i;
}

IrValue *group_test(const Group *g, IrValue *holds, const Expr *condition)
{
    holds = holds ? holds : ir_int(g->b, SCALAR_BOOL, true);
    // A subscript that is read from an input is read only once the terms before it have held.
    if (expr_reads_tensor(condition, NULL)) {
        const Var *so_far = job_make(g->l->job, Var, .kind = VAR_INDEX, .type = TYPE(BOOL));
        lower_bind(g->l, so_far, holds);
        return lower_expr(g->l, condition_and(g->l->job, expr_var(g->l->job, so_far), condition));
    }
    Exprs terms = condition_terms(g->l->job, condition);
    for (int n = 0; n < terms.count && !test_is_false(holds); n++)
        holds = ir_binary(g->b, OP_AND, holds, lower_expr(g->l, terms.items[n]));
    return holds;
}

void group_begin_if(const Group *g, IrValue *test)
{
    if (test->op != IR_CONSTANT || test_is_false(test))
        ir_begin_if(g->b, test);
}

void group_end_if(const Group *g, const IrValue *test)
{
    if (test->op != IR_CONSTANT || test_is_false(test))
        ir_end(g->b);
}

Shelf *shelf_new(const Group *g, const Field *field, StationaryBuffer layout)
{
    int count = layout.copies * layout.rows * layout.stride;
    IrValue *buffer = ir_alloc(g->b, SPACE_SHARED, field->type, (int64_t)count * g->plan->groups,
                               layout.width * type_bytes(field->type));
    return job_make(g->l->job, Shelf, layout, ir_named(buffer, field->name),
                    ir_binary_int(g->b, OP_MUL, g->number, count));
}

// A lane's cells lie side by side in runs, so that a plane reads several with one instruction.
IrValue *shelf_index(const Group *g, const Shelf *shelf, const Field *field, IrValue *row,
                     IrValue *offset)
{
    IrBuilder *b = g->b;
    const StationaryBuffer *layout = &shelf->layout;
    if (layout->copies > 1)
        row = ir_add(b, row,
                     ir_binary_int(b, OP_MUL, ir_binary_int(b, OP_MOD, g->step, layout->copies),
                                   layout->rows));
    IrValue *index = ir_add(b, shelf->first, ir_binary_int(b, OP_MUL, row, layout->stride));
    if (field->shape == SHAPE_SCALAR)
        return index;
    if (layout->width == 1)
        return ir_add(b, index, offset);
    int lanes = g->plan->lanes[line_axis(field->shape)], span = lanes * layout->width;
    IrValue *run = ir_binary_int(b, OP_MUL, ir_binary_int(b, OP_DIV, offset, span), span);
    IrValue *lane =
        ir_binary_int(b, OP_MUL, ir_binary_int(b, OP_MOD, offset, lanes), layout->width);
    IrValue *cell =
        ir_binary_int(b, OP_MOD, ir_binary_int(b, OP_DIV, offset, lanes), layout->width);
    return ir_add(b, ir_add(b, index, run), ir_add(b, lane, cell));
}
