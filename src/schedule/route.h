// Hands each of the user's directives to the parts that it speaks of.

#pragma once

#include "analysis/part.h"
#include "lang/directive.h"

// One list for each part. A directive keeps only the loops that its part has; one that fits no
// part goes to the first, whose planner refuses it.
Directives *route_directives(Job *job, const Parts *parts, const Directives *directives);

// What `for TENSOR { }` calls a part.
const char *route_name(Job *job, const Parts *parts, int part);
