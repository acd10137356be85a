# PostgreSQL as the reference for SQL, and the data that it shares with a store. The tests and the
# benchmark both use this, so it is optimised and knows nothing of Catch2.
pkg_check_modules(libpq REQUIRED IMPORTED_TARGET libpq)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)

add_library(sql_reference STATIC)
millrace_sources(sql_reference .)
target_compile_definitions(sql_reference PRIVATE MILLRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(sql_reference PUBLIC millrace PRIVATE PkgConfig::libpq PkgConfig::re2
                                                            PkgConfig::zlib spdlog::spdlog)
