// Builds the stages that schedule/spatial/design.h describes, but for the array.

#pragma once

#include "lower/lowering.h"
#include "schedule/spatial/design.h"

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const Nest *nest;
    IrValue *counts[MAX_LEVELS]; // the host's
} Circuit;

// A stream's memory and channels.
typedef struct {
    const Circuit *circuit;
    const Stream *stream;
    IrValue **buffers;  // by field
    IrValue **channels; // at the array, by port_place
    int bank_count, lane_count;
} Port;

// In host code.
Circuit circuit_new(Lowering *l, const Nest *nest);
Port port_new(const Circuit *circuit, const Stream *stream);

// These set the index of each of the levels, and leave the others as they are. The second kind is a
// launch on the host.
void circuit_begin_loops(const Circuit *circuit, LevelSet levels, IrValue **indices);
void circuit_end_loops(const Circuit *circuit, LevelSet levels);
void circuit_begin_host(const Circuit *circuit, const char *name, LevelSet levels,
                        IrValue **indices);
void circuit_end_host(const Circuit *circuit, LevelSet levels);

// What lies between these runs at the last iteration of all the levels.
void circuit_begin_last(const Circuit *circuit, LevelSet levels, IrValue *const *indices);

// The levels that tell a stream's items apart, and an item's place in its buffers.
LevelSet port_levels(const Port *port);
IrValue *port_address(const Port *port, IrValue *const *indices);

// A launch whose stages follow. Two calls of ir_end close it.
void spatial_begin_launch(Lowering *l, const char *name, bool is_tuned);

// Add the stages ahead of the array, and those behind it. An output's channels are made first.
void port_feed(Port *port);
void port_open(Port *port);
void port_drain(const Port *port);

// One step's values, as the array takes or gives them.
int port_place(const Port *port, int field, int bank, int lane);
IrValue **port_new_values(const Port *port);
IrValue **port_receive(const Port *port);
void port_send(const Port *port, IrValue *const *values);

// A loop that the FPGA's compiler unrolls. ir_end closes it.
IrValue *spatial_begin_unrolled(IrBuilder *b, const char *name, int64_t count);

// The value after a register on its way to the next element.
IrValue *spatial_link(IrBuilder *b, IrValue *value);

// Moves registers first..first + length one place down, and puts `value` in the last.
void spatial_shift(IrBuilder *b, IrValue *registers, IrValue *first, int64_t length,
                   IrValue *value);
