#include "cdc/replication/packer.hpp"

#include <fmt/format.h>

#include "cdc/views/progress.hpp"
#include "engine/catalog/catalog.hpp"
#include "engine/storage/change_log.hpp"
#include "engine/storage/sqlite/jsonb.hpp"

namespace millrace::replica {
namespace {

// Bounds how long `pack` holds its snapshot when few of the changes are to be sent.
constexpr log_position max_scanned = 100'000;

std::uint64_t hash_of(std::string_view text) {
  return shard_of(text, std::size_t{1} << 32);
}

std::uint64_t hash_of_change(const log_record& record) {
  return hash_of(fmt::format("{} {} {} {}{}", record.time.time_since_epoch().count(),
                             record.collection, record.key, record.old_image, record.new_image));
}

// Nothing if the log no longer holds that change.
std::optional<std::uint64_t> change_hash_at(change_log log, log_position position) {
  std::optional<std::uint64_t> change_hash;
  if (position > log.trimmed())
    log.scan(position - 1, [&](const log_record& record) {
      change_hash = hash_of_change(record);
      return false;
    });
  return change_hash;
}

void add_line(text_spool& lines, std::string_view name, const json::value& key,
              const json::value* document) {
  auto line = fmt::format(R"({{"in":"{}","key":{})", name, to_json(key));
  if (document != nullptr) line.append(R"(,"doc":)").append(to_json(*document));
  lines.append(line.append("}\n"));
}

}  // namespace

packer::packer(const table_set& tables, std::vector<std::string> names, std::string source)
    : tables_{tables}, names_{std::move(names)}, source_{std::move(source)} {}

place packer::point_at(sqlite::connection& db, log_position position,
                       std::uint64_t change_hash) const {
  catalog file{db};
  return {std::string{file.fact("identity").as_string()}, file.version(),
          hash_of(fmt::format("{}", fmt::join(names_, " "))), position, change_hash};
}

std::optional<log_position> packer::scanned() const {
  return sent_ ? std::optional{scanned_.position} : std::nullopt;
}

void packer::resume(sqlite::connection& db, const std::optional<place>& at,
                    log_position acknowledged) {
  sent_.reset();
  change_log log{db};
  if (!at || at != point_at(db, at->position, at->change_hash) || at->position > log.head()) return;
  const auto change_hash = change_hash_at(log, at->position);
  if (change_hash ? change_hash == at->change_hash : at->position == acknowledged)
    sent_ = scanned_ = *at;
}

std::optional<shipment> packer::pack(sqlite::connection& db, std::size_t enough, bool forced) {
  if (!sent_ || scanned_ != point_at(db, scanned_.position, scanned_.change_hash) ||
      scanned_.position < change_log{db}.trimmed())
    return snapshot(db);
  shipment next{source_, sent_};
  add_changes(db, enough, next.lines);
  if (next.lines.size() == 0 && !forced) return std::nullopt;
  sent_ = next.through = scanned_;
  return next;
}

void packer::add_changes(sqlite::connection& db, std::size_t enough, text_spool& lines) {
  change_log log{db};
  const auto until = std::min(log.head(), scanned_.position + max_scanned);
  std::size_t ended = 0;
  log.scan(scanned_.position, [&](const log_record& record) {
    if (std::ranges::count(names_, record.collection) > 0) {
      const auto& image = record.new_image;
      const auto document = image.empty() ? json::value{} : jsonb::decode(image);
      add_line(lines, record.collection, key_of(record), image.empty() ? nullptr : &document);
    }
    if (!record.ends_transaction) return true;
    if (lines.size() > ended) lines.append(fmt::format("{{\"commit\":{}}}\n", record.position));
    ended = lines.size();
    if (record.position < until && ended < enough) return true;
    scanned_.position = record.position;
    scanned_.change_hash = hash_of_change(record);
    return false;
  });
}

// A view's rows change in the same commit as its records, so they are as of the log's head too.
std::optional<shipment> packer::snapshot(sqlite::connection& db) {
  sent_.reset();
  for (const auto& name : names_)
    if (tables_.at(name).model().is_view() && read_progress(db, name).backfill) return std::nullopt;
  change_log log{db};
  shipment all{source_, std::nullopt,
               point_at(db, log.head(), change_hash_at(log, log.head()).value_or(0))};
  for (const auto& name : names_) {
    const auto& table = tables_.at(name);
    for (auto row = table.scan(db); row.step();) {
      const auto document = jsonb::decode(row.bytes(0));
      add_line(all.lines, name, table.scanned_key(row), &document);
    }
  }
  sent_ = scanned_ = all.through;
  return all;
}

}  // namespace millrace::replica
