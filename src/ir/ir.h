// The IR: structured, typed and in SSA form, with mutable state only in buffers.
//
// A function is host code. It works out sizes, takes workspace and starts launches, whose bodies
// are the device code. An instruction may use any value defined earlier in its block or in an
// enclosing one, across a launch too: what a body uses of the host's becomes its arguments.

#pragma once

#include "base/list.h"
#include "base/target.h"
#include "base/text.h"
#include "base/value.h"
#include "ir/intrinsic.h"

typedef struct IrValue IrValue;
typedef LIST(IrValue *) IrValues;

// A value in a space other than SPACE_NONE is a buffer, and its type is that of the elements.
typedef enum {
    SPACE_NONE,
    SPACE_GLOBAL,
    SPACE_SHARED,  // one for each block
    SPACE_PRIVATE, // one for each thread: registers, if every index is constant once unrolled
    SPACE_CHANNEL, // a queue between the stages of IR_CONCURRENT
    SPACE_TILE_MAP,
    SPACE_COUNT
} Space;

typedef enum {
    // Anywhere.
    IR_CONSTANT, // `constant`
    IR_MATH,     // `math`(args)
    IR_QUOTIENT, // args[0] / args[1], known to be at least 0 and above 0
    IR_RESIDUE,  // the remainder of the same
    IR_SELECT,   // args[0] ? args[1] : args[2]
    IR_CONVERT,  // as value_convert
    IR_BITCAST,  // between types of one size
    IR_VECTOR,   // one scalar in args for each lane
    IR_LANE,     // lane args[1] of args[0]
    IR_VIEW,     // buffer args[0] from byte args[1] on, as elements of this type
    IR_FOR,      // from args[0] while below args[1], by args[2]; is itself the index in blocks[0]
    IR_IF,       // args[0]; blocks[0], and blocks[1] if there is one

    // On the host.
    IR_PARAMETER, // `parameter`
    IR_WORKSPACE, // args[0] undefined elements, 256-byte aligned, that last until the call ends.
                  // A `count` asks a lone stage to reach it through channels of that depth
    IR_GIVE_BACK, // ends workspace args[0], and all that was taken after it
    IR_TILE_MAP,  // describes boxes of buffer args[0]; see ir_tile_map
    IR_LAUNCH,    // runs blocks[0] in args[0] blocks, if that is above 0; `launch`, number `count`
    // These two are only for host code that is printed. The library checks a call before it runs.
    IR_REQUIRE, // ends the call unless args[0] holds. `name` says why, and `count` is an IrAsker
    IR_SPAN,    // ends the call unless parameter args[0] is fit to hold args[1] elements

    IR_CHECK_FAULTS, // waits for the launch that holds an IR_FAULT, and ends the call if it met one

    // On the device.
    IR_BLOCK_ID,
    IR_BLOCK_COUNT,
    IR_THREAD_ID,
    IR_WARP_ID, // in the block, for warps of `count` lanes. lower_lanes makes these two
    IR_LANE_ID,
    IR_HIGH_PRODUCT, // the upper half of args[0] * args[1], which are unsigned

    IR_ALLOC,  // `count` undefined elements, aligned to `align_bytes`
    IR_LOAD,   // from element args[1] of buffer args[0]. A vector is `align_bytes` aligned
    IR_STORE,  // args[2] to the same
    IR_ATOMIC, // the same, combined by `math`: ADD, MIN, MAX or OR on integers. Gives the old value
    IR_BARRIER,    // for all threads of the block
    IR_SHUFFLE,    // args[0] as lane args[1] of the warp has it
    IR_FAULT,      // element args[0], in row-major order, of parameter `count` is out of range
    IR_WHILE,      // blocks[0], for as long as the variable args[0] is true
    IR_CONCURRENT, // blocks[0] holds IR_STAGEs, which run side by side
    IR_STAGE,      // blocks[0], on the next `count` threads of the block
    IR_SEND,       // args[1] into channel args[0], waiting for room
    IR_RECEIVE,    // from channel args[0], waiting for a value
    IR_INTRINSIC,  // `intrinsic`(args)
    IR_OP_COUNT
} IrOp;

typedef struct {
    IrValue *first, *last;
    IrValue *owner;          // NULL for a function's body
    IrValue *launch, *stage; // those around it, or NULL
    int level;               // 0 on the host; one more in a launch, and in each loop
    bool is_open;            // a builder's cursor is in it, or in a block inside it
} IrBlock;

// min <= x <= max, where INT64_MIN and INT64_MAX stand for no bound.
typedef struct {
    int64_t min, max;
} IrBounds;

typedef enum {
    PARAMETER_TENSOR,      // the buffer of the kernel's parameter `index`
    PARAMETER_OVERWRITTEN, // the same, to read what it held before the call; see lower_overwritten
    PARAMETER_STRIDE,      // its stride along `dimension`, in elements
    PARAMETER_SCALAR,      // the kernel's parameter `index`
    PARAMETER_SIZE,        // the kernel's size `index`
    PARAMETER_PROCESSORS,  // cores or multiprocessors
} IrParameterKind;

typedef struct {
    IrParameterKind kind;
    int index, dimension;
} IrParameter;

typedef struct {
    int threads;      // in a block
    int min_resident; // blocks that must fit on a processor at once; 0 if it does not matter
    int cluster;      // neighbouring blocks that run together; it divides their number. Or 0
    bool overlaps;    // may start early: the body calls INTRINSIC_AWAIT_LAUNCH before it
                      // touches global memory
    bool is_guarded;  // does nothing if an earlier launch of the call met an IR_FAULT
    bool is_lasting;  // on a CPU: it only fills IR_LASTING workspace, from sizes and scalars
    bool is_tuned;    // a register spill in it is a bug
} IrLaunch;

struct IrValue {
    IrOp op;
    Type type;
    Space space;
    int id;           // unique in the function
    const char *name; // a hint for printed code, or NULL
    IrValues args;
    IrBlock *blocks[2];
    IrBlock *parent;
    IrValue *previous, *next;

    Op math;
    Intrinsic intrinsic;
    Value constant;
    IrParameter parameter;
    IrLaunch launch;
    int64_t count;    // for IR_FOR, how often to unroll: 0 leaves it open, IR_UNROLL_FULLY
    int64_t multiple; // an integer is known to be a multiple of this, if it is above 1
    int align_bytes;  // of a buffer's address, or of an access
    bool is_read_only;
    // Of a loop: what depends on another of its iterations through shared or global memory comes at
    // least this many innermost iterations later. 0 if that is not proved, or IR_INDEPENDENT.
    int safe_distance;
    // Of a CPU's loop whose trips are independent but for their totals: how many partial totals to
    // keep, a power of two. With 0 that is left to opt_partial_totals.
    int total_lanes;

    // Worked out by the builder.
    IrBounds bounds;         // of an integer
    const struct IrSum *sum; // what an integer adds up, or NULL
    int level;               // of the innermost block in which it can change
};

// The iterations of an IR_IN_SIMD loop are independent, and run in a vector's lanes. An IR_IF
// whose count is IR_APART has its first block compiled as a function, with registers to itself;
// that block uses no variable from outside, and no two views of one buffer.
enum { IR_UNROLL_FULLY = -1, IR_IN_SIMD = -2, IR_APART = -3 };

// The `count` of a workspace that may be kept for a later call with the same sizes and scalars,
// which then leaves the launches out that filled it.
enum { IR_LASTING = -1 };

enum { IR_INDEPENDENT = INT32_MAX };

// Other code may serve a call that only this code cannot.
typedef enum { IR_BY_KERNEL, IR_BY_CODE } IrAsker;

typedef struct {
    Job *job;
    const char *name;
    const Target *target;
    MathMode math;
    bool prints_host;  // rather than having a program run that part
    bool is_host_part; // see emit_host_part
    IrBlock body;
    int value_count;
} IrFunc;

#define ir_each(value, block) for (IrValue *value = (block)->first; value; value = value->next)

typedef struct {
    const char *name;
    enum { RUNS_ANYWHERE, RUNS_ON_HOST, RUNS_ON_DEVICE } place;
    bool is_pure;    // the result depends on the arguments alone
    bool has_effect; // it must run even if nothing uses its result
} IrOpInfo;

extern const IrOpInfo ir_ops[IR_OP_COUNT];

// The instruction after `value` in the order of the text, inner blocks included, that is still
// within `block`. NULL after the last.
IrValue *ir_following(const IrValue *value, const IrBlock *block);

#define ir_each_within(value, block)                                                               \
    for (IrValue *value = (block)->first; value; value = ir_following(value, block))

bool ir_block_holds(const IrBlock *block, IrOp op);

// The parameter, workspace or allocation that a buffer is a view of, or the buffer itself.
const IrValue *ir_buffer_root(const IrValue *buffer);

// Whether a block holds an IR_LOAD or an IR_STORE of this root buffer.
bool ir_block_accesses(const IrBlock *block, IrOp op, const IrValue *root);

// Whether a value is a loop's index, perhaps widened.
static inline bool ir_is_index_of(const IrValue *value, const IrValue *loop)
{
    bool is_widened = value->op == IR_CONVERT && value->type.scalar == SCALAR_INDEX;
    return value == loop || (is_widened && value->args.items[0] == loop);
}

// Of scalar integers: a quotient or a remainder, with or without a promise about the signs.
bool ir_is_division(const IrValue *value);
bool ir_is_remainder(const IrValue *division);
// Whether it is a device's division by a variable, and worth a faster way. Those with a promise
// mostly place a block's work, so they count only beside the innermost work of an untuned launch.
bool ir_is_slow_division(const IrValue *value);
// Whether it is a division that only a branch around it may be keeping from a divisor of 0.
bool ir_may_trap(const IrValue *value);

// What a load, a store or an atomic moves.
Type ir_accessed_type(const IrValue *access);

// A number that is known to divide an integer; 0 if the integer is 0.
int64_t ir_multiple_of(const IrValue *value);

// The power of two that is known to divide the address of an element.
int ir_element_alignment(const IrValue *buffer, const IrValue *index);

// Where a shared IR_ALLOC starts, if those before it in its launch end at `used_bytes`.
int64_t ir_shared_offset(const IrValue *alloc, int64_t used_bytes);

// The letters, digits and inner underscores of a name, starting with a letter.
const char *ir_identifier(Job *job, const char *name);

// The launches in the order of their text, and the host's values that one's body uses, constants
// aside. The printer and the devices agree on a launch's arguments and symbol through these.
// A stage has arguments in the same way.
IrValues ir_launches(const IrFunc *func);
IrValues ir_launch_arguments(const IrFunc *func, const IrValue *launch);
const char *ir_launch_symbol(const IrFunc *func, const IrValue *launch);
IrValues ir_stages(const IrFunc *func, const IrValue *launch);
const char *ir_stage_symbol(const IrFunc *func, const IrValue *stage);
int ir_launch_shared_bytes(const IrValue *launch);
// Whether it takes a Watch, after its other arguments.
bool ir_launch_is_watched(const IrValue *launch);

// For reading only: no builder or pass can go on from it.
IrFunc *ir_func_copy(Job *job, const IrFunc *func);

void ir_print(Text *out, const IrFunc *func);

// A finite number, exactly, as C spells a double in any locale.
const char *ir_float_literal(Job *job, double number);

// Abandons the job, as a bug in `phase`, unless every value is used only where it is defined.
void ir_validate(const IrFunc *func, const char *phase);

// Called after each pass that changed something, and after other phases of a compilation.
typedef struct {
    void (*report)(void *data, const char *phase, double seconds, const char *text);
    void *data;
} PhaseObserver;

double phase_clock(void); // seconds, from any start

// Lowers what the target lacks, optimises, and validates. `observer` may be NULL.
void ir_run_passes(IrFunc *func, const PhaseObserver *observer);
