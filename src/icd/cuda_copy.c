// Copies and fills, by the GPU's copy engines.

#include <sys/param.h>

#include "icd/cuda.h"

enum {
    MIN_STAGED_BYTES = 512 << 10, // below this, CUDA's own staging in one thread is as fast
    MAX_INLINE_BYTES = 64 << 10,  // that CUDA uploads among its commands, with no wait
    SEED_BYTES = 4096,
};

static CuPlane plane_of(const Box *box, size_t slice)
{
    char *at = box->at + slice * box->slice_pitch;
    return (CuPlane){.memory_type = box->is_pageable ? CU_MEMORY_HOST : CU_MEMORY_UNIFIED,
                     .host = at,
                     .device = at,
                     .pitch = box->row_pitch};
}

// The engines take pitches below 2^31.
static int copy_slice(const Gpu *gpu, void *stream, const Copy *copy, size_t slice)
{
    CuPlaneCopy plane = {plane_of(&copy->from, slice), plane_of(&copy->to, slice), copy->extent[0],
                         copy->extent[1]};
    if (plane.rows > 1 && MAX(plane.from.pitch, plane.to.pitch) <= INT32_MAX)
        return gpu->extras.cuMemcpy2DAsync(&plane, stream);
    int error = 0;
    for (size_t row = 0; !error && row < plane.rows; row++)
        error = gpu->extras.cuMemcpyAsync((char *)plane.to.device + row * plane.to.pitch,
                                          (char *)plane.from.device + row * plane.from.pitch,
                                          plane.row_bytes, stream);
    return error;
}

// Programs map a buffer to get pinned memory, and then pass it like any other.
static bool is_pinned(const Gpu *gpu, const Box *box, size_t bytes)
{
    Allocation found = gpu_find_allocation(gpu, box->at);
    return found.type == CU_MEMORY_HOST && bytes <= found.bytes_left;
}

static int copy_box(Gpu *gpu, void *stream, const Copy *copy)
{
    size_t bytes = copy->extent[0] * copy->extent[1] * copy->extent[2];
    if (copy->to.is_pageable != copy->from.is_pageable && bytes == copy->extent[0] &&
        bytes >= MIN_STAGED_BYTES)
        return is_pinned(gpu, copy->to.is_pageable ? &copy->to : &copy->from, bytes)
                   ? copy_slice(gpu, stream, copy, 0)
                   : gpu_copy_staged(gpu, stream, copy);
    // CUDA would spin until the stream's earlier work was done.
    bool waits = copy->to.is_pageable || (copy->from.is_pageable && bytes > MAX_INLINE_BYTES);
    int error = waits ? gpu_await(gpu->cu.cuStreamQuery, stream) : 0;
    for (size_t slice = 0; !error && slice < copy->extent[2]; slice++)
        error = copy_slice(gpu, stream, copy, slice);
    return error;
}

// Without a stream, work is complete on return.
static int settle(const Gpu *gpu, const Stream *stream)
{
    return stream ? 0 : gpu_await(gpu->cu.cuStreamQuery, gpu->own_stream);
}

cl_int gpu_copy(Hardware *hardware, Stream *stream, const Copy *copy)
{
    Gpu *gpu = gpu_of(hardware);
    return gpu_status(
        ON_GPU(gpu, copy_box(gpu, stream ? stream : gpu->own_stream, copy) ?: settle(gpu, stream)));
}

// Whether the pattern is the same when it is moved by that many bytes.
static bool has_period(const Fill *fill, size_t bytes)
{
    return fill->pattern_bytes <= bytes ||
           memcmp(fill->pattern, fill->pattern + bytes, fill->pattern_bytes - bytes) == 0;
}

// Writes the start of the first row, and then doubles what is there: along the row, then the rows.
static int fill_by_copies(Gpu *gpu, void *stream, const Fill *fill, Box slice,
                          const unsigned char *seed)
{
    size_t row_bytes = fill->extent[0], rows = fill->extent[1], done = MIN(row_bytes, SEED_BYTES);
    int error = gpu->extras.cuMemcpyAsync(slice.at, seed, done, stream);
    for (; !error && done < row_bytes; done *= 2)
        error = gpu->extras.cuMemcpyAsync(slice.at + done, slice.at, MIN(done, row_bytes - done),
                                          stream);
    for (done = 1; !error && done < rows; done *= 2) {
        Copy copy = {.to = slice, .from = slice, .extent = {row_bytes, MIN(done, rows - done), 1}};
        copy.to.at += done * slice.row_pitch;
        error = copy_slice(gpu, stream, &copy, 0);
    }
    return error;
}

static int fill_box(Gpu *gpu, void *stream, const Fill *fill)
{
    unsigned char seed[SEED_BYTES];
    for (size_t at = 0; at < sizeof seed; at += fill->pattern_bytes)
        memcpy(seed + at, fill->pattern, fill->pattern_bytes);
    unsigned word;
    memcpy(&word, seed, sizeof word);

    size_t row_bytes = fill->extent[0], rows = fill->extent[1];
    size_t pitch = rows > 1 ? fill->to.row_pitch : row_bytes;
    int error = 0;
    for (size_t z = 0; !error && z < fill->extent[2]; z++) {
        Box slice = fill->to;
        slice.at += z * slice.slice_pitch;
        if (has_period(fill, sizeof word) && ((uintptr_t)slice.at | pitch | row_bytes) % 4 == 0)
            error =
                gpu->extras.cuMemsetD2D32Async(slice.at, pitch, word, row_bytes / 4, rows, stream);
        else if (has_period(fill, 1))
            error =
                gpu->extras.cuMemsetD2D8Async(slice.at, pitch, seed[0], row_bytes, rows, stream);
        else
            error = fill_by_copies(gpu, stream, fill, slice, seed);
    }
    return error;
}

static void fill_on_host(const Fill *fill)
{
    for (size_t row = 0; row < fill->extent[1] * fill->extent[2]; row++) {
        char *at = fill->to.at + row % fill->extent[1] * fill->to.row_pitch +
                   row / fill->extent[1] * fill->to.slice_pitch;
        for (size_t done = 0; done < fill->extent[0]; done += fill->pattern_bytes)
            memcpy(at + done, fill->pattern, fill->pattern_bytes);
    }
}

cl_int gpu_fill(Hardware *hardware, Stream *stream, const Fill *fill)
{
    Gpu *gpu = gpu_of(hardware);
    void *used = stream ? stream : gpu->own_stream;
    if (!fill->to.is_pageable)
        return gpu_status(ON_GPU(gpu, fill_box(gpu, used, fill) ?: settle(gpu, stream)));
    int error = ON_GPU(gpu, gpu_await(gpu->cu.cuStreamQuery, used));
    if (!error)
        fill_on_host(fill);
    return gpu_status(error);
}
