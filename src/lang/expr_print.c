// Prints typed expressions and kernels in the language's own syntax.

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "lang/expr.h"
#include "lang/limit.h"
#include "lang/precedence.h"

// Substituting lets can make a small graph whose text is exponentially long. Past this many nodes,
// which no expression has as written, the rest prints as "...".
typedef struct {
    Text *out;
    int nodes_left;
} Printer;

static void print(Printer *p, const Expr *expr, Precedence context);

// The fewest digits that read back as the same value, with a point in every locale.
static void print_real(Text *out, double number, Scalar scalar)
{
    if (!isfinite(number)) {
        text_printf(out, "%s", isnan(number) ? "nan" : number < 0 ? "-inf" : "inf");
        return;
    }
    char digits[48];
    for (int count = 6; count <= 17; count++) {
        snprintf(digits, sizeof digits, "%.*g", count, number);
        if (value_from_double(strtod(digits, NULL), scalar).re == number)
            break;
    }
    int whole = (int)strspn(digits, "-0123456789");
    const char *rest = digits + whole + strcspn(digits + whole, "0123456789e");
    text_printf(out, "%.*s%s%s", whole, digits, *rest == 'e' ? "" : ".", *rest ? rest : "0");
}

static void print_constant(Text *out, Value value, Scalar scalar)
{
    switch (scalars[scalar].class) {
    case CLASS_BOOL: text_printf(out, "%s", value.i ? "true" : "false"); break;
    case CLASS_UNSIGNED: text_printf(out, "%" PRIu64, value.u); break;
    case CLASS_FLOAT: print_real(out, value.re, scalar); break;
    case CLASS_COMPLEX:
        text_printf(out, "%s(", scalars[scalar].name);
        print_real(out, value.re, scalar_real(scalar));
        text_printf(out, ", ");
        print_real(out, value.im, scalar_real(scalar));
        text_printf(out, ")");
        break;
    default: text_printf(out, "%" PRId64, value.i);
    }
}

static void print_range(Printer *p, const Expr *begin, const Expr *end)
{
    print(p, begin, BIND_SELECT);
    text_printf(p->out, "..");
    print(p, end, BIND_SELECT);
}

static void print_loop(Printer *p, const Loop *loop)
{
    text_printf(p->out, "%s in ", loop->index->name);
    print_range(p, loop->begin, loop->end);
}

static void print_call(Printer *p, const char *name, const Expr *expr)
{
    text_printf(p->out, "%s(", name);
    list_each (arg, &expr->args) {
        text_printf(p->out, "%s", arg == expr->args.items ? "" : ", ");
        print(p, *arg, BIND_SELECT);
    }
    list_each (loop, &expr->loops) {
        text_printf(p->out, "%s", loop == expr->loops.items ? " for " : ", ");
        print_loop(p, loop);
    }
    text_printf(p->out, ")");
}

static void print_access(Printer *p, const Expr *access)
{
    text_printf(p->out, "%s", access->tensor->name);
    for (int i = 0; i < access->args.count; i++) {
        text_printf(p->out, "%s", i ? ", " : "[");
        print(p, access->args.items[i], BIND_SELECT);
        if (access->is_view && i == access->view_dimension) {
            text_printf(p->out, " .. ");
            print(p, access->args.items[i], BIND_SUM);
            text_printf(p->out, " + %d", access->type.lanes);
        }
    }
    text_printf(p->out, "%s", access->args.count ? "]" : "");
}

static bool is_truth(const Expr *expr, bool truth)
{
    return expr->kind == EXPR_CONSTANT && expr->type.scalar == SCALAR_BOOL &&
           expr->constant.i == truth;
}

static Precedence precedence_of(const Expr *expr)
{
    if (expr->kind == EXPR_OP)
        return op_precedence(expr->op);
    if (expr->kind != EXPR_SELECT)
        return BIND_POSTFIX;
    if (is_truth(expr->args.items[2], false))
        return BIND_BOTH;
    return is_truth(expr->args.items[1], true) ? BIND_EITHER : BIND_SELECT;
}

static void print_infix(Printer *p, const Expr *a, const char *spelling, const Expr *b,
                        Precedence own)
{
    print(p, a, own + precedence_is_comparison(own));
    text_printf(p->out, " %s ", spelling);
    print(p, b, own + 1);
}

static void print_operator(Printer *p, const Expr *expr, Precedence own)
{
    const Expr *const *args = expr->args.items;
    switch (own) {
    case BIND_SELECT:
        print_infix(p, args[0], "?", args[1], BIND_EITHER);
        text_printf(p->out, " : ");
        print(p, args[2], BIND_SELECT);
        break;
    case BIND_EITHER: print_infix(p, args[0], "||", args[2], own); break;
    case BIND_BOTH: print_infix(p, args[0], "&&", args[1], own); break;
    case BIND_PREFIX:
        text_printf(p->out, "%s", ops[expr->op].spelling);
        print(p, args[0], BIND_POSTFIX);
        break;
    case BIND_POSTFIX: print_call(p, ops[expr->op].spelling, expr); break;
    default: print_infix(p, args[0], ops[expr->op].spelling, args[1], own);
    }
}

static void print(Printer *p, const Expr *expr, Precedence context)
{
    if (p->nodes_left-- <= 0) {
        text_printf(p->out, "...");
        return;
    }
    Precedence own = precedence_of(expr);
    text_printf(p->out, "%s", own < context ? "(" : "");
    switch (expr->kind) {
    case EXPR_CONSTANT: print_constant(p->out, expr->constant, expr->type.scalar); break;
    case EXPR_VAR: text_printf(p->out, "%s", expr->var->name); break;
    case EXPR_ACCESS: print_access(p, expr); break;
    case EXPR_OP:
    case EXPR_SELECT: print_operator(p, expr, own); break;
    case EXPR_CAST:
    case EXPR_VECTOR: print_call(p, type_name(expr->type).text, expr); break;
    case EXPR_REDUCE: print_call(p, op_reduction_name(expr->op), expr); break;
    case EXPR_LANE:
        print(p, expr->args.items[0], BIND_POSTFIX);
        text_printf(p->out, "[");
        print(p, expr->args.items[1], BIND_SELECT);
        text_printf(p->out, "]");
        break;
    }
    text_printf(p->out, "%s", own < context ? ")" : "");
}

void expr_print(Text *out, const Expr *expr)
{
    print(&(Printer){out, MAX_EXPR_NODES}, expr, BIND_SELECT);
}

static void print_equation(Printer *p, const Stmt *equation)
{
    print(p, equation->target, BIND_SELECT);
    if (equation->target->tensor->role == TENSOR_RECURRENCE)
        text_printf(p->out, ": %s", type_name(equation->target->type).text);
    text_printf(p->out, " = ");
    print(p, equation->value, BIND_SELECT);
    if (equation->condition) {
        text_printf(p->out, " when ");
        print(p, equation->condition, BIND_SELECT);
    }
}

static void print_block(Printer *p, const Stmts *block, int indent)
{
    list_each (it, block) {
        const Stmt *stmt = *it;
        text_printf(p->out, "%*s", indent, "");
        switch (stmt->kind) {
        case STMT_FOR:
            text_printf(p->out, "for ");
            print_loop(p, &stmt->loop);
            text_printf(p->out, " {\n");
            print_block(p, &stmt->body, indent + 4);
            text_printf(p->out, "%*s}", indent, "");
            break;
        case STMT_LET:
            text_printf(p->out, "let %s: %s = ", stmt->var->name, type_name(stmt->var->type).text);
            print(p, stmt->var->value, BIND_SELECT);
            break;
        case STMT_EQUATION: print_equation(p, stmt); break;
        }
        text_printf(p->out, "\n");
    }
}

static void print_parameter(Printer *p, const Parameter *parameter)
{
    const Tensor *tensor = parameter->tensor;
    const Var *scalar = parameter->scalar;
    text_printf(p->out, "%s: %s", tensor ? tensor->name : scalar->name,
                type_name(tensor ? tensor->type : scalar->type).text);
    if (tensor) {
        text_printf(p->out, "[");
        for (int i = 0; i < tensor->rank; i++) {
            text_printf(p->out, "%s", i ? ", " : "");
            print(p, tensor->shape[i], BIND_SELECT);
        }
        text_printf(p->out, "]");
    }
    Range range = tensor ? tensor->range : scalar->range;
    if (range.begin) {
        text_printf(p->out, " in ");
        print_range(p, range.begin, range.end);
    }
}

static void print_parameters(Printer *p, const Kernel *kernel, bool are_outputs)
{
    const char *separator = "";
    list_each (parameter, &kernel->parameters) {
        if ((parameter->tensor && parameter->tensor->role == TENSOR_OUTPUT) != are_outputs)
            continue;
        text_printf(p->out, "%s", separator);
        print_parameter(p, parameter);
        separator = ", ";
    }
}

void parameter_print(Text *out, const Parameter *parameter)
{
    print_parameter(&(Printer){out, MAX_FILE_NODES}, parameter);
}

void kernel_print(Text *out, const Kernel *kernel)
{
    Printer p = {out, MAX_FILE_NODES};
    text_printf(out, "kernel %s(", kernel->name);
    print_parameters(&p, kernel, false);
    text_printf(out, ") -> (");
    print_parameters(&p, kernel, true);
    text_printf(out, ") {\n");
    list_each (requirement, &kernel->requirements) {
        text_printf(out, "    require ");
        print(&p, *requirement, BIND_SELECT);
        text_printf(out, "\n");
    }
    print_block(&p, &kernel->body, 4);
    text_printf(out, "}\n");
}
