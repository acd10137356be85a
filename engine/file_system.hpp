#pragma once

#include <array>
#include <bit>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace millrace {

using file_time = std::chrono::sys_time<std::chrono::nanoseconds>;

struct file_info {
  std::uint64_t size = 0;
  std::uint64_t inode = 0;
  file_time modified;  ///< When its bytes were last written. A tool that copies may set this.
  file_time changed;   ///< When its bytes or attributes last changed. No tool can set this.
};

/// An open file, for one thread at a time. Failures are `std::system_error`s.
class file_handle {
public:
  virtual ~file_handle() = default;

  /// Returns how many bytes it read, which is fewer than `into` holds only at the end of the file.
  virtual std::size_t read(std::uint64_t offset, std::span<char> into) = 0;
  virtual void write(std::uint64_t offset, std::string_view bytes) = 0;
  /// Makes all writes to the file durable, through whichever handle they came.
  virtual void sync() = 0;

  /// Takes the file's advisory lock, unless another handle has it. Closing releases it.
  virtual bool try_lock() = 0;
  virtual void unlock() noexcept = 0;
};

/// Reads what `write_value` wrote. Nothing if the file is too short.
template <class T>
std::optional<T> read_value(file_handle& file, std::uint64_t offset) {
  std::array<char, sizeof(T)> bytes{};
  if (file.read(offset, bytes) < bytes.size()) return std::nullopt;
  return std::bit_cast<T>(bytes);
}

/// Writes a value's bytes as they are in memory, for a file that stays on this machine.
template <class T>
void write_value(file_handle& file, std::uint64_t offset, const T& value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
  file.write(offset, {bytes.data(), bytes.size()});
}

enum class file_access { read, read_write };

/// A disk, real or simulated. SQLite reaches it through `vfs`, and all other code through the rest.
/// Callable from any thread. Failures are `std::system_error`s.
class file_system {
public:
  virtual ~file_system() = default;

  /// The name of the registered SQLite VFS for these files, or null for SQLite's default.
  virtual const char* vfs() const = 0;
  /// The clock that stamps the files.
  virtual file_time now() = 0;

  virtual std::string absolute(const std::string& path) = 0;
  /// As `absolute`, with symbolic links followed. Nothing if it leads to no file.
  virtual std::optional<std::string> canonical(const std::string& path) = 0;

  /// Whether the name is taken, even by a broken link.
  virtual bool exists(const std::string& path) = 0;
  /// Nothing if the file is missing or out of reach.
  virtual std::optional<file_info> info(const std::string& path) = 0;
  /// The room left on the disk that holds `path`, if that is known.
  virtual std::optional<std::uint64_t> free_bytes(const std::string& path) = 0;

  /// Opens a file to read. Null if it is missing or out of reach.
  virtual std::unique_ptr<file_handle> open(const std::string& path) = 0;
  /// Opens or creates the file named as `database` with `suffix`. A new one gets the database's
  /// permissions and owner, as SQLite's own do, so that one run as root locks nobody out.
  virtual std::unique_ptr<file_handle> open_side_file(const std::string& database,
                                                      std::string_view suffix,
                                                      file_access access) = 0;
  /// Creates a file that is no more readable than `original`. Fails if the name is taken.
  virtual std::unique_ptr<file_handle> create(const std::string& path,
                                              const std::string& original) = 0;
  /// Creates a file with no name, which goes when it is closed.
  virtual std::unique_ptr<file_handle> create_temporary() = 0;

  /// A power cut can undo this until `sync_folder` has returned.
  virtual void rename(const std::string& from, const std::string& to) = 0;
  virtual void sync_folder(const std::string& folder) = 0;
  /// Removes the file if it can.
  virtual void remove(const std::string& path) noexcept = 0;
  /// If the owner may write `original`, lets the owner write `path` too, if it can.
  virtual void copy_write_permission(const std::string& original, const std::string& path) = 0;

  /// Whether the name is known to be free. If that cannot be told, opening the file will say why.
  bool is_missing(const std::string& path) noexcept;
};

}  // namespace millrace
