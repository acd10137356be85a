#include "engine/storage/turn_lock.hpp"

#include <system_error>

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/file.h>
#include <unistd.h>

#include "engine/on_exit.hpp"
#include "engine/storage/side_file.hpp"

namespace millrace::sqlite {

turn_lock::~turn_lock() {
  if (file_ >= 0) close(file_);
}

void turn_lock::begin(connection& db) {
  if (file_ < 0) open();
  for (int attempt = 0; flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++attempt)
    if (!db.back_off(attempt)) throw failure{nullptr, SQLITE_BUSY};
  const on_exit leave{[&] { flock(file_, LOCK_UN); }};
  db.run("BEGIN IMMEDIATE");
}

void turn_lock::open() {
  file_ = open_side_file(database_, "-turn", O_RDONLY);
  if (file_ < 0)
    throw error{errc::database,
                "cannot open " + database_ + "-turn: " + std::generic_category().message(errno)};
}

}  // namespace millrace::sqlite
