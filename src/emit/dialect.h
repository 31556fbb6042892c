// How each language of the C family spells things. What a device can do is in its Target.

#pragma once

#include "ir/ir.h"

// A small function for the prelude. In its text, $T is the type that it is made for, $U the
// unsigned type to compute that in, $BITS its width, $MIN and $MAX its ends, and $F the suffix of
// its functions in math.h.
typedef struct {
    const char *name;
    unsigned scalars; // a FOR() of each type that it serves; FOR(VOID) if it has no type
    const char *result, *parameters, *body;
} Routine;

#define FOR(id) (1U << SCALAR_##id)
#define FOR_SIGNED (FOR(I8) | FOR(I16) | FOR(I32) | FOR(I64))
#define FOR_UNSIGNED (FOR(U8) | FOR(U16) | FOR(U32) | FOR(U64))
#define FOR_INTEGERS (FOR_SIGNED | FOR_UNSIGNED)
#define FOR_FLOATS (FOR(F32) | FOR(F64))

typedef struct {
    const char *heading;         // what every source starts with
    const char *inline_function; // the qualifiers of a prelude's function
    const char *unroll;          // a pragma that a count follows
    bool unroll_needs_count;     // rather than meaning "fully" without one
    bool has_grid;               // the device runs the blocks; otherwise an entry point loops
    bool has_vector_extension;   // GNU vectors; otherwise vectors are structs
    bool prefers_32_bits;        // a 64-bit integer takes two registers
    const Routine *routines;     // each list ends with a NULL name
} Dialect;

extern const Dialect dialect_c, dialect_cuda;
extern const Routine common_routines[];
