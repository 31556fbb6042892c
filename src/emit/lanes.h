// Prints a launch so that each warp is one thread of SIMD code, in ESIMD's terms.
//
// What is uniform is a scalar, and so is a ramp, as lane 0 has it: the usual printer takes those.
// What varies is a simd<T, N>. For a vector, that holds every lane's first element, then every
// lane's second. Where lanes diverge, a mask says which of them run.

#pragma once

#include "emit/printer.h"
#include "ir/spread.h"

typedef struct {
    Printer *p;
    Spread *spreads;
    int width;
    const char *mask; // the name of the one in force; NULL if all lanes run
    int mask_count;
} Lanes;

static inline bool lanes_vary(const Lanes *l, const IrValue *value)
{
    return l->spreads[value->id].kind == SPREAD_VARYING;
}

// The body of an entry point.
void lanes_print(Printer *p, const IrValue *launch);

// The vector that holds a value or an element of a private buffer. A bool's is a mask.
const char *lanes_type(const Lanes *l, const IrValue *value);
// Any value as such a vector, or as one of another scalar type, by the name of that.
const char *lanes_use(const Lanes *l, const IrValue *value);
const char *lanes_use_as(const Lanes *l, const IrValue *value, const char *scalar);
// Whether x `op` y, for two integers or any two values of one type.
const char *lanes_compare(const Lanes *l, const IrValue *x, Op op, const IrValue *y);

// Whether the target has only a vector form of an operation.
bool lanes_need_vector(const IrValue *value);
// The computation of a value that touches no memory.
const char *lanes_define(const Lanes *l, const IrValue *value);

// Both define sx_NAME from esimd_library.hpp, and return that. Only the first may find none, and
// returns NULL then.
const char *esimd_function(Prelude *prelude, const char *name);
const char *esimd_part(Prelude *prelude, const char *name);
