// Sheets that pass from one trip of a loop to the next. The oldest drops off as a new one is put
// on.

#pragma once

#include "lower/stencil/patch.h"

typedef struct {
    int depth;
    IrValue **variables; // by cell: a private buffer of `depth` values, or NULL where there is none
    Sheet *sheets;       // within a trip, by age: the latest is at 0, and there are depth + 1
} Rack;

// For sheets like `model`. Nothing is on it yet.
Rack rack_new(const Patch *p, Sheet model, int depth, const char *name);
// The same for a sheet that has a value of this type for every cell.
Rack rack_of_type(const Patch *p, Type type, int depth, const char *name);

// To and from the variables. Ages are from 1, and NULL stands for zeros.
void rack_set(const Patch *p, const Rack *rack, int age, Sheet values);
Sheet rack_get(const Patch *p, const Rack *rack, int age);

// A trip opens the rack, sets sheets[0] and shifts once for each turn, and closes it.
void rack_open(const Patch *p, Rack *rack);
void rack_shift(Rack *rack);
void rack_close(const Patch *p, const Rack *rack);
