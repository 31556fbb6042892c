// A typed kernel: what the front end produces and every later phase reads.
//
// Constants are folded, functions are inlined, names are resolved and every conversion is
// explicit. Nothing here changes once it is built: a rewrite makes new nodes and shares the rest,
// so an Expr may have several parents. Vars and Tensors are compared by address.

#pragma once

#include "base/diag.h"
#include "base/list.h"
#include "base/value.h"

enum { MAX_RANK = 12 };

typedef struct Expr Expr;
typedef struct Stmt Stmt;
typedef LIST(const Expr *) Exprs;
typedef LIST(const Stmt *) Stmts;

typedef enum {
    VAR_SIZE,   // read from an input's shape; an index, at least 0
    VAR_SCALAR, // a scalar argument. Where one serves as a size, a cast makes it an index
    VAR_INDEX,  // a loop's or a reduction's
    VAR_LET,
} VarKind;

// The values that an input may hold: begin <= x < end. Both are NULL if it declares none.
typedef struct {
    const Expr *begin, *end;
} Range;

typedef struct {
    VarKind kind;
    const char *name;
    Loc loc;
    Type type;
    const Expr *value; // VAR_LET
    Range range;       // VAR_SCALAR
} Var;

typedef LIST(const Var *) Vars;

typedef enum { TENSOR_INPUT, TENSOR_OUTPUT, TENSOR_RECURRENCE } TensorRole;

typedef struct Tensor {
    TensorRole role;
    const char *name;
    Loc loc;
    Type type; // of an element. Only a recurrence variable's may be a vector
    int rank;
    const Expr *shape[MAX_RANK]; // of sizes and scalars alone; a recurrence variable has none
    Range range;
    const struct Tensor *home; // if it is only another name for that one's memory
} Tensor;

typedef LIST(const Tensor *) Tensors;

// begin <= index < end
typedef struct {
    const Var *index;
    const Expr *begin, *end;
} Loop;

typedef enum {
    EXPR_CONSTANT, // `constant`; always a scalar
    EXPR_VAR,      // `var`
    EXPR_ACCESS,   // `tensor`[args]. With `view`, type.lanes elements along that dimension
    EXPR_OP,       // `op`(args), all of them evaluated
    EXPR_SELECT,   // args[0] ? args[1] : args[2], evaluating one side; also && and ||. With a
                   // vector condition, both sides are evaluated and chosen lane by lane
    EXPR_CAST,     // args[0] converted to `type`, lane by lane
    EXPR_VECTOR,   // one scalar in args for each lane
    EXPR_LANE,     // lane args[1] of args[0]
    EXPR_REDUCE,   // `op` over args[0], from the identity, in the order of `loops`
} ExprKind;

typedef LIST(Loop) Loops;

struct Expr {
    ExprKind kind;
    Type type;
    Loc loc;
    Exprs args;
    Op op;
    Value constant;
    const Var *var;
    const Tensor *tensor;
    bool is_view;
    int view_dimension;
    Loops loops; // outermost first
};

typedef enum {
    STMT_FOR,      // `loop` { `body` }; `for a, b` is two of these
    STMT_LET,      // `var`, evaluated here
    STMT_EQUATION, // `target` = `value` when `condition`
} StmtKind;

struct Stmt {
    StmtKind kind;
    Loc loc;
    Loop loop;
    Stmts body;
    const Var *var;
    const Expr *target; // an EXPR_ACCESS
    const Expr *value;
    const Expr *condition; // NULL if there is none
};

// An input or an output: one of the two is set.
typedef struct {
    const Tensor *tensor;
    const Var *scalar;
} Parameter;

// A size that is no input's whole dimension, as N is not in `f32[2 * N + K]`. That dimension's
// extent is linear in it, and the two values given name only sizes that are known before it.
typedef struct {
    const Var *size;
    const Tensor *input;
    int dimension;
    const Expr *at_zero, *at_one; // the extent, were the size 0 or 1
} SolvedSize;

typedef struct {
    const char *name;
    Loc loc;
    LIST(Parameter) parameters;    // as declared: the inputs, then the outputs
    Vars sizes;                    // in order of appearance
    LIST(SolvedSize) solved_sizes; // in the order of solving
    Tensors recurrences;
    Exprs requirements; // of sizes and scalars alone
    Stmts body;
} Kernel;
