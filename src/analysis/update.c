// Compares each read of an input with the target of its equation.

#include "analysis/update.h"

#include "analysis/part_step.h"

typedef struct {
    const Tensor *input;
    const Expr *allowed; // the one read of it, or NULL
    bool has_other;
} Reads;

static bool note_read(const Expr *node, void *data)
{
    Reads *reads = data;
    if (node->kind == EXPR_ACCESS && node->tensor == reads->input)
        reads->has_other |= !reads->allowed || !expr_equal(node, reads->allowed);
    return !reads->has_other;
}

// A condition or a bound is also evaluated for elements that other equations define.
static bool is_steered_by(const Step *step, const Tensor *input)
{
    list_each (loop, &step->loops)
        if (expr_reads_tensor(loop->begin, input) || expr_reads_tensor(loop->end, input))
            return true;
    return expr_reads_tensor(step->condition, input) || expr_reads_tensor(step->target, input);
}

bool kernel_updates(Job *job, const Kernel *kernel, const Tensor *input, const Tensor *output)
{
    Steps steps = {0};
    if (!steps_of_kernel(job, kernel, &steps))
        return false;
    list_each (step, &steps) {
        Expr own = *(*step)->target;
        own.tensor = input;
        Reads reads = {input, (*step)->target->tensor == output ? &own : NULL, false};
        expr_walk((*step)->value, note_read, &reads);
        if (reads.has_other || is_steered_by(*step, input))
            return false;
    }
    return true;
}
