#include <deque>

#include <fmt/format.h>

#include "app/sim/storage/ledger.hpp"
#include "app/sim/storage/scenarios.hpp"
#include "millrace/migration.hpp"

namespace millrace::app {
namespace {

using namespace std::chrono_literals;

// Each life of the one process tampers with the files, opens the store, writes, and crashes. The
// members survive, so a life can finish what a fault kept the last one from finishing.
class recovery_drill {
public:
  explicit recovery_drill(const simulation& sim) : sim_{sim} {}

  void run() {
    sim_.start("operator", [this](simulation::process& self) { live(self); });
    sim_.eventually("the store opens", [this] { return is_done_; });
    entries_.check_at_end();
    sim_.run({.duration = 2s, .patience = 30s});
  }

private:
  struct backup_file {
    std::string path;
    ledger::contents contents;
    bool is_acknowledged = false;
  };
  // What `cp` would take of a store that is not open.
  struct plain_copy {
    std::map<std::string, std::optional<std::string>> files;
    ledger::contents contents;
  };

  static std::string beside(std::string_view suffix) { return ledger::path + std::string{suffix}; }
  bool one_in(std::uint64_t odds) const { return sim_.random(odds) == 0; }

  void live(simulation::process& self) {
    put_wal_back();
    if (restoring_ == nullptr && sim_.faults_active()) tamper();
    are_marks_current_ = false;
    if (restoring_ != nullptr) restore_backup();
    if (!entries_.expected().certain.empty() && (!older_ || one_in(2))) take_plain_copy();

    const auto& db = self.open(ledger::model(), ledger::settings());
    entries_.check(db);
    if (!sim_.faults_active()) {
      entries_.append(db);
      check_backups();
      is_done_ = true;
      return;
    }
    if (one_in(2)) back_up(db);
    const auto errors_before = struck(fault::io_error);
    for (auto left = 1 + sim_.random(8); left > 0; --left) entries_.append(db);
    if (one_in(4)) return sim_.cut_power();
    are_marks_current_ = struck(fault::io_error) == errors_before && struck(fault::disk_full) == 0;
    sim_.crash(self.name());
  }

  std::uint64_t struck(fault kind) const { return sim_.report().faults[kind]; }

  void tamper() {
    const auto choice = sim_.random(3);
    if (choice == 0 && !backups_.empty()) {
      const auto& chosen = backups_[sim_.random(backups_.size())];
      if (chosen.is_acknowledged) restoring_ = &chosen;
    }
    // Neither mark is synced, and a failure to write one is ignored. Without them, this damage may
    // rightly go unnoticed.
    if (!std::exchange(are_marks_current_, false)) return;
    if (choice == 1) open_with_short_wal();
    if (choice == 2 && older_) put_plain_copy_back();
  }

  // The end of a WAL may hold only old frames, so the open need not fail.
  void open_with_short_wal() {
    constexpr std::size_t header_bytes = 32;
    whole_wal_ = sim_.read_file(beside("-wal")).value();
    const auto kept = header_bytes + sim_.random(whole_wal_->size() - header_bytes);
    sim_.note(fmt::format("cuts the WAL to {} of {} bytes", kept, whole_wal_->size()));
    sim_.write_file(beside("-wal"), whole_wal_->substr(0, kept));
    std::optional<store> db;
    if (!fails_with(errc::database, [&] { db = store::open(ledger::model(), ledger::settings()); }))
      entries_.check(*db, entries_.expected(), "a WAL that lacks commits is refused");
    db.reset();
    put_wal_back();
  }

  void put_wal_back() {
    if (whole_wal_) sim_.write_file(beside("-wal"), *whole_wal_);
    whole_wal_.reset();
  }

  void take_plain_copy() {
    plain_copy taken{.contents = entries_.expected()};
    for (const auto* suffix : {"", "-wal", "-journal"})
      taken.files[beside(suffix)] = sim_.read_file(beside(suffix));
    older_ = std::move(taken);
  }

  void put_plain_copy_back() {
    sim_.note("puts an older copy back");
    sim_.remove_file(beside("-mark"));
    for (const auto& [path, bytes] : older_->files)
      bytes ? sim_.write_file(path, *bytes) : sim_.remove_file(path);
    entries_.set_back(older_->contents);
  }

  void back_up(const store& db) {
    auto& made = backups_.emplace_back(
        backup_file{fmt::format("backups/{}.db", backups_.size()), entries_.expected()});
    sim_.note("backs up to " + made.path);
    one_in(2) ? db.backup(made.path) : backup(ledger::path, made.path);
    made.is_acknowledged = true;
    if (one_in(3)) sim_.cut_power();
  }

  void check_backups() const {
    for (const auto& one : backups_) {
      const bool exists = sim_.read_file(one.path).has_value();
      sim_.check(exists || !one.is_acknowledged, "a finished backup is durable", one.path);
      if (exists)
        entries_.check(store::open(ledger::model(), {.path = one.path, .read_only = true}),
                       one.contents, "a backup that has its name is whole");
    }
  }

  void restore_backup() {
    sim_.note("restores " + restoring_->path);
    const auto bytes = sim_.read_file(restoring_->path);
    sim_.check(bytes.has_value(), "a finished backup is durable", restoring_->path);
    sim_.remove_file(ledger::path);
    if (sim_.read_file(beside("-wal")))
      sim_.check(is_refused(restoring_->path), "a restore never meets an old WAL");
    for (const auto* suffix : {"-wal", "-journal", "-mark"}) sim_.remove_file(beside(suffix));
    if (one_in(4)) sim_.remove_file(beside("-head"));
    if (bytes && one_in(2)) restore_damaged(*bytes);

    // SQLite's check of the backup cannot tell a page that it failed to read from a bad one.
    for (auto errors = struck(fault::io_error); is_refused(restoring_->path); ++errors)
      if (struck(fault::io_error) <= errors)
        return sim_.check(false, "a sound backup can be restored", restoring_->path);
    entries_.set_back(std::exchange(restoring_, nullptr)->contents);
    if (one_in(3)) sim_.cut_power();
  }

  // The pages after the first are the roots of the first tables, so each is in use.
  void restore_damaged(std::string bytes) const {
    constexpr std::size_t page_bytes = 4096;
    bytes.replace((1 + sim_.random(5)) * page_bytes, page_bytes, page_bytes, 'x');
    sim_.write_file("damaged.db", bytes);
    sim_.check(is_refused("damaged.db"), "a damaged backup is refused");
  }

  static bool is_refused(const std::string& backup_path) {
    return fails_with(errc::bad_input, [&] { restore(backup_path, ledger::path); });
  }

  const simulation& sim_;
  ledger entries_{sim_};
  std::deque<backup_file> backups_;
  const backup_file* restoring_ = nullptr;
  std::optional<plain_copy> older_;
  std::optional<std::string> whole_wal_;  // While the one on the disk is cut short.
  bool are_marks_current_ = false;        // Whether -mark and -head followed the last commit.
  bool is_done_ = false;
};

}  // namespace

void exercise_recovery(simulation& sim) {
  recovery_drill{sim}.run();
}

}  // namespace millrace::app
