// The bitcode library: finds the function that serves an overload, and links those that were found.

#pragma once

#include "clc/builtins/builtins.h"
#include "clc/builtins/signature.h"

typedef struct Library Library;

// The function that does an overload's work, and how the overload differs from it.
typedef struct {
    const char *symbol; // in the program, once the library is linked; NULL if there is none
    bool takes_floats;  // for halves
    int lanes;          // that it must be applied to, one by one; 1 if it takes what is given
} Match;

// Reads no function's body.
Library *library_open(Job *job, LLVMModuleRef program, const BuiltinOptions *options);
Match library_find(Library *library, const Signature *signature);
// Also defines what the program declares under the plain name of one of the library's functions.
void library_link(Library *library);

// Whether the last parameter is where a second result goes, as for sincos.
bool has_second_result(const Signature *signature);
