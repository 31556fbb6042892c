// Opens the places where kernels run: the devices and the interpreter.

#include "api/runner.h"

static void close_device(void *device)
{
    device_close(device);
}

const Place *place_open(Job *job, const char *name)
{
    Place *place = job_make(job, Place, .is_interpreter = name && strcmp(name, "interp") == 0);
    place->device = device_open(job, place->is_interpreter ? "cpu" : name);
    job_defer(job, close_device, place->device);
    place->info = *device_info(place->device);
    DLDeviceType type = place->info.is_host                           ? kDLCPU
                        : place->info.target->dialect == DIALECT_CUDA ? kDLCUDA
                                                                      : kDLOpenCL;
    place->dlpack = (DLDevice){type, place->info.is_host ? 0 : place->info.ordinal};
    if (place->is_interpreter) {
        place->info.name = "interp";
        place->info.description = "the reference interpreter";
        place->info.processors = 1;
    }
    return place;
}

const Target *place_target(Job *job, const Place *place, const char *name, const char *arch)
{
    const Target *own = place->info.target;
    if (name &&
        (place->is_interpreter || spec_find_target(job, name, NULL)->dialect != own->dialect))
        diag_abandon(job, STATUS_BAD_ARGUMENT, "target-mismatch",
                     "code for target %s cannot run on device %s", name, place->info.name);
    if (place->is_interpreter)
        return NULL;
    return arch ? spec_find_target(job, own->name, arch) : own;
}
