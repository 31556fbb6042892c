// Removes what has no bearing on any effect, including stores to a thread's or a block's own memory
// that nothing reads.

#include "ir/pass.h"

typedef struct {
    Job *job;
    bool *is_live;    // by id
    IrValues *stores; // by an allocation's id
    IrValues pending;
} Marker;

static void mark(Marker *m, IrValue *value)
{
    if (!value || m->is_live[value->id])
        return;
    m->is_live[value->id] = true;
    list_push(m->job, &m->pending, value);
}

static bool sweep(const Marker *m, IrBlock *block)
{
    bool changed = false;
    ir_each (value, block) {
        if (m->is_live[value->id]) {
            for (int i = 0; i < 2 && value->blocks[i]; i++)
                changed |= sweep(m, value->blocks[i]);
            continue;
        }
        ir_unlink(value);
        changed = true;
    }
    return changed;
}

bool opt_dead_code(IrFunc *func)
{
    Marker m = {.job = func->job,
                .is_live = job_array(func->job, bool, func->value_count),
                .stores = job_array(func->job, IrValues, func->value_count)};
    ir_each_within (value, &func->body) {
        const IrValue *root = value->op == IR_STORE ? ir_buffer_root(value->args.items[0]) : NULL;
        if (root && root->op == IR_ALLOC)
            list_push(m.job, &m.stores[root->id], value);
        else if (ir_ops[value->op].has_effect || (value->op == IR_PARAMETER && func->prints_host))
            mark(&m, value);
    }
    while (m.pending.count) {
        const IrValue *value = m.pending.items[--m.pending.count];
        mark(&m, value->parent->owner);
        list_each (arg, &value->args)
            mark(&m, *arg);
        list_each (store, &m.stores[value->id])
            mark(&m, *store);
    }
    return sweep(&m, &func->body);
}
