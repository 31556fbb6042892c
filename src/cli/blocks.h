// Specs inside a C or C++ file:
//
//     #pragma systolix begin
//     kernel ...
//     #pragma systolix end

#pragma once

#include "base/file.h"
#include "base/list.h"

// From the start of its first pragma's line to the end of its second's.
typedef struct {
    size_t begin, end;
    int first_line, last_line;
} Block;

typedef struct {
    Bytes file; // without a byte-order mark
    LIST(Block) blocks;
    Bytes spec; // all the blocks as one, with each line where the file has it
} Blocks;

// By its extension.
bool blocks_suit_file(const char *path);

// Abandons the job unless there is a block, and each is closed.
Blocks blocks_find(Job *job, const char *path, Bytes file);

// The line that a byte of a text is on.
int blocks_line_at(const char *text, size_t offset);
