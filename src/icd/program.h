// Programs and their kernels.

#pragma once

#include "clprogram/variants.h"
#include "icd/queue.h"

// What the compiler made for one device. Launches hold it, so it outlives a program's next build.
typedef struct {
    Object object;
    Job *job;
    const ClcProgram *program;
    Bytes saved;
    ClcVariants **variants; // of each kernel
    atomic_bool is_whole;
    cl_device_id device;
    char *memory, *variables; // the device's, and in it those at program scope
} Binary;

typedef struct {
    cl_build_status status;
    char *options, *log; // NULL if empty
    Binary *binary;      // or NULL
} Build;

struct _cl_program {
    Object object;
    cl_context context;
    Devices devices;
    char *source; // NULL unless it was made from one
    Build builds[MAX_DEVICES];
    bool is_linked, is_building;
    int kernel_count; // while it has any, it cannot be built again
};

typedef struct {
    bool is_set, is_shared; // the latter: its value is an SVM pointer
    cl_mem memory;          // not held: the user may release it, and must then set another
    unsigned generation;    // of that object
    size_t local_bytes;
} Argument;

struct _cl_kernel {
    Object object;
    cl_program program;
    const ClcKernel *signature; // as one of the devices has it
    int indices[MAX_DEVICES];   // in each device's binary, or -1
    bool has_argument_info;
    bool reaches_shared; // through pointers that are not its arguments
    Argument *arguments;
    char *block; // with the values that were set
};

// binary.c

// Takes over a job that has made a program. Gives NULL, and frees the job, when memory is short.
Binary *binary_new(Job *job, const ClcProgram *program, cl_device_id device);
void binary_recover_from_fork(void *binary);

// program.c

// NULL when memory is short.
cl_program program_new(cl_context context, const Devices *devices);
// Under the lock: the device's executable, or the first of any with a NULL device; or NULL.
Binary *program_executable(cl_program program, cl_device_id device);
void program_add_to_log(cl_program program, cl_device_id device, const char *text);

// kernel.c

// NULL if the program was not built for the device.
const ClcKernel *kernel_on(cl_kernel kernel, cl_device_id device);
// Of its own variables and its arguments. Puts the arguments' offsets in a block, unless it is
// NULL.
cl_ulong kernel_place_locals(cl_kernel kernel, const ClcKernel *code, char *block);

// print.c

// Writes a buffer's records to standard output, and empties it.
void print_records(ClcPrintBuffer *buffer, const ClcProgram *program);
