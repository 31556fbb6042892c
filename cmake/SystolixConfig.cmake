# find_package(Systolix) gives:
#
#   Systolix::systolix     the library of systolix.h
#   Systolix::command      the `systolix` command
#   systolix_add_kernels   compiles specs into a target, which then needs neither of those
#
# docs/install.md describes them.

cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

include("${CMAKE_CURRENT_LIST_DIR}/SystolixTargets.cmake")

# The architecture that the command would choose, which nvcc has to be told too.
function(_systolix_gpu_arch result)
    get_target_property(command Systolix::command LOCATION)
    execute_process(COMMAND "${command}" devices --json OUTPUT_VARIABLE devices ERROR_QUIET)
    string(REGEX MATCH "\"sm_[0-9]+a?\"" arch "${devices}")
    string(REPLACE "\"" "" arch "${arch}")
    if(NOT arch)
        set(arch sm_90a)
    endif()
    set(${result} ${arch} PARENT_SCOPE)
endfunction()

# Sets `suffix`, `options` and `libraries` for the source that a target's kernels are in.
macro(_systolix_toolchain)
    set(suffix .c)
    set(options -O2 -fno-fast-math -fno-math-errno) # whatever the project's own code has
    set(libraries m ${CMAKE_DL_LIBS} -pthread)
    set(language C)
    if(arg_MATH STREQUAL "strict")
        list(APPEND options -ffp-contract=off) # With Clang, `fast` would overrule the pragma.
    endif()
    if(arg_TARGET STREQUAL "c" AND NOT arg_ARCH AND NOT CMAKE_CROSSCOMPILING)
        list(APPEND options -mtune=native)
    elseif(arg_TARGET STREQUAL "cuda")
        if(NOT arg_ARCH)
            _systolix_gpu_arch(arg_ARCH)
        endif()
        string(REPLACE sm_ compute_ virtual ${arg_ARCH})
        set(suffix .cu)
        set(options -gencode=arch=${virtual},code=${arg_ARCH})
        if(NOT arg_ARCH MATCHES "a$")
            list(APPEND options -gencode=arch=${virtual},code=${virtual})
        endif()
        if(arg_MATH STREQUAL "strict")
            list(APPEND options --fmad=false -DSX_STRICT)
        elseif(arg_MATH STREQUAL "fast")
            list(APPEND options --use_fast_math)
        endif()
        set(language CUDA)
    elseif(arg_TARGET STREQUAL "esimd")
        set(suffix .cpp)
        set(options -fsycl -fp-model=precise)
        if(arg_MATH STREQUAL "strict")
            list(APPEND options -ffp-contract=off)
        endif()
        set(libraries -fsycl)
        set(language CXX)
    endif()
    if(NOT CMAKE_${language}_COMPILER_LOADED)
        message(FATAL_ERROR
            "Systolix's kernels for ${arg_TARGET} are ${language}: add that to project(LANGUAGES)")
    endif()
endmacro()

# systolix_add_kernels(<target> <file>... [TARGET <name>] [ARCH <name>] [MATH <mode>]
#                      [SIZES <NAME=VALUE>...] [DEFINES <NAME=VALUE>...] [SCHEDULE <file>]
#                      [KERNEL <name>] [PREFIX <text>])
function(systolix_add_kernels target)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "TARGET;ARCH;MATH;SCHEDULE;KERNEL;PREFIX"
        "SIZES;DEFINES")
    if(NOT arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "systolix_add_kernels needs a file after '${target}'")
    endif()
    if(NOT arg_TARGET)
        set(arg_TARGET c)
    endif()
    _systolix_toolchain()
    if(arg_SCHEDULE)
        cmake_path(ABSOLUTE_PATH arg_SCHEDULE)
    endif()
    list(TRANSFORM arg_DEFINES PREPEND -D)
    set(words ${arg_SIZES} ${arg_DEFINES})
    foreach(option TARGET ARCH MATH SCHEDULE KERNEL PREFIX)
        string(TOLOWER ${option} word)
        if(DEFINED arg_${option})
            list(APPEND words "--${word}=${arg_${option}}")
        endif()
    endforeach()

    set(folder "${CMAKE_CURRENT_BINARY_DIR}/systolix/${target}")
    foreach(file IN LISTS arg_UNPARSED_ARGUMENTS)
        cmake_path(ABSOLUTE_PATH file)
        cmake_path(GET file STEM LAST_ONLY name)
        cmake_path(GET file EXTENSION LAST_ONLY extension)
        if(arg_KERNEL)
            set(name ${arg_KERNEL})
        endif()
        string(MAKE_C_IDENTIFIER "${arg_PREFIX}${name}" name)
        if(extension STREQUAL ".ure")
            set(verb build -o "${folder}")
            set(front "${folder}/${name}.h")
            set(source "${folder}/${name}${suffix}")
        else()
            set(front "${folder}/${name}${extension}")
            set(source "${folder}/${name}_kernels${suffix}")
            set(verb embed -o "${front}")
            # It still includes what lies beside the file that it was made of.
            cmake_path(GET file PARENT_PATH home)
            set_source_files_properties("${front}" TARGET_DIRECTORY ${target}
                PROPERTIES INCLUDE_DIRECTORIES "${home}")
        endif()
        add_custom_command(OUTPUT "${front}" "${source}"
            COMMAND Systolix::command ${verb} "${file}" --name ${name} ${words}
            DEPENDS "${file}" ${arg_SCHEDULE} "$<TARGET_FILE:Systolix::command>"
            COMMENT "Exporting the kernels of ${name}"
            VERBATIM)
        set_source_files_properties("${source}" TARGET_DIRECTORY ${target}
            PROPERTIES COMPILE_OPTIONS "${options}")
        target_sources(${target} PRIVATE "${front}" "${source}")
    endforeach()
    target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
    # target_link_libraries would tie the caller to one of its two signatures.
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${libraries})
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${libraries})
endfunction()

cmake_policy(POP)
