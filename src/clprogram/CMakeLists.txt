# What the driver, the command and the OpenCL C compiler share. It needs no LLVM.

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(systolix_clprogram STATIC ${sources})
target_link_libraries(systolix_clprogram PUBLIC systolix_core)

find_program(SYSTOLIX_CLANG clang-22)
target_compile_definitions(systolix_clprogram
    PUBLIC CLC_BIN_FROM_LIB="../bin" CLC_LIB_FROM_BIN="../lib"
    PRIVATE CLC_CLANG="${SYSTOLIX_CLANG}")
