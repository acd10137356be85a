#include "sim/disk.hpp"

#include <algorithm>
#include <filesystem>
#include <ranges>

namespace millrace::sim {
namespace {

void overwrite(std::string& file, std::size_t offset, std::string_view bytes) {
  if (file.size() < offset) file.resize(offset);
  file.replace(offset, bytes.size(), bytes);
}

}  // namespace

std::size_t disk_file::read(std::size_t offset, std::span<char> into) const {
  return bytes().copy(into.data(), into.size(), std::min(offset, cached_.size()));
}

void disk_file::write(std::size_t offset, std::string_view bytes, file_time now) {
  modified_ = now;
  overwrite(cached_, offset, bytes);
  if (!bytes.empty()) unsynced_.push_back({offset, bytes.size()});
}

void disk_file::resize(std::size_t size, file_time now) {
  modified_ = now;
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

std::string disk::absolute(const std::string& path) {
  return (std::filesystem::path{"/"} / path).lexically_normal();
}

std::shared_ptr<disk_file> disk::find(const std::string& path) const {
  const auto found = files_.find(absolute(path));
  return found != files_.end() ? found->second : nullptr;
}

std::shared_ptr<disk_file> disk::find_or_create(const std::string& path, file_time now) {
  auto& file = files_[absolute(path)];
  if (!file) file = std::make_shared<disk_file>(++last_inode_, now);
  return file;
}

bool disk::remove(const std::string& path) {
  return files_.erase(absolute(path)) != 0;
}

bool disk::rename(const std::string& from, const std::string& to) {
  const auto file = find(from);
  if (!file) return false;
  remove(from);
  files_[absolute(to)] = file;
  renames_.push_back({absolute(from), absolute(to), file});
  return true;
}

void disk::sync_folder(const std::string& folder) {
  std::erase_if(renames_, [synced = absolute(folder)](const unsynced_rename& one) {
    return std::filesystem::path{one.to}.parent_path() == synced;
  });
}

void disk::cut_power(std::mt19937_64& random) {
  for (const auto& [from, to, file] : std::views::reverse(renames_)) {
    if (find(to) != file || random() % 2 == 0) continue;
    files_.erase(to);
    files_[from] = file;
  }
  renames_.clear();
  for (const auto& [path, file] : files_) file->cut_power(random);
}

}  // namespace millrace::sim
