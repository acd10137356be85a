#include "engine/query/planner/bindings.hpp"

#include "engine/query/planner/analysis.hpp"

namespace millrace::planner {

using namespace query;

const sequence* bindings::values_of(const condition& test) {
  const auto [entry, is_new] = values_.try_emplace(&test);
  auto& values = entry->second;
  if (is_new && is_made_up(test)) {
    const bool is_text = test.column && test.column->type == column_type::text;
    values.emplace(run().memory()).push_back(is_text ? run().own_text("a") : item::integer(0));
  } else if (is_new) {
    try {
      values = operand_values(test.test, run());
    } catch (const error& failure) {
      if (test.decides || !is_data_error(failure)) throw;
    }
  }
  return values ? &*values : nullptr;
}

bool bindings::is_made_up(const condition& test) const {
  const auto is_unset = [&](slot_id slot) {
    const auto* held = std::get_if<item>(&run().get(slot));
    return held == nullptr || !*held;
  };
  return explaining() && std::ranges::any_of(test.test.right, [&](const expr& operand) {
           return std::ranges::any_of(free_slots(*operand), is_unset) ||
                  unpushable(*operand, false) != nullptr;
         });
}

std::string bindings::value(const json::value& scalar, const json::value& shown) {
  show(shown);
  return bound_.scalar(scalar);
}

std::string bindings::key(std::string bytes, const json::value& shown) {
  show(shown);
  return bound_.blob(std::move(bytes));
}

std::string bindings::value(const condition& test, const json::value& scalar,
                            const json::value& shown) {
  show(test, shown);
  return bound_.scalar(scalar);
}

std::string bindings::key(const condition& test, std::string bytes, const json::value& shown) {
  show(test, shown);
  return bound_.blob(std::move(bytes));
}

std::string bindings::call(sql::function which, std::span<const std::string> columns,
                           const json::value& shown, sqlite::parameters::action action) {
  show(shown);
  return bound_.call(which, columns, std::move(action));
}

void bindings::show(const json::value& shown) {
  if (explaining()) shown_.push_back(shown);
}

void bindings::show(const condition& test, const json::value& shown) {
  if (!is_made_up(test)) return show(shown);
  show(json::object{{"computedAt", test.test.right.front()->doc_path}});
}

std::optional<std::string> bindings::attempt(function_ref<std::optional<std::string>()> write) {
  const auto count = bound_.size();
  if (auto written = write()) return written;
  bound_.keep(count);
  if (explaining()) shown_.resize(count);
  return std::nullopt;
}

}  // namespace millrace::planner
