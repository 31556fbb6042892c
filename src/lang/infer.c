// Finds a kernel's recurrence variables and their types.
//
// A variable may be read before its first equation, and several may define one another. So the
// body is checked in rounds, in which a read of a variable with no type yet is a loose term, like a
// literal. Each equation passes the type of its value on to its variable. Types only widen, from
// real to complex and from scalar to vector, so the rounds come to an end. A variable that is made
// of literals and indices alone then takes the type that its first typed use wants.

#include "lang/term.h"

typedef LIST(Recurrence *) Recurrences;

static Recurrence *declare_recurrence(Checker *c, const Item *equation)
{
    Name name = equation->name;
    int rank = equation->target->args.count;
    if (rank > MAX_RANK)
        check_fail(c, equation->target->loc, "too-large", NULL,
                   "a tensor may have at most %d dimensions", MAX_RANK);
    Tensor *tensor =
        job_make(c->job, Tensor, TENSOR_RECURRENCE, name.text, name.loc, TYPE(VOID), .rank = rank);
    Recurrence *recurrence = job_make(c->job, Recurrence, .tensor = tensor);
    scope_declare(c, name, (Symbol){SYMBOL_TENSOR, .tensor = tensor, .recurrence = recurrence});
    return recurrence;
}

static void state_type(Checker *c, Recurrence *recurrence, const Item *equation)
{
    Type type = check_stored_type(c, equation->type);
    list_each (arg, &equation->target->args)
        type.lanes = (*arg)->kind == NODE_RANGE ? 1 : type.lanes;
    recurrence->tensor->type = type;
    recurrence->is_declared = true;
}

static void collect(Checker *c, const Items *body, Recurrences *recurrences)
{
    list_each (it, body) {
        const Item *item = *it;
        if (item->kind == ITEM_FOR)
            collect(c, &item->body, recurrences);
        if (item->kind != ITEM_EQUATION)
            continue;
        const Symbol *symbol = scope_find(c, item->name.text, SYMBOL_DATA);
        if (!symbol || symbol->item) { // it hides a constant of the file
            list_push(c->job, recurrences, declare_recurrence(c, item));
            symbol = scope_find(c, item->name.text, SYMBOL_DATA);
        }
        if (item->type.text && symbol->recurrence && !symbol->recurrence->is_declared)
            state_type(c, symbol->recurrence, item);
    }
}

void infer_from_equation(Checker *c, Recurrence *recurrence, const Expr *target, const Term *value)
{
    if (recurrence->is_declared)
        return;
    Type *type = &recurrence->tensor->type, before = *type;
    bool held_float = recurrence->holds_float;
    Scalar scalar = value->type.scalar;
    if (term_is_loose(value))
        recurrence->holds_float |= scalar == SCALAR_F64;
    else if (scalar == SCALAR_INDEX)
        recurrence->holds_index = true;
    else if (type->scalar == SCALAR_VOID || type->scalar == scalar_real(scalar))
        type->scalar = scalar;
    if (type->lanes == 1 && !target->is_view)
        type->lanes = value->type.lanes;
    c->has_learned |= !type_equal(*type, before) || held_float != recurrence->holds_float;
}

void infer_from_use(Recurrence *recurrence, Scalar wanted)
{
    if (recurrence->wanted == SCALAR_VOID && wanted != SCALAR_INDEX)
        recurrence->wanted = scalar_real(wanted);
}

static bool can_hold(const Recurrence *recurrence, Scalar scalar)
{
    if (recurrence->holds_float)
        return scalar_is_float(scalar);
    if (recurrence->holds_index) // a use beside a u8 must not cut a position short
        return scalar_is_integer(scalar) && scalars[scalar].bytes >= 4;
    return scalar != SCALAR_VOID;
}

// Gives types to the variables that no equation has typed: by their uses, or failing any such, by
// default. False if there were none.
static bool decide(const Recurrences *recurrences, bool by_default)
{
    bool has_decided = false;
    list_each (it, recurrences) {
        Recurrence *recurrence = *it;
        Scalar *scalar = &recurrence->tensor->type.scalar;
        if (*scalar != SCALAR_VOID || (!by_default && !can_hold(recurrence, recurrence->wanted)))
            continue;
        *scalar = !by_default               ? recurrence->wanted
                  : recurrence->holds_float ? SCALAR_F64
                                            : SCALAR_I64;
        has_decided = true;
    }
    return has_decided;
}

void infer_recurrences(Checker *c, Kernel *kernel, const Items *body)
{
    Recurrences recurrences = {0};
    collect(c, body, &recurrences);
    list_each (it, &recurrences) {
        list_push(c->job, &kernel->recurrences, (*it)->tensor);
        c->is_guessing |= !(*it)->is_declared;
    }
    while (c->is_guessing) {
        c->has_learned = false;
        ScopeView outer = scope_enter(c, c->view);
        check_body(c, kernel, body);
        c->view = outer;
        c->is_guessing =
            c->has_learned || decide(&recurrences, false) || decide(&recurrences, true);
    }
}
