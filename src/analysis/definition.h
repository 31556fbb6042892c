// The proofs about definitions. Each abandons the job if it fails.

#pragma once

#include "analysis/site.h"

// No element is defined twice, none is read before its definition, and each of an output is
// defined.
void definitions_prove(Sites *sites);
