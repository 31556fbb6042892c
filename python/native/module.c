// systolix._native: the C API on Python's stable ABI, with devices and kernels as capsules.
// _native.pyi describes its functions.

#include "native.h"

#define DEVICE_CAPSULE "systolix.device"

static bool report_text(SxStatus status, PyObject *message)
{
    PyObject *errors = message ? PyImport_ImportModule("systolix._errors") : NULL;
    PyObject *function = errors ? PyDict_GetItemString(PyModule_GetDict(errors), "report") : NULL;
    PyObject *result = function ? PyObject_CallFunction(function, "iO", status, message) : NULL;
    Py_XDECREF(result);
    Py_XDECREF(errors);
    Py_XDECREF(message);
    return result != NULL;
}

bool report(SxStatus status, const SxError *error)
{
    return (status == SX_OK && !error->message[0]) ||
           report_text(status, PyUnicode_FromFormat("%s", error->message));
}

bool refuse(const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *text = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (text)
        report_text(SX_BAD_ARGUMENT, PyUnicode_FromFormat("error: %U [%s]", text, name));
    Py_XDECREF(text);
    return false;
}

// Takes over `item`. If that is NULL, the tuple is released and becomes NULL too.
static void put(PyObject **tuple, int index, PyObject *item)
{
    if (item)
        PyTuple_SetItem(*tuple, index, item);
    else
        Py_CLEAR(*tuple);
}

PyObject *shape_to_python(const int64_t *shape, int ndim)
{
    PyObject *tuple = PyTuple_New(ndim);
    for (int d = 0; tuple && d < ndim; d++)
        put(&tuple, d, PyLong_FromLongLong(shape[d]));
    return tuple;
}

static PyObject *version(PyObject *module, PyObject *none)
{
    (void)module, (void)none;
    return PyUnicode_FromString(sx_version());
}

static PyObject *count_devices(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *kind;
    if (!PyArg_ParseTuple(arguments, "s", &kind))
        return NULL;
    SxError error;
    int count;
    PyThreadState *thread = PyEval_SaveThread();
    SxStatus status = sx_device_count(kind, &count, &error);
    PyEval_RestoreThread(thread);
    return report(status, &error) ? PyLong_FromLong(count) : NULL;
}

static void close_device(PyObject *capsule)
{
    sx_device_close(PyCapsule_GetPointer(capsule, DEVICE_CAPSULE));
}

static PyObject *open_device(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    SxError error;
    SxDevice *device;
    PyThreadState *thread = PyEval_SaveThread();
    SxStatus status = sx_device_open(name, &device, &error);
    PyEval_RestoreThread(thread);
    PyObject *capsule =
        report(status, &error) ? PyCapsule_New(device, DEVICE_CAPSULE, close_device) : NULL;
    if (!capsule)
        sx_device_close(device);
    return capsule;
}

// This waits for the kernel's launches.
static void free_kernel(PyObject *capsule)
{
    SxKernel *kernel = PyCapsule_GetPointer(capsule, KERNEL_CAPSULE);
    PyThreadState *thread = PyEval_SaveThread();
    sx_kernel_free(kernel);
    PyEval_RestoreThread(thread);
}

static PyObject *compile_for(SxDevice *device, const char *text, const SxOptions *options)
{
    SxError error;
    SxKernel *kernel;
    PyThreadState *thread = PyEval_SaveThread();
    SxStatus status = sx_compile(device, text, options, &kernel, &error);
    PyEval_RestoreThread(thread);
    PyObject *capsule =
        report(status, &error) ? PyCapsule_New(kernel, KERNEL_CAPSULE, free_kernel) : NULL;
    if (capsule)
        PyCapsule_SetContext(capsule, device);
    else
        sx_kernel_free(kernel);
    return capsule;
}

static PyObject *compile(PyObject *module, PyObject *arguments)
{
    (void)module;
    SxOptions options = {0};
    PyObject *capsule, *defines;
    const char *text;
    int math, never_waits;
    if (!PyArg_ParseTuple(arguments, "OyyzO!zyizp", &capsule, &text, &options.file_name,
                          &options.kernel, &PyTuple_Type, &defines, &options.schedule,
                          &options.schedule_file_name, &math, &options.arch, &never_waits))
        return NULL;
    SxDevice *device = PyCapsule_GetPointer(capsule, DEVICE_CAPSULE);
    options.math = (SxMath)math;
    options.never_waits = never_waits;
    options.define_count = (int)PyTuple_Size(defines);
    const char **texts = (const char **)PyMem_Calloc((size_t)options.define_count, sizeof *texts);
    if (!texts)
        return PyErr_NoMemory();
    for (int i = 0; i < options.define_count && !PyErr_Occurred(); i++)
        PyArg_Parse(PyTuple_GetItem(defines, i), "s", &texts[i]);
    options.defines = texts;
    PyObject *kernel = PyErr_Occurred() ? NULL : compile_for(device, text, &options);
    PyMem_Free((void *)texts);
    return kernel;
}

static PyObject *parameter_to_python(const SxParameter *parameter)
{
    PyObject *shape = PyTuple_New(parameter->ndim);
    for (int d = 0; shape && d < parameter->ndim; d++)
        put(&shape, d, PyUnicode_FromString(parameter->shape[d]));
    return Py_BuildValue("siNN", parameter->name, (int)parameter->role,
                         dtype_to_python(parameter->dtype), shape);
}

static PyObject *signature(PyObject *module, PyObject *capsule)
{
    (void)module;
    const SxKernel *kernel = PyCapsule_GetPointer(capsule, KERNEL_CAPSULE);
    if (!kernel)
        return NULL;
    SxSignature found = sx_signature(kernel);
    PyObject *parameters = PyTuple_New(found.parameter_count);
    for (int i = 0; parameters && i < found.parameter_count; i++)
        put(&parameters, i, parameter_to_python(&found.parameters[i]));
    return Py_BuildValue("sN", found.name, parameters);
}

static int intern_names(PyObject *module)
{
    Names *names = PyModule_GetState(module);
    names->dtype = PyUnicode_InternFromString("dtype");
    names->ndim = PyUnicode_InternFromString("ndim");
    names->item = PyUnicode_InternFromString("item");
    return names->dtype && names->ndim && names->item ? 0 : -1;
}

static void free_names(void *module)
{
    Names *names = PyModule_GetState(module);
    Py_XDECREF(names->dtype);
    Py_XDECREF(names->ndim);
    Py_XDECREF(names->item);
}

static PyMethodDef functions[] = {
    {"version", version, METH_NOARGS, NULL},
    {"count_devices", count_devices, METH_VARARGS, NULL},
    {"open_device", open_device, METH_VARARGS, NULL},
    {"compile", compile, METH_VARARGS, NULL},
    {"signature", signature, METH_O, NULL},
    {"run", (PyCFunction)(void (*)(void))call_run, METH_FASTCALL, NULL},
    {"describe", call_describe, METH_VARARGS, NULL},
    {"output_shapes", call_output_shapes, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef_Slot slots[] = {{Py_mod_exec, (void *)intern_names}, {0}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,   .m_name = "systolix._native",
    .m_size = sizeof(Names), .m_methods = functions,
    .m_slots = slots,        .m_free = free_names,
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    return PyModuleDef_Init(&definition);
}
