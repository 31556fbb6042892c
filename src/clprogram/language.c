// The extensions and optional features of OpenCL C that programs may use.

#include "clprogram/compiler.h"

const char *clc_extensions(ClcMachine machine)
{
    (void)machine;
    return "cl_khr_byte_addressable_store cl_khr_fp16 cl_khr_fp64 cl_khr_3d_image_writes "
           "cl_khr_global_int32_base_atomics cl_khr_global_int32_extended_atomics "
           "cl_khr_local_int32_base_atomics cl_khr_local_int32_extended_atomics "
           "cl_khr_int64_base_atomics cl_khr_int64_extended_atomics "
           "cl_khr_subgroups cl_khr_subgroup_shuffle cl_khr_subgroup_shuffle_relative";
}

const char *clc_features(ClcMachine machine)
{
    (void)machine;
    return "__opencl_c_int64 __opencl_c_fp64 __opencl_c_images __opencl_c_3d_image_writes "
           "__opencl_c_read_write_images __opencl_c_generic_address_space __opencl_c_subgroups "
           "__opencl_c_program_scope_global_variables __opencl_c_atomic_order_acq_rel "
           "__opencl_c_atomic_order_seq_cst __opencl_c_atomic_scope_device "
           "__opencl_c_work_group_collective_functions";
}
