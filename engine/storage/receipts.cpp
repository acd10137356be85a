#include "engine/storage/receipts.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/storage/times.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace {

// Each caller's room. A receipt counts as its text and an allowance for its row and index entries.
constexpr std::int64_t caller_bytes = 1 << 30;
constexpr std::size_t row_bytes = 128;
constexpr std::size_t most_document_bytes = 1024;  // In one receipt.

// FNV-1a. It only tells whether a document that the caller may read has changed.
json::value digest_of(std::string_view text) {
  std::uint64_t hash = 14'695'981'039'346'656'037U;
  for (const char c : text) hash = (hash ^ static_cast<std::uint8_t>(c)) * 1'099'511'628'211U;
  return json::value(fmt::format("{:x}", hash));
}

// Whether a repeat of the request might not come to the same key.
bool may_choose_key(const row_write& write) {
  const auto& model = write.target->model();
  return !is_edit(write) && !write.is<row_write::remove>() &&
         (!model.is_collection() || model.identity != identity::caller);
}

// The document as the write left it, or null. Later increments of the same member are undone.
json::value document_then(const row_write& write, const json::object& entry,
                          std::optional<json::value> now) {
  if (!now) return nullptr;
  if (const auto* whole = entry.if_contains("document")) return *whole;
  const auto* increment = std::get_if<row_write::increment>(&write.action);
  if (auto* member = increment != nullptr ? resolve(*now, increment->path) : nullptr)
    *member = entry.at("number");
  return digest_of(to_json(*now)) == entry.at("digest") ? *std::move(now) : nullptr;
}

write_outcome outcome_of(const row_write& write, const json::object& entry,
                         const stored_receipt::finder& find) {
  write_outcome outcome{.existed = entry.contains("existed")};
  outcome.key = entry.contains("key") ? entry.at("key") : write.key;
  if (entry.contains("document") || entry.contains("digest"))
    outcome.document = document_then(write, entry, find(*write.target, outcome.key));
  outcome.result = entry.contains("result") ? entry.at("result")
                   : is_edit(write)         ? outcome.document.value_or(nullptr)
                                            : outcome.key;
  return outcome;
}

// Format 1 has the results themselves, whose documents may have been removed since.
json::value without_removed(const row_write& write, json::value result, bool detailed,
                            const stored_receipt::finder& find) {
  if (!detailed) return is_edit(write) && !find(*write.target, write.key) ? nullptr : result;
  auto* document = result.as_object().if_contains("document");
  if (document != nullptr && !find(*write.target, result.at("key"))) *document = nullptr;
  return result;
}

// A number stands for that many more of the entry before it.
json::array with_runs_counted(const json::array& entries) {
  json::array counted;
  for (auto run = entries.begin(); run != entries.end();) {
    const auto text = to_json(*run);
    const auto end = std::find_if(run + 1, entries.end(),
                                  [&](const json::value& next) { return to_json(next) != text; });
    counted.push_back(*run);
    if (end - run > 1) counted.emplace_back(end - run - 1);
    run = end;
  }
  return counted;
}

json::array with_runs_repeated(const json::array& counted) {
  json::array entries;
  for (const auto& one : counted)
    if (one.is_number() && !entries.empty())
      entries.insert(entries.end(), one.to_number<std::size_t>(), json::value(entries.back()));
    else
      entries.push_back(one);
  return entries;
}

}  // namespace

bool is_edit(const row_write& write) {
  return write.is<row_write::patch>() || write.is<row_write::increment>();
}

json::value write_outcome::to_result(bool detailed) && {
  if (!detailed) return std::move(result);
  json::object details{{"key", key}, {"existed", existed}};
  if (document) details["document"] = *std::move(document);
  return details;
}

stored_receipt::stored_receipt(sqlite::connection& db, const apply_options& options, timestamp now)
    : db_{db}, options_{options}, now_{now} {}

std::optional<json::value> stored_receipt::recall(std::span<const row_write* const> writes,
                                                  const finder& find) const {
  auto row = db_.query(
      "SELECT fingerprint, answer, caller FROM _millrace_receipts WHERE key = ? AND expires > ?",
      options_.once->key, millis(now_));
  if (!row.step()) return std::nullopt;
  auto answer = parse_json(row.bytes(1));
  auto& results = answer.at(1).as_array();
  const bool is_format_1 = row.is_null(2);
  if (!is_format_1) results = with_runs_repeated(results);
  if (row.bytes(0) != options_.once->fingerprint || results.size() != writes.size())
    throw error{errc::bad_operation,
                "this idempotency key was used for a different request; use a new key"};
  for (std::size_t i = 0; i < writes.size(); ++i) {
    auto& result = results[i];
    if (writes[i] == nullptr)
      result = json::value(is_format_1 ? result : result.at("result"));
    else if (is_format_1)
      result = without_removed(*writes[i], result, options_.detailed, find);
    else
      result = outcome_of(*writes[i], result.as_object(), find).to_result(options_.detailed);
  }
  return answer;
}

void stored_receipt::add_result(const json::value& result) {
  entries_.emplace_back(json::object{{"result", result}});
}

void stored_receipt::add(const row_write& write, const write_outcome& outcome) {
  auto& entry = entries_.emplace_back(json::object{}).get_object();
  if (write.is<row_write::remove>()) entry["result"] = outcome.result;
  if (may_choose_key(write)) entry["key"] = outcome.key;
  if (options_.detailed && outcome.existed) entry["existed"] = true;
  if (!outcome.document || !(options_.detailed || is_edit(write))) return;
  const auto text = to_json(*outcome.document);
  if (document_bytes_ + text.size() <= most_document_bytes) {
    document_bytes_ += text.size();
    entry["document"] = *outcome.document;
    return;
  }
  entry["digest"] = digest_of(text);
  if (const auto* increment = std::get_if<row_write::increment>(&write.action)) {
    const auto* member = resolve(*outcome.document, increment->path);
    entry["number"] = member != nullptr ? *member : json::value();
  }
}

// `end_bytes` is a running total for each caller, so its oldest receipts are one index range.
void stored_receipt::save(log_position position) const {
  const auto& once = *options_.once;
  const auto& caller = options_.caller;
  const auto answer = fmt::format("[{},{}]", position, to_json(with_runs_counted(entries_)));
  const auto bytes =
      row_bytes + caller.size() + once.key.size() + once.fingerprint.size() + answer.size();
  const auto end = static_cast<std::int64_t>(bytes) +
                   db_.scalar(
                          "SELECT coalesce(max(end_bytes), 0) FROM _millrace_receipts "
                          "WHERE caller = ?",
                          caller)
                       .as_int64();
  const auto oldest_end = end - caller_bytes;
  if (db_.query("SELECT 1 FROM _millrace_receipts WHERE caller = ? AND end_bytes <= ? AND "
                "expires > ? ORDER BY end_bytes DESC LIMIT 1",
                caller, oldest_end, millis(now_))
          .step())
    throw error{errc::overloaded,
                "this caller's idempotency keys fill their 1 GiB, so nothing was written; send it "
                "again when the oldest have expired"};
  db_.run(
      "DELETE FROM _millrace_receipts WHERE rowid IN "
      "(SELECT rowid FROM _millrace_receipts WHERE expires <= ? LIMIT 8)",
      millis(now_));
  db_.run("DELETE FROM _millrace_receipts WHERE caller = ? AND end_bytes <= ?", caller, oldest_end);
  db_.run("INSERT OR REPLACE INTO _millrace_receipts VALUES (?, ?, ?, ?, ?, ?)", once.key,
          once.fingerprint, millis(now_ + clamp_span(once.keep)), answer, caller, end);
}

std::uint64_t count_receipts(sqlite::connection& db, timestamp now) {
  return db.scalar("SELECT count(*) FROM _millrace_receipts WHERE expires > ?", millis(now))
      .to_number<std::uint64_t>();
}

}  // namespace millrace
