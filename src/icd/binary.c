// Readies what the compiler made for one device: its kernels' variants, and its variables.

#include "icd/program.h"

// Of the variables, which may ask for more than a buffer has.
enum { PAGE_BYTES = 4096 };

static void destroy(void *object)
{
    Binary *binary = object;
    for (int i = 0; binary->variants && i < binary->program->kernels.count; i++)
        clc_variants_free(binary->variants[i]);
    if (binary->memory && !binary->device->is_lost)
        BACKEND(binary->device, free, MEMORY_DEVICE, binary->memory,
                binary->program->variables.count + PAGE_BYTES);
    job_free(binary->job);
}

static void start_variables(Job *job, Binary *binary)
{
    Bytes initial = binary->program->variables;
    if (binary->device->is_lost ||
        !(binary->memory =
              BACKEND(binary->device, allocate, MEMORY_DEVICE, initial.count + PAGE_BYTES)))
        job_out_of_memory(job);
    binary->variables = binary->memory + -(uintptr_t)binary->memory % PAGE_BYTES;
    char *image = job_copy(job, initial.data, initial.count);
    list_each (at, &binary->program->pointers) {
        uintptr_t pointer;
        memcpy(&pointer, image + *at, sizeof pointer);
        pointer += (uintptr_t)binary->variables;
        memcpy(image + *at, &pointer, sizeof pointer);
    }
    if (device_upload(binary->device, binary->variables, image, initial.count))
        job_out_of_memory(job);
}

static void complete(Job *job, void *data)
{
    Binary *binary = data;
    Hardware *hardware = binary->device->hardware;
    const ClcProgram *program = binary->program;
    binary->saved = clc_program_save(job, program);
    binary->variants = job_array(job, ClcVariants *, program->kernels.count);
    for (int i = 0; i < program->kernels.count; i++) {
        binary->variants[i] = clc_variants_new(&(ClcVariantSource){
            .clc = platform.clc,
            .target = hardware->target,
            .program = program,
            .kernel = &program->kernels.items[i],
            .load = hardware->backend->load,
            .device = hardware,
        });
        if (!binary->variants[i])
            job_out_of_memory(job);
    }
    if (program->variables.count)
        start_variables(job, binary);
    binary->is_whole = true;
}

Binary *binary_new(Job *job, const ClcProgram *program, cl_device_id device)
{
    Binary *binary = object_new(OBJECT_BINARY, sizeof *binary, destroy);
    if (!binary) {
        job_free(job);
        return NULL;
    }
    binary->job = job;
    binary->program = program;
    binary->device = device;
    Status status = job_run(job, complete, binary);
    return object_deliver(binary, status == STATUS_OK ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY, NULL);
}

void binary_recover_from_fork(void *object)
{
    Binary *binary = object;
    for (int i = 0; binary->is_whole && i < binary->program->kernels.count; i++)
        clc_variants_recover_from_fork(binary->variants[i]);
}
