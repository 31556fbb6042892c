// Checks outputs against the reference. Elements are computed on demand and remembered, so a
// sample costs only what it depends on; every output element met on the way is checked too.

#include <inttypes.h>
#include <math.h>
#include <setjmp.h>

#include "interp/locate.h"

// Work is counted rather than timed, so that a check picks the same elements on every machine.
// This much takes about two seconds.
static const int64_t WORK_BUDGET = 40 << 20;

// Past this, what has been remembered on the way to earlier samples is forgotten.
static const size_t KEPT_BYTES = (size_t)256 << 20;

enum {
    MAX_DEPTH = 96,  // of evaluations on the C stack, past which an element is put off
    CORNER_RANK = 6, // the dimensions whose every corner is sampled
    MAX_EXPECTATIONS = 1 << 20,
    FIRST_SAMPLE_SHARE = 8, // times the budget, to check anything at all
};

typedef struct {
    Array *array;
    Key key;
    int guesses;
} Element;

typedef struct {
    const void *address;
    Scalar scalar;
    Number number;
} Expectation;

struct Expectations {
    Job *job;
    Contract contract;
    LIST(Expectation) elements;
};

typedef enum { ATTEMPT_STARTED, ATTEMPT_TOO_DEEP, ATTEMPT_TOO_DEAR } Attempt;

typedef struct {
    Machine machine; // first, so that its callbacks find the rest
    Contract contract;
    CheckReport report;
    Expectations *kept;          // or NULL
    LIST(Element) pending;       // each is needed by the one before it
    LIST(int64_t) saved_indices; // of the evaluations under way
    jmp_buf retry;
} Check;

static size_t kept_bytes(const Array *array)
{
    Scalar scalar = array->tensor->type.scalar;
    if (!array_is_read(array))
        return 0;
    bool is_discrete = scalar == SCALAR_BOOL || scalar_is_integer(scalar);
    return is_discrete ? offsetof(Number, ideal) : sizeof(Number);
}

static _Noreturn void report_mismatch(Check *check, const Array *array, const Key *key,
                                      const Number *expected, Value found)
{
    Job *job = check->machine.job;
    Scalar scalar = array->tensor->type.scalar;
    Value centre = expected->value;
    const char *allowance = "";
    if (expected->radius > 0 && (scalar_is_float(scalar) || scalar_is_complex(scalar))) {
        centre = value_convert(expected->ideal, SCALAR_C128, scalar);
        Value radius = value_from_double(expected->radius, SCALAR_F32);
        allowance = job_format(job, " give or take %s", machine_format(job, radius, SCALAR_F32));
    }
    diag_error(job, array->tensor->loc, "wrong-result", "%s is %s, but the reference gives %s%s",
               array_element_name(job, array, key), machine_format(job, found, scalar),
               machine_format(job, centre, scalar), allowance);
    job_abandon(job, STATUS_INTERNAL);
}

static void judge(Check *check, const Array *array, const Key *key, const Number *expected)
{
    Scalar scalar = array->tensor->type.scalar;
    Value found = value_load(array_address(array, key), scalar);
    double share = number_judge(&check->contract, expected, scalar, found);
    if (!(share <= 1))
        report_mismatch(check, array, key, expected, found);
    check->report.checked += !isinf(expected->radius);
    check->report.worst_share = fmax(check->report.worst_share, share);
    Expectations *kept = check->kept;
    if (kept && kept->elements.count < MAX_EXPECTATIONS)
        list_push(kept->job, &kept->elements,
                  (Expectation){array_address(array, key), scalar, *expected});
}

Expectations *expectations_new(Job *job)
{
    return job_make(job, Expectations, .job = job);
}

bool expectations_are_met(const Expectations *expectations)
{
    list_each (it, &expectations->elements)
        if (!(number_judge(&expectations->contract, &it->number, it->scalar,
                           value_load(it->address, it->scalar)) <= 1))
            return false;
    return expectations->elements.count > 0;
}

static _Noreturn void give_up(Machine *machine)
{
    longjmp(((Check *)machine)->retry, ATTEMPT_TOO_DEAR);
}

static bool recall(const Array *array, const Key *key, Number *element)
{
    const void *kept = store_find(array->store, key);
    if (kept)
        memcpy(element, kept, kept_bytes(array));
    return kept;
}

static bool compute(Machine *machine, const Array *array, Key key, Number *element)
{
    for (;;) {
        int lane;
        const Action *equation = locate_element(machine, array, &key, &lane);
        if (!equation)
            return false;
        if (!locate_source(machine, equation, lane, &key)) {
            machine_evaluate(machine, equation->value, lane, element);
            return true;
        }
        if (recall(array, &key, element))
            return true;
    }
}

static bool demand(Machine *machine, Array *array, const Key *key, Number *element)
{
    Check *check = (Check *)machine;
    if (recall(array, key, element))
        return true;
    if (machine->depth > MAX_DEPTH) {
        list_push(machine->job, &check->pending, (Element){array, *key, machine->guesses});
        longjmp(check->retry, ATTEMPT_TOO_DEEP);
    }

    int slot_count = machine->script->slot_count;
    for (int slot = 0; slot < slot_count; slot++)
        list_push(machine->job, &check->saved_indices, machine->indices[slot]);
    bool was_in_doubt = machine->is_in_doubt;
    machine->is_in_doubt = false;
    bool is_defined = compute(machine, array, *key, element);
    if (machine->is_in_doubt)
        element->radius = INFINITY;
    machine->is_in_doubt = was_in_doubt;
    for (int slot = slot_count - 1; slot >= 0; slot--)
        machine->indices[slot] = check->saved_indices.items[--check->saved_indices.count];
    if (!is_defined)
        return false;

    void *room = store_add(array->store, key);
    if (!room)
        give_up(machine);
    memcpy(room, element, kept_bytes(array));
    if (array->host)
        judge(check, array, key, element);
    return true;
}

// An element at the end of a long chain unwinds the stack; it is computed from here, and then
// the one that needed it is tried again.
static void check_element(Check *check, Array *array, const Key *key)
{
    Machine *machine = &check->machine;
    check->pending.count = 0;
    list_push(machine->job, &check->pending, (Element){array, *key, 0});
    if (setjmp(check->retry) == ATTEMPT_TOO_DEAR)
        return;
    while (check->pending.count > 0) {
        Element next = list_last(&check->pending);
        Number element;
        machine->depth = check->saved_indices.count = 0;
        machine->guesses = next.guesses;
        machine->is_in_doubt = false;
        if (!demand(machine, next.array, &next.key, &element)) {
            if (next.guesses == 0)
                machine_fail(machine, next.array, &next.key, "is never defined");
            return;
        }
        check->pending.count--;
    }
}

// Goes through an output in an order that spreads any number of first elements evenly.
typedef struct {
    Array *array;
    int64_t total, stride, position, visited;
} Tour;

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? a : common_divisor(b, a % b);
}

static Tour tour_of(Array *array)
{
    Tour tour = {.array = array, .total = 1};
    for (int d = 0; d < array->tensor->rank; d++)
        tour.total *= array->host->shape[d];
    tour.stride = (int64_t)((double)tour.total * 0.6180339887498949) + 1;
    while (tour.total > 0 && common_divisor(tour.total, tour.stride) != 1)
        tour.stride++;
    return tour;
}

static Key next_element(Tour *tour)
{
    Key key = {{0}};
    int64_t rest = tour->position;
    for (int d = tour->array->tensor->rank; d > 0; d--) {
        key.at[d] = rest % tour->array->host->shape[d - 1];
        rest /= tour->array->host->shape[d - 1];
    }
    tour->position = (tour->position + tour->stride) % tour->total;
    tour->visited++;
    return key;
}

// Partial tiles and guards go wrong at the borders. The first samples are the corners, from both
// ends; in later ones each subscript is the first, the last or left as it is.
static Key move_to_border(const Tour *tour, Key key)
{
    int64_t turn = tour->visited - 1;
    int rank = tour->array->tensor->rank;
    bool is_corner = turn < 1 << (rank < CORNER_RANK ? rank : CORNER_RANK);
    int64_t choices = is_corner ? turn / 2 : turn;
    for (int d = rank; d > 0; d--) {
        int64_t choice = is_corner ? (choices + turn) % 2 : choices % 3;
        if (choice < 2)
            key.at[d] = choice * (tour->array->host->shape[d - 1] - 1);
        choices /= is_corner ? 2 : 3;
    }
    return key;
}

static void forget(Script *script, bool with_outputs)
{
    list_each (array, &script->arrays)
        if ((*array)->store && (with_outputs || !(*array)->host))
            store_clear((*array)->store);
    list_each (let, &script->lets)
        if ((*let)->store)
            store_clear((*let)->store);
}

// One sample may take half of what is left, so that a dear one does not keep out all the others.
static void check_sample(Check *check, Array *array, Key key)
{
    Machine *machine = &check->machine;
    int64_t left = WORK_BUDGET - machine->work++;
    machine->work_limit =
        check->report.checked == 0 ? FIRST_SAMPLE_SHARE * WORK_BUDGET : machine->work + left / 2;
    if (machine->quota.used_bytes > KEPT_BYTES)
        forget(machine->script, false);
    check_element(check, array, &key);
}

static Check *check_new(Job *job, const Kernel *kernel, const Arguments *arguments, MathMode math)
{
    Check *check = job_array(job, Check, 1);
    Machine *machine = &check->machine;
    machine_init(machine, job, kernel, arguments);
    check->contract = contract_new(math);
    machine->contract = &check->contract;
    machine->demand = demand;
    machine->exhaust = give_up;
    list_each (it, &machine->script->arrays)
        if ((*it)->equations.count > 0)
            (*it)->store = store_new(job, &machine->quota, (*it)->tensor->rank, kept_bytes(*it));
    list_each (it, &machine->script->lets) {
        Let *let = *it;
        let->known_lanes = 0; // the ranges were evaluated without the contract
        if (let->value->reduces && let->value->free.count <= MAX_RANK)
            let->store = store_new(job, &machine->quota, let->value->free.count, sizeof(Number));
    }
    return check;
}

CheckReport interp_check(Job *job, const Kernel *kernel, const Arguments *arguments, MathMode math,
                         Expectations *kept)
{
    Check *check = check_new(job, kernel, arguments, math);
    Machine *machine = &check->machine;
    check->kept = kept;
    if (kept)
        kept->contract = check->contract;
    LIST(Tour) tours = {0};
    list_each (array, &machine->script->arrays) {
        if ((*array)->host && (*array)->store) {
            list_push(job, &tours, tour_of(*array));
            check->report.total += list_last(&tours).total;
        }
    }

    for (bool has_more = true; has_more && machine->work < WORK_BUDGET;) {
        has_more = false;
        list_each (tour, &tours) {
            if (tour->visited == tour->total)
                continue;
            Key key = next_element(tour);
            check_sample(check, tour->array, move_to_border(tour, key));
            check_sample(check, tour->array, key);
            has_more = true;
        }
    }
    forget(machine->script, true);
    if (check->report.checked == 0 && check->report.total > 0)
        diag_warning(job, NO_LOC, "nothing-checked",
                     "no element was checked: the reference takes too long at these sizes, or "
                     "rounding alone could change every result");
    return check->report;
}
