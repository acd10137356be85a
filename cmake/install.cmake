# `cmake --install` and CPack: the program, the library with its headers, and find_package(millrace).
include(CMakePackageConfigHelpers)

set(package_files ${CMAKE_INSTALL_LIBDIR}/cmake/millrace)
file(RELATIVE_PATH from_program /${CMAKE_INSTALL_BINDIR} /${private_libraries})
set_target_properties(millrace-cli PROPERTIES INSTALL_RPATH $ORIGIN/${from_program})

install(TARGETS millrace-cli)
install(TARGETS millrace millrace_engine millrace_sqlite EXPORT millrace-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/millrace TYPE INCLUDE)
install(EXPORT millrace-targets NAMESPACE millrace:: DESTINATION ${package_files})
write_basic_package_version_file(millrace-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/millrace-config.cmake cmake/dependencies.cmake
              ${PROJECT_BINARY_DIR}/millrace-config-version.cmake DESTINATION ${package_files})

install(FILES CHANGELOG.md LICENSE README.md packaging/millrace.service TYPE DOC)
install(DIRECTORY docs examples TYPE DOC USE_SOURCE_PERMISSIONS PATTERN *.db* EXCLUDE)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The Millrace maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY
    "Documents, change streams, views, live queries and jobs in one SQLite file")
set(CPACK_PACKAGE_DESCRIPTION "The millrace program, and its C++20 library.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS tzdata)
set(boost_version ${Boost_VERSION_MAJOR}.${Boost_VERSION_MINOR})
string(JOIN ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS
       libboost-context${boost_version}-dev libboost-json${boost_version}-dev libcaf-dev libcctz-dev
       libicu-dev libpg-query-dev libre2-dev libspdlog-dev libutf8proc-dev pkg-config)
include(CPack)
