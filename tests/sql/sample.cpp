#include "tests/sql/sample.hpp"

#include <random>

#include "millrace/millrace.hpp"

namespace millrace::test {
namespace {

constexpr auto table_sizes = std::to_array<std::pair<const char*, int>>(
    {{"nobody", 0}, {"shops", 5}, {"people", 11}, {"orders", 23}, {"events", 2500}});

// Every table has these members.
const auto schema = R"({"type": "object", "required": ["id"], "properties": {
  "id": {"type": "integer"},
  "k": {"type": ["integer", "null"]},
  "n": {"type": ["integer", "null"]},
  "price": {"type": ["number", "null"]},
  "name": {"type": ["string", "null"]},
  "flag": {"type": ["boolean", "null"]},
  "born": {"type": ["string", "null"], "format": "date"},
  "at": {"type": ["string", "null"], "format": "date-time"},
  "tags": {"type": ["array", "null"], "items": {"type": ["string", "null"]}},
  "nums": {"type": ["array", "null"], "items": {"type": ["integer", "null"]}},
  "info": {"type": ["object", "null"], "properties": {
    "city": {"type": ["string", "null"]},
    "size": {"type": ["integer", "null"]},
    "rate": {"type": ["number", "null"]},
    "box": {"type": "object", "properties": {"w": {"type": "integer"}}}}}}})"_json;

// The values are few, so that joins match and groups repeat. Several times are one instant in
// different offsets, and several lie where a day, a month or summer time starts.
const auto choices = R"({
  "k": [0, 1, 1, 2, 2, 3, 4, 5],
  "n": [-40, -7, -1, 0, 1, 2, 3, 7, 10, 12, 100, 809],
  "price": [-3.3, -0.5, 0, 0.015, 0.07, 0.1, 0.2, 1, 1.1, 2, 2.2, 2.5, 7, 12.5, 19.99, 1234.56],
  "name": ["", "a", "ana", "Ana", "ANA", "bo", "b_o", "50%", "malmö", "Malmö", "Örebro", "élan",
           "ÉLAN", "Ωmega", "東京", "a,b,,c", " pad ", "it's", "a\\b", "x1 y22", "12", "🙂 ok"],
  "flag": [true, false],
  "born": ["1969-12-31", "2000-02-29", "2024-02-29", "2024-12-30", "2025-12-31", "2026-01-01",
           "2026-01-31", "2026-03-01", "2026-03-29", "2026-10-25", "2027-01-03"],
  "at": ["2026-03-29T00:00:00Z", "2026-03-29T09:00:00+09:00", "2026-03-28T19:00:00-05:00",
         "2026-03-29T00:59:59.5Z", "2026-03-29T03:00:00+02:00", "2026-03-29T05:00:00Z",
         "2026-03-29T05:00:00.250Z", "2026-01-31T22:30:00Z", "2026-02-01T04:00:00+05:30",
         "2026-01-01T01:15:00+02:00", "2025-12-31T23:59:59.999999-08:00", "2026-10-25T00:30:00Z",
         "2026-10-25T02:30:00+01:00", "2024-02-29T12:00:00Z", "1969-12-31T23:59:58.75Z"],
  "tags": [[], ["gift"], ["gift", "rush"], ["rush", "Örebro", "rush"], ["ana", null, "bo"]],
  "nums": [[], [1], [1, 2, 3], [3, 3, -7], [0, null, 2], [10, 5, 4, 2, 1]],
  "info": [{}, {"city": "Oslo"}, {"city": "Malmö", "size": 2, "rate": 0.25, "box": {"w": 3}},
           {"size": 1, "city": "ana", "rate": 2}, {"city": null, "size": null, "rate": 1.1},
           {"city": "Oslo", "size": 3, "box": {}}, {"size": -7, "box": {"w": 1}}]
})"_json;

json::value model_of(const char* part, const json::value& each) {
  json::object tables;
  for (const auto& [name, size] : table_sizes) tables[name] = each;
  return json::object{{"$model", "0.1"}, {part, tables}};
}

json::value indexed_model() {
  auto model = plain_model();
  const auto paths = R"(["$.k", "$.price", "$.name", "$.flag", "$.born", "$.at", "$.info.size",
                         ["$.n", "$.k"]])"_json;
  for (auto& table : model.at("collections").as_object()) {
    auto& indexes = table.value().as_object()["indexes"].emplace_array();
    for (const auto& path : paths.as_array())
      indexes.push_back({{"name", "index" + std::to_string(indexes.size())}, {"path", path}});
  }
  return model;
}

// What the grammar's texts for PostgreSQL call, to say what Millrace means.
constexpr auto postgres_functions = R"(
  create aggregate min(boolean) (sfunc = booland_statefunc, stype = boolean);
  create aggregate max(boolean) (sfunc = boolor_statefunc, stype = boolean);
  create function long(numeric) returns numeric immutable return round($1, 45);
  create function positive(numeric) returns float8 immutable
    return case when $1 > 0 then $1 end;
  create function no_null(jsonb) returns jsonb immutable return nullif($1, 'null');
  create function time_text(timestamptz) returns text stable
    return rtrim(rtrim(to_char($1, 'YYYY-MM-DD"T"HH24:MI:SS.US'), '0'), '.') || 'Z';
  create function sqlite_start(text, integer) returns integer immutable
    return case when $2 < 0 then length($1) + $2 + 1 else $2 end;
  create function sqlite_substr(text, integer, integer) returns text immutable
    return substr($1, sqlite_start($1, $2) + least($3, 0), abs($3));
  set statement_timeout = '2s')";

}  // namespace

// The grammar's texts for PostgreSQL have these values written out.
const json::value sample_parameters = R"({"two": 2, "rate": 0.07, "who": "ana", "ids": [1, 2, 7],
                                          "since": "2026-03-29T02:00:00+02:00"})"_json;

json::array documents_of(int count) {
  std::mt19937_64 random(count);
  json::array documents;
  for (int id = 1; id <= count; ++id) {
    json::object document{{"id", id}};
    for (const auto& [name, values] : choices.as_object()) {
      const auto luck = random() % 14;
      if (luck == 0) continue;
      const auto& all = values.as_array();
      document[name] = luck == 1 ? json::value() : all[random() % all.size()];
    }
    documents.push_back(std::move(document));
  }
  return documents;
}

json::value plain_model() {
  return model_of("collections", json::object{{"key", "/id"}, {"schema", schema}});
}

// An entity keeps its scalars in columns of their own.
json::value entity_model() {
  auto marked = schema;
  auto& members = marked.at("properties");
  members.at("id").as_object()["x-entity"] = json::object{{"key", true}};
  for (const auto* name : {"k", "name", "at"})
    members.at(name).as_object()["x-entity"] = json::object{{"index", true}};
  return model_of("entities", json::object{{"schema", marked}});
}

sample::sample() : postgres{{.locale = "C.UTF-8", .settings = {"fsync=off"}}} {
  stores.emplace_back("without indexes", store::open(plain_model()));
  stores.emplace_back("with indexes, in a file that captures changes",
                      store::open(indexed_model(), {.path = files / "sample.db", .capture = true}));
  stores.emplace_back("as entities", store::open(entity_model(), {.capture = true}));
  postgres.create_tables(plain_model());
  for (const auto& [name, size] : table_sizes) {
    const auto documents = documents_of(size);
    postgres.insert(name, documents);
    std::vector<operation> inserts;
    for (const auto& document : documents) inserts.emplace_back(op::insert{name, document});
    if (inserts.empty()) continue;
    for (const auto& [description, db] : stores) db.apply(inserts);
  }
  postgres.execute("analyze");
  postgres.execute(postgres_functions);
}

}  // namespace millrace::test
