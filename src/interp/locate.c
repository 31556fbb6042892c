// Solves an equation's subscripts for its loops where they are affine, and searches the rest.

#include "interp/locate.h"

#include <stdlib.h>

enum { MAX_BORDERS = 64 };

static int64_t floor_divide(int64_t a, int64_t b)
{
    return value_apply(OP_DIV, SCALAR_INDEX, (Value[]){{.i = a}, {.i = b}}).i;
}

// Whether a subscript tells where loop `level` is, given those outside it.
static bool decides_loop(const Action *equation, int level, const Node *subscript)
{
    for (int inner = level + 1; inner < equation->nest.count; inner++)
        if (slots_have(&subscript->free, equation->nest.items[inner]->span.slot))
            return false;
    return subscript->is_affine &&
           slots_have(&subscript->free, equation->nest.items[level]->span.slot);
}

// Narrows begin <= index < end to where the target may be the wanted element.
static void narrow(Machine *machine, const Action *equation, int level, const Key *key,
                   int64_t *begin, int64_t *end)
{
    const Node *target = equation->target;
    int64_t *index = &machine->indices[equation->nest.items[level]->span.slot];
    for (int d = 0; d<target->args.count && * end - *begin> 1; d++) {
        const Node *subscript = target->args.items[d];
        if (!decides_loop(equation, level, subscript))
            continue;
        *index = *begin;
        int64_t first = machine_integer(machine, subscript);
        ++*index;
        int64_t step = machine_integer(machine, subscript) - first;
        if (step == 0)
            continue;
        // low <= |step| * (index - begin) <= high
        bool is_wide = target->expr->is_view && target->expr->view_dimension == d;
        int64_t slack = is_wide ? target->expr->type.lanes - 1 : 0, way = key->at[d + 1] - first;
        int64_t low = step > 0 ? way - slack : -way, high = low + slack;
        int64_t from = -floor_divide(-low, llabs(step)), to = floor_divide(high, llabs(step)) + 1;
        *end = to < *end - *begin ? *begin + to : *end;
        *begin += from > 0 ? from : 0;
    }
}

static bool is_target(Machine *machine, const Action *equation, const Key *key, int *lane)
{
    const Expr *target = equation->target->expr;
    if (equation->condition && !machine_integer(machine, equation->condition))
        return false;
    Key first;
    machine_key(machine, equation->target, 0, &first);
    int along = target->is_view ? target->view_dimension + 1 : 0;
    int64_t offset = key->at[along] - first.at[along];
    first.at[along] = key->at[along];
    *lane = (int)offset;
    return offset >= 0 && offset < target->type.lanes &&
           memcmp(&first, key, (size_t)(target->args.count + 1) * sizeof(int64_t)) == 0;
}

static bool search(Machine *machine, const Action *equation, int level, const Key *key, int *lane)
{
    if (++machine->work > machine->work_limit)
        machine->exhaust(machine);
    if (level == equation->nest.count)
        return is_target(machine, equation, key, lane);
    const Span *span = &equation->nest.items[level]->span;
    int64_t begin = machine_integer(machine, span->begin),
            end = machine_integer(machine, span->end);
    narrow(machine, equation, level, key, &begin, &end);
    for (int64_t index = begin; index < end; index++) {
        machine->indices[span->slot] = index;
        if (search(machine, equation, level + 1, key, lane))
            return true;
    }
    return false;
}

const Action *locate_element(Machine *machine, const Array *array, const Key *key, int *lane)
{
    list_each (equation, &array->equations)
        if (search(machine, *equation, 0, key, lane))
            return *equation;
    return NULL;
}

// An iteration that copies an element. Affine comparisons alone led to the copy, and `borders`
// holds the difference between the two sides of each, and of each loop's bounds.
typedef struct {
    Key source;
    int64_t borders[MAX_BORDERS];
    int border_count;
} Copy;

static bool add_border(Machine *machine, Copy *copy, const Node *a, const Node *b)
{
    if (!a->is_affine || (b && !b->is_affine) || copy->border_count == MAX_BORDERS)
        return false;
    copy->borders[copy->border_count++] =
        machine_integer(machine, a) - (b ? machine_integer(machine, b) : 0);
    return true;
}

static bool add_condition(Machine *machine, Copy *copy, const Node *node)
{
    if (++machine->work > machine->work_limit)
        machine->exhaust(machine);
    if (node->kind == NODE_LET)
        return add_condition(machine, copy, node->let->value);
    if (node->reads || node->reduces || !type_equal(node->expr->type, TYPE(BOOL)))
        return false;
    if (node->expr->kind == EXPR_OP && node->args.count == 2 && node->args.items[0]->is_affine)
        return add_border(machine, copy, node->args.items[0], node->args.items[1]);
    list_each (arg, &node->args)
        if (!add_condition(machine, copy, *arg))
            return false;
    return true;
}

static bool add_loops(Machine *machine, Copy *copy, const Action *equation)
{
    for (int level = 0; level < equation->nest.count; level++) {
        const Span *span = &equation->nest.items[level]->span;
        if (!add_border(machine, copy, span->begin, NULL) ||
            !add_border(machine, copy, span->end, NULL))
            return false;
        copy->borders[copy->border_count - 2] -= machine->indices[span->slot] + 1;
        copy->borders[copy->border_count - 1] -= machine->indices[span->slot];
    }
    return !equation->condition || add_condition(machine, copy, equation->condition);
}

static bool is_affine_element(const Node *node, const Array *array)
{
    if (node->array != array || node->expr->is_view)
        return false;
    list_each (subscript, &node->args)
        if (!(*subscript)->is_affine)
            return false;
    return true;
}

static bool find_copy(Machine *machine, const Action *equation, int lane, Copy *copy)
{
    const Array *array = equation->target->array;
    const Node *value = equation->value;
    copy->border_count = 0;
    while (value->kind == NODE_LET || value->expr->kind == EXPR_SELECT) {
        if (value->kind == NODE_LET)
            value = value->let->value;
        else if (add_condition(machine, copy, value->args.items[0]))
            value = value->args.items[machine_integer(machine, value->args.items[0]) ? 1 : 2];
        else
            return false;
    }
    if (!is_affine_element(value, array) || !is_affine_element(equation->target, array))
        return false;
    machine_key(machine, value, lane, &copy->source);
    return add_loops(machine, copy, equation);
}

// For how many steps a difference that goes from `first` to `second` keeps its sign.
static int64_t steps_on_one_side(int64_t first, int64_t second)
{
    if (first == second || (first > 0 && second > first) || (first < 0 && second < first))
        return INT64_MAX;
    return first == 0 ? 0 : (llabs(first) - 1) / llabs(second - first);
}

// Two copies in a row give a line of iterations. Along it every border is affine, so each
// iteration up to the first change of a sign makes the same choices, and copies by the same step.
bool locate_source(Machine *machine, const Action *equation, int lane, Key *key)
{
    const Array *array = equation->target->array;
    Copy first, second;
    if (array->host || !find_copy(machine, equation, lane, &first))
        return false;
    Key start = *key;
    *key = first.source;
    if (locate_element(machine, array, key, &lane) != equation ||
        !find_copy(machine, equation, lane, &second) || first.border_count != second.border_count)
        return true;

    int64_t steps = INT64_MAX;
    for (int n = 0; n < first.border_count; n++) {
        int64_t kept = steps_on_one_side(first.borders[n], second.borders[n]);
        steps = kept < steps ? kept : steps;
    }
    for (int d = 1; d <= array->tensor->rank; d++)
        if (second.source.at[d] - first.source.at[d] != first.source.at[d] - start.at[d])
            return true;
    for (int d = 1; steps < INT64_MAX && d <= array->tensor->rank; d++)
        key->at[d] += steps * (first.source.at[d] - start.at[d]);
    return true;
}
