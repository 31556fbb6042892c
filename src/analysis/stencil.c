// Finds a stencil's loop over time, its fields and their box, and what comes before and after.

#include "analysis/stencil.h"

enum { MAX_CASES = 32 }; // of one field

int stencil_field_of(const Stencil *stencil, const Expr *expr)
{
    for (int f = 0; expr->kind == EXPR_ACCESS && f < stencil->field_count; f++)
        if (stencil->fields[f].tensor == expr->tensor)
            return f;
    return -1;
}

const Expr *field_subscript(const Field *field, const Expr *access, int axis)
{
    return access->args.items[axis + (axis >= field->time_dimension)];
}

bool field_match_lag(Job *job, const Field *field, const Expr *access, const Expr *level,
                     int64_t *lag)
{
    return expr_match_difference(job, index_plus(job, level, field->shift),
                                 access->args.items[field->time_dimension], lag);
}

void stencil_halo(const Stencil *stencil, int axis, int steps, int halo[2])
{
    for (int side = 0; side < 2; side++) {
        int spoiled[MAX_LAG + 1][MAX_FIELDS] = {{0}}; // by lag
        halo[side] = 0;
        for (int step = 0; step < steps; step++) {
            memmove(spoiled[1], spoiled[0], MAX_LAG * sizeof spoiled[0]);
            for (int f = 0; f < stencil->field_count; f++) {
                int *own = &spoiled[0][f];
                list_each (tap, &stencil->border.taps) {
                    int outward = side ? tap->offsets[axis] : -tap->offsets[axis];
                    int cells = spoiled[tap->lag][tap->field] + (outward > 0 ? outward : 0);
                    *own = tap->readers >> f & 1 && cells > *own ? cells : *own;
                }
                halo[side] = *own > halo[side] ? *own : halo[side];
            }
        }
    }
}

const Facts *stencil_facts(const Facts *facts, const Stencil *stencil)
{
    for (int a = 0; a < stencil->axis_count; a++)
        facts = facts_and(facts, condition_of_loop(facts->job, &stencil->axes[a].loop));
    return facts;
}

typedef struct {
    Job *job;
    const Facts *facts;
    const Steps *steps;
    const Loop *time; // as written
    Stencil *stencil;
    int64_t earliest[MAX_FIELDS]; // each one's first level, from the start of `time`
    int64_t lead;                 // the first step's
} Finder;

static bool is_inside(const Step *step, const Loop *wanted)
{
    list_each (loop, &step->loops)
        if (loop->index == wanted->index)
            return true;
    return false;
}

static bool is_small(int64_t distance)
{
    return distance >= -MAX_LAG && distance <= MAX_LAG;
}

// Fields

static bool add_field(Finder *f, const Expr *target)
{
    Stencil *s = f->stencil;
    int axis_count = target->tensor->rank - 1;
    if (s->field_count == MAX_FIELDS || axis_count < 1 || axis_count > MAX_AXES ||
        (s->field_count > 0 && axis_count != s->axis_count))
        return false;
    s->axis_count = axis_count;
    Field *field = &s->fields[s->field_count++];
    field->tensor = target->tensor;
    for (; field->time_dimension <= axis_count; field->time_dimension++)
        if (expr_match_difference(f->job, target->args.items[field->time_dimension],
                                  expr_var(f->job, f->time->index), &field->shift))
            return is_small(field->shift);
    return false;
}

// A quick look at the loop's own reads, which also gives each field's depth so far.
static bool check_reads(Finder *f, const Step *step, bool *has_offset)
{
    Stencil *s = f->stencil;
    const Field *own = &s->fields[stencil_field_of(s, step->target)];
    Exprs reads = accesses_of(f->job, step->value);
    list_each (read, &reads) {
        int number = stencil_field_of(s, *read);
        if (number < 0)
            continue;
        Field *field = &s->fields[number];
        int64_t lag, gap;
        if (!field_match_lag(f->job, field, *read, expr_var(f->job, f->time->index), &lag) ||
            lag < 0 || lag > MAX_LAG)
            return false;
        field->depth = lag > field->depth ? (int)lag : field->depth;
        for (int a = 0; a < s->axis_count; a++) {
            const Expr *subscript = field_subscript(own, step->target, a);
            bool is_constant =
                expr_match_difference(f->job, field_subscript(field, *read, a), subscript, &gap);
            *has_offset |= !is_constant || gap != 0;
            if (field == own && lag == 0 && is_constant && gap != 0 &&
                !index_is_invariant(subscript))
                return false;
        }
    }
    return true;
}

static bool find_fields(Finder *f)
{
    Stencil *s = f->stencil;
    list_each (step, f->steps)
        if (is_inside(*step, f->time) && stencil_field_of(s, (*step)->target) < 0 &&
            !add_field(f, (*step)->target))
            return false;
    bool has_offset = false;
    list_each (step, f->steps) {
        if (is_inside(*step, f->time) && !check_reads(f, *step, &has_offset))
            return false;
        Exprs reads = step_accesses(f->job, *step);
        reads.count--;
        list_each (read, &reads)
            if (stencil_field_of(s, *read) < 0 &&
                steps_defining(f->job, f->steps, (*read)->tensor).count > 0)
                return false;
    }
    return has_offset;
}

// The box and the levels

static bool widen_box(Finder *f, const Field *field)
{
    Range ranges[MAX_RANK];
    if (!steps_extent(f->job, f->steps, field->tensor, index_range, ranges))
        return false;
    for (int a = 0; a < f->stencil->axis_count; a++) {
        Loop *loop = &f->stencil->axes[a].loop;
        Range range = ranges[a + (a >= field->time_dimension)];
        if (loop->begin) {
            range.begin = expr_binary(f->job, OP_MIN, loop->begin, range.begin);
            range.end = expr_binary(f->job, OP_MAX, loop->end, range.end);
        }
        loop->begin = index_simplify(f->job, stencil_decide(f->facts, range.begin));
        loop->end = index_simplify(f->job, stencil_decide(f->facts, range.end));
    }
    return true;
}

// An axis is named after a loop that runs along it.
static const char *name_axis(const Finder *f, int axis)
{
    const Field *field = &f->stencil->fields[0];
    for (int pass = 0; pass < 2; pass++)
        list_each (step, f->steps)
            list_each (loop, &(*step)->loops)
                if ((*step)->target->tensor == field->tensor &&
                    (pass || is_inside(*step, f->time)) &&
                    expr_uses_var(field_subscript(field, (*step)->target, axis), loop->index))
                    return loop->index->name;
    return NULL;
}

static bool find_earliest(Finder *f, int number)
{
    const Field *field = &f->stencil->fields[number];
    Steps own = steps_defining(f->job, f->steps, field->tensor);
    f->earliest[number] = MAX_LAG;
    list_each (step, &own) {
        Range times;
        int64_t level;
        if (!index_range(f->job, (*step)->target->args.items[field->time_dimension],
                         &(*step)->loops, &times) ||
            !expr_match_difference(f->job, times.begin,
                                   index_plus(f->job, f->time->begin, field->shift), &level) ||
            !is_small(level))
            return false;
        f->earliest[number] = level < f->earliest[number] ? level : f->earliest[number];
    }
    return own.count <= MAX_CASES;
}

static bool find_box(Finder *f)
{
    Stencil *s = f->stencil;
    for (int a = 0; a < s->axis_count; a++) {
        const char *name = name_axis(f, a);
        if (!name)
            return false;
        s->axes[a].loop.index = index_new(f->job, name, f->time->index->loc);
    }
    for (int n = 0; n < s->field_count; n++) {
        if (!widen_box(f, &s->fields[n]) || !find_earliest(f, n))
            return false;
        int64_t lead = f->earliest[n] + s->fields[n].depth;
        f->lead = lead > f->lead ? lead : f->lead;
    }
    s->levels = (Loop){index_new(f->job, f->time->index->name, f->time->index->loc),
                       index_plus(f->job, f->time->begin, f->lead), f->time->end};
    return true;
}

// Each equation must lie among the starts and the steps.
static bool gather_cases(Finder *f, Field *field)
{
    Job *job = f->job;
    const Stencil *s = f->stencil;
    Exprs point = {0};
    for (int d = 0; d <= s->axis_count; d++)
        list_push(job, &point,
                  d == field->time_dimension
                      ? index_plus(job, expr_var(job, s->levels.index), field->shift)
                      : expr_var(job, s->axes[d - (d > field->time_dimension)].loop.index));
    field->element = access_new(job, field->tensor, point);
    const Expr *is_reached = expr_binary(job, OP_LT, expr_var(job, s->levels.index),
                                         expr_binary(job, OP_MAX, s->levels.begin, s->levels.end));
    Steps own = steps_defining(job, f->steps, field->tensor);
    list_each (written, &own) {
        Step step = step_unroll_reductions(job, *written), *instance = job_array(job, Step, 1);
        if (tree_size(step.value) > MAX_STEP_NODES ||
            !step_solve(f->facts, &step, &step.target->args, &point, instance) ||
            !facts_imply(facts_and(f->facts, instance->condition), is_reached))
            return false;
        Exprs tests = accesses_of(job, instance->condition);
        list_each (read, &tests)
            if (stencil_field_of(s, *read) >= 0)
                return false;
        list_push(job, &field->cases, instance);
    }
    return true;
}

// Starts and results

static bool is_started(const Stencil *s, int field, int64_t lag)
{
    list_each (start, &s->starts)
        if (start->field == field && start->lag == lag)
            return true;
    return false;
}

// A level before the earliest can be named only where it is not read.
static bool can_start(Finder *f, const Start *start)
{
    const Stencil *s = f->stencil;
    Exprs reads = accesses_of(f->job, start->value);
    list_each (read, &reads) {
        int field = stencil_field_of(s, *read);
        int64_t lag;
        if (field >= 0 &&
            (!field_match_lag(f->job, &s->fields[field], *read, s->levels.begin, &lag) ||
             (lag <= s->fields[field].kept && !is_started(s, field, lag))))
            return false;
        f->stencil->starts_by_cell &= field < 0;
    }
    return true;
}

static bool define_start(Finder *f, Start *start)
{
    Job *job = f->job;
    const Stencil *s = f->stencil;
    const Expr *level = index_plus(job, s->levels.begin, -start->lag);
    const Facts *facts = facts_and(stencil_facts(f->facts, s),
                                   expr_binary(job, OP_EQ, expr_var(job, s->levels.index), level));
    start->value = stencil_define(s, start->field, facts, &start->exists);
    if (!start->value)
        return false;
    start->value = index_replace(job, start->value, s->levels.index, level);
    start->exists = index_replace(job, start->exists, s->levels.index, level);
    return true;
}

static bool find_starts(Finder *f)
{
    Stencil *s = f->stencil;
    LIST(Start) waiting = {0};
    for (int n = 0; n < s->field_count; n++) {
        Field *field = &s->fields[n];
        int64_t defined = f->lead - f->earliest[n];
        field->kept = defined > field->depth ? (int)defined : field->depth;
        s->starts_by_cell &= field->kept == field->depth;
        for (int lag = field->kept; lag > 0; lag--) {
            list_push(f->job, &waiting, (Start){.field = n, .lag = lag});
            if (!define_start(f, &list_last(&waiting)))
                return false;
        }
    }
    for (int round = 0; round < waiting.count; round++)
        list_each (start, &waiting)
            if (!is_started(s, start->field, start->lag) && can_start(f, start))
                list_push(f->job, &s->starts, *start);
    return s->starts.count == waiting.count;
}

static bool add_result(Finder *f, const Step *step)
{
    Stencil *s = f->stencil;
    list_each (loop, &step->loops)
        if (!index_is_invariant(loop->begin) || !index_is_invariant(loop->end))
            return false;
    Exprs reads = step_accesses(f->job, step);
    list_each (read, &reads) {
        int number = stencil_field_of(s, *read);
        int64_t lag;
        if (number < 0 || (*read)->tensor->role == TENSOR_OUTPUT)
            continue;
        Field *field = &s->fields[number];
        if (!field_match_lag(f->job, field, *read, s->levels.end, &lag) || lag < 1 || lag > MAX_LAG)
            return false;
        field->depth = lag > field->depth ? (int)lag : field->depth;
    }
    list_push(f->job, &s->results, step);
    return true;
}

static bool add_cell_result(Finder *f, const Step *step)
{
    Job *job = f->job;
    Stencil *s = f->stencil;
    Exprs reads = step_accesses(job, step), cell = {0}, axes = {0};
    list_each (read, &reads) {
        int field = stencil_field_of(s, *read);
        if (field >= 0 && (*read)->tensor->role == TENSOR_OUTPUT)
            return false;
        for (int a = 0; field >= 0 && a < s->axis_count; a++) {
            const Expr *subscript = field_subscript(&s->fields[field], *read, a);
            if (cell.count == a) {
                list_push(job, &cell, subscript);
                list_push(job, &axes, expr_var(job, s->axes[a].loop.index));
            }
            if (!expr_equal(cell.items[a], subscript) || expr_reads_tensor(subscript, NULL))
                return false;
        }
    }
    Step *instance = job_array(job, Step, 1);
    if (cell.count == 0 || tree_holds_reduction(step->value) ||
        !step_solve(f->facts, step, &cell, &axes, instance))
        return false;
    // An instance whose read is guarded may lie outside the box.
    const Facts *facts = facts_and(f->facts, instance->condition);
    for (int a = 0; a < s->axis_count; a++)
        if (!facts_imply(facts, condition_of_loop(job, &s->axes[a].loop)))
            return false;
    instance->condition = stencil_decide(stencil_facts(f->facts, s), instance->condition);
    list_push(job, &s->cell_results, instance);
    return true;
}

static bool find_results(Finder *f)
{
    Stencil *s = f->stencil;
    list_each (step, f->steps)
        if (stencil_field_of(s, (*step)->target) < 0 && !add_result(f, *step))
            return false;
    bool is_by_cell =
        facts_imply(f->facts, expr_binary(f->job, OP_GE, s->levels.end, s->levels.begin));
    list_each (step, &s->results)
        is_by_cell = is_by_cell && add_cell_result(f, *step);
    if (!is_by_cell)
        s->cell_results.count = 0;
    s->starts_by_cell = true;
    return true;
}

static const Stencil *find_along(Job *job, const Kernel *kernel, const Steps *steps,
                                 const Loop *time)
{
    Finder f = {job, facts_new(job, kernel), steps, time, .stencil = job_array(job, Stencil, 1)};
    Stencil *s = f.stencil;
    if (!index_is_invariant(time->begin) || !index_is_invariant(time->end) || !find_fields(&f) ||
        !find_box(&f))
        return NULL;
    for (int n = 0; n < s->field_count; n++)
        if (!gather_cases(&f, &s->fields[n]))
            return NULL;
    return stencil_find_updates(s, f.facts) && find_results(&f) && find_starts(&f) ? s : NULL;
}

const Stencil *stencil_find(Job *job, const Part *part)
{
    Steps steps = part->contraction ? (Steps){0} : live_steps(job, part->kernel);
    Map tried = {0};
    list_each (step, &steps) {
        list_each (loop, &(*step)->loops) {
            if (map_get(&tried, loop->index))
                continue;
            map_put(job, &tried, loop->index, loop);
            const Stencil *stencil = find_along(job, part->kernel, &steps, loop);
            if (stencil)
                return stencil;
        }
    }
    return NULL;
}
