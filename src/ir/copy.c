// Copies a finished function exactly, so that it can outlive all that its passes allocated.

#include "ir/cursor.h"

typedef struct {
    Job *job;
    IrValue **copies; // by id
} Copier;

static IrValue *copy_of(const Copier *c, const IrValue *value)
{
    return value ? c->copies[value->id] : NULL;
}

static void fill_block(const Copier *c, IrBlock *block, const IrBlock *old)
{
    *block = (IrBlock){.owner = copy_of(c, old->owner),
                       .launch = copy_of(c, old->launch),
                       .stage = copy_of(c, old->stage),
                       .level = old->level};
    ir_each (value, old) {
        IrValue *copy = c->copies[value->id] = job_copy(c->job, value, sizeof *value);
        copy->name = value->name ? job_format(c->job, "%s", value->name) : NULL;
        copy->sum = NULL;
        copy->args = (IrValues){0};
        list_each (arg, &value->args)
            list_push(c->job, &copy->args, copy_of(c, *arg));
        ir_link(block, block->last, copy);
        for (int i = 0; i < 2 && value->blocks[i]; i++)
            fill_block(c, copy->blocks[i] = job_array(c->job, IrBlock, 1), value->blocks[i]);
    }
}

IrFunc *ir_func_copy(Job *job, const IrFunc *func)
{
    IrFunc *copy = job_copy(job, func, sizeof *func);
    copy->job = job;
    copy->name = job_format(job, "%s", func->name);
    fill_block(&(Copier){job, job_array(job, IrValue *, func->value_count)}, &copy->body,
               &func->body);
    return copy;
}
