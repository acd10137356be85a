#include "engine/query/planner/table.hpp"

#include <algorithm>

#include <sqlite3.h>

#include "engine/documents/keys.hpp"
#include "engine/query/planner/entity_table.hpp"
#include "engine/query/sql/key.hpp"
#include "engine/storage/sqlite/functions.hpp"
#include "engine/storage/sqlite/jsonb.hpp"
#include "engine/storage/sqlite/query_dialect.hpp"

namespace millrace::planner {
namespace {

bool is_name(const member_path::value_type& step) {
  return std::holds_alternative<std::string>(step);
}

// The types that the schema allows at `path`, or none if it does not say for certain.
std::vector<std::string_view> types_at(const json::value& schema, const member_path& path) {
  if (!std::ranges::all_of(path, is_name)) return {};
  const json::object* found = nullptr;
  for (std::ptrdiff_t length = 0; length <= std::ssize(path); ++length) {
    found = schema_at(schema, {path.begin(), path.begin() + length});
    if (found == nullptr || found->contains("$ref")) return {};  // Draft 7 ignores its siblings.
  }
  const auto* type = found->if_contains("type");
  if (type == nullptr) return {};
  std::vector<std::string_view> names;
  for (const auto& one : type->is_array() ? std::span{type->get_array()} : std::span{type, 1})
    names.push_back(one.is_string() ? std::string_view{one.get_string()} : "");
  return names;
}

class collection_table final : public table {
public:
  collection_table(const collection_model& model, bool validated)
      : model_{model}, validated_{validated} {}

  const std::string& name() const override { return model_.name; }

  reader documents(const member_set& members) const override {
    if (!members) return value_at({});
    if (members->empty() && holds_objects())
      return {{}, [](column_values) { return json::value(json::object_kind); }};
    return from_doc([names = *members](auto blob) { return jsonb::decode_members(blob, names); });
  }

  reader value_at(const member_path& path) const override {
    if (is_allocated_key(path)) return allocated_key();
    return from_doc([path](auto blob) { return jsonb::decode_at(blob, path); });
  }

  std::optional<index_column> column_at(const member_path& path) const override {
    // A view's column holds its keys as JSON text.
    if ((is_allocated_key(path) && !model_.is_view()) ||
        (is_keyed() && path == member_path{model_.key_path.begin(), model_.key_path.end()}))
      return index_column{sql::key_column,   model_.key_type,    true,
                          model_.mixed_keys, !model_.mixed_keys, !model_.mixed_keys};
    const auto found = std::ranges::find(model_.columns, path, &column_model::path);
    if (found == model_.columns.end()) return std::nullopt;
    index_column column{sql::quote_name(found->name), found->type};
    column.leads = std::ranges::any_of(model_.indexes, [&](const index_model& index) {
      return &model_.columns[index.columns.front()] == &*found;
    });
    auto types = proven_types(path);
    const bool nullable = std::erase(types, "null") > 0;
    column.typed = types.size() == 1 && column.type != column_type::any;
    column.sortable = column.typed && !nullable && types.front() != "boolean";
    return column;
  }

  std::string is_array() const override {
    if (holds_objects()) return "";
    for (const auto& index : model_.indexes) {
      const auto& first = model_.columns[index.columns.front()];
      if (!first.path.empty() && is_name(first.path.front()))
        return sql::all_of(
            sql::fragments{sql::is_null(sql::quote_name(first.name)), sql::doc_is_array});
    }
    return sql::doc_is_array;
  }

private:
  template <class Decode>
  static reader from_doc(const Decode& decode) {
    return {{sql::doc_column},
            [decode](column_values row) { return decode(sqlite::bytes_of(row[0])); }};
  }

  bool is_allocated_key(const member_path& path) const {
    return !holds_key(model_) && path == member_path{std::string{select::attached_key}};
  }

  reader allocated_key() const {
    return {{sql::key_column}, [this](column_values row) {
              if (model_.is_view()) return parse_json(sqlite::bytes_of(row[0]));
              return model_.key_type == column_type::integer
                         ? json::value(sqlite3_value_int64(row[0]))
                         : json::value(sqlite::bytes_of(row[0]));
            }};
  }

  // Whether the key is reached through objects alone. A pointer's "0" could be an element too.
  bool is_keyed() const {
    return !model_.key_path.empty() &&
           std::ranges::all_of(model_.key_path, [](const std::string& token) {
             return token.find_first_not_of("0123456789") != std::string::npos;
           });
  }

  std::vector<std::string_view> proven_types(const member_path& path) const {
    return validated_ ? types_at(model_.schema(), path) : std::vector<std::string_view>{};
  }

  bool holds_objects() const {
    return is_keyed() || proven_types({}) == std::vector<std::string_view>{"object"};
  }

  const collection_model& model_;
  bool validated_;
};

}  // namespace

table_map map_tables(const table_set& tables, bool validated) {
  table_map all;
  for (const auto& one : tables)
    all.emplace(one.name(), one.model().is_collection()
                                ? std::make_unique<collection_table>(one.model(), validated)
                                : map_entity(one.model()));
  return all;
}

}  // namespace millrace::planner
