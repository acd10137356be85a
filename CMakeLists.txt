cmake_minimum_required(VERSION 3.25)
project(millrace VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
find_library(CAF_LIBRARY caf_core REQUIRED)
find_library(CCTZ_LIBRARY cctz REQUIRED)
find_library(PG_QUERY_LIBRARY pg_query REQUIRED)
include(cmake/sqlite.cmake)

# Designated initialisers leave members at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wpedantic -Wno-missing-field-initializers)
# A failed invariant names its file from the top of the project, wherever that was built.
add_compile_options(-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)

# Adds every source file under the given folders to `target`. In a unity build, up to ten files of a
# folder compile as one: most of a file's time goes on headers and templates that they share.
function(millrace_sources target)
  list(TRANSFORM ARGN APPEND /*.cpp)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  target_sources(${target} PRIVATE ${files})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(file ${files})
    cmake_path(GET file PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} folder)
    list(LENGTH earlier_in_${folder} count)
    list(APPEND earlier_in_${folder} ${file})
    math(EXPR batch "${count} / 10")
    set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()

# Synchronous logic, with no threads of its own.
add_library(millrace_engine STATIC)
millrace_sources(millrace_engine engine)
target_include_directories(millrace_engine PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(millrace_engine PUBLIC cxx_std_20)
target_precompile_headers(millrace_engine PRIVATE <cmake/precompiled.hpp>)
target_link_libraries(millrace_engine
  PUBLIC Boost::json
  PRIVATE millrace::sqlite PkgConfig::re2 PkgConfig::utf8proc spdlog::spdlog ${CCTZ_LIBRARY}
          ${PG_QUERY_LIBRARY} PkgConfig::icu)

# The library that users link: the change pipeline, and the actors behind the public API.
add_library(millrace STATIC)
millrace_sources(millrace cdc jobs setup actors sim api)
target_precompile_headers(millrace REUSE_FROM millrace_engine)
target_link_libraries(millrace
  PUBLIC millrace_engine
  PRIVATE millrace::sqlite PkgConfig::re2 PkgConfig::utf8proc spdlog::spdlog Threads::Threads
          Boost::context ${CAF_LIBRARY} ${CCTZ_LIBRARY})
add_library(millrace::millrace ALIAS millrace)

# A project that embeds this one gets only the library.
if(PROJECT_IS_TOP_LEVEL)
  # Documents are made on one thread and freed on another, at which glibc's malloc is slow. The
  # library leaves that choice to its host, and a sanitizer brings its own.
  add_library(allocator INTERFACE)
  if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    find_library(JEMALLOC_LIBRARY jemalloc REQUIRED)
    target_link_libraries(allocator INTERFACE ${JEMALLOC_LIBRARY})
  endif()

  add_subdirectory(config)
  add_subdirectory(app)
  include(cmake/install.cmake)
  add_subdirectory(tests/reference)
  add_subdirectory(bench)
  enable_testing()
  add_subdirectory(examples/double_charge)
  add_subdirectory(examples/job_runner)
  add_subdirectory(examples/live_subscriber)
  add_subdirectory(examples/quickstart)
  add_subdirectory(tests)
  add_subdirectory(examples/metering)
  add_subdirectory(examples/false_clean)
  add_subdirectory(examples/simulation)
endif()
