cmake_minimum_required(VERSION 3.20)
project(Systolix VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

option(SYSTOLIX_WERROR "Treat warnings as errors" OFF)
option(SYSTOLIX_SANITIZE "Build with ASan and UBSan" OFF)
option(SYSTOLIX_MPI_EXAMPLE "Build the example that needs MPI" OFF)
option(BUILD_TESTING "Build the tests" ON)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET isl libxxhash)

# The interpreter is the reference for `strict`, so the host compiler may fuse nothing.
add_compile_options(-Wall -Wextra -Wshadow -Wmissing-prototypes -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE)
add_link_options(LINKER:--build-id) # The cache tells builds apart by it.
if(SYSTOLIX_WERROR)
    add_compile_options(-Werror)
endif()
if(SYSTOLIX_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1)
    add_link_options(-fsanitize=address,undefined)
endif()

file(GLOB_RECURSE CORE_SOURCES CONFIGURE_DEPENDS src/*.c)
list(FILTER CORE_SOURCES EXCLUDE REGEX "/src/(clc|cli|clprogram|export|icd)/")
set(CORE_LIBRARIES PkgConfig::DEPS Threads::Threads m ${CMAKE_DL_LIBS})
add_library(systolix_core STATIC ${CORE_SOURCES})
target_include_directories(systolix_core PUBLIC include src)
target_link_libraries(systolix_core PUBLIC ${CORE_LIBRARIES})

add_subdirectory(python)

# Binaries must run when bin/ and lib/ are copied to another machine, which may lack json-c.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
find_library(JSON_C_LIBRARY NAMES libjson-c.a json-c REQUIRED)

# The assembler includes this text, which the compiler's list of dependencies leaves out.
set_source_files_properties(src/emit/esimd_library.c PROPERTIES
    OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/src/emit/esimd_library.hpp)
file(GLOB EXPORTED_FILES src/export/support/* src/base/float_mode.h src/device/*work.h src/device/*watch.h src/device/*_api.h
    src/device/thread_pool.*)
set_source_files_properties(src/export/support.c PROPERTIES OBJECT_DEPENDS "${EXPORTED_FILES}")

add_subdirectory(src/clprogram)

file(GLOB CLI_SOURCES CONFIGURE_DEPENDS src/cli/*.c src/export/*.c)
add_executable(systolix_cli ${CLI_SOURCES})
target_link_libraries(systolix_cli PRIVATE systolix_clprogram ${JSON_C_LIBRARY})
set_target_properties(systolix_cli PROPERTIES OUTPUT_NAME systolix)

if(SKBUILD) # pip wants nothing else
    install(TARGETS systolix_cli RUNTIME DESTINATION systolix COMPONENT python)
    return()
endif()

add_library(systolix SHARED $<TARGET_OBJECTS:systolix_core>)
target_include_directories(systolix PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(systolix PRIVATE ${CORE_LIBRARIES})
target_link_options(systolix PRIVATE
    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/api/exports.map")
set_target_properties(systolix PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

find_path(SYSTOLIX_LLVM_HEADERS llvm-c/Core.h PATHS /usr/lib/llvm-22/include NO_DEFAULT_PATH)
find_library(SYSTOLIX_LLVM LLVM-22)
string(REGEX MATCH "^(x86_64|aarch64)$" has_loader ${CMAKE_SYSTEM_PROCESSOR})
include(CMakeDependentOption)
cmake_dependent_option(SYSTOLIX_DRIVER "Build the OpenCL driver" ON
    "SYSTOLIX_CLANG;SYSTOLIX_LLVM;SYSTOLIX_LLVM_HEADERS;has_loader" OFF)
if(SYSTOLIX_DRIVER)
    add_subdirectory(src/clc)
    add_subdirectory(src/icd)
    add_subdirectory(examples/opencl)
endif()

foreach(example gemm pairhmm)
    add_executable(example_${example} examples/api/${example}.c)
    target_link_libraries(example_${example} PRIVATE systolix)
endforeach()
target_sources(example_pairhmm PRIVATE examples/api/pairs.c)

add_executable(bench_calls bench/calls.c)
target_link_libraries(bench_calls PRIVATE systolix_core)

if(SYSTOLIX_MPI_EXAMPLE)
    find_package(MPI REQUIRED COMPONENTS C)
    add_executable(example_pairhmm_mpi examples/api/pairhmm_mpi.c examples/api/pairs.c)
    target_link_libraries(example_pairhmm_mpi PRIVATE systolix MPI::MPI_C)
endif()

include(cmake/install.cmake)

if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
endif()
