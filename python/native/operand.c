// An array is read in the quickest way that its framework offers: DLPack's table of C functions, a
// DLPack capsule, or the buffer protocol.

#include "operand.h"

#include "dlpack_1.h"

static const Exchange *exchange_of(PyObject *framework)
{
    PyObject *capsule = framework_field(framework, FRAMEWORK_EXCHANGE);
    if (!capsule || !PyCapsule_IsValid(capsule, EXCHANGE_CAPSULE))
        return NULL;
    const Exchange *exchange = PyCapsule_GetPointer(capsule, EXCHANGE_CAPSULE);
    return exchange->major == KNOWN_MAJOR_VERSION && exchange->view ? exchange : NULL;
}

bool framework_stream(PyObject *framework, DLDevice device, void **stream)
{
    const Exchange *exchange = exchange_of(framework);
    PyObject *function = framework_field(framework, FRAMEWORK_STREAM);
    *stream = NULL;
    if (exchange)
        return exchange->current_stream(device.device_type, device.device_id, stream) == 0;
    if (!function)
        return true;
    PyObject *address = PyObject_CallFunction(function, "i", device.device_id);
    *stream = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    return !PyErr_Occurred();
}

static bool check_writable(const SxParameter *parameter, bool is_read_only)
{
    return !is_read_only || parameter->role != SX_OUTPUT ||
           refuse("read-only", "output '%s' is read-only: give a writable array", parameter->name);
}

// A rank past the limit is no parameter's, and the library refuses it before it reads the extents.
static int kept_dimensions(const DLTensor *tensor)
{
    return tensor->ndim < SX_MAX_RANK ? tensor->ndim : SX_MAX_RANK;
}

// CuPy divides a negative stride by the element's size as if it had no sign. Going to bytes and
// back restores that, and changes no stride that fits in memory.
static int64_t signed_stride(const DLTensor *tensor, int d)
{
    int element_bytes = (tensor->dtype.bits + 7) / 8;
    bool is_huge = tensor->strides[d] > INT32_MAX && element_bytes > 0;
    return is_huge
               ? (int64_t)((uint64_t)tensor->strides[d] * (uint64_t)element_bytes) / element_bytes
               : tensor->strides[d];
}

static void keep(Operand *operand, const DLTensor *tensor)
{
    for (int d = 0; d < kept_dimensions(tensor); d++) {
        operand->shape[d] = tensor->shape[d];
        operand->strides[d] = tensor->strides ? signed_stride(tensor, d) : 0;
    }
    operand->tensor = *tensor;
    operand->tensor.shape = operand->shape;
    operand->tensor.strides = tensor->strides ? operand->strides : NULL;
}

// The capsule is never marked as used, so it calls the producer's deleter when it is released.
static bool read_capsule(Operand *operand, const SxParameter *parameter, PyObject *export)
{
    PyObject *capsule = operand->capsule =
        PyObject_CallFunctionObjArgs(export, operand->array, NULL);
    if (!capsule)
        return false;
    if (PyCapsule_IsValid(capsule, LEGACY_CAPSULE)) {
        const DLManagedTensor *legacy = PyCapsule_GetPointer(capsule, LEGACY_CAPSULE);
        keep(operand, &legacy->dl_tensor);
        return true;
    }
    const VersionedTensor *versioned = PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE);
    if (!versioned)
        return false;
    if (versioned->major != KNOWN_MAJOR_VERSION)
        return refuse("argument-kind", "'%s' comes as DLPack %u, but version 1 was asked for",
                      parameter->name, versioned->major);
    keep(operand, &versioned->tensor);
    return check_writable(parameter, versioned->flags & (FLAG_READ_ONLY | FLAG_IS_COPY));
}

static bool read_dtype(Operand *operand, const SxParameter *parameter, const Names *names)
{
    PyObject *dtypes = framework_field(operand->framework, FRAMEWORK_DTYPES);
    PyObject *dtype = PyObject_GetAttr(operand->array, names->dtype);
    PyObject *code = dtype ? memo_get(dtypes, dtype) : NULL;
    if (code == Py_None) {
        refuse("type-mismatch",
               "'%s' has elements of type %S, which no kernel takes: convert it with astype",
               parameter->name, dtype);
    } else if (code) {
        long number = PyLong_AsLong(code);
        operand->tensor.dtype = (DLDataType){(uint8_t)(number >> 8), (uint8_t)number, 1};
    }
    Py_XDECREF(code);
    Py_XDECREF(dtype);
    return !PyErr_Occurred();
}

// No format is asked for, since there is none for bfloat16.
static bool read_buffer(Operand *operand, const SxParameter *parameter, const Names *names)
{
    const Py_buffer *buffer = &operand->buffer;
    operand->tensor =
        (DLTensor){.device = {kDLCPU, 0}, .shape = operand->shape, .strides = operand->strides};
    if (!read_dtype(operand, parameter, names) ||
        PyObject_GetBuffer(operand->array, &operand->buffer, PyBUF_STRIDES) != 0)
        return false;
    operand->tensor.data = buffer->buf;
    operand->tensor.ndim = buffer->ndim;
    for (int d = 0; d < kept_dimensions(&operand->tensor); d++) {
        operand->shape[d] = buffer->shape[d];
        operand->strides[d] = buffer->strides[d] / buffer->itemsize;
        if (buffer->shape[d] > 1 && buffer->strides[d] % buffer->itemsize != 0)
            return refuse("misaligned",
                          "'%s' has a stride of %zd bytes between elements of %zd: pass a copy",
                          parameter->name, buffer->strides[d], buffer->itemsize);
    }
    return check_writable(parameter, buffer->readonly);
}

bool operand_read_array(Operand *operand, const SxParameter *parameter, const Names *names)
{
    const Exchange *exchange = exchange_of(operand->framework);
    PyObject *export = framework_field(operand->framework, FRAMEWORK_EXPORT);
    if (!exchange)
        return export ? read_capsule(operand, parameter, export)
                      : read_buffer(operand, parameter, names);
    DLTensor tensor;
    if (exchange->view(operand->array, &tensor) != 0)
        return false;
    keep(operand, &tensor);
    return true;
}

bool operand_read_shape(Operand *operand, const SxParameter *parameter, PyObject *shape)
{
    operand->tensor = (DLTensor){
        .ndim = (int)PyTuple_Size(shape), .dtype = parameter->dtype, .shape = operand->shape};
    for (int d = 0; d < kept_dimensions(&operand->tensor) && !PyErr_Occurred(); d++)
        operand->shape[d] = PyLong_AsLongLong(PyTuple_GetItem(shape, d));
    return !PyErr_Occurred();
}

void operand_release(Operand *operand)
{
    if (operand->buffer.obj)
        PyBuffer_Release(&operand->buffer);
    Py_XDECREF(operand->capsule);
    Py_XDECREF(operand->framework);
    Py_XDECREF(operand->array);
}

static bool read_integer(SxArgument *argument, const SxParameter *parameter, PyObject *value)
{
    int overflow;
    *argument = sx_int(PyLong_AsLongLongAndOverflow(value, &overflow));
    if (!overflow)
        return true;
    bool is_inexact = parameter->dtype.code == kDLFloat || parameter->dtype.code == kDLBfloat ||
                      parameter->dtype.code == kDLComplex;
    *argument =
        is_inexact ? sx_float(PyLong_AsDouble(value)) : sx_uint(PyLong_AsUnsignedLongLong(value));
    if (!PyErr_Occurred())
        return true;
    PyErr_Clear();
    return refuse("does-not-fit", "'%s' does not fit in 64 bits", parameter->name);
}

// What is no number becomes an argument of the wrong kind, for the library to complain of.
static bool read_number(SxArgument *argument, const SxParameter *parameter, PyObject *value)
{
    if (PyLong_Check(value))
        return read_integer(argument, parameter, value);
    if (PyFloat_Check(value))
        *argument = sx_float(PyFloat_AsDouble(value));
    else if (PyComplex_Check(value))
        *argument = sx_complex(PyComplex_RealAsDouble(value), PyComplex_ImagAsDouble(value));
    else
        *argument = sx_tensor(NULL);
    return true;
}

// NumPy's scalars are among these.
static bool is_array_of_rank_0(PyObject *value, const Names *names)
{
    PyObject *rank = PyObject_GetAttr(value, names->ndim);
    bool is_0 = rank && PyLong_AsLong(rank) == 0;
    Py_XDECREF(rank);
    PyErr_Clear();
    return is_0;
}

bool operand_read_scalar(SxArgument *argument, const SxParameter *parameter, PyObject *value,
                         const Names *names)
{
    if (!read_number(argument, parameter, value))
        return false;
    if (argument->kind != SX_ARGUMENT_TENSOR || !is_array_of_rank_0(value, names))
        return true;
    PyObject *item = PyObject_CallMethodObjArgs(value, names->item, NULL);
    bool is_read = item && read_number(argument, parameter, item);
    Py_XDECREF(item);
    return is_read;
}
