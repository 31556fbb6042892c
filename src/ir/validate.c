// Checks a function's structure. Types need no check here: only the builder makes instructions.

#include "base/diag.h"
#include "ir/bounds.h"

typedef struct {
    const IrFunc *func;
    const char *phase;
    bool *is_defined; // by id
} Validator;

static void require(const Validator *v, bool holds, const IrValue *value, const char *problem)
{
    if (holds)
        return;
    Text text = text_new(v->func->job);
    ir_print(&text, v->func);
    diag_bug(v->func->job, "after %s, %%%d (%s) %s in\n%s", v->phase, value->id,
             ir_ops[value->op].name, problem, text_string(&text));
}

static void check_stage(const Validator *v, const IrValue *stage)
{
    int64_t end = ir_stage_first_thread(stage) + stage->count;
    bool has_room = v->func->target->is_spatial || end <= stage->parent->launch->launch.threads;
    require(v, stage->count > 0 && has_room, stage, "needs more threads than its block has");
    require(v, !stage->parent->stage, stage, "is inside another stage");
}

static void check_block(const Validator *v, const IrBlock *block)
{
    bool holds_stages = block->owner && block->owner->op == IR_CONCURRENT;
    ir_each (value, block) {
        require(v,
                value->parent == block &&
                    (value->next ? value->next->previous : block->last) == value,
                value, "is badly linked");
        require(v, ir_ops[value->op].place != (block->launch ? RUNS_ON_HOST : RUNS_ON_DEVICE),
                value, "is on the wrong side of a launch");
        require(v, !holds_stages || value->op == IR_STAGE || ir_ops[value->op].is_pure, value,
                "is between stages");
        list_each (arg, &value->args)
            require(v, v->is_defined[(*arg)->id], value, "uses a value that is not defined there");
        if (value->op == IR_STAGE)
            check_stage(v, value);
        v->is_defined[value->id] = true;
        for (int i = 0; i < 2 && value->blocks[i]; i++) {
            require(v, !value->blocks[i]->is_open, value, "was never ended");
            check_block(v, value->blocks[i]);
        }
        if (value->op == IR_FOR)
            v->is_defined[value->id] = false;
    }
    ir_each (value, block)
        v->is_defined[value->id] = false;
}

void ir_validate(const IrFunc *func, const char *phase)
{
    Validator v = {func, phase, job_array(func->job, bool, func->value_count)};
    check_block(&v, &func->body);
}
