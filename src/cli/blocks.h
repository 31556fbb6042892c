// Specs inside a C or C++ file:
//
//     #pragma systolix begin
//     kernel ...
//     #pragma systolix end

#pragma once

#include "base/file.h"
#include "base/list.h"

typedef enum {
    CUT_BLOCK,         // from the start of its first pragma's line to the end of its second's
    CUT_SKIPPED_BLOCK, // the same, where `#if 0` leaves it out
    CUT_FILE_SCOPE,    // nothing: the place for the includes and types that a later block needs
    CUT_BRANCH_END, // nothing: it follows a branch in which the preprocessor may have missed cuts
} CutKind;

// Lines of the file that `embed` replaces.
typedef struct {
    CutKind kind;
    size_t begin, end;
    int first_line, next_line; // those that `begin` and `end` are on
} Cut;

typedef LIST(Cut) Cuts;

typedef struct {
    Bytes file; // without a byte-order mark
    Cuts cuts;  // in the order of the file
    Bytes spec; // all the blocks as one, with each line where the file has it
} Blocks;

// By its extension.
bool blocks_suit_file(const char *path);

// Abandons the job unless there is a block, and each is closed.
Blocks blocks_find(Job *job, const char *path, Bytes file);

// The line that a byte of a text is on.
int blocks_line_at(const char *text, size_t offset);
