// Images and samplers, as the API sees them.

#include "rig.h"

static const cl_image_format one_int = {CL_R, CL_SIGNED_INT32};
static const size_t corner[3];

RIG_TEST(an_image_is_checked_when_it_is_made)
{
    cl_image_desc desc = {CL_MEM_OBJECT_IMAGE2D, .image_width = 4, .image_height = 4};
    cl_context context = rig.context;
    assert_not_made(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, clCreateImage, context, 0,
                    &(cl_image_format){CL_RGB, CL_FLOAT}, &desc, NULL);
    assert_not_made(CL_IMAGE_FORMAT_NOT_SUPPORTED, clCreateImage, context, 0,
                    &(cl_image_format){CL_sRGB, CL_UNORM_INT8}, &desc, NULL);
    assert_not_made(CL_INVALID_IMAGE_DESCRIPTOR, clCreateImage, context, 0, &one_int, NULL, NULL);
    desc.image_row_pitch = 8;
    assert_not_made(CL_INVALID_IMAGE_DESCRIPTOR, clCreateImage, context, CL_MEM_USE_HOST_PTR,
                    &one_int, &desc, &desc);
    assert_not_made(CL_INVALID_IMAGE_SIZE, clCreateImage2D, context, 0, &one_int, SIZE_MAX, 4, 0,
                    NULL);
    assert_not_made(CL_INVALID_VALUE, clCreateSampler, context, true, CL_ADDRESS_CLAMP, 0);
}

// Each has 4 x 4 x 4 pixels or as many of those dimensions as it can, which count up from 0.
RIG_TEST(every_type_of_image_is_written_filled_mapped_and_copied_out)
{
    static const struct {
        cl_mem_object_type type;
        int rank;
    } kinds[] = {{CL_MEM_OBJECT_IMAGE1D, 1},
                 {CL_MEM_OBJECT_IMAGE1D_ARRAY, 2},
                 {CL_MEM_OBJECT_IMAGE2D, 2},
                 {CL_MEM_OBJECT_IMAGE2D_ARRAY, 3},
                 {CL_MEM_OBJECT_IMAGE3D, 3}};
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        cl_image_desc desc = {kinds[k].type, 4, 4, 4, .image_array_size = 4};
        cl_mem image = made(clCreateImage, rig.context, 0, &one_int, &desc, NULL);
        cl_mem buffer = rig_counting(0);
        size_t whole[3], inner[3], middle[3], pitches[2];
        int expected[64], actual[64], count = 1 << 2 * kinds[k].rank, first_inner = 0;
        for (int d = 0; d < 3; d++) {
            middle[d] = d < kinds[k].rank;
            whole[d] = middle[d] ? 4 : 1;
            inner[d] = middle[d] ? 2 : 1;
            first_inner += (int)middle[d] << 2 * d;
        }
        for (int i = 0; i < count; i++) {
            size_t at[3] = {i % 4 - middle[0], i / 4 % 4 - middle[1], i / 16 - middle[2]};
            expected[i] = at[0] < inner[0] && at[1] < inner[1] && at[2] < inner[2] ? -9 : i;
        }

        assert_ok(
            clEnqueueCopyBufferToImage(rig.queue, buffer, image, 0, corner, whole, NO_EVENTS));
        assert_ok(clEnqueueFillImage(rig.queue, image, (int[4]){-9}, middle, inner, NO_EVENTS));
        int *mapped = made(clEnqueueMapImage, rig.queue, image, true, CL_MAP_WRITE, middle, inner,
                           &pitches[0], &pitches[1], NO_EVENTS);
        assert_int_equal(mapped[1], -9);
        expected[first_inner] = *mapped = 77;
        assert_ok(clEnqueueUnmapMemObject(rig.queue, image, mapped, NO_EVENTS));
        assert_ok(
            clEnqueueReadImage(rig.queue, image, true, corner, whole, 0, 0, actual, NO_EVENTS));
        assert_memory_equal(actual, expected, count * sizeof(int));
        assert_int_equal(
            clEnqueueReadImage(rig.queue, image, true, middle, whole, 0, 0, actual, NO_EVENTS),
            CL_INVALID_VALUE);
        assert_ok(clReleaseMemObject(image) | clReleaseMemObject(buffer));
    }
}

RIG_TEST(a_fill_converts_its_colour)
{
    static const struct {
        cl_image_format format;
        cl_float4 colour;
        uint32_t pixel;
    } cases[] = {
        {{CL_BGRA, CL_UNORM_INT8}, {{1, 0.5f, -3, 0.2f}}, 0x33FF8000},
        {{CL_RG, CL_HALF_FLOAT}, {{1, -2}}, 0xC0003C00},
        {{CL_RA, CL_SNORM_INT16}, {{-7, 0, 0, 1}}, 0x7FFF8001},
        {{CL_RGB, CL_UNORM_SHORT_565}, {{1, 0, 1}}, 0xF81F},
    };
    size_t one[3] = {1, 1, 1};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cl_mem image = made(clCreateImage2D, rig.context, 0, &cases[i].format, 1, 1, 0, NULL);
        uint32_t pixel = 0;
        assert_ok(clEnqueueFillImage(rig.queue, image, &cases[i].colour, corner, one, NO_EVENTS));
        assert_ok(clEnqueueReadImage(rig.queue, image, true, corner, one, 0, 0, &pixel, NO_EVENTS));
        assert_int_equal(pixel, cases[i].pixel);
        assert_ok(clReleaseMemObject(image));
    }
}

RIG_TEST(a_kernel_samples_an_image_that_views_a_buffer)
{
    cl_program program = rig_build(rig.context,
                                   "kernel void peek(read_only image2d_t image, sampler_t sampler,"
                                   "                 global int *out) {"
                                   "    out[0] = read_imagei(image, sampler, (int2)(99, 2)).x;"
                                   "}",
                                   NULL);
    cl_kernel kernel = made(clCreateKernel, program, "peek");
    cl_mem buffer = rig_counting(0), out = rig_counting(0);
    cl_image_desc desc = {CL_MEM_OBJECT_IMAGE2D, 5, 4, .image_row_pitch = 64, .buffer = buffer};
    cl_mem image = made(clCreateImage, rig.context, CL_MEM_READ_ONLY, &one_int, &desc, NULL);
    cl_sampler sampler =
        made(clCreateSampler, rig.context, false, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST);
    assert_int_equal(clSetKernelArg(kernel, 0, sizeof buffer, &buffer), CL_INVALID_MEM_OBJECT);
    assert_int_equal(clSetKernelArg(kernel, 1, sizeof image, &image), CL_INVALID_SAMPLER);
    assert_ok(clSetKernelArg(kernel, 0, sizeof image, &image));
    assert_ok(clSetKernelArg(kernel, 1, sizeof sampler, &sampler));
    assert_ok(clSetKernelArg(kernel, 2, sizeof out, &out));

    int seen;
    assert_ok(rig_update(rig.queue, buffer, 1, 1000, NO_EVENTS));
    assert_ok(clEnqueueTask(rig.queue, kernel, NO_EVENTS));
    assert_ok(clEnqueueReadBuffer(rig.queue, out, true, 0, sizeof seen, &seen, NO_EVENTS));
    assert_int_equal(seen, 1000 + 2 * 16 + 4);
    assert_ok(clReleaseMemObject(buffer) | clReleaseMemObject(out) | clReleaseMemObject(image));
    assert_ok(clReleaseSampler(sampler) | clReleaseKernel(kernel) | clReleaseProgram(program));
}
