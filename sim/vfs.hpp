#pragma once

#include <string>

#include <sqlite3.h>

namespace millrace::sim {

class node;

/// A node's way to its files, registered with SQLite for as long as it lives. Waiting for a lock
/// takes virtual time.
class vfs {
public:
  /// The simulated disk.
  explicit vfs(node& owner);
  /// The real disk, through the registered VFS `base`, or the system's if that is null.
  vfs(node& owner, const char* base);
  vfs(const vfs&) = delete;
  vfs& operator=(const vfs&) = delete;
  ~vfs();

  const char* name() const { return name_.c_str(); }

  struct methods : sqlite3_vfs {
    node* owner;
  };

private:
  std::string name_;
  methods methods_{};
};

}  // namespace millrace::sim
