// OpenCL C has neither recursion nor pointers to functions, so one pass from the leaves up knows
// everything.

#include "clc/calls.h"

#include <sys/param.h>

#include "base/graph.h"
#include "clc/passes.h"

// The first whose prefix matches counts.
static const struct {
    const char *prefix;
    unsigned does;
} primitives[] = {
    {"__sx_barrier", DOES_SYNCHRONISE | DOES_SEE_GROUPS},
    {"__sx_sub_group_barrier", DOES_SYNCHRONISE | DOES_SEE_GROUPS},
    {"__sx_sub_group_", DOES_SEE_GROUPS},
    {"__sx_local_", DOES_SEE_GROUPS},
    {"__sx_group_", DOES_SEE_GROUPS | DOES_SEE_LAUNCH},
    {"__sx_global_offset", DOES_SEE_GROUPS | DOES_SEE_LAUNCH},
    {"__sx_is_", 0},
    {"__sx_", DOES_SEE_LAUNCH},
    {"llvm.nvvm.bar", DOES_SYNCHRONISE | DOES_SEE_GROUPS},
    {"llvm.nvvm.membar", DOES_SYNCHRONISE},
    {"llvm.nvvm.fence", DOES_SYNCHRONISE},
    {PRINT_PREFIX, DOES_PRINT},
};

static unsigned does_by_name(LLVMValueRef function)
{
    for (size_t i = 0; i < COUNT_OF(primitives); i++)
        if (value_name_starts(function, primitives[i].prefix))
            return primitives[i].does;
    return 0;
}

static void read_body(Unit *unit, const Calls *calls, Function *function, GraphEdges *edges)
{
    each_instruction (instruction, function->value) {
        function->inlined_instructions++;
        if (LLVMIsAAllocaInst(instruction))
            function->private_bytes += unit_bytes_of(unit, LLVMGetAllocatedType(instruction));
        if (!LLVMIsACallInst(instruction))
            continue;
        LLVMValueRef called = LLVMGetCalledValue(instruction);
        Function *callee = map_get(&calls->by_value, called);
        if (callee) {
            list_push(unit->job, &function->callees, callee);
            list_push(unit->job, edges, (GraphEdge){callee->index, function->index});
        } else if (LLVMIsAInlineAsm(called) && LLVMGetInlineAsmHasSideEffects(called)) {
            function->does |= DOES_SYNCHRONISE | DOES_SEE_GROUPS;
        }
    }
}

static void add_callees(Function *function)
{
    uint64_t deepest = 0;
    list_each (callee, &function->callees) {
        function->does |= (*callee)->does;
        function->inlined_instructions =
            MIN(function->inlined_instructions + (*callee)->inlined_instructions, UINT32_MAX);
        deepest = MAX(deepest, (*callee)->private_bytes);
    }
    function->private_bytes += deepest;
}

Calls calls_analyse(Unit *unit)
{
    Job *job = unit->job;
    Calls calls = {0};
    each_function (value, unit->module)
        list_push(job, &calls.functions,
                  (Function){value, .does = does_by_name(value), .index = calls.functions.count});
    list_each (function, &calls.functions)
        map_put(job, &calls.by_value, function->value, function);
    GraphEdges edges = {0};
    list_each (function, &calls.functions)
        read_body(unit, &calls, function, &edges);

    int count = calls.functions.count;
    const int *ranks = graph_components(job, count, &edges);
    list_each (edge, &edges) {
        if (ranks[edge->from] != ranks[edge->to])
            continue;
        LLVMValueRef function = calls.functions.items[edge->from].value;
        unit_error(unit, function, "recursion", "'%s' calls itself, which OpenCL C forbids",
                   value_source_name(job, function));
        job_abandon(job, STATUS_BAD_SPEC);
    }
    Function **ranked = job_array(job, Function *, (size_t)count);
    list_each (function, &calls.functions)
        ranked[ranks[function->index]] = function;
    for (int i = 0; i < count; i++)
        add_callees(ranked[i]);
    return calls;
}

bool *calls_reach(Job *job, const Calls *calls, const Function *root)
{
    bool *is_reached = job_array(job, bool, (size_t)calls->functions.count);
    LIST(const Function *) found = {0};
    list_push(job, &found, root);
    is_reached[root->index] = true;
    for (int i = 0; i < found.count; i++) {
        list_each (callee, &found.items[i]->callees) {
            if (!is_reached[(*callee)->index])
                list_push(job, &found, *callee);
            is_reached[(*callee)->index] = true;
        }
    }
    return is_reached;
}
