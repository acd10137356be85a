#include "millrace/migration.hpp"

#include <fmt/format.h>

#include "app/sim/storage/ledger.hpp"
#include "app/sim/storage/scenarios.hpp"

namespace millrace::app {
namespace {

using namespace std::chrono_literals;

// The old release counts in whole units, and the new one in cents. Multiplying twice, or only some
// of the entries, would show.
class release_upgrade {
public:
  explicit release_upgrade(const simulation& sim) : sim_{sim} {
    if (sim_.random(4) == 0) old_settings_.journal_mode = journal_mode::rollback;
    new_settings_ = old_settings_;
    new_settings_.migrations = {migration_of("cents", R"([
        {"in": "entries", "set": {"amount": {"$mul": ["$it.amount", 100]}}}])")};
    if (changes_model_)
      new_model_.at_pointer("/collections/entries").as_object()["indexes"] =
          parse_json(R"([{"name": "by_amount", "path": "$.amount"}])");
  }

  void run() {
    sim_.start("service", [this](simulation::process& self) { serve(self); });
    sim_.start("operator", [this](simulation::process&) { operate(); });
    sim_.eventually("the migration goes through", [this] { return stage_ == stage::migrated; });
    entries_.check_at_end();
    sim_.eventually("the new release runs", [this](const store& db) {
      check_amounts(db);
      return true;
    });
    sim_.run({.duration = 1s, .patience = 30s});
  }

private:
  enum class stage { rehearsing, migrating, migrated };
  static constexpr std::int64_t cents = 100;
  static constexpr std::int64_t entry_budget = 40;

  static migration migration_of(std::string name, std::string_view steps) {
    return {std::move(name), parse_json(steps).as_array()};
  }

  // The old release runs until the file refuses it.
  void serve(simulation::process& self) {
    fails_with(errc::model_drift, [&] {
      const auto db = store::open(ledger::model(), old_settings_);
      fails_with(errc::superseded, [&] {
        // A file cannot refuse to open for a release whose model it still has.
        if (!changes_model_ && has_cents(db)) return;
        for (;; sim_.sleep(entries_.sent() < entry_budget ? 5ms : 200ms)) {
          entries_.append(db);
          if (sim_.random(4) == 0) check_amounts(db);
        }
      });
    });
    sim_.check(stage_ != stage::rehearsing, "a migration that is not meant changes nothing");
    const auto& db = self.open(new_model_, new_settings_);
    entries_.check(db);
    entries_.append(db, cents);
  }

  void operate() {
    while (entries_.expected().certain.size() < 3) sim_.sleep(10ms);
    if (stage_ == stage::rehearsing) {
      rehearse();
      stage_ = stage::migrating;
    }
    const bool was_migrated = stage_ == stage::migrated;
    const auto steps = migrate(new_model_, new_settings_);
    sim_.check(steps.empty() || !was_migrated, "a migration runs once");
    stage_ = stage::migrated;
    if (!was_migrated && sim_.random(2) == 0) sim_.cut_power();
  }

  // Each of these does all the work, and must then undo it.
  void rehearse() const {
    if (sim_.random(2) == 0) migrate(new_model_, new_settings_, {.dry_run = true});
    if (sim_.random(2) == 0) {
      auto lossy = new_settings_;
      lossy.migrations.push_back(
          migration_of("slim", R"([{"in": "entries", "remove": "padding"}])"));
      sim_.check(fails_with(errc::data_loss, [&] { migrate(new_model_, lossy); }),
                 "a migration loses no data unasked");
    }
    // Without a WAL, only a writable store can undo a commit that a crash interrupted.
    auto inspecting = old_settings_;
    inspecting.read_only = inspecting.journal_mode == journal_mode::wal;
    check_amounts(store::open(ledger::model(), inspecting));
  }

  static bool has_cents(const store& db) {
    return std::ranges::any_of(db.collection("entries").all().to_array(), [](const auto& entry) {
      return !json_equal(entry.at("amount"), entry.at("id"));
    });
  }

  void check_amounts(const store& db) const {
    const bool must_be_cents = stage_ == stage::migrated;
    const auto all = db.collection("entries").all().to_array();
    const auto has_scale = [&](std::int64_t scale) {
      return std::ranges::all_of(all, [&](const json::value& entry) {
        return json_equal(entry.at("amount"), entry.at("id").as_int64() * scale);
      });
    };
    const bool may_be_cents = stage_ != stage::rehearsing;
    sim_.check((may_be_cents && has_scale(cents)) || (!must_be_cents && has_scale(1)),
               "a migration changes every document once, or none");
  }

  const simulation& sim_;
  // Otherwise only the file's count of migrations stops an open store of the old release.
  bool changes_model_ = sim_.random(2) == 0;
  ledger entries_{sim_};
  options old_settings_ = ledger::settings();
  options new_settings_;
  json::value new_model_ = ledger::model();
  stage stage_ = stage::rehearsing;
};

}  // namespace

void exercise_migration(simulation& sim) {
  release_upgrade{sim}.run();
}

}  // namespace millrace::app
