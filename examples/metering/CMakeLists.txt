add_executable(example-metering year_test.cpp)
target_include_directories(example-metering PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(example-metering PRIVATE millrace::millrace millrace_config test_support)
target_compile_options(example-metering PRIVATE -O0)

add_test(NAME "example: metering for a year" COMMAND example-metering)
add_test(NAME "example: metering from the shell"
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:millrace-cli>)
