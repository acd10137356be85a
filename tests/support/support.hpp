#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include <catch2/catch.hpp>

#include "millrace/error.hpp"
#include "millrace/json.hpp"

namespace millrace::test {

inline json::value operator""_json(const char* text, std::size_t size) {
  return parse_json({text, size});
}

/// A folder that is removed with its contents at the end of the scope.
class temp_dir {
public:
  temp_dir();
  temp_dir(const temp_dir&) = delete;
  temp_dir& operator=(const temp_dir&) = delete;
  ~temp_dir();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& file);
void write_file(const std::filesystem::path& file, std::string_view text);

/// Reports the running test as skipped for want of `what`, or fails it in CI. Return afterwards.
void skip(const std::string& what);

/// A path under the public data and suites. If it is missing, calls `skip` and returns nothing.
std::optional<std::filesystem::path> shared_path(const std::string& relative);

/// The error that `action` throws. Fails the test if there is none.
error error_of(const std::function<void()>& action);

}  // namespace millrace::test

/// The code of the error that the expression throws, such as "JD2001".
#define CODE_OF(...) std::string(::millrace::test::error_of([&] { (void)(__VA_ARGS__); }).id())
