// Clang, which turns OpenCL C into bitcode.

#pragma once

#include "clc/unit.h"

typedef struct FrontEnd FrontEnd;

FrontEnd *front_end_new(Job *job);
// Starts the next Clang unless one is waiting. It loads its libraries meanwhile, which is half of
// its time on a small program.
void front_end_prepare(FrontEnd *front_end);
// For a thread that is about to end the process.
void front_end_interrupt(const FrontEnd *front_end);

// Compiles the request's source, adds Clang's log to the job's messages, and fills the reply's
// dependencies.
Bytes front_end_compile(Unit *unit);
