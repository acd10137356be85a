#include "app/input/csv_header.hpp"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <span>

#include <fmt/format.h>
#include <utf8proc.h>

#include "config/files.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

// Every document repeats the names, so a long one would multiply the file's size in memory.
constexpr std::size_t max_name_bytes = 1024;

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

}  // namespace

csv_header::csv_header(const csv_row& names, const shape& document, number_style numbers)
    : numbers_{numbers} {
  for (const auto& name : names) {
    if (name.text.size() > max_name_bytes)
      throw error{errc::limit_exceeded,
                  fmt::format("a column's name may take at most {} bytes", max_name_bytes)};
    columns_.push_back(find_column(trimmed(name.text), document));
  }
  refuse_overlap();
}

// A dot leads into a member only where the schema declares that member as an object.
csv_header::column csv_header::find_column(std::string_view name, const shape& document) {
  column found{.name = std::string{name}};
  if (name.empty()) return found;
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
  found.types = parent.member(found.path.back()).types();
  return found;
}

void csv_header::refuse_overlap() const {
  std::vector<const column*> named;
  for (const auto& each : columns_)
    if (!each.name.empty()) named.push_back(&each);
  std::ranges::stable_sort(named, {}, &column::path);
  const auto clash = std::ranges::adjacent_find(named, [](const column* a, const column* b) {
    return std::ranges::mismatch(a->path, b->path).in1 == a->path.end();
  });
  if (clash != named.end())
    throw error{errc::bad_input,
                fmt::format(R"(the columns "{}" and "{}" fill the same member; rename one)",
                            clash[0]->name, clash[1]->name)};
}

std::vector<std::string> csv_header::names() const {
  std::vector<std::string> all;
  for (const auto& each : columns_)
    if (!each.name.empty()) all.push_back(each.name);
  return all;
}

bool csv_header::names_a_member() const {
  return std::ranges::any_of(columns_, &column::declared);
}

bool csv_header::is_repeated_by(const csv_row& row) const {
  const auto name_in = [](const csv_cell& cell) {
    const std::string_view text = cell.text;
    return trimmed(text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
  };
  return width() > 1 && std::ranges::equal(row, columns_, {}, name_in, &column::name);
}

bool csv_header::fits(const csv_row& row) const {
  return std::ranges::equal(row, columns_, [](const csv_cell& cell, const column& under) {
    return cell.text.empty() || !under.name.empty();
  });
}

json::value csv_header::document(const csv_row& row) const {
  json::object document(width());
  for (std::size_t i = 0; i < width(); ++i) {
    const auto& under = columns_[i];
    try {
      if (auto value = value_of(row[i], under)) set_member(document, under.path, *std::move(value));
    } catch (const error& failure) {
      throw located(failure, fmt::format("column \"{}\"", under.name));
    }
  }
  return document;
}

std::optional<json::value> csv_header::value_of(const csv_cell& cell, const column& under) const {
  if (!cell.text.empty()) return read_cell(cell.text, under.types, numbers_);
  if (under.required && under.types.null) return json::value(nullptr);
  if (under.required && under.types.string && !cell.bare_empty) return json::value("");
  return std::nullopt;
}

}  // namespace millrace::app
