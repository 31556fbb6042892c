// A network: for each row of a batch, a constant number of layers, each of which computes planes of
// a constant length from those of the layer before. Transforms, sorting networks and logarithmic
// scans are networks.
//
// A position is a string of digits. A regular layer permutes most of them and combines only
// elements that differ in the rest. Following a digit through the permutations gives a wire; the
// elements that differ only in the wires that some layers mix are a butterfly, closed under them.

#pragma once

#include "analysis/live_steps.h"
#include "analysis/network_digits.h"
#include "analysis/part.h"

enum { MAX_LAYER_PLANES = 8 };

typedef uint64_t Wires; // a mask

// tensor[position] = value, which reads the layer before through such tensors.
typedef struct {
    const Tensor *tensor;
    const Expr *value;
} Plane;

// What is costly and the same in every row. The layer's expressions name it by `var`.
typedef struct {
    const Var *var;
    const Expr *value; // of the position and scalars alone
    Wires wires;       // on which it depends
} Table;

typedef struct {
    LIST(Plane) planes;
    LIST(Step) outputs; // without loops: one instance at each position
    LIST(Table) tables;
    Exprs traffic;   // its accesses to the part's tensors that differ from row to row
    bool is_regular; // otherwise it may read any position
    Wires mixed;
    int places[MAX_DIGITS]; // the digit of the position that each wire is
} Layer;

typedef struct {
    Loops batch; // with invariant bounds; may be empty
    const Var *position;
    int radix, digits; // every position is below radix^digits
    LIST(Layer) layers;
} Network;

// NULL if the part is not a network.
const Network *network_find(Job *job, const Part *part);

// Unrolls a kernel into layers of planes and outputs, and leaves the rest of each layer open.
Network *network_unroll(Job *job, const Kernel *kernel);

// The position, with the digits in the mask `known` as `value` has them.
DigitScope network_scope(const Network *network, uint32_t known, int64_t value);

// The plane of `layer` that an expression is a read of, or -1.
int layer_find_plane(const Layer *layer, const Expr *expr);
