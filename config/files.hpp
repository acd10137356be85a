#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "millrace/error.hpp"

namespace millrace {

/// Throws MR2004 unless `text` is UTF-8 with no NUL. A NUL is a sign of UTF-16 or UTF-32.
void require_saved_as_utf8(std::string_view text);

/// The bytes of a file of at most 16 MiB, less any byte-order mark.
std::string read_small_file(const std::filesystem::path& file);

/// Reads a small file of one JSON value, in which no object repeats a member. Every error names the
/// file.
json::value read_json_file(const std::filesystem::path& file);

/// `failure`, with `place` before its reason.
error located(const error& failure, std::string_view place);

/// MR2004 for the system call that has just failed: "cannot read a.csv: Permission denied".
error file_error(std::string_view action, std::string_view file);

}  // namespace millrace
