// Brings a kernel's steps into one nest, as the cases of signals, and turns what they read of each
// other into states. Equations before the time loop become its first steps, and those after it
// part of its last.

#include "analysis/scan.h"

enum { MAX_UNROLLED_TRIPS = 16, MAX_CASES = 64, MAX_BATCH_LOOPS = 6 };

// The equations of one signal. Each condition includes the times at which the equation is made.
typedef struct {
    const Expr *target;
    Steps cases;
    const Var *var;
    Vars past; // its states, the latest first
} Definition;

typedef struct {
    Job *job;
    const Facts *facts;
    Tensors defined;
    Loops batch;
    Loop time;
    Steps looped, pinned; // in the nest's terms, with the time loop and without it
    LIST(Definition *) definitions;
    const Definition *reader;
    Scan *scan;
    bool has_failed;
} Finder;

static Loops loops_with(Job *job, const Loops *loops, Loop last)
{
    return loops_join(job, loops, &(Loops){.items = &last, .count = 1});
}

static const Expr *now(const Finder *f)
{
    return expr_var(f->job, f->time.index);
}

static const Loop *find_twin(const Finder *f, const Loop *loop, const Loops *taken)
{
    Loops nest = loops_with(f->job, &f->batch, f->time);
    const Loop *twin = loops_find(&nest, loop->index);
    list_each (other, &nest)
        if (!twin && !loops_find(taken, other->index) &&
            loops_coincide(f->job, loop, &(Map){0}, other))
            twin = other;
    return twin && !loops_find(taken, twin->index) ? twin : NULL;
}

// Renames each loop from `depth` on to one of the nest's, or unrolls it.
static bool align_step(Finder *f, const Step *step, int depth, Loops taken, Map *values)
{
    Job *job = f->job;
    if (depth == step->loops.count) {
        bool has_time = loops_find(&taken, f->time.index);
        Step own = step_substitute(job, step, values);
        Steps *steps = has_time ? &f->looped : &f->pinned;
        list_push(job, steps, job_copy(job, &own, sizeof own));
        return taken.count - has_time == f->batch.count && steps->count <= MAX_CASES;
    }
    const Loop *loop = &step->loops.items[depth], *twin = find_twin(f, loop, &taken);
    if (twin) {
        map_put(job, values, loop->index, expr_var(job, twin->index));
        taken = loops_with(job, &taken, *twin);
        return align_step(f, step, depth + 1, taken, values);
    }
    int64_t trips;
    bool fits = loop_match_trips(job, loop, &trips) && trips <= MAX_UNROLLED_TRIPS;
    for (int64_t trip = 0; fits && trip < trips; trip++) {
        map_put(job, values, loop->index,
                index_plus(job, index_substitute(job, loop->begin, values), trip));
        fits = align_step(f, step, depth + 1, taken, values);
    }
    return fits;
}

// The time at which a signal defines an element in the same sequence, or NULL.
static const Expr *time_of(const Finder *f, const Definition *definition, const Expr *element)
{
    return access_solve(f->job, definition->target, f->time.index, element);
}

static void add_case(Finder *f, Definition *definition, const Step *step, const Expr *when)
{
    if (!definition) {
        const Var *var = placeholder_new(f->job, step->target->tensor->name, step->target->type);
        definition = job_make(f->job, Definition, .target = step->target, .var = var);
        list_push(f->job, &f->definitions, definition);
    }
    Step *own = job_copy(f->job, step, sizeof *step);
    own->condition = condition_and(f->job, when, step->condition);
    list_push(f->job, &definition->cases, own);
}

// `y[c, 0] = e when t == 0` is a case of `y[c, t]`.
static bool is_case_of(const Finder *f, const Definition *definition, const Step *step)
{
    const Expr *target = definition->target;
    if (target->tensor != step->target->tensor || access_is_same(f->job, target, step->target))
        return target->tensor == step->target->tensor;
    const Expr *time = time_of(f, definition, step->target);
    return time && facts_imply(facts_and(f->facts, step->condition),
                               expr_binary(f->job, OP_EQ, now(f), time));
}

static void add_looped(Finder *f, const Step *step)
{
    Definition *found = NULL;
    list_each (definition, &f->definitions)
        if (!found && is_case_of(f, *definition, step))
            found = *definition;
    add_case(f, found, step, condition_of_loop(f->job, &f->time));
}

// Returns how many steps before the loop's first it is made, or 0 if it follows the loop.
static int64_t add_pinned(Finder *f, const Step *step)
{
    list_each (definition, &f->definitions) {
        const Expr *time = time_of(f, *definition, step->target);
        int64_t lead = 0;
        if (!time)
            continue;
        f->has_failed |= !expr_match_difference(f->job, f->time.begin, time, &lead) || lead < 1 ||
                         lead > MAX_STATES;
        add_case(f, *definition, step, expr_binary(f->job, OP_EQ, now(f), time));
        return lead;
    }
    add_case(f, NULL, step,
             expr_binary(f->job, OP_EQ, now(f), index_plus(f->job, f->time.end, -1)));
    return 0;
}

// Gathers the cases, and returns the first time at which one may be made.
static const Expr *gather_cases(Finder *f)
{
    Job *job = f->job;
    for (int moves = 1; moves >= 0; moves--)
        list_each (step, &f->looped)
            if (expr_uses_var((*step)->target, f->time.index) == moves)
                add_looped(f, *step);
    int64_t most = 0;
    bool has_epilogue = false;
    list_each (step, &f->pinned) {
        int64_t lead = add_pinned(f, *step);
        most = lead > most ? lead : most;
        has_epilogue |= lead == 0;
    }
    // The loop's end must not cut off what is made before it.
    list_each (definition, &f->definitions)
        list_each (step, &(*definition)->cases)
            f->has_failed |= most && !facts_imply(facts_and(f->facts, (*step)->condition),
                                                  expr_binary(job, OP_LT, now(f), f->time.end));
    const Expr *begin = index_plus(job, f->time.begin, f->has_failed ? 0 : -most);
    if (has_epilogue && !facts_imply(f->facts, expr_binary(job, OP_LT, begin, f->time.end)))
        begin = expr_binary(job, OP_MIN, begin, index_plus(job, f->time.end, -1));
    return begin;
}

// A read that has a signal's form can be of no other signal, and of no other sequence: each loop
// has a subscript to itself, and a constant subscript tells the signals of one tensor apart.
static bool is_unambiguous(const Finder *f, const Definition *definition)
{
    const Expr *target = definition->target;
    Loops nest = loops_with(f->job, &f->batch, f->time);
    list_each (loop, &nest) {
        bool has_subscript = false;
        list_each (subscript, &target->args) {
            const Expr *rest = index_solve(f->job, *subscript, loop->index);
            has_subscript |= rest && index_is_invariant(rest);
        }
        if (!has_subscript)
            return false;
    }
    list_each (it, &f->definitions) {
        const Expr *other = (*it)->target;
        bool differs = *it == definition || other->tensor != target->tensor;
        for (int d = 0; !differs && d < target->args.count; d++) {
            int64_t gap;
            differs =
                index_is_invariant(target->args.items[d]) &&
                expr_match_difference(f->job, target->args.items[d], other->args.items[d], &gap) &&
                gap;
        }
        if (!differs)
            return false;
    }
    return true;
}

typedef struct {
    Finder *f;
    const Step *instance;
} Reading;

static bool match_distance(const Reading *r, const Expr *time, int64_t *distance)
{
    if (expr_match_difference(r->f->job, now(r->f), time, distance))
        return true;
    const Expr *pin = facts_pin(facts_and(r->f->facts, r->instance->condition), r->f->time.index);
    return pin && expr_match_difference(r->f->job, pin, time, distance);
}

static const Expr *name_signal(const Expr *node, void *data)
{
    const Reading *r = data;
    Finder *f = r->f;
    if (node->kind != EXPR_ACCESS || f->has_failed || !tensors_have(&f->defined, node->tensor))
        return NULL;
    bool is_earlier = true;
    list_each (it, &f->definitions) {
        Definition *source = *it;
        is_earlier &= source != f->reader;
        const Expr *time = time_of(f, source, node);
        int64_t distance;
        if (!time)
            continue;
        if (!match_distance(r, time, &distance) || distance < !is_earlier ||
            distance > MAX_STATES || !is_unambiguous(f, source))
            break;
        while (source->past.count < distance)
            list_push(f->job, &source->past, placeholder_new(f->job, "past", node->type));
        return expr_var(f->job, distance ? source->past.items[distance - 1] : source->var);
    }
    f->has_failed = true;
    return node;
}

// An output that is a state is defined here alone. If this is its only signal, then each element
// that the target reaches is defined, whatever the conditions of its cases say.
static bool fills_tensor(const Finder *f, const Facts *facts, const Definition *definition)
{
    const Expr *target = definition->target, *is_inside = condition_constant(f->job, true);
    list_each (other, &f->definitions)
        if (*other != definition && (*other)->target->tensor == target->tensor)
            return false;
    for (int d = 0; d < target->args.count; d++) {
        Range whole = {expr_index(f->job, 0),
                       index_substitute(f->job, target->tensor->shape[d], &(Map){0})};
        is_inside = condition_and(f->job, is_inside,
                                  condition_within(f->job, target->args.items[d], whole));
    }
    return definition->past.count > 0 && facts_imply(facts, is_inside);
}

// The store of an output's signal, over the times from `begin` at which it is defined.
static void add_store(Finder *f, const Facts *facts, const Definition *definition,
                      const Expr *is_defined, const Expr *begin)
{
    Job *job = f->job;
    Step *store = job_make(job, Step, .target = definition->target,
                           .value = expr_var(job, definition->var), .condition = is_defined);
    if (fills_tensor(f, facts, definition))
        store->condition = condition_constant(job, true);
    for (int lead = 0; lead < definition->cases.count && !condition_is_true(store->condition);
         lead++) {
        const Expr *first = index_plus(job, f->time.begin, -lead);
        const Expr *has_begun = expr_binary(job, OP_LE, first, now(f));
        if (facts_imply(facts_and(facts, has_begun), is_defined) &&
            facts_imply(facts_and(facts, is_defined), has_begun) &&
            facts_imply(f->facts, expr_binary(job, OP_LE, begin, first))) {
            begin = first;
            store->condition = condition_constant(job, true);
        }
    }
    list_push(job, &store->loops, (Loop){f->time.index, begin, f->time.end});
    list_push(job, &f->scan->stores, store);
}

static void add_signal(Finder *f, const Definition *definition, const Loops *nest)
{
    Job *job = f->job;
    const Facts *facts = facts_in_loops(f->facts, nest);
    const Expr *value = NULL, *is_defined = NULL;
    f->reader = definition;
    list_each (it, &definition->cases) {
        Reading reading = {f, *it};
        const Expr *own = expr_rewrite(job, (*it)->value, name_signal, &reading);
        const Expr *when = facts_prune(facts, (*it)->condition);
        when = expr_rewrite(job, when, name_signal, &reading);
        value = value ? expr_select(job, when, own, value) : own;
        is_defined = is_defined ? condition_or(job, when, is_defined) : when;
    }
    // What is not a tap may be read only where the kernel reads it.
    Taps taps = {0};
    if (!f->has_failed && expr_reads_tensor(taps_extract(job, &taps, value, nest, false), NULL)) {
        const Expr *runs = condition_and(job, expr_var(job, f->scan->is_live),
                                         condition_of_loop(job, &list_last(nest)));
        value = expr_select(job, condition_and(job, runs, is_defined), value,
                            expr_constant(job, value->type.scalar, (Value){0}));
    }
    f->has_failed |= tree_holds_reduction(value) || tree_size(value) > MAX_STEP_NODES;
    list_each (subscript, &definition->target->args)
        f->has_failed |= expr_reads_tensor(*subscript, NULL);
    list_push(job, &f->scan->signals, (Signal){definition->var, value});
    if (definition->target->tensor->role == TENSOR_OUTPUT && !f->has_failed)
        add_store(f, facts, definition, is_defined, list_last(nest).begin);
}

typedef struct {
    const Finder *f;
    const Expr *subscript;
} Anchor;

static bool note_anchor(const Expr *node, void *data)
{
    Anchor *anchor = data;
    for (int d = 0; node->kind == EXPR_ACCESS && d < node->args.count && !anchor->subscript; d++) {
        const Expr *rest = index_solve(anchor->f->job, node->args.items[d], anchor->f->time.index);
        if (rest && index_is_invariant(rest))
            anchor->subscript = node->args.items[d];
    }
    return !anchor->subscript;
}

static Loop move_loop(Job *job, const Loop *loop, const Expr *subscript, const Scan *scan)
{
    const Expr *first = index_replace(job, subscript, loop->index, loop->begin);
    const Expr *past = index_replace(job, subscript, loop->index, loop->end);
    if (scan->is_backward)
        return (Loop){scan->time.index, index_plus(job, past, 1), index_plus(job, first, 1)};
    return (Loop){scan->time.index, first, past};
}

// Counts time by the subscript of a tensor, so that tiles of it are aligned in that tensor's
// memory.
static void follow_memory(Finder *f, const Loop *time)
{
    Job *job = f->job;
    Scan *scan = f->scan;
    Anchor anchor = {.f = f};
    list_each (store, &scan->stores)
        expr_walk((*store)->target, note_anchor, &anchor);
    list_each (signal, &scan->signals)
        expr_walk(signal->value, note_anchor, &anchor);
    const Expr *subscript = anchor.subscript ? anchor.subscript : now(f);
    int64_t slope = 0;
    expr_match_difference(job,
                          index_replace(job, subscript, time->index, index_plus(job, now(f), 1)),
                          subscript, &slope);
    scan->is_backward = slope < 0;
    scan->time.index = index_new(job, time->index->name, time->index->loc);
    scan->time = move_loop(job, time, subscript, scan);

    Map moved = {0};
    const Expr *gap = index_minus(job, subscript, expr_var(job, scan->time.index));
    map_put(job, &moved, time->index, index_solve(job, gap, time->index));
    Loops nest = loops_with(job, &scan->batch, scan->time);
    list_each (signal, &scan->signals)
        signal->value = taps_extract(job, &scan->taps, index_substitute(job, signal->value, &moved),
                                     &nest, false);
    list_each (it, &scan->stores) {
        Step store = step_substitute(job, *it, &moved);
        store.loops.items[0] = move_loop(job, &store.loops.items[0], subscript, scan);
        store.condition = taps_extract(job, &scan->taps, store.condition, &nest, false);
        *it = job_copy(job, &store, sizeof store);
    }
}

static const Scan *build(Finder *f, const Steps *steps)
{
    Job *job = f->job;
    list_each (step, steps) {
        tensors_add(job, &f->defined, (*step)->target->tensor);
        if (!align_step(f, *step, 0, (Loops){0}, &(Map){0}))
            return NULL;
    }
    Loop time = {f->time.index, gather_cases(f), f->time.end};
    Loops nest = loops_with(job, &f->batch, time);
    Scan *scan = f->scan = job_make(job, Scan, .batch = f->batch,
                                    .is_live = placeholder_new(job, "is_live", TYPE(BOOL)));
    for (int n = 0; n < f->definitions.count && !f->has_failed; n++)
        add_signal(f, f->definitions.items[n], &nest);
    list_each (it, &f->definitions)
        for (int n = 0; n < (*it)->past.count; n++)
            list_push(job, &scan->states,
                      (Delay){(*it)->past.items[n], n ? (*it)->past.items[n - 1] : (*it)->var});
    if (f->has_failed || scan->states.count == 0 || scan->states.count > MAX_STATES)
        return NULL;
    follow_memory(f, &time);
    if (scan->taps.count > MAX_TAPS)
        return NULL;
    scan->linear = scan_find_linear(f->facts, scan);
    return scan;
}

// The first step that reads what it, or a later one, defines.
static const Step *find_cycle(const Steps *steps)
{
    for (int reader = 0; reader < steps->count; reader++)
        for (int n = reader; n < steps->count; n++)
            if (expr_reads_tensor(steps->items[reader]->value, steps->items[n]->target->tensor))
                return steps->items[reader];
    return NULL;
}

// A declared range may be far above any real length, unless an argument is padded to it.
static bool is_padded(Job *job, const Kernel *kernel, const Loops *nest, const Loop *loop,
                      const Expr *most)
{
    LIST(Range) box = {0};
    list_each (outer, nest)
        if (expr_uses_var(loop->end, outer->index))
            list_push(job, &box, (Range){outer->begin, outer->end});
    list_push(job, &box, (Range){loop->begin, most});
    return box_fits_an_argument(job, kernel, box.items, box.count);
}

// A loop whose end varies within the batch runs to the most that it can be, under a condition.
static Steps even_out(Job *job, const Kernel *kernel, const Steps *steps)
{
    Steps evened = {0};
    list_each (it, steps) {
        Step *step = job_copy(job, *it, sizeof **it);
        step->loops = loops_join(job, &step->loops, &(Loops){0});
        list_each (loop, &step->loops) {
            Range range;
            if (!expr_reads_tensor(loop->end, NULL) ||
                !index_range_for_any_data(job, loop->end, &step->loops, &range) ||
                !is_padded(job, kernel, &step->loops, loop, index_plus(job, range.end, -1)))
                continue;
            step->condition =
                condition_and(job, expr_binary(job, OP_LT, expr_var(job, loop->index), loop->end),
                              step->condition);
            loop->end = index_plus(job, range.end, -1);
        }
        list_push(job, &evened, step);
    }
    return evened;
}

// Short loops are tried as a part of the batch first, and then as a part of the state.
const Scan *scan_find(Job *job, const Kernel *kernel)
{
    Steps steps = {0};
    if (!steps_of_scalars(job, kernel, &steps))
        return NULL;
    steps = even_out(job, kernel, &steps);
    const Step *cycle = find_cycle(&steps);
    for (int unrolls = 0; cycle && unrolls <= 1; unrolls++) {
        list_each (time, &cycle->loops) {
            Finder f = {.job = job, .facts = facts_new(job, kernel), .time = *time};
            bool is_box = loop_is_invariant(time), has_unrolled = false;
            list_each (loop, &cycle->loops) {
                int64_t trips;
                if (loop == time)
                    continue;
                if (unrolls && loop_match_trips(job, loop, &trips) && trips <= MAX_UNROLLED_TRIPS) {
                    has_unrolled = true;
                    continue;
                }
                is_box &= loop_is_invariant(loop);
                list_push(job, &f.batch, *loop);
            }
            bool is_new = is_box && has_unrolled == unrolls && f.batch.count <= MAX_BATCH_LOOPS;
            const Scan *scan = is_new ? build(&f, &steps) : NULL;
            if (scan)
                return scan;
        }
    }
    return NULL;
}
