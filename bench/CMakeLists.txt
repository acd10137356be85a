add_executable(millrace-bench)
millrace_sources(millrace-bench .)
target_link_libraries(millrace-bench PRIVATE allocator millrace_relay millrace::sqlite spdlog::spdlog
                                             sql_reference)
add_dependencies(millrace-bench millrace-cli)
