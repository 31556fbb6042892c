// Lists of devices, and what a device says of itself.

#include <stdio.h>

#include "icd/memory.h"

void device_describe(cl_device_id device, int index, Hardware *hardware)
{
    device->dispatch = &dispatch_table;
    device->index = index;
    device->hardware = hardware;
    ClcMachine machine = hardware->target.machine;
    names_add(&device->extensions, clc_extensions(machine), CL_MAKE_VERSION(1, 0, 0));
    names_add(&device->extensions, "cl_khr_image2d_from_buffer", CL_MAKE_VERSION(1, 0, 0));
    names_add(&device->extensions, platform.extensions.text, CL_MAKE_VERSION(1, 0, 0));
    if (hardware->backend->extensions)
        names_add(&device->extensions, hardware->backend->extensions, CL_MAKE_VERSION(1, 0, 0));
    names_add(&device->features, clc_features(machine), CL_MAKE_VERSION(3, 0, 0));
}

bool device_is_valid(cl_device_id device)
{
    for (int i = 0; i < platform.device_count; i++)
        if (device == &platform.devices[i])
            return true;
    return false;
}

// Linux may grant the host's memory and then kill the process that uses it all.
cl_ulong device_max_allocation(cl_device_id device)
{
    cl_ulong bytes = device->hardware->memory_bytes;
    return (device->hardware->is_host ? bytes / 2 : bytes / 8 * 7) / CLC_ALIGN_BYTES *
           CLC_ALIGN_BYTES;
}

size_t device_max_sub_groups(cl_device_id device)
{
    return device->hardware->max_group_size / device->hardware->sub_group_size;
}

cl_int device_upload(cl_device_id device, void *to, const void *from, size_t bytes)
{
    Copy copy = {{to, bytes, bytes, false}, {(char *)from, bytes, bytes, true}, {bytes, 1, 1}};
    return BACKEND(device, copy, NULL, &copy);
}

// GPUs come first, and the first device is the default.
cl_int devices_of_type(cl_device_type type, Devices *devices)
{
    cl_device_type known = CL_DEVICE_TYPE_DEFAULT | CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU |
                           CL_DEVICE_TYPE_ACCELERATOR | CL_DEVICE_TYPE_CUSTOM;
    if (type != CL_DEVICE_TYPE_ALL && (!type || type & ~known))
        return CL_INVALID_DEVICE_TYPE;
    devices->count = 0;
    for (int i = 1; i <= platform.device_count; i++) {
        cl_device_id device = &platform.devices[i % platform.device_count];
        if (type & device->hardware->type || (i == 1 && type & CL_DEVICE_TYPE_DEFAULT))
            devices->items[devices->count++] = device;
    }
    return devices->count ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

bool devices_have(const Devices *devices, cl_device_id device)
{
    for (cl_uint i = 0; i < devices->count; i++)
        if (devices->items[i] == device)
            return true;
    return false;
}

cl_int devices_read(const cl_device_id *list, cl_uint count, const Devices *allowed,
                    Devices *devices)
{
    if (!list || count == 0)
        return CL_INVALID_VALUE;
    devices->count = 0;
    for (cl_uint i = 0; i < count; i++) {
        if (allowed ? !devices_have(allowed, list[i]) : !device_is_valid(list[i]))
            return CL_INVALID_DEVICE;
        if (!devices_have(devices, list[i]))
            devices->items[devices->count++] = list[i];
    }
    return CL_SUCCESS;
}

cl_device_id devices_choose(const Devices *devices, cl_device_id device)
{
    if (!device && devices->count == 1)
        return devices->items[0];
    return devices_have(devices, device) ? device : NULL;
}

cl_int clGetDeviceIDs(cl_platform_id handle, cl_device_type type, cl_uint capacity,
                      cl_device_id *list, cl_uint *count)
{
    if (!platform_is_meant(handle))
        return CL_INVALID_PLATFORM;
    if (list ? capacity == 0 : !count)
        return CL_INVALID_VALUE;
    Devices devices = {0};
    cl_int error = devices_of_type(type, &devices);
    for (cl_uint i = 0; list && i < devices.count && i < capacity; i++)
        list[i] = devices.items[i];
    if (count)
        *count = devices.count;
    return error;
}

static cl_int answer_identity(cl_device_id device, Query query)
{
    static const cl_name_version languages[] = {{CL_MAKE_VERSION(1, 0, 0), "OpenCL C"},
                                                {CL_MAKE_VERSION(1, 1, 0), "OpenCL C"},
                                                {CL_MAKE_VERSION(1, 2, 0), "OpenCL C"},
                                                {CL_MAKE_VERSION(3, 0, 0), "OpenCL C"}};
    static const cl_uchar driver_uuid[CL_UUID_SIZE_KHR] = "Systolix " SYSTOLIX_VERSION;
    static const cl_uchar no_luid[CL_LUID_SIZE_KHR];
    // Programs keep binaries for as long as this stays the same.
    char driver_version[32];
    snprintf(driver_version, sizeof driver_version, SYSTOLIX_VERSION ".%d", CLC_BINARY_VERSION);
    const Hardware *hardware = device->hardware;
    const Names *extensions = &device->extensions, *features = &device->features;
    const Answer answers[] = {
        {CL_DEVICE_TYPE, VALUE(cl_device_type, hardware->type)},
        {CL_DEVICE_NAME, STRING(hardware->name)},
        {CL_DEVICE_VENDOR, STRING(hardware->vendor)},
        {CL_DEVICE_VENDOR_ID, VALUE(cl_uint, hardware->vendor_id)},
        {CL_DEVICE_PLATFORM, VALUE(cl_platform_id, &platform)},
        {CL_DRIVER_VERSION, STRING(driver_version)},
        {CL_DEVICE_PROFILE, STRING("FULL_PROFILE")},
        {CL_DEVICE_VERSION, STRING("OpenCL 3.0 Systolix")},
        {CL_DEVICE_NUMERIC_VERSION, VALUE(cl_version, CL_MAKE_VERSION(3, 0, 0))},
        {CL_DEVICE_OPENCL_C_VERSION, STRING("OpenCL C 1.2 Systolix")},
        {CL_DEVICE_OPENCL_C_NUMERIC_VERSION_KHR, VALUE(cl_version, CL_MAKE_VERSION(1, 2, 0))},
        {CL_DEVICE_OPENCL_C_ALL_VERSIONS, ARRAY(languages, COUNT_OF(languages))},
        {CL_DEVICE_OPENCL_C_FEATURES, ARRAY(features->items, features->count)},
        {CL_DEVICE_EXTENSIONS, STRING(extensions->text)},
        {CL_DEVICE_EXTENSIONS_WITH_VERSION, ARRAY(extensions->items, extensions->count)},
        // The date that stands for none.
        {CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED, STRING("v0000-01-01-00")},
        {CL_DEVICE_AVAILABLE, VALUE(cl_bool, !device->is_lost)},
        {CL_DEVICE_COMPILER_AVAILABLE, VALUE(cl_bool, CL_TRUE)},
        {CL_DEVICE_LINKER_AVAILABLE, VALUE(cl_bool, CL_TRUE)},
        {CL_DEVICE_REFERENCE_COUNT, VALUE(cl_uint, 1)},
        {CL_DEVICE_UUID_KHR, ARRAY(hardware->uuid, CL_UUID_SIZE_KHR)},
        {CL_DRIVER_UUID_KHR, ARRAY(driver_uuid, CL_UUID_SIZE_KHR)},
        {CL_DEVICE_LUID_VALID_KHR, VALUE(cl_bool, CL_FALSE)},
        {CL_DEVICE_LUID_KHR, ARRAY(no_luid, CL_LUID_SIZE_KHR)},
        {CL_DEVICE_NODE_MASK_KHR, VALUE(cl_uint, 0)},
    };
    return query_answer(query, answers, COUNT_OF(answers));
}

static cl_int answer_execution(cl_device_id device, Query query)
{
    const Hardware *hardware = device->hardware;
    const Names *features = &device->features;
    const Answer answers[] = {
        {CL_DEVICE_MAX_COMPUTE_UNITS, VALUE(cl_uint, hardware->compute_units)},
        {CL_DEVICE_MAX_CLOCK_FREQUENCY, VALUE(cl_uint, hardware->clock_mhz)},
        {CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS, VALUE(cl_uint, 3)},
        {CL_DEVICE_MAX_WORK_ITEM_SIZES, ARRAY(hardware->max_group_sizes, 3)},
        {CL_DEVICE_MAX_WORK_GROUP_SIZE, VALUE(size_t, hardware->max_group_size)},
        {CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, VALUE(size_t, hardware->sub_group_size)},
        {CL_DEVICE_MAX_NUM_SUB_GROUPS, VALUE(cl_uint, device_max_sub_groups(device))},
        {CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS, VALUE(cl_bool, CL_TRUE)},
        {CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT,
         VALUE(cl_bool, names_have(features, "__opencl_c_work_group_collective_functions"))},
        {CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT,
         VALUE(cl_bool, names_have(features, "__opencl_c_generic_address_space"))},
        // CUDA passes 4 KiB, of which the launch's record takes some.
        {CL_DEVICE_MAX_PARAMETER_SIZE, VALUE(size_t, 4096 - 2 * CLC_ALIGN_BYTES)},
        {CL_DEVICE_PRINTF_BUFFER_SIZE, VALUE(size_t, PRINT_BUFFER_BYTES)},
        {CL_DEVICE_EXECUTION_CAPABILITIES,
         VALUE(cl_bitfield, CL_EXEC_KERNEL | (hardware->is_host ? CL_EXEC_NATIVE_KERNEL : 0))},
        {CL_DEVICE_QUEUE_ON_HOST_PROPERTIES,
         VALUE(cl_bitfield, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE)},
        {CL_DEVICE_PROFILING_TIMER_RESOLUTION, VALUE(size_t, hardware->timer_resolution_ns)},
        {CL_DEVICE_PREFERRED_INTEROP_USER_SYNC, VALUE(cl_bool, CL_TRUE)},
    };
    return query_answer(query, answers, COUNT_OF(answers));
}

static cl_uint lanes(cl_device_id device, cl_uint element_bytes)
{
    cl_uint count = device->hardware->vector_bytes / element_bytes;
    return count < 1 ? 1 : count > 16 ? 16 : count;
}

// Scalar code is preferred on both devices, which put work-items in their lanes.
#define VECTOR_WIDTHS(TYPE, element_bytes)                                                         \
    {CL_DEVICE_PREFERRED_VECTOR_WIDTH_##TYPE, VALUE(cl_uint, 1)},                                  \
    {                                                                                              \
        CL_DEVICE_NATIVE_VECTOR_WIDTH_##TYPE, VALUE(cl_uint, lanes(device, element_bytes))         \
    }

static cl_int answer_arithmetic(cl_device_id device, Query query)
{
    cl_device_fp_config ieee = CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST | CL_FP_FMA;
    cl_device_fp_config directed = CL_FP_ROUND_TO_ZERO | CL_FP_ROUND_TO_INF;
    const Answer answers[] = {
        VECTOR_WIDTHS(CHAR, 1),
        VECTOR_WIDTHS(SHORT, 2),
        VECTOR_WIDTHS(INT, 4),
        VECTOR_WIDTHS(LONG, 8),
        VECTOR_WIDTHS(HALF, 2),
        VECTOR_WIDTHS(FLOAT, 4),
        VECTOR_WIDTHS(DOUBLE, 8),
        {CL_DEVICE_HALF_FP_CONFIG, VALUE(cl_bitfield, ieee)},
        {CL_DEVICE_SINGLE_FP_CONFIG,
         VALUE(cl_bitfield, ieee | directed | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)},
        {CL_DEVICE_DOUBLE_FP_CONFIG, VALUE(cl_bitfield, ieee | directed)},
        {CL_DEVICE_ENDIAN_LITTLE, VALUE(cl_bool, CL_TRUE)},
        {CL_DEVICE_ADDRESS_BITS, VALUE(cl_uint, 64)},
    };
    return query_answer(query, answers, COUNT_OF(answers));
}

static cl_device_atomic_capabilities atomic_capabilities(cl_device_id device)
{
    static const struct {
        const char *feature;
        cl_device_atomic_capabilities bit;
    } optional[] = {
        {"__opencl_c_atomic_order_acq_rel", CL_DEVICE_ATOMIC_ORDER_ACQ_REL},
        {"__opencl_c_atomic_order_seq_cst", CL_DEVICE_ATOMIC_ORDER_SEQ_CST},
        {"__opencl_c_atomic_scope_device", CL_DEVICE_ATOMIC_SCOPE_DEVICE},
        {"__opencl_c_atomic_scope_all_devices", CL_DEVICE_ATOMIC_SCOPE_ALL_DEVICES},
    };
    cl_bitfield bits = CL_DEVICE_ATOMIC_ORDER_RELAXED | CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP;
    for (size_t i = 0; i < COUNT_OF(optional); i++)
        bits |= names_have(&device->features, optional[i].feature) ? optional[i].bit : 0;
    return bits;
}

static cl_int answer_memory(cl_device_id device, Query query)
{
    const Hardware *hardware = device->hardware;
    cl_bitfield atomics = atomic_capabilities(device);
    const Answer answers[] = {
        {CL_DEVICE_GLOBAL_MEM_SIZE, VALUE(cl_ulong, hardware->memory_bytes)},
        {CL_DEVICE_MAX_MEM_ALLOC_SIZE, VALUE(cl_ulong, device_max_allocation(device))},
        {CL_DEVICE_GLOBAL_MEM_CACHE_TYPE, VALUE(cl_uint, CL_READ_WRITE_CACHE)},
        {CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, VALUE(cl_ulong, hardware->cache_bytes)},
        {CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE, VALUE(cl_uint, hardware->cache_line_bytes)},
        {CL_DEVICE_LOCAL_MEM_TYPE, VALUE(cl_uint, hardware->is_host ? CL_GLOBAL : CL_LOCAL)},
        {CL_DEVICE_LOCAL_MEM_SIZE, VALUE(cl_ulong, hardware->local_bytes)},
        {CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE, VALUE(size_t, CLC_MAX_VARIABLE_BYTES)},
        {CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE, VALUE(size_t, CLC_MAX_VARIABLE_BYTES)},
        // Constant buffers lie in global memory, and a larger one is not refused.
        {CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE, VALUE(cl_ulong, 1 << 20)},
        {CL_DEVICE_MAX_CONSTANT_ARGS, VALUE(cl_uint, 64)},
        {CL_DEVICE_MEM_BASE_ADDR_ALIGN, VALUE(cl_uint, 8 * CLC_ALIGN_BYTES)},
        {CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE, VALUE(cl_uint, CLC_ALIGN_BYTES)},
        {CL_DEVICE_ERROR_CORRECTION_SUPPORT, VALUE(cl_bool, hardware->has_error_correction)},
        {CL_DEVICE_HOST_UNIFIED_MEMORY, VALUE(cl_bool, hardware->is_host)},
        {CL_DEVICE_SVM_CAPABILITIES, VALUE(cl_bitfield, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER)},
        {CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES, VALUE(cl_bitfield, atomics)},
        {CL_DEVICE_ATOMIC_FENCE_CAPABILITIES,
         VALUE(cl_bitfield,
               atomics | CL_DEVICE_ATOMIC_ORDER_ACQ_REL | CL_DEVICE_ATOMIC_SCOPE_WORK_ITEM)},
        {CL_DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT, VALUE(cl_uint, 0)},
        {CL_DEVICE_PREFERRED_GLOBAL_ATOMIC_ALIGNMENT, VALUE(cl_uint, 0)},
        {CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT, VALUE(cl_uint, 0)},
        {CL_DEVICE_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR,
         ARRAY(importable_handles, COUNT_OF(importable_handles))},
    };
    return query_answer(query, answers, COUNT_OF(answers));
}

static cl_int answer_images(cl_device_id device, Query query)
{
    bool reads_and_writes = names_have(&device->features, "__opencl_c_read_write_images");
    const Answer answers[] = {
        {CL_DEVICE_IMAGE_SUPPORT, VALUE(cl_bool, CL_TRUE)},
        {CL_DEVICE_MAX_READ_IMAGE_ARGS, VALUE(cl_uint, 128)},
        {CL_DEVICE_MAX_WRITE_IMAGE_ARGS, VALUE(cl_uint, 64)},
        {CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS, VALUE(cl_uint, reads_and_writes ? 64 : 0)},
        {CL_DEVICE_MAX_SAMPLERS, VALUE(cl_uint, 32)},
        {CL_DEVICE_IMAGE2D_MAX_WIDTH, VALUE(size_t, MAX_IMAGE_SIDE)},
        {CL_DEVICE_IMAGE2D_MAX_HEIGHT, VALUE(size_t, MAX_IMAGE_SIDE)},
        {CL_DEVICE_IMAGE3D_MAX_WIDTH, VALUE(size_t, MAX_IMAGE_3D_SIDE)},
        {CL_DEVICE_IMAGE3D_MAX_HEIGHT, VALUE(size_t, MAX_IMAGE_3D_SIDE)},
        {CL_DEVICE_IMAGE3D_MAX_DEPTH, VALUE(size_t, MAX_IMAGE_3D_SIDE)},
        {CL_DEVICE_IMAGE_MAX_ARRAY_SIZE, VALUE(size_t, MAX_IMAGE_LAYERS)},
        {CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, VALUE(size_t, MAX_IMAGE_BUFFER_PIXELS)},
        {CL_DEVICE_IMAGE_PITCH_ALIGNMENT, VALUE(cl_uint, 1)},
        {CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT, VALUE(cl_uint, 1)},
    };
    return query_answer(query, answers, COUNT_OF(answers));
}

// The optional parts of OpenCL 3.0 that no device has.
static cl_int answer_absent(cl_device_id device, Query query)
{
    (void)device;
    const Answer answers[] = {
        {CL_DEVICE_PARENT_DEVICE, VALUE(cl_device_id, NULL)},
        {CL_DEVICE_PARTITION_MAX_SUB_DEVICES, VALUE(cl_uint, 0)},
        {CL_DEVICE_PARTITION_PROPERTIES, VALUE(cl_device_partition_property, 0)},
        {CL_DEVICE_PARTITION_AFFINITY_DOMAIN, VALUE(cl_bitfield, 0)},
        {CL_DEVICE_PARTITION_TYPE, NOTHING},
        {CL_DEVICE_BUILT_IN_KERNELS, STRING("")},
        {CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION, NOTHING},
        {CL_DEVICE_IL_VERSION, STRING("")},
        {CL_DEVICE_ILS_WITH_VERSION, NOTHING},
        {CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT, VALUE(cl_bool, CL_FALSE)},
        {CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES, VALUE(cl_bitfield, 0)},
        {CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES, VALUE(cl_bitfield, 0)},
        {CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE, VALUE(cl_uint, 0)},
        {CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE, VALUE(cl_uint, 0)},
        {CL_DEVICE_MAX_ON_DEVICE_QUEUES, VALUE(cl_uint, 0)},
        {CL_DEVICE_MAX_ON_DEVICE_EVENTS, VALUE(cl_uint, 0)},
        {CL_DEVICE_PIPE_SUPPORT, VALUE(cl_bool, CL_FALSE)},
        {CL_DEVICE_MAX_PIPE_ARGS, VALUE(cl_uint, 0)},
        {CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS, VALUE(cl_uint, 0)},
        {CL_DEVICE_PIPE_MAX_PACKET_SIZE, VALUE(cl_uint, 0)},
    };
    return query_answer(query, answers, COUNT_OF(answers));
}

cl_int clGetDeviceInfo(cl_device_id device, QUERY_PARAMETERS)
{
    static cl_int (*const tables[])(cl_device_id, Query) = {answer_identity,   answer_execution,
                                                            answer_arithmetic, answer_memory,
                                                            answer_images,     answer_absent};
    if (!device_is_valid(device))
        return CL_INVALID_DEVICE;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (tables[i](device, QUERY) == CL_SUCCESS)
            return CL_SUCCESS;
    return device->hardware->backend->answer ? BACKEND(device, answer, QUERY) : CL_INVALID_VALUE;
}

// There are only root devices, which are not counted.
cl_int clRetainDevice(cl_device_id device)
{
    return device_is_valid(device) ? CL_SUCCESS : CL_INVALID_DEVICE;
}

cl_int clReleaseDevice(cl_device_id device)
{
    return clRetainDevice(device);
}

cl_int clGetHostTimer(cl_device_id device, cl_ulong *host_time)
{
    if (!device_is_valid(device))
        return CL_INVALID_DEVICE;
    if (!host_time)
        return CL_INVALID_VALUE;
    *host_time = platform_time();
    return CL_SUCCESS;
}

cl_int clGetDeviceAndHostTimer(cl_device_id device, cl_ulong *device_time, cl_ulong *host_time)
{
    cl_int error = clGetHostTimer(device, device_time ? host_time : NULL);
    if (!error)
        *device_time = *host_time;
    return error;
}
