// Hands each of the user's directives to the parts that it speaks of.

#pragma once

#include "analysis/part.h"
#include "base/map.h"
#include "lang/directive.h"

// One list for each part, where a directive keeps only the loops that the part has. NULL if some
// directive fits no part.
Directives *route_directives(Job *job, const Parts *parts, const Directives *directives);

// Cuts a directive down to the loops whose names are keys of `loops`, which gains those of a tile.
// False if nothing is left.
bool route_narrow(Job *job, Map *loops, Directive *directive);

// What `for TENSOR { }` calls a part.
const char *route_name(Job *job, const Parts *parts, int part);
