// A term is a checked expression whose type may still be open.
//
// Types flow up from the operands that have one. `c ? 1 : 0` has none, so it stays a loose term,
// which keeps its structure until something around it settles it into an Expr of some type. One
// loose term may be settled several times, in several types.

#pragma once

#include "lang/checker.h"

typedef enum {
    TERM_TYPED,  // nothing but `expr`
    TERM_NUMBER, // `number`
    TERM_OP,     // `op`(args)
    TERM_SELECT, // args[0] ? args[1] : args[2]
    TERM_REDUCE, // `op` over args[0], for `loops`
    TERM_LET,    // names `let`, whose value is args[0]
    TERM_GUESS,  // stands for what is read from `recurrence`, if any, until that has a type
} TermKind;

// A let becomes one Var for each type that it is used in.
typedef struct {
    Name name;
    Vars vars;
} Let;

struct Term {
    TermKind kind;
    Op op;
    Loc loc;
    const Expr *expr; // NULL while the term is loose
    Type type;        // a loose term's is what it takes if nothing decides: index or f64
    Term *args[MAX_OPERANDS];
    union {
        Literal number;
        Loops loops;
        Let *let;
        Recurrence *recurrence;
    };
    Exprs settled; // what it has become so far, so that a shared term stays shared
    int depth;
    bool is_guess;     // loose because of a TERM_GUESS
    bool is_count;     // integer arithmetic on scalars and ranged inputs, fit to serve as an index
    bool has_quotient; // divides integers, so that a float would be another number
};

static inline bool term_is_loose(const Term *term)
{
    return !term->expr;
}

// term.c: making terms

// Copies `term`, and works out what follows from its args.
Term *term_new(Checker *c, const Term *term);
Term *term_typed(Checker *c, const Expr *expr, Loc loc);
Term *term_number(Checker *c, Literal number, Loc loc);
Term *term_truth(Checker *c, bool truth, Loc loc);
Term *term_guess(Checker *c, Recurrence *recurrence, Loc loc);

// Stands for some value of that type while types are guessed.
Term *term_placeholder(Checker *c, Type type, Loc loc);

// A named term, as it appears at a use of the name.
Term *term_at(Checker *c, Term *term, Loc loc);

Term *term_op(Checker *c, Op op, Term *const *args, Loc loc);
Term *term_select(Checker *c, Term *condition, Term *then, Term *otherwise, Loc loc);
Term *term_reduce(Checker *c, Op op, Term *body, Loops loops, Loc loc);
Term *term_let(Checker *c, Let *let, Term *value);

// settle.c: from terms to expressions

// By the conversions that need not be written; a scalar fills a vector.
const Expr *term_as(Checker *c, Term *term, Type type);

// By a conversion that is written, lane by lane.
const Expr *term_convert(Checker *c, Term *term, Scalar to);

// In its own type.
const Expr *term_settle(Checker *c, Term *term);

// The operation, choice, reduction or let itself, with its operands in that scalar type.
const Expr *term_build(Checker *c, Term *term, Scalar scalar);
