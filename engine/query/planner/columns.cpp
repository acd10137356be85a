#include "engine/query/planner/columns.hpp"

#include <algorithm>

#include "engine/json/number.hpp"
#include "engine/query/sql/forms.hpp"
#include "engine/query/sql/key.hpp"

namespace millrace::planner {
namespace {

using namespace query;
using names = std::vector<std::string>;

std::optional<names> plain_columns(const node& row, slot_id slot) {
  const auto* object = row.as<object_of>();
  if (object == nullptr) return std::nullopt;
  names columns;
  for (const auto& [name, value] : object->members) {
    const auto* column = value->as<call>();
    if (column == nullptr || column->op != &select::or_null ||
        member_of(*column->args.front(), slot) != member_path{name})
      return std::nullopt;
    columns.push_back(name);
  }
  return columns;
}

// Whether a `with_rest` adds exactly those members of the document that are not columns.
bool adds_the_others(const call& star, slot_id slot, const names& columns) {
  if (star.args.size() != 3 || member_of(*star.args[1], slot) != member_path{}) return false;
  const auto& shown = star.args[2]->as<literal>()->value.as_object();
  return shown.size() == columns.size() &&
         std::ranges::all_of(columns, [&](const auto& name) { return shown.contains(name); });
}

json::object arranged(json::object document, const names& columns, bool with_rest) {
  if (with_rest) document.stable_erase(select::attached_key);
  const auto most = with_rest ? std::min(document.size(), columns.size()) : document.size();
  if (std::ranges::equal(std::span{document.begin(), most}, columns, {},
                         [](const auto& member) { return std::string_view{member.key()}; }))
    return document;
  json::object row;
  for (const auto& name : columns) row.emplace(name, nullptr);
  for (auto& member : document)
    if (with_rest || row.contains(member.key())) row[member.key()] = std::move(member.value());
  return row;
}

}  // namespace

std::optional<reader> read_as_row(const node& result, slot_id slot, reader documents) {
  const auto* star = result.as<call>();
  const bool with_rest = star != nullptr && star->op == &select::with_rest;
  auto columns = plain_columns(with_rest ? *star->args.front() : result, slot);
  if (!columns || (with_rest && !adds_the_others(*star, slot, *columns))) return std::nullopt;
  documents.read = [read = std::move(documents.read), columns = *std::move(columns),
                    with_rest](column_values stored) {
    auto document = *read(stored);
    auto row = arranged(document.is_object() ? std::move(document.get_object()) : json::object{},
                        columns, with_rest);
    for (auto& column : std::span{row.begin(), columns.size()})
      if (column.value().is_double())
        column.value() = canonical_number(column.value().get_double());
    return json::value(std::move(row));
  };
  return documents;
}

}  // namespace millrace::planner
