// The OpenCL C compiler as its clients see it. The work is done by helper processes, which stay
// alive between requests, and results are kept in the on-disk cache.
//
// A failure abandons the job, whose messages are the build log, with
// - STATUS_BAD_ARGUMENT for an invalid option,
// - STATUS_BAD_SPEC for an error in the program, or a crash of the compiler,
// - STATUS_DEVICE if the compiler is not installed.

#pragma once

#include <stdio.h>

#include "clprogram/program.h"

// Any number of threads may use one at once, and so may the child of a fork.
typedef struct Clc Clc;

// Starts no process. Returns NULL when memory is short.
Clc *clc_new(void);
void clc_free(Clc *clc);
// Says that a build is likely, so that a helper starts meanwhile. It neither waits nor fails.
void clc_prepare(Clc *clc);
// Where to print each phase with its time and result, and each kernel's final code; either may be
// NULL. They start as standard error if $SYSTOLIX_SHOW has the word "phases" or "code".
void clc_show(Clc *clc, FILE *phases, FILE *code);

typedef struct {
    ClcMachine machine;
    int capability; // a GPU's: 90 for 9.0
} ClcTarget;

enum { CLC_OLDEST_CAPABILITY = 75 };

// What programs are compiled with, for the device to report. Each is a list of names with spaces
// between them: the extensions of the language, and OpenCL C 3.0's optional features.
const char *clc_extensions(ClcMachine machine);
const char *clc_features(ClcMachine machine);

typedef struct {
    const char *name; // as #include spells it. For a program's own text, the name in logs, or NULL
    const char *text;
} ClcSource;

typedef struct {
    ClcTarget target;
    ClcSource source;
    const ClcSource *headers;
    int header_count;
    const char *options; // may be NULL
} ClcInput;

// clCompileProgram: gives an object.
const ClcProgram *clc_compile(Job *job, Clc *clc, const ClcInput *input);
// clBuildProgram of a source: gives an executable.
const ClcProgram *clc_build(Job *job, Clc *clc, const ClcInput *input);
// clLinkProgram of objects and libraries: gives an executable, or with -create-library a library.
const ClcProgram *clc_link(Job *job, Clc *clc, const ClcProgram *const *parts, int part_count,
                           const char *options);
// clBuildProgram of a binary: checks the options, and links it if it is not yet an executable.
const ClcProgram *clc_build_binary(Job *job, Clc *clc, const ClcProgram *program,
                                   const char *options);

// These only check, and abandon the job as above.
void clc_check_compile_options(Job *job, const char *options);
void clc_check_link_options(Job *job, const char *options);

// One kernel's code for the launches that a variant describes.
typedef struct {
    Bytes image;          // PTX, or an object for clc_load_cpu. Its entry has the kernel's name
    ClcStack stack;       // on the cpu
    ClcMerge merge;       // on cuda
    uint32_t group_items; // 0 if it serves groups of any size
} ClcCode;

// Remarks, such as why a kernel was not vectorised, are added to the job's messages.
ClcCode clc_specialise(Job *job, Clc *clc, ClcTarget target, const ClcProgram *program,
                       const ClcKernel *kernel, const ClcVariant *variant);

// Whether to compile for a variant's values. The cache admits only a few sets for each kernel, so
// that a program that is run on ever new sizes stops compiling.
bool clc_admits_values(Job *job, const ClcProgram *program, const ClcKernel *kernel,
                       const ClcVariant *variant);
