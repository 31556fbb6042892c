// The design of a stationary recurrence for a CPU.

#include "schedule/stationary_plan.h"

// Measured on Zen 5, with LU, QR and triangular solves of order 8 to 128.
enum { CHUNK_STEPS = 8, CHOOSING_STEPS = 2, TILE_ROWS = 2, FREE_TILE = 128, GROUPS = 4 };

// The largest planes that run abreast, measured on Zen 4. Past the first, a row fills a vector,
// unless steps eat into it. Past the second, the state crowds the first-level cache.
enum { MAX_ABREAST_ELEMENTS = 192, MAX_SHRINKING_ABREAST_ELEMENTS = 256 };

enum {
    MIN_WIDTH = 4,
    MAX_WIDTH = 64,
    MAX_GROUPS = 16,
    MAX_ABREAST = 128,
    MAX_TILE_OPERATIONS = 128, // rows times steps: each has code of its own
    // Past the second-level cache, a chunk still saves most of the passes over a plane.
    MAX_PLANE_BYTES = 8 << 20,
};

// The widest element of a plane that steady steps work on; 0 if there is none.
static int plane_element_bytes(const Stationary *s)
{
    int bytes = 0;
    list_each (field, &s->programs[STEP_STEADY].fields)
        if ((*field)->shape == SHAPE_PLANE && (*field)->kind != FIELD_INPUT &&
            type_bytes((*field)->type) > bytes)
            bytes = type_bytes((*field)->type);
    return bytes;
}

static bool note_choice(const Expr *node, void *found)
{
    *(bool *)found |= node->kind == EXPR_SELECT ||
                      (node->kind == EXPR_OP && (node->op == OP_MIN || node->op == OP_MAX));
    return true;
}

// Such an update is bound by its arithmetic, and C compilers make poor code of many in one loop.
static bool updates_by_choice(const Stationary *s)
{
    bool found = false;
    list_each (field, &s->programs[STEP_STEADY].fields)
        if ((*field)->shape == SHAPE_PLANE && (*field)->kind == FIELD_VALUE && (*field)->state)
            expr_walk((*field)->value, note_choice, &found);
    return found;
}

static int64_t power_of_two_above(int64_t number)
{
    int64_t power = 1;
    while (power < number && power < MAX_STATIONARY_CORE_TILE)
        power *= 2;
    return power;
}

int stationary_vector_axis(int contiguous_axis, const int64_t extents[AXES])
{
    bool is_short = extents[contiguous_axis] < MIN_WIDTH && extents[!contiguous_axis] > MIN_WIDTH;
    return contiguous_axis ^ is_short;
}

// Problems abreast share their loops, so they must have the same domains.
static bool can_run_abreast(const Stationary *s)
{
    for (StepKind kind = 0; s->batch.count && kind < STEP_KINDS; kind++)
        list_each (field, &s->programs[kind].fields)
            if (expr_uses_var((*field)->domain, list_last(&s->batch).index))
                return false;
    return s->batch.count > 0;
}

bool stationary_suits_abreast(const Stationary *s, const Target *target,
                              const StationarySizes *sizes)
{
    int bytes = plane_element_bytes(s);
    if (!bytes || !can_run_abreast(s))
        return false;
    double lanes = (double)target->access_bytes / bytes, most = MAX_ABREAST_ELEMENTS;
    list_each (state, &s->states)
        if ((*state)->shape == SHAPE_PLANE && (*state)->shrinks)
            most = MAX_SHRINKING_ABREAST_ELEMENTS;
    return sizes->neighbours >= lanes && sizes->problems >= lanes * target->processors &&
           (double)sizes->extents[0] * (double)sizes->extents[1] <= most;
}

const char *stationary_choose_for_cores(StationaryPlan *plan, const Target *target,
                                        const StationarySizes *sizes)
{
    const Stationary *s = plan->s;
    const int64_t *extents = sizes->extents;
    int fast = plan->fast_axis, bytes = plane_element_bytes(s);
    if (!bytes)
        return "it has no plane to keep in the cache";
    if (plan->is_abreast && !can_run_abreast(s))
        return "its problems differ in their bounds, so they cannot share a vector";
    if (plan->is_abreast) {
        plan->groups = plan->groups ?: target->access_bytes / bytes;
        plan->lanes[0] = plan->lanes[1] = plan->chunk_steps = 1;
    }
    int width = MIN_WIDTH;
    while (width * bytes < target->access_bytes && width < extents[fast])
        width *= 2;
    plan->lanes[fast] = plan->lanes[fast] ?: width;
    bool chooses = updates_by_choice(s);
    plan->lanes[!fast] = plan->lanes[!fast] ?: chooses ? 1 : TILE_ROWS;
    plan->chunk_steps = plan->chunk_steps ?: chooses ? CHOOSING_STEPS : CHUNK_STEPS;
    for (int axis = 0; axis < AXES; axis++) {
        int64_t tile = power_of_two_above(extents[axis]), lanes = plan->lanes[axis];
        if (!s->axes[axis].is_coupled && tile > FREE_TILE)
            tile = FREE_TILE;
        plan->cells[axis] = plan->cells[axis] ?: (int)((tile + lanes - 1) / lanes);
        if (s->axes[axis].is_coupled && stationary_tile(plan, axis) < extents[axis])
            return "one problem does not fit in the tiles";
    }
    int64_t plane_bytes = (int64_t)stationary_tile(plan, 0) * stationary_tile(plan, 1) * bytes;
    // Beside a deferred plane lie a chunk's lines, and the inputs and outputs that they stream.
    bool has_room = (stationary_defers(s) ? 8 : 2) * GROUPS * plane_bytes <= target->cache_bytes;
    bool take_turns = has_room && sizes->problems >= GROUPS * target->processors;
    plan->groups = plan->groups ?: take_turns ? GROUPS : 1;
    if (plan->groups > (plan->is_abreast ? MAX_ABREAST : MAX_GROUPS) ||
        plan->lanes[fast] > MAX_WIDTH ||
        plan->lanes[!fast] * plan->chunk_steps > MAX_TILE_OPERATIONS)
        return "the schedule's tiles do not fit the processor";
    if (plane_bytes * plan->groups > MAX_PLANE_BYTES)
        return "one problem does not fit in the cache";
    return NULL;
}
