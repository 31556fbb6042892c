// What the mappings of a plane ask about its sizes and its sinks.

#include "schedule/plane_batch.h"

#include <math.h>

#include "lang/expr.h"
#include "schedule/agreement.h"

static double size_of(const Expr *expr, const Setting *setting)
{
    Value value;
    return expr_evaluate(expr, &setting->sizes, &value) ? (double)value.i : INFINITY;
}

static double count_iterations(const Loop *loop, const Setting *setting)
{
    return fmax(size_of(loop->end, setting) - size_of(loop->begin, setting), 1);
}

PlaneSizes plane_measure(const Plane *plane, const Setting *setting)
{
    PlaneSizes sizes = {{size_of(plane->most[0], setting), size_of(plane->most[1], setting)}, 1, 1};
    list_each (loop, &plane->batch) {
        sizes.outer *= sizes.inner;
        sizes.inner = count_iterations(loop, setting);
    }
    return sizes;
}

const Plane *plane_put_last(Job *job, const Plane *plane, const Loop *chosen)
{
    Plane *copy = job_copy(job, plane, sizeof *plane);
    copy->batch = (Loops){0};
    for (int is_chosen = 0; is_chosen <= 1; is_chosen++)
        list_each (loop, &plane->batch)
            if ((loop == chosen) == is_chosen)
                list_push(job, &copy->batch, *loop);
    return copy;
}

const Plane *plane_choose_batch(Job *job, const Plane *plane, const Setting *setting,
                                const Directives *directives, double wanted)
{
    const Loop *chosen = NULL;
    double most = 0;
    list_each (loop, &plane->batch) {
        double merit = directives_find_tile(directives, loop->index)
                           ? INFINITY
                           : fmin(count_iterations(loop, setting), wanted);
        chosen = merit >= most ? loop : chosen;
        most = fmax(most, merit);
    }
    return plane_put_last(job, plane, chosen);
}

// Totals of several rows are combined out of the written order.
bool plane_keeps_contract(const Plane *plane, int rows_axis, MathMode math)
{
    list_each (sink, &plane->sinks) {
        Scalar scalar = sink->result->type.scalar;
        bool rounds = !sink->is_pick && !scalar_is_integer(scalar) &&
                      (sink->op == OP_ADD || sink->op == OP_MUL);
        if (scalar_is_complex(scalar) || (rounds && scalars[scalar].bytes < 4) ||
            (rounds && math == MATH_STRICT &&
             (!sink->is_single[rows_axis] || sink->is_single[!rows_axis])))
            return false;
    }
    return true;
}
