#include "engine/query/planner/entity_table.hpp"

#include <algorithm>

#include <sqlite3.h>

#include "engine/storage/sqlite/functions.hpp"
#include "engine/storage/sqlite/image.hpp"
#include "engine/storage/sqlite/jsonb.hpp"
#include "engine/storage/sqlite/query_dialect.hpp"

namespace millrace::planner {
namespace {

// `held` is not NULL.
void read_into(json::value& member, const column_model& column, sqlite3_value* held) {
  const int kind = sqlite3_value_type(held);
  if (kind == SQLITE_FLOAT)
    member = sqlite::real_in(held);
  else if (kind != SQLITE_INTEGER)
    member.emplace_string().assign(sqlite::bytes_of(held));
  else if (const auto whole = sqlite3_value_int64(held); column.boolean && sqlite::is_bit(whole))
    member.emplace_bool() = whole != 0;
  else
    member.emplace_int64() = whole;
}

bool is_null(sqlite3_value* held) {
  return sqlite3_value_type(held) == SQLITE_NULL;
}

// Takes the values of `columns`, and then the JSONB unless none of its members is wanted.
struct assembler {
  std::vector<const column_model*> columns;
  member_set rest;
  std::size_t spare;  // Room for what a load adds.

  std::optional<json::value> operator()(column_values row) const {
    std::optional<json::value> document{std::in_place, json::object_kind};
    auto& members = document->get_object();
    members.reserve(columns.size() + spare);
    for (std::size_t i = 0; i < columns.size(); ++i)
      if (!is_null(row[i]))
        read_into(members.emplace(columns[i]->name, nullptr).first->value(), *columns[i], row[i]);
    if (row.size() == columns.size()) return document;
    const auto blob = sqlite::bytes_of(row.back());
    if (jsonb::members_of(blob).empty()) return document;
    auto others = rest ? jsonb::decode_members(blob, *rest) : jsonb::decode(blob);
    for (auto& member : others.get_object())
      members.emplace(member.key(), std::move(member.value()));
    return document;
  }
};

class entity_table final : public table {
public:
  explicit entity_table(const collection_model& model) : model_{model} {}

  const std::string& name() const override { return model_.name; }

  reader documents(const member_set& members) const override {
    reader made;
    assembler parts{.rest = members, .spare = members ? 0 : model_.relations.size()};
    for (const auto& column : model_.columns) {
      if (column.source != column_source::member) continue;
      if (parts.rest && std::erase(*parts.rest, column.name) == 0) continue;
      parts.columns.push_back(&column);
      made.columns.push_back(sql::quote_column(column.name));
    }
    if (model_.has_doc_column() && (!parts.rest || !parts.rest->empty()))
      made.columns.emplace_back(sql::doc_column);
    made.read = std::move(parts);
    return made;
  }

  reader value_at(const member_path& path) const override {
    if (path.empty()) return documents(std::nullopt);
    const auto* column = home_of(path.front());
    if (column != nullptr && path.size() == 1) return column_reader(*column);
    if (column != nullptr || !model_.has_doc_column())
      return {{}, [](column_values) { return std::optional<json::value>{}; }};
    return {{sql::doc_column},
            [path](column_values row) { return jsonb::decode_at(sqlite::bytes_of(row[0]), path); }};
  }

  // The table is STRICT and writes check each column, so the types hold even without validation.
  std::optional<index_column> column_at(const member_path& path) const override {
    const auto* member = path.size() == 1 ? std::get_if<std::string>(path.data()) : nullptr;
    const auto* column = member != nullptr ? model_.find_column(*member) : nullptr;
    if (column == nullptr || column->source == column_source::text) return std::nullopt;
    const bool is_epoch = column->source == column_source::epoch;
    const bool typed = !is_epoch && column->type != column_type::any;
    return index_column{.sql = sql::quote_column(column->name),
                        .type = is_epoch ? column_type::text : column->type,
                        .leads = model_.is_indexed(*column),
                        .typed = typed,
                        .sortable = typed && !column->boolean,
                        .epoch = is_epoch ? column : nullptr};
  }

  std::string is_array() const override { return ""; }

private:
  const column_model* home_of(const member_path::value_type& step) const {
    const auto* member = std::get_if<std::string>(&step);
    const auto* column = member != nullptr ? model_.find_column(*member) : nullptr;
    return column != nullptr && column->source == column_source::member ? column : nullptr;
  }

  const collection_model& model_;
};

}  // namespace

std::unique_ptr<const table> map_entity(const collection_model& model) {
  return std::make_unique<entity_table>(model);
}

reader column_reader(const column_model& column) {
  return {{sql::quote_column(column.name)}, [&column](column_values row) {
            std::optional<json::value> member;
            if (!is_null(row[0])) read_into(member.emplace(), column, row[0]);
            return member;
          }};
}

}  // namespace millrace::planner
