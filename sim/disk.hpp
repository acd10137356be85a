#pragma once

#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "engine/file_system.hpp"

namespace millrace::sim {

struct open_file;
class simulated_file;

inline constexpr std::size_t sector_bytes = 512;

/// A file's bytes as every process sees them, and as a power cut would leave them.
class disk_file {
public:
  disk_file(std::uint64_t inode, file_time now) : inode_{inode}, modified_{now} {}

  std::string_view bytes() const { return cached_; }
  file_info info() const { return {cached_.size(), inode_, modified_, modified_}; }

  /// Returns how many bytes there were to read.
  std::size_t read(std::size_t offset, std::span<char> into) const;
  void write(std::size_t offset, std::string_view bytes, file_time now);
  void resize(std::size_t size, file_time now);
  void sync();

  /// Each write since the last sync is kept, lost, or torn between its sectors.
  void cut_power(std::mt19937_64& random);

  /// SQLite's handles on it, which hold its locks and its shared memory.
  std::vector<open_file*> handles;
  /// The handle that has its advisory lock, which is separate from SQLite's locks.
  const simulated_file* lock_holder = nullptr;

private:
  struct change {
    std::size_t offset;
    std::size_t size;  ///< 0 if the file was resized to `offset`.
  };

  void persist(change one);

  std::uint64_t inode_;
  file_time modified_;
  std::string cached_;
  std::string durable_;
  std::vector<change> unsynced_;
};

/// Files by absolute path. Creating and removing one is durable at once, and renaming one is not.
class disk {
public:
  /// The working folder is the root, so that no trace depends on the real one.
  static std::string absolute(const std::string& path);

  /// Null if there is no such file.
  std::shared_ptr<disk_file> find(const std::string& path) const;
  std::shared_ptr<disk_file> find_or_create(const std::string& path, file_time now);
  /// Returns whether there was such a file.
  bool remove(const std::string& path);

  /// Replaces any file named `to`. Returns whether there was one named `from`.
  bool rename(const std::string& from, const std::string& to);
  /// Makes the renames into `folder` durable.
  void sync_folder(const std::string& folder);

  /// Harms what was not synced, and may undo each rename that was not.
  void cut_power(std::mt19937_64& random);

private:
  struct unsynced_rename {
    std::string from;
    std::string to;
    std::shared_ptr<disk_file> file;
  };

  std::map<std::string, std::shared_ptr<disk_file>> files_;
  std::vector<unsynced_rename> renames_;
  std::uint64_t last_inode_ = 0;
};

}  // namespace millrace::sim
