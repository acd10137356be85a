#pragma once

#include <set>

#include "engine/model/model.hpp"
#include "millrace/error.hpp"

// What the readers of a model's parts share. `at` is always a JSON Pointer into the model.
namespace millrace::reading {

[[noreturn]] void refuse(std::string reason, const std::string& at, errc code = errc::bad_model);

/// Throws JD0005 unless `value` is an object, and `unknown` for a member outside `members`.
const json::object& object_with(const json::value& value, const std::vector<std::string>& members,
                                std::string_view what, const std::string& at,
                                errc unknown = errc::bad_model);

const json::value& member_or_null(const json::object& object, std::string_view name);

/// A member that is true, false or left out.
bool flag(const json::object& object, std::string_view name, const std::string& at);

void require_identifier(const json::value& name, const std::string& at);

/// SQLite keeps tables and indexes in one namespace, and ignores case.
class sql_names {
public:
  void claim(const std::string& name, const std::string& at);

private:
  std::set<std::string> taken_;
};

/// An entity whose relations have yet to be resolved.
struct entity_draft {
  struct relation {
    std::string name;
    json::value declaration;
    std::string at;
    bool required;
  };

  collection_model table;
  std::vector<relation> relations;
};

entity_draft read_entity(const json::key_value_pair& member);

/// Throws JD0030 for an `x-entity` in any subschema but those in `read`.
void refuse_unread(const json::value& schema, const std::string& at,
                   const std::set<const json::object*>& read = {});

/// Adds a column for a top-level member, and returns its position.
std::size_t add_column(collection_model& table, column_model column, const std::string& at);

/// Gives the column its one index, which is unique if any call asks for that.
index_model& index_column(collection_model& table, std::size_t column, bool unique);

/// The entities with their relations and foreign keys, and after them the join tables.
std::vector<collection_model> relate(std::vector<entity_draft> entities);

}  // namespace millrace::reading
