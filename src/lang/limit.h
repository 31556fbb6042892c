// What the front end refuses to take. Later phases recurse over expressions and loops, and rely on
// these bounds to fit a 512 KB stack. docs/language.md states them.

#pragma once

enum {
    MAX_FILE_BYTES = 1 << 20,
    MAX_NAME_BYTES = 255,
    MAX_PARAMETERS = 256,     // of a kernel
    MAX_LOOP_DEPTH = 32,      // loops and reductions, one inside another
    MAX_NESTING = 200,        // brackets and prefix operators, as written
    MAX_EXPR_DEPTH = 500,     // through operator chains, lets and inlined functions
    MAX_EXPR_NODES = 100000,  // in one statement, once functions are inlined
    MAX_FILE_NODES = 1000000, // in all statements, and in all rounds of type inference
};
