// Index arithmetic on a position whose digits are partly unknown. Shifts, masks, quotients and
// remainders by powers of the radix only move digits about, so their results stay linear in them.

#pragma once

#include "lang/expr.h"

enum { MAX_DIGITS = 28 };

// constant + sum(factors[i] * digit i), where each digit is in 0..radix.
typedef struct {
    int64_t constant;
    int64_t factors[MAX_DIGITS];
} DigitSum;

enum { MAX_DIGIT_VARS = 4 };

typedef struct {
    int radix;
    const Var *vars[MAX_DIGIT_VARS];
    DigitSum sums[MAX_DIGIT_VARS];
} DigitScope;

int64_t digit_weight(int radix, int place);
// The place whose weight is `number`, or -1.
int digit_place(int radix, int64_t number);

// A position of `count` digits. Those in the mask `known` are as `value` has them.
DigitScope digits_of_position(const Var *position, int radix, int count, uint32_t known,
                              int64_t value);

// False if the expression is not an integer or a condition that is linear in the digits.
bool digits_evaluate(const DigitScope *scope, const Expr *expr, DigitSum *sum);

// Replaces what does not depend on the unknown digits by its value.
const Expr *digits_fold(Job *job, const DigitScope *scope, const Expr *expr);

// The mask of the digits on which an expression may depend.
uint32_t digits_used(const DigitScope *scope, const Expr *expr);
