// A call's sizes and layouts, checked against the kernel. A binding depends on neither the tensors'
// addresses, beyond their alignment and which are equal, nor the scalars that are mere data, so
// calls can share one.

#pragma once

#include "api/argument.h"
#include "api/sizes.h"
#include "api/view.h"
#include "device/program.h"
#include "interp/interp.h"
#include "systolix.h"

typedef struct {
    Sizes sizes;
    int64_t *size_values; // in the kernel's order
    View *views;          // one for each parameter; a scalar's is unused
    int *overwriters;     // the place of the output that takes each parameter's memory, or 0
    Setting setting;
} Binding;

// The sizes that the arguments before the outputs give.
Sizes binding_read_sizes(Job *job, const Spec *spec, const SxArgument *inputs);

// With one argument for each parameter. Their data is not read.
const Binding *binding_new(Job *job, const Spec *spec, const SxArgument *arguments);

// For dense and aligned tensors of these sizes.
const Binding *binding_of_sizes(Sizes *sizes);

// What the interpreter takes, for arguments in host memory that suit the binding.
Arguments binding_host_arguments(Job *job, const Binding *binding, const SxArgument *arguments);

// An output that may share memory with another tensor, unless as its overwriter; or two NULLs.
typedef struct {
    const Tensor *output, *other;
} Overlap;

Overlap binding_find_overlap(const Binding *binding, const ProgramArgument *arguments);

static inline bool parameter_is_input_tensor(Parameter parameter)
{
    return parameter.tensor && parameter.tensor->role == TENSOR_INPUT;
}

static inline bool parameter_is_output(Parameter parameter)
{
    return parameter.tensor && parameter.tensor->role == TENSOR_OUTPUT;
}

// The place of an output that starts where an input tensor does, or else 0.
static inline int binding_find_twin(const Kernel *kernel, const SxArgument *arguments, int input)
{
    const DLTensor *own = arguments[input].tensor;
    for (int i = kernel->parameters.count - 1; parameter_is_output(kernel->parameters.items[i]);
         i--)
        if (argument_address(arguments[i].tensor) == argument_address(own) &&
            (own->device.device_type != kDLOpenCL || arguments[i].tensor->data == own->data))
            return i;
    return 0;
}
