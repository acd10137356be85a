#include <algorithm>

#include <boost/algorithm/string/replace.hpp>

#include "tests/manual/manual.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

const std::filesystem::path source = MILLRACE_SOURCE_DIR;

TEST_CASE("each example in the manual has a test") {
  const std::vector<std::string> elsewhere{
      "operators.json",     "queries.json",     "queries.sql",  // Tests read these pages whole.
      "server.js.1",        "server.json.1",                    // tests/app/server/manual.test.js
      "README.sh.1",        "performance.sh.1",  // They build, and run the tests or benchmarks.
      "installing.sh.1",                         // It changes the machine.
      "architecture.text.1"};                    // A diagram.
  std::string tests;
  for (const auto& file : std::filesystem::directory_iterator{source / "tests/manual"})
    tests += read_file(file.path());
  for (const auto& file : std::filesystem::directory_iterator{MILLRACE_EXAMPLES_DIR}) {
    const auto name = file.path().filename().string();
    CAPTURE(name);
    const auto covers = [&](const std::string& start) { return name.starts_with(start); };
    CHECK((tests.find(name + '"') != std::string::npos || std::ranges::any_of(elsewhere, covers)));
  }
}

TEST_CASE("whole programs are those that are built and run") {
  CHECK(example("README.cpp.1") == read_file(source / "examples/quickstart/main.cpp"));
  CHECK(example("simulation.cpp.1") == read_file(source / "examples/simulation/billing_test.cpp"));
}

TEST_CASE("the CMake lines are those of the project that tests the package") {
  const auto project = read_file(source / "tests/package/CMakeLists.txt");
  std::istringstream lines{example("installing.cmake.1") + example("installing.cmake.2")};
  for (std::string line; std::getline(lines, line);)
    CHECK_THAT(project, Contains(boost::replace_all_copy(line, "<URL>", "${MILLRACE_GIT_URL}")));
}

}  // namespace
}  // namespace millrace::test
