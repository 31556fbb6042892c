// Moves costly work to where it runs less often: divisions of the host's values out of a launch,
// and what a loop does the same way every time out of that loop. Cheap arithmetic is left to the
// target's compiler, which knows how many registers it has.

#include "ir/bounds.h"
#include "ir/pass.h"

enum {
    MAX_HOST_DIVISIONS = 64, // each becomes an argument
    MAX_HOISTED_LOADS = 32,  // each holds a register throughout the loop
    MAX_ROUNDS = 6,
};

typedef struct {
    Job *job;
    IrValues *hoisted; // by a launch's or a loop's id: what goes ahead of it, in order
    bool *is_for_host, *is_placed;
    // By id: the last loop in which the value was found to change, or to be read by what changes.
    const IrValue **changes_in, **is_watched_in;
    bool has_news;
} Hoister;

static bool is_long_division(const IrValue *value)
{
    bool divides = value->op == IR_QUOTIENT || value->op == IR_RESIDUE ||
                   ir_is_math(value, OP_DIV) || ir_is_math(value, OP_MOD);
    return divides && value->args.items[1]->op != IR_CONSTANT;
}

static void plan_launch(Hoister *h, const IrValue *launch)
{
    IrValues candidates = {0};
    int division_count = 0;
    ir_each_within (value, launch->blocks[0]) {
        if (value->level > 0)
            continue;
        list_push(h->job, &candidates, value);
        if (ir_is_integer(value) && is_long_division(value) &&
            division_count++ < MAX_HOST_DIVISIONS)
            h->is_for_host[value->id] = true;
    }
    // With the divisions goes what they are computed from.
    for (int i = candidates.count - 1; i >= 0; i--)
        if (h->is_for_host[candidates.items[i]->id])
            list_each (arg, &candidates.items[i]->args)
                h->is_for_host[(*arg)->id] = true;
    list_each (value, &candidates)
        if (h->is_for_host[(*value)->id])
            list_push(h->job, &h->hoisted[launch->id], *value);
}

// A private buffer that is made anew in each trip, so that nothing passes through it to the next.
static bool is_scratch(const IrValue *buffer, const IrValue *loop)
{
    return buffer->op == IR_ALLOC && buffer->space == SPACE_PRIVATE &&
           buffer->level > loop->parent->level;
}

static bool differs_between_trips(const Hoister *h, const IrValue *value, const IrValue *loop)
{
    list_each (arg, &value->args)
        if (*arg == loop || h->changes_in[(*arg)->id] == loop)
            return true;
    if (value->op != IR_LOAD && value->op != IR_STORE)
        return ir_ops[value->op].has_effect;
    const IrValue *buffer = value->args.items[0];
    return !buffer->is_read_only && !is_scratch(buffer, loop);
}

// A statement of a loop's body, and then all that is inside it.
static const IrValue *next_inside(const IrValue *value, const IrValue *statement)
{
    const IrValue *next = ir_following(value, statement->parent);
    return next == statement->next ? NULL : next;
}

static void note_change(Hoister *h, const IrValue *value, const IrValue *loop)
{
    h->has_news |= h->changes_in[value->id] != loop;
    h->changes_in[value->id] = loop;
}

// A scratch buffer stays in the loop if anything that stays does more than read its last contents.
static void examine(Hoister *h, const IrValue *statement, const IrValue *loop)
{
    for (const IrValue *value = statement; value; value = next_inside(value, statement))
        if (differs_between_trips(h, value, loop))
            note_change(h, statement, loop);
    bool stays = h->changes_in[statement->id] == loop;
    for (const IrValue *value = statement; value; value = next_inside(value, statement)) {
        list_each (arg, &value->args) {
            if (!is_scratch(*arg, loop) || (*arg)->parent != statement->parent)
                continue;
            if (value->op == IR_LOAD && stays)
                h->is_watched_in[(*arg)->id] = loop;
            else if (value->op == IR_STORE ? stays || h->is_watched_in[(*arg)->id] == loop
                                           : value->op != IR_LOAD)
                note_change(h, *arg, loop);
        }
    }
}

static bool find_changes(Hoister *h, const IrValue *loop)
{
    for (int round = 0; round < MAX_ROUNDS; round++) {
        h->has_news = false;
        ir_each (statement, loop->blocks[0]) {
            h->is_watched_in[statement->id] = NULL;
            examine(h, statement, loop);
        }
        if (!h->has_news)
            return true;
    }
    return false;
}

static void plan_loop(Hoister *h, const IrValue *loop)
{
    // An intrinsic may be the wait that makes memory fit to read.
    if (ir_block_holds(loop->blocks[0], IR_INTRINSIC) || !find_changes(h, loop))
        return;
    IrValues steady = {0};
    int load_count = 0;
    bool pays = false;
    ir_each (value, loop->blocks[0]) {
        if (h->changes_in[value->id] == loop)
            continue;
        list_push(h->job, &steady, value);
        load_count += value->op == IR_LOAD ? value->type.lanes : 0;
        pays |= value->op == IR_LOAD || is_long_division(value) ||
                (value->op == IR_MATH && value->math >= OP_RSQRT);
    }
    if (pays && load_count <= MAX_HOISTED_LOADS)
        h->hoisted[loop->id] = steady;
}

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    (void)func;
    const Hoister *h = data;
    return h->is_placed[old->id] || h->hoisted[old->id].count;
}

// What a loop of no trips would never have read or divided by must not be now.
static IrValue *replace(IrRewriter *r, const IrValue *old, IrValue **args)
{
    Hoister *h = r->rule.data;
    if (h->is_placed[old->id])
        return r->copies[old->id];
    IrValue *runs = old->op == IR_FOR ? ir_binary(r->b, OP_LT, args[0], args[1]) : NULL;
    bool is_guarded = runs && !(runs->op == IR_CONSTANT && runs->constant.i);
    if (is_guarded)
        ir_begin_if(r->b, runs);
    list_each (value, &h->hoisted[old->id]) {
        ir_rewrite_value(r, *value);
        h->is_placed[(*value)->id] = true;
    }
    IrValue *copy = ir_copy(r, old, args);
    if (is_guarded)
        ir_end(r->b);
    return copy;
}

bool opt_hoist(IrFunc *func)
{
    Job *job = func->job;
    Hoister h = {
        .job = job,
        .hoisted = job_array(job, IrValues, func->value_count),
        .is_for_host = job_array(job, bool, func->value_count),
        .is_placed = job_array(job, bool, func->value_count),
        .changes_in = job_array(job, const IrValue *, func->value_count),
        .is_watched_in = job_array(job, const IrValue *, func->value_count),
    };
    // The author of a tuned launch has placed its work, and counted its registers.
    ir_each_within (value, &func->body) {
        const IrValue *launch = value->parent->launch;
        if (value->op == IR_LAUNCH)
            plan_launch(&h, value);
        else if (value->op == IR_FOR && launch && !launch->launch.is_tuned)
            plan_loop(&h, value);
    }
    return ir_rewrite(func, (IrRule){matches, replace, &h});
}
