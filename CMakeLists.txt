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

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET isl libxxhash)

# The interpreter is the reference for `strict`, so the host compiler may fuse nothing.
add_compile_options(-Wall -Wextra -Wshadow -Wmissing-prototypes -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE)

file(GLOB_RECURSE CORE_SOURCES CONFIGURE_DEPENDS src/*.c)
list(FILTER CORE_SOURCES EXCLUDE REGEX "/src/cli/")
add_library(systolix_core STATIC ${CORE_SOURCES})
target_include_directories(systolix_core PUBLIC include src)
target_link_libraries(systolix_core PUBLIC PkgConfig::DEPS Threads::Threads m ${CMAKE_DL_LIBS})

enable_testing()
add_subdirectory(tests)
