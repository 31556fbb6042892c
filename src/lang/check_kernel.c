// Checks a kernel's signature, and puts the kernel together.

#include "lang/limit.h"
#include "lang/term.h"

// A parameter whose shape and range are still to be filled in. One of the two is set.
typedef struct {
    const ParameterSyntax *syntax;
    Tensor *tensor;
    Var *scalar;
} Slot;

Type check_stored_type(Checker *c, Name name)
{
    Type type = scope_type(c, name);
    if (type.scalar == SCALAR_INDEX)
        check_fail(c, name.loc, "bad-parameter", "use i32 or i64", "an index cannot be stored");
    return type;
}

static void declare_var(Checker *c, const Var *var, bool is_count)
{
    Term *value = term_typed(c, expr_var(c->job, var), var->loc);
    value->is_count |= is_count;
    scope_declare(c, (Name){var->name, var->loc}, (Symbol){SYMBOL_VALUE, .value = value});
}

static Slot declare_parameter(Checker *c, const ParameterSyntax *syntax, TensorRole role)
{
    Name name = syntax->name;
    Type type = check_stored_type(c, syntax->type);
    if (type.lanes > 1)
        check_fail(c, syntax->type.loc, "bad-parameter",
                   "declare scalars, and use a view such as A[i, 0..4]",
                   "a parameter cannot hold vectors");
    if (syntax->range && (role == TENSOR_OUTPUT || !scalar_is_integer(type.scalar)))
        check_fail(c, syntax->range->loc, "bad-parameter", NULL,
                   "only an input of integers may declare a range");
    if (syntax->shape.count > MAX_RANK)
        check_fail(c, name.loc, "too-large", NULL, "a tensor may have at most %d dimensions",
                   MAX_RANK);

    if (role == TENSOR_INPUT && !syntax->has_shape) {
        Var *scalar = job_make(c->job, Var, VAR_SCALAR, name.text, name.loc, .type = type);
        declare_var(c, scalar, syntax->range);
        return (Slot){syntax, .scalar = scalar};
    }
    Tensor *tensor =
        job_make(c->job, Tensor, role, name.text, name.loc, type, .rank = syntax->shape.count);
    scope_declare(c, name, (Symbol){SYMBOL_TENSOR, .tensor = tensor});
    return (Slot){syntax, .tensor = tensor};
}

// Every new name in an input's shape is a size.
static void declare_sizes(Checker *c, Kernel *kernel, const Node *node)
{
    limit_enter(c, node->loc);
    const Symbol *symbol =
        node->kind == NODE_NAME ? scope_find(c, node->name.text, SYMBOL_DATA) : NULL;
    if (symbol && symbol->kind == SYMBOL_TENSOR)
        check_duplicate(c, node->name, symbol->name.loc);
    if (symbol && !symbol->item) // a scalar that serves as a size
        symbol->value->is_count = scalar_is_integer(symbol->value->type.scalar) &&
                                  symbol->value->type.scalar != SCALAR_INDEX;
    if (node->kind == NODE_NAME && !symbol) {
        const Var *size =
            job_make(c->job, Var, VAR_SIZE, node->name.text, node->loc, .type = TYPE(INDEX));
        declare_var(c, size, false);
        list_push(c->job, &kernel->sizes, size);
    }
    list_each (arg, &node->args)
        declare_sizes(c, kernel, *arg);
    limit_leave(c);
}

static void check_shape_and_range(Checker *c, const Slot *slot)
{
    const ParameterSyntax *syntax = slot->syntax;
    limit_begin_statement(c, syntax->name.loc);
    for (int i = 0; i < syntax->shape.count; i++) {
        const Node *node = syntax->shape.items[i];
        const Expr *extent = check_uniform(c, check_index(c, node), node->loc, "a shape");
        int64_t number;
        if (expr_match_int(extent, &number) && number < 0)
            check_fail(c, node->loc, "bad-parameter", NULL, "a dimension cannot be negative");
        slot->tensor->shape[i] = extent;
    }
    if (!syntax->range)
        return;
    Range range = check_range(c, syntax->range);
    range.begin = check_uniform(c, range.begin, syntax->range->loc, "a range");
    range.end = check_uniform(c, range.end, syntax->range->loc, "a range");
    *(slot->tensor ? &slot->tensor->range : &slot->scalar->range) = range;
}

// A let at the top of the body may not hide a parameter or a size, which the signature would then
// seem to name.
static void check_top_lets(Checker *c, const Items *body)
{
    list_each (item, body) {
        const Symbol *symbol =
            (*item)->kind == ITEM_LET ? scope_find(c, (*item)->name.text, SYMBOL_DATA) : NULL;
        if (symbol && !symbol->item)
            check_duplicate(c, (*item)->name, symbol->name.loc);
    }
}

const Kernel *check_kernel(Checker *c, const Item *item)
{
    Kernel *kernel = job_make(c->job, Kernel, .name = item->name.text, .loc = item->name.loc);
    if (item->outputs.count == 0)
        check_fail(c, kernel->loc, "bad-parameter", "declare one, as in '-> (C: f32[M, N])'",
                   "'%s' has no output", kernel->name);
    if (item->inputs.count + item->outputs.count > MAX_PARAMETERS)
        check_fail(c, kernel->loc, "too-large", NULL, "a kernel may have at most %d parameters",
                   MAX_PARAMETERS);

    limit_begin_statement(c, kernel->loc);
    ScopeView file = scope_enter(c, c->view);
    int input_count = item->inputs.count, count = input_count + item->outputs.count;
    Slot *slots = job_array(c->job, Slot, count);
    for (int i = 0; i < count; i++) {
        slots[i] = i < input_count
                       ? declare_parameter(c, &item->inputs.items[i], TENSOR_INPUT)
                       : declare_parameter(c, &item->outputs.items[i - input_count], TENSOR_OUTPUT);
        list_push(c->job, &kernel->parameters, (Parameter){slots[i].tensor, slots[i].scalar});
    }
    list_each (input, &item->inputs)
        list_each (extent, &input->shape)
            declare_sizes(c, kernel, *extent);
    for (int i = 0; i < input_count; i++)
        check_shape_and_range(c, &slots[i]);
    solve_sizes(c, kernel);

    check_top_lets(c, &item->body);
    infer_recurrences(c, kernel, &item->body);
    scope_enter(c, c->view);
    kernel->body = check_body(c, kernel, &item->body);
    // An output's shape may name the body's lets, which are in scope only now.
    for (int i = input_count; i < count; i++)
        check_shape_and_range(c, &slots[i]);
    c->view = file;
    return kernel;
}
