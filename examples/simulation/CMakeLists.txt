add_executable(example-simulation billing_test.cpp)
target_link_libraries(example-simulation PRIVATE millrace::millrace test_support)
target_compile_options(example-simulation PRIVATE -O0)

add_test(NAME "example: simulation" COMMAND example-simulation)
