#include "tests/reference/postgres.hpp"

#include <map>

#include <fmt/format.h>
#include <libpq-fe.h>
#include <re2/re2.h>

namespace millrace::reference {
namespace {

using owned_result = std::unique_ptr<PGresult, void (*)(PGresult*)>;

owned_result checked(PGconn* connection, PGresult* given) {
  owned_result result{given, PQclear};
  if (PQresultStatus(given) != PGRES_FATAL_ERROR) return result;
  const char* state = PQresultErrorField(given, PG_DIAG_SQLSTATE);
  throw postgres_error{PQerrorMessage(connection), state != nullptr ? state : ""};
}

// PostgreSQL's types by how their text is read. A date's and an interval's needs no change.
enum class cell_form { text, boolean, number, binary, time, json };

struct cell_type {
  cell_form form = cell_form::text;
  bool is_array = false;
};

cell_type type_of(Oid type) {
  struct known {
    Oid one;
    Oid array;
    cell_form form;
  };
  using enum cell_form;
  for (const auto& [one, array, form] : {known{16, 1000, boolean},
                                         {20, 1016, number},
                                         {23, 1007, number},
                                         {1700, 1231, number},
                                         {701, 1022, binary},
                                         {25, 1009, text},
                                         {1082, 1182, text},
                                         {1186, 1187, text},
                                         {1114, 1115, time},
                                         {1184, 1185, time},
                                         {114, 199, json},
                                         {3802, 3807, json}})
    if (type == one || type == array) return {form, type == array};
  return {};
}

answer::match rule_for(cell_form form) {
  if (form == cell_form::binary) return answer::match::binary;
  const bool has_times = form == cell_form::time || form == cell_form::json;
  return has_times ? answer::match::instant : answer::match::exact;
}

json::value read_scalar(std::string text, cell_form form) {
  if (form == cell_form::text) return json::value(text);
  if (form == cell_form::boolean) return text == "t";
  if (form != cell_form::time) return parse_json(text);
  if (text.ends_with("+00")) text.resize(text.size() - 3);
  return json::value(text.replace(text.find(' '), 1, "T") + 'Z');
}

// Reads an array of one dimension, such as {a,"b c",NULL}.
json::array read_array(const std::string& text, cell_form form) {
  static const RE2 element{R"re((?s)[{,](?:"((?:[^"\\]|\\.)*)"|([^",}]+)))re"};
  static const RE2 escaped{R"((?s)\\(.))"};
  json::array elements;
  std::string quoted;
  std::string bare;
  for (re2::StringPiece rest{text}; RE2::Consume(&rest, element, &quoted, &bare);) {
    RE2::GlobalReplace(&quoted, escaped, R"(\1)");
    elements.push_back(bare == "NULL" ? json::value() : read_scalar(quoted + bare, form));
  }
  return elements;
}

json::value read_cell(const PGresult* result, int row, int column) {
  if (PQgetisnull(result, row, column) != 0) return nullptr;
  const auto [form, is_array] = type_of(PQftype(result, column));
  const std::string text = PQgetvalue(result, row, column);
  return is_array ? json::value(read_array(text, form)) : read_scalar(text, form);
}

std::string column_type(const json::object& schema) {
  static const std::map<std::string, std::string> types{
      {"integer", "integer"}, {"number", "numeric"}, {"boolean", "boolean"},
      {"string", "text"},     {"date", "date"},      {"date-time", "timestamptz"},
      {"array", "jsonb"},     {"object", "jsonb"}};
  const auto& type = schema.at(schema.contains("format") ? "format" : "type");
  return types.at((type.is_array() ? type.at(0) : type).as_string().c_str());
}

// The columns of an index, from "$.a" or ["$.a", "$.b"].
std::string indexed_columns(const json::value& paths) {
  if (paths.is_string()) return paths.get_string().c_str() + 2;
  std::vector<std::string> names;
  for (const auto& path : paths.as_array()) names.push_back(indexed_columns(path));
  return fmt::format("{}", fmt::join(names, ", "));
}

// A value in the CSV that COPY reads, where only an unquoted empty cell is NULL.
std::string copy_cell(const json::value* given) {
  if (given == nullptr || given->is_null()) return "";
  std::string cell = "\"";
  for (const char c : given->is_string() ? given->get_string().c_str() : to_json(*given))
    cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

}  // namespace

postgres::postgres(const server_options& options)
    : server_{options}, connection_{PQconnectdb(server_.address().c_str()), PQfinish} {
  execute("set client_min_messages = error; set timezone = 'UTC'; set datestyle = iso");
}

void postgres::execute(const std::string& sql) const {
  checked(connection_.get(), PQexec(connection_.get(), sql.c_str()));
}

answer postgres::query(const std::string& sql) const {
  const auto owned = checked(connection_.get(), PQexec(connection_.get(), sql.c_str()));
  const auto* result = owned.get();
  answer read;
  for (int i = 0; i < PQnfields(result); ++i)
    read.columns.push_back({PQfname(result, i), rule_for(type_of(PQftype(result, i)).form)});
  for (int row = 0; row < PQntuples(result); ++row) {
    auto& cells = read.rows.emplace_back();
    for (int i = 0; i < PQnfields(result); ++i) cells.push_back(read_cell(result, row, i));
  }
  return read;
}

void postgres::create_tables(const json::value& model) const {
  for (const auto& collection : model.at("collections").as_object()) {
    const auto* table = collection.key_c_str();
    const auto& declared = collection.value().as_object();
    std::vector<std::string> parts;
    for (const auto& [name, schema] : declared.at("schema").at("properties").as_object())
      parts.push_back(std::string{name} + ' ' + column_type(schema.as_object()));
    if (const auto* key = declared.at("key").if_string())
      parts.push_back(fmt::format("primary key ({})", key->c_str() + 1));
    execute(fmt::format("create table {} ({})", table, fmt::join(parts, ", ")));
    if (!declared.contains("indexes")) continue;
    for (const auto& index : declared.at("indexes").as_array())
      execute(fmt::format("create index on {} ({})", table, indexed_columns(index.at("path"))));
  }
}

void postgres::insert(const std::string& table, const json::array& documents) const {
  const auto columns = query(fmt::format("select * from {} limit 0", table)).columns;
  execute(fmt::format("copy {} from stdin (format csv)", table));
  auto* connection = connection_.get();
  for (const auto& document : documents) {
    std::string line;
    for (const auto& column : columns)
      line += copy_cell(document.as_object().if_contains(column.name)) + ',';
    line.back() = '\n';
    PQputCopyData(connection, line.data(), static_cast<int>(line.size()));
  }
  PQputCopyEnd(connection, nullptr);
  while (auto* result = PQgetResult(connection)) checked(connection, result);
}

}  // namespace millrace::reference
