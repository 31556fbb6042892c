// The options of clCompileProgram, clBuildProgram and clLinkProgram. Only those that are known
// reach the front end.

#pragma once

#include "clprogram/program.h"

typedef LIST(const char *) ClcWords;

typedef struct {
    ClcWords front_end; // for Clang
    ClcWords include_folders;
    uint32_t flags; // ClcProgram's
    bool creates_library;
} ClcOptions;

// Both take NULL, and abandon the job with STATUS_BAD_ARGUMENT at a mistake.
ClcOptions clc_parse_compile_options(Job *job, const char *text);
ClcOptions clc_parse_link_options(Job *job, const char *text);
