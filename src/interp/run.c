// Runs a kernel in its written order.

#include "interp/machine.h"

typedef LIST(Store *) Stores;

typedef struct {
    Machine machine;
    Map scratch; // each loop's Action to the Stores that no iteration leaves to the next
} Run;

static bool is_subscripted_by(const Array *array, int slot)
{
    for (int d = 0; d < array->tensor->rank; d++) {
        bool is_everywhere = true;
        list_each (it, &array->accesses) {
            const Node *access = *it, *subscript = access->args.items[d];
            is_everywhere &= subscript->kind == NODE_INDEX && subscript->slot == slot &&
                             !(access->expr->is_view && access->expr->view_dimension == d);
        }
        if (is_everywhere)
            return true;
    }
    return false;
}

// If every access has a loop's index as the same subscript, as a batch's is, then no iteration
// can touch another's elements, and their memory serves again.
static void note_scratch(Run *run, const Array *array)
{
    Job *job = run->machine.job;
    const Action *innermost = NULL;
    list_each (loop, &array->equations.items[0]->nest) {
        if (!is_subscripted_by(array, (*loop)->span.slot))
            break;
        innermost = *loop;
    }
    if (!innermost)
        return;
    if (!map_get(&run->scratch, innermost))
        map_put(job, &run->scratch, innermost, job_array(job, Stores, 1));
    Stores *stores = map_get(&run->scratch, innermost);
    list_push(job, stores, array->store);
}

static void define(Machine *machine, Array *array, const Key *key, Value value)
{
    void *memory = array->host ? array_address(array, key) : NULL;
    if (array->host && !memory)
        machine_fail(machine, array, key, "is out of bounds");
    if (array->store) {
        if (store_find(array->store, key))
            machine_fail(machine, array, key, "is defined twice");
        void *room = store_add(array->store, key);
        if (!room)
            diag_abandon(machine->job, STATUS_NO_MEMORY, "no-memory",
                         "the interpreter keeps every element of '%s', and has no room past %zu "
                         "MiB; use smaller sizes or another device",
                         array->tensor->name, machine->quota.used_bytes >> 20);
        memory = memory ? memory : room;
    }
    value_store(memory, array->tensor->type.scalar, value);
}

static void run_equation(Machine *machine, const Action *equation)
{
    if (equation->condition && !machine_integer(machine, equation->condition))
        return;
    // All lanes are read before any is stored, since the output may be in an input's memory.
    int lanes = equation->target->expr->type.lanes;
    Value values[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++) {
        Number number;
        machine_evaluate(machine, equation->value, lane, &number);
        values[lane] = number.value;
    }
    for (int lane = 0; lane < lanes; lane++) {
        Key key;
        machine_key(machine, equation->target, lane, &key);
        define(machine, equation->target->array, &key, values[lane]);
    }
}

static void run_body(Run *run, const Actions *body)
{
    Machine *machine = &run->machine;
    list_each (it, body) {
        const Action *action = *it;
        if (action->target) {
            run_equation(machine, action);
            continue;
        }
        const Stores *scratch = map_get(&run->scratch, action);
        int64_t begin = machine_integer(machine, action->span.begin);
        int64_t end = machine_integer(machine, action->span.end);
        for (int64_t index = begin; index < end; index++) {
            machine->indices[action->span.slot] = index;
            run_body(run, &action->body);
            for (int n = 0; scratch && n < scratch->count; n++)
                store_clear(scratch->items[n]);
        }
    }
}

void interp_run(Job *job, const Kernel *kernel, const Arguments *arguments)
{
    Run *run = job_array(job, Run, 1);
    Machine *machine = &run->machine;
    machine_init(machine, job, kernel, arguments);

    // An output lives in its own memory; its store only notes which elements may be read.
    list_each (it, &machine->script->arrays) {
        Array *array = *it;
        const Tensor *tensor = array->tensor;
        if (array->equations.count == 0 || (array->host && !array_is_read(array)))
            continue;
        size_t element_bytes = array->host ? 0 : (size_t)scalars[tensor->type.scalar].bytes;
        array->store = store_new(job, &machine->quota, tensor->rank, element_bytes);
        note_scratch(run, array);
    }
    run_body(run, &machine->script->body);
    list_each (array, &machine->script->arrays)
        if ((*array)->store)
            store_clear((*array)->store);
}
