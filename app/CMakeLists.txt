find_package(CLI11 2.1 REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

# Turns files into documents. It needs no store.
add_library(millrace_input STATIC)
millrace_sources(millrace_input input)
millrace_reuse_engine_header(millrace_input)
target_link_libraries(millrace_input PUBLIC millrace_config
                                     PRIVATE PkgConfig::re2 PkgConfig::utf8proc ${CSV_LIBRARY})

add_executable(millrace-cli)
millrace_sources(millrace-cli cli commands sim)
millrace_reuse_engine_header(millrace-cli)
set_target_properties(millrace-cli PROPERTIES OUTPUT_NAME millrace)
target_link_libraries(millrace-cli PRIVATE millrace millrace_input CLI11::CLI11 PkgConfig::utf8proc
                                           Threads::Threads)

set_source_files_properties(cli/arguments.cpp PROPERTIES
  COMPILE_DEFINITIONS MILLRACE_VERSION="${PROJECT_VERSION}")
