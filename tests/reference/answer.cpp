#include "tests/reference/answer.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include <fmt/format.h>
#include <re2/re2.h>

namespace millrace::reference {
namespace {

// An RFC 3339 time in one spelling for each instant. Other text stays as it is.
std::string as_instant(const std::string& text) {
  static const RE2 form{
      R"((\d{4})-(\d\d)-(\d\d)T(\d\d):(\d\d):(\d\d)(?:\.(\d*[1-9])?0*)?(Z|[-+]\d\d:\d\d))"};
  int year = 0;
  unsigned month = 0;
  unsigned day = 0;
  std::int64_t hour = 0;
  std::int64_t minute = 0;
  std::int64_t second = 0;
  std::string fraction;
  std::string zone;
  if (!RE2::FullMatch(text, form, &year, &month, &day, &hour, &minute, &second, &fraction, &zone))
    return text;
  if (zone != "Z") {
    hour -= std::stoi(zone.substr(0, 3));
    minute -= std::stoi(zone.front() + zone.substr(4));
  }
  const std::chrono::sys_days date{std::chrono::year{year} / std::chrono::month{month} /
                                   std::chrono::day{day}};
  const auto seconds = ((date.time_since_epoch().count() * 24L + hour) * 60 + minute) * 60 + second;
  return fmt::format("{}.{} since 1970", seconds, fraction);
}

int order_numbers(const json::value& a, const json::value& b, answer::match rule) {
  if (a.is_int64() && b.is_int64() && rule != answer::match::binary)
    return a.get_int64() < b.get_int64() ? -1 : a.get_int64() > b.get_int64() ? 1 : 0;
  const auto x = a.to_number<double>();
  const auto y = b.to_number<double>();
  const auto size = std::max(std::abs(x), std::abs(y));
  // PostgreSQL promises 16 digits of a quotient, so the last bits of a double may differ.
  const auto slack = rule == answer::match::binary ? 1e-9 * std::max(size, 1.0) : 1e-15 * size;
  return std::abs(x - y) <= slack ? 0 : x < y ? -1 : 1;
}

// An object's names and values in turn, in the order of the names.
json::array flattened(const json::object& members) {
  std::vector<std::string> names;
  for (const auto& member : members) names.emplace_back(member.key());
  std::ranges::sort(names);
  json::array flat;
  for (const auto& name : names) {
    flat.emplace_back(name);
    flat.push_back(members.at(name));
  }
  return flat;
}

// Any total order will do. It is 0 for cells that match.
int order_cells(const json::value& a, const json::value& b, answer::match rule) {
  if (a.is_number() && b.is_number()) return order_numbers(a, b, rule);
  if (a.kind() != b.kind()) return a.kind() < b.kind() ? -1 : 1;
  if (a.is_bool()) return int{a.get_bool()} - int{b.get_bool()};
  if (a.is_string() && rule == answer::match::instant)
    return as_instant(a.get_string().c_str()).compare(as_instant(b.get_string().c_str()));
  if (a.is_string()) return a.get_string().compare(b.get_string());
  if (a.is_object()) return order_cells(flattened(a.get_object()), flattened(b.get_object()), rule);
  if (a.is_null()) return 0;
  const auto& left = a.get_array();
  const auto& right = b.get_array();
  if (left.size() != right.size()) return left.size() < right.size() ? -1 : 1;
  for (std::size_t i = 0; i < left.size(); ++i)
    if (const int order = order_cells(left[i], right[i], rule)) return order;
  return 0;
}

// Orders rows by some of their columns.
struct row_order {
  const answer& expected;
  std::vector<std::size_t> columns;

  int of(const json::array& a, const json::array& b) const {
    for (const auto i : columns)
      if (const int order = order_cells(a[i], b[i], expected.columns[i].rule)) return order;
    return 0;
  }

  bool operator()(const json::array& a, const json::array& b) const { return of(a, b) < 0; }
};

std::optional<std::string> difference_in_rows(std::vector<json::array> ours,
                                              const answer& expected) {
  row_order order{expected, std::vector<std::size_t>(expected.columns.size())};
  std::iota(order.columns.begin(), order.columns.end(), 0);
  auto theirs = expected.rows;
  std::ranges::stable_sort(ours, order);
  std::ranges::stable_sort(theirs, order);
  const auto [mine, other] = std::ranges::mismatch(
      ours, theirs, [&](const auto& a, const auto& b) { return order.of(a, b) == 0; });
  if (mine == ours.end() && other == theirs.end()) return std::nullopt;
  return fmt::format("{} rows, where {} were expected; the first to differ is {}, in place of {}",
                     ours.size(), theirs.size(), mine == ours.end() ? "nothing" : to_json(*mine),
                     other == theirs.end() ? "nothing" : to_json(*other));
}

}  // namespace

std::optional<std::string> difference(const json::array& result, const answer& expected,
                                      const std::vector<std::size_t>& sorted_by) {
  std::vector<json::array> ours;
  for (const auto& row : result) {
    if (row.as_object().size() != expected.columns.size())
      return fmt::format("the row {} should have {} columns", to_json(row),
                         expected.columns.size());
    auto& cells = ours.emplace_back();
    for (const auto& member : row.as_object()) cells.push_back(member.value());
  }
  if (auto found = difference_in_rows(ours, expected)) return found;
  const row_order order{expected, sorted_by};
  for (std::size_t i = 0; i < ours.size(); ++i)
    if (order.of(ours[i], expected.rows[i]) != 0)
      return fmt::format("the order is wrong: row {} is {}, in place of {}", i + 1,
                         to_json(ours[i]), to_json(expected.rows[i]));
  return std::nullopt;
}

}  // namespace millrace::reference
