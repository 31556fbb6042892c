// Any bytes as a .npy file, read as the type that its length picks and as its own.

#include <sys/mman.h>
#include <unistd.h>

#include "cli/npy.h"
#include "fuzz.h"

static void convert(Job *job, const NpyArray *array, Scalar scalar)
{
    npy_convert(job, array, scalar,
                job_alloc(job, (size_t)array->count, (size_t)scalars[scalar].bytes));
}

static void read_array(Job *job, void *input)
{
    const Bytes *bytes = input;
    int *file = file_hold(job, memfd_create("fuzz.npy", 0));
    insist(file_write_all(*file, bytes->data, bytes->count) == 0, "cannot write the input");
    NpyArray array = npy_open(job, job_format(job, "/proc/self/fd/%d", *file));
    // The sanitizer cannot see where a mapping ends.
    size_t data_bytes = (size_t)array.count * (size_t)scalars[array.scalar].bytes;
    insist(data_bytes < bytes->count, "the array is larger than its file");
    array.data = job_copy(job, array.data, data_bytes);
    convert(job, &array, array.scalar);
    convert(job, &array, SCALAR_BOOL + bytes->count % (SCALAR_INDEX - SCALAR_BOOL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return try_input(read_array, data, size);
}
