# The OpenCL C compiler: a program of its own, and the only part that links LLVM.

add_subdirectory(builtins)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(systolix_clc ${sources})
set_target_properties(systolix_clc PROPERTIES OUTPUT_NAME systolix-clc)
target_include_directories(systolix_clc SYSTEM PRIVATE ${SYSTOLIX_LLVM_HEADERS})
target_link_libraries(systolix_clc PRIVATE systolix_clprogram ${SYSTOLIX_LLVM})

# Cached programs go with the compiler's file, so that must change when the built-ins do.
add_dependencies(systolix_clc clc_builtins)
set(folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/systolix)
set_target_properties(systolix_clc PROPERTIES
    LINK_DEPENDS "${folder}/builtins-cpu.bc;${folder}/builtins-cuda.bc")
