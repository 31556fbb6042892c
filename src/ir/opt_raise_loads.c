// Moves loads from read-only buffers ahead of the stores before them, so that several are in flight
// at once. A GPU's compiler does this itself for restricted pointers, which a launch that overlaps
// cannot have.
//
//     x = a[i]  b[i] = x  y = a[j]  b[j] = y   =>   x = a[i]  y = a[j]  b[i] = x  b[j] = y

#include "ir/pass.h"

enum {
    WINDOW_BYTES = 96, // raised above one store, each holding its registers meanwhile
    MAX_STEPS = 32,    // in the search for what one load's address is computed from
};

typedef struct {
    IrValue *store;        // the first since the window opened, or NULL
    const IrValue **after; // by id: the window's store, if the value comes after it
} Window;

static bool is_constant_load(const IrValue *value)
{
    return value->op == IR_LOAD && value->args.items[0]->is_read_only;
}

static bool can_raise_args(const Window *w, const IrValue *value, int *steps)
{
    list_each (arg, &value->args)
        if (w->after[(*arg)->id] == w->store &&
            (--*steps < 0 || !ir_ops[(*arg)->op].is_pure || !can_raise_args(w, *arg, steps)))
            return false;
    return true;
}

static void raise_value(Window *w, IrValue *value)
{
    list_each (arg, &value->args)
        if (w->after[(*arg)->id] == w->store)
            raise_value(w, *arg);
    w->after[value->id] = NULL;
    ir_unlink(value);
    ir_link(w->store->parent, w->store->previous, value);
}

static bool raise_in_block(Window w, const IrBlock *block)
{
    bool changed = false;
    int raised_bytes = 0;
    for (IrValue *value = block->first, *next; value; value = next) {
        next = value->next;
        w.after[value->id] = w.store;
        int steps = MAX_STEPS;
        // An intrinsic, here or in an inner block, may be the wait that makes memory fit to read.
        if (value->op == IR_INTRINSIC || value->blocks[0] || raised_bytes >= WINDOW_BYTES) {
            w.store = NULL;
            raised_bytes = 0;
        }
        if (!w.store && value->op == IR_STORE && value->args.items[0]->space == SPACE_GLOBAL) {
            w.store = value;
        } else if (w.store && is_constant_load(value) && can_raise_args(&w, value, &steps)) {
            raise_value(&w, value);
            raised_bytes += type_bytes(value->type) < 4 ? 4 : type_bytes(value->type);
            changed = true;
        }
    }
    return changed;
}

bool opt_raise_loads(IrFunc *func)
{
    Window closed = {.after = job_array(func->job, const IrValue *, func->value_count)};
    bool changed = false;
    ir_each_within (value, &func->body) {
        const IrValue *launch = value->blocks[0] ? value->blocks[0]->launch : NULL;
        if (!launch || !launch->launch.overlaps || launch->launch.is_tuned)
            continue;
        for (int i = 0; i < 2 && value->blocks[i]; i++)
            changed |= raise_in_block(closed, value->blocks[i]);
    }
    return changed;
}
