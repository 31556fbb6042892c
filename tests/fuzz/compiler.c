// Any bytes as a .ure file, through the whole compiler to source. It is too slow for the short run.

#include "fuzz.h"
#include "systolix.h"

static bool translate(const char *text, const SxOptions *options)
{
    SxError error;
    SxKernel *kernel;
    char *source = NULL;
    SxStatus status = sx_compile(NULL, text, options, &kernel, &error);
    if (status == SX_OK)
        status = sx_emit(kernel, NULL, 0, &source, &error);
    insist(status == SX_OK || status == SX_BAD_SPEC || status == SX_BAD_ARGUMENT, error.message);
    free(source);
    sx_kernel_free(kernel);
    return status == SX_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    // With an architecture, no driver is asked for its own.
    static const SxOptions others[] = {{.target = "cuda", .arch = "sm_90a"},
                                       {.target = "fpga", .arch = "arria10"},
                                       {.target = "esimd"}};
    char *text = strndup((const char *)data, size);
    if (translate(text, &(SxOptions){.target = "cpu"}))
        translate(text, &others[size % COUNT_OF(others)]);
    free(text);
    return 0;
}
