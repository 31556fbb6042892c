// `systolix clc`, whose options are OpenCL's and so are parsed apart from the other verbs'.

#pragma once

#include "cli/command.h"

// `words` follow the verb.
void command_clc(Command *command, int count, char **words);
