add_executable(example-false-clean false_clean_test.cpp)
target_link_libraries(example-false-clean PRIVATE millrace::millrace test_support)
target_compile_options(example-false-clean PRIVATE -O0)

add_test(NAME "example: false clean" COMMAND example-false-clean)
