// Checks and times each step of matmul.cl.
//
//     example_matmul [N [DEVICE]]

#include <err.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "host.h"

enum { SIDE = 16, OWN = 8, BLOCK = SIDE * OWN, MAX_N = 32768, CHECKED = 1 << 14 };

static const struct {
    const char *name;
    size_t own; // the side of a work-item's square of the product
} steps[] = {{"naive", 1}, {"tiled", 1}, {"registers", OWN}, {"vectors", OWN}};

// An odd stride meets every place within a block.
static void check(const char *name, const float *a, const float *b, const float *c, size_t n)
{
    for (size_t at = 0; at < n * n; at += n * n / CHECKED | 1) {
        double sum = 0, magnitude = 0;
        for (size_t k = 0; k < n; k++) {
            double product = (double)a[at / n * n + k] * b[k * n + at % n];
            sum += product;
            magnitude += fabs(product);
        }
        if (!(fabs(c[at] - sum) <= (double)n * FLT_EPSILON / 2 * magnitude))
            errx(1, "%s gives %g at (%zu, %zu), not %g", name, c[at], at / n, at % n, sum);
    }
}

int main(int argc, char **argv)
{
    size_t n = argc > 1 ? strtoul(argv[1], NULL, 10) : 1024;
    if (n < BLOCK || n > MAX_N || n % BLOCK)
        errx(2, "usage: %s [N [DEVICE]], with a multiple of %d up to %d", argv[0], BLOCK, MAX_N);
    Host host = host_open(argc > 2 ? argv[2] : "Systolix", "examples/opencl/matmul.cl");
    float *a = random_floats(n * n), *b = random_floats(n * n);
    cl_mem buffers[3] = {host_upload(&host, a, n * n), host_upload(&host, b, n * n)};

    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        buffers[2] = host_upload(&host, a, n * n); // not the last step's answer
        size_t items = n / steps[i].own;
        double seconds = host_time(&host, steps[i].name, buffers, (cl_int)n,
                                   (size_t[]){items, items}, (size_t[]){SIDE, SIDE});
        float *c = host_download(&host, buffers[2], n * n);
        check(steps[i].name, a, b, c, n);
        printf("%-10s %9.3f ms %9.1f GFLOP/s\n", steps[i].name, 1e3 * seconds,
               2e-9 * (double)(n * n * n) / seconds);
        free(c);
        clReleaseMemObject(buffers[2]);
    }

    clReleaseMemObject(buffers[0]);
    clReleaseMemObject(buffers[1]);
    host_close(&host);
    free(a), free(b);
}
