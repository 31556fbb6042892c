// Finds a semiring over which the steps of a scan are affine in its states, and their matrix.

#include "analysis/scan.h"

enum { MAX_ENTRIES = 64 };

static const struct {
    Op plus, times;
    unsigned accepts;
} semirings[] = {
    {OP_ADD, OP_MUL, ON_NUMBER}, {OP_MAX, OP_MIN, ON_REAL}, {OP_MIN, OP_MAX, ON_REAL},
    {OP_MAX, OP_ADD, ON_REAL},   {OP_MIN, OP_ADD, ON_REAL}, {OP_XOR, OP_AND, ON_BITS},
    {OP_OR, OP_AND, ON_BITS},    {OP_AND, OP_OR, ON_BITS},
};

// The factor of each state in a value. A NULL row is that of a value which depends on none.
typedef const Expr **Row;

typedef struct {
    Job *job;
    const Scan *scan;
    const Facts *steady;
    Exprs values; // of the signals, away from the ends of the loop
    Linear *linear;
    bool has_failed;
} Reader;

static bool note_data(const Expr *node, void *found)
{
    *(bool *)found |=
        node->kind == EXPR_VAR && node->var->kind == VAR_INDEX && node->type.scalar != SCALAR_INDEX;
    return true;
}

static const Expr *decide_choice(const Expr *node, void *data)
{
    Reader *r = data;
    if (node->kind == EXPR_VAR && node->var == r->scan->is_live)
        return condition_constant(r->job, true);
    if (node->kind != EXPR_OP || ops[node->op].gives != GIVES_BOOL ||
        !expr_uses_var(node, r->scan->time.index))
        return NULL;
    bool has_data = false;
    expr_walk(node, note_data, &has_data);
    if (!has_data && facts_imply(r->steady, node))
        return condition_constant(r->job, true);
    if (!has_data && facts_imply(r->steady, expr_unary(r->job, OP_NOT, node)))
        return condition_constant(r->job, false);
    return NULL;
}

static const Expr *constant(const Reader *r, Value value)
{
    return expr_constant(r->job, r->linear->scalar, value);
}

static Row row_new(const Reader *r)
{
    return job_array(r->job, const Expr *, r->scan->states.count);
}

static Row fail(Reader *r)
{
    r->has_failed = true;
    return NULL;
}

static Row add_rows(const Reader *r, Row a, Row b)
{
    if (!a || !b)
        return a ? a : b;
    Row sum = row_new(r);
    for (int n = 0; n < r->scan->states.count; n++)
        sum[n] = a[n] && b[n] ? expr_binary(r->job, r->linear->plus, a[n], b[n])
                 : a[n]       ? a[n]
                              : b[n];
    return sum;
}

static Row scale_row(const Reader *r, Row row, Op op, const Expr *factor)
{
    Row scaled = row ? row_new(r) : NULL;
    for (int n = 0; row && n < r->scan->states.count; n++)
        if (row[n])
            scaled[n] =
                expr_binary(r->job, op, row[n], expr_cast(r->job, r->linear->scalar, factor));
    return scaled;
}

static Row negate_row(const Reader *r, Row row)
{
    return scale_row(r, row, OP_MUL, constant(r, value_from_int(-1, r->linear->scalar)));
}

static Row multiply_rows(Reader *r, const Expr *node, const Row *rows)
{
    if (rows[0] && rows[1])
        return fail(r);
    return scale_row(r, rows[0] ? rows[0] : rows[1], r->linear->times, node->args.items[!!rows[0]]);
}

static Row choose_row(Reader *r, const Expr *condition, Row then, Row otherwise)
{
    Row chosen = row_new(r);
    const Expr *zero = constant(r, r->linear->zero);
    for (int n = 0; n < r->scan->states.count; n++) {
        const Expr *a = then ? then[n] : NULL, *b = otherwise ? otherwise[n] : NULL;
        r->linear->has_resets |= !a != !b;
        if (a || b)
            chosen[n] = expr_select(r->job, condition, a ? a : zero, b ? b : zero);
    }
    return chosen;
}

static Row read_operation(Reader *r, const Expr *node, const Row *rows)
{
    const Linear *linear = r->linear;
    if (node->op == linear->plus)
        return add_rows(r, rows[0], rows[1]);
    if (node->op == linear->times)
        return multiply_rows(r, node, rows);
    if (node->op == OP_SUB && linear->times == OP_ADD && !rows[1])
        return scale_row(r, rows[0], OP_SUB, node->args.items[1]);
    if (linear->plus != OP_ADD)
        return fail(r);
    switch (node->op) {
    case OP_SUB: return add_rows(r, rows[0], negate_row(r, rows[1]));
    case OP_NEG: return negate_row(r, rows[0]);
    case OP_FMA: return add_rows(r, multiply_rows(r, node, rows), rows[2]);
    case OP_DIV:
    case OP_SHL:
        if (rows[1] || (node->op == OP_DIV) == scalar_is_integer(node->type.scalar))
            return fail(r);
        return scale_row(r, rows[0], node->op, node->args.items[1]);
    default: return fail(r);
    }
}

static Row read_value(Reader *r, const Expr *node, Map *known);

static Row read_var(Reader *r, const Var *var, Map *known)
{
    const Scan *scan = r->scan;
    for (int n = 0; n < scan->states.count; n++) {
        if (scan->states.items[n].var == var) {
            Row row = row_new(r);
            row[n] = constant(r, r->linear->one);
            return row;
        }
    }
    for (int n = 0; n < scan->signals.count; n++) {
        if (scan->signals.items[n].var != var)
            continue;
        if (!map_get(known, var))
            map_put(
                r->job, known, var,
                job_copy(r->job, &(Row){read_value(r, r->values.items[n], known)}, sizeof(Row)));
        return *(Row *)map_get(known, var);
    }
    return NULL;
}

static Row read_value(Reader *r, const Expr *node, Map *known)
{
    if (node->kind == EXPR_VAR)
        return read_var(r, node->var, known);
    Row rows[MAX_RANK] = {0};
    bool depends = false;
    for (int n = 0; n < node->args.count && !r->has_failed; n++)
        depends |= (rows[n] = read_value(r, node->args.items[n], known)) != NULL;
    if (!depends || r->has_failed)
        return NULL;
    if (node->kind == EXPR_SELECT && !rows[0])
        return choose_row(r, node->args.items[0], rows[1], rows[2]);
    return node->kind == EXPR_OP ? read_operation(r, node, rows) : fail(r);
}

static Value identity_of(Op op, Scalar scalar)
{
    if (op == OP_XOR || op == OP_OR || op == OP_AND)
        return value_from_int(op == OP_AND ? -1 : 0, scalar);
    return value_identity(op, scalar);
}

// Floats compose in f64: that keeps the error of a high power of A below that of the steps. So do
// sums of integers under max or min, which need an infinity.
static Linear *linear_new(Job *job, Op plus, Op times, Scalar state)
{
    bool is_exact = !scalar_is_float(state) && !scalar_is_complex(state);
    bool is_lattice = times == OP_MIN || times == OP_MAX;
    Scalar scalar = is_lattice || (is_exact && times != OP_ADD) ? state
                    : scalar_is_complex(state)                  ? SCALAR_C128
                                                                : SCALAR_F64;
    Linear *linear = job_make(job, Linear, .plus = plus, .times = times, .scalar = scalar,
                              .zero = identity_of(plus, scalar), .one = identity_of(times, scalar),
                              .least = identity_of(plus, state), .rounds = !is_exact && !is_lattice,
                              .is_always_true = is_exact && times != OP_ADD);
    // Half way to the end of its type, an integer has room for what the steps add.
    if (is_exact && times == OP_ADD)
        linear->least = value_apply(OP_DIV, state, (Value[]){linear->least, {.i = 2}});
    return linear;
}

// Paths of at least `count` steps, through the entries of A that are not zero.
static void find_kinds(Linear *linear, int count)
{
    for (int to = 0; to < count; to++) {
        unsigned reached = 1u << to, ever = 0, neighbours = 0;
        for (int length = 1; length <= 2 * count; length++) {
            unsigned next = 0;
            for (int i = 0; i < count; i++)
                for (int j = 0; j < count; j++)
                    next |= (unsigned)(reached >> i & 1 && linear->matrix[i][j]) << j;
            neighbours = length == 1 ? next : neighbours;
            ever |= length >= count ? next : 0;
            reached = next;
        }
        const Expr *own = linear->matrix[to][to];
        bool only_keeps = neighbours == 1u << to && own->kind == EXPR_CONSTANT &&
                          own->constant.u == linear->one.u && own->constant.im == 0;
        for (int from = 0; from < count; from++) {
            EntryKind kind = !(ever >> from & 1) ? ENTRY_ZERO : only_keeps ? ENTRY_ONE : ENTRY_ANY;
            linear->kinds[to][from] = kind;
            linear->entry_count += kind == ENTRY_ANY;
        }
    }
}

static bool varies_in_time(const Scan *scan, const Expr *entry)
{
    bool varies = expr_uses_var(entry, scan->time.index);
    list_each (tap, &scan->taps)
        varies |= expr_uses_var(entry, tap->var) && expr_uses_var(tap->access, scan->time.index);
    list_each (signal, &scan->signals)
        varies |= expr_uses_var(entry, signal->var);
    return varies;
}

static bool read_matrix(Reader *r)
{
    const Scan *scan = r->scan;
    Linear *linear = r->linear;
    Map known = {0};
    r->has_failed = false;
    linear->is_invariant = true;
    for (int i = 0; i < scan->states.count && !r->has_failed; i++) {
        Row row = read_var(r, scan->states.items[i].source, &known);
        for (int j = 0; row && j < scan->states.count; j++) {
            if (!(linear->matrix[i][j] = row[j]))
                continue;
            // A read through no tap has lost the guard that keeps it within the loop.
            r->has_failed |= tree_size(row[j]) > MAX_STEP_NODES || expr_reads_tensor(row[j], NULL);
            linear->is_invariant &= !varies_in_time(scan, row[j]);
        }
    }
    if (!r->has_failed)
        find_kinds(linear, scan->states.count);
    return !r->has_failed && linear->entry_count <= MAX_ENTRIES;
}

const Linear *scan_find_linear(const Facts *facts, const Scan *scan)
{
    Job *job = facts->job;
    Scalar scalar = scan->states.items[0].var->type.scalar;
    list_each (state, &scan->states)
        if (state->var->type.scalar != scalar)
            return NULL;
    // A state of 16 bits loses so much in each step that no composition would agree with it.
    bool is_half = scalar_is_float(scalar) && scalars[scalar].bytes == 2;
    if (scan->states.count > MAX_LINEAR_STATES || scalar == SCALAR_INDEX)
        return NULL;

    Loop middle = {scan->time.index,
                   index_plus(job, scan->time.begin, scan->is_backward ? 1 : START_STEPS),
                   index_plus(job, scan->time.end, scan->is_backward ? -START_STEPS : -1)};
    Reader r = {.job = job, .scan = scan};
    r.steady = facts_and(facts_in_loops(facts, &scan->batch), condition_of_loop(job, &middle));
    list_each (signal, &scan->signals)
        list_push(job, &r.values, expr_rewrite(job, signal->value, decide_choice, &r));
    for (size_t n = 0; n < COUNT_OF(semirings); n++) {
        if (!(semirings[n].accepts >> scalars[scalar].class & 1))
            continue;
        r.linear = linear_new(job, semirings[n].plus, semirings[n].times, scalar);
        if (!(is_half && r.linear->rounds) && read_matrix(&r))
            return r.linear;
    }
    return NULL;
}
