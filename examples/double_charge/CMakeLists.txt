add_executable(example-double-charge main.cpp)
target_link_libraries(example-double-charge PRIVATE millrace::millrace)
target_compile_options(example-double-charge PRIVATE -O0)

add_test(NAME "example: double charge" COMMAND example-double-charge)
