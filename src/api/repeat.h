// A short way through a call that differs from the one before it in its tensors' addresses at most.
// It reports nothing: whatever is not plainly right is left to the full path.

#pragma once

#include "api/binding.h"

typedef struct Repeat Repeat;

// For free() to release. NULL if memory is short.
Repeat *repeat_new(int argument_count);

// After a call that has succeeded. What these point to must last until repeat_forget.
void repeat_remember(Repeat *repeat, const SxArgument *given, ProgramArgument *arguments,
                     const Binding *binding, ProgramFrame *frame);
void repeat_forget(Repeat *repeat);

// False if nothing was run. The call before must then be forgotten.
bool repeat_run(Repeat *repeat, const SxArgument *given, int count);
