// Builds a pure value of a loop's or a launch's body once more, ahead of that body.

#pragma once

#include "ir/pass.h"

// Whether a value is the same throughout the body of `owner`, and safe to work out ahead of it.
bool ahead_is_possible(const IrValue *value, const IrValue *owner);

// Rewrites a value at the cursor, with all that it takes from the body of `owner`, and returns the
// copy. A loop's index is whatever stands for it in the rewriter.
IrValue *ahead_build(IrRewriter *r, const IrValue *value, const IrValue *owner);
