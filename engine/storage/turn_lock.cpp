#include "engine/storage/turn_lock.hpp"

#include <system_error>

#include <sqlite3.h>

#include "engine/on_exit.hpp"

namespace millrace::sqlite {

void turn_lock::begin(connection& db) {
  if (!file_) open();
  for (int attempt = 0; !file_->try_lock(); ++attempt)
    if (!db.back_off(attempt)) throw failure{nullptr, SQLITE_BUSY};
  const on_exit end_turn{[&] { file_->unlock(); }};
  db.run("BEGIN IMMEDIATE");
}

void turn_lock::open() {
  try {
    file_ = files_.open_side_file(database_, "-turn", file_access::read);
  } catch (const std::system_error& cause) {
    throw error{errc::database, "cannot open " + database_ + "-turn: " + cause.code().message()};
  }
}

}  // namespace millrace::sqlite
