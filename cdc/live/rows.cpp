#include "cdc/live/rows.hpp"

#include <algorithm>

#include "engine/json/pointer.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace {

constexpr std::string_view rows_path = "/rows/";

// Counts how many copies of each row a diff has yet to reach. A hash collision only makes the patch
// longer.
class row_counts {
public:
  void add(std::string_view text) { counts_.emplace_back(hash(text), 1); }

  void sort() {
    std::ranges::sort(counts_);
    for (auto i = counts_.size(); i-- > 1;)
      if (counts_[i].first == counts_[i - 1].first) counts_[i - 1].second += counts_[i].second;
  }

  bool has(std::string_view text) {
    const auto* count = find(text);
    return count != nullptr && *count > 0;
  }
  void pass(std::string_view text) { --*find(text); }

private:
  static std::size_t hash(std::string_view text) { return std::hash<std::string_view>{}(text); }

  std::size_t* find(std::string_view text) {
    const auto wanted = hash(text);
    const auto found = std::ranges::lower_bound(counts_, std::pair{wanted, std::size_t{0}},
                                                [](auto a, auto b) { return a.first < b.first; });
    return found != counts_.end() && found->first == wanted ? &found->second : nullptr;
  }

  std::vector<std::pair<std::size_t, std::size_t>> counts_;
};

}  // namespace

// Most changes add or remove a row or two, which a short look ahead finds without hashing.
void live_rows::assign(std::span<const std::string_view> rows) {
  constexpr std::size_t look_ahead = 8;
  auto held = rows_.begin();
  while (!rows.empty() && held != rows_.end()) {
    const auto near = rows.first(std::min(look_ahead, rows.size()));
    const auto found = std::ranges::find(near, held->text);
    if (found != near.begin() && std::next(held) != rows_.end() &&
        std::next(held)->text == rows.front()) {
      held = erase(held);
      continue;
    }
    if (found == near.end()) break;
    for (const auto added : std::span{near.begin(), found}) insert(held, {"", std::string{added}});
    rows = rows.subspan(static_cast<std::size_t>(found - near.begin()) + 1);
    ++held;
  }
  assign_from(held, rows);
}

// Diffs the lists in one pass. The patch is not always the shortest, which would take quadratic
// time.
void live_rows::assign_from(row_set::iterator held, std::span<const std::string_view> rows) {
  row_counts old_rows;
  row_counts new_rows;
  for (auto rest = held; rest != rows_.end(); ++rest) old_rows.add(rest->text);
  for (const auto& text : rows) new_rows.add(text);
  old_rows.sort();
  new_rows.sort();

  for (const auto next : rows) {
    const auto differs = [&] { return held != rows_.end() && held->text != next; };
    // A row that moved down is removed now. One that moved up is added now, and removed when the
    // pass reaches its old place.
    const auto moved_up = [&] { return new_rows.has(held->text) && std::next(held)->text != next; };
    while (differs() && old_rows.has(next) && std::next(held) != rows_.end() && !moved_up()) {
      old_rows.pass(held->text);
      held = erase(held);
    }
    const bool keeps_held = held == rows_.end() || (differs() && new_rows.has(held->text));
    new_rows.pass(next);
    if (keeps_held) {
      insert(held, {"", std::string{next}});
    } else {
      old_rows.pass(held->text);
      replace(held++, next);
    }
  }
  while (held != rows_.end()) held = erase(held);
}

void live_rows::insert_at(std::size_t index, std::string_view text) {
  insert(rows_.nth(index), {"", std::string{text}});
}

void live_rows::put(std::string order, std::string_view text) {
  const auto at = rows_.lower_bound(order);
  if (at != rows_.end() && at->order == order)
    replace(at, text);
  else
    insert(at, {std::move(order), std::string{text}});
}

void live_rows::remove(const std::string& order) {
  erase(rows_.find(order));
}

void live_rows::insert(row_set::iterator before, row added) {
  bytes_ += added.text.size();
  const auto at = rows_.insert(before, std::move(added));
  record_edit("add", at, at->text);
}

void live_rows::replace(row_set::iterator at, std::string_view text) {
  if (at->text == text) return;
  bytes_ += text.size() - at->text.size();
  at->text = text;
  record_edit("replace", at, at->text);
}

live_rows::row_set::iterator live_rows::erase(row_set::iterator at) {
  bytes_ -= at->text.size();
  record_edit("remove", at, "");
  return rows_.erase(at);
}

void live_rows::record_edit(const char* op, row_set::iterator at, std::string_view text) {
  constexpr std::size_t always_worth_a_patch = 64;
  if (edits_.size() > std::max(rows_.size(), always_worth_a_patch)) drop_patch();
  if (!overflowed_) edits_.push_back({op, rows_.rank(at), std::string{text}});
}

void live_rows::drop_patch() {
  edits_ = decltype(edits_){};
  overflowed_ = true;
}

json::array live_rows::snapshot() const {
  json::array all;
  all.reserve(rows_.size());
  for (const auto& held : rows_) all.push_back(parse_json(held.text));
  return all;
}

std::optional<std::pair<json::array, std::size_t>> live_rows::take_patch() {
  constexpr std::size_t bytes_per_edit = 40;
  if (std::exchange(overflowed_, false)) return std::nullopt;
  json::array patch;
  patch.reserve(edits_.size());
  std::size_t size = 0;
  for (const auto& [op, index, text] : std::exchange(edits_, {})) {
    auto& step = patch.emplace_back(json::object(3)).get_object();
    step.emplace("op", op);
    step.emplace("path", std::string{rows_path} + std::to_string(index));
    if (!text.empty()) step.emplace("value", parse_json(text));
    size += bytes_per_edit + text.size();
  }
  return std::pair{std::move(patch), size};
}

void apply_row_step(const json::object& step, json::array& rows) {
  const auto& op = step.at("op").as_string();
  const auto index = array_index(step.at("path").as_string().subview(rows_path.size()));
  if (!index || *index >= rows.size() + (op == "add" ? 1 : 0))
    throw error{errc::patch_bad_index,
                "the rows do not fit the patch; apply every update, in order"};
  if (op == "add")
    rows.insert(rows.begin() + *index, step.at("value"));
  else if (op == "remove")
    rows.erase(rows.begin() + *index);
  else
    rows[*index] = step.at("value");
}

}  // namespace millrace
