// Evaluates the expressions of a script. Vectors are evaluated one lane at a time.

#pragma once

#include "interp/script.h"

typedef struct Machine Machine;

struct Machine {
    Job *job;
    Script *script;
    int64_t *indices; // by slot
    Quota quota;
    int64_t work; // roughly, the nodes evaluated

    // A run sets only each Number's value, and finds every element defined by the time it is
    // read. A check sets these two: it tracks errors, and computes elements as they are asked for.
    Contract *contract;
    bool (*demand)(Machine *machine, Array *array, const Key *key, Number *element);
    void (*exhaust)(Machine *machine); // called past `work_limit`; does not return
    int64_t work_limit;

    int depth;        // of nested evaluations
    int guesses;      // choices under way that only some right implementations would make
    bool is_in_doubt; // an integer that steers the evaluation may differ in a right implementation
};

// Abandons the job if an input is outside its declared range.
void machine_init(Machine *machine, Job *job, const Kernel *kernel, const Arguments *arguments);

void machine_evaluate(Machine *machine, const Node *node, int lane, Number *result);
int64_t machine_integer(Machine *machine, const Node *node);

// The element that one lane of an access names.
void machine_key(Machine *machine, const Node *access, int lane, Key *key);

// NULL if the element is out of bounds.
void *array_address(const Array *array, const Key *key);

// As in "C[3, 4]".
const char *array_element_name(Job *job, const Array *array, const Key *key);
_Noreturn void machine_fail(Machine *machine, const Array *array, const Key *key, const char *what);

// A value as text, with every digit that tells it from its neighbours.
const char *machine_format(Job *job, Value value, Scalar scalar);
