# The Python package, with the whole compiler inside its one extension module. pip builds it through
# pyproject.toml. Any other build leaves it in build/python, for PYTHONPATH.
if(SKBUILD)
    set(NECESSITY REQUIRED)
endif()
find_package(Python 3.11 ${NECESSITY} COMPONENTS Interpreter Development.Module)
# A sanitizer's run-time library cannot be loaded into a program that has started without it.
if(NOT Python_FOUND OR SYSTOLIX_SANITIZE)
    return()
endif()

set(PACKAGE_FOLDER ${PROJECT_BINARY_DIR}/python/systolix)
add_library(python_module MODULE native/call.c native/module.c native/operand.c)
target_link_libraries(python_module PRIVATE systolix_core Python::Module)
target_link_options(python_module PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(python_module PROPERTIES
    PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so C_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${PACKAGE_FOLDER})

if(SKBUILD)
    install(TARGETS python_module LIBRARY DESTINATION systolix COMPONENT python)
else()
    file(GLOB PACKAGE_FILES CONFIGURE_DEPENDS systolix/*.py)
    foreach(source ${PACKAGE_FILES})
        get_filename_component(name ${source} NAME)
        add_custom_command(OUTPUT ${PACKAGE_FOLDER}/${name} DEPENDS ${source}
            COMMAND ${CMAKE_COMMAND} -E copy ${source} ${PACKAGE_FOLDER})
        target_sources(python_module PRIVATE ${PACKAGE_FOLDER}/${name})
    endforeach()
endif()
