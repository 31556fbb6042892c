// Bounds how fast the values of a max-plus recurrence can move. With that, a check now and then
// shows that 16 bits have been enough.

#include <stdlib.h>

#include "lang/expr.h"
#include "schedule/plane_cell.h"

enum { UNBOUNDED = 1 << 14, NO_WAY = -2 * UNBOUNDED, MAX_NODES = 400 };

// The most that an expression can differ from the neighbour that it comes from, by whether that
// lies at an earlier step. NO_WAY, or thereabouts, if it comes from none such.
typedef struct {
    int64_t from_step, from_row;
} Drift;

typedef struct {
    const CellWork *work;
    const Plane *plane;
    Drift variables[MAX_PLANE_VARIABLES];
    int nodes;
    struct {
        int variable;
        int64_t constant;
    } additions[MAX_NODES]; // of a constant to a neighbour
    int addition_count;
    const Neighbour *table_carrier; // one to which the table's entry is added
    bool has_failed;
} Meter;

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t declared_magnitude(Range range, Scalar scalar)
{
    int64_t begin, end;
    if (range.begin && expr_match_int(range.begin, &begin) && expr_match_int(range.end, &end) &&
        begin > -UNBOUNDED && end < UNBOUNDED)
        return larger(llabs(begin), llabs(end));
    return scalar == SCALAR_BOOL ? 1
           : scalar == SCALAR_I8 ? 128
           : scalar == SCALAR_U8 ? 255
                                 : UNBOUNDED;
}

// What no magnitude of a term passes, or UNBOUNDED at least.
static int64_t magnitude(Meter *m, const Expr *term)
{
    const Expr *const *args = term->args.items;
    const Hoist *hoist = cell_work_hoist(m->work, term);
    int64_t number, most = declared_magnitude((Range){0}, term->type.scalar);
    if (most < UNBOUNDED || ++m->nodes > MAX_NODES ||
        scalars[term->type.scalar].class != CLASS_SIGNED)
        return most;
    switch (term->kind) {
    case EXPR_CONSTANT:
        return expr_match_int(term, &number) && number > -UNBOUNDED ? llabs(number) : UNBOUNDED;
    case EXPR_VAR:
        return hoist ? magnitude(m, hoist->value)
                     : declared_magnitude(term->var->range, term->type.scalar);
    case EXPR_ACCESS: return declared_magnitude(term->tensor->range, term->type.scalar);
    case EXPR_CAST: return magnitude(m, args[0]);
    case EXPR_SELECT: return larger(magnitude(m, args[1]), magnitude(m, args[2]));
    case EXPR_OP: break;
    default: return UNBOUNDED;
    }
    int64_t a = magnitude(m, args[0]), b = term->args.count == 2 ? magnitude(m, args[1]) : 0;
    if (a >= UNBOUNDED || b >= UNBOUNDED)
        return UNBOUNDED;
    switch (term->op) {
    case OP_ADD:
    case OP_SUB: return a + b;
    case OP_MUL: return a * b;
    case OP_NEG:
    case OP_ABS:
    case OP_MIN:
    case OP_MAX: return larger(a, b);
    default: return UNBOUNDED;
    }
}

static int64_t term_magnitude(Meter *m, const Expr *term)
{
    int64_t most = magnitude(m, term);
    m->has_failed |=
        most >= UNBOUNDED || cell_reads_neighbour(m->plane, term) || expr_reads_tensor(term, NULL);
    return m->has_failed ? 0 : most;
}

static Drift measure(Meter *m, const Expr *expr)
{
    const Neighbour *neighbour = plane_neighbour(m->plane, expr);
    if (neighbour && neighbour->back[!m->work->rows_axis])
        return (Drift){0, NO_WAY};
    if (neighbour)
        return neighbour->back[m->work->rows_axis] ? (Drift){NO_WAY, 0}
                                                   : m->variables[neighbour->variable];
    // A term on its own is as far from 0, which is in range, as it is large.
    if (!cell_reads_neighbour(m->plane, expr))
        return (Drift){term_magnitude(m, expr), NO_WAY};

    m->has_failed |= expr->kind != EXPR_OP || ++m->nodes > MAX_NODES;
    if (m->has_failed)
        return (Drift){0};
    const Expr *const *args = expr->args.items;
    if (expr->op == OP_MIN || expr->op == OP_MAX) {
        Drift a = measure(m, args[0]), b = measure(m, args[1]);
        return (Drift){larger(a.from_step, b.from_step), larger(a.from_row, b.from_row)};
    }
    m->has_failed |= expr->op != OP_ADD && expr->op != OP_SUB;
    if (m->has_failed)
        return (Drift){0};
    int carrier = expr->op == OP_ADD && !cell_reads_neighbour(m->plane, args[0]);
    neighbour = plane_neighbour(m->plane, args[carrier]);
    int64_t constant;
    if (neighbour && expr_match_int(args[!carrier], &constant) && constant > -UNBOUNDED) {
        m->additions[m->addition_count].variable = neighbour->variable;
        m->additions[m->addition_count++].constant = expr->op == OP_ADD ? constant : -constant;
    }
    if (neighbour && expr->op == OP_ADD && cell_is_table_entry(m->work, args[!carrier]))
        m->table_carrier = neighbour;
    Drift drift = measure(m, args[carrier]);
    int64_t most = term_magnitude(m, args[!carrier]);
    return (Drift){drift.from_step + most, drift.from_row + most};
}

void cell_work_measure_drift(CellWork *work, const Plane *plane)
{
    Meter m = {.work = work, .plane = plane};
    for (int v = 0; v < plane->variable_count; v++) {
        Type type = plane->variables[v]->type;
        m.has_failed |= scalars[type.scalar].class != CLASS_SIGNED || type_bytes(type) < 2;
        m.variables[v] = measure(&m, work->inner[v]);
        work->step_drift = larger(work->step_drift, m.variables[v].from_step);
        work->row_drift = larger(work->row_drift, m.variables[v].from_row);
    }
    work->is_narrowable = !m.has_failed;
    for (int i = 0; i < m.addition_count; i++)
        for (int j = 0; j < i; j++)
            if (m.additions[i].variable == m.additions[j].variable &&
                m.additions[i].constant == m.additions[j].constant)
                work->offsets[m.additions[i].variable] = m.additions[i].constant;
    work->table.is_small =
        work->table.symbol && magnitude(&(Meter){.work = work, .plane = plane},
                                        work->hoists.items[work->table.number].value) < UNBOUNDED;
    work->table.is_addend = m.table_carrier && type_bytes(m.table_carrier->placeholder->type) == 4;
    work->table.offset = work->table.is_addend ? -work->offsets[m.table_carrier->variable] : 0;
}
