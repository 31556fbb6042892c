// The program binary: a header with a version and a checksum, and then the program.

#include "clprogram/program.h"

#include <xxhash.h>

#include "base/diag.h"
#include "clprogram/wire.h"

#define MAGIC "SYSTOLIX"

typedef struct {
    char magic[sizeof MAGIC - 1];
    uint64_t version;
    XXH128_hash_t checksum; // of all that follows
} Header;

static void pass_flag(Wire *wire, bool *flag)
{
    uint8_t byte = *flag;
    wire_plain(wire, byte);
    if (wire->is_reading)
        *flag = byte != 0;
}

static void pass_argument(Wire *wire, ClcArgument *argument)
{
    wire_string(wire, &argument->name);
    wire_string(wire, &argument->type_name);
    wire_plain(wire, argument->kind);
    wire_plain(wire, argument->access);
    wire_plain(wire, argument->offset);
    wire_plain(wire, argument->bytes);
    pass_flag(wire, &argument->is_const);
    pass_flag(wire, &argument->is_restrict);
    pass_flag(wire, &argument->is_volatile);
    pass_flag(wire, &argument->may_be_written);
    pass_flag(wire, &argument->is_shaping);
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
    pass_flag(wire, &kernel->does_print);
    pass_flag(wire, &kernel->adapts);
    pass_flag(wire, &kernel->sees_groups);
}

static void pass_offset(Wire *wire, uint64_t *offset)
{
    wire_plain(wire, *offset);
}

static void pass_program(Wire *wire, ClcProgram *program)
{
    wire_plain(wire, program->kind);
    wire_plain(wire, program->machine);
    wire_plain(wire, program->flags);
    wire_list(wire, &program->kernels, pass_kernel);
    wire_list(wire, &program->strings, wire_string);
    wire_bytes(wire, &program->variables);
    wire_list(wire, &program->pointers, pass_offset);
    wire_bytes(wire, &program->bitcode);
}

Bytes clc_program_save(Job *job, const ClcProgram *program)
{
    Header header = {.magic = MAGIC, .version = CLC_BINARY_VERSION};
    ClcProgram copy = *program;
    Wire wire = wire_writer(job);
    wire_plain(&wire, header);
    pass_program(&wire, &copy);

    Bytes binary = wire_result(&wire);
    header.checksum = XXH3_128bits(binary.data + sizeof header, binary.count - sizeof header);
    memcpy(binary.data, &header, sizeof header);
    return binary;
}

static bool is_sound_kernel(const ClcKernel *kernel)
{
    int shaping = 0;
    list_each (argument, &kernel->arguments) {
        shaping += argument->is_shaping;
        if ((unsigned)argument->kind > CLC_ARGUMENT_SAMPLER ||
            (unsigned)argument->access > CLC_READ_WRITE ||
            (argument->kind != CLC_ARGUMENT_VALUE && argument->bytes != sizeof(uint64_t)) ||
            (argument->is_shaping && argument->bytes > sizeof(uint64_t)) ||
            (uint64_t)argument->offset + argument->bytes > kernel->block_bytes)
            return false;
    }
    return shaping <= CLC_MAX_VALUES;
}

// The driver indexes its tables and its argument blocks by these, whoever made the checksum.
static bool is_sound(const ClcProgram *program)
{
    list_each (kernel, &program->kernels)
        if (!is_sound_kernel(kernel))
            return false;
    list_each (at, &program->pointers)
        if (*at > program->variables.count || program->variables.count - *at < sizeof(uint64_t))
            return false;
    return (unsigned)program->kind <= CLC_EXECUTABLE &&
           (unsigned)program->machine < CLC_MACHINE_COUNT;
}

const ClcProgram *clc_program_load(Job *job, const void *binary, size_t binary_bytes)
{
    Wire wire = wire_reader(job, (Bytes){(char *)binary, binary_bytes});
    Header header = {0};
    wire_plain(&wire, header);
    if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0 ||
        header.version != CLC_BINARY_VERSION)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "foreign-binary",
                     "the program binary is not from this version of Systolix; build it again "
                     "from its source");
    if (!XXH128_isEqual(header.checksum, XXH3_128bits(wire.unread.data, wire.unread.count)))
        wire_refuse(&wire);

    ClcProgram *program = job_array(job, ClcProgram, 1);
    pass_program(&wire, program);
    if (!is_sound(program))
        wire_refuse(&wire);
    return program;
}
