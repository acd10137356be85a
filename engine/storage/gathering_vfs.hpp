#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "engine/storage/sqlite/connection.hpp"

namespace millrace::sqlite {

/// Where a commit ends in the WAL.
struct wal_end {
  std::array<char, 8> salts{};  ///< They change whenever the WAL starts over.
  std::uint64_t bytes = 0;
};

/// A VFS that wraps another, and gathers the writes of a commit to the WAL into few. SQLite would
/// make two system calls for each page, which is most of what a small commit costs. It serves one
/// connection, which it must outlive.
class gathering_vfs {
public:
  /// Registers a wrapper around the VFS named `base`, or around the default for null.
  explicit gathering_vfs(const char* base);
  gathering_vfs(const gathering_vfs&) = delete;
  gathering_vfs& operator=(const gathering_vfs&) = delete;
  ~gathering_vfs();

  /// The name to open the connection with.
  const char* name() const;

  /// Runs COMMIT on that connection. Returns where the commit ends, if it wrote to a WAL.
  std::optional<wal_end> commit(connection& db);

  struct state;

private:
  std::unique_ptr<state> state_;
};

}  // namespace millrace::sqlite
