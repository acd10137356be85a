#include "tests/support/support.hpp"

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>

namespace millrace::test {

namespace fs = std::filesystem;

temp_dir::temp_dir() {
  auto name = (fs::temp_directory_path() / "millrace-test-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) throw std::system_error{errno, std::generic_category()};
  path_ = name;
}

temp_dir::~temp_dir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string read_file(const fs::path& file) {
  const std::ifstream in{file, std::ios::binary};
  if (!in) FAIL("cannot read " << file);
  std::ostringstream text;
  text << in.rdbuf();
  return text.str();
}

void write_file(const fs::path& file, std::string_view text) {
  if (!(std::ofstream{file, std::ios::binary} << text)) FAIL("cannot write " << file);
}

void skip(const std::string& what) {
  if (std::getenv("CI") != nullptr) FAIL("CI needs " << what);
  std::cout << "SKIPPED: needs " << what << '\n';
}

std::optional<fs::path> shared_path(const std::string& relative) {
  const char* folder = std::getenv("MILLRACE_SHARED_DIR");
  auto path = fs::path{MILLRACE_SOURCE_DIR} / (folder != nullptr ? folder : "../shared") / relative;
  if (fs::exists(path)) return path;
  skip(path.string());
  return std::nullopt;
}

error error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const error& thrown) {
    return thrown;
  }
  throw std::logic_error{"expected a millrace::error, but nothing was thrown"};
}

}  // namespace millrace::test
