// Checks and times vector_add.cl.
//
//     example_vector_add [COUNT [DEVICE]]

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "host.h"

enum { GROUP_ITEMS = 256, GROUP_ELEMENTS = 4 * GROUP_ITEMS, MAX_COUNT = 1 << 30 };

int main(int argc, char **argv)
{
    size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 1 << 24;
    if (count < 1 || count > MAX_COUNT)
        errx(2, "usage: %s [COUNT [DEVICE]], with a count from 1 to %d", argv[0], MAX_COUNT);
    Host host = host_open(argc > 2 ? argv[2] : "Systolix", "examples/opencl/vector_add.cl");
    float *a = random_floats(count), *b = random_floats(count);
    cl_mem buffers[] = {host_upload(&host, a, count), host_upload(&host, b, count),
                        host_upload(&host, a, count)};

    size_t groups = (count + GROUP_ELEMENTS - 1) / GROUP_ELEMENTS;
    double seconds = host_time(&host, "add", buffers, (cl_int)count,
                               (size_t[]){groups * GROUP_ITEMS, 1}, (size_t[]){GROUP_ITEMS, 1});
    float *sum = host_download(&host, buffers[2], count);
    for (size_t i = 0; i < count; i++)
        if (sum[i] != a[i] + b[i])
            errx(1, "element %zu is %g, not %g", i, sum[i], a[i] + b[i]);
    printf("add %9.3f ms %8.1f GB/s\n", 1e3 * seconds,
           3e-9 * (double)(count * sizeof *sum) / seconds);

    for (int i = 0; i < 3; i++)
        clReleaseMemObject(buffers[i]);
    host_close(&host);
    free(a), free(b), free(sum);
}
