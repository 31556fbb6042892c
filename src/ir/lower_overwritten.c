// Reads an input that a call overwrites through the buffer of the output that does so.
//
// Until now the passes have taken it for a read-only tensor of its own, which is right since each
// element is read for the value that replaces it. The target's compiler must know the truth, or it
// could read an element again after the store.

#include "ir/pass.h"

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    (void)func, (void)data;
    const IrValue *root = old->space == SPACE_GLOBAL ? ir_buffer_root(old) : NULL;
    return root && root->op == IR_PARAMETER && root->parameter.kind == PARAMETER_OVERWRITTEN;
}

static IrValue *replace(IrRewriter *r, const IrValue *old, IrValue **args)
{
    IrParameter output = {PARAMETER_TENSOR, old->parameter.index, 0};
    IrValue *buffer = old->op == IR_VIEW ? ir_view(r->b, args[0], args[1], old->type)
                                         : ir_parameter(r->b, old->name, old->type, output);
    if (old->align_bytes > buffer->align_bytes)
        buffer->align_bytes = old->align_bytes;
    return buffer;
}

bool lower_overwritten(IrFunc *func)
{
    return ir_rewrite(func, (IrRule){matches, replace, NULL});
}
