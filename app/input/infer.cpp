#include "app/input/infer.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <re2/re2.h>

#include "config/files.hpp"
#include "engine/json/writer.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

// Past these, members are data rather than names, and are left undeclared.
constexpr std::size_t max_members = 1000;
constexpr std::size_t max_name_bytes = std::size_t{1} << 20;
constexpr std::size_t max_depth = 16;

json::object schema_with(value_types types) {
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
  return schema;
}

// Every JSON value seen at one place in the documents.
class sightings {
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
    if (depth == max_depth) return;
    if (value.is_object())
      for (const auto& [name, member] : value.get_object())
        if (auto* seen = member_named(name, room)) seen->add(member, room, depth + 1);
    if (!value.is_array()) return;
    if (!elements_) elements_ = std::make_unique<sightings>();
    for (const auto& element : value.get_array()) elements_->add(element, room, depth + 1);
  }

  json::object schema() const {
    auto written = schema_with(types_);
    if (!order_.empty()) {
      auto& properties = written["properties"].emplace_object();
      for (const auto name : order_) properties[name] = members_.find(name)->second->schema();
    }
    if (elements_) written["items"] = elements_->schema();
    return written;
  }

private:
  sightings* member_named(std::string_view name, std::size_t& room) {
    constexpr std::size_t bytes_per_member = 64;
    if (const auto found = members_.find(name); found != members_.end()) return found->second.get();
    is_map_ = is_map_ || members_.size() == max_members || name.size() + bytes_per_member > room;
    if (is_map_) {
      order_.clear();
      members_.clear();
      return nullptr;
    }
    room -= name.size() + bytes_per_member;
    const auto added = members_.emplace(name, std::make_unique<sightings>()).first;
    order_.push_back(added->first);
    return added->second.get();
  }

  value_types types_;
  std::map<std::string, std::unique_ptr<sightings>, std::less<>> members_;
  std::vector<std::string_view> order_;
  std::unique_ptr<sightings> elements_;
  bool is_map_ = false;
};

// No plus and no leading zero, as a phone number or a code has. 12E3 is a code too.
bool is_plain_number(std::string_view text, char mark) {
  constexpr std::string_view form =
      R"(-?(?:(?:0|[1-9]\d*)(?:[eE][-+]\d+)?|(?:0|[1-9]\d*)?[{}]\d+(?:[eE][-+]?\d+)?))";
  static const RE2 with_point{fmt::format(form, '.')};
  static const RE2 with_comma{fmt::format(form, ',')};
  return RE2::FullMatch(text, mark == '.' ? with_point : with_comma);
}

// Digits that are a label, even in a file where none starts with a zero.
bool names_a_code(const std::string& name) {
  static const RE2 word_start{"([a-z])([A-Z])"};
  static const RE2 code{
      R"((?i)(?:^|[^a-z])(?:zip|postal|post.?code|plz|(?:tele)?phone|fax)(?:.?(?:code|number|no|\d))?$)"};
  auto words = name;
  RE2::GlobalReplace(&words, word_start, R"(\1 \2)");
  return RE2::PartialMatch(words, code);
}

// The cells of one CSV column. It is text unless every one of them reads as something else.
class column {
public:
  column(std::string name, const number_style& style) : name_{std::move(name)}, style_{style} {}

  const std::string& name() const { return name_; }

  void add(std::string_view text, const place& at, std::string_view file) {
    ++cells_;
    if (is_plain_number(text, style_.decimal_mark.value_or('.')) && add_number(text, at, file))
      return;
    const auto word = text.size() <= 5 ? ascii_lower(text) : "";
    if (word == "true" || word == "false") {
      ++booleans_;
    } else if (word == "null") {
      ++nulls_;
    } else if (!style_.decimal_mark && text.find(',') < text.size() && is_plain_number(text, ',')) {
      ++commas_;
      // 1,250 may be a thousand and more, and then the comma is no decimal mark.
      if (text.size() - text.find(',') != 4) decimal_comma_ = text;
    } else if (obstacle_.empty()) {
      if (cells_ == 1) first_text_ = at.line;
      obstacle_ = fmt::format(
          "{} on line {}; if that means no value, import it under a new name with --missing",
          excerpt(json::value(text)), at.line);
    }
  }

  json::object schema(std::vector<std::string>& notes, bool may_be_title) const {
    const auto values = cells_ - nulls_;
    const bool null = nulls_ > 0;
    if (values == 0 || names_a_code(name_)) return schema_with({.string = true});
    if (booleans_ == values) return schema_with({.null = null, .boolean = true});
    if (numbers_ == values && doubt_) throw error{*doubt_};
    if (numbers_ == values)
      return schema_with({.null = null, .integer = true, .number = has_fraction_});
    if (numbers_ + commas_ == values && !decimal_comma_.empty())
      throw error{errc::bad_input,
                  fmt::format("the column \"{}\" has cells like {}; pass --decimal , to read them "
                              "as numbers, or --decimal . to keep them as text",
                              name_, decimal_comma_.substr(0, 32))};
    // `name,total` under `Sales,2024`: a title, and then the real header.
    const bool under_title = may_be_title && first_text_ && numbers_ > 0 && numbers_ + 1 == values;
    if (under_title && is_plain_number(name_, '.'))
      throw error{errc::bad_input,
                  fmt::format("the column \"{}\" is numbers, but for line {}, which looks like the "
                              "header; pass --header-line with the header's line",
                              name_, *first_text_)};
    if (under_title)
      notes.push_back(
          fmt::format("the column \"{}\" is text, because of {}, or with --header-line {} if that "
                      "is the header",
                      name_, obstacle_, *first_text_));
    else if (2 * (numbers_ + commas_) > values)
      notes.push_back(
          fmt::format("the column \"{}\" is text, because of {}", name_,
                      obstacle_.empty() ? "cells that are no plain numbers" : obstacle_));
    return schema_with({.string = true});
  }

private:
  bool add_number(std::string_view text, const place& at, std::string_view file) {
    try {
      read_cell(text, {.number = true}, style_);
    } catch (const error& failure) {
      if (failure.code() != errc::bad_input) return false;  // It has too many digits to keep.
      if (!doubt_) doubt_ = located(failure, fmt::format("{}: column \"{}\"", at.in(file), name_));
    }
    has_fraction_ |= text.find_first_of(".,eE") != std::string_view::npos;
    ++numbers_;
    return true;
  }

  std::string name_;
  number_style style_;
  std::uint64_t cells_ = 0;
  std::uint64_t numbers_ = 0;
  std::uint64_t commas_ = 0;
  std::uint64_t booleans_ = 0;
  std::uint64_t nulls_ = 0;
  bool has_fraction_ = false;
  std::string decimal_comma_;
  std::optional<std::uint64_t> first_text_;  // The line of the first cell, if that is text.
  std::string obstacle_;                     // The first cell that can only be text.
  std::optional<error> doubt_;               // A cell that could spell two numbers.
};

void check_header(const std::vector<std::string>& names, const csv_options& options) {
  if (names.size() > max_members)
    throw error{
        errc::limit_exceeded,
        fmt::format("--create takes at most {} columns; write the model by hand", max_members)};
  const auto is_number = [](const std::string& name) { return is_plain_number(name, '.'); };
  const auto is_measure = [&](const std::string& name) {
    return is_number(name) && name.find_first_of(".-") != std::string::npos;
  };
  // Years and the like do name columns, but not every one.
  if (!options.header_line &&
      (std::ranges::all_of(names, is_number) || std::ranges::any_of(names, is_measure)))
    throw error{errc::bad_input,
                "this row holds numbers, so it seems to be no header; add one above it, or pass "
                "--header-line with the header's line"};
}

class survey {
public:
  explicit survey(const std::string& file) : file_{file} {}

  void take_header(const std::vector<std::string>& names, const number_style& style) {
    for (const auto& name : names) columns_.emplace_back(name, style);
  }

  void take(const record& next) {
    try {
      to_document_json(next.document);
    } catch (const error& failure) {
      throw located(failure, next.start.in(file_));
    }
    any_ = true;
    if (columns_.empty()) return documents_.add(next.document, room_);
    for (auto& each : columns_)
      if (const auto* cell = next.document.get_object().if_contains(each.name()))
        each.add(cell->get_string(), next.start, file_);
  }

  inference finish(bool header_is_guessed) const {
    if (!any_)
      throw error{errc::bad_input, file_ + " holds no documents to infer a collection from"};
    if (columns_.empty()) return {documents_.schema()};
    inference found{schema_with({.object = true})};
    auto& properties = found.schema.get_object()["properties"].emplace_object();
    for (const auto& each : columns_)
      properties[each.name()] = each.schema(found.notes, header_is_guessed);
    return found;
  }

private:
  const std::string& file_;
  std::vector<column> columns_;
  sightings documents_;
  std::size_t room_ = max_name_bytes;
  bool any_ = false;
};

}  // namespace

inference infer_schema(text_input& input, read_options options) {
  survey seen{input.name()};
  options.csv.on_header = [&](const auto& names, const number_style& style) {
    check_header(names, options.csv);
    seen.take_header(names, style);
  };
  const json::value untyped = json::object{};
  read_records(input, untyped, options, [&](const std::vector<record>& records) {
    for (const auto& next : records) seen.take(next);
  });
  return seen.finish(!options.csv.header_line);
}

}  // namespace millrace::app
