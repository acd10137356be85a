#include "sim/vfs.hpp"

#include <algorithm>
#include <cstdio>
#include <deque>

#include <fmt/format.h>

#include "engine/storage/sqlite/connection.hpp"
#include "sim/node.hpp"

namespace millrace::sim {

/// A WAL's index. It is in no file: the first process to map it finds it empty.
using shared_memory = std::deque<std::vector<char>>;

/// One connection's handle on a simulated file. A crashed process's handles count for nothing.
struct open_file : sqlite3_file {
  node& owner;
  std::string name;
  std::shared_ptr<disk_file> file;
  bool is_wal = false;
  int lock = SQLITE_LOCK_NONE;
  std::shared_ptr<shared_memory> memory;
  unsigned shared_slots = 0;
  unsigned exclusive_slots = 0;

  /// The first other live handle on the file that passes `test`.
  template <class Test>
  open_file* other(Test test) const {
    const auto found = std::ranges::find_if(file->handles, [&](const open_file* one) {
      return one != this && one->owner.alive() && test(*one);
    });
    return found != file->handles.end() ? *found : nullptr;
  }

  bool other_holds(int level) const {
    return other([&](const open_file& one) { return one.lock >= level; }) != nullptr;
  }
};

namespace {

open_file& handle(sqlite3_file* file) {
  return *static_cast<open_file*>(file);
}

node& owner_of(sqlite3_vfs* system) {
  return *static_cast<vfs::methods*>(system)->owner;
}

int close_file(sqlite3_file* file) {
  std::erase(handle(file).file->handles, &handle(file));
  std::destroy_at(&handle(file));
  return SQLITE_OK;
}

int read_file(sqlite3_file* file, void* into, int size, sqlite3_int64 offset) {
  auto& self = handle(file);
  if (self.owner.io_fails("reading", self.name)) return SQLITE_IOERR_READ;
  const std::span bytes{static_cast<char*>(into), static_cast<std::size_t>(size)};
  const auto found = self.file->read(offset, bytes);
  std::ranges::fill(bytes.subspan(found), 0);
  return found == bytes.size() ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

// A gathered write to a WAL is a run of frames. Their headers hold SQLite's own random numbers, so
// only their pages go into the trace (sqlite.org/fileformat2.html#walformat).
void digest_frames(event_loop& loop, std::string_view wal, std::size_t from, std::size_t to) {
  constexpr std::size_t wal_header = 32;
  constexpr std::size_t frame_header = 24;
  std::size_t page = 0;
  for (const unsigned char byte : wal.substr(8, 4)) page = page << 8 | byte;
  const auto frame = frame_header + page;
  for (auto at = from - (from - wal_header) % frame; at + frame <= to; at += frame)
    loop.digest(wal.substr(at + frame_header, page));
}

int write_file(sqlite3_file* file, const void* from, int size, sqlite3_int64 offset) {
  auto& self = handle(file);
  auto& world = self.owner.world();
  const std::string_view bytes{static_cast<const char*>(from), static_cast<std::size_t>(size)};
  // Smaller writes are headers, which hold SQLite's own random numbers.
  const bool has_pages = bytes.size() > sector_bytes;
  if (has_pages) self.owner.face_hazards("writing", self.name);
  if (self.owner.io_fails("writing", self.name)) return SQLITE_IOERR_WRITE;
  if (offset + size > std::ssize(self.file->bytes()) && self.owner.disk_is_full())
    return SQLITE_FULL;
  self.file->write(offset, bytes, world.file_clock());
  if (has_pages && self.is_wal)
    digest_frames(world.loop, self.file->bytes(), offset, offset + size);
  else if (has_pages)
    world.loop.digest(bytes);
  return SQLITE_OK;
}

int truncate_file(sqlite3_file* file, sqlite3_int64 size) {
  auto& self = handle(file);
  if (self.owner.io_fails("truncating", self.name)) return SQLITE_IOERR_TRUNCATE;
  self.file->resize(size, self.owner.world().file_clock());
  return SQLITE_OK;
}

int sync_file(sqlite3_file* file, int /*flags*/) {
  auto& self = handle(file);
  return self.owner.sync(self.name, [&] { self.file->sync(); }) ? SQLITE_OK : SQLITE_IOERR_FSYNC;
}

int file_size(sqlite3_file* file, sqlite3_int64* size) {
  *size = std::ssize(handle(file).file->bytes());
  return handle(file).owner.alive() ? SQLITE_OK : SQLITE_IOERR_FSTAT;
}

int lock_file(sqlite3_file* file, int level) {
  auto& self = handle(file);
  if (!self.owner.alive()) return SQLITE_IOERR_LOCK;
  if (level <= self.lock) return SQLITE_OK;
  // A writer that waits for readers to leave keeps new ones out.
  if (level == SQLITE_LOCK_EXCLUSIVE && self.lock == SQLITE_LOCK_RESERVED)
    self.lock = SQLITE_LOCK_PENDING;
  const int rival = level == SQLITE_LOCK_SHARED     ? SQLITE_LOCK_PENDING
                    : level == SQLITE_LOCK_RESERVED ? SQLITE_LOCK_RESERVED
                                                    : SQLITE_LOCK_SHARED;
  if (self.other_holds(rival)) return SQLITE_BUSY;
  self.lock = level;
  return SQLITE_OK;
}

int unlock_file(sqlite3_file* file, int level) {
  handle(file).lock = std::min(handle(file).lock, level);
  return SQLITE_OK;
}

int is_reserved(sqlite3_file* file, int* reserved) {
  const auto& self = handle(file);
  *reserved = self.lock >= SQLITE_LOCK_RESERVED || self.other_holds(SQLITE_LOCK_RESERVED) ? 1 : 0;
  return SQLITE_OK;
}

int map_memory(sqlite3_file* file, int index, int size, int extend, volatile void** address) {
  auto& self = handle(file);
  *address = nullptr;
  if (!self.owner.alive()) return SQLITE_IOERR_SHMMAP;
  if (!self.memory) {
    const auto* sharer = self.other([](const open_file& one) { return one.memory != nullptr; });
    self.memory = sharer != nullptr ? sharer->memory : std::make_shared<shared_memory>();
  }
  while (extend != 0 && index >= std::ssize(*self.memory)) self.memory->emplace_back(size);
  if (index < std::ssize(*self.memory)) *address = (*self.memory)[index].data();
  return SQLITE_OK;
}

int lock_memory(sqlite3_file* file, int first, int count, int flags) {
  auto& self = handle(file);
  const unsigned slots = ((1U << count) - 1) << first;
  if ((flags & SQLITE_SHM_UNLOCK) != 0) {
    self.shared_slots &= ~slots;
    self.exclusive_slots &= ~slots;
    return SQLITE_OK;
  }
  if (!self.owner.alive()) return SQLITE_IOERR_SHMLOCK;
  const bool exclusive = (flags & SQLITE_SHM_EXCLUSIVE) != 0;
  const auto conflicts = [&](const open_file& one) {
    return (slots & (one.exclusive_slots | (exclusive ? one.shared_slots : 0))) != 0;
  };
  if (self.other(conflicts) != nullptr) return SQLITE_BUSY;
  (exclusive ? self.exclusive_slots : self.shared_slots) |= slots;
  return SQLITE_OK;
}

int unmap_memory(sqlite3_file* file, int /*remove*/) {
  auto& self = handle(file);
  self.memory = nullptr;
  self.shared_slots = self.exclusive_slots = 0;
  return SQLITE_OK;
}

constexpr sqlite3_io_methods file_methods{
    .iVersion = 2,
    .xClose = close_file,
    .xRead = read_file,
    .xWrite = write_file,
    .xTruncate = truncate_file,
    .xSync = sync_file,
    .xFileSize = file_size,
    .xLock = lock_file,
    .xUnlock = unlock_file,
    .xCheckReservedLock = is_reserved,
    .xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; },
    .xSectorSize = [](sqlite3_file*) { return static_cast<int>(sector_bytes); },
    .xDeviceCharacteristics = [](sqlite3_file*) { return SQLITE_IOCAP_POWERSAFE_OVERWRITE; },
    .xShmMap = map_memory,
    .xShmLock = lock_memory,
    .xShmBarrier = [](sqlite3_file*) {},
    .xShmUnmap = unmap_memory,
};

// A file with no path is a temporary one.
int open_path(sqlite3_vfs* system, const char* path, sqlite3_file* file, int flags, int* opened) {
  auto& owner = owner_of(system);
  auto& files = owner.world().files;
  file->pMethods = nullptr;
  if (!owner.alive() || ((flags & SQLITE_OPEN_CREATE) == 0 && !files.find(path)))
    return SQLITE_CANTOPEN;
  const auto now = owner.world().file_clock();
  const auto contents =
      path != nullptr ? files.find_or_create(path, now) : std::make_shared<disk_file>(0, now);
  contents->handles.push_back(new (file) open_file{{&file_methods},
                                                   owner,
                                                   path != nullptr ? path : "a temporary file",
                                                   contents,
                                                   (flags & SQLITE_OPEN_WAL) != 0});
  if (opened != nullptr) *opened = flags;
  return SQLITE_OK;
}

int delete_path(sqlite3_vfs* system, const char* path, int /*sync_folder*/) {
  auto& owner = owner_of(system);
  if (owner.io_fails("removing", path)) return SQLITE_IOERR_DELETE;
  return owner.world().files.remove(path) ? SQLITE_OK : SQLITE_IOERR_DELETE_NOENT;
}

// To SQLite, an empty file does not exist.
int access_path(sqlite3_vfs* system, const char* path, int flags, int* allowed) {
  const auto found = owner_of(system).world().files.find(path);
  const bool exists = found && (flags != SQLITE_ACCESS_EXISTS || !found->bytes().empty());
  *allowed = exists ? 1 : 0;
  return owner_of(system).alive() ? SQLITE_OK : SQLITE_IOERR_ACCESS;
}

int full_path(sqlite3_vfs* /*system*/, const char* path, int size, char* full) {
  return std::snprintf(full, size, "%s", path) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

int sleep_for(sqlite3_vfs* system, int micros) {
  owner_of(system).world().loop.sleep(std::chrono::microseconds{micros});
  return micros;
}

}  // namespace

vfs::vfs(node& owner, const char* base) : name_{fmt::format("millrace-{}", fmt::ptr(this))} {
  methods_ = {sqlite::find_vfs(base), &owner};
  methods_.zName = name_.c_str();
  methods_.xSleep = sleep_for;
  sqlite3_vfs_register(&methods_, 0);
}

vfs::vfs(node& owner) : vfs{owner, nullptr} {
  methods_.szOsFile = sizeof(open_file);
  methods_.xOpen = open_path;
  methods_.xDelete = delete_path;
  methods_.xAccess = access_path;
  methods_.xFullPathname = full_path;
  methods_.xGetLastError = [](sqlite3_vfs*, int, char*) { return 0; };
}

vfs::~vfs() {
  sqlite3_vfs_unregister(&methods_);
}

}  // namespace millrace::sim
