// Samplers.

#include "icd/memory.h"

static void destroy(void *object)
{
    object_release(((cl_sampler)object)->context);
}

uint64_t sampler_bits(cl_sampler sampler)
{
    static const uint64_t addressing[] = {
        [CL_ADDRESS_NONE - CL_ADDRESS_NONE] = CLC_SAMPLER_ADDRESS_NONE,
        [CL_ADDRESS_CLAMP_TO_EDGE - CL_ADDRESS_NONE] = CLC_SAMPLER_CLAMP_TO_EDGE,
        [CL_ADDRESS_CLAMP - CL_ADDRESS_NONE] = CLC_SAMPLER_CLAMP,
        [CL_ADDRESS_REPEAT - CL_ADDRESS_NONE] = CLC_SAMPLER_REPEAT,
        [CL_ADDRESS_MIRRORED_REPEAT - CL_ADDRESS_NONE] = CLC_SAMPLER_MIRRORED_REPEAT,
    };
    return (sampler->is_normalized ? CLC_SAMPLER_NORMALIZED : 0) |
           addressing[sampler->addressing - CL_ADDRESS_NONE] |
           (sampler->filter == CL_FILTER_LINEAR ? CLC_SAMPLER_LINEAR : CLC_SAMPLER_NEAREST);
}

// The other parameters are the defaults for what the list leaves out.
static cl_sampler create(cl_context context, const cl_sampler_properties *list,
                         cl_bool is_normalized, cl_addressing_mode addressing,
                         cl_filter_mode filter, cl_int *error_out)
{
    if (!is_live(context))
        return object_deliver(NULL, CL_INVALID_CONTEXT, error_out);
    Property known[] = {{.name = CL_SAMPLER_NORMALIZED_COORDS, .value = is_normalized},
                        {.name = CL_SAMPLER_ADDRESSING_MODE, .value = addressing},
                        {.name = CL_SAMPLER_FILTER_MODE, .value = filter}};
    Properties properties;
    if (!properties_read(list, known, COUNT_OF(known), &properties) || known[0].value > CL_TRUE ||
        known[1].value < CL_ADDRESS_NONE || known[1].value > CL_ADDRESS_MIRRORED_REPEAT ||
        known[2].value < CL_FILTER_NEAREST || known[2].value > CL_FILTER_LINEAR)
        return object_deliver(NULL, CL_INVALID_VALUE, error_out);
    cl_sampler sampler = object_new(OBJECT_SAMPLER, sizeof *sampler, destroy);
    if (sampler) {
        sampler->context = object_retain(context);
        sampler->is_normalized = (cl_bool)known[0].value;
        sampler->addressing = (cl_addressing_mode)known[1].value;
        sampler->filter = (cl_filter_mode)known[2].value;
        sampler->properties = properties;
    }
    return object_deliver(sampler, sampler ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY, error_out);
}

cl_sampler clCreateSampler(cl_context context, cl_bool is_normalized, cl_addressing_mode addressing,
                           cl_filter_mode filter, cl_int *error_out)
{
    return create(context, NULL, is_normalized, addressing, filter, error_out);
}

cl_sampler clCreateSamplerWithProperties(cl_context context, const cl_sampler_properties *list,
                                         cl_int *error_out)
{
    return create(context, list, CL_TRUE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST, error_out);
}

cl_int clGetSamplerInfo(cl_sampler sampler, QUERY_PARAMETERS)
{
    if (!is_live(sampler))
        return CL_INVALID_SAMPLER;
    const Answer answers[] = {
        {CL_SAMPLER_REFERENCE_COUNT, VALUE(cl_uint, sampler->object.user_references)},
        {CL_SAMPLER_CONTEXT, VALUE(cl_context, sampler->context)},
        {CL_SAMPLER_NORMALIZED_COORDS, VALUE(cl_bool, sampler->is_normalized)},
        {CL_SAMPLER_ADDRESSING_MODE, VALUE(cl_addressing_mode, sampler->addressing)},
        {CL_SAMPLER_FILTER_MODE, VALUE(cl_filter_mode, sampler->filter)},
        {CL_SAMPLER_PROPERTIES, ARRAY(sampler->properties.words, sampler->properties.count)},
    };
    return query_answer(QUERY, answers, COUNT_OF(answers));
}
