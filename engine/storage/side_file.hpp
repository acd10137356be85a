#pragma once

#include <string>

namespace millrace::sqlite {

/// Opens the file named as `database` with `suffix`, and gives its descriptor, or -1 with `errno`.
/// A new one gets the database's permissions and owner, as SQLite's own do, so that one run as
/// root does not shut the service out.
int open_side_file(const std::string& database, const char* suffix, int access);

}  // namespace millrace::sqlite
