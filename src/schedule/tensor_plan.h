// How a contraction runs on tensor cores.
//
// Each block of threads owns a tile of the result, whose rows belong to one operand and whose
// columns belong to the other. It steps through the depth loops while a producer feeds both
// operands through queues in shared memory. There an operand is a stack of lines, 128 bytes each:
// one for each row or column, holding its next few elements along the depth.

#pragma once

#include "schedule/contraction.h"
#include "schedule/plan.h"

enum {
    MAX_TENSOR_COUNT = 0x7effffff, // of rows, lines or terms, with room for padding in 31 bits
    MAX_BOXED_LOOPS = 3,           // on one side: a tile map has five dimensions, and two are taken
    LINE_BYTES = 128,
    CHUNK_BYTES = 16,        // a line is eight chunks, which the swizzle permutes
    GROUP_THREADS = 128,     // a warpgroup: the producer, or one consumer
    MAX_SPLIT_COLUMNS = 128, // of a tile, that the guard has bits for
    AHEAD_REGISTERS = 56,    // with which a warp that loads its own operands can load them ahead
    GROUP_ROWS = 64,         // of the tile, for each consumer
    // Below this depth the split's own rounding could pass the classical error bound.
    MIN_SPLIT_DEPTH = 16,
};

// What the tensor cores can multiply.
typedef struct {
    Scalar operand, accumulator;
    int line_elements;
    int slice_elements;  // the depth of one instruction
    int cell_registers;  // that one element of the tile takes in its consumer
    int cells_per_cycle; // elements of the tile that a processor takes through one line
    bool is_split;       // f32 as two f16 terms; see src/lower/tensor/split.h
    bool has_group_mma;  // a warpgroup's instruction can multiply it, from shared memory
} CoreFormat;

typedef struct {
    const Var *index;
    const Expr *extent;
    Side side;
    int box;      // iterations in one tile, or for a depth loop in one step
    int64_t size; // the extent in this call: for choosing a plan, never for code
} TiledLoop;

// A dimension of a packed operand other than the depth. Usually it is one loop. A window is a sum
// such as `2 * y + ky`, which has fewer values than its loops have iterations.
typedef struct {
    const Var *position; // from 0 to below `extent`
    const Expr *extent;
    const Expr *origin;                     // the position where every loop is at 0
    int64_t factors[MAX_CONTRACTION_LOOPS]; // how far each loop moves it
    bool is_window;
    bool meets_depth; // it is a window, or shares a subscript with a depth loop
} Axis;

// An operand as a table with a row for each point of its axes.
typedef struct {
    const Expr *value;                // of the axes' positions and the depth loops that are left
    LIST(Axis) axes;                  // outermost first, as in the operand's own memory
    int boxes[MAX_CONTRACTION_LOOPS]; // for each depth loop that is left; 0 for any other loop
    bool is_along_depth;              // the operand's memory runs along a depth loop
} Packing;

typedef enum {
    FEED_DIRECT,   // the copy engine reads the caller's tensor
    FEED_PACKED,   // an earlier launch makes the lines: a `dram` stage
    FEED_GATHERED, // the producer's threads start a copy for each piece of a line
    FEED_COMPUTED, // the producer's threads make each line as it is needed
} Feed;

// An operand that the copy engine can read in place.
typedef struct {
    const Expr *access;
    int64_t factors[MAX_RANK][MAX_CONTRACTION_LOOPS]; // of each loop in each subscript
    int unit_loop;                                    // the loop along which its memory runs
} DirectAccess;

// An operand that is `condition ? access : 0`, and so needs only copying.
typedef struct {
    const Expr *access;    // NULL if the operand is not one
    const Expr *condition; // or NULL
    int piece_bytes;       // that are neighbours both in memory and in a line
    int unit_loop;         // along which a piece of several elements runs, or -1
    bool is_along_depth;   // from one piece memory runs on along the line, not to the next row
} Gather;

typedef struct {
    const Expr *value;    // in the type that is multiplied
    const Tensor *tensor; // gives the stream its name
    Feed feed;
    int fifo_depth;
    int box; // the tile's rows, or its columns
    DirectAccess direct;
    Gather gather;
    Packing packing;
} Operand;

// A thread holds pairs of neighbouring results, which are not always good to store as they are.
typedef enum {
    STORES_PAIRED,
    STORES_TRADED, // narrow ones: a quad trades pairs until each lane holds eight results
    STORES_STAGED, // unaligned ones: through shared memory, so that a warp stores along one row
} Stores;

enum { STAGED_ROW_BYTES = 160 }; // 32 results, and padding against bank conflicts

struct TensorPlan {
    const Contraction *contraction;
    const Target *target;
    const CoreFormat *format;
    TiledLoop loops[MAX_CONTRACTION_LOOPS]; // outermost first
    int loop_count;
    Operand operands[2]; // by Side
    // Where tiles are few, several blocks each sum a stretch of one tile's steps, and a last launch
    // adds their sums in order.
    bool shares_depth;
    Stores stores;
    int residents; // blocks on one processor: as many as fit, to fill one another's pauses
};

// Reads the directives as a tensor-core design and adds what they leave out. Where the part cannot
// run that way, or they ask for something else, it leaves them as they were and returns NULL, with
// `*why_not` set to a phrase for `explain`.
const TensorPlan *tensor_plan_complete(Job *job, const Contraction *contraction,
                                       const Setting *setting, Directives *directives,
                                       const char **why_not);

#define tensor_each_loop(loop, plan)                                                               \
    for (__typeof__(&(plan)->loops[0]) loop = (plan)->loops;                                       \
         loop < (plan)->loops + (plan)->loop_count; loop++)

// The product of a side's boxes.
int tensor_box(const TensorPlan *plan, Side side);
int tensor_step_lines(const TensorPlan *plan);
int tensor_consumers(const TensorPlan *plan);

// Registers for each thread of the producer and of a consumer, once they have traded.
typedef struct {
    int at_launch, producer, consumer;
    int needed; // by a consumer
} RegisterShares;

RegisterShares tensor_registers(const TensorPlan *plan);
bool tensor_has_registers(const TensorPlan *plan);

static inline bool tensor_uses_warpgroups(const TensorPlan *plan)
{
    return plan->target->has_tensor_pipeline && plan->format->has_group_mma;
}

// Unless they are packed, the rows of an f32 product arrive as they are, and the consumers split
// them in their registers.
static inline bool tensor_is_raw(const TensorPlan *plan, Side side)
{
    return plan->format->is_split && side == SIDE_ROWS && plan->operands[side].feed != FEED_PACKED;
}

// Whether the operand's lines hold the split's terms.
static inline bool tensor_is_split(const TensorPlan *plan, Side side)
{
    return plan->format->is_split && !tensor_is_raw(plan, side);
}

// Whether a launch ahead of the product goes through the operand, to pack it or to find its scales.
static inline bool tensor_has_table(const TensorPlan *plan, Side side)
{
    return plan->operands[side].feed == FEED_PACKED || tensor_is_split(plan, side);
}

// A direct operand whose lines run along its side, not along the depth.
static inline bool tensor_is_transposed(const TensorPlan *plan, Side side)
{
    const Operand *operand = &plan->operands[side];
    return operand->feed == FEED_DIRECT && plan->loops[operand->direct.unit_loop].side == side;
}

// How many neighbours along the depth lie together in shared memory: a whole line, unless the
// operand arrives along its rows. Then it is a stack of squares, in which such runs and the rows
// change places.
int tensor_run_elements(const TensorPlan *plan, Side side);
