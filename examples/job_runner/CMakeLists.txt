add_executable(example-job-runner main.cpp)
target_link_libraries(example-job-runner PRIVATE millrace::millrace)
target_compile_options(example-job-runner PRIVATE -O0)

add_test(NAME "example: job runner" COMMAND example-job-runner)
set_tests_properties("example: job runner" PROPERTIES
  PASS_REGULAR_EXPRESSION [=[\[{"id":"o1","total":42}\]]=])
