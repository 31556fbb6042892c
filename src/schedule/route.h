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

typedef struct {
    const char *nest; // that stands for the whole part
    Map numbered;
} PartNames;

PartNames *route_names(Job *job, const Parts *parts); // for each part

// What `for NAME { }` calls a nest of this part alone: "C.2" in the second of those that define C.
const char *route_address(const PartNames *names, const char *nest);
