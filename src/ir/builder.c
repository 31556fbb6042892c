// Builds the instructions that touch memory, threads and the call's parameters.

#include "ir/bounds.h"
#include "ir/cursor.h"

enum { WORKSPACE_ALIGN_BYTES = 256, MAX_ALIGN_BYTES = 1024 };

static bool is_memory(const IrValue *buffer)
{
    return buffer->space == SPACE_GLOBAL || buffer->space == SPACE_SHARED ||
           buffer->space == SPACE_PRIVATE;
}

// The alignment of the address that is `count` times `unit_bytes` past a buffer's.
static int alignment_past(const IrValue *buffer, const IrValue *count, int unit_bytes)
{
    uint64_t bits = (uint64_t)ir_multiple_of(count) * (uint64_t)unit_bytes;
    bits |= (uint64_t)buffer->align_bytes;
    return (int)(bits & -bits);
}

int ir_element_alignment(const IrValue *buffer, const IrValue *index)
{
    return alignment_past(buffer, index, type_bytes(buffer->type));
}

IrValue *ir_alloc(IrBuilder *b, Space space, Type type, int64_t count, int align_bytes)
{
    ir_expect(b, space == SPACE_SHARED || space == SPACE_PRIVATE || space == SPACE_CHANNEL);
    if (align_bytes < type_bytes(type))
        align_bytes = type_bytes(type);
    ir_expect(b, count >= 0 && is_power_of_two(align_bytes) && align_bytes <= MAX_ALIGN_BYTES);
    return ir_place(b, &(IrValue){.op = IR_ALLOC,
                                  .type = type,
                                  .space = space,
                                  .count = count,
                                  .align_bytes = align_bytes});
}

IrValue *ir_view(IrBuilder *b, IrValue *buffer, IrValue *byte_offset, Type type)
{
    ir_expect(b, is_memory(buffer) && ir_is_integer(byte_offset));
    int known_bytes = alignment_past(buffer, byte_offset, 1);
    int element_bytes = scalars[scalar_real(type.scalar)].bytes;
    return ir_place(b, &(IrValue){
                           .op = IR_VIEW,
                           .type = type,
                           .space = buffer->space,
                           .is_read_only = buffer->is_read_only,
                           .align_bytes = known_bytes > element_bytes ? known_bytes : element_bytes,
                           .args = IR_ARGS(buffer, byte_offset),
                       });
}

// What is known of the address, or promised, but no more than the access can make use of.
static int access_alignment(IrBuilder *b, const IrValue *buffer, const IrValue *index, Type type,
                            int promised_bytes)
{
    ir_expect(b, is_memory(buffer) && ir_is_integer(index) && type.scalar == buffer->type.scalar);
    ir_expect(b, buffer->type.lanes == 1 || buffer->type.lanes == type.lanes);
    ir_expect(b, is_power_of_two(type.lanes) && type.lanes <= MAX_LANES);
    int bytes = ir_element_alignment(buffer, index);
    bytes = promised_bytes > bytes ? promised_bytes : bytes;
    return bytes < type_bytes(type) ? bytes : type_bytes(type);
}

IrValue *ir_load_lanes(IrBuilder *b, IrValue *buffer, IrValue *index, int lanes, int align_bytes)
{
    Type type = type_of(buffer->type.scalar, lanes);
    return ir_place(b, &(IrValue){
                           .op = IR_LOAD,
                           .type = type,
                           .align_bytes = access_alignment(b, buffer, index, type, align_bytes),
                           .args = IR_ARGS(buffer, index),
                       });
}

IrValue *ir_load(IrBuilder *b, IrValue *buffer, IrValue *index)
{
    return ir_load_lanes(b, buffer, index, buffer->type.lanes, 1);
}

void ir_store_lanes(IrBuilder *b, IrValue *buffer, IrValue *index, IrValue *value, int align_bytes)
{
    ir_expect(b, !buffer->is_read_only && value->space == SPACE_NONE);
    ir_place(b, &(IrValue){
                    .op = IR_STORE,
                    .type = TYPE(VOID),
                    .align_bytes = access_alignment(b, buffer, index, value->type, align_bytes),
                    .args = IR_ARGS(buffer, index, value),
                });
}

void ir_store(IrBuilder *b, IrValue *buffer, IrValue *index, IrValue *value)
{
    if (!type_equal(buffer->type, value->type))
        diag_bug(b->job, "a store of %s to a buffer of %s", type_name(value->type).text,
                 type_name(buffer->type).text);
    ir_store_lanes(b, buffer, index, value, 1);
}

static void place_effect(IrBuilder *b, IrValue model)
{
    model.type = TYPE(VOID);
    ir_place(b, &model);
}

IrValue *ir_atomic(IrBuilder *b, Op op, IrValue *buffer, IrValue *index, IrValue *value)
{
    ir_expect(b, op == OP_ADD || op == OP_MIN || op == OP_MAX || op == OP_OR);
    ir_expect(b, is_memory(buffer) && !buffer->is_read_only && ir_is_integer(index));
    ir_expect(b, ir_is_integer(value) && type_equal(buffer->type, value->type));
    ir_expect(b, type_bytes(value->type) >= 4);
    return ir_place(b, &(IrValue){.op = IR_ATOMIC,
                                  .math = op,
                                  .type = value->type,
                                  .args = IR_ARGS(buffer, index, value)});
}

IrValue *ir_variable(IrBuilder *b, const char *name, IrValue *initial)
{
    IrValue *variable = ir_named(ir_alloc(b, SPACE_PRIVATE, initial->type, 1, 0), name);
    ir_set(b, variable, initial);
    return variable;
}

IrValue *ir_get(IrBuilder *b, IrValue *variable)
{
    return ir_load(b, variable, ir_index(b, 0));
}

void ir_set(IrBuilder *b, IrValue *variable, IrValue *value)
{
    ir_store(b, variable, ir_index(b, 0), value);
}

IrValue *ir_parameter(IrBuilder *b, const char *name, Type type, IrParameter parameter)
{
    IrValue model = {.op = IR_PARAMETER, .type = type, .name = name, .parameter = parameter};
    if (parameter.kind == PARAMETER_TENSOR || parameter.kind == PARAMETER_OVERWRITTEN) {
        model.space = SPACE_GLOBAL;
        model.align_bytes = scalars[scalar_real(type.scalar)].bytes;
    }
    return ir_place(b, &model);
}

IrValue *ir_workspace(IrBuilder *b, const char *name, Type type, IrValue *count)
{
    ir_expect(b, ir_is_integer(count));
    return ir_place(b, &(IrValue){.op = IR_WORKSPACE,
                                  .type = type,
                                  .space = SPACE_GLOBAL,
                                  .name = name,
                                  .align_bytes = WORKSPACE_ALIGN_BYTES,
                                  .args = IR_ARGS(ir_convert(b, SCALAR_INDEX, count))});
}

void ir_require(IrBuilder *b, IrValue *condition, IrAsker asker, const char *why)
{
    int64_t holds;
    ir_expect(b, type_equal(condition->type, TYPE(BOOL)));
    if (!ir_match_int(condition, &holds) || !holds)
        place_effect(
            b,
            (IrValue){.op = IR_REQUIRE, .name = why, .count = asker, .args = IR_ARGS(condition)});
}

void ir_span(IrBuilder *b, IrValue *parameter, IrValue *count)
{
    ir_expect(b, parameter->op == IR_PARAMETER && ir_is_integer(count));
    place_effect(b, (IrValue){.op = IR_SPAN, .args = IR_ARGS(parameter, count)});
}

void ir_give_back(IrBuilder *b, IrValue *workspace)
{
    place_effect(b, (IrValue){.op = IR_GIVE_BACK, .args = IR_ARGS(workspace)});
}

void ir_check_faults(IrBuilder *b)
{
    place_effect(b, (IrValue){.op = IR_CHECK_FAULTS});
}

IrValue *ir_tile_map(IrBuilder *b, IrValue *buffer, const IrTileDimension *dimensions, int rank)
{
    ir_expect(b, buffer->space == SPACE_GLOBAL);
    IrValue model = {.op = IR_TILE_MAP, .type = buffer->type, .space = SPACE_TILE_MAP};
    list_push(b->job, &model.args, buffer);
    for (const IrTileDimension *d = dimensions; d < dimensions + rank; d++) {
        IrValue *stride = d->stride_bytes ? d->stride_bytes : ir_index(b, type_bytes(buffer->type));
        list_push(b->job, &model.args, ir_convert(b, SCALAR_INDEX, d->extent));
        list_push(b->job, &model.args, ir_convert(b, SCALAR_INDEX, stride));
        list_push(b->job, &model.args, ir_index(b, d->box));
    }
    return ir_place(b, &model);
}

static IrValue *place_id(IrBuilder *b, IrOp op)
{
    return ir_place(b, &(IrValue){.op = op, .type = TYPE(INDEX)});
}

IrValue *ir_block_id(IrBuilder *b)
{
    return place_id(b, IR_BLOCK_ID);
}

IrValue *ir_block_count(IrBuilder *b)
{
    return place_id(b, IR_BLOCK_COUNT);
}

IrValue *ir_thread_id(IrBuilder *b)
{
    return place_id(b, IR_THREAD_ID);
}

void ir_barrier(IrBuilder *b)
{
    if (!b->block->launch || b->block->launch->launch.threads > 1)
        place_effect(b, (IrValue){.op = IR_BARRIER});
}

IrValue *ir_shuffle(IrBuilder *b, IrValue *value, IrValue *source_lane)
{
    ir_expect(b, value->space == SPACE_NONE && ir_is_integer(source_lane));
    if (b->func->target->warp_lanes == 1 || value->op == IR_CONSTANT)
        return value;
    return ir_place(
        b, &(IrValue){.op = IR_SHUFFLE, .type = value->type, .args = IR_ARGS(value, source_lane)});
}

void ir_fault(IrBuilder *b, int parameter, IrValue *element)
{
    ir_expect(b, ir_is_integer(element));
    place_effect(b, (IrValue){.op = IR_FAULT, .count = parameter, .args = IR_ARGS(element)});
}

void ir_send(IrBuilder *b, IrValue *channel, IrValue *value)
{
    ir_expect(b, channel->space == SPACE_CHANNEL && type_equal(channel->type, value->type));
    place_effect(b, (IrValue){.op = IR_SEND, .args = IR_ARGS(channel, value)});
}

IrValue *ir_receive(IrBuilder *b, IrValue *channel)
{
    ir_expect(b, channel->space == SPACE_CHANNEL);
    return ir_place(b,
                    &(IrValue){.op = IR_RECEIVE, .type = channel->type, .args = IR_ARGS(channel)});
}

IrValue *ir_intrinsic(IrBuilder *b, Intrinsic intrinsic, Type type, IrValue *const *args, int count)
{
    return ir_place(b, &(IrValue){.op = IR_INTRINSIC,
                                  .intrinsic = intrinsic,
                                  .type = type,
                                  .args = {.items = (IrValue **)args, .count = count}});
}
