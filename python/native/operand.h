// Reads Python's arrays and numbers as the arguments of a call, copying no elements.

#pragma once

#include "native.h"

// The fields of a Framework, which _framework.py describes.
enum {
    FRAMEWORK_EMPTY,
    FRAMEWORK_EXCHANGE,
    FRAMEWORK_EXPORT,
    FRAMEWORK_DTYPES,
    FRAMEWORK_STREAM,
    FRAMEWORK_NEEDS_TRACING,
    FRAMEWORK_SIGNS,
    FRAMEWORK_WILL_WRITE,
};

enum { SIGNS_OF_THREAD, SIGNS_OF_ARRAY, SIGNS_OF_COMPLEX_ARRAY };

// Borrowed. NULL if the field is None.
static inline PyObject *framework_field(PyObject *framework, int field)
{
    PyObject *value = PyTuple_GetItem(framework, field);
    return value == Py_None ? NULL : value;
}

// As `memo[key]` for a Memo, which goes by way of Python only for a key that is new.
static inline PyObject *memo_get(PyObject *memo, PyObject *key)
{
    PyObject *known = PyDict_GetItem(memo, key);
    return known ? Py_NewRef(known) : PyObject_GetItem(memo, key);
}

bool framework_stream(PyObject *framework, DLDevice device, void **stream);

// It starts zeroed, and must be released whether or not reading it succeeded.
typedef struct {
    PyObject *array, *framework;
    PyObject *capsule; // this or the buffer keeps the memory where it is
    Py_buffer buffer;
    DLTensor tensor;
    // Our own, since another thread may reshape the array while the kernel runs.
    int64_t shape[SX_MAX_RANK], strides[SX_MAX_RANK];
} Operand;

// Fills in the tensor of an operand that has its array and framework.
bool operand_read_array(Operand *operand, const SxParameter *parameter, const Names *names);
// A tensor without data, from a tuple of extents.
bool operand_read_shape(Operand *operand, const SxParameter *parameter, PyObject *shape);
void operand_release(Operand *operand);

bool operand_read_scalar(SxArgument *argument, const SxParameter *parameter, PyObject *value,
                         const Names *names);
