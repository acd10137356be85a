#include "engine/query/scan/statistics.hpp"

#include <fmt/format.h>

#include "engine/storage/sqlite/dialect.hpp"

namespace millrace::relational {
namespace {

// The same points for the same range, so that a simulation repeats.
std::set<std::int64_t> points_in(const rowid_range& range) {
  std::set<std::int64_t> points;
  for (std::uint64_t i = 0; i < batch_rows && static_cast<double>(i) < range.width; ++i) {
    const auto fraction = static_cast<double>(mix(mix(i + 1)) >> 11) * 0x1p-53;
    const auto offset =
        range.width <= batch_rows ? i : static_cast<std::uint64_t>(fraction * range.width);
    points.insert(static_cast<std::int64_t>(static_cast<std::uint64_t>(range.first) + offset));
  }
  return points;
}

// How often two rows of the sample agree says how many rows of the table share a value.
double count_distinct(std::span<const value> values, double table_rows) {
  std::unordered_map<std::uint64_t, double> seen;
  double agreeing = 0;
  for (const auto one : values)
    if (!one.is_null()) agreeing += seen[hash(one)]++;
  const auto count = static_cast<double>(values.size());
  if (count < 2) return std::max(table_rows, 1.0);
  return std::max(1.0, table_rows / (1 + agreeing / (count * (count - 1) / 2) * (table_rows - 1)));
}

table_sample take_sample(sqlite::connection& db, const collection_model& table,
                         const rowid_range& range, std::vector<stored_column> wanted) {
  constexpr std::size_t most_bytes = std::size_t{4} << 20;
  constexpr double enough_hits = 32;
  const auto name = sql::quote_name(table.name);
  const auto points = points_in(range);
  const auto listed = fmt::format("[{}]", fmt::join(points, ","));
  const auto hits =
      db.scalar(sql::select{{sql::row_count}, name, {sql::among_json(sql::rowid, "?")}}.text(),
                listed)
          .to_number<double>();
  table_sample made{range};
  made.table_rows = hits >= enough_hits
                        ? range.width * hits / static_cast<double>(points.size())
                        : db.scalar(sql::select{{sql::row_count}, name}.text()).to_number<double>();
  if (wanted.empty()) return made;

  const row_layout layout{table, wanted, 0};
  auto selected = layout.selected();
  selected.emplace_back(sql::rowid);
  sql::select picked{selected, name};
  const bool is_whole = made.table_rows <= batch_rows;
  if (!is_whole) picked.tests = {sql::at_or_after_any(table.name, "?")};
  auto rows = db.query(picked.text());
  if (!is_whole) rows.bind(listed);
  row_reader reader{layout, rows};
  const auto columns = decode_rows(reader, wanted.size(), batch_rows, most_bytes, [] {});
  for (std::size_t i = 0; i < wanted.size(); ++i)
    made.columns.push_back(
        {std::move(wanted[i]), columns[i], count_distinct(columns[i]->values, made.table_rows)});
  return made;
}

}  // namespace

rowid_range::rowid_range(sqlite::connection& db, const collection_model& table) {
  auto ends = db.query(sql::rowid_ends(table.name));
  if (!ends.step() || ends.is_null(0)) return;
  first = ends.integer(0);
  width = static_cast<double>(int128{ends.integer(1)} - first + 1);
}

bool rowid_range::is_near(const rowid_range& other) const {
  constexpr double slack = 16;
  const auto moved = std::abs(static_cast<double>(int128{first} - other.first));
  return std::max(width, other.width) <= 2 * std::min(width, other.width) + slack &&
         moved <= width / 2 + slack;
}

const table_sample::column* table_sample::find(const stored_column& name) const {
  const auto found =
      std::ranges::find_if(columns, [&](const column& one) { return one.name.reads_as(name); });
  return found == columns.end() ? nullptr : &*found;
}

std::shared_ptr<const table_sample> statistics::sample(sqlite::connection& db,
                                                       const collection_model& table,
                                                       std::span<const stored_column> wanted) {
  constexpr std::size_t most_columns = 64;
  const rowid_range range{db, table};
  std::unique_lock lock{mutex_};
  auto known = samples_[table.name];
  lock.unlock();
  const auto is_known = [&](const stored_column& name) { return known->find(name) != nullptr; };
  if (known && known->range.is_near(range) && std::ranges::all_of(wanted, is_known)) return known;

  // All its columns must be of the same rows, so those that it had are read again.
  std::vector<stored_column> all{wanted.begin(), wanted.end()};
  for (const auto& column :
       known ? std::span{known->columns} : std::span<const table_sample::column>{})
    if (all.size() < most_columns && std::ranges::none_of(wanted, [&](const stored_column& one) {
          return one.reads_as(column.name);
        }))
      all.push_back(column.name);
  known = std::make_shared<table_sample>(take_sample(db, table, range, std::move(all)));
  lock.lock();
  return samples_[table.name] = known;
}

}  // namespace millrace::relational
