#include "app/input/csv_header.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <set>
#include <span>

#include <fmt/format.h>
#include <utf8proc.h>

#include "app/input/numeral.hpp"
#include "config/files.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

// Every document repeats the names, so a long one would multiply the file's size in memory.
constexpr std::size_t max_heading_bytes = 1024;

std::string_view trimmed(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of(' '), name.size()));
  return name.substr(0, name.find_last_not_of(' ') + 1);
}

std::string folded(const std::string& name) {
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> text{
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(name.c_str())), std::free};
  return text ? std::string{trimmed(reinterpret_cast<const char*>(text.get()))} : name;
}

std::string run_together(std::string words) {
  std::erase_if(words, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return words;
}

// The member that is called `name`: exactly, in another letter case, or as "Placed At" spells
// `placedAt`.
std::optional<std::string> declared_member(const shape& parent, std::string_view name) {
  auto members = parent.member_names();
  if (std::ranges::count(members, name) > 0) return std::string{name};
  const auto wanted = folded(std::string{name});
  std::erase_if(members, [&](const auto& member) {
    return wanted.find(' ') == std::string::npos
               ? folded(member) != wanted
               : run_together(folded(member)) != run_together(wanted);
  });
  if (members.size() > 1)
    throw error{errc::bad_input, fmt::format(R"(the column "{}" could be "{}" or "{}"; rename it)",
                                             name, members[0], members[1])};
  return members.empty() ? std::nullopt : std::optional{members.front()};
}

void set_member(json::object& document, std::span<const std::string> path, json::value value) {
  auto* parent = &document;
  for (const auto& name : path.first(path.size() - 1))
    parent = &parent->emplace(name, json::object_kind).first->value().get_object();
  parent->emplace(path.back(), std::move(value));
}

struct member_place {
  std::vector<std::string> path;
  shape member;
  bool declared = false;
  bool required = false;
};

// A dot leads into a member only where the schema declares that member as an object.
member_place find_member(std::string_view name, const shape& document) {
  member_place found;
  auto parent = document;
  auto member = declared_member(parent, name);
  for (auto dot = name.find('.'); !member && dot < name.size() - 1; dot = name.find('.')) {
    const auto outer = declared_member(parent, name.substr(0, dot));
    if (!outer) break;
    auto inner = parent.member(*outer);
    if (!inner.types().object && inner.member_names().empty()) break;
    found.path.push_back(*outer);
    parent = std::move(inner);
    name.remove_prefix(dot + 1);
    member = declared_member(parent, name);
  }
  found.declared = member || !found.path.empty();
  found.required = member && found.path.empty() && parent.requires_member(*member);
  found.path.push_back(member.value_or(std::string{name}));
  found.member = parent.member(found.path.back());
  return found;
}

// A blank heading becomes "column3", and a second "price" becomes "price_2".
std::vector<std::string> distinct_names(const csv_row& headings) {
  std::set<std::string, std::less<>> taken;
  for (const auto& heading : headings) taken.emplace(trimmed(heading.text));
  std::map<std::string, int> uses;
  std::vector<std::string> names;
  for (const auto& heading : headings) {
    const std::string given{trimmed(heading.text)};
    const auto stem = given.empty() ? fmt::format("column{}", names.size() + 1) : given;
    auto name = stem;
    if (auto& use = uses[given]; given.empty() || ++use > 1)
      for (int suffix = given.empty() ? 2 : use; !taken.insert(name).second; ++suffix)
        name = fmt::format("{}_{}", stem, suffix);
    names.push_back(std::move(name));
  }
  return names;
}

std::optional<json::value> value_of(const csv_cell& cell, csv_header::column& under,
                                    std::uint64_t line) {
  under.any_text |= !cell.text.empty();
  if (!cell.text.empty())
    if (auto value = under.cells.read(cell.text, line)) return value;
  const auto& types = under.cells.types();
  if (under.required && types.null) return json::value(nullptr);
  if (under.required && types.string && cell.text.empty() && !cell.bare_empty)
    return json::value("");
  return std::nullopt;
}

bool is_in_doubt(const csv_header::column& each) {
  return each.cells.doubt().has_value();
}

error in_column(const error& failure, const csv_header::column& under) {
  return located(failure, fmt::format("column \"{}\"", under.cells.name()));
}

}  // namespace

bool names_member(std::string_view name, const shape& document) {
  return !name.empty() && name.size() <= max_heading_bytes && find_member(name, document).declared;
}

csv_header::csv_header(const csv_row& headings, const shape& document, char delimiter,
                       const csv_options& options, digit_check& digits)
    : delimiter_{delimiter} {
  for (const auto& heading : headings)
    if (heading.text.size() > max_heading_bytes)
      throw error{errc::limit_exceeded,
                  fmt::format("a column's name may take at most {} bytes", max_heading_bytes)};
  for (auto& name : distinct_names(headings)) {
    auto found = find_member(name, document);
    columns_.push_back({std::string{trimmed(headings[width()].text)},
                        {std::move(name), found.member, delimiter, options, digits},
                        std::move(found.path),
                        found.declared,
                        found.required});
  }
  refuse_overlap();
}

void csv_header::refuse_overlap() const {
  std::vector<const column*> named;
  named.reserve(width());
  for (const auto& each : columns_) named.push_back(&each);
  std::ranges::stable_sort(named, {}, &column::path);
  const auto clash = std::ranges::adjacent_find(named, [](const column* a, const column* b) {
    return std::ranges::mismatch(a->path, b->path).in1 == a->path.end();
  });
  if (clash != named.end())
    throw error{errc::bad_input,
                fmt::format(R"(the columns "{}" and "{}" fill the same member; rename one)",
                            clash[0]->cells.name(), clash[1]->cells.name())};
}

bool csv_header::names_a_member() const {
  return std::ranges::any_of(columns_, &column::declared);
}

bool csv_header::is_repeated_by(const csv_row& row) const {
  const auto name_in = [](const csv_cell& cell) {
    const std::string_view text = cell.text;
    return trimmed(text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
  };
  return width() > 1 && std::ranges::equal(row, columns_, {}, name_in, &column::heading);
}

// Blank headings before the first name do not count: pandas and R write them for index columns.
bool csv_header::is_title_of(const csv_row& row) const {
  std::size_t named = 0;
  std::size_t unnamed = 0;
  for (std::size_t i = 0; i < width(); ++i) {
    if (!columns_[i].heading.empty())
      ++named;
    else if (named > 0 && !row[i].text.empty())
      ++unnamed;
  }
  return unnamed >= named && !names_a_member();
}

// A year is no sign of a row, since titles such as `Sales report,2024` have them too.
bool csv_header::could_read(const csv_row& row) const {
  if (row.size() != width()) return false;
  bool any_typed = false;
  for (std::size_t i = 0; i < width(); ++i) {
    auto cells = columns_[i].cells;
    if (cells.holds_text() || row[i].text.empty()) continue;
    try {
      const auto value = cells.read(row[i].text, 0);
      any_typed |= value && !value->is_string() && !is_year(row[i].text);
    } catch (const error&) {
      return false;
    }
  }
  return any_typed;
}

json::value csv_header::document(const csv_row& row, std::uint64_t line) {
  json::object document(width());
  for (std::size_t i = 0; i < width(); ++i) {
    auto& under = columns_[i];
    try {
      if (auto value = value_of(row[i], under, line))
        set_member(document, under.path, *std::move(value));
    } catch (const error& failure) {
      throw in_column(failure, under);
    }
  }
  return document;
}

std::optional<std::uint64_t> csv_header::line_in_doubt() const {
  const auto found = std::ranges::find_if(columns_, is_in_doubt);
  return found == columns_.end() ? std::nullopt : std::optional{found->cells.doubt()->line};
}

void csv_header::settle_next() {
  std::set<char> marks;
  for (const auto& each : columns_)
    if (const auto mark = each.cells.decimal_mark()) marks.insert(*mark);
  auto& next = *std::ranges::find_if(columns_, is_in_doubt);
  try {
    next.cells.settle(marks.size() == 1 ? std::optional{*marks.begin()} : std::nullopt);
  } catch (const error& failure) {
    throw in_column(failure, next);
  }
}

void csv_header::add_notes(std::vector<std::string>& notes) const {
  for (std::size_t i = 0; i < width(); ++i) {
    const auto& each = columns_[i];
    if (each.any_text && each.heading != each.cells.name())
      notes.push_back(fmt::format("column {} has no name of its own, so it is called \"{}\"", i + 1,
                                  each.cells.name()));
    each.cells.add_notes(notes);
  }
}

}  // namespace millrace::app
