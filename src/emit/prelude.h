// The definitions that go ahead of the kernels. Each is written once, when it is first asked for.
//
// The scalar types always exist under the language's names (i8 to u64, f32, f64), with f16 and bf16
// as their 16 bits, bool as a u8 and index as an i64.

#pragma once

#include "base/map.h"
#include "emit/dialect.h"

typedef struct {
    Job *job;
    const Dialect *dialect;
    Text text;
    Map defined; // names
} Prelude;

Prelude prelude_new(const IrFunc *func);

bool prelude_has(const Prelude *prelude, const char *name);
// Counts `name` as defined, and returns it.
const char *prelude_note(Prelude *prelude, const char *name);

// Adds `text` as it stands, unless `name` is already defined. Returns `name`.
const char *prelude_add(Prelude *prelude, const char *name, const char *text);

// The same for a function, which is always inlined. `body` is its lines, without the braces around
// them or their indentation.
const char *prelude_function(Prelude *prelude, const char *name, const char *result,
                             const char *parameters, const char *body);

// Each of these defines something, and returns its name.
const char *prelude_type(Prelude *prelude, Type type);
const char *prelude_tile_map_type(Prelude *prelude);
// A scalar type through which memory of any other may be read and written.
const char *prelude_aliasing_type(Prelude *prelude, Scalar scalar);
// The dialect's routine of this name for `scalar`, or else the common one. NULL if there is none.
const char *prelude_routine(Prelude *prelude, const char *name, Scalar scalar);
// MIN, MAX or ABS of GNU vectors.
const char *prelude_vector_function(Prelude *prelude, Op op, Type type);
// INTRINSIC_PAIR_PRODUCTS, of GNU vectors.
const char *prelude_pair_products(Prelude *prelude, Type type);
// INTRINSIC_LOAD_FIRST, STORE_FIRST or PICK_FIRST, of GNU vectors.
const char *prelude_first_lanes(Prelude *prelude, Intrinsic intrinsic, Type type);
const char *prelude_bitcast(Prelude *prelude, Type from, Type to);
const char *prelude_shuffle(Prelude *prelude, Type type);

// Where vectors are structs, narrow lanes are packed into words: the type of one member.
Scalar prelude_vector_word(Type type);
