// What the printing of statements and of expressions share.

#pragma once

#include "emit/prelude.h"
#include "ir/wiring.h"

// What the printer notes about each value of the launch that it is in.
typedef struct {
    const char *name;    // once it is declared
    const IrValue *user; // the last
    int use_count;
    int effects_before; // how many statements ahead of it in its block may write memory
    int inlined_size;   // above 0 if it is written out where it is used
    bool reads_memory;  // it, or something written out inside it
    // Prints it, as a statement, if the usual way does not serve.
    PrintFunction *print;
} Notes;

struct Printer {
    Job *job;
    const IrFunc *func;
    const Dialect *dialect;
    Prelude prelude;
    Text out;
    int indent;
    int64_t shared_bytes;    // laid out so far in this launch
    Notes *notes;            // by id
    Map names;               // those taken in this launch, to how many have asked for each
    const char *loop_pragma; // goes ahead of each loop in this launch, or is NULL
    void *context;           // for the functions in `notes`
    const HostSyntax *host;  // while it prints host code
    const char *guard;       // a CUDA kernel has its body only `#if` this holds; or NULL
    Wiring wiring;           // of this launch, if it is spatial
};

// A launch, as a function.
struct Entry {
    const IrValue *launch;
    const char *symbol;
    IrValues arguments;
    bool is_watched;
};

typedef enum { BINDS_LOOSELY, BINDS_AS_SUM, BINDS_AS_PRODUCT, BINDS_TIGHTLY } Tightness;

typedef struct {
    const char *text;
    Tightness binding;
} Code;

// The type that a value is declared with; for a buffer, that of its elements.
const char *print_type(Printer *p, const IrValue *value);

// What goes before the type of a buffer's elements: its address space, and `const` if it has that.
const char *print_qualifiers(Printer *p, const IrValue *buffer);

// An index whose bounds allow it may be computed in 32 bits. Any other has 64 wherever it appears.
bool print_is_narrow(const Printer *p, IrBounds bounds);

// The computation itself.
Code print_definition(Printer *p, const IrValue *value);
// Its name if it has one. A buffer is a pointer.
Code print_use(Printer *p, const IrValue *value);
const char *print_operand(Printer *p, const IrValue *value, Tightness at_least);

// The memory that a load, a store or an atomic touches.
const char *print_element(Printer *p, const IrValue *access);
const char *print_arguments(Printer *p, const IrValue *call);
const char *print_routine(Printer *p, const char *name, Scalar scalar);

// Whether a buffer is declared as a plain variable.
bool print_is_variable(const IrValue *buffer);
// Whether a value is an f32 rounded to 16 bits.
bool print_is_rounding(const IrValue *value);

void print_line(Printer *p, const char *format, ...) PRINTF_LIKE(2);
const char *print_new_name(Printer *p, const IrValue *value);
void print_alloc(Printer *p, const IrValue *alloc);
void print_view(Printer *p, const IrValue *view);
void print_block(Printer *p, const IrBlock *block);
// The first block of an IR_APART branch, as a call.
void print_apart(Printer *p, const IrValue *branch);
const char *print_argument_type(Printer *p, const IrValue *argument);

Entry print_entry_of(const Printer *p, const IrValue *launch);
void print_note_uses(Printer *p, const IrValue *user);

// A printer may take several functions for one target and math mode. Its source is the prelude's
// text and then `out`.
Printer printer_new(const IrFunc *func);
// Makes `func` the printer's function, and prints its launches. A spatial target's are shared: the
// board has those with stages, and a function that emit_host_part gives has the others.
void print_launches(Printer *p, const IrFunc *func);

// The host code of the printer's function.
void print_host(Printer *p, const HostSyntax *syntax);
void print_leave_if(Printer *p, const char *condition, const char *status, const char *why);

// An entry's parameters from the opening bracket on, and the brace that opens its body. `last` is
// the text of those that follow the launch's own, or NULL.
void print_parameters(Printer *p, const Entry *entry, const char *last);

// In a spatial stage: a send or a receive, and what goes ahead of a loop.
void print_transfer(Printer *p, const IrValue *transfer);
void print_spatial_pragmas(Printer *p, const IrValue *loop);
