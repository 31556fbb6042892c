// Any bytes as an OpenCL program binary. A checksum would stop every mutation at the door, so the
// bytes also go in under a right header, and as changes to a right binary.

#include <xxhash.h>

#include "clprogram/program.h"
#include "fuzz.h"

// A header has the magic word, the version, and the checksum of all that follows.
enum { CHECKSUM_AT = 16, HEADER_BYTES = CHECKSUM_AT + sizeof(XXH128_hash_t) };

static XXH128_hash_t checksum_of(Bytes binary)
{
    return XXH3_128bits(binary.data + HEADER_BYTES, binary.count - HEADER_BYTES);
}

static Bytes right_binary(Job *job)
{
    ClcKernel kernel = {.name = "scale", .attributes = "", .block_bytes = 12};
    list_push(job, &kernel.arguments,
              (ClcArgument){"x", "float*", .kind = CLC_ARGUMENT_GLOBAL, .bytes = 8});
    list_push(job, &kernel.arguments, (ClcArgument){"by", "float", .offset = 8, .bytes = 4});
    ClcProgram program = {.kind = CLC_EXECUTABLE, .bitcode = {"BC", 2}};
    list_push(job, &program.kernels, kernel);
    list_push(job, &program.strings, "%d\n");
    Bytes binary = clc_program_save(job, &program);
    XXH128_hash_t checksum = checksum_of(binary);
    insist(memcmp(binary.data + CHECKSUM_AT, &checksum, sizeof checksum) == 0,
           "the header is not as this file knows it");
    return binary;
}

// What the driver relies on when it indexes its tables and fills in an argument block.
static void check_kernel(const ClcKernel *kernel)
{
    int shaping = 0;
    list_each (it, &kernel->arguments) {
        insist(!it->is_shaping || (++shaping <= CLC_MAX_VALUES && it->bytes <= sizeof(uint64_t)),
               "an argument's value does not fit in a variant");
        insist((unsigned)it->kind <= CLC_ARGUMENT_SAMPLER && (unsigned)it->access <= CLC_READ_WRITE,
               "an argument is of no known kind");
        insist((uint64_t)it->offset + it->bytes <= kernel->block_bytes &&
                   (it->kind == CLC_ARGUMENT_VALUE || it->bytes == sizeof(uint64_t)),
               "an argument is outside its block");
    }
}

static void load(Job *job, void *input)
{
    const Bytes *binary = input;
    const ClcProgram *program = clc_program_load(job, binary->data, binary->count);
    insist((unsigned)program->machine < CLC_MACHINE_COUNT &&
               (unsigned)program->kind <= CLC_EXECUTABLE,
           "the program is of no known kind");
    list_each (kernel, &program->kernels)
        check_kernel(kernel);
    Bytes saved = clc_program_save(job, program);
    Bytes again = clc_program_save(job, clc_program_load(job, saved.data, saved.count));
    insist(again.count == saved.count && memcmp(again.data, saved.data, saved.count) == 0,
           "the program changes when it is saved and loaded");
}

static void seal_and_load(Job *job, Bytes binary)
{
    XXH128_hash_t checksum = checksum_of(binary);
    memcpy(binary.data + CHECKSUM_AT, &checksum, sizeof checksum);
    load(job, &binary);
}

static void load_as_body(Job *job, void *input)
{
    const Bytes *body = input;
    Bytes binary = {job_alloc(job, HEADER_BYTES + body->count, 1), HEADER_BYTES + body->count};
    memcpy(binary.data, right_binary(job).data, HEADER_BYTES);
    memcpy(binary.data + HEADER_BYTES, body->data, body->count);
    seal_and_load(job, binary);
}

// Each pair of bytes is a place and its new value.
static void load_as_changes(Job *job, void *input)
{
    const Bytes *changes = input;
    Bytes binary = right_binary(job);
    for (size_t i = 0; i + 1 < changes->count; i += 2)
        binary.data[HEADER_BYTES + (uint8_t)changes->data[i] % (binary.count - HEADER_BYTES)] =
            changes->data[i + 1];
    seal_and_load(job, binary);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_input(load, data, size);
    try_input(load_as_body, data, size);
    return try_input(load_as_changes, data, size);
}
