// How the memory-bound mappings spread their loops over a machine, and the directives that say so.

#pragma once

#include "analysis/tap.h"
#include "base/power.h"
#include "lang/directive.h"
#include "schedule/setting.h"

enum {
    MAX_SIMD_LANES = 4096,    // of a CPU's `vector` loop
    PREFETCH_BYTES = 4 << 20, // ahead of a GPU's running blocks. From 10 MiB, they are lost again
};

// The levels of a tile, from the outside in.
typedef enum {
    LEVEL_BLOCKS, // blocks that take turns at the tiles of a reduction
    LEVEL_SERIAL, // an ordinary loop
    LEVEL_UNROLL, // pieces that a thread has in flight at once
    LEVEL_THREADS,
    LEVEL_RUN, // neighbours that one thread takes in turn
    LEVEL_VECTOR,
    LEVEL_COUNT
} Level;

#define LEVEL(name) (1u << LEVEL_##name)

typedef struct {
    Loop loop;
    // Outer loops that continue this one in the memory of every tensor. They stay at 0, and `loop`
    // runs on through them.
    Vars fused;
    int64_t size;     // its trips at this call, or a guess
    const char *name; // NULL for a loop of one trip that only fills a place
    bool is_over_blocks;
    unsigned levels; // a bit for each that it may have
    int by[LEVEL_COUNT];
    const char *level_names[LEVEL_COUNT]; // the user's
} Spread;

typedef LIST(Spread) Spreads;

// What is taken from a call to choose a design.
typedef struct {
    Job *job;
    const Setting *setting;
    Exprs exprs; // all that the nest evaluates, its taps and targets included
    Loops nest;
    Map *names; // those that the part's schedule has used
} Context;

Spread spread_new(const Context *c, const Loop *loop);
Spread spread_of_one(Job *job);

// Of the loops of the context's nest, from `first` on, at this call or as a guess.
double spread_count_iterations(const Context *c, int first);

// The loops in the order of an access's memory, if there is one and their bounds allow, and fused
// where they can be. There is at least one.
Spreads spreads_new(const Context *c, const Loops *loops, const Expr *lead);
int64_t spreads_size(const Spread *first, int count);
// Whether their lengths follow from constants alone, and make at most so many points.
bool spreads_are_fixed(const Context *c, const Spread *first, int count, int most);

// Whether neighbouring trips of the loop reach neighbouring elements, forward or backward.
bool spread_runs_along(const Context *c, const Spread *spread, const Expr *access);
// The elements in an access of the widest kind along the loop; 1 if its layout allows none.
int spread_lanes(const Context *c, const Spread *spread, const Expr *access);

// Takes the numbers of the user's `tile`, if there is one, and otherwise tiles by 1. False unless
// each is a level that the loop may have, and those of threads and vectors are powers of two.
bool spread_read(Spread *spread, const Directives *given);

// Whether the target has warps or SIMD loops. A CPU's schedule with no tile asks for plain loops.
bool spreads_suit(const Target *target, const Directives *given);

// Adds tile, order, blocks, threads, unroll and vector.
void spreads_write(const Context *c, const Spreads *spreads, Directives *out);
// Adds the stream through one stage, unless it is there.
void spread_write_stream(Job *job, const Spread *scope, DirectiveKind kind, StageKind stage,
                         const Tensor *tensor, Directives *out);

// Whether the user's directives are those of a design, though they may leave out the order and the
// streams.
bool spreads_agree(Job *job, const Directives *given, const Directives *written);
