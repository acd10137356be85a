#include "cdc/plain/row.hpp"

#include <cmath>

#include <fmt/format.h>

#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/evaluate.hpp"
#include "engine/query/order.hpp"

namespace millrace {
namespace {

std::string sort_bytes(const view_plan& plan, row_rank rank) {
  return plan.is_sorted() ? std::string{static_cast<char>(rank)} : std::string{};
}

void add_sort_keys(view_row& row, const view_plan& plan, query::frame& run) {
  const bool may_clash = plan.order.size() > 1 && plan.order[0].mode == query::order_mode::strict;
  for (const auto& spec : plan.order) {
    const auto key = order_key(spec, run);
    append_order(row.sort, spec, key.get());
    if (may_clash) row.keys += (key ? scalar_text(*key) : "") + '\n';
  }
}

}  // namespace

view_row render_row(const view_plan& plan, query::frame& run, const json::value& name,
                    query::function_ref<error(const error&)> explain) {
  view_row row{.sort = sort_bytes(plan, row_rank::shown)};
  bool has_keys = false;
  try {
    add_sort_keys(row, plan, run);
    has_keys = true;
    each(*plan.result, run, [&](const query::item& next) {
      if (row.name.empty()) row.name = to_json(name);
      row.items += to_document_json(*next) + '\n';
      return true;
    });
  } catch (const error& failure) {
    if (!has_keys || plan.skips_failures) return failed_row(plan, explain(failure));
    row.failure = error_text(explain(failure));
  }
  if (row.items.empty() && !row.failure && plan.is_sorted())
    row.sort[0] = static_cast<char>(row_rank::hidden);
  return row;
}

view_row failed_row(const view_plan& plan, const error& failure) {
  const auto rank = plan.order.empty() ? row_rank::shown : row_rank::fails_all;
  return {.sort = sort_bytes(plan, plan.skips_failures ? row_rank::hidden : rank),
          .failure = error_text(failure)};
}

void append_order(std::string& sort, const query::order_spec& spec, const json::value* key) {
  const auto start = sort.size();
  if (key == nullptr && spec.empty_greatest)
    sort += '\x7f';  // Above the first byte of every value.
  else
    append_sort_key(sort, key);
  if (spec.descending)
    for (auto i = start; i < sort.size(); ++i) sort[i] = static_cast<char>(~sort[i]);
}

std::string_view take_line(std::string_view& rest) {
  const auto line = rest.substr(0, rest.find('\n'));
  rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  return line;
}

std::string item_name(std::string_view name, std::size_t ordinal) {
  return ordinal == 0 ? std::string{name}
                      : fmt::format(R"({{"$of":{},"$item":{}}})", name, ordinal);
}

std::string scalar_text(const json::value& value) {
  if (!value.is_double() || std::isfinite(value.get_double())) return to_json(value);
  if (std::isnan(value.get_double())) return "NaN";
  return value.get_double() > 0 ? "Infinity" : "-Infinity";
}

json::value parse_scalar(std::string_view text) {
  if (text == "NaN") return std::nan("");
  if (text == "Infinity" || text == "-Infinity") return text[0] == '-' ? -HUGE_VAL : HUGE_VAL;
  return parse_json(text);
}

std::string error_text(const error& failure) {
  return to_json(failure.to_object());
}

error parse_error(std::string_view text) {
  return error::from_object(parse_json(text).as_object());
}

}  // namespace millrace
