// Schedules as they are written. Loops and tensors are still names here; src/schedule resolves
// them against a kernel. docs/schedules.md gives their meaning.

#pragma once

#include "base/diag.h"
#include "base/list.h"
#include "base/text.h"

typedef struct {
    const char *text;
    Loc loc;
} Name;

typedef LIST(Name) Names;

// A sum of multiples of loops, such as `a - 2 * b`.
typedef struct {
    int64_t factor;
    Name loop;
} LoopTerm;

typedef LIST(LoopTerm) LoopSum;
typedef LIST(LoopSum) LoopSums;

typedef enum { STAGE_DRAM, STAGE_SRAM, STAGE_REG, STAGE_FIFO } StageKind;

// stage = ("dram" | "sram" ["(" capacities ")"] | "reg") [".scope(" loop ")"] [".out(" loops ")"]
//       | "fifo(" depth ")"
typedef struct {
    StageKind kind;
    Loc loc;
    Name scope; // text is NULL if there is none
    Names out;
    int64_t depth;
    LIST(int64_t) capacities; // along each dimension, where hardware fixes them
} Stage;

typedef enum {
    DIRECTIVE_TILE,    // "tile" subject "by" factors "as" loops
    DIRECTIVE_ORDER,   // "order" loops
    DIRECTIVE_UNROLL,  // "unroll" loops
    DIRECTIVE_VECTOR,  // "vector" loops
    DIRECTIVE_BLOCKS,  // "blocks" loops
    DIRECTIVE_THREADS, // "threads" loops
    DIRECTIVE_SPACE,   // "space" sums ["time" sums]
    DIRECTIVE_READ,    // subject ">>" stage {">>" stage}
    DIRECTIVE_WRITE,   // stage {">>" stage} ">>" subject
} DirectiveKind;

typedef struct {
    DirectiveKind kind;
    Loc loc;
    Name nest;    // written inside `for TENSOR { }`: only for the nest that defines that tensor
    Name subject; // a loop, or a stream's tensor
    Names loops;
    LIST(int64_t) factors;
    LoopSums space, time;
    LIST(Stage) stages; // in the direction of flow
} Directive;

typedef LIST(Directive) Directives;

// schedule = "schedule" kernel ["on" target]
//            "{" {directive | "constant" sizes | "for" tensor "{" {directive} "}"} "}"
typedef struct {
    Loc loc;
    Name kernel;
    Name target; // text is NULL for a schedule that serves every target
    Directives directives;
    Names constants; // the sizes that are compiled in
} Schedule;

// Text that parses back to the same schedule.
void schedule_print(Text *out, const Schedule *schedule);
