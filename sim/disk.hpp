#pragma once

#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

namespace millrace::sim {

struct open_file;

/// A file's bytes as every process sees them, and as a power cut would leave them.
class disk_file {
public:
  std::string_view bytes() const { return cached_; }

  void write(std::size_t offset, std::string_view bytes);
  void resize(std::size_t size);
  void sync();

  /// Each write since the last sync is kept, lost, or torn between its sectors.
  void cut_power(std::mt19937_64& random);

  /// The handles on it, which hold its locks and its shared memory.
  std::vector<open_file*> handles;

private:
  struct change {
    std::size_t offset;
    std::size_t size;  ///< 0 if the file was resized to `offset`.
  };

  void persist(change one);

  std::string cached_;
  std::string durable_;
  std::vector<change> unsynced_;
};

/// Files by path. Creating and removing one is durable at once.
using disk = std::map<std::string, std::shared_ptr<disk_file>, std::less<>>;

inline constexpr std::size_t sector_bytes = 512;

}  // namespace millrace::sim
