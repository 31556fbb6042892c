// Sizes that are compiled in, as a schedule's `constant` asks. Code is then made for each value
// that calls bring. A loop of three trips costs several times its work while its length is unknown.

#pragma once

#include "schedule/plan.h"

// Abandons the job unless each name is a size, or a scalar that a bound or an extent is made of.
// A call's setting has the true value of each of those: see Usage.
Vars constants_resolve(Job *job, const Kernel *kernel, const Names *names);

// Whether a plan that was tuned for other values is one to follow at these.
bool constants_suit(const Plan *plan, const Setting *setting);

// Those that are worth it, given how the parts would run without any.
Vars constants_choose(Job *job, const Plan *plan, const Setting *setting);

// A mapping gives short loops up for the sake of plain ones, not for whichever mapping comes next.
// False if that has happened to a part, between the plans without constants and with them.
bool constants_keep_mappings(const Plan *with, const Plan *without);
