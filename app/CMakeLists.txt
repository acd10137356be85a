find_package(CLI11 2.1 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto SSL)
find_library(CSV_LIBRARY csv REQUIRED)
find_library(NATS_LIBRARY nats REQUIRED)

# Turns files into documents. It needs no store.
add_library(millrace_input STATIC)
millrace_sources(millrace_input input)
millrace_reuse_engine_header(millrace_input)
target_link_libraries(millrace_input PUBLIC millrace_config
                                     PRIVATE PkgConfig::re2 PkgConfig::utf8proc ${CSV_LIBRARY})

# The only part that links NATS.
add_library(millrace_relay STATIC)
millrace_sources(millrace_relay relay)
millrace_reuse_engine_header(millrace_relay)
target_link_libraries(millrace_relay PUBLIC millrace millrace_config
                                     PRIVATE OpenSSL::SSL ${NATS_LIBRARY})

add_executable(millrace-cli)
millrace_sources(millrace-cli cli commands server sim)
millrace_reuse_engine_header(millrace-cli)
set_target_properties(millrace-cli PROPERTIES OUTPUT_NAME millrace)
target_link_libraries(millrace-cli PRIVATE allocator millrace_input millrace_relay CLI11::CLI11 PkgConfig::utf8proc
                                           Threads::Threads OpenSSL::Crypto)

file(GLOB web_files CONFIGURE_DEPENDS server/web/*)
add_custom_command(OUTPUT web.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/server/web -DOUTPUT=web.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${web_files} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
target_sources(millrace-cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/web.cpp)
target_compile_definitions(millrace-cli PRIVATE MILLRACE_VERSION="${PROJECT_VERSION}")
