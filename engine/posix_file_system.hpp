#pragma once

#include "engine/file_system.hpp"

namespace millrace {

/// The operating system's files. `vfs` names the SQLite VFS that opens databases among them, and
/// must outlive the result.
std::unique_ptr<file_system> make_posix_file_system(const char* vfs = nullptr);

/// As `file_system::open_side_file`, for a file that is to be mapped into memory. Gives its
/// descriptor, or -1 with `errno`.
int open_side_descriptor(const std::string& database, std::string_view suffix, file_access access);

}  // namespace millrace
