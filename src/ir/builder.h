// Appends instructions at a cursor. Pure ones are folded and simplified as they are built, and
// one that already exists in an enclosing block is reused. A stage reuses only the host's values
// and its own, so that it keeps no register alive for another's sake.

#pragma once

#include "ir/ir.h"

typedef struct IrBuilder IrBuilder;

IrFunc *ir_func_new(Job *job, const char *name, const Target *target, MathMode math);
IrBuilder *ir_builder_new(IrFunc *func); // at the end of the function's body
IrFunc *ir_builder_func(const IrBuilder *b);
const IrBlock *ir_cursor(const IrBuilder *b);

// Gives a value a name for printed code, unless it has one, and returns it.
IrValue *ir_named(IrValue *value, const char *name);
bool ir_match_int(const IrValue *value, int64_t *number);
// Whether a value may be used at the cursor.
bool ir_is_visible(const IrValue *value);

IrValue *ir_constant(IrBuilder *b, Scalar scalar, Value value);
IrValue *ir_int(IrBuilder *b, Scalar scalar, int64_t number);
IrValue *ir_float(IrBuilder *b, Scalar scalar, double number);
IrValue *ir_index(IrBuilder *b, int64_t number);

IrValue *ir_math(IrBuilder *b, Op op, IrValue *const *operands);
IrValue *ir_unary(IrBuilder *b, Op op, IrValue *x);
IrValue *ir_binary(IrBuilder *b, Op op, IrValue *x, IrValue *y);
IrValue *ir_binary_int(IrBuilder *b, Op op, IrValue *x, int64_t y); // y takes x's type
IrValue *ir_add(IrBuilder *b, IrValue *x, IrValue *y);
IrValue *ir_sub(IrBuilder *b, IrValue *x, IrValue *y);
IrValue *ir_mul(IrBuilder *b, IrValue *x, IrValue *y);
// These three need x >= 0 and y > 0.
IrValue *ir_quotient(IrBuilder *b, IrValue *x, IrValue *y);
IrValue *ir_residue(IrBuilder *b, IrValue *x, IrValue *y);
IrValue *ir_quotient_up(IrBuilder *b, IrValue *x, IrValue *y);
IrValue *ir_select(IrBuilder *b, IrValue *condition, IrValue *then, IrValue *otherwise);
IrValue *ir_convert(IrBuilder *b, Scalar to, IrValue *x);
IrValue *ir_bitcast(IrBuilder *b, Type to, IrValue *x);
IrValue *ir_vector(IrBuilder *b, IrValue *const *lanes, int lane_count);
IrValue *ir_splat(IrBuilder *b, IrValue *x, int lane_count);
IrValue *ir_lane(IrBuilder *b, IrValue *vector, IrValue *lane);
IrValue *ir_lane_at(IrBuilder *b, IrValue *vector, int lane); // a scalar is each of its own lanes

// Memory. An index may have any integer type. What is not private lasts for its whole launch.
IrValue *ir_alloc(IrBuilder *b, Space space, Type type, int64_t count, int align_bytes);
IrValue *ir_view(IrBuilder *b, IrValue *buffer, IrValue *byte_offset, Type type);
IrValue *ir_load(IrBuilder *b, IrValue *buffer, IrValue *index);
void ir_store(IrBuilder *b, IrValue *buffer, IrValue *index, IrValue *value);
// Several neighbouring elements as one vector, whose address `align_bytes` divides.
IrValue *ir_load_lanes(IrBuilder *b, IrValue *buffer, IrValue *index, int lanes, int align_bytes);
void ir_store_lanes(IrBuilder *b, IrValue *buffer, IrValue *index, IrValue *value, int align_bytes);
IrValue *ir_atomic(IrBuilder *b, Op op, IrValue *buffer, IrValue *index, IrValue *value);

// A variable is a private buffer of one element.
IrValue *ir_variable(IrBuilder *b, const char *name, IrValue *initial);
IrValue *ir_get(IrBuilder *b, IrValue *variable);
void ir_set(IrBuilder *b, IrValue *variable, IrValue *value);

// Each ir_begin_* moves the cursor into a new block, and ir_end moves it out again.
IrValue *ir_begin_for(IrBuilder *b, const char *name, IrValue *begin, IrValue *end, IrValue *step);
IrValue *ir_begin_while(IrBuilder *b, IrValue *variable);
void ir_begin_if(IrBuilder *b, IrValue *condition);
void ir_begin_apart(IrBuilder *b, const char *name, IrValue *condition); // see IR_APART
void ir_else(IrBuilder *b);
void ir_begin_launch(IrBuilder *b, const char *name, IrValue *blocks, IrLaunch launch);
void ir_begin_concurrent(IrBuilder *b);
void ir_begin_stage(IrBuilder *b, const char *name, int threads);
void ir_end(IrBuilder *b);

IrValue *ir_parameter(IrBuilder *b, const char *name, Type type, IrParameter parameter);
IrValue *ir_workspace(IrBuilder *b, const char *name, Type type, IrValue *count);
void ir_give_back(IrBuilder *b, IrValue *workspace);
void ir_require(IrBuilder *b, IrValue *condition, IrAsker asker, const char *why);
void ir_span(IrBuilder *b, IrValue *parameter, IrValue *count);
void ir_check_faults(IrBuilder *b);

// One dimension of a tile map. The first is contiguous, and its stride is ignored.
typedef struct {
    IrValue *extent, *stride_bytes;
    int box;
} IrTileDimension;

// Describes boxes of a global buffer to the copy engine, which holds them in shared memory under
// the 128-byte swizzle and reads zeros outside the extents. The arguments after the buffer are
// each dimension's extent, stride and box.
IrValue *ir_tile_map(IrBuilder *b, IrValue *buffer, const IrTileDimension *dimensions, int rank);

// Of type INDEX.
IrValue *ir_block_id(IrBuilder *b);
IrValue *ir_block_count(IrBuilder *b);
IrValue *ir_thread_id(IrBuilder *b);

void ir_barrier(IrBuilder *b);
IrValue *ir_shuffle(IrBuilder *b, IrValue *value, IrValue *source_lane);
void ir_fault(IrBuilder *b, int parameter, IrValue *element);
void ir_send(IrBuilder *b, IrValue *channel, IrValue *value);
IrValue *ir_receive(IrBuilder *b, IrValue *channel);

IrValue *ir_intrinsic(IrBuilder *b, Intrinsic intrinsic, Type type, IrValue *const *args,
                      int count);

// ir_call(b, BARRIER_WAIT, VOID, barrier, parity)
#define ir_call(b, id, type, ...)                                                                  \
    ir_intrinsic(b, INTRINSIC_##id, TYPE(type), (IrValue *[]){NULL, ##__VA_ARGS__} + 1,            \
                 (int)COUNT_OF(((IrValue *[]){NULL, ##__VA_ARGS__})) - 1)
