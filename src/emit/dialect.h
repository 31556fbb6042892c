// How each language of the C family spells things. What a device can do is in its Target.

#pragma once

#include "ir/ir.h"

// A small function for the prelude. In its text, $T is the type that it is made for, $U the
// unsigned type to compute that in, $BITS its width, $MIN and $MAX its ends, and $F the suffix of
// its functions in math.h. One without a result is the built-in function that its body names.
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

typedef enum { VECTORS_AS_STRUCTS, VECTORS_GNU, VECTORS_OPENCL } VectorStyle;

typedef struct Printer Printer;
typedef struct Entry Entry;

typedef void PrintFunction(Printer *p, const IrValue *value);

// How printed host code reaches a device.
typedef struct {
    // The function up to its first instruction. It names the parameters, which come as the kernel
    // declares them, and then its sizes.
    void (*print_opening)(Printer *p, const IrValues *parameters);
    // Any buffer but a parameter, a launch, an IR_SPAN, an IR_GIVE_BACK or an IR_CHECK_FAULTS.
    PrintFunction *print_statement;
    // Expressions: the device's processors, and what to return. `why` may be NULL.
    const char *(*processors)(Printer *p);
    const char *(*leave)(Printer *p, const char *status, const char *why);
} HostSyntax;

typedef struct {
    const char *heading;                 // what every source starts with
    const char *strict_heading;          // follows it where nothing may be fused, or is NULL
    const char *inline_function;         // the qualifiers of a prelude's function
    const char *unroll;                  // a pragma that a count follows
    const char *long_type, *long_suffix; // of 64-bit integers and their literals
    const char *single_suffix;           // of math.h's functions on f32
    const char *spaces[SPACE_COUNT];     // what qualifies memory in each, or NULL
    VectorStyle vectors;
    const char *in_simd;       // defines SX_IN_SIMD, which goes before such a loop; or NULL
    const char *grouped_loads; // makes them safe, and defines SX_GUARDED_GROUPS; or NULL
    const char *watch;         // defines sx_watch; NULL if a launch takes the fault word's address
    bool unroll_needs_count;   // rather than meaning "fully" without one
    bool has_grid;             // the device runs the blocks; otherwise an entry point loops
    bool prefers_32_bits;      // a 64-bit integer takes two registers
    bool has_namespaces;
    const Routine *routines; // each list ends with a NULL name
    void (*print_entry)(Printer *p, const Entry *entry);
    const HostSyntax *host; // of a standalone source
} Dialect;

extern const Dialect dialect_c, dialect_cuda, dialect_opencl, dialect_esimd, dialect_fpga;
extern const Routine common_routines[];

void print_block_loop(Printer *p, const Entry *entry);
void print_cuda_kernel(Printer *p, const Entry *entry);
void print_opencl_kernel(Printer *p, const Entry *entry);
void print_spatial_kernels(Printer *p, const Entry *entry);
