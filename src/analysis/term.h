// Terms: what the proofs know of an expression's value.
//
// A term is an unbounded integer, a truth value, or some other value of which only its identity is
// known. Wrapping is explicit and lets are gone. Equal terms are one object, so `length[p]` is the
// same value wherever it is written. Every term is a total function of the indices, sizes and
// inputs: a read that is out of bounds has some value too.

#pragma once

#include "analysis/pool.h"
#include "base/map.h"
#include "lang/kernel.h"

typedef __int128 Wide;

typedef enum {
    TERM_CONSTANT, // `number`
    TERM_VAR,      // `subject` is the Var of a size, a scalar or an index
    TERM_ADD,
    TERM_SCALE,   // `number` times args[0]
    TERM_PRODUCT, // of two or more args, none of them constant
    TERM_DIV,
    TERM_MOD,
    TERM_MIN,
    TERM_MAX,
    TERM_SELECT,
    TERM_POWER,   // 2 to the power max(args[0], 0)
    TERM_BIT_AND, // in two's complement
    TERM_WRAP,    // args[0], brought into the range of `type`
    TERM_RANK,    // a float's place in the order of doubles, from -RANK_INFINITY to RANK_NAN
    TERM_READ,    // `subject` is the Tensor
    TERM_OPAQUE,  // some function of args, which the rest of the head identifies
    TERM_LESS,
    TERM_EQUAL,
    TERM_NOT,
    TERM_AND,
    TERM_OR,
} TermKind;

#define RANK_INFINITY ((Wide)0x7FF << 52)
#define RANK_NAN (RANK_INFINITY + 1)

// Terms with equal heads and equal args have equal values. It has no padding: it is a key.
typedef struct {
    Wide number;
    const void *subject;
    Type type; // INDEX for an integer that no type bounds
    int64_t kind;
    int64_t arg_count;
} TermHead;

typedef struct Term Term;
typedef LIST(Term *) TermList;

struct Term {
    TermHead head;
    Term **args;
    int serial;         // args come earlier
    TermList indices;   // the loop indices that it depends on
    bool is_data;       // it cannot be computed from indices, sizes and scalars at once
    const Expr *origin; // the first expression found to have this value, if any
    // Kept here for formula.c.
    isl_pw_aff *value;
    isl_set *truth, *facts;
};

typedef struct {
    Job *job;
    Pool *pool;
    Map by_shape, by_expr;
    int count;
    TermList stack;
    LIST(char) key;
} Terms;

Terms *terms_new(Pool *pool);

Term *term_of(Terms *terms, const Expr *expr);
Term *term_of_var(Terms *terms, const Var *var);
Term *term_new_index(Terms *terms, const char *name);

Term *term_number(Terms *terms, Wide number);
Term *term_truth(Terms *terms, bool truth);
// Any kind that its args alone describe. A unary one takes NULL for `b`.
Term *term_make(Terms *terms, TermKind kind, Term *a, Term *b);
Term *term_intern(Terms *terms, TermHead head, Term *const *args);
Term *term_select(Terms *terms, Term *condition, Term *then, Term *otherwise);
Term *term_add(Terms *terms, Term *a, Term *b);
Term *term_subtract(Terms *terms, Term *a, Term *b);
Term *term_multiply(Terms *terms, Term *a, Term *b);
Term *term_not(Terms *terms, Term *a);
Term *term_and(Terms *terms, Term *a, Term *b);
Term *term_or(Terms *terms, Term *a, Term *b);
Term *term_implies(Terms *terms, Term *a, Term *b);
Term *term_less(Terms *terms, Term *a, Term *b);
Term *term_at_most(Terms *terms, Term *a, Term *b);
Term *term_equal(Terms *terms, Term *a, Term *b);
Term *term_within(Terms *terms, Term *begin, Term *x, Term *end); // begin <= x < end
Term *term_in_shape(Terms *terms, const Tensor *tensor, Term *const *subscripts);

// The product of a TERM_PRODUCT's args but one `factor`, or NULL if that is not among them.
Term *term_cofactor(Terms *terms, const Term *product, const Term *factor);

// Replaces the indices that `images` maps to terms, and adds each term that it rebuilds.
Term *term_substitute(Terms *terms, Term *term, Map *images);

// Calls `finish` on each term under `root` that is not `is_done`, args first. A chain of lets can
// be far deeper than the stack, so this does not recurse.
void term_visit(Terms *terms, Term *root, bool (*is_done)(Term *term, void *data),
                void (*finish)(Term *term, void *data), void *data);

bool term_list_has(const TermList *list, const Term *term);

// The values of an integer type are begin <= x < end.
Wide scalar_begin(Scalar scalar);
Wide scalar_end(Scalar scalar);

static inline bool term_is(const Term *term, TermKind kind)
{
    return term->head.kind == kind;
}

static inline bool term_is_bool(const Term *term)
{
    return type_equal(term->head.type, TYPE(BOOL));
}

static inline bool term_is_integer(const Term *term)
{
    return term->head.type.lanes == 1 && scalar_is_integer(term->head.type.scalar);
}

static inline bool term_same_head(const Term *a, const Term *b)
{
    return memcmp(&a->head, &b->head, sizeof a->head) == 0;
}
