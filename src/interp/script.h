// A kernel with its names looked up once: indices are slots, sizes and scalars are constants, and
// tensors know their memory. It has the shape of the kernel and nothing else is changed.

#pragma once

#include "interp/interp.h"
#include "interp/number.h"
#include "interp/store.h"

typedef struct Node Node;
typedef struct Action Action;
typedef LIST(const Node *) Nodes;
typedef LIST(Action *) Actions;
typedef LIST(int) Slots;

typedef struct {
    const Tensor *tensor;
    const HostTensor *host; // NULL for a recurrence variable
    Actions equations;      // none for what the kernel only reads
    Nodes accesses;         // reads and targets
    Store *store;           // the elements defined so far, where they need keeping
} Array;

// A let is a function of the indices that it uses, evaluated when it is first needed.
typedef struct {
    const Node *value;
    int64_t *indices;     // of the latest evaluation
    unsigned known_lanes; // a bit for each that was evaluated there
    Number *lanes;
    Store *store; // every evaluation, where they come in no order and are dear
} Let;

typedef struct {
    int slot;
    const Node *begin, *end;
} Span;

typedef LIST(Span) Spans;

typedef enum { NODE_CONSTANT, NODE_INDEX, NODE_LET, NODE_OTHER } NodeKind;

struct Node {
    NodeKind kind;
    const Expr *expr;
    Nodes args;
    Value constant;
    int slot;
    Let *let;
    Array *array;
    Spans spans;
    Slots free; // the indices that it depends on
    bool reads, reduces;
    bool is_affine; // an integer that is affine in the indices, and reads nothing
};

// A loop or an equation.
struct Action {
    const Stmt *stmt;
    Span span;
    Actions body;
    const Node *target, *value, *condition;
    Actions nest; // the loops around it, outermost first
};

typedef struct {
    Job *job;
    const Arguments *arguments;
    Actions body;
    LIST(Array *) arrays;
    LIST(Let *) lets;
    int slot_count;
    Map known; // each Expr, Var and Tensor to what it has become
} Script;

Script *script_new(Job *job, const Kernel *kernel, const Arguments *arguments);
const Node *script_node(Script *script, const Expr *expr);
Array *script_array(Script *script, const Tensor *tensor);

bool slots_have(const Slots *slots, int slot);

static inline bool array_is_read(const Array *array)
{
    return array->accesses.count > array->equations.count;
}
