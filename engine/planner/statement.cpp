// A test appears in a statement twice. On an index's column it *narrows*: it may let through rows
// that do not match, since columns convert and round. On `millrace_key` it *decides*: that is the
// value's sort key, whose order and equality are exactly the language's.
#include "engine/planner/statement.hpp"

#include <cmath>

#include <boost/algorithm/hex.hpp>
#include <fmt/format.h>
#include <sqlite3.h>

#include "engine/collection/keys.hpp"
#include "engine/json/number.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"
#include "engine/planner/joins.hpp"
#include "engine/planner/shapes.hpp"
#include "engine/text.hpp"

namespace millrace::planner {
namespace {

using namespace query;

// No sort key is a prefix of another, so a byte after one places a bound just below or above it.
enum class edge : char { below = 0, at = 1, above = 2 };

std::string key_of(const json::value* value, edge side = edge::at) {
  std::string key;
  append_sort_key(key, value);
  return key += static_cast<char>(side);
}

std::string key_of(const json::value& value, edge side = edge::at) {
  return key_of(&value, side);
}

const std::string past_every_key = "\xFF";

void apply_sql_rules(std::optional<json::value>& value) {
  if (value && value->is_bool()) *value = value->get_bool() ? 1 : 0;
  if (value && value->is_null()) value.reset();
}

void give_blob(sqlite3_context* call, std::string_view bytes) {
  sqlite3_result_blob64(call, bytes.data(), bytes.size(), SQLITE_TRANSIENT);
}

bool is_upward(relation holds) {
  return holds == relation::greater || holds == relation::at_least;
}

bool is_strict(relation holds) {
  return holds == relation::greater || holds == relation::less;
}

// Whether the column holds this number as it is. SQLite rounds others, and not always to nearest.
bool is_exact(const json::value& number, const index_column& column) {
  return to_int64(number) &&
         (column.type != column_type::real || std::abs(exact_value(number)) <= 0x1p53L);
}

double widened(const json::value& number, bool upward) {
  const auto value = static_cast<double>(exact_value(number));
  const double margin = std::isfinite(value) ? std::abs(value) * 1e-14 + 1e-300 : 0;
  return upward ? value + margin : value - margin;
}

bool is_nan(const json::value& value) {
  return value.is_double() && std::isnan(value.get_double());
}

}  // namespace

// Texts of different precision order differently from their instants only within one second.
std::optional<std::pair<std::int64_t, std::int64_t>> instants_around(const column_model& column,
                                                                     relation holds,
                                                                     const json::value& text) {
  constexpr std::int64_t second = 1000;
  const bool downward = holds == relation::less || holds == relation::at_most;
  const auto instant = epoch_in(column, text);
  if (!instant || (holds != relation::equal && !downward && !is_upward(holds))) return std::nullopt;
  return std::pair{downward ? INT64_MIN : *instant - second,
                   is_upward(holds) ? INT64_MAX : *instant + second};
}

std::string spell(const member_path& path) {
  std::string text = "$";
  for (const auto& step : path) {
    const auto* name = std::get_if<std::string>(&step);
    text += name == nullptr        ? fmt::format("[{}]", std::get<std::int64_t>(step))
            : is_identifier(*name) ? "." + *name
                                   : "[" + to_json(json::value(valid_utf8(*name))) + "]";
  }
  return text;
}

const sequence* select_statement::values_of(const condition& test) {
  const auto [entry, is_new] = values_.try_emplace(&test);
  auto& values = entry->second;
  if (is_new && is_made_up(test)) {
    const bool is_text = test.column && test.column->type == column_type::text;
    values.emplace(run_.memory()).push_back(is_text ? run_.own_text("a") : item::integer(0));
  } else if (is_new) {
    try {
      values = operand_values(test.test, run_);
    } catch (const error& failure) {
      if (test.decides || !is_data_error(failure)) throw;
    }
  }
  return values ? &*values : nullptr;
}

bool select_statement::is_made_up(const condition& test) const {
  return context_.explaining && std::ranges::any_of(test.test.right, [&](const expr& operand) {
           return std::ranges::any_of(free_slots(*operand),
                                      [&](slot_id slot) {
                                        const auto* held = std::get_if<item>(&run_.get(slot));
                                        return held == nullptr || !*held;
                                      }) ||
                  unpushable(*operand, false) != nullptr;
         });
}

void select_statement::write(const std::vector<std::int64_t>* rowids,
                             const std::function<void()>& each_row) {
  text_ = "SELECT ";
  write_columns(each_row);
  text_ += " FROM " + sql::quote_name(plan_.from->name());
  if (!plan_.ends.empty()) return write_ends();
  // Groups come in order of first appearance, so their rows must come by rowid.
  if (plan_.yields == scan_plan::output::aggregates) text_ += " NOT INDEXED";
  write_where(rowids);
  if (plan_.yields == scan_plan::output::count || plan_.yields == scan_plan::output::aggregates)
    return;
  write_order(plan_.order);
  text_ += "rowid";
  write_window();
}

void select_statement::write_ends() {
  text_ += " WHERE rowid IN (";
  for (const auto& end : plan_.ends) {
    text_ += &end == plan_.ends.data() ? "(" : ", (";
    text_ += "SELECT rowid FROM " + sql::quote_name(plan_.from->name());
    text_ += write_where(nullptr) ? " AND " : " WHERE ";
    // A REAL column gives only part of the order, and SQLite then needs a range to choose its
    // index.
    text_ +=
        end.column->sql + (end.column->type == column_type::real ? " >= -9e999" : " IS NOT NULL");
    write_order({&end, 1});
    text_ += end.spec.descending ? "rowid DESC LIMIT 1)" : "rowid LIMIT 1)";
  }
  text_ += ")";
}

void select_statement::write_columns(const std::function<void()>& each_row) {
  const auto& columns = plan_.documents.columns;
  if (plan_.yields == scan_plan::output::aggregates)
    write_call("millrace_aggregate", plan_.aggregated.columns, "aggregates",
               [this, &each_row](sqlite3_context*, column_values row) {
                 load(plan_.aggregated, row);
                 each_row();
               });
  else if (plan_.yields == scan_plan::output::count)
    text_ += "count(*)";
  else
    text_ += columns.empty() ? "rowid" : fmt::to_string(fmt::join(columns, ", "));
}

// Returns whether there was anything to write.
bool select_statement::write_where(const std::vector<std::int64_t>* rowids) {
  text_ += " WHERE ";
  if (rowids != nullptr && rowids->size() == 1) {
    text_ += "rowid = ";
    bind(json::value(rowids->front()), "from the hash");
  } else if (rowids != nullptr) {
    text_ += "rowid IN (SELECT value FROM json_each(";
    bind(json::value(fmt::format("[{}]", fmt::join(*rowids, ","))), "from the hash");
    text_ += "))";
  }
  bool any = rowids != nullptr || narrow_all();
  const bool filters = std::ranges::any_of(plan_.conditions, &condition::decides);
  if ((filters || plan_.callback) && any) text_ += " AND ";
  // SQLite may reorder an AND, and the callback must never see a row that a predicate hides.
  if (filters && plan_.callback) text_ += "CASE WHEN ";
  bool first = true;
  for (const auto& test : plan_.conditions) {
    if (!test.decides) continue;
    if (!std::exchange(first, false)) text_ += " AND ";
    decide(test);
  }
  if (plan_.callback) {
    if (filters) text_ += " THEN ";
    write_call("millrace_test", plan_.tested.columns, json::value(plan_.callback->doc_path),
               [this](sqlite3_context* call, column_values row) {
                 load(plan_.tested, row);
                 sqlite3_result_int(call, truth(*plan_.callback, run_) ? 1 : 0);
               });
    if (filters) text_ += " END";
  }
  if (any || filters || plan_.callback) return true;
  text_.resize(text_.rfind(" WHERE "));
  return false;
}

bool select_statement::narrow_all() {
  const auto& tests = plan_.conditions;
  const auto is_probe = [](const condition& test) { return test.joins() && test.uses_index(); };
  const auto is_point = [&](const condition& test) {
    if (test.shape != condition::form::test || test.test.holds != relation::equal ||
        !test.uses_index())
      return false;
    const auto* values = values_of(test);
    return values != nullptr && values->size() == 1 &&
           (!(*values->begin())->is_number() || is_exact(**values->begin(), *test.column));
  };
  if (std::ranges::none_of(tests, &condition::uses_index)) return false;
  // Asked for a range in rowid order, SQLite would scan the table rather than sort.
  const bool by_rowids =
      plan_.ends.empty() && (plan_.yields == scan_plan::output::aggregates ||
                             (plan_.order.empty() && std::ranges::none_of(tests, is_point)));
  // With no statistics, SQLite might prefer a constant's index to the join's.
  const bool probes = std::ranges::any_of(tests, is_probe);
  return attempt([&] {
    if (by_rowids)
      text_ += "rowid IN (SELECT rowid FROM " + sql::quote_name(plan_.from->name()) + " WHERE ";
    bool any = false;
    bool indexed = false;
    for (const auto& test : tests) {
      if (probes && test.uses_index() && !test.varies) continue;
      if (!attempt([&] { return text_ += any ? " AND " : "", narrow(test); })) continue;
      any = true;
      indexed = indexed || test.uses_index();
    }
    if (by_rowids) text_ += ")";
    return indexed;
  });
}

// Returns false if it cannot, and may then have written anything.
bool select_statement::narrow(const condition& test) {
  if (test.shape == condition::form::negation) return false;
  if (test.shape != condition::form::test) {
    const bool all = test.shape == condition::form::all;
    std::size_t written = 0;
    text_ += "(";
    for (const auto& part : test.parts) {
      const auto* connective = written == 0 ? "" : all ? " AND " : " OR ";
      if (attempt([&] { return text_ += connective, narrow(part); })) ++written;
    }
    text_ += ")";
    return all ? written > 0 : written == test.parts.size();
  }
  const auto holds = test.test.holds;
  if (!test.column || holds == relation::exists || holds == relation::not_equal) return false;
  const auto* values = values_of(test);
  if (values == nullptr) return false;
  if (test.column->epoch != nullptr)
    return values->size() == 1 && narrow_to_instant(test, **values->begin());
  if (holds == relation::equal) return narrow_to_values(test, *values);
  return values->size() == 1 && narrow_to_range(test, **values->begin());
}

bool select_statement::narrow_to_values(const condition& test, const sequence& values) {
  const auto& column = *test.column;
  json::array exact;
  std::optional<std::pair<double, double>> envelope;
  bool null = false;
  for (const auto& one : values) {
    run_.tick();
    const auto value = one->is_bool() ? json::value(one->get_bool() ? 1 : 0) : *one;
    if (value.is_null()) {
      null = true;
    } else if (value.is_string()) {
      if (column.type == column_type::real && !column.typed) return false;
      if (valid_utf8(value.get_string()) == value.get_string()) exact.push_back(value);
    } else if (value.is_number() && !std::isfinite(exact_value(value))) {
      continue;  // No document holds it.
    } else if (value.is_number() && (column.mixed_keys || is_exact(value, column))) {
      exact.push_back(column.mixed_keys ? number_as_key(value) : value);
    } else if (!value.is_number() || column.type == column_type::text) {
      if (!column.typed) return false;
    } else {
      const std::pair around{widened(value, false), widened(value, true)};
      envelope = {std::min(envelope.value_or(around).first, around.first),
                  std::max(envelope.value_or(around).second, around.second)};
    }
  }
  auto add = [&, first = true](std::string_view operation) mutable {
    text_.append(std::exchange(first, false) ? "(" : " OR ").append(column.sql).append(operation);
  };
  if (exact.size() > 1) {
    add(" IN (SELECT +value FROM json_each(");  // The + lets the column's affinity apply.
    bind_for(test, json::value(to_json(exact)), exact);
    text_ += "))";
  } else if (!exact.empty() || (!envelope && !null)) {
    const auto only = exact.empty() ? json::value() : exact.front();
    add(" = ");
    bind_for(test, only, only);
  }
  if (null) add(" IS NULL");
  if (envelope) {
    add(" BETWEEN ");
    bind_for(test, json::value(envelope->first), envelope->first);
    text_ += " AND ";
    bind_for(test, json::value(envelope->second), envelope->second);
  }
  text_ += ")";
  return true;
}

bool select_statement::narrow_to_range(const condition& test, const json::value& bound) {
  const auto& column = *test.column;
  const auto holds = test.test.holds;
  const bool any = column.type == column_type::any;
  const bool upward = is_upward(holds);
  if (!bound.is_string() && (!bound.is_number() || is_nan(bound))) return false;
  if (!any && bound.is_string() != (column.type == column_type::text)) return false;
  // In SQL's order, values of the other kind match too, and a column may have converted them.
  if (test.test.sql && upward == bound.is_number() && !any && !column.typed) return false;
  if (holds == relation::starts_with) {
    if (!bound.is_string() || bound.get_string().empty()) return false;
    text_ += column.sql + " BETWEEN ";
    bind_for(test, bound, bound);
    text_ += " AND ";
    bind_for(test, json::value(std::string{bound.get_string()} + past_every_key), bound);
    return true;
  }
  const bool exact = bound.is_string() || is_exact(bound, column);
  const bool open =
      is_strict(holds) && exact && (bound.is_string() || column.type == column_type::integer);
  text_ += fmt::format("{} {}{} ", column.sql, upward ? '>' : '<', open ? "" : "=");
  bind_for(test, exact ? bound : json::value(widened(bound, !upward)), bound);
  return true;
}

bool select_statement::narrow_to_instant(const condition& test, const json::value& text) {
  const auto around = instants_around(*test.column->epoch, test.test.holds, text);
  if (!around) return false;
  text_ += test.column->sql + " BETWEEN ";
  bind_for(test, json::value(around->first), around->first);
  text_ += " AND ";
  bind_for(test, json::value(around->second), around->second);
  return true;
}

void select_statement::decide(const condition& test) {
  if (test.shape != condition::form::test) {
    text_ += test.shape == condition::form::negation ? "NOT (" : "(";
    for (const auto& part : test.parts) {
      if (&part != test.parts.data())
        text_ += test.shape == condition::form::all ? " AND " : " OR ";
      decide(part);
    }
    text_ += ")";
    return;
  }
  const auto holds = test.test.holds;
  const auto& values = *values_of(test);
  if (holds != relation::exists && values.size() == 0) {
    text_ += "0";
  } else if (holds == relation::equal) {
    decide_equal(test, values);
  } else if (holds == relation::exists || holds == relation::not_equal) {
    write_key(test);
    text_ += " NOT IN (";
    bind(key_of(nullptr), "missing");
    for (const auto& value : values) text_ += ", ", bind_for(test, key_of(*value), *value);
    text_ += ")";
  } else {
    decide_range(test, **values.begin());
  }
}

void select_statement::decide_equal(const condition& test, const sequence& values) {
  write_key(test);
  if (values.size() == 1) {
    text_ += " = ";
    return bind_for(test, key_of(**values.begin()), **values.begin());
  }
  json::array keys;
  json::array shown;
  for (const auto& value : values) {
    run_.tick_over(*value);
    keys.emplace_back(boost::algorithm::hex(key_of(*value)));
    if (context_.explaining) shown.push_back(*value);
  }
  text_ += " IN (SELECT unhex(value) FROM json_each(";
  bind_for(test, json::value(to_json(keys)), shown);
  text_ += "))";
}

void select_statement::decide_range(const condition& test, const json::value& bound) {
  if (is_nan(bound) || (!test.test.sql && !bound.is_number() && !bound.is_string())) {
    text_ += "0";
    return;
  }
  const bool upward = is_upward(test.test.holds);
  const auto near = key_of(bound, is_strict(test.test.holds) == upward ? edge::above : edge::below);
  const bool from_numbers = test.test.sql || bound.is_number();
  const auto lowest = key_of(from_numbers ? json::value(-HUGE_VAL) : json::value(""), edge::below);
  const auto highest = test.test.sql       ? past_every_key
                       : bound.is_number() ? key_of(json::value(""), edge::below)
                                           : key_of(json::value(json::array_kind), edge::below);
  write_key(test);
  text_ += " BETWEEN ";
  upward ? bind_for(test, near, bound) : bind(lowest, "least");
  text_ += " AND ";
  upward ? bind(highest, "greatest") : bind_for(test, near, bound);
}

void select_statement::write_key(const condition& test) {
  write_call("millrace_key", test.value.columns,
             context_.explaining ? json::value(spell(test.path)) : json::value(),
             [this, &test](sqlite3_context* call, column_values row) {
               auto value = test.value.read(row);
               if (test.test.sql) apply_sql_rules(value);
               if (value) run_.tick_over(*value);
               key_.clear();
               append_sort_key(key_, value ? &*value : nullptr);
               give_blob(call, key_ += static_cast<char>(edge::at));
             });
}

// The caller adds the last term, which is the rowid.
void select_statement::write_order(std::span<const sort_term> terms) {
  text_ += " ORDER BY ";
  for (const auto& term : terms) {
    const auto* direction = term.spec.descending ? " DESC" : "";
    if (term.column) {
      const auto* nulls = !term.spec.empty_greatest ? ""
                          : term.spec.descending    ? " NULLS FIRST"
                                                    : " NULLS LAST";
      text_ += term.column->sql + direction + nulls + ", ";
    }
    // A REAL column ties large integers that differ.
    if (term.column && term.column->type != column_type::real) continue;
    write_sort_key(term);
    text_.append(direction).append(", ");
  }
}

void select_statement::write_sort_key(const sort_term& term) {
  const auto key = [this, &term, saw_strings = std::optional<bool>{}](sqlite3_context* call,
                                                                      column_values row) mutable {
    auto value = term.value.read(row);
    if (term.spec.mode == order_mode::sql) {
      apply_sql_rules(value);
    } else if (value && !term.column) {
      if (!saw_strings) saw_strings = value->is_string();
      if (*saw_strings ? !value->is_string() : !value->is_number()) throw unsortable{};
    }
    if (value) run_.tick_over(*value);
    key_.clear();
    append_sort_key(key_, value ? &*value : nullptr);
    give_blob(call, !value && term.spec.empty_greatest ? past_every_key : key_);
  };
  write_call("millrace_key", term.value.columns,
             context_.explaining ? json::value(spell(term.path)) : json::value(), key);
}

void select_statement::write_window() {
  positions window{0, SIZE_MAX};
  if (const auto* applied = plan_.window ? plan_.window->as<call>() : nullptr) {
    try {
      window = applied->args.size() == 1 ? positions{0, 1}
                                         : selected_positions({*plan_.window, *applied, run_});
    } catch (const error&) {
      if (!context_.explaining) throw;
    }
  }
  if (!plan_.window && !context_.max_rows) return;
  constexpr std::size_t most = INT64_MAX / 2;
  const auto count = std::min(window.end - std::min(window.first, window.end),
                              std::min(context_.max_rows.value_or(most), most) + 1);
  // A bare parameter here would make SQLite prepare the statement again for each run.
  text_ += " LIMIT +";
  bind(json::value(count), count);
  if (window.first == 0) return;
  text_ += " OFFSET +";
  bind(json::value(std::min(window.first, most)), window.first);
}

void select_statement::write_call(std::string_view function,
                                  const std::vector<std::string>& columns, const json::value& shown,
                                  decltype(sqlite::callback::call) action) {
  text_.append(function) += '(';
  bind(&callbacks_.emplace_back(sqlite::callback{std::move(action), &context_.failure}), shown);
  for (const auto& column : columns) text_.append(", ").append(column);
  text_ += ')';
}

void select_statement::load(const row_slots& slots, column_values row) {
  for (const auto& entry : slots.entries) {
    auto value = entry.value.read(row.subspan(entry.first_column, entry.value.columns.size()));
    run_.set(entry.slot, !value               ? item{}
                         : value->is_number() ? item::copy_number(*value)
                                              : run_.own(*std::move(value)));
  }
}

void select_statement::bind(parameter value, const json::value& shown) {
  text_ += '?';
  parameters_.push_back(std::move(value));
  if (context_.explaining) shown_.push_back(shown);
}

void select_statement::bind_for(const condition& test, parameter value, const json::value& shown) {
  bind(std::move(value), shown);
  if (is_made_up(test))
    shown_.back() = json::object{{"computedAt", test.test.right.front()->doc_path}};
}

// Takes back what `write_part` wrote if it returns false.
bool select_statement::attempt(function_ref<bool()> write_part) {
  const auto length = text_.size();
  const auto count = parameters_.size();
  if (write_part()) return true;
  text_.resize(length);
  parameters_.resize(count);
  if (context_.explaining) shown_.resize(count);
  return false;
}

std::vector<std::string> select_statement::narrative(sqlite::connection& db) {
  std::vector<std::string> lines;
  for (auto row = prepare(db, "EXPLAIN QUERY PLAN "); row.step();) lines.emplace_back(row.bytes(3));
  return lines;
}

sqlite::statement select_statement::prepare(sqlite::connection& db, std::string_view prefix) {
  auto prepared = prefix.empty() ? db.query(text_) : db.query(std::string{prefix} + text_);
  for (const auto& one : parameters_) {
    if (const auto* value = std::get_if<json::value>(&one)) prepared.bind(*value);
    if (const auto* bytes = std::get_if<std::string>(&one)) prepared.bind(sqlite::blob{*bytes});
    if (auto* const* function = std::get_if<sqlite::callback*>(&one)) prepared.bind(*function);
  }
  return prepared;
}

}  // namespace millrace::planner
