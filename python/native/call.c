// A call from Python: read the arguments, find the kernel for their device, have their framework
// make the outputs, and run in its stream without the GIL.

#include <stdlib.h>

#include "operand.h"

typedef struct {
    const Names *names;
    SxKernel *kernel;
    SxSignature signature;
    int input_count;
    PyObject *values;     // a tuple: the inputs, and perhaps the outputs or None in their places
    PyObject *frameworks; // maps a type to its Framework or to None
    PyObject *kernels;    // maps a DLPack device, as its number and a byte of type, to its kernel
    PyObject *capsule;    // of that kernel
    Operand *operands;
    SxArgument *arguments;
    const Operand *leader; // whose device, framework and stream the call takes
    PyObject *asked;       // the latest framework's function to be asked about tracing
    PyObject *seen_signs;  // the latest whose signs of the thread were looked at
    bool needs_tracing;
} Call;

static bool begin(Call *call, PyObject *kernel)
{
    call->kernel = PyCapsule_GetPointer(kernel, KERNEL_CAPSULE);
    if (!call->kernel)
        return false;
    call->signature = sx_signature(call->kernel);
    call->input_count = call->signature.parameter_count - call->signature.output_count;
    size_t count = (size_t)call->signature.parameter_count;
    call->operands = PyMem_Calloc(count, sizeof(Operand) + sizeof(SxArgument));
    if (!call->operands) {
        PyErr_NoMemory();
        return false;
    }
    call->arguments = (SxArgument *)(call->operands + count);
    for (size_t i = 0; i < count; i++)
        call->arguments[i] = sx_tensor(&call->operands[i].tensor);
    return true;
}

static PyObject *end(Call *call, PyObject *result)
{
    for (int i = 0; call->operands && i < call->signature.parameter_count; i++)
        operand_release(&call->operands[i]);
    PyMem_Free(call->operands);
    Py_XDECREF(call->capsule);
    return result;
}

// 1 if any of a group holds, 0 if none does, or -1 once one has raised. `array` may be NULL.
static int shows_sign(PyObject *signs, int group, PyObject *array)
{
    PyObject *functions = PyTuple_GetItem(signs, group);
    int shows = 0;
    for (Py_ssize_t i = 0; !shows && i < PyTuple_Size(functions); i++) {
        PyObject *answer = PyObject_CallFunctionObjArgs(PyTuple_GetItem(functions, i), array, NULL);
        shows = answer ? PyObject_IsTrue(answer) : -1;
        Py_XDECREF(answer);
    }
    return shows;
}

static int may_need_tracing(Call *call, const Operand *operand, DLDataType dtype)
{
    PyObject *signs = framework_field(operand->framework, FRAMEWORK_SIGNS);
    if (!signs)
        return 1;
    int shows = signs == call->seen_signs ? 0 : shows_sign(signs, SIGNS_OF_THREAD, NULL);
    call->seen_signs = signs;
    if (!shows && dtype.code == kDLComplex)
        shows = shows_sign(signs, SIGNS_OF_COMPLEX_ARRAY, operand->array);
    return shows ?: shows_sign(signs, SIGNS_OF_ARRAY, operand->array);
}

// A framework looks at all the values at once, so a run of its arrays costs one call of Python.
static bool ask_about_tracing(Call *call, const Operand *operand, DLDataType dtype)
{
    PyObject *function = framework_field(operand->framework, FRAMEWORK_NEEDS_TRACING);
    int may = function && function != call->asked ? may_need_tracing(call, operand, dtype) : 0;
    if (may <= 0)
        return may == 0;
    call->asked = function;
    PyObject *answer = PyObject_CallFunctionObjArgs(function, call->values, NULL);
    call->needs_tracing = answer == Py_True;
    Py_XDECREF(answer);
    return answer != NULL;
}

static bool announce_write(const Operand *operand)
{
    PyObject *function = framework_field(operand->framework, FRAMEWORK_WILL_WRITE);
    PyObject *answer = function ? PyObject_CallFunctionObjArgs(function, operand->array, NULL)
                                : Py_NewRef(Py_None);
    Py_XDECREF(answer);
    return answer != NULL;
}

static bool is_on_host(const Operand *operand)
{
    DLDeviceType type = operand->tensor.device.device_type;
    return type == kDLCPU || type == kDLCUDAHost;
}

static bool read_given_array(Call *call, int index, PyObject *array)
{
    const SxParameter *parameter = &call->signature.parameters[index];
    Operand *operand = &call->operands[index];
    operand->array = Py_NewRef(array);
    operand->framework = memo_get(call->frameworks, (PyObject *)Py_TYPE(array));
    if (operand->framework == Py_None)
        return refuse("argument-kind",
                      "'%s' is of %S, but must be an array of NumPy or of a library with DLPack",
                      parameter->name, Py_TYPE(array));
    if (!operand->framework || !ask_about_tracing(call, operand, parameter->dtype))
        return false;
    if (call->needs_tracing)
        return true;
    if (!operand_read_array(operand, parameter, call->names))
        return false;
    if (!call->leader || (is_on_host(call->leader) && !is_on_host(operand)))
        call->leader = operand;
    return parameter->role != SX_OUTPUT || announce_write(operand);
}

// An array of rank 0 may stand for it, and have a gradient like any other.
static bool read_given_scalar(Call *call, int index, PyObject *value)
{
    const SxParameter *parameter = &call->signature.parameters[index];
    if (!PyFloat_Check(value) && !PyLong_Check(value)) {
        Operand operand = {value,
                           .framework = memo_get(call->frameworks, (PyObject *)Py_TYPE(value))};
        bool is_asked =
            operand.framework &&
            (operand.framework == Py_None || !framework_field(operand.framework, FRAMEWORK_SIGNS) ||
             ask_about_tracing(call, &operand, parameter->dtype));
        Py_XDECREF(operand.framework);
        if (!is_asked || call->needs_tracing)
            return is_asked;
    }
    return operand_read_scalar(&call->arguments[index], parameter, value, call->names);
}

static bool read_values(Call *call)
{
    Py_ssize_t count = PyTuple_Size(call->values);
    for (int i = 0; i < count && i < call->signature.parameter_count && !call->needs_tracing; i++) {
        const SxParameter *parameter = &call->signature.parameters[i];
        PyObject *value = PyTuple_GetItem(call->values, i);
        if (parameter->role == SX_OUTPUT && value == Py_None)
            continue;
        if (!(parameter->role == SX_SCALAR ? read_given_scalar(call, i, value)
                                           : read_given_array(call, i, value)))
            return false;
    }
    return count >= 0;
}

static bool find_kernel(Call *call)
{
    DLDevice device = {kDLCPU, 0};
    if (call->leader && !is_on_host(call->leader))
        device = call->leader->tensor.device;
    PyObject *key = PyLong_FromLong((long)device.device_id << 8 | device.device_type);
    call->capsule = key ? memo_get(call->kernels, key) : NULL;
    Py_XDECREF(key);
    call->kernel = call->capsule ? PyCapsule_GetPointer(call->capsule, KERNEL_CAPSULE) : NULL;
    return call->kernel != NULL;
}

static PyObject *output_shape(const Call *call, int index)
{
    SxError error;
    int64_t shape[SX_MAX_RANK];
    SxStatus status = sx_output_shape(call->kernel, call->arguments, call->input_count,
                                      index - call->input_count, shape, &error);
    return report(status, &error) ? shape_to_python(shape, call->signature.parameters[index].ndim)
                                  : NULL;
}

static bool make_output(Call *call, int index, PyObject *shape)
{
    const SxParameter *parameter = &call->signature.parameters[index];
    Operand *operand = &call->operands[index];
    operand->framework =
        call->leader ? Py_NewRef(call->leader->framework) : memo_get(call->frameworks, Py_None);
    PyObject *dtype = operand->framework ? dtype_to_python(parameter->dtype) : NULL;
    if (!dtype)
        return false;
    operand->array = PyObject_CallFunctionObjArgs(
        framework_field(operand->framework, FRAMEWORK_EMPTY),
        call->leader ? call->leader->array : Py_None, shape, dtype, NULL);
    Py_DECREF(dtype);
    return operand->array && operand_read_array(operand, parameter, call->names);
}

static bool imagine_output(Call *call, int index, PyObject *shape)
{
    return operand_read_shape(&call->operands[index], &call->signature.parameters[index], shape);
}

static bool complete_outputs(Call *call, bool (*supply)(Call *call, int index, PyObject *shape))
{
    for (int i = call->input_count; i < call->signature.parameter_count; i++) {
        if (call->operands[i].array)
            continue;
        PyObject *shape = output_shape(call, i);
        bool is_supplied = shape && supply(call, i, shape);
        Py_XDECREF(shape);
        if (!is_supplied)
            return false;
    }
    return true;
}

static bool wait_for(const Call *call, void *stream)
{
    SxError error;
    SxDevice *device = PyCapsule_GetContext(call->capsule);
    PyThreadState *thread = PyEval_SaveThread();
    SxStatus status = sx_wait(device, stream, &error);
    PyEval_RestoreThread(thread);
    return report(status, &error);
}

static bool launch(const Call *call, void *stream)
{
    SxError error;
    PyThreadState *thread = PyEval_SaveThread();
    SxStatus status =
        sx_run(call->kernel, call->arguments, call->signature.parameter_count, stream, &error);
    PyEval_RestoreThread(thread);
    return report(status, &error);
}

// Only the leader's framework orders its work around ours, and only if it shows its stream. For
// any other the host waits, before and after.
static bool launch_in_order(const Call *call)
{
    const Operand *leader = call->leader;
    void *stream = NULL;
    if (!leader || leader->tensor.device.device_type == kDLCPU)
        return launch(call, stream);
    if (is_on_host(leader)) // pinned, and the kernel may be tied to a GPU
        return launch(call, stream) && wait_for(call, stream);
    if (!framework_stream(leader->framework, leader->tensor.device, &stream))
        return false;
    PyObject *stream_function = framework_field(leader->framework, FRAMEWORK_STREAM);
    bool must_wait = !stream_function;
    for (int i = 0; i < call->signature.parameter_count; i++) {
        const Operand *operand = &call->operands[i];
        if (!operand->array ||
            framework_field(operand->framework, FRAMEWORK_STREAM) == stream_function)
            continue;
        void *other = stream;
        if (!is_on_host(operand) &&
            !framework_stream(operand->framework, leader->tensor.device, &other))
            return false;
        if (other != stream && !wait_for(call, other))
            return false;
        must_wait = true;
    }
    return launch(call, stream) && (!must_wait || wait_for(call, stream));
}

static PyObject *outputs_of(const Call *call)
{
    const Operand *outputs = call->operands + call->input_count;
    if (call->signature.output_count == 1)
        return Py_NewRef(outputs->array);
    PyObject *tuple = PyTuple_New(call->signature.output_count);
    for (int i = 0; tuple && i < call->signature.output_count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(outputs[i].array));
    return tuple;
}

static PyObject *run(Call *call, PyObject *stream)
{
    if (!read_values(call))
        return NULL;
    if (call->needs_tracing)
        Py_RETURN_NOTIMPLEMENTED;
    void *address = stream ? PyLong_AsVoidPtr(stream) : NULL;
    bool has_run = !PyErr_Occurred() && find_kernel(call) && complete_outputs(call, make_output) &&
                   (stream ? launch(call, address) : launch_in_order(call));
    return has_run ? outputs_of(call) : NULL;
}

PyObject *call_run(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    enum { KERNEL, KERNELS, FRAMEWORKS, VALUES, STREAM };
    if (count <= VALUES)
        return PyErr_Format(PyExc_TypeError, "run() takes 4 or 5 arguments");
    Call call = {.names = PyModule_GetState(module),
                 .values = arguments[VALUES],
                 .frameworks = arguments[FRAMEWORKS],
                 .kernels = arguments[KERNELS]};
    PyObject *stream = count > STREAM ? arguments[STREAM] : NULL;
    return end(&call, begin(&call, arguments[KERNEL]) ? run(&call, stream) : NULL);
}

static PyObject *describe(Call *call, bool wants_source)
{
    int count = PyTuple_Size(call->values) ? call->signature.parameter_count : 0;
    if (count && !read_values(call))
        return NULL;
    if (call->needs_tracing) {
        refuse("argument-kind", "only plain arrays can be described: detach them first");
        return NULL;
    }
    if (count && !(find_kernel(call) && complete_outputs(call, imagine_output)))
        return NULL;
    SxError error;
    char *text;
    PyThreadState *thread = PyEval_SaveThread();
    SxStatus status =
        (wants_source ? sx_emit : sx_explain)(call->kernel, call->arguments, count, &text, &error);
    PyEval_RestoreThread(thread);
    PyObject *result = report(status, &error) ? PyUnicode_FromString(text) : NULL;
    free(text);
    return result;
}

PyObject *call_describe(PyObject *module, PyObject *arguments)
{
    Call call = {.names = PyModule_GetState(module)};
    PyObject *kernel;
    int wants_source;
    if (!PyArg_ParseTuple(arguments, "OOOO!p", &kernel, &call.kernels, &call.frameworks,
                          &PyTuple_Type, &call.values, &wants_source))
        return NULL;
    return end(&call, begin(&call, kernel) ? describe(&call, wants_source) : NULL);
}

static PyObject *output_shapes(Call *call)
{
    for (int i = 0; i < call->input_count; i++) {
        const SxParameter *parameter = &call->signature.parameters[i];
        PyObject *value = PyTuple_GetItem(call->values, i);
        if (!value ||
            !(parameter->role == SX_SCALAR
                  ? operand_read_scalar(&call->arguments[i], parameter, value, call->names)
                  : operand_read_shape(&call->operands[i], parameter, value)))
            return NULL;
    }
    PyObject *shapes = PyTuple_New(call->signature.output_count);
    for (int i = 0; shapes && i < call->signature.output_count; i++) {
        PyObject *shape = output_shape(call, call->input_count + i);
        if (shape)
            PyTuple_SetItem(shapes, i, shape);
        else
            Py_CLEAR(shapes);
    }
    return shapes;
}

PyObject *call_output_shapes(PyObject *module, PyObject *arguments)
{
    Call call = {.names = PyModule_GetState(module)};
    PyObject *kernel;
    if (!PyArg_ParseTuple(arguments, "OO!", &kernel, &PyTuple_Type, &call.values))
        return NULL;
    return end(&call, begin(&call, kernel) ? output_shapes(&call) : NULL);
}
