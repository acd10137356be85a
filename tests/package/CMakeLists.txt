# A user's project, which check.sh builds against an installed Millrace or a git URL.
cmake_minimum_required(VERSION 3.25)
project(shop LANGUAGES CXX)

if(MILLRACE_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(millrace GIT_REPOSITORY ${MILLRACE_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(millrace)
else()
  find_package(millrace 0.1 REQUIRED)
endif()

add_executable(shop main.cpp)
target_link_libraries(shop PRIVATE millrace::millrace)
install(TARGETS shop)
