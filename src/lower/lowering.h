// What all of lowering shares: the builder, what each name stands for, and expressions.

#pragma once

#include "ir/builder.h"
#include "schedule/setting.h"

// A tensor that is held whole in global memory.
typedef struct {
    IrValue *buffer;
    IrValue *strides[MAX_RANK]; // in elements
} Placement;

typedef struct Lowering Lowering;

// Takes over tensors that are held some other way: folded, or staged by a stream.
typedef struct {
    // Returns NULL, or false, for an access that should go to the tensor's placement.
    IrValue *(*load)(Lowering *l, const Expr *access, IrValue *const *indices, void *data);
    bool (*store)(Lowering *l, const Expr *access, IrValue *const *indices, IrValue *value,
                  void *data);
    void *data;
} Storage;

struct Lowering {
    Job *job;
    IrBuilder *b;
    const Setting *setting; // without its sizes
    IrValue *processors;
    Map values;      // Var to IrValue
    Map placements;  // Tensor to Placement
    Map in_place;    // each input that is read from the memory of an output, to that output
    Storage storage; // optional
};

// Starts a function whose parameters are the kernel's.
Lowering *lowering_new(Job *job, const Kernel *kernel, const Setting *setting);

// Gives a tensor dense memory in the workspace.
void lower_place_intermediate(Lowering *l, const Tensor *tensor);

// Replaces any earlier binding; NULL removes it. A let with no binding is lowered where it is used.
void lower_bind(Lowering *l, const Var *var, IrValue *value);

IrValue *lower_expr(Lowering *l, const Expr *expr);
IrValue *lower_index(Lowering *l, const Expr *expr); // the same, converted
IrValues lower_all(Lowering *l, const Exprs *exprs); // what they share, once

// The same, but a read outside its tensor gives 0. Work that is hoisted, or done for iterations
// that do not exist, needs that: the proofs cover only what the kernel would evaluate. The
// expression reads no view, and only tensors that have a placement.
IrValue *lower_carefully(Lowering *l, const Expr *expr);
IrValues lower_all_carefully(Lowering *l, const Exprs *exprs);

// Where an access falls in the buffer of its tensor's placement, in elements.
IrValue *lower_offset(Lowering *l, const Expr *access);

// The type in which a reduction of such terms keeps its total.
Scalar lower_total_scalar(const Lowering *l, Op op, Scalar scalar);

// As written: a loop in order, a let's binding, or an equation under its condition.
void lower_stmt(Lowering *l, const Stmt *stmt);

// Starts a launch that may overlap the end of the one before it, where the target can.
void lower_begin_launch(Lowering *l, const char *name, IrValue *blocks, IrLaunch launch);
