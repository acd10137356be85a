#pragma once

#include <filesystem>
#include <string_view>

#include "millrace/error.hpp"

namespace millrace {

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// Reads a file of one JSON value, in UTF-8 and at most 16 MiB. Every error names the file.
json::value read_json_file(const std::filesystem::path& file);

/// `failure`, with `place` before its reason.
error located(const error& failure, std::string_view place);

/// MR2004 for the system call that has just failed: "cannot read a.csv: Permission denied".
error file_error(std::string_view action, std::string_view file);

}  // namespace millrace
