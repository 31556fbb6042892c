// Splits a spatial launch's lone stage into a loader, the stage itself and an unloader, so that
// the computation never waits for DRAM's latency.
//
//                                        loader:    for i { send(c, x[i]) }
//     for i { y[i] = f(x[i]) }    =>     stage:     for i { send(d, f(receive(c))) }
//                                        unloader:  for i { y[i] = receive(d) }
//
// An access moves if it is foreseeable: its address, and whether it happens, follow from the loops
// and from read-only memory alone.

#include "ir/pass.h"

typedef enum { LOADER, COMPUTER, UNLOADER, ROLE_COUNT } Role;

typedef struct {
    bool *is_foreseeable, *moves; // by id
    IrValue **channels;           // by an access's id
    Role role;
} Splitter;

static const IrValue *lone_stage(const IrFunc *func, const IrValue *value)
{
    IrValues stages = {0};
    if (value->op == IR_CONCURRENT && func->target->is_spatial)
        stages = ir_stages(func, value);
    return stages.count == 1 ? stages.items[0] : NULL;
}

static bool can_foresee(const Splitter *s, const IrValue *value, int argument_count)
{
    const IrValue *owner = value->parent->owner;
    bool can = owner->op == IR_STAGE || s->is_foreseeable[owner->id];
    for (int i = 0; i < argument_count; i++) {
        const IrValue *arg = value->args.items[i];
        can &= arg->parent->stage ? s->is_foreseeable[arg->id] : arg->op != IR_ALLOC;
    }
    return can;
}

// The copies of an unrolled loop's body would all use one channel, so nothing moves out of one.
static void survey(Splitter *s, const IrValue *stage)
{
    ir_each_within (value, stage->blocks[0]) {
        bool is_access = value->op == IR_LOAD || value->op == IR_STORE;
        if (!can_foresee(s, value, is_access ? 2 : value->args.count))
            continue;
        const IrValue *root = is_access ? ir_buffer_root(value->args.items[0]) : NULL;
        bool is_streamed = root && root->op == IR_WORKSPACE && root->count;
        s->moves[value->id] =
            is_streamed &&
            (value->op == IR_LOAD ? value->args.items[0]->is_read_only
                                  : !ir_block_accesses(stage->blocks[0], IR_LOAD, root));
        s->is_foreseeable[value->id] = ir_ops[value->op].is_pure || value->op == IR_IF ||
                                       (value->op == IR_FOR && !value->count) ||
                                       (value->op == IR_LOAD && s->moves[value->id]);
    }
}

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    const Splitter *s = data;
    return s->moves[old->id] || s->role != COMPUTER || lone_stage(func, old);
}

static void split(IrRewriter *r, const IrValue *stage)
{
    Splitter *s = r->rule.data;
    const char *names[ROLE_COUNT] = {[COMPUTER] = stage->name};
    survey(s, stage);
    ir_each_within (value, stage->blocks[0]) {
        if (!s->moves[value->id])
            continue;
        const IrValue *root = ir_buffer_root(value->args.items[0]);
        s->channels[value->id] = ir_named(
            ir_alloc(r->b, SPACE_CHANNEL, ir_accessed_type(value), root->count, 0), root->name);
        names[value->op == IR_LOAD ? LOADER : UNLOADER] =
            value->op == IR_LOAD ? "loader" : "unloader";
    }
    ir_begin_concurrent(r->b);
    for (s->role = 0; s->role < ROLE_COUNT; s->role++) {
        if (!names[s->role])
            continue;
        ir_begin_stage(r->b, names[s->role], 1);
        ir_rewrite_block(r, stage->blocks[0]);
        ir_end(r->b);
    }
    ir_end(r->b);
    s->role = COMPUTER;
}

static IrValue *replace(IrRewriter *r, const IrValue *old, IrValue **args)
{
    const Splitter *s = r->rule.data;
    IrValue *channel = s->channels[old->id];
    if (old->op == IR_CONCURRENT) {
        split(r, lone_stage(r->b->func, old));
    } else if (channel && old->op == IR_STORE) {
        if (s->role == COMPUTER)
            ir_send(r->b, channel, args[2]);
        else if (s->role == UNLOADER)
            ir_copy(r, old, (IrValue *[]){args[0], args[1], ir_receive(r->b, channel)});
    } else if (s->role == COMPUTER) {
        return ir_receive(r->b, channel);
    } else if (s->is_foreseeable[old->id]) {
        IrValue *copy = ir_copy(r, old, args);
        if (channel && s->role == LOADER)
            ir_send(r->b, channel, copy);
        return copy;
    }
    return NULL;
}

bool opt_decouple(IrFunc *func)
{
    Splitter s = {.is_foreseeable = job_array(func->job, bool, func->value_count),
                  .moves = job_array(func->job, bool, func->value_count),
                  .channels = job_array(func->job, IrValue *, func->value_count),
                  .role = COMPUTER};
    if (!ir_rewrite(func, (IrRule){matches, replace, &s}))
        return false;
    opt_dead_code(func);
    return true;
}
