// The NAME=VALUE words of a command line, bound to a kernel's sizes and parameters.

#pragma once

#include "api/binding.h"
#include "cli/command.h"
#include "cli/npy.h"

typedef struct {
    const char *text; // a tensor's path or a scalar's value; NULL if none was given
    NpyArray file;    // of an input that has a path
} Operand;

typedef struct {
    const Binding *binding; // for dense tensors
    Operand *items;         // one for each parameter
} Operands;

// Opens the input files. What the words leave out is a mistake or gets a default, as the verb has
// it.
Operands operands_bind(Command *command, const Spec *spec);

// A scalar's value, in the form that a call takes.
SxArgument operands_scalar(const Operands *operands, const Var *scalar);
