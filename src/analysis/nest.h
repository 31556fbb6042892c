// A kernel as scheduled loops: its steps, the axes that each runs along, and the tree that fuses
// them. src/schedule decides these, and asks the questions that need isl through nest_model.h.

#pragma once

#include "analysis/part_index.h"

enum { MAX_LEVELS = 64 }; // around one step; a set of them fits a LevelMask

typedef uint64_t LevelMask;

static inline LevelMask level_bit(int level)
{
    return (LevelMask)1 << level;
}

typedef struct NestAxis NestAxis;
typedef struct NestNode NestNode;

typedef struct {
    int64_t factor;
    const NestAxis *axis;
} AxisTerm;

typedef LIST(AxisTerm) AxisSum;

// A loop of the schedule: a written one, a piece of a tiled one, or a row of a space-time map.
// Steps can share a loop only if they share its axis, which is compared by address.
struct NestAxis {
    const Var *var;
    const Var *source; // the written index that is the sum of `weight` times each of its pieces
    int64_t weight;
    bool is_inner;         // a piece other than the outermost
    int64_t first, extent; // constant bounds; the extent is 0 if there are none
    AxisSum sum;           // of a space-time row, which has no source
};

// axis = sum
typedef struct {
    const NestAxis *axis;
    AxisSum sum;
} AxisRule;

typedef enum { MARK_NONE, MARK_UNROLL, MARK_VECTOR, MARK_THREADS, MARK_BLOCKS } Mark;

// An axis in its place.
typedef struct {
    const NestAxis *axis;
    Mark mark;
    Loc loc;        // of what marked it
    bool is_space;  // its iterations are processing elements
    bool is_timed;  // a `time` clause says when they exchange values
    bool is_scope;  // of a stream's stage
    bool is_staged; // of an sram stage

    // In a tree.
    int threads;       // that share its iterations, under MARK_THREADS
    const Expr *guard; // on entering it; NULL if there is none
    const Expr *begin, *end;
    const Expr *widest; // bounds its extent by sizes alone, where scratch memory needs that
} Level;

typedef LIST(Level) Levels;

// One equation. A reduction is two: one starts an accumulator, and one folds a term into it.
typedef struct {
    int number; // in the written order
    const Stmt *stmt;
    Stmts fors;       // around it, outermost first
    Stmts lets;       // that it names, in order
    Stmts reads_with; // the lets and loops whose reads count as its own
    const char *nest; // as in `for NAME { }`
    bool is_accumulator, is_fold;

    LIST(const NestAxis *) roots; // the axis of each of `fors`
    LIST(AxisRule) rules;
    Levels levels;
    Loc shaped_at;     // the directive that last moved its loops
    bool is_reordered; // an `order` names one of them

    Exprs indices;          // of each of `fors`, in terms of its levels
    LevelMask ragged_loops; // those of `fors` whose bounds are not quasi-affine
    NestNode *leaf;         // NULL if it never runs
    int place;              // in the order of the tree's text
} Step;

typedef LIST(Step *) Steps;

// The reads of one step that take their values from another. The masks speak of the `common`
// levels that the two start with alike.
typedef struct {
    const Step *from, *to;
    const Expr *write, *read;
    int common;
    int level_depth;   // some pair agrees on this many levels, and none on more
    LevelMask forward; // some pair agrees on the levels outside, and the read comes later here
    LevelMask backward;
    LevelMask moves; // some pair differs here
    struct DependencePairs *pairs;
} Dependence;

typedef LIST(const Dependence *) Dependences;

// Subscript x lies at (x - base) / stride, or at x % extent if there is no base.
typedef struct {
    const Expr *base; // of the axes outside the buffer
    int64_t stride;
    const Expr *extent; // of sizes and scalars alone; at least 1
} BufferDimension;

typedef enum { OWNER_THREAD, OWNER_BLOCK, OWNER_GRID } BufferOwner;
typedef enum { MEMORY_PRIVATE, MEMORY_SHARED, MEMORY_WORKSPACE } BufferMemory;
typedef enum { HOLDS_LIVE_VALUES, HOLDS_READS, HOLDS_WRITES } BufferRole;

// The elements of a tensor that one iteration of a node needs at a time.
typedef struct {
    const Tensor *tensor;
    BufferRole role;
    BufferOwner owner;
    BufferMemory memory;
    BufferDimension dimensions[MAX_RANK];

    // A stream's stage.
    Loc loc;
    const Expr *element;    // an access whose subscripts are Vars of its own
    const Expr *is_written; // of those; NULL for every element
    int64_t copies;         // in its ring
    int width;              // elements that a thread moves at once
    bool is_banked;         // its rows start in different banks
} Buffer;

typedef LIST(Buffer *) Buffers;
typedef LIST(NestNode *) NestNodes;

// Launches hold regions, and regions hold leaves. Loops come at any depth: on the host, in step
// across a block, or within a thread.
typedef enum {
    NEST_ROOT,
    NEST_LOOP,
    NEST_LAUNCH, // its levels are spread over blocks; with none, there is one block
    NEST_REGION, // its levels are spread over threads; with none, the first thread runs it
    NEST_LEAF,
} NestNodeKind;

struct NestNode {
    NestNodeKind kind;
    NestNode *parent;
    int depth; // the number of levels outside it
    Levels levels;
    Steps steps; // all that are within it
    NestNodes body;
    Buffers buffers;

    int threads;        // NEST_LAUNCH: in each block
    bool has_barrier;   // NEST_REGION: after it
    const Expr *guard;  // NEST_LEAF: of its levels
    const Expr *ragged; // NEST_LEAF: the bounds that only its written indices can test

    // Where this is not NULL, `body` serves whole tiles and `edge_body` the rest.
    const Expr *is_whole;
    NestNodes edge_body;
};

// a && b, where NULL stands for true.
static inline const Expr *guard_and(Job *job, const Expr *a, const Expr *b)
{
    return a && b ? condition_and(job, a, b) : a ? a : b;
}

static inline int nest_inner_depth(const NestNode *node)
{
    return node->depth + node->levels.count;
}

// The node itself or the nearest around it; NULL if there is none.
static inline NestNode *nest_enclosing(NestNode *node, NestNodeKind kind)
{
    while (node && node->kind != kind)
        node = node->parent;
    return node;
}

static inline bool nest_holds(const NestNode *node, const NestNode *inner)
{
    while (inner && inner != node)
        inner = inner->parent;
    return inner;
}

static inline NestNode *nest_common_node(NestNode *a, const NestNode *b)
{
    while (!nest_holds(a, b))
        a = a->parent;
    return a;
}

// -1 if the step does not run along it.
static inline int step_level_of(const Step *step, const NestAxis *axis)
{
    for (int i = 0; i < step->levels.count; i++)
        if (step->levels.items[i].axis == axis)
            return i;
    return -1;
}

static inline const Tensor *step_tensor(const Step *step)
{
    return step->stmt->target->tensor;
}

static inline bool step_is_ragged_along(const Step *step, const NestAxis *axis)
{
    for (int i = 0; i < step->fors.count; i++)
        if (step->fors.items[i]->loop.index == axis->source)
            return step->ragged_loops & level_bit(i);
    return false;
}
