// Binds a call's arguments to a kernel's sizes and layouts.

#include "api/binding.h"

#include "analysis/update.h"
#include "api/argument.h"

static const char *label_of(Job *job, const Tensor *tensor)
{
    return job_format(job, "'%s'", tensor->name);
}

Sizes binding_read_sizes(Job *job, const Spec *spec, const SxArgument *inputs)
{
    const Parameter *parameters = spec->kernel->parameters.items;
    int count = 0;
    Sizes sizes = sizes_new(job, spec);
    for (; count < spec->kernel->parameters.count && !parameter_is_output(parameters[count]);
         count++) {
        const Tensor *tensor = parameters[count].tensor;
        const Var *scalar = parameters[count].scalar;
        if (tensor)
            sizes_read_shape(&sizes, tensor, argument_tensor(job, tensor, &inputs[count])->shape,
                             label_of(job, tensor));
        else
            sizes_set(&sizes, scalar, argument_scalar(job, scalar, &inputs[count]), NULL);
    }
    sizes_solve(&sizes);
    sizes_check(&sizes);
    for (int i = 0; i < count; i++)
        if (parameters[i].tensor)
            sizes_check_shape(&sizes, parameters[i].tensor, inputs[i].tensor->shape,
                              label_of(job, parameters[i].tensor));
    prove_call(job, spec->proof, &sizes.values);
    return sizes;
}

// `given` is NULL for a dense and aligned tensor.
static void bind_tensor(Binding *binding, int index, const DLTensor *given)
{
    Job *job = binding->sizes.job;
    const Spec *spec = binding->sizes.spec;
    const Tensor *tensor = spec->kernel->parameters.items[index].tensor;
    View *view = &binding->views[index];
    *view = (View){.rank = tensor->rank, .element_bytes = type_bytes(tensor->type)};
    sizes_shape(&binding->sizes, tensor, view->shape);

    const int64_t *strides = given ? given->strides : NULL;
    uintptr_t address = given && view_elements(view) > 0 ? argument_address(given) : 0;
    if (!view_complete(view, strides, address, spec->usages[index].has_views))
        diag_abandon(job, STATUS_BAD_ARGUMENT, "size-too-large",
                     "'%s' has strides %s, which reach beyond any memory", tensor->name,
                     shape_text(job, view->strides, view->rank));
    if (tensor->role == TENSOR_OUTPUT && view_overlaps_itself(view))
        diag_abandon(job, STATUS_BAD_ARGUMENT, "overlap",
                     "output '%s' may overlap itself: it has shape %s and strides %s", tensor->name,
                     shape_text(job, view->shape, view->rank),
                     shape_text(job, strides ? strides : view->strides, view->rank));
    // A CPU's vectors are loaded alike from any address, so alignment need not cost a compilation.
    if (spec->target && spec->target->has_simd)
        view->layout.align_bytes = view->element_bytes;
    map_put(job, &binding->setting.layouts, tensor, &view->layout);
}

static bool are_alike(const View *a, const View *b)
{
    size_t bytes = (size_t)a->rank * sizeof *a->shape;
    return a->rank == b->rank && memcmp(a->shape, b->shape, bytes) == 0 &&
           memcmp(a->strides, b->strides, bytes) == 0;
}

// One bitstream serves all calls of a kernel, and it keeps its inputs apart.
static void bind_overwritten(Binding *binding, const SxArgument *arguments)
{
    const Spec *spec = binding->sizes.spec;
    const Parameter *parameters = spec->kernel->parameters.items;
    if (spec->target && spec->target->is_spatial)
        return;
    for (int i = 0; i < spec->kernel->parameters.count; i++) {
        int twin = parameter_is_input_tensor(parameters[i])
                       ? binding_find_twin(spec->kernel, arguments, i)
                       : 0;
        const Tensor *input = parameters[i].tensor, *output = parameters[twin].tensor;
        if (twin && view_elements(&binding->views[i]) > 0 &&
            type_equal(input->type, output->type) &&
            are_alike(&binding->views[i], &binding->views[twin]) &&
            kernel_updates(spec->kernel, input, output)) {
            binding->overwriters[i] = twin;
            map_put(binding->sizes.job, &binding->setting.overwritten, input, output);
        }
    }
}

static const Binding *bind(Sizes *sizes, const SxArgument *arguments)
{
    static const Value zero;
    Job *job = sizes->job;
    const Spec *spec = sizes->spec;
    const Kernel *kernel = spec->kernel;
    Binding *binding = job_make(job, Binding, .sizes = *sizes,
                                .size_values = job_array(job, int64_t, kernel->sizes.count),
                                .views = job_array(job, View, kernel->parameters.count),
                                .overwriters = job_array(job, int, kernel->parameters.count),
                                .setting = {.target = spec->target, .math = spec->math});
    for (int i = 0; i < kernel->sizes.count; i++) {
        const Value *value = map_get(&sizes->values, kernel->sizes.items[i]);
        binding->size_values[i] = value->i;
        map_put(job, &binding->setting.sizes, kernel->sizes.items[i], value);
    }
    for (int i = 0; i < kernel->parameters.count; i++) {
        const Var *scalar = kernel->parameters.items[i].scalar;
        if (!scalar)
            bind_tensor(binding, i, arguments ? arguments[i].tensor : NULL);
        else if (scalar_is_integer(scalar->type.scalar)) // mere data must not sway the schedule
            map_put(job, &binding->setting.sizes, scalar,
                    spec->usages[i].shapes_call ? map_get(&sizes->values, scalar) : &zero);
    }
    if (arguments)
        bind_overwritten(binding, arguments);
    return binding;
}

const Binding *binding_new(Job *job, const Spec *spec, const SxArgument *arguments)
{
    Sizes sizes = binding_read_sizes(job, spec, arguments);
    for (int i = 0; i < spec->kernel->parameters.count; i++) {
        Parameter output = spec->kernel->parameters.items[i];
        if (parameter_is_output(output))
            sizes_check_shape(&sizes, output.tensor,
                              argument_tensor(job, output.tensor, &arguments[i])->shape,
                              label_of(job, output.tensor));
    }
    return bind(&sizes, arguments);
}

const Binding *binding_of_sizes(Sizes *sizes)
{
    sizes_check(sizes);
    return bind(sizes, NULL);
}

Arguments binding_host_arguments(Job *job, const Binding *binding, const SxArgument *arguments)
{
    const Kernel *kernel = binding->sizes.spec->kernel;
    Arguments host = {0};
    list_each (it, &kernel->sizes)
        map_put(job, &host.values, *it, map_get(&binding->sizes.values, *it));
    for (int i = 0; i < kernel->parameters.count; i++) {
        Parameter parameter = kernel->parameters.items[i];
        if (parameter.scalar) {
            Value value = argument_scalar(job, parameter.scalar, &arguments[i]);
            map_put(job, &host.values, parameter.scalar, job_copy(job, &value, sizeof value));
            continue;
        }
        HostTensor *tensor = job_array(job, HostTensor, 1);
        const DLTensor *given = arguments[i].tensor;
        char *data = argument_data(job, parameter.tensor, given, (DLDevice){kDLCPU, 0});
        tensor->data = data ? data + given->byte_offset : NULL;
        memcpy(tensor->shape, binding->views[i].shape, sizeof tensor->shape);
        memcpy(tensor->strides, binding->views[i].strides, sizeof tensor->strides);
        map_put(job, &host.tensors, parameter.tensor, tensor);
    }
    return host;
}

Overlap binding_find_overlap(const Binding *binding, const ProgramArgument *arguments)
{
    const Kernel *kernel = binding->sizes.spec->kernel;
    const Parameter *parameters = kernel->parameters.items;
    for (int i = kernel->parameters.count - 1; i >= 0 && parameter_is_output(parameters[i]); i--) {
        for (int j = 0; j < i; j++) {
            const Address *a = &arguments[i].data, *b = &arguments[j].data;
            if (parameters[j].tensor && a->object == b->object && binding->overwriters[j] != i &&
                views_overlap(&binding->views[i], a->at, &binding->views[j], b->at))
                return (Overlap){parameters[i].tensor, parameters[j].tensor};
        }
    }
    return (Overlap){0};
}
