// The checker turns syntax into typed kernels. This is its state, its scopes and its ways to fail.

#pragma once

#include "lang/expr.h"
#include "lang/syntax.h"

typedef struct Term Term;
typedef struct Scope Scope;

// What the equations and uses of a recurrence variable have shown of its type; see infer.c.
typedef struct {
    Tensor *tensor;   // its scalar type is void until it is known
    bool is_declared; // an equation states the type
    bool holds_float; // an equation gives it an untyped float
    bool holds_index; // an equation gives it an index
    Scalar wanted;    // by the first use that has a type; void if there is none
} Recurrence;

// A name can be a value and a function or type at once, since its place shows which is meant.
typedef enum {
    SYMBOL_VALUE = 1 << 0,
    SYMBOL_TENSOR = 1 << 1,
    SYMBOL_TYPE = 1 << 2,
    SYMBOL_FN = 1 << 3,
    SYMBOL_DATA = SYMBOL_VALUE | SYMBOL_TENSOR,
    SYMBOL_CALLABLE = SYMBOL_TYPE | SYMBOL_FN,
} SymbolKind;

// The symbols declared so far in a scope and in those around it. A function keeps the view from
// its declaration, so it captures what was visible there.
typedef struct {
    Scope *scope;
    int symbol_count;
} ScopeView;

typedef struct {
    SymbolKind kind;
    Name name;
    int position; // in its scope
    Term *value;  // NULL for a constant that is not computed yet
    const Tensor *tensor;
    Recurrence *recurrence; // NULL for an input or an output
    Type type;              // void for an alias that is not resolved yet
    const Item *item;       // the declaration of a constant, an alias or a function
    ScopeView home;         // where that declaration stands
    bool is_active;         // being computed, so that meeting it again is a cycle
} Symbol;

// A call that is being inlined.
typedef struct Inlining {
    const struct Inlining *outer;
    const Item *fn;
    const Node *call;
} Inlining;

typedef struct {
    Job *job;
    ScopeView view;
    const Inlining *inlining; // the innermost
    bool is_requirement;      // inside `require`

    // While the types of recurrence variables are inferred.
    bool is_guessing;
    bool has_learned;    // this round changed a type
    bool has_misguessed; // the job is unwinding from a mismatch that may be the guess's fault

    // For the limits.
    int nesting;        // of the checker's own recursion
    int loop_depth;     // of the statement being checked
    int operand_depth;  // of the deepest operand of the node being checked
    int statement_work; // nodes checked for this statement
    int file_work, file_nodes;
    int warning_count;
    Map let_depths;
} Checker;

// All three abandon the job. `help` may be NULL. A mismatch is an error that depends on types, and
// so is not reported while they are guessed.
_Noreturn void check_fail(Checker *c, Loc loc, const char *name, const char *help,
                          const char *format, ...) PRINTF_LIKE(5);
_Noreturn void check_mismatch(Checker *c, Loc loc, const char *name, const char *help,
                              const char *format, ...) PRINTF_LIKE(5);
_Noreturn void check_duplicate(Checker *c, Name name, Loc first);

// Whether one more warning should be given.
bool check_may_warn(Checker *c);

// scope.c

// Returns the view to go back to.
ScopeView scope_enter(Checker *c, ScopeView outer);
Symbol *scope_declare(Checker *c, Name name, Symbol symbol);
Symbol *scope_find(const Checker *c, const char *name, SymbolKind kinds);
_Noreturn void scope_fail_unknown(Checker *c, Name name, SymbolKind kinds);

// The value of a name, and the type that one stands for. Both compute a declaration on first use.
Term *scope_value(Checker *c, Name name);
Type scope_type(Checker *c, Name name);
bool scope_has_type(const Checker *c, const char *name);

// limit.c

// Whatever is checked apart counts as a statement: also a constant, or a parameter's shape.
void limit_begin_statement(Checker *c, Loc loc);
void limit_work(Checker *c, Loc loc);
void limit_depth(Checker *c, Loc loc, int depth);

// Bracket each step of the checker's recursion.
void limit_enter(Checker *c, Loc loc);
void limit_leave(Checker *c);

// Refuses a finished expression that later phases could not take. `let` is the Var that it is the
// value of, or NULL.
void limit_expr(Checker *c, const Expr *expr, Loc loc, const Var *let);

// check_expr.c, check_call.c and check_access.c

Term *check_expr(Checker *c, const Node *node);
Term *check_call(Checker *c, const Node *call);
Term *check_subscript(Checker *c, const Node *node);
Term *check_swizzle(Checker *c, const Node *node, bool is_piece);
Term *check_tensor_read(Checker *c, const Symbol *symbol, const Node *node);

// The term in the type that is stated for it, if one is.
Term *check_annotated(Checker *c, Term *term, Name type);

// `node` is a tensor's name, with or without subscripts.
const Expr *check_access(Checker *c, const Tensor *tensor, const Node *node);
const Expr *check_lane(Checker *c, const Expr *vector, const Expr *lane, Loc loc);
const Expr *check_index(Checker *c, const Node *node);
const Expr *check_condition(Checker *c, const Node *node);
Range check_range(Checker *c, const Node *range);

// Declares the loop's index in the current scope.
Loop check_loop(Checker *c, const LoopSyntax *syntax);

// check_body.c, check_kernel.c, solve_sizes.c and infer.c

// Declares the body's lets in the current scope, and adds its requirements to the kernel.
Stmts check_body(Checker *c, Kernel *kernel, const Items *body);
const Kernel *check_kernel(Checker *c, const Item *item);

// A type that a parameter or a recurrence variable can have.
Type check_stored_type(Checker *c, Name name);

// `expr` without lets, if it depends on sizes and scalars alone. `what` names it in the error.
const Expr *check_uniform(Checker *c, const Expr *expr, Loc loc, const char *what);

// Fills in the kernel's solved_sizes, once its inputs have their shapes.
void solve_sizes(Checker *c, Kernel *kernel);

// Declares the variables that the body's equations define, and finds their types.
void infer_recurrences(Checker *c, Kernel *kernel, const Items *body);
void infer_from_equation(Checker *c, Recurrence *recurrence, const Expr *target, const Term *value);
void infer_from_use(Recurrence *recurrence, Scalar wanted);
