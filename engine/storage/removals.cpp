#include "engine/storage/removals.hpp"

#include <boost/crc.hpp>
#include <fmt/format.h>

#include "engine/documents/keys.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/storage/sqlite/dialect.hpp"
#include "engine/storage/sqlite/jsonb.hpp"

namespace millrace::removals {
namespace {

constexpr std::int64_t remembered = 10'000;

// A hash, so that the file keeps nothing of a removed row that could be read.
std::int64_t hash_of(const collection_model& entity, const json::value& key) {
  const auto bytes = entity.name + sort_key(key);
  boost::crc_optimal<64, 0x42F0E1EBA9EA3693, ~0ULL, ~0ULL, true, true> crc64_xz;
  crc64_xz.process_bytes(bytes.data(), bytes.size());
  return static_cast<std::int64_t>(crc64_xz.checksum());
}

// An allocated key never returns, so its versions need no memory.
bool continues_versions(const collection_model& entity) {
  return entity.version && entity.identity == identity::caller;
}

}  // namespace

void install(sqlite::connection& db) {
  db.execute(R"(
    CREATE TABLE _millrace_retired_keys (
      collection TEXT PRIMARY KEY COLLATE NOCASE, highest INTEGER NOT NULL) STRICT, WITHOUT ROWID;
    CREATE TABLE _millrace_retired_versions (
      hash INTEGER PRIMARY KEY, version INTEGER NOT NULL) STRICT;
    CREATE TABLE _millrace_removals (number INTEGER PRIMARY KEY, hash INTEGER NOT NULL) STRICT;)");
  for (const auto* table :
       {"_millrace_retired_keys", "_millrace_retired_versions", "_millrace_removals"})
    db.execute(sql::create_guards(table));
}

void retire_keys(sqlite::connection& db, std::string_view table, std::int64_t highest) {
  db.run(
      "INSERT INTO _millrace_retired_keys VALUES (?1, ?2) "
      "ON CONFLICT DO UPDATE SET highest = ?2 WHERE highest < ?2",
      table, highest);
}

std::int64_t highest_key(sqlite::connection& db, const collection_model& table) {
  auto row = db.query(
      "SELECT max(rowid), (SELECT highest FROM _millrace_retired_keys WHERE collection = ?) FROM " +
          sql::quote_name(table.name),
      table.name);
  row.step();
  return std::max({row.integer(0), row.integer(1), std::int64_t{0}});
}

std::int64_t allocate_keys(sqlite::connection& db, const collection_model& table,
                           std::size_t count) {
  const auto highest = highest_key(db, table);
  if (std::cmp_less(INT64_MAX - highest, count))
    throw error{errc::limit_exceeded,
                fmt::format("\"{}\" has had the key {}, so it has no higher one to allocate; "
                            "give the document a key",
                            table.name, highest)};
  return highest + 1;
}

json::value last_version(sqlite::connection& db, const collection_model& entity,
                         const json::value& key) {
  if (!continues_versions(entity)) return nullptr;
  return db.scalar("SELECT version FROM _millrace_retired_versions WHERE hash = ?",
                   hash_of(entity, key));
}

bool concern(const collection_model& table) {
  return table.kind == table_kind::entity || table.identity == identity::integer;
}

void recorder::add(const collection_model& table, std::int64_t rowid, std::string_view image) {
  if (table.identity == identity::integer) {
    auto& highest = highest_[table.name];
    highest = std::max(highest, rowid);
  }
  if (table.kind != table_kind::entity) return;
  ++count_;
  auto members = key_members(table);
  if (table.version) members.push_back(table.columns[*table.version].name);
  const auto row = jsonb::decode_members(image, members);
  latest_.push_back(hash_of(table, document_key(table, row)));
  if (continues_versions(table)) {
    const auto* version = row.get_object().if_contains(members.back());
    versions_.emplace_back(latest_.back(),
                           version != nullptr ? version->to_number<std::int64_t>() : 0);
  }
  if (std::ssize(latest_) > remembered) latest_.pop_front();
}

void recorder::write(sqlite::connection& db) {
  for (const auto& [table, highest] : highest_) retire_keys(db, table, highest);
  for (const auto& [hash, version] : versions_)
    db.run(
        "INSERT INTO _millrace_retired_versions VALUES (?1, ?2) "
        "ON CONFLICT DO UPDATE SET version = ?2 WHERE version < ?2",
        hash, version);
  if (count_ > 0) {
    auto number = count(db) + count_ - std::ssize(latest_);
    for (const auto hash : latest_)
      db.run("INSERT INTO _millrace_removals VALUES (?, ?)", ++number, hash);
    db.run("DELETE FROM _millrace_removals WHERE number <= ?", number - remembered);
  }
  clear();
}

void recorder::clear() {
  highest_.clear();
  latest_.clear();
  versions_.clear();
  count_ = 0;
}

std::int64_t count(sqlite::connection& db) {
  return db.scalar("SELECT coalesce(max(number), 0) FROM _millrace_removals").as_int64();
}

history::history(sqlite::connection& db, std::int64_t since)
    : first_{std::max<std::int64_t>(count(db) - remembered, 0)} {
  for (auto row = db.query("SELECT hash, number FROM _millrace_removals WHERE number > ?", since);
       row.step();)
    numbers_[row.integer(0)] = std::max(numbers_[row.integer(0)], row.integer(1));
}

bool history::has(const collection_model& entity, const json::value& key,
                  std::int64_t since) const {
  const auto found = numbers_.empty() ? numbers_.end() : numbers_.find(hash_of(entity, key));
  return found != numbers_.end() && found->second > since;
}

}  // namespace millrace::removals
