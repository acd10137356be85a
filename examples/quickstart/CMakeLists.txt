add_executable(example-quickstart main.cpp)
target_link_libraries(example-quickstart PRIVATE millrace::millrace)

add_test(NAME "example: quickstart" COMMAND example-quickstart)
set_tests_properties("example: quickstart" PROPERTIES
  PASS_REGULAR_EXPRESSION [=["customer":"ann","total":47\.5}]=])
