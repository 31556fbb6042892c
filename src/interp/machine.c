// The meaning of each kind of expression. Nothing here relies on the proofs.

#include "interp/machine.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/text.h"
#include "lang/expr.h"

// Keeps the locals of one kind of expression out of the frame that every kind recurses through.
#define OWN_FRAME __attribute__((noinline))

static const size_t MOST_BYTES = (size_t)4 << 30;

const char *array_element_name(Job *job, const Array *array, const Key *key)
{
    Text name = text_new(job);
    text_printf(&name, "%s[", array->tensor->name);
    for (int d = 1; d <= array->tensor->rank; d++)
        text_printf(&name, "%s%" PRId64, d > 1 ? ", " : "", key->at[d]);
    text_printf(&name, "]");
    return text_string(&name);
}

const char *machine_format(Job *job, Value value, Scalar scalar)
{
    Text text = text_new(job);
    expr_print(&text, expr_constant(job, scalar, value));
    return text_string(&text);
}

void machine_fail(Machine *machine, const Array *array, const Key *key, const char *what)
{
    diag_bug(machine->job, "the interpreter found that %s %s",
             array_element_name(machine->job, array, key), what);
}

void *array_address(const Array *array, const Key *key)
{
    const HostTensor *host = array->host;
    int64_t offset = 0;
    for (int d = 0; d < array->tensor->rank; d++) {
        if (key->at[d + 1] < 0 || key->at[d + 1] >= host->shape[d])
            return NULL;
        offset += key->at[d + 1] * host->strides[d];
    }
    return (char *)host->data + offset * scalars[array->tensor->type.scalar].bytes;
}

static void set_known(const Machine *machine, Number *result, Value value)
{
    if (machine->contract)
        number_set_exact(result, value);
    else
        result->value = value;
}

static void set_input(const Machine *machine, Number *result, Scalar scalar, Value value)
{
    if (machine->contract)
        number_set_input(machine->contract, result, scalar, value);
    else
        result->value = value;
}

static bool is_unsure(const Machine *machine, const Number *number)
{
    return machine->contract && number->radius > 0;
}

static OWN_FRAME int64_t evaluate_integer(Machine *machine, const Node *node)
{
    Number number;
    machine_evaluate(machine, node, 0, &number);
    machine->is_in_doubt |= is_unsure(machine, &number);
    return number.value.i;
}

int64_t machine_integer(Machine *machine, const Node *node)
{
    if (node->kind == NODE_INDEX)
        return machine->indices[node->slot];
    return node->kind == NODE_CONSTANT ? node->constant.i : evaluate_integer(machine, node);
}

void machine_key(Machine *machine, const Node *access, int lane, Key *key)
{
    const Expr *expr = access->expr;
    key->at[0] = expr->is_view ? 0 : lane;
    for (int d = 0; d < access->args.count; d++)
        key->at[d + 1] = machine_integer(machine, access->args.items[d]);
    if (expr->is_view)
        key->at[expr->view_dimension + 1] += lane;
}

static OWN_FRAME void read_element(Machine *machine, const Node *node, int lane, Number *result)
{
    Array *array = node->array;
    Scalar scalar = array->tensor->type.scalar;
    Key key;
    machine_key(machine, node, lane, &key);
    const void *memory = array->host ? array_address(array, &key) : NULL;
    bool is_in_bounds = memory || !array->host;
    if (is_in_bounds && array->equations.count > 0) {
        if (machine->demand && machine->demand(machine, array, &key, result))
            return;
        const void *stored = machine->demand ? NULL : store_find(array->store, &key);
        memory = stored && array->host ? memory : stored;
    }
    if (memory) {
        set_input(machine, result, scalar, value_load(memory, scalar));
        return;
    }
    if (machine->guesses == 0)
        machine_fail(machine, array, &key,
                     is_in_bounds ? "is read before it is defined" : "is out of bounds");
    number_set_exact(result, (Value){0});
    result->radius = INFINITY;
}

static OWN_FRAME void evaluate_stored_let(Machine *machine, Let *let, int lane, Number *result)
{
    Key key = {{lane}};
    for (int n = 0; n < let->value->free.count; n++)
        key.at[n + 1] = machine->indices[let->value->free.items[n]];
    void *room = store_find(let->store, &key);
    if (room) {
        memcpy(result, room, sizeof *result);
        return;
    }
    machine_evaluate(machine, let->value, lane, result);
    if ((room = store_add(let->store, &key)))
        memcpy(room, result, sizeof *result);
}

// Forgets the latest evaluation if it was at other indices.
static void move_let(const Machine *machine, Let *let)
{
    for (int n = 0; n < let->value->free.count; n++) {
        int64_t index = machine->indices[let->value->free.items[n]];
        if (let->indices[n] != index)
            let->known_lanes = 0;
        let->indices[n] = index;
    }
}

static void evaluate_let(Machine *machine, Let *let, int lane, Number *result)
{
    move_let(machine, let);
    if (let->known_lanes >> lane & 1) {
        *result = let->lanes[lane];
        return;
    }
    if (let->store)
        evaluate_stored_let(machine, let, lane, result);
    else
        machine_evaluate(machine, let->value, lane, result);
    move_let(machine, let); // an element on demand may have needed it elsewhere
    let->lanes[lane] = *result;
    let->known_lanes |= 1U << lane;
}

static void apply(Machine *machine, Op op, Scalar scalar, const Number *operands, Number *result)
{
    if (machine->contract) {
        number_apply(machine->contract, op, scalar, operands, result);
        return;
    }
    Value values[MAX_OPERANDS];
    for (int n = 0; n < ops[op].operand_count; n++)
        values[n] = operands[n].value;
    result->value = value_apply(op, scalar, values);
}

static void evaluate_op(Machine *machine, const Node *node, int lane, Number *result)
{
    Number operands[MAX_OPERANDS];
    for (int n = 0; n < node->args.count; n++)
        machine_evaluate(machine, node->args.items[n], lane, &operands[n]);
    apply(machine, node->expr->op, node->args.items[0]->expr->type.scalar, operands, result);
}

static OWN_FRAME void evaluate_cast(Machine *machine, const Node *node, int lane, Number *result)
{
    Scalar from = node->args.items[0]->expr->type.scalar, to = node->expr->type.scalar;
    Number operand;
    machine_evaluate(machine, node->args.items[0], lane, &operand);
    if (machine->contract)
        number_convert(machine->contract, &operand, from, to, result);
    else
        result->value = value_convert(operand.value, from, to);
}

static OWN_FRAME void evaluate_select(Machine *machine, const Node *node, int lane, Number *result)
{
    Number test;
    machine_evaluate(machine, node->args.items[0], lane, &test);
    machine_evaluate(machine, node->args.items[test.value.i ? 1 : 2], lane, result);
    if (!is_unsure(machine, &test))
        return;
    Number other;
    machine->guesses++;
    machine_evaluate(machine, node->args.items[test.value.i ? 2 : 1], lane, &other);
    machine->guesses--;
    number_cover(machine->contract, result, &other, node->expr->type.scalar);
}

static OWN_FRAME void evaluate_lane(Machine *machine, const Node *node, Number *result)
{
    const Node *vector = node->args.items[0];
    int64_t lane = machine_integer(machine, node->args.items[1]);
    if (lane >= 0 && lane < vector->expr->type.lanes) {
        machine_evaluate(machine, vector, (int)lane, result);
        return;
    }
    if (machine->guesses == 0)
        diag_bug(machine->job, "the interpreter found a read of lane %" PRId64 " of a %s", lane,
                 type_name(vector->expr->type).text);
    number_set_exact(result, (Value){0});
    machine->is_in_doubt = true;
}

// Folds the terms of the loops from `level` inward into `total`.
static void fold(Machine *machine, const Node *node, int level, int lane, Number *total)
{
    if (level == node->spans.count) {
        Number operands[2];
        if (machine->contract)
            operands[0] = *total;
        else
            operands[0].value = total->value;
        machine_evaluate(machine, node->args.items[0], lane, &operands[1]);
        apply(machine, node->expr->op, node->expr->type.scalar, operands, total);
        return;
    }
    const Span *span = &node->spans.items[level];
    int64_t begin = machine_integer(machine, span->begin),
            end = machine_integer(machine, span->end);
    for (int64_t index = begin; index < end; index++) {
        machine->indices[span->slot] = index;
        fold(machine, node, level + 1, lane, total);
    }
}

static void evaluate_other(Machine *machine, const Node *node, int lane, Number *result)
{
    const Expr *expr = node->expr;
    switch (expr->kind) {
    case EXPR_ACCESS: read_element(machine, node, lane, result); break;
    case EXPR_OP: evaluate_op(machine, node, lane, result); break;
    case EXPR_SELECT: evaluate_select(machine, node, lane, result); break;
    case EXPR_CAST: evaluate_cast(machine, node, lane, result); break;
    case EXPR_VECTOR: machine_evaluate(machine, node->args.items[lane], 0, result); break;
    case EXPR_LANE: evaluate_lane(machine, node, result); break;
    default:
        set_known(machine, result, value_identity(expr->op, expr->type.scalar));
        fold(machine, node, 0, lane, result);
    }
}

void machine_evaluate(Machine *machine, const Node *node, int lane, Number *result)
{
    Type type = node->expr->type;
    if (node->kind == NODE_CONSTANT) {
        set_input(machine, result, type.scalar, node->constant);
        return;
    }
    if (node->kind == NODE_INDEX) {
        Value index = {0};
        index.i = machine->indices[node->slot];
        set_known(machine, result, index);
        return;
    }
    if (++machine->work > machine->work_limit)
        machine->exhaust(machine);

    bool was_in_doubt = machine->is_in_doubt;
    machine->is_in_doubt = false;
    machine->depth++;
    if (node->kind == NODE_LET)
        evaluate_let(machine, node->let, type.lanes > 1 ? lane : 0, result);
    else
        evaluate_other(machine, node, type.lanes > 1 ? lane : 0, result);
    machine->depth--;
    if (machine->is_in_doubt)
        result->radius = INFINITY;
    machine->is_in_doubt = was_in_doubt;
}

// The values that an input may hold, once its declared range is evaluated.
typedef struct {
    Loc loc;
    Scalar scalar;
    int64_t begin, end;
} Allowed;

static Allowed evaluate_range(Machine *machine, Range range, Scalar scalar, Loc loc)
{
    return (Allowed){loc, scalar,
                     machine_integer(machine, script_node(machine->script, range.begin)),
                     machine_integer(machine, script_node(machine->script, range.end))};
}

static bool is_allowed(const Allowed *allowed, Value value)
{
    bool is_huge = allowed->scalar == SCALAR_U64 && value.i < 0;
    return !is_huge && allowed->begin <= value.i && value.i < allowed->end;
}

static _Noreturn void refuse(Job *job, const Allowed *allowed, const char *name, Value value)
{
    diag_error(job, allowed->loc, "out-of-range",
               "%s is %s, outside its declared range %" PRId64 "..%" PRId64, name,
               machine_format(job, value, allowed->scalar), allowed->begin, allowed->end);
    diag_help(job, "correct the data, or declare a wider range");
    job_abandon(job, STATUS_BAD_ARGUMENT);
}

static void check_tensor_range(Machine *machine, const Tensor *tensor)
{
    const Array *array = script_array(machine->script, tensor);
    Allowed allowed = evaluate_range(machine, tensor->range, tensor->type.scalar, tensor->loc);
    Key key = {{0}};
    for (const void *memory; key.at[0] == 0 && (memory = array_address(array, &key));) {
        Value value = value_load(memory, allowed.scalar);
        if (!is_allowed(&allowed, value))
            refuse(machine->job, &allowed, array_element_name(machine->job, array, &key), value);
        for (int d = tensor->rank; ++key.at[d] && d > 0 && key.at[d] == array->host->shape[d - 1];
             d--)
            key.at[d] = 0;
    }
}

void machine_init(Machine *machine, Job *job, const Kernel *kernel, const Arguments *arguments)
{
    *machine = (Machine){.job = job, .work_limit = INT64_MAX};
    machine->script = script_new(job, kernel, arguments);
    machine->indices = job_array(job, int64_t, (size_t)machine->script->slot_count);
    // The system promises memory that it does not have, and kills a process that then uses it.
    size_t physical_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    machine->quota.limit_bytes = physical_bytes / 4 < MOST_BYTES ? physical_bytes / 4 : MOST_BYTES;

    list_each (parameter, &kernel->parameters) {
        const Var *scalar = parameter->scalar;
        if (parameter->tensor && parameter->tensor->range.begin)
            check_tensor_range(machine, parameter->tensor);
        if (!scalar || !scalar->range.begin)
            continue;
        Allowed allowed = evaluate_range(machine, scalar->range, scalar->type.scalar, scalar->loc);
        Value value = script_node(machine->script, expr_var(job, scalar))->constant;
        if (!is_allowed(&allowed, value))
            refuse(job, &allowed, scalar->name, value);
    }
}
