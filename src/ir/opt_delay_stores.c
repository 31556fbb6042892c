// Moves stores behind the loads from other buffers that follow them, so that several loads are in
// flight at once. A GPU's compiler does this itself for restricted pointers, which a launch that
// overlaps cannot have.
//
//     x = a[i]  b[i] = x  y = a[j]  b[j] = y   =>   x = a[i]  y = a[j]  b[i] = x  b[j] = y

#include "ir/pass.h"

enum {
    WINDOW_BYTES = 96, // loaded ahead of one store, each holding its registers meanwhile
    IMPASSABLE = WINDOW_BYTES + 1,
};

// What an instruction loads from global memory, if the stores may pass it. An intrinsic may be a
// wait or a signal, and a loop may be long.
static int bytes_passed(const IrValues *stores, const IrValue *value)
{
    if (value->op == IR_IF) {
        int bytes = 0;
        for (int i = 0; i < 2 && value->blocks[i]; i++)
            ir_each (inner, value->blocks[i])
                bytes += bytes < IMPASSABLE ? bytes_passed(stores, inner) : 0;
        return bytes;
    }
    if (value->op != IR_LOAD && value->op != IR_STORE)
        return ir_ops[value->op].is_pure || value->op == IR_ALLOC ? 0 : IMPASSABLE;
    const IrValue *buffer = value->args.items[0];
    if (buffer->space == SPACE_PRIVATE)
        return 0;
    if (value->op == IR_STORE || buffer->space != SPACE_GLOBAL)
        return IMPASSABLE;
    list_each (store, stores)
        if (ir_buffer_root((*store)->args.items[0]) == ir_buffer_root(buffer))
            return IMPASSABLE;
    return type_bytes(value->type) < 4 ? 4 : type_bytes(value->type);
}

static bool delay_in_block(Job *job, IrBlock *block)
{
    IrValues stores = {0}; // that could wait until here
    int bytes = 0;
    bool changed = false;
    for (IrValue *value = block->first, *next; value; value = next) {
        next = value->next;
        if (value->op == IR_STORE && value->args.items[0]->space == SPACE_GLOBAL) {
            list_push(job, &stores, value);
            continue;
        }
        int passed = stores.count ? bytes_passed(&stores, value) : 0;
        bytes += passed;
        if (bytes > WINDOW_BYTES)
            stores.count = bytes = 0;
        for (int i = stores.count - 1; passed && i >= 0; i--) {
            ir_unlink(stores.items[i]);
            ir_link(block, value, stores.items[i]);
            changed = true;
        }
    }
    return changed;
}

bool opt_delay_stores(IrFunc *func)
{
    bool changed = false;
    ir_each_within (value, &func->body) {
        const IrValue *launch = value->blocks[0] ? value->blocks[0]->launch : NULL;
        if (!launch || !launch->launch.overlaps)
            continue;
        for (int i = 0; i < 2 && value->blocks[i]; i++)
            changed |= delay_in_block(func->job, value->blocks[i]);
    }
    return changed;
}
