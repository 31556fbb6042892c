// The compiled variants of one kernel on one device.

#pragma once

#include "api/spec.h"
#include "device/program.h"

// Threads share it. The job owns it, and with it every variant.
typedef struct Variants Variants;
Variants *variants_new(Job *job, const Spec *spec, Device *device);

// Plans a call, and returns the program for that plan and these layouts, compiling it if it is new.
const Program *variants_find(Job *job, Variants *variants, const Setting *setting);
