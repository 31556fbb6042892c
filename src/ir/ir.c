// The table of instructions, and questions about a finished function.

#include "ir/ir.h"

#include <limits.h>

#include "base/map.h"

const IrOpInfo ir_ops[IR_OP_COUNT] = {
    [IR_CONSTANT] = {"constant", RUNS_ANYWHERE, .is_pure = true},
    [IR_MATH] = {"math", RUNS_ANYWHERE, .is_pure = true},
    [IR_QUOTIENT] = {"quotient", RUNS_ANYWHERE, .is_pure = true},
    [IR_RESIDUE] = {"residue", RUNS_ANYWHERE, .is_pure = true},
    [IR_SELECT] = {"select", RUNS_ANYWHERE, .is_pure = true},
    [IR_CONVERT] = {"convert", RUNS_ANYWHERE, .is_pure = true},
    [IR_BITCAST] = {"bitcast", RUNS_ANYWHERE, .is_pure = true},
    [IR_VECTOR] = {"vector", RUNS_ANYWHERE, .is_pure = true},
    [IR_LANE] = {"lane", RUNS_ANYWHERE, .is_pure = true},
    [IR_VIEW] = {"view", RUNS_ANYWHERE, .is_pure = true},
    [IR_FOR] = {"for", RUNS_ANYWHERE, .has_effect = false},
    [IR_IF] = {"if", RUNS_ANYWHERE, .has_effect = false},
    [IR_PARAMETER] = {"parameter", RUNS_ON_HOST, .is_pure = true},
    [IR_WORKSPACE] = {"workspace", RUNS_ON_HOST, .has_effect = false},
    [IR_TILE_MAP] = {"tile_map", RUNS_ON_HOST, .is_pure = true},
    [IR_LAUNCH] = {"launch", RUNS_ON_HOST, .has_effect = false},
    [IR_REQUIRE] = {"require", RUNS_ON_HOST, .has_effect = true},
    [IR_SPAN] = {"span", RUNS_ON_HOST, .has_effect = true},
    [IR_GIVE_BACK] = {"give_back", RUNS_ON_HOST, .has_effect = true},
    [IR_CHECK_FAULTS] = {"check_faults", RUNS_ON_HOST, .has_effect = true},
    [IR_BLOCK_ID] = {"block_id", RUNS_ON_DEVICE, .is_pure = true},
    [IR_BLOCK_COUNT] = {"block_count", RUNS_ON_DEVICE, .is_pure = true},
    [IR_THREAD_ID] = {"thread_id", RUNS_ON_DEVICE, .is_pure = true},
    [IR_WARP_ID] = {"warp_id", RUNS_ON_DEVICE, .is_pure = true},
    [IR_LANE_ID] = {"lane_id", RUNS_ON_DEVICE, .is_pure = true},
    [IR_HIGH_PRODUCT] = {"high_product", RUNS_ON_DEVICE, .is_pure = true},
    [IR_ALLOC] = {"alloc", RUNS_ON_DEVICE, .has_effect = false},
    [IR_LOAD] = {"load", RUNS_ON_DEVICE, .has_effect = false},
    [IR_STORE] = {"store", RUNS_ON_DEVICE, .has_effect = true},
    [IR_ATOMIC] = {"atomic", RUNS_ON_DEVICE, .has_effect = true},
    [IR_BARRIER] = {"barrier", RUNS_ON_DEVICE, .has_effect = true},
    [IR_SHUFFLE] = {"shuffle", RUNS_ON_DEVICE, .has_effect = true},
    [IR_FAULT] = {"fault", RUNS_ON_DEVICE, .has_effect = true},
    [IR_WHILE] = {"while", RUNS_ON_DEVICE, .has_effect = false},
    [IR_CONCURRENT] = {"concurrent", RUNS_ON_DEVICE, .has_effect = true},
    [IR_STAGE] = {"stage", RUNS_ON_DEVICE, .has_effect = true},
    [IR_SEND] = {"send", RUNS_ON_DEVICE, .has_effect = true},
    [IR_RECEIVE] = {"receive", RUNS_ON_DEVICE, .has_effect = true},
    [IR_INTRINSIC] = {"intrinsic", RUNS_ON_DEVICE, .has_effect = true},
};

const IntrinsicInfo intrinsics[INTRINSIC_COUNT] = {
#define X(id, name, attributes) [INTRINSIC_##id] = {name, attributes},
    INTRINSICS(X)
#undef X
};

IrValue *ir_following(const IrValue *value, const IrBlock *block)
{
    for (int i = 0; i < 2; i++)
        if (value->blocks[i] && value->blocks[i]->first)
            return value->blocks[i]->first;
    while (!value->next && value->parent != block) {
        const IrBlock *otherwise = value->parent->owner->blocks[1];
        if (otherwise && otherwise != value->parent && otherwise->first)
            return otherwise->first;
        value = value->parent->owner;
    }
    return value->next;
}

bool ir_block_holds(const IrBlock *block, IrOp op)
{
    ir_each_within (value, block)
        if (value->op == op)
            return true;
    return false;
}

const IrValue *ir_buffer_root(const IrValue *buffer)
{
    while (buffer->op == IR_VIEW)
        buffer = buffer->args.items[0];
    return buffer;
}

bool ir_block_accesses(const IrBlock *block, IrOp op, const IrValue *root)
{
    ir_each_within (value, block)
        if (value->op == op && ir_buffer_root(value->args.items[0]) == root)
            return true;
    return false;
}

bool ir_is_division(const IrValue *value)
{
    if (value->op != IR_MATH)
        return value->op == IR_QUOTIENT || value->op == IR_RESIDUE;
    return (value->math == OP_DIV || value->math == OP_MOD) && value->type.lanes == 1 &&
           scalar_is_integer(value->type.scalar);
}

bool ir_is_remainder(const IrValue *division)
{
    return division->op == IR_MATH ? division->math == OP_MOD : division->op == IR_RESIDUE;
}

bool ir_is_slow_division(const IrValue *value)
{
    const IrBlock *body = value->parent;
    if (!body->launch || !ir_is_division(value) || value->args.items[1]->op == IR_CONSTANT)
        return false;
    if (value->op == IR_MATH)
        return true;
    while (body->owner->op == IR_IF)
        body = body->owner->parent;
    return !body->launch->launch.is_tuned && !ir_may_trap(value) && !ir_block_holds(body, IR_FOR);
}

bool ir_may_trap(const IrValue *value)
{
    return (value->op == IR_QUOTIENT || value->op == IR_RESIDUE) &&
           value->args.items[1]->bounds.min <= 0;
}

Type ir_accessed_type(const IrValue *access)
{
    return access->op == IR_LOAD ? access->type : access->args.items[2]->type;
}

const char *ir_identifier(Job *job, const char *name)
{
    enum { MAX_LENGTH = 40 };
    char *kept = job_array(job, char, MAX_LENGTH + 1);
    int length = 0;
    for (const char *c = name ? name : ""; *c && length < MAX_LENGTH; c++) {
        bool is_letter = (*c >= 'a' && *c <= 'z') || (*c >= 'A' && *c <= 'Z');
        if (is_letter || (length && *c >= '0' && *c <= '9'))
            kept[length++] = *c;
        else if (length && kept[length - 1] != '_')
            kept[length++] = '_';
    }
    if (length && kept[length - 1] == '_')
        kept[--length] = '\0';
    return length ? kept : "v";
}

static void find_launches(Job *job, const IrBlock *block, IrValues *launches)
{
    ir_each (value, block) {
        if (value->op == IR_LAUNCH) {
            list_push(job, launches, value);
            continue;
        }
        for (int i = 0; i < 2 && value->blocks[i]; i++)
            find_launches(job, value->blocks[i], launches);
    }
}

IrValues ir_launches(const IrFunc *func)
{
    IrValues launches = {0};
    find_launches(func->job, &func->body, &launches);
    return launches;
}

IrValues ir_launch_arguments(const IrFunc *func, const IrValue *launch)
{
    IrValues arguments = {0};
    Map seen = {0};
    ir_each_within (value, launch->blocks[0]) {
        list_each (arg, &value->args) {
            if ((*arg)->parent->launch || (*arg)->op == IR_CONSTANT || map_get(&seen, *arg))
                continue;
            map_put(func->job, &seen, *arg, *arg);
            list_push(func->job, &arguments, *arg);
        }
    }
    return arguments;
}

const char *ir_launch_symbol(const IrFunc *func, const IrValue *launch)
{
    return job_format(func->job, "systolix_%s_%s_%d", ir_identifier(func->job, func->name),
                      ir_identifier(func->job, launch->name), (int)launch->count);
}

IrValues ir_stages(const IrFunc *func, const IrValue *launch)
{
    IrValues stages = {0};
    ir_each_within (value, launch->blocks[0])
        if (value->op == IR_STAGE)
            list_push(func->job, &stages, value);
    return stages;
}

const char *ir_stage_symbol(const IrFunc *func, const IrValue *stage)
{
    int number = 0;
    for (const IrValue *before = stage->previous; before; before = before->previous)
        number += before->op == IR_STAGE;
    return job_format(func->job, "%s_%d_%s", ir_launch_symbol(func, stage->parent->launch), number,
                      ir_identifier(func->job, stage->name));
}

int64_t ir_shared_offset(const IrValue *alloc, int64_t used_bytes)
{
    return (used_bytes + alloc->align_bytes - 1) / alloc->align_bytes * alloc->align_bytes;
}

int ir_launch_shared_bytes(const IrValue *launch)
{
    int64_t bytes = 0;
    ir_each (value, launch->blocks[0])
        if (value->op == IR_ALLOC && value->space == SPACE_SHARED)
            bytes = ir_shared_offset(value, bytes) + value->count * type_bytes(value->type);
    return bytes < INT_MAX ? (int)bytes : INT_MAX;
}

bool ir_launch_is_watched(const IrValue *launch)
{
    return launch->launch.is_guarded || ir_block_holds(launch->blocks[0], IR_FAULT);
}
