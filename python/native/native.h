// What the files of systolix._native share. A function that returns false or NULL has raised.

#pragma once

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "systolix.h"

// The module's state: names that every call looks up.
typedef struct {
    PyObject *dtype, *ndim, *item;
} Names;

// module.c

// Raises the exception that stands for a failure, or warns of what a success had to say.
bool report(SxStatus status, const SxError *error);
// Raises an ArgumentError, from a format of PyUnicode_FromFormat's.
bool refuse(const char *name, const char *format, ...);

// A kernel is a capsule, whose context is its SxDevice.
#define KERNEL_CAPSULE "systolix.kernel"

// A type is one integer in Python: DLPack's code, and then a byte of bits.
static inline PyObject *dtype_to_python(DLDataType dtype)
{
    return PyLong_FromLong(dtype.code << 8 | dtype.bits);
}

PyObject *shape_to_python(const int64_t *shape, int ndim);

// call.c

PyObject *call_run(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *call_describe(PyObject *module, PyObject *arguments);
PyObject *call_output_shapes(PyObject *module, PyObject *arguments);
