#include "engine/storage/writer.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <sqlite3.h>

#include "engine/catalog/catalog.hpp"
#include "engine/query/planner/predicates.hpp"

namespace millrace {

writer::writer(database_file& file, const table_set& tables, environment& env)
    : file_{file}, db_{file.writer()}, tables_{tables}, env_{env} {}

void writer::begin(commit_size size) {
  file_.begin_write(size);
  try {
    if (seen_version_ != data_version() || seen_definitions_.is_null()) refresh();
  } catch (...) {
    rollback();
    throw;
  }
  now_ = env_.now();
  buffer_.reset(committed_, now_);
  last_chunk_ = nullptr;
  lost_ = nullptr;
}

unsigned writer::data_version() const {
  unsigned version = 0;
  sqlite3_file_control(db_.handle(), "main", SQLITE_FCNTL_DATA_VERSION, &version);
  return version;
}

void writer::refresh() {
  catalog definitions{db_};
  if (!definitions.installed()) return;
  committed_ = change_log{db_}.end();
  definitions.require_migrations(migrations_);
  // Every new definition or generation raises the sum, and every removal the version.
  auto generations = db_.scalar("SELECT sum(generation) || ' ' || ? FROM _millrace_definitions",
                                definitions.version());
  if (generations == seen_definitions_ || db_.read_only()) return;

  std::vector<capture::target> watched;
  superseded_.clear();
  for (const auto& one : tables_) {
    if (one.model().is_view()) continue;
    const auto stored = definitions.find(kind::collection, one.name());
    if (!stored || !json_equal(stored->body, one.model().definition)) superseded_.push_back(&one);
    const bool is_logged = definitions.generation(kind::capture, one.name()).has_value();
    if (is_logged || removals::concern(one.model())) watched.push_back({&one.model(), is_logged});
  }
  capture_.watch(watched);
  rules_ = load_expiry_rules(db_, tables_);
  redefined_ = true;
  seen_definitions_ = std::move(generations);
}

write_result writer::apply(const row_write& write) {
  if (write.target->model().is_mirror)
    throw error{errc::bad_operation,
                fmt::format("\"{}\" is a mirror; write to its source", write.target->name()),
                {.collection = write.target->name()}};
  if (predicates_ == nullptr || !predicates_->binds(write)) return apply_unrestricted(write);
  write_result result;
  atomically(
      [&] { result = predicates_->guard(db_, write, [&] { return apply_unrestricted(write); }); });
  return result;
}

template <class Write>
auto writer::captured(const document_table& table, const Write& write) {
  require_open();
  if (std::ranges::find(superseded_, &table) != superseded_.end())
    throw error{errc::superseded,
                fmt::format("the file has a later definition of \"{}\"; reopen with that model, "
                            "or run `millrace migrate` to go back to this one",
                            table.name()),
                {.collection = table.name()}};
  buffer_.savepoint();
  decltype(write()) result{};
  try {
    result = write();
  } catch (...) {
    buffer_.rollback_to_savepoint();  // The hook runs before a statement can still fail.
    capture_.take_failure();
    capture_.removed().clear();
    require_open(std::current_exception());
    throw;
  }
  buffer_.release();
  try {
    if (const auto failure = capture_.take_failure()) std::rethrow_exception(failure);
    capture_.removed().write(db_);
    buffer_.spill(change_log{db_});
  } catch (...) {
    abandon(std::current_exception());  // The row must not commit without its record.
    throw;
  }
  return result;
}

const expiry_rule* writer::rule_of(const document_table& table) const {
  const auto found = std::ranges::find(rules_, table.name(), &expiry_rule::collection);
  return found == rules_.end() ? nullptr : &*found;
}

write_result writer::apply_unrestricted(const row_write& write) {
  if (const auto* rule = rule_of(*write.target); rule != nullptr && rule->is_kept())
    return apply_recent(write, *rule);
  return captured(*write.target, [&] { return write.target->apply(db_, write); });
}

// The stored rows are tested, so that every kind of write meets the same test as expiry does.
write_result writer::apply_recent(const row_write& write, const expiry_rule& rule) {
  write_result result;
  atomically([&] {
    capture_.list_written(write.target->model());
    const on_exit end_list{[&] { capture_.take_written(); }};
    result = captured(*write.target, [&] { return write.target->apply(db_, write); });
    for (const auto rowid : capture_.take_written()) rule.require_recent(db_, rowid, now_);
  });
  return result;
}

std::size_t writer::expire(const document_table& table, std::size_t limit) {
  const auto* rule = rule_of(table);
  if (rule == nullptr) return 0;
  std::vector<std::int64_t> due;
  atomically([&] {
    due = rule->take_due(db_, now_, limit);
    capture_.set_expiring(true);
    const on_exit unmark{[&] { capture_.set_expiring(false); }};
    for (const auto rowid : due) captured(table, [&] { return rule->remove(db_, rowid); });
  });
  return due.size();
}

void writer::record(const log_record& change) {
  buffer_.add(change);
  buffer_.spill(change_log{db_});
}

void writer::open_savepoint() {
  require_open();
  db_.run("SAVEPOINT level");
  buffer_.savepoint();
  ++savepoints_;
}

// A deferred foreign key passes RELEASE, and would then fail everyone's COMMIT.
void writer::release_savepoint() {
  require_open();
  int violations = 0;
  int unused = 0;
  if (savepoints_ == 1)
    sqlite3_db_status(db_.handle(), SQLITE_DBSTATUS_DEFERRED_FKS, &violations, &unused, 0);
  if (violations != 0)
    throw error{errc::database, "FOREIGN KEY constraint failed", {.cause = "SQLITE_CONSTRAINT"}};
  db_.run("RELEASE level");
  buffer_.release();
  --savepoints_;
  for (auto& hook : rollback_hooks_) hook.first = std::min(hook.first, savepoints_);
}

void writer::run_rollback_hooks(int above) {
  for (; !rollback_hooks_.empty() && rollback_hooks_.back().first > above;
       rollback_hooks_.pop_back())
    rollback_hooks_.back().second();
}

void writer::undo_savepoint() {
  buffer_.rollback_to_savepoint();
  run_rollback_hooks(--savepoints_);
  try {
    if (db_.in_transaction()) db_.execute("ROLLBACK TO level; RELEASE level");
  } catch (...) {
    abandon(std::current_exception());
  }
}

log_position writer::end_transaction() {
  buffer_.end_transaction();
  return buffer_.position();
}

void writer::flush_log() {
  require_open();
  if (auto chunk = buffer_.flush(change_log{db_})) last_chunk_ = std::move(chunk);
}

void writer::require_open(const std::exception_ptr& cause) {
  if (db_.in_transaction()) return;
  if (!lost_) lost_ = cause;
  if (lost_) std::rethrow_exception(lost_);
  throw error{errc::database, "an earlier failure rolled this transaction back"};
}

void writer::abandon(const std::exception_ptr& cause) {
  lost_ = cause;
  rollback();
}

commit_result writer::commit() {
  const on_exit unless_committed{[&] { rollback(); }};
  flush_log();
  const auto head = buffer_.written().position;
  try {
    file_.commit_write(head > committed_.position ? std::optional{head} : std::nullopt);
  } catch (const sqlite::failure& failure) {
    seen_version_.reset();
    if (failure.status() != SQLITE_IOERR) throw;
    throw error{errc::outcome_unknown,
                "the commit may or may not have happened: " + failure.reason(), failure.details()};
  }
  rollback_hooks_.clear();
  seen_version_ = data_version();
  committed_ = buffer_.written();
  return {committed_.position, std::move(last_chunk_), std::exchange(redefined_, false)};
}

void writer::rollback() noexcept {
  run_rollback_hooks(-1);
  if (db_.in_transaction()) sqlite3_exec(db_.handle(), "ROLLBACK", nullptr, nullptr, nullptr);
}

}  // namespace millrace
