# One library under two names, alone in build/emulator: see emulator.h.
set(EMULATOR_FOLDER ${PROJECT_BINARY_DIR}/emulator)
file(GLOB EMULATOR_SOURCES CONFIGURE_DEPENDS *.c)
add_library(emulator SHARED ${EMULATOR_SOURCES})
set_target_properties(emulator PROPERTIES
    OUTPUT_NAME cuda SUFFIX .so.1 C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${EMULATOR_FOLDER})
target_link_libraries(emulator PRIVATE systolix_core)
target_link_options(emulator PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic LINKER:--as-needed)
target_compile_definitions(emulator PRIVATE
    HOST_COMPILER="${CMAKE_C_COMPILER}" BUILTINS_HEADER="${CMAKE_CURRENT_SOURCE_DIR}/builtins.h")
# Sanitizers cannot follow fibers. The entry points' parameters are not ours to choose.
target_compile_options(emulator PRIVATE -O3 -fno-sanitize=all -Wno-unused-parameter)
add_custom_command(TARGET emulator POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink libcuda.so.1 ${EMULATOR_FOLDER}/libnvrtc.so.13)
