// Canonical forms: what the proofs know of an expression's value.
//
// A form is an unbounded integer, a truth value, or some other value of which only its identity is
// known. Wrapping is explicit and lets are gone. Equal forms are one object, so `length[p]` is the
// same value wherever it is written. Every form is a total function of the indices, sizes and
// inputs: a read that is out of bounds has some value too.

#pragma once

#include "analysis/pool.h"
#include "base/map.h"
#include "lang/kernel.h"

typedef __int128 Wide;

typedef enum {
    FORM_CONSTANT, // `number`
    FORM_VAR,      // `subject` is the Var of a size, a scalar or an index
    FORM_ADD,
    FORM_SCALE,   // `number` times args[0]
    FORM_PRODUCT, // of two or more args, none of them constant
    FORM_DIV,
    FORM_MOD,
    FORM_MIN,
    FORM_MAX,
    FORM_SELECT,
    FORM_POWER,   // 2 to the power args[0], rounded down
    FORM_BIT_AND, // in two's complement
    FORM_WRAP,    // args[0], brought into the range of `type`
    FORM_RANK,    // a float's place in the order of doubles, from -RANK_INFINITY to RANK_NAN
    FORM_READ,    // `subject` is the Tensor
    FORM_OPAQUE,  // some function of args, which the rest of the head identifies
    FORM_LESS,
    FORM_EQUAL,
    FORM_NOT,
    FORM_AND,
    FORM_OR,
} FormKind;

#define RANK_INFINITY ((Wide)0x7FF << 52)
#define RANK_NAN (RANK_INFINITY + 1)

// Forms with equal heads and equal args have equal values. It has no padding: it is a key.
typedef struct {
    Wide number;
    const void *subject;
    Type type; // INDEX for an integer that no type bounds
    int64_t kind;
    int64_t arg_count;
} FormHead;

typedef struct Form Form;
typedef LIST(Form *) FormList;

struct Form {
    FormHead head;
    Form **args;
    int serial;         // args come earlier
    FormList indices;   // the loop indices that it depends on
    bool is_data;       // it cannot be computed from indices, sizes and scalars at once
    const Expr *origin; // the first expression found to have this value, if any
    // Kept here for formula.c.
    isl_pw_aff *value;
    isl_set *truth, *facts;
    isl_set *lemma; // for search.c: the latest thing proved of this symbol
};

typedef struct {
    Job *job;
    Pool *pool;
    Map by_shape, by_expr;
    int count;
    FormList stack;
    LIST(char) key;
} Forms;

Forms *forms_new(Pool *pool);

Form *form_of(Forms *forms, const Expr *expr);
Form *form_of_var(Forms *forms, const Var *var);
Form *form_new_index(Forms *forms, const char *name);

Form *form_number(Forms *forms, Wide number);
Form *form_truth(Forms *forms, bool truth);
// Any kind that its args alone describe. A unary one takes NULL for `b`.
Form *form_make(Forms *forms, FormKind kind, Form *a, Form *b);
Form *form_intern(Forms *forms, FormHead head, Form *const *args);
Form *form_select(Forms *forms, Form *condition, Form *then, Form *otherwise);
Form *form_add(Forms *forms, Form *a, Form *b);
Form *form_subtract(Forms *forms, Form *a, Form *b);
Form *form_multiply(Forms *forms, Form *a, Form *b);
Form *form_power(Forms *forms, Form *exponent);
Form *form_not(Forms *forms, Form *a);
Form *form_and(Forms *forms, Form *a, Form *b);
Form *form_or(Forms *forms, Form *a, Form *b);
Form *form_implies(Forms *forms, Form *a, Form *b);
Form *form_less(Forms *forms, Form *a, Form *b);
Form *form_at_most(Forms *forms, Form *a, Form *b);
Form *form_equal(Forms *forms, Form *a, Form *b);
Form *form_within(Forms *forms, Form *begin, Form *x, Form *end); // begin <= x < end
Form *form_in_shape(Forms *forms, const Tensor *tensor, Form *const *subscripts);

// The product of a FORM_PRODUCT's args but one `factor`, or NULL if that is not among them.
Form *form_cofactor(Forms *forms, const Form *whole, const Form *factor);

// Replaces the indices that `images` maps to forms, and adds each form that it rebuilds.
Form *form_substitute(Forms *forms, Form *form, Map *images);

// Calls `finish` on each form under `root` that is not `is_done`, args first. A chain of lets can
// be far deeper than the stack, so this does not recurse.
void form_visit(Forms *forms, Form *root, bool (*is_done)(Form *form, void *data),
                void (*finish)(Form *form, void *data), void *data);

bool form_list_has(const FormList *list, const Form *form);

// The values of an integer type are begin <= x < end.
Wide scalar_begin(Scalar scalar);
Wide scalar_end(Scalar scalar);

static inline bool form_is(const Form *form, FormKind kind)
{
    return form->head.kind == kind;
}

static inline bool form_is_bool(const Form *form)
{
    return type_equal(form->head.type, TYPE(BOOL));
}

static inline bool form_is_integer(const Form *form)
{
    return form->head.type.lanes == 1 && scalar_is_integer(form->head.type.scalar);
}

// Of a symbol, whose divisor is never a constant.
static inline bool form_is_nonlinear(const Form *symbol)
{
    return form_is(symbol, FORM_PRODUCT) || form_is(symbol, FORM_DIV) || form_is(symbol, FORM_MOD);
}

static inline bool form_same_head(const Form *a, const Form *b)
{
    return memcmp(&a->head, &b->head, sizeof a->head) == 0;
}
