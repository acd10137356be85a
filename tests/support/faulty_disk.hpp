#pragma once

#include <sqlite3.h>

namespace millrace::test {

/// The real disk as a SQLite VFS whose WAL writes or syncs fail on demand. One exists at a time.
class faulty_disk {
public:
  faulty_disk() : vfs_{*real_} {
    write_status = sync_status = SQLITE_OK;
    vfs_.zName = name;
    vfs_.xOpen = open;
    sqlite3_vfs_register(&vfs_, 0);
  }
  faulty_disk(const faulty_disk&) = delete;
  faulty_disk& operator=(const faulty_disk&) = delete;
  ~faulty_disk() { sqlite3_vfs_unregister(&vfs_); }

  static constexpr const char* name = "faulty";
  static inline int write_status = SQLITE_OK;
  static inline int sync_status = SQLITE_OK;
  static inline int writes = 0;
  static inline int syncs = 0;

private:
  static int open(sqlite3_vfs*, const char* path, sqlite3_file* file, int flags, int* opened) {
    const int status = real_->xOpen(real_, path, file, flags, opened);
    if (status != SQLITE_OK || (flags & SQLITE_OPEN_WAL) == 0) return status;
    real_methods_ = file->pMethods;
    methods_ = *real_methods_;
    methods_.xWrite = [](sqlite3_file* wal, const void* bytes, int size, sqlite3_int64 offset) {
      ++writes;
      return write_status != SQLITE_OK ? write_status
                                       : real_methods_->xWrite(wal, bytes, size, offset);
    };
    methods_.xSync = [](sqlite3_file* wal, int how) {
      ++syncs;
      return sync_status != SQLITE_OK ? sync_status : real_methods_->xSync(wal, how);
    };
    file->pMethods = &methods_;
    return status;
  }

  static inline sqlite3_vfs* real_ = sqlite3_vfs_find(nullptr);
  static inline const sqlite3_io_methods* real_methods_ = nullptr;
  static inline sqlite3_io_methods methods_{};
  sqlite3_vfs vfs_;
};

}  // namespace millrace::test
