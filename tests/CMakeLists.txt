find_package(Catch2 2.13 REQUIRED)
include(Catch)

# Tests spend their time in the library, so optimising them would only slow the build.
add_compile_options(-O0)
# Test files name their own helpers freely, so each compiles alone.
set(CMAKE_UNITY_BUILD OFF)

add_library(test_support STATIC)
millrace_sources(test_support support)
target_compile_definitions(test_support PUBLIC MILLRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                               MILLRACE_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
target_link_libraries(test_support PUBLIC Catch2::Catch2 millrace_engine millrace::sqlite
                                          spdlog::spdlog)
target_precompile_headers(test_support PRIVATE <cmake/precompiled.hpp> <catch2/catch.hpp>)
set_source_files_properties(support/main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# Builds the tests under `folder` into test-<name>, linked with any further arguments.
function(millrace_tests name folder)
  add_executable(test-${name})
  millrace_sources(test-${name} ${folder})
  target_link_libraries(test-${name} PRIVATE test_support ${ARGN})
  target_precompile_headers(test-${name} REUSE_FROM test_support)
  catch_discover_tests(test-${name} TEST_PREFIX "${name}: "
                       PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED:")
endfunction()

# The folders mirror the source's.
foreach(folder actors api cdc/dataflow cdc/delivery cdc/live cdc/log cdc/replication cdc/views
               engine/catalog engine/entities engine/json engine/model engine/query engine/schema
               engine/storage jobs sim)
  cmake_path(GET folder FILENAME name)
  millrace_tests(${name} ${folder} millrace)
endforeach()
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
millrace_tests(sql sql sql_reference OpenSSL::Crypto ${re2_LIBRARIES})
target_sources(test-json PRIVATE engine/error_test.cpp)
target_sources(test-sql PRIVATE app/cli/process.cpp)
target_sources(test-delivery PRIVATE app/cli/process.cpp)
millrace_tests(config config millrace_config)
millrace_tests(input app/input millrace_input)
millrace_tests(cli app/cli)

# The shells that the program starts load this too, and have no sanitizer's runtime.
add_library(preloaded_faults MODULE app/preload/faults.cpp)
target_compile_options(preloaded_faults PRIVATE -fno-sanitize=all)
target_link_options(preloaded_faults PRIVATE -fno-sanitize=all)
set_source_files_properties(
  app/cli/faults_test.cpp PROPERTIES COMPILE_DEFINITIONS
                                     MILLRACE_FAULTS="$<TARGET_FILE:preloaded_faults>")
add_dependencies(test-cli millrace-cli preloaded_faults)

millrace_tests(relay app/relay ${NATS_LIBRARY})
target_sources(test-relay PRIVATE app/cli/process.cpp)
add_dependencies(test-relay millrace-cli)
add_test(NAME "example: partitions and a hub"
         COMMAND ${PROJECT_SOURCE_DIR}/examples/partitions/run.sh $<TARGET_FILE:millrace-cli>)

# The manual's examples are taken out of its pages, so that what a test runs is what readers see.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} manual/extract.awk)
set(examples ${CMAKE_CURRENT_BINARY_DIR}/manual)
file(REMOVE_RECURSE ${examples})
file(MAKE_DIRECTORY ${examples})
execute_process(COMMAND awk -v out=${examples} -f ${CMAKE_CURRENT_SOURCE_DIR}/manual/extract.awk ${pages}
                COMMAND_ERROR_IS_FATAL ANY)
millrace_tests(manual manual millrace ${NATS_LIBRARY})
target_sources(test-manual PRIVATE app/cli/process.cpp)
target_include_directories(test-manual PRIVATE ${examples})
target_compile_definitions(test_support PUBLIC MILLRACE_EXAMPLES_DIR="${examples}")
add_dependencies(test-manual millrace-cli)

add_test(NAME "folders depend one way" COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/layers.sh)
add_test(NAME "the layer check refuses each kind of breach"
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/layers_test.sh)

# Every build compiles the fuzzer's parsers, and one with libFuzzer can link them.
add_library(fuzzed_parsers OBJECT)
millrace_sources(fuzzed_parsers fuzz)
target_link_libraries(fuzzed_parsers PUBLIC millrace millrace_input)
if(CMAKE_CXX_FLAGS MATCHES "fuzzer")
  add_executable(millrace-fuzz EXCLUDE_FROM_ALL)
  target_link_libraries(millrace-fuzz PRIVATE fuzzed_parsers -fsanitize=fuzzer)
endif()

add_test(NAME "package: the installed program and library stand alone"
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check.sh installed ${PROJECT_BINARY_DIR})

# The server is tested from outside, by Node's clients and by a browser.
foreach(part api dashboard descriptors faults manual safety tenants)
  add_test(NAME "server: ${part}" COMMAND node ${CMAKE_CURRENT_SOURCE_DIR}/app/server/${part}.test.js)
  set_tests_properties("server: ${part}" PROPERTIES TIMEOUT 180 SKIP_REGULAR_EXPRESSION "SKIPPED:"
                       ENVIRONMENT
                       "MILLRACE=$<TARGET_FILE:millrace-cli>;MILLRACE_FAULTS=$<TARGET_FILE:preloaded_faults>;MILLRACE_EXAMPLES=${examples}")
endforeach()
