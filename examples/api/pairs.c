// Reads pairs, packs them into tensors and runs the PairHMM kernel on them.

#include "pairs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PHRED_ZERO = 33, LEAST_BASE_QUALITY = 6 };

// The kernel's sum starts at 2^120. Below this it is within 10^10 of f32's smallest normal number.
static const double LEAST_F32_LIKELIHOOD = -64;

static SxError error;

void require(int holds, const char *subject, const char *complaint)
{
    if (!holds) {
        fprintf(stderr, "%s: %s\n", subject, complaint);
        exit(EXIT_FAILURE);
    }
}

static void check(SxStatus status)
{
    require(status == SX_OK, "systolix", error.message);
}

void *zeroed(size_t count, size_t bytes)
{
    void *memory = calloc(count + 1, bytes);
    require(memory != NULL, "pairhmm", "out of memory");
    return memory;
}

char *read_file(const char *path)
{
    char *text = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "r");
    require(file && getdelim(&text, &capacity, '\0', file) > 0, path,
            "cannot be read, or is empty");
    fclose(file);
    return text;
}

Pair *parse_pairs(char *text, int64_t *count)
{
    Pair *pairs = zeroed(strlen(text) / (2 * (size_t)FIELDS), sizeof *pairs);
    *count = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        char **fields = pairs[*count].fields, *rest;
        fields[HAPLOTYPE] = strtok_r(line, " \t\r", &rest);
        if (!fields[HAPLOTYPE] || fields[HAPLOTYPE][0] == '#')
            continue;
        for (int f = READ; f < FIELDS; f++) {
            fields[f] = strtok_r(NULL, " \t\r", &rest);
            require(fields[f] && strlen(fields[f]) == strlen(fields[READ]), fields[HAPLOTYPE],
                    "its read needs four runs of qualities, each of its own length");
        }
        ++*count;
    }
    return pairs;
}

// Each pair is a region of its own, so a tensor is [pairs, 1] or [pairs, 1, longest].
typedef struct {
    DLTensor tensor;
    int64_t shape[3];
} Operand;

static void upload(SxDevice *device, Operand *operand, DLDataType type, int64_t count,
                   int64_t width, void *elements)
{
    *operand = (Operand){.shape = {count, 1, width}};
    operand->tensor = (DLTensor){.device = sx_device_info(device).dlpack,
                                 .ndim = width ? 3 : 2,
                                 .dtype = type,
                                 .shape = operand->shape};
    size_t bytes = (size_t)(count * (width ? width : 1)) * type.bits / 8;
    check(sx_alloc(device, bytes, &operand->tensor.data, &error));
    check(sx_upload(device, operand->tensor.data, elements, bytes, NULL, &error));
    free(elements);
}

// `lengths` may be NULL.
static void upload_field(SxDevice *device, Pair *const *pairs, int64_t count, int field,
                         Operand *bytes, Operand *lengths)
{
    int32_t *length = zeroed((size_t)count, sizeof *length), longest = 1;
    for (int64_t p = 0; p < count; p++) {
        length[p] = (int32_t)strlen(pairs[p]->fields[field]);
        longest = length[p] > longest ? length[p] : longest;
    }
    uint8_t *rows = zeroed((size_t)count, (size_t)longest);
    for (int64_t p = 0; p < count; p++)
        for (int i = 0; i < length[p]; i++) {
            int value = (uint8_t)pairs[p]->fields[field][i] - (field >= QUALITY ? PHRED_ZERO : 0);
            require(value >= 0, pairs[p]->fields[field], "is not Phred+33");
            rows[p * longest + i] =
                (uint8_t)(field == QUALITY && value < LEAST_BASE_QUALITY ? LEAST_BASE_QUALITY
                                                                         : value);
        }
    upload(device, bytes, (DLDataType){kDLUInt, 8, 1}, count, longest, rows);
    if (lengths)
        upload(device, lengths, (DLDataType){kDLInt, 32, 1}, count, 0, length);
    else
        free(length);
}

static void compute(SxDevice *device, const char *spec, Pair *const *pairs, int64_t count, int bits)
{
    static const char *const wide[] = {"T=f64", "SCALE=1020"};
    SxKernel *kernel;
    check(sx_compile(device, spec,
                     &(SxOptions){.defines = wide, .define_count = bits == 64 ? 2 : 0}, &kernel,
                     &error));

    // In the order of the kernel's parameters.
    enum { READ_LENGTH = GAP - READ + 1, HAPLOTYPE_BASES, HAPLOTYPE_LENGTH, LIKELIHOOD, OPERANDS };
    Operand operands[OPERANDS];
    for (int f = READ; f <= GAP; f++)
        upload_field(device, pairs, count, f, &operands[f - READ],
                     f == READ ? &operands[READ_LENGTH] : NULL);
    upload_field(device, pairs, count, HAPLOTYPE, &operands[HAPLOTYPE_BASES],
                 &operands[HAPLOTYPE_LENGTH]);
    upload(device, &operands[LIKELIHOOD], (DLDataType){kDLFloat, (uint8_t)bits, 1}, count, 1,
           zeroed((size_t)count, sizeof(double)));

    SxArgument arguments[OPERANDS];
    for (int i = 0; i < OPERANDS; i++)
        arguments[i] = sx_tensor(&operands[i].tensor);
    check(sx_run(kernel, arguments, OPERANDS, NULL, &error));
    void *results = zeroed((size_t)count, sizeof(double));
    check(sx_download(device, results, operands[LIKELIHOOD].tensor.data, (size_t)(count * bits / 8),
                      NULL, &error));
    for (int64_t p = 0; p < count; p++)
        pairs[p]->likelihood = bits == 64 ? ((double *)results)[p] : ((float *)results)[p];

    free(results);
    for (int i = 0; i < OPERANDS; i++)
        sx_free(device, operands[i].tensor.data);
    sx_kernel_free(kernel);
}

void score_pairs(const char *device_name, const char *spec, Pair *pairs, int64_t count)
{
    SxDevice *device;
    check(sx_device_open(device_name, &device, &error));
    Pair **due = zeroed((size_t)count, sizeof(Pair *));
    for (int bits = 32; bits <= 64; bits *= 2) {
        int64_t due_count = 0;
        for (Pair *pair = pairs; pair < pairs + count; pair++)
            if (bits == 32 || pair->likelihood < LEAST_F32_LIKELIHOOD)
                due[due_count++] = pair;
        if (due_count)
            compute(device, spec, due, due_count, bits);
    }
    free(due);
    sx_device_close(device);
}
