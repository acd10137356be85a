#include "cdc/view/row.hpp"

#include <cmath>

#include "engine/query/evaluate.hpp"
#include "engine/query/order.hpp"

namespace millrace {

view_row render_row(const view_plan& plan, query::frame& run,
                    query::function_ref<error(const error&)> explain) {
  view_row row{.items = "["};
  try {
    std::string order;  // A line for each key, empty if it has no value.
    for (const auto& spec : plan.order) {
      if (const auto key = order_key(spec, run)) order += scalar_text(*key);
      order += '\n';
    }
    row.order = std::move(order);
    each(*plan.result, run, [&](const query::item& next) {
      row.items += (row.items.size() > 1 ? "," : "") + to_json(*next);
      return true;
    });
  } catch (const error& failure) {
    row.failure = error_text(explain(failure));
  }
  row.items += ']';
  return row;
}

view_row failed_row(const error& failure) {
  return {.items = "[]", .failure = error_text(failure)};
}

std::vector<std::optional<json::value>> parse_order(std::string_view text) {
  std::vector<std::optional<json::value>> keys;
  for (auto end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    keys.push_back(end == 0 ? std::nullopt : std::optional{parse_scalar(text.substr(0, end))});
    text.remove_prefix(end + 1);
  }
  return keys;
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
