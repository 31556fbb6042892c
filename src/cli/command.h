// One invocation of the command, and the steps that its verbs share.

#pragma once

#include "api/spec.h"
#include "cli/options.h"

typedef struct {
    Job *job;
    Options options;
    PhaseObserver observer;
    bool reads_command_line; // while it is set, a bad argument is a mistake of usage
} Command;

SpecTexts command_parse(Command *command);
const Proof *command_prove(Command *command, const SpecTexts *texts);

void command_run(Command *command); // and bench
void command_tune(Command *command);
void command_check(Command *command);
void command_print_code(Command *command); // emit and explain
void command_list_devices(Command *command);
