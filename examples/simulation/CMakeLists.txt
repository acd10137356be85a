find_package(Catch2 2.13 REQUIRED)

add_executable(example-simulation billing_test.cpp)
target_link_libraries(example-simulation PRIVATE millrace::millrace Catch2::Catch2WithMain)
target_compile_options(example-simulation PRIVATE -O0)

add_test(NAME "example: simulation" COMMAND example-simulation)
