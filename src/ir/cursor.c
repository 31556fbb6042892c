// The builder's cursor: where an instruction goes, when an earlier one serves instead, and the
// instructions that hold blocks.

#include "ir/cursor.h"

#include "ir/bounds.h"

enum { MAX_NUMBERED_ARGS = MAX_LANES };

// All that a reusable instruction's result depends on. It has no padding.
typedef struct {
    Value constant;
    const IrValue *launch; // for constants, of which each launch has its own
    int op, math, scalar, lanes, align_bytes;
    IrParameter parameter;
    int args[MAX_NUMBERED_ARGS];
} Key;

IrFunc *ir_func_new(Job *job, const char *name, const Target *target, MathMode math)
{
    return job_make(job, IrFunc, .job = job, .name = name, .target = target, .math = math,
                    .prints_host = target->is_standalone, .body.is_open = true);
}

IrBuilder *ir_builder_new(IrFunc *func)
{
    return job_make(func->job, IrBuilder, .job = func->job, .func = func, .block = &func->body,
                    .launch_count = ir_launches(func).count);
}

IrFunc *ir_builder_func(const IrBuilder *b)
{
    return b->func;
}

const IrBlock *ir_cursor(const IrBuilder *b)
{
    return b->block;
}

IrValue *ir_named(IrValue *value, const char *name)
{
    if (!value->name && value->op != IR_CONSTANT)
        value->name = name;
    return value;
}

bool ir_is_visible(const IrValue *value)
{
    return value->parent->is_open;
}

void ir_link(IrBlock *block, IrValue *previous, IrValue *value)
{
    value->parent = block;
    value->previous = previous;
    value->next = previous ? previous->next : block->first;
    *(previous ? &previous->next : &block->first) = value;
    *(value->next ? &value->next->previous : &block->last) = value;
}

void ir_unlink(const IrValue *value)
{
    *(value->previous ? &value->previous->next : &value->parent->first) = value->next;
    *(value->next ? &value->next->previous : &value->parent->last) = value->previous;
}

// What has no arguments and one meaning throughout a function or a launch goes at its top.
static void insert(IrBuilder *b, IrValue *value)
{
    bool is_shared = value->op == IR_ALLOC && value->space != SPACE_PRIVATE;
    if (value->op != IR_CONSTANT && value->op != IR_PARAMETER && !is_shared) {
        ir_link(b->block, b->block->last, value);
        return;
    }
    IrValue *launch = value->op == IR_PARAMETER ? NULL : b->block->launch;
    IrBlock *top = launch ? launch->blocks[0] : &b->func->body;
    ir_link(top, map_get(&b->preambles, top), value);
    map_put(b->job, &b->preambles, top, value);
}

// A launch takes neither constants nor vectors as arguments: it makes its own.
static IrValue *localize(IrBuilder *b, IrValue *arg)
{
    if (!arg)
        diag_bug(b->job, "an instruction lacks an argument");
    if (arg->op == IR_CONSTANT)
        return arg->parent->launch == b->block->launch ? arg : ir_place(b, arg);
    if (!ir_is_visible(arg))
        diag_bug(b->job, "%%%d (%s) is used outside its block", arg->id, ir_ops[arg->op].name);
    return arg->op == IR_VECTOR && arg->parent->launch != b->block->launch ? ir_place(b, arg) : arg;
}

static bool is_reusable(const IrBuilder *b, const IrValue *model)
{
    if (model->op == IR_LOAD)
        return model->args.items[0]->is_read_only;
    // Each view on the host is a buffer of its own, which its maker may mark as read-only.
    if (model->op == IR_VIEW && !b->block->launch)
        return false;
    return ir_ops[model->op].is_pure && model->args.count <= MAX_NUMBERED_ARGS;
}

static bool can_reuse(const IrBuilder *b, const IrValue *earlier)
{
    if (!earlier || !ir_is_visible(earlier))
        return false;
    if (earlier->op == IR_CONSTANT)
        return true;
    if (!earlier->parent->launch)
        return !b->block->launch || earlier->type.lanes == 1;
    return earlier->parent->stage == b->block->stage;
}

static size_t fill_key(const IrBuilder *b, const IrValue *model, Key *key)
{
    *key = (Key){
        .constant = model->constant,
        .launch = model->op == IR_CONSTANT ? b->block->launch : NULL,
        .op = (int)model->op,
        .math = (int)model->math,
        .scalar = (int)model->type.scalar,
        .lanes = model->type.lanes,
        .align_bytes = model->op == IR_LOAD ? model->align_bytes : 0,
        .parameter = model->parameter,
    };
    for (int i = 0; i < model->args.count; i++)
        key->args[i] = model->args.items[i]->id;
    return offsetof(Key, args) + (size_t)model->args.count * sizeof key->args[0];
}

static int level_of(const IrBuilder *b, const IrValue *value)
{
    if (!ir_ops[value->op].is_pure)
        return b->block->level + (value->op == IR_FOR);
    int level = ir_ops[value->op].place == RUNS_ON_DEVICE;
    list_each (arg, &value->args)
        level = (*arg)->level > level ? (*arg)->level : level;
    return level;
}

static void check_place(const IrBuilder *b, IrOp op)
{
    bool is_misplaced = ir_ops[op].place == (b->block->launch ? RUNS_ON_HOST : RUNS_ON_DEVICE);
    if (is_misplaced && op != IR_PARAMETER)
        diag_bug(b->job, "%s cannot run on the %s", ir_ops[op].name,
                 b->block->launch ? "device" : "host");
}

IrValue *ir_place(IrBuilder *b, const IrValue *model)
{
    check_place(b, model->op);
    IrValue made = *model;
    IrValue *few[MAX_NUMBERED_ARGS];
    int count = model->args.count;
    made.args.items = count <= MAX_NUMBERED_ARGS ? few : job_array(b->job, IrValue *, count);
    for (int i = 0; i < count; i++)
        made.args.items[i] = localize(b, model->args.items[i]);

    Key key;
    size_t key_bytes = is_reusable(b, &made) ? fill_key(b, &made, &key) : 0;
    IrValue *earlier = key_bytes ? map_get_bytes(&b->numbered, &key, key_bytes) : NULL;
    if (can_reuse(b, earlier))
        return earlier;

    if (ir_is_integer(&made)) {
        bounds_derive(&made, b->block);
        if (made.op != IR_CONSTANT && ir_ops[made.op].is_pure && bounds_are_single(made.bounds))
            return ir_int(b, made.type.scalar, made.bounds.min);
    }
    made.args.items = job_copy(b->job, made.args.items, (size_t)count * sizeof(IrValue *));
    made.args.capacity = count;
    made.id = b->func->value_count++;
    made.level = level_of(b, &made);
    IrValue *value = job_copy(b->job, &made, sizeof made);
    insert(b, value);
    if (key_bytes)
        map_put_bytes(b->job, &b->numbered, &key, key_bytes, value);
    return value;
}

IrValue *ir_place_binary(IrBuilder *b, Op op, IrValue *x, IrValue *y)
{
    return ir_place(b, &(IrValue){.op = IR_MATH,
                                  .math = op,
                                  .type = op_result_type(op, x->type),
                                  .args = IR_ARGS(x, y)});
}

static IrValue *enter(IrBuilder *b, IrValue *owner, int which)
{
    const IrBlock *outer = owner->parent;
    b->block = job_make(b->job, IrBlock, .owner = owner, .is_open = true,
                        .launch = owner->op == IR_LAUNCH ? owner : outer->launch,
                        .stage = owner->op == IR_STAGE ? owner : outer->stage,
                        .level = outer->level + (owner->op == IR_FOR || owner->op == IR_WHILE ||
                                                 owner->op == IR_LAUNCH));
    owner->blocks[which] = b->block;
    return owner;
}

static IrValue *begin_block(IrBuilder *b, const IrValue *model)
{
    return enter(b, ir_place(b, model), 0);
}

IrValue *ir_begin_for(IrBuilder *b, const char *name, IrValue *begin, IrValue *end, IrValue *step)
{
    ir_expect(b, ir_is_integer(begin) && type_equal(begin->type, end->type));
    ir_expect(b, type_equal(begin->type, step->type));
    return begin_block(
        b, &(IrValue){
               .op = IR_FOR, .type = begin->type, .name = name, .args = IR_ARGS(begin, end, step)});
}

IrValue *ir_begin_while(IrBuilder *b, IrValue *variable)
{
    ir_expect(b, variable->space == SPACE_PRIVATE && type_equal(variable->type, TYPE(BOOL)));
    return begin_block(b,
                       &(IrValue){.op = IR_WHILE, .type = TYPE(VOID), .args = IR_ARGS(variable)});
}

void ir_begin_if(IrBuilder *b, IrValue *condition)
{
    ir_expect(b, type_equal(condition->type, TYPE(BOOL)));
    begin_block(b, &(IrValue){.op = IR_IF, .type = TYPE(VOID), .args = IR_ARGS(condition)});
}

void ir_begin_apart(IrBuilder *b, const char *name, IrValue *condition)
{
    ir_begin_if(b, condition);
    ir_named(ir_cursor(b)->owner, name)->count = IR_APART;
}

void ir_else(IrBuilder *b)
{
    IrValue *branch = b->block->owner;
    ir_expect(b, branch && branch->op == IR_IF && !branch->blocks[1]);
    ir_end(b);
    enter(b, branch, 1);
}

void ir_begin_launch(IrBuilder *b, const char *name, IrValue *blocks, IrLaunch launch)
{
    ir_expect(b, ir_is_integer(blocks) && launch.threads >= 1);
    ir_expect(b, launch.threads <= b->func->target->max_block_threads);
    begin_block(b, &(IrValue){.op = IR_LAUNCH,
                              .type = TYPE(VOID),
                              .name = name,
                              .launch = launch,
                              .count = b->launch_count++,
                              .args = IR_ARGS(ir_convert(b, SCALAR_INDEX, blocks))});
}

void ir_begin_concurrent(IrBuilder *b)
{
    begin_block(b, &(IrValue){.op = IR_CONCURRENT, .type = TYPE(VOID)});
}

void ir_begin_stage(IrBuilder *b, const char *name, int threads)
{
    ir_expect(b, b->block->owner && b->block->owner->op == IR_CONCURRENT);
    begin_block(b, &(IrValue){.op = IR_STAGE, .type = TYPE(VOID), .name = name, .count = threads});
}

void ir_end(IrBuilder *b)
{
    ir_expect(b, b->block->owner);
    b->block->is_open = false;
    b->block = b->block->owner->parent;
}
