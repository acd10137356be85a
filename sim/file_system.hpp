#pragma once

#include "engine/file_system.hpp"

namespace millrace::sim {

class node;

/// The simulated disk as the process `owner` sees it, with its faults. `vfs` names that process's
/// SQLite VFS. Both must outlive the result.
std::unique_ptr<file_system> make_simulated_file_system(node& owner, const char* vfs);

}  // namespace millrace::sim
