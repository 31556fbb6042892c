// The files that a compilation depended on, by which the client tells whether a cached one holds.

#pragma once

#include "clc/unit.h"

// Where Clang sees the embedded headers, which are part of the request.
#define EMBEDDED_FOLDER "<embedded>"

// Fills the reply. `included` has a path on each line, and is taken apart.
void dependencies_find(Unit *unit, const char *source_name, char *included);
