// A quick search for small numbers that meet some conditions. It settles in microseconds most of
// the questions whose answer is "no", where isl needs half a millisecond.

#pragma once

#include "lang/kernel.h"

// Whether it finds values for the sizes, scalars and indices that a call of the kernel could have,
// and that meet all the conditions. These name no let.
bool example_exists(Job *job, const Kernel *kernel, const Exprs *conditions);
