#include "engine/storage/sqlite/interruption.hpp"

#include <sqlite3.h>

namespace millrace::sqlite {

interruption::interruption(connection& db, const std::function<void()>& interrupt)
    : db_{db}, interrupt_{interrupt} {
  constexpr int instructions_between_polls = 256;
  sqlite3_progress_handler(db.handle(), instructions_between_polls, poll, this);
}

interruption::~interruption() {
  sqlite3_progress_handler(db_.handle(), 0, nullptr, nullptr);
}

int interruption::poll(void* self) noexcept {
  auto& running = *static_cast<interruption*>(self);
  try {
    running.interrupt_();
    return 0;
  } catch (...) {
    running.failure = std::current_exception();
    return 1;
  }
}

}  // namespace millrace::sqlite
