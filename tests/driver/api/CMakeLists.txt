# The OpenCL API, through the loader: on the driver's own devices, on simulated GPUs, and beside
# another driver.

find_library(OPENCL_LOADER NAMES libOpenCL.so.1 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS test_*.c)
add_executable(test_driver rig.c ${sources})
set(libraries opencl_headers PkgConfig::CMOCKA Threads::Threads m ${OPENCL_LOADER})
target_link_libraries(test_driver PRIVATE ${libraries})

add_opencl_driver(simulated_driver $<TARGET_OBJECTS:opencl_api> simulated_gpu.c)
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
    set_tests_properties(${name} PROPERTIES ENVIRONMENT OCL_ICD_VENDORS=${vendors}/)
endfunction()

add_driver_test(test_driver ${PROJECT_BINARY_DIR})
add_driver_test(test_driver_simulated ${PROJECT_BINARY_DIR}/simulated)
add_driver_test(test_driver_beside_another ${vendors} "*another_driver*")

# For scripts/test-driver-threads. Only what threads share is compiled again, and the compiler is
# the build's own.
set(SYSTOLIX_DRIVER_SANITIZER thread CACHE STRING "The sanitizer of test_driver_sanitized")
get_target_property(api_sources opencl_api SOURCES)
get_target_property(program_sources systolix_clprogram SOURCES)
add_executable(test_driver_sanitized EXCLUDE_FROM_ALL rig.c ${sources})
target_link_libraries(test_driver_sanitized PRIVATE ${libraries})
add_opencl_driver(sanitized_driver simulated_gpu.c ${api_sources} ${program_sources}
    ${PROJECT_SOURCE_DIR}/src/device/thread_pool.c)
set_target_properties(sanitized_driver PROPERTIES EXCLUDE_FROM_ALL ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sanitized)
target_compile_definitions(sanitized_driver
    PRIVATE $<TARGET_PROPERTY:systolix_clprogram,COMPILE_DEFINITIONS>)
add_dependencies(test_driver_sanitized sanitized_driver)
foreach(target test_driver_sanitized sanitized_driver)
    target_compile_options(${target} PRIVATE -fsanitize=${SYSTOLIX_DRIVER_SANITIZER} -O1)
    target_link_options(${target} PRIVATE -fsanitize=${SYSTOLIX_DRIVER_SANITIZER})
endforeach()
