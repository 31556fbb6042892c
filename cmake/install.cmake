# What `cmake --install` copies, and the Debian packages that `cpack` makes of it.
#
# The programs and the driver find one another by relative paths, so libraries always go in lib.

include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
set(generated ${PROJECT_BINARY_DIR}/package)

install(TARGETS systolix_cli systolix EXPORT SystolixTargets
    RUNTIME DESTINATION bin COMPONENT main
    LIBRARY DESTINATION lib COMPONENT main
    INCLUDES DESTINATION include)
install(FILES include/systolix.h include/systolix_views.h DESTINATION include)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/systolix)
install(DIRECTORY docs examples DESTINATION share/doc/systolix PATTERN __pycache__ EXCLUDE)

set_target_properties(systolix_cli PROPERTIES EXPORT_NAME command)
install(EXPORT SystolixTargets NAMESPACE Systolix:: DESTINATION lib/cmake/Systolix)
write_basic_package_version_file(${generated}/SystolixConfigVersion.cmake
    COMPATIBILITY SameMinorVersion)
install(FILES cmake/SystolixConfig.cmake ${generated}/SystolixConfigVersion.cmake
    DESTINATION lib/cmake/Systolix)

configure_file(cmake/systolix.pc.in ${generated}/systolix.pc @ONLY)
install(FILES ${generated}/systolix.pc DESTINATION lib/pkgconfig)

find_program(LOWDOWN lowdown)
if(LOWDOWN)
    add_custom_command(OUTPUT ${generated}/systolix.1
        DEPENDS docs/command.md cmake/manual.cmake
        COMMAND ${CMAKE_COMMAND} -DLOWDOWN=${LOWDOWN} -DVERSION=${PROJECT_VERSION}
            -DPAGE=${PROJECT_SOURCE_DIR}/docs/command.md -DMANUAL=${generated}/systolix.1
            -P ${PROJECT_SOURCE_DIR}/cmake/manual.cmake
        VERBATIM)
    add_custom_target(manual ALL DEPENDS ${generated}/systolix.1)
    install(FILES ${generated}/systolix.1 DESTINATION share/man/man1)
else()
    message(STATUS "Without lowdown, no man page is made")
endif()

if(TARGET systolix_icd)
    install(TARGETS systolix_clc systolix_icd
        RUNTIME DESTINATION bin COMPONENT driver
        LIBRARY DESTINATION lib COMPONENT driver NAMELINK_SKIP)
    install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/systolix DESTINATION lib COMPONENT driver
        FILES_MATCHING PATTERN *.bc)
    # The prefix is known only then. A loader reads /etc alone, unless OCL_ICD_VENDORS says more.
    install(CODE "set(icd \"${generated}/systolix.icd\")
        set(icd_library \"$<TARGET_FILE_NAME:systolix_icd>\")" COMPONENT driver)
    install(CODE [[
        get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}" ABSOLUTE)
        file(WRITE "${icd}" "${prefix}/lib/${icd_library}\n")
        string(REGEX REPLACE "^/usr(/local)?$" "" root "${prefix}")
        file(INSTALL "${icd}" DESTINATION "${root}/etc/OpenCL/vendors")
        file(REMOVE "${icd}")
    ]] COMPONENT driver)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Systolix maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Kernel compiler and compute runtime")
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_MAIN_PACKAGE_NAME systolix)
set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS "gcc | c-compiler, libc6-dev, libdlpack-dev")
set(CPACK_DEBIAN_MAIN_DESCRIPTION
    "Compiles kernels written as recurrence equations for CPUs, GPUs and FPGAs,
and runs or exports them. This package has the command and the C library.")

set(CPACK_DEBIAN_DRIVER_PACKAGE_NAME systolix-opencl-icd)
set(CPACK_DEBIAN_DRIVER_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_DRIVER_PACKAGE_PROVIDES opencl-icd)
set(CPACK_DEBIAN_DRIVER_PACKAGE_DEPENDS "clang-22, ocl-icd-libopencl1 | libopencl1")
set(CPACK_DEBIAN_DRIVER_DESCRIPTION "An OpenCL driver for the CPU and for NVIDIA's GPUs.")
include(CPack)
