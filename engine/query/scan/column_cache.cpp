#include "engine/query/scan/column_cache.hpp"

#include "engine/storage/sqlite/dialect.hpp"

namespace millrace::relational {
namespace {

using segment = cached_table::segment;

std::size_t bytes_in(const segment& part) {
  std::size_t bytes = 0;
  for (const auto& column : part.columns) bytes += column ? column->bytes() : 0;
  return bytes;
}

bool has_all(const segment& part, std::span<const std::size_t> places) {
  return std::ranges::all_of(places, [&](std::size_t place) { return part.has(place); });
}

std::vector<std::size_t> places_of(const cached_table& table,
                                   std::span<const stored_column> wanted) {
  std::vector<std::size_t> places;
  places.reserve(wanted.size());
  for (const auto& column : wanted) places.push_back(table.place_of(column));
  return places;
}

double share_missing(const cached_table& table, std::span<const stored_column> wanted) {
  const auto places = places_of(table, wanted);
  const auto missing = std::ranges::count_if(
      table.segments, [&](const auto& part) { return !has_all(*part, places); });
  return static_cast<double>(missing) / static_cast<double>(table.segments.size());
}

void forget_rows(cached_table& table, std::span<const std::int64_t> rowids) {
  for (const auto rowid : rowids) {
    auto& part = *std::ranges::lower_bound(table.segments, rowid, {}, &segment::last_rowid);
    if (part->columns.empty()) continue;
    table.bytes -= bytes_in(*part);
    part = std::make_shared<segment>(segment{part->last_rowid});
  }
}

void keep_only(cached_table& table, std::span<const std::size_t> places) {
  table.bytes = 0;
  for (auto& part : table.segments) {
    segment slim{part->last_rowid, part->rows, std::vector<shared_column>(part->columns.size())};
    for (const auto place : places) slim.columns[place] = part->columns[place];
    table.bytes += bytes_in(slim);
    part = std::make_shared<segment>(std::move(slim));
  }
}

// Decodes the columns that a table's segments lack.
class cache_filler {
public:
  cache_filler(cached_table from, std::span<const stored_column> wanted,
               const collection_model& table, std::size_t capacity)
      : made_{std::move(from)}, capacity_{capacity}, layout_{table, add_names(wanted), 0} {
    auto selected = layout_.selected();
    selected.emplace_back(sql::rowid);
    sql_ = sql::arranged(
        sql::select{selected, sql::quote_name(table.name), {sql::between(sql::rowid, {"?", "?"})}}
            .text(),
        {{sql::rowid}});
  }

  /// Null if the wanted columns do not fit.
  std::shared_ptr<const cached_table> run(sqlite::connection& db,
                                          const std::function<void()>& interrupt) {
    auto first = INT64_MIN;
    for (const auto& part : std::exchange(made_.segments, {})) {
      if (has_all(*part, wanted_))
        add(part);
      else
        read(*part, db.query(sql_, first, part->last_rowid), interrupt);
      if (wanted_bytes_ >= capacity_) return nullptr;
      if (part->last_rowid < INT64_MAX) first = part->last_rowid + 1;
    }
    if (made_.bytes > capacity_) keep_only(made_, wanted_);
    return std::make_shared<cached_table>(std::move(made_));
  }

private:
  // Returns the columns to decode.
  std::vector<stored_column> add_names(std::span<const stored_column> wanted) {
    std::vector<stored_column> lacking;
    made_.bytes = 0;
    for (const auto& column : wanted) {
      const auto place = wanted_.emplace_back(made_.place_of(column));
      if (place == made_.names.size()) made_.names.push_back(column);
      if (std::ranges::all_of(made_.segments, [&](const auto& part) { return part->has(place); }))
        continue;
      lacking.push_back(column);
      lacking_.push_back(place);
    }
    return lacking;
  }

  void add(std::shared_ptr<const segment> part) {
    made_.bytes += bytes_in(*part);
    for (const auto place : wanted_) wanted_bytes_ += part->columns[place]->bytes();
    made_.segments.push_back(std::move(part));
  }

  // A segment that has grown is split. One that is empty is left to the next, unless it is the
  // last.
  void read(const segment& before, sqlite::statement rows, const std::function<void()>& interrupt) {
    row_reader reader{layout_, rows};
    const auto earlier = made_.segments.size();
    std::shared_ptr<segment> last;
    while (wanted_bytes_ < capacity_) {
      interrupt();
      const auto next = std::make_shared<segment>(before);
      const auto note_rowid = [&] {
        next->last_rowid = rows.integer(static_cast<int>(layout_.selected().size()));
      };
      auto columns =
          decode_rows(reader, lacking_.size(), batch_rows, capacity_ - wanted_bytes_, note_rowid);
      next->rows = columns.front()->values.size();
      if (next->rows == 0 && (made_.segments.size() > earlier || before.last_rowid < INT64_MAX))
        break;
      next->columns.resize(made_.names.size());
      for (std::size_t i = 0; i < columns.size(); ++i)
        next->columns[lacking_[i]] = std::move(columns[i]);
      add(last = next);
    }
    if (last) last->last_rowid = before.last_rowid;
  }

  cached_table made_;
  std::size_t capacity_;
  std::vector<std::size_t> wanted_;
  std::vector<std::size_t> lacking_;
  row_layout layout_;
  std::string sql_;
  std::size_t wanted_bytes_ = 0;
};

}  // namespace

std::size_t cached_table::place_of(const stored_column& wanted) const {
  return static_cast<std::size_t>(
      std::ranges::find_if(names, [&](const stored_column& one) { return one.reads_as(wanted); }) -
      names.begin());
}

std::shared_ptr<const cached_table> column_cache::read(sqlite::connection& db,
                                                       const collection_model& table,
                                                       std::span<const stored_column> wanted,
                                                       double cost_otherwise,
                                                       const std::function<void()>& interrupt) {
  // What a fill that does not finish is charged, so that it is seldom tried again. It also keeps
  // other threads from starting the same fill.
  constexpr double penalty = 32;
  const auto version =
      capacity_ > 0 && !wanted.empty() ? history_.version_of(db, table) : std::nullopt;
  if (!version) return nullptr;
  std::unique_lock lock{mutex_};
  auto& known = tables_[table.name];
  known.last_use = ++uses_;
  const auto held = known.held;
  lock.unlock();

  auto current = brought_to(*version, held, db, table);
  if (!current) return nullptr;
  const auto missing = share_missing(*current, wanted);
  lock.lock();
  if (known.held == held) keep(known, current);
  if (missing == 0) return current;
  // Nothing lasts long in a table that keeps changing with no log.
  if (!version->is_logged && *version != held->version) known.spent = std::min(known.spent, 0.0);
  known.spent += cost_otherwise;
  if (known.spent <= missing) return nullptr;
  known.spent = -penalty;
  lock.unlock();

  auto filled = cache_filler{*current, wanted, table, capacity_}.run(db, interrupt);
  if (!filled) return nullptr;
  lock.lock();
  known.spent = 0;
  keep(known, filled);
  return filled;
}

// Null for a snapshot that is older than the cache.
std::shared_ptr<const cached_table> column_cache::brought_to(
    const table_version& version, std::shared_ptr<const cached_table> held, sqlite::connection& db,
    const collection_model& table) const {
  if (held->version == version) return held;
  const bool is_related = version.is_logged && held->version.is_logged &&
                          held->version.history == version.history && held->bytes > 0;
  if (is_related && held->version.position > version.position) return nullptr;
  const auto changed =
      is_related ? history_.changed_since(db, table, held->version, held->bytes) : std::nullopt;
  auto next = std::make_shared<cached_table>(changed ? *held : cached_table{});
  next->version = version;
  if (changed) forget_rows(*next, *changed);
  return next;
}

void column_cache::keep(entry& into, std::shared_ptr<const cached_table> latest) {
  into.held = std::move(latest);
  for (;;) {
    std::size_t total = 0;
    entry* oldest = nullptr;
    for (auto& [name, other] : tables_) {
      total += other.held->bytes;
      if (&other != &into && other.held->bytes > 0 &&
          (oldest == nullptr || other.last_use < oldest->last_use))
        oldest = &other;
    }
    if (total <= capacity_ || oldest == nullptr) return;
    *oldest = {};
  }
}

}  // namespace millrace::relational
