# The OpenCL API, through the loader: on the driver's own devices, on simulated GPUs, and beside
# another driver.

find_library(OPENCL_LOADER NAMES libOpenCL.so.1 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS test_*.c)
add_executable(test_driver rig.c ${sources})
target_link_libraries(test_driver
    PRIVATE opencl_headers PkgConfig::CMOCKA Threads::Threads m ${OPENCL_LOADER})

add_opencl_driver(simulated_driver simulated_gpu.c)
set_target_properties(simulated_driver PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulated)
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/simulated/systolix.icd
    CONTENT "$<TARGET_FILE:simulated_driver>\n")
add_dependencies(test_driver systolix_icd simulated_driver)

set(vendors ${CMAKE_CURRENT_BINARY_DIR}/vendors)
file(GENERATE OUTPUT ${vendors}/systolix.icd CONTENT "$<TARGET_FILE:systolix_icd>\n")
file(GLOB pocl /etc/OpenCL/vendors/pocl.icd)
file(COPY ${pocl} DESTINATION ${vendors})

function(add_driver_test name vendors)
    add_test(NAME ${name} COMMAND test_driver ${ARGN})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT OCL_ICD_VENDORS=${vendors})
endfunction()

add_driver_test(test_driver ${PROJECT_BINARY_DIR}/systolix.icd)
add_driver_test(test_driver_simulated ${PROJECT_BINARY_DIR}/simulated/systolix.icd)
add_driver_test(test_driver_beside_another ${vendors} "*another_driver*")
