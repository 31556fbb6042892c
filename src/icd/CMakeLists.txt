# The OpenCL driver, and systolix.icd, which names it to the loader.

add_library(opencl_headers INTERFACE)
target_compile_definitions(opencl_headers INTERFACE CL_TARGET_OPENCL_VERSION=300
    CL_USE_DEPRECATED_OPENCL_1_0_APIS CL_USE_DEPRECATED_OPENCL_1_1_APIS
    CL_USE_DEPRECATED_OPENCL_1_2_APIS CL_USE_DEPRECATED_OPENCL_2_0_APIS
    CL_USE_DEPRECATED_OPENCL_2_2_APIS SYSTOLIX_VERSION="${PROJECT_VERSION}")

file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB cuda_sources CONFIGURE_DEPENDS cuda*.c)
list(REMOVE_ITEM sources ${cuda_sources})
add_library(opencl_api OBJECT ${sources})
target_link_libraries(opencl_api PRIVATE systolix_clprogram opencl_headers)

# The other arguments are its sources.
# The loader has functions of the same names, which the driver's own calls must not reach. The
# driver has threads, so it is never unloaded.
function(add_opencl_driver name)
    add_library(${name} MODULE ${ARGN})
    set_target_properties(${name} PROPERTIES OUTPUT_NAME systolix-opencl)
    target_link_libraries(${name} PRIVATE systolix_clprogram opencl_headers)
    target_link_options(${name} PRIVATE LINKER:-Bsymbolic,-z,nodelete,--as-needed
        "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map")
    add_dependencies(${name} systolix_clc)
endfunction()

add_opencl_driver(systolix_icd $<TARGET_OBJECTS:opencl_api> ${cuda_sources})
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/systolix.icd CONTENT "$<TARGET_FILE:systolix_icd>\n")
