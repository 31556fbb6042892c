# The target clc_builtins makes library/ into lib/systolix/builtins-cpu.bc and builtins-cuda.bc.
# The C files here are part of the compiler.

find_program(SYSTOLIX_CLANG clang-22 REQUIRED)
find_program(SYSTOLIX_LLVM_LINK llvm-link-22 REQUIRED)
find_program(SYSTOLIX_LLVM_OPT opt-22 REQUIRED)

set(library ${CMAKE_CURRENT_SOURCE_DIR}/library)
file(GLOB headers CONFIGURE_DEPENDS ${library}/*.h ${PROJECT_SOURCE_DIR}/src/clprogram/abi.h)

# Compiles each of FILES, once for each of TYPES if there are any, and adds the bitcode to `list`.
# Optimisation waits until a device's own functions have replaced the portable ones.
function(compile_builtins list)
    cmake_parse_arguments(PARSE_ARGV 1 "" "" "" "FILES;TYPES")
    if(NOT _TYPES)
        set(_TYPES all)
    endif()
    foreach(file IN LISTS _FILES)
        foreach(type IN LISTS _TYPES)
            set(defines "")
            if(type MATCHES "(.+):(.+)")
                set(type ${CMAKE_MATCH_1})
                set(defines -DT=${type} -DBITS=${CMAKE_MATCH_2})
            endif()
            add_custom_command(OUTPUT ${file}-${type}.bc
                COMMAND ${SYSTOLIX_CLANG} -cc1 -triple nvptx64-nvidia-cuda -target-feature +ptx70
                    -cl-std=CL3.0 -cl-ext=+all -include opencl-c-base.h
                    -internal-isystem ${clang_headers} -I${PROJECT_SOURCE_DIR}/src ${defines}
                    -cl-fp32-correctly-rounded-divide-sqrt -fexperimental-strict-floating-point
                    -relaxed-aliasing -fno-convergent-functions -O2 -disable-llvm-passes -fno-ident
                    -no-enable-noundef-analysis -discard-value-names
                    -Wall -Wimplicit-float-conversion -Wno-implicit-int-float-conversion -Werror
                    -emit-llvm-bc -o ${file}-${type}.bc ${library}/${file}.cl
                DEPENDS ${library}/${file}.cl ${headers})
            list(APPEND ${list} ${file}-${type}.bc)
        endforeach()
    endforeach()
    set(${list} ${${list}} PARENT_SCOPE)
endfunction()

execute_process(COMMAND ${SYSTOLIX_CLANG} -print-file-name=include
    OUTPUT_VARIABLE clang_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
set(integers char:8 uchar:8 short:16 ushort:16 int:32 uint:32 long:64 ulong:64)
set(reals float:32 double:64)

compile_builtins(portable FILES work_item generic image atomic)
compile_builtins(portable FILES integer sub_group TYPES ${integers})
compile_builtins(portable FILES work_group TYPES int:32 uint:32 long:64 ulong:64 ${reals})
compile_builtins(portable FILES basic TYPES half:16)
compile_builtins(portable FILES native TYPES float:32)
compile_builtins(portable TYPES ${reals}
    FILES basic exponent exp_log hyperbolic trigonometric special geometric sub_group)
list(APPEND portable ${library}/slots.ll)
compile_builtins(own_cpu FILES cpu TYPES float:32)
compile_builtins(own_cuda FILES cuda TYPES float:32)

foreach(device cpu cuda)
    set(output ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/systolix/builtins-${device}.bc)
    add_custom_command(OUTPUT ${output}
        COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/systolix
        COMMAND ${SYSTOLIX_LLVM_LINK} ${portable} --override ${own_${device}} -o ${device}.bc
        COMMAND ${SYSTOLIX_LLVM_OPT} ${device}.bc -o ${output} "-passes=default<O2>"
            --vectorize-loops=false --vectorize-slp=false --two-entry-phi-node-folding-threshold=32
        DEPENDS ${portable} ${own_${device}} VERBATIM)
    list(APPEND libraries ${output})
endforeach()
add_custom_target(clc_builtins ALL DEPENDS ${libraries})
