#include "actors/writes/checkpointer.hpp"

#include <sqlite3.h>

namespace millrace {
namespace {

constexpr int max_passes = 4;
constexpr std::chrono::milliseconds reader_patience{100};

}  // namespace

checkpointer::checkpointer(actor_group& group, sqlite::connection& writer,
                           sqlite::connection_options file)
    : start_pages_{group.host().checkpoint_pages()},
      writer_{writer},
      file_{std::move(file)},
      pool_{group, "checkpointer", 1},
      copying_{group.host()} {
  writer.execute("PRAGMA journal_size_limit = " + std::to_string(max_pages_ * 4096LL));
  const auto on_commit = [](void* self, sqlite3*, const char*, int pages) {
    static_cast<checkpointer*>(self)->wal_pages_ = pages;
    return SQLITE_OK;
  };
  sqlite3_wal_hook(writer.handle(), on_commit, this);  // This replaces automatic checkpoints.
}

void checkpointer::after_commit() noexcept {
  const int pages = wal_pages_;
  if (pages < last_attempt_pages_) last_attempt_pages_ = 0;  // The WAL has started over.
  if (pages < start_pages_ || pages < last_attempt_pages_ + retry_pages_) return;
  if (phase_ == phase::idle && (pages < max_pages_ || last_attempt_pages_ == 0)) {
    phase_ = phase::copying;
    pool_.post([this] { copy_in_background(); });
  } else if (phase_ == phase::copied || pages >= max_pages_) {
    finish(pages >= max_pages_);
    last_attempt_pages_ = pages;
  }
}

// A failed checkpoint loses nothing. The WAL grows, and a later commit reports the disk's trouble.
void checkpointer::copy_in_background() noexcept {
  const std::lock_guard lock{copying_};
  try {
    if (!background_) background_.emplace(file_).run("SELECT 1 FROM sqlite_schema");
    for (int pass = 0, copied = 0; pass < max_passes && wal_pages_ - copied > few_pages_; ++pass) {
      if (sqlite3_wal_checkpoint_v2(background_->handle(), "main", SQLITE_CHECKPOINT_PASSIVE,
                                    nullptr, &copied) != SQLITE_OK)
        break;
      background_->sync_database();  // SQLite would leave that to the writer's last pass.
    }
  } catch (const std::exception&) {
    background_.reset();
  }
  phase_ = phase::copied;
}

void checkpointer::finish(bool wait_for_readers) {
  const std::lock_guard lock{copying_};
  const auto patience = writer_.busy_timeout();
  writer_.set_busy_timeout(reader_patience);
  sqlite3_wal_checkpoint_v2(
      writer_.handle(), "main",
      wait_for_readers ? SQLITE_CHECKPOINT_RESTART : SQLITE_CHECKPOINT_PASSIVE, nullptr, nullptr);
  writer_.set_busy_timeout(patience);
  phase_ = phase::idle;
}

void checkpointer::close() {
  pool_.drain();
  background_.reset();
}

}  // namespace millrace
