// What each function does, counting all that it calls.

#pragma once

#include "base/map.h"
#include "clc/unit.h"

enum {
    DOES_SYNCHRONISE = 1 << 0, // other work-items' stores may show after it
    DOES_SEE_GROUPS = 1 << 1,
    DOES_SEE_LAUNCH = 1 << 2, // it may read the ClcLaunch
    DOES_PRINT = 1 << 3,
};

typedef struct Function {
    LLVMValueRef value;
    LIST(struct Function *) callees; // one for each call
    unsigned does;
    uint64_t inlined_instructions; // were every call inlined; it saturates
    uint64_t private_bytes;        // along its deepest chain of calls
    int index;
} Function;

typedef struct {
    LIST(Function) functions;
    Map by_value;
} Calls;

// Recursion is an error.
Calls calls_analyse(Unit *unit);

static inline const Function *calls_find(const Calls *calls, LLVMValueRef function)
{
    return map_get(&calls->by_value, function);
}

// By index: whether a function is `root` or may be called under it.
bool *calls_reach(Job *job, const Calls *calls, const Function *root);
