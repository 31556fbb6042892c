// Unrolls a kernel into a network's layers. Each dimension of a recurrence variable belongs to the
// batch, or is the position, or else counts stages; loops over stages are run here, and each
// equation is turned round to give the value at a position.

#include "analysis/network.h"

enum {
    MAX_INSTANCES = 1024, // of steps, over all stages
    MAX_LAYERS = 160,
    MAX_RADIX = 5,
};

typedef enum { COUNTS_STAGES, IS_POSITION, IS_BATCH } DimensionRole; // + the batch loop's number

typedef struct {
    int roles[MAX_RANK];
} Roles;

// A plane as the kernel has it, or an output.
typedef struct {
    const Tensor *tensor; // NULL for an output
    Step step;            // at the network's position. A plane has only a value
    enum { UNSEEN, OPEN, PLACED } state;
    int depth;
    const Tensor *carriers[MAX_LAYERS]; // what holds it in each layer
} Node;

typedef struct {
    Job *job;
    Network *network;
    Map roles; // each recurrence variable to its Roles
    Map planes;
    LIST(Node *) outputs;
    Steps instances;
    int stage_count;
    bool has_failed;
} Unroller;

static bool is_plane_access(const Expr *expr)
{
    return expr->kind == EXPR_ACCESS && expr->tensor->role == TENSOR_RECURRENCE;
}

static bool is_var(const Expr *expr, const Var *var)
{
    return expr->kind == EXPR_VAR && expr->var == var;
}

// The batch

// Whether a step reads its own variable only where this loop's index is, as it defines it.
static bool is_independent(Job *job, const Step *step, const Loop *loop)
{
    Exprs accesses = step_accesses(job, step);
    list_each (access, &accesses) {
        int plain = 0, uses = 0;
        list_each (subscript, &(*access)->args) {
            plain += is_var(*subscript, loop->index);
            uses += expr_uses_var(*subscript, loop->index);
        }
        if (is_plane_access(*access) && (plain != 1 || uses != 1))
            return false;
    }
    return index_is_invariant(loop->begin) && index_is_invariant(loop->end);
}

// The step without its loops over the batch, for whose indices it has the network's.
static bool strip_batch(Unroller *u, const Loops *batch, Step *step)
{
    Map indices = {0};
    list_each (wanted, batch) {
        Loops rest = {0};
        bool is_found = false;
        list_each (loop, &step->loops) {
            if (!is_found && expr_equal(loop->begin, wanted->begin) &&
                expr_equal(loop->end, wanted->end) && is_independent(u->job, step, loop)) {
                map_put(u->job, &indices, loop->index, expr_var(u->job, wanted->index));
                is_found = true;
            } else {
                list_push(u->job, &rest, *loop);
            }
        }
        if (!is_found)
            return false;
        step->loops = rest;
    }
    step->target = expr_substitute(u->job, step->target, &indices);
    step->value = expr_substitute(u->job, step->value, &indices);
    step->condition = expr_substitute(u->job, step->condition, &indices);
    return true;
}

// The loops of the first step that every step has.
static void find_batch(Unroller *u, const Steps *steps)
{
    Loops *batch = &u->network->batch;
    list_each (loop, &steps->items[0]->loops) {
        const Var *index = index_new(u->job, loop->index->name, loop->index->loc);
        list_push(u->job, batch, (Loop){index, loop->begin, loop->end});
        bool is_shared = true;
        list_each (it, steps) {
            Step step = **it;
            is_shared = is_shared && strip_batch(u, batch, &step);
        }
        batch->count -= !is_shared;
    }
}

// Dimensions

static int batch_role(const Unroller *u, const Expr *subscript)
{
    for (int n = 0; n < u->network->batch.count; n++)
        if (is_var(subscript, u->network->batch.items[n].index))
            return IS_BATCH + n;
    return COUNTS_STAGES;
}

// A variable's position is the dimension along which its deepest nest runs innermost.
static bool find_roles(Unroller *u, const Steps *steps, const Tensor *tensor)
{
    const Step *deepest = NULL;
    list_each (step, steps)
        if ((*step)->target->tensor == tensor &&
            (!deepest || (*step)->loops.count > deepest->loops.count))
            deepest = *step;
    if (!deepest || deepest->loops.count == 0)
        return false;
    const Var *innermost = list_last(&deepest->loops).index;
    Roles *roles = job_array(u->job, Roles, 1);
    int position_count = 0;
    for (int d = 0; d < tensor->rank; d++) {
        const Expr *subscript = deepest->target->args.items[d];
        bool is_position = expr_uses_var(subscript, innermost);
        roles->roles[d] = is_position ? IS_POSITION : batch_role(u, subscript);
        position_count += is_position;
    }
    map_put(u->job, &u->roles, tensor, roles);
    if (!u->network->position)
        u->network->position = index_new(u->job, innermost->name, innermost->loc);
    return position_count == 1;
}

static bool check_accesses(Unroller *u, const Steps *steps, const Step *step)
{
    Exprs accesses = step_accesses(u->job, step);
    accesses.count -= !is_plane_access(step->target);
    list_each (it, &accesses) {
        const Tensor *tensor = (*it)->tensor;
        if (!is_plane_access(*it)) {
            if (steps_defining(u->job, steps, tensor).count > 0)
                return false;
            continue;
        }
        if (!map_get(&u->roles, tensor) && !find_roles(u, steps, tensor))
            return false;
        const Roles *roles = map_get(&u->roles, tensor);
        for (int d = 0; d < tensor->rank; d++)
            if (roles->roles[d] >= IS_BATCH &&
                roles->roles[d] != batch_role(u, (*it)->args.items[d]))
                return false;
    }
    return true;
}

static const Expr *position_of(const Unroller *u, const Expr *access)
{
    const Roles *roles = map_get(&u->roles, access->tensor);
    int d = 0;
    while (roles->roles[d] != IS_POSITION)
        d++;
    return access->args.items[d];
}

// Stages

static bool counts_stages(const Unroller *u, const Step *step, const Var *index)
{
    list_each (loop, &step->loops)
        if (expr_uses_var(loop->begin, index) || expr_uses_var(loop->end, index))
            return true;
    Exprs accesses = step_accesses(u->job, step);
    list_each (access, &accesses) {
        const Roles *roles = map_get(&u->roles, (*access)->tensor);
        for (int d = 0; roles && d < (*access)->args.count; d++)
            if (roles->roles[d] == COUNTS_STAGES && expr_uses_var((*access)->args.items[d], index))
                return true;
    }
    return false;
}

// Runs the loops over stages from the one at `at` on.
static bool run_stages(Unroller *u, Step step, int at)
{
    Job *job = u->job;
    int64_t begin, count;
    if (at == step.loops.count) {
        step = step_unroll_reductions(job, &step);
        list_push(job, &u->instances, job_copy(job, &step, sizeof step));
        return tree_size(step.value) <= MAX_STEP_NODES;
    }
    Loop loop = step.loops.items[at];
    if (!loop_match_bounds(&loop, &begin, &count))
        return false;
    if (!counts_stages(u, &step, loop.index))
        return count == 0 || run_stages(u, step, at + 1);
    for (int64_t i = begin; i < begin + count; i++) {
        Step fixed = step_fix_index(job, &step, loop.index, i);
        for (int n = at + 1; n < fixed.loops.count; n++)
            fixed.loops.items[n - 1] = fixed.loops.items[n];
        fixed.loops.count--;
        if (++u->stage_count > MAX_INSTANCES || !run_stages(u, fixed, at))
            return false;
    }
    return true;
}

static Node *find_plane(Unroller *u, const Expr *access)
{
    struct {
        const Tensor *tensor;
        int64_t stage[MAX_RANK];
    } key = {.tensor = access->tensor};
    const Roles *roles = map_get(&u->roles, access->tensor);
    for (int d = 0; d < access->args.count; d++)
        if (roles->roles[d] == COUNTS_STAGES)
            u->has_failed |= !expr_match_int(access->args.items[d], &key.stage[d]);
    Node *node = map_get_bytes(&u->planes, &key, sizeof key);
    if (!node) {
        node = job_make(u->job, Node, .tensor = access->tensor);
        map_put_bytes(u->job, &u->planes, &key, sizeof key, node);
    }
    return node;
}

// Positions

static const Expr *with_number(Job *job, Op op, const Expr *x, int64_t y)
{
    return expr_binary(job, op, x, expr_index(job, y));
}

static int64_t count_instances(const Step *step)
{
    int64_t total = 1, begin, count;
    list_each (loop, &step->loops)
        if (loop_match_bounds(loop, &begin, &count) && total <= INT64_C(1) << MAX_DIGITS)
            total *= count;
    return total;
}

// Numbers a step's instances in their order, and gives the indices of the one at `number`.
static const Expr *solve_in_order(Job *job, const Step *step, const Expr *number, Map *indices)
{
    Range all = {expr_index(job, 0), expr_index(job, count_instances(step))};
    const Expr *exists = condition_within(job, number, all);
    for (int n = step->loops.count - 1; n >= 0; n--) {
        int64_t begin, count;
        loop_match_bounds(&step->loops.items[n], &begin, &count);
        const Expr *trip = n ? with_number(job, OP_MOD, number, count) : number;
        map_put(job, indices, step->loops.items[n].index, with_number(job, OP_ADD, trip, begin));
        number = with_number(job, OP_DIV, number, count);
    }
    return exists;
}

// Where the target's position is the loops' digits in some order, reads them back from it.
static const Expr *solve_by_digits(Unroller *u, const Step *step, Map *indices, int64_t *end)
{
    Job *job = u->job;
    int radix = u->network->radix, firsts[MAX_DIGIT_VARS + 1] = {0};
    DigitScope scope = {.radix = radix};
    if (step->loops.count > MAX_DIGIT_VARS)
        return NULL;
    for (int n = 0; n < step->loops.count; n++) {
        int64_t count;
        loop_match_bounds(&step->loops.items[n], &scope.sums[n].constant, &count);
        firsts[n + 1] = firsts[n] + digit_place(radix, count);
        if (firsts[n + 1] < firsts[n] || firsts[n + 1] > MAX_DIGITS)
            return NULL;
        scope.vars[n] = step->loops.items[n].index;
        for (int i = firsts[n]; i < firsts[n + 1]; i++)
            scope.sums[n].factors[i] = digit_weight(radix, i - firsts[n]);
    }
    DigitSum target;
    const Expr *subscript = position_of(u, step->target);
    if (!digits_evaluate(&scope, subscript, &target) || target.constant < 0)
        return NULL;

    const Expr *position = expr_var(job, u->network->position);
    const Expr *moved = with_number(job, OP_SUB, position, target.constant);
    uint64_t taken = 0;
    *end = target.constant + 1;
    for (int n = 0; n < step->loops.count; n++) {
        const Expr *index = expr_index(job, scope.sums[n].constant);
        for (int i = firsts[n]; i < firsts[n + 1]; i++) {
            int place = digit_place(radix, target.factors[i]);
            if (place < 0 || taken >> place & 1)
                return NULL;
            taken |= UINT64_C(1) << place;
            *end += (radix - 1) * target.factors[i];
        }
        for (int i = firsts[n], last; i < firsts[n + 1]; i = last + 1) {
            for (last = i; last + 1 < firsts[n + 1]; last++)
                if (target.factors[last + 1] != radix * target.factors[last])
                    break;
            const Expr *run =
                with_number(job, OP_MOD, with_number(job, OP_DIV, moved, target.factors[i]),
                            digit_weight(radix, last + 1 - i));
            index = expr_binary(job, OP_ADD, index,
                                with_number(job, OP_MUL, run, scope.sums[n].factors[i]));
        }
        map_put(job, indices, scope.vars[n], index);
    }
    return expr_binary(job, OP_EQ, expr_substitute(job, subscript, indices), position);
}

// The instance of a step at the network's position. Raises `*length` to hold all of them.
static bool solve(Unroller *u, const Step *step, Step *instance, int64_t *length)
{
    Job *job = u->job;
    const Expr *position = expr_var(job, u->network->position), *exists;
    Map indices = {0};
    int64_t end = count_instances(step), shift, begin;
    if (!is_plane_access(step->target)) {
        exists = solve_in_order(job, step, position, &indices);
    } else if (step->loops.count == 1 && expr_match_int(step->loops.items[0].begin, &begin) &&
               expr_match_difference(job, position_of(u, step->target),
                                     expr_var(job, step->loops.items[0].index), &shift)) {
        if (shift < -begin || shift > INT32_MAX)
            return false;
        position = with_number(job, OP_SUB, position, begin + shift);
        exists = solve_in_order(job, step, position, &indices);
        end += begin + shift;
    } else if (!(exists = solve_by_digits(u, step, &indices, &end))) {
        return false;
    }
    *length = end > *length ? end : *length;
    *instance = (Step){
        .target = expr_substitute(job, step->target, &indices),
        .value = expr_substitute(job, step->value, &indices),
        .condition = condition_and(job, exists, expr_substitute(job, step->condition, &indices)),
    };
    return true;
}

// The prime of which the longest step's count is a power, if it is small.
static int choose_radix(const Steps *instances)
{
    int64_t most = 1;
    list_each (step, instances)
        most = count_instances(*step) > most ? count_instances(*step) : most;
    for (int radix = 2; radix <= MAX_RADIX; radix++)
        if (digit_place(radix, most) >= 0)
            return radix;
    return 2;
}

// An element that no equation defines is never read, and holds zero.
static bool gather_nodes(Unroller *u)
{
    Job *job = u->job;
    Network *network = u->network;
    int64_t length = 1;
    network->radix = choose_radix(&u->instances);
    list_each (step, &u->instances) {
        Step instance;
        if (!solve(u, *step, &instance, &length))
            return false;
        if (!is_plane_access(instance.target)) {
            list_push(job, &u->outputs, job_make(job, Node, .step = instance));
            continue;
        }
        const Expr **value = &find_plane(u, instance.target)->step.value;
        *value = expr_select(job, instance.condition, instance.value,
                             *value ? *value : zero_of(job, instance.value->type));
        if (tree_size(*value) > MAX_STEP_NODES)
            return false;
    }
    while (digit_weight(network->radix, network->digits) < length)
        network->digits++;
    return length <= INT64_C(1) << MAX_DIGITS;
}

// Layers

typedef struct {
    Unroller *unroller;
    int depth;
} Reader;

static Layer *layer_at(Unroller *u, int depth)
{
    while (u->network->layers.count <= depth)
        list_push(u->job, &u->network->layers, (Layer){0});
    return &u->network->layers.items[depth];
}

static const Expr *read_carrier(Unroller *u, const Tensor *carrier, const Expr *position)
{
    Exprs subscripts = {0};
    list_push(u->job, &subscripts, position);
    return access_new(u->job, carrier, subscripts);
}

// A plane that a later layer reads is copied through the layers between.
static const Tensor *carrier_in(Unroller *u, Node *node, int depth)
{
    if (node->carriers[depth])
        return node->carriers[depth];
    Plane plane = {.value = node->step.value};
    if (depth > node->depth)
        plane.value =
            read_carrier(u, carrier_in(u, node, depth - 1), expr_var(u->job, u->network->position));
    Tensor *carrier = job_copy(u->job, node->tensor, sizeof *carrier);
    carrier->rank = 1;
    plane.tensor = node->carriers[depth] = carrier;
    Layer *layer = layer_at(u, depth);
    list_push(u->job, &layer->planes, plane);
    u->has_failed |= layer->planes.count > MAX_LAYER_PLANES;
    return carrier;
}

static const Expr *redirect_read(const Expr *node, void *data)
{
    Reader *reader = data;
    Unroller *u = reader->unroller;
    if (!is_plane_access(node))
        return NULL;
    Node *source = find_plane(u, node);
    if (!source->step.value)
        return zero_of(u->job, node->type);
    return read_carrier(u, carrier_in(u, source, reader->depth - 1),
                        expr_rewrite(u->job, position_of(u, node), redirect_read, reader));
}

static void place_node(Unroller *u, Node *node, int nesting)
{
    Job *job = u->job;
    u->has_failed |= node->state == OPEN || nesting >= MAX_LAYERS;
    if (u->has_failed || node->state == PLACED)
        return;
    node->state = OPEN;
    Exprs reads =
        node->tensor ? accesses_of(job, node->step.value) : step_accesses(job, &node->step);
    list_each (read, &reads) {
        Node *source = is_plane_access(*read) ? find_plane(u, *read) : NULL;
        if (source && source->step.value) {
            place_node(u, source, nesting + 1);
            node->depth = source->depth >= node->depth ? source->depth + 1 : node->depth;
        }
    }
    node->state = PLACED;
    if ((u->has_failed |= node->depth >= MAX_LAYERS))
        return;
    Reader reader = {u, node->depth};
    if (node->tensor) {
        node->step.value = expr_rewrite(job, node->step.value, redirect_read, &reader);
        return;
    }
    Step output = step_rewrite(job, &node->step, redirect_read, &reader);
    Layer *layer = layer_at(u, node->depth);
    list_push(job, &layer->outputs, output);
}

Network *network_unroll(Job *job, const Kernel *kernel)
{
    Steps written = live_steps(job, kernel), steps = {0};
    Unroller u = {.job = job, .network = job_array(job, Network, 1)};
    if (written.count == 0)
        return NULL;
    find_batch(&u, &written);
    list_each (it, &written) {
        Step *step = job_copy(job, *it, sizeof *step);
        strip_batch(&u, &u.network->batch, step);
        list_push(job, &steps, step);
    }
    list_each (step, &steps)
        if (!check_accesses(&u, &steps, *step) || !run_stages(&u, **step, 0))
            return NULL;
    if (!u.network->position || !gather_nodes(&u))
        return NULL;
    list_each (output, &u.outputs)
        place_node(&u, *output, 0);
    return u.has_failed ? NULL : u.network;
}
