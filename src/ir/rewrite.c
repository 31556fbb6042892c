// Copies a function through the builder, letting a rule replace some instructions on the way.

#include "ir/bounds.h"
#include "ir/pass.h"

static IrValue *copy_blocks(IrRewriter *r, const IrValue *old)
{
    IrValue *owner = r->b->block->owner;
    r->copies[old->id] = owner;
    ir_rewrite_block(r, old->blocks[0]);
    if (old->blocks[1]) {
        ir_else(r->b);
        ir_rewrite_block(r, old->blocks[1]);
    }
    ir_end(r->b);
    return owner;
}

static IrValue *copy_verbatim(IrBuilder *b, const IrValue *old, IrValue **args)
{
    IrValue model = *old;
    model.args.items = args;
    return ir_place(b, &model);
}

static IrValue *copy_instruction(IrRewriter *r, const IrValue *old, IrValue **args)
{
    IrBuilder *b = r->b;
    int64_t truth;
    switch (old->op) {
    case IR_MATH: return ir_math(b, old->math, args);
    case IR_QUOTIENT: return ir_quotient(b, args[0], args[1]);
    case IR_RESIDUE: return ir_residue(b, args[0], args[1]);
    case IR_SELECT: return ir_select(b, args[0], args[1], args[2]);
    case IR_CONVERT: return ir_convert(b, old->type.scalar, args[0]);
    case IR_BITCAST: return ir_bitcast(b, old->type, args[0]);
    case IR_VECTOR: return ir_vector(b, args, old->args.count);
    case IR_LANE: return ir_lane(b, args[0], args[1]);
    case IR_VIEW: return ir_view(b, args[0], args[1], old->type);
    case IR_LOAD: return ir_load_lanes(b, args[0], args[1], old->type.lanes, old->align_bytes);
    case IR_STORE: ir_store_lanes(b, args[0], args[1], args[2], old->align_bytes); return NULL;
    case IR_FOR:
        ir_begin_for(b, old->name, args[0], args[1], args[2])->count = old->count;
        return copy_blocks(r, old);
    case IR_WHILE: ir_begin_while(b, args[0]); return copy_blocks(r, old);
    case IR_IF:
        if (ir_match_int(args[0], &truth)) {
            if (old->blocks[!truth])
                ir_rewrite_block(r, old->blocks[!truth]);
            return NULL;
        }
        ir_begin_if(b, args[0]);
        return copy_blocks(r, old);
    case IR_LAUNCH: ir_begin_launch(b, old->name, args[0], old->launch); return copy_blocks(r, old);
    case IR_CONCURRENT: ir_begin_concurrent(b); return copy_blocks(r, old);
    case IR_STAGE: ir_begin_stage(b, old->name, (int)old->count); return copy_blocks(r, old);
    default: return copy_verbatim(b, old, args);
    }
}

// What the old value's maker declared, and the builder cannot work out again.
static IrValue *keep_declared(const IrValue *old, IrValue *copy)
{
    if (!copy || copy->op == IR_CONSTANT)
        return copy;
    if (old->name)
        ir_named(copy, old->name);
    if (old->multiple > 1 && old->multiple % ir_multiple_of(copy) == 0)
        copy->multiple = old->multiple;
    if (old->blocks[0]) {
        copy->safe_distance = old->safe_distance;
        copy->total_lanes = old->total_lanes;
    }
    if (old->op == IR_WORKSPACE || old->op == IR_IF)
        copy->count = old->count;
    if (old->space != SPACE_NONE) {
        copy->is_read_only |= old->is_read_only;
        copy->align_bytes =
            old->align_bytes > copy->align_bytes ? old->align_bytes : copy->align_bytes;
    }
    return copy;
}

IrValue *ir_copy(IrRewriter *r, const IrValue *old, IrValue **args)
{
    return keep_declared(old, copy_instruction(r, old, args));
}

IrValue *ir_copy_as_parts(IrRewriter *r, const IrValue *old, IrValue **args, Scalar part, int parts)
{
    Type type = type_of(part, 1);
    if (old->op == IR_VIEW)
        return keep_declared(old, ir_view(r->b, args[0], args[1], type));
    if (old->op == IR_WORKSPACE)
        return keep_declared(
            old, ir_workspace(r->b, old->name, type, ir_binary_int(r->b, OP_MUL, args[0], parts)));
    return keep_declared(old, ir_alloc(r->b, old->space, type, old->count * parts, 0));
}

IrValue *ir_offset_index(IrBuilder *b, IrValue *index, int64_t scale, int64_t offset)
{
    IrBounds bounds = bounds_add(bounds_multiply(index->bounds, (IrBounds){scale, scale}),
                                 (IrBounds){offset, offset});
    if (!bounds_fit(bounds, index->type.scalar))
        index = ir_convert(b, SCALAR_INDEX, index);
    return ir_binary_int(b, OP_ADD, ir_binary_int(b, OP_MUL, index, scale), offset);
}

void ir_rewrite_value(IrRewriter *r, const IrValue *old)
{
    IrValue *few[MAX_LANES];
    int count = old->args.count;
    IrValue **args = count <= MAX_LANES ? few : job_array(r->b->job, IrValue *, count);
    for (int i = 0; i < count; i++)
        args[i] = r->copies[old->args.items[i]->id];
    bool matches = r->rule.matches(r->b->func, old, r->rule.data);
    r->copies[old->id] = (matches ? r->rule.replace : ir_copy)(r, old, args);
}

void ir_rewrite_block(IrRewriter *r, const IrBlock *old)
{
    ir_each (value, old)
        ir_rewrite_value(r, value);
}

static bool has_match(const IrFunc *func, IrRule rule)
{
    ir_each_within (value, &func->body)
        if (rule.matches(func, value, rule.data))
            return true;
    return false;
}

bool ir_rewrite(IrFunc *func, IrRule rule)
{
    if (!has_match(func, rule))
        return false;
    IrBlock *old = job_copy(func->job, &func->body, sizeof func->body);
    ir_each (value, old)
        value->parent = old;
    IrRewriter r = {.rule = rule, .copies = job_array(func->job, IrValue *, func->value_count)};
    func->body = (IrBlock){.is_open = true};
    func->value_count = 0;
    r.b = ir_builder_new(func);
    ir_rewrite_block(&r, old);
    return true;
}
