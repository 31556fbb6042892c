// One invocation of the command, and the steps that its verbs share.

#pragma once

#include "api/spec.h"
#include "cli/blocks.h"
#include "cli/options.h"

typedef struct {
    Job *job;
    Options options;
    PhaseObserver observer;
    Blocks blocks;           // once a C file has been parsed
    bool reads_command_line; // while it is set, a bad argument is a mistake of usage
} Command;

SpecTexts command_parse(Command *command);
const Proof *command_prove(Command *command, const SpecTexts *texts);
// NULL for the interpreter.
const Target *command_target(Command *command);

void command_run(Command *command); // and bench
void command_tune(Command *command);
void command_check(Command *command);
void command_print_code(Command *command); // emit and explain
void command_build(Command *command);
void command_embed(Command *command);
void command_list_devices(Command *command);
