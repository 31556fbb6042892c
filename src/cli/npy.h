// NumPy's .npy files, formats 1.0 to 3.0. A mistake abandons the job, naming the file.

#pragma once

#include "base/file.h"
#include "lang/kernel.h"

typedef struct {
    const char *path;
    Scalar scalar; // bf16 stands for raw two-byte elements, which is how NumPy saves it
    bool is_swapped, is_fortran;
    int rank;
    int64_t shape[MAX_RANK];
    int64_t count;
    const char *data; // mapped, where the file allows it
} NpyArray;

NpyArray npy_open(Job *job, const char *path);

// Whether the data, as it lies, is what npy_convert would give, at a 16-byte boundary.
bool npy_is_ready(const NpyArray *array, Scalar scalar);

// Gives the elements in row-major order and the host's byte order. Floats are rounded to `scalar`;
// an integer must take each value exactly.
void npy_convert(Job *job, const NpyArray *array, Scalar scalar, void *elements);

// NumPy has no bf16, so that is written as float32, which holds it exactly.
void npy_write(Job *job, PendingFile *file, Scalar scalar, const int64_t *shape, int rank,
               const void *elements);
