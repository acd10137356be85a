#include "sim/disk.hpp"

#include <algorithm>

namespace millrace::sim {
namespace {

void overwrite(std::string& file, std::size_t offset, std::string_view bytes) {
  if (file.size() < offset) file.resize(offset);
  file.replace(offset, bytes.size(), bytes);
}

}  // namespace

void disk_file::write(std::size_t offset, std::string_view bytes) {
  overwrite(cached_, offset, bytes);
  if (!bytes.empty()) unsynced_.push_back({offset, bytes.size()});
}

void disk_file::resize(std::size_t size) {
  cached_.resize(size);
  unsynced_.push_back({size, 0});
}

void disk_file::sync() {
  for (const auto one : unsynced_) persist(one);
  unsynced_.clear();
}

// A power cut that drops little is as telling as one that drops much, so the odds vary too.
void disk_file::cut_power(std::mt19937_64& random) {
  const auto quarters_harmed = random() % 5;
  for (const auto one : unsynced_) {
    if (random() % 4 >= quarters_harmed) {
      persist(one);
    } else if (random() % 2 == 0) {
      for (auto from = one.offset, end = from + one.size; from < end;) {
        const auto to = std::min(end, (from / sector_bytes + 1) * sector_bytes);
        if (random() % 2 == 0) persist({from, to - from});
        from = to;
      }
    }
  }
  unsynced_.clear();
  cached_ = durable_;
}

void disk_file::persist(change one) {
  if (one.size == 0)
    durable_.resize(one.offset);
  else if (one.offset < cached_.size())
    overwrite(durable_, one.offset, bytes().substr(one.offset, one.size));
}

}  // namespace millrace::sim
