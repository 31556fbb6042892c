// The program binary: a header with a version and a checksum, and then the program.

#include "clprogram/program.h"

#include <xxhash.h>

#include "base/diag.h"
#include "clprogram/wire.h"

#define MAGIC "SYSTOLIX"

// Raise it when the layout below, the ABI, or the primitives that bitcode may call change.
enum { FORMAT_VERSION = 1 };

typedef struct {
    char magic[sizeof MAGIC - 1];
    uint64_t version;
    XXH128_hash_t checksum; // of all that follows
} Header;

static void pass_argument(Wire *wire, ClcArgument *argument)
{
    wire_string(wire, &argument->name);
    wire_string(wire, &argument->type_name);
    wire_plain(wire, argument->kind);
    wire_plain(wire, argument->access);
    wire_plain(wire, argument->offset);
    wire_plain(wire, argument->bytes);
    wire_plain(wire, argument->is_const);
    wire_plain(wire, argument->is_restrict);
    wire_plain(wire, argument->is_volatile);
    wire_plain(wire, argument->may_be_written);
}

static void pass_kernel(Wire *wire, ClcKernel *kernel)
{
    wire_string(wire, &kernel->name);
    wire_string(wire, &kernel->attributes);
    wire_list(wire, &kernel->arguments, pass_argument);
    wire_plain(wire, kernel->block_bytes);
    wire_plain(wire, kernel->required_size);
    wire_plain(wire, kernel->local_bytes);
    wire_plain(wire, kernel->private_bytes);
    wire_plain(wire, kernel->does_print);
    wire_plain(wire, kernel->sees_groups);
}

static void pass_program(Wire *wire, ClcProgram *program)
{
    wire_plain(wire, program->kind);
    wire_plain(wire, program->machine);
    wire_plain(wire, program->flags);
    wire_list(wire, &program->kernels, pass_kernel);
    wire_list(wire, &program->strings, wire_string);
    wire_bytes(wire, &program->bitcode);
}

Bytes clc_program_save(Job *job, const ClcProgram *program)
{
    Header header = {.magic = MAGIC, .version = FORMAT_VERSION};
    ClcProgram copy = *program;
    Wire wire = wire_writer(job);
    wire_plain(&wire, header);
    pass_program(&wire, &copy);

    Bytes binary = wire_result(&wire);
    header.checksum = XXH3_128bits(binary.data + sizeof header, binary.count - sizeof header);
    memcpy(binary.data, &header, sizeof header);
    return binary;
}

const ClcProgram *clc_program_load(Job *job, const void *binary, size_t binary_bytes)
{
    Wire wire = wire_reader(job, (Bytes){(char *)binary, binary_bytes});
    Header header = {0};
    wire_plain(&wire, header);
    if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0 || header.version != FORMAT_VERSION)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "foreign-binary",
                     "the program binary is not from this version of Systolix; build it again "
                     "from its source");
    if (!XXH128_isEqual(header.checksum, XXH3_128bits(wire.unread.data, wire.unread.count)))
        wire_refuse(&wire);

    ClcProgram *program = job_array(job, ClcProgram, 1);
    pass_program(&wire, program);
    return program;
}
