pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Each unit/test_NAME.c is one cmocka program.
file(GLOB UNIT_TESTS CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${UNIT_TESTS})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE systolix_core PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

add_subdirectory(emulator)
add_dependencies(test_emulator emulator)
add_test(NAME test_program_emulated COMMAND test_program)
add_test(NAME test_in_place_emulated COMMAND test_in_place WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(test_emulator test_program_emulated test_in_place_emulated PROPERTIES
    ENVIRONMENT "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/emulator;SYSTOLIX_TEST_DEVICE=cuda")

foreach(name test_api_memory test_api_no_memory)
    target_link_options(${name} PRIVATE "LINKER:--wrap=malloc,--wrap=calloc")
endforeach()
target_sources(test_api_no_memory PRIVATE ${PROJECT_SOURCE_DIR}/src/base/job.c)
target_compile_definitions(test_api_no_memory PRIVATE JOB_CHUNK_BYTES=0)

# scripts/fuzz builds these itself. The target tells the linter how.
file(GLOB FUZZ_TARGETS CONFIGURE_DEPENDS fuzz/*.c)
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${FUZZ_TARGETS})
target_link_libraries(fuzz_targets PRIVATE systolix_core)

if(SYSTOLIX_DRIVER)
    add_subdirectory(driver/api)
endif()
