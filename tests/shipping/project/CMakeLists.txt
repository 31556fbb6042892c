# A user's project, which test_packages.py copies out of the checkout.
cmake_minimum_required(VERSION 3.20)
project(User LANGUAGES C)

find_package(Systolix 0.1 REQUIRED)

add_executable(linked gemm.c)
target_link_libraries(linked PRIVATE Systolix::systolix)

add_library(kernels STATIC)
systolix_add_kernels(kernels gemm.ure SIZES M=64 N=64 K=64 DEFINES T=f64 PREFIX d)

add_executable(exported)
target_compile_options(exported PRIVATE -ffast-math)
systolix_add_kernels(exported main.c SIZES N=64 MATH strict)
target_link_libraries(exported kernels)

if(WITH_CUDA)
    enable_language(CUDA)
    add_executable(graph graph.cu)
    systolix_add_kernels(graph gemm.ure TARGET cuda SIZES M=256 N=256 K=256)
endif()
