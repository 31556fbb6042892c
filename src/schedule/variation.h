// The schedules that lie one step from a given one, for a search to try.

#pragma once

#include "lang/directive.h"

typedef LIST(Directives) Variations;

// Larger and smaller tiles and FIFOs, and loops that change places, the likeliest gains first.
// Nothing here knows what is legal.
Variations schedule_variations(Job *job, const Directives *directives);
