#include "app/input/infer.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "app/input/infer_column.hpp"
#include "app/input/keyed.hpp"
#include "config/files.hpp"
#include "engine/json/writer.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

// Past these, members are data rather than names, and are left undeclared.
constexpr std::size_t max_members = 1000;
constexpr std::size_t max_name_bytes = std::size_t{1} << 20;
constexpr std::size_t max_depth = 16;

json::object schema_with(value_types types, std::string_view format = {}) {
  json::array names;
  for (const auto& [has, name] : {std::pair{types.object, "object"},
                                  {types.array, "array"},
                                  {types.string, "string"},
                                  {types.number, "number"},
                                  {types.integer && !types.number, "integer"},
                                  {types.boolean, "boolean"},
                                  {types.null, "null"}})
    if (has) names.emplace_back(name);
  json::object schema;
  // Nulls alone say nothing of the values to come.
  if (names.size() > (types.null ? 1U : 0U))
    schema["type"] = names.size() == 1 ? names.front() : json::value(names);
  // SQL reads every value of a member with a format as a time, so it must hold nothing else.
  if (!format.empty() && types == value_types{.null = types.null, .string = true})
    schema["format"] = format;
  return schema;
}

// Every JSON value seen at one place in the documents.
class value_survey {
public:
  /// `room` is the bytes of names that may still be declared.
  void add(const json::value& value, std::size_t& room, std::size_t depth = 0) {
    types_.null |= value.is_null();
    types_.boolean |= value.is_bool();
    types_.integer |= value.is_number();
    types_.number |= value.is_double();
    types_.string |= value.is_string();
    types_.array |= value.is_array();
    types_.object |= value.is_object();
    if (value.is_string()) times_.add_string(value.get_string());
    if (depth == max_depth) return;
    if (value.is_object())
      for (const auto& [name, member] : value.get_object())
        if (auto* seen = member_named(name, room)) seen->add(member, room, depth + 1);
    if (!value.is_array()) return;
    if (!elements_) elements_ = std::make_unique<value_survey>();
    for (const auto& element : value.get_array()) elements_->add(element, room, depth + 1);
  }

  json::object schema() const {
    auto written = schema_with(types_, times_.format());
    if (!order_.empty()) {
      auto& properties = written["properties"].emplace_object();
      for (const auto name : order_) properties[name] = members_.find(name)->second->schema();
    }
    if (elements_) written["items"] = elements_->schema();
    return written;
  }

  void explain(std::vector<std::string>& notes) const {
    for (const auto name : order_) members_.find(name)->second->times_.explain(name, notes);
  }

private:
  value_survey* member_named(std::string_view name, std::size_t& room) {
    constexpr std::size_t bytes_per_member = 64;
    if (const auto found = members_.find(name); found != members_.end()) return found->second.get();
    is_map_ = is_map_ || members_.size() == max_members || name.size() + bytes_per_member > room;
    if (is_map_) {
      order_.clear();
      members_.clear();
      return nullptr;
    }
    room -= name.size() + bytes_per_member;
    const auto added = members_.emplace(name, std::make_unique<value_survey>()).first;
    order_.push_back(added->first);
    return added->second.get();
  }

  value_types types_;
  time_survey times_;
  std::map<std::string, std::unique_ptr<value_survey>, std::less<>> members_;
  std::vector<std::string_view> order_;
  std::unique_ptr<value_survey> elements_;
  bool is_map_ = false;
};

// A heading that looks like data, if there is one. Years can be headings, but only if there are
// several, and the cells below are not years too.
std::optional<std::string> data_in_header(const std::vector<column_survey>& columns) {
  const bool is_series = std::ranges::count_if(columns, is_year, &column_survey::name) > 1;
  // Text above a column of numbers shows that this is a header. So a heading that resembles its
  // cells counts as data only if every column is text.
  const bool all_text = std::ranges::none_of(columns, &column_survey::is_typed);
  for (const auto& column : columns) {
    const auto& name = column.name();
    const bool is_value = read_numeral(name, '.') || read_numeral(name, ',') ||
                          ascii_lower(name) == "true" || ascii_lower(name) == "false";
    if (is_value ? !is_series || !is_year(name) || column.holds_years()
                 : all_text && column.name_resembles_cells())
      return name;
  }
  return std::nullopt;
}

// A row that stands above several columns of numbers, and has words but no number in them.
std::optional<std::uint64_t> line_of_labels(const std::vector<column_survey>& columns) {
  const auto worded = std::ranges::find_if(
      columns, [](const column_survey& column) { return column.line_above_numbers().has_value(); });
  if (worded == columns.end()) return std::nullopt;
  const auto line = worded->first_line();
  std::size_t below = 0;
  for (const auto& column : columns) {
    if (column.is_typed() && column.first_line() <= line) return std::nullopt;
    if (column.is_typed() || column.line_above_numbers() == line) ++below;
  }
  return below > 1 ? std::optional{line} : std::nullopt;
}

// What the rows of a CSV file say of its columns, and of its header.
class table_survey {
public:
  table_survey(const csv_header& header, std::uint64_t header_line, const read_options& options)
      : header_line_{header_line}, options_{options.csv} {
    if (header.width() > max_members)
      throw error{
          errc::limit_exceeded,
          fmt::format("--create takes at most {} columns; write the model by hand", max_members)};
    for (const auto& each : header.columns()) {
      columns_.emplace_back(each.cells.name(), header.delimiter(), options_, options.round);
      is_unnamed_.push_back(each.heading.empty());
    }
    for (const auto& name : options_.text)
      if (std::ranges::count(columns_, name, &column_survey::name) == 0)
        throw error{errc::bad_input, fmt::format("--text names \"{}\", which is no column", name)};
  }

  void add(const record& row) {
    for (auto& each : columns_)
      if (const auto* cell = row.document.get_object().if_contains(each.name()))
        each.add(cell->get_string(), row.start.line);
  }

  inference finish(std::string_view file) const {
    inference found{schema_with({.object = true})};
    if (!options_.header_line && options_.columns.empty()) check_header(file, found.notes);
    auto& properties = found.schema.get_object()["properties"].emplace_object();
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      const auto& column = columns_[i];
      if (is_unnamed_[i] && column.is_empty()) continue;
      const auto types = column.types(found.notes);
      if (column.name() == key_member)
        found.has_text_keys = !types.integer;
      else
        properties[column.name()] = schema_with(types, column.format());
    }
    return found;
  }

  bool has_two_readings() const {
    return std::ranges::any_of(columns_, &column_survey::has_two_readings);
  }

private:
  void check_header(std::string_view file, std::vector<std::string>& notes) const {
    if (const auto value = data_in_header(columns_))
      throw error{errc::bad_input,
                  fmt::format("{}: this row seems to be no header, since it holds {}; if the file "
                              "has none, name its columns with --columns A,B, or else pass "
                              "--header-line with the header's line",
                              place{header_line_}.in(file), excerpt(json::value(*value)))};
    if (const auto line = line_of_labels(columns_))
      throw error{
          errc::bad_input,
          fmt::format("{}: this row has words where all below it have numbers; pass "
                      "--header-line {} if it is the header, or remove it if it gives units",
                      place{*line}.in(file), *line)};
    // Any row of words could be data, even above numbers, as `Knots,unknown` is.
    notes.push_back(
        fmt::format("line {} was taken as the header; if it is data, import the file under a new "
                    "name with --columns A,B",
                    header_line_));
  }

  std::uint64_t header_line_;
  const csv_options& options_;
  std::vector<column_survey> columns_;
  std::vector<bool> is_unnamed_;
};

// What the documents of a JSON file say of their members and keys.
class document_survey {
public:
  void add(json::value item) {
    if (const auto key = take_key(item, {})) has_text_keys_ |= key->is_string();
    // `_key` is left undeclared, or the import would read other items' keys as that member.
    if (auto* members = item.if_object()) members->stable_erase(key_member);
    documents_.add(item, room_);
  }

  inference finish() const {
    inference found{documents_.schema(), has_text_keys_};
    documents_.explain(found.notes);
    return found;
  }

private:
  value_survey documents_;
  std::size_t room_ = max_name_bytes;
  bool has_text_keys_ = false;
};

void require_storable(const record& next, std::string_view file) {
  try {
    to_document_json(next.document);
  } catch (const error& failure) {
    throw located(failure, next.start.in(file));
  }
}

}  // namespace

inference infer_schema(text_input& input, const read_options& options) {
  std::optional<table_survey> table;
  document_survey documents;
  bool any = false;
  auto surveying = options;
  surveying.on_header = [&](const csv_header& header, std::uint64_t line) {
    table.emplace(header, line, options);
  };
  const auto survey = [&](std::vector<record> records) {
    for (auto& next : records) {
      require_storable(next, input.name());
      if (table)
        table->add(next);
      else
        documents.add(std::move(next.document));
      any = true;
    }
  };
  const json::value untyped = json::object{};
  input.preview([&] { read_records(input, untyped, surveying, survey); });
  if (!any)
    throw error{errc::bad_input, input.name() + " holds no documents to infer a collection from"};
  if (!table) return documents.finish();

  auto found = table->finish(input.name());
  // Only reading the numbers shows whether the file settles their decimal mark.
  if (table->has_two_readings())
    input.preview([&] { read_records(input, found.schema, options, [](const auto&) {}); });
  return found;
}

}  // namespace millrace::app
