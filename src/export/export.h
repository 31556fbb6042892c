// Kernels as source for another program to build: declarations in plain C, and code that needs only
// the target's own toolchain. docs/export.md describes the result.

#pragma once

#include "api/binding.h"

// A call keeps the choices that it has tried in a word, and each point may bring three.
enum { MAX_EXPORT_CHOICES = 64, MAX_EXPORT_POINTS = 16 };

typedef LIST(const Binding *) Bindings;

// The code for one schedule and one set of layouts.
typedef struct {
    Plan *plan;
    const Setting *setting;
    Exprs limits;
    const IrFunc *func;
} ExportVariant;

typedef struct {
    int variant;
    const Binding *point; // the sizes that it was scheduled for; NULL for a last resort
} ExportChoice;

enum { MAX_DIMENSIONS = 16 }; // see point_dimensions

// Whether a product of some of a call's dimensions is at most so much, or else a multiple.
typedef struct {
    unsigned factors; // a bit for each dimension
    int divisor;      // or 0
    double most;
} Question;

enum { MAX_ROUTE_STEPS = 8 }; // a call takes them as the bytes of a word

// Options to try in turn.
typedef struct {
    int steps[MAX_ROUTE_STEPS], count;
} Route;

typedef struct Decision {
    Question question;
    struct Decision *yes, *no; // NULL in a leaf
    Route route;               // of a leaf
} Decision;

typedef struct {
    const Spec *spec;
    const char *function; // its name in C
    const IrFunc *check;
    LIST(ExportVariant) variants;
    LIST(ExportChoice) choices;
    const Decision *tree; // to the choices that a call tries first; or NULL
    const int *weights;   // of each size, in the distance from a call to a choice
} ExportKernel;

// Kernels that share a source, and so their threads and their workspace.
typedef struct {
    Job *job;
    const Target *target;
    MathMode math;
    const char *origin; // the name of the spec's file
    const char *name;   // an identifier, which the functions that serve all kernels start with
    const char *prefix; // of each kernel's function
    LIST(ExportKernel) kernels;
} Export;

// variants.c

// Schedules a kernel for each of the points, and adds what it takes to serve every other size too.
// Points that the user did not choose are `typical`, and variants for other likely sizes are added.
void export_add(Export *export, const Spec *spec, const Bindings *points, bool is_typical);

// header.c

// What every file that we write starts with, so that it is safe to replace.
extern const char export_mark[];

const char *export_header(const Export *export);
// The header's pieces, any of which may be repeated. A declaration is one line.
const char *export_types(const Export *export);
const char *export_declaration(const Export *export, const ExportKernel *kernel);
const char *export_helpers(const Export *export);

// source.c

typedef struct {
    const char *suffix; // of its name, such as ".cu"
    const char *text;
} ExportFile;

typedef LIST(ExportFile) ExportFiles;

// The first is the one to compile, and has `declarations` near its top.
ExportFiles export_sources(const Export *export, const char *declarations);
const char *export_suffix(const Target *target);

// The words of a command that compiles the source: those before the files, and those after.
const char *export_compiler(const Export *export);
const char *export_libraries(const Export *export);

// A C string literal that is also safe in a comment.
const char *export_quote(Job *job, const char *text);
