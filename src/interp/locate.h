// Finds the iteration that defines an element, without running the ones before it.

#pragma once

#include "interp/machine.h"

// Sets the machine's indices to that iteration and returns its equation, with the lane of the
// equation's value that is the element. NULL if nothing defines it.
const Action *locate_element(Machine *machine, const Array *array, const Key *key, int *lane);

// If the iteration just located passes on another element of its variable unchanged, moves `key`
// to it, or as far back along the same line as is sure to hold the same value.
bool locate_source(Machine *machine, const Action *equation, int lane, Key *key);
