// What the files of src/export share.

#pragma once

#include "emit/dialect.h"
#include "export/export.h"

// checks.c: host code that refuses what the library would, before any variant is tried.
const IrFunc *export_lower_checks(Job *job, const Spec *spec);

// names.c: abandons the job unless a function may have this name beside the export's own code.
void export_check_name(const Export *export, const char *function, Loc loc);
void export_check_header_name(const Export *export);

// support.c: the target's run-time support, with all that it includes of ours.
const char *export_support(Job *job, const Target *target);

// host.c: the checks, each variant's host code, and the tables that lead to them, the last of which
// is `sx_kernel_NUMBER`. Then `sx_kept_NUMBER`, which each thread has.
void export_print_host(Printer *p, const ExportKernel *kernel, int number);

// choose.c: `sx_choose_NUMBER`, which gives the choices that a call tries first.
void export_print_tree(Text *out, const ExportKernel *kernel, int number);

// header.c

// A kernel's function, without the semicolon or the body, and the names of its parameters: the
// kernel's, its sizes, and the stream or queue if there is one.
typedef struct {
    const char *text, *annotated; // on one line, and with a line and a remark for each parameter
    const char **names;
    const char *queue; // "NULL" if there is none
} Prototype;

Prototype export_prototype(const Export *export, const ExportKernel *kernel);

// "M=64 N=32"
const char *export_point_text(Job *job, const Binding *point);
// Adds each line of `text` as a comment.
void export_comment(Text *out, const char *text);
