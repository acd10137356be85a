#include "cdc/replication/unpacker.hpp"

#include <boost/json/parse.hpp>
#include <fmt/format.h>

#include "engine/catalog/catalog.hpp"

namespace millrace::replica {
namespace {

constexpr std::string_view source_prefix = "source:";

std::string fact_of(std::string_view source) {
  return fmt::format("{}{}", source_prefix, source);
}

source_state state_from(std::string_view text) {
  const auto stored = parse_json(text);
  return {point_from(stored.at("through")), stored.at("sequence").to_number<std::uint64_t>(),
          timestamp{std::chrono::milliseconds{stored.at("heard").as_int64()}}};
}

void save(sqlite::connection& db, std::string_view source, const source_state& state) {
  json::object stored{{"sequence", state.sequence},
                      {"heard", state.heard.time_since_epoch().count()}};
  stored["through"] = to_value(state.through);
  catalog{db}.set_fact(fact_of(source), json::value(to_json(stored)));
}

json::value read_progress(sqlite::connection& db) {
  const auto text = catalog{db}.fact("followed");
  return text.is_null() ? text : parse_json(text.as_string());
}

// A string key is used as it is, unless it parses as JSON and so could collide with another key.
json::value mirrored_key(std::string_view source, const json::value& key) {
  json::error_code is_not_json;
  if (key.is_string()) json::parse(key.get_string(), is_not_json);
  return json::value(
      fmt::format("{}/{}", source, is_not_json ? std::string{key.get_string()} : to_json(key)));
}

}  // namespace

/// The keys that a snapshot holds. They spill to a temporary file, since they may not fit in
/// memory.
class key_list {
public:
  key_list() {
    db_.execute("CREATE TABLE keys (name, key, PRIMARY KEY (name, key)) WITHOUT ROWID; BEGIN");
  }

  void add(std::string_view name, const json::value& key) {
    db_.run("INSERT OR IGNORE INTO keys VALUES (?, ?)", name, key);
  }
  bool has(std::string_view name, std::string_view key) {
    return db_.query("SELECT 1 FROM keys WHERE name = ? AND key = ?", name, key).step();
  }

private:
  sqlite::connection db_{{.spills = true}};
};

std::map<std::string, source_state> read_sources(sqlite::connection& db) {
  std::map<std::string, source_state> all;
  if (!catalog{db}.installed()) return all;
  for (auto row = db.query("SELECT name, value FROM _millrace_meta WHERE name GLOB 'source:*'");
       row.step();)
    all.emplace(row.bytes(0).substr(source_prefix.size()), state_from(row.bytes(1)));
  return all;
}

void distrust_sources(sqlite::connection& db) {
  for (const auto& [source, state] : read_sources(db))
    save(db, source, {std::nullopt, state.sequence, state.heard});
}

unpacker::unpacker(const table_set& tables, std::vector<std::string> sources)
    : sources_{std::move(sources)} {
  for (const auto& table : tables)
    if (table.model().is_mirror) mirrors_.emplace(table.name(), &table);
  json::array names;
  for (const auto& mirror : mirrors_) names.emplace_back(mirror.first);
  std::ranges::sort(sources_);
  wanted_.emplace_object()["mirrors"] = std::move(names);
  wanted_.as_object()["sources"] = json::array(sources_.begin(), sources_.end());
}

// Followers of one file share a place in the stream. One with other mirrors or sources would move
// it past parcels that this one needs.
void unpacker::require_same_wanted(const json::value& progress) const {
  if (!json_equal(progress.at("wanted"), wanted_))
    throw error{errc::superseded,
                "another process now follows other names or sources; restart with those"};
}

std::uint64_t unpacker::resume(sqlite::connection& db, const std::string& stream,
                               std::uint64_t first, std::uint64_t last) {
  partial_.clear();
  complete_.clear();
  added_ = 0;
  if (const auto before = read_progress(db); !before.is_null()) {
    if (!stream_.empty()) require_same_wanted(before);
    if (before.at("stream") != json::value(stream)) last = 0;
    // A stream that has lost its newest messages uses their numbers again.
    added_ = std::min(before.at("sequence").to_number<std::uint64_t>(), last);
    const auto is_new = [&](const json::value& name) {
      return std::ranges::count(before.at_pointer("/wanted/mirrors").as_array(), name) == 0;
    };
    if (added_ + 1 < first || std::ranges::any_of(wanted_.at("mirrors").as_array(), is_new))
      distrust_sources(db);
    if (before.at_pointer("/wanted/sources") != wanted_.at("sources")) added_ = 0;
  }
  for (const auto& [source, state] : read_sources(db))
    if (state.sequence > last) save(db, source, {state.through, last, state.heard});
  added_ = std::max(added_ + 1, first) - 1;
  stream_ = stream;
  save_progress(db, added_);
  return added_;
}

void unpacker::save_progress(sqlite::connection& db, std::uint64_t sequence) const {
  const json::object progress{{"stream", stream_}, {"sequence", sequence}, {"wanted", wanted_}};
  catalog{db}.set_fact("followed", json::value(to_json(progress)));
}

void unpacker::add(std::uint64_t sequence, const parcel& next) {
  added_ = sequence;
  if (!sources_.empty() && !std::ranges::binary_search(sources_, next.source)) return;
  auto& open = partial_[next.source];
  // A relay that stopped partway starts its shipment over.
  if (next.part == 0) open = {{next.source, next.after, next.through}, sequence};
  if (next.part != open.parts++ || next.through != open.contents.through)
    open = {{next.source}, sequence, 0, 0, "the stream lacks some of its parcels"};
  else
    open.contents.lines.append(next.piece);
  open.last = sequence;
  if (next.is_last) complete_.push_back(std::move(partial_.extract(next.source).mapped()));
}

std::vector<std::string> unpacker::apply(writer& out, timestamp now) {
  const auto progress = read_progress(out.db());
  if (progress.is_null() || progress.at("stream") != json::value(stream_))
    throw error{errc::transport, "the stream has been replaced; resume first"};
  require_same_wanted(progress);
  std::vector<std::string> gaps;
  for (auto& one : complete_) {
    auto& contents = one.contents;
    const auto stored = catalog{out.db()}.fact(fact_of(contents.source));
    const auto before = stored.is_null() ? source_state{} : state_from(stored.as_string());
    const bool is_repeat =
        contents.after && contents.after != before.through && contents.through == before.through;
    if (one.last <= before.sequence || is_repeat) continue;
    const bool follows = one.fault.empty() && (!contents.after || contents.after == before.through);
    if (follows) try {
        unpack(out, contents);
      } catch (const std::exception& failure) {
        const auto* coded = dynamic_cast<const error*>(&failure);
        if (coded != nullptr &&
            (coded->code() == errc::database || coded->code() == errc::superseded))
          throw;
        one.fault = fmt::format("a change was refused: {}", failure.what());
        throw refused{};
      }
    if (!follows && (before.through || stored.is_null() || !one.fault.empty()))
      gaps.push_back(
          fmt::format("the source \"{}\" needs a new snapshot: {}", contents.source,
                      one.fault.empty() ? "the stream lacks its earlier changes" : one.fault));
    save(out.db(), contents.source,
         {follows ? std::optional{contents.through} : std::nullopt, one.last, now});
  }
  auto finished = added_;
  for (const auto& entry : partial_) finished = std::min(finished, entry.second.first - 1);
  save_progress(out.db(), finished);
  return gaps;
}

void unpacker::unpack(writer& out, shipment& contents) const {
  std::optional<key_list> snapshot;
  if (!contents.after) snapshot.emplace();
  contents.lines.rewind();
  for (std::string text; contents.lines.read_line(text);) {
    const auto parsed = parse_json(text);
    const auto& line = parsed.as_object();
    if (line.contains("commit")) {
      out.end_transaction();
      continue;
    }
    const auto mirror = mirrors_.find(std::string_view{line.at("in").as_string()});
    if (mirror == mirrors_.end()) continue;
    const auto key = mirrored_key(contents.source, line.at("key"));
    const auto* document = line.if_contains("doc");
    out.mirror(document != nullptr
                   ? mirror->second->prepare_store(*document, if_exists::replace, key)
                   : mirror->second->prepare_remove(key));
    if (snapshot) snapshot->add(mirror->first, key);
  }
  if (snapshot) remove_unlisted(out, contents.source, *snapshot);
  out.end_transaction();
}

void unpacker::remove_unlisted(writer& out, const std::string& source, key_list& listed) const {
  for (const auto& [name, table] : mirrors_) {
    spool stale;
    const auto sql =
        fmt::format("SELECT key FROM {} WHERE key >= ? AND key < ?", sql::quote_name(name));
    for (auto row = out.db().query(sql, source + '/', source + '0');
         row.step();)  // '0' follows '/'.
      if (!listed.has(name, row.bytes(0))) stale.add(row.scalar(0));
    for (const auto& key : std::move(stale).finish()) out.mirror(table->prepare_remove(key));
  }
}

bool unpacker::drop(writer& out, const std::string& source) {
  if (catalog{out.db()}.fact(fact_of(source)).is_null()) return false;
  key_list none;
  remove_unlisted(out, source, none);
  catalog{out.db()}.set_fact(fact_of(source), nullptr);
  return true;
}

}  // namespace millrace::replica
