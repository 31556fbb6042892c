# The OpenCL driver, and systolix.icd, which names it to the loader.

add_library(opencl_headers INTERFACE)
target_compile_definitions(opencl_headers INTERFACE CL_TARGET_OPENCL_VERSION=300
    CL_USE_DEPRECATED_OPENCL_1_0_APIS CL_USE_DEPRECATED_OPENCL_1_1_APIS
    CL_USE_DEPRECATED_OPENCL_1_2_APIS CL_USE_DEPRECATED_OPENCL_2_0_APIS
    CL_USE_DEPRECATED_OPENCL_2_2_APIS)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(systolix_icd MODULE ${sources})
set_target_properties(systolix_icd PROPERTIES OUTPUT_NAME systolix-opencl)
target_compile_definitions(systolix_icd PRIVATE SYSTOLIX_VERSION="${PROJECT_VERSION}")
target_link_libraries(systolix_icd PRIVATE systolix_clprogram opencl_headers)
add_dependencies(systolix_icd systolix_clc)

# The loader has functions of the same names, which the driver's own calls must not reach. The
# driver has threads, so it is never unloaded.
target_link_options(systolix_icd PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
    LINKER:-Bsymbolic,-z,nodelete,--as-needed)

file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/systolix.icd CONTENT "$<TARGET_FILE:systolix_icd>\n")
