// A kernel with its tensors on a device, ready to be run, checked and timed.

#pragma once

#include "cli/tensors.h"
#include "interp/work.h"

typedef struct {
    Job *job;
    const Options *options;
    const Spec *spec;
    Operands operands;
    Runner *runner;
    CallTensors tensors;
    Call call;
    CheckReport check;
    LIST(double) seconds; // sorted
} Run;

const Place *run_open_place(Command *command);
Run *run_prepare(Command *command, const Place *place, const SpecTexts *texts);

// Runs it once, and brings the outputs to the host.
void run_once(Run *run);
void run_check(Run *run, Expectations *kept); // which may be NULL
Work run_count_work(const Run *run);
// For about `budget_seconds`, unless --runs is given. Returns the median.
double run_time(Run *run, double budget_seconds);

// Measures the device's ceilings, and writes the picture that --roofline names.
void roofline_write(Command *command, const Run *run, double seconds);
// The same from a spatial plan's model, with no device.
void roofline_write_model(Command *command, const SpecTexts *texts, const Plan *plan,
                          const Target *target);
