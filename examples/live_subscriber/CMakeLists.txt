add_executable(example-live-subscriber main.cpp)
target_link_libraries(example-live-subscriber PRIVATE millrace::millrace)

add_test(NAME "example: live subscriber" COMMAND example-live-subscriber)
set_tests_properties("example: live subscriber" PROPERTIES PASS_REGULAR_EXPRESSION
  [=[after 9 scores: .."team":"red","points":18},{"team":"green","points":15}]=])
